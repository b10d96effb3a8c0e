"""Counts the 32-bit operations that each source line becomes in the WGSL, for one index.

A line pays for the functions that it calls. Both sides of a branch count, a loop's body counts
once, and an unrolled line counts for each copy. Moving or converting bits is free, and so is
reporting a fault. A lane that takes several indices shares its operations among them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from lanewise.base.source import Place, Span
from lanewise.ir.callgraph import callees_first
from lanewise.ir.nodes import Block, Function, Inst, Kernel, Loop, walk
from lanewise.ir.ops import Trait, with_trait
from lanewise.ir.types import scalars_in
from lanewise.lowering import passes
from lanewise.lowering.lanes.vectorise import usual_regions
from lanewise.lowering.settings import Settings

_FREE = with_trait(Trait.FREE) | {"if", "loop", "return", "break", "continue", "raw_cast"}


@dataclass(slots=True)
class Cost:
    """What one line costs."""

    operations: int = 0
    calls: Counter[tuple[str, int]] = field(default_factory=Counter)
    """How often it calls each function, with that function's own operations."""
    loops: int = 0
    """How many serial loops of its own function are around it."""


def line_costs(stages: Mapping[str, Kernel], settings: Settings) -> dict[Place, Cost]:
    """The `def` of a function has the cost of one call."""
    kernel, costs = _with_single_trips(stages, settings), dict[Place, Cost]()
    for loop in kernel.loops:
        totals: dict[Function, int] = {}
        for function in callees_first(loop.body):
            is_of_body = _is_of_body(function, loop.body.span)
            if is_of_body and function is not loop.body:
                continue  # it is counted with the body
            here = _lines_of(function, loop, totals)
            totals[function] = sum(cost.operations for cost in here.values())
            if is_of_body:
                here = {place: _shared(cost, loop.width) for place, cost in here.items()}
                if function.span == kernel.span:  # the loop only applies a function to elements
                    here.pop(own := function.span.place, None)
                    here[own] = Cost(sum(cost.operations for cost in here.values()))
            elif function.heading:
                here[function.span.place] = Cost(totals[function])
            for place, cost in here.items():  # a line may be in several versions of a function
                if place not in costs or cost.operations > costs[place].operations:
                    costs[place] = cost
            if any(getattr(inst.attr, "reports_fault", False) for inst in walk(function.body)):
                totals[function] = 0
    return costs


def _with_single_trips(stages: Mapping[str, Kernel], settings: Settings) -> Kernel:
    """The lowered kernel, as it would be if no loop took four trips at a time."""
    skipped = passes.STAGES.index("strides")
    kernel = stages[passes.STAGES[skipped - 1]]
    for step in passes.PASSES[skipped:]:
        kernel = step.apply(kernel, settings)
    return kernel


def _is_of_body(function: Function, loop_span: Span) -> bool:
    """Whether it is the loop's body, or a part that a pass split from that."""
    return function.span == loop_span and not function.heading


def _lines_of(function: Function, loop: Loop, totals: dict[Function, int]) -> dict[Place, Cost]:
    """`totals` has the cost of each function that it calls."""
    here: dict[Place, Cost] = defaultdict(Cost)
    for inst, loops in _usual_path(function.body, loop.body.span, 0):
        price = totals[inst.attr] if inst.op == "call" else _price(inst)
        cost = here[inst.span.place]
        cost.operations, cost.loops = cost.operations + price, max(cost.loops, loops)
        if inst.op == "call" and price:
            cost.calls[inst.attr.name, price] += 1
    return here


def _usual_path(block: Block, loop_span: Span, loops: int) -> Iterator[tuple[Inst, int]]:
    """Its instructions, each with the user's loops around it. It enters the loop's own body."""
    for before, inst in zip([None, *block], block, strict=False):
        if before and before.op == inst.op == "for" and before.span == inst.span != loop_span:
            continue  # the rest of a scan, whose trips are like those before
        if inst.op == "call" and _is_of_body(inst.attr, loop_span):
            yield from _usual_path(inst.attr.body, loop_span, loops)
            continue
        yield inst, loops
        is_users_loop = inst.op != "if" and inst.span != loop_span
        for region in usual_regions(inst, loop_span):
            yield from _usual_path(region, loop_span, loops + is_users_loop)


def _shared(cost: Cost, indices: int) -> Cost:
    calls = Counter({callee: -(-times // indices) for callee, times in cost.calls.items()})
    return Cost(-(-cost.operations // indices), calls, cost.loops)


def _price(inst: Inst) -> int:
    if inst.op in _FREE:
        return 0
    if inst.op == "for":
        return 2  # its test and its step
    widths = (sum(t.widened.bits for t in scalars_in(x.type)) for x in (inst, *inst.args))
    return max(max(widths) // 32, 1)
