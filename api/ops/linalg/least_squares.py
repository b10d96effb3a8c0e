"""`matrix_rank`, `pinv` and `lstsq`, which leave out the negligible singular values."""

from typing import Any

import numpy as np

from lanewise.base.errors import ArgumentError
from lanewise.ops import reductions
from lanewise.ops.composing import operand, put, real_dtype, unplanned
from lanewise.ops.creation import zeros
from lanewise.ops.elementwise import converted, where
from lanewise.ops.linalg.spectra import NO_SVD, decomposed, singular_values, svd
from lanewise.ops.linalg.stacks import LinAlgError, computed_in, raising
from lanewise.ops.products import matmul


def _for_each_matrix(tolerance: Any) -> Any:
    found = operand(tolerance)
    return found.reshape(*found.shape, 1) if getattr(found, "ndim", 0) else found


def _significant(s: Any, shape: tuple[int, ...], rtol: Any) -> Any:
    """Which singular values are not negligible beside the greatest."""
    rtol = max(shape[-2:]) * float(np.finfo(s.dtype).eps) if rtol is None else rtol
    return s > s[..., :1] * _for_each_matrix(rtol)


def _adjoint(x: Any) -> Any:
    return (x.conj() if x.dtype.kind == "c" else x).mT


@raising(NO_SVD)
def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    """How many singular values are above `tol`, or above `rtol` times the greatest."""
    x = put(A)
    if tol is not None and rtol is not None:
        raise ArgumentError("give `tol` or `rtol`, not both")
    if x.ndim < 2:
        return converted(reductions.any(x), "i8"), None
    s, failed = singular_values(x, hermitian)
    kept = _significant(s, x.shape, rtol) if tol is None else s > _for_each_matrix(tol)
    return reductions.sum(kept, -1), failed


@raising(NO_SVD)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    """The pseudo-inverse, from the singular values above `rtol` or `rcond` times the greatest."""
    x = put(a)
    if rcond is not None and rtol is not None:
        raise ArgumentError("give `rcond` or `rtol`, not both")
    (u, s, vh), failed = decomposed(x, False, True, hermitian)
    inverses = where(_significant(s, x.shape, rtol if rcond is None else rcond), 1 / s, 0)
    return matmul(_adjoint(vh) * inverses[..., None, :], _adjoint(u)), failed


@unplanned
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    """The shortest `x` that brings `a @ x` nearest to `b`, squared residuals, the rank and `S`.

    There are residuals only if `a` is tall and of full rank. As in numpy, it works in 64 bits.
    """
    x, y = put(a), put(b)
    if x.ndim != 2 or y.ndim not in (1, 2) or len(x) != len(y):
        raise LinAlgError(f"`lstsq` cannot match the shapes {x.shape} and {y.shape}")
    dtype, (m, n) = computed_in(x.dtype, y.dtype), x.shape
    wide, real = np.result_type(dtype, "f8"), real_dtype(dtype)
    x, sides = converted(x, wide), converted(y if y.ndim == 2 else y.reshape(m, 1), wide)
    u, s, vh = svd(x, False)
    kept = _significant(s, x.shape, 2.0**-53 if rcond is not None and rcond < 0 else rcond)
    solution = matmul(_adjoint(vh), where(kept, 1 / s, 0)[:, None] * matmul(_adjoint(u), sides))
    rank = reductions.sum(kept, None, "i4")
    if m > n and int(rank) == n:
        residuals = converted(reductions.norm(sides - matmul(x, solution), None, 0) ** 2, real)
    else:
        residuals = zeros(0, real)
    solution = converted(solution, dtype).reshape(n, *y.shape[1:])
    return solution, residuals, rank, converted(s, real)
