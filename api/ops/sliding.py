"""`convolve` and `correlate`. Like numpy's they sum directly, so integers are exact."""

from typing import Any

import numpy as np

from lanewise.array.device_array import Array
from lanewise.array.recorder import recorded
from lanewise.base.errors import ArgumentError
from lanewise.ops.common import BUSY_GROUPS, accumulator, cdiv, library, like
from lanewise.ops.composing import check_choice, common_dtype, composed, put
from lanewise.ops.elementwise import converted
from lanewise.ops.reductions import sum

__all__ = ["convolve", "correlate"]

# The longest keeps within llvmpipe's loop trips.
_SHORTEST_SPAN, _LONGEST_SPAN = 256, 1 << 15
_MOST_TERMS_A_LAUNCH = 1 << 36


def _vectors(a: Any, v: Any, mode: Any, name: str) -> tuple[Array, Array]:
    check_choice(mode, ("full", "same", "valid"), "`mode`")
    x, y = put(a), put(v)
    for each in (x, y):
        if each.ndim > 1 or not each.size:
            raise ArgumentError(f"`{name}` takes vectors with elements, not the shape {each.shape}")
    return x.reshape(-1), y.reshape(-1)


@recorded
def _correlation(x: Array, taps: Array, mode: str) -> Array:
    """`taps` is no longer than `x`."""
    dtype, n, m = common_dtype(x, taps), x.size, taps.size
    total = np.dtype("u4") if dtype.kind in "bui" and dtype.itemsize < 4 else accumulator(dtype)
    x, taps = (converted(each, total)._contiguous() for each in (x, taps))
    first, count = {"full": (1 - m, n + m - 1), "same": (-(m // 2), n), "valid": (0, n - m + 1)}[
        mode
    ]
    # Where the results alone would leave the device idle, each sum is split between lanes.
    span = min(max(m * count // (BUSY_GROUPS * 256), _SHORTEST_SPAN), _LONGEST_SPAN)
    result, at_once = like(x, (count,)), max(_MOST_TERMS_A_LAUNCH // m, 1)
    for start in range(0, count, at_once):
        pieces = like(x, (cdiv(m, span), min(at_once, count - start)))
        library("sliding").slide(x, taps, first + start, span, pieces)
        part = sum(pieces, 0, total) if m > span else pieces.reshape(-1)
        if count <= at_once:
            return converted(part, dtype)
        result[start : start + at_once] = part
    return converted(result, dtype)


@composed
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    """The convolution of two vectors: all of it, the middle, or only where they overlap whole."""
    x, taps = sorted(_vectors(a, v, mode, "convolve"), key=len, reverse=True)
    return _correlation(x, taps[::-1], mode)


@composed
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    """The sum of `a[n + k] * conj(v[n])` for each `k`, with the modes of `convolve`."""
    x, taps = _vectors(a, v, mode, "correlate")
    taps = taps.conj() if taps.dtype.kind == "c" else taps
    if len(x) < len(taps):
        return _correlation(taps, x, mode)[::-1].copy()
    return _correlation(x, taps, mode)
