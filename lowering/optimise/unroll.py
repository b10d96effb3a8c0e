"""Unrolls short `range` loops whose bounds are constant, innermost first."""

from lanewise.ir import effects
from lanewise.ir.nodes import Function, Inst, Kernel, Var, constant
from lanewise.ir.rewriter import Rewriter
from lanewise.lowering import budget
from lanewise.lowering.settings import Settings

MOST_TRIPS, LARGEST_UNROLLED = 16, 160
# In a driver's instructions, once every op is lowered.
_LARGEST_EXPANDED = 400


def run(kernel: Kernel, settings: Settings) -> Kernel:
    return _Unroll(budget.Expansion(settings)).kernel(kernel)


def _trips(inst: Inst) -> range | None:
    if inst.op != "for" or not all(arg.is_constant for arg in inst.args) or not inst.args[2].attr:
        return None
    return range(*(arg.attr for arg in inst.args))[: MOST_TRIPS + 1]


class _Unroll(Rewriter):
    """Rebuilds each loop, and then replaces a short one by copies of its body."""

    def __init__(self, expansion: budget.Expansion) -> None:
        super().__init__()
        self._expansion = expansion

    def applies_to(self, inst: Inst) -> bool:
        return _trips(inst) is not None

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        loop = super().rewrite(inst, args)
        trips = _trips(loop) if loop and inst.op == "for" else None
        if loop is None or trips is None or len(trips) > MOST_TRIPS:
            return loop
        (body,) = loop.regions
        is_large = len(trips) * budget.size(body) > LARGEST_UNROLLED
        is_large |= (len(trips) - 1) * self._expansion.size(body) > _LARGEST_EXPANDED
        if is_large or effects.exits_of(body) - {"return"}:
            return loop
        self.b.block.pop()
        for number in trips:
            Copy(self, {loop.attr: constant(loop.attr.type, number)}).block(body)
        return None


class Copy(Rewriter):
    """Repeats code that is already rewritten, in the same function."""

    def __init__(self, outer: Rewriter, values: dict[Inst, Inst]) -> None:
        super().__init__()
        self.b, self._values = outer.b, values

    def value(self, old: Inst) -> Inst:
        return self._values.get(old, old)

    def function(self, old: Function) -> Function:
        return old

    def variable(self, old: Var) -> Var:
        return old
