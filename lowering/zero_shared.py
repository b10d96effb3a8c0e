"""Zeroes shared arrays when a group starts.

WGSL promises this, but wgpu-native turns it off, and a group then finds what an earlier one left.
An array whose first use is every lane storing its own element needs no zeroing.
"""

from dataclasses import replace
from math import prod

from lanewise.ir import effects
from lanewise.ir.builder import Builder
from lanewise.ir.callgraph import accesses
from lanewise.ir.nodes import Access, Buffer, Inst, Kernel, Loop, Space, constant
from lanewise.ir.types import U32, VOID
from lanewise.lowering.settings import Settings


def zero_shared_arrays(kernel: Kernel, _: Settings) -> Kernel:
    return replace(kernel, loops=tuple(map(_with_zeroing, kernel.loops)))


def _with_zeroing(loop: Loop) -> Loop:
    lanes = prod(loop.workgroup)
    lane = next(param for param in loop.body.params if param.attr == "lane")
    needy = [
        buffer
        for buffer, uses in accesses(loop.body).items()
        if buffer.space is Space.SHARED and not _is_filled_by(uses[0], buffer, loop, lane)
    ]
    if not needy:
        return loop
    entry = replace(loop.body, body=[])
    b = Builder(entry.body, entry.span)
    for buffer in needy:
        size = constant(U32, buffer.fixed_size)
        if buffer.fixed_size <= lanes:
            with b.when(b.op("lt", lane, size)):
                _zero(b, buffer, lane)
        else:
            with b.for_range(lane, size, constant(U32, lanes), "slot") as slot:
                _zero(b, buffer, slot)
    b.emit("barrier", attr=False)
    entry.body += loop.body.body
    return replace(loop, body=entry)


def _zero(b: Builder, buffer: Buffer, index: Inst) -> None:
    op = "atomic_store" if buffer.atomic else "store"
    b.emit(op, [index, constant(buffer.element, 0)], VOID, Access(buffer))


def _is_filled_by(first_use: Inst, buffer: Buffer, loop: Loop, lane: Inst) -> bool:
    guarded = loop.body.body[-1].regions[0]
    if first_use.op != "store" or first_use not in guarded:
        return False
    index = first_use.args[0]
    at_lane = index.op == "cast" and index.args[0] is lane
    always = not effects.exits_of(guarded[: guarded.index(first_use)])
    return at_lane and always and buffer.fixed_size == prod(loop.workgroup)
