"""An array library with numpy's names, arguments and dtypes, written in Lanewise.

A result is an `lw.Array` if any argument is one, and otherwise numpy's.

The kernels are in the `.lw` files, which `common` loads. The Python beside them chooses dtypes and
tiles: `elementwise` for ufuncs, with `times` for dates; `reductions`, on which `scans`, `folds` and
`sorting` build; `products`, `indexing` and `transposing`. `views` has the functions that share
memory, and `items` carries out `a[key]`, with `keys`, `gathers` and `masks`.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.calls.plans import planned as _planned
from lanewise.ir.ops import OPS as _OPS
from lanewise.ops import items as _items  # noqa: F401, since arrays call it
from lanewise.ops.elementwise import apply as _apply
from lanewise.ops.elementwise import astype, where
from lanewise.ops.folds import reduce, scan
from lanewise.ops.indexing import bincount, compress, take
from lanewise.ops.masks import flatnonzero, nonzero
from lanewise.ops.products import dot, matmul
from lanewise.ops.reductions import all, any, argmax, argmin, max, min, norm, sum
from lanewise.ops.scans import cumsum
from lanewise.ops.sorting import argsort, sort
from lanewise.ops.transposing import transpose
from lanewise.ops.views import (
    broadcast_to,
    diagonal,
    expand_dims,
    flip,
    imag,
    matrix_transpose,
    moveaxis,
    permute_dims,
    ravel,
    real,
    reshape,
    squeeze,
    swapaxes,
)


def _like(ufunc: np.ufunc) -> Callable[..., Any]:
    def function(*operands: Any, out: Any = None, dtype: Any = None) -> Any:
        return _apply(ufunc, *operands, out=out, dtype=dtype)

    function.__name__ = function.__qualname__ = ufunc.__name__
    function.__doc__ = f"`np.{ufunc.__name__}`, with broadcasting, `out=` and `dtype=`."
    vars(function)["_ufunc"] = ufunc  # for `reduce` and `scan`
    return _planned(function)


# The op table names most ufuncs. These others have only a function in `elementwise.lw`.
_UFUNCS = [op.ufunc.__name__ for op in _OPS.values() if op.ufunc]
_UFUNCS += ["logical_and", "logical_not", "logical_or", "logical_xor", "positive", "square"]
_UFUNCS += ["conjugate"]
_ALIASES = {"abs": "absolute", "bitwise_not": "invert", "mod": "remainder", "true_divide": "divide"}
_ALIASES |= {"conj": "conjugate"}
globals().update({name: _like(getattr(np, name)) for name in _UFUNCS})
globals().update({alias: globals()[name] for alias, name in _ALIASES.items()})

if TYPE_CHECKING:

    def __getattr__(name: str) -> Callable[..., Any]: ...


__all__ = [
    "all",
    "any",
    "argmax",
    "argmin",
    "argsort",
    "astype",
    "bincount",
    "compress",
    "cumsum",
    "dot",
    "imag",
    "matmul",
    "max",
    "min",
    "norm",
    "real",
    "reduce",
    "scan",
    "sort",
    "sum",
    "take",
    "transpose",
    "where",
]
__all__ += ["broadcast_to", "diagonal", "expand_dims", "flatnonzero", "flip", "matrix_transpose"]
__all__ += ["moveaxis", "nonzero", "permute_dims", "ravel", "reshape", "squeeze", "swapaxes"]
__all__ += [*_UFUNCS, *_ALIASES]
