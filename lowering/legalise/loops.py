"""Rewrites the `for` loops that WGSL's own would get wrong.

`i += step` can wrap past the end of the type and so never reach `stop`; the step's sign may be
known only at run time; and WGSL has no 8-, 16- or 64-bit counters. Such a loop instead decides
whether to go on from the distance still to go, which cannot overflow.
"""

from lanewise.ir.analysis.ranges import analyse
from lanewise.ir.builder import named
from lanewise.ir.nodes import Function, Inst, Kernel, walk
from lanewise.ir.rewriter import Rewriter
from lanewise.lowering.settings import Settings


def run(kernel: Kernel, _: Settings) -> Kernel:
    return _Loops(kernel).kernel(kernel)


def over_wide_integers(kernel: Kernel) -> Kernel:
    """Rewrites only the loops whose index is wide, which no pass knows how to count."""
    return _WideLoops(kernel).kernel(kernel)


class _Loops(Rewriter):
    """Turns each `for` that could overflow into a `loop` with a test of its own."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self._arguments = kernel.arguments

    def applies_to(self, inst: Inst) -> bool:
        return inst.op == "for"

    def body(self, old: Function, new: Function) -> None:
        has_for = any(inst.op == "for" for inst in walk(old.body))
        self._ranges = analyse(old, self._arguments).operands if has_for else {}
        self.block(old.body)

    def _is_plain(self, inst: Inst) -> bool:
        stop, step, type_ = self._ranges[inst][1], inst.args[2], inst.attr.scalar
        if stop is None or type_.bits != 32 or not step.is_constant or step.attr == 0:
            return False
        if step.attr > 0:
            return bool(stop.high - 1 + step.attr <= type_.max)
        return bool(stop.low + 1 + step.attr >= type_.min and step.attr > -(2**31))

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if inst.op != "for" or self._is_plain(inst):
            return super().rewrite(inst, args)
        b, (start, stop, step), name = self.b, args, inst.attr.name or "index"
        unsigned = start.scalar.unsigned
        rising = named(b.op("gt", step, 0), "rising")
        stride = named(b.cast(b.select(rising, step, b.op("neg", step)), unsigned), "stride")
        starts = b.select(rising, b.op("lt", start, stop), b.op("gt", start, stop))
        more = b.variable(f"more_{name}", b.op("and", starts, b.op("ne", step, 0)))
        upcoming = b.variable(f"next_{name}", start)
        with b.loop():
            b.break_if(b.op("not", b.get(more)))
            index = named(b.get(upcoming), name)
            distance = b.select(rising, b.op("sub", stop, index), b.op("sub", index, stop))
            b.set(more, b.op("gt", b.cast(distance, unsigned), stride))
            b.set(upcoming, b.op("add", index, b.cast(step, index.type)))
            self.bind([inst.attr], [index])
            self.block(inst.regions[0])
        return None


class _WideLoops(_Loops):
    """Leaves alone each `for` whose index has 64 bits or fewer."""

    def applies_to(self, inst: Inst) -> bool:
        return inst.op == "for" and inst.attr.scalar.is_wide

    def body(self, old: Function, new: Function) -> None:
        self.block(old.body)

    def _is_plain(self, inst: Inst) -> bool:
        return not self.applies_to(inst)
