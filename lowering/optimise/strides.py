"""Makes a loop that walks along arrays take four steps at a time, so that `widen` can merge them.

The steps that are left over get a loop of their own.
"""

from lanewise.ir import effects
from lanewise.ir.nodes import Block, Inst, Kernel, Space, constant, walk
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import I32
from lanewise.lowering import budget
from lanewise.lowering.optimise.unroll import Copy
from lanewise.lowering.settings import Settings

_STEPS = 4
# The driver gets five copies of the body, so this is in its instructions.
_LARGEST_BODY = 48


def run(kernel: Kernel, settings: Settings) -> Kernel:
    return _Strides(budget.Expansion(settings)).kernel(kernel)


def _walks_along(load: Inst, index: Inst) -> bool:
    """Whether it reads an array's rows in step with `index`, and those start on whole chunks."""
    if load.op != "load" or load.args[-1] is not index or load.attr.checked:
        return False
    buffer = load.attr.buffer
    row, is_input = buffer.shape[-1], buffer.space is Space.STORAGE and not buffer.writable
    is_aligned = buffer.rank == 1 or (row.is_constant and row.attr % _STEPS == 0)
    return is_input and is_aligned


class _Strides(Rewriter):
    """Splits each small loop that counts up from zero into a loop over fours, and the rest."""

    def __init__(self, expansion: budget.Expansion) -> None:
        super().__init__()
        self._expansion = expansion

    def applies_to(self, inst: Inst) -> bool:
        if inst.op != "for" or inst.attr.type is not I32:
            return False
        start, _, step = inst.args
        if not (start.is_constant and step.is_constant and (start.attr, step.attr) == (0, 1)):
            return False
        body: Block = inst.regions[0]
        is_simple = not any(inner.op in ("for", "loop", "barrier") for inner in walk(body))
        return (
            is_simple
            and any(_walks_along(inner, inst.attr) for inner in body)
            and not effects.exits_of(body)
            and self._expansion.size(body) <= _LARGEST_BODY
        )

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        loop = super().rewrite(inst, args)
        if loop is None or not self.applies_to(inst):
            return loop
        b, (start, stop, step), index = self.b, args, loop.attr
        b.block.pop()
        whole = b.op("and", b.op("max", stop, 0), -_STEPS)
        with b.for_range(start, whole, constant(I32, _STEPS), index.name) as first:
            for k in range(_STEPS):
                Copy(self, {index: b.op("add", first, k)}).block(loop.regions[0])
        if not (whole.is_constant and whole.attr == stop.attr):
            with b.for_range(whole, stop, step, index.name) as rest:
                Copy(self, {index: rest}).block(loop.regions[0])
        return None
