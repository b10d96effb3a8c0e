"""Element-wise functions that are not ufuncs in numpy, or that have two results."""

from typing import Any

import numpy as np

from lanewise.array.recorder import active, on_scalars
from lanewise.base.errors import ArgumentError
from lanewise.ops import ufuncs
from lanewise.ops.common import accumulator, library, refuse_ordering, supported, type_name
from lanewise.ops.composing import (
    common_dtype,
    inexact,
    integer,
    into,
    is_exact,
    is_weak,
    located,
    operand,
    pointwise,
    put,
    real_dtype,
    shape,
)
from lanewise.ops.elementwise import as_operand, converted
from lanewise.ops.reductions import all

__all__ = [
    *("allclose", "angle", "around", "array_equal", "clip", "divmod", "fix", "frexp", "isclose"),
    *("iscomplex", "isneginf", "isposinf", "isreal", "modf", "nan_to_num", "round", "sinc"),
    *("array_equiv", "i0", "real_if_close", "spacing"),
]


def _as(value: Any, dtype: np.dtype[Any], name: str) -> Any:
    """A number or an array, in that dtype."""
    is_number = is_weak(value) or isinstance(value, np.number)
    return as_operand(value, dtype, name) if is_number else converted(put(value), dtype)


def from_parts(real: Any, imaginary: Any) -> Any:
    """Complex numbers. `real + 1j * imaginary` would lose infinities and signs of zeros."""
    return library("pointwise").from_parts(real, imaginary, U=type_name(common_dtype(real, 1j)))


@pointwise
def clip(
    a: Any,
    min: Any = None,
    max: Any = None,
    out: Any = None,
    *,
    a_min: Any = None,
    a_max: Any = None,
) -> Any:
    """Each element, limited to the bounds that are given."""
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ArgumentError("`clip` got a bound twice")
    x, given = put(a), (min if a_min is None else a_min, max if a_max is None else a_max)
    low, high = (None if v is None else operand(v) for v in given)
    dtype = common_dtype(x, *(v for v in (low, high) if v is not None))
    refuse_ordering(dtype, "clip")
    if dtype.kind in "ui":  # a Python int beyond the dtype limits nothing
        low = _no_further(low, np.iinfo(dtype).min, -1) if low.__class__ is int else low
        high = _no_further(high, np.iinfo(dtype).max, 1) if high.__class__ is int else high
    if low is None and high is None:
        return into(out, x.copy())
    if low is None or high is None:
        return ufuncs.minimum(x, high, out=out) if low is None else ufuncs.maximum(x, low, out=out)
    bounds = (_as(v, dtype, "clip") for v in (low, high))
    return into(out, library("pointwise").clip(x, *bounds, T=type_name(dtype)))


@on_scalars
def _no_further(bound: int, limit: int, direction: int) -> int:
    return limit if (bound - limit) * direction > 0 else bound


@pointwise
def round(a: Any, decimals: int = 0, out: Any = None) -> Any:
    """Rounded to that many decimal places, with ties to even."""
    x, places = put(a), integer(decimals, "`decimals`")
    if x.dtype.kind in "ui" and places >= 0:
        return into(out, x.copy())
    if not places:
        return ufuncs.rint(x, out=out)
    if x.dtype.kind == "c":
        return into(out, from_parts(round(x.real, places), round(x.imag, places)))
    work = inexact(x.dtype)
    scale = as_operand(float(f"1e{abs(places)}"), work, "round")
    rounded = library("pointwise").scaled_round(converted(x, work), scale, places > 0)
    return into(out, converted(rounded, x.dtype))


around = round


def fix(x: Any, out: Any = None) -> Any:
    """Rounded toward zero."""
    return ufuncs.trunc(x, out=out)


@pointwise
def divmod(x1: Any, x2: Any, /) -> Any:
    """`floor_divide` and `remainder`."""
    a, b = operand(x1), operand(x2)
    return ufuncs.floor_divide(a, b), ufuncs.remainder(a, b)


def _real_floats(value: Any, name: str) -> Any:
    x = put(value)
    refuse_ordering(x.dtype, name)
    return converted(x, supported(np.result_type(x.dtype, "f2"), name)) if is_exact(x.dtype) else x


@pointwise
def modf(x: Any, /) -> Any:
    """The fractional and the whole part, each with the sign of `x`."""
    return library("pointwise").modf(_real_floats(x, "modf"))


@pointwise
def frexp(x: Any, /) -> Any:
    """The mantissa, from 0.5 up to 1 in size, and the exponent of 2."""
    return library("pointwise").mantissa_and_exponent(_real_floats(x, "frexp"))


@pointwise
def sinc(x: Any) -> Any:
    """`sin(pi * x) / (pi * x)`, and 1 at 0."""
    values = put(x)
    return library("pointwise").sinc(converted(values, inexact(values.dtype)))


@pointwise
def i0(x: Any) -> Any:
    """The modified Bessel function of the first kind and order 0."""
    refuse_ordering((values := put(x)).dtype, "i0")
    to = inexact(values.dtype)
    return converted(library("pointwise").i0(converted(values, accumulator(to))), to)


@pointwise
def spacing(x: Any, /) -> Any:
    """The step from each float to the next one away from zero; for float16, the next one up."""
    values = _real_floats(x, "spacing")
    return library("pointwise").spacing(values, values.dtype != np.float16)


@located
def real_if_close(a: Any, tol: float = 100) -> Any:
    """The real parts, if no imaginary part reaches `tol` epsilons. It waits for the device."""
    x = put(a)
    if x.dtype.kind != "c":
        return x
    limit = tol * float(np.finfo(x.dtype).eps) if tol > 1 else tol
    return x.real if all(abs(x.imag) < limit) else x


@pointwise
def angle(z: Any, deg: bool = False) -> Any:
    """The angle of each complex number."""
    x = put(z)
    radians = ufuncs.arctan2(x.imag if x.dtype.kind == "c" else 0, x.real)
    return radians * (180 / np.pi) if deg else radians


@pointwise
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    """With those numbers for NaN and the infinities: by default 0, and the greatest finite ones."""
    values = put(x)
    if is_exact(values.dtype):
        return values.copy() if copy else x
    if values.dtype.kind == "c":
        parts = (nan_to_num(part, True, nan, posinf, neginf) for part in (values.real, values.imag))
        return into(None if copy else x, from_parts(*parts))
    infinity = values.dtype.type(np.inf)
    largest = np.nextafter(infinity, values.dtype.type(0))
    given = nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
    result = library("pointwise").nan_to_num(
        values, *(_as(v, values.dtype, "nan_to_num") for v in given)
    )
    return into(None if copy else x, result)


def _is_infinity(x: Any, infinity: float, out: Any) -> Any:
    refuse_ordering((values := put(x)).dtype, "isposinf")
    return ufuncs.equal(values, infinity, out=out)


@pointwise
def isposinf(x: Any, out: Any = None) -> Any:
    """Whether each element is `inf`."""
    return _is_infinity(x, np.inf, out)


@pointwise
def isneginf(x: Any, out: Any = None) -> Any:
    """Whether each element is `-inf`."""
    return _is_infinity(x, -np.inf, out)


@pointwise
def isreal(x: Any) -> Any:
    """Whether each imaginary part is zero."""
    return put(x).imag == 0


@pointwise
def iscomplex(x: Any) -> Any:
    """Whether each imaginary part is not zero."""
    return put(x).imag != 0


@pointwise
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`."""
    sides = put(a) if is_weak(a) and is_weak(b) else operand(a), operand(b)
    work = accumulator(inexact(common_dtype(*sides)))
    limits = (_as(v, real_dtype(work), "isclose") for v in (rtol, atol))
    types = {"T": type_name(work), "U": type_name(real_dtype(work))}
    left, right = (_as(v, work, "isclose") for v in sides)
    return library("pointwise").isclose(left, right, *limits, bool(equal_nan), **types)


def _verdict(flags: Any) -> Any:
    """A Python bool, as numpy gives; but in a fused function, which cannot wait, an array."""
    return all(flags) if active.get() else bool(all(flags))


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    """Whether every element `isclose`."""
    return _verdict(isclose(a, b, rtol, atol, equal_nan))


@located
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    """Whether the shapes and the elements are equal."""
    if shape(a1) != shape(a2):
        return False
    a, b = put(a1), put(a2)
    return _verdict((a == b) | (ufuncs.isnan(a) & ufuncs.isnan(b)) if equal_nan else a == b)


@located
def array_equiv(a1: Any, a2: Any) -> Any:
    """Whether the shapes broadcast, and the elements are then equal."""
    sizes = zip(reversed(shape(a1)), reversed(shape(a2)), strict=False)
    if any(m != n and m != 1 and n != 1 for m, n in sizes):
        return False
    return _verdict(put(a1) == put(a2))
