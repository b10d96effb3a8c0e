"""All that there is to know about a device array, other than its contents."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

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


_in_use: WeakValueDictionary[Any, ArrayType] = WeakValueDictionary()


def array_type(
    device: "Device", shape: tuple[int, ...], dtype: np.dtype[Any], time: Any = None
) -> ArrayType:
    key = device, shape, dtype, time
    return _in_use.get(key) or _in_use.setdefault(key, ArrayType(*key))
