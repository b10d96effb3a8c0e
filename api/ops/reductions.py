"""Reductions. Their tree depends only on the shape, so a float result repeats exactly."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from lanewise.array.creation import zeros
from lanewise.array.device_array import Array
from lanewise.base.errors import ArgumentError
from lanewise.calls.plans import replayed
from lanewise.ops.common import (
    Location,
    Shape,
    accumulator,
    around,
    as_array,
    axes_of,
    dtype_of,
    library,
    like,
    likes_large_tiles,
    out_dtype,
    reduced_axes,
    supported,
)
from lanewise.ops.elementwise import converted
from lanewise.ops.times import in_unit_of_a
from lanewise.ops.transposing import transposed

LANES, COLUMN_RUN = 256, 64
_ORDERED_RUN = 8
_EXTREME_OF = {"min": "min", "argmin": "min", "max": "max", "argmax": "max"}
# A few groups that loop keep a GPU's memory busy to the end, and leave the next pass little to do.
_LONG_ROW, _SPREAD_GROUPS = 1 << 20, 1024


@dataclass(frozen=True, slots=True)
class Fold:
    """How a reduction or a scan combines its elements, and in which dtype."""

    combine: Any
    dtype: np.dtype[Any]
    lift: str = "itself"
    other: Array | None = None
    """The lift's second operand, with three axes, each of the data's size or of 1."""
    in_order: bool = False
    """`combine` may not commute."""
    from_zero: bool = False
    """It starts from 0, as numpy's sums do, so that negative zeros add up to 0.0."""


def adding(dtype: np.dtype[Any]) -> Fold:
    return Fold(library("elementwise").add, accumulator(dtype), from_zero=dtype.kind not in "bui")


def by_rows(x: Array) -> bool:
    """Whether whole groups share each row. Otherwise a lane takes a short run of one column."""
    return x.shape[2] == 1 and x.shape[1] > LANES


def partial_results(x: Array, fold: Fold, block: tuple[int, int] | None = None) -> Array:
    """One for each block of the middle axis. `block` sets each lane's run, and how many."""
    module, (outer, n, inner) = library("reductions"), x.shape
    other = like(x, (1, 1, 1), "u32") if fold.other is None else fold.other
    by_row, by_index, by_column = (int(size > 1) for size in other.shape)
    steps = module[fold.lift], fold.combine, int(fold.from_zero)
    if not by_rows(x):
        out = like(x, (outer, -(-n // COLUMN_RUN), inner), fold.dtype)
        module.reduce_columns(x, other, out, *steps, by_row, by_index, by_column)
        return out
    width = 16 // x.dtype.itemsize
    align = block[0] if block else width if n % width == 0 else 1
    # Every device gets one tree for f64, so that its sums have the same bits on all.
    is_short = fold.dtype == np.float64 or not likes_large_tiles(x.device)
    each = block[0] * block[1] if block else 16 if is_short else 64
    run, runs = (each if block else _ORDERED_RUN, 1) if fold.in_order else (align, each // align)
    lanes, stride = LANES, 0
    if n >= _LONG_ROW and not (is_short or block or fold.in_order):
        lanes = 512 if x.device.target.max_workgroup_lanes >= 512 else LANES
        runs, stride = 4 if align > 1 else 16, _SPREAD_GROUPS >> outer.bit_length() - 1 or 1
    tiles = -(-n // (lanes * run * runs))
    blocks = stride if 0 < stride < tiles else tiles
    out = like(x, (outer, blocks), fold.dtype)
    arrays = x.reshape(outer, n), other.reshape(other.shape[:2]), out
    tiling = align, run, runs, lanes, stride
    module.reduce_rows(*arrays, *steps, by_row, by_index, *tiling)
    return out.reshape(*out.shape, 1)


def folded(x: Array, fold: Fold) -> Array:
    """Reduces the middle axis to a size of 1. An empty one gives zeros."""
    if not x.size:
        return zeros((x.shape[0], 1, x.shape[2]), fold.dtype, x.device)
    while (x := partial_results(x, fold)).shape[1] > 1:
        fold = replace(fold, lift="itself", other=None)
    return x


class Reduction:
    """An array arranged as [outer, reduced, inner], and the shape that its result must have."""

    def __init__(
        self,
        a: Any,
        axis: Any,
        out: Any,
        keepdims: bool,
        allows_nat: bool = False,
        location: Location | None = None,
    ) -> None:
        self._location, self._out = location or Location(a, out), out
        array = self._location.put(a, allows_nat=allows_nat)
        axes = reduced_axes(axis, array.ndim)
        kept = [k for k in range(array.ndim) if k not in axes]
        sizes = [1 if k in axes else size for k, size in enumerate(array.shape)]
        self.shape: Shape = tuple(sizes if keepdims else (sizes[k] for k in kept))
        first = axes[0] if axes else array.ndim
        if axes != list(range(first, first + len(axes))):
            array, first = transposed(array, kept + axes), len(kept)
        self.x = array.reshape(around(array.shape, first, len(axes)))

    def refuse_empty(self, name: str) -> None:
        if self.x.shape[1] == 0:
            raise ArgumentError(f"`{name}` of no elements has no value")

    def give(self, result: Array, dtype: Any) -> Any:
        return self._location.give(converted(result, dtype).reshape(self.shape), self._out, True)


def reduced_dtype(ufunc: np.ufunc, source: np.dtype[Any], dtype: Any, out: Any) -> np.dtype[Any]:
    """The dtype that numpy reduces in. `out` takes part in promotion, so it narrows no input."""
    return _promoted(ufunc, source, out_dtype(out)) if dtype is None else dtype_of(dtype)


@cache
def _promoted(ufunc: np.ufunc, source: np.dtype[Any], out: np.dtype[Any] | None) -> np.dtype[Any]:
    try:
        found, _, _ = ufunc.resolve_dtypes((out, source, None), reduction=True, casting="unsafe")
    except TypeError as problem:
        raise ArgumentError(f"`{ufunc.__name__}`: {problem}") from None
    if found.kind == "f" and source.kind in "ui" and out is not None and out.kind in "ui":
        # numpy joins u64 and a signed type in f64, which only loses digits here.
        return np.dtype(f"{source.kind}8")
    return supported(found, f"the result of `{ufunc.__name__}`")


def rounded_for(x: Array, dtype: np.dtype[Any]) -> Array:
    """f16 and bf16 accumulate in f32, but numpy rounds each element to them first."""
    return converted(x, dtype) if accumulator(dtype) != dtype else x


@replayed
@in_unit_of_a
def sum(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    """The sum. Integers are added in 64 bits, and f16 and bf16 in f32."""
    reduction = Reduction(a, axis, out, keepdims, allows_nat=dtype is bool)
    result = reduced_dtype(np.add, reduction.x.dtype, dtype, out)
    return reduction.give(folded(rounded_for(reduction.x, result), adding(result)), result)


def _extreme(name: str, reduction: Reduction) -> Array:
    reduction.refuse_empty(name)
    return folded(reduction.x, Fold(_EXTREME_OF[name], reduction.x.dtype))


@replayed
@in_unit_of_a
def min(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    """The least element, or NaN if there is one."""
    reduction = Reduction(a, axis, out, keepdims, allows_nat=True)
    return reduction.give(_extreme("min", reduction), reduction.x.dtype)


@replayed
@in_unit_of_a
def max(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    """The greatest element, or NaN if there is one."""
    reduction = Reduction(a, axis, out, keepdims)
    return reduction.give(_extreme("max", reduction), reduction.x.dtype)


def _position(name: str, a: Any, axis: Any, out: Any, keepdims: bool) -> Any:
    if isinstance(axis, tuple | list):
        raise ArgumentError(f"`{name}` takes one axis")
    reduction = Reduction(a, axis, out, keepdims, allows_nat=name == "argmin")
    search = Fold("min", np.dtype("i4"), "index_if_equal", _extreme(name, reduction))
    return reduction.give(folded(reduction.x, search), np.intp)


@replayed
def argmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """The index of the first least element, or of the first NaN."""
    return _position("argmin", a, axis, out, keepdims)


@replayed
def argmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """The index of the first greatest element, or of the first NaN."""
    return _position("argmax", a, axis, out, keepdims)


@replayed
def any(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    """Whether any element is true."""
    return sum(a, axis, bool, out, keepdims)


@replayed
def all(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    """Whether every element is true."""
    reduction = Reduction(a, axis, out, keepdims, allows_nat=True)
    result = folded(reduction.x, Fold("min", np.dtype(bool)))
    return reduction.give(result if reduction.x.shape[1] else ~result, bool)


@replayed
def norm(
    x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, *, out: Any = None
) -> Any:
    """The Euclidean or Frobenius norm, with no overflow on the way; or a vector's 1 or inf norm."""
    rank = len(axes_of(axis, as_array(x, "the array").ndim))
    if ord not in (None, *{1: (1, 2, np.inf), 2: ("fro",)}.get(rank, ())):
        raise ArgumentError(f"`norm` over {rank} axes has no `ord={ord!r}`")
    reduction, module = Reduction(x, axis, out, keepdims), library("reductions")
    data = reduction.x
    result = supported("f8", "the norm of integers") if data.dtype.kind in "bui" else data.dtype
    total = adding(result)
    if ord == 1:
        return reduction.give(folded(data, replace(total, lift="magnitude")), result)
    peak = folded(data, Fold("max", total.dtype, "magnitude"))
    if ord == np.inf:
        return reduction.give(peak, result)
    scale = module.scale_for(peak, np.finfo(total.dtype).maxexp - 8)
    squares = folded(data, replace(total, lift="scaled_square", other=scale))
    return reduction.give(module.unscaled_root(squares, scale), result)
