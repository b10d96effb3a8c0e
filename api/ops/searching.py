"""Finding elements: by their value in a sorted array, and those that are not zero."""

from functools import wraps
from typing import Any

import numpy as np

from lanewise.base.errors import ArgumentError
from lanewise.ops import elementwise
from lanewise.ops.common import library, refuse_ordering
from lanewise.ops.composing import check_choice, common_dtype, composed, put, unplanned
from lanewise.ops.creation import zeros
from lanewise.ops.elementwise import converted
from lanewise.ops.joining import stack
from lanewise.ops.masks import flatnonzero, nonzero
from lanewise.ops.reductions import sum
from lanewise.ops.times import check_one_unit

__all__ = ["argwhere", "count_nonzero", "digitize", "searchsorted", "trim_zeros", "where"]


@composed
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    """Where each of `v` would go in the sorted vector `a`."""
    check_choice(side, ("left", "right"), "`side`")
    table, values = put(a), put(v)
    if table.ndim != 1 or (sorter is not None and put(sorter).shape != table.shape):
        raise ArgumentError("`searchsorted` takes a vector, and a `sorter` of the same length")
    check_one_unit([table, values], "searchsorted")
    refuse_ordering(dtype := common_dtype(table, values), "searchsorted")
    table = converted(table if sorter is None else table.take(sorter), dtype)
    search = library("searching").searchsorted
    return search(table, values.reshape(-1), is_right=int(side == "right")).reshape(values.shape)


@composed
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    """The bin of each element, among edges that rise or fall."""
    values, edges, side = put(x), put(bins), "left" if right else "right"
    rising = searchsorted(edges, values, side)
    if edges.size < 2:
        return rising
    falls = library("searching").falls(edges[:1], edges[-1:], edges[:-1], edges[1:])[0]
    return where(falls, edges.size - searchsorted(edges[::-1], values, side), rising)


@composed
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """How many elements are not zero."""
    return sum(converted(put(a), bool), axis, np.intp, keepdims=keepdims)


@wraps(elementwise.where)
def where(*args: Any, **keywords: Any) -> Any:
    if len(args) == 1 and not keywords:
        return nonzero(args[0])
    return elementwise.where(*args, **keywords)


where.__module__ = __name__  # where a pickle looks for it


@unplanned
def argwhere(a: Any) -> Any:
    """A row of indices for each element that is not zero."""
    x = put(a)
    return stack(x.nonzero(), 1) if x.ndim else zeros((int(bool(x)), 0), np.intp)


@unplanned
def trim_zeros(filt: Any, trim: str = "fb") -> Any:
    """A view of a vector without the zeros at its front ("f") and back ("b")."""
    x = put(filt)
    check_choice(ends := trim.lower(), ("fb", "bf", "f", "b"), "`trim`")
    if x.ndim != 1:
        raise ArgumentError(f"`trim_zeros` takes a vector, not the shape {x.shape}")
    if not (kept := flatnonzero(x)).size:
        return x[:0]
    return x[int(kept[0]) if "f" in ends else 0 : int(kept[-1]) + 1 if "b" in ends else None]
