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
from lanewise.ops.creation import asarray, ones, zeros
from lanewise.ops.diagonals import eye, vander
from lanewise.ops.elementwise import converted
from lanewise.ops.joining import atleast_1d, concatenate
from lanewise.ops.linalg.least_squares import lstsq, pinv
from lanewise.ops.linalg.schur import eigvals
from lanewise.ops.pointwise import i0
from lanewise.ops.ranges import arange
from lanewise.ops.reductions import norm
from lanewise.ops.searching import trim_zeros
from lanewise.ops.sliding import convolve

__all__ = ["bartlett", "blackman", "hamming", "hanning", "polyder", "polyint", "polyval"]
__all__ += ["kaiser", "polyadd", "polyfit", "polymul", "polysub", "roots"]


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


@unplanned
def polymul(a1: Any, a2: Any) -> Any:
    """The product of two polynomials, without their leading zeros. It waits for the device."""
    factors = (trim_zeros(_vector(atleast_1d(put(p))), "f") for p in (a1, a2))
    return convolve(*(p if p.size else zeros(1, p.dtype) for p in factors))


@located
def polyfit(
    x: Any, y: Any, deg: int, rcond: Any = None, full: bool = False, w: Any = None, cov: Any = False
) -> Any:
    """The polynomial of that degree that fits the points best, or one for each column of `y`.

    `full` adds the rest of what `lstsq` gives, and `rcond`. `cov` adds the fit's covariance.
    """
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
    if full:
        solution, *rest = lstsq(powers / lengths, values, least)
        return solution / lying_along(lengths, 0, values.ndim), *rest, least
    inverse = pinv(powers / lengths, least) / lengths[:, None]
    fit = inverse @ values
    if not cov:
        return fit
    spread = (inverse @ inverse.mT)[(..., *[None] * (values.ndim - 1))]
    if cov == "unscaled":
        return fit, spread
    if (freedom := at.size - len(fit)) <= 0:
        raise ArgumentError("to scale the covariance, `polyfit` needs more points than terms")
    return fit, spread * norm(values - powers @ fit, axis=0) ** 2 / freedom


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


def kaiser(M: int, beta: float) -> Any:
    """The Kaiser window of `M` points, which a greater `beta` narrows."""
    if M < 2:
        return ones(max(M, 0))
    return i0(beta * ufuncs.sqrt(1 - (arange(1 - M, M, 2) / (M - 1)) ** 2)) / i0(asarray(beta))
