"""Which bounds checks remain in a kernel, and why each could not be proved away."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from lanewise.base.source import Span
from lanewise.ir.analysis.ranges import Range, analyse
from lanewise.ir.callgraph import callees_first, instructions
from lanewise.ir.nodes import Access, Function, Inst, Kernel, walk
from lanewise.ir.target import Options

_DEEPEST_ORIGIN = 200


@dataclass(frozen=True, slots=True)
class Check:
    """A bounds check that remains, and the reason that it could not be proved away."""

    span: Span
    array: str
    axis: int | None
    """None for an array with one axis."""
    reason: str


def checked_axes(kernel: Kernel) -> set[tuple[Span, int]]:
    found = instructions(*(loop.body for loop in kernel.loops))
    return {(i.span, axis) for i in found if isinstance(i.attr, Access) for axis in i.attr.checked}


def remaining(stages: Mapping[str, Kernel], options: Options) -> list[Check]:
    kernel, left = stages["prove"], checked_axes(stages["loops"])
    checks: dict[tuple[Span, int], Check] = {}
    for loop in kernel.loops if options.checks_bounds else ():
        for function in callees_first(loop.body):
            ranges = analyse(function, kernel.arguments, loop).operands
            for inst, axis in _checked(function):
                if (inst.span, axis) in left and (inst.span, axis) not in checks:
                    buffer = inst.attr.buffer
                    why = _reason(inst, axis, ranges[inst][axis], function, function is loop.body)
                    reason = why if options.optimize else "`optimize=False` proves nothing"
                    shown = axis if buffer.rank > 1 else None
                    checks[inst.span, axis] = Check(inst.span, buffer.name, shown, reason)
    return sorted(checks.values(), key=lambda check: (check.span.source.name, check.span.start))


def _checked(function: Function) -> Iterator[tuple[Inst, int]]:
    for inst in walk(function.body):
        if isinstance(inst.attr, Access):
            yield from ((inst, axis) for axis in inst.attr.checked)


def _reason(inst: Inst, axis: int, known: Range | None, function: Function, is_body: bool) -> str:
    size = inst.attr.buffer.shape[axis]
    limit = size.attr if size.is_constant else size.attr.shown
    risks = ["be negative"] if known is None or known.low < 0 else []
    risks += [f"reach `{limit}`"] if known is None or not known.is_below(size) else []
    cause = _origin(inst.args[axis], function, is_body)
    return f"the index{cause and f' {cause}, and'} may {' or '.join(risks)}"


def _origin(index: Inst, function: Function, is_body: bool) -> str:
    """Describes the nearest input to `index` that range analysis cannot see into, if any."""
    found = [index]
    for value in found:
        if isinstance(value.attr, Access):
            return f"depends on the contents of `{value.attr.buffer.name}`"
        if value.op == "call":
            return f"comes from `{value.attr.name}`"
        if value.op == "get":
            return f"depends on the variable `{value.attr.name}`"
        if value.op == "arg" and not value.attr.is_size and value.attr.formula is None:
            return f"depends on the scalar `{value.attr.name}`"
        if value in function.params and not is_body:
            return f"depends on an argument of `{function.name}`, which is not inlined"
        found += value.args if len(found) < _DEEPEST_ORIGIN else ()
    return ""
