"""Respells what the probe found that the device's shader compiler gets wrong, as FXC does."""

from lanewise.ir.nodes import OPAQUE_ZERO, Access, Inst, Kernel, Space, constant
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.target import (
    CONFUSES_SIGNS,
    FOLDS_SCALED_MASKS,
    LOSES_MINUS_ZERO,
    REFUSES_DEAD_INDICES,
    REFUSES_NEGATED_BITS,
)
from lanewise.ir.types import F32, I32, U32, Vector
from lanewise.lowering.settings import Settings

_SIGN_BIT = 1 << 31
_ORDERINGS = ("lt", "le", "gt", "ge")


def run(kernel: Kernel, settings: Settings) -> Kernel:
    faults = settings.target.compiler_faults
    return _Workarounds(faults).kernel(kernel) if faults else kernel


class _Workarounds(Rewriter):
    """Carries out the workaround for each of `faults`."""

    def __init__(self, faults: tuple[str, ...]) -> None:
        super().__init__()
        self._faults = faults

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        b, type_ = self.b, inst.type
        if inst.op == "bitcast" and type_ is F32 and not args[0].is_constant:
            return self._as_float(b.cast(args[0], U32))
        if inst.op in ("neg", "abs") and REFUSES_NEGATED_BITS in self._faults:
            if type_ is F32:
                return self._with_sign(inst.op, args[0])
            if isinstance(type_, Vector) and type_.element is F32:
                return b.construct(
                    [self._with_sign(inst.op, x) for x in b.components(args[0])], type_
                )
        is_fixed = isinstance(inst.attr, Access) and inst.attr.buffer.space is not Space.STORAGE
        if is_fixed and REFUSES_DEAD_INDICES in self._faults and args and not args[0].is_constant:
            args[0] = b.op("add", args[0], b.cast(OPAQUE_ZERO.leaf(), args[0].type))
        if inst.op in _ORDERINGS and CONFUSES_SIGNS in self._faults and args[0].type in (I32, U32):
            return self._compared(inst.op, *args)
        if inst.op == "mul" and FOLDS_SCALED_MASKS in self._faults and type_ in (I32, U32):
            value, factor = sorted(args, key=lambda arg: arg.is_constant)
            if factor.is_constant and factor.attr > 0 and factor.attr.bit_count() == 1:
                return b.op("raw_shl", value, constant(U32, factor.attr.bit_length() - 1))
        return super().rewrite(inst, args)

    def _compared(self, op: str, left: Inst, right: Inst) -> Inst:
        """One side is disguised, differently for each signedness, so no fact carries over."""
        b, zero = self.b, self.b.cast(OPAQUE_ZERO.leaf(), left.type)
        disguise = "add" if left.type is I32 else "xor"
        if right.is_constant:
            return b.op(op, left, b.op(disguise, zero, right))
        return b.op(op, b.op(disguise, zero, left), right)

    def _with_sign(self, op: str, value: Inst) -> Inst:
        b = self.b
        bits = b.bitcast(value, U32)
        return self._as_float(
            b.op("xor", bits, _SIGN_BIT) if op == "neg" else b.op("and", bits, _SIGN_BIT - 1)
        )

    def _as_float(self, bits: Inst) -> Inst:
        """With a run-time zero, the compiler cannot tell that the bits are those of 0.0 or -0.0."""
        if LOSES_MINUS_ZERO in self._faults:
            bits = self.b.op("add", bits, OPAQUE_ZERO.leaf())
        return self.b.bitcast(bits, F32)
