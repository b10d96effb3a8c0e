"""`a[key]`, assignment to it, and iteration. Keys that need kernels go to `lanewise.ops`."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from lanewise.array import views
from lanewise.array.array_types import ArrayType
from lanewise.array.operators import library
from lanewise.array.recorder import active
from lanewise.base.errors import ArgumentError

_PLAIN = frozenset({int, type(None), type(...)})


def basic_view(array: Any, key: Any) -> Any:
    """The view that a plain basic key gives, or else None. Loops spend their time here."""
    if active.get() or array._type.device.is_staging:
        return None
    flat: list[Any] = []
    for item in key if type(key) is tuple else (key,):
        if type(item) is slice:
            if type(array) in (type(item.start), type(item.stop), type(item.step)):
                return None  # its contents may change, so it is no key of a cache
            flat += slice, item.start, item.stop, item.step
        elif type(item) in _PLAIN:
            flat.append(item)
        elif type(item) is np.int64:
            flat.append(int(item))
        else:
            return None
    try:
        return array._moved(*_sliced_type(array._type, *flat))
    except TypeError:  # a bound that cannot be hashed, or a bad key: the long way will say
        return None


@lru_cache(maxsize=4096, typed=True)
def _sliced_type(type_: ArrayType, *flat: Any) -> tuple[ArrayType, int]:
    """`flat` spells out each slice, since Python 3.11 cannot hash one."""
    if type_.layout and type_.layout.parts:
        raise TypeError("it must be copied first")
    rest = iter(flat)
    items = tuple(slice(*islice(rest, 3)) if item is slice else item for item in rest)
    return views.sliced_type(type_, items)


class Items:
    """A base of `lw.Array`."""

    __slots__ = ()

    def __getitem__(self: Any, key: Any) -> Any:
        view = basic_view(self, key)
        if view is None:
            return library()._items.item(self, key)
        return view if view._type.shape else library()._items.element(view, key)

    def __setitem__(self: Any, key: Any, value: Any) -> None:
        library()._items.set_item(self, key, value)

    def __delitem__(self, key: Any) -> None:
        raise ArgumentError("an array's items cannot be deleted")

    def __iter__(self: Any) -> Iterator[Any]:
        if not self.ndim:
            raise ArgumentError("a 0-dimensional array cannot be iterated over")
        return map(self.__getitem__, range(len(self)))

    def __contains__(self: Any, value: Any) -> bool:
        found = self == value
        return found is not False and bool(found.any())

    @property
    def real(self: Any) -> Any:
        """A view of the real parts."""
        return library().real(self)

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self: Any) -> Any:
        """A view of the imaginary parts."""
        return library().imag(self)

    @imag.setter
    def imag(self, value: Any) -> None:
        self.imag[...] = value

    def flatten(self: Any, order: str = "C") -> Any:
        """A copy with one axis."""
        return library().reshape(self, -1, order, copy=True)
