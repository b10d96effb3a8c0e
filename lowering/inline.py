"""Inlines the functions that the compiler made for its own convenience."""

from lanewise.ir.nodes import Inst, Kernel
from lanewise.ir.rewriter import Rewriter
from lanewise.lowering.promote import promote_variables
from lanewise.lowering.settings import Settings


def inline_generated(kernel: Kernel, settings: Settings) -> Kernel:
    return _Inline().kernel(promote_variables(kernel, settings))


class _Inline(Rewriter):
    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if inst.op != "call" or not inst.attr.inline:
            return super().rewrite(inst, args)
        callee = inst.attr
        # It is marked for inlining only if it returns nowhere but at its end.
        returns = [last for last in callee.body[-1:] if last.op == "return"]
        self.bind(callee.params, args)
        self.block(callee.body[: len(callee.body) - len(returns)])
        return self.value(returns[0].args[0]) if returns and returns[0].args else None
