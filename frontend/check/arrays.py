"""Indexing, loading, storing and creating arrays."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from lanewise.base.errors import Code, counted, error
from lanewise.frontend.check.context import Context
from lanewise.frontend.values import places
from lanewise.frontend.values.conversions import as_type, convert, scalar_type, settle
from lanewise.frontend.values.kinds import (
    ArrayRef,
    Literal,
    Pack,
    TypeRef,
    Value,
    describe,
    type_of,
)
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Inst, Space, constant
from lanewise.ir.placement import check_local_size
from lanewise.ir.types import (
    I32,
    INT,
    MAX_SIZE,
    Matrix,
    Scalar,
    Vector,
    is_tuple,
)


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
        message = f"too many indices: `{array.name}` has {axes}"
        raise error(Code.INDEX, message, b.span, "give one index for each axis")
    position = integer(b, index, "an index")
    from_end = array.from_end
    if isinstance(index, Literal) and index.value < 0:
        position = b.op("sub", array.shape[0], as_type(b, Literal(-index.value, index.span), INT))
        from_end += (len(array.indices),)
    return replace(array, indices=(*array.indices, position), from_end=from_end)


def store(b: Builder, array: ArrayRef, value: Value) -> None:
    places.access(b, places.whole_number(array) if array.part is not None else array, writing=True)
    if isinstance(type_of(value), Scalar) and isinstance(array.element, Vector | Matrix):
        for position in range(len(array.element.items)):  # as in numpy, it fills them all
            store(b, places.part(array, position), value)
        return
    what = f"{'' if array.part is None else 'a part of '}an element of `{array.name}`"
    places.store(b, array, convert(b, value, array.element, what))


def allocate(cx: Context, kind: str, name: str, args: Sequence[Value]) -> ArrayRef:
    """Creates the array for `name = kind(T, *shape)`, in a `local`, `shared` or `scratch` call."""
    b = cx.b
    sizes = args[1].items if len(args) == 2 and isinstance(args[1], Pack) else args[1:]
    if not sizes or not isinstance(args[0], TypeRef) or is_tuple(args[0].type):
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
        return places.in_storage(cx.host.scratch(name, element, shape, b.span), element)
    fixed = [known_integer(b, size, f"the size of a `{kind}` array") for size in sizes]
    if min(fixed) < 1 or prod(fixed) > MAX_SIZE:
        message = f"a `{kind}` array cannot have the shape {tuple(fixed)}"
        raise error(Code.LIMIT, message, b.span, "give each axis a small positive size")
    space = Space.PRIVATE if kind == "local" else Space.SHARED
    array = places.new_array(name, element, [constant(I32, n) for n in fixed], space, True, b.span)
    if kind == "local":
        check_local_size(*array.buffers)
        places.clear(b, array)
    return array


def extent(cx: Context, value: Value, name: str, is_size: bool = False) -> Inst:
    assert cx.host is not None
    inst = integer(cx.b, value, "a size")
    if inst.is_constant and not (0 if is_size else -MAX_SIZE) <= inst.attr <= MAX_SIZE:
        message = f"{inst.attr:,} is not a size from 0 to {MAX_SIZE:,}"
        raise error(Code.LIMIT, message, cx.b.span, "use a size in that range")
    return cx.host.extent(inst, name, is_size)
