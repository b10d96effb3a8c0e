"""`lw.grad` and `lw.value_and_grad` of a Python function."""

from collections.abc import Callable
from functools import partial, update_wrapper
from inspect import BoundArguments, Parameter, Signature, signature
from typing import Any

import numpy as np

from lanewise import ops
from lanewise.array import recorder as hook
from lanewise.array.device_array import Array
from lanewise.array.recorder import listening
from lanewise.base.errors import ArgumentError, suggestion
from lanewise.calls import trees
from lanewise.calls.execution import device_for
from lanewise.derivatives.pipelines import arrays, linear_algebra  # noqa: F401, for their rules
from lanewise.derivatives.pipelines.slopes import Place, has_floats
from lanewise.derivatives.pipelines.tape import Tape
from lanewise.graphs.arguments import is_host_array
from lanewise.graphs.fused import Fused
from lanewise.graphs.sized import Sized
from lanewise.graphs.tracing import Recorder
from lanewise.ops.composing import is_weak, real_dtype

_ANY_ARGUMENTS = signature(lambda x, /, *args, **keywords: None)


def gradient_of(function: Callable[..., Any], wrt: Any, with_value: bool) -> Callable[..., Any]:
    """`lw.grad` or `lw.value_and_grad` of a Python function. That of a fused one is fused."""
    if isinstance(function, Fused):
        return Fused(Gradient(function._function, wrt, with_value))
    return Gradient(function, wrt, with_value)


class Wrapper:
    """Like the function that it wraps, it can be a method."""

    def __init__(self: Any, function: Callable[..., Any]) -> None:
        self.__name__ = type(function).__name__
        update_wrapper(self, function, updated=())
        self._function = function

    def __get__(self: Any, instance: Any, _: Any = None) -> Any:
        return self if instance is None else partial(self, instance)


class Gradient(Wrapper):
    """A function of the same arguments, which gives the gradient of its result."""

    def __init__(self, function: Callable[..., Any], wrt: Any, with_value: bool) -> None:
        super().__init__(function)
        self._wrt, self._with_value = wrt, with_value
        try:
            self._signature = signature(function)
        except ValueError:
            self._signature = _ANY_ARGUMENTS
        self._names = _names(self._signature, wrt, self.__name__)

    def __repr__(self) -> str:
        return f"<lanewise gradient of {self.__name__} by {', '.join(self._names)}>"

    def __reduce__(self) -> Any:
        return Gradient, (self._function, self._wrt, self._with_value)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        outer: Any = hook.active.get()
        if not isinstance(outer, Recorder):
            return self._run(outer, args, keywords)
        sized = Sized(outer)
        try:
            with listening(sized):
                return trees.mapped(sized.traced, self._run(sized, args, keywords))
        finally:
            sized.close()

    def _run(self, outer: Tape | Sized | None, args: Any, keywords: Any) -> Any:
        tape = Tape(outer)
        args, keywords = tape.adopted(None, args), tape.adopted(None, keywords)
        try:
            bound = self._signature.bind(*args, **keywords)
        except TypeError as problem:
            raise ArgumentError(f"the gradient of `{self.__name__}`: {problem}") from None
        bound.apply_defaults()
        resident = [x for x in trees.leaves((args, keywords)) if isinstance(x, Array)]
        with device_for(resident):
            places = self._varied(bound, tape)
            with listening(tape):
                value = tape.adopted(None, self._function(*bound.args, **bound.kwargs))
            del bound
            seed = self._seed(value)
            tape.play_back(value, seed)
            given: list[Array] = []
            found = [trees.mapped(partial(_gradient, given), each) for each in places]
        result = tuple(found) if isinstance(self._wrt, tuple | list) else found[0]
        result = (value, result) if self._with_value else result
        return result if resident or outer else trees.mapped(_downloaded, result)

    def _varied(self, bound: BoundArguments, tape: Tape) -> list[Any]:
        """Replaces each chosen argument by a copy, and gives the places of their gradients."""
        floats = [
            real_dtype(x.dtype)
            for x in trees.leaves(dict(bound.arguments))
            if isinstance(x, Array | np.ndarray) and x.ndim and x.dtype.kind in "fc"
        ]
        # As in arithmetic, a Python number takes its width from the arrays.
        width = np.result_type("f4", *floats) if floats else np.dtype("f8")
        places = []
        for name in self._names:
            copies = trees.mapped(partial(self._copied, tape, name, width), bound.arguments[name])
            bound.arguments[name] = copies
            places.append(trees.mapped(lambda x: _Chosen(tape.vary(x)), copies))
        return places

    def _copied(self, tape: Tape, name: str, width: np.dtype[Any], value: Any) -> Array:
        """A copy is told apart from any other use of the same array, and may be overwritten."""
        if is_weak(value) and not isinstance(value, bool):
            dtype = np.result_type(width, 1j) if isinstance(value, complex) else width
            array: Array = ops.full((), value, dtype)
            tape.numbers[array._history] = value
        elif isinstance(value, Array | np.generic) or is_host_array(value):
            array = ops.array(value)
        else:
            raise ArgumentError(
                f"`{name}` of `{self.__name__}` has a {type(value).__name__}; a gradient is taken "
                "by floats, their arrays, and tuples, lists and dicts of those"
            )
        if not has_floats(array.dtype):
            raise ArgumentError(
                f"`{name}` of `{self.__name__}` is {array.dtype.name}, which has no gradient; "
                "convert it to floats, or name another parameter with `wrt`"
            )
        if not isinstance(value, Array) and np.isscalar(value):
            array._type = array._type.but(is_number=True)
        return array

    def _seed(self, value: Any) -> Any:
        is_array = isinstance(value, Array | np.ndarray | np.generic)
        if is_array and value.size == 1 and value.dtype.kind in "fV" and not value.dtype.names:
            return ops.ones(value.shape, value.dtype)
        if isinstance(value, float):
            return None
        found = f"{value.dtype.name} of shape {value.shape}" if is_array else type(value).__name__
        raise ArgumentError(
            f"`{self.__name__}` must return one real float to have a gradient, not {found}; "
            "return a sum, a mean or a norm"
        )


class _Chosen:
    """Holds the place of a chosen argument's gradient, which as a tuple would count as a tree."""

    def __init__(self, place: Place) -> None:
        self.place = place


def _gradient(given: list[Array], chosen: _Chosen) -> Any:
    """It has a memory to itself, though the tape may have passed one array to two arguments."""
    place = chosen.place
    found = place.read()
    if found is None:
        return ops.zeros(place.type.shape, place.type.dtype)
    is_shared = found._type.layout is not None or any(map(found._shares_memory, given))
    given.append(found.copy() if is_shared else found)
    return given[-1]


def _downloaded(value: Any) -> Any:
    return value.numpy()[()] if isinstance(value, Array) else value


def _names(parameters: Signature, wrt: Any, function: str) -> list[str]:
    known = [p.name for p in parameters.parameters.values() if p.kind is not Parameter.VAR_KEYWORD]
    names = known[:1] if wrt is None else list(wrt) if isinstance(wrt, tuple | list) else [wrt]
    if not names or not all(isinstance(x, str) for x in names) or len(set(names)) < len(names):
        raise ArgumentError(
            f"`wrt` must name one or more different parameters of `{function}{parameters}`, "
            f"not {wrt!r:.60}"
        )
    for name in names:
        if name not in known:
            hint = suggestion(name, known) or f"it has {', '.join(known) or 'none'}"
            raise ArgumentError(f"`{function}` has no parameter `{name}`; {hint}")
    return names
