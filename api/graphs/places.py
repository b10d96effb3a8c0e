"""The places in which Python keeps state. Each remembers what it held, and can be put back."""

from collections import OrderedDict, deque
from collections.abc import Callable
from functools import partial
from itertools import chain
from operator import is_
from types import CellType, MemberDescriptorType
from typing import Any, TypeAlias

import numpy as np

MISSING = object()
CONTAINERS = (OrderedDict, dict, list, deque, set)


class Variable:
    """Holds one value, or `MISSING`: a global, a closure's cell, or an attribute."""

    __slots__ = ("before", "read", "write")

    def __init__(self, read: Callable[[], Any], write: Callable[[Any], None]) -> None:
        self.read, self.write, self.before = read, write, read()

    def is_unchanged(self) -> bool:
        return self.read() is self.before


class Derived(Variable):
    """A value that follows from other state, so it cannot be written."""

    __slots__ = ()

    def __init__(self, read: Callable[[], Any]) -> None:
        super().__init__(read, lambda _: None)


def entry(namespace: dict[str, Any] | type, name: str) -> Variable:
    """A name in a dict, or in the body of a class."""

    def write(value: Any) -> None:
        if isinstance(namespace, type):
            _assign(type.__setattr__, type.__delattr__, (namespace, name), value)
        else:
            _assign(dict.__setitem__, dict.__delitem__, (namespace, name), value)

    mapping = vars(namespace) if isinstance(namespace, type) else namespace
    return Variable(partial(mapping.get, name, MISSING), write)


def built_in_attribute(owner: Any, name: str) -> Variable:
    """An attribute that Python itself keeps, such as `__class__` or `__defaults__`."""
    read = partial(object.__getattribute__, owner, name)
    return Variable(read, partial(object.__setattr__, owner, name))


def slot(owner: Any, descriptor: MemberDescriptorType) -> Variable:
    def read() -> Any:
        try:
            return descriptor.__get__(owner)
        except AttributeError:
            return MISSING

    return Variable(read, partial(_assign, descriptor.__set__, descriptor.__delete__, (owner,)))


def cell(holder: CellType) -> Variable:
    def read() -> Any:
        try:
            return holder.cell_contents
        except ValueError:
            return MISSING

    return Variable(read, partial(_assign, setattr, delattr, (holder, "cell_contents")))


def _assign(put: Callable[..., Any], remove: Callable[..., Any], where: Any, value: Any) -> None:
    if value is MISSING:
        remove(*where)
    else:
        put(*where, value)


class Items:
    """The items of one of `CONTAINERS`. A dict's are its keys and values in turn."""

    __slots__ = ("_base", "_container", "before")

    def __init__(self, container: Any) -> None:
        self._container = container
        # A subclass's own methods may do anything, so they are not called.
        self._base: Any = next(base for base in CONTAINERS if issubclass(type(container), base))
        self.before = self.read()

    def read(self) -> list[Any]:
        if issubclass(self._base, dict):
            return list(chain.from_iterable(self._base.items(self._container)))
        return list(self._base.__iter__(self._container))

    def write(self, items: Any) -> None:
        base, container = self._base, self._container
        base.clear(container)
        if issubclass(base, dict):
            for key, value in zip(items[::2], items[1::2], strict=True):
                base.__setitem__(container, key, value)
        else:
            (base.update if base is set else base.extend)(container, items)

    def is_unchanged(self) -> bool:
        return are_same(self.read(), self.before)


class Elements:
    """The contents of a numpy array."""

    __slots__ = ("_array", "before")

    def __init__(self, array: np.ndarray[Any, Any]) -> None:
        self._array = array
        self.before = self.read()

    def read(self) -> tuple[Any, ...]:
        return self._array.shape, self._array.dtype, self._array.tobytes()

    def write(self, contents: Any) -> None:
        shape, dtype, data = contents
        if self._array.flags.writeable and (shape, dtype) == (self._array.shape, self._array.dtype):
            self._array[...] = np.frombuffer(data, dtype).reshape(shape)

    def is_unchanged(self) -> bool:
        return self.read() == self.before


Place: TypeAlias = Variable | Items | Elements


def are_same(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(map(is_, first, second))


def slots_of(kind: type) -> dict[str, MemberDescriptorType]:
    bases = (vars(base) for base in reversed(kind.__mro__) if "__slots__" in vars(base))
    found = (item for body in bases for item in body.items())
    return {name: value for name, value in found if type(value) is MemberDescriptorType}
