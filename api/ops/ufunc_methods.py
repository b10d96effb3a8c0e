"""The ufuncs' `outer`, `reduce`, `accumulate`, `reduceat` and `at`."""

from functools import partial
from typing import Any

import numpy as np

from lanewise.base.errors import ArgumentError
from lanewise.ops import folds, reductions, totals, ufuncs
from lanewise.ops.common import axis_of, library
from lanewise.ops.composing import along, composed, into, put, unplanned
from lanewise.ops.creation import asarray, full, zeros
from lanewise.ops.elementwise import apply, converted, function_for, where
from lanewise.ops.joining import concatenate, stack
from lanewise.ops.ranges import arange
from lanewise.ops.rearranging import repeat
from lanewise.ops.scans import cumsum
from lanewise.ops.selecting import in_place
from lanewise.ops.sorting import sort
from lanewise.ops.views import moveaxis

# Each level's pieces are this many times wider than the last's. No array is as long as the widest.
_PIECES, _WIDEST = 256, 1 << 30
_SUMS = {np.add: reductions.sum, np.multiply: totals.prod}
_EXTREMES = {np.minimum: reductions.min, np.maximum: reductions.max}


@composed
def outer(ufunc: np.ufunc, a: Any, b: Any, /, **keywords: Any) -> Any:
    """Applies it to every pair of an element of `a` and one of `b`."""
    left, right = put(a), put(b)
    return getattr(ufuncs, ufunc.__name__)(left[(..., *[None] * right.ndim)], right, **keywords)


def _in_turn(ufunc: np.ufunc, array: Any, axis: Any, dtype: Any, initial: Any = None) -> list[Any]:
    """The running results of a ufunc that is not associative, with a launch for each."""
    x = put(array)
    x = moveaxis(x, axis_of(0 if axis is None and x.ndim == 1 else axis, x.ndim), 0)
    to = reductions.reduced_dtype(ufunc, x.dtype, dtype, None)
    found = [] if initial is None else [full(x.shape[1:], initial, to)]
    for item in converted(x, to):
        found.append(apply(ufunc, found[-1], item, dtype=to) if found else item.copy())
    return found


def _is_associative(ufunc: np.ufunc) -> bool:
    return ufunc.__name__ in folds.ASSOCIATIVE


def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """Combines the elements along an axis."""
    if ufunc in _SUMS:
        return _SUMS[ufunc](array, axis, dtype, out, keepdims, initial, where)
    if ufunc in _EXTREMES and dtype is None:
        return _EXTREMES[ufunc](array, axis, out, keepdims, initial, where)
    if _is_associative(ufunc):
        x = reductions.masked(array, where, initial if ufunc.identity is None else ufunc.identity)
        return folds.reduce(ufunc, x, axis, dtype, out, keepdims, initial)
    if where is not True:
        raise ArgumentError(f"`{ufunc.__name__}.reduce` takes no `where=`")
    return _last_in_turn(ufunc, array, axis, dtype, out, keepdims, initial)


@composed
def _last_in_turn(
    ufunc: np.ufunc, array: Any, axis: Any, dtype: Any, out: Any, keepdims: bool, initial: Any
) -> Any:
    if not (found := _in_turn(ufunc, x := put(array), axis, dtype, initial)):
        raise ArgumentError(f"`{ufunc.__name__}.reduce` of no elements has no value")
    return into(out, found[-1][along(axis_of(axis or 0, x.ndim), None)] if keepdims else found[-1])


@composed
def accumulate(
    ufunc: np.ufunc, array: Any, axis: int = 0, dtype: Any = None, out: Any = None
) -> Any:
    """Each element combined with all before it along an axis."""
    x = put(array)
    axis = axis_of(axis, x.ndim)
    if ufunc is np.add:
        return cumsum(x, axis, dtype, out)
    if _is_associative(ufunc):
        return folds.scan(ufunc, x, axis, dtype, out)
    found = _in_turn(ufunc, x, axis, dtype)
    return into(out, stack(found, axis) if found else x.copy())


def combine_at(ufunc: np.ufunc, target: Any, places: Any, values: Any) -> None:
    """Combines each of a vector of values into that place of the vector `target`."""
    module, combine = library("runs"), function_for(ufunc.__name__, target.dtype)
    keys, order = sort(converted(places, np.int32), return_indices=True)
    values = values.take(order)
    module.seed(target, keys, values, combine)
    narrow = 1
    while narrow < keys.size:
        wide = min(narrow * _PIECES, _WIDEST) if _is_associative(ufunc) else _WIDEST
        module.merge(keys, values, narrow, wide, combine)
        narrow = wide
    module.store(target, keys, values)


@in_place
def _at(a: Any, ufunc: np.ufunc, indices: Any, b: Any) -> None:
    if (b is None) != (ufunc.nin == 1):
        raise ArgumentError(
            f"`{ufunc.__name__}.at` takes {ufunc.nin - 1} operands after the indices"
        )
    places = arange(a.size, dtype=np.int32).reshape(a.shape)[indices]
    if b is None:
        visits = zeros(a.size, np.int32)
        _at(visits, np.add, places, 1)
        for turn in range(int(visits.max(initial=0))):
            a[...] = where(visits.reshape(a.shape) > turn, apply(ufunc, a), a)
        return
    work = apply(ufunc, zeros(0, a.dtype), full(0, 0, put(b).dtype) if np.ndim(b) else b).dtype
    if a.dtype.kind in "bui" and work.kind not in "bui":
        raise ArgumentError(
            f"`{ufunc.__name__}` gives {work}, which an array of {a.dtype} cannot take"
        )
    # numpy adds the negated values exactly as it subtracts them, and a sum can be shared out.
    is_sum = ufunc is np.subtract and work.kind != "b"
    values = full(places.shape, b, np.result_type(work, a.dtype)).reshape(-1)
    flat = a.reshape(-1)
    combine_at(np.add if is_sum else ufunc, flat, places.reshape(-1), -values if is_sum else values)
    if not flat._shares_memory(a):
        a[...] = flat.reshape(a.shape)


def at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None, /) -> None:
    """Updates `a[indices]` in place, once for each time that an element is named."""
    _at(a, ufunc, indices, b)


@unplanned
def reduceat(
    ufunc: np.ufunc, array: Any, indices: Any, axis: int = 0, dtype: Any = None, out: Any = None
) -> Any:
    """Combines the elements from each index up to the next. It waits for the device."""
    x = moveaxis(put(array), axis, 0)
    x = converted(x, reductions.reduced_dtype(ufunc, x.dtype, dtype, out))
    starts = library("indexing").inside(asarray(indices, np.intp), len(x))
    result = x.take(starts, 0)
    more = (concatenate([starts, full(1, len(x))])[1:] - starts - 1).clip(0)
    owners = repeat(arange(starts.size), more)
    sources = arange(owners.size) + (starts + 1 + more - more.cumsum()).take(owners)
    _at(result, ufunc, owners, x.take(sources, 0))
    return into(out, moveaxis(result, 0, axis))


def attach() -> None:
    """Gives each function of `ufuncs` these methods."""
    for name in ufuncs.NAMES:
        ufunc = getattr(np, name)
        for method in (outer, reduce, accumulate, reduceat, at) if ufunc.nin == 2 else (at,):
            setattr(getattr(ufuncs, name), method.__name__, partial(method, ufunc))
