"""What a target can do, and what the user asked the compiler for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lanewise.base.errors import ArgumentError

# The two ways to keep a driver from changing float arithmetic. The pass `exact-floats` has both.
BITS_GUARD, FMA_GUARD = "bits", "fma"

# Faults of shader compilers, each named after the kernel of the probe that shows it.
CONFUSES_SIGNS = "confuses_signs"
"""It decides a signed comparison by an unsigned one of the same bits, or the other way round."""
LOSES_MINUS_ZERO = "loses_minus_zero"
"""It takes a float whose bits can only be those of 0.0 or -0.0 to be 0.0."""
REFUSES_NEGATED_BITS = "refuses_negated_bits"
"""It fails to compile a bit field of `-x` or `abs(x)`."""
FOLDS_SCALED_MASKS = "folds_scaled_masks"
"""It takes `(odd & 3) * 8` to be 8."""
REFUSES_DEAD_INDICES = "refuses_dead_indices"
"""It refuses an index that it knows is outside a fixed array, even where a test rules that out."""
DOUBTS_BARRIERS = "doubts_barriers"
"""It refuses a barrier in a loop whose bound a lane's own loop uses too."""


@dataclass(frozen=True, slots=True)
class Target:
    """A capabilities record. The defaults are WebGPU's baseline."""

    name: str = "webgpu"
    int64: bool = False
    int64_atomics: bool = False
    f16: bool = False
    f64: bool = False
    f32_atomics: bool = False
    """It can add to an f32 in a storage buffer atomically."""
    subgroups: bool = False
    max_workgroup_lanes: int = 256
    max_shared_bytes: int = 16_384
    max_storage_buffers: int = 8
    max_binding_bytes: int = 128 << 20
    max_immediate_bytes: int = 0
    """Scalars that fit travel inside the command, rather than through a uniform buffer."""
    subgroup_size: int = 0
    """As the probe saw it, or 0 if it is not known."""
    has_fixed_subgroups: bool = False
    """Every shader gets subgroups of that size, each of neighbouring lanes."""
    enables_subgroups: bool = True
    """Browsers need `enable subgroups;`, and naga refuses it."""
    fuses_fma: bool = False
    """Its `fma` is known to round once; WGSL does not promise that."""
    rounds_f16: bool = False
    """It converts to f16 by rounding to nearest even; WGSL also allows truncation."""
    rounds_u32: bool = False
    """It converts a u32 to the nearest f32; WGSL allows either neighbour."""
    exact_rsqrt: bool = False
    """Its `inverseSqrt` is within 2 ULP, and has numpy's special values."""
    f32_guard: str = BITS_GUARD
    f64_guard: str = BITS_GUARD
    exact_f64: tuple[str, ...] = ()
    """The f64 operations for which its hardware gives numpy's bits, as the probe names them."""
    is_software: bool = False
    """A processor runs it, so it gains less from wide loads than it loses compiling them."""
    cuts_loops: bool = False
    """Its driver silently ends loops once a shader has made 65,535 trips."""
    stores_components: bool = False
    """A store to one component of a vector leaves the others alone; WGSL does not promise that."""
    compiler_faults: tuple[str, ...] = ()
    splits_grids: bool = False
    """A long dispatch may be made in pieces, so each is told where it starts."""
    host_knows_scalars: bool = True
    spirv_has_cas: bool = True
    """Its SPIR-V may use what a compare-exchange found."""

    def deferring(self) -> "Target":
        """For scalars that the device fills in, which it can do only to a uniform buffer."""
        return replace(self, max_immediate_bytes=0, host_knows_scalars=False, splits_grids=False)


WEBGPU = Target()
REFERENCE = Target(
    "reference",
    int64=True,
    int64_atomics=True,
    f16=True,
    f64=True,
    subgroups=True,
    subgroup_size=32,
    has_fixed_subgroups=True,
    stores_components=True,
    max_workgroup_lanes=1024,
    max_shared_bytes=1 << 20,
    max_storage_buffers=1024,
    max_binding_bytes=1 << 40,
)

_CHOICES: dict[str, tuple[object, ...]] = {
    "int64": ("emulate", "native", "auto"),
    "float64": ("auto", "emulate", "native"),
    "bounds": ("checked", "unchecked"),
    "fast_math": (False, True, "contract"),
    "optimize": (True, False),
    "emit": ("wgsl", "spirv"),
}


@dataclass(frozen=True, slots=True)
class Options:
    """The keywords of `lw.compile`."""

    int64: str = "emulate"
    bounds: str = "checked"
    fast_math: bool | str = False
    optimize: bool = True
    float64: str = "auto"
    emit: str = "wgsl"
    passes: Sequence[Callable[[Any], Any]] = field(default=(), repr=False, compare=False)
    """They run before a `Program` is made, so its IR, not they, is part of every key."""

    def __post_init__(self) -> None:
        steps = self.passes if isinstance(self.passes, list | tuple) else [None]
        if not all(callable(step) and not isinstance(step, type) for step in steps):
            wanted = (
                "a list of functions from `ir.Kernel` to `ir.Kernel`, or of `Rewriter` instances"
            )
            raise ArgumentError(f"passes must be {wanted}, not {self.passes!r:.80}")
        object.__setattr__(self, "passes", tuple(self.passes))
        for name, value in self.choices():
            choices = _CHOICES[name]
            if not isinstance(value, bool | str) or value not in choices:
                allowed = " or ".join(map(repr, choices))
                raise ArgumentError(f"{name} must be {allowed}, not {value!r}")

    def choices(self) -> tuple[tuple[str, Any], ...]:
        """All the options but `passes`, as plain data."""
        return tuple((name, getattr(self, name)) for name in _CHOICES)

    @property
    def native_int64(self) -> bool:
        return self.int64 == "native"

    def uses_int64_of(self, target: Target) -> bool:
        """Whether 64-bit integers are the device's own, on demand or because it has them."""
        return self.native_int64 or (self.int64 == "auto" and target.int64)

    @property
    def native_float64(self) -> bool:
        return self.float64 == "native"

    @property
    def checks_bounds(self) -> bool:
        return self.bounds == "checked"
