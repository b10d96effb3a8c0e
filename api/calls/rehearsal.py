"""Runs a scheduled kernel's host code with no launches, so that a bad call changes no array."""

from collections.abc import Callable, Iterable, MutableMapping
from math import prod
from typing import Any

from lanewise.base.errors import Code, LanewiseError, error
from lanewise.ir import effects, schedule
from lanewise.ir.nodes import Loop
from lanewise.ir.ops import Effect
from lanewise.ir.reports import Values, leaf_value
from lanewise.ir.types import MAX_SIZE
from lanewise.programs.driver import Program


def rehearse(program: Program, values: MutableMapping[str, Any]) -> None:
    """Raises what the host code or a launch would, and leaves the arrays' sizes in `values`."""
    if _cannot_fail(program, values):
        return
    try:
        _run(program, values, None)
    except LanewiseError:
        if not any(inst.op == "print" for inst in program.setup_instructions):
            raise
    else:
        return
    _run(program, values, print)  # fails again, after the lines that lead up to it


def _cannot_fail(program: Program, values: Values) -> bool:
    """Whether the host code has no checks, and every size is known and good without it."""
    code, loops = program.setup_instructions, program.kernel.loops
    bound = {inst.attr.key for inst in code if inst.op == "bind"}
    extents = [x.attr for loop in loops for x in loop.extents if x.op == "arg"]
    shapes = [x.attr for buffer in program.kernel.buffers for x in buffer.shape if x.op == "arg"]
    if any(effects.of(inst) & Effect.FAULTS for inst in code) or any(
        bound & schedule.sources_of(size)
        for size in (*extents, *shapes, *program.formulas.values())
    ):
        return False
    try:
        _check(loops, program.formulas, values)
    except LanewiseError:
        return False  # but that loop may never run
    return True


def _check(loops: Iterable[Loop], formulas: Iterable[str], values: Values) -> None:
    for key in formulas:
        values[key]  # which refuses one that is out of range
    for loop in loops:
        check_extents(loop, values)


def _run(
    program: Program, values: MutableMapping[str, Any], on_print: Callable[[str], None] | None
) -> None:
    changing = schedule.changing_keys(program.kernel)

    def checker(loops: list[Loop]) -> Callable[[], None]:
        formulas = [a.key for loop in loops for a in schedule.arguments_of(loop) if a.formula]
        is_needed, changes = True, not changing.isdisjoint(formulas)
        changes |= any(x.op == "arg" and x.attr.key in changing for y in loops for x in y.extents)

        def check() -> None:
            nonlocal is_needed
            if is_needed:
                is_needed = changes
                _check(loops, formulas, values)

        return check

    by_label = schedule.loops_by_label(program.kernel)
    program.host_code.run(values, {k: checker(loops) for k, loops in by_label.items()}, on_print)


def check_extents(loop: Loop, values: Values) -> None:
    extents = [leaf_value(extent, values) for extent in loop.extents]
    if min(extents) > 0 and prod(extents) > MAX_SIZE:
        message = f"this loop has {prod(extents):,} indices, and the limit is {MAX_SIZE:,}"
        fix = "give each index a `range` loop over part of the work"
        raise error(Code.TARGET_LIMIT, message, loop.body.span, fix)
