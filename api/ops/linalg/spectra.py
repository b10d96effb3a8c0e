"""`eigh`, `eigvalsh`, `svd` and `svdvals`.

A small matrix takes Jacobi's method. A larger one is reduced to a real tridiagonal matrix.
"""

from typing import Any, NamedTuple

from lanewise.array.device_array import Array
from lanewise.array.recorder import recorded
from lanewise.base.errors import ArgumentError
from lanewise.ops.common import cdiv, like, type_name
from lanewise.ops.composing import real_dtype
from lanewise.ops.elementwise import converted
from lanewise.ops.linalg.reflectors import BIDIAGONAL, HESSENBERG, factored, reduce
from lanewise.ops.linalg.stacks import (
    HAS_INFINITY,
    HAS_NAN,
    HERMITIAN,
    LARGEST_FOR_ONE_LANE,
    NEVER,
    WHOLE,
    Stack,
    adjoint,
    arranged,
    groups_a_launch,
    kernels,
    raising,
    restored,
)
from lanewise.ops.products import matmul

NO_SVD = "SVD did not converge: the matrix has a NaN"
_LARGEST_FOR_JACOBI, _LARGEST_LEAF = 32, 16


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


def _suits_jacobi(a: Array) -> bool:
    """Whether two matrices, and a few rows more, fit in shared memory."""
    room = (2 * _LARGEST_FOR_JACOBI + 4) * _LARGEST_FOR_JACOBI * a.dtype.itemsize
    largest = _LARGEST_FOR_JACOBI if room <= a.device.target.max_shared_bytes else _LARGEST_LEAF
    return a.shape[1] <= largest or not len(a)


def _jacobi(a: Array, is_hermitian: bool) -> tuple[Array, Array, Array]:
    """The values, their vectors as columns, and the order that the rows of `a` are to take."""
    module, n = kernels("jacobi"), a.shape[1]
    side = _LARGEST_FOR_JACOBI if n > _LARGEST_LEAF and len(a) else _LARGEST_LEAF
    lanes, group = (1, 32) if n <= LARGEST_FOR_ONE_LANE else (side * side // 4,) * 2
    values, order, turned = module.jacobi(
        a,
        is_hermitian=is_hermitian,
        at_once=groups_a_launch(a),
        side=side,
        lanes=lanes,
        group=group,
        R=type_name(real_dtype(a.dtype)),
    )
    return values, module.in_order(turned, order, True), order


class _Tridiagonal:
    """The real symmetric matrices that reduced ones stand for."""

    def __init__(self, reduced: Array, is_bidiagonal: bool, has_vectors: bool) -> None:
        count, n, _ = reduced.shape
        size = 2 * n if is_bidiagonal else n
        # Padding makes the blocks of each level equal, so that one product serves them all.
        self._levels = (cdiv(size, _LARGEST_LEAF) - 1).bit_length() if has_vectors else 0
        self._leaf = cdiv(size, 1 << self._levels)
        shape, real = (count, self._leaf << self._levels), real_dtype(reduced.dtype)
        self._d, self._e = like(reduced, shape, real), like(reduced, shape, real)
        self._peaks = kernels("tridiagonal").bands(
            reduced, self._d, self._e, is_bidiagonal=is_bidiagonal
        )

    def values(self, wanted: int) -> Array:
        out = like(self._d, (len(self._d), wanted))
        kernels("tridiagonal").bisect(self._d, self._e, self._peaks, out)
        return out

    def values_and_vectors(self) -> tuple[Array, Array]:
        """Those of the padding come last."""
        module, side = kernels("tridiagonal"), self._leaf
        blocks = like(self._d, (len(self._d) << self._levels, side, side))
        module.leaves(self._d, self._e, blocks)
        values, vectors, _ = _jacobi(blocks, True)
        for _level in range(self._levels):
            values, vectors = values.reshape(-1, 2 * side), vectors.reshape(-1, 2, side, side)
            mixing = module.merge(values, vectors, self._e, self._peaks)
            vectors, side = matmul(vectors, mixing.reshape(-1, 2, side, 2 * side)), 2 * side
        return values.reshape(-1, side), vectors.reshape(-1, side, side)


@raising("Eigenvalues did not converge: the matrix is not finite")
def _eigh(a: Any, name: str, is_lower: bool) -> Any:
    stack = Stack(a, name, is_square=True)
    (count, n, _), has_vectors = stack.x.shape, name == "eigh"
    x = arranged(stack.x, flip=is_lower, conjugate=is_lower, part=HERMITIAN)
    # numpy solves the smallest by a formula, which gives NaN rather than failing.
    levels, failed = kernels("stacks").normalise(x, worst=HAS_INFINITY if n > 2 else NEVER)
    if _suits_jacobi(x):
        values, vectors, _ = _jacobi(x, True)
    else:
        reflectors, _ = reduce(x, HESSENBERG, is_hermitian=True)
        tridiagonal = _Tridiagonal(x, False, has_vectors)
        if has_vectors:
            values, vectors = tridiagonal.values_and_vectors()
            values = arranged(values.reshape(count, 1, -1), (1, n)).reshape(count, n)
            vectors = reflectors.times(arranged(vectors, (n, n), dtype=x.dtype))
        else:
            values = tridiagonal.values(n)
    found = stack.give(restored(values, levels, is_scaled=True))
    return (found, stack.give(restored(vectors, levels))) if has_vectors else found, failed


def _is_lower(triangle: Any) -> bool:
    if not isinstance(triangle, str) or triangle.upper() not in ("L", "U"):
        raise ArgumentError(f"`UPLO` must be 'L' or 'U', not {triangle!r:.60}")
    return triangle.upper() == "L"


def eigh(a: Any, UPLO: str = "L") -> EighResult:
    """The rising eigenvalues and the eigenvectors of Hermitian matrices, given by one triangle."""
    return EighResult(*_eigh(a, "eigh", _is_lower(UPLO)))


def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    """The rising eigenvalues of Hermitian matrices, given by one triangle."""
    return _eigh(a, "eigvalsh", _is_lower(UPLO))


def _orthonormal(vectors: Array) -> Array:
    """Mends singular vectors, of which those of the least values may be mere noise.

    Each changes by about the rounding error over its value, which leaves their product as it was.
    """
    q, r = factored(vectors, vectors.shape[2])
    kernels("tridiagonal").match_signs(q, r)
    return q


def _square_svd(a: Array, has_vectors: bool) -> tuple[Array, ...]:
    """The singular values, and if asked U and V. It overwrites `a`."""
    count, n, _ = a.shape
    if _suits_jacobi(a):
        values, u, order = _jacobi(a, False)
        if not has_vectors:
            return (values,)
        return values, u, _orthonormal(kernels("jacobi").in_order(a, order, True))
    left, right = reduce(a, BIDIAGONAL)
    tridiagonal = _Tridiagonal(a, True, has_vectors)
    if not has_vectors:
        return (tridiagonal.values(n),)
    eigenvalues, vectors = tridiagonal.values_and_vectors()
    values, u, v = like(vectors, (count, n)), like(vectors, a.shape), like(vectors, a.shape)
    kernels("tridiagonal").halves(eigenvalues, vectors, values, u, v)
    u, v = (converted(_orthonormal(each), a.dtype) for each in (u, v))
    return values, left.times(u), right.times(v)


@recorded
def decomposed(a: Any, is_full: bool, has_vectors: bool, is_hermitian: bool) -> tuple[Any, Array]:
    """What `svd` gives, and its flag of failure."""
    stack = Stack(a, "svd", is_square=is_hermitian)
    is_wide = stack.x.shape[1] < stack.x.shape[2]
    flip = is_wide or bool(is_hermitian)
    x = arranged(stack.x, flip=flip, conjugate=flip, part=HERMITIAN if is_hermitian else WHOLE)
    _, m, n = x.shape
    levels, failed = kernels("stacks").normalise(x, worst=HAS_NAN)
    if m > n:
        q, x = factored(x, 0 if not has_vectors else m if is_full else n)
    values, *vectors = _square_svd(x, has_vectors)
    found = stack.give(restored(values, levels, is_scaled=True))
    if not has_vectors:
        return found, failed
    u, v = vectors
    if m > n:
        u = matmul(q, arranged(u, (m, m), has_ones=True) if is_full else u)
    u, v = (v, u) if is_wide else (u, v)
    u, vh = (stack.give(restored(each, levels)) for each in (u, adjoint(v)))
    return SVDResult(u, found, vh), failed


def singular_values(a: Any, is_hermitian: bool = False) -> tuple[Any, Array]:
    return decomposed(a, False, False, is_hermitian)


@raising(NO_SVD)
def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """`U`, the falling singular values `S`, and `Vh`, for which `(U * S) @ Vh` is `a`.

    With `hermitian` it reads only the lower triangle.
    """
    return decomposed(a, full_matrices, compute_uv, hermitian)


@raising(NO_SVD)
def svdvals(x: Any, /) -> Any:
    """The falling singular values."""
    return singular_values(x)
