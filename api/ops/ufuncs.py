"""A function for each of numpy's ufuncs, under numpy's names and the array API standard's."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.base.errors import ArgumentError
from lanewise.calls.plans import planned
from lanewise.ir.ops import OPS
from lanewise.ops import elementwise
from lanewise.ops.common import as_array, dtype_of

# The op table names most ufuncs. These others have only a function in `elementwise.lw`.
NAMES = [op.ufunc.__name__ for op in OPS.values() if op.ufunc]
NAMES += ["logical_and", "logical_not", "logical_or", "logical_xor", "positive", "square"]
NAMES += ["conjugate", "reciprocal", "fabs", "fmod", "fmin", "fmax", "float_power", "heaviside"]
NAMES += ["logaddexp", "logaddexp2", "deg2rad", "rad2deg", "gcd", "lcm", "bitwise_count"]
_ALIASES = {
    "abs": "absolute", "mod": "remainder", "true_divide": "divide", "pow": "power",
    "conj": "conjugate", "radians": "deg2rad", "degrees": "rad2deg",
    "bitwise_not": "invert", "bitwise_invert": "invert",
    **{f"bitwise_{name}": name for name in ("left_shift", "right_shift")},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
}  # fmt: skip
__all__ = [*NAMES, *_ALIASES]


def _like(ufunc: np.ufunc) -> Callable[..., Any]:
    def function(
        *operands: Any,
        out: Any = None,
        dtype: Any = None,
        where: Any = True,
        casting: str = "same_kind",
        order: Any = "K",
    ) -> Any:
        if casting != "same_kind":
            return _cast_unsafely(function, list(operands), out, dtype, where, casting)
        if where is True:
            return elementwise.apply(ufunc, *operands, out=out, dtype=dtype)
        return _masked(ufunc, list(operands), out, dtype, where)

    function.__name__ = function.__qualname__ = ufunc.__name__
    function.__module__ = "lanewise.ops"  # pickles name it by its public path
    function.__doc__ = f"`np.{ufunc.__name__}`, with broadcasting, `out=`, `dtype=` and `where=`."
    vars(function).update(_ufunc=ufunc, nin=ufunc.nin, nout=1, identity=ufunc.identity)
    return planned(function)


def _taken_out(count: int, operands: list[Any], out: Any) -> Any:
    """The output, which may come after the `count` inputs, or in a tuple."""
    out = operands.pop() if out is None and len(operands) > count else out
    return out[0] if type(out) is tuple and len(out) == 1 else out


def _cast_unsafely(
    function: Any, operands: list[Any], out: Any, dtype: Any, where: Any, casting: str
) -> Any:
    if casting != "unsafe":
        raise ArgumentError(f"`casting` must be 'same_kind' or 'unsafe', not {casting!r:.60}")
    out = _taken_out(function.nin, operands, out)
    if dtype is not None and dtype_of(dtype).kind != "b":
        operands = [elementwise.astype(x, dtype) for x in operands]
    if out is None:
        return function(*operands, dtype=dtype, where=where)
    result = elementwise.astype(function(*operands, dtype=dtype, where=where), out.dtype)
    return elementwise.where(where, result, out, out=out)


def _masked(ufunc: np.ufunc, operands: list[Any], out: Any, dtype: Any, where: Any) -> Any:
    """Computes every element, and keeps those where `where` holds. With no `out`, others are 0."""
    out = _taken_out(ufunc.nin, operands, out)
    if (flags := as_array(where, "`where`")).dtype != bool:
        raise ArgumentError(f"`where` must be of bools, not {flags.dtype.name}")
    if ufunc is np.power and len(operands) == 2:  # a negative integer exponent is a fault
        operands[1] = (
            elementwise.where(flags, operands[1], False) if np.ndim(operands[1]) else operands[1]
        )
    result = elementwise.apply(ufunc, *operands, dtype=dtype)
    return elementwise.where(flags, result, False if out is None else out, out=out)


globals().update({name: _like(getattr(np, name)) for name in NAMES})
globals().update({alias: globals()[name] for alias, name in _ALIASES.items()})

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
