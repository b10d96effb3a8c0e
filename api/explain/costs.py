"""Counts the 32-bit operations that each source line becomes in the WGSL, for one index.

A line pays for the functions that it calls. Both sides of a branch count, a loop's body counts
once, and an unrolled line counts for each copy. Moving, converting and renaming bits is free.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from lanewise.base.source import Source
from lanewise.ir.callgraph import callees_first
from lanewise.ir.nodes import Block, Function, Inst, Kernel
from lanewise.ir.ops import Trait, with_trait
from lanewise.ir.target import Target
from lanewise.ir.types import scalars_in
from lanewise.lowering.passes import PASSES
from lanewise.lowering.settings import Settings
from lanewise.programs.driver import Program

Place: TypeAlias = tuple[Source, int]

_FREE = with_trait(Trait.FREE) | {"if", "loop", "return", "break", "continue", "raw_cast"}
# These passes run unoptimised here, or one lane would do the work of several indices.
_SHARING = ("dispatch", "widen", "strides")


@dataclass(slots=True)
class Cost:
    """What one line costs."""

    operations: int = 0
    calls: Counter[tuple[str, int]] = field(default_factory=Counter)
    """How often it calls each function, with that function's own operations."""
    loops: int = 0
    """How many serial loops of its own function are around it."""


def line_costs(program: Program, target: Target) -> dict[Place, Cost]:
    """The `def` of a function has the cost of one call."""
    kernel = _for_one_index(program, target)
    totals: dict[Function, int] = {}
    costs: dict[Place, Cost] = {}
    for function in callees_first(*(loop.body for loop in kernel.loops)):
        here: dict[Place, Cost] = defaultdict(Cost)
        totals[function] = 0
        for inst, loops in _with_depth(function.body, 0):
            price = totals[inst.attr] if inst.op == "call" else _price(inst)
            totals[function] += price
            # A loop's body may be a function, but its work is that of its own lines.
            if inst.op != "call" or inst.attr.span != function.span:
                cost = here[inst.span.source, inst.span.line]
                cost.operations, cost.loops = cost.operations + price, max(cost.loops, loops)
                if inst.op == "call":
                    cost.calls[inst.attr.name, price] += 1
        if function.heading:
            here[function.span.source, function.span.line] = Cost(totals[function])
        for place, cost in here.items():  # a line may be in several versions of a function
            if place not in costs or cost.operations > costs[place].operations:
                costs[place] = cost
    return costs


def _for_one_index(program: Program, target: Target) -> Kernel:
    kernel, options = program.kernel, program.options
    for step in PASSES:
        chosen = replace(options, optimize=False) if step.name in _SHARING else options
        if chosen.optimize or not step.optional:
            kernel = step.run(kernel, Settings(target, chosen))
    return kernel


def _with_depth(block: Block, loops: int) -> Iterator[tuple[Inst, int]]:
    for inst in block:
        yield inst, loops
        for region in inst.regions:
            yield from _with_depth(region, loops + (inst.op != "if"))


def _price(inst: Inst) -> int:
    if inst.op in _FREE:
        return 0
    if inst.op == "for":
        return 2  # its test and its step
    widths = (sum(t.widened.bits for t in scalars_in(x.type)) for x in (inst, *inst.args))
    return max(max(widths) // 32, 1)
