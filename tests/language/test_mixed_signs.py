"""A negative `int` that meets an unsigned type gives the true result, or an error."""

import re
from itertools import product

import numpy as np
import pytest

import lanewise as lw
from support.numbers import DTYPES
from support.programs import build, function


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


PYTHON = {
    "min({}, {})": min,
    "max({}, {})": max,
    "{} // {}": lambda a, b: a // b if b else 0,
    "{} % {}": lambda a, b: a % b if b else 0,
    "cdiv({}, {})": lambda a, b: -(-a // b) if b else 0,
    "trunc_div({}, {})": truncated,
    "trunc_rem({}, {})": lambda a, b: a - b * truncated(a, b) if b else 0,
    "clamp({}, 0, {})": lambda a, b: min(max(a, 0), b),
    "mulmod({}, 5, {})": lambda a, b: a * 5 % b if b else 0,
}
FORMS = [(text, swapped) for text in PYTHON for swapped in (False, True)]


def cases(text, swapped, type_):
    top = int(np.iinfo(DTYPES[type_]).max)
    pairs = product([-(2**31), -7, -6, -1, 0, 5, 2**31 - 1], [0, 1, 3, 7, 2**31, top])
    return [(a, b, PYTHON[text](b, a) if swapped else PYTHON[text](a, b)) for a, b in pairs]


def spelled(text, swapped):
    return text.format(*"ab"[:: -1 if swapped else 1])


@pytest.mark.spread
@pytest.mark.parametrize("type_", ["u32", "u64"])
def test_a_result_that_fits_is_the_true_one(device, type_):
    branches = "".join(f"  if c == {n}:\n    return {spelled(*f)}\n" for n, f in enumerate(FORMS))
    f = build(f"def f(a: int, b: {type_}, c: int) -> {type_}:\n{branches}  return 0").f
    rows = [(*row, n) for n, form in enumerate(FORMS) for row in cases(*form, type_) if row[2] >= 0]
    a, b, expected, c = map(list, zip(*rows, strict=True))
    assert f(np.array(a, "i4"), np.array(b, DTYPES[type_]), np.array(c, "i4")).tolist() == expected


@pytest.mark.parametrize("type_", ["u32", "u64"])
def test_a_negative_result_is_an_error(reference, type_):
    for form in FORMS:
        f = function(spelled(*form), type_, "int", type_)
        for a, b, _ in (row for row in cases(*form, type_) if row[2] < 0):
            with pytest.raises(lw.KernelError, match=f"negative `int` and a {type_}"):
                f(a, b)


NEIGHBOUR = """
    @kernel
    def f(x: i32[n], last: u32, out: Out[i32[n]]):
        for i in grid(n):
            before = i - 1
            out[i] = x[{}]
"""


def test_clamped_neighbours(device):
    x = np.array([10, 20, 30, 40], "i4")
    with pytest.raises(lw.KernelError, match=r"`min` of a negative `int`"):
        build(NEIGHBOUR.format("max(min(i - 1, last), 0)")).f(x, 3)
    for index in (
        "clamp(before, 0, last)",
        "max(min(i - 1, i64(last)), 0)",
        "min(before, last) if i > 0 else 0",
    ):
        assert build(NEIGHBOUR.format(index)).f(x, 3).tolist() == [10, 10, 20, 30]
    assert build(NEIGHBOUR.format("before % (last + 1)")).f(x, 3).tolist() == [40, 10, 20, 30]


@pytest.mark.parametrize(("type_", "bits"), [("u32", 32), ("u64", 64)])
def test_a_top_bit_is_not_always_a_sign(reference, type_, bits):
    x = 2**bits - 2
    for text, k in product(
        ["b % (1 << a)", "b // p", "min(b, p)", "max(b >> 8, p)", "b % ((2 << a) - 1)", "b > p"],
        [3, bits - 1],
    ):
        f = build(f"def f(a: int, b: {type_}) -> {type_}:\n  p = 1 << a\n  return {text}").f
        assert f(k, x) == eval(text, {"a": k, "b": x, "p": 1 << k}), text
    assert function("b % (a * a)", type_, "int", type_)(60_000, x) == x % 60_000**2


def test_powers_and_ranges(reference):
    with pytest.raises(lw.KernelError, match="negative `int`"):
        function("b ** a", "u32", "int", "u32")(-1, 3)
    f = build(
        "def f(a: int, b: u32) -> int:\n  s = 0\n  for _ in range(a, b):\n    s += 1\n  return s"
    ).f
    assert f(1, 3) == 2
    with pytest.raises(lw.KernelError, match="negative bound"):
        f(-1, 3)


@pytest.mark.parametrize("type_", ["u32", "u64"])
@pytest.mark.parametrize("whole", ["i", "i + 1", "n", "i * n", "j", "max(i - 1, 0)", "k & 7"])
def test_an_int_that_cannot_be_negative_costs_nothing(whole, type_):
    def operations(operand):
        source = f"""
            @kernel
            def f(m: {type_}, k: int, out: Out[{type_}[n]]):
                for i in grid(n):
                    j = n - 1 - i
                    out[i] = min({operand}, m) ^ max({operand}, m) ^ {operand} % m ^ m // {operand}
        """
        return sorted(re.findall(r"\w+\(| [-+*/%<>=!&|^]+ ", build(source).f.wgsl()))

    assert operations(f"({whole})") == operations(f"{type_}({whole})")
