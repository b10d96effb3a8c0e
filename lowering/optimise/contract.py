"""Turns `a * b + c` into one `fma`, where `fast_math="contract"` allows it."""

from collections import Counter

from lanewise.ir.nodes import Function, Inst, Kernel, walk
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import F32, F64, Scalar, Tuple, element_of
from lanewise.lowering.optimise import prune
from lanewise.lowering.settings import Settings


def run(kernel: Kernel, settings: Settings) -> Kernel:
    if settings.options.fast_math != "contract":
        return kernel
    # An emulated `fma` would cost more than the two operations that it replaced.
    types = (F32, F64) if "fma" in settings.hardware_f64 else (F32,)
    return prune.run(_Contract(types).kernel(kernel), settings)


class _Contract(Rewriter):
    """Merges each product that has one use into the sum or difference that uses it."""

    def __init__(self, types: tuple[Scalar, ...]) -> None:
        super().__init__()
        self._types = types

    def body(self, old: Function, new: Function) -> None:
        self._uses = Counter(arg for inst in walk(old.body) for arg in inst.args)
        self.block(old.body)

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        b = self.b
        is_sum = inst.op in ("add", "sub") and not isinstance(inst.type, Tuple)
        for side in (0, 1) if is_sum and element_of(inst.type) in self._types else ():
            product = inst.args[side]
            if product.op == "mul" and self._uses[product] == 1:
                (left, right), addend = map(self.value, product.args), args[1 - side]
                if inst.op == "sub" and side == 0:
                    addend = b.op("neg", addend)
                elif inst.op == "sub":
                    left = b.op("neg", left)
                return b.op("raw_fma", left, right, addend)
        return super().rewrite(inst, args)
