"""Works out the types that handwritten IR leaves out, from each op's signature."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from lanewise.base.errors import Code, error
from lanewise.base.source import Span
from lanewise.ir import signatures as sig
from lanewise.ir.nodes import Function, Inst, constant, parameter
from lanewise.ir.ops import OPS, Trait
from lanewise.ir.types import BOOL, C64, F32, I32, VOID, Number, Scalar, Tuple, Type

# A value, or a bare number or tuple of numbers, which takes the type that its place calls for.
Operand: TypeAlias = Inst | Number | tuple[Any, ...]


def infer(
    op: str, operands: Sequence[Operand], result: Type | None, attr: Any, function: Function
) -> tuple[list[Type], Type | None]:
    """The operands' types and the result's. That is None if the instruction must state it."""
    signature = OPS[op].signature
    rules = signature.operands
    # These operands have one type between them.
    tied = [k for k, rule in enumerate(rules[: len(operands)]) if rule in sig.TIED]
    known = [x.type for k in tied if isinstance(x := operands[k], Inst)]
    if result is not None and (signature.result is sig.first or sig.own in rules):
        known.append(result)
    types = [
        known[0] if known and k in tied and not isinstance(x, Inst) else _own_type(x)
        for k, x in enumerate(operands)
    ]
    if signature.needs_operands and not operands:
        return types, result or VOID
    if result is None and op in ("select", "construct"):
        result = types[-1] if op == "select" else Tuple(tuple(types))

    probe = Inst(op, tuple(parameter(type_, None) for type_ in types), result or VOID, attr)
    for k, wanted in enumerate(signature.expected_operands(probe, function)[: len(operands)]):
        if not isinstance(operands[k], Inst) and not isinstance(wanted, sig.Pattern):
            types[k] = wanted
    if op == "for" and len(operands) == 3 and isinstance(operands[2], int):
        types[2] = _type_of_step(operands[2], attr.type)
    if result is None and OPS[op].has(Trait.ATOMIC) and signature.result != VOID:
        result = attr.buffer.element
    if result is None:
        found = signature.expected_result(probe, function)
        result = None if isinstance(found, sig.Pattern) else found
    return types, result


def _type_of_step(step: int, index: Type) -> Type:
    """A step has the index's width, and is unsigned only if it must be."""
    if not isinstance(index, Scalar) or not index.is_integer:
        return index
    return index.signed if step <= index.signed.max else index.unsigned


def value_of(operand: Operand, span: Span) -> Inst:
    """A value, where its place calls for no type in particular."""
    operand = operand.item() if isinstance(operand, np.generic) else operand
    return as_value(operand, _own_type(operand), span)


def _own_type(operand: Any) -> Type:
    if isinstance(operand, Inst):
        return operand.type
    if isinstance(operand, tuple):
        return Tuple(tuple(map(_own_type, operand)))
    if isinstance(operand, complex):
        return C64
    return BOOL if isinstance(operand, bool) else I32 if isinstance(operand, int) else F32


def as_value(operand: Operand, type_: Type, span: Span) -> Inst:
    """A bare number as a constant. Unlike `constant`, it refuses one that would wrap."""
    if isinstance(operand, Inst):
        return operand
    operand = operand.item() if isinstance(operand, np.generic) else operand
    if not fits(operand, type_):
        message = f"{operand!r:.40} does not fit in {type_}"
        raise error(Code.LITERAL_RANGE, message, span, "write a value of that type")
    return constant(type_, operand)


def fits(value: Any, type_: Type) -> bool:
    if not isinstance(type_, Scalar):
        same_length = isinstance(value, tuple) and len(value) == len(type_.items)
        return same_length and all(map(fits, value, type_.items))
    if isinstance(value, bool) or type_.kind == "b":
        return isinstance(value, bool) and type_.kind == "b"
    if type_.kind == "c" and isinstance(value, complex):
        return fits(value.real, type_.plain) and fits(value.imag, type_.plain)
    if type_.is_integer:
        return isinstance(value, int) and type_.min <= value <= type_.max
    if not isinstance(value, int | float) or (isinstance(value, int) and abs(value) >> 1023):
        return False
    with np.errstate(over="ignore"):
        return not math.isfinite(value) or math.isfinite(type_.dtype.type(float(value)))
