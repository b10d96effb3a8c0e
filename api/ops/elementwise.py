"""numpy's ufuncs, `where` and `astype`. numpy itself says which dtypes each computes in."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from lanewise.array import host_values
from lanewise.array.device_array import Array, to_device
from lanewise.array.recorder import on_scalars
from lanewise.base.errors import ArgumentError
from lanewise.calls.plans import planned
from lanewise.ir.ops import BUILT_IN_OF_UFUNC, OPS
from lanewise.ops import times
from lanewise.ops.common import (
    accumulator,
    as_array,
    dtype_of,
    library,
    out_dtype,
    refuse_lost_part,
    supported,
    type_name,
)
from lanewise.ops.nesting import gathered

_COMPARISONS = [op.ufunc.__name__ for op in OPS.values() if op.opposite and op.ufunc]
_ORDERING = {*_COMPARISONS, "minimum", "maximum"} - {"equal", "not_equal"}
_ORDERING |= {"fmin", "fmax"}
# These take several steps, so as in numpy f16 and bf16 are computed as f32, and rounded once.
_IN_STEPS = {"reciprocal", "fmod", "logaddexp", "logaddexp2", "deg2rad", "rad2deg"}
_WEAK = (int, float, complex)
_CONSTANTS = (int, float, np.int64, np.float64)
_READY = (Array, np.number)
_SCALING = ("multiply", "divide", "floor_divide")


def apply(ufunc: np.ufunc, *operands: Any, out: Any = None, dtype: Any = None) -> Any:
    name = ufunc.__name__
    if len(operands) == ufunc.nin + 1 and out is None:
        *operands, out = operands  # type: ignore[assignment]
    if len(operands) != ufunc.nin:
        raise ArgumentError(f"`{name}` takes {ufunc.nin} operands, not {len(operands)}")
    (out,) = out if type(out) is tuple and len(out) == 1 else (out,)
    values = [_operand(x, name) for x in operands]
    if ufunc.nin == 1 and type(values[0]) is int and -(2**63) <= values[0] < 2**64:
        values[0] = np.asarray(values[0])[()]  # with no other operand, numpy gives it its own type
    wanted = None if dtype is None else dtype_of(dtype)
    if times.are_among(values):
        return _on_times(ufunc, values, out, wanted)
    if out is not None:
        return _on_numbers(ufunc, values, out, wanted)
    is_number = _gives_a_number(ufunc, values)
    result = _on_numbers(ufunc, values, None, wanted)
    if is_number and isinstance(result, Array) and not result.ndim:
        result._type = result._type.but(is_number=True)
    return result


def _gives_a_number(ufunc: np.ufunc, values: list[Any]) -> bool:
    """Whether a result with no axes comes from an element, or continues a sum such as `t = 0.0`.

    Other results are arrays that `+=` updates in place, as a fused function's state may be.
    """
    if ufunc in (np.add, np.subtract) and not isinstance(values[0], Array):
        return True
    return any(isinstance(x, Array) and x._type.is_number for x in values)


def _on_numbers(ufunc: np.ufunc, values: list[Any], out: Any, dtype: Any) -> Any:
    name = ufunc.__name__
    function, keywords, loop = _route(ufunc, dtype, getattr(out, "dtype", None), *_kinds(values))
    # A constant such as `sqrt(2)` should not wait for the device. An integer power may fault there.
    is_constant = out is None and dtype is None and all(type(x) in _CONSTANTS for x in values)
    for position, value in enumerate(values):
        if _is_weak(value):
            if name in _COMPARISONS and _is_beyond(value, loop[position]):
                return _decided(ufunc, values, position, out)
            values[position] = as_operand(value, loop[position], name)
    if is_constant and not (ufunc is np.power and loop[0].kind == "i"):
        with np.errstate(all="ignore"):
            return ufunc(*values)
    return function(*values, **keywords) if out is None else function(*values, **keywords, out=out)


def _decided(comparison: np.ufunc, values: list[Any], position: int, out: Any) -> Any:
    """Compares with the Python int at `position`, which the other operand's dtype cannot hold."""
    other = values[1 - position]
    if _is_weak(other):
        answer, other = comparison(int(values[0]), int(values[1])), False
    else:  # every element compares with it as 0 does with its sign
        sign = 1 if values[position] > 0 else -1
        answer = comparison(*(sign * (k == position) for k in (0, 1)))
    return _chosen(other, [np.bool_(answer)] * 2, out)


def _on_times(ufunc: np.ufunc, values: list[Any], out: Any, dtype: Any) -> Any:
    """Works on counts, with numpy's choice of their unit, and its answer for NaT."""
    name, held = ufunc.__name__, list(map(times.time_of, values))
    found = _loop_on_times(ufunc, held, _kinds(values))
    if not (found and name in _SCALING):  # a factor has no unit
        times.refuse_unknown_units(values, name, numpy_allows=bool(found))
    if not found:
        times.check_one_unit(values, name)
        return times.marked(_on_numbers(ufunc, list(map(times.counts, values)), out, dtype), None)
    *loop, result = found
    time = result if result.kind in "mM" else None
    if time is not None and times.time_of(out) is not None:
        times.check_one_unit([np.zeros((), time), out], name)
        if isinstance(out, np.ndarray):
            _on_times(ufunc, values, host_values.as_ndarray(out, "`out`"), dtype)
            return out
    if time is not None and dtype is None and name in ("add", "subtract"):
        dtype = np.dtype("i8")  # or a u64 operand would give floats
    counts = times.in_units(values, loop, time is not None, name)
    if name in ("isnan", "isfinite"):
        ufunc, counts = np.equal if name == "isnan" else np.not_equal, [*counts, times.NAT]
    elif ufunc.nin == 2:
        return times.marked(_keeping_nat(ufunc, counts, held, result, out, dtype), time)
    return times.marked(_on_numbers(ufunc, counts, out, dtype), time)


def _loop_on_times(ufunc: np.ufunc, held: list[Any], kinds: list[Any]) -> tuple[Any, ...]:
    """numpy's dtypes for the operands and the result; or none, if only counts have this ufunc."""
    given = [kind if time is None else time for time, kind in zip(held, kinds, strict=True)]
    try:
        found = ufunc.resolve_dtypes((*given, None))
    except (TypeError, OverflowError):
        return ()
    stay_times = (t is None or to.kind in "mM" for t, to in zip(held, found, strict=False))
    return found if all(stay_times) else ()


def _keeping_nat(
    ufunc: np.ufunc, counts: list[Any], held: list[Any], result: Any, out: Any, dtype: Any
) -> Any:
    """`held` has each operand's time dtype or None, and `result` is the dtype that numpy gives."""
    name, module = ufunc.__name__, library("elementwise")
    if name in _COMPARISONS:
        counts = [as_operand(x, np.dtype("i8"), name) if _is_weak(x) else x for x in counts]
    loop, _, final = _dtypes(ufunc, dtype, getattr(out, "dtype", None), _kinds(counts))
    counts = [
        as_operand(x, to, name) if _is_weak(x) else x for x, to in zip(counts, loop, strict=True)
    ]
    if result.kind in "mM" or name == "divide":
        missing = np.array(times.NAT if final.kind in "ui" else np.nan).astype(final)[()]
    else:
        missing = final.type(name == "not_equal")
    flags = [int(time is not None) for time in held]
    types = {"Left": type_name(loop[0]), "Right": type_name(loop[1]), "Result": type_name(final)}
    given = {} if out is None else {"out": out}
    return module.binary_on_times(
        *counts, function_for(name, loop[0]), *flags, missing, **types, **given
    )


# Typed, because the dtype int64 equals Python's weak `int`.
@lru_cache(maxsize=1024, typed=True)
def _route(
    ufunc: np.ufunc, dtype: Any, out: Any, *kinds: Any
) -> tuple[Callable[..., Any], dict[str, Any], tuple[Any, ...]]:
    """The function to call, its keywords, and the dtypes that the operands are computed in."""
    name, module = ufunc.__name__, library("elementwise")
    loop, result, final = _dtypes(ufunc, dtype, out, kinds)
    exact = all(
        isinstance(kind, type) or kind == own for kind, own in zip(kinds, loop, strict=True)
    )
    wide = tuple(map(accumulator, loop)) if name in _IN_STEPS else loop
    function = function_for(name, loop[0])
    if exact and final == result and wide == loop and not isinstance(function, str):
        return function, {}, loop
    types = dict(zip(("Left", "Right"), wide, strict=False), Result=final)
    names = {key: type_name(value) for key, value in types.items()}
    return module["unary" if ufunc.nin == 1 else "binary"], {"op": function, **names}, loop


def _dtypes(
    ufunc: np.ufunc, dtype: Any, out: Any, kinds: Sequence[Any]
) -> tuple[tuple[Any, ...], np.dtype[Any], np.dtype[Any]]:
    """Those that the operands are computed in, that of the result, and the one it is stored in."""
    name = ufunc.__name__
    for kind in (kind for kind in kinds if isinstance(kind, np.dtype)):
        host_values.refuse_compound(kind, f"an operand of `{name}`")
    try:
        fixed: Any = {"signature": (*[None] * ufunc.nin, dtype)} if dtype is not None else {}
        *loop, result = ufunc.resolve_dtypes((*kinds, None), **fixed)
        if all(kind is int for kind in kinds) and loop[0].kind == "O":
            *loop, result = ufunc.resolve_dtypes((*[np.dtype(int)] * ufunc.nin, None))
    except TypeError as problem:
        raise ArgumentError(f"`{name}`: {problem}") from None
    loop = [supported(each, f"an operand of `{name}`") for each in loop]
    if out is not None and not np.can_cast(result, out, "same_kind"):
        raise ArgumentError(f"`{name}` gives {result.name}, which `out` of {out.name} cannot take")
    return tuple(loop), result, supported(result if out is None else out, f"the result of `{name}`")


def function_for(name: str, dtype: np.dtype[Any]) -> Any:
    """The built-in's name, or the Lanewise function, that carries out a ufunc in that dtype."""
    module = library("elementwise")
    name = f"complex_{name}" if dtype.kind == "c" and name in _ORDERING else name
    return module[name] if name in module else BUILT_IN_OF_UFUNC[name]


def _kinds(values: Sequence[Any]) -> list[Any]:
    return [x.__class__ if _is_weak(x) else x.dtype for x in values]


def _is_weak(value: Any) -> bool:
    # Not `type`, which a number that `lw.fuse` is recording cannot answer for.
    return value.__class__ in _WEAK


def _operand(value: Any, name: str) -> Any:
    if isinstance(value, _READY) or _is_weak(value):
        return value
    if isinstance(value := gathered(value), Array):
        return value
    array = host_values.with_times(value, f"an operand of `{name}`")
    return array if array.ndim or array.dtype.kind == "O" else array[()]


def _is_beyond(value: float, dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "ui" and not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


@on_scalars
def as_operand(value: float, dtype: np.dtype[Any], name: str) -> Any:
    try:
        with np.errstate(over="ignore"):
            return dtype.type(value)
    except (OverflowError, TypeError, ValueError):
        raise ArgumentError(f"{value!r:.60} does not fit the {dtype.name} of `{name}`") from None


@planned
def where(condition: Any, x: Any, y: Any, *, out: Any = None) -> Any:
    """`x` where `condition` holds, and `y` elsewhere. Without them, `nonzero(condition)`."""
    sides = [_operand(v, "where") for v in (x, y)]
    if times.are_among(sides):
        return _where_on_times(condition, sides, out)
    return _chosen(condition, sides, out)


def _chosen(condition: Any, sides: list[Any], out: Any) -> Any:
    kinds = [v.__class__() if _is_weak(v) else v.dtype for v in sides]
    try:
        dtype = supported(np.result_type(*kinds), "the result of `where`")
    except np.exceptions.DTypePromotionError as problem:
        raise ArgumentError(f"`where`: {problem}") from None
    sides = [as_operand(v, dtype, "where") if _is_weak(v) else v for v in sides]
    flags, function = as_array(condition, "the condition"), library("elementwise").where
    if (to := out_dtype(out)) is None:
        return function(flags, *sides, Result=type_name(dtype))
    if not np.can_cast(dtype, to, "same_kind"):
        raise ArgumentError(f"`where` gives {dtype.name}, which `out` of {to.name} cannot take")
    return function(flags, *sides, Result=type_name(to), out=out)


def _where_on_times(condition: Any, sides: list[Any], out: Any) -> Any:
    try:
        time = np.result_type(*(t for t in map(times.time_of, sides) if t is not None))
    except (TypeError, OverflowError) as problem:
        raise ArgumentError(f"`where`: {problem}") from None
    times.refuse_unknown_units(sides, "where", numpy_allows=time.kind == "m")
    times.check_one_unit([np.zeros((), time), out], "where")
    counts = times.in_units(sides, [time, time], True, "where")
    return times.marked(_chosen(condition, counts, out), time)


@planned
def astype(
    x: Any,
    dtype: Any,
    *,
    copy: bool = True,
    device: Any = None,
    order: Any = "K",
    casting: Any = "unsafe",
) -> Any:
    """A conversion, as a cast in a kernel makes it: floats saturate, and NaN gives 0."""
    array, to = as_array(x, "the array"), dtype_of(dtype)
    if casting != "unsafe" and not np.can_cast(array.dtype, to, casting):
        raise ArgumentError(f"{array.dtype} does not convert to {to} with casting={casting!r}")
    if device is not None:
        return to_device(astype(array, to, copy=copy), device)
    if not copy and array.dtype == to:
        return array
    refuse_lost_part(array.dtype, to)
    module, name = library("elementwise"), type_name(to)
    return module.unary(array, op=module.positive, Left=name, Result=name)


@planned
def copied_part(x: Any, name: str) -> Any:
    """A copy of the "real" or the "imag" parts."""
    array = as_array(x, "the array")
    result = type_name(host_values.dtype_argument(supported(array.dtype, "the array")).real.dtype)
    return library("elementwise")[name](array, Result=result)


def converted(array: Array, dtype: Any) -> Array:
    result: Array = array if array.dtype == dtype else astype(array, dtype)
    return result
