"""`solve`, `inv`, `det`, `slogdet` and `cholesky`."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from lanewise.array.creation import zeros
from lanewise.array.device_array import Array
from lanewise.array.recorder import recorded
from lanewise.base.errors import ArgumentError
from lanewise.ops.common import Shape, cdiv, like, type_name
from lanewise.ops.composing import composed, put, real_dtype
from lanewise.ops.elementwise import converted
from lanewise.ops.linalg.stacks import (
    LARGEST_FOR_ONE_LANE,
    UPPER,
    Stack,
    arranged,
    computed_in,
    kernels,
    most_unrolled,
    raising,
)
from lanewise.ops.products import stacked

SINGULAR = "Singular matrix"


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


def panel_side(array: Array, size: int) -> int:
    """How many rows of a matrix of this size a panel has, or 1 if one lane takes it all."""
    if size <= LARGEST_FOR_ONE_LANE:
        return 1
    return min(most_unrolled(array), 16 if size <= 16 else 32)


def _tiling(side: int) -> tuple[int, int]:
    """The side of a tile, and the lanes of its group."""
    return side, side * min(side, 8)


def _no_rows(x: Array) -> Array:
    """To the kernels, an empty list of rows means all of them, in order."""
    return like(x, (len(x), 0), "i4")


def substituted(t: Array, x: Array, side: int, *, upper: bool, unit: bool) -> Array:
    """Solves with one triangle of `t`. It overwrites `x`."""
    module, n = kernels("panels"), x.shape[1]
    if side == 1:
        module.solve_alone(t, x, upper, unit)
        return x
    out, order, firsts = like(x, x.shape), _no_rows(x), range(0, n, side)
    for first in reversed(firsts) if upper else firsts:
        module.solve_panel(t, x, order, out, first, 0, upper, unit, *_tiling(side))
        top, bottom = (0, first) if upper else (first + side, n)
        if top < bottom:
            module.eliminate(x, t, out, order, first, top, bottom, 0, False, *_tiling(side))
    return out


class _LU:
    """The factors of a stack of matrices, with pivoting by rows."""

    def __init__(self, a: Array) -> None:
        module, (count, n, _) = kernels("triangular"), a.shape
        self.pivots, self.order = like(a, (count, n), "i4"), like(a, (count, n), "i4")
        self.is_singular, self._side = zeros(1, "i4", a.device), panel_side(a, n)
        module.unswapped(self.order)
        if self._side == 1:
            self.factors = arranged(a)
            module.lu_alone(self.factors, self.pivots, self.order, self.is_singular)
        else:
            self.factors = self._ordered(self._in_panels(a), a.shape)

    def _in_panels(self, a: Array) -> Array:
        """The factors, with each row where the matrix has it."""
        (count, n, _), side, order = a.shape, self._side, self.order
        module, tiling = kernels("panels"), _tiling(side)
        rest = arranged(a) if n > side else a
        factors, corner = like(a, a.shape), like(a, (count, side, side))
        for first in range(0, n, side):
            self._tournament(rest, corner, factors, first)
            if (last := first + side) < n:
                module.solve_panel(corner, rest, order, factors, first, last, False, True, *tiling)
                module.eliminate(
                    rest, factors, factors, order, first, last, n, last, False, *tiling
                )
        return factors

    def _tournament(self, rest: Array, corner: Array, factors: Array, first: int) -> None:
        """Chooses a panel's pivots, and factors its corner."""
        (count, n, _), side, entrants = rest.shape, self._side, _no_rows(rest)
        lanes, results = 32 if n <= 32 else 256, (self.order, corner, factors, self.is_singular)
        while entrants is not self.pivots:
            heats = cdiv(entrants.shape[1] or n - first, lanes)
            winners = self.pivots if heats == 1 else like(rest, (count, heats * side), "i4")
            kernels("triangular").lu_round(rest, entrants, winners, *results, first, side, lanes)
            entrants = winners

    def _ordered(self, x: Array, shape: Shape) -> Array:
        out = like(x, shape)
        kernels("triangular").permuted(x, self.order, out)
        return out

    def solved(self, b: Array, count: int, columns: int) -> Array:
        """`b` has one matrix or `count`. Without columns it stands for the identity."""
        x = self._ordered(b, (count, b.shape[1], columns))
        x = substituted(self.factors, x, self._side, upper=False, unit=True)
        return substituted(self.factors, x, self._side, upper=True, unit=False)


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
    rest, n = arranged(stack.x, flip=not upper, part=UPPER), stack.x.shape[1]
    failed, side = zeros(1, "i4", rest.device), panel_side(rest, n)
    if side == 1:
        module.cholesky_alone(u := rest, failed)
    else:
        u, order = zeros(rest.shape, rest.dtype, rest.device), _no_rows(rest)
        for first in range(0, n, side):
            module.cholesky_panel(rest, u, failed, first, *_tiling(side))
            if (last := first + side) < n:
                kernels("panels").eliminate(
                    rest, u, u, order, first, last, n, last, True, *_tiling(side)
                )
    return stack.give(u if upper else arranged(u, flip=True)), failed
