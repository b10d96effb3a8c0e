"""`assert_gradient` passes right derivatives, and finds and shrinks wrong ones."""

import pytest

import lanewise as lw
from lanewise.runtime.reference import ReferenceDevice
from lanewise.testing import assert_gradient, between, differences

M = lw.compile("""
T = TypeVar("T", i32, f16, f32, f64)

class Ball:
    x: vec2[f32]
    id: u32
    mass: f32

def heavier(ball: Ball, m: mat2[f32]) -> Ball:
    return Ball(m @ ball.x, ball.id, ball.mass * length(ball.x))

def extreme(a: f32, b: f32) -> tuple[f32, f32, f32]:
    return log1p(exp(8 * a * b)), exp(-a * a / b), (a + b) - b - a

def kinks(a: f32, b: f32) -> f32:
    return max(a, b) * abs(a) + floor(b) * a + sqrt(a) / b + (a / a - 1) + (b if b != 0 else 0)

def generic(a: T, k: int) -> tuple[T, int]:
    return a * a * T(k % 3), k

def turned(z: c64, v: vec2[f32]) -> c64:
    return conj(z) * z * complex(v.x, v.y)

def rare(a: f32, b: f32) -> f32:
    return a * (stop_gradient(b) if a > 3 else b)

def undefined(a: f32) -> f32:
    return sqrt(-1 - a * a)

@kernel
def gather(x: f32[n], at: i32[m], scale: f32, out: Out[f32[m]], total: InOut[f32[1]]):
    for i in grid(m):
        out[i] = scale * sin(x[at[i]])
        atomic_add(total[0], out[i])

@kernel
def late(x: f32[n], out: Out[f32[n]]):
    for i in grid(n):
        out[i] = x[i] + (0.01 * stop_gradient(x[i - 1]) if i > 32 else 0)
""")


@pytest.mark.parametrize(
    ("name", "wrt"),
    [("kinks", ("a", "b")), ("generic", None), ("turned", ("z", "v")), ("heavier", ("ball", "m"))],
)
def test_right_derivatives_pass(name, wrt):
    given = {"len": between(0, 5)}
    assert assert_gradient(M[name], wrt, given=given, devices=[ReferenceDevice()], examples=5) > 5


@pytest.mark.spread
def test_overflow_underflow_and_cancellation_are_no_faults(adapter):
    given = {"len": 3, "a": [4, 3.38657, 0], "b": [2.684928, 0.12874104, 0.5]}
    assert assert_gradient(M.extreme, ("a", "b"), given=given, examples=1)


@pytest.mark.spread
def test_a_kernel_on_an_adapter(adapter):
    given = {"n": between(1, 4), "m": between(1, 9), "at": lambda n: range(n)}
    assert assert_gradient(M.gather, ("x", "scale", "total"), given=given, examples=3) > 5


def test_a_failure_is_shrunk_and_reproducible(reference, capsys):
    with pytest.raises(AssertionError) as failure:
        assert_gradient(M.rare, "b")
    text, _, snippet = str(failure.value).partition("To reproduce it:")
    assert "out[0] by b[0] differs" in text and "jvp                 0\n" in text
    assert "finite differences  4\n" in text and "'a': np.array([4.0], np.float32)" in snippet
    exec(f"if True:{snippet}", {})
    assert capsys.readouterr().out.startswith("[")


def test_a_small_error_far_into_an_array_is_found(reference):
    with pytest.raises(AssertionError, match=r"out\[33\] by"):
        assert_gradient(M.late)


def test_reverse_mode_is_checked_too(reference, monkeypatch):
    right = differences.Point.backward
    monkeypatch.setattr(differences.Point, "backward", lambda *args: 1.01 * right(*args))
    with pytest.raises(AssertionError, match="vjp"):
        assert_gradient(M.rare, "a")


def test_comparing_nothing_fails(reference):
    with pytest.raises(AssertionError, match="no output is finite and smooth"):
        assert_gradient(M.undefined, examples=3)
    with pytest.raises(lw.LanewiseError, match="`c`"):
        assert_gradient(M.rare, "c")
