"""The namespace of the Python array API standard, with numpy's names, arguments and dtypes.

A creation function gives an `lw.Array`. Any other gives one if an argument is one, and otherwise
gives numpy's.

The kernels are in the `.lw` files, which `common` loads on first use. The Python beside them
chooses dtypes and tiles: `elementwise` for `ufuncs`, with `times` for dates; `reductions`, on which
`scans`, `folds` and `sorting` build; `products`, `indexing` and `transposing`. `views` has the
functions that share memory, and `items` carries out `a[key]`, with `keys`, `gathers` and `masks`.

The files that list their own `__all__` are each a topic, composed from those with the help of
`composing`. `linalg` and `fft` are packages of their own. Only `on_host` and `random` leave work
to numpy.
"""

from typing import Any as _Any

from lanewise.ops import (
    bits,
    calculus,
    contractions,
    creation,
    data_types,
    diagonals,
    einstein,
    fft,
    histograms,
    inspection,
    joining,
    linalg,
    missing_values,
    numpys_own,
    on_host,
    outer_products,
    padding,
    pointwise,
    polynomials,
    quantiles,
    random,
    ranges,
    rearranging,
    searching,
    selecting,
    sets,
    sliding,
    statistics,
    totals,
    ufunc_methods,
    ufuncs,
)
from lanewise.ops import items as _items  # noqa: F401, since arrays call it
from lanewise.ops.bits import *
from lanewise.ops.calculus import *
from lanewise.ops.contractions import *
from lanewise.ops.creation import *
from lanewise.ops.data_types import *
from lanewise.ops.diagonals import *
from lanewise.ops.einstein import *
from lanewise.ops.elementwise import astype
from lanewise.ops.folds import reduce, scan
from lanewise.ops.histograms import *
from lanewise.ops.indexing import bincount, compress, take
from lanewise.ops.inspection import __array_namespace_info__  # noqa: F401
from lanewise.ops.joining import *
from lanewise.ops.masks import flatnonzero, nonzero
from lanewise.ops.missing_values import *
from lanewise.ops.numpys_own import *
from lanewise.ops.on_host import *
from lanewise.ops.outer_products import *
from lanewise.ops.padding import *
from lanewise.ops.pointwise import *
from lanewise.ops.polynomials import *
from lanewise.ops.products import dot, matmul
from lanewise.ops.quantiles import *
from lanewise.ops.ranges import *
from lanewise.ops.rearranging import *
from lanewise.ops.reductions import all, any, argmax, argmin, max, min, norm, sum
from lanewise.ops.scans import cumsum
from lanewise.ops.searching import *
from lanewise.ops.selecting import *
from lanewise.ops.sets import *
from lanewise.ops.sliding import *
from lanewise.ops.sorting import argsort, sort
from lanewise.ops.statistics import *
from lanewise.ops.totals import *
from lanewise.ops.transposing import transpose
from lanewise.ops.ufuncs import *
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

__array_api_version__ = inspection.VERSIONS[-1]
ufunc_methods.attach()

__all__ = ["all", "any", "argmax", "argmin", "argsort", "astype", "bincount", "compress", "cumsum"]
__all__ += ["dot", "imag", "matmul", "max", "min", "norm", "real", "reduce", "scan", "sort", "sum"]
__all__ += ["take", "transpose"]
__all__ += ["broadcast_to", "diagonal", "expand_dims", "flatnonzero", "flip", "matrix_transpose"]
__all__ += ["moveaxis", "nonzero", "permute_dims", "ravel", "reshape", "squeeze", "swapaxes"]
__all__ += ["fft", "linalg", "random"]
for _topic in (
    *(bits, contractions, einstein, on_host, sliding),
    *(calculus, creation, data_types, diagonals, histograms, joining, missing_values, numpys_own),
    *(outer_products, padding, pointwise, polynomials, quantiles, ranges, rearranging, searching),
    *(selecting, sets, statistics, totals, ufuncs),
):
    __all__ += _topic.__all__


def __getattr__(name: str) -> _Any:
    return numpys_own.look_up(name, __all__)
