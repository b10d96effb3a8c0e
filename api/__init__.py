"""Lanewise: GPU kernels with numpy's answers.

`compile` or `load` a program, then call its kernels and functions with numpy arrays.
"""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from lanewise.array import Array, to_device
from lanewise.autotuning import autotune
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
    "autotune",
    "compile",
    "device",
    "devices",
    "empty",
    "from_wgpu",
    "load",
    "to_device",
    "zeros",
]


def __getattr__(name: str) -> _ModuleType:
    """`lw.ops` and `lw.testing` are imported on first use."""
    if name not in ("ops", "testing"):
        raise AttributeError(f"module 'lanewise' has no attribute {name!r}")
    return _import_module(f"lanewise.{name}")
