"""Choosing and storing elements by indices and conditions, all through indexing and `where`."""

from collections.abc import Callable
from functools import wraps
from math import prod
from typing import Any

import numpy as np

from lanewise.array import host_values
from lanewise.array.device_array import Array
from lanewise.array.recorder import recorded
from lanewise.base.errors import ArgumentError
from lanewise.ops import composing
from lanewise.ops.common import Location, axis_of, library
from lanewise.ops.composing import (
    broadcast_shapes,
    check_choice,
    common_dtype,
    composed,
    flat_if_no_axis,
    into,
    located,
    lying_along,
    operand,
    unplanned,
)
from lanewise.ops.creation import asarray, full, zeros_like
from lanewise.ops.elementwise import converted, where
from lanewise.ops.indexing import MODES, compress
from lanewise.ops.joining import stack
from lanewise.ops.ranges import arange
from lanewise.ops.rearranging import broadcast_arrays, resize
from lanewise.ops.views import moveaxis

__all__ = [
    *("apply_along_axis", "choose", "copyto", "extract", "piecewise", "place", "put"),
    *("put_along_axis", "putmask", "ravel_multi_index", "select", "take_along_axis"),
    "unravel_index",
]


def in_place(function: Callable[..., None]) -> Callable[..., None]:
    """For a function that changes its first argument. A numpy array goes there and back."""

    @wraps(function)
    def call(target: Any, *args: Any, **keywords: Any) -> None:
        if not isinstance(target, Array | np.ndarray):
            raise ArgumentError(f"only an array can be changed, not a {type(target).__name__}")
        location = Location(target, *args, *keywords.values())
        with location.device:
            function(resident := location.put(target), *args, **keywords)
        if resident is not target:
            target[...] = resident.numpy()

    return recorded(call)


def _integers(value: Any) -> Any:
    indices = composing.put(value, "the indices")
    if indices.dtype.kind not in "ui" and indices.size:
        raise ArgumentError(f"the indices must be integers, not {indices.dtype.name}")
    return indices if indices.size else converted(indices, np.intp)


def _key_along(x: Any, indices: Any, axis: int) -> tuple[Any, ...]:
    at = _integers(indices)
    if at.ndim != x.ndim:
        raise ArgumentError(f"the array has {x.ndim} axes, and the indices have {at.ndim}")
    return tuple(
        at if k == axis else lying_along(arange(n, dtype="i4"), k, x.ndim)
        for k, n in enumerate(x.shape)
    )


@composed
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    """From each line along an axis, the elements that the same line of `indices` names."""
    x, axis = flat_if_no_axis(arr, axis)
    return x[_key_along(x, indices, axis)]


@in_place
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    """Stores where `take_along_axis` would read."""
    if axis is None:
        put(arr, indices, full(np.shape(indices), values, arr.dtype))
    else:
        arr[_key_along(arr, indices, axis_of(axis, arr.ndim))] = values


def _within(indices: Any, size: int, mode: str) -> Any:
    """Indices from 0 to `size - 1`. In the mode "raise", any other is a fault."""
    check_choice(mode, MODES, "`mode`")
    if not size and indices.size:
        raise ArgumentError("an empty array has no elements to index")
    function = library("indexing")["inside" if mode == "raise" else MODES[mode]]
    return function(converted(indices, np.intp), size)


@in_place
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    """Stores at flat indices, repeating `v` as needed."""
    at, values = _integers(ind).reshape(-1), asarray(v, a.dtype)
    if values.size:
        flat = a.reshape(-1)
        flat[at if mode == "raise" else _within(at, a.size, mode)] = resize(values, at.size)
        if not flat._shares_memory(a):
            a[...] = flat.reshape(a.shape)


def _mask_for(a: Any, mask: Any) -> Any:
    flags = converted(composing.put(mask, "the mask"), bool)
    if flags.size != a.size:
        raise ArgumentError(f"the array has {a.size} elements, and the mask has {flags.size}")
    return flags.reshape(a.shape)


@in_place
def putmask(a: Any, mask: Any, values: Any) -> None:
    """Where `mask` holds, stores the element of `values` that has the same flat index."""
    if (new := asarray(values, a.dtype)).size:
        where(_mask_for(a, mask), resize(new, a.shape), a, out=a)


@in_place
def place(arr: Any, mask: Any, vals: Any) -> None:
    """Stores `vals` in turn where `mask` holds, repeating them as needed."""
    flags, new = _mask_for(arr, mask), asarray(vals, arr.dtype)
    if not new.size:
        raise ArgumentError("`place` needs at least one value")
    where(flags, new.take(flags.cumsum() - 1, mode="wrap").reshape(arr.shape), arr, out=arr)


@in_place
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    """Assigns `src` to `dst`, or to the elements for which `where` holds."""
    new = operand(src)
    given = common_dtype(new, dst) if composing.is_weak(new) else new.dtype
    if not np.can_cast(given, dst.dtype, casting):
        raise ArgumentError(f"{given} does not convert to {dst.dtype} with casting={casting!r}")
    if where is True:
        dst[...] = new
    else:
        putmask(dst, full(dst.shape, where), full(dst.shape, new, dst.dtype))


@composed
def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Any:
    """At each position, the element of the choice that `a` names."""
    options = list(map(operand, choices))
    dtype = common_dtype(*options)
    index = composing.put(a)
    index = _integers(converted(index, np.intp) if index.dtype == bool else index)
    index, *options = broadcast_arrays(index, *(asarray(x, dtype) for x in options))
    chosen = take_along_axis(stack(options), _within(index, len(options), mode)[None], 0)
    return into(out, chosen.reshape(index.shape))


@located
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    """At each position, the element of the first choice whose condition holds."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ArgumentError("`select` takes one choice for each condition, and at least one")
    *choices, fallback = map(operand, (*choicelist, default))
    result = asarray(fallback, common_dtype(*choices, fallback))
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        if (flags := composing.put(condition)).dtype != bool:
            raise ArgumentError(f"each condition must be of bools, not {flags.dtype.name}")
        result = where(flags, choice, result)
    return result


@located
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **keywords: Any) -> Any:
    """Applies each function, or number, where its condition holds. One more is the default."""
    values = composing.put(x)
    flags = asarray(condlist, bool)
    conditions = list(flags[None] if flags.ndim == values.ndim else flags)
    if len(funclist) == len(conditions) + 1:
        conditions.append(~stack(conditions).any(0))
    if len(funclist) != len(conditions):
        raise ArgumentError("`piecewise` takes a function for each condition, and at most one more")
    result = zeros_like(values)
    for condition, piece in zip(conditions, funclist, strict=True):
        result[condition] = (
            piece(values[condition], *args, **keywords) if callable(piece) else piece
        )
    return result


@unplanned
def extract(condition: Any, arr: Any) -> Any:
    """The elements for which `condition` is true, flattened."""
    return compress(composing.put(condition).reshape(-1), composing.put(arr))


@located
def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **keywords: Any
) -> Any:
    """Calls `func1d` on each line along an axis, one at a time."""
    x = composing.put(arr)
    axis = axis_of(axis, x.ndim)
    moved = moveaxis(x, axis, -1)
    lines = moved.reshape(prod(moved.shape[:-1]), moved.shape[-1])
    found = stack([composing.put(func1d(line, *args, **keywords)) for line in lines])
    result, added = found.reshape(*moved.shape[:-1], *found.shape[1:]), found.ndim - 1
    return moveaxis(result, tuple(range(x.ndim - 1, result.ndim)), tuple(range(axis, axis + added)))


def _fastest_first(count: int, order: str) -> range:
    check_choice(order, ("C", "F"), "`order`")
    return range(count)[:: -1 if order == "C" else 1]


@composed
def unravel_index(indices: Any, shape: Any, order: str = "C") -> Any:
    """For each axis of `shape`, the index along it of each flat index."""
    sizes = host_values.shape_of(shape)
    rest, found = _within(_integers(indices), prod(sizes), "raise"), {}
    for axis in _fastest_first(len(sizes), order):
        rest, found[axis] = rest // sizes[axis], rest % sizes[axis]
    return tuple(found[axis] for axis in range(len(sizes)))


@composed
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    """The flat indices of those positions in an array of the shape `dims`."""
    sizes, parts = host_values.shape_of(dims), list(map(_integers, multi_index))
    modes = [mode] * len(sizes) if isinstance(mode, str) else mode
    if not len(parts) == len(modes) == len(sizes):
        raise ArgumentError(f"the shape {sizes} needs {len(sizes)} indices, and as many modes")
    flat = full(broadcast_shapes(*(x.shape for x in parts)), 0)
    for axis in reversed(_fastest_first(len(sizes), order)):
        flat = flat * sizes[axis] + _within(parts[axis], sizes[axis], modes[axis])
    return flat
