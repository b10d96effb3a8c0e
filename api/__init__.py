"""Lanewise: GPU kernels with numpy's answers.

`compile` or `load` a program, then call its kernels and functions with numpy arrays.
"""

import typing as _typing
from importlib import import_module as _import_module

from lanewise.array.creation import empty, from_wgpu, zeros
from lanewise.array.device_array import Array, to_device
from lanewise.array.operators import use_library as _use_library
from lanewise.array.wide_values import to_ints
from lanewise.base.errors import (
    ArgumentError,
    BoundsError,
    CapabilityError,
    CompileError,
    DeviceError,
    KernelError,
    LanewiseError,
    RaceError,
)
from lanewise.runtime.device import Device
from lanewise.runtime.registry import device, devices

if _typing.TYPE_CHECKING:
    from lanewise import linalg as linalg
    from lanewise import ops as ops
    from lanewise import random as random
    from lanewise import testing as testing
    from lanewise.autotuning import autotune
    from lanewise.calls.kernels import Kernel
    from lanewise.calls.ufuncs import Function
    from lanewise.derivatives.entry import (
        grad,
        jvp,
        stop_gradient,
        value_and_grad,
        vjp,
        with_gradient,
    )
    from lanewise.graphs.fused import fuse
    from lanewise.module import Module, compile, load
    from lanewise.python.decorators import function, kernel
    from lanewise.python.structs import struct
    from lanewise.web.exporting import export
    from lanewise.word_types import *  # noqa: F403

# These need the compiler, which is slow to import.
_LAZY = {
    "Function": "calls.ufuncs",
    "Kernel": "calls.kernels",
    "Module": "module",
    "autotune": "autotuning",
    "compile": "module",
    "export": "web.exporting",
    "function": "python.decorators",
    "fuse": "graphs.fused",
    "grad": "derivatives.entry",
    "jvp": "derivatives.entry",
    "kernel": "python.decorators",
    "load": "module",
    "stop_gradient": "derivatives.entry",
    "struct": "python.structs",
    "value_and_grad": "derivatives.entry",
    "vjp": "derivatives.entry",
    "with_gradient": "derivatives.entry",
}

_use_library(lambda: _import_module("lanewise.ops"))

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
    "export",
    "from_wgpu",
    "function",
    "fuse",
    "grad",
    "jvp",
    "kernel",
    "load",
    "stop_gradient",
    "struct",
    "to_device",
    "to_ints",
    "value_and_grad",
    "vjp",
    "with_gradient",
    "zeros",
]


def _on_first_use(name: str) -> _typing.Any:
    """What is imported on first use, and the language's own names, such as `u64` and `grid`."""
    if name in ("linalg", "ops", "random", "testing"):
        return _import_module(f"lanewise.{name}")
    if name in _LAZY:
        return getattr(_import_module(f"lanewise.{_LAZY[name]}"), name)
    if name in ("einsum", "tensordot"):  # opt_einsum seeks them here, or it takes the host's way
        return getattr(_import_module("lanewise.ops"), name)
    if not name.startswith("_"):
        from lanewise.calls.words import word
        from lanewise.frontend.check.builtins import NAMES

        if name in NAMES:
            return word(name)
    raise AttributeError(f"module 'lanewise' has no attribute {name!r}")


if _typing.TYPE_CHECKING:
    from lanewise import word_types as _word_types

    __all__ += _word_types.__all__  # or pyright would take them for private
else:  # a checker that saw this would accept every name, however it is spelt
    __getattr__ = _on_first_use


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
