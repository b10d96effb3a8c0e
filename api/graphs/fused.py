"""`lw.fuse`, which decides at each call whether to replay a recording or make a new one."""

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial, update_wrapper
from inspect import Parameter, signature
from threading import RLock
from typing import Any

from lanewise.array import recorder as hook
from lanewise.array.device_array import Array
from lanewise.base.errors import ArgumentError
from lanewise.base.lru import LRU
from lanewise.calls.execution import device_for
from lanewise.graphs import running
from lanewise.graphs.arguments import Arguments, Register, is_number
from lanewise.graphs.graph import Graph
from lanewise.graphs.graph_cache import GraphCache
from lanewise.graphs.history import CallHistory, Memo
from lanewise.graphs.keeping import settle
from lanewise.graphs.places import Place
from lanewise.graphs.snapshot import Snapshot
from lanewise.graphs.struct_scalars import exact_text, is_struct
from lanewise.graphs.tracing import Outcomes, Recorder
from lanewise.runtime.device import Device

_MOST_SIGNATURES = _MOST_STRUCTURES = 64
_MOST_OUTCOMES = 4096


def fuse(function: Callable[..., Any], /) -> "Fused":
    """Records the launches that `function` makes, fuses them, and replays them on later calls.

    The function itself runs again only when it might do something else: for new dtypes or numbers
    of axes, or when any Python state that it uses has changed.
    """
    if not callable(function):
        raise ArgumentError(f"`fuse` takes a function, not {type(function).__name__}")
    return Fused(function)


class Fused:
    """A function whose launches are recorded, fused and replayed."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__name__ = type(function).__name__
        update_wrapper(self, function, updated=())
        self._function = function
        self._names = _positional_names(function)
        self._histories: LRU[Hashable, CallHistory] = LRU(_MOST_SIGNATURES)
        self._caches: LRU[Hashable, GraphCache] = LRU(_MOST_STRUCTURES)
        self._outcomes: Outcomes = LRU(_MOST_OUTCOMES)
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
        # When `fuse` is a decorator, the function's name refers to this object, so it is pickled by
        # that name.
        name = getattr(self, "__qualname__", "")
        module = sys.modules.get(self.__module__)
        is_named = getattr(module, name, None) is self and self.__module__ != "__main__"
        return name if is_named else (fuse, (self._function,))

    def _repr_html_(self) -> str | None:
        return self._latest._repr_html_() if self._latest else None

    def graph(self, /, *args: Any, **keywords: Any) -> Graph:
        """What a call with these arguments would do. It starts compiling, and changes nothing."""
        arguments, device = self._split(args, keywords)
        with self._lock:
            history = self._history(arguments, device)
            if found := history.find(arguments.inputs):
                recording, graphs, graph = found[0].recording, found[0].graphs, found[1]
            else:
                snapshot = Snapshot()
                recorder = Recorder(device, arguments, snapshot, self._outcomes)
                try:
                    recorder.record(self._function)
                    moves = snapshot.moves()
                finally:
                    snapshot.restore()
                recording = recorder.recording
                graphs, graph, _ = self._plan(recorder, history)
                if moves is not None:
                    history.add(Memo(snapshot, recording, graphs, moves))
            numbers = [
                (k, x) for k, x in enumerate(arguments.inputs) if is_number(x) or is_struct(x)
            ]
            # An export takes captured values and fixed scalars from the graph itself.
            if graph._recording is not recording or any(
                exact_text(graph._registers[k]) != exact_text(x) for k, x in numbers
            ):
                graph = graphs.stage(recording, arguments.inputs) or graph
            self._latest = graph
        graph._compile_aside()
        return graph

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if hook.active.get():
            return self._function(*args, **keywords)
        arguments, device = self._split(args, keywords)
        with self._lock:
            history = self._history(arguments, device)
            found = history.find(arguments.inputs)
            if found is None:
                return self._record_and_run(arguments, device, history)
        memo, graph, registers = found
        self._latest = graph
        return running.run(graph, memo.recording, registers, arguments, memo.repeat_moves)

    def _split(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[Arguments, Device]:
        arguments = Arguments(self._names, args, keywords)
        return arguments, device_for([value for value in arguments.inputs if type(value) is Array])

    def _history(self, arguments: Arguments, device: Device) -> CallHistory:
        return self._histories.get((device, *arguments.signature), CallHistory)

    def _record_and_run(self, arguments: Arguments, device: Device, history: CallHistory) -> Any:
        snapshot = Snapshot() if history.wants_snapshot() else None
        recorder = Recorder(device, arguments, snapshot, self._outcomes)
        history.runs += 1
        try:
            recorder.record(self._function)
        except BaseException:
            # If the function changed any state before it raised, that state relies on the launches
            # so far, so they must still run.
            if not (snapshot and snapshot.is_unchanged()):
                self._run_new(recorder, history, None)
            raise
        return self._run_new(recorder, history, snapshot.moves() if snapshot else None)

    def _run_new(
        self, recorder: Recorder, history: CallHistory, moves: list[tuple[Place, Any]] | None
    ) -> Any:
        """Runs what was just recorded, and keeps it for replay unless `moves` is None."""
        recording, snapshot = recorder.recording, recorder.snapshot
        history.uses_host_arrays = bool(recorder.on_host)
        # Arrays that the function stored, as in `self.x = self.x + 1`, must be computed like those
        # that it returned.
        kept = recorder.kept() if moves is None else []
        if kept:
            recording.result = recording.result, [Register(tracer.register) for tracer in kept]
        has_launched = False

        def on_launched() -> None:
            nonlocal has_launched
            has_launched = True
            settle(kept, recorder, registers)

        try:
            graphs, graph, registers = self._plan(recorder, history)
            self._latest = graph
            if snapshot and moves is not None:
                history.add(Memo(snapshot, recording, graphs, moves))
            result = running.run(graph, recording, registers, recorder.arguments, on_launched)
        except BaseException:
            if snapshot and not has_launched:
                snapshot.restore()
            raise
        return result[0] if kept else result

    def _plan(
        self, recorder: Recorder, history: CallHistory
    ) -> tuple[GraphCache, Graph, list[Any]]:
        recording, arguments, device = recorder.recording, recorder.arguments, recorder.device
        key = device, *arguments.names, *arguments.forms, recording.structure()
        # Only the first recording has its numbers compiled in. A second suggests that they are not
        # constants.
        graphs = self._caches.get(key, partial(GraphCache, self, device, recording, history.is_new))
        history.is_new = False
        found = graphs.find(recording, arguments.inputs)
        if found is None:
            raise ArgumentError(
                f"`{self.__name__}` did not do the same when its calls were repeated"
            )
        return graphs, *found


def _positional_names(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind <= Parameter.POSITIONAL_OR_KEYWORD]
