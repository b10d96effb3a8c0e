"""A derivative is called, shown, pickled, fused and exported as any kernel is."""

import inspect
import pickle
from collections import Counter
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw
from lanewise import f32, grid
from lanewise.calls.execution import LaunchValues
from lanewise.ir import schedule

SOURCE = """
class Body:
    x: vec2[f32]
    heat: f16
    id: u8


@kernel
def two(x: f32[n], s: f32, square: Out[f32[n]], rank: Out[i32[n]], scaled: Out[f32[n]]):
    for i in grid(n):
        square[i], rank[i], scaled[i] = x[i] * x[i], i, s * x[i]


@kernel
def unnamed(x: f32[:], out: Out[f32[:]], spare: Out[i32[k]]):
    for i in grid(len(out)):
        out[i] = x[i % len(x)] * k


@kernel
def warm(bodies: InOut[Body[n]], sun: Body):
    for i in grid(n):
        bodies[i].heat *= sun.heat
        bodies[i].x += sun.x * bodies[i].id


@kernel
def diffuse(u: InOut[f32[n]], count: int):
    after = scratch(f32, n)
    for _ in range(count):
        for i in grid(n):
            after[i] = sin(u[(i + 1) % n])
        for i in grid(n):
            u[i] = after[i]


def area(w: f32, h: f32) -> f32:
    return w * h


def flat(sides: vec2[f32]) -> f32:
    return sides.x * sides.y


def solid(sides: vec3[f32]) -> f32:
    return sides.x * sides.y * sides.z


size = overload(flat, solid)
by_height = grad(area, "h")
"""
X = np.float32([1, 2, 3])


@pytest.fixture(scope="module")
def m():
    return lw.compile(SOURCE)


def test_results_mirror_wrt(m, runtime):
    assert_array_equal(lw.vjp(m.two)(X, 5, d_square=X, d_scaled=X), 2 * X * X + 5 * X)
    (by_x,) = lw.vjp(m.two, ("x",))(X, 5, d_square=X)
    assert_array_equal(by_x, 2 * X * X)
    for _ in range(3):  # the later calls repeat a plan
        by_s, by_x = lw.vjp(m.two, ["s", "x"])(lw.to_device(X), 5, d_scaled=lw.to_device(X))
        assert by_s.shape == () and float(by_s) == 14
        assert_array_equal(by_x.numpy(), 5 * X)


def test_what_is_left_out_is_zeros(m, reference):
    assert_array_equal(lw.vjp(m.two)(X, 5), [0, 0, 0])
    assert_array_equal(lw.vjp(m.two)(X, 5, None, X), 5 * X)
    assert_array_equal(lw.jvp(m.two, ("x", "s"))(X, 5, d_s=2), [0 * X, 2 * X])
    assert_array_equal(lw.vjp(m.area)(X, 2), [0, 0, 0])


def test_sizes_that_only_an_output_had(m, reference):
    assert_array_equal(lw.vjp(m.unnamed)(X, d_out=np.ones(4, "f4"), k=10), [20, 10, 10])
    with pytest.raises(lw.ArgumentError, match="`k` is missing"):
        lw.vjp(m.unnamed)(X, d_out=X)


def test_arrays_of_structs(m, device):
    bodies, weights = np.zeros((2, 3), m.Body.dtype)
    bodies["heat"], bodies["id"], weights["heat"], weights["x"] = X, [2, 0, 5], 2, [1, 10]
    sun = m.Body(x=(1, 1), heat=3, id=0)
    by_bodies, by_sun = lw.vjp(m.warm, ("bodies", "sun"))(bodies, sun, d_bodies=weights)
    assert_array_equal(by_bodies["heat"], [6, 6, 6])
    assert_array_equal(by_bodies["x"], weights["x"])
    assert (*by_sun["x"], by_sun["heat"], by_sun["id"], *by_bodies["id"]) == (7, 70, 12, 0, 0, 0, 0)
    tangents = lw.jvp(m.warm, "sun")(bodies, sun, d_sun=sun)
    assert_array_equal(tangents["heat"], 3 * X)


def test_a_thousand_steps_keep_a_few_states(m, adapter):
    u, slope = np.linspace(0.5, 1, 4), np.ones(4)
    start = u.astype("f4")
    for _ in range(1000):
        u, slope = np.sin(u), slope * np.cos(u)
    pull = lw.vjp(m.diffuse)
    assert_allclose(pull(start, 1000, d_u=np.ones(4, "f4")), slope, rtol=1e-3)
    stacks = [line for line in pull.ir().splitlines() if "scratch" in line and "saved" in line]
    assert len(stacks) == 1 and "min(16, " in pull.ir()


@pytest.mark.parametrize(("steps", "repeats"), [(17, 1), (153, 2), (969, 3)])
def test_steps_are_repeated_only_as_often_as_the_manual_says(m, steps, repeats):
    program, counts = lw.vjp(m.diffuse)._shown({}), Counter()
    loops = schedule.loops_by_label(program.kernel)
    launches = {label: partial(counts.update, [label]) for label in loops}
    program.host_code.run(LaunchValues({"n": 4, "count": steps}, program.formulas), launches, None)
    assert steps - 1 <= max(counts.values()) <= repeats * steps


def test_overloads_and_top_level_names(m, reference):
    assert_array_equal(lw.grad(m.size)(X), [6, 3, 2])
    assert_array_equal(lw.grad(m.size)(X[:2]), [2, 1])
    assert_array_equal(m.by_height(X, 7), X)
    assert_array_equal(pickle.loads(pickle.dumps(m.by_height))(X, 7), X)


def test_it_is_shown_and_pickled(m, reference):
    pull = lw.vjp(m.two, ("x", "s"))
    assert pull is lw.vjp(m.two, ("x", "s")) and isinstance(pull, lw.Kernel)
    assert list(inspect.signature(pull).parameters)[:4] == ["x", "s", "d_square", "d_scaled"]
    assert "fn two_vjp" in pull.wgsl() and "x[i] * x[i]" not in pull.ir()
    assert "two_vjp" in pull.explain() and "area_grad" in lw.grad(m.area).explain()
    assert pickle.loads(pickle.dumps(pull))(X, 5, d_scaled=X)[1] == 14
    assert pickle.loads(pickle.dumps(lw.grad(lw.grad(m.area), "h")))(2, 3) == 1


def test_it_takes_views_and_is_fused(m, adapter):
    pull, slope = lw.vjp(m.two, ("x", "s")), lw.grad(m.area)

    @lw.fuse
    def step(x):
        by_x, by_s = pull(x[::-1], 5.0, d_square=slope(x, x), d_scaled=x)
        return by_x + by_s

    for _ in range(2):
        assert_array_equal(step(lw.to_device(X)).numpy(), 2 * X[::-1] * X + 5 * X + 10)


def test_it_is_exported(m, tmp_path):
    lw.export({"pull": lw.vjp(m.diffuse), "slope": lw.grad(m.area)}, tmp_path / "site")
    assert any(
        "diffuse_vjp" in path.read_text("utf-8") for path in tmp_path.rglob("*") if path.is_file()
    )


def test_it_follows_what_a_decorated_def_captures(reference):
    power = 2

    @lw.function
    def raised(x: f32) -> f32:
        return x**power

    slope = lw.grad(raised)

    @lw.kernel
    def both(x: f32["n"], out: lw.Out[f32["n"]]):  # noqa: F821
        for i in grid(len(x)):
            out[i] = slope(x[i]) + lw.grad(raised)(lw.stop_gradient(x[i]))

    pull = lw.vjp(both)
    assert (slope(3), *both(X), *pull(X, d_out=X)) == (6, *4 * X, *2 * X)
    power = 3
    assert (slope(3), *both(X), *pull(X, d_out=X)) == (27, *6 * X * X, *6 * X * X)
    assert pickle.loads(pickle.dumps(slope))(3) == 27


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda m: lw.grad(m.two), "needs one real result"),
        (lambda m: lw.vjp(m.two, "square"), "choose among x, s"),
        (lambda m: lw.vjp(m.diffuse, "count"), "no derivative by `count: int`"),
        (lambda m: lw.vjp(m.two, ()), "nothing to differentiate"),
        (lambda m: lw.vjp(m.two, 0), "a parameter's name or a tuple"),
        (lambda m: lw.vjp(3), "takes a kernel"),
        (lambda m: lw.vjp(m.two)(X, 5, d_rank=X), "no parameter `d_rank`"),
        (lambda m: lw.vjp(m.two)(X, 5, x=X), "given twice"),
        (lambda m: lw.vjp(m.two)(X, 5, d_square=X[:2]), "must have shape"),
    ],
)
def test_misuse(m, make, message):
    with pytest.raises(lw.ArgumentError, match=message):
        make(m)
