"""Turns what a caller passes into numbers and arrays of a parameter's type, or says why not."""

import operator
from datetime import date, timedelta
from itertools import chain
from math import prod
from typing import Any

import numpy as np

from lanewise.array import columns
from lanewise.base.errors import ArgumentError, LanewiseError
from lanewise.ir.integers import from_words, to_words
from lanewise.ir.types import (
    BOOL,
    C64,
    F32,
    I32,
    I64,
    NAMED_SCALARS,
    SCALARS,
    U64,
    U128,
    U256,
    WIDE,
    Lanes,
    Number,
    Scalar,
    from_dtype,
    holds,
)

_PYTHON_DATA = (bool, int, float, complex, list, tuple, range)
_NUMBERS, _SEQUENCES = {bool, int, float, complex}, {list, tuple}
_MOST_AXES = 64


def converts_by_value(value: Any) -> bool:
    """Whether `value` is a Python number or sequence. These have no dtype, so act like literals."""
    return isinstance(value, _PYTHON_DATA) and not isinstance(value, np.generic)


def as_ndarray(value: Any, what: str) -> Lanes:
    """`value` as a numpy array, with dates and durations as counts of their unit."""
    array = with_times(value, what)
    return array.view(f"{array.dtype.byteorder}i8") if array.dtype.kind in "mM" else array


def with_times(value: Any, what: str) -> Lanes:
    """`value` as a numpy array, in which dates and durations keep their dtype."""
    array = value if type(value) is np.ndarray else _converted(value, what)
    if array.dtype.kind == "V":
        refuse_compound(array.dtype, what)
    return array


def exact_times(times: Any, to: np.dtype[Any]) -> Any:
    """`times` in the unit of `to`, or None if that would round or overflow."""
    try:
        converted = times.astype(to)
        is_exact = np.array_equal(converted.astype(times.dtype), times, equal_nan=True)
    except OverflowError:
        return None
    return converted if is_exact else None


def refuse_compound(dtype: np.dtype[Any], what: str) -> None:
    """Refuses structured and raw dtypes, for which `.astype` would be bad advice."""
    if dtype.names:
        fix = f"pass one field at a time, as in `a[{dtype.names[0]!r}]`"
        raise ArgumentError(f"{what} is a structured array, where numbers are needed; {fix}")
    if dtype.type is np.void:
        fix = "say what its bytes are with `.view(dtype)`"
        raise ArgumentError(f"a device cannot hold {dtype.name}, which {what} is; {fix}")


def _check_parts(value: Any, what: str) -> None:
    """Refuses the masks and nulls that numpy would drop, at any depth of lists and tuples."""
    level = [value]
    for _ in range(_MOST_AXES + 1):
        kinds = set(map(type, level)) - _NUMBERS
        if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
            raise ArgumentError(
                f"{what} is a masked array, and its mask would be lost; use `.filled(value)`"
            )
        for kind in kinds - _SEQUENCES:
            if columns.is_tabular(kind):
                for part in (part for part in level if type(part) is kind):
                    columns.check_lossless(part, what)
        if not any(issubclass(kind, list | tuple) for kind in kinds):
            return
        rows = {id(row): row for row in level if isinstance(row, list | tuple)}
        level = list(chain.from_iterable(rows.values()))


def _converted(value: Any, what: str) -> Lanes:
    try:
        _check_parts(value, what)
        if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
            return np.from_dlpack(value)
        array = np.asanyarray(memoryview(value) if isinstance(value, bytes) else value)
    except LanewiseError:
        raise
    except (ValueError, TypeError, BufferError, RuntimeError) as problem:
        raise ArgumentError(f"{what} is not a regular array on the host: {problem}") from None
    if array.dtype.kind in "OUS" and not converts_by_value(value) and not hasattr(value, "dtype"):
        if columns.is_tabular(type(value)):
            fix = "pass columns of numbers, each by itself"
            raise ArgumentError(f"numpy makes Python objects of {what}; {fix}")
        fix = ""
        if isinstance(value, date | timedelta):
            fix = f"; use `np.{'datetime64' if isinstance(value, date) else 'timedelta64'}(t)`"
        raise ArgumentError(f"{what} must be a number or an array, not {type(value).__name__}{fix}")
    if type(array) is not np.ndarray:
        _check_parts(array, what)  # `__array__` may return a masked array
    return np.asarray(array)


def check_safe(dtype: np.dtype[Any], to: Scalar, what: str, spelled: str = "") -> None:
    """Raises unless `dtype` converts safely to `to`. `spelled` precedes `.astype` in the advice."""
    source = from_dtype(dtype)
    if dtype.kind == "c" != to.kind:
        fix = "pass its `.real`, its `.imag` or its `abs(...)`"
        raise ArgumentError(f"{what} must be {to}, and {dtype.name} is complex; {fix}")
    if source is None or not holds(to, source):
        raise ArgumentError(
            f"{what} must be {to}, and {dtype.name} does not convert to that safely; "
            f"convert it yourself with `{spelled}.astype('{to.dtype.name}')`"
        )


def input_array(value: Any, to: Scalar, what: str) -> Lanes:
    """Converts `value` to a numpy array with the dtype of `to`. It may have any layout."""
    array = as_ndarray(value, what)
    if to.is_wide:
        return _words(value, array, to, what)
    if converts_by_value(value) or isinstance(value, np.generic):
        return _by_value(value, array, to, what)
    check_safe(array.dtype, to, what, "" if hasattr(value, "astype") else "np.asarray(x)")
    return array.astype(to.dtype, copy=False)


def wide_type_of(array: Any) -> Scalar | None:
    """The wide integer whose words `array` has the form of."""
    is_uint64 = from_dtype(array.dtype) is U64
    return WIDE.get(f"u{64 * array.shape[-1]}") if is_uint64 and array.shape else None


def check_words(array: Any, to: Scalar, what: str, fix: str = "") -> None:
    if wide_type_of(array) is not to:
        raise ArgumentError(
            f"{what} is {to}, so an array for it must be uint64 with a last axis of "
            f"{len(to.items)} words, not {array.dtype.name} with shape {array.shape}{fix}"
        )


def _words(value: Any, array: Lanes, to: Scalar, what: str) -> Lanes:
    """Numbers convert by value. Any other array must be words, whatever its shape may suggest."""
    if _holds_arrays(value):
        fix = "join words with `np.stack(...)`, or convert values with `.tolist()`"
        raise ArgumentError(f"{what} is a list of arrays, which may be words or values; {fix}")
    if converts_by_value(value) or array.dtype.hasobject or not array.ndim:
        return to_words(_by_value(value, array, to, what), to)
    check_words(array, to, what, "; to convert its values, pass `.astype(object)`")
    return array.astype(np.uint64, copy=False)


def _holds_arrays(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) else ()
    others = (item for item in items if type(item) is not int)
    return any(_holds_arrays(x) or (getattr(x, "ndim", 0) and x.dtype != object) for x in others)


def scalar(value: Any, to: Scalar, what: str) -> Number:
    if type(value) is int and to.is_integer and to.min <= value <= to.max:
        return value
    array = as_ndarray(value, what)
    if to.is_wide and array.ndim == 1 and not (converts_by_value(value) or array.dtype.hasobject):
        return int(from_words(_words(value, array, to, what)).item())
    if array.ndim:
        raise ArgumentError(f"{what} must be one {to}, not an array of shape {array.shape}")
    number: Number = _by_value(value, array, to, what).item()
    return number


def _by_value(value: Any, array: Lanes, to: Scalar, what: str) -> Lanes:
    kind = "f" if array.dtype.name == "bfloat16" else array.dtype.kind
    is_complex = to.kind == "c"
    if kind == "O" or (kind == "f" and to.is_integer):
        # numpy makes floats or objects of integers that none of its types holds together.
        array = np.array(value, dtype=object)
        items = array.ravel().tolist()
        allowed = (int, np.integer) if to.is_integer else (int, float, np.integer, np.floating)
        also = (complex, np.complexfloating) if is_complex else ()
        wrong = [item for item in items if not isinstance(item, (*allowed, *also))]
        if wrong:
            raise ArgumentError(f"{what} must be {to}, and {wrong[0]!r:.60} is not one")
    elif array.size and (kind not in "buif" + "c" * is_complex or (to is BOOL and kind != "b")):
        raise ArgumentError(f"{what} must be {to}, and {array.flat[0].item()!r:.60} is not one")
    if to.kind in "fc":
        return _to_float(array, to, what)
    for extreme in (array.min(), array.max()) if array.size else ():
        if not to.min <= int(extreme) <= to.max:
            shown = (
                int(extreme)
                if int(extreme).bit_length() < max(200, 2 * to.bits)
                else "a number that large"
            )
            raise ArgumentError(f"{what} is {to}, which holds {to.min} to {to.max}, not {shown}")
    return array.astype(to.dtype)


def _to_float(array: Lanes, to: Scalar, what: str) -> Lanes:
    try:
        exact = array.astype(np.complex128 if to.kind == "c" else np.float64)
        with np.errstate(over="ignore"):
            rounded = (exact if array.dtype.kind == "O" else array).astype(to.dtype)
        if not (np.isinf(rounded) & np.isfinite(exact)).any():
            return rounded
    except OverflowError:
        pass
    raise ArgumentError(f"{what} has a value too large for {to}")


def literal_type(value: Any, what: str) -> Scalar:
    """The type that Python data takes when nothing else gives it one."""
    array = as_ndarray(value, what)
    if array.dtype.kind == "b" or not array.size:
        return BOOL if array.size else I32
    if array.dtype.kind not in "ui":
        array = np.array(value, dtype=object)
        if not all(isinstance(item, int | np.integer) for item in array.flat):
            return C64 if any(map(np.iscomplexobj, array.flat)) else F32
    low, high = int(array.min()), int(array.max())
    # If no type fits, converting to u64 will report the error.
    return next((t for t in (I32, I64, U64, U128, U256) if t.min <= low and high <= t.max), U64)


def as_bytes(array: Lanes) -> Lanes:
    """The bytes of `array` in C order. This is a view if the array is already contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def dtype_argument(dtype: Any) -> Scalar:
    """Reads a `dtype` argument. numpy's names come first, so "u8" and "i8" are eight bytes."""
    if isinstance(dtype, np.dtype) and dtype.isnative and (found := from_dtype(dtype)):
        return found
    is_ambiguous = isinstance(dtype, str) and dtype in ("u8", "i8")
    found = named_type(np.dtype(dtype) if is_ambiguous else dtype, "dtype")
    if found.is_wide:
        fix = f"use uint64, with a last axis of {len(found.items)}"
        raise ArgumentError(f"no array has the dtype {found}; {fix}")
    return found


def wide_type_named(value: Any) -> Scalar | None:
    """Reads "u256" or `lw.u256`, which unlike `lw.u64` is no dtype."""
    return WIDE.get(value if isinstance(value, str) else repr(value).removeprefix("lanewise."))


def named_type(value: Any, name: str) -> Scalar:
    """Reads a type name or dtype. Lanewise's names come first, so "u8" and "i8" are one byte."""
    if isinstance(value, str) and value in (*NAMED_SCALARS, "int"):
        return NAMED_SCALARS.get(value, I32)
    if wide := wide_type_named(value):
        return wide
    try:
        found = None if value is None else from_dtype(dtype := np.dtype(value))
    except (TypeError, ValueError, SyntaxError):
        found = None
    if found is None:
        raise ArgumentError(
            f"`{name}` must be a dtype or one of {', '.join(SCALARS)}, not {value!r}"
        )
    if not dtype.isnative:
        raise ArgumentError(
            f"`{name}` is {dtype.str!r}, but a device has only the native byte order; "
            f"ask for {found.dtype.name!r}, and swap the bytes on the host"
        )
    return found


def shape_of(shape: Any, unknown: int | None = None) -> tuple[int, ...]:
    """Reads a shape argument. If `unknown` gives the number of elements, one size may be -1."""
    try:
        sizes = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else [shape]))
    except TypeError:
        raise ArgumentError(f"a shape is an int or a tuple of them, not {shape!r:.60}") from None
    if unknown is not None and sizes.count(-1) == 1 and all(sizes):
        sizes = tuple(unknown // -prod(sizes) if size == -1 else size for size in sizes)
    if min(sizes, default=0) < 0 or len(sizes) > _MOST_AXES or prod(filter(None, sizes)) >> 56:
        raise ArgumentError(f"no array can have the shape {sizes!r:.100}")
    return sizes
