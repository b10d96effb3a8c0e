"""Turns a `local` array that only constants index into variables."""

from itertools import product

from lanewise.ir.callgraph import accesses, callees_first
from lanewise.ir.nodes import Access, Buffer, Inst, Kernel, Space, Var, constant, walk
from lanewise.ir.rewriter import Rewriter
from lanewise.lowering.settings import Settings

_LARGEST = 256


def run(kernel: Kernel, _: Settings) -> Kernel:
    return _Scalarise(kernel).kernel(kernel)


def _is_fixed(use: Inst, buffer: Buffer) -> bool:
    pairs = zip(use.args, buffer.shape, strict=False)
    return all(index.is_constant and 0 <= index.attr < size.attr for index, size in pairs)


class _Scalarise(Rewriter):
    """Gives each element of such an array a variable."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self._elements: dict[Buffer, dict[tuple[int, ...], Var]] = {}
        roots = [loop.body for loop in kernel.loops]
        for buffer, uses in accesses(*roots).items():
            small = buffer.space is Space.PRIVATE and buffer.fixed_size <= _LARGEST
            if not small or not all(_is_fixed(use, buffer) for use in uses):
                continue
            if sum(not set(uses).isdisjoint(walk(f.body)) for f in callees_first(*roots)) == 1:
                self._elements[buffer] = {
                    at: Var("_".join([buffer.name, *map(str, at)]), buffer.element, generated=True)
                    for at in product(*(range(size.attr) for size in buffer.shape))
                }

    def applies_to(self, inst: Inst) -> bool:
        return isinstance(inst.attr, Access) and inst.attr.buffer in self._elements

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if not self.applies_to(inst):
            return super().rewrite(inst, args)
        buffer = inst.attr.buffer
        if inst.op == "clear":
            for variable in self._elements[buffer].values():
                self.b.set(variable, constant(buffer.element, 0))
            return None
        variable = self._elements[buffer][tuple(index.attr for index in args[: buffer.rank])]
        if inst.op == "load":
            return self.b.get(variable)
        self.b.set(variable, args[-1])
        return None
