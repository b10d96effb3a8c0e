"""Recycles device buffers, since creating one costs far more than a launch.

Buffers are only ever dropped, never destroyed: submitting work that names a destroyed buffer
aborts the process.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

from lanewise.runtime.device import padded

_MOST_IDLE_BYTES = 1 << 30


class Memory:
    """A buffer on loan. It goes back to the pool with its last reference."""

    __slots__ = ("_returned", "buffer", "size")

    def __init__(self, buffer: Any, size: int, returned: deque[Any]) -> None:
        self.buffer = buffer
        self.size = size
        self._returned = returned

    def __del__(self) -> None:
        # This can run at any moment on any thread, so it only leaves a note.
        self._returned.append(self.buffer)


class Pool:
    def __init__(self, gpu: Any, largest: int, on_drop: Callable[[], None]) -> None:
        self._gpu = gpu
        self._largest = largest
        self._on_drop = on_drop
        self._returned: deque[Any] = deque()
        # The cycle collector finalises everything that only garbage refers to, so without this
        # it would release a buffer just as its `Memory` returned it.
        self._loaned: set[Any] = set()
        self._idle: dict[int, list[Any]] = {}
        self.idle_bytes = 0

    def take(self, size: int) -> Memory:
        size = padded(size)
        # Four classes to each power of two waste at most a quarter.
        step = 1 << max(size.bit_length() - 3, 8)
        capacity = max(min(size + -size % step, self._largest), size)
        self._collect()
        if self._idle.get(capacity):
            self.idle_bytes -= capacity
            buffer = self._idle[capacity].pop()
        else:
            if self.idle_bytes > _MOST_IDLE_BYTES:
                self.drop_idle()
            buffer = self._gpu.create_buffer(size=capacity, usage="STORAGE|COPY_SRC|COPY_DST")
        self._loaned.add(buffer)
        return Memory(buffer, size, self._returned)

    def drop_idle(self) -> None:
        self._collect()
        self._idle.clear()
        self.idle_bytes = 0
        self._on_drop()

    def _collect(self) -> None:
        while self._returned:
            buffer = self._returned.popleft()
            self._loaned.remove(buffer)
            self._idle.setdefault(buffer.size, []).append(buffer)
            self.idle_bytes += buffer.size
