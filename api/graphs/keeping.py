"""Puts real values in place of the stand-ins that a function stored while it was recorded."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from lanewise.graphs import places, purity
from lanewise.graphs.places import CONTAINERS, Items, Variable, are_same
from lanewise.graphs.snapshot import Snapshot
from lanewise.graphs.tracers import TracedArray, TracedScalar
from lanewise.graphs.tracing import Recorder


def settle(kept: Sequence[TracedArray], recorder: Recorder, registers: list[Any]) -> None:
    """Turns each kept stand-in into a real array, in place.

    Numbers and numpy arrays cannot change in place, so they are replaced in the snapshot's places.
    """
    inputs, snapshot, originals = recorder.arguments.inputs, recorder.snapshot, {}
    for tracer in kept:
        register = tracer.register
        if register < len(inputs):
            originals[id(tracer)] = inputs[register]
        elif register in recorder.on_host and snapshot:
            originals[id(tracer)] = registers[register]._fetch()[()]
        tracer.become(registers[register])
        if register >= len(inputs):
            registers[register] = tracer  # if it is also returned, the two are one array

    def real(value: Any) -> Any:
        return value.value if type(value) is TracedScalar else originals.get(id(value), value)

    if snapshot:
        _replace_stand_ins(snapshot, real)


def _replace_stand_ins(snapshot: Snapshot, real: Callable[[Any], Any]) -> None:
    """Applies `real` to all that the run stored in the snapshot's places, at any depth."""
    replacement = _Replacement(snapshot, real)
    for place in (place for place in snapshot.places if not place.is_unchanged()):
        if isinstance(place, Variable):
            replacement.in_variable(place)
        elif isinstance(place, Items):
            replacement.in_items(place, set(map(id, place.before)))


class _Replacement:
    """Replaces the stand-ins inside the objects that a run made, visiting each object once."""

    def __init__(self, snapshot: Snapshot, real: Callable[[Any], Any]) -> None:
        self._old, self._real = snapshot.reached, real
        self._done: dict[int, tuple[Any, Any]] = {}

    def in_variable(self, variable: Variable) -> None:
        value = variable.read()
        if (new := self._replaced(value)) is not value:
            variable.write(new)

    def in_items(self, items: Items, old: set[int]) -> None:
        values = items.read()
        new = [value if id(value) in old else self._replaced(value) for value in values]
        if not are_same(values, new):
            items.write(new)

    def _replaced(self, value: Any) -> Any:
        kind = type(value)
        if purity.is_lanewises(kind):
            return self._real(value)
        if id(value) in self._old or purity.is_stateless(value):
            return value
        if id(value) not in self._done:
            self._done[id(value)] = value, value  # it may contain itself
            self._done[id(value)] = value, self._within(value, kind)
        return self._done[id(value)][1]

    def _within(self, value: Any, kind: type) -> Any:
        if issubclass(kind, tuple):
            new = list(map(self._replaced, value))
            return value if are_same(list(value), new) else tuple.__new__(kind, new)
        if issubclass(kind, CONTAINERS):
            self.in_items(Items(value), set())
        if kind is SimpleNamespace or purity.is_written_in_python(kind):
            if kind.__dictoffset__ and not issubclass(kind, type):
                self.in_items(Items(object.__getattribute__(value, "__dict__")), set())
            for descriptor in places.slots_of(kind).values():
                self.in_variable(places.slot(value, descriptor))
        return value
