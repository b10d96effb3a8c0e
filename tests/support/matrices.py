"""Hard matrices, and the residuals by which a factorisation is judged."""

import numpy as np

import lanewise as lw
from lanewise.ops import linalg


def normal(dtype, *shape, seed=0):
    rng = np.random.default_rng([seed, *shape])
    x = rng.normal(size=shape)
    return (x + 1j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else x).astype(dtype)


def adjoint(x):
    return x.conj().mT


def wide(x):
    x = np.asarray(x)
    return x.astype(np.result_type(x.dtype, "f8"))


def hard(dtype, m, n):
    """A stack of matrices, each of a kind that breaks some careless algorithm."""
    info, k = np.finfo(dtype), min(m, n)
    u, v = (np.linalg.qr(wide(normal(dtype, side, k, seed=s)))[0] for s, side in enumerate((m, n)))
    plain, (i, j) = wide(normal(dtype, m, n)), np.indices((m, n))
    falling = np.geomspace(1, float(info.eps) ** 2, k)
    spectra = falling, np.arange(k) < k // 2, np.arange(k) % 2 + 1, 1 + np.arange(k) * info.eps
    found = [u * s @ adjoint(v) for s in spectra]
    found += [plain, plain * 2.0 ** (info.maxexp - 16), plain * 2.0 ** (info.minexp + 40)]
    found += [plain * np.geomspace(1, 1e-20, n), plain * np.geomspace(1e-20, 1, m)[:, None]]
    found += [0 * i, 0 * i + 1, i == j, i == (j + 1) % m, i + 1 == j, 1 / (i + j + 1)]
    wilkinson = (i == j) * abs(i - k // 2) + (abs(i - j) == 1)
    found += [wilkinson, 2 * (i == j) - (abs(i - j) == 1), (i >= j) * plain]
    return np.stack(found).astype(dtype)


def on_device(function, *arrays, **keywords):
    result = function(*map(lw.to_device, arrays), **keywords)
    return [each.numpy() for each in result] if isinstance(result, tuple) else result.numpy()


def assert_small(error, beside, dtype):
    """Each matrix of `error` is within rounding of the largest element of that of `beside`."""
    peak, worst = (abs(wide(x)).max((-2, -1), initial=0) for x in (beside, error))
    allowed = 4 * (max(error.shape[-2:]) + 4) * float(np.finfo(dtype).eps) * peak
    assert (worst <= allowed).all(), (np.argwhere(~(worst <= allowed)).tolist(), worst, allowed)


def assert_orthonormal(q):
    unit = np.eye(q.shape[-1])
    assert_small(adjoint(wide(q)) @ wide(q) - unit, unit * max(q.shape[-2] / 64, 1) ** 0.5, q.dtype)


def check_qr(a, mode="reduced"):
    q, r = on_device(linalg.qr, a, mode=mode)
    assert [(x.shape, x.dtype) for x in (q, r)] == [
        (x.shape, x.dtype) for x in np.linalg.qr(a, mode)
    ]
    assert_orthonormal(q)
    assert not np.tril(r, -1).any()
    # Each column is held to its own size.
    sizes = abs(wide(a)).max(-2, keepdims=True, initial=1e-300)
    assert_small((wide(q) @ wide(r) - a) / sizes, np.ones((1, 1)), a.dtype)


def check_svd(a, full_matrices=False):
    u, s, vh = on_device(linalg.svd, a, full_matrices=full_matrices)
    expected = np.linalg.svd(a, full_matrices)
    assert [(x.shape, x.dtype) for x in (u, s, vh)] == [(x.shape, x.dtype) for x in expected]
    assert_orthonormal(u)
    assert_orthonormal(adjoint(vh))
    k, row = s.shape[-1], s[..., None, :]
    assert_small(wide(u[..., :k]) * row @ wide(vh[..., :k, :]) - a, row, a.dtype)
    for found in (s, on_device(linalg.svdvals, a)):
        assert (found >= 0).all() and (np.diff(found) <= 0).all()
        assert_small((found - expected.S)[..., None, :], row, a.dtype)


def check_eigh(a):
    a = a + adjoint(a)
    w, v = on_device(linalg.eigh, a)
    expected = np.linalg.eigvalsh(a)
    assert (w.shape, w.dtype, v.dtype) == (expected.shape, expected.dtype, a.dtype)
    assert_orthonormal(v)
    assert_small(wide(a) @ v - wide(v) * w[..., None, :], w[..., None, :], a.dtype)
    for found in (w, on_device(linalg.eigvalsh, a)):
        assert (np.diff(found) >= 0).all()
        assert_small((found - expected)[..., None, :], w[..., None, :], a.dtype)


def check_eig(a):
    w, v = on_device(linalg.eig, a)
    assert w.dtype == v.dtype == np.result_type(a.dtype, "c8")
    sizes = abs(wide(a)).sum(-1, keepdims=True)
    assert_small(wide(a) @ v - wide(v) * w[..., None, :], sizes, a.dtype)
    assert_small(np.linalg.norm(wide(v), axis=-2, keepdims=True) - 1, np.ones((1, 1)), a.dtype)
    assert_small(
        (wide(w).sum(-1) - np.linalg.trace(wide(a)))[..., None, None] + 0 * a, sizes, a.dtype
    )
    alone = on_device(linalg.eigvals, a)
    shifted = wide(a)[..., None, :, :] - alone[..., None, None] * np.eye(a.shape[-1])
    assert_small(np.linalg.svdvals(shifted)[..., -1:], sizes, a.dtype)
    if a.dtype.kind == "f":
        assert (np.sort(w) == np.sort(w.conj())).all()


def check_solve(a):
    b = a @ normal(a.dtype, a.shape[-1], 3)
    x = on_device(linalg.solve, a, b)
    assert (x.shape, x.dtype) == (b.shape, a.dtype)
    assert_small(wide(a) @ x - b, abs(wide(a)) @ abs(x), a.dtype)
