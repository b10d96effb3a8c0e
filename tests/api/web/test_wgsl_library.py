"""WGSL libraries inside hand-written shaders, in plain wgpu and in Chromium."""

from functools import cache, partial
from importlib.resources import files
from textwrap import dedent

import ml_dtypes
import numpy as np
import pytest
import xxhash

import lanewise as lw
from support import hand_written
from support.devices import ADAPTERS, label
from support.numbers import assert_same, columns, float_columns, integer_rows, ulp_errors

SHIPPED = files("lanewise.frontend") / "library"
U64, I64 = np.dtype("u8"), np.dtype("i8")


@cache
def library(source, prefix="lw_", **options):
    return lw.compile(dedent(source), **options).wgsl_library(prefix)


def on(adapter):
    device = hand_written.wgpu_device(adapter.name, adapter.backend)
    return partial(hand_written.run, partial(hand_written.in_wgpu, device))


@pytest.fixture(params=[*ADAPTERS, "chromium"], ids=lambda x: x if x == "chromium" else label(x))
def run(request):
    if request.param != "chromium":
        return on(request.param)
    browser = request.getfixturevalue("browser")
    return partial(hand_written.run, partial(hand_written.in_chromium, browser))


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def assert_same_bits(got, expected):
    assert_same(got, expected)
    assert_same(np.signbit(got) | np.isnan(got), np.signbit(expected) | np.isnan(expected))


def normal_floats(arity):
    """Special values and ordinary ones, none so small that a result could be subnormal."""
    found = np.array(float_columns(arity, count=100))
    return list(found[:, np.all((found == 0) | ~(np.abs(found) < 1e-9), axis=0)])


def splitmix64(state):
    z = state + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> 27) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> 31


def test_the_shipped_libraries_stand_in_one_shader(run):
    hashes = lw.load(SHIPPED / "hashes.lw").wgsl_library("h_", ["splitmix64", "xxh64"])
    random = lw.load(SHIPPED / "random.lw").wgsl_library(prefix="r_")
    body = """
        let bits = r_philox(vec2(7u, 1u), pair(0), vec2(0u));
        put_pair(bits);
        put_real(r_unit_f32(bits));
        put_pair(h_splitmix64(bits));
        put_pair(h_xxh64(pair(0), vec2(0u)));
    """
    index = np.arange(200, dtype=U64)
    bits, unit, mixed, hashed = run(hashes + random, body, [index], U64, "f4", U64, U64)
    assert_same(bits, np.random.Philox(key=2**32 + 7).random_raw(200))
    assert_same(unit, ((bits >> 40) / 2**24).astype("f4"))
    assert_same(mixed, splitmix64(bits))
    assert hashed.tolist() == [xxhash.xxh64_intdigest(key.tobytes()) for key in index]


def test_64_bit_division(run):
    source = """
        def unsigned(a: u64, b: u64) -> tuple[u64, u64]:
            return divmod(a, b)
        def signed(a: i64, b: i64) -> i64:
            return a // b
    """
    body = """
        let both = lw_unsigned(pair(0), pair(1));
        put_pair(both._0);
        put_pair(both._1);
        put_pair(lw_signed(pair(0), pair(1)));
    """
    a, b = columns(integer_rows(U64, 2, count=300), U64)
    got = run(library(source), body, [a, b], U64, U64, I64)
    for each, expected in zip(got, [a // b, a % b, a.view(I64) // b.view(I64)], strict=True):
        assert_same(each, expected)
    assert "zero" not in library(source).partition("\n\n")[0]


def test_f64_needs_nothing_of_its_caller(run):
    source = """
        def step(a: f64, b: f64) -> f64:
            return (a * b + 0.1) / b - a
        def grow(a: f64) -> f64:
            return exp(a)
    """
    rng = np.random.default_rng(0)
    special = [0.0, -0.0, np.inf, np.nan, 5e-324, 1e308]
    a = np.concatenate([np.repeat(special, 6), rng.standard_normal(200) * 30])
    b = np.concatenate([np.tile(special, 6), rng.standard_normal(200) * 1e-3])
    body = "put_pair(lw_step(pair(0), pair(1))); put_pair(lw_grow(pair(0)));"
    stepped, grown = run(library(source), body, [a, b], "f8", "f8")
    assert_same_bits(stepped, (a * b + 0.1) / b - a)
    np.testing.assert_allclose(grown, np.exp(a), rtol=3 * 2.0**-52)
    assert "opaque_zero" not in library(source)


FLOATS = """
    def lost(a: f32, b: f32) -> f32:
        return (a + b) - a - b
    def plus(a: f32, b: f32) -> f32:
        return a + b
    def minus(a: f32, b: f32) -> f32:
        return a - b
    def times(a: f32, b: f32) -> f32:
        return a * b
    def raised(a: f32) -> f32:
        return a + 1000.0
    def one_less_two() -> f32:
        return minus(1.0, 2.0)
"""
# Each is one that drivers get wrong once they have inlined the call into the caller's code.
CALLS = {
    "lw_lost(a, b)": lambda a, b: (a + b) - a - b,
    "lw_plus(a, 0.0)": lambda a, b: a + np.float32(0),
    "lw_times(a, 0.0)": lambda a, b: a * np.float32(0),
    "lw_minus(a, a)": lambda a, b: a - a,
    "lw_plus(a * b, b)": lambda a, b: a * b + b,
    "lw_minus(a + b, a)": lambda a, b: (a + b) - a,
    "lw_raised(a) - 1000.0": lambda a, b: (a + 1000) - 1000,
    "lw_times(a, b) + b": lambda a, b: a * b + b,
}


def assert_exact_floats(run, text):
    a, b = normal_floats(2)
    for call, expected in CALLS.items():  # each alone, so that none hides the zero for the next
        (got,) = run(text, f"let a = real(0); let b = real(1); put_real({call});", [a, b], "f4")
        assert_same_bits(got, expected(a, b))


def test_f32_is_exact_with_nothing_set(run):
    assert_exact_floats(run, library(FLOATS))


def test_f32_is_exact_with_a_devices_own_guard(adapter):
    assert_exact_floats(on(adapter), lw.compile(dedent(FLOATS)).wgsl_library(target=adapter))


def test_setting_the_zero_keeps_a_call_with_only_constants_exact(run):
    source = """
        def compensated(x: f32, count: int) -> f32:
            total, error = f32(0), f32(0)
            for _ in range(count):
                y = x - error
                raised = total + y
                error = (raised - total) - y
                total = raised
            return total
    """
    total = error = np.float32(0)
    for _ in range(3000):
        y = np.float32(0.1) - error
        total, error = total + y, ((total + y) - total) - y
    assert "constants: lw_opaque_zero = " in library(source).partition("\n\n")[0]
    body = "lw_opaque_zero = word(0); put_real(lw_compensated(0.1, 3000));"
    assert run(library(source), body, [np.zeros(1, "u4")], "f4")[0] == total


def test_f32_division_and_math(run):
    source = """
        def all_of(a: f32, b: f32) -> vec3[f32]:
            return vec3[f32](a / b, log(a), sin(a))
    """
    a, b = normal_floats(2)
    body = "let v = lw_all_of(real(0), real(1)); put_real(v.x); put_real(v.y); put_real(v.z);"
    quotient, logarithm, sine = run(library(source), body, [a, b], "f4", "f4", "f4")
    assert ulp_errors(quotient, a.astype("f8") / b).max() <= 0.5
    assert ulp_errors(logarithm, np.log(a.astype("f8"))).max() <= 4
    assert ulp_errors(sine, np.sin(a.astype("f8"))).max() <= 4


def test_narrow_arguments_are_converted(run):
    source = """
        SQUARES: u32[:] = TABLE
        def narrow(a: u8, b: vec2[i16], flag: bool) -> tuple[u32, i32]:
            return SQUARES[a], i32(b.x if flag else b.y)
        def halves(a: f16, b: bf16) -> vec2[f32]:
            return vec2[f32](f32(a), f32(b))
    """.replace("TABLE", str([k * k for k in range(256)]))
    body = """
        let found = lw_narrow(word(0), vec2(i32(word(0)), 5), row % 2u == 0u);
        put(found._0);
        put(u32(found._1));
        let rounded = lw_halves(real(1), real(1));
        put_real(rounded.x);
        put_real(rounded.y);
    """
    rng = np.random.default_rng(0)
    words, reals = rng.integers(0, 2**32, 100, "u4"), rng.standard_normal(100, "f4")
    square, chosen, half, brain = run(library(source), body, [words, reals], "u4", "i4", "f4", "f4")
    assert_same(square, (words & 255) ** 2)
    assert_same(chosen, np.where(np.arange(100) % 2, 5, words.astype("i2")).astype("i4"))
    assert_same(half, reals.astype("f2").astype("f4"))
    assert_same(brain, reals.astype(ml_dtypes.bfloat16).astype("f4"))


@pytest.mark.parametrize("optimize", [True, False])
def test_tables_local_arrays_loops_and_tuples(run, optimize):
    wide = [3**k % 2**64 for k in range(40)]
    source = f"""
        WIDE: u64[:] = {wide}
        ODD: f32[:] = [inf, -0.0, 1.5]
        def total(counts: u32[4]) -> u32:
            return counts[0] + 10 * counts[1] + 100 * counts[2] + 1000 * counts[3]
        def digits(x: u32) -> u32:
            counts = local(u32, 4)
            while x > 0:
                counts[x % 4] += 1
                x //= 4
            return total(counts)
        def pick(p: tuple[u32, tuple[u64, bool]]) -> tuple[vec2[u64], f32]:
            k, inner = p
            assert k % 40 < 40
            return vec2[u64](WIDE[k % 40], inner[0] if inner[1] else 0), ODD[k % 3]
    """
    body = """
        put(lw_digits(word(0)) + lw_digits(word(0)));
        let inner = lw_Tuple_vec2u_bool(vec2(1u, 2u), true);
        let picked = lw_pick(lw_Tuple_u32_Tuple_vec2u_bool(word(0), inner));
        put_pair(picked._0._0);
        put_pair(picked._0._1);
        put_real(picked._1);
    """
    k = np.arange(1, 500, 7, dtype="u4")
    text = library(source, optimize=optimize)
    digits, entry, passed, odd = run(text, body, [k], "u4", U64, U64, "f4")
    assert digits.tolist() == [2 * sum(10 ** int(d) for d in np.base_repr(x, 4)) for x in k]
    assert entry.tolist() == [wide[x % 40] for x in k]
    assert set(passed.tolist()) == {2**33 + 1}
    assert_same_bits(odd, np.float32([np.inf, -0.0, 1.5])[k % 3])


def test_a_function_keeps_its_parameters_whatever_the_library_passes_it(run):
    source = """
        def scale(x: u32, by: u32, ignored: u64) -> u32:
            return x // by
        def θ(x: u32) -> u32:
            return scale(x & 3, 2, 0)
        def nothing():
            pass
    """
    body = "put(lw_scale(word(0), 7u, vec2(0u))); put(lw_θ(word(0))); lw_nothing();"
    x = np.arange(0, 4000, 37, dtype="u4")
    scaled, inner = run(library(source), body, [x], "u4", "u4")
    assert_same(scaled, x // 7)
    assert_same(inner, (x & 3) // 2)


def test_one_module_twice_with_a_prefix_that_extends_the_other(run):
    module = lw.compile(
        dedent("""
        T = TypeVar("T", u32, u64)
        STEP: u32 = 3
        def mul(x: T, by: Const[int]) -> tuple[T, f32]:
            return x * by + STEP, f32(u32(x) & 255) * 0.1
        """)
    )
    text = module.wgsl_library("a_", T="u64", by=5) + module.wgsl_library("a_u64_", by=9)
    body = "put_pair(a_mul(pair(0))._0); put(a_u64_mul(word(0))._0); put_real(a_mul(pair(0))._1);"
    x = splitmix64(np.arange(50, dtype=U64))
    wide, narrow, tenth = run(text, body, [x], U64, "u4", "f4")
    assert_same(wide, x * 5 + 3)
    assert_same(narrow, x.astype("u4") * 9 + 3)
    assert_same(tenth, (x & 255).astype("f4") * np.float32(0.1))


def test_a_devices_own_64_bit_types(adapter):
    if not adapter.target.int64:
        pytest.skip("it has none")
    source = "def f(a: u64, x: f64) -> tuple[u64, f64]:\n    return a * a + 1, x * x + x"
    text = lw.compile(source, int64="native").wgsl_library(target=adapter)
    held = "f64" if adapter.target.exact_f64 else "u64"
    assert "u64 is u64, which needs the feature shader-int64" in text
    assert f"f64 is {held}" in text
    body = f"""
        let a = u64(word(0)) | (u64(word(1)) << 32u);
        let found = lw_f(a, bitcast<{held}>(u64(word(2)) | (u64(word(3)) << 32u)));
        put_pair(vec2(u32(found._0), u32(found._0 >> 32u)));
        put_pair(vec2(u32(bitcast<u64>(found._1)), u32(bitcast<u64>(found._1) >> 32u)));
    """
    a, x = splitmix64(np.arange(50, dtype=U64)), np.random.default_rng(0).standard_normal(50)
    whole, real = on(adapter)(text, body, [a, x], U64, "f8")
    assert_same(whole, a * a + 1)
    assert_same(real, x * x + x)


def test_a_fragment_shader_can_call_it(browser):
    browser.assert_accepts(
        library(FLOATS)
        + """@fragment fn main(@builtin(position) at: vec4f) -> @location(0) vec4f {
            return vec4(lw_lost(at.x, at.y));
        }"""
    )
