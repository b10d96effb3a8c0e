"""Decides which barriers must order arrays as well as shared memory, which costs far more."""

from lanewise.ir.callgraph import accesses, instructions, written_slots
from lanewise.ir.nodes import Block, Function, Inst, Space, walk
from lanewise.ir.ops import OPS, Effect

_WAITS = {name for name, op in OPS.items() if op.effects & Effect.SYNCHRONISES}


def ordering_barriers(entry: Function) -> set[Inst]:
    """Those that a lane may reach having, since its last, touched an array that the loop writes."""
    stored = {b: uses for b, uses in accesses(entry).items() if b.space is Space.STORAGE}
    written = written_slots(stored)
    touching = {use for b, uses in stored.items() if b.slot in written for use in uses}
    found: set[Inst] = set()
    _scan(entry.body, False, touching, found)
    return found


def _scan(block: Block, touched: bool, touching: set[Inst], found: set[Inst]) -> bool:
    for inst in block:
        if inst.op in _WAITS:
            found.update([inst] * touched)
            touched = False
        elif inst.op == "if":
            touched = max(_scan(region, touched, touching, found) for region in inst.regions)
        elif inst.regions or inst.op == "call":
            body = inst.regions[0] if inst.regions else inst.attr.body
            inside = [*walk(body), *instructions(*{i.attr for i in walk(body) if i.op == "call"})]
            ever = touched or not touching.isdisjoint(inside)
            # A trip may start, and the whole may end, just after any access inside.
            if any(inner.op in _WAITS for inner in inside):
                _scan(body, ever if inst.regions else touched, touching, found)
            touched = ever
        else:
            touched |= inst in touching
    return touched
