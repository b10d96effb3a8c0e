"""Lanewise: GPU kernels with numpy's answers.

`compile` or `load` a program, then call its kernels and functions with numpy arrays.
"""

from lanewise.array import Array, to_device
from lanewise.creation import empty, from_wgpu, zeros
from lanewise.ir.errors import (
    ArgumentError,
    BoundsError,
    CapabilityError,
    CompileError,
    DeviceError,
    KernelError,
    LanewiseError,
    RaceError,
)
from lanewise.kernels import Kernel
from lanewise.module import Module, compile, load
from lanewise.runtime.device import Device
from lanewise.runtime.registry import device, devices
from lanewise.ufuncs import Function

__version__ = "0.1.0"
__all__ = [
    "ArgumentError",
    "Array",
    "BoundsError",
    "CapabilityError",
    "CompileError",
    "Device",
    "DeviceError",
    "Function",
    "Kernel",
    "KernelError",
    "LanewiseError",
    "Module",
    "RaceError",
    "compile",
    "device",
    "devices",
    "empty",
    "from_wgpu",
    "load",
    "to_device",
    "zeros",
]
