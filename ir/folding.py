"""Rewrites that the builder applies to each new instruction.

They run even with `optimize=False`: WGSL evaluates constant expressions itself and rejects those
that overflow or divide by zero, so none may reach it.
"""

from typing import TYPE_CHECKING

import numpy as np

from lanewise.ir.nodes import Inst, constant
from lanewise.ir.ops import COMPARISONS, OPS, Trait, apply, is_arithmetic, with_trait
from lanewise.ir.types import BOOL, U64, Scalar, holds

if TYPE_CHECKING:
    from lanewise.ir.builder import Builder

_ASSOCIATIVE = with_trait(Trait.ASSOCIATIVE)
_ZERO_IS_IDENTITY = with_trait(Trait.ZERO_IS_IDENTITY)


def fold(b: "Builder", inst: Inst) -> Inst | None:
    """A simpler value equal to `inst`, which is in no block yet, or None."""
    if inst.op == "extract":
        return _extract(inst)
    if inst.op == "construct":
        return _construct(inst)
    if inst.op == "in_bounds" and not inst.attr.checked:
        return constant(BOOL, True)
    if inst.op == "load":
        return _table_entry(inst)
    if inst.op == "in_bounds" and not inst.attr.checked:
        return constant(BOOL, True)
    if not is_arithmetic(OPS[inst.op]):
        return None
    if inst.op in ("cast", "bitcast", "recast") and inst.args[0].type == inst.type:
        return inst.args[0]
    if inst.op == inst.args[0].op == "bitcast" and inst.args[0].args[0].type is inst.type:
        return inst.args[0].args[0]
    if all(arg.is_constant for arg in inst.args):
        return _evaluate(inst)
    if inst.op == "select":
        return _select(b, inst)
    if not isinstance(inst.type, Scalar) or inst.type.kind in "fc":
        return None
    return _unary(b, inst) if len(inst.args) == 1 else _binary(b, inst)


def _evaluate(inst: Inst) -> Inst | None:
    if inst.op == "select":
        return inst.args[1] if inst.args[0].attr else inst.args[2]
    if inst.op in ("opaque", "distinct"):
        return None
    operands = [np.array(arg.attr, _element(arg).dtype, ndmin=1).reshape(-1) for arg in inst.args]
    with np.errstate(all="ignore"):
        values = apply(OPS[inst.op], operands, _element(inst))
    if inst.op == "bitcast" and _element(inst).kind == "f" and np.isnan(values).any():
        return None  # a constant would lose the NaN's payload
    return constant(inst.type, values[0] if isinstance(inst.type, Scalar) else tuple(values))


def _element(inst: Inst) -> Scalar:
    first = inst.type if isinstance(inst.type, Scalar) else inst.type.items[0]
    assert isinstance(first, Scalar)
    return first


def _extract(inst: Inst) -> Inst | None:
    whole, index = inst.args[0], int(inst.attr)
    if whole.op == "construct":
        return whole.args[index]
    if not whole.is_constant:
        return None
    items = whole.type.split(whole.attr) if isinstance(whole.type, Scalar) else whole.attr
    return constant(inst.type, items[index])


def _construct(inst: Inst) -> Inst | None:
    if all(item.is_constant for item in inst.args):
        return constant(inst.type, tuple(item.attr for item in inst.args))
    if inst.args[0].op != "extract" or inst.args[0].args[0].type != inst.type:
        return None
    whole = inst.args[0].args[0]
    parts = ((item.op, item.args, item.attr) for item in inst.args)
    return whole if all(part == ("extract", (whole,), k) for k, part in enumerate(parts)) else None


def _table_entry(inst: Inst) -> Inst | None:
    table = inst.attr.buffer
    if not table.data or not table.shape or not all(index.is_constant for index in inst.args):
        return None
    position = 0
    for index, size in zip(inst.args, table.shape, strict=True):
        if not 0 <= index.attr < size.attr:
            return None
        position = position * size.attr + index.attr
    entry: Inst = table.data[position]
    return entry


def _select(b: "Builder", inst: Inst) -> Inst | None:
    condition, if_true, if_false = inst.args
    if condition.is_constant:
        return if_true if condition.attr else if_false
    if if_true is if_false:
        return if_true
    if condition.op == "not":
        return b.select(condition.args[0], if_false, if_true)
    if inst.type is BOOL and if_false.is_constant and not if_false.attr:
        return b.op("and", condition, if_true)
    if inst.type is BOOL and if_true.is_constant and if_true.attr:
        return b.op("or", condition, if_false)
    return None


def _unary(b: "Builder", inst: Inst) -> Inst | None:
    (inner,) = inst.args
    if inst.op in ("not", "neg") and inner.op == inst.op:
        return inner.args[0]
    if inst.op == "not" and inner.op in COMPARISONS and inner.args[0].scalar.kind != "f":
        return b.op(OPS[inner.op].opposite, *inner.args)
    if inst.op in ("low", "high") and inner.op == "join":
        return inner.args[inst.op == "high"]
    if inst.op == "cast" and inner.op == "cast" and inner.name is None:
        origin, middle, to = inner.args[0].scalar, inner.scalar, inst.scalar
        keeps_low_bits = to.is_integer and middle.bits >= to.bits
        is_whole = origin.kind in "bui" and middle.is_integer
        if is_whole and (holds(middle, origin) or keeps_low_bits):
            return b.cast(inner.args[0], to)
    return None


def _binary(b: "Builder", inst: Inst) -> Inst | None:
    op, left, right = inst.op, inst.args[0], inst.args[-1]
    if op == "within":
        return left if left.is_constant else None
    if op == "join":
        halves_of_one = (left.op, right.op) == ("low", "high") and left.args == right.args
        return b.cast(left.args[0], U64) if halves_of_one else None
    if left.is_constant and op in _ASSOCIATIVE:
        left, right = right, left
    if not right.is_constant or len(inst.args) != 2:
        return None
    type_, number = inst.scalar, right.attr
    if op in ("raw_shl", "raw_shr") and number >= type_.bits:
        return left  # undefined, and so unused; WGSL would refuse it
    if number == 0 and op in _ZERO_IS_IDENTITY:
        return left
    if number == 0 and op in ("mul", "and", "raw_floordiv", "raw_mod"):
        return right
    if number == 1 and op in ("mul", "raw_floordiv"):
        return left
    if op in ("and", "or") and number == (True if type_ is BOOL else type_.wrap(-1)):
        return left if op == "and" else right
    return None
