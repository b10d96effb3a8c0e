"""All that there is to know about a device array, other than its contents."""

from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from lanewise.array.layouts import Layout, Shape, c_strides, is_in_c_order

if TYPE_CHECKING:
    from lanewise.runtime.device import Device


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class ArrayType:
    """Where an array is, and its shape and dtype. Get one from `array_type`.

    Equal ones are one object, so that a repeated call can compare its arguments by identity.
    """

    device: "Device"
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    time: np.dtype[Any] | None
    """The datetime64 or timedelta64 dtype whose counts the array holds, if it does."""
    layout: Layout | None
    """None if the array is the whole of its memory, in C order. Otherwise it is called a view."""
    refusal: str | None
    """Why no item may be assigned to, if it is a copy of what numpy would give as a view."""
    is_number: bool
    """Whether it stands for a numpy scalar, so that `+=` gives a new array and leaves it alone."""

    @property
    def strides(self) -> tuple[int, ...]:
        return self.layout.strides if self.layout else c_strides(self.shape, self.dtype.itemsize)

    @property
    def extent(self) -> int:
        """The bytes of its memory."""
        return self.layout.extent if self.layout else prod(self.shape) * self.dtype.itemsize

    def strided(
        self,
        shape: Shape,
        strides: Shape,
        dtype: np.dtype[Any] | None = None,
        parts: tuple[Shape, ...] | None = None,
        keeps_refusal: bool = True,
    ) -> "ArrayType":
        """The type of a view of the same memory."""
        dtype, time = (self.dtype, self.time) if dtype is None else (dtype, None)
        extent, layout = self.extent, None
        is_all = not parts and prod(shape) * dtype.itemsize == extent
        if extent and not (is_all and is_in_c_order(shape, strides, dtype.itemsize)):
            layout = Layout(strides, extent, parts, self.layout and self.layout.anchor)
        refusal = self.refusal if keeps_refusal else None
        return array_type(self.device, shape, dtype, time, layout, refusal)

    def but(self, **changed: Any) -> "ArrayType":
        return array_type(**{name: getattr(self, name) for name in self.__match_args__} | changed)


_in_use: WeakValueDictionary[Any, ArrayType] = WeakValueDictionary()


def array_type(
    device: "Device",
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    time: Any = None,
    layout: Layout | None = None,
    refusal: str | None = None,
    is_number: bool = False,
) -> ArrayType:
    key = device, shape, dtype, time, layout, refusal, is_number
    return _in_use.get(key) or _in_use.setdefault(key, ArrayType(*key))
