"""Matrices that are hard to decompose, and how far a decomposition is from numpy's."""

from itertools import product

import numpy as np


def hard_matrices(n, dtype, each=40):
    """Of every rank, with repeated, close and graded singular values, at huge and tiny scales too."""
    rng, info = np.random.default_rng(n), np.finfo(dtype)
    sizes = [
        0,
        1,
        -1,
        1 + 3 * info.eps,
        1 + info.eps**0.5,
        0.3,
        info.eps**0.5,
        info.eps,
        info.tiny**0.5,
    ]
    left, right = np.linalg.qr(rng.normal(size=(2, 4 * each, n, n)))[0]
    values = rng.choice(np.float64(sizes), (4 * each, 1, n))
    parts = [
        rng.normal(size=(each, n, n)),
        rng.integers(-1, 2, (2 * each, n, n)),
        left * values @ right,
        left * values @ left.mT,
        np.eye(n) * values[:each],
        np.eye(n) + rng.normal(size=(each, n, n)) * info.eps ** rng.random((each, 1, 1)),
        rng.normal(size=(2 * each, n, n)) * info.tiny ** rng.random((2 * each, n, n)) ** 4,
        [np.diag(signs)[::step] for signs in product([1, -1], repeat=n) for step in (1, -1)],
        [np.ones((n, n))],
    ]
    plain = np.concatenate(parts)
    plain = plain[
        abs(np.tril(plain)).max((1, 2)) >= abs(plain).max((1, 2)) / 4
    ]  # `eigh` sees only that
    largest = abs(plain).max((1, 2), keepdims=True)
    unit = plain / np.where(largest > 0, largest, 1)
    scales = [info.max / 4, info.max**0.5, info.tiny**0.5, info.tiny / info.eps * 256]
    scaled = unit * rng.choice(np.float64(scales), largest.shape)
    return np.concatenate(
        [plain[largest.ravel() > info.tiny**0.5], scaled, np.zeros((1, n, n))]
    ).astype(dtype)


def errors(name, a, results):
    """The worst of each kind, in epsilons: of the factors' product, of orthogonality, and of the values.

    The first and the last are relative to the largest singular value.
    """
    wide, eye = np.longdouble, np.eye(a.shape[-1])
    if name == "eigh":
        a = np.tril(a) + np.tril(a, -1).mT
    scale = np.ldexp(wide(1), np.frexp(abs(a).max((1, 2), keepdims=True))[1])
    unit, results = a / scale, [x.astype(wide) for x in results]
    singular = np.linalg.svd(unit.astype("f8"), compute_uv=False)
    if name == "svd":
        u, s, vh = results
        s = s / scale[:, 0]
        whole, factors, off = u * s[:, None] @ vh, [u, vh], abs(s) - singular
    elif name == "eigh":
        w, v = results
        w = w / scale[:, 0]
        whole, factors, off = v * w[:, None] @ v.mT, [v], w - np.linalg.eigvalsh(unit.astype("f8"))
    else:
        u, p = results
        found = np.sort(abs(np.linalg.eigvalsh((p / scale).astype("f8"))))[:, ::-1]
        whole, factors, off = u @ (p / scale), [u], found - singular
    norm = np.where(singular[:, :1] > 0, singular[:, :1], 1)
    worst = [(whole - unit) / norm[:, None], [x @ x.mT - eye for x in factors], off / norm]
    return [float(np.max(np.abs(x)) / np.finfo(a.dtype).eps) for x in worst]
