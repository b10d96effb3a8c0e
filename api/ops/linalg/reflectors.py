"""`qr`, and the other reductions by Householder's reflections."""

from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from lanewise.array.creation import zeros
from lanewise.array.device_array import Array
from lanewise.ops import elementwise
from lanewise.ops.common import cdiv, like
from lanewise.ops.composing import check_choice, composed
from lanewise.ops.linalg.stacks import (
    UPPER,
    Stack,
    arranged,
    identity,
    kernels,
    most_unrolled,
    team,
)
from lanewise.ops.linalg.triangular import panel_side, substituted
from lanewise.ops.products import matmul

TRIANGULAR, BIDIAGONAL, HESSENBERG = range(3)  # as in `reflectors.lw`
_LARGEST_IN_ONE_LAUNCH = 64
_BLOCK = 256
# A taller matrix is cut into pieces, since a few columns give work to only a few groups.
_TALLEST, _SHORTEST_PIECE = 8192, 2048


class QRResult(NamedTuple):
    Q: Any
    R: Any


class Reflectors(NamedTuple):
    """A unitary matrix, as the product of reflections."""

    v: Array
    tau: Array

    def times(self, x: Array) -> Array:
        """Multiplies `x` in place. Each block of reflections takes three matrix products."""
        count, total, m = self.v.shape
        side = panel_side(x, total)
        for first in reversed(range(0, total, _BLOCK)):
            width = min(_BLOCK, total - first)
            columns, weighted = like(x, (count, m, width)), like(x, (count, width, m))
            kernels("reflectors").block_of(self.v, self.tau, first, columns, weighted)
            overlaps = matmul(weighted, columns)
            shares = substituted(overlaps, matmul(weighted, x), side, upper=True, unit=True)
            elementwise.apply(np.subtract, x, matmul(columns, shares), out=x)
        return x


def reduce(a: Array, form: int, is_hermitian: bool = False) -> tuple[Reflectors, Reflectors]:
    """Brings `a` to that form in place, and gives the factors on its left and its right."""
    count, _, n = a.shape
    own = n if form == BIDIAGONAL else 0
    right = zeros((count, own, n), a.dtype, a.device), zeros((count, own), a.dtype, a.device)
    v, tau = kernels("reflectors").reduce(
        a,
        right_v=right[0],
        right_tau=right[1],
        form=form,
        is_hermitian=is_hermitian,
        ahead=most_unrolled(a) // 4,
    )
    return Reflectors(v, tau), Reflectors(*right) if own else Reflectors(v, tau)


def factored(a: Array, columns: int) -> tuple[Array, Array]:
    """That many columns of Q, and as many rows of R as can be other than zero."""
    _, m, n = a.shape
    if m > max(_TALLEST, 8 * n) and columns <= n and a.size:
        return _factored_in_pieces(a, columns)
    r, q = arranged(a), identity(a, m, columns)
    if a.size and max(m, n) <= _LARGEST_IN_ONE_LAUNCH:
        kernels("reflectors").small_qr(r, q, *team(a, max(m, n)))
    elif a.size:
        left, _ = reduce(r, TRIANGULAR)
        q = left.times(q) if columns else q
    return q, r if m <= n else arranged(r, (n, n), part=UPPER)


def _factored_in_pieces(a: Array, columns: int) -> tuple[Array, Array]:
    """Factors each piece, and then their Rs, one above another."""
    count, m, n = a.shape
    # The last piece keeps `n` rows of its own, so Q is zero in its padding.
    pieces = cdiv(m, max(_SHORTEST_PIECE, 4 * n, 2 * isqrt(m)))
    rows = cdiv(m, pieces)
    q, r = factored(arranged(a, (pieces * rows, n)).reshape(count * pieces, rows, n), columns)
    joint, r = factored(r.reshape(count, pieces * n, n), columns)
    if columns:
        q = matmul(q, joint.reshape(count * pieces, n, columns))
    return arranged(q.reshape(count, pieces * rows, columns), (m, columns)), r


@composed
def qr(a: Any, mode: str = "reduced") -> Any:
    """`Q` with orthonormal columns and upper triangular `R`, whose product is `a`.

    With `mode="complete"` Q is square, and `mode="r"` gives only R.
    """
    stack = Stack(a, "qr")
    _, m, n = stack.x.shape
    columns = {"reduced": min(m, n), "complete": m, "r": 0}
    check_choice(mode, columns, "`mode`")
    q, r = factored(stack.x, columns[mode])
    r = arranged(r, (m, n)) if mode == "complete" else r
    return stack.give(r) if mode == "r" else QRResult(stack.give(q), stack.give(r))
