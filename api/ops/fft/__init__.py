"""Discrete Fourier transforms of any length, as in `numpy.fft` and the array API standard.

`transforms` reads the arguments, and `passes` carries out one axis. `frequencies` has the rest.
"""

from lanewise.ops.fft.frequencies import fftfreq, fftshift, ifftshift, rfftfreq
from lanewise.ops.fft.transforms import (
    fft,
    fft2,
    fftn,
    hfft,
    ifft,
    ifft2,
    ifftn,
    ihfft,
    irfft,
    irfft2,
    irfftn,
    rfft,
    rfft2,
    rfftn,
)

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]
