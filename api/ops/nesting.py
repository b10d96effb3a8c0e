"""Lists and tuples that hold device arrays, which become one array without leaving the device."""

from itertools import chain
from typing import Any

import numpy as np

from lanewise.array import host_values
from lanewise.array.creation import empty
from lanewise.array.device_array import Array
from lanewise.base.errors import ArgumentError

_MOST_AXES = 64


def arrays_in(value: Any) -> list[Array]:
    """The device arrays that `value` is, or holds at any depth."""
    if not isinstance(value, list | tuple):
        return [value] if isinstance(value, Array) else []
    found: list[Array] = []
    level = value
    for _ in range(_MOST_AXES):
        kinds = set(map(type, level))  # a long list of numbers costs only this
        if any(issubclass(kind, Array) for kind in kinds):
            found += [item for item in level if isinstance(item, Array)]
        if not any(issubclass(kind, list | tuple) for kind in kinds):
            break
        rows = {id(row): row for row in level if isinstance(row, list | tuple)}
        level = list(chain.from_iterable(rows.values()))
    return found


def gathered(value: Any, dtype: Any = None) -> Any:
    """One device array in place of a list or tuple that holds some. Anything else is unchanged."""
    if not isinstance(value, list | tuple) or not (resident := arrays_in(value)):
        return value
    parts: dict[tuple[int, ...], Any] = {}
    shape = _collect(value, (), parts)
    if dtype is None:
        dtype = np.result_type(*{_dtype(part) for part in parts.values()})
    result = empty(shape, dtype, resident[0].device)
    for place, part in parts.items():
        result[place] = part
    return result


def _dtype(part: Any) -> np.dtype[Any]:
    # Not `type`, which a number that `lw.fuse` is recording cannot answer for.
    found: np.dtype[Any] = part.dtype if hasattr(part, "dtype") else np.dtype(part.__class__)
    return found


def _collect(value: Any, place: tuple[int, ...], parts: dict[Any, Any]) -> tuple[int, ...]:
    """Notes what goes at each place from `place` down, and gives the shape of `value`."""
    if isinstance(value, list | tuple) and arrays_in(value) and len(place) < _MOST_AXES:
        first, *rest = (_collect(item, (*place, k), parts) for k, item in enumerate(value))
        for other in rest:
            if other != first:
                raise ArgumentError(f"a list mixes the shapes {first} and {other}")
        return len(value), *first
    if not isinstance(value, Array | int | float | complex | np.number):
        value = host_values.as_ndarray(value, "an item of the list")
    parts[place] = value
    return tuple(getattr(value, "shape", ()))
