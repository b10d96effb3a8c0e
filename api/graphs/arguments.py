"""Splits a fused function's arguments into its signature, and the inputs that may vary."""

from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np

from lanewise import host_values
from lanewise.array import Array
from lanewise.graphs import trees
from lanewise.ir.errors import ArgumentError
from lanewise.ir.types import from_dtype

_ARRAY_PROTOCOLS = ("__array__", "__dlpack__", "__array_interface__")


@dataclass(frozen=True, slots=True)
class Register:
    """Stands for an input, or for the result of a recorded call."""

    number: int


def is_number(value: Any) -> bool:
    """A bool is not: it is there to choose a branch."""
    return type(value) in (int, float) or (isinstance(value, np.number) and value.dtype.kind != "m")


class Arguments:
    def __init__(self) -> None:
        self.inputs: list[Any] = []
        self.names: list[str] = []
        self.signature: list[Any] = []

    def add(self, name: str, value: Any) -> Any:
        """Gives `value` with a register in place of each input."""
        kind = type(value)
        if kind is Array:
            return self._input(name, value, (value._dtype, len(value._shape)))
        if is_number(value):
            return self._input(name, value, kind)
        if kind is list and all(map(_is_plain_data, trees.leaves(value))):
            self.signature.append(repr(value))  # it converts by value, like a literal
            return value
        if kind in (tuple, list, dict) or (isinstance(value, tuple) and hasattr(kind, "_make")):
            keys = list(value if kind is dict else range(len(value)))
            self.signature.append((kind, *keys, *map(type, keys)))
            items = [self.add(f"{name}_{key}", value[key]) for key in keys]
            return dict(zip(keys, items, strict=True)) if kind is dict else _like(value, items)
        if is_host_array(value):
            array = host_values.as_ndarray(value, f"`{name}`")
            if (element := from_dtype(array.dtype)) is None:
                raise ArgumentError(f"`{name}` is {array.dtype.name}, which Lanewise lacks")
            return self._input(name, array, (element.dtype, array.ndim))
        try:
            hash(value)
        except TypeError:
            raise ArgumentError(
                f"`{name}` is a {kind.__name__}; a fused function takes arrays, numbers, hashable "
                "values, and tuples, lists and dicts of those"
            ) from None
        current = value._current() if getattr(value, "_is_live", False) else value
        # A field of 1 equals one of 1.0, but gives another dtype.
        self.signature.append((kind, current, is_dataclass(value) and repr(value)))
        return value

    def _input(self, name: str, value: Any, form: Any) -> Register:
        self.signature.append(form)
        self.names.append(name)
        self.inputs.append(value)
        return Register(len(self.inputs) - 1)


def _like(sequence: Any, items: list[Any]) -> Any:
    return getattr(sequence, "_make", type(sequence))(items)


def _is_plain_data(value: Any) -> bool:
    return type(value) in (bool, int, float)


def is_host_array(value: Any) -> bool:
    if isinstance(value, np.generic | type | str):
        return False
    if any(hasattr(value, protocol) for protocol in _ARRAY_PROTOCOLS):
        return True
    try:
        memoryview(value)
    except TypeError:
        return False
    return True
