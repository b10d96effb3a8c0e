"""Bounded caches."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class LRU(Generic[K, V]):
    """Holds up to `capacity` values, none of which is None. Threads may share it without a lock."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.hits = self.misses = self.evictions = 0
        self._entries: OrderedDict[K, V] = OrderedDict()

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, key: K) -> bool:
        return key in self._entries

    def find(self, key: K) -> V | None:
        """Gives the value for `key`, or None. Unlike `get`, it does not count a miss."""
        value = self._entries.get(key)
        if value is not None:
            self.hits += 1
            try:  # noqa: SIM105, since `suppress` would slow every launch
                self._entries.move_to_end(key)
            except KeyError:  # another thread has just evicted it
                pass
        return value

    def get(self, key: K, make: Callable[[], V]) -> V:
        value = self.find(key)
        if value is None:
            self.misses += 1
            self.put(key, value := make())
        return value

    def put(self, key: K, value: V) -> None:
        self._entries[key] = value
        while len(self._entries) > self.capacity:
            self._entries.popitem(last=False)
            self.evictions += 1

    def clear(self) -> None:
        self._entries.clear()


class FIFO(OrderedDict[K, V]):
    """Like `LRU`, but it forgets what was put longest ago, so that `get` runs no Python."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity

    def put(self, key: K, value: V) -> V:
        self[key] = value
        if len(self) > self.capacity:
            self.popitem(last=False)
        return value
