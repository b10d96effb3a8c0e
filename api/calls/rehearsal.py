"""Runs a scheduled kernel's host code with no launches, so that a bad call changes no array."""

from collections.abc import Callable, MutableMapping
from math import prod
from typing import Any

from lanewise.base.errors import Code, LanewiseError, error
from lanewise.ir import schedule
from lanewise.ir.nodes import Loop
from lanewise.ir.reports import Values, leaf_value
from lanewise.ir.types import MAX_SIZE
from lanewise.programs.driver import Program


def rehearse(program: Program, values: MutableMapping[str, Any]) -> None:
    """Raises what the host code or a launch would, and leaves the arrays' sizes in `values`."""
    try:
        _run(program, values, None)
    except LanewiseError:
        if not any(inst.op == "print" for inst in program.setup_instructions):
            raise
    else:
        return
    _run(program, values, print)  # fails again, after the lines that lead up to it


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
                for key in formulas:
                    values[key]  # which refuses one that is out of range
                for loop in loops:
                    check_extents(loop, values)

        return check

    by_label = schedule.loops_by_label(program.kernel)
    program.host_code.run(values, {k: checker(loops) for k, loops in by_label.items()}, on_print)


def check_extents(loop: Loop, values: Values) -> None:
    extents = [leaf_value(extent, values) for extent in loop.extents]
    if min(extents) > 0 and prod(extents) > MAX_SIZE:
        message = f"this loop has {prod(extents):,} indices, and the limit is {MAX_SIZE:,}"
        fix = "give each index a `range` loop over part of the work"
        raise error(Code.TARGET_LIMIT, message, loop.body.span, fix)
