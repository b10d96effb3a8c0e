"""`assert_parity` passes sound kernels, and finds and explains planted bugs."""

import re
import subprocess
import sys
from textwrap import dedent

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import find, given
from hypothesis import strategies as st

import lanewise as lw
from lanewise import testing
from lanewise.cli.commands import commands
from lanewise.runtime.reference import ReferenceDevice
from lanewise.testing import assert_parity, between
from support.programs import build, function

KERNELS = """
T = TypeVar("T", u32, f32)

@kernel
def axpy(a: T, x: T[n], y: InOut[T[n]]):
    for i in grid(n):
        y[i] += a * x[i]

@kernel
def gather(x: i64[n], at: i32[m], out: Out[i64[m]]):
    for i in grid(m):
        out[i] = x[at[i]]

@kernel
def steps(x: i16[n + 1], out: Out[i16[n]]):
    for i in grid(n):
        out[i] = x[i + 1] - x[i]

@kernel
def counts(x: u8[n], found: Out[u32[bins]]):
    for i in grid(n):
        if x[i] < bins:
            atomic_add(found[x[i]], 1)

@kernel
def product(a: f32[m, k], b: f32[k, n], out: Out[f32[m, n]]):
    for i, j in grid(m, n):
        for p in range(k):
            out[i, j] += a[i, p] * b[p, j]

@kernel(workgroup=64)
def short_sum(x: u32[n], out: Out[u32[1]]):
    for g in groups(max(n // 64, 1)):
        i = g * 64 + local_id()
        atomic_add(out[0], x[i] if i < n else 0)

@kernel
def racy(x: u32[n], out: Out[u32[1]]):
    for i in grid(n):
        out[0] += x[i]

def repeat(x: u32, times: u32) -> u32:
    for _ in range(times):
        x += 3
    return x

def parts(v: vec2[i32], pair: tuple[u8, bool], by: Const[int] = 2) -> tuple[i32, bool]:
    return v.x * by + v.y, pair[1] and pair[0] > 3
"""


def failure(*args, **keywords):
    with pytest.raises(AssertionError) as caught:
        assert_parity(*args, **keywords)
    return str(caught.value)


def reproduced(message):
    names = {"print": lambda *results: names.update(results=results)}
    exec(dedent(message.partition("To reproduce it:\n")[2]), names)
    return names["arguments"], names["results"]


def test_sound_kernels_pass():
    m, quick = build(KERNELS), {"examples": 15}
    assert assert_parity(function("a * b + 1", "u64", "u64", "u64"), lambda a, b: a * b + 1) > 150
    assert_parity(function("a // b", "i64", "i64", "i64"), np.floor_divide, **quick)
    assert_parity(m.axpy, lambda a, x, y: np.add(y, a * x, out=y), **quick)
    assert_parity(m.steps, np.diff, **quick)
    assert_parity(m.counts, lambda x, bins: np.bincount(x, minlength=bins)[:bins], **quick)
    assert_parity(m.gather, lambda x, at: x[at], given={"at": lambda n: range(n)}, **quick)
    assert_parity(m.repeat, lambda x, times: x + times * 3, **quick)
    assert_parity(m.parts, lambda v, p: (v[:, 0] * 2 + v[:, 1], p[1] & (p[0] > 3)), **quick)


def test_it_runs_against_the_interpreter_on_every_adapter():
    f = function("a * a // b + u64(f32(a) * 0.3 - 1.7 * f32(b))", "u64", "u64", "u64")
    before = [device.stats().dispatches for device in lw.devices()]
    count = assert_parity(f, devices="all", int64="both", examples=10)
    for device, earlier in zip(lw.devices()[:-1], before, strict=False):
        assert device.stats().dispatches - earlier >= count * (1 + device.target.int64)


def test_rounding_and_cancellation_are_not_bugs():
    sizes = dict.fromkeys("mkn", range(12))
    finite = dict.fromkeys("ab", between(-1e6, 1e6))
    assert_parity(
        build(KERNELS).product, lambda a, b: a.astype("f8") @ b, given=sizes | finite, examples=15
    )
    assert_parity(function("(a + b) - a", "f32", "f32", "f32"), examples=15)


@pytest.mark.parametrize(
    ("type_", "value"),
    [
        *[("u64", 2**k + step) for k in (31, 32, 63) for step in (-1, 0, 1)],
        *[("i64", value) for value in (-(2**63), -(2**31) - 1, -1, 2**63 - 1)],
        ("u8", 255),
        ("f32", "inf"),
        ("f16", "-inf"),
    ],
)
def test_it_finds_a_bug_on_a_single_value(type_, value, reference):
    f = function(f"b if a == {value} else a", type_, type_, type_)
    arguments, _ = reproduced(failure(f, lambda a, b: a, examples=1))
    assert arguments["a"].tolist() == [float(value) if "f" in type_ else value]
    assert arguments["b"].tolist() == [0]


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("out[i] = x[i] + u64(k == 2**32)", lambda x, y, k: k == 2**32),
        (
            "out[i] = x[i] + u64(k == 2**63 and x[i] == 2**31)",
            lambda x, y, k: (k, *x) == (2**63, 2**31),
        ),
        ("out[i] = x[i] + u64(x[i] == 2**63 and y[i] == 2**64 - 1)", lambda x, y, k: len(x) == 1),
        ("out[i] = x[i] + u64(x[i] == y[i] and x[i] > 2**40)", lambda x, y, k: x == y),
        ("out[i] = x[i] + u64(n == 257)", lambda x, y, k: len(x) == 257 and not x.any()),
    ],
)
def test_it_finds_bugs_on_scalars_pairs_and_sizes(body, found, reference):
    f = build(
        f"@kernel\ndef f(x: u64[n], y: u64[n], k: u64, out: Out[u64[n]]):\n  for i in grid(n):\n    {body}"
    ).f
    assert found(**reproduced(failure(f, lambda x, y, k: x, examples=1))[0])


def test_float_bugs_are_found_within_a_budget(reference):
    nan_lost = function("a if a > b else b", "f32", "f32", "f32")
    assert np.isnan(reproduced(failure(nan_lost, np.maximum))[0]["a"]).all()
    assert "inf (0x7f800000)" in failure(
        function("sqrt(a * a + b * b)", "f32", "f32", "f32"),
        np.hypot,
        given=dict.fromkeys("ab", between(1, 1e30)),
    )
    off, narrow = function("a * 1.00001", "f32", "f32"), {"a": between(-9, 9)}
    assert "differ" in failure(off, lambda a: a) and "differ" in failure(
        off, lambda a: a, given=narrow, ulps=50
    )
    assert_parity(off, lambda a: a, given=narrow, rtol=2e-5)
    assert_parity(off, lambda a: a, given=narrow, ulps=200)


@pytest.mark.parametrize("name", ["f16", "f32", "f64"])
def test_plain_arithmetic_is_held_to_the_bit(name, reference):
    f = function("(a + b) + c", name, name, name, name)
    tame = {"given": dict.fromkeys("abc", between(1, 100)), "examples": 5}
    assert_parity(f, lambda a, b, c: a + b + c, **tame)
    assert "allow it with `ulps`" in failure(f, lambda a, b, c: a + (b + c), **tame)
    assert_parity(f, lambda a, b, c: a + (b + c), ulps=2, **tame)
    assert "-0.0" in failure(function("a + 0.0", name, name), lambda a: a, examples=1)


class OneBitOff(ReferenceDevice):
    def launch(self, program, values, storage, zeroed):
        super().launch(program, values, storage, zeroed)
        results = storage[zeroed[-1]].view("f4")
        results.view("u4")[np.isfinite(results) & (results != 0)] ^= 1


def test_only_what_is_approximate_may_be_off_on_a_device():
    tame = {"given": dict.fromkeys("ab", between(1, 9)), "devices": [OneBitOff()], "examples": 3}
    assert_parity(function("exp(a) * b", "f32", "f32", "f32"), **tame)
    assert_parity(function("a * b + a", "f32", "f32", "f32", fast_math=True), **tame)
    failure(function("exp(a), a * b + a", "tuple[f32, f32]", "f32", "f32"), **tame)
    # Your function may sum in its own order, but the device may not.
    message = failure(build(KERNELS).product, lambda a, b: a @ b, **tame)
    assert "the fault is in Lanewise or the driver" in message


def test_sums_and_zeros_that_numpy_leaves_open(reference):
    given = dict.fromkeys("ab", between(-9, 9)) | dict.fromkeys("mkn", range(40))
    assert_parity(build(KERNELS).product, lambda a, b: a @ b, given=given, examples=5)
    relu = function("max(a, 0.0)", "f32", "f32")
    assert_parity(relu, lambda a: np.where(a < 0, 0, a), examples=5)


def test_the_whole_message(reference):
    f = function("a + u64(a == 2**32)", "u64", "u64")
    assert failure(f, lambda a: a) == dedent("""\
        `f` fails on reference.
        result[0] is the first of 1 that differ:
          the device      4294967297 (0x0000000100000001)
          your function   4294967296 (0x0000000100000000)
          the interpreter 4294967297 (0x0000000100000001)
        The interpreter agrees with the device, so the kernel and your function differ.
        To reproduce it:

            import lanewise as lw, numpy as np
            f = lw.compile('def f(a: u64) -> u64:\\n    return a + u64(a == 2**32)\\n').f
            arguments = {
                'a': np.array([4294967296], np.uint64),
            }
            with lw.device('reference'):
                print(f(**arguments))""")


class Faulty(ReferenceDevice):
    def launch(self, program, values, storage, zeroed):
        super().launch(program, values, storage, zeroed)
        storage["<out>"][storage["<out>"] == 0x80] = 0x81


def test_it_says_whose_bug_it_is(adapter):
    f, m = function("a", "u32", "u32"), build(KERNELS)
    assert "agrees with your function. Unless" in failure(f, lambda a: a, devices=[Faulty()])
    assert "129 (0x00000081)\n  the interpreter 128" in failure(f, devices=Faulty())
    assert re.search(
        r"(?s)The kernel is at fault:.*race on `out\[0\]`",
        failure(m.racy, lambda x: x.sum(dtype="u4")),
    )
    message = failure(m.short_sum, lambda x: x.sum(dtype="u4"))
    assert f"fails on {adapter}" in message and len(reproduced(message)[0]["x"]) == 65
    message = failure(m.gather, lambda x, at: x[at])
    assert "the device raised BoundsError" in message and "your function returned" in message


def test_constraints(reference):
    seen, m = [], build(KERNELS)

    def record(x, at):
        seen.append((x, at))
        return x[at]

    ascending = st.lists(st.integers(0, 50), min_size=3, max_size=6).map(sorted)
    given = {"x": ascending, "at": lambda n: st.integers(0, n - 1), "m": range(2, 5)}
    assert_parity(m.gather, record, given=given, where=lambda x: x[-1] > 0, examples=20)
    assert all(2 <= len(at) <= 4 and list(x) == sorted(x) and x[-1] for x, at in seen)
    assert len({x.tobytes() for x, _ in seen}) > 10
    arguments, _ = reproduced(failure(m.gather, lambda x, at: np.minimum(x[at], 40), given=given))
    assert len(arguments["x"]) >= 3 and arguments["x"].tolist() == sorted(arguments["x"])
    assert_parity(
        m.axpy,
        lambda a, x, y: y + 2 * x,
        given={"a": 2, "T": "u32", "x": np.arange(3, dtype="u4")},
        examples=5,
    )
    assert "compared on no input" in failure(m.gather, given={"at": -1, "m": 1}, examples=5)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"given": {"xs": 1}}, "no input `xs` to constrain; it has x, at, n, m"),
        ({"given": {"x": lambda at: 1}}, "not drawn before it"),
        ({"given": {"at": 2**40}}, "holds -2147483648 to"),
        ({"where": lambda q: True}, "`where` asks for `q`"),
        ({"reference_fn": lambda x: x}, r"must take \(x, at\)"),
        ({"reference_fn": lambda x, at: (x, x)}, "must return out"),
        ({"devices": []}, "empty"),
        ({"int64": "wide"}, "int64 must be"),
    ],
)
def test_a_mistake_in_the_test_is_named(arguments, text, reference):
    with pytest.raises(lw.ArgumentError, match=text):
        assert_parity(build(KERNELS).gather, **arguments)


@given(testing.arguments(build(KERNELS).product), testing.arrays("bf16", (2, 3), between(0.3, 2)))
def test_the_strategies_are_consistent(arguments, halves):
    assert arguments["a"].shape[1] == arguments["b"].shape[0]
    assert halves.shape == (2, 3) and (halves.astype("f4") >= 0.3).all() and (halves <= 2).all()


def test_the_strategies_reach_the_edges():
    assert find(testing.values("u64"), lambda x: x == 2**63 + 1).dtype == "u8"
    assert find(testing.sizes(workgroup=100), lambda n: 90 < n < 100) == 99
    assert np.isnan(testing.edge_values(np.float32)).any()


def test_the_fixture_runs_once_on_each_device(tmp_path):
    test = (
        "import lanewise as lw\ndef test(lanewise_device):\n  assert lw.device() is lanewise_device"
    )
    (tmp_path / "test_it.py").write_text(test)
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True
    )
    assert f"{len(lw.devices())} passed" in result.stdout


def test_the_command(tmp_path, monkeypatch):
    path = tmp_path / "kernels.lw"
    path.write_text(KERNELS)

    def run(*words):
        return CliRunner().invoke(commands, ["test", str(path), "--examples", "5", *words])

    assert re.fullmatch(r"ok    gather: \d+ inputs\n", run("gather").stdout)
    assert run("parts", "by=3").exit_code == 0
    path.write_text("def f(a: u32) -> u32:\n  return a\ndef g(a: u8) -> u8:\n  return a & 1")
    monkeypatch.setattr(lw.runtime.registry, "_named", lambda name: Faulty())
    result = run("--device", "faulty")
    assert result.exit_code == 1 and "FAIL  f:" in result.stdout and "ok    g:" in result.stdout
    assert f"lw.load({str(path)!r}).f" in result.stdout
