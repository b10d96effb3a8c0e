"""Complex numbers outside the language: Python's functions, arrays, fusion, testing and exports."""

import cmath
import pickle

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops
from lanewise.testing import assert_parity
from support.devices import REFERENCE
from support.exports import Exported
from support.programs import build, function

Z = np.array([1 + 2j, -3j, 4, 0.5 - 1j, 2j, -7 + 0.25j], "c8")
TURN, ROOTS, STEPS = 0.1 + 0.2j, np.exp(1j * np.arange(4)), [1j, 0.1]


def in_python(z: lw.c128, k: int) -> lw.c128:
    size, phase = cmath.polar(z)
    total = cmath.sqrt(-4.0) + cmath.exp(1j * k * cmath.pi / 3) + cmath.rect(size, 2 * phase)
    total += np.conj(z) + z.conjugate() * TURN + TURN.imag + ROOTS[k] + STEPS[k] + cmath.log(z, 2)
    return total + complex(np.angle(z), np.real(z)) + np.abs(z) * np.complex128(1j)


def test_a_decorated_function_means_what_it_does_in_python():
    decorated = pickle.loads(pickle.dumps(lw.function(in_python)))
    with REFERENCE:
        assert decorated(1 + 3j, 1) == pytest.approx(in_python(1 + 3j, 1), rel=1e-15)


@pytest.mark.parametrize(
    "text",
    [
        *("z * z - 1j", "2 / z", "z**3", "abs(z)", "z.real * 1j", "z.imag", "z.conj()", "z == 4"),
        *("np.exp(z)", "z.astype('c16')", "z.sum()", "z.cumsum()", "z @ z", "z.reshape(2, 3).T"),
    ],
)
def test_device_arrays_follow_numpy(text):
    with REFERENCE:
        got = eval(text, {"np": np, "z": lw.to_device(Z)}).numpy()
    expected = eval(text, {"np": np, "z": Z})
    assert got.dtype == expected.dtype
    np.testing.assert_allclose(got, expected, 1e-6)


@pytest.mark.spread
@pytest.mark.parametrize(
    "line",
    [
        "np.sort(x), np.argsort(x, 0, kind='stable'), np.unique(x[:3, :3])",
        "x.max(1), x[:3].min(0), x.argmax(0), x[:3, :3].argmin(), np.maximum.accumulate(x[1])",
        "x < x.mT, x >= 1, np.minimum(x, x.mT), np.fmax(x, x.mT)",
    ],
)
def test_they_have_numpys_order(line, each_device):
    parts = np.array([1, -np.inf, 0.5, np.nan, 1], "f4")
    x = np.stack(np.meshgrid(parts, parts[[2, 0, 1, 4, 3]]), -1).view("c8")[..., 0]
    with np.errstate(invalid="ignore"):
        expected = eval(line, {"np": np, "x": x})
    found = eval(line, {"np": ops, "x": lw.to_device(x)})
    for got, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(got.numpy().real, wanted.real, strict=True)
        np.testing.assert_array_equal(got.numpy().imag, wanted.imag)


def test_the_norm_is_real():
    with REFERENCE:
        found = ops.norm(Z)
    assert found.dtype == "f4" and found == pytest.approx(np.linalg.norm(Z))


@pytest.mark.parametrize(
    "text",
    [
        *("z.astype('f4')", "z.sum(dtype='f4')", "z.cumsum(dtype='f4')"),
        *("z.sum(out=lw.zeros((), 'f4'))", "ops.histogram(z)", "ops.clip(z, 0, 1)"),
    ],
)
def test_what_needs_real_numbers_says_so(text):
    with REFERENCE, pytest.raises(lw.ArgumentError, match=r"complex.*`z?\.real`"):
        eval(text, {"lw": lw, "np": np, "ops": ops, "z": lw.to_device(Z)})


def test_they_fuse_into_one_launch(adapter):
    fused, z = lw.fuse(lambda z, by: abs(z * z * by + 1j)), lw.to_device(Z)
    for by in (2.0, 1j, 2j, np.complex64(3j), np.complex64(4j)):
        before = adapter.stats().dispatches
        np.testing.assert_allclose(fused(z, by).numpy(), abs(Z * Z * by + 1j), 1e-6)
    assert adapter.stats().dispatches == before + 1


def test_parity_allows_rounding_and_finds_a_wrong_sign():
    product = function("a * b", "c64", "c64", "c64")
    assert_parity(product, np.multiply, examples=5)
    assert_parity(function("sqrt(a) / b", "c64", "c64", "c64"), examples=5)
    with pytest.raises(AssertionError):
        assert_parity(function("conj(a)", "c64", "c64"), np.positive, examples=5)


EXPORTED = """
T = TypeVar("T", c64, c128)

def times(a: T, b: T = 1j) -> T:
    return a * b

@kernel
def scale(x: c64[n], by: c64, out: Out[c64[n]], extra: int = 0):
    twice = by * 2
    for i in grid(n):
        out[i] = x[i + extra] * twice + by
        if i == 0:
            print(out[0], c128(x[1]), i)
"""


def test_an_export_takes_them_as_pairs(browser, tmp_path):
    m, pairs, lines = (
        Exported(browser, build(EXPORTED), tmp_path / "m"),
        Z.view("f4").reshape(-1, 2),
        [],
    )
    browser.page.once("console", lambda message: lines.append(message.text))
    expected = Z * (2 + 4j) + (1 + 2j)
    np.testing.assert_array_equal(m.scale(pairs, [1.0, 2.0]).view("c8")[:, 0], expected)
    np.testing.assert_array_equal(m.times(pairs.astype("f8")).view("c16")[:, 0], Z * 1j)
    with pytest.raises(lw.BoundsError, match=r"shape \(6,\)"):
        m.scale(pairs, [1.0, 2.0], extra=1)
    assert lines[0].endswith(f"{expected[0]!s} {np.complex128(Z[1])!s} 0")


def test_so_does_an_exported_graph(browser, tmp_path):
    def turned(z, by):
        return z * by + 1j

    with REFERENCE:
        graph = lw.fuse(turned).graph(lw.to_device(Z), 2.0)
    got = Exported(browser, graph, tmp_path / "g").turned(Z.view("f4").reshape(-1, 2), 3.0)
    np.testing.assert_array_equal(got.view("c8")[:, 0], Z * 3 + 1j)


def test_a_wgsl_library_says_how_it_holds_them():
    text = build("def f(a: c64, b: c128) -> c64:\n    return a * a").wgsl_library()
    assert "fn lw_f(a: vec2<f32>, b: " in text and "c64 is a vec2[f32] of its parts" in text
