"""The builder, printer, verifier and range rules."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lanewise import CompileError
from lanewise.ir import ops
from lanewise.ir.builder import new_function
from lanewise.ir.nodes import Inst, constant, parameter
from lanewise.ir.types import BF16, F32, I8, SCALARS, U32, VOID, holds, promote
from lanewise.ir.verifier import verify


def test_the_builder_folds_and_reuses_within_scope():
    x = parameter(U32, "x")
    function, b = new_function("f", [x])
    assert b.op("add", constant(U32, 2**32 - 1), 3) is constant(U32, 2)
    assert b.op("mul", x, 1) is x
    with b.when(b.op("lt", x, 5)):
        inner = b.op("mul", x, x)
        assert b.op("mul", x, x) is inner
    assert b.op("mul", x, x) is not inner
    assert [inst.op for inst in function.body] == ["lt", "if", "mul"]


def test_zeros_of_either_sign_are_different_constants():
    assert constant(F32, 0.0) is not constant(F32, -0.0)


X = parameter(U32, "x")


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ([Inst("add", (X, constant(F32, 1)), U32)], "has the wrong types"),
        ([Inst("div", (X, X), U32)], "has the wrong types"),
        ([Inst("if", (X,), VOID, regions=([], []))], "has the wrong types"),
        ([Inst("return", (X,), VOID)], "wrong number of operands"),
        ([Inst("not", (parameter(U32, "y"),), U32)], "not defined here"),
        ([Inst("break", (), VOID)], "outside a loop"),
        ([Inst("return", (), VOID), Inst("not", (X,), U32)], "followed by code"),
    ],
)
def test_the_verifier_refuses(body, problem):
    function, _ = new_function("f", [X])
    function.body = body
    with pytest.raises(CompileError, match=problem):
        verify(function)


@pytest.mark.parametrize("a", [t for t in SCALARS.values() if t is not BF16], ids=str)
def test_promotion_and_safe_casting_are_numpys(a):
    for b in (t for t in SCALARS.values() if t is not BF16):
        assert holds(b, a) == np.can_cast(a.dtype, b.dtype, "safe")
        common = promote(a, b)
        refused = np.complex128 if "c" in (a.kind, b.kind) else np.float64
        assert (common.dtype if common else refused) == np.promote_types(a.dtype, b.dtype)


RANGED = [
    op for op in ops.OPS.values() if op.interval and op.form in (ops.Form.SAME, ops.Form.SHIFT)
]
INTERVALS = st.tuples(*[st.integers(-128, 127) | st.integers(-3, 9)] * 2).map(sorted)


@pytest.mark.parametrize("op", RANGED, ids=lambda op: op.name)
@settings(max_examples=150)
@given(st.tuples(INTERVALS, INTERVALS))
def test_a_range_rule_holds_for_every_value(op, intervals):
    intervals = intervals[: op.arity]
    bounds = op.interval(*intervals)
    if bounds and I8.min <= bounds[0] and bounds[1] <= I8.max:
        grids = np.meshgrid(*(np.arange(low, high + 1).astype("i1") for low, high in intervals))
        with np.errstate(all="ignore"):
            results = ops.apply(op, [grid.ravel() for grid in grids], I8)
        assert bounds[0] <= results.min() and results.max() <= bounds[1]
