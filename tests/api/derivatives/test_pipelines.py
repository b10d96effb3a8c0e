"""`lw.grad` of Python functions: their arguments, kernels, fusion, and what is refused."""

import math
import pickle
from collections import deque
from contextlib import nullcontext
from dataclasses import make_dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw
from lanewise import ops
from lanewise.runtime.reference import ReferenceDevice

M = lw.compile("""
class Ball:
    x: vec2[f32]
    mass: f32
    id: u32

class Scale:
    by: f32

@kernel
def weighed(x: f32[n], scale: Scale, out: Out[f32[n]]):
    for i in grid(n):
        out[i] = x[i] * scale.by

@kernel(workgroup=size)
def tuned(x: f32[n], out: Out[f32[n]], size: Const[int]):
    for i in grid(n):
        out[i] = x[i] * x[i]

@kernel
def line(x: f32[n], v: vec2[f32], out: Out[f32[n]]):
    for i in grid(n):
        out[i] = v.x * x[i] + v.y

@kernel
def decay(u: InOut[f32[n]], rate: f32, steps: int):
    for _ in range(steps):
        for i in grid(n):
            u[i] -= rate * u[i]

def polar(x: f32, y: f32) -> tuple[f32, f32, int]:
    return hypot(x, y), atan2(y, x), int(x > 0)

def softer(a: f32, b: f32) -> f32:
    return a + b + a * b

@kernel
def scaled(x: f32[n], by: f32, out: Out[f32[n]], signs: Out[i32[n]]):
    for i in grid(n):
        out[i], signs[i] = by * x[i] * x[i], int(x[i] > 0)

@kernel
def squared(x: InOut[f32[n]], steps: int):
    for _ in range(steps):
        for i in grid(n):
            x[i] *= x[i]

@kernel
def ends(x: f32[n], out: Out[f32[m]]):
    for i in grid(min(m, 1)):
        out[i] = x[0] * x[n - 1]

@kernel
def two_sizes(x: f32[:], first: Out[f32[:]], second: Out[f32[2 * k]]):
    for i in grid(1):
        first[0], second[0] = x[0] * len(first), x[1] * k

@kernel
def energies(balls: Ball[n], out: Out[f32[n]]):
    for i in grid(n):
        out[i] = balls[i].mass * dot(balls[i].x, balls[i].x)
""")
Scale = make_dataclass("Scale", ["by"])
X = np.float32([0.5, -1, 1.25, 2])
both_ways = pytest.mark.parametrize("wrap", [lambda f: f, lw.fuse], ids=["plain", "fused"])


@pytest.fixture(autouse=True)
def interpreter(request):
    """Not the shared one, whose every shader goes through Chromium too."""
    with nullcontext() if "each_device" in request.fixturenames else ReferenceDevice():
        yield


def cubes(x, scale=1.0):
    return ops.sum(scale * x**3)


@both_ways
def test_results_mirror_wrt_and_the_arguments(wrap):
    value, (by_scale, by_x) = wrap(lw.value_and_grad(cubes, ("scale", "x")))(X, 2.0)
    assert (type(value), type(by_scale), type(by_x)) == (np.float32, np.float32, np.ndarray)
    assert_allclose([value, by_scale], [2 * (X**3).sum(), (X**3).sum()])
    assert_allclose(by_x, 6 * X**2)
    nested = wrap(lw.grad(lambda p: cubes(p["x"][0] + p["x"][1])))
    found = nested({"x": [lw.to_device(X), lw.to_device(X)], "unused": lw.zeros((2, 1))})
    assert_allclose(found["x"], [12 * X**2] * 2)
    assert not ops.shares_memory(*found["x"])
    assert_array_equal(found["unused"].numpy(), np.zeros((2, 1), "f4"), strict=True)


@both_ways
def test_a_number_is_not_updated_in_place(wrap):
    def loss(x):
        before = x
        x *= 3
        return x * before

    assert wrap(lw.grad(loss))(2.0) == 12


def test_a_constant_can_be_printed(capsys):
    lw.grad(lambda x: print(lw.stop_gradient(x)) or x.sum())(X)
    assert capsys.readouterr().out == f"{X}\n"


def test_numbers_nest_to_any_order():
    third = lw.grad(lw.grad(lw.grad(lambda x: ops.sin(2 * x))))
    assert third(0.3) == pytest.approx(-8 * math.cos(0.6), rel=1e-12)
    # The inner derivative must not mistake the outer variable for its own.
    assert lw.grad(lambda x: x * lw.grad(lambda y: x + y)(x))(3.0) == 1
    assert lw.grad(lambda x: 2.0)(1.0) == 0


@both_ways
def test_one_array_in_two_roles_varies_in_only_one(wrap):
    x = lw.to_device(X)
    assert_allclose(wrap(lw.grad(lambda a, b: ops.sum(a * b * b * x)))(x, x), X**3)


@both_ways
def test_the_chosen_arguments_are_not_changed_and_the_others_are(wrap):
    def loss(x, buffer):
        x *= buffer
        buffer += x
        return ops.sum(buffer * buffer)

    x, buffer = lw.to_device(X), lw.to_device(X + 3)
    assert_allclose(wrap(lw.grad(loss))(x, buffer), 2 * (X + 1) * (X + 3) ** 2)
    assert_array_equal(x, X)
    assert_array_equal(buffer, (X + 1) * (X + 3))


def test_a_constant_that_changes_later_counts_as_it_was():
    def loss(x):
        host, resident, at = X.copy(), lw.to_device(X), ops.asarray([0, 0])
        total = ops.sum(x * host * resident) + x[at].sum()
        host[:] = 0
        resident.write(X * 0)
        at += 1
        return total

    assert_allclose(lw.grad(loss)(X), X * X + [2, 0, 0, 0])


def test_python_can_branch_on_a_comparison():
    def loss(x):
        while x.max() < 10:
            x = x * 2
        return x.sum()

    assert_array_equal(lw.grad(loss)(X), [8] * 4)


@pytest.mark.spread
@both_ways
def test_kernels_views_and_updates_in_place(wrap, each_device):
    def loss(x, by):
        y, signs = M.scaled(x[::-1], by)
        M.squared(y[1:], 2)
        spare = y * 1
        M.ends(y, spare[:2])
        return ops.sum(spare * (1 + signs).astype("f4"))

    def expected(x, by):
        y = by * x[::-1] ** 2
        y[1:] **= 4
        return (np.r_[y[0] * y[-1], 0, y[2:]] * (1 + (X[::-1] > 0))).sum()

    by_x, by_scale = wrap(lw.grad(loss, ("x", "by")))(X, 0.75)
    assert_allclose(by_x, [expected(X + 1e-20j * e, 0.75).imag * 1e20 for e in np.eye(4)], 1e-5)
    assert_allclose(by_scale, expected(X.astype("f8"), 0.75 + 1e-20j).imag * 1e20, 1e-5)


def test_second_order_through_kernels():
    def loss(x):
        y, _ = M.scaled(x, 2.0)
        M.squared(y, 1)
        return y.sum()

    assert_allclose(lw.grad(lambda x: lw.grad(loss)(x).sum())(X), 48 * X**2)


def test_second_order_by_a_kernels_scalar():
    inner = lw.grad(lambda by, x: (M.scaled(x, by)[0] ** 2).sum())
    assert_allclose(lw.grad(inner, "x")(2.0, X), 16 * X**3)


@both_ways
def test_a_scalar_of_a_kernel_with_steps(wrap):
    def loss(rate, u):
        M.decay(u := u.copy(), rate, 3)
        return u.sum()

    assert_allclose(wrap(lw.grad(loss))(0.5, lw.to_device(X)), -3 * 0.25 * X.sum())


@both_ways
def test_decorated_and_tuned_kernels(wrap):
    factor, tuned = 2.0, lw.autotune(M.tuned, size=[32, 64])

    @lw.function
    def times(x: lw.f32) -> lw.f32:
        return factor * x

    tuned(X)
    found = wrap(lw.grad(lambda x: times(tuned(x)).sum()))
    assert_allclose(found(lw.to_device(X)), 4 * X)
    factor = 3.0
    assert_allclose(found(lw.to_device(X)), 6 * X)


def test_a_struct_or_a_vector_as_a_kernels_scalar():
    assert_allclose(lw.grad(lambda v: M.line(X, v).sum())(X[:2]), [X.sum(), 4])
    assert_allclose(lw.grad(lambda v: M.line(X, [v, v * v]).sum())(np.float32(3)), X.sum() + 24)
    scale = lw.to_device(np.array((2,), M.Scale.dtype))
    assert lw.grad(lambda s: M.weighed(X, s).sum())(scale).numpy()["by"] == X.sum()


def test_an_unused_output_may_set_a_size():
    def loss(x, which):
        return M.two_sizes(x, lw.zeros(3), lw.zeros(10))[which].sum()

    assert [lw.grad(loss)(X, k).tolist() for k in (0, 1)] == [[3, 0, 0, 0], [0, 5, 0, 0]]


def test_functions_broadcast_and_fold():
    found = lw.grad(lambda x, y: M.polar(x[:, None], y)[0].sum(), ("x", "y"))(X, X[:2])
    lengths = np.hypot(X[:, None], X[:2])
    assert_allclose(found[0], (X[:, None] / lengths).sum(1), 1e-6)
    assert_allclose(found[1], (X[:2] / lengths).sum(0), 1e-6)
    # It is the product of 1 + x, less 1, and one factor is zero.
    assert_allclose(lw.grad(lambda x: ops.reduce(M.softer, x))(X), [0, 1.5 * 2.25 * 3, 0, 0])
    assert_allclose(lw.grad(lambda x: M.scaled(X, x)[0].sum())(2.0), (X * X).sum())


@both_ways
def test_structs(wrap):
    balls = np.array([((1, 2), 3, 7), ((4, 5), 6, 8)], M.Ball.dtype)

    def loss(balls):
        balls["mass"] *= 2
        return M.energies(balls[[1, 1, 0]]).sum() + balls["x"][0, 1]

    found = wrap(lw.grad(loss))(lw.to_device(balls)).numpy()
    assert_allclose(found["x"], [[12, 25], [192, 240]])
    assert_allclose(found["mass"], [10, 164])


@pytest.mark.parametrize("dtype", ["f2", "bf16"])
def test_narrow_floats(dtype):
    x = ops.asarray(X).astype(dtype)
    found = lw.grad(lambda x: ops.sum(x * x) + x.max())(x)
    assert found.dtype == x.dtype
    assert_array_equal(found.astype("f4"), 2 * X + (X == 2))


def test_ties_share_and_a_zero_norm_is_flat():
    assert_array_equal(lw.grad(lambda x: x.max())(np.float32([1, 3, 3])), [0, 0.5, 0.5])
    assert_array_equal(lw.grad(lambda x: ops.linalg.norm(x))(X * 0), X * 0)


def test_a_fused_gradient_replays_for_new_data_and_records_for_new_sizes():
    calls = []

    @lw.fuse
    def step(x, scale, rate):
        calls.append(1)
        shift = x * 0 + 1
        x -= rate * lw.grad(lambda x: cubes(x[1:] + shift.reshape(-1)[1:], scale))(x)

    for data, scale, rate, runs in [(X, 1.0, 0.5, 1), (-X, 2.0, 0.25, 1), (X[:3], 2.0, 0.25, 2)]:
        step(x := lw.to_device(data), scale, rate)
        assert_allclose(x, data - rate * scale * np.r_[0, 3 * (data[1:] + 1) ** 2])
        assert len(calls) == runs


def test_a_fused_gradient_follows_sizes_that_numbers_decide():
    found = lw.fuse(lw.grad(lambda x, n: ops.sum(x[:, None] * ops.ones(n, "f4")[1:])))
    assert [found(X, n)[0] for n in (3, 5, 3)] == [2, 4, 2]


def test_the_gradient_of_a_fused_function_is_fused():
    found = lw.value_and_grad(lw.fuse(cubes))
    assert_allclose(found(X)[1], 3 * X**2)
    assert not any("copy" in launch for launch in found.graph(X).fused)
    inner = lw.fuse(lambda x: x * x)
    assert_allclose(lw.grad(lambda x: inner(x + 1).sum())(X), 2 * X + 2)


@both_ways
def test_a_value_may_be_kept_for_later(wrap):
    log = []

    def loss(x):
        log.append(lw.stop_gradient(x * x)[1:])
        return ops.sum(x * log[-1].sum())

    assert_allclose(wrap(lw.grad(loss))(lw.to_device(X)), [(X[1:] ** 2).sum()] * 4)
    assert_array_equal(log[0].numpy(), X[1:] ** 2)


def test_it_pickles_and_is_a_method():
    class Model:
        def loss(self, x):
            return cubes(x)

        slope = lw.grad(loss, "x")

    assert_allclose(pickle.loads(pickle.dumps(lw.grad(cubes)))(X), 3 * X**2)
    assert_allclose([Model().slope(X), lw.grad(Model().loss)(X)], [3 * X**2] * 2)


def test_a_supplied_gradient_may_use_the_host():
    exp = lw.with_gradient(lambda x: np.exp(np.asarray(x)), lambda d_out, out, x: d_out * out)
    assert_allclose(exp(X), np.exp(X))
    first = lw.grad(lambda x: exp(2 * x).sum())
    assert_allclose(first(X), 2 * np.exp(2 * X), 1e-6)
    assert_allclose(lw.grad(lambda x: first(x).sum())(X), 4 * np.exp(2 * X), 1e-6)


def test_a_fused_function_follows_the_state_of_a_supplied_gradient():
    limit = [1.0]
    clipped = lw.with_gradient(
        lambda x, pair: (x + pair[0], x),
        lambda d_out, out, x, pair: (d_out[0].clip(-limit[0], limit[0]), (d_out[1] + 1, None)),
    )
    found = lw.fuse(lw.grad(lambda x: cubes(clipped(x, (x, 3))[0])))
    assert_allclose(found(X), np.minimum(12 * X**2, 1) + 1)
    limit[0] = 15.0
    assert_allclose(found(X), np.minimum(12 * X**2, 15) + 1)


def stored_on_the_host(x):
    return ops.sum(ops.sin(x, out=np.empty(4, "f4")))


def written(x):
    x.write(X)
    return x.sum()


def doubled(x):
    x *= 2
    return x


def at_most(x):
    ops.maximum.at(x, [0], 1.0)
    return x.sum()


REFUSED = {
    "lost on the host": [
        lambda x: float(x[0]) * x.sum(),
        lambda x: math.sin(x[0]),
        lambda x: np.asarray(x).sum(),
        lambda x: np.mean(x),
        lambda x: np.concatenate([x, x]).sum(),
        lambda x: x.tolist()[0],
        lambda x: ops.sum(x.flat),
        lambda x: ops.sum(deque(x)),
        lambda x: M.weighed(X, Scale(x[0])).sum(),
        lambda x: pickle.loads(pickle.dumps(x)).sum(),
        lambda x: M.scaled.check(x, 1.0)[0].sum(),
        lambda x: ops.linalg.eigvals(x.reshape(2, 2)).real.sum(),
        lambda x: lw.grad(lambda y: y * float(x[0]))(1.0),
    ],
    "array on the host": [stored_on_the_host],
    "cannot follow `.write`": [written],
    "a float's bits": [lambda x: x.view("u4").view("f4").sum()],
    "`maximum.at` has no": [at_most],
    "`max` has no derivative by `initial`": [lambda x: x.max(initial=x[0])],
    "R is square": [lambda x: ops.linalg.qr(x[None])[1].sum()],
    "full_matrices=False": [lambda x: ops.linalg.svd(x[None])[2].sum()],
    "one real float": [lambda x: x, lambda x: (x > 0).sum(), lambda x: None, lambda x: x[0] * 1j],
    "does not cover": [lambda x: lw.with_gradient(lambda y: y * x, print)(x).sum()],
    r"the shape \(4,\)": [lambda x: lw.with_gradient(abs, lambda d, out, x: d[0])(x).sum()],
    "changes an argument": [lambda x: lw.with_gradient(doubled, print)(x).sum()],
}


@pytest.mark.parametrize(("why", "loss"), [(why, f) for why, fs in REFUSED.items() for f in fs])
def test_what_has_no_derivative_is_refused(why, loss):
    with pytest.raises(lw.ArgumentError, match=why):
        lw.grad(loss)(X)
    assert_allclose(lw.grad(cubes)(X), 3 * X**2)


@pytest.mark.parametrize(
    ("why", "call"),
    [
        ("no parameter `scal`.*`scale`", lambda: lw.grad(cubes, "scal")),
        ("different parameters", lambda: lw.grad(cubes, ("x", "x"))),
        ("different parameters", lambda: lw.grad(cubes, 0)),
        ("int64, which has no gradient", lambda: lw.grad(cubes)(np.arange(3))),
        ("has a str", lambda: lw.grad(cubes)("x")),
        ("missing a required", lambda: lw.grad(cubes)()),
    ],
)
def test_bad_arguments(why, call):
    with pytest.raises(lw.ArgumentError, match=why):
        call()
