"""Means, variances and covariances."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from lanewise.array.recorder import recorded
from lanewise.base.errors import ArgumentError
from lanewise.ops import ufuncs
from lanewise.ops.common import accumulator, axes_of, dtype_of, library, reduced_axes
from lanewise.ops.composing import common_dtype, composed, inexact, into, is_exact, put, real_dtype
from lanewise.ops.creation import full
from lanewise.ops.elementwise import converted
from lanewise.ops.joining import atleast_2d, concatenate
from lanewise.ops.pointwise import clip, from_parts
from lanewise.ops.reductions import Reduction, masked, sum
from lanewise.ops.transposing import transposed
from lanewise.ops.trees import adding, averaging, folded
from lanewise.ops.views import broadcast_to, diagonal, squeeze

__all__ = ["average", "corrcoef", "cov", "mean", "std", "var"]


def _count(x: Any, axis: Any, keepdims: bool, where: Any, dtype: np.dtype[Any]) -> Any:
    """How many elements each result is of."""
    if where is True:
        return prod(x.shape[k] for k in reduced_axes(axis, x.ndim))
    flags = broadcast_to(put(where), x.shape)
    return converted(sum(flags, axis, keepdims=keepdims), real_dtype(dtype))


def _dtypes(x: Any, dtype: Any) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """That of a mean, and that of the sum that it comes from."""
    result = inexact(x.dtype) if dtype is None else dtype_of(dtype)
    return result, accumulator(inexact(result))


@composed
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    """The arithmetic mean. That of integers is a float64."""
    x = put(a)
    result, work = _dtypes(x, dtype)
    if where is not True or not x.size or not x.dtype.kind == result.kind == "f":
        return sum_over_count(x, axis, dtype, out, keepdims, where=where)
    reduction = Reduction(x, axis, out, keepdims)
    fold = replace(averaging(work, reduction.x.shape[1]), result=result)
    return reduction.give(folded(reduction.x, fold), result)


def sum_over_count(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    """`mean` in two steps, which serves every case and has a derivative."""
    x = put(a)
    result, work = _dtypes(x, dtype)
    total = sum(x, axis, work, None, keepdims, where=where)
    return into(out, converted(total / _count(x, axis, keepdims, where, work), result), True)


def _squared_deviations(x: Any, axis: Any, keepdims: bool, work: Any, where: Any) -> Any:
    """Their sum. The mean is found first, so nothing cancels."""
    if x.dtype.kind == "c":
        real, imaginary = (
            _squared_deviations(part, axis, keepdims, work, where) for part in (x.real, x.imag)
        )
        return real + imaginary
    if where is not True:
        deviations = masked(x - mean(x, axis, work, None, True, where=where), where, 0)
        return sum(deviations * deviations, axis, work, None, keepdims)
    return _about_the_mean(x, axis, keepdims, work)


@recorded
def _about_the_mean(x: Any, axis: Any, keepdims: bool, work: Any) -> Any:
    reduction = Reduction(x, axis, None, keepdims)
    centre = folded(reduction.x, averaging(work, reduction.x.shape[1]))
    squares = replace(adding(work), lift="squared_deviation", other=centre)
    return reduction.give(folded(reduction.x, squares), work)


def _variance(
    a: Any, axis: Any, dtype: Any, ddof: Any, keepdims: bool, where: Any, correction: Any
) -> tuple[Any, np.dtype[Any]]:
    """The variance, and the dtype to give it in."""
    if correction is not None and ddof:
        raise ArgumentError("`ddof` and `correction` mean the same; give one")
    x = put(a)
    result, work = map(real_dtype, _dtypes(x, dtype))
    freedom = _count(x, axis, keepdims, where, work) - float(correction or ddof)
    freedom = max(freedom, 0.0) if where is True else ufuncs.maximum(freedom, 0)
    return _squared_deviations(x, axis, keepdims, work, where) / freedom, result


@composed
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: Any = None,
) -> Any:
    """The variance: the sum of squared deviations, over the count less `ddof`."""
    variance, to = _variance(a, axis, dtype, ddof, keepdims, where, correction)
    return into(out, converted(variance, to), True)


@composed
def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: Any = None,
) -> Any:
    """The standard deviation, which is the root of `var`."""
    variance, to = _variance(a, axis, dtype, ddof, keepdims, where, correction)
    return into(out, converted(ufuncs.sqrt(variance), to), True)


@composed
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    """The weighted mean. With `returned`, also the sum of the weights."""
    x = put(a)
    if weights is None:
        result = mean(x, axis, keepdims=keepdims)
        total = _count(x, axis, keepdims, True, result.dtype)
    else:
        w = _spread_weights(put(weights), x.shape, axis)
        dtype = common_dtype(x, w, *[np.float64(0)] * is_exact(x.dtype))
        total = library("pointwise").nonzero_weight(sum(w, axis, dtype, None, keepdims))
        result = sum(ufuncs.multiply(x, w, dtype=dtype), axis, keepdims=keepdims) / total
    return (result, full(result.shape, total, result.dtype)) if returned else result


def _spread_weights(w: Any, shape: tuple[int, ...], axis: Any) -> Any:
    if w.shape == shape:
        return w
    axes = axes_of(axis, len(shape))
    if axis is None or w.shape != tuple(shape[k] for k in axes):
        raise ArgumentError(f"weights of shape {w.shape} suit neither {shape} nor its `axis`")
    in_order = transposed(w, sorted(range(w.ndim), key=axes.__getitem__))
    return in_order.reshape([n if k in axes else 1 for k, n in enumerate(shape)])


def _variables(value: Any, rowvar: bool) -> Any:
    """A matrix with a row for each variable."""
    x = put(value)
    if x.ndim > 2:
        raise ArgumentError(f"observations must be a vector or a matrix, not the shape {x.shape}")
    return x.mT if x.ndim == 2 and not rowvar else atleast_2d(x)


@composed
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    """The covariance matrix of variables, which are rows unless `rowvar` is false."""
    parts = [_variables(each, rowvar) for each in (m, y) if each is not None]
    to = common_dtype(*parts, np.float64(0)) if dtype is None else dtype_of(dtype)
    x = converted(parts[0] if y is None else concatenate(parts), to)
    lost = int(not bias) if ddof is None else ddof
    given = [converted(put(w), real_dtype(to)) for w in (fweights, aweights) if w is not None]
    if any(w.shape != x.shape[1:] for w in given):
        raise ArgumentError(f"there must be a weight for each of the {x.shape[1]} observations")
    if not given:
        centred = weighted = x - mean(x, 1, keepdims=True)
        freedom = max(x.shape[1] - lost, 0)
    else:
        w = library("pointwise").weight(given[0])
        w = w * library("pointwise").weight(given[1]) if given[1:] else w
        centred, total = x - average(x, 1, w, keepdims=True), sum(w)
        weighted = centred * w
        each = 1 if aweights is None else sum(w * given[-1]) / total
        freedom = ufuncs.maximum(total - lost * each, 0)
    other = weighted.conj() if to.kind == "c" else weighted
    return squeeze((centred @ other.mT) / freedom)


@composed
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    """The matrix of Pearson's correlation coefficients."""
    c = cov(put(x), y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviations = ufuncs.sqrt(diagonal(c).real)
    c = c / deviations[:, None] / deviations
    if c.dtype.kind == "c":
        return from_parts(clip(c.real, -1, 1), clip(c.imag, -1, 1))
    return clip(c, -1, 1)
