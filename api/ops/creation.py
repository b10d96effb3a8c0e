"""New device arrays with numpy's default dtypes: from data, or with one value throughout.

These are not recorded as steps of their own, so that in a fused function their numbers may vary.
"""

from typing import Any

import numpy as np

from lanewise.array import creation, host_values
from lanewise.array.device_array import Array, to_device
from lanewise.base.errors import ArgumentError
from lanewise.ops.common import as_array, dtype_of, library, refuse_lost_part, type_name
from lanewise.ops.composing import check_choice, is_weak
from lanewise.ops.elementwise import as_operand, astype
from lanewise.ops.nesting import arrays_in, gathered
from lanewise.runtime import registry
from lanewise.runtime.device import Device

__all__ = [
    *("array", "asanyarray", "asarray", "ascontiguousarray", "asfortranarray", "copy"),
    *("empty", "empty_like"),
    *("from_dlpack", "frombuffer", "fromiter", "full", "full_like", "ones", "ones_like"),
    *("zeros", "zeros_like"),
]
# A device array's layout shows in nothing that it computes, so every order is accepted.
_ORDERS = (None, "C", "F", "A", "K")


def device_of(device: Any, *values: Any) -> Device:
    """The one that is named, or else that of the first device array, or else the current one."""
    resident = [] if device is not None else arrays_in(values)
    return resident[0].device if resident else registry.device(device)


def asarray(
    obj: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: bool | None = None
) -> Any:
    """`obj` as a device array. One that needs no change is returned, unless `copy` is true."""
    check_choice(order, _ORDERS, "`order`")
    to = None if dtype is None or _is_time(dtype) else dtype_of(dtype)
    if isinstance(obj, Array):
        moves = device is not None and registry.device(device) is not obj.device
        converts = to is not None and to != obj.dtype
        if copy is False and (moves or converts):
            raise ArgumentError("another dtype or device takes a copy, which `copy=False` forbids")
        result = astype(obj, dtype) if converts or (to is None and dtype is not None) else obj
        if moves:
            return to_device(result, device)
        if result._type.is_number:  # unlike the number, the array may be updated in place
            return (result if copy is False else result.copy())[...]
        return result.copy() if copy and not converts else result
    if copy is False:
        raise ArgumentError("data on the host must be copied to a device; `copy=False` forbids it")
    if isinstance(joined := gathered(obj, to), Array):
        return asarray(joined, device=device)
    if is_weak(obj) and obj.__class__ is not type(obj):  # a number that may vary, in `lw.fuse`
        return full((), obj, to, device=device)
    return to_device(_on_host(obj, dtype if to is None else to), device)


def _is_time(dtype: Any) -> bool:
    try:
        return np.dtype(dtype).kind in "mM"
    except TypeError:
        return False


def _on_host(obj: Any, dtype: Any) -> Any:
    data = host_values.with_times(obj, "the data")
    if dtype is None or data.dtype == dtype:
        return data
    refuse_lost_part(data.dtype, np.dtype(dtype))
    try:
        with np.errstate(over="ignore"):
            # Python's numbers convert by value, and not through the dtype that numpy guessed.
            return np.asarray(obj if host_values.converts_by_value(obj) else data, dtype)
    except (OverflowError, TypeError, ValueError) as problem:
        raise ArgumentError(f"the data does not convert to {np.dtype(dtype)}: {problem}") from None


asanyarray = asarray


def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    device: Any = None,
) -> Any:
    """A new device array with the data of `object`, and at least `ndmin` axes."""
    result = asarray(object, dtype, order, device=device, copy=copy)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    """`a` in C order, with at least one axis. It is copied only if it is in another order."""
    result = array(a, dtype, copy=None, ndmin=1)
    return result._contiguous()


asfortranarray = ascontiguousarray


def copy(a: Any, order: Any = "K") -> Any:
    """A new device array with the same elements."""
    return array(a, order=order)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Any:
    """A device array with the data of any array that can export itself to the host by DLPack."""
    if isinstance(x, Array):
        return asarray(x, device=device, copy=copy)
    if copy is False:
        raise BufferError("another library's array must be copied; `copy=False` forbids it")
    is_on_host = x.__dlpack_device__()[0] == 1
    return to_device(np.from_dlpack(x) if is_on_host else np.from_dlpack(x, device="cpu"), device)


def frombuffer(buffer: Any, dtype: Any = float, count: int = -1, offset: int = 0) -> Any:
    """A device array with a copy of those bytes."""
    return to_device(np.frombuffer(buffer, dtype, count, offset))


def fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    """A device array of the numbers that an iterable yields."""
    return to_device(np.fromiter(iter, dtype_of(dtype), count))


def _float_by_default(dtype: Any) -> np.dtype[Any]:
    if isinstance(dtype, list) or getattr(dtype, "names", None):
        of_structs: np.dtype[Any] = np.dtype(dtype)
        return of_structs
    return dtype_of(float if dtype is None else dtype)


def _sizes(shape: Any) -> Any:
    is_vector = isinstance(shape, np.ndarray | Array) and shape.ndim == 1
    return shape.tolist() if is_vector else tuple(shape) if isinstance(shape, range) else shape


def empty(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> Any:
    """An array whose contents are undefined."""
    check_choice(order, _ORDERS, "`order`")
    return creation.empty(_sizes(shape), _float_by_default(dtype), device)


def zeros(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> Any:
    """An array of zeros."""
    check_choice(order, _ORDERS, "`order`")
    return creation.zeros(_sizes(shape), _float_by_default(dtype), device)


def ones(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> Any:
    """An array of ones."""
    return full(shape, 1, _float_by_default(dtype), order, device=device)


def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None
) -> Any:
    """An array of one value, or of an array that broadcasts to `shape`."""
    is_number = is_weak(fill_value) or isinstance(fill_value, np.number)
    value = fill_value if is_number else as_array(fill_value, "`fill_value`")
    if dtype is None:
        is_huge = value.__class__ is int and value >= 2**63
        dtype = "uint64" if is_huge else value.__class__ if is_weak(value) else value.dtype
    result = empty(shape, dtype, order, device=device_of(device, value))
    with result.device:
        if not is_number:
            result[...] = to_device(value) if isinstance(value, Array) else value
            return result
        number = as_operand(value, result.dtype, "full")
        return library("elementwise").positive(number, T=type_name(result.dtype), out=result)


def _like(a: Any, dtype: Any, shape: Any, device: Any) -> dict[str, Any]:
    model = as_array(a, "the array")
    return {
        "shape": model.shape if shape is None else shape,
        "dtype": model.dtype if dtype is None else dtype,
        "device": device_of(device, model),
    }


def empty_like(
    a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None, device: Any = None
) -> Any:
    """`empty`, with the shape, dtype and device of `a`."""
    return empty(order=order, **_like(a, dtype, shape, device))


def zeros_like(
    a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None, device: Any = None
) -> Any:
    """`zeros`, with the shape, dtype and device of `a`."""
    return zeros(order=order, **_like(a, dtype, shape, device))


def ones_like(
    a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None, device: Any = None
) -> Any:
    """`ones`, with the shape, dtype and device of `a`."""
    return ones(order=order, **_like(a, dtype, shape, device))


def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    *,
    shape: Any = None,
    device: Any = None,
) -> Any:
    """`full`, with the shape, dtype and device of `a`."""
    return full(fill_value=fill_value, order=order, **_like(a, dtype, shape, device))
