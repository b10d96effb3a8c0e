"""The hook by which `lw.fuse` records calls instead of making them."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import wraps
from typing import Any, Protocol, TypeVar, cast

from lanewise.base.errors import ArgumentError

F = TypeVar("F", bound=Callable[..., Any])


class Listener(Protocol):
    """What a fused function's calls are handed to while it is being recorded."""

    def call(
        self, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Any: ...

    def compute(self, function: Callable[..., Any], *args: Any) -> Any: ...

    def forbid_replay(self) -> None: ...


active: ContextVar[Listener | None] = ContextVar("lanewise_recorder", default=None)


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


def refuse_contents() -> None:
    if active.get():
        raise data_needed()
