"""Matrices that are made, or taken apart, along their diagonals."""

from math import prod
from typing import Any

from lanewise.array.device_array import Array
from lanewise.array.recorder import on_scalars, recorded
from lanewise.base.errors import ArgumentError
from lanewise.ir.types import MAX_SIZE
from lanewise.ops.common import library
from lanewise.ops.composing import common_dtype, composed, integer, put, unplanned
from lanewise.ops.creation import asarray, empty, full, ones, zeros
from lanewise.ops.ranges import arange
from lanewise.ops.rearranging import resize
from lanewise.ops.reductions import sum
from lanewise.ops.searching import searchsorted
from lanewise.ops.totals import cumprod, cumulative_sum
from lanewise.ops.views import diagonal

__all__ = [
    *("diag", "diag_indices", "diag_indices_from", "diagflat", "eye", "fill_diagonal", "identity"),
    *("trace", "tri", "tril", "tril_indices", "tril_indices_from", "triu", "triu_indices"),
    *("triu_indices_from", "vander"),
]


@on_scalars
def _offset(k: Any) -> int:
    return max(-MAX_SIZE, min(integer(k, "`k`"), MAX_SIZE))


def _band(rows: Any, columns: Any, low: int, high: int, dtype: Any, device: Any) -> Any:
    result = empty((rows, rows if columns is None else columns), dtype, device=device)
    with result.device:
        return library("ranges").ones_between(result, low, high)


def eye(
    N: Any, M: Any = None, k: int = 0, dtype: Any = None, order: Any = "C", *, device: Any = None
) -> Any:
    """A matrix of `N` rows with ones on diagonal `k`."""
    return _band(N, M, _offset(k), _offset(k), dtype, device)


def identity(n: Any, dtype: Any = None) -> Any:
    """The identity matrix."""
    return eye(n, dtype=dtype)


def tri(N: Any, M: Any = None, k: int = 0, dtype: Any = None) -> Any:
    """A matrix of `N` rows with ones on diagonal `k` and below it."""
    return _band(N, M, -MAX_SIZE, _offset(k), dtype, None)


def _triangle(m: Any, low: int, high: int) -> Any:
    x = put(m)
    if not x.ndim:
        raise ArgumentError("a 0-dimensional array has no triangle")
    x = full(x.shape * 2, x) if x.ndim == 1 else x
    matrices = x.reshape(prod(x.shape[:-2]), *x.shape[-2:])
    return library("ranges").kept_between(matrices, low=low, high=high).reshape(x.shape)


@composed
def tril(m: Any, k: int = 0) -> Any:
    """A copy with zeros above diagonal `k` of its last two axes."""
    return _triangle(m, -MAX_SIZE, _offset(k))


@composed
def triu(m: Any, k: int = 0) -> Any:
    """A copy with zeros below diagonal `k` of its last two axes."""
    return _triangle(m, _offset(k), MAX_SIZE)


@unplanned
def diag(v: Any, k: int = 0) -> Any:
    """A view of a matrix's diagonal `k`, or a new matrix with a vector on it."""
    x = put(v)
    if x.ndim not in (1, 2):
        raise ArgumentError(f"`diag` takes a vector or a matrix, not the shape {x.shape}")
    return diagonal(x, k) if x.ndim == 2 else diagflat(x, k)


@composed
def diagflat(v: Any, k: int = 0) -> Any:
    """A matrix with the flattened `v` on diagonal `k`."""
    x, k = put(v).reshape(-1), integer(k, "`k`")
    side = x.size + abs(k)
    result = zeros(side * side, x.dtype)
    result[k if k >= 0 else -k * side :: side + 1][: x.size] = x
    return result.reshape(side, side)


@recorded
def fill_diagonal(a: Any, val: Any) -> None:
    """Sets the elements whose indices are all equal, repeating `val` as needed."""
    if getattr(a, "ndim", 0) < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ArgumentError("`fill_diagonal` takes a matrix, or an array whose axes have one size")
    count = min(a.shape)
    if isinstance(a, Array):
        with a.device:
            values = put(val).reshape(-1)
            if values.size:
                a[(arange(count),) * a.ndim] = resize(values, count)
    else:
        fill_diagonal(resident := asarray(a), val)
        a[...] = resident.numpy()


@composed
def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Any:
    """The sum of a diagonal."""
    return sum(diagonal(put(a), offset, axis1, axis2), -1, dtype, out)


@composed
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    """The matrix whose columns are `N` powers of a vector."""
    base = put(x)
    if base.ndim != 1:
        raise ArgumentError(f"`vander` takes a vector, not the shape {base.shape}")
    factors = ones((base.size, base.size if N is None else N), common_dtype(base, arange(0)))
    factors[:, 1:] = base[:, None]
    powers = cumprod(factors, 1)
    return powers if increasing else powers[:, ::-1].copy()


def diag_indices(n: int, ndim: int = 2) -> Any:
    """The index of the main diagonal."""
    return (arange(n),) * ndim


def _sides(arr: Any, is_square: bool = False) -> tuple[int, ...]:
    sizes: tuple[int, ...] = arr.shape
    if len(sizes) < 2 or (len(set(sizes)) > 1 if is_square else len(sizes) > 2):
        raise ArgumentError(f"this takes a {'square ' * is_square}matrix, not the shape {sizes}")
    return sizes


def diag_indices_from(arr: Any) -> Any:
    """`diag_indices` for the shape of `arr`."""
    return diag_indices(_sides(arr, is_square=True)[0], arr.ndim)


def _below(n: int, m: int, k: int) -> int:
    """How many elements of an `n` by `m` matrix are on diagonal `k` or below it."""

    def triangle(side: int) -> int:
        return max(side, 0) * (side + 1) // 2

    return triangle(n + k) - triangle(k) - triangle(n + k - m) + triangle(k - m)


@recorded
def _indices_between(n: int, m: int, low: int, high: int) -> Any:
    """Their number is worked out here, so that nothing waits for the device."""
    row = arange(integer(n, "`n`", least=0))
    first, end = (row + low).clip(0, m), (row + (high + 1)).clip(0, m)
    starts = cumulative_sum(end - first, include_initial=True)
    place = arange(_below(n, m, high) - _below(n, m, low - 1))
    rows = searchsorted(starts[1:], place, "right")
    return rows, place + (first - starts[:-1])[rows]


def tril_indices(n: int, k: int = 0, m: int | None = None) -> Any:
    """The rows and columns of the elements on diagonal `k` and below it."""
    return _indices_between(n, n if m is None else m, -MAX_SIZE, _offset(k))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> Any:
    """The rows and columns of the elements on diagonal `k` and above it."""
    return _indices_between(n, n if m is None else m, _offset(k), MAX_SIZE)


def tril_indices_from(arr: Any, k: int = 0) -> Any:
    """`tril_indices` for the shape of `arr`."""
    return tril_indices(_sides(arr)[0], k, arr.shape[1])


def triu_indices_from(arr: Any, k: int = 0) -> Any:
    """`triu_indices` for the shape of `arr`."""
    return triu_indices(_sides(arr)[0], k, arr.shape[1])
