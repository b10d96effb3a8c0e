"""Polynomials, as vectors of coefficients from the highest power down; and window functions."""

from typing import Any

import numpy as np

from lanewise.base.errors import ArgumentError
from lanewise.ops import ufuncs
from lanewise.ops.composing import (
    common_dtype,
    composed,
    inexact,
    integer,
    located,
    lying_along,
    put,
    unplanned,
)
from lanewise.ops.creation import ones, zeros
from lanewise.ops.diagonals import eye, vander
from lanewise.ops.elementwise import converted
from lanewise.ops.joining import atleast_1d, concatenate
from lanewise.ops.linalg.least_squares import pinv
from lanewise.ops.linalg.schur import eigvals
from lanewise.ops.ranges import arange
from lanewise.ops.reductions import norm
from lanewise.ops.searching import trim_zeros

__all__ = ["bartlett", "blackman", "hamming", "hanning", "polyder", "polyint", "polyval"]
__all__ += ["polyadd", "polyfit", "polysub", "roots"]


def _vector(p: Any) -> Any:
    if (found := put(p)).ndim != 1:
        raise ArgumentError(f"this takes a vector, not the shape {found.shape}")
    return found


@composed
def polyval(p: Any, x: Any) -> Any:
    """The polynomial's value at each of `x`, by Horner's rule."""
    coefficients, at = put(p), put(x)
    total = zeros(at.shape, common_dtype(coefficients, at))
    for coefficient in coefficients:
        total = total * at + coefficient
    return total


@composed
def polyder(p: Any, m: int = 1) -> Any:
    """Its derivative of order `m`."""
    found = _vector(p).copy()
    for _ in range(integer(m, "`m`", least=0)):
        found = found[:-1] * arange(found.size - 1, 0, -1)
    return found


@composed
def polyint(p: Any, m: int = 1) -> Any:
    """Its integral of order `m`, with constants of 0."""
    found = _vector(p).copy()
    for _ in range(integer(m, "`m`", least=0)):
        found = concatenate([found / arange(found.size, 0, -1), zeros(1)])
    return found


def _aligned(a: Any, b: Any) -> list[Any]:
    given = [_vector(atleast_1d(put(p))) for p in (a, b)]
    size = max(p.size for p in given)
    return [concatenate([zeros(size - p.size, p.dtype), p]) for p in given]


@composed
def polyadd(a1: Any, a2: Any) -> Any:
    """The sum of two polynomials."""
    return ufuncs.add(*_aligned(a1, a2))


@composed
def polysub(a1: Any, a2: Any) -> Any:
    """The difference of two polynomials."""
    return ufuncs.subtract(*_aligned(a1, a2))


@located
def polyfit(x: Any, y: Any, deg: int, rcond: Any = None, *, w: Any = None) -> Any:
    """The polynomial of that degree that fits the points best, or one for each column of `y`."""
    at, values = _vector(x) + 0.0, put(y) + 0.0
    if not at.size or values.shape[:1] != at.shape or values.ndim > 2:
        raise ArgumentError(
            f"`polyfit` cannot pair an `x` of {at.shape} with a `y` of {values.shape}"
        )
    powers = vander(at, integer(deg, "`deg`", least=0) + 1)
    if w is not None:
        powers, values = powers * put(w)[:, None], values * lying_along(put(w), 0, values.ndim)
    # Columns of one length make the problem far better conditioned.
    lengths = norm(powers, axis=0)
    least = at.size * float(np.finfo(at.dtype).eps) if rcond is None else rcond
    return pinv(powers / lengths, least) @ values / lying_along(lengths, 0, values.ndim)


@unplanned
def roots(p: Any) -> Any:
    """Its roots, in no set order. It waits for the device."""
    leading = trim_zeros(_vector(p), "f")
    kept = trim_zeros(leading, "b")
    found, kept = zeros(0), converted(kept, inexact(kept.dtype))
    if kept.size > 1:
        companion = eye(kept.size - 1, k=-1, dtype=kept.dtype)
        companion[0] = -kept[1:] / kept[0]
        found = eigvals(companion)
        found = found if kept.dtype.kind == "c" or found.imag.any() else found.real
    return concatenate([found, zeros(leading.size - kept.size, found.dtype)])


def _cosines(M: int, *weights: float) -> Any:
    if M < 2:
        return ones(max(M, 0))
    angles = np.pi * arange(1 - M, M, 2) / (M - 1)
    return sum((w * ufuncs.cos(k * angles) for k, w in enumerate(weights) if k), weights[0])


def hanning(M: int) -> Any:
    """The Hann window of `M` points."""
    return _cosines(M, 0.5, 0.5)


def hamming(M: int) -> Any:
    """The Hamming window of `M` points."""
    return _cosines(M, 0.54, 0.46)


def blackman(M: int) -> Any:
    """The Blackman window of `M` points."""
    return _cosines(M, 0.42, 0.5, 0.08)


def bartlett(M: int) -> Any:
    """The triangular window of `M` points."""
    return ones(max(M, 0)) if M < 2 else 1 - abs(arange(1 - M, M, 2)) / (M - 1)
