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
from lanewise.ir.types import BOOL, scalars_in

Active: TypeAlias = set[Inst | Buffer]

# By the width of the word, the fewest bits of fraction that a float of that width has.
_FRACTION_BITS = {16: 7, 32: 23, 64: 52}


def active_in(code: Iterable[Inst], sources: Iterable[Inst | Buffer]) -> Active:
    """Follows the sources through the instructions of `code`, but not into their regions."""
    users: dict[Inst | Buffer, list[Inst | Buffer]] = defaultdict(list)
    for inst in code:
        for source, user in _flows(inst):
            users[source].append(user)
    found = set(pending := list(sources))
    for source in pending:
        pending += (new := set(users[source]) - found)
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
        yield from ((arg, inst) for arg in passed_on(inst))


def passed_on(inst: Inst) -> tuple[Inst, ...]:
    """The operands whose small changes reach the result."""
    if not set(scalars_in(inst.type)) - {BOOL} or OPS[inst.op].partials is partials.flat:
        return ()
    if inst.op == "with_gradient":
        return inst.args[:2]
    if inst.op in ("ldexp", "group_broadcast", "subgroup_broadcast", "subgroup_shuffle"):
        return inst.args[:1]
    if inst.op == "cast" and form.has_floats(inst.args[0].type) and not form.has_floats(inst.type):
        return ()
    return () if _drops_fraction(inst) else inst.args


def _drops_fraction(inst: Inst) -> bool:
    """Whether it keeps only the sign or the exponent of a float's bits, which move in steps."""
    if inst.op not in ("and", "shr"):
        return inst.op == "clz"
    bits = _FRACTION_BITS.get(inst.scalar.bits, inst.scalar.bits)
    if inst.op == "shr":
        return inst.args[1].is_constant and inst.args[1].attr >= bits
    return any(x.is_constant and x.attr % (1 << bits) == 0 for x in inst.args)
