"""How arrays of vectors, matrices, fixed arrays and structs become arrays of scalars.

The first three add axes. A struct has an array for each scalar field. In storage those are strided
views of one buffer, whose elements have the layout of a C struct and of numpy's `align=True`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from lanewise.base.source import Span
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Buffer, Field, Inst, Space, constant
from lanewise.ir.types import I32, U8, U32, Scalar, Struct, Type, axes_of, element_of, stored


@dataclass(frozen=True, slots=True)
class Leaf:
    """The scalars of an element that one array holds."""

    path: str
    """The fields that lead to them, as in `.body.x`."""
    type: Scalar
    axes: tuple[int, ...]
    start: int
    strides: tuple[int, ...]
    """In bytes, like `start`."""

    @property
    def shape(self) -> tuple[Inst, ...]:
        return tuple(constant(I32, size) for size in self.axes)


def leaves_of(element: Type) -> list[Leaf]:
    return list(_leaves(element))


def _leaves(element: Type) -> Iterator[Leaf]:
    core, axes = axes_of(element)
    strides = tuple(core.bits // 8 * prod(axes[k + 1 :]) for k in range(len(axes)))
    if isinstance(core, Scalar):
        yield Leaf("", element_of(stored(core)), axes, 0, strides)
        return
    layout: Any = core.dtype.fields
    for name, item in zip(core.fields, core.items, strict=True):
        for x in _leaves(item):
            start = layout[name][1] + x.start
            yield Leaf(f".{name}{x.path}", x.type, axes + x.axes, start, strides + x.strides)


def unit_of(core: Scalar | Struct) -> Scalar:
    """What the buffer of an array of these holds."""
    return element_of(stored(core)) if isinstance(core, Scalar) else U8 if core.bits % 32 else U32


def new_buffer(
    name: str, element: Type, shape: Sequence[Inst], space: Space, writable: bool, span: Span
) -> Buffer:
    """An array of `element`s. For structs, which must be in storage, see `fields_of`."""
    core, axes = axes_of(element)
    record = core if isinstance(core, Struct) else None
    unit = unit_of(core)
    axes += (core.bits // unit.bits,) if record else ()
    shape = (*shape, *(constant(I32, size) for size in axes))
    buffer = Buffer(name, unit, shape, space, writable, slot=name, span=span, record=record)
    buffer.holds_parts = record is not None
    return buffer


def fields_of(whole: Buffer) -> tuple[Buffer, ...]:
    """The arrays through which `whole` is reached. Unless it holds structs, that is itself."""
    if whole.record is None:
        return (whole,)
    field = whole.fields[0].field if whole.fields else None
    if field is None or field.whole is not whole:  # a copy of a buffer needs fields of its own
        whole.fields = tuple(
            replace(
                whole,
                name=whole.name + leaf.path,
                element=leaf.type,
                shape=(*whole.shape[:-1], *leaf.shape),
                holds_parts=False,
                record=None,
                fields=(),
                field=Field(whole, position, leaf.start, leaf.strides),
            )
            for position, leaf in enumerate(_leaves(whole.record))
        )
    return whole.fields


def by_field(buffers: Sequence[Buffer], struct: Struct) -> list[tuple[Buffer, ...]]:
    """Divides the arrays of a struct among its fields."""
    remaining = iter(buffers)
    return [tuple(next(remaining) for _ in _leaves(item)) for item in struct.items]


def places_in(buffers: Sequence[Buffer], element: Type) -> list[tuple[Buffer, tuple[Inst, ...]]]:
    """The array and the last indices of each scalar of an element, in order."""
    if isinstance(element, Scalar):
        return [(buffers[0], ())]
    if isinstance(element, Struct):
        pairs = zip(by_field(buffers, element), element.items, strict=True)
        return [place for pair in pairs for place in places_in(*pair)]
    inner, positions = places_in(buffers, element.items[0]), range(len(element.items))
    return [(buffer, (constant(I32, k), *rest)) for k in positions for buffer, rest in inner]


def taken_apart(b: Builder, value: Inst) -> list[Inst]:
    """Its scalars, in order."""
    if isinstance(value.type, Scalar):
        return [value]
    return [scalar for item in b.components(value) for scalar in taken_apart(b, item)]


def put_together(b: Builder, type_: Type, scalars: Iterator[Inst]) -> Inst:
    if isinstance(type_, Scalar):
        return next(scalars)
    return b.construct([put_together(b, item, scalars) for item in type_.items], type_)
