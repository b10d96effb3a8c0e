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
    start, stop, step = inst.args
    greatest = _greatest(stop, values)
    if greatest is None:
        return _GUESSED_TRIPS
    # Lanes that share a range step by some multiple of their number.
    factors = step.args if step.op == "mul" else [step]
    least_step = max(abs(_number(factor, values) or 1) for factor in factors)
    return max(abs(greatest - (_number(start, values) or 0)) // least_step, 1)


def _greatest(value: Inst, values: Values) -> int | None:
    if value.op != "select":
        return _number(value, values)
    one, other = (_number(side, values) for side in value.args[1:])
    return None if one is None or other is None else max(one, other)


def _number(value: Inst, values: Values) -> int | None:
    found = value.attr if value.is_constant else value.op == "arg" and values.get(value.attr.key)
    return None if found is None or found is False else int(found)
