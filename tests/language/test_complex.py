"""c64 and c128 against numpy: arithmetic, functions, weak values, memory and errors."""

import cmath
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise import ir
from lanewise.ir.interpreter import lockstep
from lanewise.runtime.reference import ReferenceDevice
from support import complex_functions
from support.complex_functions import DTYPES, EXACT, joined
from support.devices import REFERENCE
from support.programs import build, function, refusal

MANUAL = (Path(__file__).parents[2] / "docs" / "floats.md").read_text("utf-8")
LIMIT = float(re.search(r"Complex functions \| Within (\d+) ULP", MANUAL)[1])
# Emulated f64 is slow to compile, so c128 gets the functions that the others are built on.
ON_DEVICES = [(e, "c64") for e in EXACT] + [(e, "c128") for e in ("a / b", "sqrt(a)", "log(a)")]
Z = np.array([1 + 2j, -3j, 4, 0.5 - 1j, 2j, -7 + 0.25j, 3 + 3j], "c8")


def parts(z):
    return np.stack([z.real, z.imag], axis=-1)


def assert_same_parts(got, expected, share=0.0):
    """Zeros, infinities and NaN are exact. The rest may be off by a share of the greater part."""
    assert got.dtype == expected.dtype
    got, expected = parts(got), parts(expected)
    finite = np.where(np.isfinite(expected), expected, 0)
    exact = finite == 0
    np.testing.assert_array_equal(got[exact], expected[exact])
    np.testing.assert_array_equal(
        np.signbit(got[expected == 0]), np.signbit(expected[expected == 0])
    )
    allowed = share * abs(finite).max(axis=-1, keepdims=True)
    assert (abs(np.where(exact, 0, got) - finite) <= allowed).all()


def check_function(expression, name):
    if sys.platform == "win32":
        pytest.skip("numpy takes its special values from the C library, and Windows has others")
    special = complex_functions.special(expression, name)
    result = f"f{DTYPES[name].itemsize * 4}" if expression == "abs(a)" else name
    f = function(expression, result, *[name] * len(special))
    with np.errstate(all="ignore"):
        got, expected = f(*special), EXACT[expression](*special)
        if expression == "a ** b":  # C leaves these zeros' signs open, and its libraries differ
            is_open = ~np.isfinite(special).all(axis=0)
            got, expected = (np.where(is_open, z + 0j, z) for z in (got, expected))
        assert_same_parts(got, expected, 1e-5)
    if np.finfo(np.longdouble).nmant > 60:
        columns = complex_functions.inputs(expression, name, 300)
        errors = complex_functions.errors(expression, columns, f(*columns))
        assert len(errors) > 300 and errors.max() <= LIMIT


@pytest.mark.spread
@pytest.mark.parametrize(("expression", "name"), ON_DEVICES)
def test_a_function_has_numpys_special_values_and_the_stated_error(adapter, expression, name):
    check_function(expression, name)


class InParts(ReferenceDevice):
    """Interprets the prelude's complex functions, with numpy's real ones."""

    def launch(self, program, values, storage, zeroed):
        _, kernel = program.stages_until("compounds", self.target)[-1]
        lockstep.run(kernel, values, storage)


@pytest.mark.parametrize("expression", EXACT)
def test_so_has_the_prelude_on_c128(expression):
    with InParts():
        check_function(expression, "c128")


@pytest.mark.parametrize("name", DTYPES)
@pytest.mark.parametrize("expression", EXACT)
def test_so_has_the_reference(expression, name):
    with REFERENCE:
        check_function(expression, name)


@pytest.mark.spread
@pytest.mark.parametrize("name", DTYPES)
def test_arithmetic_rounds_as_written(device, name):
    a, b, c = joined(*np.random.default_rng(0).standard_normal((2, 3, 501)), DTYPES[name])
    product = joined(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real, a.dtype)
    got = function("-(a * b - c) + conj(a) if a != c else b", name, name, name, name)(a, b, c)
    assert_same_parts(got, -(product - c) + a.conj())


@pytest.mark.spread
def test_the_ends_of_the_range_do_not_overflow(device):
    z = np.array([3e38 + 3e38j, 2e-38 - 2e-38j], "c8")
    text = "def f(z: c64) -> tuple[c64, c64, f32]:\n    return z / conj(z), sqrt(z), abs(z * 0.5)"
    quotient, root, size = build(text).f(z)
    np.testing.assert_allclose(quotient, [1j, -1j], 1e-6)
    np.testing.assert_allclose(root, np.sqrt(z.astype("c16")), 1e-6)
    np.testing.assert_allclose(size[0], abs(complex(z[0])) / 2, 1e-6)


@pytest.mark.parametrize("other", ["bool", "u8", "i16", "f16", "f32", "f64", "c64", "c128"])
def test_promotion_is_numpys(other):
    generic = build('T = TypeVar("T")\ndef f(a: T, b: T) -> T:\n    return a + b').f
    b = np.ones(len(Z), getattr(lw, other).dtype)
    with REFERENCE:
        assert_same_parts(generic(Z, b), Z + b)
        assert generic(b[0] * np.float32(1), 1j).dtype == (b * np.float32(1) + 1j).dtype


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return x + -2j * pi / 3", 0.1 + -2j * cmath.pi / 3),
        ("w = exp(-2j * pi * k / 7); return x * w", 0.1 * cmath.exp(-2j * cmath.pi * 3 / 7)),
        ("w = conj(complex(k / 7, 0.1)); return x + abs(w) + w.imag", abs(3 / 7 + 0.1j)),
        ("s = 0j; s += x; return s", 0.1),
        ("s = 0.1; s += 0.1j * k; return x + s", 0.2 + 0.1j * 3),
        ("z = 0.1j if k else 2; z.real = x; return z**2", (0.1 + 0.1j) ** 2),
        ("return round(x + 0.126j, 2)", 0.1 + 0.13j),
    ],
)
def test_weak_values_keep_their_digits(body, expected):
    lines = "".join(f"    {line}\n" for line in body.split("; "))
    with REFERENCE:
        got = build(f"def f(x: f64, k: int) -> c128:\n{lines}").f(0.1, 3)
    assert got == pytest.approx(expected, rel=1e-15, abs=0)


MEMORY = """
ROOTS: c64[4] = [1, 1j, -1, -1j]

@kernel(workgroup=4)
def f(x: c64[n], by: c64, halves: Out[c64[n]], sums: Out[c64[2]], shift: c128 = 2j):
    tile = shared(c64, 4)
    kept = scratch(vec2[c64], n)
    twice = by * 2
    for i in grid(n):
        own = local(c64, 2)
        own[i % 2] = x[i] * twice + ROOTS[i % 4]
        own[i % 2].imag += f32(shift.imag)
        kept[i] = vec2[c64](own[0], own[1])
        atomic_add(sums[0], x[i])
        atomic_sub(sums[1].imag, x[i].real)
    for g in groups(n):
        tile[local_id()] = kept[g][0] + kept[g][1]
        barrier()
        if local_id() == 0:
            halves[g] = half(tile[3])

def half(z: c64) -> c64:
    return z * 0.5
"""


@pytest.mark.spread
def test_every_kind_of_array_and_argument_holds_them(device):
    halves, sums = build(MEMORY).f(Z, 1 - 1j)
    roots = 1j ** np.arange(len(Z))
    np.testing.assert_array_equal(halves, (Z * (2 - 2j) + roots + 2j) / 2)
    np.testing.assert_array_equal(sums, [Z.sum(), -1j * Z.real.sum()])


def test_their_ir_prints_back_and_runs():
    text = build(MEMORY).f.ir()
    assert str(ir.parse(text)) == text
    with REFERENCE:
        assert lw.compile(text).f(Z, 1j)[1][0] == Z.sum()


@pytest.mark.spread
def test_different_lanes_may_write_the_two_parts(device):
    text = """
    @kernel
    def f(x: f32[2 * n], out: Out[c64[n]]):
        for i in grid(2 * n):
            if i < n:
                out[i].real = x[i]
            else:
                out[i - n].imag = x[i]
    """
    x = np.arange(2000, dtype="f4")
    np.testing.assert_array_equal(build(text).f(x), x[:1000] + 1j * x[1000:])
    assert build(text).f.ir("compounds").count("store") == 2


@pytest.mark.spread
@pytest.mark.parametrize("name", DTYPES)
def test_a_stream_may_be_changed_in_part(device, name):
    text = f"""
    @kernel
    def f(z: InOut[{name}[h, w]], out: Out[{name}[h, w]]):
        for i, j in grid(h, w):
            if j % 2:
                z[i, j].imag = i
            out[i, j].real = z[i, j].imag
    """
    z = np.resize(Z, (3, 5)).astype(DTYPES[name])
    expected = z.copy()
    expected.imag[:, 1::2] = np.arange(3)[:, None]
    np.testing.assert_array_equal(build(text).f(z), expected.imag)
    np.testing.assert_array_equal(z, expected)


def test_an_elementwise_kernel_moves_16_bytes_a_lane():
    wgsl = function("a * b", "c64", "c64", "c64").wgsl()
    assert wgsl.count("array<vec4<f32>>") == 3


@pytest.mark.spread
def test_prints_and_bad_indices_read_as_the_source_does(device, capsys):
    text = """
    @kernel
    def f(x: c64[h, w], out: Out[c64[1]]):
        for i in grid(1):
            print("z", x[0, 0], i, c128(x[0, 1]))
            out[0] = x[0, w]
    """
    with pytest.raises(lw.BoundsError, match=r"index 3 .* axis 1 of `x` with shape \(2, 3\)"):
        build(text).f(Z[:6].reshape(2, 3))
    assert capsys.readouterr().out == f"z {Z[0]!s} 0 {np.complex128(Z[1])!s}\n"


def test_a_new_scalar_reaches_a_repeated_call(adapter):
    text = "@kernel\ndef f(a: c64, out: Out[c64[n]]):\n    for i in grid(n):\n        out[i] = a"
    out = lw.empty(3, "c64")
    for a in (1j, 2j, complex(0.0, 0.0), complex(0.0, -0.0), 3, np.complex64(4j), 5.0):
        assert_same_parts(build(text).f(a, out).numpy(), np.full(3, a, "c8"))
    assert build(text).f(lw.to_device(np.array(6j, "c8")), out).numpy()[0] == 6j


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("z < 1", "`<` does not work on complex numbers"),
        ("z // 2", "`//` does not work on complex numbers"),
        ("floor(z)", "`floor` does not work on complex numbers"),
        ("bitcast(z, u64)", "`bitcast` does not work on complex numbers"),
        ("ldexp(z, 1)", "must be real, not c64"),
        ("f32(z)", "c64 cannot become f32"),
        ("z", "is f32, which cannot hold c64"),
        ("k * 1j", "would give a c128"),
        ("complex(z, 1)", "takes two real numbers"),
        ("z * 1e50j", "does not fit"),
    ],
)
def test_what_makes_no_sense_is_refused(expression, message):
    assert message in str(refusal(f"def f(z: c64, k: i32) -> f32:\n    return {expression}"))


def test_old_programs_may_use_the_new_names():
    text = """
    def conj(complex: f32) -> f32:
        return -complex

    @kernel
    def f(x: f32[c64], out: Out[f32[c64]]):
        for c128 in grid(c64):
            out[c128] = conj(x[c128])
    """
    with REFERENCE:
        assert build(text).f([1, 2]).tolist() == [-1, -2]


@pytest.mark.spread
@pytest.mark.parametrize("optimize", [True, False])
def test_lanes_can_exchange_them(device, optimize):
    if not device.target.subgroups:
        pytest.skip("it has no subgroups")
    text = """
    @kernel(workgroup=4)
    def f(x: c64[n], out: Out[c64[3]]):
        first = shared(c64, 1)
        for _ in groups(1):
            z = x[local_id()]
            total, other = subgroup_sum(z), subgroup_shuffle(z, 2)
            if local_id() == 1:
                first[0] = z
            known = uniform(first[0])
            if local_id() == 0:
                out[0], out[1], out[2] = total, other, known
    """
    got = build(text, optimize=optimize).f(Z)
    np.testing.assert_array_equal(got, [Z[:4].sum(), Z[2], Z[1]])
