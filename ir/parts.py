"""The parts of compound scalars, as the host takes them out of its numbers."""

from dataclasses import dataclass
from typing import Any

from lanewise.ir.types import Number, Scalar, Type


@dataclass(frozen=True, slots=True)
class Part:
    """One part of another argument."""

    key: str
    """The key of the argument that holds the whole."""
    whole: Scalar
    position: int

    def of(self, value: Number) -> Number:
        return self.whole.split(value)[self.position]


def in_parts(type_: Type, value: Any) -> Any:
    """`value`, with a tuple in place of each compound scalar."""
    if isinstance(type_, Scalar):
        return type_.split(value) if type_.parts else value
    return tuple(map(in_parts, type_.items, value))
