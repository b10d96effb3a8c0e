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
        invariant, is_reached = [], loop.op == "for" and _counts_up(loop)
        for inner in body:
            # A load moves only if the first trip surely makes it, so that its index is as good.
            is_reached = is_reached and not effects.exits_of([inner])
            is_fixed = (
                inner.op == "load" and effects.is_repeatable(inner) and not inner.attr.checked
            )
            is_pure = (not inner.regions and not effects.of(inner)) or (is_fixed and is_reached)
            is_unchanged = inner.op == "get" and inner.attr not in assigned
            if (is_pure or is_unchanged) and varying.isdisjoint(inner.args):
                varying.remove(inner)
                invariant.append(inner)
        moved: set[Inst] = set()
        for inner in reversed(invariant):
            if inner.op not in _FREE or inner in moved:
                moved |= {inner, *inner.args}
        before = [inner for inner in invariant if inner in moved]
        body[:] = [inner for inner in body if inner not in moved]
        b = self.b
        if any(inner.op == "load" for inner in before):
            b.block.pop()
            b.branch(b.op("lt", *loop.args[:2]), [*before, loop])
        else:
            b.block[-1:-1] = before
        return loop


def _counts_up(loop: Inst) -> bool:
    return bool(loop.args[2].is_constant and loop.args[2].attr > 0)
