"""Reordering axes. The result is a new array in C order, never a view."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from lanewise.array import views
from lanewise.array.device_array import Array
from lanewise.array.recorder import recorded
from lanewise.base.errors import ArgumentError
from lanewise.calls.plans import replayed
from lanewise.calls.view_copies import can_be_bound
from lanewise.ops.common import Location, axes_of, library, like, likes_large_tiles
from lanewise.ops.times import in_unit_of_a

_NARROWEST_TILED = 8
_IS_A_COPY = (
    "`.T` and `transpose` give a copy, so assigning to its items would not change the array; "
    "use `.mT` or `ops.permute_dims`, which give views, or take a `.copy()` of it"
)


@recorded
def transposed(array: Array, axes: Sequence[int]) -> Array:
    """It is `array`'s own memory if no element has to move."""
    if array._type.layout is not None:
        return packed(views.permuted(array, axes))
    shape = tuple(array.shape[axis] for axis in axes)
    # Axes that stay next to each other move as one.
    sizes: list[int] = []
    strides: list[int] = []
    for axis in (axis for axis in axes if array.shape[axis] > 1):
        size, stride = array.shape[axis], prod(array.shape[axis + 1 :])
        if strides and strides[-1] == size * stride:
            size *= sizes.pop()
            strides.pop()
        sizes.append(size)
        strides.append(stride)
    if len(sizes) < 2 or not array.size:
        return array.reshape(shape)
    module, out, (n, m) = library("matrices"), like(array, shape), sizes[-2:]
    if len(sizes) <= 3 and strides[-2:] == [1, n] and min(m, n) >= _NARROWEST_TILED:
        module.transpose(array.reshape(-1, m, n), out.reshape(-1, n, m), _side(array))
    else:
        layout = np.array(sizes, "i4"), np.array(strides, "i4")
        module.permute(array.reshape(-1), *layout, out.reshape(-1), len(sizes))
    return out


def _side(array: Array) -> int:
    fits = 64 * 65 * max(array.dtype.itemsize, 4) <= array.device.target.max_shared_bytes
    return 64 if fits and likes_large_tiles(array.device) else 32


def packed(view: Array) -> Array:
    """A view's elements in C order, in a new array."""
    if views.has_parts(view):
        region = view._region
        return packed(view._strided(region.sizes, region.strides)).reshape(view.shape)
    out, strides = like(view, view.shape), view._type.strides
    if view.dtype.names:
        source, target = views.as_words(view, out)
        library("elementwise").positive(source, out=target)
        return out
    fits_bindings = can_be_bound(view) and can_be_bound(out)
    is_large = (
        fits_bindings and view.ndim > 1 and view.size and min(view.shape[-2:]) >= _NARROWEST_TILED
    )
    if is_large and abs(strides[-2]) == view.dtype.itemsize < abs(strides[-1]):
        (n, m), turned = view.shape[-2:], [*range(view.ndim - 2), -1, -2]
        source = views.merged(views.permuted(view, turned), (view.size // (m * n), m, n))
        library("matrices").transpose(source, out.reshape(-1, n, m), _side(view))
    else:
        library("elementwise").positive(view, out=out)
    return out


@replayed
@in_unit_of_a
def transpose(a: Any, axes: Sequence[int] | None = None, *, out: Any = None) -> Any:
    """A copy with its axes reversed, or in the order `axes`."""
    location = Location(a, out)
    array = location.put(a)
    order = axes_of(axes, array.ndim)[:: -1 if axes is None else 1]
    if len(order) != array.ndim:
        raise ArgumentError(f"{axes} is not an order of {array.ndim} axes")
    result = transposed(array, order)
    result = result.copy() if result._shares_memory(array) else result
    if isinstance(a, Array):
        result._type = result._type.but(refusal=_IS_A_COPY)
    return location.give(result, out)
