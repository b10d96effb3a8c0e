"""The list of passes, in order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from lanewise.ir.nodes import Kernel
from lanewise.ir.target import Options, Target
from lanewise.ir.validate import validate, validate_lowered
from lanewise.lowering.bounds import guard_accesses
from lanewise.lowering.constant_operands import exploit_constant_operands
from lanewise.lowering.dead_code import remove_dead_code
from lanewise.lowering.dispatch import dispatch
from lanewise.lowering.expand import expand_to_prelude
from lanewise.lowering.flatten import flatten_deep_branches
from lanewise.lowering.inline import inline_generated
from lanewise.lowering.loop_budget import detect_cut_loops
from lanewise.lowering.loops import lower_ranges
from lanewise.lowering.memory import lay_out_memory
from lanewise.lowering.opaque import hide_special_floats
from lanewise.lowering.promote import promote_variables
from lanewise.lowering.proofs import drop_proven_guards
from lanewise.lowering.reports import lower_reports
from lanewise.lowering.represent import change_representation
from lanewise.lowering.settings import Settings
from lanewise.lowering.zero_shared import zero_shared_arrays


@dataclass(frozen=True, slots=True)
class Pass:
    name: str
    run: Callable[[Kernel, Settings], Kernel]
    optional: bool = False
    """`optimize=False` skips it."""


PASSES = (
    Pass("promote", promote_variables),
    Pass("prove", drop_proven_guards, optional=True),
    Pass("constants", exploit_constant_operands, optional=True),
    Pass("prune", remove_dead_code, optional=True),
    Pass("dispatch", dispatch),
    Pass("inline", inline_generated),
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
    Pass("opaque", hide_special_floats),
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
