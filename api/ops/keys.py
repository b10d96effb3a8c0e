"""Reads the key of `a[key]`, by numpy's rules."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lanewise.array import host_values, views
from lanewise.array.device_array import Array
from lanewise.array.layouts import Shape
from lanewise.array.views import IndexingError

_ALL = slice(None)


def items_of(key: Any) -> tuple[Any, ...]:
    """Each item as an `int`, a slice, None, `...`, or an array of integers or bools."""
    return tuple(map(_item, key if isinstance(key, tuple) else (key,)))


def _item(item: Any) -> Any:
    if item is None or item is ... or type(item) in (int, slice):
        return item
    if isinstance(item, Array):
        array: Any = item
    elif hasattr(item, "__index__") and not hasattr(item, "shape") and type(item) is not bool:
        return operator.index(item)
    elif isinstance(item, list | tuple | range) or np.isscalar(item) or hasattr(item, "__array__"):
        array = host_values.with_times(item, "an index")
        array = array if array.size or hasattr(item, "dtype") else array.astype(np.intp)
    else:
        array = np.empty((), object)
    if array.dtype.kind not in "bui":
        what = f"an array of {array.dtype.name}" if array.ndim else f"{item!r:.60}"
        raise IndexingError(
            "an index must be an integer, a slice, None, `...`, or an array of integers or bools, "
            f"not {what}"
        )
    has_no_value_yet = isinstance(array, Array) and array.device.is_staging
    return array if array.ndim or array.dtype.kind == "b" or has_no_value_yet else int(array)


def is_array(item: Any) -> bool:
    return isinstance(item, Array | np.ndarray)


@dataclass(frozen=True, slots=True)
class Selection:
    """What a key with arrays chooses: they index neighbouring axes of a view."""

    view: Array
    first: int
    """The first of those axes. The result has the arrays' own shape there."""
    arrays: list[Any]
    axes: list[int]
    """For messages, the axis of the original array at which each array starts."""

    @property
    def before(self) -> Shape:
        return self.view.shape[: self.first]

    @property
    def indexed(self) -> Shape:
        return self.view.shape[self.first : self.first + sum(map(axes_taken, self.arrays))]

    @property
    def after(self) -> Shape:
        return self.view.shape[self.first + len(self.indexed) :]

    @property
    def mask(self) -> Any:
        """Its only array, if that is a mask."""
        return self.arrays[0] if len(self.arrays) == 1 and self.arrays[0].dtype == bool else None


def axes_taken(array: Any) -> int:
    """Of the view. A 0-dimensional mask is given a new axis of size 1."""
    return max(array.ndim, 1) if array.dtype == bool else 1


def select(array: Array, items: tuple[Any, ...]) -> Selection:
    taken = sum(map(_axes_of_array, items))
    views.check_count(taken, sum(item is ... for item in items), array.shape)
    basic: list[Any] = []
    arrays, starts, chosen = [], [], list[int]()
    axis = kept = 0  # the next axis of the array, and of the view
    for item in items:
        width = array.ndim - taken if item is ... else _axes_of_array(item)
        if is_array(item):
            _check(item, axis, array.shape)
            arrays.append(item)
            starts.append(axis)
            # As in numpy, an axis of a mask that has no elements suits an axis of any size.
            sizes = item.shape if item.dtype == bool else (1,)
            basic += [_ALL if size else slice(0) for size in sizes] or [None]
            chosen += range(kept, kept := kept + axes_taken(item))
        else:
            basic.append(item)
            kept += width if item is ... else type(item) is not int
        axis += width
    view = views.sliced(array, tuple(basic))
    # Integers count as arrays here. If anything stands between those, their axes go first.
    places = [k for k, item in enumerate(items) if is_array(item) or type(item) is int]
    if places[-1] - places[0] < len(places):
        return Selection(view, chosen[0], arrays, starts)
    order = [*chosen, *(k for k in range(view.ndim) if k not in chosen)]
    return Selection(views.permuted(view, order), 0, arrays, starts)


def _axes_of_array(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return int(item.ndim) if is_array(item) and item.dtype == bool else 1


def _check(item: Any, axis: int, shape: Shape) -> None:
    pairs = zip(item.shape, shape[axis:], strict=False)
    if item.dtype == bool and any(size not in (0, wanted) for size, wanted in pairs):
        raise IndexingError(
            f"a mask of shape {item.shape} does not match the shape {shape} from axis {axis} on"
        )
