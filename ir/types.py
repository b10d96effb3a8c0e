"""The types of IR values."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from importlib.util import find_spec
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray

from lanewise.base.errors import Code, error
from lanewise.base.source import Span

Lanes: TypeAlias = NDArray[Any]
Number: TypeAlias = bool | int | float | complex


@dataclass(frozen=True, slots=True)
class Parts:
    """What a compound scalar is made of: two to four plain ones, in the order of their bytes."""

    type: "Scalar"
    names: tuple[str, ...]
    family: str
    """How the names of the prelude's functions for it begin."""


@dataclass(frozen=True, eq=False)
class Scalar:
    """A bool or a number type. Each exists once, so they are compared with `is`."""

    name: str
    kind: str
    """As in numpy: b, u, i, f or c."""
    bits: int
    parts: Parts | None = field(default=None, kw_only=True)
    """If it is *compound*, `construct` and `extract` work on it, and the first pass removes it."""

    def __str__(self) -> str:
        return self.name

    __repr__ = __str__

    def __reduce__(self) -> str:
        return self.name.upper()  # compared by identity, so it must unpickle as itself

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        if self.name == "bf16":
            import ml_dtypes

            bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
            return bfloat16
        return np.dtype(object if self.is_wide else f"{self.kind}{self.bits // 8}")

    @property
    def plain(self) -> "Scalar":
        """The type of its parts, or itself if it has none."""
        return self.parts.type if self.parts else self

    @property
    def real(self) -> "Scalar":
        """The type of its `.real`."""
        return self.plain if self.kind == "c" else self

    @property
    def items(self) -> tuple["Scalar", ...]:
        return (self.parts.type,) * len(self.parts.names) if self.parts else ()

    def split(self, value: Any) -> tuple[Number, ...]:
        """The parts of a Python number of this compound type."""
        if self.is_integer:
            return tuple(t.wrap(int(value) >> k * t.bits) for k, t in enumerate(self.items))
        return tuple(np.array([value], self.dtype).view(self.plain.dtype).tolist())

    def join(self, parts: Sequence[Any]) -> Number:
        """The reverse of `split`."""
        if self.is_integer:
            return sum(int(part) << k * self.plain.bits for k, part in enumerate(parts))
        whole: Number = np.array(parts, self.plain.dtype).view(self.dtype).item()
        return whole

    @property
    def is_integer(self) -> bool:
        return self.kind in "ui"

    @property
    def is_wide(self) -> bool:
        """Whether it is an integer that numpy lacks. Its `dtype` is that of Python's objects."""
        return self.bits > 64 and self.is_integer

    @property
    def min(self) -> int:
        return -(1 << self.bits - 1) if self.kind == "i" else 0

    @property
    def max(self) -> int:
        return 1 if self.kind == "b" else self.min + (1 << self.bits) - 1

    @property
    def unsigned(self) -> "Scalar":
        return IR_SCALARS[f"u{self.bits}"]

    @property
    def signed(self) -> "Scalar":
        return IR_SCALARS[f"i{self.bits}"]

    @property
    def widened(self) -> "Scalar":
        """The type of at least 32 bits that holds every value of this one."""
        return self if self.bits >= 32 else {"f": F32, "i": I32}.get(self.kind, U32)

    def wrap(self, value: int) -> int:
        return (value - self.min) % (1 << self.bits) + self.min


@dataclass(frozen=True, slots=True)
class Vector:
    """Two to four scalars of one type."""

    element: Scalar
    size: int

    def __str__(self) -> str:
        return f"vec{self.size}[{self.element}]"

    @property
    def items(self) -> tuple[Scalar, ...]:
        return (self.element,) * self.size


@dataclass(frozen=True, slots=True)
class Tuple:
    """Values of any types, side by side. The empty one is the type of no result."""

    items: tuple["Type", ...]

    def __str__(self) -> str:
        return f"tuple[{', '.join(map(str, self.items))}]" if self.items else "None"

    def holding(self, items: Iterable["Type"]) -> "Tuple":
        """The same kind of tuple, of other types."""
        return replace(self, items=tuple(items))


@dataclass(frozen=True, slots=True)
class Fixed(Tuple):
    """A fixed array as a value: a tuple whose items have one type."""

    def __str__(self) -> str:
        item, sizes = self.items[0], [len(self.items)]
        while isinstance(item, Fixed):
            item, sizes = item.items[0], [*sizes, len(item.items)]
        return f"{item}{sizes}"


@dataclass(frozen=True, slots=True)
class Matrix(Tuple):
    """A tuple of equal rows, as `matrix` makes it."""

    def __str__(self) -> str:
        element, (rows, columns) = axes_of(self)
        is_named = rows == columns and 2 <= rows <= 4
        return f"mat{rows}[{element}]" if is_named else f"mat[{element}, {rows}, {columns}]"

    def holding(self, items: Iterable["Type"]) -> Tuple:
        rows = tuple(items)
        first = getattr(rows[0], "items", [None])
        is_matrix = isinstance(first[0], Scalar) and rows[0] == row(first[0], len(first))
        return Matrix(rows) if is_matrix else Fixed(rows)


@dataclass(frozen=True, slots=True)
class Struct(Tuple):
    """A tuple with a name, and a name for each item."""

    name: str
    fields: tuple[str, ...]
    defaults: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """Numbers, or tuples of them."""
    definition: Any = field(default=None, compare=False, repr=False)
    """Its methods, which only the frontend knows about."""

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return Struct, (self.items, self.name, self.fields, self.defaults)

    @property
    def dtype(self) -> np.dtype[Any]:
        return _record_dtype(self)

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize


Type: TypeAlias = Scalar | Vector | Tuple

BOOL = Scalar("bool", "b", 8)
U8, U16, U32, U64 = (Scalar(f"u{bits}", "u", bits) for bits in (8, 16, 32, 64))
I8, I16, I32, I64 = (Scalar(f"i{bits}", "i", bits) for bits in (8, 16, 32, 64))
F16, BF16, F32 = Scalar("f16", "f", 16), Scalar("bf16", "f", 16), Scalar("f32", "f", 32)
F64 = Scalar("f64", "f", 64)
C64 = Scalar("c64", "c", 64, parts=Parts(F32, ("real", "imag"), "complex"))
C128 = Scalar("c128", "c", 128, parts=Parts(F64, ("real", "imag"), "complex"))
VOID = Tuple(())

SCALARS = {t.name: t for t in (BOOL, U8, I8, U16, I16, U32, I32, U64, I64, F16, BF16, F32, F64)}
SCALARS |= {t.name: t for t in (C64, C128)}

_WORDS = {bits: Parts(U64, tuple("0123"[: bits // 64]), "wide") for bits in (128, 256)}
U128, U256 = (Scalar(f"u{bits}", "u", bits, parts=parts) for bits, parts in _WORDS.items())
# The language has no name for these. A weak integer that meets a u128 or u256 is computed in one.
I128, I256 = (Scalar(f"i{bits}", "i", bits, parts=parts) for bits, parts in _WORDS.items())
WIDE = {t.name: t for t in (U128, U256)}
NAMED_SCALARS = SCALARS | WIDE
"""Those that a program can name. `SCALARS` are those that numpy has too."""
IR_SCALARS = NAMED_SCALARS | {t.name: t for t in (I128, I256)}

# Types of the language that no value of the IR has. `stored` gives the type that holds each.
INT = Scalar("int", "i", 32)
WHOLE = Scalar("whole", "i", 64)
"""A weak integer that an i64 or a u64 holds. The frontend's `signs.is_negative` says which."""
WHOLE128, WHOLE256 = (Scalar(f"whole{bits}", "i", bits) for bits in _WORDS)
WHOLES = {t.bits: t for t in (WHOLE, WHOLE128, WHOLE256)}

# Room below 2**31 lets range analysis add a small offset to any index without overflow.
MAX_SIZE = 2**31 - 2**16


def require_package(type_: Type, span: Span) -> None:
    """Refuses bf16 where numpy cannot hold it."""
    if type_ is BF16 and find_spec("ml_dtypes") is None:
        message = "bf16 needs the ml_dtypes package, which is not installed"
        raise error(Code.UNSUPPORTED, message, span, "run `pip install ml_dtypes`")


def from_dtype(dtype: np.dtype[Any]) -> Scalar | None:
    if dtype.kind == "b":
        return BOOL
    found = SCALARS.get(f"{dtype.kind}{dtype.itemsize * 8}")
    return found or (BF16 if dtype.name == "bfloat16" else None)


def holds(target: Scalar, source: Scalar) -> bool:
    """Whether every `source` is a `target`, by numpy's safe casting. To f64 it may round."""
    if "c" in (target.kind, source.kind):
        return target.kind == "c" and holds(target.real, source.real)
    if source is target or source is BOOL or target is F64:
        return True
    if target.kind == source.kind != "f":
        return target.bits >= source.bits
    return target.bits > source.bits and (
        target.kind == "f" or (target.kind, source.kind) == ("i", "u")
    )


def promote(a: Scalar, b: Scalar) -> Scalar | None:
    """numpy's common type, or None where that would be an f64 that neither is."""
    common = next(t for t in (a, b, *SCALARS.values()) if holds(t, a) and holds(t, b))
    return None if common.real is F64 and F64 not in (a.real, b.real) else common


def complex_of(type_: Scalar) -> Scalar:
    """The least complex type that holds a float or a complex number of `type_`."""
    return C128 if type_.real is F64 else C64


def is_tuple(type_: Type | None) -> TypeGuard[Tuple]:
    """Whether it is a plain tuple, rather than a struct, a matrix or a fixed array."""
    return type(type_) is Tuple


def fixed(element: Type, *sizes: int) -> Type:
    return Fixed((fixed(element, *sizes[1:]),) * sizes[0]) if sizes else element


def row(element: Scalar, size: int) -> Type:
    return Vector(element, size) if 2 <= size <= 4 else fixed(element, size)


def matrix(element: Scalar, rows: int, columns: int) -> Matrix:
    return Matrix((row(element, columns),) * rows)


def axes_of(type_: Type) -> tuple[Scalar | Struct, tuple[int, ...]]:
    """What a vector, a matrix or a fixed array is made of, and its shape. Others have no axes."""
    if isinstance(type_, Scalar | Struct):
        return type_, ()
    assert not is_tuple(type_), type_
    core, inner = axes_of(type_.items[0])
    return core, (len(type_.items), *inner)


def element_of(type_: Type) -> Scalar:
    element = type_ if isinstance(type_, Scalar) else axes_of(type_)[0]
    assert isinstance(element, Scalar), type_
    return element


def labels_of(type_: Vector | Tuple) -> tuple[str, ...]:
    """The names of its fields, or else the positions of its items."""
    return type_.fields if isinstance(type_, Struct) else tuple(map(str, range(len(type_.items))))


def on_host(type_: Type) -> tuple[Scalar | Struct, tuple[int, ...]]:
    """The element of a numpy array that holds values of this type, and its last axes for each."""
    core, axes = axes_of(type_)
    is_wide = isinstance(core, Scalar) and core.is_wide
    return (U64, (*axes, len(core.items))) if is_wide else (core, axes)


@lru_cache(maxsize=256)
def _record_dtype(struct: Struct) -> np.dtype[Any]:
    """The layout of a C struct."""
    held = zip(struct.fields, map(on_host, struct.items), strict=True)
    return np.dtype([(name, core.dtype, axes) for name, (core, axes) in held], align=True)


def scalars_in(type_: Type) -> Iterator[Scalar]:
    if isinstance(type_, Scalar):
        yield type_
    else:
        for item in type_.items:
            yield from scalars_in(item)


def map_scalars(type_: Type, change: Callable[[Scalar], Scalar]) -> Type:
    if isinstance(type_, Scalar):
        return change(type_)
    if isinstance(type_, Vector):
        return Vector(change(type_.element), type_.size)
    return type_.holding(map_scalars(item, change) for item in type_.items)


def stored(type_: Type) -> Type:
    """The IR's type for a type of the language."""
    return map_scalars(type_, lambda s: s.signed if s is INT or s in WHOLES.values() else s)


def leaves(
    name: str,
    type_: Type,
    value: Any = None,
    items_of: Callable[[Tuple, Any], Sequence[Any]] = lambda whole, _: whole.items,
) -> Iterator[tuple[str, Type, Any]]:
    """Each value inside nested plain tuples, with a key such as `pair.0`.

    It comes with its part of `value`, which `items_of` takes apart as the tuples are.
    """
    if not is_tuple(type_):
        yield name, type_, value
        return
    for position, (item, part) in enumerate(zip(type_.items, items_of(type_, value), strict=True)):
        yield from leaves(f"{name}.{position}", item, part, items_of)


def nested(type_: Type, parts: Iterator[Any], join: Callable[[list[Any]], Any] = tuple) -> Any:
    """The reverse of `leaves`: one of `parts` for each leaf, put together by `join`."""
    if not is_tuple(type_):
        return next(parts)
    return join([nested(item, parts, join) for item in type_.items])
