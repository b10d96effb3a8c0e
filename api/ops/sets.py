"""Distinct values and sets of them, found by sorting. Most wait for the device, to learn a size."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from lanewise.array.device_array import time_of
from lanewise.base.errors import ArgumentError
from lanewise.ops import ufuncs
from lanewise.ops.common import axis_of, library
from lanewise.ops.composing import common_dtype, composed, integer, is_exact, put, unplanned
from lanewise.ops.creation import empty, full, ones, zeros
from lanewise.ops.elementwise import converted
from lanewise.ops.joining import concatenate, stack
from lanewise.ops.masks import flatnonzero
from lanewise.ops.ranges import arange
from lanewise.ops.selecting import take_along_axis
from lanewise.ops.sorting import argsort, sort
from lanewise.ops.views import moveaxis

__all__ = [
    *("argpartition", "intersect1d", "isin", "lexsort", "partition", "setdiff1d", "setxor1d"),
    *("union1d", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values"),
]
# With fewer, waiting to learn their range costs more than sorting them whole.
_FEWEST_NARROWED = 1 << 20


class UniqueAll(NamedTuple):
    """What `unique_all` gives."""

    values: Any
    indices: Any
    inverse_indices: Any
    counts: Any


class UniqueCounts(NamedTuple):
    """What `unique_counts` gives."""

    values: Any
    counts: Any


class UniqueInverse(NamedTuple):
    """What `unique_inverse` gives."""

    values: Any
    inverse_indices: Any


@composed
def lexsort(keys: Any, axis: int = -1) -> Any:
    """The indices that sort by the last key, then by the one before it, and so on."""
    columns = list(map(put, keys))
    if len({x.shape for x in columns}) != 1:
        raise ArgumentError("`lexsort` takes at least one key, and keys of one shape")
    columns = [part for x in columns for part in ((x.imag, x.real) if x.dtype.kind == "c" else [x])]
    order = argsort(columns[0], axis)
    for key in columns[1:]:
        order = take_along_axis(order, argsort(take_along_axis(key, order, axis), axis), axis)
    return order


def _check_kth(a: Any, kth: Any, axis: int | None) -> None:
    size = a.size if axis is None else a.shape[axis_of(axis, a.ndim)]
    for k in np.asarray(kth, object).reshape(-1):
        if not -size <= integer(k, "`kth`") < size:
            raise ArgumentError(f"`kth` is {k}, and the axis has {size} elements")


@composed
def partition(a: Any, kth: Any, axis: int | None = -1) -> Any:
    """A copy with element `kth` in its sorted place. So is every other, since this sorts."""
    _check_kth(x := put(a), kth, axis)
    return sort(x, axis)


@composed
def argpartition(a: Any, kth: Any, axis: int | None = -1) -> Any:
    """The indices that `partition` the array."""
    _check_kth(x := put(a), kth, axis)
    return argsort(x, axis)


def _runs(items: Any, tracks: bool, equal_nan: bool) -> tuple[Any, Any, Any]:
    """Sorts along the first axis. Also gives the order, and whether each item starts a run."""
    count, width = len(items), prod(items.shape[1:])
    if items.ndim > 1:
        order = lexsort(items.reshape(count, width).mT[::-1]) if width else arange(count)
        ordered = items.take(order, 0)
    elif items.dtype.kind == "c":
        order = lexsort([items, ufuncs.isnan(items)])
        ordered = items.take(order)
    else:
        ordered, order = sort(items, return_indices=True) if tracks else (sort(items), None)
    differs = ordered[1:] != ordered[:-1]
    if items.ndim > 1:
        differs = differs.any(tuple(range(1, items.ndim)))
    elif equal_nan and not is_exact(items.dtype):
        differs &= ~ufuncs.isnan(ordered[:-1])
    return ordered, order, concatenate([ones(min(count, 1), bool), differs])


def _run_numbers(order: Any, starts: Any) -> Any:
    """The run that each item was sorted into."""
    numbers = empty(order.shape, np.intp)
    numbers[order] = starts.cumsum() - 1
    return numbers


def _narrowed(x: Any) -> tuple[Any, Any] | None:
    """Many 64-bit integers that lie close together, as offsets that sort in fewer passes."""
    if x.size < _FEWEST_NARROWED or x.dtype not in (np.int64, np.uint64) or time_of(x) is not None:
        return None
    least, most = stack([x.min(), x.max()]).numpy()
    narrow = np.min_scalar_type(int(most) - int(least))
    return (converted(x - least, narrow), least) if narrow.itemsize < 8 else None


@unplanned
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct elements, or slices along an axis, in order."""
    x = put(ar)
    if axis is None and (narrow := _narrowed(x)):
        offsets, least = narrow
        given = unique(offsets, return_index, return_inverse, return_counts)
        values, *others = given if isinstance(given, tuple) else [given]
        values = converted(values, x.dtype) + least
        return (values, *others) if others else values
    items = x.reshape(-1) if axis is None else moveaxis(x, axis, 0)
    ordered, order, starts = _runs(items, return_index or return_inverse, equal_nan)
    firsts = flatnonzero(starts)
    values = ordered.take(firsts, 0)
    found = [values if axis is None else moveaxis(values, 0, axis)]
    if return_index:
        found.append(order.take(firsts))
    if return_inverse:
        found.append(_run_numbers(order, starts).reshape(x.shape if axis is None else -1))
    if return_counts:
        found.append(concatenate([firsts, full(1, len(items))])[1:] - firsts)
    return tuple(found) if len(found) > 1 else found[0]


def unique_all(x: Any, /) -> UniqueAll:
    """The distinct values, their first indices, each element's value, and their counts."""
    return UniqueAll(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: Any, /) -> UniqueCounts:
    """The distinct values, and how often each occurs."""
    return UniqueCounts(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: Any, /) -> UniqueInverse:
    """The distinct values, and for each element, which of them it is."""
    return UniqueInverse(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: Any, /) -> Any:
    """The distinct values. No NaN equals another."""
    return unique(x, equal_nan=False)


@composed
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False
) -> Any:
    """Whether each element is among `test_elements`."""
    x, table = put(element), put(test_elements).reshape(-1)
    values, dtype = x.reshape(-1), common_dtype(x, table)
    if dtype.kind == "c" or (is_exact(x.dtype) and is_exact(table.dtype) and not is_exact(dtype)):
        values, table = _as_run_numbers(values, table)
        dtype = table.dtype
    found = zeros(x.size, bool)
    if table.size:
        found = library("searching").contains(sort(converted(table, dtype)), values)
    return (~found if invert else found).reshape(x.shape)


def _as_run_numbers(a: Any, b: Any) -> tuple[Any, Any]:
    """Integers that are equal where the elements are, for those that no ordered dtype holds."""
    both = concatenate([a, b])
    if both.dtype.kind != "c":  # uint64 beside a signed type: its bits and its sign tell each
        bits, signs = concatenate([a, b], dtype="u8", casting="unsafe"), concatenate([a < 0, b < 0])
        both = concatenate([bits[:, None], signs[:, None]], 1)
    numbers = _run_numbers(*_runs(both, True, False)[1:])
    return numbers[: a.size], numbers[a.size :]


@unplanned
def union1d(ar1: Any, ar2: Any) -> Any:
    """The distinct values that are in either array."""
    return unique(concatenate([put(ar1), put(ar2)], None))


@unplanned
def intersect1d(
    ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """The distinct values that are in both arrays, and if asked, their first index in each."""
    (a, in_a), (b, in_b) = unique(put(ar1), True), unique(put(ar2), True)
    shared = isin(a, b)
    values = converted(a[shared], common_dtype(a, b))
    return (values, in_a[shared], in_b[isin(b, a)]) if return_indices else values


@unplanned
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    """The distinct values of `ar1` that are not in `ar2`."""
    values = put(ar1).reshape(-1) if assume_unique else unique(put(ar1))
    return values[isin(values, ar2, invert=True)]


@unplanned
def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    """The distinct values that are in just one of the arrays."""
    values, counts = unique_counts(concatenate([unique(put(ar1)), unique(put(ar2))]))
    return values[counts == 1]
