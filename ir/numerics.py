"""numpy implementations of the ops that numpy has no ufunc for."""

import math
import sys
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from lanewise.ir import integers
from lanewise.ir.types import BF16, SCALARS, Lanes, Scalar


def unsigned(x: Lanes) -> Lanes:
    return x.view(f"u{x.itemsize}")


def float_bits(number: float) -> int:
    return int(np.float64(number).view(np.uint64))


def split_parts(x: Lanes, whole: Scalar) -> Lanes:
    """A row for each part of these compound scalars."""
    if whole.is_wide:
        return integers.to_words(x, whole).T.copy()
    return np.ascontiguousarray(x).view(whole.plain.dtype).reshape(len(x), -1).T.copy()


def join_parts(parts: Sequence[Lanes], whole: Scalar) -> Lanes:
    rows = np.stack(np.broadcast_arrays(*parts), axis=1)
    if whole.is_wide:
        return integers.from_words(rows, whole.kind == "i")
    return rows.view(whole.dtype).reshape(-1)


def _bits(x: Lanes) -> int:
    return x.itemsize * 8


def shift(ufunc: np.ufunc) -> Callable[[Lanes, Lanes], Any]:
    return lambda x, count: ufunc(x, np.minimum(unsigned(count), _bits(x)).astype(x.dtype))


def unguarded_shift(ufunc: np.ufunc) -> Callable[[Lanes, Lanes], Any]:
    """Gives junk for a count of the width or more, so that code which relies on one fails."""
    return lambda x, count: np.where(count < _bits(x), shift(ufunc)(x, count), x ^ 0x5A5A5A5A)


def power(x: Lanes, exponent: Lanes) -> Any:
    if x.dtype.kind == "f":
        # Equal shapes keep numpy from turning a scalar 0.5 into sqrt, which differs at -inf.
        return precisely(np.power)(*np.broadcast_arrays(x, exponent))
    return np.power(unsigned(x), unsigned(exponent)).view(x.dtype)


def ceiling_divide(a: Lanes, b: Lanes) -> Any:
    return a // b + (a % b != 0).astype(a.dtype)


def truncating_divide(a: Lanes, b: Lanes) -> Any:
    return a // b + ((a % b != 0) & ((a < 0) != (b < 0))).astype(a.dtype)


def popcount(x: Lanes) -> Any:
    return np.bitwise_count(unsigned(x)).astype(x.dtype)


def leading_zeros(x: Lanes) -> Any:
    smeared = unsigned(x)
    for step in (1, 2, 4, 8, 16, 32):
        smeared = smeared | (smeared >> step)
    return popcount(~smeared).view(x.dtype)


def trailing_zeros(x: Lanes) -> Any:
    return popcount(~x & (x - 1))


def reverse_bits(x: Lanes) -> Any:
    bits = np.unpackbits(x.byteswap().view(np.uint8), bitorder="big")
    return np.packbits(bits, bitorder="little").view(x.dtype)


def rotate_left(x: Lanes, count: Lanes) -> Any:
    bits = unsigned(x)
    count = (unsigned(count) % _bits(x)).astype(bits.dtype)
    return ((bits << count) | (bits >> (_bits(x) - count))).view(x.dtype)


def multiply_high(a: Lanes, b: Lanes) -> Any:
    if a.itemsize < 8:
        wide = f"{a.dtype.kind}8"
        return ((a.astype(wide) * b.astype(wide)) >> _bits(a)).astype(a.dtype)
    (a1, a0), (b1, b0) = np.divmod(unsigned(a), 1 << 32), np.divmod(unsigned(b), 1 << 32)
    first = a1 * b0 + (a0 * b0 >> 32)
    second = a0 * b1 + (first & 0xFFFFFFFF)
    high = (a1 * b1 + (first >> 32) + (second >> 32)).view(a.dtype)
    return high - np.where(a < 0, b, 0) - np.where(b < 0, a, 0)


def multiply_modulo(a: Lanes, b: Lanes, modulus: Lanes) -> Any:
    product = a.astype(object) * b.astype(object)
    return (product % np.where(modulus == 0, 1, modulus).astype(object)).astype(a.dtype)


def on_python_integers(op: str) -> Callable[..., Any]:
    def evaluate(*args: Lanes) -> Any:
        return integers.apply(op, args, SCALARS[f"{args[0].dtype.kind}{_bits(args[0])}"])

    return evaluate


def precisely(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` computed in f64 and rounded, so that the reference adds no error of its own."""

    def wide(x: Lanes) -> Lanes:
        return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)

    return lambda *args: function(*map(wide, args)).astype(args[0].dtype)


def cube_root(x: Lanes) -> Lanes:
    """Of an f64. Whether numpy's is exact for a perfect cube depends on the processor."""
    root = np.cbrt(x)
    # The root of a cube that has 53 bits has at most 18.
    fraction, exponent = np.frexp(root)
    short = np.ldexp(np.round(fraction * 2**18), exponent - 18)
    is_exact = (short * short * short == x) & (np.abs(x) >= np.finfo(np.float64).tiny)
    return np.where(is_exact, short, root)


def from_c(name: str) -> Callable[[Lanes], Any]:
    """A function of the C library. Python's own `lgamma` loses most digits near its zeros."""
    return precisely(lambda x: _c_function(name)(x))


@cache
def _c_function(name: str) -> Callable[[Lanes], Any]:
    import ctypes
    from ctypes.util import find_library

    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    function = library[name] if hasattr(library, name) else ctypes.CDLL(find_library("m"))[name]
    function.restype, function.argtypes = ctypes.c_double, [ctypes.c_double]
    return np.vectorize(function, [np.float64])


def scale(x: Lanes, power: Lanes) -> Any:
    return np.ldexp(x, np.clip(power, -4096, 4096).astype(np.int32))


def next_after(x: Lanes, toward: Lanes) -> Any:
    """Between two zeros it gives the second, as C does. numpy's f16 may give the first."""
    return np.where(x == toward, toward, np.nextafter(x, toward))


def fused_multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Any:
    if a.itemsize == 8:
        return np.vectorize(_exact_fma, [np.float64])(a, b, c)
    product, addend = a.astype(np.float64) * b, c.astype(np.float64)
    total = product + addend
    rounded_addend = total - product
    lost = (product - (total - rounded_addend)) + (addend - rounded_addend)
    # Rounding the sum to odd makes the second rounding, to f32, the only one that counts.
    nudge = np.isfinite(total) & (lost != 0) & (unsigned(total) & 1 == 0)
    return np.where(nudge, np.nextafter(total, lost * np.inf), total).astype(a.dtype)


def _exact_fma(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def convert(x: Lanes, to: Scalar) -> Any:
    if x.dtype.kind == "c" and to.kind not in "bc":
        x = x.real
    if x.dtype.kind not in "bui" and to.is_integer:
        wide = np.trunc(x.astype(np.float64))
        above, below = wide >= float(to.max + 1), wide < float(to.min)
        result = np.where(above | below | np.isnan(wide), 0, wide).astype(to.dtype)
        result[above], result[below] = to.max, to.min
        return result
    if x.dtype.kind in "ui" and to is BF16:
        return _sticky_f32(x).astype(to.dtype)
    if x.dtype == np.float64 and to is BF16:
        nearest = x.astype(np.float32)
        odd = unsigned(nearest) - (abs(nearest) > abs(x)) | 1
        x = np.where((nearest != x) & np.isfinite(x), odd.view(np.float32), nearest)
    elif x.itemsize == 2 and x.dtype.kind not in "ui":
        x = x.astype(np.float32)
    return x.astype(to.dtype)


def _sticky_f32(x: Lanes) -> Any:
    """The integer cut to 24 bits and rounded to odd, so that it can be rounded again."""
    wide = x.astype(f"{x.dtype.kind}8")
    size = unsigned(np.abs(wide))
    dropped = (np.uint64(1) << (40 - np.minimum(leading_zeros(size), 40))) - 1
    kept = (size & ~dropped) | np.where(size & dropped != 0, dropped + 1, 0)
    return np.where(wide < 0, -kept.astype(np.float32), kept.astype(np.float32))


def multiply_or_zero(a: Lanes, b: Lanes) -> Lanes:
    return np.where(a == 0, np.zeros_like(a), a * b)
