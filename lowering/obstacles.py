"""Finds what keeps a function from standing alone, with no host, bindings or group around it."""

from collections.abc import Iterator
from dataclasses import replace

from lanewise.base.errors import Code, Diagnostic
from lanewise.base.source import NOWHERE, Span
from lanewise.ir import effects
from lanewise.ir.callgraph import accesses, instructions
from lanewise.ir.nodes import Access, Function, Inst, Kernel, Loop, Space, walk
from lanewise.ir.ops import OPS, Effect, Trait
from lanewise.ir.types import element_of
from lanewise.lowering.legalise.limits import MAX_PARAMETERS
from lanewise.lowering.passes import PASSES, STAGES
from lanewise.lowering.settings import Settings

# Chromium makes no pipeline that indexes a larger constant array.
_TABLE_BYTES = 65_536


def as_kernel(*functions: Function) -> Kernel:
    """The form that passes take. Like an entry point, each function is called from outside."""
    loops = tuple(Loop(function, (), workgroup=(1,), dispatched=True) for function in functions)
    return Kernel("library", NOWHERE, (), (), loops)


def obstacles(function: Function, name: str, settings: Settings) -> list[Diagnostic]:
    """An error for each thing in `function`, or in what it calls, that a library cannot do."""
    found = list(_structural(function)) or list(_reports(function, settings))
    own = {function.span, *(inst.span for inst in walk(function.body))}
    note = f"`{name}` calls this", function.span
    return [
        replace(refusal(name, reason, span, fix), notes=() if span in own else (note,))
        for reason, span, fix in dict.fromkeys(found)
    ]


def refusal(name: str, reason: str, span: Span, fix: str) -> Diagnostic:
    return Diagnostic(Code.NEEDS_HOST, f"`{name}` cannot stand alone: {reason}", span, fix)


def _structural(function: Function) -> Iterator[tuple[str, Span, str]]:
    """The reason, place and fix of each obstacle that no proof could remove."""
    if len(function.params) > MAX_PARAMETERS:
        yield f"WGSL allows {MAX_PARAMETERS} parameters", function.span, "pass some in a tuple"
    for inst in instructions(function):
        row = OPS[inst.op]
        buffer = inst.attr.buffer if isinstance(inst.attr, Access) else None
        if row.effects & Effect.COOPERATES or (buffer and buffer.space is Space.SHARED):
            reason = f"`{inst.span.text or inst.op}` needs a group of lanes"
            yield reason, inst.span, "do that in your shader, and pass the result"
        elif row.has(Trait.ATOMIC):
            yield f"`{inst.op}` needs memory that lanes share", inst.span, "do that in your shader"
        elif buffer and buffer.space is Space.STORAGE:
            yield f"`{buffer.name}` needs a binding", inst.span, "pass its elements as values"
        for argument in (arg.attr for arg in inst.args if arg.op == "arg"):
            yield f"`{argument.name}` is a kernel's argument", inst.span, "make it a parameter"


def _reports(function: Function, settings: Settings) -> Iterator[tuple[str, Span, str]]:
    """The same for what is left to tell the host, or to store, once the optimiser has done."""
    if not any(map(_may_need_host, instructions(function))):
        return
    # Whether a check can fail is a fact about the function, so it does not hang on `optimize`.
    settings = replace(settings, options=replace(settings.options, optimize=True))
    kernel = as_kernel(function)
    for step in PASSES[: STAGES.index("prune")]:
        kernel = step.run(kernel, settings)
    proved = kernel.loops[0].body
    for inst in instructions(proved):
        if inst.op == "print":
            yield "`print` needs a host to write its line", inst.span, "return the value instead"
        elif inst.op == "fault":
            reason = f"no host would hear of this check failing ({inst.attr.message})"
            yield reason, inst.span, "rule the case out with an `if`, or return a flag for it"
        elif isinstance(inst.attr, Access) and inst.attr.checked and settings.options.checks_bounds:
            reason = f"no host would hear of an index outside `{inst.attr.buffer.name}` here"
            fix = 'bound the index with `%`, `&`, `clamp` or an `if`, or use bounds="unchecked"'
            yield reason, inst.span, fix
    for table, uses in accesses(proved).items():
        longest = _TABLE_BYTES * 8 // element_of(table.element).widened.bits
        if len(table.data) > longest:
            reason = f"a browser takes no table as long as `{table.name}` in a shader's text"
            yield reason, uses[0].span, f"keep to {longest:,} entries, or pass the entry"


def _may_need_host(inst: Inst) -> bool:
    is_checked = bool(effects.of(inst) & Effect.FAULTS)
    return is_checked or inst.op == "print" or isinstance(inst.attr, Access)
