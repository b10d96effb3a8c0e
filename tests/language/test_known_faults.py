"""Inputs of the kinds that have broken other GPU compilers."""

import numpy as np
import pytest

import lanewise as lw
from support.numbers import assert_same
from support.programs import build, function, refusal

INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("expression", "types", "inputs", "expected"),
    [
        ("a - b", "i64 i64 i64", ([2**32 + 5, 2**31], [1, 0]), [4294967300, 2147483648]),
        (
            "a >> b",
            "i64 i64 i64",
            ([-(2**40), -(2**40), -(2**50)], [32, 0, 31]),
            [-256, -(2**40), -524288],
        ),
        ("a >> 64", "i64 i64", ([1000, -1000],), [0, -1]),
        ("a >> b", "i64 i64 i64", ([1000, -1000], 64), [0, -1]),
        ("a + b", "u64 u64 u64", (2**63, 2**63 - 1), 18446744073709551615),
        ("a % 768", "i32 i32", ([-1, -5, -769],), [767, 763, 767]),
        ("a % b", "i32 i32 i32", ([-1, -5, -769], 768), [767, 763, 767]),
        ("a // 2", "i32 i32", ([-5, -4, -3, -1],), [-3, -2, -2, -1]),
        ("a + i32(-5) // 2 + -3 // 2", "i32 i32", ([0],), [-5]),
        ("a + 1", "u16 u16", ([1, 2, 3],), [2, 3, 4]),
        ("a * inf", "f32 f32", ([5, -5],), [INF, -INF]),
        ("a == a", "bool f32", ([1, NAN, INF],), [True, False, True]),
        ("a != a", "bool f32", ([1, NAN, INF],), [False, True, False]),
        ("tanh(a)", "f32 f32", ([89, 1000, -1000],), [1, 1, -1]),
        ("a + 0xF0000000 ^ a >> 5", "u32 u32", ([0x12345678],), [44430539]),
        ("bitcast(f32(a), u32)", "u32 u64", ([0x8000_0080_0000_0001],), [0x5F000001]),
        ("a / b", "f32 f32 f32", ([21], [7]), [3]),
        ("a % b", "f32 f32 f32", ([1e10], [3]), [1]),
        ("a ** b", "f32 f32 f32", ([-2, -2, 0], [2, 3, 0]), [4, -8, 1]),
        ("atan2(a, a)", "f32 f32", ([0],), [0]),
        ("log(a)", "f32 f32", ([0],), [-INF]),
        ("a - 2147483647 - 1 + (-2147483648 if a else 0)", "i32 i32", ([0, 1],), [-(2**31), 1]),
        ("max(u32(a < b), u32(b > a >> 1))", "u32 u32 u32", ([1, 9], [2, 3]), [1, 0]),
    ],
)
def test_expression(expression, types, inputs, expected, device):
    assert function(expression, *types.split())(*inputs).tolist() == expected


def test_a_literal_outside_its_type_is_refused_at_the_literal():
    error = refusal("def f(x: i32) -> i32:\n    return x | 0xFFFFFFFF")
    assert (error.line, error.column, error.code) == (2, 16, "E304")


@pytest.mark.parametrize("optimize", [True, False])
def test_a_packed_store_replaces_the_old_byte(optimize, device):
    source = "@kernel\ndef f(a: InOut[i8[n]]):\n  for i in grid(n):\n    a[i] += 1"
    a = np.array([1, -1, 127, 4, 5], "i1")
    build(source, optimize=optimize).f(a)
    assert a.tolist() == [2, 0, -128, 5, 6]


def test_names_that_wgsl_reserves(device):
    source = """
        def select(loop: u32, fn: u32) -> u32:
            var, let, __x, _, größe, λ, 数 = loop, fn, 1, 2, 3, 4, 5
            vec2 = u64(var) * let
            return u32(vec2) + __x + größe + λ + 数

        @kernel
        def main(storage: u32[params], struct: u32[params], f32_: u32[params], main: Out[u32[params]]):
            for lane in grid(params):
                u64_mul = select(storage[lane], struct[lane])
                main[lane] = u64_mul + f32_[params - 1 - lane]
    """
    assert build(source).main([1, 2], [3, 4], [10, 20]).tolist() == [36, 31]


def test_only_one_side_of_or_runs(device):
    source = """
        @kernel
        def f(x: i32[n], out: Out[bool[n]]):
            for i in grid(n):
                out[i] = i == 0 or x[i - 1] > 0
    """
    assert build(source).f([-1, 5, 0]).tolist() == [True, False, True]


def test_continue_does_not_skip_the_step(device):
    source = """
        def f(limit: int) -> int:
            total = 0
            for i in range(100):
                if i >= limit:
                    break
                if i % 2 == 0:
                    continue
                total += i
            return total
    """
    assert build(source).f(10) == 25


def test_an_empty_array(device):
    assert_same(function("a + 1", "i32", "i32")(np.zeros(0, "i4")), np.zeros(0, "i4"))


@pytest.mark.parametrize("optimize", [True, False])
def test_more_than_65535_workgroups(optimize, shader_device):
    source = "@kernel\ndef f(out: Out[u32[n]]):\n  for i in grid(n):\n    out[i] = i"
    n = 20_000_000
    assert_same(build(source, optimize=optimize).f(n=n), np.arange(n, dtype="u4"))


@pytest.mark.parametrize("place", [np.array, lw.to_device])
def test_one_array_bound_twice(place, device):
    x = place(np.array([2, 3], "f4"))
    assert function("a * b", "f32", "f32", "f32")(x, x, out=x) is x
    assert np.asarray(x).tolist() == [4, 9]


def test_writes_to_a_view_reach_its_base(device):
    base = np.zeros((2, 2), "i4")
    function("a", "i32", "i32")([1, 2], out=base[:, 0])
    assert base.tolist() == [[1, 0], [2, 0]]


@pytest.mark.parametrize(
    ("name", "dtype"), [("u8", "u1"), ("i16", "i2"), ("bool", "?"), ("f16", "f2")]
)
def test_packed_stores_do_not_race(name, dtype, device):
    source = f"""
        @kernel
        def scatter(x: {name}[n], to: i32[n], out: InOut[{name}[n]]):
            for i in grid(n):
                out[to[i]] = x[i]
    """
    rng, n = np.random.default_rng(0), 64_000
    x, out = (rng.integers(0, 2 if name == "bool" else 256, n).astype(dtype) for _ in "xo")
    to = rng.permutation(n).astype("i4")
    build(source).scatter(x, to, out)
    assert_same(out[to], x)


def test_a_variable_in_a_loop_starts_afresh(device):
    source = """
        def f(a: u32) -> u32:
            total: u32 = 0
            for i in range(4):
                counts = local(u32, 2)
                counts[i % 2] += a
                total += counts[0] + counts[1]
            return total
    """
    assert build(source).f(5) == 20


def test_a_loop_cut_short_raises_or_finishes(shader_device):
    f = build(
        "def f(n: u32) -> u32:\n  s: u32 = 0\n  for i in range(n):\n    s = s * 3 + i\n  return s"
    ).f
    expected = [0]
    for i in range(100_000):
        expected.append((expected[-1] * 3 + i) % 2**32)
    assert f(60_000) == expected[60_000]
    if "llvmpipe" in shader_device.name and shader_device.target.cuts_loops:
        with pytest.raises(lw.KernelError, match="cut a loop short"):
            f(100_000)
    else:
        assert f(100_000) == expected[-1]


def test_f64_atomics_in_a_group_that_fills_no_vector(adapter):
    if not adapter.target.int64_atomics:
        pytest.skip("this device has no f64 atomics")
    total = build("""
@kernel(workgroup=6)
def total(x: f64[6], out: Out[f64[2]]):
    for _ in groups(1):
        before = atomic_add(out[0], 1.0)
        atomic_add(out[1], x[local_id()] + before)
""").total
    assert total(np.arange(6.0)).tolist() == [6, 30]
