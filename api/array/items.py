"""`a[key]`, assignment to it, and iteration. Keys that need kernels go to `lanewise.ops`."""

from collections.abc import Iterator
from typing import Any

from lanewise.array import views
from lanewise.array.operators import library
from lanewise.array.recorder import active
from lanewise.base.errors import ArgumentError

_BASIC = frozenset({int, slice, type(None), type(...)})


class Items:
    """A base of `lw.Array`."""

    __slots__ = ()

    def __getitem__(self: Any, key: Any) -> Any:
        items = key if type(key) is tuple else (key,)
        if _BASIC.issuperset(map(type, items)) and not active.get():
            view = views.sliced(self, items)
            return view if view._type.shape or ... in items else library()._items.element(view)
        return library()._items.item(self, key)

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

    def flatten(self: Any, order: str = "C") -> Any:
        """A copy with one axis."""
        return library().reshape(self, -1, order, copy=True)
