"""What the array functions share: their kernels, where they run, and axes."""

import operator
from functools import cache, lru_cache
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from lanewise.array import host_values
from lanewise.array.creation import empty
from lanewise.array.device_array import Array, to_device
from lanewise.base.errors import ArgumentError
from lanewise.calls.execution import device_for
from lanewise.ir.types import from_dtype
from lanewise.module import Module, load
from lanewise.ops import times
from lanewise.ops.nesting import arrays_in, gathered
from lanewise.runtime.device import Device

Shape = tuple[int, ...]
# Whether to use the tiles meant for a GPU. Software adapters take seconds to compile those.
_LARGE_TILES = ("discrete", "integrated", "other")
BUSY_GROUPS = 1024
"""Enough groups of 256 lanes to keep a large GPU busy."""


class AxisError(ArgumentError, IndexError):
    """An axis that the array does not have."""


@cache
def library(name: str) -> Module:
    """Every kernel of the array library is loaded here, and so takes its options from here."""
    # A product's terms are added in no promised order, so rounding each only once loses nothing.
    contracts = name.startswith(("matrices", "sliding", "linalg/", "fft/"))
    path = Path(__file__).parent / f"{name}.lw"
    return load(path, int64="auto", fast_math="contract" if contracts else False)


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


def is_emulated(dtype: np.dtype[Any], device: Device) -> bool:
    """Whether its arithmetic is f64's in integers, of which each copy takes long to compile."""
    return dtype in (np.float64, np.complex128) and "mul" not in device.target.exact_f64


def likes_large_tiles(device: Device) -> bool:
    return device.kind in _LARGE_TILES


@lru_cache(maxsize=1024)
def supported(dtype: Any, what: str) -> np.dtype[Any]:
    element = from_dtype(np.dtype(dtype))
    host_values.refuse_compound(np.dtype(dtype), what)
    if element is None:
        raise ArgumentError(f"{what} would be {np.dtype(dtype).name}, which Lanewise lacks")
    return element.dtype


def refuse_ordering(dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind == "c":
        fix = "use `abs(z)`, `z.real` or `z.imag`"
        raise ArgumentError(f"`{name}` does not work on complex numbers; {fix}")


def refuse_lost_part(source: np.dtype[Any], to: np.dtype[Any]) -> None:
    """numpy would drop the imaginary parts, with a warning."""
    if source.kind == "c" and to.kind not in "bc":
        fix = "take its `.real`, its `.imag` or its `abs(...)`"
        raise ArgumentError(f"{to.name} cannot hold {source.name}; {fix}")


def dtype_of(dtype: Any) -> np.dtype[Any]:
    """A `dtype=` argument. As in numpy, "int" has 64 bits; the language's `int` has 32."""
    is_int = isinstance(dtype, str) and dtype == "int"
    return np.dtype(int) if is_int else host_values.dtype_argument(dtype).dtype


@cache
def type_name(dtype: np.dtype[Any]) -> str:
    """The language's name for it, which is what a type variable takes."""
    return host_values.dtype_argument(dtype).name


def as_array(value: Any, what: str) -> Any:
    value = gathered(value)
    return value if isinstance(value, Array) else host_values.as_ndarray(value, what)


def out_dtype(out: Any) -> np.dtype[Any] | None:
    if out is None:
        return None
    if not isinstance(out, Array | np.ndarray):
        raise ArgumentError(f"`out` must be a numpy array or an lw.Array, not {type(out).__name__}")
    return supported(out.dtype, "`out`")


class Location:
    """Where one call runs. Its result stays on the device if any argument is there."""

    def __init__(self, *arguments: Any) -> None:
        resident = arrays_in(arguments)
        self.device, self._arguments = device_for(resident), arguments
        self.stays = bool(resident) or self.device.is_staging

    def put(self, value: Any, what: str = "the array", allows_nat: bool = True) -> Array:
        if isinstance(joined := gathered(value), Array):
            supported(joined.dtype, what)
            return joined
        array = host_values.with_times(value, what)
        if not allows_nat:
            times.refuse_nat(array, what)
        array = host_values.as_ndarray(array, what)
        supported(array.dtype, what)
        return to_device(array, self.device)

    def give(self, result: Array, out: Any = None, any_cast: bool = False) -> Any:
        """With `any_cast`, `out` may be of a lower kind than `result`, as in numpy's reductions."""
        if (to := out_dtype(out)) is None:
            return result if self.stays else result.numpy()[()]
        times.check_unit(out, self._arguments, "`out`")
        if out.shape != result.shape:
            raise ArgumentError(f"`out` must be an array of shape {result.shape}")
        if not any_cast and not np.can_cast(result.dtype, to, "same_kind"):
            raise ArgumentError(f"`out` of {to.name} cannot take {result.dtype.name}")
        refuse_lost_part(result.dtype, to)
        module, name = library("elementwise"), type_name(to)
        return module.unary(result, op=module.positive, Left=name, Result=name, out=out)


def like(array: Array, shape: Shape, dtype: Any = None) -> Array:
    return empty(shape, array.dtype if dtype is None else dtype, array.device)


def axis_of(axis: Any, ndim: int) -> int:
    try:
        index = operator.index(axis)
    except TypeError:
        raise ArgumentError(f"an axis must be an integer, not {axis!r:.60}") from None
    if not -ndim <= index < ndim:
        raise AxisError(f"axis {index} is out of bounds for an array with {ndim} axes")
    return index % ndim


def axes_of(axis: Any, ndim: int) -> list[int]:
    several = isinstance(axis, (tuple, list, range)) or (type(axis) is np.ndarray and axis.ndim)
    given = range(ndim) if axis is None else axis if several else [axis]
    axes = [axis_of(each, ndim) for each in given]
    if len(set(axes)) < len(axes):
        raise ArgumentError(f"{axis} names an axis twice")
    return axes


def reduced_axes(axis: Any, ndim: int) -> list[int]:
    """numpy lets a reduction name the axis 0 or -1 of a 0-dimensional array."""
    if not ndim and isinstance(axis, int | np.integer) and axis in (0, -1):
        return []
    return sorted(axes_of(axis, ndim))


def around(shape: Shape, axis: int, count: int = 1) -> tuple[int, int, int]:
    """The sizes before, of, and after `count` axes."""
    return prod(shape[:axis]), prod(shape[axis : axis + count]), prod(shape[axis + count :])


def accumulator(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype("f4") if dtype.kind not in "bui" and dtype.itemsize == 2 else dtype
