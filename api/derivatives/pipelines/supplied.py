"""The derivatives that a user supplies: `lw.stop_gradient` and `lw.with_gradient`, in Python."""

from collections.abc import Callable, Sequence
from inspect import signature
from typing import Any

import numpy as np

from lanewise import ops
from lanewise.array import recorder as hook
from lanewise.array.device_array import Array
from lanewise.array.recorder import recorded
from lanewise.base.errors import ArgumentError
from lanewise.calls import trees
from lanewise.derivatives.pipelines.functions import Wrapper
from lanewise.derivatives.pipelines.rules import Call, flat, rule
from lanewise.derivatives.pipelines.tape import Tape


@recorded
def _constant(x: Array) -> Array:
    return x.copy()


flat(_constant)


def constant(x: Any) -> Any:
    return trees.mapped(lambda value: _constant(value) if isinstance(value, Array) else value, x)


class WithGradient(Wrapper):
    """A Python function whose derivative the user has supplied."""

    def __init__(self, function: Callable[..., Any], pullback: Callable[..., Any]) -> None:
        super().__init__(function)
        self._pullback = pullback

    def __repr__(self) -> str:
        return f"<lanewise function {self.__name__}, with its gradient>"

    def __reduce__(self) -> Any:
        return WithGradient, (self._function, self._pullback)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        tape = hook.active.get()
        if not isinstance(tape, Tape):
            return self._function(*args, **keywords)
        bound = signature(self._function).bind(*args, **keywords)
        bound.apply_defaults()
        args = tape.adopted(None, bound.args)
        if not any(map(tape.is_varied_on_any_tape, trees.leaves(args))):
            return self._function(*args, **bound.kwargs)
        constants = constant(args)
        was_written = tape.watch(constants)
        result = tape.adopted(None, self._function(*constants, **bound.kwargs))
        if was_written():
            raise ArgumentError(
                f"`{self.__name__}` changes an argument, which its own gradient cannot describe; "
                "have it return the new values"
            )
        if any(map(tape.is_varied_on_any_tape, trees.leaves(result))):
            raise ArgumentError(
                f"`{self.__name__}` uses a value that is being differentiated, and that its own "
                "gradient does not cover; pass that value as a positional argument"
            )
        return _attached(trees.mapped(ops.asarray, result), args, bound.kwargs, self)

    def pulled(self, d_out: Any, out: Any, args: Sequence[Any], keywords: Any) -> list[Any]:
        """A gradient or None for each array or number in `args`."""
        found = self._pullback(d_out, out, *args, **keywords)
        found = (found,) if len(args) == 1 else found
        if not isinstance(found, tuple | list) or len(found) != len(args):
            raise self._misfit(f"one gradient, or None, for each of its {len(args)} arguments")
        gradients: list[Any] = []
        for position, (value, slope) in enumerate(zip(args, found, strict=True)):
            for array, part in self._paired(value, slope, position):
                is_wanted = part is not None and isinstance(array, Array)
                gradients.append(ops.array(part) if is_wanted else None)
                if is_wanted and np.shape(gradients[-1]) != array.shape:
                    shapes = f"{array.shape} for argument {position}, not {np.shape(gradients[-1])}"
                    raise self._misfit(f"the shape {shapes}")
        return gradients

    def _paired(self, value: Any, slope: Any, position: int) -> list[tuple[Any, Any]]:
        if slope is None or not isinstance(value, tuple | list | dict):
            return [(x, slope) for x in trees.leaves(value)]
        keys = list(value) if isinstance(value, dict) else range(len(value))
        try:
            return [pair for k in keys for pair in self._paired(value[k], slope[k], position)]
        except (LookupError, TypeError):
            raise self._misfit(f"the same items as argument {position} has") from None

    def _misfit(self, wanted: str) -> ArgumentError:
        return ArgumentError(
            f"the gradient that was supplied for `{self.__name__}` must give {wanted}"
        )


@recorded
def _attached(value: Any, args: Any, keywords: Any, function: WithGradient) -> Any:
    return trees.mapped(Array.copy, value)


@rule(_attached, of="args", needs="args result", takes_tree=True)
def _supplied(g: Any, c: Call) -> Any:
    slopes = iter(trees.leaves(g))
    d_out = trees.mapped(
        lambda x: ops.zeros_like(x) if (s := next(slopes)) is None else s, c.result
    )
    return c.function.pulled(d_out, c.result, c.args, c.keywords)
