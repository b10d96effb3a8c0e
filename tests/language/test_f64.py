"""f64 against numpy: the same bits where IEEE 754 defines them, and within 2 ULP elsewhere."""

from fractions import Fraction

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops
from lanewise.testing import assert_parity
from support import doubles
from support.devices import ADAPTERS, IN_SPIRV, LOWERED, SHORT_PATHS, label
from support.numbers import DTYPES, INTEGERS, assert_same, columns, float_columns, integer_rows
from support.processes import python
from support.programs import build, function, refusal

EXACT = {
    "a + b, a - b, a * b, a / b, sqrt(a)": lambda a, b: (a + b, a - b, a * b, a / b, np.sqrt(a)),
    "a // b, a % b": np.divmod,
    "floor(a), ceil(a), trunc(a), round(a)": lambda a, b: (
        np.floor(a),
        np.ceil(a),
        np.trunc(a),
        np.rint(a),
    ),
    "-a, abs(a), copysign(a, b), a * 0.0, a - a": lambda a, b: (
        -a,
        abs(a),
        np.copysign(a, b),
        a * 0.0,
        a - a,
    ),
    "min(a, b) + 0, max(a, b) + 0, sign(a) + 0": lambda a, b: (
        np.minimum(a, b) + 0,
        np.maximum(a, b) + 0,
        np.sign(a) + 0,
    ),
    "a < b, a <= b, a > b, a >= b, a == b, a != b": lambda a, b: (
        a < b,
        a <= b,
        a > b,
        a >= b,
        a == b,
        a != b,
    ),
    "isnan(a), isinf(a), isfinite(a), bool(a)": lambda a, b: (
        np.isnan(a),
        np.isinf(a),
        np.isfinite(a),
        a != 0,
    ),
}


def assert_bits(got, expected, *inputs):
    assert_same(got, expected, *inputs)
    assert_same(np.signbit(got) & (got == got), np.signbit(expected) & (got == got), *inputs)


def compare(expressions, a, b, **options):
    with np.errstate(all="ignore"):
        expected = EXACT[expressions](a, b)
    types = ", ".join("bool" if part.dtype == bool else "f64" for part in expected)
    got = function(expressions, f"tuple[{types}]", "f64", "f64", **options)(a, b)
    for part, wanted in zip(got, expected, strict=True):
        assert_bits(part, wanted, a, b)


@pytest.mark.parametrize("expressions", EXACT)
def test_exact_operations(expressions, arithmetic_device):
    compare(expressions, *doubles.columns(2, 4000))


@pytest.mark.parametrize(
    "options",
    [{"int64": "native"}, {"float64": "native"}, {"int64": "native", "float64": "native"}],
    ids=str,
)
def test_the_devices_own_types(options, arithmetic_device):
    if not arithmetic_device.target.f64:
        with pytest.raises(lw.CapabilityError, match="native"):
            function("a + b", "f64", "f64", "f64", **options)(1, 2)
        return
    compare(next(iter(EXACT)), *doubles.columns(2, 1000), **options)
    a = np.array([1.5, -0.0, np.inf])
    f = function("a * inf if a > 1 else exp(a) * b + 5e-324", "f64", "f64", "f64", **options)
    assert f(a, 0.1).tolist() == [np.inf, 0.1, np.inf]


def test_fma_rounds_once(arithmetic_device):
    a, b, c = doubles.columns(3, 600)
    with np.errstate(all="ignore"):
        a, b, c = np.append(a, a), np.append(b, b), np.append(c, -(a * b))
        expected = np.where(np.isfinite(a) & np.isfinite(b) & np.isinf(c), c, a * b + c)
    for at in np.flatnonzero(np.isfinite([a, b, c]).all(0) & (a != 0) & (b != 0)):
        exact = Fraction(a[at]) * Fraction(b[at]) + Fraction(c[at])
        expected[at] = exact if abs(exact) < 2**1024 - 2**970 else np.inf if exact > 0 else -np.inf
    assert_bits(function("fma(a, b, c)", "f64", *["f64"] * 3)(a, b, c), expected, a, b, c)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="long double is no wider than f64")
@pytest.mark.parametrize("expression", doubles.MATH)
@pytest.mark.parametrize("found", [LOWERED, SHORT_PATHS, *ADAPTERS, *IN_SPIRV], ids=label)
@pytest.mark.spread
def test_math_function_accuracy(expression, found):
    # The interpreter takes a long time over each exact `fma`, of which some have dozens.
    is_long = expression.startswith(("erf", "lgamma"))
    inputs = doubles.inputs(expression, 60 if is_long and found is SHORT_PATHS else 500)
    with found:
        got = function(expression, "f64", *["f64"] * len(inputs))(*inputs)
    errors = doubles.ulp_errors(expression, got, inputs)
    worst = errors.argmax()
    assert errors[worst] <= doubles.LIMITS.get(expression, 2), (
        f"{[column[worst] for column in inputs]} gave {got[worst]!r}"
    )


def test_exact_powers_and_logarithms(arithmetic_device):
    a, b = np.meshgrid(np.arange(-20.0, 21), np.arange(12.0))
    assert_same(
        function("a ** b", "f64", "f64", "f64")(a, b),
        (a.astype(int) ** b.astype(int)).astype("f8"),
        a,
        b,
    )
    k = np.arange(-1074.0, 1024)
    assert_same(function("log2(exp2(a))", "f64", "f64")(k), k)


def test_conversions_from_and_to_integers(arithmetic_device):
    (a,) = doubles.columns(1, 300)
    for name, dtype in INTEGERS.items():
        (whole,) = columns(integer_rows(dtype, 1, 500), dtype)
        whole = np.resize(whole, len(a) * 2)
        x, info = np.append(a, whole[: len(a)]), np.iinfo(dtype)
        widened, cut = function(f"f64(a), {name}(b)", f"tuple[f64, {name}]", name, "f64")(whole, x)
        assert_bits(widened, whole.astype("f8"), whole)
        assert cut.tolist() == [
            0 if v != v else int(min(max(v, info.min), info.max)) for v in x.tolist()
        ]


@pytest.mark.parametrize("name", ["f32", "f16", "bf16"])
def test_conversions_between_floats_round_once(name, arithmetic_device):
    dtype = DTYPES[name]
    with np.errstate(all="ignore"):
        narrow = float_columns(1, 1000)[0].astype(dtype)
        narrow = narrow[~((narrow != 0) & (abs(narrow.astype("f8")) < 2.0**-126))]
        exact, following = narrow.astype("f8"), np.nextafter(narrow, dtype.type(np.inf))
        finite = np.isfinite(exact) & np.isfinite(following.astype("f8")) & (abs(exact) > 2.0**-126)
    f = function(f"f64(a), {name}(b)", f"tuple[f64, {name}]", name, "f64")
    for got, expected in zip(f(narrow, exact), (exact, narrow), strict=True):
        assert_same(got, expected, narrow)
    # Either side of the point half-way to the next, by the least that an f64 can be, and on it.
    lower, upper = narrow[finite], following[finite]
    middle = (lower.astype("f8") + upper.astype("f8")) / 2
    even = np.where(lower.view(f"u{dtype.itemsize}") & 1, upper, lower)
    for x, expected in (
        (np.nextafter(middle, -np.inf), lower),
        (np.nextafter(middle, np.inf), upper),
        (middle, even),
    ):
        assert_same(f(lower, x)[1], expected, x)
    assert f(0, [1e300, -1e-300])[1].astype("f8").tolist() == [np.inf, 0]


def test_weak_values_are_computed_in_f64_where_they_meet_it(device, capsys):
    source = """
    THIRDS: f64[2] = [1 / 3, 2 / 3]

    @kernel(workgroup=2)
    def f(x: f64[n], k: f64, whole: i64, out: Out[vec2[f64][n]]):
        tile = shared(f64, 2)
        half = k / 2
        for g in groups(1):
            t = local_id()
            s = 0.0
            for j in range(n):
                s += x[j] * (j / 7 + 0.1) + THIRDS[t] * whole
            tile[t] = s
            barrier()
            out[t] = vec2[f64](tile[1 - t], half) + (2**53 + 1)
            if t == 0:
                print(k + 0.1)
    """
    x, totals = np.array([0.3, 1e17]), [0.0, 0.0]
    for t in range(2):
        for j in range(2):
            totals[t] += x[j] * (j / 7 + 0.1) + (t + 1) / 3 * 2**40
    assert_same(
        build(source).f(x, 0.2, 2**40), np.array([[totals[1], 0.1], [totals[0], 0.1]]) + 2.0**53
    )
    assert capsys.readouterr().out == "0.30000000000000004\n"


def test_a_literal_in_an_f32_variable_may_not_meet_f64():
    for use in ("a * c", "a + c * 2", "c"):
        problem = refusal(
            f"def f(a: f64) -> f64:\n  c = 0.1\n  a = {use}\n  c = f32(a)\n  return a"
        )
        assert "makes `c` an f32" in str(problem) and "c: f64 = " in str(problem)
    later = "def f(a: f64) -> f64:\n  z = 0.1\n  for _ in range(2):\n    t = z * z + a\n    z = t\n  return z"
    assert build(later).f(1.0) == (0.1 * 0.1 + 1) ** 2 + 1
    assert "would give an f64" in str(refusal("def f(a: i32, b: f32) -> f64:\n  return a * b"))


def test_a_program_without_f64_never_sees_its_prelude(tmp_path):
    code = """
from lanewise.lowering import prelude_loader
parsed, unit = [], prelude_loader.Unit
prelude_loader.Unit = lambda source, *rest: parsed.append(source.name) or unit(source, *rest)
text = lw.compile("def g(a: u64) -> f32:\\n  return exp(f32(a // 3) / 7)").g.wgsl()
print("f64" in text, any("f64" in name for name in parsed), len(parsed) > 3)
"""
    assert python(code, LANEWISE_CACHE_DIR=str(tmp_path)).stdout == "False False True\n"


def test_a_sum_has_the_same_bits_on_every_device():
    x = np.random.default_rng(0).standard_normal(100_000) * 1e8
    results = set()
    for found in [lw.device("reference"), *ADAPTERS]:
        with found:
            results.add((ops.sum(x), ops.cumsum(x).tobytes(), ops.dot(x, x)))
    assert len(results) == 1


@pytest.mark.spread
def test_the_array_library_takes_f64(adapter):
    counts, weights = np.array([3, 0, 3, 7, 3]), np.array([0.1, 0.2, 0.3, 0.4, 1e-17])
    assert_same(ops.bincount(counts, weights), np.bincount(counts, weights))
    assert_same(lw.to_device(counts) / 7 + 0.1, counts / 7 + 0.1)
    assert ops.norm([3, 4]) == 5 and ops.norm([3e300, 4e300]) == pytest.approx(5e300, 1e-15)


def test_parity_takes_f64(adapter):
    assert_parity(
        function("a * b + 0.1", "f64", "f64", "f64"), lambda a, b: a * b + 0.1, ulps=0, examples=10
    )
    with pytest.raises(AssertionError, match="differ"):
        assert_parity(function("f64(f32(a))", "f64", "f64"), lambda a: a)


@pytest.mark.parametrize("x", [[1e300, -5e-324, 3, -2], [-1, -np.inf, -7, -2], [1, -np.nan, 3, 2]])
def test_subgroup_extremes(x, device):
    source = "@kernel(workgroup=4)\ndef f(x: f64[4], out: Out[f64[4, 2]]):\n  for _ in groups(1):\n    t = local_id()\n    out[t, 0], out[t, 1] = subgroup_min(x[t]), subgroup_max(x[t])"
    if not device.target.subgroups:
        pytest.skip("it has no subgroups")
    assert_same(build(source).f(x), np.tile([np.min(x), np.max(x)], (4, 1)))
