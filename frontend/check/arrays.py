"""Indexing, loading, storing and creating arrays."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from lanewise.base.errors import Code, counted, error
from lanewise.base.source import Span
from lanewise.frontend.check.context import Context
from lanewise.frontend.values.complex_numbers import with_part
from lanewise.frontend.values.conversions import as_type, convert, scalar_type, settle
from lanewise.frontend.values.kinds import ArrayRef, Literal, Pack, Typed, TypeRef, Value, describe
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Access, Inst, Space, constant, new_buffer
from lanewise.ir.placement import check_local_size
from lanewise.ir.types import I32, INT, MAX_SIZE, Scalar, Type, Vector, element_of, stored


def new_array(
    name: str, element: Type, shape: Sequence[Inst], space: Space, writable: bool, span: Span
) -> ArrayRef:
    return ArrayRef(new_buffer(name, element, shape, space, writable, span), element, writable)


def integer(b: Builder, value: Value, role: str) -> Inst:
    if not scalar_type(b, value, role).is_integer:
        message = f"{role} must be an integer, not {describe(value)}"
        raise error(Code.INDEX, message, b.span, "convert it with `int(...)`")
    return settle(b, value)


def known_integer(b: Builder, value: Value, role: str) -> int:
    if isinstance(value, Literal) and isinstance(value.value, int):
        return value.value
    inst = integer(b, value, role)
    if not inst.is_constant:
        fix = "use a literal, a constant or a `Const[int]` parameter"
        raise error(Code.NOT_CONSTANT, f"{role} must be known while compiling", b.span, fix)
    return int(inst.attr)


def select(b: Builder, array: ArrayRef, index: Value) -> ArrayRef:
    """Applies `index` to the first axis of `array` that has no index yet."""
    if not array.shape:
        axes = counted(len(array.indices), "axis", "axes")
        message = f"too many indices: `{array.buffer.name}` has {axes}"
        raise error(Code.INDEX, message, b.span, "give one index for each axis")
    position = integer(b, index, "an index")
    from_end = array.from_end
    if isinstance(index, Literal) and index.value < 0:
        position = b.op("sub", array.shape[0], as_type(b, Literal(-index.value, index.span), INT))
        from_end += (len(array.indices),)
    return replace(array, indices=(*array.indices, position), from_end=from_end)


def component(array: ArrayRef, position: int) -> ArrayRef:
    """One component of the vector that `array` has selected."""
    indices = (*array.indices, constant(I32, position))
    return replace(array, element=element_of(array.element), indices=indices)


def whole_element(array: ArrayRef) -> ArrayRef:
    """The complex element of which `array` has selected a part."""
    return replace(array, element=array.buffer.element, part=None)


def access(b: Builder, array: ArrayRef, writing: bool = False) -> Access:
    name = array.buffer.name
    if array.part is not None:
        message = f"this needs a whole element of `{name}`"
        raise error(Code.OPERANDS, message, b.span, "leave out the `.real` or `.imag`")
    if array.shape:
        more = counted(len(array.shape), "more index", "more indices")
        message = f"`{name}` needs {more} to reach one element"
        raise error(Code.INDEX, message, b.span, "give one index for each axis")
    if writing and not array.writable:
        fix = "declare the parameter as `Out[...]` or `InOut[...]`"
        if array.buffer.data:
            fix = "copy the table into a `local` array"
        raise error(Code.READ_ONLY, f"`{name}` is read-only here", b.span, fix)
    return Access.checking(array.buffer, array.from_end)


def load(b: Builder, array: ArrayRef) -> Typed:
    if array.part is not None:
        return Typed(b.extract(load(b, whole_element(array)).inst, array.part), array.element)
    if isinstance(array.element, Vector):
        parts = [load(b, component(array, k)).inst for k in range(array.element.size)]
        return Typed(b.construct(parts, stored(array.element)), array.element)
    return Typed(b.load(access(b, array), *array.indices), array.element)


def store(b: Builder, array: ArrayRef, value: Value) -> None:
    if array.part is not None:
        new = convert(b, value, array.element, f"a part of an element of `{array.buffer.name}`")
        whole = whole_element(array)
        changed = with_part(b, load(b, whole).inst, array.part, new)
        store(b, whole, Typed(changed, whole.element))
        return
    target = access(b, array, writing=True)
    inst = convert(b, value, array.element, f"an element of `{array.buffer.name}`")
    if isinstance(array.element, Scalar):
        b.store(target, array.indices, inst)
        return
    for position, part in enumerate(b.components(inst)):
        b.store(target, component(array, position).indices, part)


def allocate(cx: Context, kind: str, name: str, args: Sequence[Value]) -> ArrayRef:
    """Creates the array for `name = kind(T, *shape)`, in a `local`, `shared` or `scratch` call."""
    b = cx.b
    sizes = args[1].items if len(args) == 2 and isinstance(args[1], Pack) else args[1:]
    if (
        not sizes
        or not isinstance(args[0], TypeRef)
        or not isinstance(args[0].type, Scalar | Vector)
    ):
        message = f"`{kind}` takes an element type and a shape"
        raise error(Code.CALL, message, b.span, f"write it like `{kind}(u32, 256)`")
    element, in_setup = args[0].type, cx.host is not None and cx.outer is None
    if kind == "local" and in_setup:
        fix = "declare it inside the parallel loop, where each lane gets its own"
        raise error(Code.MISPLACED, "a `local` array belongs to a lane", b.span, fix)
    if kind != "local" and (not in_setup or (kind == "scratch" and cx.scope.depth)):
        message = f"`{kind}` belongs at the top level of a kernel"
        loop = "the branch or the serial loop" if in_setup else "the parallel loop"
        raise error(Code.MISPLACED, message, b.span, f"declare it before {loop}")

    if kind == "scratch":
        assert cx.host is not None
        shape = [extent(cx, size, f"{name}_size", is_size=True) for size in sizes]
        return ArrayRef(cx.host.scratch(name, element, shape, b.span), element, True)
    fixed = [known_integer(b, size, f"the size of a `{kind}` array") for size in sizes]
    if min(fixed) < 1 or prod(fixed) > MAX_SIZE:
        message = f"a `{kind}` array cannot have the shape {tuple(fixed)}"
        raise error(Code.LIMIT, message, b.span, "give each axis a small positive size")
    space = Space.PRIVATE if kind == "local" else Space.SHARED
    array = new_array(name, element, [constant(I32, n) for n in fixed], space, True, b.span)
    if kind == "local":
        check_local_size(array.buffer)
        b.emit("clear", attr=Access(array.buffer))
    return array


def extent(cx: Context, value: Value, name: str, is_size: bool = False) -> Inst:
    assert cx.host is not None
    inst = integer(cx.b, value, "a size")
    if inst.is_constant and not (0 if is_size else -MAX_SIZE) <= inst.attr <= MAX_SIZE:
        message = f"{inst.attr:,} is not a size from 0 to {MAX_SIZE:,}"
        raise error(Code.LIMIT, message, cx.b.span, "use a size in that range")
    return cx.host.extent(inst, name, is_size)
