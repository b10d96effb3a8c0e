"""Elements of arrays, and their parts, as places in memory."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from lanewise.base import limits
from lanewise.base.errors import Code, counted, error
from lanewise.base.source import Span
from lanewise.frontend.values.kinds import ArrayRef, Typed
from lanewise.ir import records
from lanewise.ir.builder import Builder, named
from lanewise.ir.nodes import Access, Buffer, Inst, Space, constant
from lanewise.ir.types import I32, Scalar, Struct, Type, axes_of, fixed, stored

# Every array has an axis, so a scalar field of a lone struct is an array of one, with this index.
_ONLY = (constant(I32, 0),)


def new_array(
    name: str, element: Type, shape: Sequence[Inst], space: Space, writable: bool, span: Span
) -> ArrayRef:
    """An array that is not in storage, so each field of a struct can have an array of its own."""
    buffers = []
    for leaf in records.leaves_of(element):
        axes = (*shape, *leaf.shape) or (constant(I32, 1),)
        buffers.append(Buffer(name + leaf.path, leaf.type, axes, space, writable, name, span=span))
    return ArrayRef(name, tuple(buffers), element, len(shape), writable)


def in_storage(buffer: Buffer, element: Type) -> ArrayRef:
    core, axes = axes_of(element)
    rank = len(buffer.shape) - len(axes) - isinstance(core, Struct)
    return ArrayRef(buffer.name, records.fields_of(buffer), element, rank, buffer.writable)


def new_table(
    name: str, element: Type, shape: list[int], entries: list[Inst], span: Span
) -> ArrayRef:
    """`entries` are the constant elements, in row-major order."""
    sizes = [constant(I32, size) for size in shape]
    table, b = new_array(name, element, sizes, Space.CONSTANT, False, span), Builder([])
    data: dict[Buffer, list[Inst]] = {buffer: [] for buffer in table.buffers}
    fields = [buffer for buffer, _ in records.places_in(table.buffers, element)]
    for entry in entries:
        for buffer, scalar in zip(fields, records.taken_apart(b, entry), strict=True):
            data[buffer].append(scalar)
    for buffer, scalars in data.items():
        buffer.data = tuple(scalars)
    return table


def part(array: ArrayRef, position: int | Inst) -> ArrayRef:
    """One field, component, row or item of the element. Only a field's position must be known."""
    element = array.element
    assert not isinstance(element, Scalar)
    if not isinstance(element, Struct):
        index = position if isinstance(position, Inst) else constant(I32, position)
        return replace(array, element=element.items[0], indices=(*array.indices, index))
    assert isinstance(position, int)
    buffers, name = records.by_field(array.buffers, element)[position], element.fields[position]
    return replace(
        array, name=f"{array.name}.{name}", buffers=buffers, element=element.items[position]
    )


def whole(array: ArrayRef) -> ArrayRef | None:
    """An array of a known size, as one element that is a fixed array."""
    sizes = [size.attr if size.is_constant else 0 for size in array.shape]
    if not 0 < prod(sizes) <= limits.TUPLE_ITEMS:
        return None
    element = fixed(array.element, *sizes)
    return replace(array, element=element, rank=min(array.rank, len(array.indices)))


def whole_number(array: ArrayRef) -> ArrayRef:
    """The complex element of which `array` has selected a part."""
    return replace(array, element=array.buffer.element, part=None)


def access(b: Builder, array: ArrayRef, writing: bool = False) -> Access:
    if array.part is not None:
        message = f"this needs a whole element of `{array.name}`"
        raise error(Code.OPERANDS, message, b.span, "leave out the `.real` or `.imag`")
    if array.shape:
        more = counted(len(array.shape), "more index", "more indices")
        message = f"`{array.name}` needs {more} to reach one element"
        raise error(Code.INDEX, message, b.span, "give one index for each axis")
    if writing and not array.writable:
        fix = "declare the parameter as `Out[...]` or `InOut[...]`"
        if array.buffer.data:
            fix = "copy the table into a `local` array"
        raise error(Code.READ_ONLY, f"`{array.name}` is read-only here", b.span, fix)
    return Access.checking(array.buffer, array.from_end)


def load(b: Builder, array: ArrayRef) -> Typed:
    inst = _loaded(b, array)
    named(inst, array.name if "." in array.name else None)
    return Typed(inst, array.element, array.meets_f64)


def _loaded(b: Builder, array: ArrayRef) -> Inst:
    element = array.element
    if array.part is not None:
        return b.extract(_loaded(b, whole_number(array)), array.part)
    if isinstance(element, Scalar):
        return b.load(access(b, array), *(array.indices or _ONLY))
    parts = [part(array, k) for k in range(len(element.items))]
    # A field keeps its name in the WGSL.
    items = [load(b, x).inst if isinstance(element, Struct) else _loaded(b, x) for x in parts]
    return b.construct(items, stored(element))


def store(b: Builder, array: ArrayRef, value: Inst) -> None:
    if array.part is not None:
        parts = [b.extract(_loaded(b, whole_number(array)), 1 - array.part)]
        parts.insert(array.part, value)
        array, value = whole_number(array), b.construct(parts, array.buffer.element)
    checks, scalars = access(b, array, writing=True), records.taken_apart(b, value)
    places = records.places_in(array.buffers, array.element)
    for (buffer, inner), scalar in zip(places, scalars, strict=True):
        b.store(Access.checking(buffer, checks.from_end), (*array.indices, *inner) or _ONLY, scalar)


def clear(b: Builder, array: ArrayRef) -> None:
    for buffer in array.buffers:
        b.emit("clear", attr=Access(buffer))


def fill(b: Builder, array: ArrayRef, value: Inst) -> None:
    """Starts a `local` array, which is all one element, with `value`."""
    clear(b, array)
    if value is not constant(value.type, 0):
        store(b, array, value)
