"""Passes each condition that leads to a barrier through shared memory, for FXC's sake.

FXC refuses a barrier unless it can see that every lane reaches it. It loses sight of that once a
value is also used in a loop that lanes leave at different times, as `n` is in `range(lane, n, 64)`.
It does trust a value that is read from shared memory between two barriers.
"""

from dataclasses import replace

from lanewise.ir import effects
from lanewise.ir.builder import Builder, new_function
from lanewise.ir.callgraph import callees_first, instructions
from lanewise.ir.nodes import (
    Access,
    Block,
    Buffer,
    Function,
    Inst,
    Kernel,
    Loop,
    Space,
    constant,
    parameter,
)
from lanewise.ir.ops import Effect
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.target import DOUBTS_BARRIERS
from lanewise.ir.types import BOOL, I32, U32
from lanewise.lowering.settings import Settings

_FIRST, _ONE = constant(U32, 0), (constant(I32, 1),)
_EVERY_EXIT = {"break", "continue", "return"}


def run(kernel: Kernel, settings: Settings) -> Kernel:
    if DOUBTS_BARRIERS not in settings.target.compiler_faults:
        return kernel
    return replace(kernel, loops=tuple(map(_with_relays, kernel.loops)))


def _with_relays(loop: Loop) -> Loop:
    deciding: set[Inst] = set()
    for function in callees_first(loop.body):
        _find_deciding(function.body, set(), deciding)
    if not deciding or not any(map(_may_diverge, set(instructions(loop.body)) - deciding)):
        return loop
    own_lane = Access(Buffer("own_lane", U32, _ONE, Space.PRIVATE))
    loop = _Relays(deciding, _relay(own_lane)).loop(loop)
    start = Builder([], loop.body.span)
    start.store(own_lane, [_FIRST], next(p for p in loop.body.params if p.attr == "lane"))
    loop.body.body[:0] = start.block
    return loop


def _find_deciding(block: Block, skipping: set[str], found: set[Inst]) -> None:
    """Adds the branches and loops that decide whether a barrier is reached.

    `skipping` are the exits that would pass one by, if they stood at the end of `block`.
    """
    for inst in reversed(block):
        if effects.of_block([inst]) & Effect.SYNCHRONISES or effects.exits_of([inst]) & skipping:
            for region in inst.regions:
                found.add(inst)
                _find_deciding(region, skipping if inst.op == "if" else {"break", "return"}, found)
            skipping = _EVERY_EXIT


def _may_diverge(inst: Inst) -> bool:
    if inst.op == "for":
        return bool(effects.exits_of(inst.regions[0])) or not all(x.is_leaf for x in inst.args)
    return inst.op == "loop"


def _relay(own_lane: Access) -> Function:
    condition = parameter(BOOL, "condition")
    function, b = new_function("relayed", [condition], BOOL)
    function.comment = "Gives what every lane has, in a form that this compiler trusts."
    shared = Access(Buffer("relay", U32, _ONE, Space.SHARED))
    with b.when(b.op("eq", b.load(own_lane, _FIRST), 0)):
        b.store(shared, [_FIRST], b.select(condition, constant(U32, 1), constant(U32, 0)))
    b.emit("return", [b.op("ne", b.emit("uniform", [_FIRST], U32, shared), 0)])
    return function


class _Relays(Rewriter):
    """Relays the conditions of `deciding`. A `for` has none to relay, so it becomes a `loop`."""

    def __init__(self, deciding: set[Inst], relay: Function) -> None:
        super().__init__()
        self._deciding, self._relay = deciding, relay

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        b = self.b
        if inst not in self._deciding or inst.op == "loop":
            return super().rewrite(inst, args)
        if inst.op == "if":
            return super().rewrite(inst, [b.call(self._relay, args[0])])
        start, stop, step = *args[:2], args[2].attr
        following = b.variable(f"next_{inst.attr.name or 'index'}", start)
        with b.loop():
            self.bind([inst.attr], [index := b.get(following)])
            b.break_if(b.call(self._relay, b.op("ge" if step > 0 else "le", index, stop)))
            b.set(following, b.op("add" if step > 0 else "sub", index, abs(step)))
            self.block(inst.regions[0])
        return None
