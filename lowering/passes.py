"""The list of passes, in order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from lanewise.base.errors import (
    ArgumentError,
    CapabilityError,
    Code,
    CompileError,
    error,
    suggestion,
)
from lanewise.ir.nodes import Kernel
from lanewise.ir.target import Options, Target
from lanewise.ir.validate import validate, validate_lowered
from lanewise.ir.verifier import verify
from lanewise.lowering.lanes import coverage, dispatch, widen
from lanewise.lowering.legalise import (
    bounds,
    collectives,
    compounds,
    exact_floats,
    expand,
    fields,
    flatten,
    limits,
    loop_budget,
    loops,
    memory,
    opaque,
    reports,
    represent,
    workarounds,
    zero_shared,
)
from lanewise.lowering.optimise import (
    constants,
    contract,
    hoist,
    inline,
    promote,
    propagate,
    prove,
    prune,
    reciprocals,
    scalarise,
    simplify,
    strides,
    unroll,
    write_backs,
)
from lanewise.lowering.settings import Settings


@dataclass(frozen=True, slots=True)
class Pass:
    """One step of the pipeline. Its name is that of the stage after it."""

    name: str
    run: Callable[[Kernel, Settings], Kernel]
    optional: bool = False
    """`optimize=False` skips it."""


PASSES = (
    Pass("compounds", compounds.run),
    Pass("promote", promote.run),
    Pass("propagate", propagate.run, optional=True),
    Pass("inline-calls", inline.inline_calls, optional=True),
    Pass("unroll", unroll.run, optional=True),
    Pass("scalarise", scalarise.run, optional=True),
    Pass("forward", promote.forward, optional=True),
    Pass("simplify", simplify.run, optional=True),
    Pass("write-backs", write_backs.run, optional=True),
    Pass("prove", prove.run, optional=True),
    Pass("constants", constants.run, optional=True),
    Pass("reciprocals", reciprocals.run, optional=True),
    Pass("prune", prune.run, optional=True),
    Pass("collectives", collectives.run),
    Pass("contract", contract.run),
    Pass("exact-floats", exact_floats.run),
    Pass("fields", fields.run),
    Pass("coverage", coverage.run, optional=True),
    Pass("hoist", hoist.run, optional=True),
    Pass("strides", strides.run, optional=True),
    Pass("dispatch", dispatch.run),
    Pass("inline", inline.run),
    Pass("reprove", prove.reprove, optional=True),
    Pass("widen", widen.run, optional=True),
    Pass("loops", loops.run),
    Pass("bounds", bounds.run),
    Pass("memory", memory.run),
    Pass("zero-shared", zero_shared.run),
    Pass("loop-budget", loop_budget.run),
    Pass("reports", reports.run),
    Pass("expand", expand.run),
    Pass("represent", represent.run),
    Pass("repromote", promote.run),
    Pass("flatten", flatten.run),
    Pass("limits", limits.run),
    Pass("workarounds", workarounds.run),
    Pass("opaque", opaque.run),
    Pass("clean", prune.run),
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


def named(names: Sequence[str]) -> list[Pass]:
    known = {step.name: step for step in PASSES}
    for name in names:
        if name not in known:
            hint = suggestion(name, known) or f"the passes are {', '.join(known)}"
            raise ArgumentError(f"there is no pass {name!r}; {hint}")
    return [known[name] for name in names]


def run_alone(step: Pass, kernel: Kernel, settings: Settings) -> Kernel:
    """Runs a pass outside the pipeline, on IR that may lack what it counts on."""
    try:
        if step.name == "dispatch" and any(loop.dispatched for loop in kernel.loops):
            raise ValueError("its loops are dispatched already")
        verify(made := step.run(kernel, settings))
    except Exception as problem:
        if isinstance(problem, CapabilityError):
            raise
        reason = problem.diagnostics[0].message if isinstance(problem, CompileError) else problem
        before = STAGES[STAGES.index(step.name) - 1]
        message = f"the pass `{step.name}` cannot work on this IR: {reason or repr(problem)}"
        fix = f"it is written for the IR of the stage `{before}`"
        raise error(Code.LOWERED, message, kernel.span, fix) from problem
    return made
