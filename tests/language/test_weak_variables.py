"""A variable that holds only weak values is computed at the width that it meets."""

import math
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
IN_PYTHON = {
    **dict.fromkeys(["u32", "i64", "u64"], int),
    **dict.fromkeys(["f32", "f64"], float),
    "TypeVar": str,
    "u8": 255,
    "clamp": lambda x, low, high: min(max(x, low), high),
    "saturate": lambda x, top: min(max(x, 0), top),
    "popcount": int.bit_count,
    "ctz": lambda x: (x & -x).bit_length() - 1,
    "isfinite": math.isfinite,
    "floor": math.floor,
}


def source_of(body, type_, result):
    lines = indent(dedent(body).strip("\n").replace("; ", "\n"), "    ")
    return f"{HELPERS}def f(x: {type_}, k: int) -> {result}:\n{lines}\n"


def in_python(source, x, k):
    names = dict(IN_PYTHON)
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
REASSIGNED = [
    "j = k - 1; j = clamp(j, 0, x); return j",
    "j = k - 1; j %= x; return j",
    "j = k - 1; j = max(j, 0); j = min(j, x); return j",
    "j = k - 1\nif j < 0:\n  j = x\nreturn j",
    "j = k - 1; j = x if j < 0 else j; return j",
    "j = k; j = clamp(j - 1, 0, x); return j",
    "j = k; j -= 3; j *= 2; j += 1; j %= x; return j",
    "j = k - 3; j //= 2; j = min(j, 5); j = max(j, x - 7); return j",
    "j = k - 3; j >>= 1; j = abs(j); j = min(j, x); return j",
    "j = x\nif k < 3:\n  j = k - 2\nreturn j % x",
    "j = k - 2 if k < 3 else x; return max(j, 1)",
    "j = k - 2; t = j; j = x; return max(t, j)",
    "j = k - 2; t = j; t += 1; j = x; t = t % j; return t",
    "j = k - 9\nwhile j < 0:\n  j += 4\nj %= x\nreturn j",
    "j = k - 1\nif j == -1:\n  j = x\nreturn j",
    "j = k - 1\nif 0 <= j < x:\n  j = x\nelse:\n  j = 0\nreturn j",
    "j = k - 1; w = i64(j); j = x; return j if w < 0 else 1",
    "j = k - 1; w = f32(j); j = x; return j if w < 0 else 1",
    "j = k - 1; w = saturate(j, u8); j = x; return j + w",
    "p = (k - 1, 2); p = (p[0] % x, p[1]); return p[0]",
    "a, b = k - 1, k - 2; a, b = a % x, max(b, x - 7); return a + b",
    "j = k - 1; q, j = divmod(j + 8, x); return q + j",
    "j = k - 1\nfor _ in range(3):\n  j = (j + 1) % x\nreturn j",
    "j = k - 1; j = -j; j = max(j, x - 7); return j",
    "j = k - 1; j += x; j %= x; return j",
    "j = k - 1; j += 0x9E3779B9; j %= x; return j",
    "j = k - 1; j &= 0xFFFFFFFF; j >>= 4; j ^= x; return j",
    "j = 0xF0000000; j -= 1; j %= x; return j",
    "j = k - 2; j = j ** 3; j %= x; return j",
    "j = k + 23; m = (1 << j) - 1; j = x; return min(m, j)",
    "j = k - 2; j = j << 2; j %= x; return j",
    "j = 0\nfor d in range(-2, 3):\n  t = k + d\n  t = clamp(t, 0, x)\n  j += t\nreturn j",
    "j = k - 2\nif j < 0:\n  j += x\nelif j >= x:\n  j -= x\nreturn j",
    "j = k - 2\nif j < 0:\n  j = -j\nif j > x:\n  j = x\nreturn j",
]
TESTED_INTEGERS = [
    "b = 1 << k; return x | b if b != 0 else x",
    "b = 1 << k; return x | b if b else x",
    "b = 1 << k; return x | b if b > 0 else x",
    "b = 1 << k; return x | b if b > 2**35 else x",
    "b = 1 << k; return x | b if bool(b) and not b == 0 else x",
    "b = 1 << k; return x | b if b > u32(5) else x",
    "b = 1 << k; return x | b if b > i64(5) else x",
    "b = 1 << k; return x | b if b > 0.5 else x",
    "b = 1 << k; return x | b if b > f32(2) else x",
    "b = 1 << k; c = b >> 1; return x | b if c > 0 else x",
    "b = 1 << k\nwhile b:\n  x ^= b\n  b >>= 1\nreturn x",
    "b = 1 << k\nwhile b > 0:\n  x += b\n  b //= 4\nreturn x",
    "b = 1 << 63; return x | b",
    "b = 1 << 63; return x | b if b != 0 else x",
    "b = 1 << 63\nwhile b:\n  x ^= b\n  b >>= 3\nreturn x",
    "b = 1 << 63\nwhile b > x:\n  b >>= 1\nreturn b",
    "b = 1 << 63; return x | b >> k",
    "b = 1 << 63; return x | (b - 1)",
    "b = 1 << 63; c = b - 1; return x | c if c > 0 else x",
    "b = 1 << 63; c = b >> k; return x | c if c & 1 == 0 else x",
    "b = 0\nif k > 3:\n  b = 1 << 63\nreturn x | b if b else x",
    "b = 1; top = 1 << k\nwhile b < top:\n  b *= 2\nreturn x + b",
    "m = (1 << k) - 1; return x & m if m > 0 else 9",
    "b = 1 << k; return x + (b and 5) + b",
    "b = 1 << k; return x + max(b, 4) + min(b, 4) + b % 7",
    "b = 1 << k; return u64(popcount(b)) + (x | b)",
    "b = 1 << k; return u64(ctz(b)) + (x | b)",
    "m = 40; b = 1 << m; return x | b if b != 0 else x",
    "b = 1 << k; s = 0\nfor j in range(64):\n  if b >> j & 1:\n    s = j\nreturn (x | b) + s",
    "b = 1 << k; return (x | b) + u64(f64(b) > 0)",
    "p = (1 << k, 2); return x | p[0] if p[0] else x",
    "t = k * 10**9; return x + t if t > 0 else x",
    "t = k * 10**9; return x + t if 0 < t <= 40 * 10**9 else x",
]
TESTED_FLOATS = [
    "h = 1e-50; return x + h if h > 0 else x - 1",
    "h = 1e-50; return x + h if h else x - 1",
    "t = 0.0\nwhile t < 1.0:\n  t += 0.1\nreturn x + t",
    "t = 0.0; n = 0; dt = 0.1\nwhile t < 1.0:\n  t += dt\n  n += 1\nreturn x * dt + n",
    "h = 1e300; return x + h if h > 1e200 else x",
    "h = 1e300; g = h * k; return x + g if isfinite(g) else x",
    "h = 0.1 * k; return x + h if h == 0.3 else x",
    "h = 1.0\nwhile 1.0 + h > 1.0:\n  h /= 2\nreturn x + h",
    "h = k / 10; return x + h if h * 10 == k else x",
    "h = 1e-50; return x + max(h, 0.0)",
    "t = 0\nwhile t < 1:\n  t += 0.1\nreturn x + t",
    "tol = 1e-12; e = 1.0\nwhile e > tol:\n  e *= 0.1\n  x += e\nreturn x",
    "b = 1 << k; return x + b if b > 0 else x",
    "t = 0.1 * k; return x + t + int(t * 10)",
    "t = 1 - 1e-9 * k; return x + t + floor(t)",
    "t = 1 - 1e-9 * k; return x + t + int(t)",
]
CASES = {
    "integers": ("u64", INTEGERS, 2, [3, 31, 40]),
    "floats": ("f64", FLOATS, 0.3, [3, 31, 40]),
    "reassigned-u32": ("u32", REASSIGNED, 7, [0, 1, 2, 9]),
    "reassigned-u64": ("u64", REASSIGNED, 7, [0, 1, 2, 9]),
    "tested-integers": ("u64", TESTED_INTEGERS, 2, [0, 3, 31, 40, 63]),
    "tested-floats": ("f64", TESTED_FLOATS, 0.0, [3, 40, 63]),
}


@pytest.mark.spread
@pytest.mark.parametrize(("type_", "bodies", "x", "counts"), CASES.values(), ids=CASES)
def test_it_gives_pythons_answer(device, type_, bodies, x, counts):
    sources = [source_of(body, type_, type_) for body in bodies]
    cases = [s.removeprefix(HELPERS).replace("def f(", f"def g{n}(") for n, s in enumerate(sources)]
    stores = "".join(f"    out[{n}, i] = g{n}(x, k[i])\n" for n in range(len(cases)))
    kernel = (
        f"def run(x: {type_}, k: i32[n], out: Out[{type_}[{len(cases)}, n]]):\n  for i in grid(n):"
    )
    module = build(
        f"{HELPERS}{''.join(cases)}@kernel\n{kernel}\n{stores.replace('k[i]', 'int(k[i])')}"
    )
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


def test_an_extent_that_meets_64_bits_can_stay_on_the_device(shader_device):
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
        ("j: u32 = k - 41; j = max(j, x); return j", "u32", "u32", 1, 2**32 - 1),
        ("x = k - 41; return max(x, 1)", "u32", "u32", 1, 2**32 - 1),
        ("j = k; j = x; return max(j - 1, 1)", "u32", "u32", 0, 2**32 - 1),
        ("m = 0\nif x:\n  m = x\nreturn ~m >> 28", "u32", "u32", 0, 15),
        (
            "h = k; h *= 2654435761; h >>= 16; h ^= x; return h",
            "u32",
            "u32",
            0,
            40 * 2654435761 % 2**32 >> 16,
        ),
        ("b = -k; return x + b + popcount(b) + ctz(b + k)", "i64", "i64", 40, 28 + 32),
    ],
)
def test_other_types(reference, body, type_, result, x, expected):
    assert build(source_of(body, type_, result)).f(x, 40) == expected


def test_a_reassigned_variable_in_kernels(device):
    source = """
        @kernel
        def f(x: i32[n], shift: int, size: u32, out: Out[i32[n, 2]]):
            start = shift - 1
            if start > 0:
                start = size
            for i in grid(n):
                j = i - 1
                j = clamp(j, 0, size - 1)
                out[i, 0], out[i, 1] = x[j], x[(start + i) % size]
    """
    x = np.array([10, 20, 30], "i4")
    assert build(source).f(x, 0, 3).tolist() == [[10, 30], [10, 10], [20, 20]]


def test_a_reassigned_variable_cannot_become_negative_and_unsigned(reference):
    with pytest.raises(lw.KernelError, match="negative `int`"):
        build(source_of("j = k - 1; j = min(j, x); return j", "u32", "u32")).f(3, 0)


def test_a_constant_condition_in_a_generic_function(reference):
    source = """
        T = TypeVar("T", f32, f64)
        def f(x: T) -> T:
            h = 1e-50
            return x + h if h > 0 else x
    """
    assert build(source).f(np.float64(0)) == 1e-50


def test_conditions_stay_at_32_bits():
    source = """
        @kernel
        def f(x: u64[n], out: Out[u64[n]]):
            for i in grid(n):
                j, t = 2 * i + 1, 0.1 * i
                if j < n and t > 0.5:
                    out[i] = x[j]
    """
    assert not any(name in build(source).f.wgsl() for name in ("u64_", "i64_", "f64_"))


def test_a_literal_must_fit_each_width_that_it_meets():
    for body in ("b = 2**40; return x + b", "b = 1; b = 2**40; return x + b"):
        assert refusal(source_of(body, "u32", "u32")).code == "E304"
    assert refusal(source_of("c = 1e300; return x + c", "f32", "f32")).code == "E304"


def test_an_inner_loop_cannot_assign_a_variable_of_the_kernel():
    source = """
        @kernel
        def f(out: Out[u32[n]]):
            total = 0
            for i in grid(n):
                for j in range(3):
                    total += j
    """
    assert "belongs outside this parallel loop" in str(refusal(source))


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
