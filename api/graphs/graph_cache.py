"""Shares graphs among recordings that differ only in their captured arrays and numbers."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from lanewise.array.device_array import Array
from lanewise.base.lru import LRU
from lanewise.calls.staging import Stage, memory_key
from lanewise.graphs.graph import Graph
from lanewise.graphs.recording import Recording
from lanewise.graphs.struct_scalars import exact_text
from lanewise.runtime.device import Device

_MOST_GRAPHS = 64


class GraphCache:
    """Holds a graph for each set of sizes, shared by recordings with the same `structure`."""

    def __init__(self, owner: Any, device: Device, first: Recording, bakes_numbers: bool) -> None:
        self._owner, self._device = owner, device
        self._baked = first.numbers_as_text if bakes_numbers else None
        """The numbers that are compiled in as constants; None once any of them has changed."""
        self._graphs: LRU[Hashable, Graph] = LRU(_MOST_GRAPHS)
        self._pinned: list[int] = []

    def find(self, recording: Recording, inputs: Sequence[Any]) -> tuple[Graph, list[Any]] | None:
        """The graph, and its registers for this call; None if the recording does not hold."""
        if self._baked is not None and self._baked != recording.numbers_as_text:
            self._baked, self._graphs = None, LRU(_MOST_GRAPHS)
        graph = self._graphs.find(self._key(recording, inputs))
        if graph is None:
            if (made := self.stage(recording, inputs)) is None:
                return None
            self._pinned = sorted(recording.pinned.union(self._pinned))
            graph = self._graphs.get(self._key(recording, inputs), lambda: made)
        registers = graph._registers_for(inputs)
        if registers is None:
            return None
        if graph._recording is not recording:
            recording.put_captures(registers)
        return graph, registers

    def stage(self, recording: Recording, inputs: Sequence[Any]) -> Graph | None:
        stage = Stage(self._device)
        registers = recording.stage(stage, inputs, self._baked is not None)
        return None if registers is None else Graph(self._owner, recording, stage, registers)

    def _key(self, recording: Recording, inputs: Sequence[Any]) -> Hashable:
        arrays = [x for x in inputs if type(x) is Array or type(x) is np.ndarray]
        arrays += recording.captured.values()
        memories = list(map(memory_key, arrays))
        pinned = [
            exact_text(inputs[k] if k < len(inputs) else recording.numbers[k]) for k in self._pinned
        ]
        forms = [(x._type, x._offset) if type(x) is Array else x.shape for x in arrays]
        return *forms, *map(memories.index, memories), *pinned
