"""Floats against numpy: exact where IEEE 754 is, and within the stated ULP elsewhere."""

import operator
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import float_functions
from support.devices import ADAPTERS, IN_SPIRV, LOWERED, REFERENCE, SHORT_PATHS, label
from support.numbers import FLOATS, assert_same, assert_same_bits, float_columns, ulp_errors
from support.programs import build, function

FLOATS_PAGE = (Path(__file__).parents[2] / "docs/floats.md").read_text("utf-8")
TINY = np.finfo("f4").tiny
EXACT = {
    "a + b": np.add,
    "a - b": np.subtract,
    "a * b": np.multiply,
    "a / b": np.divide,
    "a // b": np.floor_divide,
    "a % b": np.remainder,
    "min(a, b)": np.minimum,
    "max(a, b)": np.maximum,
    "copysign(a, b)": np.copysign,
    "-a": np.negative,
    "abs(a)": np.abs,
    "sign(a)": np.sign,
    "sqrt(a)": np.sqrt,
    "floor(a)": np.floor,
    "ceil(a)": np.ceil,
    "trunc(a)": np.trunc,
    "round(a)": np.rint,
}


@pytest.fixture(params=[REFERENCE, LOWERED, SHORT_PATHS, *ADAPTERS, *IN_SPIRV], ids=label)
def arithmetic_device(request):
    with request.param:
        yield request.param


def flushed(x):
    with np.errstate(invalid="ignore"):
        return np.where(np.abs(x.astype("f4")) < TINY, np.zeros_like(x), x)


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize("expression", EXACT)
def test_exact_operation(expression, name, arithmetic_device):
    ufunc, dtype = EXACT[expression], FLOATS[name]
    f = function(expression, name, *[name] * ufunc.nin)

    def check(columns):
        with np.errstate(all="ignore"):
            columns = [flushed(np.asarray(column, "f4").astype(dtype)) for column in columns]
            if ufunc is np.remainder:
                # A subnormal on the way may be flushed.
                rest = np.abs(np.fmod(*(column.astype("f4") for column in columns)))
                columns = [column[~((rest > 0) & (rest < TINY))] for column in columns]
            expected = ufunc(*(column.astype("f4") for column in columns)).astype(dtype)
        got = f(*columns)
        assert_same(flushed(got), flushed(expected), *columns)
        if not expression.startswith(("min", "max", "sign")):
            zeros = expected == 0
            assert_same(
                np.signbit(got[zeros]), np.signbit(expected[zeros]), *(c[zeros] for c in columns)
            )

    @given(
        st.lists(st.tuples(*[st.floats(width=32, allow_subnormal=False)] * ufunc.nin), min_size=1)
    )
    def check_drawn(rows):
        check(zip(*rows, strict=True))

    check(float_columns(ufunc.nin, 4000))
    check_drawn()


@pytest.mark.parametrize("expression", float_functions.EXACT)
def test_math_function_accuracy(expression, arithmetic_device):
    columns = float_functions.inputs(expression)
    got = function(expression, "f32", *["f32"] * len(columns))(*columns)
    errors = ulp_errors(got, float_functions.exact(expression, columns))
    worst = errors.argmax()
    # The manual's worst figure, from many more inputs; the language promises only 4.
    (row,) = [line for line in FLOATS_PAGE.splitlines() if line.startswith(f"| `{expression}` |")][
        :1
    ]
    budget = max(map(float, row.split("|")[2:-1])) + 0.1
    budget = 4 if arithmetic_device.backend in ("dx12", "metal") else budget  # not in its table
    budget = 0.5001 if expression in float_functions.CORRECTLY_ROUNDED else budget
    assert errors[worst] <= budget, f"{[c[worst] for c in columns]} gave {got[worst]}"


@pytest.mark.parametrize("name", FLOATS)
def test_comparisons_and_classes_treat_nan_as_numpy_does(name, arithmetic_device):
    with np.errstate(all="ignore"):
        a, b = (flushed(column.astype(FLOATS[name])) for column in float_columns(2, 500))
        tests = {
            f"a {s} b": getattr(operator, n)(a, b)
            for s, n in zip(
                ["==", "!=", "<", "<=", ">", ">="],
                ["eq", "ne", "lt", "le", "gt", "ge"],
                strict=True,
            )
        }
        tests |= {"not a < b": ~(a < b), "a == a": a == a, "a != a": a != a, "bool(a)": a != 0}
        tests |= {"isnan(a)": np.isnan(a), "isinf(a)": np.isinf(a), "isfinite(a)": np.isfinite(a)}
        tests |= {"a < inf": a < np.inf, "a >= nan": a >= np.nan}
        chosen = np.where(a < b, a, b)
    for expression, expected in tests.items():
        assert_same(function(expression, "bool", name, name)(a, b), expected, a, b)
    assert_same(function("a if a < b else b", name, name, name)(a, b), chosen, a, b)


@pytest.mark.parametrize("limit", ["0.0", "-0.0", "4.0", "-4.0", "inf", "-inf"])
def test_comparisons_with_a_constant(limit, arithmetic_device):
    a = np.float32([0, 1e-30, 3.9999998, 4, 4.0000005, 3e38, np.inf, np.nan])
    a, c = np.append(a, -a), float(limit)
    expression = f"a < {limit}, a <= {limit}, {limit} < a, a >= {limit}"
    got = function(expression, "tuple[bool, bool, bool, bool]", "f32")(a)
    assert_same(np.array(got), np.array([a < c, a <= c, a > c, a >= c]))


def test_representable_powers_are_exact(arithmetic_device):
    a, b = np.meshgrid(np.arange(-15, 16, dtype="f4"), np.arange(0, 7, dtype="f4"))
    assert_same(
        function("a ** b", "f32", "f32", "f32")(a, b),
        (a.astype(int) ** b.astype(int)).astype("f4"),
        a,
        b,
    )


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a * inf", lambda a: a * np.inf),
        ("a * 0.0", lambda a: a * np.float32(0)),
        ("a - a", lambda a: a - a),
        ("f32(f16(a) - f16(a)) + f32(bf16(a) + -bf16(a))", lambda a: a - a),
        ("a + nan", lambda a: a + np.nan),
        ("a / 0.0", lambda a: a / np.float32(0)),
        ("a / 4", lambda a: a / 4),
        ("a / 7", lambda a: a / 7),
        ("a ** 2", lambda a: a**2),
        ("min(a, 3.4028234663852886e38)", lambda a: np.minimum(a, np.finfo("f4").max)),
        ("copysign(a, -0.0)", lambda a: np.copysign(a, np.float32(-0.0))),
        ("max(a, -inf)", lambda a: a),
    ],
)
def test_special_constants(expression, expected, device):
    a = np.array([5, -5, 21, 0, np.inf, -np.inf, np.nan], "f4")
    with np.errstate(all="ignore"):
        assert_same(function(expression, "f32", "f32")(a), expected(a), a)


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_half_floats_round_after_each_operation(name, arithmetic_device):
    a, b, c = np.random.default_rng(0).standard_normal((3, 5000)).astype(FLOATS[name])
    assert_same(function("a * b + c - a", name, name, name, name)(a, b, c), a * b + c - a, a, b, c)


def test_fast_math_uses_the_devices_functions(arithmetic_device):
    f = function("sin(a) / exp(b) + sqrt(b)", "f32", "f32", "f32", fast_math=True)
    a, b = np.random.default_rng(0).uniform(0.1, 3, (2, 1000)).astype("f4")
    np.testing.assert_allclose(f(a, b), np.sin(a) / np.exp(b) + np.sqrt(b), rtol=1e-2)
    assert "sin(a) / exp(b) + sqrt(b)" in f.wgsl()


def test_fma_rounds_once_where_a_far_smaller_addend_breaks_a_tie(arithmetic_device):
    a = np.float32(1 + 2**-12)  # its square lies half-way between two floats
    c = np.float32([sign * 2.0**-k for k in range(25, 120) for sign in (1, -1)])
    expected = np.float32(1 + 2**-11) + np.float32(2**-23) * (c > 0)
    assert_same(function("fma(a, a, b)", "f32", "f32", "f32")(a, c), expected, c)


def test_floor_division_where_the_quotient_rounds_to_a_half(arithmetic_device):
    rng = np.random.default_rng(0)
    b = rng.uniform(1, 2, 20_000).astype("f4")
    a = (b * rng.uniform(2**22, 2**23, 20_000)).astype("f4")
    assert_same(function("a // b", "f32", "f32", "f32")(a, b), a // b, a, b)


def test_narrowing_keeps_every_nan_and_overflows_on_time(arithmetic_device):
    a = np.array([0x7F800001, 0xFF801000, 0x477FF000, 0x477FEFFF], "u4").view("f4")
    got = function("f32(f16(a)), f32(bf16(a))", "tuple[f32, f32]", "f32")(a)
    assert_same(got[0], np.float32([np.nan, np.nan, np.inf, 65504]))
    assert_same(got[1], np.float32([np.nan, np.nan, 65536, 65536]))


def test_huge_arguments_next_to_a_multiple_of_a_right_angle(arithmetic_device):
    """For each of the largest exponents, the floats whose tangent is least and greatest."""
    mantissas = np.arange(2**23, 2**24, 31, dtype="f8")
    sizes = [abs(np.tan(np.ldexp(mantissas, e))) for e in range(96, 105)]
    a = np.float32(
        [
            np.ldexp(mantissas[at], e)
            for e, s in enumerate(sizes, 96)
            for at in (s.argmin(), s.argmax())
        ]
    )
    a = np.append(a, np.float32(float.fromhex("0x1.f37c8ap+95")))
    assert ulp_errors(function("tan(a)", "f32", "f32")(a), np.tan(a.astype("f8"))).max() <= 4


def test_a_vector_over_a_number_has_numpys_bits(arithmetic_device):
    f = build("""
    @kernel
    def f(v: vec3[f32][n], b: f32[n], out: Out[vec3[f32][n]]):
        for i in grid(n):
            out[i] = v[i] / b[i]
    """).f
    x, b = float_columns(2)
    v = np.stack([x, np.roll(x, 1), np.full_like(x, 3)], 1)
    with np.errstate(all="ignore"):
        expected = v / b[:, None]
    is_normal = (np.abs(expected) >= TINY) | (v == 0) | np.isnan(expected)
    assert_same_bits(f(v, b)[is_normal], expected[is_normal])
