"""Atomics whose results are unused are combined on their way, and leave what numpy would."""

import numpy as np
import pytest

import lanewise as lw
from support.numbers import DTYPES, assert_same
from support.programs import build

SCATTER = """
@kernel
def f(at: i32[n], x: {type}[n], out: InOut[{type}[h, 3]]):
    for i in grid(n):
        atomic_{op}(out[at[i], i % 3], x[i])
        atomic_{op}(out[0, 0], x[i])
"""
UFUNCS = {
    "add": np.add,
    "sub": np.subtract,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
CASES = [*((op, "i32") for op in UFUNCS), ("add", "f32"), ("max", "f32"), ("add", "u64")]


@pytest.mark.parametrize(("op", "name"), CASES)
def test_few_and_many_targets(op, name, arithmetic_device):
    f, rng = build(SCATTER.format(op=op, type=name)).f, np.random.default_rng(0)
    for rows in (2, 3000):
        at, x = rng.integers(0, rows, 5000, "i4"), rng.integers(-99, 99, 5000).astype(DTYPES[name])
        out = rng.integers(-50, 50, (rows, 3)).astype(x.dtype)
        expected = out.copy()
        UFUNCS[op].at(expected, (at, np.arange(5000) % 3), x)
        UFUNCS[op].at(expected, (0 * at, 0 * at), x)
        f(at, x, out)
        assert_same(out, expected)
    assert "out_bins" in f.wgsl()


def test_a_group_takes_several_tiles(adapter):
    source = "@kernel\ndef f(x: u8[n], out: Out[u32[256]]):\n  for i in grid(n):\n    atomic_add(out[x[i]], 1)"
    x = np.random.default_rng(0).integers(0, 256, 9_000_001, "u1")
    assert_same(build(source).f(x), np.bincount(x).astype("u4"))


def test_a_bad_index_is_reported(device):
    with pytest.raises(lw.BoundsError, match="index 2 "):
        f = build(SCATTER.format(op="add", type="i32")).f
        f(np.int32([0, 2]), np.int32([1, 1]), np.zeros((2, 3), "i4"))


def test_an_atomic_whose_result_is_used_goes_straight_to_memory(arithmetic_device):
    source = """
@kernel
def f(count: Out[u32[1]], tickets: Out[u32[n]]):
    for i in grid(n):
        tickets[i] = atomic_add(count[0], 1)
"""
    count, tickets = build(source).f(n=1000)
    assert count.tolist() == [1000] and sorted(tickets) == list(range(1000))
