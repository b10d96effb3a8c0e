"""The functions that give views. Of an array on the host, they give numpy's own view."""

import operator
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from lanewise.array import host_values, views
from lanewise.array.device_array import Array
from lanewise.array.recorder import recorded
from lanewise.base.errors import ArgumentError
from lanewise.ops.common import axes_of, axis_of
from lanewise.ops.elementwise import copied_part
from lanewise.ops.nesting import gathered

F = TypeVar("F", bound=Callable[..., Any])


def _or_numpys(function: F) -> F:
    on_device, on_host = recorded(function), getattr(np, function.__name__)

    @wraps(function)
    def call(x: Any, /, *args: Any, **keywords: Any) -> Any:
        if isinstance(x := gathered(x), Array):
            return on_device(x, *args, **keywords)
        return on_host(host_values.with_times(x, "the array"), *args, **keywords)

    return cast("F", call)


@_or_numpys
def permute_dims(x: Any, /, axes: Any = None) -> Any:
    """A view with its axes in the order `axes`, or reversed."""
    order = axes_of(axes, x.ndim)[:: -1 if axes is None else 1]
    if len(order) != x.ndim:
        raise ArgumentError(f"{axes} is not an order of {x.ndim} axes")
    return views.permuted(x, order)


@_or_numpys
def matrix_transpose(x: Any, /) -> Any:
    """A view with its last two axes swapped."""
    if x.ndim < 2:
        raise ArgumentError(f"an array of shape {x.shape} has no matrices to transpose")
    return views.permuted(x, [*range(x.ndim - 2), -1, -2])


@_or_numpys
def swapaxes(a: Any, /, axis1: int, axis2: int) -> Any:
    """A view with two axes swapped."""
    order, first, second = list(range(a.ndim)), axis_of(axis1, a.ndim), axis_of(axis2, a.ndim)
    order[first], order[second] = second, first
    return views.permuted(a, order)


@_or_numpys
def moveaxis(a: Any, /, source: Any, destination: Any) -> Any:
    """A view with some axes in new places, and the rest in their order."""
    moved, places = axes_of(source, a.ndim), axes_of(destination, a.ndim)
    if len(moved) != len(places):
        raise ArgumentError(f"`moveaxis` has {len(moved)} axes to move, and {len(places)} places")
    chosen = dict(zip(places, moved, strict=True))
    rest = (axis for axis in range(a.ndim) if axis not in moved)
    return views.permuted(a, [chosen[k] if k in chosen else next(rest) for k in range(a.ndim)])


@_or_numpys
def broadcast_to(x: Any, /, shape: Any) -> Any:
    """A view that repeats the array. It cannot be written while it has an element twice."""
    return views.broadcast(x, host_values.shape_of(shape))


@_or_numpys
def flip(x: Any, /, axis: Any = None) -> Any:
    """A view with those axes, or all, reversed."""
    axes = axes_of(axis, x.ndim)
    steps = (-1 if k in axes else 1 for k in range(x.ndim))
    return views.sliced(x, tuple(slice(None, None, step) for step in steps))


@_or_numpys
def squeeze(x: Any, /, axis: Any = None) -> Any:
    """A view without those axes of size 1, or without any."""
    ones = [k for k, size in enumerate(x.shape) if size == 1]
    axes = ones if axis is None else axes_of(axis, x.ndim)
    if not set(axes).issubset(ones):
        raise ArgumentError(f"axis {axis} of the shape {x.shape} does not have a size of 1")
    return views.sliced(x, tuple(0 if k in axes else slice(None) for k in range(x.ndim)))


@_or_numpys
def expand_dims(x: Any, /, axis: Any = 0) -> Any:
    """A view with an axis of size 1 at each of those places."""
    given = axis if isinstance(axis, tuple | list) else [axis]
    axes = axes_of(given, ndim := x.ndim + len(given))
    return views.sliced(x, tuple(None if k in axes else slice(None) for k in range(ndim)))


@_or_numpys
def diagonal(a: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    """A view of the elements `[i, i + offset]` of two axes, along a new last axis."""
    if a.ndim < 2:
        raise ArgumentError(f"an array of shape {a.shape} has no diagonal")
    pair, offset = axes_of((axis1, axis2), a.ndim), operator.index(offset)
    last = views.permuted(a, [*(k for k in range(a.ndim) if k not in pair), *pair])
    corner = views.sliced(last, (..., slice(max(-offset, 0), None), slice(max(offset, 0), None)))
    (*shape, rows, columns), (*strides, down, across) = corner.shape, corner.strides
    return corner._strided((*shape, min(rows, columns)), (*strides, down + across))


@_or_numpys
def reshape(x: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Any:
    """The elements in another shape: a view if there can be one, unless `copy` says otherwise."""
    if order not in ("C", "F"):
        raise ArgumentError(f"`order` must be 'C' or 'F', not {order!r:.60}")
    if order == "F":
        backwards = host_values.shape_of(shape, unknown=x.size)[::-1]
        return permute_dims(reshape(permute_dims(x), backwards, copy=copy))
    result = (x.copy() if copy else x).reshape(shape)
    if copy is False and not result._shares_memory(x):
        raise ArgumentError(f"this view cannot take the shape {result.shape} without a copy")
    return result


@_or_numpys
def ravel(a: Any, /, order: str = "C") -> Any:
    """The elements along one axis: a view if they are contiguous, and otherwise a copy."""
    flat = reshape(a, -1, order)
    return flat if flat.size < 2 or flat.strides == (a.dtype.itemsize,) else flat.copy()


@recorded
def real(x: Any, /) -> Any:
    """A view of the real parts."""
    return _part(x, 0) if isinstance(x, Array) else copied_part(x, "real")


@recorded
def imag(x: Any, /) -> Any:
    """A view of the imaginary parts. Those of a real array are new zeros."""
    if isinstance(x, Array) and x.dtype.kind == "c":
        return _part(x, 1)
    zeros = copied_part(x, "imag")
    if isinstance(zeros, Array):
        zeros._type = zeros._type.but(refusal="a real array has no imaginary parts to assign to")
    return zeros


def _part(array: Array, position: int) -> Array:
    if array.dtype.kind != "c":
        return views.sliced(array, ())
    size = array.dtype.itemsize // 2
    return views.part_of_each(array, np.dtype(f"f{size}"), position * size)
