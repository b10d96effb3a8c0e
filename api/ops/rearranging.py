"""Repeating, rolling and turning arrays."""

from itertools import product
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np

from lanewise.array import host_values
from lanewise.array.device_array import Array, may_overlap, time_of
from lanewise.array.layouts import Region, c_strides
from lanewise.array.recorder import recorded
from lanewise.base.errors import ArgumentError
from lanewise.ops import times
from lanewise.ops.common import around, axes_of, axis_of
from lanewise.ops.composing import (
    broadcast_shapes,
    composed,
    flat_if_no_axis,
    integer,
    put,
    unplanned,
    with_size,
)
from lanewise.ops.creation import empty_like, zeros
from lanewise.ops.ranges import arange
from lanewise.ops.searching import searchsorted
from lanewise.ops.views import broadcast_to, flip, moveaxis, swapaxes

__all__ = [
    *("broadcast_arrays", "broadcast_shapes", "fliplr", "flipud", "repeat"),
    *("resize", "roll", "rollaxis", "rot90", "tile"),
    *("lib", "may_share_memory", "shares_memory"),
]


@unplanned
def broadcast_arrays(*arrays: Any) -> Any:
    """A view of each array, in the shape that they all broadcast to."""
    parts = list(map(put, arrays))
    shape = broadcast_shapes(*(x.shape for x in parts))
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in parts)


def fliplr(m: Any) -> Any:
    """A view with its columns reversed."""
    return flip(m, axis=1)


def flipud(m: Any) -> Any:
    """A view with its rows reversed."""
    return flip(m, axis=0)


@unplanned
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    """A view that is turned `k` times from the first of `axes` toward the second."""
    x = put(m)
    if len(plane := axes_of(axes, x.ndim)) != 2:
        raise ArgumentError(f"`rot90` turns in a plane of two axes, not {axes}")
    for _ in range(integer(k, "`k`") % 4):
        x = swapaxes(flip(x, axis=plane[1]), *plane)
    return x


@unplanned
def rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    """A view in which `axis` lies before the axis that was at `start`."""
    x = put(a)
    axis, before = axis_of(axis, x.ndim), start if start == x.ndim else axis_of(start, x.ndim)
    return moveaxis(x, axis, before - (axis < before))


@unplanned
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    """A read-only view with a new last axis for each axis that a window slides along."""
    array, windows = put(x), host_values.shape_of(window_shape)
    named = range(array.ndim) if axis is None else np.asarray(axis, object).reshape(-1)
    axes, sizes = [axis_of(each, array.ndim) for each in named], list(array.shape)
    if len(axes) != len(windows):
        raise ArgumentError(f"the window {windows} needs a size for each of {len(axes)} axes")
    for each, window in zip(axes, windows, strict=True):
        if window > sizes[each]:
            raise ArgumentError(f"the window {windows} is larger than the array, {array.shape}")
        sizes[each] -= window - 1
    if not all(windows):
        return zeros((*sizes, *windows), array.dtype)
    return array._strided((*sizes, *windows), (*array.strides, *(array.strides[k] for k in axes)))


@unplanned
def as_strided(x: Any, shape: Any = None, strides: Any = None, *, writeable: bool = True) -> Any:
    """A view with any strides, in bytes. Unlike numpy's, it must stay inside the array's memory."""
    array = put(x)
    sizes, itemsize = array.shape if shape is None else host_values.shape_of(shape), array.itemsize
    if strides is None:
        strides = array.strides if shape is None else c_strides(sizes, itemsize)
    steps = tuple(integer(step, "a stride") for step in strides)
    if len(steps) != len(sizes) or any(step % itemsize for step in steps):
        raise ArgumentError(f"{steps} must have a multiple of {itemsize} for each axis of {sizes}")
    low, high = Region(array._offset, sizes, steps, itemsize).span
    if 0 not in sizes and (low < 0 or high > array._type.extent):
        raise ArgumentError(f"the shape {sizes} with the strides {steps} leaves the array's memory")
    view = array._strided(sizes, steps)
    if not writeable:
        view._type = view._type.but(refusal="the view was made with `writeable=False`")
    return view


lib = SimpleNamespace(
    stride_tricks=SimpleNamespace(as_strided=as_strided, sliding_window_view=sliding_window_view)
)


def shares_memory(a: Any, b: Any, /) -> bool:
    """Whether writing to one array could change the other."""
    return bool(_may_overlap(a, b))


_may_overlap = recorded(may_overlap)
may_share_memory = shares_memory


def _spread(x: Any, narrow: Any, wide: Any, shape: Any) -> Any:
    """A copy of `x`, broadcast from the shape `narrow` to `wide`, and then given `shape`."""
    return broadcast_to(x.reshape(narrow), tuple(wide)).copy().reshape(shape)


@composed
def tile(A: Any, reps: Any) -> Any:
    """`A` repeated that many times along each axis."""
    x = put(A)
    counts = [integer(n, "a repetition", least=0) for n in np.asarray(reps, object).reshape(-1)]
    rank = max(x.ndim, len(counts))
    sizes, counts = (1,) * (rank - x.ndim) + x.shape, [1] * (rank - len(counts)) + counts
    pairs = list(zip(counts, sizes, strict=True))
    narrow = [n for size in sizes for n in (1, size)]
    return _spread(x, narrow, [n for pair in pairs for n in pair], list(map(prod, pairs)))


@composed
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    """Each element repeated. Counts on a device are waited for, to learn the size."""
    x, axis = flat_if_no_axis(a if np.ndim(a) else put(a).reshape(1), axis)
    outer, n, inner = around(x.shape, axis)
    counts = repeats if isinstance(repeats, Array) else host_values.as_ndarray(repeats, "`repeats`")
    if counts.shape not in ((), (1,), (n,)) or (counts.dtype.kind not in "bui" and counts.size):
        raise ArgumentError(
            f"`repeats` must be one integer or {n}, not {counts.dtype}{counts.shape}"
        )
    if counts.size and int(counts.min()) < 0:
        raise ArgumentError("`repeats` cannot be negative")
    if counts.size == 1:
        count = int(counts.item())
        shape = with_size(x.shape, axis, n * count)
        return _spread(x, (outer, n, 1, inner), (outer, n, count, inner), shape)
    ends = put(counts).cumsum(dtype=int)
    return x.take(searchsorted(ends, arange(int(counts.sum())), "right"), axis)


@composed
def resize(a: Any, new_shape: Any) -> Any:
    """The elements of `a`, repeated as far as needed to fill that shape."""
    x, shape = put(a).reshape(-1), host_values.shape_of(new_shape)
    if not x.size:
        return zeros(shape, x.dtype)
    return x.take(arange(prod(shape)), mode="wrap").reshape(shape)


@composed
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    """A copy whose elements have moved along, with those that leave one end entering the other."""
    whole = put(a)
    x = whole.reshape(-1) if axis is None else whole
    moves = [np.asarray(each, object) for each in (shift, 0 if axis is None else axis)]
    if len(broadcast_shapes(*(each.shape for each in moves))) > 1:
        raise ArgumentError("`shift` and `axis` must be integers, or sequences of them")
    shifts = [0] * x.ndim
    for amount, which in np.broadcast(*moves):
        shifts[axis_of(which, x.ndim)] += integer(amount, "`shift`")
    result = times.marked(empty_like(x), time_of(x))
    for pieces in product(*map(_two_pieces, x.shape, shifts)):
        result[tuple(to for to, _ in pieces)] = x[tuple(source for _, source in pieces)]
    return result.reshape(whole.shape)


def _two_pieces(size: int, shift: int) -> list[tuple[slice, slice]]:
    """Where the pieces of a rolled axis go, and where they come from."""
    by = shift % max(size, 1)
    moved = slice(by, size), slice(size - by)
    return [moved, (slice(by), slice(size - by, size))] if by else [moved]
