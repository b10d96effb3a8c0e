"""Keeps conditional depth far below the 80 levels or so at which Mesa miscompiles.

Depth grows with nesting, with each `elif`, with each call, and with each early exit in a row,
since the driver nests the rest of the block under it. A function that is too deep is rewritten so
that each stretch of its code stands under one flag, and its jumps only clear flags.
"""

from dataclasses import dataclass
from itertools import groupby

from lanewise.ir import effects
from lanewise.ir.nodes import Block, Function, Inst, Kernel, Var, constant, walk
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import BOOL, VOID
from lanewise.lowering.settings import Settings

MAX_DEPTH = 28
_SHALLOW = 3
_TRUE = constant(BOOL, True)


def run(kernel: Kernel, _: Settings) -> Kernel:
    return _Flatten().kernel(kernel)


def depth(block: Block, callees: dict[Function, int]) -> int:
    deepest = exits = 0
    for inst in block:
        inner = [1 + depth(region, callees) for region in inst.regions]
        deepest = max(deepest, exits + max(inner, default=0))
        if inst.op == "call":
            deepest = max(deepest, exits + callees.get(inst.attr, 0))
        exits += bool(inst.regions and effects.exits_of([inst]))
    return deepest


def _stays_whole(inst: Inst) -> bool:
    return not effects.exits_of([inst]) and depth([inst], {}) <= _SHALLOW


@dataclass(slots=True)
class _Flags:
    """The variables that stand in for `return` and `break`."""

    returned: Var
    result: Var
    leaving_loop: Var | None = None


class _Flatten(Rewriter):
    """Rewrites the functions that are too deep, and copies the rest."""

    def __init__(self) -> None:
        super().__init__()
        self._depths: dict[Function, int] = {}
        self._spilled: dict[Inst, Var] = {}

    def body(self, old: Function, new: Function) -> None:
        self._spilled = {}
        if depth(old.body, self._depths) <= MAX_DEPTH:
            self.block(old.body)
        else:
            self._users: dict[Inst, list[Inst]] = {}
            for inst in walk(old.body):
                for arg in inst.args:
                    self._users.setdefault(arg, []).append(inst)
            flags = _Flags(Var("returned", BOOL), Var("result", old.result))
            self._flat(old.body, self.b.variable("active", _TRUE), flags)
            if old.result != VOID:
                self.b.emit("return", [self.b.get(flags.result)])
        self._depths[old] = self._depths[new] = depth(new.body, self._depths)

    def value(self, old: Inst) -> Inst:
        return self.b.get(self._spilled[old]) if old in self._spilled else super().value(old)

    def _flat(self, block: Block, active: Var, flags: _Flags) -> None:
        b = self.b
        for whole, group in groupby(block, _stays_whole):
            run = list(group)
            if whole:
                with b.when(b.get(active)):
                    self._stretch(run)
                continue
            for inst in run:
                b.span = inst.span
                if inst.op == "if":
                    self._branch(inst, active, flags)
                elif inst.regions:
                    self._loop(inst, active, flags)
                else:
                    self._jump(inst, active, flags)

    def _stretch(self, run: Block) -> None:
        self.block(run)
        inside = set(walk(run))
        for inst in run:
            if not inside.issuperset(self._users.get(inst, ())):
                self._spilled[inst] = self.b.variable(inst.name or "saved", self.value(inst))

    def _branch(self, inst: Inst, active: Var, flags: _Flags) -> None:
        b, condition = self.b, self.value(inst.args[0])
        then = b.variable("taken", b.op("and", b.get(active), condition))
        otherwise = b.variable("skipped", b.op("and", b.get(active), b.op("not", condition)))
        self._flat(inst.regions[0], then, flags)
        self._flat(inst.regions[1], otherwise, flags)
        if effects.exits_of([inst]):
            b.set(active, b.op("or", b.get(then), b.get(otherwise)))

    def _loop(self, inst: Inst, active: Var, flags: _Flags) -> None:
        b = self.b
        with b.when(b.get(active)):
            args = [self.value(arg) for arg in inst.args]
            with (
                b.for_range(args[0], args[1], args[2], inst.attr.name)
                if args
                else b.loop() as index
            ):
                if index:
                    self.bind([inst.attr], [index])
                leaving = b.variable("leaving", constant(BOOL, False))
                inner = _Flags(flags.returned, flags.result, leaving)
                self._flat(inst.regions[0], b.variable("active", _TRUE), inner)
                b.break_if(b.get(leaving))
            if effects.exits_of([inst]):
                b.set(active, b.op("not", b.get(flags.returned)))
                if flags.leaving_loop:
                    b.set(flags.leaving_loop, b.get(flags.returned))

    def _jump(self, inst: Inst, active: Var, flags: _Flags) -> None:
        b = self.b
        with b.when(b.get(active)):
            if inst.op == "return":
                b.set(flags.returned, True)
                for arg in inst.args:
                    b.set(flags.result, self.value(arg))
            if inst.op != "continue" and flags.leaving_loop:
                b.set(flags.leaving_loop, True)
        b.set(active, False)
