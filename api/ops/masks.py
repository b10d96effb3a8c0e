"""Finding the set flags of a mask. Their number sizes a result, so this waits for the device."""

from math import prod
from typing import Any

import numpy as np

from lanewise.array import views
from lanewise.array.device_array import Array, to_device
from lanewise.array.recorder import recorded
from lanewise.base.errors import ArgumentError
from lanewise.calls.plans import replayed
from lanewise.ops.common import Location, library, like
from lanewise.ops.elementwise import converted
from lanewise.ops.scans import along
from lanewise.ops.trees import adding
from lanewise.runtime.device import Device


@replayed
def _packed(flags: Array) -> tuple[Array, Array]:
    words, counts = library("items").pack(views.merged(flags, (flags.size,)))
    return words, along(counts, 0, adding(counts.dtype), counts.dtype)


class Flags:
    """A mask in the form that the kernels of `items.lw` take, and how many of its flags are set."""

    def __init__(self, mask: Any, device: Device) -> None:
        self.shape = mask.shape
        flags = mask if isinstance(mask, Array) else to_device(mask, device)
        self.words, self.ends = _packed(flags)
        is_on_device = isinstance(mask, Array) and mask.size
        self.count = int(
            self.ends.read(-1)[0] if is_on_device else np.count_nonzero(mask) if mask.size else 0
        )

    def positions(self, dtype: Any = np.int32) -> Array:
        """Of the set flags, in C order."""
        out = like(self.words, (self.count,), dtype)
        library("items").positions(self.words, self.ends, out, prod(self.shape))
        return out


@recorded
def flatnonzero(a: Any, /) -> Any:
    """The positions in C order of the elements that are not zero."""
    location = Location(a)
    flags = Flags(converted(location.put(a), bool), location.device)
    return location.give(flags.positions(np.intp))


@recorded
def nonzero(a: Any, /) -> tuple[Any, ...]:
    """For each axis, the indices of the elements that are not zero."""
    location = Location(a)
    array = location.put(a)
    if not array.ndim:
        raise ArgumentError("`nonzero` needs an array with at least one axis")
    if array.ndim == 1:
        return (location.give(flatnonzero(array)),)
    found, shape = Flags(converted(array, bool), location.device).positions(), array.shape
    coordinate = library("items").coordinate
    return tuple(
        location.give(coordinate(found, prod(shape[axis + 1 :]), size))
        for axis, size in enumerate(shape)
    )
