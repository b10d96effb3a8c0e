"""The built-ins whose first argument is a place in memory: the atomics, and `uniform`."""

from collections.abc import Sequence
from typing import Any

from lanewise.base.errors import Code, error
from lanewise.frontend.values import aggregates, places
from lanewise.frontend.values.complex_numbers import part, with_part
from lanewise.frontend.values.conversions import convert, items_of
from lanewise.frontend.values.kinds import NOTHING, ArrayRef, Pack, Typed, Value, describe
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Access, Space, constant
from lanewise.ir.ops import OPS, Op
from lanewise.ir.types import VOID, Scalar, Struct, Type, Vector, axes_of, stored


def takes_element(name: str) -> bool:
    """Whether the first argument names a place in memory, rather than the value there."""
    return name in OPS and OPS[name].signature.attribute is Access


def call(b: Builder, op: Op, place: Value, args: list[Value], is_used: bool) -> Value:
    """On a vector or a matrix, it is one op for each component."""
    if isinstance(place, Pack) and place.form is Vector and isinstance(place.items[0], ArrayRef):
        parts: Any = place.items
        return _by_component(b, op, Vector(parts[0].element, len(parts)), parts, args, is_used)
    if not isinstance(place, ArrayRef) or isinstance(axes_of(place.element)[0], Struct):
        what = str(place.element) if isinstance(place, ArrayRef) else describe(place)
        message = f"`{op.name}` needs a number, a vector or a matrix in an array, not {what}"
        raise error(Code.CALL, message, b.span, f"write it like `{op.name}(a[i]...)`")
    element = place.element
    if isinstance(element, Scalar):
        return _uniform(b, place) if op.name == "uniform" else _atomic(b, op, place, args, is_used)
    places.access(b, place)
    parts = [places.part(place, k) for k in range(len(element.items))]
    return _by_component(b, op, element, parts, args, is_used)


def _by_component(
    b: Builder, op: Op, element: Type, parts: Sequence[ArrayRef], args: list[Value], is_used: bool
) -> Value:
    for arg in (x for x in args if aggregates.shape_of(x) not in ((), axes_of(element)[1])):
        message = f"an element of `{parts[0].name}` is {element}, which cannot take {describe(arg)}"
        raise error(Code.OPERANDS, message, b.span, "give a value of that shape, or a number")
    columns = [items_of(b, arg) if aggregates.shape_of(arg) else None for arg in args]
    results = []
    for k, place in enumerate(parts):
        own = [arg if items is None else items[k] for arg, items in zip(args, columns, strict=True)]
        results.append(call(b, op, place, own, is_used))
    if results[0] is NOTHING:
        return NOTHING
    return Typed(
        b.construct([convert(b, x, element.items[0], "") for x in results], stored(element)),
        element,
    )


def _uniform(b: Builder, array: ArrayRef) -> Value:
    if array.buffer.space is not Space.SHARED:
        message = "`uniform` reads an element of a `shared` array"
        raise error(Code.CALL, message, b.span, "let one lane copy the value into a shared array")
    inst = b.emit("uniform", array.indices, stored(array.element), places.access(b, array))
    return Typed(inst, array.element)


def _atomic(b: Builder, op: Op, array: ArrayRef, args: list[Value], is_used: bool) -> Value:
    element = array.element
    assert isinstance(element, Scalar)
    if array.part is not None and "c" in op.kinds:
        # The other part is given the zero that changes nothing, not even a sign.
        whole, zero = places.whole_number(array), -0.0 if op.combines == "add" else 0.0
        new = convert(b, args[0], element, f"a part of an element of `{array.name}`")
        operand = with_part(b, constant(whole.element, (zero, zero)), array.part, new)
        old = _atomic(b, op, whole, [Typed(operand, whole.element)], is_used)
        return part(b, old, array.part) if is_used else NOTHING
    if element.bits < 32 or element.kind not in op.kinds or element.is_wide:
        allowed = "u32, i32, u64 or i64" + (", or f32 or f64" if "f" in op.kinds else "")
        message = f"`{op.name}` does not work on an array of {element}"
        raise error(Code.OPERANDS, message, b.span, f"use an array of {allowed}")
    if array.buffer.space is Space.PRIVATE:
        message = "no other lane can see a `local` array, so it has no atomics"
        raise error(Code.MISPLACED, message, b.span, "use a plain assignment")
    if not array.writable and op.name == "atomic_load":
        return places.load(b, array)
    target = places.access(b, array, writing=True)
    operands = [convert(b, arg, element, f"an element of `{array.name}`") for arg in args]
    # An atomic is cheaper to emulate if its result is unused.
    result = stored(element) if is_used and op.name != "atomic_store" else VOID
    inst = b.emit(op.name, [*array.indices, *operands], result, target)
    return NOTHING if result == VOID else Typed(inst, element)
