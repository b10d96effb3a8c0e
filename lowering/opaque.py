"""Hides from the shader compiler the floats that it would refuse or fold wrongly.

WGSL forbids a constant that is infinite or NaN, and drivers assume that there are none: they fold
`x * 0.0` and `x - x` to 0, and `(a + b) - a` to `b`. Bits combined with a zero that arrives at
run time are safe from all that.
"""

import math

import numpy as np

from lanewise.ir.builder import named
from lanewise.ir.nodes import OPAQUE_ZERO, Inst, Kernel
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import U32, Scalar, Type, scalars_in
from lanewise.lowering.settings import Settings


def hide_special_floats(kernel: Kernel, _: Settings) -> Kernel:
    return _Opaque().kernel(kernel)


def _has_floats(type_: Type) -> bool:
    return any(scalar.kind == "f" for scalar in scalars_in(type_))


def _is_special(number: float, type_: Scalar) -> bool:
    if number == 0:
        return math.copysign(1, number) < 0
    return not float(np.finfo(type_.dtype).tiny) <= abs(number) < math.inf


def _look_alike(a: Inst, b: Inst, depth: int = 4) -> bool:
    """Whether a driver is likely to find that they are one value."""
    if a is b or not depth or a.op in ("param", "const") or (a.op, a.attr) != (b.op, b.attr):
        return a is b
    return all(_look_alike(*pair, depth - 1) for pair in zip(a.args, b.args, strict=False))


class _Opaque(Rewriter):
    def applies_to(self, inst: Inst) -> bool:
        return any(_has_floats(value.type) for value in (inst, *inst.args))

    def _from_bits(self, bits: Inst, to: Scalar) -> Inst:
        b, zero = self.b, OPAQUE_ZERO.leaf()
        zero = zero if to.unsigned is U32 else b.emit("raw_cast", [zero], to.unsigned)
        return b.bitcast(b.op("xor", b.cast(bits, to.unsigned), zero), to)

    def _hidden(self, value: Inst) -> Inst:
        return self._from_bits(self.b.bitcast(value, value.scalar.unsigned), value.scalar)

    def _constant(self, old: Inst, zero_too: bool) -> Inst:
        if not _has_floats(old.type):
            return old
        if not isinstance(old.type, Scalar):
            parts = [self._constant(part, zero_too) for part in self.b.components(old)]
            return self.b.construct(parts, old.type)
        if not _is_special(old.attr, old.type) and not (zero_too and old.attr == 0):
            return old
        name = "nan" if math.isnan(old.attr) else "inf" if old.attr == math.inf else old.name
        return named(self._hidden(old), name)

    def leaf(self, old: Inst) -> Inst:
        return self._constant(old, zero_too=False) if old.is_constant else old

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if inst.op == "opaque":
            return self._hidden(args[0])
        if inst.op == "bitcast" and _has_floats(inst.type) and args[0].is_constant:
            return self._from_bits(args[0], inst.scalar)
        if inst.op in ("mul", "raw_div") and _has_floats(inst.type):
            args = [self._constant(x, zero_too=True) if x.is_constant else x for x in args]
        is_difference = inst.op == "sub" and isinstance(inst.type, Scalar) and inst.type.kind == "f"
        if is_difference and _look_alike(args[0], args[1]):
            args[1] = self._hidden(args[1])
        return super().rewrite(inst, args)
