"""Algebra on integers. It also puts equal values in one form, so that the builder shares them."""

from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Inst, Kernel, constant
from lanewise.ir.ops import COMPARISONS, Trait, with_trait
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import BOOL, U32, Scalar
from lanewise.lowering.settings import Settings

_ASSOCIATIVE = with_trait(Trait.ASSOCIATIVE)


def run(kernel: Kernel, _: Settings) -> Kernel:
    return Simplify().kernel(kernel)


class Simplify(Rewriter):
    """Applies the rules below to each integer op of two operands."""

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if len(args) == 2 and inst.attr is None and not inst.regions and inst.op != "construct":
            type_ = args[0].type
            if isinstance(type_, Scalar) and type_.kind != "f":
                return _binary(self.b, inst.op, *args) or super().rewrite(inst, args)
        return super().rewrite(inst, args)


def _binary(b: Builder, op: str, left: Inst, right: Inst) -> Inst | None:
    if left is right:
        if op in ("sub", "xor"):
            return constant(left.type, 0)
        if op in ("and", "or", "min", "max"):
            return left
        if op in COMPARISONS:
            return constant(BOOL, op in ("eq", "le", "ge"))
    if op in _ASSOCIATIVE and left.is_constant:
        left, right = right, left
    if right.is_constant and not left.is_constant:
        return _with_constant(b, op, left, right)
    # One side undoes what the other did.
    undone = {"sub": "add", "xor": "xor"}.get(op)
    if left.op == undone and right in left.args:
        return left.args[left.args[0] is right]
    if op == "add" and left.op == "sub" and left.args[1] is right:
        return left.args[0]
    return b.known(op, (right, left), left.type) if op in _ASSOCIATIVE else None


def _with_constant(b: Builder, op: str, value: Inst, number: Inst) -> Inst | None:
    type_ = value.scalar
    inner, operand = value.op, value.args[-1] if len(value.args) == 2 else value
    if operand.is_constant and operand.name is number.name is None:
        if op in ("add", "sub") and inner in ("add", "sub"):
            signs = {"add": 1, "sub": -1}
            total = type_.signed.wrap(signs[op] * number.attr + signs[inner] * operand.attr)
            return b.op("sub" if total < 0 else "add", value.args[0], abs(total))
        if op == inner and op in _ASSOCIATIVE:
            return b.op(op, value.args[0], b.op(op, operand, number))
        if op == inner and op in ("shl", "shr") and min(operand.attr, number.attr) >= 0:
            return b.op(op, value.args[0], constant(U32, min(operand.attr + number.attr, 64)))
    if op == "add" and type_.kind == "i" and type_.min < number.attr < 0 and not number.name:
        return b.op("sub", value, -number.attr)
    if op == "mul" and type_.bits == 64 and number.attr > 1 and number.attr.bit_count() == 1:
        return b.op("shl", value, constant(U32, number.attr.bit_length() - 1))
    return b.op(op, value, number) if op in _ASSOCIATIVE else None
