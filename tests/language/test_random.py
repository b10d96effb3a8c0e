"""`lanewise.random` against numpy's `Generator`, plain Python, and the distributions."""

import math
from statistics import NormalDist

import numpy as np
import pytest

import lanewise as lw
from lanewise.random import normal_f32, philox, random_below, start_stream, unit_f64
from support.exports import Exported
from support.numbers import assert_same
from support.programs import build

SOURCE = """
from lanewise.random import normal_f32, normal_f64, random_below, random_f32, random_f64
from lanewise.random import random_u32, random_u64, start_stream, _normal_quantile, _box_muller

T = TypeVar("T", i32, u32, i64, u64)

@kernel
def mixed(key: u64, high: u64, first: u64, narrow: Out[f32[n, 9]], wide: Out[f64[n, 9]], words: Out[u64[n, 9]]):
    for i in grid(n):
        rng = local(u64, 8)
        start_stream(rng, key, first + i, high)
        for k in range(9):
            narrow[i, k], wide[i, k], words[i, k] = random_f32(rng), random_f64(rng), random_u64(rng)

@kernel
def integers(key: u64, bounds: T[n], out: Out[T[n, m]]):
    for i in grid(n):
        rng = local(u64, 8)
        start_stream(rng, key, i)
        for k in range(m):
            out[i, k] = random_below(rng, bounds[i] if k % 3 else T(7))

@kernel
def normals(key: u64, narrow: Out[f32[n, m]], wide: Out[f64[n, m]]):
    for i in grid(n):
        rng = local(u64, 8)
        start_stream(rng, key, i)
        for k in range(m):
            narrow[i, k], wide[i, k] = normal_f32(rng), normal_f64(rng)
"""
KEY = 0xFEDC_BA98_7654_3210


def generator(stream, key=KEY):
    return np.random.Generator(np.random.Philox(key=key).jumped(stream))


def quantile(bits):
    return NormalDist().inv_cdf((bits | 1) / 2**33) * (1 if bits & 1 else -1)


def box_muller(first, second):
    u, t = (first | 1) / 2**64, ((second | 1) - (second >> 63 << 64)) / 2**63
    logarithm = math.log(u) if u < 0.5 else math.log1p(((first | 1) - 2**64) / 2**64)
    return math.sqrt(-2 * logarithm) * math.sin(t * math.pi / 2)


@pytest.mark.spread
def test_uniforms_and_words_are_numpys(device):
    first = 2**32 - 2
    got = build(SOURCE).mixed(KEY, 5, first, n=4)
    for lane in range(4):
        g = generator(first + lane, KEY + (5 << 64))
        draws = [(g.random(dtype="f4"), g.random(), g.bit_generator.random_raw()) for _ in range(9)]
        assert list(zip(*(part[lane].tolist() for part in got), strict=True)) == draws


@pytest.mark.spread
@pytest.mark.parametrize("dtype", ["i4", "u8"])
def test_bounded_integers_are_numpys(dtype, device):
    # Just past half of a word, nearly every other draw is rejected.
    bounds = [1, 2, 6, 1000, 2**31 - 1, 3 * 2**29, 2**31 + 1, 2**32 - 1, 2**32, 2**32 + 1]
    bounds = [x for x in (*bounds, 2**63 + 1, 2**64 - 1) if x <= np.iinfo(dtype).max]
    got = build(SOURCE).integers(KEY, np.array(bounds, dtype), m=12)
    for lane, bound in enumerate(bounds):
        g = generator(lane)
        assert got[lane].tolist() == [
            g.integers(bound if k % 3 else 7, dtype=dtype) for k in range(12)
        ]


@pytest.mark.parametrize("bound", [0, -3])
def test_a_bound_must_be_positive(bound, reference):
    with pytest.raises(lw.KernelError, match="needs a positive bound"):
        build(SOURCE).integers(KEY, np.int64([bound]), m=2)


@pytest.mark.spread
def test_normals_follow_their_formulas_with_the_same_bits_everywhere(device):
    narrow, wide = build(SOURCE).normals(KEY, n=500, m=6)
    for lane in range(0, 500, 50):
        g = generator(lane)
        for k in range(6):
            assert narrow[lane, k] == pytest.approx(quantile(int(g.integers(2**32))), 1e-6)
            words = g.bit_generator.random_raw(2).tolist()
            assert wide[lane, k] == pytest.approx(box_muller(*words), abs=1e-14)
    with lw.device("reference"):
        for got, expected in zip(
            (narrow, wide), build(SOURCE).normals(KEY, n=500, m=6), strict=True
        ):
            assert_same(got, expected)


def test_a_browser_draws_the_same_normals(browser, reference, tmp_path):
    normals = build(SOURCE).normals
    exported = Exported(browser, normals, tmp_path).normals(KEY, n=100, m=3)
    for got, expected in zip(exported, normals(KEY, n=100, m=3), strict=True):
        assert_same(got.ravel(), expected.ravel())


def test_the_ends_of_the_normals(reference):
    m, rng = build(SOURCE), np.random.default_rng(0)
    bits = rng.integers(0, 2**32, 3000, "u4") >> rng.integers(0, 32, 3000, "u4")
    bits = np.append(bits, ~bits[bits > 2**8])
    np.testing.assert_allclose(m._normal_quantile(bits), list(map(quantile, bits.tolist())), 1e-6)
    first, second = (
        np.uint64([0, 1, 2**20, 2**63, 2**64 - 1])[:, None],
        np.uint64([2**63 - 1, 2**63, 0]),
    )
    expected = np.vectorize(box_muller)(first.astype(object), second.astype(object))
    np.testing.assert_allclose(m._box_muller(first, second), expected, 1e-15, 1e-9)


@pytest.mark.spread
def test_the_distributions(adapter):
    m = build(SOURCE)
    edges = [NormalDist().inv_cdf(p) for p in (1e-4, 1e-3, *np.arange(1, 50) / 50, 0.999, 0.9999)]
    shares = np.diff([0, *map(NormalDist().cdf, edges), 1])
    for z in m.normals(1, n=4000, m=100):
        z, error = z.astype("f8"), 4 / math.sqrt(z.size)
        assert abs(z.mean()) < error and abs(z.var() - 1) < error * 2**0.5
        assert abs((z**4).mean() - 3) < error * 96**0.5
        assert abs((z[1:] * z[:-1]).mean()) < error and abs((z[:, 1:] * z[:, :-1]).mean()) < error
        counts = np.bincount(np.searchsorted(edges, z.ravel()))
        assert ((counts - shares * z.size) ** 2 / (shares * z.size)).sum() < 100  # 53 degrees
    # Without rejection, multiples of three would come up half the time.
    drawn = m.integers(2, np.full(30_000, 3 * 2**30, "u4"), m=2)[:, 1]
    assert abs((drawn % 3 == 0).mean() - 1 / 3) < 0.01


@lw.function
def wobble(rng: "lw.InOut[lw.u64[8]]") -> lw.f32:
    return normal_f32(rng) + lw.f32(random_below(rng, 10))


@lw.kernel
def decorated(key: lw.u64, out: "lw.Out[lw.f32[3, 2]]"):
    for i in lw.grid(3):
        rng = lw.local(lw.u64, 8)
        start_stream(rng, key, i)
        out[i, 0], out[i, 1] = wobble(rng), lw.random.random_f32(rng)


def test_from_python(reference):
    expected = [
        [quantile(int(g.integers(2**32))) + g.integers(10), g.random(dtype="f4")]
        for g in map(generator, range(3))
    ]
    np.testing.assert_allclose(decorated.check(KEY), expected, 1e-6)
    assert_same(unit_f64(philox(KEY, np.arange(50, dtype="u8"))), generator(0).random(50))
