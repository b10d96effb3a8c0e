"""Unrolls short `range` loops whose bounds are constant, innermost first."""

from lanewise.ir import effects
from lanewise.ir.nodes import Function, Inst, Kernel, Var, constant, walk
from lanewise.ir.rewriter import Rewriter
from lanewise.lowering import budget
from lanewise.lowering.settings import Settings

MOST_TRIPS, LARGEST_UNROLLED = 16, 160
# In a driver's instructions, once every op is lowered.
_LARGEST_EXPANDED = 400
# Both limits are so many times larger where the copies would no longer pick among a value's items.
_WORTH_OF_PICKING = 4


def run(kernel: Kernel, settings: Settings) -> Kernel:
    return _Unroll(budget.Expansion(settings)).kernel(kernel)


def _trips(inst: Inst) -> range | None:
    if inst.op != "for" or not all(arg.is_constant for arg in inst.args) or not inst.args[2].attr:
        return None
    return range(*(arg.attr for arg in inst.args))[: MOST_TRIPS + 1]


def _picks_by_index(loop: Inst) -> bool:
    """Whether it has a `select` that its index alone decides, as `weights[i]` of a value has."""
    known = {loop.attr}
    for inst in walk(loop.regions[0]):
        if inst.op == "select" and inst.args[0] in known:
            return True
        if (
            inst.args
            and not effects.of(inst)
            and all(x.is_constant or x in known for x in inst.args)
        ):
            known.add(inst)
    return False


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
        worth = _WORTH_OF_PICKING if _picks_by_index(loop) else 1
        is_large = len(trips) * budget.size(body) > worth * LARGEST_UNROLLED
        is_large |= (len(trips) - 1) * self._expansion.size(body) > worth * _LARGEST_EXPANDED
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
