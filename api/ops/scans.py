"""Running totals."""

from dataclasses import replace
from typing import Any

import numpy as np

from lanewise.array import views
from lanewise.array.device_array import Array
from lanewise.calls.plans import replayed
from lanewise.ops.common import Location, around, axis_of, library, like
from lanewise.ops.reductions import reduced_dtype, rounded_for
from lanewise.ops.times import in_unit_of_a
from lanewise.ops.trees import COLUMN_RUN, LANES, Fold, adding, blocks_in_order, by_rows

_RUN_BYTES, _RUNS = 16, 5


def scanned(x: Array, fold: Fold, dtype: np.dtype[Any]) -> Array:
    """Along the middle axis of three."""
    fold = replace(fold, from_zero=False)  # unlike a sum, a running sum starts from an element
    module, (outer, n, inner), out = library("reductions"), x.shape, like(x, x.shape, dtype)
    run = min(_RUN_BYTES // max(x.dtype.itemsize, dtype.itemsize), 8)
    run, runs = run if n % run == 0 else 1, _RUNS
    if not x.size:
        return out
    if n <= (LANES * run * runs if by_rows(x) else COLUMN_RUN):
        so_far = like(x, (outer, 1, inner), fold.dtype)
    else:
        so_far = scanned(blocks_in_order(x, fold, run, runs), fold, fold.dtype)
    if by_rows(x):
        module.scan_rows(
            *(each.reshape(outer, -1) for each in (x, so_far, out)), fold.combine, run, runs
        )
    else:
        module.scan_columns(x, so_far, out, fold.combine)
    return out


def along(array: Array, axis: Any, fold: Fold, dtype: np.dtype[Any]) -> Array:
    array = views.merged(array, (array.size,)) if axis is None or not array.ndim else array
    arranged = views.merged(
        array, around(array.shape, axis_of(0 if axis is None else axis, array.ndim))
    )
    return scanned(arranged, fold, dtype).reshape(array.shape)


@replayed
@in_unit_of_a
def cumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
    """The running sum. Integers are added in 64 bits, and f16 and bf16 in f32."""
    location = Location(a, out)
    array = location.put(a, allows_nat=False)
    result = reduced_dtype(np.add, array.dtype, dtype, out)
    totals = along(rounded_for(array, result), axis, adding(result), result)
    return location.give(totals, out, any_cast=True)
