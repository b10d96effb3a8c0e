"""The norms of vectors and matrices, and `cond`."""

from math import prod
from typing import Any

import numpy as np

from lanewise.array.device_array import Array
from lanewise.base.errors import ArgumentError
from lanewise.ops import elementwise, reductions
from lanewise.ops.common import axes_of
from lanewise.ops.composing import composed, inexact, put, real_dtype
from lanewise.ops.elementwise import converted, where
from lanewise.ops.linalg.spectra import NO_SVD, singular_values
from lanewise.ops.linalg.stacks import LinAlgError, check_matrices, raising
from lanewise.ops.linalg.triangular import inverse
from lanewise.ops.views import moveaxis


def _floats(x: Any) -> Array:
    array = put(x)
    return converted(array, inexact(array.dtype))


def _greatest(x: Any, axis: Any, keepdims: bool = False) -> Any:
    """The greatest of no magnitudes is 0."""
    return (reductions.max if x.size else reductions.sum)(x, axis, keepdims=keepdims)


@composed
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    """The norm of order `ord` over those axes, or all."""
    array = _floats(x)
    axes, real = tuple(axes_of(axis, array.ndim)), real_dtype(array.dtype)
    if ord is not None and not isinstance(ord, int | float | np.integer | np.floating):
        raise ArgumentError(f"a vector has no norm of order {ord!r:.60}")
    if ord is None or ord == 2:
        return reductions.norm(array, None, axes, keepdims)
    if ord == 0:
        return reductions.sum(array != 0, axes, real, keepdims=keepdims)
    sizes: Any = abs(array)
    if ord == np.inf:
        return _greatest(sizes, axes, keepdims)
    if ord == -np.inf:
        return reductions.min(sizes, axes, keepdims=keepdims)
    if ord == 1:
        return reductions.sum(sizes, axes, keepdims=keepdims)
    return reductions.sum(sizes ** float(ord), axes, keepdims=keepdims) ** (1 / float(ord))


def _matrix_norm(x: Array, ord: Any) -> tuple[Any, Any]:
    """Over the last two axes; and the flag of its SVD, if it took one."""
    if ord in (None, "fro", "f"):
        return reductions.norm(x, None, (-2, -1)), None
    if ord in (2, -2, "nuc"):
        sizes, failed = singular_values(x)
    elif ord in (1, -1, np.inf, -np.inf):
        sizes, failed = reductions.sum(abs(x), -2 if abs(ord) == 1 else -1), None
    else:
        raise ArgumentError(f"a matrix has no norm of order {ord!r:.60}")
    reduce = reductions.sum if ord == "nuc" else _greatest if ord > 0 else reductions.min
    return reduce(sizes, -1), failed


@raising(NO_SVD)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """A vector's norm over one axis, or a matrix's over two. Without `ord`, over any number."""
    array = _floats(x)
    axes = axes_of(axis, array.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return vector_norm(array, axis=tuple(axes), keepdims=keepdims, ord=ord), None
    if len(axes) != 2:
        raise ArgumentError(f"`norm` works over one axis or two, not {len(axes)}")
    result, failed = _matrix_norm(moveaxis(array, axes, (-2, -1)), ord)
    shape = [1 if k in axes else size for k, size in enumerate(array.shape)]
    return result.reshape(shape) if keepdims else result, failed


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    """The norm of each matrix. `ord` is "fro", "nuc", or plus or minus 1, 2 or infinity."""
    return norm(x, ord, (-2, -1), keepdims)


@raising(NO_SVD)
def cond(x: Any, p: Any = None) -> Any:
    """The condition number of each matrix, in the norm `p`. That of a singular one is infinite."""
    array = _floats(x)
    is_spectral = p in (None, 2, -2)
    check_matrices(array.shape, "cond", is_square=not is_spectral)
    if not prod(array.shape[-2:]):
        raise LinAlgError("`cond` is not defined for an empty matrix")
    if is_spectral:
        s, failed = singular_values(array)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        own, failed = _matrix_norm(array, p)
        ratio = own * _matrix_norm(inverse(array)[0], p)[0]
    has_nan = reductions.any(elementwise.apply(np.isnan, array), (-2, -1))
    return where(elementwise.apply(np.isnan, ratio) & ~has_nan, np.inf, ratio), failed
