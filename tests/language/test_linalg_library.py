"""`lanewise.linalg`, against numpy and against the identities that define each decomposition."""

import pickle

import numpy as np
import pytest

import lanewise as lw
from lanewise.linalg import eigh, polar, svd
from support.decompositions import errors, hard_matrices
from support.programs import build

CASES = [(n, dtype) for n in (2, 3) for dtype in ("f4", "f8")]
MOST_EPSILONS = 16


@pytest.fixture(autouse=True)
def spare_the_slowest(request):
    name = request.node.name
    is_slow = ("swiftshader" in name and "f8" in name) or "every-stage-3-f8" in name
    if is_slow and not request.config.getoption("--every-adapter"):
        pytest.skip("each of these takes 10 s or more in emulated f64")


def assert_close(name, a, results):
    product, orthogonality, values = errors(name, a, results)
    assert product < MOST_EPSILONS
    assert orthogonality < MOST_EPSILONS
    assert values < (MOST_EPSILONS if a.dtype == "f4" else 64)  # numpy's own f64 may be 50 off


def with_bad_ones(f, a, **consts):
    """Its results for `a`, once it has given only NaN for matrices that are not finite."""
    bad = a[:3].copy()
    bad[0, 0, 0], bad[1, -1, 0], bad[2, -1, -1] = np.nan, np.inf, -np.inf
    results = f(np.concatenate([bad, a]), **consts)
    assert all(np.isnan(x[:3]).all() and x.dtype == a.dtype for x in results)
    return [x[3:] for x in results]


@pytest.mark.spread
@pytest.mark.parametrize(("n", "dtype"), CASES)
def test_svd(device, n, dtype):
    a = hard_matrices(n, dtype, 12)
    _, s, _ = results = with_bad_ones(svd, a)
    assert_close("svd", a, results)
    assert (np.diff(s) <= 0).all()
    assert not np.signbit(s).any()


@pytest.mark.spread
@pytest.mark.parametrize(("n", "dtype"), CASES)
def test_eigh(device, n, dtype):
    a = hard_matrices(n, dtype, 12)
    results = with_bad_ones(eigh, np.where(np.tri(n, dtype=bool), a, np.nan))
    assert_close("eigh", a, results)
    assert (np.diff(results[0]) >= 0).all()


@pytest.mark.spread
@pytest.mark.parametrize(("n", "dtype"), CASES)
def test_polar(device, n, dtype):
    a = hard_matrices(n, dtype, 12)
    _, p = results = with_bad_ones(polar, a)
    assert_close("polar", a, results)
    assert np.array_equal(p, p.mT)
    w = np.linalg.eigvalsh(p.astype("f8"))
    assert (w[:, 0] >= -MOST_EPSILONS * np.finfo(dtype).eps * w[:, -1]).all()


@pytest.mark.spread
@pytest.mark.parametrize("n", [2, 3])
def test_proper_factors_are_rotations(device, n):
    a = hard_matrices(n, "f4", 12)
    u, s, vh = results = with_bad_ones(svd, a, proper=True)
    assert_close("svd", a, results)
    assert (s[:, :-1] >= abs(s[:, 1:])).all()
    turn, p = with_bad_ones(polar, a, proper=True)
    assert_close("polar", a, (turn, p))
    np.testing.assert_allclose(np.linalg.det([u, vh, turn]), 1, atol=1e-5)
    # No rotation is nearer to `a`.
    traces = np.trace(p.astype("f8"), axis1=1, axis2=2)
    assert (abs(traces - s.sum(1, "f8")) <= 1e-5 * s[:, 0].astype("f8")).all()


@pytest.mark.parametrize("n", [2, 3])
def test_the_ends_of_the_range(n, reference):
    a = np.random.default_rng(0).integers(-9, 10, (20, n, n))
    for scale in (2.0**-1060, 2.0**1018):
        expected = np.linalg.svd(a, compute_uv=False) * scale
        np.testing.assert_allclose(svd(a * scale)[1], expected, 0, max(1e-13 * scale, 1e-323))
    largest = np.full((n, n), np.finfo("f4").max * 0.9, "f4")
    assert svd(largest)[1][0] == np.inf
    np.testing.assert_allclose(polar(largest)[1], largest, 1e-5)


def test_a_kernel_imports_it_for_both_sizes():
    m = build("""
from lanewise.linalg import svd

@kernel
def f(a: mat3[f32][n], out: Out[vec2[f32][n]]):
    for i in grid(n):
        out[i] = vec2(svd(a[i])[1].x, svd(mat2(a[i][0].xy, a[i][1].xy))[1].x)
""")
    a = np.random.default_rng(0).normal(size=(9, 3, 3)).astype("f4")
    expected = np.stack([np.linalg.norm(x, 2, (1, 2)) for x in (a, a[:, :2, :2])], 1)
    np.testing.assert_allclose(m.f(a), expected, 1e-5)


def test_a_decorated_function_imports_it(reference):
    @lw.function
    def spread(a: lw.mat3[lw.f64]) -> lw.f64:
        w, _ = eigh(a)
        return w.z - lw.linalg.svd(a)[1].z

    a = np.array([[2.0, 1, 0], [1, 2, 0], [0, 0, 7]])
    assert spread(a) == pytest.approx(6)
    assert pickle.loads(pickle.dumps(spread))(a) == pytest.approx(6)
