"""Recycles device buffers, since creating one costs far more than a launch."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from weakref import ref

from lanewise.runtime.bindings.webgpu import Gpu, Handle
from lanewise.runtime.device import padded


@dataclass(frozen=True, eq=False, slots=True)
class Region:
    """What one binding covers."""

    gpu: Gpu
    buffer: Handle
    offset: int
    size: int
    foreign: bool = False
    """The buffer is the user's, who may destroy it at any time."""


class Memory:
    """The first `size` bytes of a region."""

    __slots__ = ("__weakref__", "owner", "region", "size")

    def __init__(self, region: Region, size: int, owner: Any = None) -> None:
        self.region = region
        self.size = size
        self.owner = owner


@lru_cache(maxsize=1024)
def _sizes(size: int, largest: int) -> tuple[int, int]:
    """The size of a loan, and that of the buffer which holds it."""
    size = padded(size)
    # Four classes to each power of two waste at most a quarter.
    step = 1 << max(size.bit_length() - 3, 8)
    return size, max(min(size + -size % step, largest), size)


class Pool:
    """Lends out buffers by size class, and takes each back when its `Memory` is dropped."""

    def __init__(
        self, create: Callable[[int], Region], largest: int, limit: int, on_drop: Callable[[], None]
    ) -> None:
        """`largest` is the binding limit, and `limit` the most bytes that may lie idle."""
        self.limit = limit
        self.idle_bytes = self.loaned_bytes = self.peak_bytes = 0
        self._create = create
        self._largest = largest
        self._on_drop = on_drop
        # A loan can end at any moment on any thread, so that only leaves a note. A `__del__`
        # could do the same, but it would swallow a Ctrl-C.
        self._returned: deque[ref[Memory]] = deque()
        self._loaned: dict[ref[Memory], Region] = {}
        # By capacity, the one returned to longest ago first.
        self._idle: dict[int, list[Region]] = {}

    def take(self, size: int) -> Memory:
        size, capacity = _sizes(size, self._largest)
        if self._returned:
            self.collect()
        if idle := self._idle.get(capacity):
            self.idle_bytes -= capacity
            region = idle.pop()
        else:
            region = self._create(capacity)
        memory = Memory(region, size)
        self._loaned[ref(memory, self._returned.append)] = region
        self.loaned_bytes += capacity
        if self.loaned_bytes > self.peak_bytes:
            self.peak_bytes = self.loaned_bytes
        return memory

    def collect(self) -> None:
        while self._returned:
            region = self._loaned.pop(self._returned.popleft())
            self._idle[region.size] = peers = self._idle.pop(region.size, [])
            peers.append(region)
            self.idle_bytes += region.size
            self.loaned_bytes -= region.size
        if self.idle_bytes > self.limit:
            self.shrink_to(self.limit)

    def shrink_to(self, limit: int) -> None:
        # An interrupt can have put the count out.
        self.idle_bytes = sum(capacity * len(regions) for capacity, regions in self._idle.items())
        for capacity, regions in list(self._idle.items()):
            while regions and self.idle_bytes > limit:
                self.idle_bytes -= regions.pop().size
            if not regions:
                del self._idle[capacity]
        self._on_drop()
