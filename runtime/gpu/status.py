"""The status buffer, through which kernels report faults and printed lines.

Each call gets a record of its own in it, so that one call's fault cannot hide another's.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import numpy as np

from lanewise.ir import reports
from lanewise.ir.nodes import Site
from lanewise.ir.reports import PLACE_SHIFT, RECORD_WORDS, STATUS_WORDS, Report, Values
from lanewise.runtime.bindings.webgpu import CLEAR, COPY_DST, COPY_SRC, STORAGE, Gpu, Staging
from lanewise.runtime.device import Device
from lanewise.runtime.faults import Origin
from lanewise.runtime.gpu.pool import Region
from lanewise.runtime.gpu.queue import Queue
from lanewise.runtime.interrupts import together
from lanewise.runtime.waiting import Pauses, until

# With more calls to a round, their origins would set off Python's cycle collector.
_MOST_CALLS, _MOST_LAUNCHES = 256, 1024


class Reporter(Protocol):
    """A launch that can write to the buffer."""

    sites: Sequence[Site]
    values: Values
    prints: bool


@dataclass(eq=False, slots=True, weakref_slot=True)
class Round:
    """What has used the buffer since it was last emptied."""

    calls: list[Origin] = field(default_factory=list)
    """In the order of their records."""
    launches: dict[Reporter, int] = field(default_factory=dict)
    """Their numbers, from 1."""


@dataclass(frozen=True, eq=False, slots=True)
class _Snapshot:
    """A round's part of the buffer, on its way to the host."""

    round: Round
    staging: Staging
    start: int
    words: int
    last_call: Origin | None
    """No later snapshot has anything to say of this call, or of those before it."""


class Status:
    """Hands out the buffer's records, and reads them back into the device's ledger."""

    def __init__(self, gpu: Gpu, queue: Queue, device: Device) -> None:
        size = (STATUS_WORDS + _MOST_CALLS * RECORD_WORDS) * 4
        self.region = Region(gpu, gpu.buffer(size, STORAGE | COPY_SRC | COPY_DST), 0, size)
        self.round = Round()
        self._queue = queue
        self._device = device
        self._ledger = device.ledger
        self._snapshots: deque[_Snapshot] = deque()

    @property
    def is_unread(self) -> bool:
        return bool(self.round.calls or self._snapshots or self._ledger.unsettled)

    def launch_id(self, launch: Reporter | None) -> int:
        """What `launch` must sign its reports with; or for None, just the running call's half.

        It may begin a new round.
        """
        call = self._ledger.running or self._ledger.begin()
        calls, launches = self.round.calls, self.round.launches
        if len(calls) >= _MOST_CALLS or len(launches) >= _MOST_LAUNCHES:
            self._read_arrived()
            self.snapshot()
            calls, launches = self.round.calls, self.round.launches
        if not calls or calls[-1] is not call:
            calls.append(call)
        place = (STATUS_WORDS + (len(calls) - 1) * RECORD_WORDS) << PLACE_SHIFT
        return place | launches.setdefault(launch, len(launches) + 1) if launch else place

    def snapshot(self, even_if_idle: bool = False) -> None:
        """Records that the buffer is to be copied for the host, and emptied."""
        ended, buffer = self.round, self.region.buffer
        if ended.calls or self._ledger.unsettled or even_if_idle:
            start = 0 if any(launch.prints for launch in ended.launches) else STATUS_WORDS
            words = STATUS_WORDS + max(len(ended.calls), 1) * RECORD_WORDS - start
            staging = self._queue.read_back(buffer, 4 * start, 4 * words)
            taken = _Snapshot(ended, staging, start, words, self._ledger.last_launched())
            emptying = [(CLEAR, buffer, 4 * start, 4 * words)] if ended.calls else []
            together(
                partial(self._snapshots.append, taken),
                partial(self._queue.commands.extend, emptying),
                partial(setattr, self, "round", Round()),
            )

    def collect(self) -> Pauses:
        """Waits for the snapshots so far, and reads them."""
        if self._snapshots:
            self._queue.flush()
            last = self._snapshots[-1]
            yield from until(lambda: self._has_read(last), self._device.timeout)

    def _has_read(self, wanted: _Snapshot) -> bool:
        self._read_arrived()
        return wanted not in self._snapshots

    def _read_arrived(self) -> None:
        """A snapshot stays in line until all is done, so after an interrupt it is read again."""
        while self._snapshots and self._snapshots[0].staging.is_mapped():
            first = self._snapshots[0]
            contents = bytes(first.staging.view(4 * first.words))
            printing = self._decode(first, contents) if contents != bytes(len(contents)) else []
            self._ledger.settle(first.last_call)
            together(self._snapshots.popleft, *printing)
            self._queue.recycle(first.staging)

    def _decode(self, snapshot: _Snapshot, contents: bytes) -> list[partial[None]]:
        """Records the faults. Gives the steps that add the printed lines to the device's."""
        words, launches = np.frombuffer(contents, "u4"), list(snapshot.round.launches)

        def launch(number: int) -> tuple[Sequence[Site], Values]:
            return launches[number - 1].sites, launches[number - 1].values

        records = words[STATUS_WORDS - snapshot.start :].reshape(-1, RECORD_WORDS)
        for position in np.flatnonzero(records[:, reports.FAULTED]):
            error = reports.decode_fault(records[position], launch)
            self._ledger.record(snapshot.round.calls[position], error)
        printed, shown = Report(), self._device.report
        if snapshot.start == 0:
            reports.decode(words, launch, printed)
        return [
            partial(shown.lines.extend, printed.lines),
            partial(setattr, shown, "lines_dropped", shown.lines_dropped or printed.lines_dropped),
        ]
