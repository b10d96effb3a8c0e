"""Reductions that pass over NaN."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from lanewise.ops import folds, reductions, statistics, totals, ufuncs
from lanewise.ops.common import accumulator, library
from lanewise.ops.composing import composed, into, is_exact, put
from lanewise.ops.elementwise import where
from lanewise.ops.scans import cumsum
from lanewise.ops.trees import adding, folded

__all__ = [
    *("nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmin"),
    *("nanprod", "nanstd", "nansum", "nanvar"),
]


def _named(variant: Callable[..., Any], plain: Callable[..., Any]) -> Callable[..., Any]:
    variant.__name__ = variant.__qualname__ = f"nan{plain.__name__}"
    variant.__doc__ = f"`{plain.__name__}` of the elements that are not NaN."
    return composed(variant)


def _filled(x: Any, value: float) -> Any:
    return x if is_exact(x.dtype) else where(ufuncs.isnan(x), value, x)


def _by_filling(plain: Callable[..., Any], neutral: int) -> Callable[..., Any]:
    def variant(a: Any, *args: Any, **keywords: Any) -> Any:
        return plain(_filled(put(a), neutral), *args, **keywords)

    return _named(variant, plain)


def _by_masking(plain: Callable[..., Any]) -> Callable[..., Any]:
    def variant(a: Any, *args: Any, where: Any = True, **keywords: Any) -> Any:
        x = put(a)
        if not is_exact(x.dtype):
            where = x == x if where is True else (x == x) & where
        return plain(x, *args, where=where, **keywords)

    return _named(variant, plain)


@composed
def nanmean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    """`mean` of the elements that are not NaN."""
    x = put(a)
    if where is not True or dtype is not None or x.dtype.kind != "f" or not x.size:
        return _masked_mean(x, axis, dtype, out, keepdims, where=where)
    reduction, work = reductions.Reduction(x, axis, out, keepdims), accumulator(x.dtype)
    pairs = adding(np.result_type(work, np.complex64))
    fold = replace(pairs, lift="counted_unless_nan", finish=f"{pairs.dtype}_averaged", result=work)
    return reduction.give(folded(reduction.x, fold), x.dtype)


def _extreme(plain: Callable[..., Any], ufunc: np.ufunc) -> Callable[..., Any]:
    def variant(
        a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None
    ) -> Any:
        return folds.reduce(ufunc, put(a), axis, None, out, keepdims, initial)

    return _named(variant, plain)


def _position(plain: Callable[..., Any], worst: float) -> Callable[..., Any]:
    def variant(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
        x = put(a)
        index = plain(_filled(x, worst), axis, keepdims=keepdims)
        has_number = reductions.any(x == x, axis, keepdims=keepdims)
        return into(out, library("pointwise").index_of_number(index, has_number))

    return _named(variant, plain)


nansum, nancumsum = _by_filling(reductions.sum, 0), _by_filling(cumsum, 0)
nanprod, nancumprod = _by_filling(totals.prod, 1), _by_filling(totals.cumprod, 1)
_masked_mean = _by_masking(statistics.mean)
nanvar, nanstd = _by_masking(statistics.var), _by_masking(statistics.std)
nanmin, nanmax = _extreme(reductions.min, np.fmin), _extreme(reductions.max, np.fmax)
nanargmin, nanargmax = _position(reductions.argmin, np.inf), _position(reductions.argmax, -np.inf)
