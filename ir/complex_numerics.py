"""What the ops give on complex numbers, where numpy's own loops would not do as the reference."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.ir.types import Lanes

# numpy raises to a whole power below this by multiplying.
_LONGEST_PRODUCT = 100


def from_parts(real: Lanes, imag: Lanes) -> Lanes:
    """Unlike `real + 1j * imag`, this keeps infinities and the signs of zeros."""
    whole = np.empty(np.broadcast(real, imag).shape, np.result_type(real, imag, np.complex64))
    whole.real, whole.imag = real, imag
    return whole


def _multiply(a: Lanes, b: Lanes) -> Lanes:
    """Rounds each product. numpy fuses some of them, on some processors."""
    return from_parts(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _times_two_to(z: Lanes, exponent: Lanes) -> Lanes:
    return from_parts(np.ldexp(z.real, exponent), np.ldexp(z.imag, exponent))


def _excess(z: Lanes) -> Lanes:
    """The power of two that takes `z` away from the ends of its type's range."""
    info = np.finfo(z.dtype)
    exponent = np.frexp(np.maximum(abs(z.real), abs(z.imag)))[1]
    excess: Lanes = exponent - np.clip(exponent, info.minexp + info.nmant, info.maxexp - 4)
    return excess


def _divide(a: Lanes, b: Lanes) -> Lanes:
    """numpy's, without its overflow at the ends of the range."""
    above, below = _excess(a), _excess(b)
    return _times_two_to(_times_two_to(a, -above) / _times_two_to(b, -below), above - below)


def _power(a: Lanes, b: Lanes) -> Lanes:
    a, b = np.broadcast_arrays(a, b)
    multiplies = (b == np.rint(b.real)) & (abs(b) < _LONGEST_PRODUCT)
    wide = np.power(a.astype(np.complex128), b.astype(np.complex128))
    return np.where(multiplies, np.power(a, b), wide.astype(a.dtype))


def _log1p(z: Lanes) -> Lanes:
    """numpy adds the 1 first, and so loses a small number."""
    wide = z.astype(np.complex128)
    x, y = wide.real, wide.imag
    plain = np.log(from_parts(1 + x, y))
    real = np.where(abs(wide) < 0.5, np.log1p(x * (2 + x) + y * y) / 2, plain.real)
    return from_parts(real, plain.imag).astype(z.dtype)


def _exp2(z: Lanes) -> Lanes:
    """numpy multiplies by log(2) first, and so loses digits of a large real part."""
    whole = np.clip(np.nan_to_num(np.rint(z.real), posinf=0, neginf=0), -4096, 4096)
    rest = from_parts(z.real - whole, z.imag).astype(np.complex128)
    return _times_two_to(np.exp2(rest), whole.astype(np.int32)).astype(z.dtype)


EVALUATE: dict[str, Callable[..., Any]] = {
    "mul": _multiply,
    "div": _divide,
    "pow": _power,
    "exp2": _exp2,
    "log1p": _log1p,
    "sign": lambda z: np.sign(_times_two_to(z, -_excess(z))),
}
