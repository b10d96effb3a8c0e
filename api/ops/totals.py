"""Products, running totals and ranges of values."""

from typing import Any

import numpy as np

from lanewise.base.errors import ArgumentError
from lanewise.ops import folds, reductions, ufuncs
from lanewise.ops.common import axis_of
from lanewise.ops.composing import composed, into, put, with_size
from lanewise.ops.creation import full
from lanewise.ops.joining import concatenate
from lanewise.ops.scans import cumsum

__all__ = ["amax", "amin", "cumprod", "cumulative_prod", "cumulative_sum", "prod", "ptp"]
amax, amin = reductions.max, reductions.min


@composed
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The product. Integers are multiplied in 64 bits, and f16 and bf16 in f32."""
    factors = reductions.masked(put(a), where, 1)
    return folds.reduce(np.multiply, factors, axis, dtype, out, keepdims, initial)


def cumprod(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
    """The running product."""
    return folds.scan(np.multiply, a, axis, dtype, out)


def _running(function: Any, first: int | None, a: Any, axis: Any, dtype: Any, out: Any) -> Any:
    x = put(a)
    if axis is None and x.ndim > 1:
        raise ArgumentError(f"an array with {x.ndim} axes needs an `axis`")
    if first is None:
        return function(x, axis, dtype, out)
    totals = function(x, axis, dtype)
    axis = axis_of(axis or 0, totals.ndim)
    start = full(with_size(totals.shape, axis, 1), first, totals.dtype)
    return into(out, concatenate([start, totals], axis), any_cast=True)


@composed
def cumulative_sum(
    x: Any,
    /,
    *,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> Any:
    """The running sum, which may start with the sum of no elements."""
    return _running(cumsum, 0 if include_initial else None, x, axis, dtype, out)


@composed
def cumulative_prod(
    x: Any,
    /,
    *,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> Any:
    """The running product, which may start with the product of no elements."""
    return _running(cumprod, 1 if include_initial else None, x, axis, dtype, out)


@composed
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    """The greatest element less the least."""
    x = put(a)
    return ufuncs.subtract(amax(x, axis, None, keepdims), amin(x, axis, None, keepdims), out=out)
