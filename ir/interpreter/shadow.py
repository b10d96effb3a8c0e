"""Shadow memory: who has touched each element, as far as finding a race needs it.

Two accesses race if they come from different lanes, one writes, they are not both atomic, and no
barrier lies between them, which is always so between groups. To find one it is enough to know, for
each kind of access, the lowest and highest lane to make it: over the whole loop, and since the
group's last barrier. Each such record is an integer that only grows, with the site in its low bits.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from lanewise.ir.types import Lanes

_SITE_BITS, _LANE_BITS, _LOCAL_BITS = 20, 42, 10


class TouchKind(Enum):
    """What an access does to an element, in the words of a message."""

    READ = "reads"
    WRITE = "writes"
    ATOMIC_READ = "atomically reads"
    ATOMIC_WRITE = "atomically updates"


_CONFLICTS = {
    TouchKind.READ: (TouchKind.WRITE, TouchKind.ATOMIC_WRITE),
    TouchKind.WRITE: tuple(TouchKind),
    TouchKind.ATOMIC_READ: (TouchKind.WRITE,),
    TouchKind.ATOMIC_WRITE: (TouchKind.WRITE, TouchKind.READ),
}


@dataclass(frozen=True, slots=True)
class Touch:
    """One access to an element: who made it, from where in the code, and how."""

    lane: int
    """The lane's number, counted across all the groups of the loop."""
    site: int
    kind: TouchKind


class _Extremes:
    """For each element, the lowest and highest lane to touch it in the latest period.

    A period is the stretch between two barriers.
    """

    def __init__(self, elements: int, lane_bits: int) -> None:
        self._records = np.zeros((2, elements), np.int64)
        self._lane_bits = lane_bits
        self._top = (1 << lane_bits) - 1

    def add(self, cells: Lanes, period: Any, lanes: Lanes, site: int) -> None:
        for records, ranked in zip(self._records, (self._top - lanes, lanes), strict=True):
            np.maximum.at(records, cells, (period << self._lane_bits | ranked) << _SITE_BITS | site)

    def find(self, cells: Lanes) -> Iterator[tuple[Lanes, Lanes, Lanes]]:
        """Gives the period (0 if untouched), lane and record of the lowest, then the highest."""
        for records, flip in zip(self._records, (self._top, 0), strict=True):
            found = records[cells]
            yield (
                found >> _SITE_BITS + self._lane_bits,
                found >> _SITE_BITS & self._top ^ flip,
                found,
            )


class Shadow:
    """The record of accesses to one array during one loop."""

    def __init__(self, elements: int, group_size: int, shared_by_groups: bool) -> None:
        self._elements = elements
        self._group_size = group_size
        self._shared_by_groups = shared_by_groups
        self._in_loop: dict[TouchKind, _Extremes] = {}
        self._in_period: dict[TouchKind, _Extremes] = {}

    def touch(
        self, cells: Lanes, lanes: Lanes, periods: Lanes, site: int, kind: TouchKind
    ) -> tuple[int, Touch] | None:
        """Records accesses. If one races, gives its position among them, and the other access.

        `periods` counts, from 1, the barriers that each lane has passed.
        """
        size = self._group_size
        groups, local = np.divmod(lanes, size)
        if self._shared_by_groups:
            self._extremes(self._in_loop, kind, _LANE_BITS).add(cells, 1, lanes, site)
        if size > 1:
            self._extremes(self._in_period, kind, _LOCAL_BITS).add(cells, periods, local, site)
        for other in _CONFLICTS[kind]:
            for seen, lane, record in self._find(self._in_loop, other, cells):
                for at in np.flatnonzero((seen > 0) & (lane // size != groups))[:1]:
                    return at, _touch(lane[at], record[at], other)
            # No other group has made this kind of access, so these records are from the lane's own
            # group.
            for period, lane, record in self._find(self._in_period, other, cells):
                for at in np.flatnonzero((period == periods) & (lane != local))[:1]:
                    return at, _touch(groups[at] * size + lane[at], record[at], other)
        return None

    def _extremes(
        self, known: dict[TouchKind, _Extremes], kind: TouchKind, lane_bits: int
    ) -> _Extremes:
        if kind not in known:
            known[kind] = _Extremes(self._elements, lane_bits)
        return known[kind]

    @staticmethod
    def _find(
        known: dict[TouchKind, _Extremes], kind: TouchKind, cells: Lanes
    ) -> Iterator[tuple[Lanes, Lanes, Lanes]]:
        return known[kind].find(cells) if kind in known else iter(())


def _touch(lane: int, record: int, kind: TouchKind) -> Touch:
    return Touch(int(lane), int(record) & (1 << _SITE_BITS) - 1, kind)
