"""Removes whatever cannot affect a result, a fault or printed output."""

from lanewise.ir import effects
from lanewise.ir.nodes import Block, Function, Inst, Kernel, Var
from lanewise.ir.rewriter import Rewriter
from lanewise.lowering.settings import Settings


def run(kernel: Kernel, _: Settings) -> Kernel:
    return _Sweep().kernel(kernel)


def live_instructions(function: Function) -> set[Inst]:
    roots: list[Inst] = []
    # What becomes live with a key: an instruction's parent, a loop's jumps, a variable's stores.
    needs: dict[Inst | Var, list[Inst]] = {}

    def scan(block: Block, parent: list[Inst], loop: Inst | None) -> None:
        for inst in block:
            needs[inst] = [*inst.args, *parent]
            if inst.op == "set":
                needs.setdefault(inst.attr, []).append(inst)
            elif inst.op in ("break", "continue") and loop:
                needs[loop].append(inst)
            elif effects.of(inst) & effects.OBSERVABLE:
                roots.append(inst)
            for region in inst.regions:
                scan(region, [inst], loop if inst.op == "if" else inst)

    scan(function.body, [], None)
    live: set[Inst] = set()
    while roots:
        inst = roots.pop()
        live.add(inst)
        roots += needs.pop(inst, ())
        if inst.op == "get":
            roots += needs.pop(inst.attr, ())
    return live


class _Sweep(Rewriter):
    """Copies only the live instructions."""

    def body(self, old: Function, new: Function) -> None:
        self._live = live_instructions(old)
        self.block(old.body)

    def block(self, block: Block) -> None:
        super().block([inst for inst in block if inst in self._live])
