"""The status buffer, through which kernels report faults and printed lines."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lanewise.ir import reports
from lanewise.ir.nodes import Site
from lanewise.ir.reports import Report, Values
from lanewise.runtime.device import Device
from lanewise.runtime.gpu import CLEAR, COPY_DST, COPY_SRC, STORAGE, Gpu, Staging
from lanewise.runtime.pool import Region
from lanewise.runtime.queue import Queue
from lanewise.runtime.waiting import Pauses, block, until

_MOST_LAUNCHES = 1024
_MOST_SNAPSHOTS = 8


class Reporter(Protocol):
    """A launch that can write to the buffer."""

    sites: Sequence[Site]
    values: Values
    prints: bool


@dataclass(frozen=True, eq=False, slots=True)
class _Snapshot:
    staging: Staging
    size: int
    launches: list[Reporter]
    report: Report


class Status:
    def __init__(self, gpu: Gpu, queue: Queue, device: Device) -> None:
        size = reports.STATUS_WORDS * 4
        self.region = Region(gpu, gpu.buffer(size, STORAGE | COPY_SRC | COPY_DST), 0, size)
        self._queue = queue
        self._device = device
        self._launches: dict[Reporter, int] = {}
        self._report = device.report
        self._snapshots: deque[_Snapshot] = deque()

    @property
    def is_unread(self) -> bool:
        return bool(self._launches or self._snapshots)

    def number(self, launch: Reporter) -> int:
        """What `launch` must sign its reports with, from 1."""
        # The buffer holds one fault, so threads take turns with it.
        if self._device.report is not self._report or len(self._launches) >= _MOST_LAUNCHES:
            self._take_turn()
        return self._launches.setdefault(launch, len(self._launches) + 1)

    def numbers(self, launches: Sequence[Reporter]) -> list[int] | None:
        """The same for several; None if they are too many to stay the same until all have run."""
        if not launches:
            return []
        if len(self._launches) + len(launches) >= _MOST_LAUNCHES:
            self._take_turn()
        self.number(launches[0])
        known = self._launches
        if len(known) + len(launches) >= _MOST_LAUNCHES:
            return None
        return [known.setdefault(launch, len(known) + 1) for launch in launches]

    def _take_turn(self) -> None:
        self.snapshot()
        self._report = self._device.report
        if len(self._snapshots) > _MOST_SNAPSHOTS:
            block(self.collect())

    def snapshot(self, even_if_idle: bool = False) -> None:
        """Records that the buffer is to be copied for the host, and emptied."""
        if self._launches or even_if_idle:
            prints = any(launch.prints for launch in self._launches)
            size = self.region.size if prints else reports.HEADER_WORDS * 4
            staging = self._queue.read_back(self.region.buffer, 0, size)
            self._snapshots.append(_Snapshot(staging, size, list(self._launches), self._report))
            if self._launches:
                self._queue.commands.append((CLEAR, self.region.buffer, 0, size))
            self._launches = {}

    def collect(self) -> Pauses:
        """Waits for the snapshots so far, and adds what they say to their threads' reports."""
        if self._snapshots:
            self._queue.flush()
            last = self._snapshots[-1]
            yield from until(lambda: self._has_read(last), self._device.timeout)

    def _has_read(self, wanted: _Snapshot) -> bool:
        while wanted in self._snapshots:
            first = self._snapshots[0]
            if not first.staging.is_mapped():
                return False
            contents = bytes(first.staging.view(first.size))
            self._snapshots.popleft()
            if any(contents[: reports.HEADER_WORDS * 4]):
                launches = {
                    k: (each.sites, each.values) for k, each in enumerate(first.launches, 1)
                }
                reports.decode(np.frombuffer(contents, "u4"), launches.__getitem__, first.report)
            self._queue.recycle(first.staging)
        return True
