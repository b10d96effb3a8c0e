"""Questions about dtypes, which are numpy's own, and about shapes. None reads an array."""

from typing import Any

import numpy as np

from lanewise.array.device_array import Array
from lanewise.base.errors import ArgumentError
from lanewise.ops.common import as_array, axis_of
from lanewise.ops.composing import is_weak, shape
from lanewise.ops.creation import empty

__all__ = [
    *("can_cast", "finfo", "iinfo", "iscomplexobj", "isrealobj", "isscalar", "ndarray", "ndim"),
    *("result_type", "shape", "size"),
]


def _described(value: Any) -> Any:
    return value.dtype if isinstance(value, Array | np.ndarray) else value


def result_type(*arrays_and_dtypes: Any) -> np.dtype[Any]:
    """The dtype that numpy promotes these arrays, dtypes and numbers to."""
    return np.result_type(
        *(x.__class__() if is_weak(x) else _described(x) for x in arrays_and_dtypes)
    )


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    """Whether an array or a dtype converts to the dtype `to` under that rule."""
    return bool(np.can_cast(_described(from_), to, casting))


class FloatInfo:
    """numpy's `finfo`, but each limit is a Python float, as the array API standard asks."""

    def __init__(self, limits: Any) -> None:
        self._limits = limits

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._limits, name)
        is_narrow = isinstance(value, np.floating) and not isinstance(value, float)
        return float(value) if is_narrow else value

    def __repr__(self) -> str:
        return repr(self._limits)


def finfo(dtype: Any) -> FloatInfo:
    """The limits of a float or complex dtype, or of an array's."""
    return FloatInfo(np.finfo(_described(dtype)))


def iinfo(dtype: Any) -> Any:
    """The limits of an integer dtype, or of an array's."""
    return np.iinfo(_described(dtype))


def iscomplexobj(x: Any) -> bool:
    """Whether its dtype is complex."""
    return bool(as_array(x, "the array").dtype.kind == "c")


def isrealobj(x: Any) -> bool:
    """Whether its dtype is not complex."""
    return not iscomplexobj(x)


def isscalar(element: Any) -> bool:
    """Whether it is a number. A device array with no axes counts, since it stands for one."""
    return not element.ndim if isinstance(element, Array) else np.isscalar(element)


def ndim(a: Any) -> int:
    """How many axes it has."""
    return len(shape(a))


def size(a: Any, axis: int | None = None) -> int:
    """How many elements it has, or one axis has."""
    array = as_array(a, "the array")
    count: int = array.size if axis is None else array.shape[axis_of(axis, array.ndim)]
    return count


class _EitherArray(type):
    """Lets `ndarray` stand for both types that the library returns."""

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, Array | np.ndarray)

    def __subclasscheck__(cls, kind: type) -> bool:
        return kind is cls or issubclass(kind, Array | np.ndarray)

    def __getitem__(cls, _: Any) -> type:
        return cls  # as in the annotation `ndarray[Any, Any]`

    def __call__(cls, shape: Any, dtype: Any = None, buffer: Any = None, order: Any = "C") -> Any:
        if buffer is not None:
            raise ArgumentError("a device array cannot use a host's buffer; copy it with `asarray`")
        return empty(shape, dtype, order)


class ndarray(metaclass=_EitherArray):
    """In `isinstance`, an `lw.Array` or a numpy array. Calling it is calling `empty`."""
