"""Notes the calls that depend on the chosen arguments, and plays them backwards."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from inspect import signature, unwrap
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

import numpy as np

from lanewise.array import views
from lanewise.array.device_array import Array, to_device
from lanewise.array.recorder import Listener, guards, listening
from lanewise.base.errors import ArgumentError
from lanewise.calls import trees
from lanewise.calls.callables import Compiled
from lanewise.calls.plans import WITH_PLANS
from lanewise.derivatives.pipelines.compiled import Launch
from lanewise.derivatives.pipelines.rules import DEFINITIONS, FLAT, RULES, Call, Rule
from lanewise.derivatives.pipelines.slopes import Place, Slope, has_floats
from lanewise.graphs.sized import Sized
from lanewise.ops.composing import into, is_weak, put, real_dtype
from lanewise.runtime.faults import History

_signature = cache(signature)
_READS_BITS = {unwrap(Array.view), unwrap(views.as_words)}
_LEAK = (
    "this value is being differentiated, and its derivative would be lost on the host: no "
    "`float(x)`, `math`, `.numpy()`, `np.asarray(x)`, numpy function that computes there, or "
    "argument that holds it in anything but a tuple or a list. Use `lanewise.ops`; or read "
    "`lw.stop_gradient(x)`, to print the value or to count it as a constant"
)
_OTHER_WAYS = (
    "pass it `lw.stop_gradient(x)` if it should count as a constant, or say what its derivative is "
    "with `lw.with_gradient`"
)


class _Kept:
    """An array that the way back will read. It becomes a copy if its memory is to be written."""

    __slots__ = ("__weakref__", "array")

    def __init__(self, array: Array) -> None:
        self.array = array


class _Entry(NamedTuple):
    """One call. `pullback` takes the gradients of `outputs`, and gives those of `inputs`."""

    inputs: list[Place | None]
    outputs: list[tuple[Place, bool] | None]
    """With whether each overwrote a part of some memory."""
    pullback: Callable[[Any, list[Any]], Sequence[Any]]
    kept: Any
    """What `pullback` is given first."""


class Tape:
    """A listener that makes each call, through `outer` if there is one, and notes it.

    An array is *varied* if its memory holds something that depends on the chosen arguments.
    """

    def __init__(self, outer: "Tape | Sized | None") -> None:
        self.outer = outer
        self._entries: list[_Entry] = []
        # A memory is known by its history, which all its views share.
        self._slopes: WeakKeyDictionary[History, Slope] = WeakKeyDictionary()
        self._kept: dict[History, list[ref[_Kept]]] = {}
        self.numbers: WeakKeyDictionary[History, Any] = WeakKeyDictionary()
        """The Python number that each chosen 0-dimensional array was made from, and still holds."""
        self._inside: list[str] = []
        """The library's functions that have been followed into, outermost first."""

    @property
    def fusing(self) -> Listener | None:
        return self.outer and self.outer.fusing

    def adopted(self, function: Any, values: Any) -> Any:
        return self.outer.adopted(function, values) if self.outer else values

    def compute(self, function: Callable[..., Any], *args: Any) -> Any:
        return self.outer.compute(function, *args) if self.outer else function(*args)

    def forbid_replay(self) -> None:
        if self.outer:
            self.outer.forbid_replay()

    def is_varied(self, value: Any) -> bool:
        is_held = isinstance(value, Array) and value._history in self._slopes
        return is_held and has_floats(value.dtype)

    def is_varied_on_any_tape(self, value: Any) -> bool:
        is_nested = isinstance(self.outer, Tape) and self.outer.is_varied_on_any_tape(value)
        return is_nested or self.is_varied(value)

    def expose(self, array: Any, writes: bool) -> None:
        if any(map(self.is_varied, trees.leaves(self.adopted(None, array)))):
            if writes:
                raise ArgumentError(
                    "a derivative cannot follow `.write` into an array that is being "
                    "differentiated; assign to its items, as in `a[start:stop] = data`"
                )
            raise ArgumentError(_LEAK)
        if self.outer:
            self.outer.expose(array, writes)
        if writes:
            self._protect(array)

    def vary(self, array: Array) -> Place:
        """Makes an array that has its memory to itself one of the chosen arguments."""
        slope = self._slopes[array._history] = Slope()
        return Place(slope, array._type, array._offset)

    def watch(self, values: Any) -> Callable[[], bool]:
        """Gives a test of whether any of their arrays has been written since."""
        kept = [x for x in trees.leaves(self._keep(values)) if type(x) is _Kept]
        before = [x.array for x in kept]
        return lambda: any(x.array is not old for x, old in zip(kept, before, strict=True))

    def play_back(self, result: Any, gradient: Any) -> None:
        """Fills the places that `vary` gave. The caller has handed the hook back to `outer`."""
        if place := self._place(result):
            place.add(gradient)
        self._kept.clear()
        self._slopes.clear()
        while self._entries:  # each is let go of in turn, with the memory that it keeps
            inputs, outputs, pullback, kept = self._entries.pop()
            slopes = [x and (x[0].take() if x[1] else x[0].read()) for x in outputs]
            if any(inputs) and any(slope is not None for slope in slopes):
                found = pullback(trees.mapped(_contents, kept), slopes)
                for place, slope in zip(inputs, found, strict=True):
                    if place and slope is not None:
                        place.add(slope)

    def call(
        self, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Any:
        args, keywords = self.adopted(function, (tuple(args), dict(keywords)))
        arrays = [x for x in trees.leaves((args, keywords)) if isinstance(x, Array)]
        if not any(x._history in self._slopes or x._history in self._kept for x in arrays):
            return self._made(function, args, keywords)
        if isinstance(function, Compiled):
            return self._launched(Launch(function, args, keywords, self.is_varied, self.numbers))
        key, is_varied = unwrap(function), any(map(self.is_varied, arrays))
        if key in _READS_BITS:
            view = self._made(function, args, keywords)
            # A complex number may be seen as its two parts, and the other way round.
            kinds = {real_dtype(x.dtype) for x in (*arrays, *trees.leaves(view))}
            if is_varied and len(kinds) > 1:
                raise ArgumentError(
                    "a derivative cannot follow a float's bits, as in `.view(dtype)` or a copy of "
                    "whole structs; use `.astype`, a struct's fields, or `lw.stop_gradient(x)`"
                )
            return view
        if is_varied and key in DEFINITIONS:
            result = DEFINITIONS[key](*args, **keywords)
            if result is not NotImplemented:
                return result
        if key in RULES or key in FLAT:
            return self._by_rule(function, RULES.get(key), args, keywords)
        self._inside.append(key.__name__)
        try:
            return function(*args, **keywords)
        finally:
            self._inside.pop()

    def _made(self, function: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        def check(array: Any) -> None:
            """It may have come inside an object, such as a dataclass, where it went unnoticed."""
            if self.is_varied(array) and not any(map(array._shares_memory, trees.leaves(given))):
                raise ArgumentError(_LEAK)

        given, token = (args, keywords), guards.set((*guards.get(), check))
        try:
            with listening(self.outer):
                if self.outer:
                    return self.outer.call(function, args, keywords)
                return WITH_PLANS.get(function, function)(*args, **keywords)
        finally:
            guards.reset(token)

    def _launched(self, launch: Launch) -> Any:
        make = partial(self._made, launch.function, launch.args, launch.keywords)
        if launch.changes_nothing:
            return make()
        if launch.is_refused:
            raise self._refusal(launch.function.__name__)
        kept = self._keep(launch.values_for_pullback())
        return self._noted(make, launch.inputs, launch.written, launch.outputs, launch.pull, kept)

    def _by_rule(self, function: Any, rule: Rule | None, args: Any, keywords: Any) -> Any:
        try:
            bound = _signature(function).bind(*args, **keywords)
        except TypeError:
            return function(*args, **keywords)  # which says what is wrong
        bound.apply_defaults()
        given = bound.arguments
        if (out := given.get("out")) is not None:
            given["out"] = None
            return into(out, self._by_rule(function, rule, bound.args, bound.kwargs), True)
        if rule is None:
            return self._made(function, args, keywords)
        for name in given.keys() - rule.of:
            if any(map(self.is_varied, trees.leaves(given[name]))):
                raise self._refusal(function.__name__, f" by `{name}`")
        written = [given[rule.of[0]]] if rule.updates else []
        for name in () if rule.takes_tree else rule.of[rule.updates :]:
            if not (given[name] is None or is_weak(given[name])):
                given[name] = self.adopted(None, put(given[name]))
        inputs = list(trees.leaves([given[name] for name in rule.of]))
        wanted = {x for x in rule.of if any(map(self.is_varied, trees.leaves(given[x])))}
        call: dict[str, Any] = {"wanted": wanted}
        for name, value in given.items() if wanted else ():
            is_read = name in rule.needs or name not in rule.of
            call[name] = self._keep(value) if is_read else _outline(value)

        def outputs(result: Any) -> list[Any]:
            if wanted:
                is_read = "result" in rule.needs
                call["result"] = self._keep(result) if is_read else _outline(result)
            return written or list(trees.leaves(result))

        make = partial(self._made, function, bound.args, bound.kwargs)
        return self._noted(make, inputs, written, outputs, partial(_pulled, rule), call)

    def _noted(
        self,
        make: Callable[[], Any],
        inputs: list[Any],
        written: list[Any],
        outputs_of: Callable[[Any], list[Any]],
        pullback: Callable[[Any, list[Any]], Sequence[Any]],
        kept: Any,
    ) -> Any:
        """Makes a call that reads `inputs` and writes `written`, which are among its outputs."""
        places = list(map(self._place, inputs))
        for array in written:
            if isinstance(array, Array):
                self._protect(array)
            elif any(places) and has_floats(np.asarray(array).dtype):
                raise ArgumentError(
                    "a value that is being differentiated cannot be stored in an array on the "
                    "host; make that array with `lanewise.ops`, or move it with `lw.to_device`"
                )
        result = make()
        if any(places):  # a kernel gives numpy's arrays if only its scalars were on the device
            result = trees.mapped(_on_device, result)
        old = {x._history for x in inputs if isinstance(x, Array)}
        outputs: list[tuple[Place, bool] | None] = []
        for array in outputs_of(result):
            is_written = any(array is x for x in written)
            if not isinstance(array, Array) or not has_floats(array.dtype):
                outputs.append(None)
            elif is_written or array._history not in old:  # else it is only a view of an input
                outputs.append(self._output(array, is_written, any(places)))
            else:
                outputs.append(None)
        if any(outputs):
            self._entries.append(_Entry(places, outputs, pullback, kept))
        return result

    def _output(self, array: Array, is_written: bool, is_varied: bool) -> tuple[Place, bool] | None:
        is_part = is_written and array._type.layout is not None
        if is_written and not is_part:
            self._slopes.pop(array._history, None)
        if is_varied:
            self._slopes.setdefault(array._history, Slope())
        place = self._place(array)
        return place and (place, is_part)

    def _place(self, value: Any) -> Place | None:
        if not self.is_varied(value):
            return None
        return Place(self._slopes[value._history], value._type, value._offset)

    def _keep(self, values: Any) -> Any:
        def kept(value: Any) -> Any:
            if not isinstance(value, Array):
                return value.copy() if isinstance(value, np.ndarray) else value
            # The function could give its own object another `.shape`.
            found = _Kept(value._moved(value._type, 0))
            self._kept.setdefault(value._history, []).append(ref(found))
            return found

        return trees.mapped(kept, values)

    def _protect(self, array: Array) -> None:
        """Copies whatever the way back needs of a memory that is about to be written."""
        copies: dict[Any, Array] = {}
        self.numbers.pop(array._history, None)
        with listening(self.outer):
            for kept in filter(None, (x() for x in self._kept.pop(array._history, ()))):
                key = kept.array._type, kept.array._offset
                kept.array = copies[key] = copies[key] if key in copies else kept.array.copy()

    def _refusal(self, name: str, detail: str = "") -> ArgumentError:
        public = (x for x in (*self._inside, name) if not x.startswith("_"))
        return ArgumentError(f"`{next(public, name)}` has no derivative{detail}; {_OTHER_WAYS}")


def _on_device(value: Any) -> Any:
    return to_device(value) if isinstance(value, np.ndarray | np.generic) else value


def _contents(value: Any) -> Any:
    return value.array if type(value) is _Kept else value


def _without_contents(value: Any) -> Any:
    return Array(value._type, None) if isinstance(value, Array) else value


def _outline(result: Any) -> Any:
    return trees.mapped(_without_contents, result)


def _pulled(rule: Rule, values: dict[str, Any], slopes: list[Any]) -> Sequence[Any]:
    call, rest = Call(**values), iter(slopes)
    found = rule.pullback(trees.mapped(lambda _: next(rest), call.result), call)
    return found if len(rule.of) > 1 or rule.takes_tree else [found]
