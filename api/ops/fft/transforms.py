"""The transforms' arguments: axes, lengths, dtypes and scales."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lanewise.array.device_array import Array
from lanewise.array.recorder import recorded
from lanewise.base.errors import ArgumentError
from lanewise.ops.common import around, axis_of
from lanewise.ops.composing import (
    check_choice,
    composed,
    inexact,
    integer,
    into,
    put,
    real_dtype,
    with_size,
)
from lanewise.ops.elementwise import converted
from lanewise.ops.fft.passes import Transform

_POWERS_OF_N = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}
"""By `norm`, what a forward transform is divided by."""


class _Kind(NamedTuple):
    """A transform's direction, and which of its sides is real."""

    is_inverse: bool
    takes_real: bool = False
    gives_real: bool = False


@recorded
def _along(x: Array, n: Any, axis: Any, norm: Any, kind: _Kind) -> Array:
    check_choice(norm, _POWERS_OF_N, "`norm`")
    if kind.takes_real and x.dtype.kind == "c":
        raise ArgumentError(f"this transform takes real numbers, not {x.dtype.name}; use `fft`")
    axis = axis_of(axis, x.ndim)
    outer, given, inner = around(x.shape, axis)
    n = integer(n, "`n`") if n is not None else 2 * given - 2 if kind.gives_real else given
    if n < 1:
        raise ArgumentError(f"a transform needs at least one point, not {n}")
    x = converted(x, "f4" if inexact(x.dtype).itemsize < 4 else inexact(x.dtype))
    dtype = real_dtype(x.dtype) if kind.gives_real else np.result_type(x.dtype, "c8")
    power = 1 - _POWERS_OF_N[norm] if kind.is_inverse else _POWERS_OF_N[norm]
    kept = n // 2 + 1 if kind.takes_real else n
    transform = Transform(n, inner, kept, dtype, kind.is_inverse, n**-power)
    return transform.of(x.reshape(outer, given * inner)).reshape(with_size(x.shape, axis, kept))


def _over_axes(a: Any, s: Any, axes: Any, norm: Any, kind: _Kind) -> Any:
    """Only the last of `axes` has a real side."""
    x = put(a)
    for name, given in (("s", s), ("axes", axes)):
        if given is not None and not np.iterable(given):
            raise ArgumentError(f"`{name}` must be a sequence of integers, not {given!r:.60}")
    if axes is None:
        axes = range(-(x.ndim if s is None else len(s)), 0)
    axes = [axis_of(axis, x.ndim) for axis in axes]
    if s is not None and len(s) != len(axes):
        raise ArgumentError(f"`s` has {len(s)} lengths, for {len(axes)} axes")
    sizes = [None] * len(axes) if s is None else s
    steps = [
        (x.shape[axis] if n == -1 else n, axis, norm, _Kind(kind.is_inverse))
        for n, axis in zip(sizes, axes, strict=True)
    ]
    if not steps:
        if kind.takes_real or kind.gives_real:
            raise ArgumentError("a real transform needs at least one axis")
        return x.copy()
    steps[-1] = (*steps[-1][:3], kind)
    for step in steps if kind.gives_real else reversed(steps):
        x = _along(x, *step)
    return x


def _of_one_axis(name: str, kind: _Kind, doc: str) -> Any:
    def function(a: Any, n: Any = None, axis: int = -1, norm: Any = None, out: Any = None) -> Any:
        return into(out, _along(put(a), n, axis, norm, kind))

    return _named(function, name, f"{doc}, along one axis, which is cut or padded to `n`.")


def _of_axes(name: str, kind: _Kind, doc: str, default: Sequence[int] | None = None) -> Any:
    def function(
        a: Any, s: Any = None, axes: Any = default, norm: Any = None, out: Any = None
    ) -> Any:
        return into(out, _over_axes(a, s, axes, norm, kind))

    return _named(function, name, f"{doc}, over `axes`, which are cut or padded to `s`.")


def _named(function: Any, name: str, doc: str) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return composed(function)


_FORWARD = _Kind(False), "The discrete Fourier transform"
_INVERSE = _Kind(True), "The inverse discrete Fourier transform"
_FROM_REAL = _Kind(False, takes_real=True), "The first half of the spectrum of real numbers"
_TO_REAL = _Kind(True, gives_real=True), "The real numbers of which this is half the spectrum"

fft, ifft = _of_one_axis("fft", *_FORWARD), _of_one_axis("ifft", *_INVERSE)
rfft, irfft = _of_one_axis("rfft", *_FROM_REAL), _of_one_axis("irfft", *_TO_REAL)
fftn, ifftn = _of_axes("fftn", *_FORWARD), _of_axes("ifftn", *_INVERSE)
rfftn, irfftn = _of_axes("rfftn", *_FROM_REAL), _of_axes("irfftn", *_TO_REAL)
fft2, ifft2 = _of_axes("fft2", *_FORWARD, (-2, -1)), _of_axes("ifft2", *_INVERSE, (-2, -1))
rfft2, irfft2 = _of_axes("rfft2", *_FROM_REAL, (-2, -1)), _of_axes("irfft2", *_TO_REAL, (-2, -1))
hfft = _of_one_axis(
    "hfft", _Kind(False, gives_real=True), "The spectrum of half a Hermitian signal"
)
ihfft = _of_one_axis("ihfft", _Kind(True, takes_real=True), "The inverse of `hfft`")
