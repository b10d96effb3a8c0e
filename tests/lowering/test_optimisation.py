"""What the passes leave behind, counted."""

import re
from pathlib import Path

import pytest

import lanewise as lw
from lanewise.ir.nodes import Access
from lanewise.lowering.constant_operands import reciprocal
from lanewise.lowering.flatten import MAX_DEPTH
from support.programs import build, function, instructions_after

EXAMPLES = Path(__file__).parents[2] / "examples"


def checks_left(compiled):
    accesses = (inst.attr for inst in instructions_after("prove", compiled))
    return sum(len(access.checked) for access in accesses if isinstance(access, Access))


@pytest.mark.parametrize(
    "body",
    [
        "out[i] = x[i] + x[n - 1] + x[-1]",
        "out[i] = edges[i + 1] - edges[i] + edges[n]",
        "out[i] = x[i - 1] if i > 0 else 0",
        "out[i] = int(i == 0 or x[i - 1] > 0)",
        "if i + 1 < n and i >= 2:\n      out[i] = x[i + 1] + x[i - 2]",
        "if i + 1 >= n:\n      continue\n    out[i] = x[i + 1]",
        "for j in range(i, n):\n      out[i] += x[j]",
        "for j in range(n - 1, -1, -1):\n      out[i] += x[j]",
        "out[i] = x[clamp(x[i], 0, n - 1)] + x[x[i] % n] + x[i // 2]",
        "out[i] = table[x[i] & 255] + table[u8(x[i])]",
        "j = x[i]\n    if 0 <= j < n:\n      out[i] = x[j]",
    ],
)
def test_the_dimensions_prove_these_indices(body):
    head = "@kernel\ndef f(x: i32[n], edges: i32[n + 1], table: i32[256], out: Out[i32[n]]):"
    f = build(f"{head}\n  for i in grid(n):\n    {body}").f
    assert checks_left(f) == 0
    assert "status" not in f.wgsl()


def test_only_the_data_dependent_index_is_checked():
    assert checks_left(lw.load(EXAMPLES / "daily_sums.lw").daily) == 1
    assert checks_left(lw.load(EXAMPLES / "blur.lw").blur) == 0


@pytest.mark.parametrize("name", ["bool", "u8", "i16", "f16", "u32", "f32", "u64", "i64"])
def test_element_wise_kernels_move_16_bytes_a_lane(name):
    source = f"@kernel\ndef f(x: {name}[h, w], y: InOut[{name}[h, w]]):\n  for r, c in grid(h, w):\n    y[r, c] *= x[r, c]"
    for compiled in (function("a * b", name, name, name), build(source).f):
        memory = [i for i in instructions_after("clean", compiled) if isinstance(i.attr, Access)]
        assert sorted(inst.op for inst in memory) == ["load", "load", "store"]
        assert all(inst.attr.buffer.element.size == 4 for inst in memory)


def test_a_lane_that_owns_a_word_stores_without_atomics():
    assert "atomic" not in lw.load(EXAMPLES / "blur.lw").blur.wgsl()


@pytest.mark.parametrize(
    "expression", ["a // 86_400_000_000_000", "a % 7", "cdiv(a, 10)", "trunc_rem(a, 3)"]
)
@pytest.mark.parametrize("name", ["u64", "i64"])
def test_division_by_a_constant_only_multiplies(expression, name):
    ops = {inst.op for inst in instructions_after("clean", function(expression, name, name))}
    assert "mul" in ops and not ops & {"raw_div", "raw_floordiv", "raw_mod", "raw_cast"}


def test_a_reciprocal_is_exact_at_the_worst_numerators():
    found = 0
    for divisor in (*range(3, 2000), 10**18, 2**63 - 1):
        for bits in (63, 64):
            if divisor.bit_count() > 1 and (magic := reciprocal(divisor, bits)):
                found += 1
                last = (2**bits - 1) // divisor * divisor
                for n in (last - 1, last, 2**bits - 1):
                    assert n * magic[0] >> 64 + magic[1] == n // divisor
            else:
                assert bits == 64 or divisor.bit_count() == 1
    assert found > 3000


def test_repeated_and_unused_work_is_dropped():
    source = "def f(a: u32, b: u32) -> u32:\n  unused = a // b\n  for i in range(b):\n    unused += i\n  return (a * b) ^ (a * b + 1) + 2 * 3"
    ops = [inst.op for inst in instructions_after("prune", build(source).f)]
    assert ops.count("mul") == 1 and not {"floordiv", "for", "set"} & set(ops)


def test_long_chains_of_exits_are_flattened():
    guards = "".join(f"  if a == {k}:\n    return {k * k}\n" for k in range(100))
    wgsl = build(f"def f(a: int) -> int:\n{guards}  return -1").f.wgsl()
    assert wgsl.count("return ") == 1
    chain = "".join(f"  elif a == {k}:\n    a = {k * k}\n" for k in range(100))
    wgsl = build(f"def f(a: int) -> int:\n  if a < 0:\n    a = 1\n{chain}  return a").f.wgsl()
    assert max(len(re.findall("else if", part)) for part in re.split(r"\n    if", wgsl)) < MAX_DEPTH
