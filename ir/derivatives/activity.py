"""Finds the values and arrays that are *active*: those that change smoothly with the chosen inputs.

An integer is active if it may hold the low bits of an active float. A float that is made from one
has no derivative that the compiler could know, so `rules` refuses it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from lanewise.ir import partials
from lanewise.ir.derivatives import form
from lanewise.ir.derivatives.form import Node
from lanewise.ir.nodes import Buffer, Inst
from lanewise.ir.ops import OPS
from lanewise.ir.types import BF16, BOOL, F16, F32, F64, Scalar, scalars_in

Active: TypeAlias = set[Inst | Buffer]

_FRACTION_BITS = {F16: 10, BF16: 7, F32: 23, F64: 52}
_DEEPEST = 8


def active_in(
    code: Iterable[Inst],
    sources: Iterable[Inst | Buffer],
    sinks: Iterable[Inst | Buffer] | None = None,
) -> Active:
    """What lies on a path from a source, to a sink if any are given. Regions are not entered."""
    flows = [flow for inst in code for flow in _flows(inst)]
    found = _reached(flows, sources)
    return found if sinks is None else found & _reached([x[::-1] for x in flows], sinks)


def _reached(flows: Iterable[tuple[Inst | Buffer, ...]], starts: Iterable[Inst | Buffer]) -> Active:
    following: dict[Inst | Buffer, set[Inst | Buffer]] = defaultdict(set)
    for source, user in flows:
        following[source].add(user)
    found = set(pending := list(starts))
    for source in pending:
        pending += (new := following[source] - found)
        found |= new
    return found


def _flows(inst: Inst) -> Iterator[tuple[Inst | Buffer, Inst | Buffer]]:
    if isinstance(inst, Node):
        for arm in inst.regions if inst.op == "branch" else ():
            yield from zip(arm[-1].args, inst.results, strict=True)
        if inst.op == "repeat":
            yield from zip(inst.initial + inst.updated, inst.carried * 2, strict=True)
            yield from zip(inst.carried, inst.results, strict=True)
    elif array := form.array_of(inst):
        yield from ((value, array) for value in inst.args[array.rank :])
        if inst.op in form.LOADS:
            yield array, inst
    elif inst.op in OPS:
        yield from ((arg, inst) for arg in _passed_on(inst))


def _passed_on(inst: Inst) -> tuple[Inst, ...]:
    """The operands whose small changes reach the result."""
    if not set(scalars_in(inst.type)) - {BOOL} or OPS[inst.op].partials is partials.flat:
        return ()
    if inst.op == "with_gradient":
        return inst.args[:2]
    if inst.op in ("ldexp", "group_broadcast", "subgroup_broadcast", "subgroup_shuffle"):
        return inst.args[:1]
    if inst.op == "cast" and form.has_floats(inst.args[0].type) and not form.has_floats(inst.type):
        return ()
    is_integer = isinstance(inst.type, Scalar) and inst.type.is_integer
    return () if is_integer and not _fraction_in(inst, _DEEPEST) else inst.args


def _fraction_in(value: Inst, depth: int) -> int:
    """The bits of an integer that a float's fraction may reach. The others move in steps."""
    op, args, every = value.op, value.args, (1 << value.scalar.bits) - 1
    if value.is_constant or op == "clz":
        return 0
    if op == "bitcast" and args[0].scalar in _FRACTION_BITS:
        return (1 << _FRACTION_BITS[args[0].scalar]) - 1
    if not (depth and args and all(isinstance(x.type, Scalar) and x.type.is_integer for x in args)):
        return every
    found = [_fraction_in(x, depth - 1) for x in args]
    known: list[int] = [x.attr for x in args if x.is_constant]
    is_negative = args[0].scalar.kind == "i" and found[0] >> args[0].scalar.bits - 1
    if op in ("and", "or", "xor", "min", "max"):
        return (found[0] | found[1]) & (known[0] if known and op == "and" else every)
    if op in ("shl", "shr") and args[1].is_constant and 0 <= known[-1] < 256 and not is_negative:
        return (found[0] << known[-1] if op == "shl" else found[0] >> known[-1]) & every
    return found[0] & every if op == "cast" and not is_negative else every
