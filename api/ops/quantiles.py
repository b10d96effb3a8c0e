"""Medians, quantiles and percentiles, which are read from a sorted copy."""

from math import prod
from typing import Any

import numpy as np

from lanewise.array.device_array import Array
from lanewise.base.errors import ArgumentError
from lanewise.ops.common import accumulator, as_array, library, reduced_axes, type_name
from lanewise.ops.composing import check_choice, composed, inexact, into, is_exact, is_weak, put
from lanewise.ops.creation import asarray, full
from lanewise.ops.elementwise import converted
from lanewise.ops.sorting import sort
from lanewise.ops.transposing import transposed

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]
_PICKING = ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")
_INTERPOLATING = (
    *("linear", "midpoint", "averaged_inverted_cdf", "interpolated_inverted_cdf", "hazen"),
    *("weibull", "median_unbiased", "normal_unbiased"),
)


def _read(
    x: Any, shares: Any, axis: Any, keepdims: bool, how: tuple[str, str, bool], dtype: Any
) -> Any:
    """`how` names the method and the blend of `quantiles.lw`, and says whether to skip NaN."""
    module, axes, (method, blend, skips_nan) = library("quantiles"), reduced_axes(axis, x.ndim), how
    kept = [k for k in range(x.ndim) if k not in axes]
    sizes = [1 if k in axes else n for k, n in enumerate(x.shape) if keepdims or k in kept]
    if not (n := prod(x.shape[k] for k in axes)):
        return full((*shares.shape, *sizes), np.nan, inexact(dtype))
    ordered = sort(transposed(x, kept + axes).reshape(prod(sizes), n))
    steps = {"method": module[method], "blend": module[blend], "skips_nan": int(skips_nan)}
    found = module.quantiles(
        ordered, shares.reshape(-1), **steps, Result=type_name(accumulator(dtype))
    )
    return converted(found, dtype).reshape((*shares.shape, *sizes))


def _median(a: Any, axis: Any, keepdims: bool, skips_nan: bool) -> Any:
    x = put(a)
    return _read(
        x, full((), 0.5), axis, keepdims, ("linear", "averaged", skips_nan), inexact(x.dtype)
    )


@composed
def median(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Any:
    """The middle element in order, or the mean of the middle two."""
    return into(out, _median(a, axis, keepdims, skips_nan=False))


@composed
def nanmedian(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Any:
    """`median` of the elements that are not NaN."""
    return into(out, _median(a, axis, keepdims, skips_nan=True))


def _quantile_function(name: str, whole: int, skips_nan: bool) -> Any:
    def function(
        a: Any,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Any:
        check_choice(method, (*_INTERPOLATING, *_PICKING), "`method`")
        x, given = put(a), as_array(q, "`q`")
        if not isinstance(given, Array) and not ((given >= 0) & (given <= whole)).all():
            raise ArgumentError(f"`q` of `{name}` must be from 0 to {whole}, not {q!r:.60}")
        dtype = inexact(x.dtype if is_weak(q) else np.result_type(x.dtype, inexact(given.dtype)))
        # The quantiles 0 and 1, given as integers, are elements too.
        picks = method in _PICKING or (method == "linear" and whole == 1 and is_exact(given.dtype))
        blend, dtype = ("picked", x.dtype) if picks else ("interpolated", dtype)
        shares = asarray(given.astype(float) / whole)
        return into(out, _read(x, shares, axis, keepdims, (method, blend, skips_nan), dtype))

    function.__name__ = function.__qualname__ = name
    among = "the elements that are not NaN" if skips_nan else "the elements"
    function.__doc__ = f"The values below which `q` in {whole} of {among} lie."
    return composed(function)


quantile = _quantile_function("quantile", 1, skips_nan=False)
percentile = _quantile_function("percentile", 100, skips_nan=False)
nanquantile = _quantile_function("nanquantile", 1, skips_nan=True)
nanpercentile = _quantile_function("nanpercentile", 100, skips_nan=True)
