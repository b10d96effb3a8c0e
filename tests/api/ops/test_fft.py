"""Transforms of every kind of length. `linear_calls.txt` has their arguments."""

from dataclasses import replace

import numpy as np
import pytest

from lanewise.ir.interpreter.checker import Checker
from lanewise.ops import fft
from lanewise.runtime.reference import ReferenceDevice
from support.matrices import normal, on_device, wide

# One stage, several, the greatest direct prime, the least other, and several passes of each kind.
LENGTHS = [1, 2, 3, 8, 31, 37, 360, 1024, 4099, 3**8, 1 << 14]


def check(name, a, n, axis):
    got = on_device(getattr(fft, name), a, n=n, axis=axis)
    expected = getattr(np.fft, name)(wide(a), n, axis)
    assert (got.shape, got.dtype) == (expected.shape, getattr(np.fft, name)(a, n, axis).dtype)
    error = np.linalg.norm((got - expected).ravel()) / np.linalg.norm(expected.ravel())
    assert error < 6 * np.finfo(a.dtype).eps, (name, a.shape, n)


@pytest.mark.spread
@pytest.mark.parametrize(("name", "dtype"), [("fft", "c8"), ("irfft", "c8"), ("rfft", "f4")])
def test_lengths(name, dtype, adapter):
    for n in LENGTHS:
        check(name, normal(dtype, 3, n), n, 1)
        check(name, normal(dtype, 2, n, 3), n, 1)


def test_odd_butterflies_of_a_large_gpu():
    large = ReferenceDevice(Checker)
    large.kind = "discrete"
    with large:
        for n in (3, 5, 30, 7 * 45, 1000):
            check("fft", normal("c8", 2, n), n, 1)


def test_new_lengths_compile_nothing(adapter):
    for n in (37, 32, 30):  # a large prime, a power of two, and any other
        check("fft", normal("c8", n), n, 0)
    before = adapter.stats().pipeline_misses
    for n in (5, 63, 64, 1001, 5003):
        check("ifft", normal("c8", n, 2), n + 1, 0)
    assert adapter.stats().pipeline_misses == before


@pytest.mark.parametrize(("name", "dtype"), [("ifft", "c16"), ("irfft", "c16"), ("rfft", "f8")])
def test_doubles_on_the_least_device_have_no_race(name, dtype):
    least = ReferenceDevice(Checker)
    least.target = replace(least.target, max_shared_bytes=16384)
    with least:
        for n in (41, 600):
            check(name, normal(dtype, 2, n), n, 1)


def test_quarter_turns_are_exact(adapter):
    assert fft.fft(np.complex64([1, 2, 3, 4])).tolist() == [10, -2 + 2j, -2, -2 - 2j]
    assert fft.fft(np.ones(8192, "c8")).tolist() == [8192] + [0] * 8191
