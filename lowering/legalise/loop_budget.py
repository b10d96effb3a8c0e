"""Detects drivers that silently cut loops short.

llvmpipe gives all the loops of a shader 65,535 trips between them, and from then on runs each
loop once. So a shader with loops ends with one more, of two trips, whose bound the driver cannot
see. If that makes only one, the budget ran out and the results cannot be trusted.
"""

from dataclasses import replace

from lanewise.ir import effects
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import OPAQUE_ZERO, Kernel, Loop, Site, constant
from lanewise.ir.ops import Effect
from lanewise.ir.types import U32
from lanewise.lowering.settings import Settings


def run(kernel: Kernel, settings: Settings) -> Kernel:
    if not settings.target.cuts_loops:
        return kernel
    return replace(kernel, loops=tuple(_with_canary(loop, settings) for loop in kernel.loops))


def _with_canary(loop: Loop, settings: Settings) -> Loop:
    if not effects.of_function(loop.body) & Effect.LOOPS:
        return loop
    entry = replace(loop.body, body=list(loop.body.body))
    b = Builder(entry.body, entry.span)
    zero, one = constant(U32, 0), constant(U32, 1)
    trips = b.variable("canary_trips", zero)
    with b.for_range(zero, b.op("add", OPAQUE_ZERO.leaf(), 2), one, "canary"):
        b.set(trips, b.op("add", b.get(trips), 1))
    message = (
        f"{settings.target.name} cut a loop short: this driver allows 65,535 trips for all the "
        "loops of 8 neighbouring lanes. Spread the work over more lanes, or use another device"
    )
    with b.when(b.op("ne", b.get(trips), 2)):
        b.emit("fault", attr=Site(entry.span, message))
    return replace(loop, body=entry)
