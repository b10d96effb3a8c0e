"""A variable that holds only weak values is computed at the width that it meets."""

import random
from textwrap import dedent, indent

import numpy as np
import pytest

import lanewise as lw
from support.numbers import DTYPES, assert_same
from support.programs import build, refusal

HELPERS = """
def wide(a: i64) -> i64:
    return a
def double(a: f64) -> f64:
    return a
def scaled(a: f64, by: Const[float]) -> f64:
    return a * by
T = TypeVar("T")
def plus(a: T, b: T) -> T:
    return a + b
"""


def source_of(body, type_, result):
    lines = indent(dedent(body).strip("\n").replace("; ", "\n"), "    ")
    return f"{HELPERS}def f(x: {type_}, k: int) -> {result}:\n{lines}\n"


def in_python(source, x, k):
    names = {"TypeVar": str, "i64": int, "u64": int, "f64": float}
    exec(f"from __future__ import annotations\n{source}", names)
    return names["f"](x, k)


INTEGERS = [
    "b = 1 << k; return x | b",
    "b = 1 << k; c = b - 1; d = c; return x + d",
    "b = k * 10**9; return b",
    "b = k * 10**9; return u64(b)",
    "b = k * 10**9; return u64(wide(b))",
    "b = 1 << k; return plus(x, b)",
    "b = 1 << k; return 1 if x + 2**35 < b else 2",
    "b = 1 << k; return x + b + (1 if k * 2 > 70 else 0)",
    "a, b = 1 << k, 3 << k; a, b = b, a + b; return x + a * 3 + b",
    "p = (1 << k, x); q = p; return q[1] | q[0]",
    "b = c = 1 << k; b += 1; return x + b + c",
    "b = 1; b <<= k; b |= 5; return x ^ b",
    "b = 2**40; return x + b",
    "b = 0x9E3779B97F4A7C15; c = b ^ k; return (x ^ c) % b",
    "if k > 31:\n  b = 2**63 + 1\nelse:\n  b = 2\nreturn x + b",
    "if k > 31:\n  b = 1 << k\nelse:\n  b = k\nreturn x + b",
    "b = 2**k if k > 3 else 7; return x + b",
    "s = 0\nfor j in range(k):\n  s += j * 10**9\nreturn s",
    "a, b = 0, 1\nfor _ in range(2 * k):\n  a, b = b, a + b\nreturn x + a",
    "p = 1\nwhile p < x + 2**33:\n  p *= 3\nreturn p",
    "for j in range(k):\n  if j:\n    x += last\n  last = 1 << j\nreturn x",
]
FLOATS = [
    "rate = 0.693147180559; return x + rate",
    "rate = 0.1; twice = rate * 2; return x * twice",
    "c = k / 7; return c",
    "c = 0.1; return double(c) + f64(c) + plus(x, c)",
    "c = 0.1; return scaled(x, c) + scaled(x, c * 3)",
    "c = 0.1; return 1 if x - x + 0.1 == c else 2",
    "a, b = 1e300, 1e-300; return x * a * b",
    "p = (0.1, k / 3); return x + p[0] + p[1]",
    "b = 1 << k; return x + b",
    "c = 0.1 if k > 31 else 1 / k; return x + c",
    "s = 0.0\nfor j in range(k):\n  s += 0.1\nreturn s",
    "s = 0\nfor j in range(k):\n  s += 1 / (j + 1)\nreturn x + s",
    "c = 0.1\ns = 0.0\nfor j in range(k):\n  s += c\n  s += x\nreturn s",
]


@pytest.mark.spread
@pytest.mark.parametrize(("type_", "bodies"), [("u64", INTEGERS), ("f64", FLOATS)], ids=["u", "f"])
def test_it_gives_pythons_answer(device, type_, bodies):
    sources = [source_of(body, type_, type_) for body in bodies]
    cases = [s.removeprefix(HELPERS).replace("def f(", f"def f{n}(") for n, s in enumerate(sources)]
    stores = "".join(f"    out[{n}, i] = f{n}(x, k[i])\n" for n in range(len(cases)))
    kernel = (
        f"def run(x: {type_}, k: i32[n], out: Out[{type_}[{len(cases)}, n]]):\n  for i in grid(n):"
    )
    module = build(
        f"{HELPERS}{''.join(cases)}@kernel\n{kernel}\n{stores.replace('k[i]', 'int(k[i])')}"
    )
    x, counts = 2 if type_ == "u64" else 0.3, [3, 31, 40]
    expected = np.array([[in_python(s, x, k) for k in counts] for s in sources], DTYPES[type_])
    assert_same(module.run(x, np.array(counts, "i4")), expected)


@pytest.mark.parametrize("body", INTEGERS)
def test_no_narrow_copy_is_left_to_overflow(body):
    source = source_of(body, "u64", "u64")
    assert build(source).f.check(2, 40) == in_python(source, 2, 40)


def test_one_variable_at_two_widths(device):
    source = """
        @kernel
        def f(x: u64[n], y: f32[n], shift: int, wide: Out[u64[n]], narrow: Out[u32[n]],
              doubles: Out[f64[n]], singles: Out[f32[n]]):
            scale = 1 << shift
            tenth = 0.1
            for i in grid(n):
                j = n - 1 - i
                b = 3 << 31 * j
                wide[j] = x[j] + b + scale + j
                narrow[j] = b
                doubles[j] = f64(y[j]) * tenth
                singles[j] = y[j] * tenth
    """
    y = np.array([3, 7], "f4")
    wide, narrow, doubles, singles = build(source).f(np.array([1, 2], "u8"), y, 40)
    assert wide.tolist() == [1 + 3 + 2**40, 2 + (3 << 31) + 2**40 + 1]
    assert narrow.tolist() == [3, 2**31]
    assert_same(doubles, y.astype("f8") * 0.1)
    assert_same(singles, y * 0.1)


def test_indices_stay_at_32_bits():
    source = """
        @kernel
        def f(x: u64[n], stride: int, out: Out[u64[n]]):
            for i in grid(n):
                j = i * stride + 1
                j += stride
                out[i] = x[j]
    """
    assert "u64_" not in build(source).f.wgsl() and "i64_" not in build(source).f.wgsl()


def test_an_extent_that_meets_64_bits_can_stay_on_the_device(adapter):
    source = """
        @kernel
        def f(count: int, out: Out[i64[4]]):
            last = count - 1
            for i in grid(last):
                out[i] = last
    """
    kernel = build(source).f
    assert not kernel._shown({}).has_setup
    assert np.asarray(kernel(lw.to_device(np.int32(3)))).tolist() == [2, 2, 0, 0]


@pytest.mark.parametrize(
    ("body", "type_", "result", "x", "expected"),
    [
        ("c = 200; return x + c", "u8", "int", 100, 300),
        ("s = 0; s += x; s += x; return s", "u8", "u8", 200, 144),
        ("c = 0.1; return x * c", "f16", "f32", 3, np.float32(3) * np.float32(0.1)),
        ("c = 0.1; return plus(x, c)", "f16", "f32", 3, np.float32(3) + np.float32(0.1)),
        ("c = 0.5; d = c * 3; d = x if k else d; d = x; return d", "f16", "f32", 3, 3),
        ("c = 0.5; d = c * 3; d = x; return d", "f16", "f32", 3, 3),
        ("s = 0.0; t = s * 2; s = x; t = s * 0.1; return t", "f32", "f64", 3, np.float32(3) * 0.1),
        ("c = 0.5; a = s = 0; s += plus(a, a); s = c; a = c; return s", "u8", "f32", 0, 0.5),
        ("c = s = 0.0\nfor _ in range(4):\n  s += c\n  c = x\nreturn s", "f16", "f32", 2047, 6141),
        ("c = -1; return x + c", "u32", "u32", 5, 4),
        ("b: int = 1 << k; return x + b", "i64", "i64", 0, 0),
        ("c = 4; t = local(u32, c); t[c - 1] = x; return u64(t[3]) + c", "u32", "u64", 5, 9),
        ("mask = 0xFFFFFFFF; return x & mask", "u32", "u32", 7, 7),
        ("c = 7; return c", "u8", "u8", 0, 7),
        ("c = 16777217.0; return int(c)", "u8", "int", 0, 16777217),
        ("b = 1 << k; return saturate(b, u64)", "u8", "u64", 0, 2**40),
    ],
)
def test_other_types(reference, body, type_, result, x, expected):
    assert build(source_of(body, type_, result)).f(x, 40) == expected


def test_a_literal_must_fit_each_width_that_it_meets():
    for body in ("b = 2**40; return x + b", "b = 1; b = 2**40; return x + b"):
        assert refusal(source_of(body, "u32", "u32")).code == "E304"
    assert refusal(source_of("c = 1e300; return x + c", "f32", "f32")).code == "E304"


def test_an_unread_variable_still_faults(reference):
    with pytest.raises(lw.KernelError, match="negative power"):
        build(source_of("b = 2**k; return x", "u32", "u32")).f(1, -1)


def test_long_rows_of_variables(reference):
    forward = "; ".join(["v0 = 1 << k", *(f"v{n + 1} = v{n} + 1" for n in range(1200))])
    assert build(source_of(f"{forward}; return v1200", "u64", "u64")).f(0, 40) == 2**40 + 1200
    start = " = ".join(f"v{n}" for n in range(31))
    shifts = "".join(f"  v{n} = v{n + 1}\n" for n in range(30))
    backward = f"{start} = 0.0\nfor _ in range(k):\n{shifts}  v30 = x\nreturn v0"
    assert build(source_of(backward, "f32", "f32")).f(1.5, 40) == 1.5


def random_body(rng):
    def expression():
        a, b = rng.choice("abc"), rng.choice(["a", "b", "c", "k", "3", "1000003"])
        forms = [f"{a} + {b}", f"{a} - {b}", f"{a} ^ {b}", f"max({a}, {b})", f"{a} // 3", a]
        return rng.choice([*forms, f"{a} % 999983 << k", f"({a} if x & 2 else {b})", "k"])

    def statement(depth):
        first, second = rng.sample("abc", 2)
        way = rng.randrange(6 if depth else 4)
        if way > 3:
            head = "if k & 1:" if way == 4 else "for _ in range(2):"
            return f"{head}\n" + indent(f"{statement(depth - 1)}\n{statement(depth - 1)}", "  ")
        return [
            f"{first} = {expression()}",
            f"{first} ^= {expression()}",
            f"{first}, {second} = {expression()}, {expression()}",
            f"x ^= {expression()}",
        ][way]

    return "\n".join(["a, b, c = 1 << k, k, 5", *(statement(2) for _ in range(6)), "return x ^ a"])


@pytest.mark.parametrize("seed", range(24))
def test_random_programs_agree_with_python(seed):
    source = source_of(random_body(random.Random(seed)), "i64", "i64")
    for k in (31, 34):
        assert build(source).f.check(6, k) == in_python(source, 6, k), source
