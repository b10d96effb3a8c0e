"""`lw.fuse`."""

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial, update_wrapper
from inspect import Parameter, signature
from threading import RLock
from typing import Any, NamedTuple

from lanewise import recorder as hook
from lanewise.array import Array
from lanewise.execution import device_for
from lanewise.graphs import running
from lanewise.graphs.arguments import Arguments, Register, is_number
from lanewise.graphs.graph import Graph
from lanewise.graphs.graph_cache import GraphCache
from lanewise.graphs.keeping import settle
from lanewise.graphs.recording import Recording
from lanewise.graphs.snapshot import Snapshot
from lanewise.graphs.tracing import Recorder
from lanewise.ir.errors import ArgumentError
from lanewise.runtime.device import Device
from lanewise.runtime.lru import LRU

_MOST_SIGNATURES = _MOST_STRUCTURES = 64
_MOST_RECORDINGS = 16
_CALLS_BETWEEN_SNAPSHOTS = 32


def fuse(function: Callable[..., Any], /) -> "Fused":
    """Records the launches that `function` makes, fuses them, and replays them on later calls.

    The function itself runs again only when it might do something else: for new dtypes or numbers
    of axes, or when any Python state that it uses has changed.
    """
    if not callable(function):
        raise ArgumentError(f"`fuse` takes a function, not {type(function).__name__}")
    return Fused(function)


class _Replay(NamedTuple):
    """A recording that stands for the function while its snapshot holds."""

    snapshot: Snapshot
    recording: Recording
    graphs: GraphCache


@dataclass(slots=True)
class _History:
    """How the calls with one signature have gone."""

    replays: list[_Replay] = field(default_factory=list)
    runs: int = 0
    """Of the function itself, since the last replay."""
    has_run: bool = False
    uses_host_arrays: bool = False

    def wants_snapshot(self) -> bool:
        """One is costly, and wasted on a function whose state changes at every call."""
        is_due = self.runs < 4 or self.runs % _CALLS_BETWEEN_SNAPSHOTS == 0
        return is_due or self.uses_host_arrays  # it finds where the function stores those


class _Found(NamedTuple):
    """What a call is to run."""

    graph: Graph
    registers: list[Any]
    recording: Recording
    graphs: GraphCache


class Fused:
    """A function whose launches are recorded, fused and replayed."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__name__ = type(function).__name__
        update_wrapper(self, function, updated=())
        self._function = function
        self._names = _positional_names(function)
        self._histories: LRU[Hashable, _History] = LRU(_MOST_SIGNATURES)
        self._caches: LRU[Hashable, GraphCache] = LRU(_MOST_STRUCTURES)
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
        """What a call with these arguments would do. It starts compiling, and changes nothing."""
        arguments, device, history = self._look_up(args, keywords)
        with self._lock:
            found = self._replayable(history, arguments.inputs)
            if found is None:
                snapshot = Snapshot()
                recorder = Recorder(device, arguments.names, arguments.inputs, snapshot)
                try:
                    self._record(recorder, arguments, snapshot)
                    found = self._planned(recorder, arguments, history, snapshot)
                finally:
                    snapshot.restore()
            graph = found.graph
            numbers = [(k, x) for k, x in enumerate(arguments.inputs) if is_number(x)]
            # An export takes captured values and fixed scalars from the graph.
            if graph._recording is not found.recording or any(
                repr(graph._registers[k]) != repr(x) for k, x in numbers
            ):
                graph = found.graphs.stage(found.recording, arguments.inputs) or graph
        graph._compile_aside()
        return graph

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if hook.active.get():
            return self._function(*args, **keywords)
        arguments, device, history = self._look_up(args, keywords)
        with self._lock:
            found = self._replayable(history, arguments.inputs)
            if found is None:
                return self._record_and_run(arguments, device, history)
        return running.run(found.graph, found.registers, arguments)

    def _look_up(
        self, args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[Arguments, Device, _History]:
        arguments = Arguments(self._names, args, keywords)
        device = device_for([value for value in arguments.inputs if type(value) is Array])
        with self._lock:
            history = self._histories.get((device, *keywords, *arguments.signature), _History)
        return arguments, device, history

    def _replayable(self, history: _History, inputs: Sequence[Any]) -> _Found | None:
        for replay in history.replays:
            if not replay.snapshot.holds():
                history.replays = [other for other in history.replays if other is not replay]
            elif found := replay.graphs.find(replay.recording, inputs):
                history.runs, self._latest = 0, found[0]
                return _Found(*found, replay.recording, replay.graphs)
        return None

    def _record_and_run(self, arguments: Arguments, device: Device, history: _History) -> Any:
        snapshot = Snapshot() if history.wants_snapshot() else None
        recorder = Recorder(device, arguments.names, arguments.inputs, snapshot)
        history.runs += 1
        try:
            self._record(recorder, arguments, snapshot)
        except BaseException:
            # The state that it changed before it raised counts on the launches before that.
            if not (snapshot and snapshot.is_unchanged()):
                self._run_keeping(recorder, arguments, history, snapshot)
            raise
        if snapshot and snapshot.holds():
            found = self._planned(recorder, arguments, history, snapshot)
            return running.run(found.graph, found.registers, arguments)
        return self._run_keeping(recorder, arguments, history, snapshot)

    def _record(self, recorder: Recorder, arguments: Arguments, snapshot: Snapshot | None) -> None:
        with snapshot.taken([self._function, *arguments.objects]) if snapshot else nullcontext():
            recorder.record(self._function, *arguments.tree)

    def _run_keeping(
        self, recorder: Recorder, arguments: Arguments, history: _History, snapshot: Snapshot | None
    ) -> Any:
        """Also computes the arrays that the function stored, as `self.x = self.x + 1` does."""
        recording, kept = recorder.recording, recorder.kept()
        recording.result = recording.result, [Register(tracer.register) for tracer in kept]
        history.uses_host_arrays = bool(recorder.on_host)
        has_launched = False

        def on_launched() -> None:
            nonlocal has_launched
            has_launched = True
            settle(kept, recorder, found.registers, arguments.inputs, snapshot)

        try:
            found = self._planned(recorder, arguments, history, None)
            return running.run(found.graph, found.registers, arguments, on_launched)[0]
        except BaseException:
            if snapshot and not has_launched:
                snapshot.restore()
            raise

    def _planned(
        self, recorder: Recorder, arguments: Arguments, history: _History, snapshot: Snapshot | None
    ) -> _Found:
        """Finds or makes the graph. With a snapshot that holds, later calls can replay it."""
        recording, device = recorder.recording, recorder.device
        key = device, *arguments.names, *arguments.forms, recording.structure()
        # A second structure shows that the function's numbers are not constants.
        graphs = self._caches.get(
            key, lambda: GraphCache(self, device, recording, not history.has_run)
        )
        history.has_run = True
        found = graphs.find(recording, arguments.inputs)
        if found is None:
            raise ArgumentError(
                f"`{self.__name__}` did not do the same when its calls were repeated"
            )
        if snapshot and snapshot.holds():
            replay = _Replay(snapshot, recording, graphs)
            history.replays = [replay, *history.replays[: _MOST_RECORDINGS - 1]]
        self._latest = found[0]
        return _Found(*found, recording, graphs)


def _positional_names(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind <= Parameter.POSITIONAL_OR_KEYWORD]
