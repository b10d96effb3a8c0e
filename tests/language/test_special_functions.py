"""What the tables of errors leave out: 16-bit types, exact values, and `lgamma` below zero."""

import math

import numpy as np
import pytest

from support import c_library
from support.devices import ADAPTERS, LOWERED, REFERENCE, label
from support.float_functions import EXACT
from support.numbers import DTYPES, assert_same, assert_same_bits
from support.programs import function

pytestmark = pytest.mark.spread
NAMES = ["sinh", "cosh", "asinh", "acosh", "atanh", "cbrt", "erf", "erfc", "lgamma"]


@pytest.fixture(params=[REFERENCE, LOWERED, *ADAPTERS], ids=label)
def anywhere(request):
    with request.param, np.errstate(all="ignore"):
        yield request.param


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_every_16_bit_value(name, anywhere):
    a = np.arange(2**16, dtype="u2").view(DTYPES[name])
    a = a[~(abs(a.astype("f4")) < 2.0**-126) | (a == 0)]
    calls = ", ".join(f"{each}(a)" for each in NAMES)
    results = function(calls, f"tuple[{', '.join([name] * len(NAMES))}]", name)(a)
    for each, got in zip(NAMES, results, strict=True):
        expected = EXACT.get(f"{each}(a)", c_library.lgamma)(a.astype("f8")).astype(a.dtype)
        steps = abs(got.view("i2").astype(int) - expected.view("i2"))
        is_flushed = (got == 0) & (abs(expected.astype("f4")) < 2.0**-126)
        most = 4 if each == "lgamma" else 1  # it has zeros below zero
        assert np.all((steps <= most) | is_flushed | np.isnan(got) & np.isnan(expected)), each


@pytest.mark.parametrize("name", ["f32", "f64"])
def test_perfect_cubes_have_exact_roots(name, anywhere):
    most = 256 if name == "f32" else 200_000
    roots = np.outer(np.linspace(-most, most, 513).round(), 2.0 ** np.arange(-30, 31, 7))
    roots = roots.astype(DTYPES[name])
    assert_same(function("cbrt(a)", name, name)(roots * roots * roots), roots)


@pytest.mark.parametrize("name", ["f32", "f64"])
def test_lgamma_below_zero(name, anywhere):
    dtype, rng, f = DTYPES[name], np.random.default_rng(0), function("lgamma(a)", name, name)
    digits = np.finfo(dtype).nmant + 1
    poles = rng.integers(0, 50, 3000) + rng.normal(size=3000) / 2.0 ** rng.integers(1, digits, 3000)
    parts = [rng.uniform(0, 5, 3000), poles, 2 ** rng.uniform(-100, digits, 3000)]
    a = -abs(np.concatenate(parts)).astype(dtype)
    a = a[a != np.round(a)]
    exact = c_library.lgamma(a.astype(np.longdouble))
    scale = np.where((a > -40) & (a < -2), np.maximum(abs(exact), -2 * a), abs(exact))
    assert np.max(abs(f(a) - exact) / np.spacing(scale.astype(dtype))) <= 4

    special = np.array([0, -0.0, -1, -2, -1e10, -1e38, -math.inf, math.nan, 1, 2], dtype)
    assert_same_bits(f(special), np.array([*[math.inf] * 7, math.nan, 0, 0], dtype))
