"""Gathers the errors of everything that a Python file decorates, rather than raising the first."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

from lanewise.base.errors import CompileError

_definitions: ContextVar[list[Any] | None] = ContextVar("definitions", default=None)


class Unparsed:
    """Stands in for a decorated `def` that has a syntax error. Calling it raises that."""

    def __init__(self, problem: CompileError) -> None:
        self._problem = problem

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise self._problem


@contextmanager
def collected() -> Iterator[list[Any]]:
    """Inside, decorators check nothing. They add their kernels, methods and structs to the list."""
    found: list[Any] = []
    token = _definitions.set(found)
    try:
        yield found
    finally:
        _definitions.reset(token)


def collect(definition: Any) -> bool:
    """Gives whether it is to be checked later."""
    if (found := _definitions.get()) is not None:
        found.append(definition)
    return found is not None
