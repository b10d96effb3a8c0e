"""The gradient of each line of pipeline_calls.txt is held against differences of numpy's own results."""

import os
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops
from lanewise.runtime.reference import ReferenceDevice

# Not the shared one, whose every shader goes through Chromium too.
INTERPRETER = ReferenceDevice()

LINES = [
    x
    for x in Path(__file__).with_name("pipeline_calls.txt").read_text("utf-8").splitlines()
    if x[0] != "#"
]
SHAPES = {"x": (3, 4), "y": (3, 4), "v": (4,), "a": (4, 4), "s": (2, 3, 3), "z": (3, 4)}


def lines(every=1, first=0, but="# neither"):
    """A share of them, or all with `LANEWISE_EXAMPLES` set."""
    chosen = [x for x in LINES if but not in x]
    chosen = chosen if "LANEWISE_EXAMPLES" in os.environ else chosen[first::every]
    return pytest.mark.parametrize("line", chosen, ids=lambda line: line[:40])


def drawn(seed):
    rng = np.random.default_rng(seed)
    found = {name: rng.standard_normal(shape) for name, shape in SHAPES.items()}
    return found | {"z": found["z"] + 1j * rng.standard_normal(SHAPES["z"])}


POINT, DIRECTION = drawn(1), drawn(2)


def loss_of(line, library):
    *statements, last = line.partition("#")[0].split("; ")

    def loss(arrays):
        names = {"np": library, "k": library.asarray([3, 0, 3, 1, 3, 0]), **arrays}
        for statement in statements:
            exec(statement, names)
        results, total, rng = eval(last, names), 0, np.random.default_rng(0)
        for result in results if isinstance(results, tuple) else [results]:
            weights = rng.standard_normal((2, *map(int, result.shape)))
            weights = weights[0] + 1j * weights[1] if result.dtype.kind == "c" else weights[0]
            total = total + (result * weights).sum().real
        return total

    return loss


def numpys(line, step, names=SHAPES):
    with np.errstate(all="ignore"):
        return loss_of(line, np)(
            {k: x + step * DIRECTION[k] * (k in names) for k, x in POINT.items()}
        )


def slope(gradient, names=SHAPES):
    return sum((gradient[k].conj() * DIRECTION[k]).sum().real for k in names)


def assert_first_order(line, found):
    value, gradient = found
    assert value == pytest.approx(numpys(line, 0), rel=1e-9)
    for name, array in POINT.items():
        assert (gradient[name].shape, gradient[name].dtype) == (array.shape, array.dtype)
        expected = (numpys(line, 1e-6, name) - numpys(line, -1e-6, name)) / 2e-6
        assert slope(gradient, name) == pytest.approx(expected, rel=1e-6, abs=1e-6), name


@lines()
def test_first_order(line):
    with INTERPRETER:
        assert_first_order(line, lw.value_and_grad(loss_of(line, ops))(POINT))


@lines(every=6, but="# once")
def test_second_order(line):
    first = lw.grad(loss_of(line, ops))
    with INTERPRETER:
        second = lw.grad(lambda arrays: slope(first(arrays)))(POINT)
    expected = (numpys(line, 2e-5) - 2 * numpys(line, 0) + numpys(line, -2e-5)) / 4e-10
    assert slope(second) == pytest.approx(expected, rel=1e-4, abs=1e-3)


@lines(every=6, first=3, but="# waits")
def test_fused(line):
    with INTERPRETER:
        assert_first_order(line, lw.fuse(lw.value_and_grad(loss_of(line, ops)))(POINT))


@pytest.mark.spread
@lines(every=22, first=1)
def test_on_adapters(line, adapter):
    assert_first_order(line, lw.value_and_grad(loss_of(line, ops))(POINT))
