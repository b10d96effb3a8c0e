"""Polynomials, as vectors of coefficients from the highest power down; and window functions."""

from typing import Any

import numpy as np

from lanewise.base.errors import ArgumentError
from lanewise.ops import ufuncs
from lanewise.ops.composing import common_dtype, composed, integer, put
from lanewise.ops.creation import ones, zeros
from lanewise.ops.joining import concatenate
from lanewise.ops.ranges import arange

__all__ = ["bartlett", "blackman", "hamming", "hanning", "polyder", "polyint", "polyval"]


def _coefficients(p: Any) -> Any:
    if (found := put(p)).ndim != 1:
        raise ArgumentError(f"coefficients must be a vector, not the shape {found.shape}")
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
    found = _coefficients(p).copy()
    for _ in range(integer(m, "`m`", least=0)):
        found = found[:-1] * arange(found.size - 1, 0, -1)
    return found


@composed
def polyint(p: Any, m: int = 1) -> Any:
    """Its integral of order `m`, with constants of 0."""
    found = _coefficients(p).copy()
    for _ in range(integer(m, "`m`", least=0)):
        found = concatenate([found / arange(found.size, 0, -1), zeros(1)])
    return found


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
