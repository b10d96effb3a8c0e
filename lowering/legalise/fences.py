"""Decides which barriers must order arrays as well as shared memory, which costs far more."""

from lanewise.ir.callgraph import instructions
from lanewise.ir.nodes import Access, Block, Function, Inst, Space, walk
from lanewise.ir.ops import OPS, Effect

_WAITS = {name for name, op in OPS.items() if op.effects & Effect.SYNCHRONISES}


def ordering_barriers(entry: Function) -> set[Inst]:
    """Those that some lane may reach having touched a writable array since its last barrier."""
    found: set[Inst] = set()
    _scan(entry.body, False, found)
    return found


def _touches(inst: Inst) -> bool:
    buffer = inst.attr.buffer if isinstance(inst.attr, Access) else None
    return buffer is not None and buffer.space is Space.STORAGE and buffer.writable


def _scan(block: Block, touched: bool, found: set[Inst]) -> bool:
    for inst in block:
        if inst.op in _WAITS:
            found.update([inst] * touched)
            touched = False
        elif inst.op == "if":
            touched = max(_scan(region, touched, found) for region in inst.regions)
        elif inst.regions or inst.op == "call":
            body = inst.regions[0] if inst.regions else inst.attr.body
            inside = [*walk(body), *instructions(*{i.attr for i in walk(body) if i.op == "call"})]
            ever = touched or any(map(_touches, inside))
            # A trip may start, and the whole may end, just after any access inside.
            if any(inner.op in _WAITS for inner in inside):
                _scan(body, ever if inst.regions else touched, found)
            touched = ever
        else:
            touched |= _touches(inst)
    return touched
