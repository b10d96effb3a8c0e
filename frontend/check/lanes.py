"""Checks an argument that names one lane of the group."""

from math import prod

from lanewise.base.errors import Code, counted, error
from lanewise.frontend.check import arrays
from lanewise.frontend.check.context import Context
from lanewise.frontend.values.conversions import items_of
from lanewise.frontend.values.kinds import Abandoned, Literal, Typed, Value
from lanewise.ir.nodes import constant
from lanewise.ir.types import I32, U32


def existing_lane(cx: Context, name: str, lane: Value) -> Typed:
    """Takes a position as `local_id()` gives it, or one number that counts lanes row by row."""
    b = cx.b
    if not cx.workgroup:
        # Checking stops here, as for `local_id()`, and leaves an op that needs a group.
        b.emit("lane", (), I32)
        raise Abandoned
    shape, position = list(cx.workgroup), items_of(b, lane)
    if position is None:
        shape, position = [prod(shape)], [lane]
    if len(position) != len(shape):
        axes = counted(len(shape), "axis", "axes")
        message = f"the group has {axes}, and the lane of `{name}` has {len(position)}"
        raise error(Code.CALL, message, b.span, "give it as `local_id()` does, or as one number")
    message = f"the lane of `{name}` is outside the group of {' by '.join(map(str, shape))}"
    flat = constant(U32, 0)
    for part, size in zip(position, shape, strict=True):
        index = arrays.integer(b, part, f"the lane of `{name}`")
        index = b.cast(b.cast(index, index.scalar.widened), index.scalar.widened.unsigned)
        is_outside = b.op("ge", index, size)
        if isinstance(part, Literal) and is_outside.attr:
            raise error(Code.INDEX, message, b.span, f"use a lane from 0 to {size - 1}")
        with b.when(is_outside):
            b.fault(message)
        flat = b.op("add", b.op("mul", flat, size), b.cast(index, U32))
    return Typed(flat, U32)
