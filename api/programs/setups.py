"""Turns a kernel's code between its loops into a kernel of one lane.

A browser has no interpreter to run it on the host, and JavaScript's arithmetic is not numpy's.
"""

from dataclasses import replace

from lanewise.ir import dims
from lanewise.ir.nodes import Access, Argument, Buffer, Inst, Loop, Space, constant, parameter
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import I32, U32
from lanewise.lowering import words
from lanewise.programs.driver import Program

_ZERO, _ONE = constant(I32, 0), constant(I32, 1)


def setup_program(program: Program) -> tuple[Program, list[Argument]]:
    """Gives a program that runs the kernel's setup code, and the arguments that it binds.

    The program leaves those arguments' words, in order, in the slot `<bound>`.
    """
    kernel = program.kernel
    assert kernel.setup is not None
    bound = list(dict.fromkeys(i.attr for i in program.setup_instructions if i.op == "bind"))
    rewriter = _OnDevice(kernel.arguments, bound)
    body = replace(rewriter.function(kernel.setup), params=(parameter(I32, "_"),))
    built = replace(
        kernel,
        name=f"{kernel.name}_setup",
        buffers=(rewriter.result.buffer,),
        loops=(Loop(body, (_ONE,)),),
        setup=None,
    )
    return Program(built, program.options), bound


class _OnDevice(Rewriter):
    """Rewrites setup code to keep the arguments that it binds in an array."""

    def __init__(self, arguments: tuple[Argument, ...], bound: list[Argument]) -> None:
        super().__init__()
        self._arguments = {argument.key: argument for argument in arguments}
        self._starts, count = {}, 0
        for argument in bound:
            self._starts[argument.key] = count
            count += argument.type.widened.bits // 32
        size = constant(I32, 2 * sum(len(a.type.items) or 1 for a in bound) + 1)
        self.result = Access(Buffer("bound", U32, (size,), Space.STORAGE, slot="<bound>"))

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if inst.op != "bind":
            return super().rewrite(inst, args)
        parts = words.to_words(self.b, self.b.cast(args[0], args[0].scalar.widened))
        for position, word in enumerate(parts, self._starts[inst.attr.key]):
            self.b.store(self.result, [constant(I32, position)], word)
        return None

    def leaf(self, old: Inst) -> Inst:
        """Reads back an argument that an earlier statement bound, and recomputes formulas of it."""
        if old.is_constant:
            return old
        argument, b = old.attr, self.b
        if argument.key in self._starts:
            start, wide = self._starts[argument.key], argument.type.widened
            parts = [b.load(self.result, constant(I32, start + k)) for k in range(wide.bits // 32)]
            return b.cast(words.from_words(b, parts, wide), argument.type)
        follows = not self._starts.keys().isdisjoint(dims.names(argument.formula or 0))
        if not follows:
            return old
        return b.dimension(argument.formula, I32, lambda k: self.leaf(self._arguments[k].leaf()))
