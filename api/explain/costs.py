"""Counts the 32-bit operations that each source line becomes, for one index.

A line pays for the functions that it calls, less what their constant arguments fold away. Both
sides of a branch count, a loop's body counts once, and an unrolled line counts for each copy.
"""

from collections import Counter
from dataclasses import replace

from lanewise.base.source import Source
from lanewise.ir.callgraph import callees_first
from lanewise.ir.nodes import Function, Inst, walk
from lanewise.ir.ops import Trait, with_trait
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.target import Target
from lanewise.ir.types import scalars_in
from lanewise.lowering.optimise.prune import live_instructions
from lanewise.lowering.passes import PASSES
from lanewise.lowering.settings import Settings
from lanewise.programs.driver import Program

_FREE = with_trait(Trait.FREE) | {"if", "loop", "return", "break", "continue"}
# These passes run unoptimised here, or one lane would do the work of several indices.
_SHARING = ("dispatch", "widen")


def line_costs(program: Program, target: Target) -> Counter[tuple[Source, int]]:
    kernel, options = program.kernel, program.options
    for step in PASSES:
        chosen = replace(options, optimize=False) if step.name in _SHARING else options
        if chosen.optimize or not step.optional:
            kernel = step.run(kernel, Settings(target, chosen))
    prices, costs = _Prices(), Counter[tuple[Source, int]]()
    own = callees_first(*(loop.body for loop in kernel.loops))
    for function in own:
        here = Counter[tuple[Source, int]]()
        for inst in walk(function.body):
            here[inst.span.source, inst.span.line] += prices.of(inst)
        costs |= here  # a line in a helper and in its caller is paid for once, by the call
    return costs


class _Prices:
    """Works out the cost of an instruction, in 32-bit operations."""

    def __init__(self) -> None:
        self._of_calls: dict[tuple[Function, tuple[Inst | None, ...]], int] = {}

    def of(self, inst: Inst) -> int:
        if inst.op == "call":
            key = inst.attr, tuple(arg if arg.is_constant else None for arg in inst.args)
            if key not in self._of_calls:
                self._of_calls[key] = sum(map(self.of, live_instructions(_Folded(*key).result)))
            return self._of_calls[key]
        if inst.op in _FREE:
            return 0
        if inst.op == "for":
            return 2
        widths = (sum(t.widened.bits for t in scalars_in(x.type)) for x in (inst, *inst.args))
        return max(max(widths) // 32, 1)


class _Folded(Rewriter):
    """Copies a function with some of its parameters made constant, so that they fold."""

    def __init__(self, function: Function, constants: tuple[Inst | None, ...]) -> None:
        super().__init__()
        self.result = replace(function, body=self.b.block)
        self.bind(
            function.params, [c or p for c, p in zip(constants, function.params, strict=True)]
        )
        self.block(function.body)

    def function(self, old: Function) -> Function:
        return old
