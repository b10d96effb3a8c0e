"""A rough count of the instructions that one lane runs, for keeping submissions short."""

from lanewise.ir.nodes import Block, Function, Inst
from lanewise.ir.reports import Values

_GUESSED_TRIPS = 1024


def of_block(block: Block, values: Values, known: dict[Function, int] | None = None) -> int:
    """`values` has those of the arguments that are known, which may be the bounds of loops."""
    known, total = {} if known is None else known, len(block)
    for inst in block:
        if inst.op == "call":
            if inst.attr not in known:
                known[inst.attr] = of_block(inst.attr.body, values, known)
            total += known[inst.attr]
        for region in inst.regions:
            total += of_block(region, values, known) * _trips(inst, values)
    return total


def _trips(inst: Inst, values: Values) -> int:
    if inst.op != "for":
        return 1 if inst.op == "if" else _GUESSED_TRIPS
    start, stop, step = (_number(arg, values) for arg in inst.args)
    if stop is None:
        return _GUESSED_TRIPS
    return max(abs(stop - (start or 0)) // abs(step or 1), 1)


def _number(value: Inst, values: Values) -> int | None:
    found = value.attr if value.is_constant else value.op == "arg" and values.get(value.attr.key)
    return None if found is None or found is False else int(found)
