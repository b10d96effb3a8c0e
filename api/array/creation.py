"""Making device arrays without uploading anything."""

import sys
from math import prod
from typing import Any
from weakref import WeakKeyDictionary

from lanewise.array import host_values, records
from lanewise.array.array_types import array_type
from lanewise.array.device_array import Array
from lanewise.array.recorder import recorded
from lanewise.base.errors import ArgumentError
from lanewise.runtime import registry
from lanewise.runtime.device import Device, padded
from lanewise.runtime.faults import History

# Arrays in the same buffer of a user's are views of each other.
_borrowed: WeakKeyDictionary[Any, History] = WeakKeyDictionary()


@recorded
def empty(shape: Any, dtype: Any = "f32", device: Device | str | int | None = None) -> Array:
    """An array whose contents are undefined. `dtype` is numpy's, or a name such as "u64"."""
    sizes, element = host_values.shape_of(shape), records.element_argument(dtype)
    target = registry.device(device)
    with target.lock:
        memory = target.allocate(prod(sizes) * element.bits // 8)
    return Array(array_type(target, sizes, element.dtype), memory)


@recorded
def zeros(shape: Any, dtype: Any = "f32", device: Device | str | int | None = None) -> Array:
    """An array of zeros. `dtype` is numpy's, or a name such as "u64"."""
    array = empty(shape, dtype, device)
    with array.device.lock:
        array.device.clear(array._memory)
    return array


def from_wgpu(buffer: Any, shape: Any, dtype: Any, device: Any = None) -> Array:
    """An array in the first bytes of your own `wgpu.GPUBuffer`, without a copy.

    `device` is the `wgpu.GPUDevice` that made the buffer, unless that is the current device.
    """
    from lanewise.runtime.bindings import webgpu
    from lanewise.runtime.gpu import gpu_device

    sizes, element = host_values.shape_of(shape), records.element_argument(dtype)
    if (given := records.structured(dtype)) is not None and given != element.dtype:
        raise ArgumentError(f"a device lays out {given} as a C struct; give it `align=True`")
    if "wgpu" not in sys.modules or not isinstance(buffer, sys.modules["wgpu"].GPUBuffer):
        raise ArgumentError(f"`buffer` must be a wgpu.GPUBuffer, not {type(buffer).__name__}")
    target = registry.device(device)
    if not isinstance(target, gpu_device.GpuDevice) or not registry.is_adopted(target):
        raise ArgumentError("pass the wgpu.GPUDevice that made the buffer as `device`")
    size, usage = (
        prod(sizes) * element.bits // 8,
        webgpu.STORAGE | webgpu.COPY_SRC | webgpu.COPY_DST,
    )
    if buffer.usage & usage != usage or buffer.map_state != "unmapped":
        raise ArgumentError("the buffer must be unmapped, with usage STORAGE|COPY_SRC|COPY_DST")
    if buffer.size < padded(size):
        raise ArgumentError(
            f"the buffer has {buffer.size:,} bytes, and this array needs {padded(size):,}: "
            "kernels touch whole chunks of 32 bytes"
        )
    with target.lock:
        memory = target.borrow(buffer, size)
        history = _borrowed.setdefault(memory, History())
    return Array(array_type(target, sizes, element.dtype), memory, history)
