"""numpy's names that involve no array's contents, so that they serve here as they are."""

from typing import Any

import numpy as np

from lanewise.base.errors import suggestion

_NAMES = """
    e euler_gamma inf nan newaxis pi True_ False_ exceptions
    bool bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64
    complex128 byte ubyte short ushort intc uintc int_ uint intp uintp long ulong longlong ulonglong
    half single double csingle cdouble datetime64 timedelta64
    generic number integer signedinteger unsignedinteger inexact floating complexfloating
    dtype isdtype issubdtype dtypes promote_types min_scalar_type iterable s_ index_exp ndindex
    errstate geterr seterr printoptions get_printoptions set_printoptions
    base_repr binary_repr format_float_positional format_float_scientific
"""
__all__ = _NAMES.split()
globals().update({name: getattr(np, name) for name in __all__})


def look_up(name: str, present: Any) -> Any:
    """Gives the modules that are slow to import, and says of any other name that it is missing."""
    if name in ("testing", "typing"):
        return getattr(np, name)
    problem = f"module 'lanewise.ops' has no attribute {name!r}"
    if name in np.__all__:
        fix = f"use `numpy.{name}`, on an array's `.numpy()` if it takes one"
        raise AttributeError(f"{problem}: numpy's `{name}` is missing from Lanewise; {fix}")
    meant = None if name.startswith("_") else suggestion(name, present)
    raise AttributeError(f"{problem}; {meant}" if meant else problem)
