"""`ndrange` against the same loop in Python."""

from itertools import product
from textwrap import dedent

import numpy as np
import pytest

from support.programs import build, refusal

pytestmark = pytest.mark.spread
TRACE = """
def f(a: int, b: int) -> int:
    trace, i, j, k = 1, 7, 7, 7
    for i, j, k in {nest}:
        if j == b:
            continue
        for inner in range(3):
            if inner == 1:
                break
            trace += 1
        if i * 2 + k == a:
            break
        trace = (trace * 31 + i * 9 + j * 3 + k + 50) % 100003
        b = b + 0 if trace % 5 else 0
    return trace * 1000 + i * 100 + j * 10 + k
"""


def ndrange(*axes):
    return product(*(range(*x) if isinstance(x, tuple) else range(x) for x in axes))


@pytest.mark.parametrize(
    "nest",
    ["ndrange(3, (-1, 2), 2)", "unroll(ndrange(2, (-1, 1), 2))", "ndrange(a, (b - 1, 2), b + 1)"],
)
def test_it_is_one_loop_to_break_and_continue(nest, device):
    python = {"ndrange": ndrange, "unroll": iter}
    exec(source := dedent(TRACE.format(nest=nest)), python)
    a, b = np.int32(list(product(range(-1, 7), range(-2, 4)))).T
    assert build(source).f(a, b).tolist() == list(map(python["f"], a.tolist(), b.tolist()))


def test_a_stencil_with_constant_indices_and_a_barrier(device):
    source = """
    WEIGHTS = ((1, 2), (3, 4))

    @kernel(workgroup=4)
    def f(x: i32[2, 5], stop: int, out: Out[i32[4]]):
        tile = shared(i32, 4)
        for _ in groups(1):
            t = local_id()
            for i, j in unroll(ndrange(2, 2)):
                tile[t] += WEIGHTS[i][j] * x[i, t + j]
            for i, j in ndrange(2, 3):
                if i * 3 + j == stop:
                    break
                barrier()
                out[t] += tile[3 - t]
            for i in ndrange((5, 7)):
                out[t] += i
    """
    x = np.arange(10, dtype="i4").reshape(2, 5) ** 2
    tile = x[0, :4] + 2 * x[0, 1:] + 3 * x[1, :4] + 4 * x[1, 1:]
    assert build(source).f(x, 4).tolist() == (4 * tile[::-1] + 11).tolist()


@pytest.mark.parametrize(
    ("head", "message"),
    [
        ("i, j, k in ndrange(2, 2)", "this `ndrange` gives 2 indices"),
        ("i in ndrange()", "takes 1 to 8 extents"),
        ("i, j in ndrange(2, (0, 4, 2))", "a number, or a pair"),
        ("i, j in ndrange(2, 1.5)", "takes integers"),
        ("i, j in unroll(ndrange(2, a))", "must be known while compiling"),
        ("i, j in unroll(ndrange(10**9, 10**9))", "may unroll"),
    ],
)
def test_errors(head, message):
    assert message in str(refusal(f"def f(a: int):\n  for {head}:\n    pass"))
