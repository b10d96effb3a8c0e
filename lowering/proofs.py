"""Drops the guards that range analysis proves idle: bounds checks, signs and shift counts."""

from dataclasses import replace

from lanewise.ir.nodes import Access, Function, Inst, Kernel, Loop
from lanewise.ir.ranges import Range, operand_ranges
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import I32, U32
from lanewise.lowering.settings import Settings


def drop_proven_guards(kernel: Kernel, _: Settings) -> Kernel:
    return _Proofs().kernel(kernel)


def _in_bounds(index: Range | None, size: Inst) -> bool:
    return index is not None and index.low >= 0 and index.is_below(size)


class _Proofs(Rewriter):
    def loop(self, loop: Loop) -> Loop:
        self._loop = loop
        return super().loop(loop)

    def body(self, old: Function, new: Function) -> None:
        self._ranges = operand_ranges(old, self._loop)
        self.block(old.body)

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        b, access, ranges = self.b, inst.attr, self._ranges[inst]
        if isinstance(access, Access):
            shape = access.buffer.shape
            left = tuple(k for k in access.checked if not _in_bounds(ranges[k], shape[k]))
            return b.emit(inst.op, args, inst.type, replace(access, checked=left))
        if len(ranges) != 2 or not ranges[0] or not ranges[1]:
            return super().rewrite(inst, args)
        first, second = ranges[0], ranges[1]
        if inst.op in ("floordiv", "mod") and first.low >= 0 and second.low >= 0:
            op = f"raw_{inst.op}" if second.low > 0 and inst.type in (I32, U32) else inst.op
            unsigned = [b.cast(arg, inst.scalar.unsigned) for arg in args]
            return b.cast(b.op(op, *unsigned), inst.type)
        in_range = second.low >= 0 and second.high < 32
        if inst.op in ("shl", "shr") and inst.type in (I32, U32) and in_range:
            return b.op(f"raw_{inst.op}", args[0], b.cast(args[1], U32))
        return super().rewrite(inst, args)
