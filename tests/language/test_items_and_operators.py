"""Loops over items and over vectors of indices, and a struct's operators."""

import pickle
from itertools import product

import numpy as np
import pytest

import lanewise as lw
from support.programs import build, refusal

pytestmark = pytest.mark.spread

SOURCE = """
class Dual:
    value: i32
    slope: i32 = 0

    def __add__(self, other: Dual) -> Dual:
        return Dual(self.value + other.value, self.slope + other.slope)

    def __mul__(self, other: Dual) -> Dual:
        return Dual(self.value * other.value, self.value * other.slope + self.slope * other.value)

    def __rmul__(self, k: i32) -> Dual:
        return Dual(k * self.value, k * self.slope)

    def __neg__(self) -> Dual:
        return -1 * self

    def __eq__(self, other: Dual) -> bool:
        return self.value == other.value

    def __lt__(self, other: Dual) -> bool:
        return self.value < other.value

class Shift:
    by: i32

    def __rmul__(self, d: Dual) -> Dual:
        return Dual(d.value << self.by, d.slope << self.by)

def cubic(x: i32) -> tuple[i32, i32, vec3[bool]]:
    d = Dual(x, 1)
    y = 2 * d * d
    y *= d
    y += -d * Shift(2)
    return y.value, y.slope, vec3(y != d, y > d, Dual(-3) < d < Dual(3))

PAIRS: i32[2, 2] = [[1, 2], [3, 4]]

class Node:
    children: i32[5]

@kernel
def totals(nodes: Node[n], rows: i32[2, 3], out: Out[i32[n, 4]]):
    for i in grid(n):
        for k, child in enumerate(nodes[i].children):
            if child < 0:
                break
            out[i, 0] += k * child
        for row in rows:
            for item in row:
                out[i, 1] += item * i
        for a, b in PAIRS:
            for factor in (a, 5, 0):
                if factor == 5:
                    continue
                out[i, 2] += factor * b * (a != i)
        counts = i32[6]()
        for node in nodes:
            counts[node.children[i] % 6] += 1
        out[i, 3] = max(counts)

@kernel
def window_sums(x: i32[h, w], out: Out[i32[h, w]]):
    for cell in grid(x.shape):
        for offset in ndrange(vec2(2, 3)):
            near = cell + offset - (0, 1)
            if all(near >= 0) and all(near < x.shape):
                out[cell] += x[near]
"""


def test_operators_call_a_structs_methods(device):
    x = np.arange(-4, 5, dtype="i4")
    y, slope, tests = build(SOURCE).cubic(x)
    assert np.array_equal(y, 2 * x**3 - 4 * x) and np.array_equal(slope, 6 * x**2 - 4)
    assert np.array_equal(tests.T, [y != x, y > x, abs(x) < 3])


def test_loops_over_items(device):
    children = np.int32([[1, 2, 3, -1, 9], [1, 8, 0, 0, 2], [7, 5, 4, 3, 2]])
    nodes = children.view(build(SOURCE).Node.dtype)[:, 0]
    got = build(SOURCE).totals(nodes, [[1, 2, 3], [4, 5, 6]])
    assert got.tolist() == [[8, 0, 14, 3], [16, 21, 12, 2], [30, 42, 14, 1]]


def test_one_name_takes_the_vector_of_a_loops_indices(device):
    x = np.arange(20, dtype="i4").reshape(4, 5)
    padded = np.pad(x, ((0, 1), (1, 1)))
    expected = sum(padded[i : i + 4, j : j + 5] for i, j in product(range(2), range(3)))
    assert np.array_equal(build(SOURCE).window_sums(x), expected)


@lw.struct
class Money:
    cents: lw.i32

    def __add__(self, other: "Money") -> "Money":
        return Money(self.cents + other.cents)


PRICES = [Money(5), Money(70)]


@lw.function
def bill(tip: lw.i32) -> lw.i32:
    total = Money(tip)
    for k, price in enumerate(PRICES):
        total += price + Money(k)
    return total.cents


def test_in_decorated_python(reference):
    assert pickle.loads(pickle.dumps(bill))(100) == 176 and Money(1) + Money(2) == Money(3)


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("x = ps[0] - ps[1]", "define `Dual.__sub__`"),
        ("x = 1 + ps[0]", "define `Dual.__radd__`"),
        ("x = ~ps[0]", "define `Dual.__invert__`"),
        ("x = ps[0] * 2", "`other` of `Dual.__mul__`"),
        ("for p in ps:\n      p.value += 1", "`p` is a copy"),
        ("for p in ps[0]:\n      pass", "the items of an array or a value"),
        ("for a, b in zip(ps, ps):\n      pass", "loop over indices"),
        ("for c in ndrange(1, 2, 3, 4, 5):\n      pass", "gives 5 indices"),
        ("pass\n  for p in ps:\n    pass", "for i in grid(len(ps))"),
    ],
)
def test_a_mistake_is_named(line, text):
    kernel = f"@kernel\ndef k(ps: InOut[Dual[n]]):\n  for i in grid(n):\n    {line}\n"
    assert text in str(refusal(SOURCE + kernel))
