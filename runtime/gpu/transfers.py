"""Moves bytes between the host and a buffer.

A large transfer goes through a ring of staging buffers, so that the host copies one piece while
the device moves another.
"""

import os
from collections import deque
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from lanewise.ir.types import Lanes
from lanewise.runtime.bindings.webgpu import COPY, Gpu, Handle, Staging
from lanewise.runtime.gpu.queue import Queue
from lanewise.runtime.interrupts import uninterrupted
from lanewise.runtime.waiting import Pauses, block

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

PIECE_BYTES = 16 << 20
_RING = 3
_LARGEST_DIRECT_WRITE = 1 << 20
# One core copies more slowly than the bus does.
_COPIERS = min(8, (os.cpu_count() or 1) // 2)
_SMALLEST_SHARED_COPY = 4 << 20


class Transfers:
    """Uploads and downloads, with the staging buffers that large uploads reuse."""

    def __init__(self, gpu: Gpu, queue: Queue) -> None:
        self._gpu = gpu
        self._queue = queue
        self._ring: deque[Staging] = deque()

    def drop_ring(self) -> None:
        self._ring.clear()

    def write(self, buffer: Handle, offset: int, data: Lanes) -> None:
        """`offset` is a multiple of 4. The rest of the last word becomes zeros."""
        whole = len(data) & ~3
        if whole < len(data):
            self._queue.write(buffer, offset + whole, data[whole:].tobytes().ljust(4, b"\0"))
        if whole > _LARGEST_DIRECT_WRITE:
            for start in range(0, whole, PIECE_BYTES):
                self._write_piece(buffer, offset + start, data[:whole][start : start + PIECE_BYTES])
        elif whole:
            self._queue.write(buffer, offset, data[:whole])

    def _write_piece(self, buffer: Handle, offset: int, piece: Lanes) -> None:
        # A buffer is out of the ring while in use, so an interrupt cannot leave it half-mapped.
        if len(self._ring) == _RING or (self._ring and self._ring[0].is_mapped()):
            staging = self._ring.popleft()
        else:
            staging = self._gpu.staging(PIECE_BYTES, for_writing=True)
            staging.request_map(PIECE_BYTES)
        block(self._queue.until_mapped(staging))
        _copy(np.frombuffer(staging.view(len(piece)), np.uint8), piece)
        staging.unmap()
        self._queue.commands.append((COPY, staging.buffer, 0, buffer, offset, len(piece)))
        self._queue.flush()
        staging.request_map(PIECE_BYTES)
        self._ring.append(staging)

    def read(self, buffer: Handle, offset: int, into: Lanes) -> Pauses:
        moving: deque[tuple[Staging, int, int, Lanes]] = deque()
        for start in range(0, len(into), PIECE_BYTES - 8):
            piece = into[start : start + PIECE_BYTES - 8]
            skipped = (offset + start) % 4
            size = skipped + len(piece) + 3 & ~3
            staging = self._queue.read_back(buffer, offset + start - skipped, size)
            self._queue.flush()
            moving.append((staging, size, skipped, piece))
            if len(moving) == _RING:
                yield from self._receive(*moving.popleft())
        for entry in moving:
            yield from self._receive(*entry)

    def _receive(self, staging: Staging, size: int, skipped: int, piece: Lanes) -> Pauses:
        yield from self._queue.until_mapped(staging)
        _copy(piece, np.frombuffer(staging.view(size), np.uint8, len(piece), skipped))
        self._queue.recycle(staging)


@cache
def _copiers() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_COPIERS, "lanewise-copy")


def _copy(destination: Lanes, source: Lanes) -> None:
    if len(source) < _SMALLEST_SHARED_COPY or _COPIERS < 2:
        destination[:] = source
    else:
        uninterrupted(partial(_copy_in_threads, destination, source))


def _copy_in_threads(destination: Lanes, source: Lanes) -> None:
    from concurrent.futures import wait

    parts = zip(*(np.array_split(side, _COPIERS) for side in (destination, source)), strict=True)
    copies = []
    try:
        for part in parts:
            copies.append(_copiers().submit(np.copyto, *part))
        wait(copies)
    except RuntimeError:  # Python starts no threads once it is exiting
        destination[:] = source
    finally:
        wait(copies)  # even after an exception, since the mapped memory is about to go
