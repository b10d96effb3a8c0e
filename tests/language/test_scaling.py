"""`ldexp`, `frexp`, `nextafter`, `signbit` and `round(x, digits)` give numpy's bits."""

import math

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops
from support import doubles
from support.devices import ADAPTERS, IN_SPIRV, LOWERED, REFERENCE, label
from support.numbers import DTYPES, INTEGERS, assert_same, assert_same_bits, edges, float_columns
from support.programs import build, function, refusal

pytestmark = pytest.mark.spread
FLOATS = ["f16", "bf16", "f32", "f64"]


@pytest.fixture(params=[REFERENCE, LOWERED, *ADAPTERS, *IN_SPIRV], ids=label)
def anywhere(request):
    with request.param, np.errstate(all="ignore"):
        yield request.param


def pairs(name):
    """Every value of a 16-bit type, or hard ones of a wider; subnormals included."""
    dtype, rng = DTYPES[name], np.random.default_rng(0)
    if name == "f64":
        return doubles.columns(2, 300)
    special = np.array(float_columns(2, 300)).astype(dtype)
    if name == "f32":
        bits = rng.integers(0, 2**23, 500, "u4") >> rng.integers(0, 23, 500, "u4")
    else:
        bits = np.arange(2**16, dtype="u2")
    return np.append(special, [bits.view(dtype), rng.permutation(bits).view(dtype)], axis=1)


@pytest.mark.parametrize("name", FLOATS)
def test_exact_functions_of_the_bits(name, anywhere):
    a, b = pairs(name)
    rng, reach = np.random.default_rng(1), {"f16": 45, "f64": 2200}.get(name, 290)
    k = rng.integers(-reach, reach, len(a), "i4") >> rng.integers(0, 6, len(a), "i4")
    k[::50] = rng.choice(edges(k.dtype), len(k[::50]))
    results = f"tuple[{name}, {name}, bool, {name}, int]"
    expression = "ldexp(a, c), nextafter(a, b), signbit(a), frexp(a)[0], frexp(a)[1]"
    scaled, neighbour, sign, fraction, exponent = function(expression, results, name, name, "i32")(
        a, b, k
    )
    wide = a.astype("f8" if name == "f64" else "f4")
    assert_same_bits(scaled, np.ldexp(wide, k).astype(a.dtype), a, k)
    assert_same_bits(neighbour, np.where(a == b, b, np.nextafter(a, b)), a, b)
    assert_same(sign[a == a], np.signbit(a)[a == a])
    assert_same_bits(fraction, np.frexp(wide)[0].astype(a.dtype), a)
    assert_same(exponent, np.where(np.isfinite(a), np.frexp(wide)[1], 0), a)


def test_an_exponent_of_any_integer_type_does_not_wrap(reference):
    for name, dtype in INTEGERS.items():
        k = np.array(edges(dtype), dtype)
        with np.errstate(over="ignore"):
            expected = np.ldexp(np.float32(1.5), [min(max(x, -999), 999) for x in k.tolist()])
        assert_same(function("ldexp(a, b)", "f32", "f32", name)(1.5, k), expected, k)


@pytest.mark.parametrize("name", ["f16", "f32", "f64"])
@np.errstate(all="ignore")
def test_round_to_digits(name, adapter):
    a = np.append(pairs(name)[0][::7], np.arange(-3000, 3000, 5) / 1000).astype(DTYPES[name])
    a = a[~(abs(a) < 1e-30) | (a == 0)]
    counts = [0, 2, -1, 4, -4, *([25, -30] if name != "f16" else [])]
    f = function("round(a, b), round(a, 2)", f"tuple[{name}, {name}]", name, "int")
    got, fixed = f(a, np.int32(counts)[:, None])
    for row, digits in zip([*got, fixed[0]], [*counts, 2], strict=True):
        overflows = np.isinf(a * 10.0**digits)
        assert_same_bits(row, np.where(overflows, a, np.round(a, digits)), a, digits)


def test_round_beyond_the_powers_that_a_type_holds(reference):
    f = function("round(a, b)", "f64", "f64", "i64")
    a = [1.5, 1e308, 1e308, 0.0, 1.26e-310, -7.0]
    digits = [400, 2, -400, 2**40, 311, -(2**63)]
    assert f(a, digits).tolist() == pytest.approx([1.5, 1e308, 0, 0, 1.3e-310, 0], 1e-12, 0)
    assert function("round(a, 5)", "f16", "f16")(np.float16(3.5)) == 3.5


@pytest.mark.parametrize("name", INTEGERS)
def test_round_of_an_integer_is_exact(name, reference):
    dtype = INTEGERS[name]
    a = np.array([*edges(dtype), 5, 15, 25, 50, 125], dtype)
    for digits in (3, 0, -1, -2, -3, -9, -18, -25):
        expected = np.array([round(x, digits) % 2**64 for x in a.tolist()], "u8").astype(dtype)
        f = function(f"round(a, {digits}), round(a, b)", f"tuple[{name}, {name}]", name, "int")
        for got in f(a, digits):
            assert_same(got, expected, a, digits)


def test_run_time_digits_need_no_bounds_check():
    source = "def f(x: f32, k: i32, d: int) -> tuple[f32, i32]:\n  return round(x, d), round(k, d)"
    assert "fn lw_f(" in build(source).wgsl_library()


def test_constants_fold():
    m = build("""
        SCALED = ldexp(3, 70)
        PARTS = frexp(0.1)
        NEXT = nextafter(1.0, 2.0)
        ROUNDED = round(2.71828, 3), round(1250, -2), round(1e308, 5)
        SIGNS = signbit(-0.0), signbit(-3), signbit(0)
        MATH = sinh(1), cbrt(-27), erfc(10), lgamma(3), lgamma(0)
    """)
    assert (3.0 * 2**70, math.frexp(0.1), 1 + 2**-52) == (m.SCALED, m.PARTS, m.NEXT)
    assert (m.ROUNDED, m.SIGNS) == ((2.718, 1200, 1e308), (True, True, False))
    assert pytest.approx((math.sinh(1), -3, math.erfc(10), math.log(2), math.inf), 1e-15) == m.MATH


def test_weak_values_take_the_width_that_they_meet(device):
    source = """
    @kernel
    def f(x: f64, digits: int, out: Out[f64[4, 3]]):
        step = round(x, digits)
        for i in grid(4):
            unit = ldexp(0.1, -300 * i)
            out[i, 0], out[i, 1], out[i, 2] = unit, round(i / 7, 3), step + signbit(i - 2)
    """
    i = np.arange(4)
    expected = [np.ldexp(0.1, -300 * i), np.round(i / 7, 3), np.round(np.pi, 2) + (i < 2)]
    assert_same(build(source).f(np.pi, 2), np.stack(expected, 1))


def test_vectors(reference):
    v = np.float32([[1.26, -40.0, 0.0]])
    results = "tuple[vec3[f32], vec3[f32], vec3[int]]"
    f = function("round(a, 1), ldexp(a, frexp(a)[1]), frexp(a)[1]", results, "vec3[f32]")
    exponent = np.frexp(v)[1]
    for got, expected in zip(f(v), (np.round(v, 1), np.ldexp(v, exponent), exponent), strict=True):
        assert_same(got, expected)


def test_numpy_calls_them_on_device_arrays(adapter):
    x = np.float32([-8, 0.5, 27])
    on_device = lw.to_device(x)
    assert_same(np.ldexp(on_device, [1, -2, 3]), np.ldexp(x, [1, -2, 3]))
    assert_same(ops.nextafter(on_device, 0), np.nextafter(x, 0))
    assert_same(np.signbit(on_device), x < 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("ldexp(a, a)", "the exponent of `ldexp` must be an integer, not f32"),
        ("ldexp(a)", "`ldexp` takes 2 arguments, not 1"),
        ("round(a, 0.5)", "the digits of `round` must be an integer"),
        ("frexp(u32(a))", "is u32, which would be an f64 in numpy"),
        ("ldexp(vec2[f32](a), vec3[i32](1))", "have different sizes"),
    ],
)
def test_errors(call, message):
    assert message in str(refusal(f"def f(a: f32):\n  b = {call}"))


def test_a_programs_own_names_come_first(reference):
    source = "def erf(a: u32) -> u32:\n  return a + 1\ndef f(ldexp: u32) -> u32:\n  ndrange = 2\n  return erf(ldexp) * ndrange"
    assert build(source).f(3) == 8
