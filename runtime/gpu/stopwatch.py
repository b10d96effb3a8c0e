"""Times dispatches by the device's own clock."""

import math
from functools import partial

import numpy as np

from lanewise.runtime.bindings.webgpu import (
    COPY_SRC,
    DISPATCH,
    DISPATCH_INDIRECT,
    QUERY_RESOLVE,
    RESOLVE,
    TIME_NEXT,
    Command,
    Gpu,
)
from lanewise.runtime.device import Timing
from lanewise.runtime.gpu.queue import Queue
from lanewise.runtime.gpu.transfers import Transfers
from lanewise.runtime.interrupts import together
from lanewise.runtime.waiting import block

_QUERIES = 512


class Stopwatch:
    """Puts timestamps around dispatches, and adds up the times when it reads them."""

    def __init__(self, gpu: Gpu, queue: Queue, transfers: Transfers) -> None:
        self._gpu, self._tick = gpu, gpu.timestamp_seconds
        self._queries = gpu.query_set(_QUERIES)
        self._results = gpu.buffer(_QUERIES * 8, QUERY_RESOLVE | COPY_SRC)
        self._queue = queue
        self._transfers = transfers
        self._running: list[Timing] = []

    def make_room(self, dispatches: int) -> bool:
        if 2 * (len(self._running) + dispatches) > _QUERIES:
            self.read()
        return 2 * dispatches <= _QUERIES

    def queue_timed(self, timing: Timing, commands: list[Command]) -> None:
        """Queues `commands`, with what adds the durations of their dispatches to `timing`."""
        timed: list[Command] = []
        running = self._running.copy()
        for command in commands:
            if command[0] in (DISPATCH, DISPATCH_INDIRECT):
                timed.append((TIME_NEXT, self._queries, 2 * len(running)))
                running.append(timing)
            timed.append(command)
        # A driver may wait for ever for a timestamp that no dispatch writes.
        together(
            partial(self._queue.commands.extend, timed), partial(setattr, self, "_running", running)
        )

    def read(self) -> None:
        running, self._running = self._running, []
        if running:
            stamps = np.empty((len(running), 2), np.int64)
            self._queue.commands.append((RESOLVE, self._queries, stamps.size, self._results))
            block(self._transfers.read(self._results, 0, stamps.reshape(-1).view(np.uint8)))
            for timing, (start, end) in zip(running, stamps.tolist(), strict=True):
                timing.seconds += max(end - start, 0) * self._tick if start and end else math.nan
            if not stamps.all():  # Metal may leave them unwritten, so the host's clock takes over
                self._gpu.timestamp_seconds = 0.0
