"""`@lw.struct`, and vectors and matrices that decorated code captures."""

import dataclasses
import pickle

import numpy as np
import pytest

import lanewise as lw
from lanewise import InOut, Out, f32, f64, grid, mat2, vec2, vec3

Vec = vec3[f32]
SCALE = 2.0


@lw.function
def squared(v: Vec) -> f32:
    return np.dot(v, v)


@lw.struct
class Material:
    shine: f32 = 0.5
    tags: lw.u8[3] = (1, 2, 3)


@lw.struct
class Sphere:
    centre: Vec
    radius: "f32"
    material: Material = Material()

    def contains(self, point: Vec) -> bool:
        return squared(point - self.centre) <= self.reach

    @property
    def reach(self) -> f32:
        return self.radius**2

    def scaled(self) -> "Sphere":
        return Sphere(self.centre, self.radius * SCALE, self.material)

    def forever(self) -> f32:
        return self.forever()


SCENE = [Sphere((0, 0, 0), 1), Sphere(vec3(4, 0, 0), 2, Material(0.25))]
SUN = Sphere(centre=[0, 9, 0], radius=3)
TURN = mat2(0, -1, 1, 0)
TENTH = vec2(0.1, 0.2)


@lw.function
def shine_at(point: Vec) -> f32:
    for k in range(len(SCENE)):
        if SCENE[k].contains(point):
            return SCENE[k].material.shine
    return 9 if SUN.contains(point) else -1


@lw.kernel
def grow(spheres: "InOut[Sphere[n]]", by: Sphere, radii: "Out[f32[n]]"):  # noqa: F821
    for i in grid(len(radii)):
        spheres[i] = spheres[i].scaled()
        spheres[i].centre += by.centre
        radii[i] = spheres[i].radius


def test_it_is_a_dataclass_with_a_dtype():
    assert dataclasses.is_dataclass(Sphere) and SUN.reach == 9 and SUN.material.shine == 0.5
    material = np.dtype([("shine", "f4"), ("tags", "u1", 3)], align=True)
    fields = [("centre", "f4", 3), ("radius", "f4"), ("material", material)]
    assert Sphere.dtype == np.zeros(1, Sphere).dtype == np.dtype(fields, align=True)


def test_instances_are_captured_as_constants_and_tables(device):
    points = np.float32([[0, 0, 1], [5, 1, 0], [0, 7, 0], [9, 9, 9]])
    assert shine_at(points).tolist() == [0.5, 0.25, 9, -1]


def test_methods_and_instances_follow_python(runtime, monkeypatch):
    spheres = np.zeros(2, Sphere.dtype)
    spheres["radius"] = 1, 2
    assert grow(spheres, SUN).tolist() == [2, 4]
    monkeypatch.setitem(globals(), "SCALE", 10.0)
    assert grow(spheres, SUN).tolist() == [20, 40]
    assert spheres["centre"].tolist() == [[0, 18, 0]] * 2
    monkeypatch.setattr(SUN, "radius", 1)
    assert shine_at((0, 7, 0)) == -1


def test_a_pickle_holds_the_struct(runtime):
    assert pickle.loads(pickle.dumps(shine_at))((0, 7, 0)) == 9


def test_captured_vectors_and_matrices(runtime):
    @lw.function
    def turned(v: vec2[f64]) -> vec2[f64]:
        return TURN @ v + TENTH.yx * np.linalg.norm(v)

    assert turned([3, 4]).tolist() == [-4 + 0.2 * 5, 3 + 0.1 * 5]


def test_a_modules_struct_serves_decorated_code(runtime):
    m = lw.compile(
        "class Pair:\n  a: i32\n  b: i32\n  def gap(self) -> i32:\n    return self.b - self.a\n"
    )

    @lw.function
    def gap(pair: m.Pair) -> lw.i32:
        return pair.gap() + m.Pair(1, 101).gap()

    assert gap([(1, 4), m.Pair(b=2, a=9)]).tolist() == [103, 93]


def test_mistakes():
    with pytest.raises(lw.ArgumentError, match=r"the field `x` of `Loose` needs a type"):

        @lw.struct
        class Loose:
            x: float

    with pytest.raises(lw.CompileError, match="recursion"):

        @lw.function
        def endless(sphere: Sphere) -> f32:
            return sphere.forever()

    @dataclasses.dataclass
    class Plain:
        x: f32

    with pytest.raises(lw.CompileError, match=r"decorate it with `@lw.struct`"):

        @lw.function
        def make(x: f32) -> f32:
            return Plain(x).x
