"""The prelude's way into a wide integer: runs of up to 32 bits, at constant places.

Neither makes an op on the whole integer, so every such op can be written with them.
"""

from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Inst, constant
from lanewise.ir.types import U32


def _word(b: Builder, whole: Inst, position: int) -> Inst:
    if not 0 <= position < whole.scalar.bits // 32:
        return constant(U32, 0)
    return b.op("high" if position % 2 else "low", b.extract(whole, position // 2))


def field(b: Builder, whole: Inst, start: int, size: int) -> Inst:
    """`size` bits from bit `start` up, as a u32. Those outside `whole` are zero."""
    position, offset = divmod(start, 32)
    found = b.op("raw_shr", _word(b, whole, position), offset)
    if offset + size > 32:
        found = b.op("or", found, b.op("raw_shl", _word(b, whole, position + 1), 32 - offset))
    return b.op("and", found, (1 << size) - 1)


def with_field(b: Builder, whole: Inst, start: int, size: int, value: Inst) -> Inst:
    """`whole | value << start`, for a `value` of `size` bits."""
    position, offset = divmod(start, 32)
    added = {position: b.op("raw_shl", value, offset)}
    if offset + size > 32:
        added[position + 1] = b.op("raw_shr", value, 32 - offset)
    parts = [b.extract(whole, k) for k in range(len(whole.type.items))]
    for k in sorted({at // 2 for at in added if 0 <= at // 2 < len(parts)}):
        halves = (b.op("or", _word(b, whole, at), added.get(at, 0)) for at in (2 * k, 2 * k + 1))
        parts[k] = b.op("join", *halves)
    return b.construct(parts, whole.type)
