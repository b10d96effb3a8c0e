"""`take`, `compress` and `bincount`. The last two wait for the device, to learn their size."""

import operator
from typing import Any

import numpy as np

from lanewise.array import views
from lanewise.array.creation import zeros
from lanewise.array.device_array import Array
from lanewise.array.recorder import recorded
from lanewise.base.errors import ArgumentError
from lanewise.calls.plans import replayed
from lanewise.ir.types import MAX_SIZE
from lanewise.ops import reductions
from lanewise.ops.common import Location, around, as_array, axis_of, library, like, out_dtype
from lanewise.ops.elementwise import converted
from lanewise.ops.scans import cumsum
from lanewise.ops.sorting import argsort
from lanewise.ops.times import in_unit_of_a

MODES = {"raise": "from_either_end", "wrap": "wrapped", "clip": "clipped"}
_MOST_TRIPS = 1 << 15


def _integers(location: Location, value: Any, what: str) -> Array:
    array = as_array(value, what)
    array = array.astype(np.intp) if isinstance(value, list | tuple) and not array.size else array
    if array.dtype.kind not in "bui":
        raise ArgumentError(f"{what} must be integers, not {array.dtype.name}")
    return location.put(array)


@replayed
@in_unit_of_a
def take(
    a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise"
) -> Any:
    """The elements at `indices` along an axis. A bad one raises `BoundsError` at the next wait."""
    if mode not in MODES:
        raise ArgumentError(f"`mode` must be {' or '.join(map(repr, MODES))}, not {mode!r}")
    location, module = Location(a, indices, out), library("indexing")
    array, at = location.put(a), _integers(location, indices, "the indices")
    array = views.merged(array, (array.size,)) if axis is None or not array.ndim else array
    chosen = axis_of(0 if axis is None else axis, array.ndim)
    outer, n, inner = around(array.shape, chosen)
    result = like(array, (outer, at.size, inner))
    module.take(views.merged(array, (outer, n, inner)), at.reshape(-1), result, module[MODES[mode]])
    shape = array.shape[:chosen] + at.shape + array.shape[chosen + 1 :]
    return _gathered(location, result.reshape(shape), out)


def _gathered(location: Location, result: Array, out: Any) -> Any:
    """Here numpy takes an `out` that converts safely to the array's dtype."""
    to = out_dtype(out)
    return location.give(result, out, any_cast=to is not None and np.can_cast(to, result.dtype))


@recorded
@in_unit_of_a
def compress(condition: Any, a: Any, axis: int | None = None, out: Any = None) -> Any:
    """The slices along an axis for which `condition` is true."""
    location = Location(condition, a, out)
    flags = converted(location.put(condition, "the condition"), bool)
    if flags.ndim != 1:
        raise ArgumentError(f"the condition must have one axis, not the shape {flags.shape}")
    counted = cumsum(flags, dtype="i32")
    kept = like(counted, (int(counted.read(-1).sum()),))
    library("indexing").positions(flags, counted, kept)
    return _gathered(location, take(location.put(a), kept, axis), out)


@recorded
def bincount(x: Any, weights: Any = None, minlength: int = 0, *, out: Any = None) -> Any:
    """How often each integer from 0 occurs, or the sum of its weights."""
    location, module = Location(x, weights, out), library("indexing")
    values = _integers(location, x, "the values of `bincount`")
    if values.ndim != 1 or not isinstance(minlength, int | np.integer) or minlength < 0:
        raise ArgumentError("`bincount` takes an array with one axis, and a `minlength` from 0")
    extremes = (f(values).numpy() if values.size else -1 for f in (reductions.min, reductions.max))
    least, most = map(int, extremes)
    bins = max(most + 1, operator.index(minlength))
    if (values.size and least < 0) or bins > MAX_SIZE:
        raise ArgumentError(f"`bincount` counts from 0 to {MAX_SIZE:,}, not {least} to {bins - 1}")
    counts = zeros(bins, "u32", location.device)
    module.count(values, counts)
    if weights is None:
        return location.give(converted(counts, np.intp), out)

    # Devices have no exact atomic for f64, so each bin adds its own weights, in numpy's order.
    amounts = converted(location.put(weights, "the weights"), np.float64)
    if amounts.shape != values.shape:
        raise ArgumentError(f"there are {values.shape} values and {amounts.shape} weights")
    if not values.size:  # numpy ignores the weights then
        return location.give(converted(counts, np.intp), out)
    grouped, ends = take(amounts, argsort(values)), cumsum(counts, dtype="i64")
    totals = zeros(bins, amounts.dtype, location.device)
    for start in range(0, int(reductions.max(counts).numpy()), _MOST_TRIPS):
        module.sum_segments(grouped, ends, totals, start, _MOST_TRIPS)
    return location.give(totals, out)
