"""`a[key]` and `a[key] = value`, for the keys and values that need kernels."""

from functools import lru_cache
from typing import Any

import numpy as np

from lanewise.array import host_values, records, views
from lanewise.array.array_types import ArrayType
from lanewise.array.creation import zeros
from lanewise.array.device_array import Array, are_same_elements, in_unit, time_of, to_device
from lanewise.array.items import basic_view
from lanewise.array.recorder import recorded
from lanewise.base.errors import ArgumentError
from lanewise.calls.plans import replayed
from lanewise.calls.staging import Stage, allocation_of
from lanewise.ops import gathers, keys, times
from lanewise.ops.common import library, like, refuse_lost_part, supported, type_name
from lanewise.ops.elementwise import as_operand, converted
from lanewise.ops.nesting import gathered
from lanewise.ops.transposing import packed

_NUMBERS: Any = (int, float, complex, np.number, np.bool_)
_RECORD_IS_A_COPY = (
    "indexing every axis by an integer gives a copy, so assigning to its field would not change "
    "the array; name the field first, as in `a['x'][i] = 1`"
)


@replayed
def copied(view: Array) -> Array:
    result: Array = times.marked(packed(view), time_of(view))
    return result


def element(view: Array, key: Any) -> Array:
    """What a basic key that leaves no axis gives: a copy, unless it has `...`."""
    if any(item is ... for item in (key if isinstance(key, tuple) else (key,))):
        return view
    copy = view.copy()
    copy._type = _element_type(copy._type)
    return copy


@lru_cache(maxsize=256)
def _element_type(type_: ArrayType) -> ArrayType:
    return type_.but(refusal=_RECORD_IS_A_COPY) if type_.dtype.names else type_.but(is_number=True)


@recorded
def item(array: Array, key: Any) -> Array:
    if isinstance(key, str):
        return views.field(array, key)
    items = keys.items_of(key)
    if not any(map(keys.is_array, items)):
        view = views.sliced(array, items)
        return view if view.ndim else element(view, items)
    result: Array = _gathered(array, *items)
    return result


@replayed
def _gathered(array: Array, *items: Any) -> Array:
    selection = keys.select(array, items)
    result: Array = times.marked(gathers.gathered(selection), time_of(array))
    are_numbers = all(not x.ndim and x.dtype != bool for x in selection.arrays)
    if result.ndim and are_numbers and isinstance(stage := array.device, Stage):
        stage.false_views[allocation_of(result)] = allocation_of(array), len(stage.launches)
    return result


def set_item(array: Array, key: Any, value: Any) -> None:
    """A fused function records the steps of this, so that a number may vary between its calls."""
    if isinstance(key, str):
        array, key = item(array, key), ...
    value = _as_value(gathered(value), array)
    if (view := basic_view(array, key)) is not None:
        _check_assignable(array)
        if not are_same_elements(view, value):  # which saves `a[key] += 1` a look for a plan
            _assign(view, value)
        return
    items = key if isinstance(key, tuple) else (key,)
    if all(map(_is_basic, items)):
        _assign(_target(array, items), value)
    elif isinstance(key, Array) and key.dtype == bool and not (value.ndim or value.dtype.names):
        flags = _mask_for(array, key)
        library("elementwise").where(flags, value, array, Result=type_name(array.dtype), out=array)
    else:
        if not isinstance(value, Array | np.ndarray):
            value = _assign(_scalar_like(array), value)
        _scatter(array, key, value)


def _is_basic(item: Any) -> bool:
    is_integer = isinstance(item, int | np.integer) and not isinstance(item, bool)
    return is_integer or item is None or item is ... or type(item) is slice


def _as_value(value: Any, array: Array) -> Any:
    """A numpy scalar of the array's dtype, or an array that may have another."""
    if type(value) is Array and value.dtype == array.dtype and value._type.time is time_of(array):
        return value
    if array.dtype.names:
        return _as_records(value, array.dtype)
    if (time := time_of(array)) is not None:
        if isinstance(value, Array) and time_of(value) == time:
            return value
        value = host_values.as_ndarray(in_unit(value, time), "the value")[()]
    if isinstance(value, _NUMBERS):
        if isinstance(value, complex | np.complexfloating):
            refuse_lost_part(np.dtype(complex), array.dtype)
        return as_operand(value, array.dtype, "a[key] = value")
    if not isinstance(value, Array):
        given = host_values.as_ndarray(value, "the value")
        if host_values.converts_by_value(value) or given.dtype.kind in "OUS":
            return _by_value(value, array.dtype)
        value = given[()]
    supported(value.dtype, "the value")
    refuse_lost_part(value.dtype, array.dtype)
    return value


def _as_records(value: Any, dtype: np.dtype[Any]) -> Any:
    if isinstance(value, Array):
        if value.dtype != dtype:
            raise ArgumentError(f"an array of {dtype} cannot take one of {value.dtype}")
        return value
    if isinstance(value, _NUMBERS):
        return np.asarray(_by_value(value, dtype))
    return records.input_array(value, records.struct_for(dtype, "the array"), "the value")


def _by_value(value: Any, dtype: np.dtype[Any]) -> Any:
    try:
        with np.errstate(over="ignore"):
            return np.array(value, dtype)[()]
    except (OverflowError, TypeError, ValueError) as problem:
        raise ArgumentError(f"an array of {dtype.name} cannot take this value: {problem}") from None


def _check_assignable(array: Array) -> None:
    if array._type.refusal:
        raise ArgumentError(array._type.refusal)
    if array._type.layout and array._region.overlaps_itself():
        raise ArgumentError("a broadcast array is read-only, since its elements share memory")


@recorded
def _target(array: Array, items: tuple[Any, ...]) -> Array:
    _check_assignable(array)
    return views.sliced(array, keys.items_of(items))


@recorded
def _mask_for(array: Array, mask: Array) -> Array:
    _check_assignable(array)
    keys.select(array, (mask,))
    if not mask.size:  # it need not broadcast to the array
        return zeros((), bool, array.device)
    return views.sliced(mask, (..., *[None] * (array.ndim - mask.ndim)))


@recorded
def _scalar_like(array: Array) -> Array:
    return like(array, ())


def _assign(view: Array, value: Any) -> Array:
    if isinstance(value, Array | np.ndarray):
        _copy_into(view, value)
    else:
        _convert(value, view)
    return view


@replayed
def _copy_into(view: Array, values: Any) -> None:
    if not are_same_elements(view, values):  # as they are at the end of `a[key] += 1`
        values = values if isinstance(values, Array) else to_device(values, view.device)
        spread = gathers.broadcast_values(values, view.shape)
        _convert(spread if values.ndim > view.ndim else values, view)


def _convert(value: Any, out: Array) -> None:
    module = library("elementwise")
    if out.dtype.names:
        value, out = views.as_words(value, out)
    if value.dtype == out.dtype:
        module.positive(value, out=out)
    else:
        name = type_name(out.dtype)
        module.unary(value, op=module.positive, Left=name, Result=name, out=out)


@recorded
def _scatter(array: Array, key: Any, values: Any) -> None:
    items = keys.items_of(key)
    if any(map(keys.is_array, items)):
        _scatter_items(array, values, *items)
    else:
        _copy_into(_target(array, items), values)


@replayed
def _scatter_items(array: Array, values: Any, *items: Any) -> None:
    _check_assignable(array)
    values = values if isinstance(values, Array) else to_device(values, array.device)
    if isinstance(stage := array.device, Stage):
        stage.assigned.add((allocation_of(values), allocation_of(array)))
    gathers.scatter(keys.select(array, items), converted(values, array.dtype))
