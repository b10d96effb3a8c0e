"""Evenly spaced values, and grids of them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.array.device_array import Array
from lanewise.array.recorder import on_scalars
from lanewise.base.errors import ArgumentError
from lanewise.ops import ufuncs
from lanewise.ops.common import accumulator, dtype_of, library, refuse_lost_part, type_name
from lanewise.ops.composing import (
    check_choice,
    common_dtype,
    inexact,
    integer,
    is_exact,
    is_weak,
    lying_along,
    operand,
)
from lanewise.ops.creation import asarray, device_of, empty, full
from lanewise.ops.elementwise import as_operand, converted
from lanewise.ops.views import moveaxis

__all__ = [
    *("arange", "fromfunction", "geomspace", "indices", "ix_", "linspace", "logspace"),
    *("meshgrid", "mgrid", "ogrid"),
]


def arange(
    start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Any = None
) -> Any:
    """The values from `start` up to `stop`, `step` apart. One argument alone is `stop`."""
    given = (0, start, step) if stop is None else (start, stop, step)
    # The size depends on them, so those on a device are read.
    start, stop, step = (x.numpy()[()] if isinstance(x, Array) else x for x in given)
    to = None if dtype is None else dtype_of(dtype)
    count, first, second, sample = _first_steps(start, stop, step, to)
    result = empty(count, sample.dtype, device=device_of(device, *given))
    with result.device:
        library("ranges").arange(result, first, second)
    return result


@on_scalars
def _first_steps(start: Any, stop: Any, step: Any, to: Any) -> tuple[int, Any, Any, Any]:
    """The length of an `arange`, its first two elements, and a number of its dtype."""
    given = [np.asarray(x) for x in (start, stop, 1 if step is None else step)]
    if any(x.ndim or x.dtype.kind not in "buifO" for x in given):
        raise ArgumentError(f"`arange` takes real numbers, not {start!r}, {stop!r} and {step!r}")
    to = dtype_of(np.result_type(np.intp, *given)) if to is None else to
    start, stop, step = (x.item() if is_exact(x.dtype) else x[()] for x in given)
    with np.errstate(all="ignore"):
        steps = (stop - start) / step if step else math.nan
        if not math.isfinite(steps):
            raise ArgumentError(f"steps of {step} do not lead from {start} to {stop}")
        if all(type(x) is int for x in (start, stop, step)):
            count = max(-((start - stop) // step), 0)
        else:
            count = max(math.ceil(steps), int((stop > start) if step > 0 else (stop < start)))
        ends = (start if count else 0), (start + step if count > 1 else 0)
    if to.kind == "b" and count > 2:
        raise ArgumentError("an `arange` of bools has at most two elements")
    wide = np.dtype("i4") if to.kind == "b" else accumulator(to)
    first, second = (wide.type(as_operand(x, to, "arange")) for x in ends)
    return count, first, second, to.type(0)


def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`, which may be arrays."""
    count = _count(num.item() if isinstance(num, Array) else num)
    steps = count - 1 if endpoint else count
    with device_of(device, start, stop):
        ends = [operand(start), operand(stop)]
        work = inexact(common_dtype(*ends, 0.0))
        ends = [
            converted(x, work) if isinstance(x, Array) else as_operand(x, work, "linspace")
            for x in ends
        ]
        places = lying_along(arange(count), 0, 1 + max(x.ndim for x in ends))
        last = steps if endpoint else -1
        result = library("ranges").spaced(places, *ends, steps, last, T=type_name(work))
        result = moveaxis(result, 0, axis) if axis else result
        if dtype is not None:
            refuse_lost_part(work, to := dtype_of(dtype))
            result = converted(ufuncs.floor(result) if to.kind in "ui" else result, to)
        if retstep:
            return result, (ends[1] - ends[0]) / steps if steps > 0 else math.nan
        return result


@on_scalars
def _count(num: Any) -> int:
    return integer(num, "`num`", least=0)


def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    """`base` to the powers that `linspace` gives."""
    if getattr(base, "ndim", 0) or isinstance(base, list | tuple):
        raise ArgumentError("`logspace` takes one `base`; for several, use `power` and `linspace`")
    result = ufuncs.power(base, linspace(start, stop, num, endpoint, axis=axis))
    return asarray(result, dtype)


def geomspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Any:
    """`num` values from `start` to `stop`, each a fixed multiple of the one before."""
    if any(is_weak(x) and x == 0 for x in (start, stop)):
        raise ArgumentError("a geometric sequence cannot include zero")
    with device_of(None, start, stop):
        first, last = asarray(start), asarray(stop)
        work = np.result_type(first.dtype, last.dtype, float, *([] if dtype is None else [dtype]))
        first, last = converted(first, work), converted(last, work)
        sign = ufuncs.sign(first)
        first, last = first / sign, last / sign
        result = logspace(ufuncs.log10(first), ufuncs.log10(last), num, endpoint)
        result[:1] = first
        if endpoint and num > 1:
            result[-1] = last
        return asarray(moveaxis(result * sign, 0, axis), dtype)


def meshgrid(*arrays: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    """For each vector, its coordinate at every point of the grid that they span."""
    check_choice(indexing, ("xy", "ij"), "`indexing`")
    axes = list(range(len(arrays)))
    if indexing == "xy" and len(axes) > 1:
        axes[:2] = 1, 0
    device = device_of(None, *arrays)
    vectors = [asarray(x, device=device) for x in arrays]
    lines = [lying_along(x, axis, len(axes)) for x, axis in zip(vectors, axes, strict=True)]
    if sparse:
        return tuple(x.copy() if copy else x for x in lines)
    return tuple(full([vectors[axis].size for axis in axes], x) for x in lines)


def _stacked_grid(vectors: list[Any], dtype: Any) -> Any:
    result = empty([len(vectors), *(x.size for x in vectors)], dtype)
    for axis, vector in enumerate(vectors):
        result[axis] = lying_along(vector, axis, len(vectors))
    return result


def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    """For each axis of that shape, every element's index along it."""
    vectors = [arange(_count(size), dtype=dtype) for size in dimensions]
    return (
        meshgrid(*vectors, indexing="ij", sparse=True) if sparse else _stacked_grid(vectors, dtype)
    )


def fromfunction(
    function: Callable[..., Any], shape: Any, *, dtype: Any = float, **keywords: Any
) -> Any:
    """Calls `function` once, with an array of indices for each axis."""
    vectors = [arange(_count(size), dtype=dtype) for size in shape]
    return function(*meshgrid(*vectors, indexing="ij"), **keywords)


def ix_(*sequences: Any) -> Any:
    """Index arrays that select every combination of these indices or masks."""
    vectors = [asarray(x, device=device_of(None, *sequences)) for x in sequences]
    if any(x.ndim != 1 for x in vectors):
        raise ArgumentError("each argument of `ix_` must have one axis")
    vectors = [
        x.nonzero()[0] if x.dtype == bool else x if x.size else x.astype(int) for x in vectors
    ]
    return meshgrid(*vectors, indexing="ij", sparse=True, copy=False)


def range_of(part: Any) -> Any:
    """The values of a slice. An imaginary step is a count, and includes the stop."""
    if not isinstance(part, slice) or part.stop is None:
        raise ArgumentError(f"a grid is made of slices that have a stop, not {part!r:.60}")
    start = 0 if part.start is None else part.start
    if isinstance(part.step, complex | np.complexfloating):
        return linspace(start, part.stop, int(abs(complex(part.step))))
    return arange(start, part.stop, part.step)


class Grid:
    """Indexed with slices, it gives the coordinates of the grid that they span."""

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, tuple):
            return range_of(key)
        vectors = list(map(range_of, key))
        dtype = common_dtype(*vectors)
        if self._sparse:
            return meshgrid(*(converted(x, dtype) for x in vectors), indexing="ij", sparse=True)
        return _stacked_grid(vectors, dtype)


mgrid, ogrid = Grid(sparse=False), Grid(sparse=True)
