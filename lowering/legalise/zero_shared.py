"""Zeroes shared arrays when a group starts.

WGSL promises this, but wgpu-native turns it off, and a group then finds what an earlier one left.
An array needs none if the lanes surely store every element that they later read.
"""

from contextlib import nullcontext
from dataclasses import replace
from itertools import takewhile
from math import prod

import numpy as np

from lanewise.ir import effects
from lanewise.ir.builder import Builder
from lanewise.ir.callgraph import accesses, instructions
from lanewise.ir.nodes import GROUP_SLOT, Access, Buffer, Inst, Kernel, Loop, Space, constant, walk
from lanewise.ir.ops import OPS, apply, is_arithmetic
from lanewise.ir.types import I32, U32, VOID
from lanewise.lowering.settings import Settings

# Up to this many stores a lane are less code than a driver makes of a loop.
_MOST_UNROLLED = 16


def run(kernel: Kernel, _: Settings) -> Kernel:
    return replace(kernel, loops=tuple(map(_with_zeroing, kernel.loops)))


def _with_zeroing(loop: Loop) -> Loop:
    lanes = prod(loop.workgroup)
    lane = next(param for param in loop.body.params if param.attr == "lane")
    needy = [
        buffer
        for buffer, uses in accesses(loop.body).items()
        if buffer.space is Space.SHARED
        and buffer.slot != GROUP_SLOT
        and not _is_filled(buffer, uses, loop, lane)
    ]
    if not needy:
        return loop
    entry = replace(loop.body, body=[])
    b = Builder(entry.body, entry.span)
    for buffer in needy:
        size = constant(U32, buffer.fixed_size)
        if buffer.fixed_size <= lanes * _MOST_UNROLLED:
            for start in range(0, buffer.fixed_size, lanes):
                slot, is_whole = b.op("add", lane, start), start + lanes <= buffer.fixed_size
                with nullcontext() if is_whole else b.when(b.op("lt", slot, size)):
                    _zero(b, buffer, slot)
        else:
            with b.for_range(lane, size, constant(U32, lanes), "slot") as slot:
                _zero(b, buffer, slot)
    b.emit("barrier", attr=False)
    entry.body += loop.body.body
    return replace(loop, body=entry)


def _zero(b: Builder, buffer: Buffer, index: Inst) -> None:
    op = "atomic_store" if buffer.atomic else "store"
    b.emit(op, [index, constant(buffer.element, 0)], VOID, Access(buffer))


def _is_filled(buffer: Buffer, uses: list[Inst], loop: Loop, lane: Inst) -> bool:
    if not loop.cooperative:  # it is one of `combine`'s
        return False
    body = loop.body.body[-1].regions[0]
    filled, pending = np.zeros(buffer.fixed_size, bool), set(uses)
    known = {lane: np.arange(prod(loop.workgroup), dtype=np.uint32)}
    certain = set(takewhile(lambda inst: not effects.exits_of([inst]), body))
    for inst in walk(body):
        operands = [
            np.array([x.attr], x.scalar.dtype) if _is_number(x) else known.get(x) for x in inst.args
        ]
        numbers = [operand for operand in operands if operand is not None]
        if _may_use(inst, pending):
            at = operands[0] if inst in pending else None
            at = None if at is None else at[(at >= 0) & (at < len(filled))]
            if inst.op not in ("store", "atomic_store", "store_part"):
                if not (filled if at is None else filled[at]).all():
                    return False
            elif inst in certain and at is not None and inst.op != "store_part":
                filled[at] = True
        elif (
            is_arithmetic(OPS[inst.op])
            and inst.type in (I32, U32)
            and len(numbers) == len(operands)
        ):
            with np.errstate(all="ignore"):
                known[inst] = apply(OPS[inst.op], numbers, inst.scalar)
    return True


def _is_number(value: Inst) -> bool:
    return value.is_constant and value.type in (I32, U32)


def _may_use(inst: Inst, uses: set[Inst]) -> bool:
    return inst in uses or (inst.op == "call" and not uses.isdisjoint(instructions(inst.attr)))
