"""The advice in an error works when it is followed."""

import inspect
import re

import numpy as np
import pytest

import lanewise as lw
from lanewise.base.errors import suggestion
from lanewise.frontend.check.advice import FORMULAS
from support.programs import build, refusal

A, B, X, Y = np.array([1.0, -2, 3]), np.array([0.5, 4, -1]), 0.75, -2.5
EXPECTED = {"fract": X % 1, "reflect": A - 2 * (A @ B) * B, "step": float(Y >= X)}
EXPECTED |= {"length_sq": A @ A}


def fix_of(source):
    return refusal(source).diagnostics[0].fix


@pytest.mark.parametrize("name", FORMULAS)
def test_a_missing_built_in_comes_with_its_formula(name):
    expected = EXPECTED[name]
    head = "def f(a: vec3[f32], b: vec3[f32], x: f32, y: f32)"
    head += f" -> {'vec3[f32]' if np.ndim(expected) else 'f32'}:\n  return "
    (formula,) = re.findall("`(.*)`", fix_of(f"{head}{name}(a, b)"))
    a, b = A.astype("f4"), B.astype("f4")
    result = build(head + formula).f.check(a, b, X, Y)
    np.testing.assert_allclose(result, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("expression", "fix"),
    [
        ("v.z", "its components are `.x`, `.y`"),
        ("v.astype(i32)", "cast with a call, as in `i32(v)`"),
        ("(v, v).first", "take an item by its position, as in `((v, v))[0]`"),
        ("arctan2(1, 2)", "write `atan2`"),
        ("cosine", "define it, or import it"),
    ],
)
def test_other_advice(expression, fix):
    assert fix_of(f"def f(v: vec2[f32]):\n  w = {expression}") == fix


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("cross", "cos"),
        ("dot", "dt"),
        ("ab", "abs"),
        ("xs", "x"),
        ("tank", "tan"),
        ("rate", "rotate_by"),
    ],
)
def test_an_unrelated_name_is_not_suggested(typed, meant):
    assert suggestion(typed, [meant]) is None


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("N", "n"), ("mni", "min"), ("sqr", "sqrt"), ("gird", "grid"), ("totl", "total")],
)
def test_a_typo_is(typed, meant):
    assert suggestion(typed, [meant, "other"]) == f"did you mean `{meant}`?"


def test_a_shader_language_is_not_a_target():
    f = build("def f(a: u32) -> u32:\n  return a").f
    with pytest.raises(lw.DeviceError, match=r'is a language.*"webgpu".*`\.spirv\(\)`'):
        f.wgsl(target="spirv")


@pytest.mark.parametrize("kind", [lw.Kernel, lw.Function])
def test_the_classes_have_signatures(kind):
    assert list(inspect.signature(kind).parameters) == ["declaration", "options"]
