"""How a reduction is shared among lanes and groups, pass by pass.

The tree depends only on the shape, the strides and the dtype, so a float result repeats exactly.
"""

from dataclasses import dataclass, replace
from math import inf, prod
from typing import Any

import numpy as np

from lanewise.array import views
from lanewise.array.creation import zeros
from lanewise.array.device_array import Array
from lanewise.ops.common import BUSY_GROUPS, Shape, accumulator, cdiv, library, like

LANES, COLUMN_RUN = 256, 64
_ORDERED_RUN = 8
_WIDEST_LOAD = 16
# From this length, wide loads repay a kernel of its own for a row with elements left over.
_LONG_ROW = 4096
# This many neighbouring lanes load whole cache lines between them.
_NEIGHBOURS = 32
# A lane takes up to this many steps rather than leave work for another pass.
_FEW_STEPS = 16
# Storing a narrow result takes atomics, which beat a launch to convert it only up to this many.
_MOST_NARROW_RESULTS = 1 << 14
# The lifts that use neither an element's index nor a second operand.
_BLIND_TO_PLACE = ("itself", "magnitude", "counted_unless_nan")


@dataclass(frozen=True, slots=True)
class Fold:
    """How a reduction or a scan combines its elements, and in which dtype."""

    combine: Any
    """Unless `in_order`, it is "min", "max", or a sum."""
    dtype: np.dtype[Any]
    lift: str = "itself"
    other: Array | None = None
    """The lift's second operand, with three axes, each of the data's size or of 1."""
    finish: str = "unchanged"
    count: int = 0
    """What a `finish` that takes a mean divides by."""
    result: np.dtype[Any] | None = None
    """What the caller will convert the totals to, which the last pass may do for it."""
    in_order: bool = False
    """`combine` may not commute. Such a fold has no `lift` and no `finish`."""
    from_zero: bool = False
    """It starts from 0, as numpy's sums do, so that negative zeros add up to 0.0."""


def adding(dtype: np.dtype[Any]) -> Fold:
    return Fold(library("elementwise").add, accumulator(dtype), from_zero=True)


def averaging(dtype: np.dtype[Any], count: int) -> Fold:
    """A sum over `count`, for an axis that is not empty."""
    return replace(adding(dtype), finish="averaged", count=count)


def folded(x: Array, fold: Fold) -> Array:
    """Reduces the middle axis to a size of 1. An empty one gives zeros."""
    if not x.size:
        return zeros((x.shape[0], 1, x.shape[2]), fold.dtype, x.device)
    if x._type.layout is not None and not fold.in_order:
        return _folded_view(x, fold)
    return _in_passes(x, fold)


def _folded_view(x: Array, fold: Fold) -> Array:
    """Arranges a view so that neighbouring lanes load the elements that lie closest together."""
    outer, reduced, inner = views.parts_of(x)
    if fold.lift in _BLIND_TO_PLACE:
        reduced.sort(key=lambda part: -abs(part[1]))
    steps = [
        min((abs(by) for size, by in axis if size > 1), default=inf)
        for axis in (outer, reduced, inner)
    ]
    is_row, is_column = x.shape[2] == 1, x.shape[0] == 1
    arranged = views.with_parts(x, [outer, reduced, inner])
    if (is_row and steps[0] < steps[1]) or (is_column and steps[1] < steps[2]):
        other = None if fold.other is None else views.permuted(fold.other, (2, 1, 0))
        totals = _in_passes(views.permuted(arranged, (2, 1, 0)), replace(fold, other=other))
        return totals.reshape(x.shape[0], 1, x.shape[2])
    return _in_passes(arranged, fold)


def _in_passes(x: Array, fold: Fold) -> Array:
    one_pass = blocks_in_order if fold.in_order else _rows if x.shape[2] == 1 else _columns
    while (x := one_pass(x, fold)).shape[1] > 1:
        fold = replace(fold, lift="itself", other=None)
    return x


def place_of_extreme(x: Array, is_least: bool) -> Array:
    """The index along the middle axis of the first NaN or extreme, among elements of 64 bits."""
    if not x.size:
        return like(x, (x.shape[0], 1, x.shape[2]), np.intp)
    places, flip = None, 2**64 - 1 if is_least else 0
    while places is None or x.shape[1] > 1:
        (outer, _, inner), runs = x.shape, 8
        across, down, blocks = _teams(x, inner, runs)
        found = like(x, (outer, blocks, inner)), like(x, (outer, blocks, inner), np.intp)
        inputs = x, x if places is None else places
        library("reductions").find_extremes(
            *inputs, *found, across, down, flip, int(places is None), runs
        )
        x, places = found
    return places


def by_rows(x: Array) -> bool:
    """In order, whole groups share a long row. Otherwise a lane takes a short run of one column."""
    rows, n, inner = x.shape
    # A lane alone waits for each load in turn, which only many rows can hide.
    return inner == 1 and n > (LANES if rows > BUSY_GROUPS else _ORDERED_RUN)


def blocks_in_order(x: Array, fold: Fold, run: int = _ORDERED_RUN, runs: int = 1) -> Array:
    """The total of each block of the middle axis. Along rows, a lane takes `runs` runs of `run`."""
    module, (outer, n, inner) = library("reductions"), x.shape
    if not by_rows(x):
        out = like(x, (outer, cdiv(n, COLUMN_RUN), inner), fold.dtype)
        module.columns_in_order(x, out, fold.combine, int(fold.from_zero))
        return out
    out = like(x, (outer, cdiv(n, LANES * run * runs)), fold.dtype)
    tiling = (run if n % run == 0 else 1), *((run * runs, 1) if fold.in_order else (run, runs))
    module.rows_in_order(x.reshape(outer, n), out, fold.combine, int(fold.from_zero), *tiling)
    return out.reshape(*out.shape, 1)


def _rows(x: Array, fold: Fold) -> Array:
    rows, n, _ = x.shape
    # A lone row starts aligned, whatever its length.
    align = _alignment(x, 0 if rows == 1 and n > _LONG_ROW else n)
    rest = n % align
    runs = 8 if align == 1 else 4 if align <= 4 else 2
    steps = cdiv(n // align, runs)
    team = min(1 << (steps - 1).bit_length(), LANES)
    # With rows to spare, smaller teams spend less of their time at barriers.
    while team > _NEIGHBOURS and rows * team > BUSY_GROUPS * LANES:
        team //= 2
    blocks = _blocks(cdiv(rows * team, LANES), cdiv(steps, team))
    out, other = _totals(x, (rows, blocks), fold), _other(x, fold)
    arrays = x.reshape(rows, n), other.reshape(other.shape[:2]), out
    constants = *_steps(fold, blocks), *_varies(x, other)[:2], int(rest > 0), align, runs
    count = fold.dtype.type(fold.count)
    library("reductions").reduce_rows(*arrays, count, team, *constants, rest=rest)
    return out.reshape(rows, blocks, 1)


def _columns(x: Array, fold: Fold) -> Array:
    outer, _, inner = x.shape
    align, runs = min(_alignment(x, inner), 4), 4
    across, down, blocks = _teams(x, inner // align, runs)
    out, other = _totals(x, (outer, blocks, inner), fold), _other(x, fold)
    constants = *_steps(fold, blocks), *_varies(x, other), align, runs
    library("reductions").reduce_columns(
        x, other, out, fold.dtype.type(fold.count), across, down, *constants
    )
    return out


def _teams(x: Array, parts: int, runs: int) -> tuple[int, int, int]:
    """The lanes across and down that share a matrix with rows of `parts`, and its blocks."""
    outer, steps = x.shape[0], cdiv(x.shape[1], runs)
    down = min(LANES // min(parts, _NEIGHBOURS), steps)
    if outer * parts >= BUSY_GROUPS * LANES and parts >= _NEIGHBOURS:
        down = 1
    across = min(parts, LANES // down)
    groups = cdiv(outer, LANES // (across * down)) * cdiv(parts, across)
    return across, down, _blocks(groups, cdiv(steps, down))


def _totals(x: Array, shape: Shape, fold: Fold) -> Array:
    if fold.result is None or shape[1] > 1:
        return like(x, shape, fold.dtype)
    is_cheap = fold.result.itemsize >= 4 or prod(shape) <= _MOST_NARROW_RESULTS
    return like(x, shape, fold.result if is_cheap else fold.dtype)


def _alignment(x: Array, size: int) -> int:
    """How many neighbours one load can take, along a last axis of this size."""
    most = 1 if x._type.layout else _WIDEST_LOAD // x.dtype.itemsize
    return next(count for count in (most, max(most // 4, 1), 1) if size % count == 0)


def _blocks(groups: int, steps: int) -> int:
    """Among how many groups to share the `steps` that each of `groups` would take alone."""
    return 1 if steps <= _FEW_STEPS else min(max(BUSY_GROUPS // groups, 1), steps)


def _other(x: Array, fold: Fold) -> Array:
    """A lift that has no second operand is given the data twice."""
    return x if fold.other is None else fold.other


def _varies(x: Array, other: Array) -> list[int]:
    return [int(size == whole) for size, whole in zip(other.shape, x.shape, strict=True)]


def _steps(fold: Fold, blocks: int) -> tuple[Any, ...]:
    module = library("reductions")
    finish = fold.finish if blocks == 1 else "unchanged"
    return (
        module[fold.lift],
        fold.combine,
        module[finish],
        int(fold.from_zero),
        int(fold.other is not None),
    )
