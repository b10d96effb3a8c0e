"""Methods, `math.floor` as an index, and a `Const` that is taken from a shape."""

from __future__ import annotations

import copy
import gc
import math
import pickle
import weakref
from math import ceil

import cloudpickle
import numpy as np
import pytest

import lanewise as lw
from lanewise import Const, InOut, Out, f32, f64, grid, i32, i64
from lanewise.testing import assert_parity
from support.numbers import assert_same
from support.programs import build, refusal

pytestmark = pytest.mark.spread
n = None  # only for linters: in a signature it is a dimension
X = np.float32([1, 2, 3])


class Filter:
    offset = 100

    def __init__(self, gain, taps=(1.0, 0.5)):
        self.gain, self.taps, self.size = gain, np.float32(taps), 2

    @property
    def doubled(self):
        return 2 * self.gain

    @lw.function
    def shaped(self, x: f32) -> f32:
        return x * self.gain

    @lw.kernel(workgroup=32)
    def run(self, x: f32[n], out: Out[f32[n, self.size]]):  # noqa: F821
        """Applies the taps."""
        for i, k in grid(n, self.size):
            out[i, k] = self.shaped(x[i]) * self.taps[k] + self.offset + self.doubled

    def expected(self, x):
        return (x * self.gain)[:, None] * self.taps[: self.size] + self.offset + self.doubled


class Squaring(Filter):
    @lw.function
    def shaped(self: Squaring, x: f32) -> f32:
        return x * x


def test_a_method_follows_each_instance(adapter):
    a, b = Filter(2), Filter(3, [4, 5, 6])
    held = b.run
    for change in ({}, {"gain": 5}, {"size": 3, "offset": -1}):
        vars(b).update(change)
        b.taps[0] += 1
        for instance, call in ((a, a.run), (b, b.run), (b, held)):
            assert_same(call(lw.to_device(X)), instance.expected(X))
    assert_same(Filter.run(a, X), a.expected(X))
    assert_same(a.shaped(X), X * 2)


def test_a_method_is_bound_as_pythons_are(reference):
    a = Filter(2)
    assert a.run == a.run != Filter(2).run and isinstance(a.run, lw.Kernel)
    assert a.run._current() is Filter(2).run._current()
    assert a.run.__doc__ == Filter.run.__doc__ == "Applies the taps."
    assert "@compute" in a.run.wgsl()
    assert_same(Squaring(0).run(X)[:, 0], X * X + 100)
    gone = weakref.ref(a)
    del a
    gc.collect()
    assert gone() is None
    with pytest.raises(lw.ArgumentError, match="call it on an instance"):
        Filter.run()


def test_methods_and_their_instances_pickle(reference):
    class Local:
        scale = 3

        @lw.function
        def scaled(self, x: f32) -> f32:
            return x * f32(self.scale)

    a = Filter(7)
    a.run(X)
    assert_same(pickle.loads(pickle.dumps(a.run))(X), a.expected(X))
    assert_same(pickle.loads(pickle.dumps(a)).run(X), a.expected(X))
    assert pickle.loads(pickle.dumps(Filter.run)) is Filter.run
    assert_same(pickle.loads(cloudpickle.dumps(Local())).scaled(X), X * 3)
    other = copy.copy(a)
    other.gain = 1
    assert_same(other.run(X), other.expected(X))


def test_a_fused_function_sees_a_change_to_self(adapter):
    class Fused(Filter):
        @lw.fuse
        def both(self, x):
            return self.run(self.shaped(x))

    a, b = Fused(2), Fused(3)
    outer = lw.fuse(lambda x: a.run(a.shaped(x)))
    for gain in (2, 2, 2, 4, 4):
        a.gain = gain
        assert_same(outer(X), a.expected(X * gain))
        assert_same(a.both(X), a.expected(X * gain))
        assert_same(b.both(X), b.expected(X * 3))


def test_errors_in_methods(reference):
    class Broken:
        def __init__(self):
            self.data = lw.to_device(X)

        @lw.function
        def misspelt(self, x: f32) -> f32:
            return x * self.gian

        @lw.function
        def on_device(self, i: int) -> f32:
            return self.data[i]

        @lw.function
        def again(self, x: f32) -> f32:
            return self.again(x)

    for name, message in {
        "misspelt": "`self.gian` is not defined",
        "on_device": "`self.data` is a Python Array",
        "again": "is recursive: again -> again",
    }.items():
        with pytest.raises(lw.CompileError, match=message):
            getattr(Broken(), name)(1)
    with pytest.raises(lw.CompileError, match="but not assign them"):

        class Counter:
            @lw.kernel
            def count(self, x: InOut[f32[1]]):
                for _ in grid(1):
                    self.total = x[0]


@lw.function
def cell(t: f32) -> int:
    return math.floor(t)


@lw.kernel
def resample(x: f32[8], at: f32[n], out: Out[f32[n, 4]]):
    for i in grid(n):
        low, t = math.floor(at[i]), at[i]
        high = min(low + 1, 7)
        out[i, 0] = x[max(low, 0)] + (x[high] - x[max(low, 0)]) * (t - low)
        out[i, 1] = x[ceil(t) % 8] + x[cell(abs(t))] + x[math.floor(-1.5)]
        for k in range(math.ceil(t)):
            out[i, 2] += x[k]
        big = math.floor(t * 1e20)
        out[i, 3] = big / 2 + math.ceil(t) / 4


def test_a_rounded_float_is_an_index(device):
    x, at = np.arange(8, dtype="f4") ** 2, np.float32([0, 2.5, 6.75, 7, -0.25])
    expected = [
        [
            np.interp(t, range(8), x),
            x[ceil(t) % 8] + x[int(abs(t))] + x[-2],
            x[: ceil(t)].sum(),
            np.floor(t * np.float32(1e20)) / 2 + ceil(t) / 4,
        ]
        for t in at
    ]
    assert_same(resample(x, at), np.float32(expected))


def test_an_index_is_computed_in_integers(reference):
    @lw.function
    def row_start(row: int) -> int:
        return row * 10_000

    @lw.function
    def flat(y: f32, x: f32) -> int:
        return row_start(math.floor(y)) + math.floor(x)

    @lw.function
    def kept(x: f64, whole: i64) -> tuple[f64, i64]:
        table = lw.local(i64, 7)
        table[5] = 1
        return math.floor(x), table[math.floor(whole) % 7]

    assert flat(9999.5, 3.5) == 99_990_003
    assert kept(1e300, 7 * 2**40 + 5) == (1e300, 1)


def test_the_spellings_of_math_and_numpy(reference):
    @lw.function
    def f(x: f64) -> f64:
        fraction, exponent = math.frexp(x)
        total = math.erf(x) + math.lgamma(x) + math.asinh(x) + np.arccosh(x) + math.cbrt(x)
        return total + np.ldexp(fraction, -exponent) + np.round(x, 1) + round(x, 2) + np.signbit(-x)

    x = 2.718
    total = math.erf(x) + math.lgamma(x) + math.asinh(x) + math.acosh(x) + math.cbrt(x)
    assert f(x) == pytest.approx(total + x / 16 + 2.7 + 2.72 + 1, 1e-14)


@lw.kernel
def row_sums(x: i32[n, width], width: Const[int], out: Out[i32[n]]):  # noqa: F821
    for i in grid(n):
        for k in lw.unroll(range(width)):
            out[i] += x[i, k]


def test_a_const_is_taken_from_a_shape(adapter):
    fused = lw.fuse(lambda x: row_sums(x) * 2)
    for width in (3, 3, 3, 5, 3):
        x = np.arange(4 * width, dtype="i4").reshape(4, width)
        for given in (x, x.tolist(), lw.to_device(x)):
            assert_same(row_sums(given), x.sum(1, "i4"))
        assert_same(fused(x), 2 * x.sum(1, "i4"))
    with pytest.raises(lw.ArgumentError, match="since width = 2"):
        row_sums(x, 2)
    with pytest.raises(lw.ArgumentError, match="must have 2 axes"):
        row_sums(x[0])


def test_parity_draws_such_a_const(reference):
    assert_parity(row_sums, lambda x: x.sum(1, "i4"), examples=5)


def test_a_function_takes_it_from_a_fixed_array(reference):
    head = "def last(x: u32[k], k: Const[int]) -> u32:\n  return x[k - 1]\n"
    assert build(f"{head}T: u32[:] = [4, 5, 6]\ndef f() -> u32:\n  return last(T)").f() == 6
    assert "needs `k`" in str(refusal(f"{head}def f(x: u32[n]) -> u32:\n  return last(x)"))
