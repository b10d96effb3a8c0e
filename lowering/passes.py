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
    absent_lanes,
    bounds,
    collectives,
    compounds,
    exact_floats,
    expand,
    fields,
    flatten,
    guides,
    limits,
    loop_budget,
    loops,
    memory,
    opaque,
    relays,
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
    sentinels,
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
    summary: str
    """One plain sentence, for the manual and for `explain`."""
    optional: bool = False
    """`optimize=False` skips it."""

    def apply(self, kernel: Kernel, settings: Settings) -> Kernel:
        """Runs it, unless the settings skip it."""
        is_skipped = self.optional and not settings.options.optimize
        return kernel if is_skipped else self.run(kernel, settings)


PASSES = (
    Pass(
        "guides",
        guides.run,
        "Removes `stop_gradient` and the other ops that only derivatives look at.",
    ),
    Pass(
        "compounds",
        compounds.run,
        "Takes complex numbers and wide integers apart, and calls helpers to work on them.",
    ),
    Pass(
        "promote",
        promote.run,
        "Turns a variable into a value where one assignment reaches every read.",
    ),
    Pass(
        "propagate",
        propagate.run,
        "Moves a constant or scalar into a function that every call passes it to.",
        optional=True,
    ),
    Pass(
        "inline-calls",
        inline.inline_calls,
        "Copies into its callers a function that indexes arrays or ignores an argument.",
        optional=True,
    ),
    Pass(
        "unroll",
        unroll.run,
        "Writes out the trips of a short loop whose bounds are constants.",
        optional=True,
    ),
    Pass(
        "scalarise",
        scalarise.run,
        "Turns a `local` array that only constants index into variables.",
        optional=True,
    ),
    Pass(
        "forward",
        promote.forward,
        "Turns more variables into values, for indices and conditions above all.",
        optional=True,
    ),
    Pass(
        "simplify",
        simplify.run,
        "Puts integer arithmetic into one form, so that equal values are computed once.",
        optional=True,
    ),
    Pass(
        "write-backs",
        write_backs.run,
        "Drops a store of the value that was just loaded from the same place.",
        optional=True,
    ),
    Pass(
        "prove",
        prove.run,
        "Uses the ranges of values to drop bounds checks and guards, and to narrow 64-bit work.",
        optional=True,
    ),
    Pass(
        "constants",
        constants.run,
        "Turns division by a constant, and constant powers, into multiplication.",
        optional=True,
    ),
    Pass(
        "reciprocals",
        reciprocals.run,
        "Turns division by a scalar argument into multiplication, with the host's help.",
        optional=True,
    ),
    Pass("prune", prune.run, "Removes code whose result nothing uses.", optional=True),
    Pass(
        "collectives",
        collectives.run,
        "Builds `group_sum` and its kin from subgroup ops, shared memory and barriers.",
    ),
    Pass(
        "contract",
        contract.run,
        'With `fast_math="contract"`, merges a product into the sum that uses it.',
    ),
    Pass(
        "exact-floats",
        exact_floats.run,
        "Marks where a driver must be kept from fusing, regrouping or folding floats.",
    ),
    Pass("fields", fields.run, "Turns the fields of a struct array into columns of a plain array."),
    Pass(
        "absent-lanes",
        absent_lanes.run,
        "Keeps the lanes that llvmpipe adds to a small group away from f64 atomics.",
    ),
    Pass(
        "coverage",
        coverage.run,
        "Finds the `Out` arrays that a loop fills before it reads them, which need no clearing.",
        optional=True,
    ),
    Pass(
        "hoist",
        hoist.run,
        "Moves work that is the same on every trip out of its loop.",
        optional=True,
    ),
    Pass(
        "strides",
        strides.run,
        "Has a small loop over arrays take four steps at a time, with their loads first.",
        optional=True,
    ),
    Pass(
        "sentinels",
        sentinels.run,
        "Skips a loop's test of a result, on the paths where that is a constant such as -1.",
        optional=True,
    ),
    Pass(
        "dispatch",
        dispatch.run,
        "Makes each parallel loop an entry point, and deals its indices out to the lanes.",
    ),
    Pass(
        "inline", inline.run, "Copies the functions that `dispatch` made back into their callers."
    ),
    Pass(
        "reprove",
        prove.reprove,
        "Proves and simplifies again, across the several indices of one lane.",
        optional=True,
    ),
    Pass(
        "widen",
        widen.run,
        "Merges accesses to neighbouring elements into loads and stores of up to 16 bytes.",
        optional=True,
    ),
    Pass("loops", loops.run, "Rewrites ranges that could overflow, or that WGSL cannot count."),
    Pass(
        "bounds",
        bounds.run,
        "Sends each access whose index may be bad through a helper that checks it.",
    ),
    Pass(
        "memory",
        memory.run,
        "Flattens arrays, packs narrow elements into words, and builds the missing atomics.",
    ),
    Pass("zero-shared", zero_shared.run, "Fills shared arrays with zeros before their first use."),
    Pass(
        "loop-budget",
        loop_budget.run,
        "Adds a test that finds out whether llvmpipe cut a loop short.",
    ),
    Pass("reports", reports.run, "Turns faults and `print` into writes to the status buffer."),
    Pass(
        "expand",
        expand.run,
        "Replaces each op that WGSL lacks, or gets wrong, with a call of a helper.",
    ),
    Pass(
        "represent",
        represent.run,
        "Widens narrow types to 32 bits, and splits 64-bit ones into `vec2<u32>`.",
    ),
    Pass("repromote", promote.run, "Turns the helpers' variables into values too."),
    Pass(
        "flatten",
        flatten.run,
        "Replaces deep branches and long rows of exits with flags, since drivers fail on them.",
    ),
    Pass(
        "relays",
        relays.run,
        "Passes the conditions of barriers through shared memory, where a compiler needs that.",
    ),
    Pass(
        "limits",
        limits.run,
        "Packs parameters past WGSL's 255 into tuples, and refuses nesting that browsers would.",
    ),
    Pass(
        "workarounds",
        workarounds.run,
        "Respells what the probe found that this device's shader compiler gets wrong.",
    ),
    Pass(
        "opaque",
        opaque.run,
        "Writes out the guards of floats, and hides the constants that WGSL forbids.",
    ),
    Pass("clean", prune.run, "Removes the code that the later passes left unused."),
)
STAGES = ("frontend", *(step.name for step in PASSES))


def stages(kernel: Kernel, target: Target, options: Options) -> Iterator[tuple[str, Kernel]]:
    """The kernel as the frontend made it, and after each pass."""
    yield "frontend", kernel
    validate(kernel, target, options)
    settings = Settings(target, options)
    for step in PASSES:
        kernel = step.apply(kernel, settings)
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
