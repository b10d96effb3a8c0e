"""Keeps the guards of `mul_or_zero` out of a loop that adds up slopes.

A guard only ever replaces a NaN. So the loop runs with plain products, and only a lane that gets a
NaN from it runs it again with the guards.
"""

from collections.abc import Callable
from functools import partial, reduce

from lanewise.ir.derivatives import form
from lanewise.ir.derivatives.form import FALSE, Cloner, FormBuilder, Node, Values
from lanewise.ir.nodes import Block, Inst, walk
from lanewise.ir.ops import OPS, Effect


def has_guards(block: Block) -> bool:
    return any(inst.op == "mul_or_zero" for inst in walk(block))


def plain_first(b: FormBuilder, compute: Callable[[], Values]) -> list[Inst]:
    """`compute` builds code that can run twice, and in which nothing but sums uses the products."""
    with b.region() as block:
        results = compute()
    loops = [inst for inst in walk(block) if inst.op == "repeat"]
    b.block.extend(block)
    if not has_guards(loops):
        return list(results)
    for inst in (inst for inst in walk(block) if inst.op == "mul_or_zero"):
        inst.op = "mul"
    tests = (b.op("isnan", x) for x in results if form.has_floats(x.type))
    again = b.op("or_differentiated", reduce(partial(b.op, "or"), tests, FALSE))
    return b.choose(again, compute, lambda: results)


class PlainFirst(Cloner):
    """Copies code, and does that for each outermost loop that has no effects."""

    def node(self, node: Node, args: list[Inst]) -> list[Inst]:
        code = [inst.op for inst in walk([node])]
        cooperates = any(op in OPS and OPS[op].effects & Effect.COOPERATES for op in code)
        if node.op != "repeat" or cooperates or form.written_in([node]) or "fault" in code:
            return super().node(node, args)
        return plain_first(self.b, partial(Cloner(self.b, self.values).node, node, args))
