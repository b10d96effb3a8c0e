"""Follows each `int` that has overflowed, to see whether that changes anything.

A wrapped value is harmless if the arm that computes it is not chosen, or if the expression still
ends on its exact value, as `mask: u32 = 1 << 31` does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lanewise.ir.nodes import Inst
from lanewise.ir.ops import OPS, Trait, apply
from lanewise.ir.types import BOOL, I64, Lanes

# Exact values are clipped here, which keeps them unequal to any wrapped one.
_HUGE = 2**61
_ESTIMATES: dict[str, Any] = {"mul": np.multiply, "pow": np.power, "shl": lambda x, k: x * 2**k}


@dataclass(frozen=True, slots=True)
class Taint:
    """Marks a value that an overflow has changed, and says where that happened."""

    lanes: Lanes
    """A mask of the lanes in which the value differs from what Python's integers would give."""
    exact: Lanes | None
    origin: Inst
    operands: Sequence[Lanes]
    """The operands of `origin`, which is the first op that overflowed."""


def follow(
    inst: Inst, args: Sequence[Any], result: Any, taints: Sequence[Taint | None]
) -> Taint | None:
    """The taint of an arithmetic op's result, given those of its operands."""
    first = next(filter(None, taints), None)
    if first is None and not (inst.is_int and OPS[inst.op].has(Trait.CAN_OVERFLOW)):
        return None
    lanes: Any = [taint.lanes if taint else np.False_ for taint in taints]
    is_exact = inst.is_int or (inst.op == "cast" and inst.scalar.is_integer)
    is_exact &= not any(x.dtype.hasobject for x in args if isinstance(x, np.ndarray))
    exact = None
    if is_exact and all(taint is None or taint.exact is not None for taint in taints):
        values = [
            x if taint is None else taint.exact for x, taint in zip(args, taints, strict=True)
        ]
        exact = _exactly(inst.op, [np.asarray(x).astype(np.int64) for x in values])
        lanes = exact != result
    elif inst.op == "select":
        lanes = lanes[0] | np.where(args[0], lanes[1], lanes[2])
    elif inst.type is BOOL and inst.op in ("and", "or"):
        lanes = lanes[0] | (args[0] == (inst.op == "and")) & lanes[1]
    else:
        lanes = np.logical_or.reduce(np.broadcast_arrays(*lanes))
    if not lanes.any():
        return None
    return Taint(lanes, exact, *((first.origin, first.operands) if first else (inst, args)))


def _exactly(op: str, values: list[Lanes]) -> Lanes:
    if op == "cast":
        return values[0]
    exact = np.clip(apply(OPS[op], values, I64), -_HUGE, _HUGE)
    if op in _ESTIMATES:
        estimate = _ESTIMATES[op](*(x.astype(np.float64) for x in values))
        exact = np.where(abs(estimate) > _HUGE, np.where(estimate < 0, -_HUGE, _HUGE), exact)
    return exact
