"""`matmul` and `dot`."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from lanewise.array import host_values, layouts, views
from lanewise.array.creation import zeros
from lanewise.array.device_array import Array
from lanewise.base.errors import ArgumentError
from lanewise.calls.plans import replayed
from lanewise.ops import elementwise, times
from lanewise.ops.common import (
    Location,
    Shape,
    accumulator,
    cdiv,
    dtype_of,
    is_emulated,
    library,
    like,
    likes_large_tiles,
    supported,
)
from lanewise.ops.elementwise import converted
from lanewise.ops.nesting import gathered
from lanewise.ops.transposing import transposed
from lanewise.ops.trees import adding, folded

# Past this depth the sum is split between groups, which also keeps inside any loop budget.
_LONGEST_SLICE = 1 << 14
_SHORTEST_SLICE = 256
# A matrix narrower than this would leave most of a tile empty.
_NARROWEST_TILED = 40
# Larger tiles load less for each product, but there must be about this many to fill a GPU.
_FEWEST_TILES = 128
_SMALL_SIDE, _LARGE_SIDE = 64, 128
# Deeper steps gain a few per cent, and take over a second to compile.
_RUN_BYTES, _STEP_BYTES = 16, 32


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
    left = stacked(converted(left, dtype), stack, (prod(rows), k))
    right = stacked(converted(right, dtype), stack, (k, prod(columns)))
    result = converted(_products(left, right, prod(stack)), dtype)
    return location.give(result.reshape(stack + rows + columns), out)


def _factors(location: Location, a: Any, b: Any, name: str) -> list[Array]:
    what = f"an operand of `{name}`"
    joined = map(gathered, (a, b))
    given = [x if isinstance(x, Array) else host_values.with_times(x, what) for x in joined]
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


def stacked(array: Array, stack: Shape, matrix: Shape) -> Array:
    """With one axis of matrices: a single one, or one for each product."""
    if array._type.layout is not None and prod(array.shape[:-2]) != 1:
        spread = views.broadcast(array, stack + array.shape[-2:])
        return views.merged(spread, (prod(stack), *matrix))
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
    module, align = library("matrices"), 4 if k % 4 == n % 4 == 0 else 1
    tiling: tuple[int, ...]
    has_small_groups = False
    if is_emulated(dtype, a.device):
        # Emulated arithmetic outweighs any load, and each copy of it takes long to compile.
        kernel, tiling, lanes = module.direct_products, (1, 1), count * m * n
    elif min(m, n) < _NARROWEST_TILED:
        tall = 4 if m >= 4 and dtype.itemsize == 4 else 1
        kernel, tiling = module.direct_products, (align, tall)
        lanes = count * cdiv(m, tall) * n // align
    else:
        (a, a_is_turned), (b, b_is_turned) = _along_rows(a), _along_rows(b)
        is_symmetric = m > _SMALL_SIDE and a_is_turned != b_is_turned and _are_one_array(a, b)
        kernel, (group, side) = module.tiled_products, _tile(a, count, m, n, dtype, is_symmetric)
        run, depth = _RUN_BYTES // dtype.itemsize, _STEP_BYTES // dtype.itemsize
        if b_is_turned and dtype == np.float64 and side == _SMALL_SIDE:
            depth *= 2  # or both factors would be read in scraps
        align = run if k % run == n % run == a.shape[2] % run == 0 else 1
        tiling = align, run, group, side, depth, not a_is_turned, b_is_turned, is_symmetric
        lanes = _tile_count(count, m, n, side) * module.LANES // (1 + is_symmetric)
        has_small_groups = group < module.LANES
    # A long sum is split between groups where the results alone would leave the device idle.
    span = 1 << (k * lanes // (_FEWEST_TILES * module.LANES)).bit_length()
    # If a second launch is needed anyway, or is cheap beside the sum, more groups hide more waits.
    if span < k or (has_small_groups and k >= 8 * _SHORTEST_SLICE):
        span = min(span, max(span // 16, 4 * _SHORTEST_SLICE))
    span = min(max(span, _SHORTEST_SLICE), _LONGEST_SLICE)
    out = like(a, (cdiv(k, span) * count, m, n), dtype)
    kernel(a, b, count, span, out, *tiling)
    return out if k <= span else folded(out.reshape(1, -1, count * m * n), adding(dtype))


def _along_rows(x: Array) -> tuple[Array, bool]:
    """A stack, or its transposes if their rows lie together in memory; and whether it is those."""
    if x._type.layout is None or views.parts_of(x)[1][-1][1] != x.dtype.itemsize:
        return x, False
    turned = views.permuted(x, (0, 2, 1))
    # Kernels read an array faster than they do a view of all of it.
    region = turned._region
    if layouts.is_in_c_order(region.sizes, region.strides, region.itemsize):
        turned = turned._strided(turned.shape, layouts.c_strides(turned.shape, region.itemsize))
    return turned, True


def _are_one_array(a: Array, b: Array) -> bool:
    """A plan may move views, so only those that fill their memory count."""
    is_alike = a._shares_memory(b) and a.shape == b.shape and a.dtype == b.dtype
    return is_alike and a._type.layout is b._type.layout is None


def _tile_count(count: int, m: int, n: int, side: int) -> int:
    return count * cdiv(m, side) * cdiv(n, side)


def _tile(
    a: Array, count: int, m: int, n: int, dtype: np.dtype[Any], is_symmetric: bool
) -> tuple[int, int]:
    """The lanes of a group, and the side of its square of results."""
    # Only the hardware's own arithmetic is fast enough to gain from many results a lane.
    if not (dtype.itemsize == 4 or dtype == np.float64) or not likes_large_tiles(a.device):
        return 256, _SMALL_SIDE
    # Half of a symmetric product's groups end at once, which leaves the rest unevenly spread.
    fewest = _FEWEST_TILES * (8 if is_symmetric else 1)
    is_busy = min(m, n) > _SMALL_SIDE and _tile_count(count, m, n, _LARGE_SIDE) >= fewest
    return (256, _LARGE_SIDE) if is_busy else (128, _SMALL_SIDE)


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
    reorder = transposed if right._type.layout is None else views.permuted
    right = reorder(right, [axis, *(k for k in range(right.ndim) if k != axis)])
    rows, k, columns = left.shape[:-1], right.shape[0], right.shape[1:]
    result = matmul(views.merged(left, (prod(rows), k)), views.merged(right, (k, prod(columns))))
    return location.give(result.reshape(rows + columns), out)
