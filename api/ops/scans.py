"""Running totals."""

from typing import Any

import numpy as np

import lanewise as lw
from lanewise.ops.common import Site, around, axis_of, library, like
from lanewise.ops.reductions import (
    COLUMN_RUN,
    LANES,
    Fold,
    adding,
    by_rows,
    own_fold,
    partial_results,
    sum_type,
)
from lanewise.recorder import recorded
from lanewise.replay import replayed

_RUN_BYTES, _RUNS = 16, 5


def scanned(x: lw.Array, fold: Fold, dtype: np.dtype[Any]) -> lw.Array:
    """Along the middle axis of three."""
    module, (outer, n, inner), out = library("reductions"), x.shape, like(x, x.shape, dtype)
    run = min(_RUN_BYTES // max(x.dtype.itemsize, dtype.itemsize), 8)
    run, runs = run if n % run == 0 else 1, _RUNS
    if not x.size:
        return out
    if n <= (LANES * run * runs if by_rows(x) else COLUMN_RUN):
        so_far = like(x, (outer, 1, inner), fold.dtype)
    else:
        so_far = scanned(partial_results(x, fold, (run, runs)), fold, fold.dtype)
    if by_rows(x):
        module.scan_rows(
            *(each.reshape(outer, -1) for each in (x, so_far, out)), fold.combine, run, runs
        )
    else:
        module.scan_columns(x, so_far, out, fold.combine)
    return out


def _along(array: lw.Array, axis: Any, fold: Fold, dtype: np.dtype[Any]) -> lw.Array:
    array = array.reshape(-1) if axis is None or not array.ndim else array
    arranged = array.reshape(around(array.shape, axis_of(axis or 0, array.ndim)))
    return scanned(arranged, fold, dtype).reshape(array.shape)


@replayed
def cumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
    """The running sum. Integers are added in 64 bits, and f16 and bf16 in f32."""
    site = Site(a, out)
    array = site.put(a)
    result = sum_type(array.dtype, dtype, out)
    return site.give(_along(array, axis, adding(result), result), out)


@recorded
def scan(function: Any, a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
    """Each element combined with all before it, by an associative Lanewise function."""
    site = Site(a, out)
    array = site.put(a)
    fold = own_fold(function, array.dtype, dtype)
    return site.give(_along(array, axis, fold, fold.dtype), out)
