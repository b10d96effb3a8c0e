"""Removes the ops that stay whole only for derivatives to see."""

from lanewise.ir.nodes import Inst, Kernel, constant
from lanewise.ir.ops import Trait, with_trait
from lanewise.ir.rewriter import Rewriter
from lanewise.lowering.settings import Settings

_GUIDES = with_trait(Trait.GUIDES_DERIVATIVES)


def run(kernel: Kernel, _: Settings) -> Kernel:
    return _Guides().kernel(kernel)


class _Guides(Rewriter):
    def applies_to(self, inst: Inst) -> bool:
        return inst.op in _GUIDES

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        b = self.b
        if inst.op == "mul_or_zero":
            return b.select(b.op("eq", args[0], 0), constant(inst.type, 0), b.op("mul", *args))
        return args[0] if inst.op in _GUIDES else super().rewrite(inst, args)
