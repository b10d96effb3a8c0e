"""Nested tuples, lists and dicts of arguments and results."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from lanewise.array.device_array import Array


def mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    kind = type(tree)
    if kind is tuple or kind is list:
        return kind([mapped(change, item) for item in tree])
    if kind is dict:
        return {key: mapped(change, item) for key, item in tree.items()}
    if kind is slice:
        return slice(change(tree.start), change(tree.stop), change(tree.step))
    if issubclass(kind, tuple) and hasattr(kind, "_make"):
        return kind._make(mapped(change, item) for item in tree)
    return change(tree)


def leaves(tree: Any) -> Iterator[Any]:
    if not issubclass(type(tree), (tuple, list, dict, slice)):
        return iter((tree,))
    found: list[Any] = []
    mapped(found.append, tree)
    return iter(found)


def comparable(value: Any) -> Hashable:
    """Equal only for values that no call can tell apart, as it can 1 from 1.0."""
    kind: Any = type(value)
    if kind is float:
        return kind, value.hex()
    if kind is complex:
        return kind, value.real.hex(), value.imag.hex()
    if kind is str:
        return str(value)
    if issubclass(kind, (tuple, list)):
        return kind, *map(comparable, value)
    if kind is slice:
        return kind, *map(comparable, (value.start, value.stop, value.step))
    if kind is dict:
        return kind, *map(comparable, value.items())
    if issubclass(kind, (np.ndarray, np.generic)):
        return kind, value.dtype, value.shape, value.tobytes()
    return (kind, value) if kind.__hash__ and not issubclass(kind, Array) else object()
