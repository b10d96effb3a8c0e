"""Reads and writes what index arrays and masks select."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from lanewise.array import views
from lanewise.array.device_array import Array, to_device
from lanewise.array.layouts import Shape
from lanewise.array.views import IndexingError
from lanewise.ops.common import library, like
from lanewise.ops.elementwise import converted
from lanewise.ops.keys import Selection, axes_taken
from lanewise.ops.masks import Flags

_CACHED_PLACES = 1 << 23


def gathered(selection: Selection) -> Array:
    module, view = library("items"), selection.view
    if view.dtype.names:
        (words,) = views.as_words(view)
        found = gathered(replace(selection, view=words))
        return found._view(found.shape[:-1], view.dtype)
    outer, n, inner = _sizes(selection)
    if selection.mask is not None and outer == inner == 1:
        flags = Flags(selection.mask, view.device)
        out = like(view, (flags.count,))
        module.compact(views.merged(view, (n,)), flags.words, flags.ends, out)
        return out.reshape(*selection.before, flags.count, *selection.after)
    indices, chosen = _flat_indices(selection)
    is_flat = outer == inner == 1
    kernel, shape = (module.pick, (n,)) if is_flat else (module.gather, (outer, n, inner))
    chosen_elements: Array = kernel(views.merged(view, shape), indices)
    return chosen_elements.reshape(selection.before + chosen + selection.after)


def scatter(selection: Selection, values: Array) -> None:
    """`values` has the array's dtype, and is yet to be broadcast."""
    if values.dtype.names:
        words, values = views.as_words(selection.view, values)
        selection = replace(selection, view=words)
    module, view = library("items"), selection.view
    outer, n, inner = _sizes(selection)
    if selection.mask is not None and outer == inner == 1:
        flags = Flags(selection.mask, view.device)
        spread = broadcast_values(values, (*selection.before, flags.count, *selection.after))
        flat = views.merged(spread, (flags.count,))
        module.expand(in_place(view, (n,)), flags.words, flags.ends, flat)
        return
    indices, chosen = _flat_indices(selection)
    spread = broadcast_values(values, selection.before + chosen + selection.after)
    arguments = in_place(view, (outer, n, inner)), indices, views.merged(spread, (spread.size,))
    if selection.mask is not None or indices.size < 2 or values.size == 1:
        module.scatter(*arguments)
    elif n <= 4 * indices.size:
        module.scatter_densely(*arguments, n > _CACHED_PLACES)
    else:
        module.scatter_in_order(*arguments, like(view, (n,), np.int32))


def in_place(view: Array, shape: Shape) -> Array:
    merged = views.merged(view, shape)
    assert merged._shares_memory(view)  # whole axes merge with no copy
    return merged


def broadcast_values(values: Array, shape: Shape) -> Array:
    """As in numpy, a value that is assigned may have more axes, if those have a size of 1."""
    extra = max(values.ndim - len(shape), 0)
    if values.shape[:extra] == (1,) * extra:
        values = views.sliced(values, (0,) * extra)
    return views.broadcast(values, shape)


def _sizes(selection: Selection) -> tuple[int, int, int]:
    return prod(selection.before), prod(selection.indexed), prod(selection.after)


def _flat_indices(selection: Selection) -> tuple[Array, Shape]:
    """The positions among the indexed axes in C order, and the shape in which they were given."""
    device, remaining = selection.view.device, iter(selection.indexed)
    sizes = [prod(next(remaining) for _ in range(axes_taken(x))) for x in selection.arrays]
    arrays = [Flags(x, device).positions() if x.dtype == bool else x for x in selection.arrays]
    try:
        shape = np.broadcast_shapes(*(x.shape for x in arrays))
    except ValueError:
        shapes = ", ".join(str(x.shape) for x in arrays)
        raise IndexingError(f"index arrays of the shapes {shapes} do not broadcast") from None
    flat = []
    for array, size, axis in zip(arrays, sizes, selection.axes, strict=True):
        if not isinstance(array, Array):
            array = to_device(_checked(array, size, axis) if prod(shape) else array, device)
        if array.dtype.itemsize < 4:  # too narrow to count from the end of a long axis
            array = converted(array, np.int32)
        flat.append(views.merged(views.broadcast(array, shape), (prod(shape),)))
    if len(flat) == 1:
        return flat[0], shape
    unread, locate = like(flat[0], (), np.int32), library("items").locate
    positions = views.broadcast(unread, flat[0].shape)
    for k, (indices, size) in enumerate(zip(flat, sizes, strict=True)):
        positions = locate(
            views.broadcast(unread, (size,)), indices, positions, is_first=int(not k)
        )
    return positions, shape


def _checked(indices: Any, size: int, axis: int) -> Any:
    """Indices on the host are checked at once, before anything is written."""
    for extreme in (int(indices.min()), int(indices.max())):
        if not -size <= extreme < size:
            raise views.out_of_bounds(extreme, axis, size)
    return indices.astype(np.int32)
