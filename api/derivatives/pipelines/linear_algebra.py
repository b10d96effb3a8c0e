"""The derivatives of matrix products and factorisations.

In each rule `g` is the gradient of the result, and `c` is the call. Where a function also returns
a flag of failure, `g` has None in its place.
"""

from typing import Any

from lanewise import ops
from lanewise.base.errors import ArgumentError
from lanewise.derivatives.pipelines.rules import Call, conjugate, definition, flat, rule
from lanewise.ops import linalg
from lanewise.ops.linalg import spectra, triangular

flat(linalg.matrix_rank)


def _adjoint(x: Any) -> Any:
    return conjugate(x).mT


def _solved(a: Any, b: Any) -> Any:
    return triangular.solution(a, b)[0]


def _identity(x: Any) -> Any:
    return ops.eye(x.shape[-1], dtype=x.dtype)


def _for_each_matrix(x: Any) -> Any:
    return x[..., None, None]


def _mirrored(x: Any) -> Any:
    """`x` plus its adjoint, with the diagonal counted once."""
    both = x + _adjoint(x)
    return both - both * (_identity(x) / 2)


def _in_triangle(g: Any, is_lower: bool) -> Any:
    """The gradient of the triangle that a function reads, from that of the Hermitian matrix."""
    return (ops.tril if is_lower else ops.triu)(_mirrored(g))


@rule(ops.matmul, of="a b", needs="a b")
def _matmul(g: Any, c: Call) -> Any:
    a, b = c.a, c.b
    if a.ndim == b.ndim == 1:
        return g * conjugate(b), g * conjugate(a)
    g = g[..., None] if b.ndim == 1 else g[..., None, :] if a.ndim == 1 else g
    a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    if b.ndim == 2 and a.size and g.size:  # one product then sums over the whole stack
        a, g = a.reshape(-1, a.shape[-1]), g.reshape(-1, g.shape[-1])
    by_a = by_b = None
    if "a" in c.wanted:
        by_a = _times(g, b, of_adjoint=1)
        by_a = by_a.reshape(c.a.shape) if by_a.size == c.a.size else by_a
    if "b" in c.wanted:
        by_b = _times(a, g, of_adjoint=0)
        by_b = by_b[..., 0] if c.b.ndim == 1 else by_b
    return by_a, by_b


def _times(a: Any, b: Any, of_adjoint: int) -> Any:
    """`a @ b`, with the adjoint of one. Beside a vector, no matrix has to be transposed."""
    if of_adjoint == 0 and b.shape[-1] == 1:
        return _adjoint(_adjoint(b) @ a)
    if of_adjoint == 1 and a.shape[-2] == 1:
        return _adjoint(b @ _adjoint(a))
    a, b = (a, _adjoint(b)) if of_adjoint else (_adjoint(a), b)
    return a * b if a.shape[-1] == 1 else a @ b


@rule(triangular.solution, of="a b", needs="a result")
def _solve(g: Any, c: Call) -> Any:
    is_vector = c.b.ndim == 1
    slope, x = (each[0][..., None] if is_vector else each[0] for each in (g, c.result))
    by_b = _solved(_adjoint(c.a), slope)
    return -by_b @ _adjoint(x) if "a" in c.wanted else None, by_b[..., 0] if is_vector else by_b


@rule(triangular.inverse, of="a", needs="result")
def _inverse(g: Any, c: Call) -> Any:
    turned = _adjoint(c.result[0])
    return -turned @ g[0] @ turned


@rule(linalg.det, of="a", needs="a result")
def _det(g: Any, c: Call) -> Any:
    return _for_each_matrix(g * conjugate(c.result)) * _adjoint(linalg.inv(c.a))


@rule(linalg.slogdet, of="a", needs="a result")
def _slogdet(g: Any, c: Call) -> Any:
    factor = ops.zeros_like(c.result.logabsdet) if g.logabsdet is None else g.logabsdet
    if g.sign is not None and c.a.dtype.kind == "c":
        factor = factor + 1j * (g.sign * conjugate(c.result.sign)).imag
    return _for_each_matrix(factor) * _adjoint(linalg.inv(c.a))


@rule(linalg.pinv, of="a", needs="a result")
def _pinv(g: Any, c: Call) -> Any:
    """It holds while the rank stays the same."""
    a, p, slope = c.a, c.result[0], g[0]
    a = _mirrored(ops.tril(a)) if c.hermitian else a
    turned = _adjoint(p)
    left, right = _adjoint(slope) @ p @ turned, turned @ p @ _adjoint(slope)
    found = left - a @ (p @ left) + right - right @ p @ a - turned @ slope @ turned
    return _in_triangle(found, True) if c.hermitian else found


@rule(linalg.cholesky, of="a", needs="result")
def _cholesky(g: Any, c: Call) -> Any:
    slope, low = (_adjoint(each[0]) if c.upper else each[0] for each in (g, c.result))
    high = _adjoint(low)
    inner = high @ slope
    inner = ops.tril(inner) - inner * (_identity(inner) / 2)
    return _in_triangle(_solved(high, _adjoint(_solved(high, inner))), not c.upper)


@definition(linalg.qr)
def _qr_with_q(a: Any, mode: str = "reduced") -> Any:
    return linalg.qr(a).R if mode == "r" else NotImplemented


@rule(linalg.qr, of="a", needs="result")
def _qr(g: Any, c: Call) -> Any:
    q, r = c.result
    if r.shape[-2] != r.shape[-1]:
        raise ArgumentError(
            "`qr` has a derivative only where R is square; use the mode 'reduced', on a matrix "
            "that is no wider than it is tall"
        )
    by_q, by_r = (ops.zeros_like(x) if s is None else s for s, x in zip(g, c.result, strict=True))
    inner = _mirrored(ops.triu(by_r @ _adjoint(r) - _adjoint(q) @ by_q))
    return _adjoint(_solved(r, _adjoint(by_q + q @ inner)))


def _over_gaps(numerators: Any, values: Any) -> Any:
    """Divides element `i, j` by `values[j] - values[i]`. The diagonal's numerators are zero."""
    return numerators / (values[..., None, :] - values[..., None] + _identity(values))


def _skew(basis: Any, slope: Any, name: str) -> Any:
    if basis.dtype.kind == "c":
        raise ArgumentError(
            f"the complex vectors of `{name}` have no derivative, since their phases are "
            "arbitrary; use only the values, or give the vectors to `lw.stop_gradient`"
        )
    inner = _adjoint(basis) @ slope
    return inner - inner.mT


@definition(spectra._eigh)
def _eigh_with_vectors(a: Any, name: str, is_lower: bool) -> Any:
    return NotImplemented if name == "eigh" else (spectra._eigh(a, "eigh", is_lower)[0], None)


@rule(spectra._eigh, of="a", needs="result")
def _eigh(g: Any, c: Call) -> Any:
    (by_values, by_vectors), (values, vectors) = g[0], c.result[0]
    found = 0 if by_values is None else vectors * by_values[..., None, :]
    if by_vectors is not None:
        found = found + vectors @ _over_gaps(_skew(vectors, by_vectors, "eigh") / 2, values)
    return _in_triangle(found @ _adjoint(vectors), c.is_lower)


@definition(spectra.decomposed)
def _svd_with_vectors(a: Any, is_full: bool, has_vectors: bool, is_hermitian: bool) -> Any:
    if has_vectors:
        return NotImplemented
    found, failed = spectra.decomposed(a, False, True, is_hermitian)
    return found.S, failed


@rule(spectra.decomposed, of="a", needs="result")
def _svd(g: Any, c: Call) -> Any:
    (by_u, by_s, by_vh), (u, s, vh) = g[0], c.result[0]
    k = s.shape[-1]
    if (by_u is not None and u.shape[-1] > k) or (by_vh is not None and vh.shape[-2] > k):
        raise ArgumentError(
            "the extra vectors of a full `svd` are arbitrary, and have no derivative; pass "
            "`full_matrices=False`"
        )
    u, vh, across, down = u[..., :k], vh[..., :k, :], s[..., None, :], s[..., None]
    found = 0 if by_s is None else (u * by_s[..., None, :]) @ vh
    if by_u is not None:
        turn = u @ _over_gaps(_skew(u, by_u, "svd") * across, s * s)
        turn = turn + (by_u - u @ (u.mT @ by_u)) / across if u.shape[-2] > k else turn
        found = found + turn @ vh
    if by_vh is not None:
        turn = _over_gaps(down * _skew(vh.mT, by_vh.mT, "svd"), s * s) @ vh
        turn = turn + (by_vh - by_vh @ vh.mT @ vh) / down if vh.shape[-1] > k else turn
        found = found + u @ turn
    return _in_triangle(found, True) if c.is_hermitian else found
