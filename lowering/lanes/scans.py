"""Keeps the first rows of an array in shared memory, where the lanes of a `grid` loop scan it.

A driver guards each load from a buffer, and that can cost more than what a scan does with a row.
`widen` cannot help rows of an odd length, such as most structs, but the copy's rows are padded.
The scan becomes two loops: one over the copy, and one over whatever rows are left. A row that is
looked up, such as the one that the scan chose, comes from the copy too if it is there.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import zip_longest

from lanewise.ir import effects
from lanewise.ir.builder import Builder, named
from lanewise.ir.callgraph import accesses, instructions, written_slots
from lanewise.ir.nodes import (
    GROUP_SLOT,
    Access,
    Block,
    Buffer,
    Inst,
    Loop,
    Space,
    Var,
    constant,
    walk,
)
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import F32, I32, U32
from lanewise.lowering import budget
from lanewise.lowering.optimise.unroll import Copy
from lanewise.lowering.settings import Settings

# More would let fewer groups run at once.
_WORDS, _MOST_ARRAYS = 1024, 2
_LONGEST_ROW, _CHUNK = 32, 4
_FEWEST_LOADS = 3
# In a driver's instructions: all the second loops that a kernel may gain.
_MOST_ADDED = 1000


def _inputs_with_short_rows(loop: Loop) -> set[Buffer]:
    touched = accesses(loop.body)
    written = written_slots(touched)
    return {
        x
        for x in touched
        if x.space is Space.STORAGE and x.slot not in written and x.element in (F32, I32, U32)
        if len(x.shape) == 2 and x.shape[1].is_constant and 0 < x.shape[1].attr <= _LONGEST_ROW
    }


def _is_plain_count(inst: Inst) -> bool:
    """Whether it is an innermost `for i in range(n)` with no `break`."""
    if inst.op != "for" or inst.attr.type is not I32:
        return False
    (start, _, step), (body,) = inst.args, inst.regions
    return (
        all(x.is_constant for x in (start, step))
        and (start.attr, step.attr) == (0, 1)
        and "break" not in effects.exits_of(body)
        and not any(inner.op in ("for", "loop") for inner in walk(body))
    )


def _new_copy(array: Buffer) -> Buffer:
    columns = array.shape[1].attr + -array.shape[1].attr % _CHUNK
    shape = constant(I32, _WORDS // columns), constant(I32, columns)
    name = f"{array.name}_nearby"
    return Buffer(name, array.element, shape, Space.SHARED, slot=GROUP_SLOT, span=array.span)


def _rows_held(b: Builder, array: Buffer, copy: Buffer) -> Inst:
    return named(b.op("min", array.shape[0], copy.shape[0]), f"{copy.name}_rows")


class Scans(Rewriter):
    """Splits a parallel loop's scans, and builds the code that fills their copies."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._expansion, self._room = budget.Expansion(settings), _MOST_ADDED
        self._arrays: set[Buffer] = set()
        self._copies: dict[Buffer, Buffer] = {}

    def split(self, loop: Loop) -> Loop:
        self._arrays = set() if loop.cooperative else _inputs_with_short_rows(loop)
        is_changed = self._arrays and any(map(self._row_loads, instructions(loop.body)))
        if not is_changed:
            return loop
        return _Lookups(self._copies).loop(self.loop(loop))

    def _row_loads(self, scan: Inst) -> dict[Buffer, list[Inst]]:
        """If it is a scan: by array, its loads from the row that its index names."""
        found = defaultdict(list)
        for inst in walk(scan.regions[0]) if _is_plain_count(scan) else ():
            is_safe = inst.op == "load" and not inst.attr.checked
            if is_safe and inst.attr.buffer in self._arrays and inst.args[0] is scan.attr:
                found[inst.attr.buffer].append(inst)
        return {array: loads for array, loads in found.items() if len(loads) >= _FEWEST_LOADS}

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        scan = super().rewrite(inst, args)
        if scan is None or inst.op != "for" or not (loads := self._row_loads(scan)):
            return scan
        b, (start, stop, step), (body,) = self.b, args, scan.regions
        size = self._expansion.size(body)
        if size > self._room or len({*self._copies, *loads}) > _MOST_ARRAYS:
            return scan
        self._room -= size
        copies = {x: self._copies.setdefault(x, _new_copy(x)) for x in loads}
        rows = constant(I32, min(copy.shape[0].attr for copy in copies.values()))
        sources = {load: copies[array] for array in loads for load in loads[array]}
        b.block.pop()
        with b.for_range(start, b.op("min", stop, rows), step, scan.attr.name) as index:
            _FromCopies(self, {scan.attr: index}, sources).block(body)
        if not (stop.is_constant and stop.attr <= rows.attr):
            with b.for_range(rows, stop, step, scan.attr.name) as index:
                Copy(self, {scan.attr: index}).block(body)
        return None

    def fill(self, b: Builder, lane: Inst, lanes: int) -> None:
        """Comes first in the entry point, where every lane of the group takes part."""
        for array, copy in self._copies.items():
            rows = _rows_held(b, array, copy)
            with b.for_range(b.cast(lane, I32), rows, constant(I32, lanes), "row") as row:
                columns = [constant(I32, k) for k in range(copy.shape[1].attr)]
                values = [b.load(Access(array), row, k) for k in columns[: array.shape[1].attr]]
                for column, value in zip_longest(columns, values):
                    b.store(Access(copy), [row, column], value or constant(copy.element, 0))
        if self._copies:
            b.emit("barrier", attr=False)


class _FromCopies(Copy):
    """Repeats a scan's body, with each of some loads from the copy that `sources` gives it."""

    def __init__(
        self, outer: Rewriter, values: dict[Inst, Inst], sources: dict[Inst, Buffer]
    ) -> None:
        super().__init__(outer, values)
        self._sources = sources

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if inst in self._sources:
            inst = replace(inst, attr=Access(self._sources[inst]))
        return super().rewrite(inst, args)


class _Lookups(Rewriter):
    """Makes all of a block's loads from one row at the first, from the copy or from the array."""

    def __init__(self, copies: dict[Buffer, Buffer]) -> None:
        super().__init__()
        self._copies = copies
        self._counters: set[Inst] = set()
        self._by_first: dict[Inst, list[Inst]] = {}
        self._loaded: dict[Inst, Inst] = {}

    def block(self, block: Block) -> None:
        self._counters |= {inst.attr for inst in block if inst.op == "for"}
        by_row = defaultdict(list)
        for inst in block:
            if inst.op == "load" and inst.attr.buffer in self._copies:
                (row, column), is_inside = inst.args, 1 not in inst.attr.checked
                if row.type is I32 and row not in self._counters and column.is_leaf and is_inside:
                    by_row[inst.attr.buffer, row].append(inst)
        self._by_first |= {x[0]: x for x in by_row.values() if len(x) >= _FEWEST_LOADS}
        super().block(block)

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if loads := self._by_first.get(inst):
            self._loaded |= zip(loads, self._look_up(loads, args[0]), strict=True)
        return self._loaded.pop(inst, None) or super().rewrite(inst, args)

    def _look_up(self, loads: list[Inst], row: Inst) -> list[Inst]:
        b, array = self.b, loads[0].attr.buffer
        copy, arms = self._copies[array], []
        names = [(load.args[1].name or f"{array.name}_value").lower() for load in loads]
        found = [Var(name, array.element, generated=True) for name in names]
        for is_held in (True, False):
            with b.region() as arm:
                for variable, load in zip(found, loads, strict=True):
                    source = Access(copy) if is_held else load.attr
                    b.set(variable, b.load(source, row, load.args[1]))
            arms.append(arm)
        b.branch(b.op("lt", b.cast(row, U32), b.cast(_rows_held(b, array, copy), U32)), *arms)
        return list(map(b.get, found))
