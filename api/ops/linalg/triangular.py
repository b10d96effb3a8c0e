"""`solve`, `inv`, `det`, `slogdet` and `cholesky`."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from lanewise.array.creation import zeros
from lanewise.array.device_array import Array
from lanewise.array.recorder import recorded
from lanewise.base.errors import ArgumentError
from lanewise.ops.common import like, type_name
from lanewise.ops.composing import composed, put, real_dtype
from lanewise.ops.elementwise import converted
from lanewise.ops.linalg.stacks import (
    UPPER,
    Stack,
    arranged,
    computed_in,
    kernels,
    raising,
    team,
)
from lanewise.ops.products import stacked

SINGULAR = "Singular matrix"
_PANEL = 32  # as in `triangular.lw`


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


class _LU:
    """The factors of a stack of matrices, with partial pivoting."""

    def __init__(self, a: Array) -> None:
        module, (count, n, _) = kernels("triangular"), a.shape
        self.factors = arranged(a, flip=True)
        self.pivots, self.order = like(a, (count, n), "i4"), like(a, (count, n), "i4")
        self.is_singular = zeros(1, "i4", a.device)
        for first in range(0, n, _PANEL):
            module.lu_panel(
                self.factors, self.pivots, self.order, self.is_singular, first, *team(a, n)
            )
            if n > _PANEL:
                module.lu_update(self.factors, self.pivots, first)

    def solved(self, b: Array, count: int, columns: int) -> Array:
        """`b` has one matrix or `count`. Without columns it stands for the identity."""
        module, x = kernels("triangular"), like(b, (count, b.shape[1], columns))
        module.permuted(b, self.order, x)
        module.substitute(self.factors, x, False, True, True)
        module.substitute(self.factors, x, True, False, True)
        return x


@recorded
def solution(a: Any, b: Any) -> tuple[Array, Array]:
    """What `solve` gives, and its flag of failure."""
    stack = Stack(a, "solve", is_square=True)
    right, n = put(b, "`b`"), stack.x.shape[1]
    given = stack.shape + stack.x.shape[1:]
    problem = ArgumentError(f"`solve` cannot match the shapes {given} and {right.shape}")
    if not right.ndim or right.shape[-min(right.ndim, 2)] != n:
        raise problem
    try:
        shape = np.broadcast_shapes(stack.shape, right.shape[:-2])
    except ValueError:
        raise problem from None
    dtype, columns = computed_in(stack.x.dtype, right.dtype), right.shape[1:][-1:]
    lu = _LU(stacked(converted(stack.x, dtype).reshape(given), shape, (n, n)))
    right = stacked(converted(right, dtype), shape, (n, prod(columns)))
    x = lu.solved(right, prod(shape), prod(columns))
    return x.reshape(*shape, n, *columns), lu.is_singular


@raising(SINGULAR)
def solve(a: Any, b: Any) -> Any:
    """The `x` for which `a @ x` is `b`. `b` is a vector only if it has one axis."""
    return solution(a, b)


@recorded
def inverse(a: Any) -> tuple[Array, Array]:
    """The inverse of a singular matrix is not finite, and sets the flag."""
    stack = Stack(a, "inv", is_square=True)
    lu, (count, n, _) = _LU(stack.x), stack.x.shape
    return stack.give(lu.solved(like(stack.x, (1, n, 0)), count, n)), lu.is_singular


@raising(SINGULAR)
def inv(a: Any) -> Any:
    """The inverse of each matrix."""
    return inverse(a)


def _determinants(stack: Stack) -> Any:
    lu, real = _LU(stack.x), type_name(real_dtype(stack.x.dtype))
    return kernels("triangular").determinants(lu.factors, lu.pivots, R=real)


@composed
def det(a: Any) -> Any:
    """The determinant of each matrix."""
    stack = Stack(a, "det", is_square=True)
    return stack.give(_determinants(stack)[0])


@composed
def slogdet(a: Any) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its magnitude."""
    stack = Stack(a, "slogdet", is_square=True)
    return SlogdetResult(*map(stack.give, _determinants(stack)[1:]))


@raising("Matrix is not positive definite")
def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    """The lower triangular `L` for which `L @ L.conj().mT` is `a`, or with `upper` its adjoint.

    It reads only that triangle of `a`.
    """
    stack, module = Stack(a, "cholesky", is_square=True), kernels("triangular")
    # The transpose of a lower triangle is the upper one of the conjugate, and so is its factor.
    u, n = arranged(stack.x, flip=not upper, part=UPPER), stack.x.shape[1]
    failed = zeros(1, "i4", u.device)
    for first in range(0, n, _PANEL):
        module.cholesky_corner(u, failed, first, *team(u, min(n, _PANEL)))
        if first + _PANEL < n:
            module.cholesky_update(u, first)
    u = arranged(u, part=UPPER) if n > _PANEL else u
    return stack.give(u if upper else arranged(u, flip=True)), failed
