"""`reduce` and `scan`, which combine elements with a ufunc or with the caller's own function."""

from typing import Any

import numpy as np

from lanewise.array import host_values
from lanewise.array.device_array import Array
from lanewise.base.errors import ArgumentError
from lanewise.calls.interface import builtin_for
from lanewise.calls.plans import replayed
from lanewise.calls.ufuncs import Function
from lanewise.ir.types import Scalar, from_dtype, holds
from lanewise.ops import times
from lanewise.ops.common import Location, accumulator, as_array, dtype_of, library, type_name
from lanewise.ops.elementwise import function_for
from lanewise.ops.reductions import Reduction, reduced_dtype, rounded_for
from lanewise.ops.scans import along
from lanewise.ops.trees import Fold, folded

ASSOCIATIVE = (
    *("add", "multiply", "minimum", "maximum", "hypot", "copysign"),
    *("fmin", "fmax", "logaddexp", "logaddexp2", "gcd", "lcm"),
    *(f"{kind}_{op}" for kind in ("bitwise", "logical") for op in ("and", "or", "xor")),
)
_ASSOCIATIVE_ON_BOOLS = ("equal", "not_equal")


@replayed
def reduce(
    function: Any,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
) -> Any:
    """Combines the elements, in order, with an associative Lanewise function of two values."""
    location, function = Location(a, out), _combiner(function)
    array, fold, result = _prepared(location, function, a, dtype, out)
    reduction = Reduction(array, axis, out, keepdims, location=location)
    total, is_empty = folded(reduction.x, fold), reduction.x.shape[1] == 0
    if initial is not None:
        start = _start(initial, a, result).astype(fold.dtype)
    elif is_empty and getattr(function, "identity", None) is not None:
        start = np.array(function.identity).astype(fold.dtype)[()]
    else:
        reduction.refuse_empty("reduce")
        return reduction.give(total, result)
    module, name = library("elementwise"), type_name(fold.dtype)
    if is_empty:
        return reduction.give(module.where(total, start, start, Result=name), result)
    types = dict.fromkeys(("Left", "Right", "Result"), name)
    return reduction.give(module.binary(start, total, fold.combine, **types), result)


@replayed
def scan(function: Any, a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
    """Each element combined with all before it, by an associative Lanewise function."""
    location, function = Location(a, out), _combiner(function)
    array, fold, result = _prepared(location, function, a, dtype, out)
    totals = along(array, axis, fold, result)
    return location.give(totals, out, any_cast=isinstance(function, np.ufunc))


def _combiner(function: Any) -> Any:
    """`function`, or numpy's ufunc in place of one from `lanewise.ops`."""
    function = getattr(function, "_ufunc", function)
    if not isinstance(function, np.ufunc | Function) and not builtin_for(function):
        raise ArgumentError(
            "`reduce` and `scan` take a Lanewise function, a ufunc such as `ops.add`, or a "
            f'built-in\'s name such as "max"; not {getattr(function, "__name__", function)!r:.60}'
        )
    return function


def _prepared(
    location: Location, function: Any, a: Any, dtype: Any, out: Any
) -> tuple[Array, Fold, np.dtype[Any]]:
    """The elements on the device, how to combine them, and the dtype of the result."""
    if isinstance(function, np.ufunc):
        array = location.put(a, allows_nat=function is np.minimum)
        fold, result = _ufunc_fold(function, array.dtype, dtype, out)
        return rounded_for(array, result), fold, result
    if not isinstance(function, Function):
        array = location.put(a)
        result = array.dtype if dtype is None else dtype_of(dtype)
        return array, Fold(function, result, in_order=True), result
    data = as_array(a, "the array")
    result = _result_dtype(function, data.dtype) if dtype is None else dtype_of(dtype)
    _check_takes(function, result)
    if dtype is None and data.dtype != result:
        what, element = (
            f"each element for `{function.__name__}`",
            host_values.dtype_argument(result),
        )
        is_literal = element.kind == "f" or (element.is_integer and data.dtype.kind != "f")
        if is_literal and host_values.converts_by_value(a):
            data = host_values.input_array(a, element, what)
        _refuse_narrowing(data, element, what)
    return location.put(data), Fold(function, result, in_order=True), result


def _ufunc_fold(
    ufunc: np.ufunc, source: np.dtype[Any], dtype: Any, out: Any
) -> tuple[Fold, np.dtype[Any]]:
    """How to combine the elements, and the dtype of the result, which is numpy's."""
    name = ufunc.__name__
    if name not in ASSOCIATIVE and not (name in _ASSOCIATIVE_ON_BOOLS and source.kind == "b"):
        raise ArgumentError(
            f"`reduce` and `scan` take only these associative ufuncs: {', '.join(ASSOCIATIVE)}; "
            f"not `{name}`, whose own `reduce` and `accumulate` work on numpy arrays"
        )
    result = reduced_dtype(ufunc, source, dtype, out)
    from_zero = name in ("add", "hypot") and result.kind not in "bui"
    combine = function_for(name, result)
    return Fold(combine, accumulator(result), in_order=True, from_zero=from_zero), result


def _result_dtype(function: Function, source: np.dtype[Any]) -> np.dtype[Any]:
    """What `function` gives for two elements of `source`, which is what it accumulates in."""
    declaration = function._interface.declaration
    if len(declaration.parameters) < 2 or not isinstance(declaration.result, Scalar):
        raise ArgumentError(f"`{declaration}` must take two numbers and return one")
    result = declaration.result
    if result in declaration.type_variables:
        given = function._interface.bind([np.zeros(1, source)] * 2, {}, ())
        result = function._interface.specialise(given).types[result]
    return host_values.named_type(str(result), "the function's result").dtype


def _check_takes(function: Function, dtype: np.dtype[Any]) -> None:
    """The running total is a `dtype`, and is passed back to `function`."""
    interface, total = function._interface, host_values.dtype_argument(dtype)
    types = interface.specialise(interface.bind([np.zeros(1, dtype)] * 2, {}, ())).types
    for parameter in interface.declaration.parameters[:2]:
        taken = parameter.concrete(types)
        if not isinstance(taken, Scalar) or not holds(taken, total):
            raise ArgumentError(
                f"{interface.label(parameter.name)} is {taken}, which cannot hold a running total "
                f"of {total}; give the function that type, or pass a `dtype=` that it takes"
            )


def _refuse_narrowing(data: Any, to: Scalar, what: str) -> None:
    """An array of a wider dtype will do if `to` holds each of its values."""
    source = from_dtype(data.dtype)
    if source is not None and holds(to, source):
        return
    if source is not None and not (isinstance(data, Array) and data.device.is_staging):
        with np.errstate(all="ignore"):
            narrow = data.astype(to.dtype)
            # The second comparison sees an i64 that an f32 rounds; the first, a change of sign.
            kept = (narrow == data) & (narrow.astype(data.dtype) == data)
            if (kept | ((narrow != narrow) & (data != data))).all():
                return
    host_values.check_safe(data.dtype, to, what, "" if isinstance(data, Array) else "np.asarray(a)")


def _start(initial: Any, a: Any, dtype: np.dtype[Any]) -> Any:
    """`initial` as a `dtype`. A time is counted in the unit of the array."""
    if isinstance(initial, np.datetime64 | np.timedelta64 | np.ndarray):
        array = a if isinstance(a, Array) else host_values.with_times(a, "the array")
        times.refuse_unknown_units([array, initial], "reduce", initial.dtype.kind != "M")
        if (time := times.time_of(array)) is not None:
            (initial,) = times.in_units([initial], [time], False, "reduce")
    return dtype.type(host_values.scalar(initial, host_values.dtype_argument(dtype), "`initial`"))
