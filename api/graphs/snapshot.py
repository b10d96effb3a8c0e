"""Notes all the Python state that one run of a function can read or write.

A run depends only on its arguments and on what it can reach: the globals, closures and defaults of
the code that runs, and from those, the items of containers and the attributes that the code names.
So if all that is as it was, another run would do the same, and need not be made. Each function is
looked at just before it first runs, so a snapshot has the values from before any change.

Whatever is not understood, such as a clock or a random generator, leaves the snapshot incomplete.
An incomplete snapshot never holds, which costs time but cannot give a wrong answer.
"""

import builtins
import enum
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from operator import call, is_
from types import (
    BuiltinFunctionType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from lanewise.graphs import places, purity
from lanewise.graphs.mentions import mentions_of
from lanewise.graphs.places import CONTAINERS, MISSING, Derived, Elements, Items, Place, Variable
from lanewise.graphs.tracers import TracedArray, TracedScalar

# Past these, comparing at each call would cost more than running the function.
_MOST_VALUES = 20_000
_MOST_ITEMS = 1_000  # of one container, unless they are all numbers
_MOST_BYTES = 64 << 20
_PARTS = {
    MethodType: ("__func__", "__self__"),
    MethodWrapperType: ("__self__",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    enum.property: ("fget", "fset", "fdel"),
    partial: ("func", "args", "keywords"),
    slice: ("start", "stop", "step"),
}
_SEE_THROUGH = frozenset(
    {object, int, float, str, bytes, tuple, frozenset, defaultdict, SimpleNamespace, *CONTAINERS}
)


class Snapshot:
    """What each place that a run could reach held before it."""

    def __init__(self) -> None:
        self.is_complete = True
        self.places: list[Place] = []
        self.reached: dict[int, Any] = {}
        """Every object that the run could reach, by `id`."""
        # The places again, in the form that is quickest to check.
        self._reads: list[Callable[[], Any]] = []
        self._values: list[Any] = []
        self._contents: list[Items | Elements] = []
        self._walk: _Walk | None = None

    def add(self, place: Place) -> None:
        self.places.append(place)
        if isinstance(place, Variable):
            self._reads.append(place.read)
            self._values.append(place.before)
        else:
            self._contents.append(place)

    def watch_attributes(self, names: set[str]) -> None:
        """For those that Lanewise itself reads of the user's objects, while `taken` is at work."""
        if self._walk:
            self._walk.mention(names, any_attribute=False)
            self._walk.reach(())

    def holds(self) -> bool:
        """Whether it is complete, and nothing in it has changed."""
        return self.is_complete and self.is_unchanged()

    def is_unchanged(self) -> bool:
        if not all(map(is_, map(call, self._reads), self._values)):
            return False
        return not self._contents or all(place.is_unchanged() for place in self._contents)

    def moves(self) -> list[tuple[Place, Any]] | None:
        """What each changed place holds now, if writing that is all it takes to repeat the run.

        That is the case when the run only moved existing values about, as a swap does.
        """
        if not self.is_complete:
            return None
        changes = [(place, place.read()) for place in self.places if not place.is_unchanged()]
        for place, now in changes:
            if isinstance(place, Elements | Derived):
                return None
            if not all(id(x) in self.reached for x in (now if isinstance(place, Items) else [now])):
                return None
        return changes

    def restore(self) -> None:
        for place in reversed(self.places):
            if not place.is_unchanged():
                place.write(place.before)

    @contextmanager
    def taken(self, roots: Iterable[Any]) -> Iterator[None]:
        """Fills the snapshot from the code that runs in this block, starting from `roots`."""
        walk = self._walk = _Walk(self)
        walk.reach(roots)
        previous: Any = sys.getprofile()
        sys.setprofile(walk.on_event)
        try:
            yield
        finally:
            self.is_complete &= sys.getprofile() == walk.on_event
            # cProfile's hook is written in C, so only its own method can put it back.
            sys.setprofile(previous if callable(previous) else None)
            getattr(previous, "enable", lambda: None)()
            self._walk = None
            walk.finish()


@dataclass(slots=True)
class _Owner:
    """An object with attributes, of which only those that some code names are watched."""

    value: Any
    namespace: dict[str, Any] | type | None
    is_library: bool = False
    slots: dict[str, MemberDescriptorType] = field(default_factory=dict)
    watched: set[str] = field(default_factory=set)


class _Walk:
    """Extends a snapshot whenever more code runs."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._pending: list[Any] = []
        self._names: set[str] = set()
        """The attribute names that the code has mentioned so far, on any object."""
        self._any_name = False
        self._owners: list[_Owner] = []
        self._not_yet_run: dict[int, list[FunctionType]] = defaultdict(list)
        """The functions that were reached but have not yet run, by the `id` of their code."""
        self._method_names: dict[FunctionType, set[str]] = defaultdict(set)
        self._not_in_libraries: list[Variable] = []
        self._variables: dict[Hashable, Variable] = {}
        self._tallies: list[list[Any]] = []
        self._bytes = 0

    def on_event(self, frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and id(frame.f_code) in self._not_yet_run:
            for function in dict.fromkeys(self._not_yet_run.pop(id(frame.f_code))):
                self._enter(function)
            self.reach(())

    def reach(self, values: Iterable[Any]) -> None:
        self._pending += values
        reached = self._snapshot.reached
        while self._pending:
            value = self._pending.pop()
            if id(value) not in reached:
                reached[id(value)] = value
                self._visit(value)

    def finish(self) -> None:
        # If a library loaded a part lazily during the run, that part was never looked at.
        self._snapshot.is_complete &= all(v.is_unchanged() for v in self._not_in_libraries)
        # A list that was taken for a mere tally is not one if other code can reach it too.
        if any(id(tally) in self._snapshot.reached for tally in self._tallies):
            self._give_up()

    def _give_up(self) -> None:
        self._snapshot.is_complete = False

    def _watch(self, variable: Variable, follows: bool = True) -> None:
        self._snapshot.add(variable)
        if follows:
            self._pending.append(variable.before)

    def _shared(self, key: Hashable, make: Callable[[], Variable]) -> Variable:
        """Gives the one variable for `key`. It is made at first use, before any change to it."""
        if key not in self._variables:
            self._variables[key] = make()
            self._snapshot.add(self._variables[key])
        return self._variables[key]

    def _entry(self, namespace: dict[str, Any] | type, name: str) -> Variable:
        return self._shared((id(namespace), name), partial(places.entry, namespace, name))

    def _enter(self, function: FunctionType) -> None:
        code = function.__code__
        mentions = mentions_of(code)
        self._snapshot.is_complete &= mentions.is_complete
        self._watch(places.built_in_attribute(function, "__code__"), follows=False)
        for name in ("__defaults__", "__kwdefaults__"):
            self._watch(places.built_in_attribute(function, name))
        cells = [self._shared(id(c), partial(places.cell, c)) for c in function.__closure__ or ()]
        found = list(zip(code.co_freevars, cells, strict=True))
        found += [(name, self._entry(function.__globals__, name)) for name in mentions.globals]
        for name, variable in found:
            # A list that is only appended to with constants counts as output, like `print`, and is
            # not watched.
            is_tally = name in mentions.tallies and type(variable.before) is list
            (self._tallies if is_tally else self._pending).append(variable.before)
            if variable.before is MISSING:
                self._pending.append(vars(builtins).get(name))
        if not mentions.modules <= sys.modules.keys():
            self._give_up()
        self._pending += map(sys.modules.get, mentions.modules)
        self.mention({*mentions.attributes, *self._method_names[function]}, mentions.any_attribute)

    def mention(self, attributes: set[str], any_attribute: bool) -> None:
        names = attributes - self._names
        is_wider = any_attribute and not self._any_name
        self._names |= names
        self._any_name |= is_wider
        for owner in self._owners:
            self._look_in(owner, names, is_wider)

    def _visit(self, value: Any) -> None:
        kind = type(value)
        if purity.is_stateless(value):
            return
        if kind is TracedArray or (kind is TracedScalar and not value.recorder.is_over):
            self._give_up()  # this very run stored it
        elif purity.is_lanewises(kind):
            # The user's own functions, inside a fused function or one with a gradient.
            self._pending += (getattr(value, name, None) for name in ("__wrapped__", "_pullback"))
        elif kind is FunctionType:
            self._not_yet_run[id(value.__code__)].append(value)
            if vars(value):
                self._add_owner(_Owner(value, vars(value)))
            else:  # most functions have no attributes, so one check of the count covers every name
                self._snapshot.add(Derived(vars(value).__len__))
        elif kind in _PARTS:
            self._pending += [getattr(value, part) for part in _PARTS[kind]]
        elif kind is BuiltinFunctionType and not isinstance(value.__self__, ModuleType | None):
            self._pending.append(value.__self__)
        elif kind is ModuleType:
            is_library = purity.is_known_module(vars(value).get("__name__"))
            self._add_owner(_Owner(value, vars(value), is_library))
            self._pending.append(vars(value).get("__getattr__"))
        elif kind is np.ndarray:
            self._visit_array(value)
        elif issubclass(kind, type):
            self._visit_class(value)
        else:
            self._visit_instance(value)

    def _visit_array(self, array: np.ndarray[Any, Any]) -> None:
        self._bytes += array.nbytes
        if array.dtype.hasobject or self._bytes > _MOST_BYTES:
            self._give_up()
        else:
            self._snapshot.add(Elements(array))

    def _visit_class(self, kind: type) -> None:
        self._pending += [*kind.__bases__, type(kind)]
        if not purity.is_written_in_python(kind):
            return self._give_up()
        owner = _Owner(kind, kind)
        self._add_owner(owner)
        # Operators and libraries call methods that the code does not name.
        for name, member in list(vars(kind).items()):
            functions = [member, *(getattr(member, p) for p in _PARTS.get(type(member), ()))]
            for function in (each for each in functions if type(each) is FunctionType):
                if not purity.is_stateless(function):
                    self._method_names[function].add(name)
                    self._not_yet_run[id(function.__code__)].append(function)
            if name.startswith("__") and callable(member) and type(member) is not FunctionType:
                self._look_in(owner, [name])

    def _visit_instance(self, value: Any) -> None:
        kind = type(value)
        if not all(map(purity.is_written_in_python, set(kind.__mro__) - _SEE_THROUGH)):
            return self._give_up()
        if kind not in _SEE_THROUGH:
            self._watch(places.built_in_attribute(value, "__class__"))
        if issubclass(kind, CONTAINERS):
            self._watch_items(value)
        for base in (tuple, frozenset):
            self._reach_items(list(base.__iter__(value)) if issubclass(kind, base) else [])
        if issubclass(kind, defaultdict):
            self._watch(places.built_in_attribute(value, "default_factory"))
        attributes = None
        if kind.__dictoffset__:
            variable = places.built_in_attribute(value, "__dict__")
            # A `SimpleNamespace` is written in C, which can read every attribute without naming it.
            self._watch(variable, follows=issubclass(kind, SimpleNamespace))
            attributes = variable.before
        if attributes is not None or kind not in _SEE_THROUGH:
            self._add_owner(_Owner(value, attributes, slots=places.slots_of(kind)))

    def _watch_items(self, container: Any) -> None:
        items = Items(container)
        self._snapshot.add(items)
        self._reach_items(items.before)

    def _reach_items(self, items: list[Any]) -> None:
        if len(items) <= _MOST_ITEMS and len(self._snapshot.reached) < _MOST_VALUES:
            self._pending += items
        elif len(items) > _MOST_VALUES or not {int, float}.issuperset(map(type, items)):
            self._give_up()

    def _add_owner(self, owner: _Owner) -> None:
        self._owners.append(owner)
        self._look_in(owner, self._names, self._any_name)

    def _look_in(self, owner: _Owner, names: Iterable[str], everything: bool = False) -> None:
        namespace, names = owner.namespace, set(names)
        # One module leads to every other. That is no use once the snapshot cannot hold anyway.
        is_futile = type(owner.value) is ModuleType and not self._snapshot.is_complete
        if everything and not owner.is_library and not is_futile:
            names |= owner.slots.keys()
            if isinstance(namespace, type):
                names |= {name for name in vars(namespace) if not name.startswith(("__", "_abc"))}
            elif namespace is not None:
                self._pending.append(namespace)
        for name in names - owner.watched - {"__dict__", "__weakref__"}:
            owner.watched.add(name)
            if name in owner.slots:
                self._watch(places.slot(owner.value, owner.slots[name]))
            elif namespace is not None:
                if owner.is_library and name not in vars(owner.value):
                    self._not_in_libraries.append(places.entry(namespace, name))
                else:
                    self._pending.append(self._entry(namespace, name).before)
