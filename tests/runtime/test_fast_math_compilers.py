"""Metal compiles with fast math. Under such a compiler, a device is right or it is refused."""

import numpy as np
import pytest

import lanewise as lw
from lanewise.cli import conformance
from lanewise.ir.nodes import constant
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import BOOL, F32, U32
from lanewise.lowering import passes
from lanewise.runtime.gpu.gpu_device import GpuDevice
from lanewise.runtime.probe import verdicts

OPPOSITES = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}


def is_number(value, number):
    return value.is_constant and value.type is F32 and value.attr == number


def assumes_no_nans(b, op, args):
    """`x == x`, `x - x` and `not x < y` are simplified as they would be for real numbers."""
    inner = args[0].op.removeprefix("raw_")
    if op == "not" and inner in OPPOSITES and args[0].args[0].type is F32:
        return b.op(args[0].op.replace(inner, OPPOSITES[inner]), *args[0].args)
    if op in ("eq", "ne", "sub") and args[0] is args[1] and args[0].type is F32:
        return constant(F32, 0) if op == "sub" else constant(BOOL, op == "eq")
    return None


def folds_zeros(b, op, args):
    if op in ("add", "mul") and is_number(args[1], 0):
        return args[0] if op == "add" else args[1]
    if op == "neg" and args[0].op == "sub" and args[0].type is F32:
        return b.op("sub", *args[0].args[::-1])
    return None


def negates_by_subtracting(b, op, args):
    if op == "neg" and args[0].type is F32:
        return b.select(b.op("raw_eq", args[0], 0.0), constant(F32, 0), b.op("neg", args[0]))
    return None


def replacing(ops, old_bits, new):
    """Those ops give `new` where they should give the special value that has `old_bits`."""

    def fold(b, op, args):
        if op not in ops or args[0].type is not F32:
            return None
        right = b.op("raw_sqrt" if op == "sqrt" else op, *args)
        return b.select(b.op("eq", b.bitcast(right, U32), old_bits), constant(F32, new), right)

    return fold


FOLDS = {
    "no NaNs": assumes_no_nans,
    "zeros": folds_zeros,
    "minus zero from `-x`": negates_by_subtracting,
    "minus zero from roots": replacing(["sqrt"], 0x8000_0000, 0),
    "minus zero from products": replacing(["mul"], 0x8000_0000, 0),
    "infinite sums": replacing(["add", "sub"], 0x7F80_0000, np.finfo("f4").max),
}
REFUSED = [name for name in FOLDS if name not in ("no NaNs", "zeros", "minus zero from roots")]


@pytest.fixture
def compiler(monkeypatch, tmp_path):
    def install(fold):
        class FastMath(Rewriter):
            def rewrite(self, inst, args):
                folded = (
                    args and not inst.regions and fold(self.b, inst.op.removeprefix("raw_"), args)
                )
                return folded or super().rewrite(inst, args)

        last = passes.Pass("fast-math", lambda kernel, _: FastMath().kernel(kernel), "")
        monkeypatch.setattr(passes, "PASSES", (*passes.PASSES, last))
        monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path))

    return install


@pytest.mark.spread
@pytest.mark.parametrize("name", FOLDS)
def test_it_is_right_or_refused_with_the_reason(name, compiler, adapter):
    compiler(FOLDS[name])
    device = GpuDevice(adapter.adapter)
    verdict = verdicts.probe(device)
    assert bool(verdict.problem) == (name in REFUSED)
    if verdict.problem:
        assert "f32" in verdict.problem and " gave " in verdict.problem
        return
    device.target = verdict.applied_to(device.target)
    x = np.float32([0, -0.0, 1, -2.5, np.inf, -np.inf, np.nan])
    a, b = x.repeat(len(x)), np.tile(x, len(x))
    formulas = [
        "a + b",
        "a * b",
        "a / b",
        "-a",
        "-(a - b)",
        "a * 0.0",
        "a + 0.0",
        "a - a",
        "sqrt(a)",
    ]
    formulas += ["f32(~(a < b))", "f32(a != a)", "f32(isinf(a + b))"]
    text = (
        f"def f(a: f32, b: f32) -> tuple[{'f32, ' * len(formulas)}]:\n return {', '.join(formulas)}"
    )
    with device, np.errstate(all="ignore"):
        for formula, got in zip(formulas, lw.compile(text).f(a, b), strict=True):
            right = eval(formula, {**vars(np), "f32": np.float32, "a": a, "b": b})
            assert conformance._difference(got, right, 0) is None, formula
