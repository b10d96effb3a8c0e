"""Moves what is the same on every trip out of its loop."""

from lanewise.ir import effects
from lanewise.ir.nodes import Inst, Kernel, walk
from lanewise.ir.ops import Trait, with_trait
from lanewise.ir.rewriter import Rewriter
from lanewise.lowering.settings import Settings

# Repeating one of these costs less than the register that would keep it.
_FREE = with_trait(Trait.FREE)


def run(kernel: Kernel, _: Settings) -> Kernel:
    return _Hoist().kernel(kernel)


class _Hoist(Rewriter):
    """Rebuilds each loop, and then moves its invariant instructions to just before it."""

    def applies_to(self, inst: Inst) -> bool:
        return inst.op in ("for", "loop")

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        loop = super().rewrite(inst, args)
        if loop is None or not self.applies_to(inst):
            return loop
        (body,) = loop.regions
        varying, assigned = {loop.attr, *walk(body)}, effects.assigned_in(body)
        invariant = []
        for inner in body:
            is_pure = not inner.regions and not effects.of(inner)
            is_unchanged = inner.op == "get" and inner.attr not in assigned
            if (is_pure or is_unchanged) and varying.isdisjoint(inner.args):
                varying.remove(inner)
                invariant.append(inner)
        moved: set[Inst] = set()
        for inner in reversed(invariant):
            if inner.op not in _FREE or inner in moved:
                moved |= {inner, *inner.args}
        self.b.block[-1:-1] = [inner for inner in invariant if inner in moved]
        body[:] = [inner for inner in body if inner not in moved]
        return loop
