"""Compiles pipelines before they are needed.

A graph names its pipelines as soon as it knows them. Otherwise, when the cache misses two pipelines
in the order in which it once missed them before, those that followed then are compiled too.
"""

from collections.abc import Callable
from dataclasses import dataclass

from lanewise.base.lru import LRU
from lanewise.emit.shader import Entry, Shader
from lanewise.runtime.bindings.webgpu import Gpu, Handle

AHEAD = 4
_MOST_REMEMBERED = 4096
_MOST_UNCLAIMED = 1024


@dataclass(slots=True)
class Wanted:
    """A pipeline to compile, and the key of the one that was missed next after it."""

    key: str
    shader: Shader
    entry: Entry
    trusted: bool
    next_key: str = ""


class Prefetcher:
    """The pipelines that are being compiled early, and the order of earlier misses."""

    def __init__(
        self, gpu: Gpu, pipelines: LRU[str, Handle], layout_of: Callable[[Shader, Entry], Handle]
    ) -> None:
        self._gpu, self._pipelines, self._layout_of = gpu, pipelines, layout_of
        self._started: dict[str, Callable[[], Handle | None]] = {}
        self._missed: LRU[str, Wanted] = LRU(_MOST_REMEMBERED)
        self._last: Wanted | None = None

    def start(self, wanted: Wanted) -> None:
        key, shader, entry = wanted.key, wanted.shader, wanted.entry
        if self._gpu.compiles_aside and key not in self._started and key not in self._pipelines:
            if len(self._started) >= _MOST_UNCLAIMED:
                del self._started[next(iter(self._started))]
            layout = self._layout_of(shader, entry)
            self._started[key] = self._gpu.pipeline_aside(
                shader.code, wanted.trusted, entry.name, layout
            )

    def claim(self, wanted: Wanted) -> Handle | None:
        """The pipeline that the cache has just missed, if it was started early."""
        missed = self._missed.get(wanted.key, lambda: wanted)
        last, self._last = self._last, missed
        following: Wanted | None = missed
        for _ in range(AHEAD if last and last.next_key == missed.key else 0):
            if following := following and self._missed.find(following.next_key):
                self.start(following)
        if last:
            last.next_key = missed.key
        finish = self._started.pop(wanted.key, None)
        return finish and finish()
