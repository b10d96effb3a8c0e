"""`sort` and `argsort`. Both are stable, and put NaN last."""

from typing import Any

import numpy as np

from lanewise.array.device_array import Array
from lanewise.base.errors import ArgumentError
from lanewise.calls.plans import replayed
from lanewise.ops.common import (
    Location,
    axis_of,
    cdiv,
    library,
    like,
    likes_large_tiles,
)
from lanewise.ops.elementwise import converted
from lanewise.ops.scans import scanned
from lanewise.ops.times import in_unit_of_a
from lanewise.ops.transposing import transposed
from lanewise.ops.trees import adding

_LARGEST_MERGED = 1 << 19
# With more keys a lane, a GPU runs fewer groups at once. With fewer, they wait more at barriers.
_MERGE_ITEMS, _RADIX_ITEMS = 8, 12
# What `move_keys` needs for digits of 8 bits.
_ROOM_FOR_BYTES = 22 << 10
_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")


@replayed
@in_unit_of_a
def sort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
    return_indices: bool = False,
    out: Any = None,
) -> Any:
    """A sorted copy. With `return_indices`, also what `argsort` gives, at little more cost."""
    location = Location(a, out)
    keys, order = _sorted(location.put(a, allows_nat=False), axis, kind, return_indices, descending)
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
    descending: bool = False,
    out: Any = None,
) -> Any:
    """The indices that sort the array. Equal elements keep their order."""
    location = Location(a, out)
    array = location.put(a, allows_nat=False)
    return location.give(
        _sorted(array if array.ndim else array.reshape(1), axis, kind, True, descending)[1], out
    )


def _sorted(
    array: Array, axis: int | None, kind: Any, tracks: bool, descending: bool
) -> tuple[Array, Array]:
    if kind not in _KINDS:
        raise ArgumentError(f"there is no kind of sort called {kind!r}")
    array = array.reshape(-1) if axis is None else array
    chosen = axis_of(-1 if axis is None else axis, array.ndim)
    axes = [*(k for k in range(array.ndim) if k != chosen), chosen]
    rows, back = transposed(array, axes), np.argsort(axes).tolist()
    if array.size and descending:
        # Reversed before and after, equal elements keep their order.
        keys, order = _sort_rows(rows.reshape(-1, rows.shape[-1])[:, ::-1].copy(), tracks)
        keys, order = keys[:, ::-1].copy(), rows.shape[-1] - 1 - order[:, ::-1] if tracks else order
    elif array.size:
        keys, order = _sort_rows(rows.reshape(-1, rows.shape[-1]), tracks)
    else:
        keys, order = like(rows, rows.shape), like(rows, rows.shape, np.intp)
    keys = transposed(keys.reshape(rows.shape), back)
    return keys, converted(
        transposed(order.reshape(rows.shape), back), np.intp
    ) if tracks else order


def _sort_rows(rows: Array, tracks: bool) -> tuple[Array, Array]:
    if (dtype := rows.dtype).kind == "c":
        return _sort_complex_rows(rows)
    keys = rows.view(np.dtype(f"u{dtype.itemsize}"))
    infinity = 0 if dtype.kind in "bui" else int(np.array(np.inf, dtype).view(keys.dtype))
    ordering = 0 if dtype.kind in "bu" else 1 << dtype.itemsize * 8 - 1, infinity
    items = _MERGE_ITEMS if dtype.itemsize <= 4 and likes_large_tiles(rows.device) else 4
    if rows.shape[1] <= library("sorting").MERGE_LANES * items or rows.size <= _LARGEST_MERGED:
        keys, order = _merge_sort(keys, ordering, tracks, items)
    else:
        keys, order = _radix_sort(keys, ordering, tracks)
    return keys.view(dtype), order


def _sort_complex_rows(rows: Array) -> tuple[Array, Array]:
    """Sorts by each key in turn, ending with the one that counts most."""
    reorder, order = library("sorting").reorder, _sort_rows(rows.imag.copy(), True)[1]
    for key in (rows.real, rows != rows):
        order = reorder(order, _sort_rows(reorder(key, order), True)[1])
    return reorder(rows, order), order


def _new_arrays(keys: Array, tracks: bool) -> tuple[Array, Array]:
    return like(keys, keys.shape), like(keys, keys.shape if tracks else (1, 1), "i32")


def _merge_sort(
    keys: Array, ordering: tuple[int, int], tracks: bool, items: int
) -> tuple[Array, Array]:
    module, n, moved = library("sorting"), keys.shape[1], _new_arrays(keys, tracks)
    run = min(1 << (n - 1).bit_length(), module.MERGE_LANES * items)
    module.sort_runs(keys, run, *moved, items, *ordering, int(tracks))
    while run < n:
        runs, moved = moved, _new_arrays(keys, tracks)
        module.merge_runs(*runs, run, *moved, *ordering, int(tracks))
        run *= module.WAYS
    return moved


def _radix_sort(keys: Array, ordering: tuple[int, int], tracks: bool) -> tuple[Array, Array]:
    module, target, (count, n) = library("sorting"), keys.device.target, keys.shape
    is_large = likes_large_tiles(keys.device)
    digit_bits = 8 if is_large and target.max_shared_bytes >= _ROOM_FOR_BYTES else 7
    tiling = radix, items = 1 << digit_bits, _RADIX_ITEMS if is_large else 4
    votes = target.has_fixed_subgroups and target.subgroup_size == module.TEAM
    counts = like(keys, (count, radix, cdiv(n, radix * items * module.BLOCK_TILES)), "u32")
    from_here = like(keys, (count, cdiv(n, radix * items), radix), "u32")
    _, order = _new_arrays(keys, tracks)
    for shift in range(0, keys.dtype.itemsize * 8, digit_bits):
        module.count_digits(keys, shift, counts, from_here, *tiling, *ordering)
        counted = scanned(counts.reshape(count, -1, 1), adding(counts.dtype), counts.dtype)
        by_block = transposed(counted.reshape(counts.shape), (0, 2, 1))
        inputs, moved = (keys, order, by_block, from_here, shift), _new_arrays(keys, tracks)
        module.move_keys(*inputs, *moved, *tiling, *ordering, int(tracks), int(votes))
        keys, order = moved
    return keys, order
