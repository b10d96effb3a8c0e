"""A formula that is an array's size may not be negative, whatever else it is used for."""

import numpy as np
import pytest

import lanewise as lw
from support.exports import Exported
from support.programs import build

COUNT = "for i in grid({0}):\n        atomic_add(out[0], 1)"
SCRATCH = "t = scratch(i32, {0})"
STORE = "for i in grid(n):\n        t[i] = x[i]\n        out[i] = t[i]"


def source(formula, order):
    first, second = (step.format(formula) for step in order)
    return (
        "def less(a: int, b: int) -> int:\n    return a - b\n"
        "@kernel\ndef f(x: i32[n], k: int, out: Out[i32[n]]):\n"
        f"    m = n - k\n    called = less(n, k)\n    {first}\n    {second}\n    {STORE}\n"
    )


@pytest.mark.spread
@pytest.mark.parametrize("order", [(COUNT, SCRATCH), (SCRATCH, COUNT)], ids=["after", "before"])
@pytest.mark.parametrize("formula", ["n - k", "called", "min(m, 9)"])
def test_a_negative_size_is_refused(arithmetic_device, formula, order):
    kernel, x = build(source(formula, order)).f, lw.to_device(np.array([5, 6, 7], "i4"))
    fused = lw.fuse(lambda x, k: kernel(x + 0, k) + 0)
    for call, given in ((kernel, int), (kernel, lambda k: lw.to_device(np.int32(k))), (fused, int)):
        assert np.asarray(call(x, given(0))).tolist() == [5, 6, 7]
        with pytest.raises(lw.ArgumentError, match="is -2 in this call"):
            np.asarray(call(x, given(5)))


@pytest.mark.parametrize("formula", ["n - k", "called"])
def test_an_export_refuses_it_too(browser, tmp_path, formula):
    exported = Exported(browser, build(source(formula, (COUNT, SCRATCH))).f, tmp_path)
    x = np.array([5, 6, 7], "i4")
    assert exported.f(x, 0).tolist() == [5, 6, 7]
    with pytest.raises(lw.ArgumentError, match="is -2 in this call"):
        exported.f(x, 5)


def test_a_negative_extent_alone_is_an_empty_loop(device):
    text = "@kernel\ndef f(k: int, out: Out[i32[1]]):\n    " + COUNT.format("3 - k")
    assert [build(text).f(k)[0] for k in (1, 5)] == [2, 0]
