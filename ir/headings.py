"""How a kernel or a function is called from Python: its parameters and their dimensions."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any

from lanewise.base.source import NOWHERE, Span
from lanewise.ir import dims
from lanewise.ir.dims import Dim
from lanewise.ir.types import VOID, Scalar, Type, map_scalars


class Kind(Enum):
    """How an argument is passed."""

    SCALAR = "scalar"
    CONST = "Const"
    """Only in source. IR is made for one value of it."""
    IN = "array"
    OUT = "Out"
    INOUT = "InOut"


@dataclass(frozen=True, eq=False, slots=True)
class Parameter:
    """One parameter of a `def`, with its annotation worked out."""

    name: str
    kind: Kind
    type: Type
    """For an array, the type of its elements."""
    span: Span = NOWHERE
    shape: tuple[Dim, ...] = ()
    """An axis written as `:` has a name that no identifier can have, such as `x.shape[0]`."""
    default: Any = None
    """In the IR, a number or a tuple. The frontend keeps its own kind of value here."""
    is_read_once: bool = False

    @property
    def is_array(self) -> bool:
        return bool(self.shape)

    @property
    def is_written(self) -> bool:
        return self.kind in (Kind.OUT, Kind.INOUT)

    def concrete(self, types: dict[Scalar, Scalar]) -> Type:
        return map_scalars(self.type, lambda scalar: types.get(scalar, scalar))

    def annotation(self, axes: Iterable[str], element: str = "") -> str:
        """Its type as the language writes it, with `axes` as the text of its shape."""
        text = (element or str(self.type)) + (f"[{', '.join(axes)}]" if self.is_array else "")
        if self.kind not in (Kind.SCALAR, Kind.IN):
            text = f"{self.kind.value}[{text}]"
        return f"ReadOnce[{text}]" if self.is_read_once else text

    def __str__(self) -> str:
        axes = (":" if is_unnamed(axis) else dims.show(axis) for axis in self.shape)
        return f"{self.name}: {self.annotation(axes)}"


@dataclass(frozen=True, slots=True)
class Heading:
    """What a caller sees. Its types may be `int`, which the code itself holds as i32."""

    name: str
    parameters: tuple[Parameter, ...]
    result: Type = VOID
    doc: str | None = None


def unnamed_axis(array: str, axis: int) -> str:
    return f"{array}.shape[{axis}]"


def is_unnamed(axis: Dim) -> bool:
    return isinstance(axis, str) and not axis.isidentifier()


def dimensions_of(parameters: tuple[Parameter, ...]) -> list[str]:
    """The names in shapes that are not parameters."""
    used = (name for p in parameters for axis in p.shape for name in dims.names(axis))
    own = {parameter.name for parameter in parameters}
    return [name for name in dict.fromkeys(used) if name not in own]
