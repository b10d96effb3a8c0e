"""A decorated `def` in a class, which captures the attributes of its `self`."""

import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from lanewise.base.errors import ArgumentError


def instance_parameter(definition: FunctionType) -> str | None:
    """In a class, the first parameter's name, if that is `self` or it has no type."""
    code, owner = definition.__code__, definition.__qualname__.rpartition(".")[0]
    if not owner or owner.endswith("<locals>") or not code.co_argcount:
        return None
    first = code.co_varnames[0]
    return first if first == "self" or first not in definition.__annotations__ else None


class Method:
    """Gives a kernel or a function when it is looked up on an instance."""

    def __init__(self, definition: FunctionType, make_unbound: Callable[[], Any]) -> None:
        self.__name__, self.__doc__ = definition.__name__, definition.__doc__
        self.__module__, self.__qualname__ = definition.__module__, definition.__qualname__
        self.__wrapped__ = definition
        self._parts = definition, make_unbound
        self._unbound = make_unbound()

    def __repr__(self) -> str:
        return f"<lanewise method {self.__qualname__}>"

    def __get__(self, instance: Any, _: Any = None) -> Any:
        return self if instance is None else self._unbound._bound_to(instance)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if not args:
            raise ArgumentError(f"`{self.__qualname__}` is a method; call it on an instance")
        return self.__get__(args[0])(*args[1:], **keywords)

    def __reduce__(self) -> Any:
        # cloudpickle copies a class that other processes cannot import, with its methods.
        found: Any = sys.modules.get(self.__module__) if self.__module__ != "__main__" else None
        for name in self.__qualname__.split("."):
            found = getattr(found, name, None)
        return self.__qualname__ if found is self else (Method, self._parts)
