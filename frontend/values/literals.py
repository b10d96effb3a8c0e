"""Exact arithmetic on literals, before they have a type."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.base import limits
from lanewise.base.errors import Code, CompileError, error
from lanewise.base.source import Span
from lanewise.ir.integers import AT_ANY_WIDTH
from lanewise.ir.ops import OPS, apply
from lanewise.ir.signatures import Form
from lanewise.ir.types import C128

_INTEGER: dict[str, Callable[..., Any]] = {
    **AT_ANY_WIDTH,
    "shl": lambda a, b: a << b if a and b >= 0 else 0,
    "shr": lambda a, b: a >> b if 0 <= b <= limits.CONSTANT_BITS else -(a < 0),
    "pow": pow,
}


def has_exact_rule(op: str) -> bool:
    """Whether `op` means the same at every width that holds its result."""
    return op in _INTEGER or "f" in OPS[op].kinds


def fold(op: str, numbers: list[Any], span: Span) -> Any:
    if OPS[op].form is Form.TEST and OPS[op].arity == 2:
        return bool(getattr(operator, op)(*numbers))
    integers = [number for number in numbers if isinstance(number, int)]
    if len(integers) == len(numbers) and op in _INTEGER and not (op == "pow" and integers[1] < 0):
        if _least_bits(op, integers) > limits.CONSTANT_BITS:
            raise _too_large(span)
        result = int(_INTEGER[op](*integers))
        if result.bit_length() > limits.CONSTANT_BITS:
            raise _too_large(span)
        return result
    if any(isinstance(number, complex) for number in numbers):
        return _fold_complex(op, numbers, span)
    evaluate = OPS[op].evaluate
    assert evaluate is not None
    try:
        operands = [np.array([float(number)]) for number in numbers]
    except OverflowError:
        raise _too_large(span) from None
    with np.errstate(all="ignore"):
        value: float | bool = evaluate(*operands)[0].item()
    return value


def _fold_complex(op: str, numbers: list[Any], span: Span) -> Any:
    try:
        operands = list(map(complex, numbers))
    except OverflowError:
        raise _too_large(span) from None
    if op == "div" and operands[1]:
        return operands[0] / operands[1]  # Python's, which by a real number rounds only once
    with np.errstate(all="ignore"):
        return apply(OPS[op], [np.array([operand]) for operand in operands], C128)[0].item()


def _least_bits(op: str, integers: list[int]) -> int:
    """A lower bound on the bits in the result of `pow` or `shl`, found without computing it."""
    if op == "pow":
        return (abs(integers[0]).bit_length() - 1) * integers[1]
    return integers[1] if op == "shl" and integers[0] else 0


def _too_large(span: Span) -> CompileError:
    message = f"this constant is too large: integers may reach {limits.CONSTANT_BITS} bits"
    return error(Code.LIMIT, message, span, "give an operand a type, as in `u64(9)`, to wrap it")
