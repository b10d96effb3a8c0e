"""`passes=`."""

import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest

import lanewise as lw
from lanewise import ir

SOURCE = """
def bump(a: u32) -> u32:
    return a + 1

@kernel
def f(x: u32[n], k: u32, out: Out[u32[n]]):
    more = k + 1
    for i in grid(n):
        out[i] = bump(x[i]) * more
"""


@dataclass
class OnesBecome(ir.Rewriter):
    number: int

    def rewrite(self, inst, args):
        if inst.op == "add" and args[1].is_constant and args[1].attr == 1:
            return self.b.op("add", args[0], self.number)
        return super().rewrite(inst, args)


def through_text(kernel):
    return ir.parse(str(kernel).replace("= add ", "= sub ")).kernels[0]


def in_place(kernel):
    for inst in kernel.instructions():
        inst.op = "sub" if inst.op == "add" else inst.op
    return kernel


@pytest.mark.parametrize(
    ("passes", "added"),
    [
        ([], 1),
        ([lambda kernel: kernel], 1),
        ([lambda kernel: replace(kernel, name="not a name")], 1),
        ([ir.Rewriter()], 1),
        ([ir.Rewriter().kernel], 1),
        ([OnesBecome(3)], 3),
        ([OnesBecome(4)], 4),
        ([through_text], -1),
        ([OnesBecome(2), in_place], -2),
        ([in_place, OnesBecome(2)], -1),
    ],
)
def test_passes_run_in_order_on_all_the_code(passes, added, device):
    m, x = lw.compile(SOURCE, passes=passes), np.array([10, 20], "u4")
    assert m.f(x, 7).tolist() == [(a + added) * (7 + added) for a in (10, 20)]
    assert m.bump(x[:, None] + x).tolist() == [[a + b + added for b in (10, 20)] for a in (10, 20)]
    assert lw.compile(m.bump.ir()).bump(5) == 5 + added
    assert lw.compile(m.f.ir()).f([5], 7).tolist() == [(5 + added) * (7 + added)]


def test_a_pass_cannot_change_what_others_share():
    plain = lw.compile(SOURCE)
    assert plain.f._with_options(passes=[in_place])([10], 3).tolist() == [18]
    assert plain.f([10], 3).tolist() == [44]


def test_they_reach_decorators_graphs_pickles_and_libraries(device):
    @lw.function(passes=[OnesBecome(5)])
    def step(a: lw.u32) -> lw.u32:
        return a + 1

    m = lw.compile(SOURCE, passes=[OnesBecome(100)])
    fused = lw.fuse(lambda x: m.bump(step(x)) + 1)
    assert fused(lw.to_device(np.zeros(2, "u4"))).numpy().tolist() == [106, 106]
    step_again, bump, module = pickle.loads(pickle.dumps((step, m.bump, m)))
    assert (step_again(0), bump(0), module.bump(0)) == (5, 100, 100)
    assert "a + 100u" in m.wgsl_library()


def test_an_index_that_a_pass_moves_is_checked(device):
    class Shift(ir.Rewriter):
        def rewrite(self, inst, args):
            if inst.op == "load":
                return self.b.load(replace(inst.attr, checked=()), self.b.op("add", args[0], 1))
            return super().rewrite(inst, args)

    m = lw.compile(SOURCE, passes=[Shift()])
    for call in lambda: m.f([1, 2], 0), lambda: m.bump([1, 2]):
        with pytest.raises(lw.BoundsError, match="index 2 is out of bounds"):
            call()


def test_a_number_can_replace_a_value():
    class Sevens(ir.Rewriter):
        def rewrite(self, inst, args):
            return 7 if inst.op == "mul" else super().rewrite(inst, args)

    assert lw.compile(SOURCE, passes=[Sevens()]).f([1, 2], 3).tolist() == [7, 7]


def test_returning_the_old_instruction_does_not_lose_it_silently():
    class KeepsStores(ir.Rewriter):
        def rewrite(self, inst, args):
            return inst if inst.op == "store" else super().rewrite(inst, args)

    with pytest.raises(lw.CompileError, match=r"`KeepsStores`.*returned the old `store`"):
        lw.compile(SOURCE, passes=[KeepsStores()]).f([1], 3)


def test_a_lost_bind_is_named():
    with pytest.raises(lw.CompileError, match=r"nothing gives `\$more` a value"):
        lw.compile(SOURCE, passes=[lambda kernel: replace(kernel, setup=None)]).f([1], 3)


def forgets_to_return(kernel):
    pass


def drops_a_value(kernel):
    body = kernel.loops[0].body.body
    del body[0]
    return kernel


def spoils_a_type(kernel):
    next(inst for inst in kernel.instructions() if inst.op == "mul").type = ir.F32
    return kernel


def leaves_rubbish(kernel):
    kernel.loops[0].body.body.append(None)
    return kernel


def retypes_an_input(kernel):
    return ir.parse(str(kernel).replace("u32", "u16")).kernels[0]


class MixesTypes(ir.Rewriter):
    def rewrite(self, inst, args):
        if inst.op == "mul":
            return self.b.op("mul", args[0], ir.constant(ir.F32, 2))
        return super().rewrite(inst, args)


class ForgetsItsResult(ir.Rewriter):
    def rewrite(self, inst, args):
        super().rewrite(inst, args)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (forgets_to_return, "it returned None"),
        (drops_a_value, "(?s)not defined here.*in its IR.*call bump"),
        (spoils_a_type, r"(?s)it gives u32.*out\[i\] = bump.*in its IR.*f32 = mul"),
        (leaves_rubbish, "something that is not IR"),
        (retypes_an_input, r"no longer takes `\$k`"),
        (MixesTypes(), r"(?s)it takes \(u32, u32\).*out\[i\] = bump"),
        (ForgetsItsResult(), "gave no value for this `add`"),
    ],
)
def test_the_verifier_names_a_bad_pass(step, message):
    name = getattr(step, "__name__", type(step).__name__)
    f = lw.compile(SOURCE, passes=[ir.Rewriter(), step, ir.Rewriter()]).f
    with pytest.raises(lw.CompileError, match=message) as caught:
        f([1], 1)
    assert f"the pass `{name}` made bad IR" in str(caught.value)


def test_a_passes_own_error_says_where_it_came_from():
    def divides(kernel):
        return 1 / 0

    with pytest.raises(ZeroDivisionError, match="in the pass `divides`, on the kernel `f`"):
        lw.compile(SOURCE, passes=[divides]).f([1], 1)


@pytest.mark.parametrize("passes", [in_place, ["prove"], "prove", None, [MixesTypes]])
def test_passes_must_be_a_list_of_functions(passes):
    with pytest.raises(lw.ArgumentError, match="passes must be a list of functions"):
        lw.compile(SOURCE, passes=passes)


def test_an_attribute_that_hides_a_method_is_named():
    step = ir.Rewriter()
    step.value = 3
    with pytest.raises(lw.ArgumentError, match=r"`self\.value` hides a method"):
        lw.compile(SOURCE, passes=[step]).f([1], 1)
