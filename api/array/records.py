"""Turns what a caller passes for a struct into numpy's records, or says why not."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from math import prod
from typing import Any

import numpy as np

from lanewise.array import host_values
from lanewise.base import limits
from lanewise.base.errors import ArgumentError, counted, suggestion
from lanewise.ir.types import (
    Lanes,
    Scalar,
    Struct,
    Type,
    axes_of,
    fixed,
    from_dtype,
    on_host,
    stored,
)


def check_dtype(dtype: np.dtype[Any], struct: Struct, what: str) -> None:
    """Its fields must have the struct's names and types, in any order and with any padding."""
    if not dtype.names:
        raise ArgumentError(
            f"{what} must be a structured array of {struct}, not {dtype.name}; "
            f"make one with `np.zeros(n, {struct}.dtype)`"
        )
    _check_fields(dtype, struct.dtype, what, str(struct))


def _check_fields(given: np.dtype[Any], wanted: np.dtype[Any], what: str, path: str) -> None:
    own, names = given.names or (), wanted.names or ()
    for name in (name for name in names if name not in own):
        hint = suggestion(name, own)
        found = f"its fields are {', '.join(own)}" if hint is None else hint
        raise ArgumentError(f"{what} lacks the field `{name}` of `{path}`; {found}")
    for name in (name for name in own if name not in names):
        raise ArgumentError(f"{what} has a field `{name}`, which `{path}` lacks")
    for name in names:
        ours, theirs = wanted[name], given[name]
        if ours.base.names and theirs.base.names and ours.shape == theirs.shape:
            _check_fields(theirs.base, ours.base, what, f"{path}.{name}")
        elif (ours.shape, ours.base) != (theirs.shape, theirs.base.newbyteorder("=")):
            raise ArgumentError(
                f"`{path}.{name}` is {_shown(ours)}, but in {what} that field is {_shown(theirs)}"
            )


def _shown(dtype: np.dtype[Any]) -> str:
    name = "a struct" if dtype.base.names else dtype.base.name
    return f"{name} of shape {dtype.shape}" if dtype.shape else name


def input_array(value: Any, to: Scalar | Struct, what: str) -> Lanes:
    """`host_values.input_array`, for structs too. A list is an axis, and a tuple is one struct."""
    if isinstance(to, Scalar):
        return host_values.input_array(value, to, what)
    if isinstance(value, list):
        rows = [input_array(item, to, what) for item in value]
        if len({row.shape for row in rows}) > 1:
            raise ArgumentError(f"{what} is not a regular array")
        whole = np.zeros((len(rows), *(rows[0].shape if rows else ())), to.dtype)
        for position, row in enumerate(rows):
            copy_to(whole[position, ...], row)
        return whole
    if isinstance(value, np.ndarray | np.void) and not isinstance(value, np.ma.MaskedArray):
        check_dtype(value.dtype, to, what)
        return in_layout(np.asarray(value), to.dtype)
    record = np.zeros((), to.dtype)
    for name, item, given in zip(to.fields, to.items, _fields_in(value, to, what), strict=True):
        record[name] = field_array(given, item, f"the field `{name}` of {what}")
    return record


def field_array(value: Any, type_: Type, what: str) -> Lanes:
    """One value of any type but a plain tuple. Its numbers convert by value, as scalars do."""
    core, shape = axes_of(stored(type_))
    value = list(value) if shape and isinstance(value, tuple) else value
    if isinstance(core, Scalar) and isinstance(value, np.ndarray) and not core.is_wide:
        value = host_values.as_ndarray(value, what).tolist()
    if isinstance(core, Struct) and shape and isinstance(value, list):
        inner = type_.items[0]
        value = [field_array(item, inner, what) for item in value]
    array = input_array(value, core, what)
    if array.shape != (words := on_host(type_)[1]):
        raise ArgumentError(f"{what} must be {type_}, of shape {words}, not {array.shape}")
    return array


def _fields_in(value: Any, struct: Struct, what: str) -> list[Any]:
    given: Mapping[Any, Any]
    if isinstance(value, Mapping):
        given = value
    elif is_dataclass(value) and not isinstance(value, type):
        given = {name: getattr(value, name) for name in value.__dataclass_fields__}
    elif isinstance(value, tuple):
        names = getattr(value, "_fields", struct.fields)
        if len(value) > len(names):
            raise ArgumentError(f"{what} has {counted(len(names), 'field')}, not {len(value)}")
        given = dict(zip(names, value, strict=False))
    else:
        raise ArgumentError(
            f"{what} must be a {struct}: a tuple, a dict, a dataclass or numpy's records, "
            f"not {type(value).__name__}"
        )
    for name in given.keys() - {*struct.fields}:
        hint = suggestion(str(name), struct.fields) or f"it has {', '.join(struct.fields)}"
        raise ArgumentError(f"{struct} has no field `{name}`, which {what} gives; {hint}")
    defaults = struct.defaults
    for name in (name for name in struct.fields if name not in given and name not in defaults):
        raise ArgumentError(f"{what} lacks the field `{name}` of `{struct}`")
    return [given[name] if name in given else defaults[name] for name in struct.fields]


def structured(value: Any) -> np.dtype[Any] | None:
    """The dtype of a structured array, a record or a struct, or a structured dtype itself."""
    is_listed = isinstance(value, list) and bool(value) and isinstance(value[0], tuple)
    dtype = value if isinstance(value, np.dtype) else getattr(value, "dtype", None)
    dtype = np.dtype(value) if is_listed and isinstance(value[0][0], str) else dtype
    return dtype if isinstance(dtype, np.dtype) and dtype.names else None


def struct_for(dtype: np.dtype[Any], what: str) -> Struct:
    """The struct with the same fields in the same order."""
    items = []
    for name in dtype.names or ():
        base, shape = dtype[name].base, dtype[name].shape
        core = struct_for(base, what) if base.names else from_dtype(base)
        if core is None or not 0 < prod(shape) <= limits.TUPLE_ITEMS:
            shown = _shown(dtype[name])
            raise ArgumentError(f"a device cannot hold the field `{name}` of {what}: it is {shown}")
        items.append(fixed(core, *shape))
    return Struct(tuple(items), "record", dtype.names or ())


def in_layout(array: Lanes, dtype: np.dtype[Any]) -> Lanes:
    """`array.astype(dtype)`, except that fields are matched by name and not by position."""
    if array.dtype == dtype or not dtype.names:
        return array.astype(dtype, copy=False)
    copy_to(result := np.zeros(array.shape, dtype), array)
    return result


def copy_to(target: Lanes, source: Lanes) -> None:
    """`np.copyto`, by the names of any fields. It leaves what lies between them alone."""
    for name in target.dtype.names or ():
        copy_to(target[name], source[name])
    if not target.dtype.names:
        np.copyto(target, source)


def element_argument(dtype: Any) -> Scalar | Struct:
    """Reads the `dtype` of a new array."""
    found = structured(dtype)
    return host_values.dtype_argument(dtype) if found is None else struct_for(found, "`dtype`")
