"""Recycles device buffers, since creating one costs far more than a launch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any
from weakref import ref

from lanewise.base.lru import FIFO
from lanewise.runtime.bindings.webgpu import Gpu, Handle
from lanewise.runtime.device import padded

# Counting the idle bytes costs more than a loan, so it is done only this often, and on a miss.
_LOANS_A_TRIM = 256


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


@dataclass(eq=False, slots=True)
class _Shelf:
    """The idle buffers of one size class."""

    capacity: int
    ended: list[ref[Memory]] = field(default_factory=list)
    """A loan can end at any moment on any thread. Its weak reference then puts itself here, with
    no Python run. A `__del__` could do the same, but it would swallow a Ctrl-C."""
    last_used: int = 0


class Pool:
    """Lends out buffers by size class, and takes each back when its `Memory` is dropped."""

    def __init__(
        self, create: Callable[[int], Region], largest: int, limit: int, on_drop: Callable[[], None]
    ) -> None:
        """`largest` is the binding limit, and `limit` the most bytes that may lie idle."""
        self.limit = limit
        self._create = create
        self._largest = largest
        self._on_drop = on_drop
        self._loans = 0
        self._regions: dict[ref[Memory], Region] = {}
        """Every buffer, by its latest loan."""
        self._shelves: dict[int, _Shelf] = {}
        self._classes: FIFO[int, tuple[int, _Shelf]] = FIFO(1024)

    @property
    def idle_bytes(self) -> int:
        return sum(shelf.capacity * len(shelf.ended) for shelf in self._shelves.values())

    @property
    def held_bytes(self) -> int:
        return sum(region.size for region in self._regions.values())

    def take(self, size: int) -> Memory:
        size, shelf = self._classes.get(size) or self._classify(size)
        shelf.last_used = self._loans = loans = self._loans + 1
        ended = shelf.ended
        if not ended or not loans % _LOANS_A_TRIM:
            self.trim()
        region = self._regions.pop(ended.pop()) if ended else self._create(shelf.capacity)
        memory = Memory(region, size)
        self._regions[ref(memory, ended.append)] = region
        return memory

    def _classify(self, size: int) -> tuple[int, _Shelf]:
        """The size of a loan, and the shelf of the buffers that hold it."""
        loaned = padded(size)
        # Four classes to each power of two waste at most a quarter.
        step = 1 << max(loaned.bit_length() - 3, 8)
        capacity = max(min(loaned + -loaned % step, self._largest), loaned)
        shelf = self._shelves.setdefault(capacity, _Shelf(capacity))
        return self._classes.put(size, (loaned, shelf))

    def trim(self) -> None:
        if self.idle_bytes > self.limit:
            self.shrink_to(self.limit)

    def shrink_to(self, limit: int) -> None:
        """Drops idle buffers, first those of the class that was asked for longest ago."""
        excess = self.idle_bytes - limit
        for shelf in sorted(self._shelves.values(), key=attrgetter("last_used")):
            while shelf.ended and excess > 0:
                excess -= self._regions.pop(shelf.ended.pop()).size
        self._on_drop()
