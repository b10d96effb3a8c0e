"""`sort` and `argsort`. Both are stable, and put NaN last."""

from typing import Any

import numpy as np

from lanewise.array.device_array import Array
from lanewise.base.errors import ArgumentError
from lanewise.calls.plans import replayed
from lanewise.ops.common import Location, axis_of, library, like, likes_large_tiles
from lanewise.ops.elementwise import converted
from lanewise.ops.reductions import adding
from lanewise.ops.scans import scanned
from lanewise.ops.times import in_unit_of_a
from lanewise.ops.transposing import transposed

_LONGEST_COUNTED = 256
_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")


@replayed
@in_unit_of_a
def sort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    return_indices: bool = False,
    out: Any = None,
) -> Any:
    """A sorted copy. With `return_indices`, also what `argsort` gives, at little more cost."""
    location = Location(a, out)
    keys, order = _sorted(location.put(a, allows_nat=False), axis, kind, return_indices)
    return (
        (location.give(keys, out), location.give(order))
        if return_indices
        else location.give(keys, out)
    )


@replayed
def argsort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    out: Any = None,
) -> Any:
    """The indices that sort the array. Equal elements keep their order."""
    location = Location(a, out)
    array = location.put(a, allows_nat=False)
    return location.give(
        _sorted(array if array.ndim else array.reshape(1), axis, kind, True)[1], out
    )


def _sorted(array: Array, axis: int | None, kind: Any, tracks: bool) -> tuple[Array, Array]:
    if kind not in _KINDS:
        raise ArgumentError(f"there is no kind of sort called {kind!r}")
    array = array.reshape(-1) if axis is None else array
    chosen = axis_of(-1 if axis is None else axis, array.ndim)
    axes = [*(k for k in range(array.ndim) if k != chosen), chosen]
    rows, back = transposed(array, axes), np.argsort(axes).tolist()
    if array.size:
        keys, order = _sort_rows(rows.reshape(-1, rows.shape[-1]), tracks)
    else:
        keys, order = like(rows, rows.shape), like(rows, rows.shape, np.intp)
    keys = transposed(keys.reshape(rows.shape), back)
    return keys, converted(
        transposed(order.reshape(rows.shape), back), np.intp
    ) if tracks else order


def _sort_rows(rows: Array, tracks: bool) -> tuple[Array, Array]:
    module, dtype, (count, n) = library("sorting"), rows.dtype, rows.shape
    keys, bits = rows.view(np.dtype(f"u{dtype.itemsize}")), dtype.itemsize * 8
    infinity = 0 if dtype.kind in "bui" else int(np.array(np.inf, dtype).view(keys.dtype))
    ordering = 0 if dtype.kind in "bu" else 1 << bits - 1, infinity
    if n <= _LONGEST_COUNTED:
        result, order = like(keys, keys.shape), like(keys, keys.shape, "i32")
        module.sort_by_counting(keys, result, order, *ordering)
        return result.view(dtype), order

    lanes, items = module.LANES, 16 if likes_large_tiles(rows.device) else 4
    counts = like(keys, (count, lanes, -(-n // (lanes * items))), "u32")
    order = like(keys, keys.shape if tracks else (1, 1), "i32")
    for shift in range(0, bits, module.DIGIT_BITS):
        module.count_digits(keys, shift, counts, items, *ordering)
        counted = scanned(counts.reshape(count, -1, 1), adding(counts.dtype), counts.dtype)
        moved = like(keys, keys.shape), like(order, order.shape)
        inputs = keys, order, counted.reshape(count, -1), shift
        module.move_keys(*inputs, *moved, items, *ordering, int(tracks))
        keys, order = moved
    return keys.view(dtype), order
