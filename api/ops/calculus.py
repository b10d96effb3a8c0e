"""Differences, integrals and interpolation of sampled functions."""

from typing import Any

import numpy as np

from lanewise.base.errors import ArgumentError
from lanewise.ops import ufuncs
from lanewise.ops.common import axes_of, axis_of, library
from lanewise.ops.composing import (
    along,
    common_dtype,
    composed,
    inexact,
    integer,
    is_exact,
    lying_along,
    operand,
    put,
    with_size,
)
from lanewise.ops.creation import asarray, empty, full
from lanewise.ops.elementwise import converted, where
from lanewise.ops.joining import concatenate, stack
from lanewise.ops.pointwise import from_parts
from lanewise.ops.sorting import sort

__all__ = ["diff", "ediff1d", "gradient", "interp", "trapezoid", "unwrap"]


def _cut(x: Any, axis: int, start: int | None, stop: int | None) -> Any:
    return x[along(axis, slice(start, stop))]


@composed
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    """Each element less the one before it along an axis, `n` times over."""
    x = put(a)
    if not integer(n, "`n`", least=0):
        return x.copy()
    axis = axis_of(axis, x.ndim)
    if prepend is not None or append is not None:
        parts = [put(each) for each in (prepend, x, append) if each is not None]
        x = concatenate(
            [p if p.ndim else full(with_size(x.shape, axis, 1), p) for p in parts], axis
        )
    for _ in range(n):
        later, earlier = _cut(x, axis, 1, None), _cut(x, axis, None, -1)
        x = later != earlier if x.dtype == bool else later - earlier
    return x


@composed
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    """`diff` of the flattened array, with those values before and after it."""
    steps = diff(put(ary).reshape(-1))
    parts = [put(each) for each in (to_begin, steps, to_end) if each is not None]
    return concatenate(parts, None, dtype=steps.dtype)


@composed
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    """The derivative along each axis, given its spacing or its coordinates."""
    y = put(f)
    y, axes = converted(y, inexact(y.dtype)), axes_of(axis, y.ndim)
    spacings = list(map(operand, varargs or [1.0]))
    spacings = spacings * len(axes) if len(spacings) == 1 and not np.ndim(spacings[0]) else spacings
    if len(spacings) != len(axes) or edge_order not in (1, 2):
        raise ArgumentError(
            "`gradient` takes a spacing for each axis, and an `edge_order` of 1 or 2"
        )
    found = tuple(_derivative(y, k, h, edge_order) for k, h in zip(axes, spacings, strict=True))
    return found[0] if len(found) == 1 else found


def _derivative(y: Any, axis: int, spacing: Any, edge_order: int) -> Any:
    n, result = y.shape[axis], empty(y.shape, y.dtype)
    if n <= edge_order or np.shape(spacing) not in ((), (n,)):
        raise ArgumentError(
            f"axis {axis} needs more than {edge_order} elements, and a number or {n} coordinates"
        )
    is_even = not np.ndim(spacing)
    if not is_even:
        spacing = lying_along(diff(converted(spacing, inexact(spacing.dtype))), axis, y.ndim)

    def at(start: int, stop: int | None = None) -> Any:
        return _cut(y, axis, start, start + 1 if stop is None else stop)

    def step(start: int, stop: int | None = None) -> Any:
        return (
            spacing if is_even else _cut(spacing, axis, start, start + 1 if stop is None else stop)
        )

    if is_even:
        middle = (at(2, n) - at(0, n - 2)) / (2.0 * spacing)
    else:
        a, b = step(0, n - 2), step(1, n - 1)
        middle = -b / (a * (a + b)) * at(0, n - 2) + (b - a) / (a * b) * at(1, n - 1)
        middle = middle + a / (b * (a + b)) * at(2, n)
    result[along(axis, slice(1, -1))] = middle
    for end, inward in ((0, 1), (n - 1, -1)):
        a = step(min(end, n - 2))
        if edge_order == 1:
            slope = (at(end + inward) - at(end)) / (inward * a)
        else:  # that of the parabola through the three points at this end
            b = step(min(end, n - 2) + inward)
            slope = -(2.0 * a + b) / (a * (a + b)) * at(end) + (a + b) / (a * b) * at(end + inward)
            slope = inward * (slope - a / (b * (a + b)) * at(end + 2 * inward))
        result[along(axis, slice(end, end + 1))] = slope
    return result


@composed
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    """The integral along an axis, by the trapezoidal rule."""
    values, widths = put(y), operand(dx)
    axis = axis_of(axis, values.ndim)
    if x is not None:
        at = put(x)
        widths = lying_along(diff(at), axis, values.ndim) if at.ndim == 1 else diff(at, axis=axis)
    return (widths * (_cut(values, axis, 1, None) + _cut(values, axis, None, -1)) / 2.0).sum(axis)


@composed
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    """Linear interpolation between the points `(xp, fp)`, whose `xp` rise."""
    at, xs, ys = put(x), asarray(xp, float), put(fp)
    if xs.ndim != 1 or xs.shape != ys.shape or not xs.size:
        raise ArgumentError(
            f"`xp` and `fp` must be vectors of one length, not {xs.shape}, {ys.shape}"
        )
    if period is not None:
        if not (period := abs(period)):
            raise ArgumentError("`period` cannot be 0")
        at, (xs, order) = converted(at, float) % period, sort(xs % period, return_indices=True)
        xs = concatenate([xs[-1:] - period, xs, xs[:1] + period])
        ys = ys.take(concatenate([order[-1:], order, order[:1]]))
    ys = converted(ys, complex if ys.dtype.kind == "c" else float)
    ends = ys[0] if left is None else left, ys[-1] if right is None else right
    outside, kernel = stack([asarray(each, ys.dtype) for each in ends]), library("searching").interp
    if ys.dtype.kind != "c":
        return kernel(at.reshape(-1), xs, ys, outside).reshape(at.shape)
    parts = (ys.real, outside.real), (ys.imag, outside.imag)
    return from_parts(*(kernel(at.reshape(-1), xs, *part) for part in parts)).reshape(at.shape)


@composed
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Any:
    """Adds multiples of `period`, so that no step along an axis is larger than half of it."""
    x = put(p)
    axis = axis_of(axis, x.ndim)
    steps, dtype = diff(x, axis=axis), common_dtype(x, period)
    half = period // 2 if is_exact(dtype) else period / 2
    wrapped = (steps + half) % period - half
    if 2 * half == period:  # a step of just half keeps its direction
        wrapped = where((wrapped == -half) & (steps > 0), half, wrapped)
    is_small = ufuncs.absolute(steps) < (period / 2 if discont is None else discont)
    result = x.astype(dtype)
    result[along(axis, slice(1, None))] += where(is_small, 0, wrapped - steps).cumsum(axis, dtype)
    return result
