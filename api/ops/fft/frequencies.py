"""Which frequency each element of a spectrum has."""

from typing import Any

import numpy as np

from lanewise.base.errors import ArgumentError
from lanewise.ops.common import axes_of, dtype_of
from lanewise.ops.composing import composed, integer, put
from lanewise.ops.elementwise import converted
from lanewise.ops.ranges import arange
from lanewise.ops.rearranging import roll


def _frequencies(counts: Any, n: int, d: Any, dtype: Any) -> Any:
    to = np.dtype("f8") if dtype is None else dtype_of(dtype)
    if to.kind != "f":
        raise ArgumentError(f"frequencies are real floats, not {to.name}")
    return converted(counts * (1.0 / (n * d)), to)


def fftfreq(n: int, d: Any = 1.0, device: Any = None, *, dtype: Any = None) -> Any:
    """The frequencies of `fft`'s results, for `n` samples that are `d` apart."""
    n = integer(n, "`n`", least=1)
    return _frequencies((arange(n, device=device) + n // 2) % n - n // 2, n, d, dtype)


def rfftfreq(n: int, d: Any = 1.0, device: Any = None, *, dtype: Any = None) -> Any:
    """The frequencies of `rfft`'s results, for `n` samples that are `d` apart."""
    n = integer(n, "`n`", least=1)
    return _frequencies(arange(n // 2 + 1, device=device), n, d, dtype)


def _rolled_half_way(a: Any, axes: Any, direction: int) -> Any:
    x = put(a)
    chosen = tuple(axes_of(axes, x.ndim))
    shifts = tuple(direction * (x.shape[axis] // 2) for axis in chosen)
    return roll(x, shifts, chosen) if chosen else x.copy()


@composed
def fftshift(x: Any, axes: Any = None) -> Any:
    """Moves the frequency zero to the middle of those axes, or of all."""
    return _rolled_half_way(x, axes, 1)


@composed
def ifftshift(x: Any, axes: Any = None) -> Any:
    """Undoes `fftshift`."""
    return _rolled_half_way(x, axes, -1)
