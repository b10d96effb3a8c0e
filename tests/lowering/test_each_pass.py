"""IR in, one pass, IR out; and the interpreter's answer is the same on both sides.

Each file in `passes/` has what it should become in its `#>` lines, as `lanewise opt` prints that.
"""

import re
from dataclasses import replace
from pathlib import Path
from textwrap import indent
from types import SimpleNamespace

import numpy as np
import pytest

import lanewise as lw
from lanewise import ir
from lanewise.calls.execution import LaunchValues
from lanewise.ir.reports import leaf_value
from lanewise.ir.target import WEBGPU, Options
from lanewise.lowering import passes
from lanewise.lowering.legalise.flatten import MAX_DEPTH
from lanewise.lowering.settings import Settings
from support.stages import interpret

FILES = sorted(Path(__file__).with_name("passes").glob("*.lwir"))
# What these two do takes hundreds of lines to show, so their IR is generated below.
GENERATED = {"flatten", "limits"}


def outcome(kernel):
    rng = np.random.default_rng(0)
    known = {argument.key: 37 if argument.is_size else 5 for argument in kernel.arguments}
    values, arrays = LaunchValues(known, {}), {}
    for buffer in kernel.buffers:
        size = np.prod([leaf_value(axis, values) for axis in buffer.shape])
        array = arrays[buffer.slot] = np.zeros(size + 32 - size % 32, buffer.element.dtype)
        if not buffer.starts_as_zeros:
            array[:size] = rng.integers(0, 2**62 if buffer.element.bits == 64 else 50, size)
    storage = {slot: array.view(np.uint8) for slot, array in arrays.items()}
    report = interpret(kernel, SimpleNamespace(options=Options()), values, storage)
    return type(report.error), {b.slot: arrays[b.slot][:37].tolist() for b in kernel.buffers}


def after(name, text):
    """The IR that the pass makes of `text`, whose comments may set options and the target."""
    given = dict(re.findall(r"^# (options|target): (.*)", text, re.M))
    options, target = (eval(f"dict({given.get(key, '')})") for key in ("options", "target"))
    (step,), (kernel,) = passes.named([name]), ir.parse(text).kernels
    made = passes.run_alone(step, kernel, Settings(replace(WEBGPU, **target), Options(**options)))
    assert outcome(ir.parse(str(made))["f"]) == outcome(kernel)
    return str(made)


def test_every_pass_has_a_case():
    assert {path.stem for path in FILES} | GENERATED == {step.name for step in passes.PASSES}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_pass_gives_the_ir_in_its_file(path):
    text = path.read_text("utf-8")
    expected = "".join(re.findall(r"^#> ?(.*\n)", text, re.M))
    assert after(path.stem, text) == f"lanewise-ir 1\n\n{expected}" != str(ir.parse(text))


def kernel_of(before, body):
    head = "lanewise-ir 1\nkernel f(x: u32[n], out: Out[u32[n]]):\n"
    lane = f"for %i in grid(n):\n  %a = load x[%i]\n{indent(body, '  ')}"
    return head + indent(f"{before}\n{lane}", "  ")


def test_flatten_takes_the_depth_out_of_a_row_of_exits():
    exits = (
        f"%{k} = eq %a, {k}\nif %{k}:\n  store out[%i], {k * k}\n  return\n" for k in range(99)
    )
    lines = after("flatten", kernel_of("", "".join(exits))).splitlines()
    assert sum(line.strip() == "return" for line in lines) <= 1
    assert max(len(line) - len(line.lstrip()) for line in lines) < 2 * MAX_DEPTH


def test_limits_packs_the_parameters_that_wgsl_has_no_room_for():
    inputs, values = (", ".join(form.format(k) for k in range(300)) for form in ("%{}: u32", "{}"))
    function = f"def g({inputs}) -> u32:\n  %sum = add %0, %299\n  return %sum"
    text = after("limits", kernel_of(function, f"%b = call g({values})\nstore out[%i], %b"))
    (call,) = (inst for inst in ir.parse(text)["f"].instructions() if inst.op == "call")
    assert len(call.args) <= 255


@pytest.mark.parametrize("stage", ["frontend", "prove", "dispatch", "memory", "lowered"])
def test_a_pass_out_of_its_place_works_or_says_so(stage):
    daily = lw.load(Path(__file__).parents[2] / "examples/daily_sums.lw").daily
    (kernel,) = ir.parse(daily.ir(stage)).kernels
    for step in passes.PASSES:
        try:
            made = passes.run_alone(step, kernel, Settings(WEBGPU, Options()))
        except lw.CompileError as refusal:
            assert f"the pass `{step.name}` cannot work on this IR" in str(refusal)
        else:
            assert str(ir.parse(str(made))) == str(made)
