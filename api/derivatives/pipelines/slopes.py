"""Adds up gradients. Each memory has one, laid out as it is, so a view's is the same view of it."""

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np

from lanewise import ops
from lanewise.array import views
from lanewise.array.array_types import ArrayType
from lanewise.array.device_array import Array
from lanewise.array.layouts import Region, is_in_c_order
from lanewise.ops.composing import along, real_dtype
from lanewise.ops.elementwise import converted


def has_floats(dtype: np.dtype[Any]) -> bool:
    if dtype.names:
        return any(has_floats(dtype[name].base) for name in dtype.names)
    return dtype.kind not in "bui"


def float_fields(*arrays: Any) -> Iterator[tuple[Any, ...]]:
    """Arrays of one struct as their float fields, side by side. Other arrays are as they are."""
    dtype = arrays[0].dtype
    if not dtype.names:
        yield from [arrays] if has_floats(dtype) else []
    for name in dtype.names or ():
        yield from float_fields(*(x[name] for x in arrays))


def summed_to(slope: Any, shape: tuple[int, ...]) -> Any:
    """The gradient of an array of `shape`, from that of what it was broadcast to."""
    if slope.size == prod(shape):
        return slope if slope.shape == shape else slope.reshape(shape)
    if slope.dtype.names:
        total = ops.zeros(shape, slope.dtype)
        for into, part in float_fields(total, slope):
            into[...] = summed_to(part, into.shape)
        return total
    padded = ((1,) * slope.ndim + shape)[-slope.ndim :]
    axes = tuple(k for k, size in enumerate(padded) if size == 1)
    return ops.sum(slope, axes).reshape(shape)


class Slope:
    """The gradient of what one memory holds, while the tape is played backwards."""

    __slots__ = ("is_own", "total")

    def __init__(self) -> None:
        self.total: Any = None
        """An array whose elements in C order stand for the memory's. None is zeros."""
        self.is_own = False
        """Whether `total` is in C order and is nothing else's, so that it can be written."""


class Place(NamedTuple):
    """Where an array's gradient is. It does not keep the array's memory alive."""

    slope: Slope
    type: ArrayType
    offset: int

    @property
    def _is_all(self) -> bool:
        total = self.slope.total
        return self.type.layout is None and (total is None or total.dtype == self.type.dtype)

    def read(self) -> Any:
        """Its gradient, or None if nothing depended on it."""
        total = self.slope.total
        if total is None or not prod(self.type.shape):
            return None
        if self._is_all:
            return total if total.shape == self.type.shape else total.reshape(self.type.shape)
        return self._view()

    def take(self) -> Any:
        """Like `read`, for an array that overwrote part of its memory. What was there gets zero."""
        if self.read() is None:
            return None
        taken = (view := self._view()).copy()
        for (part,) in float_fields(view):
            part[...] = 0
        return taken

    def add(self, gradient: Any) -> None:
        """`gradient` has the array's shape, or one that it was broadcast to."""
        dtype, slope = self.type.dtype, self.slope
        if not gradient.size:
            return
        gradient = summed_to(gradient, self.type.shape)
        if not dtype.names:
            drops_part = gradient.dtype.kind == "c" != dtype.kind
            gradient = converted(gradient.real if drops_part else gradient, dtype)
        region = Array(self.type, None, offset=self.offset)._region
        gradient = gradient if gradient.shape == region.sizes else gradient.reshape(region.sizes)
        if 0 in region.strides:
            sizes = tuple(n if step else 1 for n, step in zip(*region[1:3], strict=True))
            gradient, region = summed_to(gradient, sizes), region._replace(sizes=sizes)
        whole = _in_memory_order(gradient, region, self.type.extent)
        if whole is not None and slope.total is None:
            slope.total = whole
        elif whole is not None and not dtype.names and slope.total.dtype == dtype:
            slope.total, slope.is_own = slope.total + whole.reshape(slope.total.shape), True
        else:
            self._add_in_place(gradient, region)

    def _add_in_place(self, gradient: Any, region: Region) -> None:
        if region.overlaps_itself():  # a sliding window, whose shortest axis is taken step by step
            count, axis = min((n, k) for k, n in enumerate(region.sizes) if n > 1)
            sizes = (*region.sizes[:axis], 1, *region.sizes[axis + 1 :])
            for k in range(count):
                step = region._replace(offset=region.offset + k * region.strides[axis], sizes=sizes)
                self._add_in_place(gradient[along(axis, slice(k, k + 1))], step)
            return
        is_first = self.slope.total is None
        view = self._own()._strided(region.sizes, region.strides, region.offset, self.type.dtype)
        for into, part in float_fields(view, gradient):
            if is_first:
                into[...] = part
            else:
                into += part

    def _view(self) -> Array:
        own = self._own()
        return own._moved(self.type.but(refusal=None), self.offset)

    def _own(self) -> Array:
        slope, dtype = self.slope, self.type.dtype
        if slope.total is None:
            unit = dtype if self.type.extent % dtype.itemsize == 0 else real_dtype(dtype)
            unit = unit if self.type.extent % unit.itemsize == 0 else np.dtype("f2")
            slope.total = ops.zeros(self.type.extent // unit.itemsize, unit)
        elif not slope.is_own:
            slope.total = slope.total.copy()
        slope.is_own = True
        total: Array = slope.total
        return total


def _in_memory_order(gradient: Any, region: Region, extent: int) -> Any:
    """`gradient` with its axes as the memory has them, if `region` is all of that memory."""
    order = sorted(range(len(region.sizes)), key=lambda axis: -region.strides[axis])
    sizes, strides = (tuple(each[k] for k in order) for each in region[1:3])
    if prod(sizes) * region.itemsize != extent or not is_in_c_order(
        sizes, strides, region.itemsize
    ):
        return None
    return gradient if order == sorted(order) else views.permuted(gradient, order)
