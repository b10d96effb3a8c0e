"""Joining arrays, by assigning each to a view of the result; and splitting one into views."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from lanewise.array.device_array import Array, time_of
from lanewise.base.errors import ArgumentError
from lanewise.ops import times
from lanewise.ops.common import axis_of, dtype_of, out_dtype
from lanewise.ops.composing import (
    along,
    common_dtype,
    composed,
    flat_if_no_axis,
    integer,
    into,
    is_weak,
    located,
    operand,
    put,
    unplanned,
    with_size,
)
from lanewise.ops.creation import array, device_of, empty, full, ones
from lanewise.ops.ranges import arange, range_of
from lanewise.ops.sorting import argsort
from lanewise.ops.views import moveaxis

__all__ = [
    *("append", "array_split", "atleast_1d", "atleast_2d", "atleast_3d", "block", "c_"),
    *("column_stack", "concat", "concatenate", "delete", "dsplit", "dstack", "hsplit", "hstack"),
    *("insert", "r_", "split", "stack", "unstack", "vsplit", "vstack"),
]


def _parts(arrays: Any) -> list[Any]:
    if not hasattr(arrays, "__getitem__") or not hasattr(arrays, "__len__"):
        raise ArgumentError(f"the arrays must be in a list or tuple, not a {type(arrays).__name__}")
    if not len(arrays):
        raise ArgumentError("there must be at least one array to join")
    return list(arrays)


@composed
def _joined(
    *arrays: Any,
    axis: Any,
    lift: Any = None,
    out: Any = None,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    """`lift` gives each part its axes. The parts are arguments so that the call has a plan."""
    parts = [put(x) if lift is None else lift(put(x), axis) for x in arrays]
    if axis is None:
        parts, axis = [x.reshape(-1) for x in parts], 0
    first = parts[0]
    if not first.ndim:
        raise ArgumentError("0-dimensional arrays cannot be concatenated; use `stack`")
    axis = axis_of(min(axis, first.ndim - 1) if lift is _as_vector else axis, first.ndim)
    for part in parts:
        if part.ndim != first.ndim or with_size(part.shape, axis, first.shape[axis]) != first.shape:
            shapes = f"{first.shape} and {part.shape}"
            raise ArgumentError(f"the shapes {shapes} cannot be joined along axis {axis}")
    times.check_one_unit(parts, "concatenate")
    to = out_dtype(out) if dtype is None else dtype_of(dtype)
    to = common_dtype(*parts) if to is None else to
    for part in parts:
        if not np.can_cast(part.dtype, to, casting):
            raise ArgumentError(f"{part.dtype} does not convert to {to} with casting={casting!r}")
    ends = [0, *accumulate(part.shape[axis] for part in parts)]
    result = times.marked(empty(with_size(first.shape, axis, ends[-1]), to), time_of(first))
    for part, (start, stop) in zip(parts, pairwise(ends), strict=True):
        result[along(axis, slice(start, stop))] = part
    return into(out, result)


def _with_new_axis(x: Any, axis: Any) -> Any:
    return x[along(axis_of(axis, x.ndim + 1), None)]


def _as_vector(x: Any, _: Any = None) -> Any:
    return x if x.ndim else x.reshape(1)


def _as_row(x: Any, _: Any = None) -> Any:
    return x if x.ndim > 1 else x.reshape(1, x.size)


def _as_column(x: Any, _: Any = None) -> Any:
    return x if x.ndim > 1 else x.reshape(x.size, 1)


def _as_layer(x: Any, _: Any = None) -> Any:
    return x if x.ndim > 2 else _as_row(x)[:, :, None]


def concatenate(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    """Joins arrays along an axis that they have, or flattened if it is None."""
    return _joined(*_parts(arrays), axis=axis, out=out, dtype=dtype, casting=casting)


concat = concatenate


def stack(
    arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    """Joins arrays of one shape along a new axis."""
    options = {"out": out, "dtype": dtype, "casting": casting}
    return _joined(*_parts(arrays), axis=axis, lift=_with_new_axis, **options)


def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    """Joins vectors end to end, and other arrays along their second axis."""
    return _joined(*_parts(tup), axis=1, lift=_as_vector, dtype=dtype, casting=casting)


def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    """Joins arrays along their first axis. A vector is a row."""
    return _joined(*_parts(tup), axis=0, lift=_as_row, dtype=dtype, casting=casting)


def dstack(tup: Any) -> Any:
    """Joins arrays along their third axis."""
    return _joined(*_parts(tup), axis=2, lift=_as_layer)


def column_stack(tup: Any) -> Any:
    """Joins arrays along their second axis. A vector is a column."""
    return _joined(*_parts(tup), axis=1, lift=_as_column)


def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    """A copy of `arr` with `values` after it."""
    return _joined(arr, values, axis=axis)


@located
def block(arrays: Any) -> Any:
    """Assembles nested lists of blocks. The innermost are joined along the last axis."""

    def measure(item: Any) -> tuple[int, int]:
        """Its depth of lists, and the most axes of a block in it."""
        if isinstance(item, tuple):
            raise ArgumentError("`block` takes lists of blocks, not tuples")
        if not isinstance(item, list):
            return 0, getattr(item, "ndim", 0)
        depths, ranks = zip(*map(measure, _parts(item)), strict=True)
        if len(set(depths)) > 1:
            raise ArgumentError("the lists of `block` must all be equally deep")
        return depths[0] + 1, max(ranks)

    def assembled(item: Any, depth: int) -> Any:
        if not depth:
            return array(item, copy=None if levels else True, ndmin=max(levels, rank))
        return concatenate([assembled(each, depth - 1) for each in item], -depth)

    levels, rank = measure(arrays)
    return assembled(arrays, levels)


class Joiner:
    """Indexed with arrays, numbers and slices, it joins them."""

    def __init__(self, join: Any) -> None:
        self._join = join

    def __getitem__(self, key: Any) -> Any:
        items = key if isinstance(key, tuple) else (key,)
        if any(isinstance(item, str) for item in items):
            raise ArgumentError("`r_` and `c_` take no directives; use `concatenate` with an axis")
        with device_of(None, *items):
            parts = [range_of(x) if isinstance(x, slice) else operand(x) for x in items]
            dtype = common_dtype(*parts)
            return self._join([full(1, x, dtype) if is_weak(x) else put(x) for x in parts])


r_ = Joiner(lambda parts: _joined(*map(_as_vector, parts), axis=0))
c_ = Joiner(lambda parts: _joined(*parts, axis=-1, lift=_as_column))


def _each(lift: Any, arrays: tuple[Any, ...]) -> Any:
    found = tuple(lift(put(x)) for x in arrays)
    return found[0] if len(found) == 1 else found


@located
def atleast_1d(*arrays: Any) -> Any:
    """Each array, or a view of it with one axis."""
    return _each(_as_vector, arrays)


@located
def atleast_2d(*arrays: Any) -> Any:
    """Each array, or a view of it as one row."""
    return _each(_as_row, arrays)


@located
def atleast_3d(*arrays: Any) -> Any:
    """Each array, or a view of it with three axes."""
    return _each(_as_layer, arrays)


@unplanned
def unstack(x: Any, /, *, axis: int = 0) -> Any:
    """The views at each index of an axis."""
    moved = moveaxis(put(x), axis, 0)
    return tuple(moved[k, ...] for k in range(len(moved)))


def _pieces(ary: Any, cuts: Any, axis: int, must_be_even: bool) -> Any:
    x = put(ary)
    axis = axis_of(axis, x.ndim)
    if np.ndim(cuts):
        ends = [0, *(cuts.tolist() if isinstance(cuts, Array) else cuts), None]
    else:
        count = integer(cuts, "the number of sections", least=1)
        each, extra = divmod(x.shape[axis], count)
        if must_be_even and extra:
            raise ArgumentError(f"{x.shape[axis]} elements do not split into {count} equal parts")
        ends = [k * each + min(k, extra) for k in range(count + 1)]
    return [x[along(axis, slice(start, stop))] for start, stop in pairwise(ends)]


@unplanned
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    """Views of that many equal parts, or of the parts between those indices."""
    return _pieces(ary, indices_or_sections, axis, must_be_even=True)


@unplanned
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    """Like `split`, but the first parts may be longer by one."""
    return _pieces(ary, indices_or_sections, axis, must_be_even=False)


def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    """`split` along the second axis, or a vector's only one."""
    return split(ary, indices_or_sections, int(np.ndim(ary) > 1))


def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    """`split` along the first axis."""
    return split(ary, indices_or_sections, 0)


def dsplit(ary: Any, indices_or_sections: Any) -> Any:
    """`split` along the third axis."""
    return split(ary, indices_or_sections, 2)


def _place(index: Any, size: int, last: int) -> int:
    place = integer(index, "the index")
    if not -size <= place <= last:
        raise IndexError(f"index {place} is out of bounds for an axis of size {size}")
    return place + size if place < 0 else place


@unplanned
def delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    """A copy without the slices that an index, a slice or a mask selects along an axis."""
    x, axis = flat_if_no_axis(arr, axis)
    size = x.shape[axis]
    if isinstance(obj, int | np.integer):
        at = _place(obj, size, size - 1)
        return _joined(x[along(axis, slice(at))], x[along(axis, slice(at + 1, None))], axis=axis)
    kept = ones(size, bool)
    kept[list(obj) if isinstance(obj, tuple) else obj] = False
    if isinstance(obj, Array):
        return x[along(axis, kept)]
    # The host knows how many remain, so nothing waits for the device.
    gone = range(size)[obj] if isinstance(obj, slice) else _named(obj, size)
    return x.take(argsort(~kept)[: size - len(gone)], axis)


def _named(indices: Any, size: int) -> set[int]:
    given = np.asarray(indices).reshape(-1)
    if given.dtype == bool:
        return {k for k, flag in enumerate(given.tolist()) if flag}
    return {_place(k, size, size - 1) for k in given.tolist()}


@unplanned
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    """A copy with `values` before those indices along an axis."""
    x, axis = flat_if_no_axis(arr, axis)
    size, new = x.shape[axis], array(values, x.dtype, copy=None, ndmin=x.ndim)
    if isinstance(obj, slice):
        obj = list(range(size)[obj])
    if not isinstance(obj, Array) and np.size(obj) == 1:
        at = _place(np.asarray(obj).item(), size, size)
        new = new if np.ndim(obj) else moveaxis(new, 0, axis)
        new = full(with_size(x.shape, axis, new.shape[axis]), new)
        return _joined(x[along(axis, slice(at))], new, x[along(axis, slice(at, None))], axis=axis)
    places = put(obj).reshape(-1)
    places = places.nonzero()[0] if places.dtype == bool else places.astype(int)
    # Looking each place up has the device check it.
    places = arange(size + 1)[places + size * (places < 0)]
    new = full(with_size(x.shape, axis, places.size), new)
    order = argsort(_joined(places, arange(size), axis=0))
    return _joined(new, x, axis=axis).take(order, axis)
