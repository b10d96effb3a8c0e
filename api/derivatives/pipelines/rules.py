"""The tables that say how a derivative passes through each function of `lanewise.ops`.

A function that is in none of them is followed into the calls that it makes.
"""

from collections.abc import Callable
from inspect import unwrap
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
Call = SimpleNamespace
"""A call's arguments by name, its `result`, and the names whose gradients are `wanted`."""


class Rule(NamedTuple):
    """How the gradient of a function's result gives those of its arguments."""

    pullback: Callable[[Any, Call], Any]
    """It gives a gradient for each of `of`, in a tuple if there are several. One may be None, or
    have any shape that its argument broadcasts to."""
    of: list[str]
    needs: list[str]
    """Which of `of` and "result" it reads. Of the rest it gets only the shape and the dtype."""
    updates: bool
    """The function changes its first argument, which then counts as its result."""
    takes_tree: bool
    """`of` names one tuple of any values, and the pullback lists a gradient for each leaf."""


RULES: dict[Any, Rule] = {}
DEFINITIONS: dict[Any, Callable[..., Any]] = {}
"""Other ways to the same result, whose steps have derivatives. One may give `NotImplemented`."""
FLAT: set[Any] = set()
"""The functions whose results stay the same when their arguments change a little."""


def rule(
    *functions: Any, of: str, needs: str = "", updates: bool = False, takes_tree: bool = False
) -> Callable[[F], F]:
    def register(pullback: F) -> F:
        found = Rule(pullback, of.split(), needs.split(), updates, takes_tree)
        RULES.update(dict.fromkeys(map(unwrap, functions), found))
        return pullback

    return register


def definition(*functions: Any) -> Callable[[F], F]:
    def register(other_way: F) -> F:
        DEFINITIONS.update(dict.fromkeys(map(unwrap, functions), other_way))
        return other_way

    return register


def flat(*functions: Any) -> None:
    FLAT.update(map(unwrap, functions))


def conjugate(x: Any) -> Any:
    """The gradient of a complex `x + iy` is `dL/dx + i dL/dy`, so rules conjugate their factors."""
    return x.conj() if x.dtype.kind == "c" else x
