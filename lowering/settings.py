"""What every pass is told."""

from dataclasses import dataclass

from lanewise.ir.target import FMA_GUARD, Options, Target
from lanewise.ir.types import F32, F64, Scalar


@dataclass(frozen=True, slots=True)
class Settings:
    """The target and the options, and what follows from the two together."""

    target: Target
    options: Options
    has_bindings: bool = True
    """A library has none, so its tables stay in its text."""

    @property
    def native_int64(self) -> bool:
        return self.options.uses_int64_of(self.target)

    @property
    def has_cas(self) -> bool:
        """Whether code may use what a compare-exchange found."""
        return self.options.emit != "spirv" or self.target.spirv_has_cas

    @property
    def hardware_f64(self) -> tuple[str, ...]:
        """The f64 operations that the device carries out. The prelude emulates the rest."""
        if self.options.float64 == "emulate":
            return ()
        demanded = ("add", "sub", "mul", "div") if self.options.native_float64 else ()
        return *demanded, *self.target.exact_f64

    @property
    def quick_types(self) -> tuple[Scalar, ...]:
        """The floats whose `fma` the short paths of `prelude/quick.lw` can rely on."""
        target, has_f64 = self.target, {"fma", "div", "words"} <= {*self.hardware_f64}
        for_f32 = (F32,) if target.fuses_fma and target.f32_guard == FMA_GUARD else ()
        return (*for_f32, F64) if has_f64 and target.f64_guard == FMA_GUARD else for_f32
