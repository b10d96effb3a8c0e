"""IR text that was stored as version 1 still reads, and computes the same."""

from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise import ir

STORED = Path(__file__).parent / "ir-1"


def mix(key, rounds):
    for _ in range(rounds):
        key = key * 0x9E3779B97F4A7C15 % 2**64
        key ^= key >> 32
    return key


def test_handwritten_ir(device, capsys):
    m, keys = lw.load(STORED / "handwritten.lwir"), [0, 1, 2**64 - 1, 12345, 2**40]
    assert m.mix(np.array(keys, "u8")).tolist() == [mix(key, 2) for key in keys]
    low, pair = m.halves(2**32 + 3)
    assert (low, pair.tolist()) == (3, [6.0, -np.inf])

    counts = [0] * 3
    for mixed in (mix(key ^ 10, 3) for key in keys):
        counts[mixed % 3] += [[1, 10], [100, 1000]][mixed & 1][mixed >> 1 & 1]
    assert m.buckets(keys, size=3).tolist() == counts
    with pytest.raises(lw.KernelError, match=r"(?s)handwritten.lwir:45:7: there must be a bucket"):
        m.buckets(keys, size=0)

    x, total = np.array([1, 2, 3, 4, 20000, 20000, -5, 0, 9], "i2"), np.array([100], "i4")
    assert m.block_sums(x, total, blocks=3).tolist() == [10, 39995, 9]
    assert total.tolist() == [100 + 10 + 39995 + 9]
    assert capsys.readouterr().out == "block 1 is large\n"


def test_printed_ir(device):
    xxhash = pytest.importorskip("xxhash")
    gather = lw.load(STORED / "printed.lwir").gather
    x, at = np.arange(24, dtype="f4").reshape(12, 2), np.array([11, 0, 3], "i4")
    out, tags = gather(x, at, 2)
    picked = x[at, 1] * np.array([0.1, -0.0, 0.1], "f4") + np.array([2, 0, 1], "f4")
    assert out.tolist() == [*picked.tolist(), 22.0]
    assert tags.ravel().tolist() == [
        xxhash.xxh64_intdigest(np.uint64(k).tobytes()) for k in range(6)
    ]
    assert gather.__doc__.startswith("Picks elements.\n")
    with pytest.raises(lw.BoundsError, match="index -1 is out of bounds for axis 0 of `x`"):
        gather(np.zeros((0, 2), "f4"), [], 1)


def test_launches(device):
    assert lw.load(STORED / "steps.lwir").triangle(4, n=4).tolist() == [3, 2, 1, 0]


def test_the_printer_still_writes_it_so():
    text = (STORED / "printed.lwir").read_text("utf-8")
    assert str(ir.parse(text)) == text
