"""numpy's operators and methods for device arrays, all of which `lanewise.ops` carries out."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lanewise.ir.errors import ArgumentError

_METHODS = {
    "reduce": {"add": "sum", "minimum": "min", "maximum": "max"},
    "accumulate": {"add": "cumsum"},
}


@cache
def _ops() -> Any:
    return import_module("lanewise.ops")  # it is built on the arrays that use it


def _method(name: str) -> Any:
    def method(self: Any, *args: Any, **keywords: Any) -> Any:
        return getattr(_ops(), name)(self, *args, **keywords)

    method.__name__, method.__doc__ = name, f"`lanewise.ops.{name}` of this array."
    return method


class Operators(NDArrayOperatorsMixin):
    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        name = (
            ufunc.__name__ if method == "__call__" else _METHODS.get(method, {}).get(ufunc.__name__)
        )
        allowed = {"out", "dtype"} if method == "__call__" else {"out", "dtype", "axis", "keepdims"}
        given = {
            key: value for key, value in keywords.items() if key != "dtype" or value is not None
        }
        if name not in _ops().__all__ or given.keys() - allowed:
            called = f"np.{ufunc.__name__}" + f".{method}" * (method != "__call__")
            extra = "".join(f" with `{key}=`" for key in given.keys() - allowed)
            raise ArgumentError(f"a device array has no `{called}`{extra}; use its `.numpy()`")
        if "out" in given:
            (given["out"],) = given["out"]
        return getattr(_ops(), str(name))(
            *inputs, **given if method == "__call__" else {"axis": 0, **given}
        )

    all, any, sum, min, max = map(_method, ("all", "any", "sum", "min", "max"))
    argmin, argmax, argsort, cumsum = map(_method, ("argmin", "argmax", "argsort", "cumsum"))
    astype, dot, take = map(_method, ("astype", "dot", "take"))

    def transpose(self, *axes: Any) -> Any:
        """A copy with its axes reordered."""
        return _ops().transpose(
            self, axes[0] if len(axes) == 1 and not np.isscalar(axes[0]) else axes or None
        )

    @property
    def T(self) -> Any:
        return self.transpose()
