"""The interpreter's memory: arrays, atomics and subgroup exchanges across many lanes at once."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lanewise.ir import numerics
from lanewise.ir.integers import to_words
from lanewise.ir.nodes import Buffer, Space
from lanewise.ir.ops import Op
from lanewise.ir.types import Lanes, Vector, element_of

SUBGROUP_SIZE = 32
_LONG_QUEUE = 32


class LaneMemory:
    """Finds the elements behind a buffer, for one batch of whole groups."""

    def __init__(self, storage: Mapping[str, Lanes], lanes: int, group_size: int) -> None:
        self._storage = storage
        self._lanes = lanes
        self._group_size = group_size
        self._views: dict[Buffer, Lanes] = {}

    def elements(self, buffer: Buffer) -> Lanes:
        """The array behind `buffer`: a row for each element, and a column for each component."""
        if buffer not in self._views:
            self._views[buffer] = self._view(buffer)
        return self._views[buffer]

    def offsets(self, buffer: Buffer) -> Any:
        """Where each lane's own copy of `buffer` starts."""
        if buffer.space in (Space.STORAGE, Space.CONSTANT):
            return 0
        return np.arange(self._lanes) // self._sharers(buffer) * buffer.fixed_size

    def _sharers(self, buffer: Buffer) -> int:
        return self._group_size if buffer.space is Space.SHARED else 1

    def _view(self, buffer: Buffer) -> Lanes:
        whole = element_of(buffer.element)
        dtype = whole.dtype
        row: tuple[int, ...] = (buffer.element.size,) if isinstance(buffer.element, Vector) else ()
        if buffer.data:
            entries = np.array([entry.attr for entry in buffer.data], dtype)
            return to_words(entries, whole) if whole.is_wide else entries
        if whole.is_wide:
            dtype, row = whole.plain.dtype, (len(whole.items),)
        if buffer.field:
            # An element starts at every step, since a compound scalar is aligned only as its parts.
            memory, step = self._storage[buffer.slot], whole.plain.bits // 8
            count = max(0, (memory.nbytes - whole.bits // 8) // step + 1)
            return np.ndarray((count, *row), dtype, memory, strides=(step,) * (1 + len(row)))
        if buffer.space is Space.STORAGE:
            return self._storage[buffer.slot].view(dtype).reshape(-1, *row)
        copies = self._lanes // self._sharers(buffer)
        return np.zeros((copies * buffer.fixed_size, *row), dtype)


def update_atomically(op: Op, cells: Lanes, where: Lanes, operands: Sequence[Lanes]) -> Lanes:
    """Applies an atomic one lane after another, and gives what each lane found."""
    if op.name == "atomic_load":
        return cells[where]
    order = np.argsort(where, kind="stable")
    _, starts, lengths = np.unique(where[order], return_index=True, return_counts=True)
    found = np.empty(len(where), cells.dtype)
    combine: Any = op.evaluate
    if combine:
        # Many lanes at one address are handled as a scan. All other addresses advance together, one
        # lane each at a time.
        long = lengths > _LONG_QUEUE
        for start, length in zip(starts[long], lengths[long], strict=True):
            queue = order[start : start + length]
            cell = where[queue[:1]]
            steps = np.concatenate([cells[cell], operands[0][queue]])
            totals = combine.accumulate(steps, dtype=cells.dtype)
            found[queue], cells[cell] = totals[:-1], totals[-1]
        starts, lengths = starts[~long], lengths[~long]
    while len(starts):
        lanes = order[starts]
        old = found[lanes] = cells[where[lanes]]
        new = operands[-1][lanes]
        if combine:
            new = combine(old, new)
        elif len(operands) == 2:
            matches = numerics.unsigned(old) == numerics.unsigned(operands[0][lanes])
            new = np.where(matches, new, old)
        cells[where[lanes]] = new
        starts, lengths = starts[lengths > 1] + 1, lengths[lengths > 1] - 1
    return found


def across_subgroups(op: Op, operands: Sequence[Lanes], active: Lanes, group_size: int) -> Any:
    def by_subgroup(values: Lanes) -> Lanes:
        groups = np.broadcast_to(values, active.shape).reshape(-1, group_size)
        return np.pad(groups, ((0, 0), (0, -group_size % SUBGROUP_SIZE))).reshape(-1, SUBGROUP_SIZE)

    def by_lane(rows: Any) -> Any:
        padded = group_size + -group_size % SUBGROUP_SIZE
        return np.broadcast_to(rows, on.shape).reshape(-1, padded)[:, :group_size].reshape(-1)

    on, values = by_subgroup(active), by_subgroup(operands[0])
    combine: Any = op.evaluate
    if op.name == "subgroup_ballot":
        word = by_lane(np.packbits(values & on, axis=1, bitorder="little").view(np.uint32))
        return (word, *[np.zeros_like(word)] * 3)
    if not combine:
        source = by_subgroup(operands[1]).astype(np.intp) % SUBGROUP_SIZE
        return by_lane(np.take_along_axis(values, source, axis=1))
    # An idle lane stands in as zero in a sum, and otherwise as a copy of an active lane.
    first = np.take_along_axis(values, on.argmax(axis=1, keepdims=True), axis=1)
    values = np.where(on, values, np.zeros_like(first) if combine is np.add else first)
    totals = combine.accumulate(values, axis=1, dtype=values.dtype)
    return by_lane(totals if op.name == "subgroup_scan" else totals[:, -1:])
