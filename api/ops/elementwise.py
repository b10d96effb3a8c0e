"""numpy's ufuncs, `where` and `astype`. numpy itself says which dtypes each computes in."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

import lanewise as lw
from lanewise import host_values
from lanewise.ir.errors import ArgumentError
from lanewise.ops.common import as_array, library, supported
from lanewise.recorder import on_scalars

_BUILT_IN = {
    **{name: name for name in ("sqrt", "exp", "exp2", "expm1", "log", "log2", "log1p", "sign")},
    **{name: name for name in ("sin", "cos", "tan", "tanh", "hypot", "floor", "ceil", "trunc")},
    **{name: name for name in ("copysign", "isnan", "isinf", "isfinite")},
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
    "arctan2": "atan2",
    "rint": "round",
    "absolute": "abs",
    "minimum": "min",
    "maximum": "max",
}
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_WEAK = (int, float)
_TIMED = (np.ndarray, np.datetime64, np.timedelta64)


def apply(ufunc: np.ufunc, *operands: Any, out: Any = None, dtype: Any = None) -> Any:
    name = ufunc.__name__
    if len(operands) == ufunc.nin + 1 and out is None:
        *operands, out = operands  # type: ignore[assignment]
    if len(operands) != ufunc.nin:
        raise ArgumentError(f"`{name}` takes {ufunc.nin} operands, not {len(operands)}")
    (out,) = out if type(out) is tuple and len(out) == 1 else (out,)
    _check_units(name, operands)
    values = [_operand(x, name) for x in operands]
    kinds: Any = tuple(x.__class__ if _is_weak(x) else x.dtype for x in values)
    wanted = None if dtype is None else host_values.dtype_argument(dtype).dtype
    function, keywords, loop = _route(ufunc, wanted, getattr(out, "dtype", None), *kinds)
    for position, value in enumerate(values):
        if _is_weak(value):
            if name in _COMPARISONS and _is_beyond(value, loop[position]):
                # Every element compares with it as 0 does with its sign.
                answer = ufunc(*((1 if value > 0 else -1) * (k == position) for k in (0, 1)))
                return where(operands[1 - position], answer, answer, out=out)
            values[position] = as_operand(value, loop[position], name)
    return function(*values, **keywords) if out is None else function(*values, **keywords, out=out)


# Typed, because the dtype int64 equals Python's weak `int`.
@lru_cache(maxsize=1024, typed=True)
def _route(
    ufunc: np.ufunc, dtype: Any, out: Any, *kinds: Any
) -> tuple[Callable[..., Any], dict[str, Any], tuple[Any, ...]]:
    """The function to call, its keywords, and the dtypes that the operands are computed in."""
    name, module = ufunc.__name__, library("elementwise")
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
    final = supported(result if out is None else out, f"the result of `{name}`")
    op: Any = _BUILT_IN.get(name) or module[name]
    exact = all(
        isinstance(kind, type) or kind == own for kind, own in zip(kinds, loop, strict=True)
    )
    if exact and final == result and name not in _BUILT_IN:
        return op, {}, tuple(loop)
    types = dict(zip(("Left", "Right"), loop, strict=False), Result=final)
    names = {key: host_values.named_type(value, key).name for key, value in types.items()}
    return module["unary" if ufunc.nin == 1 else "binary"], {"op": op, **names}, tuple(loop)


def _is_weak(value: Any) -> bool:
    # Not `type`, which a number that `lw.fuse` is recording cannot answer for.
    return value.__class__ in _WEAK


def _operand(value: Any, name: str) -> Any:
    if _is_weak(value) or (isinstance(value, np.number) and value.dtype.kind != "m"):
        return value
    array = as_array(value, f"an operand of `{name}`")
    return array[()] if type(array) is np.ndarray and not array.ndim else array


def _check_units(name: str, operands: Sequence[Any]) -> None:
    """Times pass as counts, so numpy's conversion between their units would be missing."""
    times = [x.dtype for x in operands if type(x) in _TIMED and x.dtype.kind in "mM"]
    if times[1:] and len(set(map(np.datetime_data, times))) > 1:
        raise ArgumentError(f"`{name}` got {' and '.join(map(str, times))}; give them one unit")


def _is_beyond(value: float, dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "ui" and not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


@on_scalars
def as_operand(value: float, dtype: np.dtype[Any], name: str) -> Any:
    try:
        with np.errstate(over="ignore"):
            return dtype.type(value)
    except (OverflowError, TypeError):
        raise ArgumentError(f"{value!r:.60} does not fit the {dtype.name} of `{name}`") from None


def where(condition: Any, x: Any, y: Any, *, out: Any = None) -> Any:
    """`x` where `condition` holds, and `y` elsewhere."""
    sides = [_operand(v, "where") for v in (x, y)]
    kinds = [v.__class__() if _is_weak(v) else v.dtype for v in sides]
    try:
        dtype = supported(np.result_type(*kinds), "the result of `where`")
    except np.exceptions.DTypePromotionError as problem:
        raise ArgumentError(f"`where`: {problem}") from None
    sides = [as_operand(v, dtype, "where") if _is_weak(v) else v for v in sides]
    result = host_values.dtype_argument(dtype).name
    given = {} if out is None else {"out": out}
    return library("elementwise").where(
        as_array(condition, "the condition"), *sides, Result=result, **given
    )


def astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    """A conversion, as a cast in a kernel makes it: floats saturate, and NaN gives 0."""
    array, to = as_array(x, "the array"), host_values.dtype_argument(dtype)
    if not copy and array.dtype == to.dtype:
        return array
    module = library("elementwise")
    return module.unary(array, op=module.positive, Left=to.name, Result=to.name)


def converted(array: lw.Array, dtype: Any) -> lw.Array:
    result: lw.Array = astype(array, dtype, copy=False)
    return result
