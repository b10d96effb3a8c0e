"""Each op's rule, the conventions, and the built-ins that make and steer derivatives."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw
from lanewise.ir.ops import BUILT_INS

RULES = [op for op in BUILT_INS.values() if op.partials]
OPERATORS = ["a + b", "a - b", "a * b", "a / b", "a // b", "a % b", "-a", "a ** 3", "a ** -0.5"]
FORMULAS = [f"{op.name}({', '.join('abc'[: op.arity])})" for op in RULES] + OPERATORS
FORMULAS += ["ldexp(a, 3)", "frexp(a)[0]", "lgamma(-9 * a)", "clamp(a, b, c)", "saturate(a, f64)"]
COMPLEX = [f"{op.name}({', '.join('ab'[: op.arity])})" for op in RULES if "c" in op.kinds]
COMPLEX += ["a / b", "a * conj(b)", "abs(a) * b", "complex(a.imag, b.real)", "a ** 3"]


def function(formula, type_="f64", names="abc"):
    parameters = ", ".join(f"{name}: {type_}" for name in names)
    return lw.compile(f"def f({parameters}) -> {type_}:\n    return {formula}\n").f


def central(f, point, name, step=1e-6):
    return (
        f(**point | {name: point[name] + step}) - f(**point | {name: point[name] - step})
    ) / 2e-6


@pytest.mark.parametrize("formula", FORMULAS)
def test_each_rule(formula, interpreter):
    f, rng = function(formula), np.random.default_rng(0)
    point = {name: rng.uniform(0.1, 0.9, 16) + ("acosh" in formula) for name in "abc"}
    for name, gradient in zip("abc", lw.grad(f, ("a", "b", "c"))(**point), strict=True):
        assert_allclose(gradient, central(f, point, name), rtol=1e-6, atol=1e-8)
        assert_allclose(lw.jvp(f, name)(**point, **{f"d_{name}": 2}), 2 * gradient, rtol=1e-14)
    second = lw.grad(first := lw.grad(f))(**point)
    assert_allclose(second, central(first, point, "a"), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("formula", COMPLEX)
def test_each_complex_rule(formula, interpreter):
    f, rng = function(formula, "c128", "ab"), np.random.default_rng(0)
    a, b, weight = rng.uniform(-2, 2, (3, 16)) + 1j * rng.uniform(-2, 2, (3, 16))
    point = {"a": a, "b": b}
    for name in "ab":
        by_real, by_imag = (central(f, point, name, step) for step in (1e-6, 1e-6j))
        expected = (weight.conj() * by_real).real + 1j * (weight.conj() * by_imag).real
        assert_allclose(lw.vjp(f, name)(a, b, d_out=weight), expected, rtol=1e-6, atol=1e-7)
        assert_allclose(lw.jvp(f, name)(a, b, 1j), by_imag, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("formula", "point", "expected"),
    [
        ("abs(a)", (0, 0), (0, 0)),
        ("max(a, b)", (1, 1), (0.5, 0.5)),
        ("min(a, b)", (1, 1), (0.5, 0.5)),
        ("max(a, a) + min(b, 2)", (1, 3), (1, 0)),
        ("hypot(a, b) + atan2(a, b)", (0, 0), (0, 0)),
        ("a ** b", (0, 2), (0, 0)),
        ("a ** b", (0, 0), (0, 0)),
        ("floor(a) + sign(b) + f64(int(a))", (1, 0), (0, 0)),
        ("sqrt(a)", (0, 0), (math.inf, 0)),
        ("length(vec2(a, b)) ** 2", (0, 0), (0, 0)),
        ("sqrt(a) if a > 0 else b", (-1, 2), (0, 1)),
        ("where(a > 0, a * log(a), 3 * b)", (0, 2), (0, 3)),
        ("max(sqrt(a), 1) * b", (0, 2), (0, 1)),
        ("tanh(a)", (30, 0), (1 / math.cosh(30) ** 2, 0)),
    ],
)
def test_kinks_and_branches_not_taken(formula, point, expected, interpreter):
    f = function(formula, names="ab")
    assert_allclose(lw.grad(f, ("a", "b"))(*point), expected, rtol=1e-12)
    assert_allclose([lw.jvp(f, name)(*point, 1) for name in "ab"], expected, rtol=1e-12)


@pytest.mark.spread
def test_a_loop_adds_no_nan_from_a_branch_not_taken(device):
    m = lw.compile("""
@kernel
def pull(x: f32[n], out: Out[f32[n]]):
    for i in grid(n):
        for j in range(n):
            out[i] += where(j != i, 1 / (x[j] - x[i]), 0)
""")
    x, w = np.float32([0, 1, 3, 7]), np.float32([1, -2, 3, 5])
    inverse = 1 / (x - x[:, None] + np.diag([np.inf] * 4)) ** 2
    assert_allclose(lw.vjp(m.pull)(x, d_out=w), w * inverse.sum(1) - w @ inverse, rtol=1e-5)


LANGUAGE = """
T = TypeVar("T", f32, f64)
TABLE: f32[3] = [1, 2, 4]


class Spring:
    stiffness: f32
    rest: vec2[f32]
    id: u8


def energy(p: vec2[f32], spring: Spring) -> f32:
    return spring.stiffness * dot(p - spring.rest, p - spring.rest) * TABLE[spring.id]


def power(x: T, times: int, scale: Const[float] = 1.0) -> T:
    y = T(scale)
    while times > 0:
        y, times = y * x, times - 1
    return y


def polynomial(x: f32, c: f32[n]) -> f32:
    y = 0.0
    for k in range(n):
        y = y * x + c[k]
    return y


slope = grad(power)


def curvature(x: f32) -> f32:
    return grad(slope)(x, 4, scale=2.0)


def applied(x: f32, f: Const[Callable]) -> f32:
    return f(x, 3)


def passed(x: f32) -> f32:
    return applied(x, grad(power))


@kernel
def newton(x: InOut[f32[n]], c: f32[m]):
    for i in grid(n):
        value, derivative = value_and_grad(polynomial)(x[i], c)
        x[i] -= value / derivative


def pulls(p: vec2[f32], spring: Spring) -> tuple[vec2[f32], f32]:
    by_place, by_spring = grad(energy, ("p", "spring"))(p, spring)
    return by_place, by_spring.stiffness


def held(x: f32, v: vec2[f32]) -> f32:
    return x * stop_gradient(x) + dot(v, stop_gradient(v * x))


def straight_through(x: f32) -> f32:
    return with_gradient(round(x), x, 1) ** 2


def magic_root(x: f32) -> f32:
    y = bitcast((bitcast(x, u32) >> 1) + 0x1FBD1DF5, f32)
    for _ in range(3):
        y = (y + x / y) / 2
    return with_gradient(y, x, 0.5 / sqrt(x))


def own_jacobian(v: vec2[f32], s: f32) -> vec2[f32]:
    return with_gradient(v, v, mat2(1, 2, 3, 4), s, vec2(5, 6))


def own_by_component(v: vec2[f32]) -> f32:
    return with_gradient(f32(0), with_gradient(v, v, vec2(2, 3)), vec2(10, 100))


def halves(x: f16, y: bf16) -> f16:
    return x * x * f16(y)
"""


@pytest.fixture(scope="module")
def m():
    return lw.compile(LANGUAGE)


@pytest.mark.spread
def test_a_loop_longer_than_its_checkpoints(m, adapter):
    times = np.int32([0, 1, 2, 32, 33, 34, 90])
    assert_allclose(m.slope(np.float32(1.01), times), times * 1.01 ** (times - 1), rtol=1e-5)


def test_a_loop_that_is_run_several_times_over(m, reference):
    value, slope = lw.value_and_grad(m.power)(np.float64(1.001), 600)
    assert_allclose([value, slope], [1.001**600, 600 * 1.001**599], rtol=1e-12)


def test_grad_in_the_language(m, reference):
    assert m.curvature(3) == 2 * 12 * 9
    assert m.passed(2) == 12
    assert lw.grad(m.curvature)(3) == 2 * 24 * 3
    x, c = np.float32([2, 3]), np.float32([1, 0, -2])
    by_x, by_c = lw.vjp(m.newton, ("x", "c"))(x, c, d_x=np.ones(2, "f4"))
    assert_allclose(by_x, 0.5 - 1 / x**2, rtol=1e-6)
    assert_allclose(by_c[2], -(0.5 / x).sum(), rtol=1e-6)
    m.newton(x, c)
    assert_allclose(x, [1.5, 11 / 6], rtol=1e-6)


def test_structs_and_vectors(m, reference):
    spring = m.Spring(stiffness=3, rest=(1, 1), id=1)
    by_place, by_stiffness = m.pulls((2, 4), spring)
    assert_array_equal(by_place, [12, 36])
    assert by_stiffness == 20
    gradient = lw.grad(m.energy, "spring")((2, 4), spring)
    assert (gradient["stiffness"], *gradient["rest"], gradient["id"]) == (20, -12, -36, 0)


def test_stop_gradient(m, device):
    by_x, by_v = lw.grad(m.held, ("x", "v"))(3, (1, 2))
    assert (m.held(3, (1, 2)), by_x, *by_v) == (24, 3, 3, 6)


def test_a_derivative_of_ones_own(m, reference):
    assert lw.value_and_grad(m.straight_through)(2.7) == (9, 6)
    assert_allclose(lw.value_and_grad(m.magic_root)(4), [2, 0.25], rtol=1e-6)
    assert_allclose(lw.grad(lw.grad(m.magic_root))(4), -1 / 32, rtol=1e-6)
    by_v, by_s = lw.vjp(m.own_jacobian, ("v", "s"))((0, 0), 0, d_out=(1, 10))
    assert (*by_v, by_s) == (31, 42, 65)
    assert_array_equal(lw.jvp(m.own_jacobian)((0, 0), 0, d_v=(1, 10)), [21, 43])
    assert_array_equal(lw.grad(m.own_by_component)((0, 0)), [20, 300])


def test_narrow_floats(m, reference):
    by_x, by_y = lw.grad(m.halves, ("x", "y"))(3, 2)
    assert (by_x, by_y, by_x.dtype.name, by_y.dtype.name) == (12, 9, "float16", "bfloat16")


def test_code_that_scales_by_the_bits_of_an_exponent(reference):
    m = lw.compile("""
from lanewise.linalg import svd


def nuclear_norm(a: mat2[f64]) -> f64:
    _, s, _ = svd(a)
    return abs(s.x) + abs(s.y)
""")
    a = np.array([[2.0, 0.3], [-0.4, 1.1]])
    u, _, vh = np.linalg.svd(a)
    assert_allclose(lw.grad(m.nuclear_norm)(a), u @ vh, atol=1e-8)


def test_more_early_returns_than_blocks_may_nest(interpreter):
    steps = (f"    if x < {k}:\n        return x * x\n    x = x + 0.5\n" for k in range(110))
    f = lw.compile(f"def f(x: f32) -> f32:\n{''.join(steps)}    return 3 * x\n").f
    assert_array_equal(lw.grad(f)([-1, 2.25, 53.25, 99]), [-2, 9.5, 213.5, 3])
