"""Runs the passes that a user gave as `passes=`, and trusts nothing that they return."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from lanewise.base.errors import Code, CompileError, Diagnostic, error
from lanewise.base.source import Source
from lanewise.ir import module, runnable
from lanewise.ir.nodes import Kernel


def apply(kernel: Kernel, passes: Sequence[Callable[[Kernel], Kernel]]) -> Kernel:
    original, kernel = kernel, module.copy(kernel)
    for step in passes:
        name = getattr(step, "__name__", type(step).__name__)
        try:
            kernel = _admitted(step(kernel), original)
        except CompileError as problem:
            first, *rest = problem.diagnostics
            span = original.span if first.span.is_nowhere else first.span
            message = f"the pass `{name}` made bad IR: {first.message}"
            raise CompileError(replace(first, message=message, span=span), *rest) from problem
        except Exception as problem:
            problem.add_note(f"in the pass `{name}`, on the kernel `{original.name}`")
            raise
    return kernel


def _admitted(made: object, original: Kernel) -> Kernel:
    if not isinstance(made, Kernel):
        message = f"it returned {'None' if made is None else f'a {type(made).__name__}'}"
        raise error(Code.MALFORMED, message, original.span, "return an `ir.Kernel`")
    try:
        module.check_form(made)
        kernel = replace(module.copy(made), name=original.name, heading=original.heading)
        runnable.admit(kernel, original)
    except CompileError as problem:
        raise CompileError(_shown_in_text(problem.diagnostics[0], made)) from None
    return kernel


def _shown_in_text(found: Diagnostic, made: Kernel) -> Diagnostic:
    """Adds the line of IR, since the error itself points at the source that the IR came from."""
    with suppress(Exception):  # it may be too damaged to print
        try:
            module.verify(module.from_source(Source("<ir>", str(made))))
        except CompileError as problem:
            return replace(found, notes=(*found.notes, ("in its IR", problem.diagnostics[0].span)))
    return found
