"""Says that an argument is one part of a compound scalar, which the host takes out for it."""

from dataclasses import dataclass

from lanewise.ir.types import Number, Scalar


@dataclass(frozen=True, slots=True)
class Part:
    """One part of another argument."""

    key: str
    """The key of the argument that holds the whole."""
    whole: Scalar
    position: int

    def of(self, value: Number) -> Number:
        return self.whole.split(value)[self.position]
