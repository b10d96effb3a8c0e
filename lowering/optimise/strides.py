"""Makes a small loop over arrays take four steps at a time, with the loads of all four first.

The loads then wait for memory together, and `widen` can merge those that are neighbours. The steps
that are left over get a loop of their own.
"""

from lanewise.ir import effects
from lanewise.ir.builder import Builder, named
from lanewise.ir.nodes import Access, Block, Inst, Kernel, Space, constant, walk
from lanewise.ir.ops import OPS
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import I32, U32
from lanewise.lowering import budget
from lanewise.lowering.optimise.unroll import Copy
from lanewise.lowering.settings import Settings

_STEPS, _LONGEST_STEP = 4, 1 << 12
# A body with more loads than this keeps memory busy by itself.
_MOST_LOADS = 4
# An op of up to this size is lowered to straight code.
_BRANCH_FREE = 30
# In a driver's instructions: one loop's body, and all the copies that a kernel may gain.
_LARGEST_BODY, _MOST_ADDED = 200, 1400


def run(kernel: Kernel, settings: Settings) -> Kernel:
    return _Strides(budget.Expansion(settings)).kernel(kernel)


def _is_input(inst: Inst) -> bool:
    return (
        inst.op == "load"
        and inst.attr.buffer.space is Space.STORAGE
        and effects.is_repeatable(inst)
    )


def _early_loads(block: Block) -> set[Inst]:
    """The loads of inputs that need nothing from earlier trips, with all that they do need."""
    late: set[Inst] = set()
    for inst in block:
        is_movable = not inst.regions and (_is_input(inst) or not effects.of(inst))
        if not is_movable or not late.isdisjoint(inst.args):
            late.add(inst)
    early = {inst for inst in block if _is_input(inst) and inst not in late}
    for inst in reversed(block):
        if inst in early:
            early.update(inst.args)
    return early


def _end_of_fours(b: Builder, start: Inst, stop: Inst, step: int) -> Inst:
    """The first index that is left over. Nothing here can wrap."""
    # A size leaves room to round it up, so that the last four may end in a part of a step.
    is_size = stop.op == "arg" and stop.attr.is_size
    end, four = b.op("max", b.op("add", stop, step - 1) if is_size else stop, start), _STEPS * step
    has_mask = four.bit_count() == 1
    if has_mask and start.is_constant and start.attr == 0:
        return b.op("and", end, -four)
    span = b.cast(b.op("sub", end, start), U32)
    rest = b.op("and", span, four - 1) if has_mask else b.op("mod", span, four)
    return b.op("sub", end, b.cast(rest, I32))


def _may_branch(inst: Inst) -> bool:
    """A driver moves loads ahead by itself, but not past a branch."""
    is_checked = isinstance(inst.attr, Access) and inst.attr.checked
    return bool(inst.regions or inst.op == "call" or is_checked or OPS[inst.op].size > _BRANCH_FREE)


def _move_loads_first(block: Block) -> None:
    early = _early_loads(block)
    block.sort(key=lambda inst: inst not in early)
    # A name keeps the emitter from writing the load at its use.
    for load in filter(_is_input, block):
        named(load, f"{load.attr.buffer.name}_value" if load in early else None)


class _Strides(Rewriter):
    """Splits each small loop that counts upwards into a loop over fours, and the rest."""

    def __init__(self, expansion: budget.Expansion) -> None:
        super().__init__()
        self._expansion, self._room = expansion, _MOST_ADDED

    def applies_to(self, inst: Inst) -> bool:
        if inst.op != "for" or inst.attr.type is not I32:
            return False
        step, body = inst.args[2], inst.regions[0]
        return (
            step.is_constant
            and 0 < step.attr <= _LONGEST_STEP
            and not any(inner.op in ("for", "loop", "barrier") for inner in walk(body))
            and not effects.exits_of(body)
            and sum(map(_is_input, body)) <= _MOST_LOADS
            and inst.attr in _early_loads(body)
            and self._expansion.size(body) <= min(_LARGEST_BODY, self._room // _STEPS)
        )

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        loop = super().rewrite(inst, args)
        if loop is None or not self.applies_to(inst):
            return loop
        b, (start, stop, step), index, (body,) = self.b, args, loop.attr, loop.regions
        b.block.pop()
        self._room -= _STEPS * self._expansion.size(body)
        four = constant(I32, _STEPS * step.attr)
        whole = named(_end_of_fours(b, start, stop, step.attr), f"{index.name}_whole")
        with b.for_range(start, whole, four, index.name) as first:
            for k in range(_STEPS):
                Copy(self, {index: b.op("add", first, k * step.attr)}).block(body)
            if any(map(_may_branch, body)):
                _move_loads_first(b.block)
        if not (whole.is_constant and stop.is_constant and whole.attr >= stop.attr):
            with b.for_range(whole, stop, step, index.name) as single:
                Copy(self, {index: single}).block(body)
        return None
