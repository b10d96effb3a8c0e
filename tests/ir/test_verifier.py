"""The verifier holds every op to its row."""

from dataclasses import replace
from functools import cache

import pytest

from lanewise import CompileError
from lanewise.base.source import NOWHERE
from lanewise.ir import ops
from lanewise.ir.callgraph import callees_first
from lanewise.ir.nodes import Access, Function, Inst, Kernel, Loop, constant, parameter, walk
from lanewise.ir.target import FMA_GUARD, REFERENCE, Options
from lanewise.ir.types import BOOL, F32, I32, U32, U64, VOID, Tuple, Vector
from lanewise.ir.verifier import check_instruction, verify
from lanewise.lowering import passes
from support.programs import build

STRANGE = Tuple((BOOL, Vector(BOOL, 3)))
STATEMENTS = """
def cube(x: f32) -> f32:
    return x * x * x

@kernel(workgroup=4)
def f(x: i32[4 * n], y: InOut[f32[4 * n]], z: InOut[u32[h, w]], wide: u64[n], k: int, rows: Out[i32[4 * n]]):
    scale = f32(k) * 2.0
    tile = shared(u32, 4)
    for g in groups(n):
        t = local_id()
        own = local(i32, 4)
        own[x[t]] = x[4 * t] + x[4 * t + 1] + x[4 * t + 2] + x[4 * t + 3]
        for j in unroll(range(4)):
            y[4 * g + j] = scale
        for j in unroll(range(4)):
            rows[4 * g + j] = k
        y[t] = y[t + 1] * scale - f32(f16(y[0]))
        barrier()
        u, a, b = uniform(tile[0]), y[1], y[2]
        while u > 3:
            u -= add_carry(u, u32(t))[1] + sub_borrow(u, u32(t))[1] + u32(wide[t] * wide[0] // 3)
            if u == 7:
                continue
        assert (a != b) | (a <= b) | (a >= b) | (a < b) | (a > b) | (a == b)
        print(own[t], a // b % a / b + (a + b), -a, ~u ^ u << t >> t, bitcast(a, u32), u // 3 % 5)
        print(u128(u) * u128(wide[1]))
        print(subgroup_size(), subgroup_lane(), subgroup_any(a < b), subgroup_all(a < b))
        print(subgroup_ballot(a < b).x, subgroup_shuffle(a, t), subgroup_broadcast(a, 0))
        print(subgroup_sum(a), subgroup_scan(a), subgroup_min(a), subgroup_max(a), a * b - a * a)
        print(group_sum(a), group_scan(a), group_min(a), group_max(a), group_broadcast(a, 0))
        print(group_any(a < b), group_all(a < b))
        print(with_gradient(a, b, 2), grad(cube)(a))
        for step in range(k):
            y[step] += 1.0
        BODY
    for i, j in grid(h, w):
        z[i, j] = u32(x[i] + x[j])
    if k > 0:
        for i in grid(1):
            y[i] = 0.0
"""


@cache
def samples():
    """A sound instruction of each op, with the function that it stands in."""
    lines = []
    for op in (op for group in ("General", "Integer", "Float") for op in ops.GROUPS[group]):
        operands = ["a", "b", "y[3]"] if "f" in op.kinds else ["u", "u32(t)", "u32(g)"]
        operands = ["a", "t"] if op.name == "ldexp" else operands
        operands = ["u", "u32(t)", "7"] if op.name == "montmul" else operands
        lines.append(f"print({op.name}({', '.join(operands[: op.arity])}))")
    for op in ops.GROUPS["Atomic"]:
        lines.append(f"{op.name}({', '.join(['z[0, t]', *['u'] * op.arity])})")
    kernel = build(STATEMENTS.replace("BODY", "\n        ".join(lines))).f._shown({}).kernel
    hint = Inst("or_differentiated", (parameter(BOOL, "test"),), BOOL)  # only a `vjp` makes it
    found = {hint.op: (hint, kernel.setup)}
    target = replace(REFERENCE, rounds_f16=True)
    for settings in [
        (target, Options()),
        (replace(target, f32_guard=FMA_GUARD), Options()),
        (target, Options(fast_math=True)),
    ]:
        for _, staged in passes.stages(kernel, *settings):
            for function in callees_first(staged.setup, *(loop.body for loop in staged.loops)):
                for inst in walk(function.body):
                    for each in (inst, *inst.args):
                        found.setdefault(each.op, (each, function))
    return found


@pytest.mark.parametrize("name", ops.OPS)
def test_each_op_is_held_to_its_row(name):
    inst, function = samples()[name]
    check_instruction(inst, function)
    odd = parameter(STRANGE, "odd")
    damaged = [
        replace(inst, args=(*inst.args, odd)),
        replace(inst, attr=object()),
        replace(inst, regions=(*inst.regions, [])),
        *[replace(inst, type=STRANGE)] * (name != "param"),
        *[replace(inst, args=inst.args[:-1])] * bool(inst.args),
    ]
    for position in range(len(inst.args)):
        args = list(inst.args)
        args[position] = odd
        damaged.append(replace(inst, args=tuple(args)))
    for each in damaged:
        with pytest.raises(CompileError):
            check_instruction(each, function)


def test_what_types_alone_do_not_show():
    (load, _), (store, _), (atomic, _) = (samples()[op] for op in ("load", "store", "atomic_add"))
    vector = parameter(Vector(F32, 2), "v")
    read_only = Access(replace(store.attr.buffer, writable=False))
    narrow = Access(replace(atomic.attr.buffer, space="private"))
    for inst, problem in [
        (replace(store, attr=read_only), "read-only"),
        (replace(load, attr=replace(load.attr, checked=(7,))), "an axis that its array lacks"),
        (replace(atomic, attr=narrow), "elements that lanes share"),
        (Inst("sqrt", (vector,), vector.type), "does not work on vec2"),
        (Inst("extract", (vector,), F32, 2), "item 2"),
        (Inst("bitcast", (constant(U32, 1),), U64), "changes the width"),
        (Inst("const", (), U32, -1), "not of its type"),
        (Inst("const", (), I32, 0.5), "not of its type"),
    ]:
        with pytest.raises(CompileError, match=problem):
            check_instruction(inst, Function("f", ()))


def test_calls_must_name_a_function_that_does_not_lead_back():
    function = Function("f", ())
    kernel = Kernel("f", NOWHERE, (), (), (Loop(function, ()),))
    for callee, problem in ("f", "wrong kind of attribute"), (function, "is recursive"):
        function.body = [Inst("call", (), VOID, callee)]
        with pytest.raises(CompileError, match=problem):
            verify(kernel)
