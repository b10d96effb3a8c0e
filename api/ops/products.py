"""`matmul` and `dot`."""

from dataclasses import replace
from functools import cache
from math import prod
from typing import Any

import numpy as np

from lanewise.array import host_values
from lanewise.array.creation import zeros
from lanewise.array.device_array import Array
from lanewise.autotuning import autotune
from lanewise.base.errors import ArgumentError
from lanewise.calls.plans import replayed
from lanewise.ops import elementwise, times
from lanewise.ops.common import (
    Location,
    Shape,
    accumulator,
    dtype_of,
    library,
    like,
    likes_large_tiles,
    supported,
)
from lanewise.ops.elementwise import converted
from lanewise.ops.reductions import adding, folded
from lanewise.ops.transposing import transposed

# Past this depth the sum is split between groups, which also keeps inside any loop budget.
_LONGEST_SLICE = 1 << 14
_SMALL_MATRIX, _SHORT_SUM = 16 * 16, 256
_WORTH_TUNING = 1 << 33


@replayed
def matmul(a: Any, b: Any, out: Any = None, *, dtype: Any = None) -> Any:
    """The matrix product, of vectors, matrices or stacks of them. f16 and bf16 sum in f32."""
    location = Location(a, b, out)
    left, right = _factors(location, a, b, "matmul")
    problem = f"`matmul` cannot multiply the shapes {left.shape} and {right.shape}"
    if not left.ndim or not right.ndim or left.shape[-1] != right.shape[-min(right.ndim, 2)]:
        raise ArgumentError(problem)
    try:
        stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    except ValueError:
        raise ArgumentError(problem) from None
    rows, k, columns = left.shape[-2:-1], left.shape[-1], right.shape[1:][-1:]
    dtype = _common(left, right) if dtype is None else _asked_for(dtype, left, right)
    left = _stacked(converted(left, dtype), stack, (prod(rows), k))
    right = _stacked(converted(right, dtype), stack, (k, prod(columns)))
    result = converted(_products(left, right, prod(stack)), dtype)
    return location.give(result.reshape(stack + rows + columns), out)


def _factors(location: Location, a: Any, b: Any, name: str) -> list[Array]:
    what = f"an operand of `{name}`"
    given = [x if isinstance(x, Array) else host_values.with_times(x, what) for x in (a, b)]
    times.check_one_unit(given, name)
    return [location.put(x, what, allows_nat=False) for x in given]


def _common(a: Array, b: Array) -> np.dtype[Any]:
    try:
        return supported(np.result_type(a.dtype, b.dtype), "the product")
    except np.exceptions.DTypePromotionError:
        return np.dtype("f4")  # bf16 with another type, as numpy's own `matmul` has it


def _asked_for(dtype: Any, *factors: Array) -> np.dtype[Any]:
    to = dtype_of(dtype)
    for factor in factors:
        if not np.can_cast(factor.dtype, to, "same_kind"):
            raise ArgumentError(f"`matmul` cannot compute in {to.name} with {factor.dtype.name}")
    return to


def _stacked(array: Array, stack: Shape, matrix: Shape) -> Array:
    """With one axis of matrices: a single one, or one for each product."""
    if prod(array.shape[:-2]) not in (1, prod(stack)):
        spread = like(array, stack + array.shape[-2:])
        array = library("elementwise").positive(array, out=spread)
    return array.reshape(prod(array.shape[:-2]), *matrix)


def _products(a: Array, b: Array, count: int) -> Array:
    (_, m, k), n = a.shape, b.shape[2]
    narrow = a.dtype.kind in "bui" and a.dtype.itemsize < 4
    dtype = np.dtype("u4") if narrow else accumulator(a.dtype)
    if count * m * n * k == 0:
        return zeros((count, m, n), dtype, a.device)
    if count == 1 and 1 in (m, n):
        data, other = (
            (a.reshape(m, k, 1), b.reshape(1, k, 1)) if n == 1 else (b, a.reshape(1, k, 1))
        )
        return folded(data, replace(adding(dtype), lift="product", other=other))
    if k <= _SHORT_SUM and (m * n <= _SMALL_MATRIX or min(m, n) < 4):
        out = like(a, (count, m, n), dtype)
        library("matrices").small_products(a, b, out)
        return out
    slices = -(-k // _LONGEST_SLICE)
    out = like(a, (slices, count, m, n), dtype)
    _tiled(a, b, out)
    return out if slices == 1 else folded(out.reshape(1, slices, -1), adding(dtype))


def _tiled(a: Array, b: Array, out: Array) -> None:
    (_, count, m, n), k, size = out.shape, a.shape[2], out.dtype.itemsize
    kernel, align = library("matrices").tiled_products, 4 if k % 4 == n % 4 == 0 else 1
    # Two halves of a tile of each operand must fit in shared memory.
    room = a.device.target.max_shared_bytes // (2 * size)
    tiling = {"tall": 4, "wide": 4, "depth": next(d for d in (16, 8, 4) if d * (68 + 64) <= room)}
    if likes_large_tiles(a.device) and size == 4 and min(m, n) > 64 and room >= 8 * (132 + 128):
        tuned = count * m * n * k >= _WORTH_TUNING
        kernel, tiling = (_tuned(), {}) if tuned else (kernel, {"tall": 8, "wide": 8, "depth": 8})
    kernel(a, b, count, _LONGEST_SLICE, out.reshape(-1, m, n), align, **tiling)


@cache
def _tuned() -> Any:
    return autotune(library("matrices").tiled_products, tall=[8], wide=[8], depth=[8, 16])


@replayed
def dot(a: Any, b: Any, out: Any = None) -> Any:
    """The sum of products over the last axis of `a` and the second last, or only, axis of `b`."""
    location = Location(a, b, out)
    left, right = _factors(location, a, b, "dot")
    if not left.ndim or not right.ndim:
        return location.give(elementwise.apply(np.multiply, left, right), out)
    axis = max(right.ndim - 2, 0)
    if left.shape[-1] != right.shape[axis]:
        raise ArgumentError(f"`dot` cannot multiply the shapes {left.shape} and {right.shape}")
    right = transposed(right, [axis, *(k for k in range(right.ndim) if k != axis)])
    rows, k, columns = left.shape[:-1], right.shape[0], right.shape[1:]
    result = matmul(left.reshape(prod(rows), k), right.reshape(k, prod(columns)))
    return location.give(result.reshape(rows + columns), out)
