"""Turns division by a run-time scalar into a multiplication by a reciprocal from the host."""

from lanewise.ir.nodes import Argument, Inst, Kernel
from lanewise.ir.reciprocals import Reciprocal
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import U32, Scalar, holds
from lanewise.lowering.prelude_loader import prelude_function
from lanewise.lowering.settings import Settings

# The helper for signed operands, and which of its two results is wanted.
_DIVISIONS = {
    "floordiv": ("signed_divide_by", 0),
    "mod": ("signed_divide_by", 1),
    "trunc_div": ("signed_truncate_by", 0),
    "trunc_rem": ("signed_truncate_by", 1),
}


def run(kernel: Kernel, settings: Settings) -> Kernel:
    return _Reciprocals().kernel(kernel) if settings.target.host_knows_scalars else kernel


def _argument_behind(value: Inst) -> Argument | None:
    if value.op == "cast":
        inner = value.args[0]
        is_size = inner.op == "arg" and inner.attr.is_size and value.scalar.bits >= 32
        value = inner if is_size or holds(value.scalar, inner.scalar) else value
    return value.attr if value.op == "arg" and not value.attr.derived else None


class _Reciprocals(Rewriter):
    """Rewrites each division by an argument, and adds the arguments that this needs."""

    def __init__(self) -> None:
        super().__init__()
        self._derived: dict[tuple[Reciprocal, Scalar], Argument] = {}

    def applies_to(self, inst: Inst) -> bool:
        is_division = inst.op in _DIVISIONS and inst.scalar.is_integer
        return is_division and _argument_behind(inst.args[1]) is not None

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if not self.applies_to(inst):
            return super().rewrite(inst, args)
        b, wide, divisor = self.b, inst.scalar.widened, _argument_behind(inst.args[1])
        assert divisor is not None
        name, position = _DIVISIONS[inst.op]
        helper = prelude_function(name if wide.kind == "i" else "unsigned_divide_by", wide)
        multiplier = b.cast(self._leaf(divisor, wide, is_shift=False), wide)
        operands = [
            *(b.cast(arg, wide) for arg in args),
            multiplier,
            self._leaf(divisor, wide, True),
        ]
        return b.cast(b.extract(b.call(helper, *operands), position), inst.type)

    def _leaf(self, divisor: Argument, wide: Scalar, is_shift: bool) -> Inst:
        rule, type_ = (
            Reciprocal(divisor.key, wide.bits, is_shift),
            U32 if is_shift else wide.unsigned,
        )
        name = f"{divisor.name}_{'shift' if is_shift else 'reciprocal'}"
        fresh = Argument(f"<{divisor.key} {wide.bits} {is_shift}>", name, type_, reciprocal=rule)
        return self._derived.setdefault((rule, type_), fresh).leaf()
