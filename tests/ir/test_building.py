"""Kernels and functions that are built in Python."""

import numpy as np
import pytest

import lanewise as lw
from lanewise import ir


def test_every_public_name_exists():
    assert {"Module", "Kernel", "parse", "verify", "Builder", "Rewriter"} <= set(ir.__all__)
    assert all(getattr(ir, name) is not None for name in ir.__all__)


def test_what_is_built_outside_the_loops_runs_on_the_host(device):
    b = ir.KernelBuilder("ramp")
    count, pair = b.scalar("count", ir.I32), b.scalar("pair", ir.Vector(ir.F32, 2), (1, 0.5))
    out = b.output("out", ir.F32, "2 * count")
    step = b.op("mul", b.extract(pair, 0), b.extract(pair, 1))
    total = b.op("add", count, count)
    steps = b.scratch("steps", ir.F32, total)
    with b.grid(total) as (i,):
        b.store(steps, [i], b.op("mul", b.cast(i, ir.F32), step))
    with b.grid("2 * count") as (i,):
        b.store(out, [i], b.op("sub", 10, b.load(steps, i)))
    kernel = b.finish()
    assert "host:" in str(kernel)
    assert lw.compile(kernel).ramp(2).tolist() == [10, 9.5, 9, 8.5]


def test_functions_tables_groups_and_branches(device):
    f = ir.FunctionBuilder("weight", doc="Looks it up.")
    table = f.table("weights", ir.U64, np.array([[1, 2**40], [3, 2**63]], "u8"))
    key = f.scalar("key", ir.U8)
    weight = f.finish(f.load(table, f.op("shr", key, 1), f.op("and", key, 1)))

    b = ir.KernelBuilder("totals")
    keys, out = b.input("keys", ir.U8, "n", 4), b.output("out", ir.U64, "n")
    total, odd = b.shared("total", ir.U64, 1), b.inout("odd", ir.I32, 2)
    with b.groups("n", workgroup=4) as (row,):
        lane = b.op("lane")
        key = b.load(keys, row, lane)
        b.atomic("atomic_add", total, [0], b.call(weight, key))
        with b.region() as even:
            b.atomic("atomic_add", odd, [0], 1)
        with b.region() as otherwise:
            b.atomic("atomic_add", odd, [1], 1)
        b.branch(b.op("eq", b.op("mod", key, 2), 0), even, otherwise)
        b.barrier()
        with b.when(b.op("eq", lane, 0)):
            b.store(out, [row], b.load(total, 0))
    m, counts = lw.compile(ir.Module([weight, b.finish()])), np.zeros(2, "i4")
    assert m.totals([[0, 1, 2, 3], [0, 0, 0, 2]], odd=counts).tolist() == [4 + 2**40 + 2**63, 6]
    assert counts.tolist() == [6, 2] and m.weight([2]).tolist() == [3]
    with pytest.raises(lw.BoundsError, match=r"(?s)`weights`.*load weights\["):
        m.weight(4)


def test_a_number_will_do_as_any_operand(capsys):
    b = ir.KernelBuilder("f")
    count, out = b.scalar("count", ir.U64), b.output("out", ir.I32, 1)
    with b.groups(1, workgroup=np.int64(1)) as (i,):
        total = b.variable("total", 10)
        with b.for_range(0, count), b.when(True):
            b.set(total, b.op("add", b.get(total), b.extract(b.construct([i, 2]), 1)))
        b.store(out, i, b.get(total))
        b.print("total ", b.get(total), " of ", count, ", ", 0.5)
    assert lw.compile(b.finish()).f(3).tolist() == [16]
    assert capsys.readouterr().out == "total 16 of 3, 0.5\n"


def test_a_variable_of_the_host_is_not_read_as_zero_in_a_loop():
    b = ir.KernelBuilder("f")
    out, seven = b.output("out", ir.I32, 1), b.variable("seven", 7)
    with b.grid(1) as (i,):
        b.store(out, [i], b.get(seven))
    assert lw.compile(b.finish()).f()[0] == 7


def test_a_module_has_one_member_of_each_name():
    with pytest.raises(lw.CompileError, match="`f` is defined twice"):
        ir.verify(ir.Module([ir.FunctionBuilder("f").finish() for _ in range(2)]))


def outside(b, x, i):
    with b.when(b.op("lt", i, 3)):
        inner = b.load(x, i)
    b.op("neg", inner)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b, x, i: b.op("ad", i, i), "`ad` is no op"),
        (lambda b, x, i: b.op("add", b.load(x, i), i), r"it takes \(f32, f32\)"),
        (lambda b, x, i: b.op("add", i, 0.5), "0.5 does not fit in i32"),
        (lambda b, x, i: b.op("add", i), "wrong number of operands"),
        (lambda b, x, i: b.op("add", x, 1), "not a Buffer"),
        (lambda b, x, i: b.op("load", i), "wrong kind of attribute"),
        (lambda b, x, i: b.load(x, i, i), "wrong number of operands"),
        (lambda b, x, i: b.store(x, [i], 1), "read-only"),
        (lambda b, x, i: b.extract(i, 0), "a vector or tuple"),
        (lambda b, x, i: b.barrier(), "`barrier` needs a group"),
        (lambda b, x, i: ir.verify(b), "holds the IR's kernels and functions"),
        (lambda b, x, i: b.size("m"), "`m` is neither"),
        (lambda b, x, i: b.size("n +"), "unexpected end"),
        (lambda b, x, i: b.grid(3).__enter__(), "cannot stand inside"),
        (lambda b, x, i: b.input("x", ir.U8, 1), "two parameters are named `x`"),
        (lambda b, x, i: b.input("a-b", ir.U8, 1), "cannot use 'a-b'"),
        (lambda b, x, i: b.input("y", "f32", 1), "needs a type such as"),
        (lambda b, x, i: b.scalar("n", ir.I32), "a dimension already"),
        (lambda b, x, i: b.bitcast(i, ir.U8), "changes the width"),
        (lambda b, x, i: b.cast(i, lw.u32), "needs a type such as"),
        (lambda b, x, i: b.shared("s", "u32", 1), "needs a type such as"),
        (lambda b, x, i: b.construct([i] * 7, ir.Vector(ir.I32, 7)), "needs a type such as"),
        (lambda b, x, i: b.branch(ir.constant(ir.U32, 2), [b.load(x, i)]), r"takes \(bool\)"),
        (lambda b, x, i: b.load(i, 0), "only an array"),
        (lambda b, x, i: b.call(abs, i), "takes an `ir.Function`"),
        (outside, "not defined here"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(lw.LanewiseError, match=message):
        b = ir.KernelBuilder("f")
        x = b.input("x", ir.F32, "n")
        with b.grid("n") as (i,):
            mistake(b, x, i)
        b.finish()
