"""Splits a fused function's arguments into its signature, and the inputs that may vary."""

from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, is_dataclass
from decimal import Decimal
from types import MethodType
from typing import Any

import numpy as np

from lanewise.array import host_values, records
from lanewise.array.device_array import Array, time_of
from lanewise.base.errors import ArgumentError
from lanewise.calls import trees
from lanewise.graphs import purity
from lanewise.graphs.struct_scalars import is_struct
from lanewise.ir.types import from_dtype

_ARRAY_PROTOCOLS = ("__array__", "__dlpack__", "__array_interface__")


@dataclass(frozen=True, slots=True)
class Register:
    """Stands for an input, or for the result of a recorded call."""

    number: int


def is_number(value: Any) -> bool:
    """Whether `value` is a number that may vary. A bool is not, since it usually picks a branch."""
    return type(value) in (int, float) or (isinstance(value, np.number) and value.dtype.kind != "m")


class Arguments:
    """The arguments of one call."""

    def __init__(
        self, parameters: Sequence[str], args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> None:
        self.inputs: list[Any] = []
        self.names: list[str] = []
        self.forms: list[Any] = []
        """The form of each input: a number's type, or an array's dtype, rank and unit of time."""
        self.signature: list[Any] = [*keywords]
        self.objects: list[Any] = []
        """The arguments that are passed on unchanged, in which the function may find state."""
        self.converted: dict[int, Any] = {}
        """The original of each input that had to be converted to a numpy array, by register."""
        self.tree = (
            [
                self._add(parameters[k] if k < len(parameters) else f"arg{k}", x)
                for k, x in enumerate(args)
            ],
            {name: self._add(name, value) for name, value in keywords.items()},
        )
        """`args` and `keywords`, with a register in place of each input."""

    def _add(self, name: str, value: Any) -> Any:
        kind = type(value)
        if kind is Array:
            self.signature.append(value._type.is_number)
            return self._input(
                name, value, (value._type.dtype, len(value._type.shape), value._type.time)
            )
        if is_number(value):
            return self._input(name, value, kind)
        if kind is slice and not any(isinstance(x, Array) for x in trees.leaves(value)):
            self.signature.append(trees.comparable(value))
            return value
        if is_struct(value):
            return self._input(name, deepcopy(value), (kind, value.dtype))
        if isinstance(value, np.ndarray) and value.dtype.names and not hasattr(value, "mask"):
            dtype = records.struct_for(value.dtype.newbyteorder("="), f"`{name}`").dtype
            return self._input(name, np.asarray(value), (dtype, value.ndim, None))
        if kind is list and all(map(_is_plain_data, trees.leaves(value))):
            self.signature.append(repr(value))  # it converts by value, like a literal
            return value
        if kind in (tuple, list, dict) or (isinstance(value, tuple) and hasattr(kind, "_make")):
            keys = list(value if kind is dict else range(len(value)))
            self.signature.append((kind, *keys, *map(type, keys)))
            self.objects += kind, *keys
            items = [self._add(f"{name}_{key}", value[key]) for key in keys]
            return dict(zip(keys, items, strict=True)) if kind is dict else _like(value, items)
        if is_host_array(value):
            array = host_values.with_times(value, f"`{name}`")
            if (element := from_dtype(host_values.as_ndarray(array, name).dtype)) is None:
                raise ArgumentError(f"`{name}` is {array.dtype.name}, which Lanewise lacks")
            if array is not value:
                self.converted[len(self.inputs)] = value
            return self._input(name, array, (element.dtype, array.ndim, time_of(array)))
        if not (issubclass(kind, Hashable) or is_dataclass(value) or hasattr(value, "__dict__")):
            raise ArgumentError(
                f"`{name}` is a {kind.__name__}; a fused function takes arrays, numbers, objects, "
                "hashable values, and tuples, lists and dicts of those"
            )
        self.signature.append(_identity(value))
        self.objects.append(value)
        return value

    def _input(self, name: str, value: Any, form: Any) -> Register:
        self.signature.append(form)
        self.forms.append(form)
        self.names.append(name)
        self.inputs.append(value)
        return Register(len(self.inputs) - 1)


def _identity(value: Any) -> Hashable:
    """A key that two arguments share only if a function can never tell them apart."""
    kind: Any = type(value)
    if kind in (float, complex, Decimal) or issubclass(kind, (np.generic, np.dtype)):
        return kind, repr(value)  # equal ones may differ in their sign, digits or unit
    if kind is MethodType or purity.is_constant(value):
        return kind, value
    if kind is tuple or kind is frozenset:
        return kind, *map(_identity, value)
    if hasattr(kind, "__dataclass_params__") and kind.__dataclass_params__.frozen:
        given = {each.name: getattr(value, each.name, None) for each in fields(kind)}
        return kind, *map(_identity, (given | getattr(value, "__dict__", {})).values())
    # The recording's snapshot keeps the value alive, so its `id` is not reused.
    return id(value)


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
