"""What only the host can do: files, text, and calling Python for each element.

numpy does the work. Device arrays among the arguments are downloaded, and results are uploaded.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from lanewise.array.device_array import Array, to_device
from lanewise.array.recorder import active
from lanewise.calls import trees
from lanewise.ir.types import from_dtype
from lanewise.ops.common import Location

_NAMES = """
    load loadtxt genfromtxt fromfile save savez savez_compressed savetxt
    array2string array_repr array_str ndenumerate
"""
__all__ = ["vectorize"]
__all__ += _NAMES.split()


def _downloaded(value: Any) -> Any:
    return value._with_times()[()] if isinstance(value, Array) else value


def _uploaded(value: Any) -> Any:
    """Arrays of what no device holds, such as text, stay numpy's."""
    fits = type(value) is np.ndarray and from_dtype(value.dtype.newbyteorder("=")) is not None
    return to_device(value) if fits else value


def through_numpy(function: Any) -> Callable[..., Any]:
    """`function`, taking and giving device arrays."""

    @wraps(function, assigned=("__name__", "__qualname__", "__doc__"), updated=())
    def call(*args: Any, **keywords: Any) -> Any:
        if recorder := active.get():
            recorder.forbid_replay()  # the next call may read or draw something else
        host_args, host_keywords = trees.mapped(_downloaded, (args, keywords))
        result, out = function(*host_args, **host_keywords), keywords.get("out")
        if out is not None and result is host_keywords["out"]:
            out[...] = result
            return out
        with Location(*args, *keywords.values()).device:
            return trees.mapped(_uploaded, result)

    return call


globals().update({name: through_numpy(getattr(np, name)) for name in _NAMES.split()})


def vectorize(pyfunc: Any = None, *args: Any, **keywords: Any) -> Any:
    """Calls a Python function for each element, on the host. `lw.function` runs on the device."""
    if pyfunc is None:  # as in `@vectorize(otypes=[float])`
        return lambda function: vectorize(function, *args, **keywords)
    return through_numpy(np.vectorize(pyfunc, *args, **keywords))
