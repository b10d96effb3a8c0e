"""`+ - *` round as written, whatever a driver would like to do with them."""

import re
from dataclasses import replace

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops
from lanewise.ir.target import FMA_GUARD, WEBGPU
from support.exports import Exported
from support.numbers import DTYPES, assert_same_bits
from support.programs import build, function

FORMULAS = [
    "a * b + c", "c - a * b", "(a + b) - a", "((a + b) - a) - b", "a + b + c", "a * b * c",
    "a * b + a * c", "a * b - a * b", "(a + T(4096)) - T(4096)", "a * T(0.1) * T(3)", "a + T(0)",
    "T(0) - a", "a * T(0)", "a - a", "a + -a", "-(a - b)", "-(a * b)", "a * b * T(1) + c",
    "a * T(1) - a", "a * T(4097) - (a * T(4097) - a)",
]  # fmt: skip
# What a driver can find out only by following values through the program.
PROGRAMS = """
T = TypeVar("T", f16, bf16, f32, f64)

def gap(a: T, b: T) -> T:
    return a - b

@kernel
def hidden(x: T[n], y: T[n], out: Out[T[8, n]], through: InOut[T[n]]):
    for i in grid(n):
        total = T(0)
        for k in range(1):
            total += x[i]
        out[0, i] = total
        out[1, i] = gap(x[i], x[min(i, n - 1)])
        for k in range(2):
            out[2, i] = x[i] * T(1 - k)
        kept = local(T, 2)
        kept[1] = x[i] * y[i]
        out[3, i] = (kept[0] + x[i]) * T(1)
        out[4, i] = kept[1] + y[i]
        through[i] = x[i] * y[i]
        out[5, i] = through[i] - x[i]
        out[6, i] = x[i] * (T(0) if y[i] > 0 else y[i])
        out[7, i] = x[i] + y[i] if y[i] > 1 else x[i]

@kernel
def compensated(x: f32[n], out: Out[f32[1]]):
    for _ in grid(1):
        total, lost = 0.0, 0.0
        for k in range(n):
            term = x[k] - lost
            more = total + term
            lost = (more - total) - term
            total = more
        out[0] = total
"""
TYPES = ["f16", "bf16", "f32", "f64"]


def operands(name):
    rng = np.random.default_rng(0)
    special = np.meshgrid(*[[0.0, -0.0, 1.0, -3.0, np.inf, -np.inf, np.nan]] * 3)
    drawn = rng.standard_normal((3, 1000)) * 10.0 ** rng.integers(-1, 3, (3, 1000))
    return np.hstack([np.reshape(special, (3, -1)), drawn]).astype(DTYPES[name])


def assert_formulas_hold(name, call):
    """Each formula has operands of its own, or their sharing would hold the driver back."""
    count = len(FORMULAS)
    lines = [f"def row_{k}(a: T, b: T, c: T) -> T:\n  return {x}" for k, x in enumerate(FORMULAS)]
    lines += [f"@kernel\ndef f(x: T[{count}, 3, n], out: Out[T[{count}, n]]):\n for i in grid(n):"]
    lines += [
        f"  out[{k}, i] = row_{k}(x[{k}, 0, i], x[{k}, 1, i], x[{k}, 2, i])" for k in range(count)
    ]
    a, b, c = x = operands(name)
    got = call("\n".join(lines).replace("T", name), np.stack([x] * count)).view(x.dtype)
    for formula, row in zip(FORMULAS, got, strict=True):
        with np.errstate(all="ignore"):
            expected = eval(formula, {"a": a, "b": b, "c": c, "T": x.dtype.type})
        assert_same_bits(row, expected, np.array(formula), a, b, c)


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("name", TYPES)
def test_each_result_is_rounded_as_written(name, optimize, arithmetic_device):
    assert_formulas_hold(name, lambda text, x: build(text, optimize=optimize).f(x))


@pytest.mark.parametrize("name", ["f32", "f64"])
def test_the_portable_guard_holds_on_every_adapter(name, shader_device, monkeypatch):
    monkeypatch.setattr(
        shader_device, "target", replace(shader_device.target, f32_guard="bits", f64_guard="bits")
    )
    assert_formulas_hold(name, lambda text, x: lw.compile(text).f(x))


@pytest.mark.parametrize("name", TYPES)
def test_an_export_rounds_as_written(name, browser, tmp_path):
    assert_formulas_hold(name, lambda text, x: Exported(browser, build(text), tmp_path).f(x))


@pytest.mark.parametrize("name", TYPES)
def test_values_that_a_driver_can_follow(name, arithmetic_device):
    x, y, _ = operands(name)
    zero = x.dtype.type(0)
    with np.errstate(all="ignore"):
        expected = [zero + x, x - x, x * zero, zero + x, x * y + y, x * y - x]
        expected += [x * np.where(y > 0, zero, y), np.where(y > 1, x + y, x)]
    assert_same_bits(build(PROGRAMS).hidden(x, y, through=x.copy()), np.stack(expected), x, y)


def test_a_compensated_sum(shader_device):
    assert build(PROGRAMS).compensated(np.float32([1e5] + [1e-3] * 20_000)) == 100_020


def test_fused_calls_round_as_they_would_apart(arithmetic_device):
    nearest = lw.fuse(lambda x: ((x + 12582912.0) - 12582912.0).astype("i4"))
    assert nearest(lw.to_device(np.float32([63.7, 26.9]))).numpy().tolist() == [64, 27]
    assert_same_bits(ops.add(np.float32([-0.0]), 0.0), np.float32([0.0]))


def test_a_math_function_is_rounded_before_the_next_sum(shader_device):
    a, b, _ = abs(operands("f32")[:, 343:])
    alone = function("log(a)", "f32", "f32")(a)
    assert_same_bits(function("log(a) + b", "f32", "f32", "f32")(a, b), alone + b, a, b)
    words = np.random.default_rng(0).integers(0, 2**32, len(b), "u4")
    assert_same_bits(function("f32(a) - b", "f32", "u32", "f32")(words, b), words.astype("f4") - b)


@pytest.mark.parametrize("name", ["f32", "f64"])
def test_contraction_allows_an_fma_and_nothing_else(name, arithmetic_device):
    a, b, c = operands(name)
    results = "a * b + c, c - a * c, (a + b) - a, (b + c) + a, a + 0.0, a / b"
    f = function(results, f"tuple[{', '.join([name] * 6)}]", *[name] * 3, fast_math="contract")
    with lw.device("reference"):
        fma = function("fma(a, b, c)", name, name, name, name)
        fused = fma(a, b, c), fma(-a, c, c)
    with np.errstate(all="ignore"):
        plain = [a * b + c, c - a * c, (a + b) - a, (b + c) + a, a + 0.0, a / b]
    for k, (got, expected) in enumerate(zip(f(a, b, c), plain, strict=True)):
        either = np.where(got == fused[k], fused[k], expected) if k < 2 else expected
        assert_same_bits(got, either, a, b, c)


def formula_of(expression, target=WEBGPU, **options):
    program = function(expression, "f32", "f32", "f32", "f32", **options)._shown({})
    text = program.shader(target).text
    body = text[text.index("fn f(") :].partition("\n}")[0]
    return re.search(r"return (.*);", body)[1]


@pytest.mark.parametrize(
    ("expression", "portable", "by_fma"),
    [
        ("a + b * c", "a + rounded(b * c)", "add(a, mul(b, c))"),
        ("(a - b) * c", "rounded(a - b) * c", "mul(sub(a, b), c)"),
        ("a * b - a * c", "rounded(a * b) - distinct(a * c)", "sub(mul(a, b), mul(a, c))"),
    ],
)
def test_the_formula_stays_in_view(expression, portable, by_fma):
    assert formula_of(expression) == portable
    assert formula_of(expression, replace(WEBGPU, f32_guard=FMA_GUARD)) == by_fma


def test_guards_are_left_out_where_they_change_nothing():
    for target in WEBGPU, replace(WEBGPU, f32_guard=FMA_GUARD):
        alone = function("a - b", "f32", "f32", "f32")._shown({}).shader(target).text
        assert "params.zero" not in alone
    assert formula_of("a + b * c", fast_math=True) == "a + b * c"
    assert formula_of("a + b * c", fast_math="contract") == "fma(b, c, a)"


def test_auto_uses_what_the_probe_found_exact(adapter):
    f = function("sqrt(a * b) < a", "bool", "f64", "f64")
    assert "f64>" not in f.wgsl() and "f64>" not in f._with_options(float64="emulate").wgsl(adapter)
    for op, emulation in ("mul", "fn f64_mul"), ("sqrt", "fn f64_sqrt"), ("lt", "fn f64_rank"):
        assert (emulation not in f.wgsl(adapter)) == (op in adapter.target.exact_f64)

    triple = function("a * 3", "u64", "u64", int64="auto")
    assert triple([2**62 + 1]).tolist() == [3 * 2**62 + 3]
    assert ("u64_mul" not in triple.wgsl(adapter)) == adapter.target.int64
    assert "u64_mul" in triple.wgsl()


def test_the_probe_refuses_a_guard_that_does_not_hold(adapter, monkeypatch):
    """Here the `fma` guard is broken, so the probe must fall back on the other."""
    from lanewise.lowering.legalise import opaque
    from lanewise.runtime.probe import float_probe

    sound = opaque._guard

    def drops_the_sign(b, op, params):
        return b.op("abs", sound(b, op, params)) if op == "guarded_mul" else sound(b, op, params)

    monkeypatch.setattr(opaque, "_guard", drops_the_sign)
    with adapter.lock:
        assert float_probe.f32_guard(adapter) == ("bits", None)
        monkeypatch.setattr(opaque, "_guard", lambda b, op, params: b.op("abs", params[0]))
        assert " gave " in float_probe.f32_guard(adapter)[1]
        assert float_probe.exact_f64(adapter) == ("bits", ())


def test_a_known_zero_is_hidden_from_a_product_that_is_spelled_as_an_fma():
    """NVIDIA folds `fma(0.0, 3.0, minus_zero)` to its last operand."""
    source = "@kernel\ndef f(out: Out[f32[n]]):\n for i in grid(n):\n  out[i] = out[i] * 3 * 3"
    target = replace(WEBGPU, f32_guard=FMA_GUARD, fuses_fma=True)
    assert "mul(mul(rounded(" in build(source).f._shown({}).shader(target).text


def test_a_scaled_integer_needs_no_guard_of_its_own():
    source = "def f(k: u32) -> f32:\n return f32(k >> 8) * 0.3 * 3"
    target = replace(WEBGPU, f32_guard=FMA_GUARD, fuses_fma=True, rounds_u32=True)
    assert "mul(fma(f32(k >> 8u), 0.3f, " in build(source).f._shown({}).shader(target).text


@pytest.mark.parametrize("factor", [0.3, -0.3])
def test_a_scaled_integer_that_a_driver_knows_to_be_zero_keeps_its_sign(factor, device):
    source = f"""
@kernel
def f(out: Out[f32[n, 20]]):
    for i in grid(n):
        for k in range(20):
            out[i, k] = f32(k - 2) * {factor} * 3
"""
    expected = np.arange(-2, 18, dtype="f4") * np.float32(factor) * 3
    assert build(source).f(n=1)[0].tobytes() == expected.tobytes()
