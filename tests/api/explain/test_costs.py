"""The cost beside a line is what its WGSL has, and its notes say why."""

import re
from pathlib import Path

import pytest

import lanewise as lw
from lanewise.explain.views import Analysis

EXAMPLES = Path(__file__).parents[3] / "examples"
OPERATOR = re.compile(r" (?:[-+*/%&|^<>]|<<|>>|[<>=!]=|[-+*&|^]=) |(?<=[ (])[~!-](?=[a-z(])")
BUILT_INS = ("select", "min", "max", "abs", "reverseBits", "countLeadingZeros")


def counted_in(wgsl, name):
    """The operators of a WGSL function and of all that it calls, from its text."""
    body = re.search(rf"^fn {name}\(.*?\{{$(.*?)^\}}", wgsl, re.M | re.S)[1]
    calls = re.findall(r"\b(\w+)\(", body)
    own = len(OPERATOR.findall(body)) + sum(call in BUILT_INS for call in calls)
    return own + sum(counted_in(wgsl, call) for call in calls if f"fn {call}(" in wgsl)


def analysed(member):
    found = Analysis(member._shown({}), None)
    own = [
        (source, line) for source, line in found.costs if not source.name.startswith(("<g", "p"))
    ]
    costs = {source.lines[line - 1].strip(): found.costs[source, line] for source, line in own}
    notes = {s.lines[line - 1].strip(): " ".join(x) for (s, line), x in found.notes.items()}
    return costs, notes


def test_a_line_pays_once_for_each_call():
    butterflies = lw.load(EXAMPLES / "ntt.lw").butterflies
    costs, wgsl = analysed(butterflies)[0], butterflies.wgsl()
    has = counted_in(wgsl, "u64_mulmod")
    # The text has one `select` or `|` where the cost has one for each half of a vector.
    assert has <= costs["return mulmod(a, b, P)"].operations <= 1.1 * has
    assert costs["total, carry = add_carry(a, b)"].operations == pytest.approx(
        counted_in(wgsl, "u64_add") + counted_in(wgsl, "u64_carry"), abs=3
    )
    assert costs["at = 2 * half * block + k"].operations == 3


def test_scalar_code_costs_exactly_its_operators():
    text = """
def stir(a: u32) -> u32:
    return (a ^ (a >> 7)) * 77 + mulhi(a, a)

@kernel
def f(x: u32[n], out: Out[u32[n]]):
    for i in grid(n):
        if x[i] == 0:
            continue
        out[i] = stir(x[i]) ^ stir(x[i] + 1)
"""
    f = lw.compile(text).f
    costs, stir = analysed(f)[0], counted_in(f.wgsl(), "stir")
    assert costs["def stir(a: u32) -> u32:"].operations == stir > 10
    line = costs["out[i] = stir(x[i]) ^ stir(x[i] + 1)"]
    assert line.calls == {("stir", stir): 2} and 2 * stir + 2 <= line.operations <= 2 * stir + 5
    assert costs["for i in grid(n):"].operations < 10


@pytest.mark.parametrize(
    ("line", "says", "unless"),
    [
        ("f[i] = exp(f[i])", "`fast_math=True`", {"fast_math": True}),
        ("w[i] = w[i] * w[i]", "made of 32-bit ones", {"int64": "native"}),
        ("f[i] = f[w[i]]", "depends on the contents of `w`", {"bounds": "unchecked"}),
        ("w[i] = 1000 // w[i]", "64-bit division is long", None),
        ("b[i // 2] = 1", "takes two atomics", None),
        ("d[i] = d[i] * d[i]", "done in software", None),
    ],
)
def test_notes_name_the_cause(line, says, unless):
    arrays = "f: InOut[f32[n]], w: InOut[u64[n]], b: InOut[u8[n]], d: InOut[f64[n]]"
    text = f"@kernel\ndef k({arrays}):\n    for i in grid(n):\n        {line}\n        f[i] += 1"
    notes = analysed(lw.compile(text).k)[1]
    assert says in notes[line] and says not in notes.get("f[i] += 1", "")
    if unless:
        assert says not in analysed(lw.compile(text, **unless).k)[1].get(line, "")


def test_a_lanes_work_is_shared_among_its_indices():
    text = "@kernel\ndef f(x: u8[m, n], out: Out[u8[m, n]]):\n    for i, j in grid(m, n):\n"
    f = lw.compile(text + "        out[i, j] = x[i, j] ^ 5").f
    line = analysed(f)[0]["out[i, j] = x[i, j] ^ 5"]
    assert not line.calls and 1 <= line.operations <= 6 and "out_store" not in f.wgsl()
    costs, _ = analysed(lw.compile("def inc(v: u32) -> u32:\n    return v + 1").inc)
    assert [cost.operations for cost in costs.values()] == [1, 1]
