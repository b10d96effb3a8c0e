"""`lw.fuse`."""

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial, update_wrapper
from inspect import Parameter, signature
from itertools import combinations
from threading import RLock
from typing import Any

import numpy as np

from lanewise import recorder as hook
from lanewise.array import Array, to_device
from lanewise.execution import check_writable, device_for
from lanewise.graphs import trees
from lanewise.graphs.arguments import Arguments
from lanewise.graphs.graph import Graph
from lanewise.graphs.recording import Recorder, Recording, memory_of
from lanewise.graphs.staging import Stage
from lanewise.ir.errors import ArgumentError
from lanewise.runtime.device import Device
from lanewise.runtime.lru import LRU

_MOST_SIGNATURES = _MOST_GRAPHS = 64
_MOST_RECORDINGS = 16


def fuse(function: Callable[..., Any], /) -> "Fused":
    """Records the launches that `function` makes, fuses them, and replays them on later calls.

    The function runs once for each signature: the dtypes and numbers of axes of its arrays, the
    types of its numbers, and the values of everything else.
    """
    if not callable(function):
        raise ArgumentError(f"`fuse` takes a function, not {type(function).__name__}")
    return Fused(function)


class _Recorded:
    """A recording, and its graph for each set of sizes."""

    def __init__(self, recording: Recording, bakes_literals: bool) -> None:
        self.recording, self._bakes_literals = recording, bakes_literals
        self._graphs: LRU[Hashable, Graph] = LRU(_MOST_GRAPHS)
        self._pinned: list[int] = []
        used = trees.leaves([(step.function, step.args, step.keywords) for step in recording.steps])
        self._decorated = dict.fromkeys(x for x in used if getattr(x, "_is_live", False))

    def _key(self, inputs: Sequence[Any]) -> Hashable:
        arrays = [x for x in inputs if type(x) is Array or type(x) is np.ndarray]
        memories = list(map(memory_of, (*arrays, *self.recording.captured.values())))
        pinned: list[Any] = [repr(inputs[number]) for number in self._pinned]
        pinned += [decorated._current() for decorated in self._decorated]
        return *[array.shape for array in arrays], *map(memories.index, memories), *pinned

    def graph(self, owner: "Fused", device: Device, inputs: Sequence[Any]) -> Graph | None:
        if graph := self._graphs.find(self._key(inputs)):
            return graph
        stage = Stage(device)
        registers = self.recording.stage(stage, inputs, self._bakes_literals)
        if registers is None:
            return None
        self._pinned = sorted(self.recording.pinned)
        made = Graph(owner, self.recording, stage, registers)
        return self._graphs.get(self._key(inputs), lambda: made)


class Fused:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.__name__ = type(function).__name__
        update_wrapper(self, function, updated=())
        self._function = function
        self._names = _positional_names(function)
        self._recorded: LRU[Hashable, list[_Recorded]] = LRU(_MOST_SIGNATURES)
        self._latest: Graph | None = None
        self._lock = RLock()

    def __repr__(self) -> str:
        return f"<lanewise fused function {self.__name__}>"

    def __get__(self, instance: Any, _: Any = None) -> Any:
        if instance is None:
            return self
        bound: Any = update_wrapper(partial(self, instance), self, updated=())
        bound.graph = partial(self.graph, instance)
        return bound

    def __reduce__(self) -> Any:
        # As a decorator it has taken the name by which its function would be found.
        name = getattr(self, "__qualname__", "")
        module = sys.modules.get(self.__module__)
        is_named = getattr(module, name, None) is self and self.__module__ != "__main__"
        return name if is_named else (fuse, (self._function,))

    def _repr_html_(self) -> str | None:
        return self._latest._repr_html_() if self._latest else None

    def graph(self, /, *args: Any, **keywords: Any) -> Graph:
        """What a call with these arguments would do. It starts compiling, and runs nothing."""
        graph, _ = self._find(args, keywords)
        graph._compile_aside()
        return graph

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if hook.active.get():
            return self._function(*args, **keywords)
        graph, registers = self._find(args, keywords)
        count = len(graph._recording.names)
        on_host = {k: x for k, x in enumerate(registers[:count]) if type(x) is np.ndarray}
        if on_host or not (graph._recording.captured or Array in map(type, registers[:count])):
            return _through_host(graph, registers, on_host)
        graph._run(registers)
        return graph._result(registers)

    def _find(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[Graph, list[Any]]:
        arguments, names = Arguments(), self._names
        tree = (
            [
                arguments.add(names[k] if k < len(names) else f"arg{k}", x)
                for k, x in enumerate(args)
            ],
            {name: arguments.add(name, value) for name, value in keywords.items()},
        )
        inputs = arguments.inputs
        device = device_for([value for value in inputs if type(value) is Array])
        with self._lock:
            known = self._recorded.get((device, *keywords, *arguments.signature), list)
            for is_new in (False, True):
                if is_new:
                    recording = Recorder(device, arguments.names, inputs).record(
                        self._function, *tree
                    )
                    # A second recording shows that the literals come from the arguments.
                    known[:] = [_Recorded(recording, not known), *known[: _MOST_RECORDINGS - 1]]
                for recorded in known:
                    graph = recorded.graph(self, device, inputs)
                    if graph and (registers := graph._registers_for(inputs)) is not None:
                        self._latest = graph
                        return graph, registers
        raise ArgumentError(f"`{self.__name__}` did not do the same when its calls were repeated")


def _positional_names(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind <= Parameter.POSITIONAL_OR_KEYWORD]


def _through_host(graph: Graph, registers: list[Any], on_host: dict[int, Any]) -> Any:
    """Like a kernel's call, it changes the caller's arrays only once everything has arrived."""
    device, recording = graph._device, graph._recording
    stays = bool(recording.captured) or Array in map(type, registers[: len(recording.names)])
    written = {b.register: b for b in graph._written if b.register in on_host}
    for number, block in written.items():
        check_writable(on_host[number or 0], f"`{block.name}`")
    for a, b in combinations(on_host, 2):
        apart = on_host[a] is on_host[b] or (a not in written and b not in written)
        if not apart and np.shares_memory(on_host[a], on_host[b]):
            names = f"`{recording.names[a]}` and `{recording.names[b]}`"
            raise ArgumentError(f"{names} overlap, and one is written; pass a copy")
    if written or not stays:
        with device.lock:
            device.deliver()  # an earlier call's fault comes before this one changes anything
    uploaded: dict[int, Array] = {}
    for number, array in on_host.items():
        if id(array) not in uploaded:
            uploaded[id(array)] = to_device(array, device)
        registers[number] = uploaded[id(array)]
    graph._run(registers)
    result = graph._result(registers)
    if stays and not written:
        return result

    callers = {id(registers[number]): array for number, array in on_host.items()}
    updated = {number: _fetched(registers[number or 0]) for number in written}

    def returned(value: Any) -> Any:
        if type(value) is not Array:
            return value
        if id(value) not in callers:
            callers[id(value)] = value if stays else _fetched(value)[()]
        return callers[id(value)]

    result = trees.mapped(returned, result)
    for number, data in updated.items():
        np.copyto(on_host[number or 0], data)
    with device.lock:
        device.deliver()
    return result


def _fetched(array: Array) -> Any:
    """Its contents, with any fault left for later."""
    data = np.empty(array.shape, array.dtype)
    with array.device.lock:
        array.device.download(array._memory, data.reshape(-1).view(np.uint8))
    return data
