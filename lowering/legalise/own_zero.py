"""Gives a library the zero that float guards hide behind, which a kernel gets from its host.

In a library that zero is a variable. Each public function that needs it first mixes in a number
that is zero for any arguments, for a reason that drivers do not know. So it is hidden whenever one
argument is, and a caller who passes only constants can hide it by setting the variable.
"""

from collections.abc import Iterator
from functools import reduce

from lanewise.ir.builder import Builder, named, new_function
from lanewise.ir.callgraph import instructions
from lanewise.ir.nodes import OPAQUE_ZERO, Function, Inst, Kernel, constant, parameter
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import BOOL, U32, VOID, Scalar

# An odd factor, which spreads whatever is unknown about a word into its high half.
_SPREAD = 0x9E3779B1


def run(kernel: Kernel) -> Kernel:
    needy = {loop.body for loop in kernel.loops if needs_zero(loop.body)}
    return _OwnZero(needy).kernel(kernel) if needy else kernel


def needs_zero(lowered: Function) -> bool:
    return any(OPAQUE_ZERO.leaf() in inst.args for inst in instructions(lowered))


def _hide_zero() -> Function:
    seed = parameter(U32, "seed")
    function, b = new_function("hide_zero", [seed])
    function.from_prelude = True
    function.comment = "Changes nothing, as no square leaves 2 over 3. A driver cannot tell."
    spread = named(b.op("mul", seed, _SPREAD), "spread")
    root = named(b.op("raw_shr", spread, 16), "root")
    never = named(b.op("raw_shr", b.op("raw_mod", b.op("mul", root, root), 3), 1), "never")
    b.emit("bind", [b.op("or", OPAQUE_ZERO.leaf(), b.op("mul", never, spread))], VOID, OPAQUE_ZERO)
    return function


def _words(b: Builder, value: Inst) -> Iterator[Inst]:
    """A u32 for each scalar in a value of one of WGSL's own types."""
    if not isinstance(value.type, Scalar):
        for part in b.components(value):
            yield from _words(b, part)
    elif value.type is BOOL:
        yield b.select(value, constant(U32, 1), constant(U32, 0))
    else:
        bits = b.bitcast(value, value.type.unsigned)
        yield bits if bits.type is U32 else b.emit("raw_cast", [bits], U32)


class _OwnZero(Rewriter):
    """Starts each of the `needy` functions by hiding the zero behind its arguments."""

    def __init__(self, needy: set[Function]) -> None:
        super().__init__()
        self._needy, self._hide = needy, _hide_zero()

    def body(self, old: Function, new: Function) -> None:
        b = self.b
        if old in self._needy and new.params:
            words = [word for param in new.params for word in _words(b, param)]
            b.call(self._hide, reduce(lambda total, word: b.op("add", total, word), words))
        self.block(old.body)
