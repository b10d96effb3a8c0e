"""The interpreter, watching for races, bad indices and overflow of an `int`.

Lockstep execution gives a racy kernel a plausible answer, so races are found from shadow memory
instead, whatever order the lanes happen to run in.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lanewise.base.errors import IntOverflowError, KernelError, RaceError, located
from lanewise.ir import schedule
from lanewise.ir.callgraph import accesses
from lanewise.ir.dims import SYMBOLS
from lanewise.ir.interpreter import overflow
from lanewise.ir.interpreter.lockstep import Batch, Frame, Run, Value
from lanewise.ir.interpreter.overflow import Taint
from lanewise.ir.interpreter.shadow import Shadow, Touch, TouchKind
from lanewise.ir.nodes import Buffer, Inst, Loop, Site, Space
from lanewise.ir.ops import OPS, Effect, is_arithmetic
from lanewise.ir.reports import explain, leaf_value
from lanewise.ir.types import Lanes, element_of

_KINDS = {
    "load": TouchKind.READ,
    "uniform": TouchKind.READ,
    "in_bounds": TouchKind.READ,
    "store": TouchKind.WRITE,
    "atomic_load": TouchKind.ATOMIC_READ,
}


class Checker:
    """Makes the checked batches of one launch, and keeps the shadow memory that they share."""

    def __init__(self) -> None:
        self.sites: dict[Inst, int] = {}
        self.shadows: dict[Buffer, Shadow] = {}
        self.written: set[Buffer] = set()

    def __call__(self, launch: Run, loop: Loop | None, groups: Lanes) -> Batch:
        if loop is not None and groups[0] == 0:
            # A loop sees every write of those that ran before it, so it starts with fresh shadows.
            self.shadows = {}
            self.written = {
                buffer
                for buffer, uses in accesses(loop.body).items()
                if buffer.space is not Space.PRIVATE
                and any(
                    _KINDS.get(use.op) not in (TouchKind.READ, TouchKind.ATOMIC_READ)
                    for use in uses
                )
            }
        self.shadows = {b: s for b, s in self.shadows.items() if b.space is Space.STORAGE}
        return _CheckedBatch(self, launch, loop, groups)


class _CheckedBatch(Batch):
    """A batch that checks each access for races, and each `int` result for overflow."""

    def __init__(self, checker: Checker, launch: Run, loop: Loop | None, groups: Lanes) -> None:
        super().__init__(launch, loop, groups)
        self._checker = checker
        self._loop_run = loop
        self._ids = groups[0] * self.group_size + np.arange(len(groups))
        self._periods = np.ones(len(groups), np.int64)
        self._taints: dict[Inst, Taint] = {}

    def _lane_name(self, lane: int) -> str:
        loop = self._loop_run
        if loop is None:
            return "the host"
        group, local = divmod(int(lane), self.group_size)
        extents = [leaf_value(extent, self.launch.values) for extent in loop.extents]
        name = _position(group, extents)
        if loop.cooperative:
            return f"lane {_position(local, loop.workgroup)} of group {name}"
        return f"index {name} of the grid"

    def _step(self) -> str:
        """Tells this launch from the loop's others, by the scalars that change between them."""
        changing, values = schedule.changing_keys(self.launch.kernel), self.launch.values
        read = schedule.arguments_of(self._loop_run) if self._loop_run else ()
        own = [a for a in read if a.key in changing and a.formula is None]
        shown = ", ".join(f"{a.name} = {a.type.dtype.type(values[a.key])!s}" for a in own)
        return shown and f", with {shown}"

    def operands(self, inst: Inst, frame: Frame, mask: Lanes) -> list[Value]:
        if self._taints and not is_arithmetic(OPS[inst.op]):
            for taint in filter(None, map(self._taints.get, inst.args)):
                for at in np.flatnonzero(taint.lanes & mask)[:1]:
                    raise self._overflow(taint, at)
        return super().operands(inst, frame, mask)

    def evaluate(self, inst: Inst, args: list[Value], frame: Frame, mask: Lanes) -> Value:
        if OPS[inst.op].effects & Effect.SYNCHRONISES:
            self._periods += mask
        result = super().evaluate(inst, args, frame, mask)
        if inst.op == "uniform":
            self._periods += mask
        if (inst.is_int or self._taints) and is_arithmetic(OPS[inst.op]):
            self._taints.pop(inst, None)
            if taint := overflow.follow(inst, args, result, [*map(self._taints.get, inst.args)]):
                self._taints[inst] = taint
        return result

    def _overflow(self, taint: Taint, at: int) -> KernelError:
        op = taint.origin.op
        operands = [str(np.broadcast_to(x, self._ids.shape)[at]) for x in taint.operands]
        shown = (
            f" {SYMBOLS[op]} ".join(operands) if op in SYMBOLS else f"{op}({', '.join(operands)})"
        )
        message = f"{shown} overflows an `int`, in {self._lane_name(self._ids[at])}"
        message += self._step()
        fix = "cast an operand, with `i64(...)` for room, or with `u32(...)` or `i32(...)` to wrap"
        return IntOverflowError(f"{located(message, taint.origin.span)}\n  fix: {fix}")

    def fault(self, site: Site, lanes: Lanes, axis: int = 0, index: int = 0) -> None:
        who = f", in {self._lane_name(self._ids[lanes.argmax()])}{self._step()}"
        raise explain(site, self.launch.values, axis, index, who)

    def locate(self, inst: Inst, indices: list[Lanes], mask: Lanes) -> tuple[Lanes, Lanes]:
        cells, mask = super().locate(inst, indices, mask)
        checker, buffer = self._checker, inst.attr.buffer
        if buffer in checker.written and inst.op != "in_bounds":
            if buffer not in checker.shadows:
                elements, stored = len(self.memory.elements(buffer)), buffer.space is Space.STORAGE
                checker.shadows[buffer] = Shadow(elements, self.group_size, stored)
            site = checker.sites.setdefault(inst, len(checker.sites))
            kind, lanes = _KINDS.get(inst.op, TouchKind.ATOMIC_WRITE), self._ids[mask]
            if found := checker.shadows[buffer].touch(
                cells, lanes, self._periods[mask], site, kind
            ):
                at, earlier = found
                raise self._race(buffer, cells[at], earlier, Touch(lanes[at], site, kind))
        return cells, mask

    def _race(self, buffer: Buffer, cell: int, first: Touch, second: Touch) -> RaceError:
        whole = buffer.declared_for(0)
        if buffer.field:
            cell = cell * (element_of(buffer.element).plain.bits // 8) // buffer.field.record_bytes
        shape = [leaf_value(size, self.launch.values) for size in whole.declared_shape]
        position = _position(cell % np.prod(shape), shape).strip("()")
        element = f"`{whole.name}[{position}]{buffer.name.removeprefix(whole.name)}`"
        if first.site == second.site and first.lane > second.lane:
            first, second = second, first
        spans = [list(self._checker.sites)[touch.site].span for touch in (first, second)]
        one, other = (f"{self._lane_name(t.lane)} {t.kind.value} it" for t in (first, second))
        one_group = first.lane // self.group_size == second.lane // self.group_size
        if "ATOMIC" in first.kind.name + second.kind.name:
            fix = "use atomics for both"
            fix += ", or put a `barrier()` between them" if one_group else ", or two loops"
        elif first.site == second.site:
            fix = "give each lane an element of its own, or use an atomic"
        elif one_group:
            fix = "put a `barrier()` between them"
        else:
            fix = "move one into a later loop, which sees every write of this one, or use atomics"
        return RaceError(
            f"{located(f'race on {element}: {one}', spans[0])}\n"
            f"{located(f'and {other}, in no set order{self._step()}', spans[1])}\n  fix: {fix}"
        )


def _position(flat: Any, shape: Sequence[int]) -> str:
    indices = tuple(map(int, np.unravel_index(flat, shape)))
    return str(indices[0] if len(indices) == 1 else indices)
