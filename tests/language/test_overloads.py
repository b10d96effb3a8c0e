"""One name for functions whose parameters have different shapes."""

import pickle

import numpy as np
import pytest

import lanewise as lw
from support.programs import build, refusal

AREAS = """
def square(v: vec2[f32], k: f32 = 1) -> f32:
    return k * v.x * v.y

def box(v: vec3[f32], k: f32 = 2) -> f32:
    return k * (v.x * v.y + v.y * v.z + v.z * v.x)

area = overload(square, box)
"""


def test_the_shapes_choose_and_the_chosen_function_has_its_own_defaults(device):
    m = build(f"""{AREAS}
def through(v: vec3[f32], f: Const[Callable]) -> f32:
    return f(v)

def all_ways(v: vec3[f32]) -> vec4[f32]:
    return vec4(area(v), area(v.xy), area(k=10, v=vec2(1, 2)), through(v, area))
""")
    assert m.all_ways([2, 3, 4]).tolist() == [52, 6, 20, 52]


def test_from_python_the_last_axes_choose(device):
    area = pickle.loads(pickle.dumps(build(AREAS).area))
    flat, solid = np.float32([[2, 3]] * 3), np.float32([[2, 3, 4]] * 2)
    for k in (1.0, 2.0, 3.0):  # later calls repeat a plan
        assert area(lw.to_device(flat), k).numpy().tolist() == [6 * k] * 3
        assert area(lw.to_device(solid), k).numpy().tolist() == [26 * k] * 2
    assert area([2, 3, 4]) == 52
    assert lw.fuse(lambda v: area(v) + 1)(lw.to_device(flat)).numpy().tolist() == [7] * 3


def test_what_python_cannot_choose():
    more = "def line(v: f32, k: f32 = 1) -> f32:\n    return v\nsize = overload(area, line)"
    m = build(AREAS + more)
    assert m.size([1, 2, 3, 4]).tolist() == [1, 2, 3, 4]
    with pytest.raises(lw.ArgumentError, match=r"`square.* and `line.* all fit"):
        m.size([1, 2])
    with pytest.raises(lw.ArgumentError, match=r"no overload of `area` fits `v` of shape \(4,\)"):
        m.area([1, 2, 3, 4])
    with pytest.raises(lw.ArgumentError, match=r"`area` stands for `square.* and `box"):
        m.area.wgsl()


def test_a_library_has_each_function_by_its_own_name():
    text = build(AREAS).wgsl_library()
    assert "fn lw_square(" in text
    assert "fn lw_box(" in text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f(v: vec4[f32]) -> f32:\n  return area(v)", "no overload of `area` fits"),
        ("x = overload(box)", "two or more functions"),
        ("x = overload(box, 3)", "takes plain functions"),
        ("x = overload(area, box)", "take the same shapes"),
        ("def f(w: f32) -> f32:\n  return w\nx = overload(box, f)", "have different parameters"),
        ("def f():\n  x = overload(box, square)", "at the top level"),
    ],
)
def test_mistakes(text, message):
    assert message in str(refusal(f"{AREAS}{text}\n"))


def test_a_program_may_have_its_own_overload():
    assert build("def overload(x: u8) -> u8:\n    return x + 1").overload(1) == 2
