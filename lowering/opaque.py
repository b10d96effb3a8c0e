"""Hides from the shader compiler the floats that it would refuse or fold wrongly.

WGSL forbids a constant that is infinite or NaN, and drivers assume that there are none: they fold
`x * 0.0` and `x - x` to 0, and `(a + b) - a` to `b`. Bits combined with a zero that arrives at
run time are safe from all that.
"""

import math
import struct

from lanewise.ir.builder import named
from lanewise.ir.nodes import OPAQUE_ZERO, Inst, Kernel, constant
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import F32, U32, Scalar, element_of, scalars_in
from lanewise.lowering.settings import Settings

_SMALLEST_NORMAL = 2.0**-126


def hide_special_floats(kernel: Kernel, _: Settings) -> Kernel:
    return _Opaque().kernel(kernel)


def _is_special(number: float) -> bool:
    if number == 0:
        return math.copysign(1, number) < 0
    return not _SMALLEST_NORMAL <= abs(number) < math.inf


def _look_alike(a: Inst, b: Inst, depth: int = 4) -> bool:
    """Whether a driver is likely to find that they are one value."""
    if a is b or not depth or a.op in ("param", "const") or (a.op, a.attr) != (b.op, b.attr):
        return a is b
    return all(_look_alike(*pair, depth - 1) for pair in zip(a.args, b.args, strict=False))


class _Opaque(Rewriter):
    def applies_to(self, inst: Inst) -> bool:
        return any(F32 in scalars_in(value.type) for value in (inst, *inst.args))

    def _from_bits(self, bits: Inst) -> Inst:
        return self.b.bitcast(self.b.op("xor", bits, OPAQUE_ZERO.leaf()), F32)

    def _constant(self, old: Inst, zero_too: bool) -> Inst:
        if F32 not in scalars_in(old.type):
            return old
        if not isinstance(old.type, Scalar):
            parts = [self._constant(part, zero_too) for part in self.b.components(old)]
            return self.b.construct(parts, old.type)
        if not _is_special(old.attr) and not (zero_too and old.attr == 0):
            return old
        (bits,) = struct.unpack("<I", struct.pack("<f", old.attr))
        name = "nan" if math.isnan(old.attr) else "inf" if old.attr == math.inf else old.name
        return named(self._from_bits(constant(U32, bits)), name)

    def leaf(self, old: Inst) -> Inst:
        return self._constant(old, zero_too=False) if old.is_constant else old

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if inst.op == "opaque":
            return self._from_bits(self.b.bitcast(args[0], U32))
        if inst.op == "bitcast" and inst.type is F32 and args[0].is_constant:
            return self._from_bits(self.b.cast(args[0], U32))
        if inst.op == "mul" and element_of(inst.type) is F32:
            args = [self._constant(x, zero_too=True) if x.is_constant else x for x in args]
        if inst.op == "sub" and inst.type is F32 and _look_alike(args[0], args[1]):
            args[1] = self._from_bits(self.b.bitcast(args[1], U32))
        return super().rewrite(inst, args)
