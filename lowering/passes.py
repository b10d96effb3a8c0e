"""The list of passes, in order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from lanewise.ir.nodes import Kernel
from lanewise.ir.target import Options, Target
from lanewise.ir.validate import validate, validate_lowered
from lanewise.lowering.lanes.dispatch import dispatch
from lanewise.lowering.lanes.widen import widen_accesses
from lanewise.lowering.legalise.bounds import guard_accesses
from lanewise.lowering.legalise.exact_floats import guard_floats
from lanewise.lowering.legalise.expand import expand_to_prelude
from lanewise.lowering.legalise.flatten import flatten_deep_branches
from lanewise.lowering.legalise.limits import keep_within_limits
from lanewise.lowering.legalise.loop_budget import detect_cut_loops
from lanewise.lowering.legalise.loops import lower_ranges
from lanewise.lowering.legalise.memory import lay_out_memory
from lanewise.lowering.legalise.opaque import hide_floats
from lanewise.lowering.legalise.reports import lower_reports
from lanewise.lowering.legalise.represent import change_representation
from lanewise.lowering.legalise.zero_shared import zero_shared_arrays
from lanewise.lowering.optimise.constants import exploit_constant_operands
from lanewise.lowering.optimise.contract import contract_products
from lanewise.lowering.optimise.hoist import hoist_invariants
from lanewise.lowering.optimise.inline import inline_functions, inline_generated
from lanewise.lowering.optimise.promote import forward_values, promote_variables
from lanewise.lowering.optimise.propagate import propagate_arguments
from lanewise.lowering.optimise.prove import drop_proven_guards, prove_rows
from lanewise.lowering.optimise.prune import remove_dead_code
from lanewise.lowering.optimise.reciprocals import divide_by_reciprocals
from lanewise.lowering.optimise.scalarise import scalarise_arrays
from lanewise.lowering.optimise.simplify import simplify
from lanewise.lowering.optimise.unroll import unroll_loops
from lanewise.lowering.settings import Settings


@dataclass(frozen=True, slots=True)
class Pass:
    name: str
    run: Callable[[Kernel, Settings], Kernel]
    optional: bool = False
    """`optimize=False` skips it."""


PASSES = (
    Pass("promote", promote_variables),
    Pass("propagate", propagate_arguments, optional=True),
    Pass("inline-calls", inline_functions, optional=True),
    Pass("unroll", unroll_loops, optional=True),
    Pass("scalarise", scalarise_arrays, optional=True),
    Pass("forward", forward_values, optional=True),
    Pass("simplify", simplify, optional=True),
    Pass("prove", drop_proven_guards, optional=True),
    Pass("constants", exploit_constant_operands, optional=True),
    Pass("reciprocals", divide_by_reciprocals, optional=True),
    Pass("prune", remove_dead_code, optional=True),
    Pass("contract", contract_products),
    Pass("exact-floats", guard_floats),
    Pass("hoist", hoist_invariants, optional=True),
    Pass("dispatch", dispatch),
    Pass("inline", inline_generated),
    Pass("reprove", prove_rows, optional=True),
    Pass("widen", widen_accesses, optional=True),
    Pass("loops", lower_ranges),
    Pass("bounds", guard_accesses),
    Pass("memory", lay_out_memory),
    Pass("zero-shared", zero_shared_arrays),
    Pass("loop-budget", detect_cut_loops),
    Pass("reports", lower_reports),
    Pass("expand", expand_to_prelude),
    Pass("represent", change_representation),
    Pass("repromote", promote_variables),
    Pass("flatten", flatten_deep_branches),
    Pass("limits", keep_within_limits),
    Pass("opaque", hide_floats),
    Pass("clean", remove_dead_code),
)
STAGES = ("frontend", *(step.name for step in PASSES))


def stages(kernel: Kernel, target: Target, options: Options) -> Iterator[tuple[str, Kernel]]:
    """The kernel as the frontend made it, and after each pass."""
    yield "frontend", kernel
    validate(kernel, target, options)
    settings = Settings(target, options)
    for step in PASSES:
        if options.optimize or not step.optional:
            kernel = step.run(kernel, settings)
        yield step.name, kernel
    validate_lowered(kernel, target)


def lower(kernel: Kernel, target: Target, options: Options) -> Kernel:
    *_, (_, lowered) = stages(kernel, target, options)
    return lowered
