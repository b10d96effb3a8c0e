"""Powers and chains of matrices, and the functions that `linalg` has in forms of its own."""

from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any

from lanewise.base.errors import ArgumentError
from lanewise.ops import diagonals, outer_products, views
from lanewise.ops.common import axis_of
from lanewise.ops.composing import composed, integer, into, put
from lanewise.ops.linalg.stacks import LinAlgError, check_matrices, raising
from lanewise.ops.linalg.triangular import SINGULAR, inverse, solution
from lanewise.ops.products import dot, matmul


@raising(SINGULAR)
def matrix_power(a: Any, n: int) -> Any:
    """Each matrix to a whole power, by repeated squaring."""
    x, n, failed = put(a), integer(n, "the exponent"), None
    check_matrices(x.shape, "matrix_power", is_square=True)
    if n == 0:
        return views.broadcast_to(diagonals.eye(x.shape[-1], dtype=x.dtype), x.shape).copy(), None
    if n < 0:
        x, failed = inverse(x)
    result = x.copy() if n == 1 else x
    for bit in f"{abs(n):b}"[1:]:
        result = matmul(result, result)
        result = matmul(result, x) if bit == "1" else result
    return result, failed


def multi_dot(arrays: Sequence[Any], *, out: Any = None) -> Any:
    """The product of matrices, in the order that takes least work. The ends may be vectors."""
    return _chain(*arrays, out=out)


@composed
def _chain(*arrays: Any, out: Any) -> Any:
    xs = list(map(put, arrays))
    if len(xs) < 2:
        raise ArgumentError("`multi_dot` needs at least two arrays")
    if len(xs) == 2:
        return dot(xs[0], xs[1], out)
    if any(x.ndim != 2 for x in xs[1:-1]) or not {xs[0].ndim, xs[-1].ndim} <= {1, 2}:
        raise LinAlgError("`multi_dot` takes matrices, and vectors only at the ends")
    sizes = [prod(xs[0].shape[:-1]), *(x.shape[0] for x in xs[1:]), prod(xs[-1].shape[1:])]

    @cache
    def best(start: int, stop: int) -> tuple[int, int]:
        """The least work for `xs[start:stop]`, and where its last product divides them."""
        choices = (
            (best(start, k)[0] + best(k, stop)[0] + sizes[start] * sizes[k] * sizes[stop], k)
            for k in range(start + 1, stop)
        )
        return min(choices, default=(0, start))

    def product(start: int, stop: int) -> Any:
        k = best(start, stop)[1]
        return xs[k] if k == start else matmul(product(start, k), product(k, stop))

    return into(out, product(0, len(xs)))


@raising(SINGULAR)
def tensorinv(a: Any, ind: int = 2) -> Any:
    """The inverse under `tensordot` over `ind` axes."""
    x, ind = put(a), integer(ind, "`ind`", least=1)
    before, after = x.shape[:ind], x.shape[ind:]
    result, failed = inverse(x.reshape(prod(before), prod(after)))
    return result.reshape(after + before), failed


@raising(SINGULAR)
def tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    """The `x` for which `tensordot(a, x, x.ndim)` is `b`, once `axes` of `a` are moved last."""
    x, y = put(a), put(b)
    x = x if axes is None else views.moveaxis(x, axes, range(-len(axes), 0))
    before, after = x.shape[: y.ndim], x.shape[y.ndim :]
    result, failed = solution(x.reshape(prod(before), prod(after)), y.reshape(-1))
    return result.reshape(after), failed


@composed
def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    """The cross products of the vectors of three elements along `axis`."""
    a, b = put(x1), put(x2)
    sizes = [x.shape[axis_of(axis, x.ndim)] for x in (a, b)]
    if sizes != [3, 3]:
        raise ArgumentError(f"`cross` takes vectors of 3, not of {sizes[0]} and {sizes[1]}")
    return outer_products.cross(a, b, axis=axis)


@composed
def outer(x1: Any, x2: Any, /) -> Any:
    """The product of each element of one vector with each of another."""
    a, b = put(x1), put(x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ArgumentError(f"`outer` takes vectors, not the shapes {a.shape} and {b.shape}")
    return outer_products.outer(a, b)


def diagonal(x: Any, /, *, offset: int = 0) -> Any:
    """A view of a diagonal of each matrix."""
    return views.diagonal(x, offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    """The sum of a diagonal of each matrix."""
    return diagonals.trace(x, offset, -2, -1, dtype)
