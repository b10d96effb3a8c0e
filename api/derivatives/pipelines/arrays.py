"""The derivatives of the functions that `lanewise.ops` is composed from, but for linear algebra.

In each rule `g` is the gradient of the result, and `c` is the call.
"""

from typing import Any

import numpy as np

from lanewise import ops
from lanewise.array import views
from lanewise.array.device_array import Array
from lanewise.autotuning import Tuned
from lanewise.base.errors import ArgumentError
from lanewise.derivatives.pipelines.rules import Call, conjugate, definition, flat, rule
from lanewise.derivatives.pipelines.slopes import float_fields
from lanewise.ops import (
    folds,
    indexing,
    items,
    missing_values,
    sliding,
    statistics,
    transposing,
    ufunc_methods,
)
from lanewise.ops.common import Location, axis_of, library, reduced_axes, type_name
from lanewise.ops.composing import along, check_choice, composed, flat_if_no_axis, into, put
from lanewise.ops.elementwise import converted
from lanewise.ops.fft import transforms
from lanewise.ops.reductions import masked

flat(ops.argmin, ops.argmax, ops.argsort, ops.lexsort, ops.searchsorted, ops.digitize, ops.isin)
flat(ops.any, ops.all, ops.count_nonzero, ops.nonzero, ops.flatnonzero, Tuned.choice)


@rule(Array.copy, of="self")
def _copy(g: Any, c: Call) -> Any:
    return g


@rule(transposing.transposed, of="array")
def _transposed(g: Any, c: Call) -> Any:
    return views.permuted(g, np.argsort(np.array(c.axes, int) % max(g.ndim, 1)).tolist())


# Reductions


def _with_kept_axes(result: Any, source: Any, axis: Any) -> Any:
    axes = reduced_axes(axis, source.ndim)
    return result.reshape([1 if k in axes else size for k, size in enumerate(source.shape)])


@rule(ops.sum, of="a initial")
def _sum(g: Any, c: Call) -> Any:
    return masked(ops.broadcast_to(_with_kept_axes(g, c.a, c.axis), c.a.shape), c.where, 0), g


@rule(ops.min, ops.max, of="a", needs="a result")
def _extreme(g: Any, c: Call) -> Any:
    """The elements that tie get equal shares."""
    wins = masked((c.a == _with_kept_axes(c.result, c.a, c.axis)) | ops.isnan(c.a), c.where, False)
    count = ops.sum(wins, c.axis, "f8" if g.dtype == np.float64 else "f4", keepdims=True)
    return ops.where(wins, _with_kept_axes(g, c.a, c.axis) / count, 0)


@definition(ops.norm)
def _norm_of_magnitudes(
    x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, *, out: Any = None
) -> Any:
    if ord not in (1, np.inf) or len(reduced_axes(axis, put(x).ndim)) != 1 or not put(x).size:
        return NotImplemented
    return (ops.sum if ord == 1 else ops.max)(abs(put(x)), axis, out=out, keepdims=keepdims)


@rule(ops.norm, of="x", needs="x result")
def _norm(g: Any, c: Call) -> Any:
    length = _with_kept_axes(ops.where(c.result == 0, 1, c.result), c.x, c.axis)
    return c.x / length * _with_kept_axes(g, c.x, c.axis)


@rule(statistics._about_the_mean, of="x", needs="x")
def _squared_deviations(g: Any, c: Call) -> Any:
    centre = ops.mean(c.x, c.axis, c.work, keepdims=True)
    return (c.x - centre) * (2 * _with_kept_axes(g, c.x, c.axis))


definition(ops.mean)(statistics.sum_over_count)
definition(ops.nanmean)(missing_values._masked_mean)


@rule(ops.cumsum, of="a")
def _cumsum(g: Any, c: Call) -> Any:
    axis = 0 if c.axis is None or not c.a.ndim else c.axis
    return ops.flip(ops.cumsum(ops.flip(g, axis), axis), axis).reshape(c.a.shape)


class _Folding:
    """`reduce` and `scan` as levels of element-wise calls. No rule divides, so zeros are safe."""

    def __init__(self, function: Any, a: Any, dtype: Any, out: Any) -> None:
        array, self._fold, self.dtype = folds._prepared(
            Location(a), folds._combiner(function), a, dtype, out
        )
        self.x: Any = converted(array, self._fold.dtype)
        if self._fold.from_zero:
            self.x = self.combined(self._fold.dtype.type(0), self.x)

    def combined(self, a: Any, b: Any) -> Any:
        types = dict.fromkeys(("Left", "Right", "Result"), type_name(self._fold.dtype))
        return library("elementwise").binary(a, b, self._fold.combine, **types)

    def total(self, x: Any) -> Any:
        """Along the first axis, which remains."""
        if len(x) == 1:
            return x.copy()
        pairs = self.total(self.combined(x[:-1:2], x[1::2]))
        return self.combined(pairs, x[-1:]) if len(x) % 2 else pairs

    def running(self, x: Any) -> Any:
        if len(x) < 2:
            return x.copy()
        odd, found = self.running(self.combined(x[:-1:2], x[1::2])), ops.empty_like(x)
        found[:1], found[1::2] = x[:1], odd
        found[2::2] = self.combined(odd[: (len(x) - 1) // 2], x[2::2])
        return found


@definition(ops.reduce)
def _reduce(
    function: Any,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
) -> Any:
    if isinstance(initial, Array):
        initial = initial.item()  # which is refused if it has a derivative
    folding = _Folding(function, a, dtype, out)
    x, axes = folding.x, reduced_axes(axis, folding.x.ndim)
    if not x.size:
        empty = np.empty(x.shape, x.dtype)
        return ops.reduce(function, ops.asarray(empty), axis, dtype, out, keepdims, initial)
    kept = [size for k, size in enumerate(x.shape) if k not in axes]
    total = folding.total(ops.moveaxis(x, axes, range(len(axes))).reshape(-1, *kept))
    if initial is not None:
        total = folding.combined(folds._start(initial, a, folding.dtype), total)
    total = _with_kept_axes(total, x, axis) if keepdims else total.reshape(kept)
    return into(out, converted(total, folding.dtype), True)


@definition(ops.scan)
def _scan(function: Any, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    folding = _Folding(function, a, dtype, out)
    x, axis = flat_if_no_axis(folding.x, axis if folding.x.ndim else None)
    found = ops.moveaxis(folding.running(ops.moveaxis(x, axis, 0)), 0, axis)
    return into(out, converted(found._contiguous(), folding.dtype), True)


# Indexing and sorting


@rule(items._gathered, of="array")
def _gather(g: Any, c: Call) -> Any:
    total = ops.zeros(c.array.shape, g.dtype)
    can_repeat = any(getattr(x, "ndim", 0) and x.dtype != bool for x in c.items)
    for field, part in float_fields(total, g):
        key = (*c.items, *[slice(None)] * (field.ndim - total.ndim))
        if can_repeat:
            ops.add.at(field, key, part)
        else:
            field[key] = part
    return total


@rule(items._scatter_items, of="array values", updates=True)
def _scatter(g: Any, c: Call) -> Any:
    if g.dtype.names:
        raise ArgumentError("assigning whole structs has no derivative; assign to each field")
    by_values = by_array = None
    if "values" in c.wanted:
        by_values = g[c.items]
        if any(getattr(x, "ndim", 0) and x.dtype != bool for x in c.items):
            # Where an index repeats, only the last value stays.
            turns = ops.arange(by_values.size, dtype="i4").reshape(by_values.shape)
            last = ops.empty(g.shape, "i4")
            last[c.items] = turns
            by_values = ops.where(last[c.items] == turns, by_values, 0)
    if "array" in c.wanted:
        by_array = g.copy()
        by_array[c.items] = 0
    return by_array, by_values


@definition(items._copy_into)
def _field_by_field(view: Any, values: Any) -> Any:
    if not view.dtype.names:
        return NotImplemented
    for name in view.dtype.names:
        view[name] = values[name]
    return None


@definition(ufunc_methods._at)
def _only_sums_at(a: Any, ufunc: np.ufunc, indices: Any, b: Any) -> Any:
    if ufunc not in (np.add, np.subtract):
        raise ArgumentError(
            f"`{ufunc.__name__}.at` has no derivative; use `add.at`, or if no index repeats, "
            f"`a[indices] = {ufunc.__name__}(a[indices], ...)`"
        )
    return NotImplemented


@rule(ufunc_methods._at, of="a b", updates=True)
def _add_at(g: Any, c: Call) -> Any:
    if "b" not in c.wanted:
        return g, None
    return g, g[c.indices] if c.ufunc is np.add else -g[c.indices]


@definition(ops.take)
def _take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    check_choice(mode, indexing.MODES, "`mode`")
    x, axis = flat_if_no_axis(a, axis if put(a).ndim else None)
    at = converted(indexing._integers(Location(x), indices, "the indices"), np.intp)
    if mode != "raise":
        at = library("indexing")[indexing.MODES[mode]](at, x.shape[axis])
    taken = x[along(axis, at.reshape(-1))]
    return into(out, taken.reshape(x.shape[:axis] + at.shape + x.shape[axis + 1 :]), True)


@rule(ops.bincount, of="weights")
def _bincount(g: Any, c: Call) -> Any:
    return g.take(c.x)


@definition(ops.sort)
def _sort(
    a: Any, axis: Any = -1, kind: Any = None, *, return_indices: bool = False, **options: Any
) -> Any:
    out, (x, axis) = options.pop("out", None), flat_if_no_axis(a, axis)
    order = ops.argsort(x, axis, kind, **options)
    found = into(out, _reordered(x, order, axis))
    return (found, order) if return_indices else found


@composed
def _reordered(x: Any, order: Any, axis: int) -> Any:
    return ops.take_along_axis(x, order, axis)


@rule(_reordered, of="x")
def _unsorted(g: Any, c: Call) -> Any:
    """No index repeats, so nothing has to be added up."""
    found = ops.empty(g.shape, g.dtype)
    ops.put_along_axis(found, c.order, g, c.axis)
    return found


# Signals


@rule(sliding._correlation, of="x taps", needs="x taps")
def _correlation(g: Any, c: Call) -> Any:
    n, m = c.x.size, c.taps.size
    before = {"full": m - 1, "same": m // 2, "valid": 0}[c.mode]
    by_x = by_taps = None
    if "x" in c.wanted:
        by_x = ops.convolve(g, conjugate(c.taps))[before : before + n]
    if "taps" in c.wanted:
        padded = ops.pad(c.x, (before, g.size + m - 1 - n - before))
        by_taps = conjugate(ops.correlate(padded, g))
    return by_x, by_taps


@rule(transforms._along, of="x")
def _transform(g: Any, c: Call) -> Any:
    """The adjoint of a transform is the opposite one, with the same scale."""
    axis, kind = axis_of(c.axis, g.ndim), c.kind
    given = c.x.shape[axis]
    n = g.shape[axis] if not kind.takes_real else given if c.n is None else c.n
    norm = {None: "forward", "backward": "forward", "forward": "backward"}.get(c.norm, c.norm)
    opposite = transforms._Kind(not kind.is_inverse, takes_real=kind.gives_real)
    found: Any = transforms._along(g, n, axis, norm, opposite)
    if kind.gives_real:  # these stood for their mirror images too
        found[along(axis, slice(1, (n + 1) // 2))] *= 2
    if found.shape[axis] >= given:
        return found[along(axis, slice(given))]
    return ops.pad(found, {axis: (0, given - found.shape[axis])})
