"""Respells what the probe found that the device's shader compiler gets wrong, as FXC does."""

from lanewise.ir.nodes import OPAQUE_ZERO, Inst, Kernel, constant
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.target import DROPS_SIGN_TESTS, LOSES_MINUS_ZERO, REFUSES_NEGATED_BITS
from lanewise.ir.types import F32, I32, U32, Vector
from lanewise.lowering.settings import Settings

_SIGN_BIT = 1 << 31
# By comparison and the position of its zero: how the other operand's sign bit compares with 0.
_SIGN_TESTS = {("ge", 1): "eq", ("le", 0): "eq", ("lt", 1): "ne", ("gt", 0): "ne"}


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
        for position, arg in enumerate(args if DROPS_SIGN_TESTS in self._faults else ()):
            test = _SIGN_TESTS.get((inst.op, position))
            if test and arg.type is I32 and arg.is_constant and arg.attr == 0:
                return b.op(test, b.op("raw_shr", args[1 - position], constant(U32, 31)), 0)
        return super().rewrite(inst, args)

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
