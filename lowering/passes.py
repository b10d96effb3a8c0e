"""The list of passes, in order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from lanewise.ir.nodes import Kernel
from lanewise.ir.target import Options, Target
from lanewise.ir.validate import validate, validate_lowered
from lanewise.lowering.bounds import guard_accesses
from lanewise.lowering.constant_operands import exploit_constant_operands
from lanewise.lowering.contract import contract_products
from lanewise.lowering.dead_code import remove_dead_code
from lanewise.lowering.dispatch import dispatch
from lanewise.lowering.exact_floats import guard_floats
from lanewise.lowering.expand import expand_to_prelude
from lanewise.lowering.flatten import flatten_deep_branches
from lanewise.lowering.hoist import hoist_invariants
from lanewise.lowering.inline import inline_functions, inline_generated
from lanewise.lowering.loop_budget import detect_cut_loops
from lanewise.lowering.loops import lower_ranges
from lanewise.lowering.memory import lay_out_memory
from lanewise.lowering.opaque import hide_floats
from lanewise.lowering.promote import forward_values, promote_variables
from lanewise.lowering.proofs import drop_proven_guards, prove_rows
from lanewise.lowering.propagate import propagate_arguments
from lanewise.lowering.reciprocals import divide_by_reciprocals
from lanewise.lowering.reports import lower_reports
from lanewise.lowering.represent import change_representation
from lanewise.lowering.scalarise import scalarise_arrays
from lanewise.lowering.settings import Settings
from lanewise.lowering.simplify import simplify
from lanewise.lowering.unroll import unroll_loops
from lanewise.lowering.wgsl_limits import keep_within_limits
from lanewise.lowering.widen import widen_accesses
from lanewise.lowering.zero_shared import zero_shared_arrays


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
