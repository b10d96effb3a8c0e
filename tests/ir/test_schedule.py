"""Host code that launches loops: its text, its builder, and the fast way of running it."""

from itertools import product

import numpy as np
import pytest

import lanewise as lw
from lanewise import ir
from lanewise.ir.interpreter.host_code import HostCode
from lanewise.ir.ops import OPS, apply
from lanewise.ir.types import SCALARS
from lanewise.testing import edge_values

TEXT = """lanewise-ir 1

kernel f(steps: int, out: Out[i32[n]]):
  arg $k: i32
  arg $few = n - k

  host:
    for %k in range(0, $steps, 1):
      bind $k, %k
      launch 1

  for %i in grid(few) with label=1:
    %0: i32 = load out[%i]
    %1: i32 = add %0, $few
    store out[%i], %1

  for %i in grid(1):
    %0: i32 = load out[0]
    %1: i32 = mul %0, 10
    store out[0], %1
"""


def test_formulas_follow_binds_and_a_loop_with_no_label_follows_the_one_before(runtime):
    assert str(ir.parse(TEXT)) == TEXT
    assert lw.compile(TEXT).f(2, n=3).tolist() == [320, 5, 3]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("launch 1", "launch 2", "no loop has the label 2"),
        ("launch 1", "launch 0", "no loop has the label 0"),
        ("launch 1", "launch", "takes a loop's label"),
        ("      launch 1\n", "", "nothing launches this loop"),
        ("      launch 1", "    launch 1", "read before the host has bound it"),
        ("      launch 1", "      launch 1\n      print $few", "only a loop can read it"),
        ("  arg $few", "  scratch s: i32[k]\n  arg $few", "only a loop can read it"),
        ("bind $k, %k", "bind $k, %k\n      bind $steps, %k", "has a value already"),
        ("store out[0], %1", "launch 1", "belongs in the `host` block"),
        (" with label=1", "", "no loop has the label 1"),
    ],
)
def test_unsound_schedules_are_refused(old, new, message):
    with pytest.raises(lw.CompileError, match=message):
        lw.compile(TEXT.replace(old, new))


def test_the_builder_nests_loops_in_the_hosts_blocks(runtime):
    b = ir.KernelBuilder("f")
    steps, out = b.scalar("steps", ir.I32), b.output("out", ir.I32, "n")
    size = b.variable("size", ir.constant(ir.I32, 1))
    with b.for_range(0, steps) as step:
        with b.when(b.op("ne", step, 1)), b.grid(b.get(size)) as (i,):
            b.store(out, [i], b.op("add", b.load(out, i), b.op("add", step, b.get(size))))
        b.set(size, b.op("mul", b.get(size), 2))
    assert lw.compile(b.finish()).f(3, n=5).tolist() == [7, 6, 6, 6, 0]
    with pytest.raises(lw.CompileError, match="belongs to the host"), b.grid(1):
        b.set(size, 0)


_BINARY = "add sub mul div floordiv mod cdiv min max shl shr and or xor eq ne lt le gt ge pow rotl"


@pytest.mark.parametrize("name", ["bool", "u8", "i32", "u32", "i64", "u64", "f16", "f32", "f64"])
def test_python_gives_the_bits_that_numpy_does(name):
    type_, b = SCALARS[name], ir.KernelBuilder("f")
    x, y = b.scalar("x", type_), b.scalar("y", type_)
    made = [b.op(op, x, y) for op in _BINARY.split() if type_.kind in OPS[op].kinds]
    made += [b.op("not", x)] if type_.kind != "f" else []
    casts = (b.cast(x, SCALARS[to]) for to in ("bool", "i8", "u32", "i64", "f16", "f32", "f64"))
    made += [cast for cast in casts if cast is not x]
    for value in made:
        b.emit("print", [value], attr=ir.nodes.Site(b.span, types=(value.type,), pieces=("", "")))
    with b.loop():
        with b.grid(1):
            pass
        b.emit("break")
    code, edges = HostCode(b.finish()), np.array(list(edge_values(name)), type_.dtype)
    pairs = np.array(list(product(edges, repeat=2)), type_.dtype)
    with np.errstate(all="ignore"):
        columns = [apply(OPS[v.op], list(pairs.T.copy())[: len(v.args)], v.type) for v in made]
    for row, (first, second) in enumerate(pairs.tolist()):
        lines = []
        code.run({"x": first, "y": second}, {1: lambda: None}, lines.append)
        assert lines == [str(column[row]) for column in columns], (first, second)
