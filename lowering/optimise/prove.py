"""Uses range analysis: drops bounds checks and guards, and narrows 64-bit work to 32 bits."""

from dataclasses import replace

from lanewise.ir.analysis.ranges import Range, analyse
from lanewise.ir.nodes import Access, Function, Inst, Kernel, Loop, constant, walk
from lanewise.ir.ops import COMPARISONS, OPS, Trait
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import BOOL, I32, U32, Scalar
from lanewise.lowering.optimise import simplify
from lanewise.lowering.settings import Settings


def run(kernel: Kernel, _: Settings) -> Kernel:
    return _Proofs(kernel).kernel(kernel)


def reprove(kernel: Kernel, settings: Settings) -> Kernel:
    """Again, where `dispatch` has put neighbouring indices side by side."""
    if not any(inst.op == "within" for loop in kernel.loops for inst in walk(loop.body.body)):
        return kernel
    return simplify.run(run(kernel, settings), settings)


def _in_bounds(index: Range | None, size: Inst) -> bool:
    return index is not None and index.low >= 0 and index.is_below(size)


def _word_for(*ranges: tuple[int, int]) -> Scalar | None:
    low, high = min(low for low, _ in ranges), max(high for _, high in ranges)
    return next((word for word in (U32, I32) if word.min <= low and high <= word.max), None)


class _Proofs(Rewriter):
    """Rewrites each instruction with the ranges of its operands in hand."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self._arguments = kernel.arguments
        self._results: dict[Function, Range | None] = {}

    def loop(self, loop: Loop) -> Loop:
        self._loop = loop
        return super().loop(loop)

    def body(self, old: Function, new: Function) -> None:
        self._found = analyse(old, self._arguments, self._loop, self._results)
        self._results[old] = self._found.returned()
        self.block(old.body)

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        access, ranges = inst.attr, self._found.operands[inst]
        if (outcome := self._found.outcomes.get(inst)) is not None:
            return constant(BOOL, outcome) if inst.type is BOOL else args[not outcome]
        if inst.op in ("if", "select") and ranges[0] and ranges[0].low == ranges[0].high:
            return super().rewrite(inst, [constant(BOOL, ranges[0].low), *args[1:]])
        if inst.op == "within":
            return args[0]
        if isinstance(access, Access):
            shape = access.buffer.shape
            left = tuple(k for k in access.checked if not _in_bounds(ranges[k], shape[k]))
            return self.b.emit(inst.op, args, inst.type, replace(access, checked=left))
        known = [found for found in ranges if found]
        if known and len(known) == len(args) and isinstance(inst.type, Scalar):
            return self._arithmetic(inst.op, args, known, inst.type) or super().rewrite(inst, args)
        return super().rewrite(inst, args)

    def _arithmetic(
        self, op: str, args: list[Inst], ranges: list[Range], to: Scalar
    ) -> Inst | None:
        b, first, second = self.b, ranges[0], ranges[-1]
        if op in ("eq", "ne") and (first.high < second.low or second.high < first.low):
            return constant(BOOL, op == "ne")
        if op == "abs" and first.low >= 0:
            return args[0]
        if op == "mod" and 0 <= first.low <= first.high < second.low:
            return args[0]
        if args[0].scalar.bits == 64 and (word := self._narrower(op, ranges, to)):
            narrow = [b.cast(arg, word) for arg in args]
            if op == "cast":
                return b.cast(narrow[0], to)
            own = BOOL if to is BOOL else word
            return b.cast(self._arithmetic(op, narrow, ranges, own) or b.op(op, *narrow), to)
        if op in ("floordiv", "mod") and first.low >= 0 and second.low >= 0:
            # The `constants` pass knows a better way for a power of two.
            is_raw = second.low > 0 and to in (I32, U32) and not args[1].is_constant
            unsigned = [b.cast(arg, to.unsigned) for arg in args]
            return b.cast(b.op(f"raw_{op}" if is_raw else op, *unsigned), to)
        if op in ("shl", "shr") and to in (I32, U32) and second.low >= 0 and second.high < 32:
            return b.op(f"raw_{op}", args[0], b.cast(args[1], U32))
        return None

    def _narrower(self, op: str, ranges: list[Range], to: Scalar) -> Scalar | None:
        """The 32-bit type in which a 64-bit op loses nothing."""
        bounds = [(found.low, found.high) for found in ranges]
        if op in COMPARISONS or (op == "cast" and to.kind == "f"):
            return _word_for(*bounds)
        rule = OPS[op].interval
        result = rule(*bounds) if rule and OPS[op].has(Trait.NARROWABLE) else None
        # An unsigned op that goes below zero wraps at its own width.
        return _word_for(*bounds, result) if result and result[0] >= to.min else None
