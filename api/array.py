"""Arrays that stay on a device."""

from collections.abc import Collection
from math import prod
from typing import Any

import numpy as np

from lanewise import host_values
from lanewise.ir.errors import ArgumentError
from lanewise.ir.reports import Report
from lanewise.ir.types import SCALARS, Lanes, from_dtype
from lanewise.runtime import registry
from lanewise.runtime.device import Device


class Array:
    """A C-ordered array in a device's memory. Make one with `to_device`.

    A call that is given one returns its results as `Array`s, without waiting for them.
    """

    __slots__ = ("__weakref__", "_device", "_dtype", "_memory", "_reports", "_shape")

    def __init__(
        self, device: Device, memory: Any, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        self._device = device
        self._memory = memory
        self._shape = shape
        self._dtype = dtype
        self._reports: Collection[Report] = ()
        """Where the faults of the calls that made it are kept, whichever threads made them."""

    @property
    def device(self) -> Device:
        return self._device

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return prod(self._shape)

    @property
    def nbytes(self) -> int:
        return self.size * self._dtype.itemsize

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a 0-dimensional array has no length")
        return self._shape[0]

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __eq__(self, other: object) -> bool:
        # Comparing by identity would pass for an element-wise answer.
        raise ArgumentError("a device array has no `==`; compare its `.numpy()`")

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"<lanewise.Array {self._dtype.name}{list(self._shape)} on {self._device}>"

    def numpy(self) -> Lanes:
        """A copy on the host. It waits for the device, and raises any fault of earlier calls."""
        result = np.empty(self._shape, self._dtype)
        with self._device.lock:
            self._device.download(self._memory, host_values.as_bytes(result))
            self._device.deliver(self._reports)
        return result

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Lanes:
        if copy is False:
            raise ArgumentError("an array on a device cannot be read without a copy")
        return self.numpy().astype(dtype or self._dtype, copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (self.numpy(),)

    def __deepcopy__(self, _: object = None) -> "Array":
        with self._device.lock:
            memory = self._device.duplicate(self._memory)
        twin = Array(self._device, memory, self._shape, self._dtype)
        twin._reports = self._reports
        return twin

    __copy__ = __deepcopy__


def to_device(data: Any, device: Device | str | int | None = None) -> Array:
    """Copies `data` to `device`, or to the current one. An `Array` already there is returned."""
    target = registry.device(device)
    if isinstance(data, Array) and data.device is target:
        return data
    array = data.numpy() if isinstance(data, Array) else host_values.as_ndarray(data, "the data")
    element = from_dtype(array.dtype)
    if element is None and host_values.converts_by_value(data):
        element = host_values.literal_type(data, "the data")
        array = host_values.input_array(data, element, "the data")
    if element is None:
        raise ArgumentError(
            f"a device cannot hold {array.dtype.name}; convert it with `.astype(...)` to one of "
            f"Lanewise's types: {', '.join(SCALARS)}"
        )
    with target.lock:
        memory = target.upload(host_values.as_bytes(array.astype(element.dtype, copy=False)))
    return Array(target, memory, array.shape, element.dtype)
