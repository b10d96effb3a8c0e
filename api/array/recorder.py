"""The hook by which `lw.fuse` and `lw.grad` see a Python function's calls."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, Protocol, TypeVar, cast

from lanewise.base.errors import ArgumentError

F = TypeVar("F", bound=Callable[..., Any])


class Listener(Protocol):
    """What a function's calls are handed to while it is being recorded or differentiated."""

    @property
    def fusing(self) -> "Listener | None":
        """The recorder of the fused function in which the calls end up, if there is one."""

    def call(
        self, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Any: ...

    def compute(self, function: Callable[..., Any], *args: Any) -> Any: ...

    def forbid_replay(self) -> None: ...

    def expose(self, array: Any, writes: bool) -> None:
        """Raises unless Python may read the array's contents, or with `writes` replace them."""


active: ContextVar[Listener | None] = ContextVar("lanewise_recorder", default=None)
guards: ContextVar[tuple[Callable[[Any], None], ...]] = ContextVar("lanewise_guards", default=())
"""While listeners are making a call, their checks of each array that it reads on the host."""


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    token = active.set(listener)
    try:
        yield
    finally:
        active.reset(token)


def fusing() -> Listener | None:
    """The recorder of the fused function that is running. If there is one, arrays are empty."""
    listener = active.get()
    return listener and listener.fusing


def recorded(function: F) -> F:
    """For a function whose launches depend on sizes. It runs again for each new set of them."""

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        recorder = active.get()
        return recorder.call(function, args, keywords) if recorder else function(*args, **keywords)

    return cast("F", call)


def on_scalars(function: F) -> F:
    """For a pure function of numbers. It runs again for each new value."""

    @wraps(function)
    def call(*args: Any) -> Any:
        recorder = active.get()
        return recorder.compute(function, *args) if recorder else function(*args)

    return cast("F", call)


def data_needed() -> ArgumentError:
    return ArgumentError(
        "a fused function cannot read or write an array's contents from Python, since it is "
        "recorded before they exist: no `if` or `while` on them, `.numpy()`, `x[mask]`, "
        "`nonzero`, `compress` or `bincount`, and no array as a slice's bound, or as a scalar that "
        "sets a shape or does not convert safely. "
        "Choose with `ops.where` or in a kernel, use `.astype`, or split the function here"
    )


def expose(array: Any, writes: bool = False) -> None:
    """Comes before Python reads or replaces an array's contents, which a listener may refuse."""
    if listener := active.get():
        listener.expose(array, writes)
    for check in guards.get():
        check(array)
