"""The functions that numpy lacks, from the C library in long double."""

import ctypes
import ctypes.util
import sys
from functools import cache, partial

import numpy as np
import pytest


class _Unconverted(ctypes.c_longdouble):
    """ctypes would round a plain `c_longdouble` result to a Python float."""


@cache
def _function(name):
    if sys.platform == "win32":
        pytest.skip("Windows has no long double")
    function = ctypes.CDLL(ctypes.util.find_library("m"))[f"{name}l"]
    function.restype, function.argtypes = _Unconverted, [ctypes.c_longdouble]
    return function


def _apply(name, x):
    results = b"".join(map(bytes, map(_function(name), x.astype("f8").tolist())))
    return np.frombuffer(results, np.longdouble).astype(x.dtype)


erf, erfc, lgamma = (partial(_apply, name) for name in ("erf", "erfc", "lgamma"))


def positive_lgamma(x):
    return lgamma(abs(x))
