"""What every pass is told."""

from dataclasses import dataclass

from lanewise.ir.target import Options, Target


@dataclass(frozen=True, slots=True)
class Settings:
    """The target and the options, and what follows from the two together."""

    target: Target
    options: Options

    @property
    def native_int64(self) -> bool:
        return self.options.uses_int64_of(self.target)

    @property
    def hardware_f64(self) -> tuple[str, ...]:
        """The f64 operations that the device carries out. The prelude emulates the rest."""
        if self.options.float64 == "emulate":
            return ()
        demanded = ("add", "sub", "mul", "div") if self.options.native_float64 else ()
        return *demanded, *self.target.exact_f64
