"""Keeps the lanes that a group lacks away from f64 atomics, on llvmpipe.

That driver fills a group up to a whole vector of lanes, and only masks the memory accesses of the
extra ones. Their 64-bit compare-exchange never succeeds, so they would retry without end.
"""

from math import prod

from lanewise.ir.nodes import OPAQUE_ZERO, Inst, Kernel, Loop, constant
from lanewise.ir.ops import OPS, Trait
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import F64, I32, VOID
from lanewise.lowering.settings import Settings

_WIDEST_VECTOR = 16


def run(kernel: Kernel, settings: Settings) -> Kernel:
    is_partial = any(x.cooperative and prod(x.workgroup) % _WIDEST_VECTOR for x in kernel.loops)
    return _Present().kernel(kernel) if settings.target.cuts_loops and is_partial else kernel


class _Present(Rewriter):
    """Puts each such atomic under a test that the driver cannot see through."""

    views_per_loop = True

    def applies_to(self, inst: Inst) -> bool:
        return OPS[inst.op].has(Trait.ATOMIC) and inst.attr.buffer.element is F64

    def loop(self, loop: Loop) -> Loop:
        self._lanes = prod(loop.workgroup) if loop.cooperative else 0
        return super().loop(loop)

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if not (self._lanes and self.applies_to(inst)):
            return super().rewrite(inst, args)
        b = self.b
        old = None if inst.type == VOID else b.variable("old", constant(F64, 0))
        lanes = b.op("add", b.cast(OPAQUE_ZERO.leaf(), I32), self._lanes)
        with b.when(b.op("lt", b.emit("lane", (), I32), lanes)):
            made = super().rewrite(inst, args)
            if old and made:
                b.set(old, made)
        return b.get(old) if old else None
