"""Says in words what a line spends its time on, and what would make it cheaper."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from lanewise.base.errors import counted
from lanewise.base.source import Place
from lanewise.explain.checks import Check
from lanewise.explain.costs import Cost
from lanewise.ir.callgraph import instructions
from lanewise.ir.nodes import Access, Inst, Kernel, Space
from lanewise.ir.ops import OPS, Trait
from lanewise.ir.types import F32, F64, Scalar, element_of
from lanewise.lowering.settings import Settings

_MOST_CALLS = 4
_DIVISIONS = ("floordiv", "mod", "cdiv", "trunc_div", "trunc_rem", "mulmod")
_FLOAT_ARITHMETIC = ("add", "sub", "mul", "div", "sqrt", "fma")


def line_notes(
    stages: Mapping[str, Kernel], costs: Mapping[Place, Cost], left: list[Check], settings: Settings
) -> dict[Place, list[str]]:
    """Sentences, in which backquotes mark code."""
    notes = defaultdict(list, {place: list(_of_cost(cost)) for place, cost in costs.items()})
    for check in left:
        axis = "" if check.axis is None else f" on axis {check.axis}"
        text = f"`{check.span.text}` is checked{axis}: {check.reason}."
        notes[check.span.place].append(text)
    # By this stage the optimisations are done, and the ops are still those that the user wrote.
    bodies = [loop.body for loop in stages["widen"].loops]
    for inst in instructions(*bodies):
        is_users = not inst.span.is_compilers and all(inst.span != body.span for body in bodies)
        if is_users and (advice := _advice(inst, settings)):
            notes[inst.span.place].append(advice)
    return {place: list(dict.fromkeys(texts)) for place, texts in notes.items() if texts}


def _of_cost(cost: Cost) -> Iterator[str]:
    dearest = sorted(cost.calls.items(), key=lambda pair: -pair[0][1] * pair[1])[:_MOST_CALLS]
    if calls := [
        f"`{name}`{f' {times} times' * (times > 1)} ({counted(each, 'operation')})"
        for (name, each), times in dearest
    ]:
        others = len(cost.calls) - len(calls)
        yield f"It calls {', '.join(calls)}{f' and {others} more' * bool(others)}."
    if cost.loops:
        yield f"It is inside {counted(cost.loops, 'loop')}, so an index pays that on every trip."


def _advice(inst: Inst, settings: Settings) -> str | None:
    op, type_ = OPS[inst.op], inst.args[0].type if inst.args else None
    if isinstance(inst.attr, Access):
        buffer, is_atomic = inst.attr.buffer, op.has(Trait.ATOMIC)
        is_stored = buffer.space is Space.STORAGE
        if inst.op == "store" and is_stored and element_of(buffer.element).bits < 32:
            return (
                f"Storing one narrow element of `{buffer.name}` takes two atomics. A `grid` loop "
                "that touches it only at its own index stores whole words."
            )
        if is_atomic and is_stored:
            return f"Lanes that meet at one element of `{buffer.name}` wait for each other."
    if inst.op == "barrier":
        return "Every lane waits here for its whole group."
    if not isinstance(type_, Scalar):
        return None
    if type_ is F64 and inst.op not in settings.hardware_f64 and inst.op in _FLOAT_ARITHMETIC:
        return "This target has no exact f64 for this, so it is done in software."
    is_function = op.has(Trait.HAS_RAW) and not op.has(Trait.CHEAP)
    if type_ is F32 and is_function and settings.options.fast_math is not True:
        name = "/" if inst.op == "div" else inst.op
        quality = "keeps to its stated error" if op.has(Trait.APPROXIMATE) else "has numpy's bits"
        return f"`{name}` {quality}; `fast_math=True` takes the device's own."
    if type_.is_integer and type_.bits == 64 and inst.op in _DIVISIONS:
        return "64-bit division is long. By a constant or a scalar argument, `//` and `%` multiply."
    if type_.is_integer and type_.bits == 64 and inst.op in ("mul", "mulhi"):
        fix = '`int64="auto"` uses the device\'s own, where it has them'
        return None if settings.native_int64 else f"64-bit products are made of 32-bit ones; {fix}."
    return None
