"""Hides floats from the shader compiler, behind a zero that arrives at run time.

It spells the guards that `exact_floats` and the prelude ask for, as small functions that leave the
formula in view. It also hides the constants that WGSL forbids: infinities and NaN.
"""

import math
from collections.abc import Hashable

import numpy as np

from lanewise.ir.builder import Builder, named, new_function
from lanewise.ir.nodes import OPAQUE_ZERO, Function, Inst, Kernel, constant, parameter
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import F32, U32, Scalar, Type, Vector, element_of
from lanewise.lowering.legalise.float_flow import has_floats
from lanewise.lowering.settings import Settings

# For each guard, the name of its function and the comment above it.
_HELPERS = {
    "opaque": ("rounded", "Gives x. A driver cannot fuse, regroup or fold arithmetic across it."),
    "distinct": ("distinct", "Gives x, as a value that a driver cannot cancel against another."),
    "guarded_add": ("add", "a + b, in a form that this driver does not fuse or regroup."),
    "guarded_sub": ("sub", "a - b, in a form that this driver does not fuse or regroup."),
    "guarded_mul": ("mul", "a * b, in a form that this driver does not fuse or regroup."),
}


def run(kernel: Kernel, _: Settings) -> Kernel:
    return _Opaque().kernel(kernel)


def _is_special(number: float, type_: Scalar) -> bool:
    if number == 0:
        return math.copysign(1, number) < 0
    return not float(np.finfo(type_.dtype).tiny) <= abs(number) < math.inf


def _from_hidden_bits(b: Builder, bits: Inst, to: Scalar, op: str = "add") -> Inst:
    """Adding the zero is the default, because two XORs that a driver brings together cancel."""
    zero = OPAQUE_ZERO.leaf()
    # A hidden 0.0 is that zero itself, so an XOR with the same one would uncover it.
    zero = b.op("add", zero, zero) if op == "xor" else zero
    zero = zero if to.unsigned is U32 else b.emit("raw_cast", [zero], to.unsigned)
    return b.bitcast(b.op(op, b.cast(bits, to.unsigned), zero), to)


def _hidden(b: Builder, value: Inst, op: str = "add") -> Inst:
    return _from_hidden_bits(b, b.bitcast(value, value.scalar.unsigned), value.scalar, op)


def _guard(b: Builder, op: str, params: list[Inst]) -> Inst:
    """What the function for the guard `op` returns."""
    x, y, type_ = params[0], params[-1], params[0].type

    def hidden_number(number: float, name: str) -> Inst:
        return named(_hidden(b, constant(type_, number)), name)

    match op:
        case "guarded_add":
            return b.op("raw_fma", x, hidden_number(1.0, "one"), y)
        case "guarded_sub":
            return b.op("raw_fma", y, hidden_number(-1.0, "minus_one"), x)
        case "guarded_mul":
            return b.op("raw_fma", x, y, hidden_number(-0.0, "minus_zero"))
    return _hidden(b, x, "xor" if op == "distinct" else "add")


class _Opaque(Rewriter):
    """Turns each guard into a call, and each forbidden constant into hidden bits."""

    def __init__(self) -> None:
        super().__init__()
        self._helpers: dict[Hashable, Function] = {}

    def applies_to(self, inst: Inst) -> bool:
        return any(has_floats(value.type) for value in (inst, *inst.args))

    def _helper(self, op: str, type_: Type, arity: int) -> Function:
        if (op, type_) not in self._helpers:
            name, comment = _HELPERS[op]
            name += f"_vec{type_.size}" if isinstance(type_, Vector) else ""
            name += "" if element_of(type_) is F32 else f"_{type_}"
            params = [parameter(type_, each) for each in ("x" if arity == 1 else "ab")]
            function, b = new_function(name, params, type_)
            function.from_prelude, function.comment = True, comment
            if isinstance(type_, Vector):
                each = self._helper(op, type_.element, arity)
                function.comment = f"`{each.name}` for each component."
                rows = zip(*map(b.components, params), strict=True)
                b.emit("return", [b.construct([b.call(each, *row) for row in rows], type_)])
            else:
                b.emit("return", [_guard(b, op, params)])
            self._helpers[op, type_] = function
        return self._helpers[op, type_]

    def _constant(self, old: Inst, zero_too: bool) -> Inst:
        if not has_floats(old.type):
            return old
        if not isinstance(old.type, Scalar):
            parts = [self._constant(part, zero_too) for part in self.b.components(old)]
            return self.b.construct(parts, old.type)
        if not _is_special(old.attr, old.type) and not (zero_too and old.attr == 0):
            return old
        name = "nan" if math.isnan(old.attr) else "inf" if old.attr == math.inf else old.name
        return named(_hidden(self.b, old), name)

    def leaf(self, old: Inst) -> Inst:
        return self._constant(old, zero_too=False) if old.is_constant else old

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        is_hidden_constant = inst.args and inst.args[0].is_constant and not args[0].is_constant
        if inst.op == "opaque" and is_hidden_constant and isinstance(inst.type, Scalar):
            return args[0]  # a special value, which `leaf` has hidden
        if inst.op in _HELPERS:
            return self.b.call(self._helper(inst.op, inst.type, len(args)), *args)
        if inst.op == "bitcast" and has_floats(inst.type) and args[0].is_constant:
            return _from_hidden_bits(self.b, args[0], inst.scalar)
        if inst.op in ("mul", "raw_div") and has_floats(inst.type):
            # The prelude has no guards, and relies on `x * 0.0` for an infinite x.
            args = [self._constant(x, zero_too=True) if x.is_constant else x for x in args]
        return super().rewrite(inst, args)
