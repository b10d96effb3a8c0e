"""An array library with numpy's names, arguments and dtypes, written in Lanewise.

A result is an `lw.Array` if any argument is one, and otherwise numpy's.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.ops.elementwise import apply as _apply
from lanewise.ops.elementwise import astype, where
from lanewise.ops.folds import reduce, scan
from lanewise.ops.indexing import bincount, compress, take
from lanewise.ops.products import dot, matmul
from lanewise.ops.reductions import all, any, argmax, argmin, max, min, norm, sum
from lanewise.ops.scans import cumsum
from lanewise.ops.sorting import argsort, sort
from lanewise.ops.transposing import transpose


def _like(ufunc: np.ufunc) -> Callable[..., Any]:
    def function(*operands: Any, out: Any = None, dtype: Any = None) -> Any:
        return _apply(ufunc, *operands, out=out, dtype=dtype)

    function.__name__ = function.__qualname__ = ufunc.__name__
    function.__doc__ = f"`np.{ufunc.__name__}`, with broadcasting, `out=` and `dtype=`."
    return function


absolute = abs = _like(np.absolute)
add = _like(np.add)
arccos = _like(np.arccos)
arcsin = _like(np.arcsin)
arctan = _like(np.arctan)
arctan2 = _like(np.arctan2)
bitwise_and = _like(np.bitwise_and)
bitwise_or = _like(np.bitwise_or)
bitwise_xor = _like(np.bitwise_xor)
ceil = _like(np.ceil)
copysign = _like(np.copysign)
cos = _like(np.cos)
divide = true_divide = _like(np.divide)
equal = _like(np.equal)
exp = _like(np.exp)
exp2 = _like(np.exp2)
expm1 = _like(np.expm1)
floor = _like(np.floor)
floor_divide = _like(np.floor_divide)
greater = _like(np.greater)
greater_equal = _like(np.greater_equal)
hypot = _like(np.hypot)
invert = bitwise_not = _like(np.invert)
isfinite = _like(np.isfinite)
isinf = _like(np.isinf)
isnan = _like(np.isnan)
left_shift = _like(np.left_shift)
less = _like(np.less)
less_equal = _like(np.less_equal)
log = _like(np.log)
log1p = _like(np.log1p)
log2 = _like(np.log2)
logical_and = _like(np.logical_and)
logical_not = _like(np.logical_not)
logical_or = _like(np.logical_or)
logical_xor = _like(np.logical_xor)
maximum = _like(np.maximum)
minimum = _like(np.minimum)
multiply = _like(np.multiply)
negative = _like(np.negative)
not_equal = _like(np.not_equal)
positive = _like(np.positive)
power = _like(np.power)
remainder = mod = _like(np.remainder)
right_shift = _like(np.right_shift)
rint = _like(np.rint)
sign = _like(np.sign)
sin = _like(np.sin)
sqrt = _like(np.sqrt)
square = _like(np.square)
subtract = _like(np.subtract)
tan = _like(np.tan)
tanh = _like(np.tanh)
trunc = _like(np.trunc)

__all__ = [
    "abs",
    "absolute",
    "add",
    "all",
    "any",
    "arccos",
    "arcsin",
    "arctan",
    "arctan2",
    "argmax",
    "argmin",
    "argsort",
    "astype",
    "bincount",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "ceil",
    "compress",
    "copysign",
    "cos",
    "cumsum",
    "divide",
    "dot",
    "equal",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "floor_divide",
    "greater",
    "greater_equal",
    "hypot",
    "invert",
    "isfinite",
    "isinf",
    "isnan",
    "left_shift",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "matmul",
    "max",
    "maximum",
    "min",
    "minimum",
    "mod",
    "multiply",
    "negative",
    "norm",
    "not_equal",
    "positive",
    "power",
    "reduce",
    "remainder",
    "right_shift",
    "rint",
    "scan",
    "sign",
    "sin",
    "sort",
    "sqrt",
    "square",
    "subtract",
    "sum",
    "take",
    "tan",
    "tanh",
    "transpose",
    "true_divide",
    "trunc",
    "where",
]
