"""Finds the arrays of which each index of a `grid` loop touches only its own element.

Such a *stream* can be loaded and stored a whole chunk at a time: nobody else looks at it.
"""

from dataclasses import dataclass

from lanewise.ir import effects
from lanewise.ir.analysis.ranges import fits_within
from lanewise.ir.callgraph import accesses
from lanewise.ir.nodes import Access, Buffer, Inst, Loop, Space, walk
from lanewise.ir.ops import Effect
from lanewise.ir.types import element_of

CHUNK_BYTES = 16
# Gathers by neighbouring lanes drift apart as the width grows, and stop sharing cache lines.
_WIDEST_WITH_GATHERS = 4


@dataclass(frozen=True, slots=True)
class Stream:
    """An array that a loop touches only at its own index, and how it does."""

    buffer: Buffer
    written: bool
    overwritten: bool
    """Every element is stored before anything could read it, so the old ones do not matter."""
    covered: bool
    """The loop has exactly one index for each element."""

    @property
    def element_bytes(self) -> int:
        return element_of(self.buffer.element).bits // 8


def find_streams(loop: Loop) -> list[Stream]:
    if loop.cooperative:
        return []
    own = set(walk(loop.body.body))
    always = []
    for inst in loop.body.body:
        if effects.exits_of([inst]):
            break
        always.append(inst)
    streams = []
    for buffer, uses in accesses(loop.body).items():
        shape, extents = buffer.shape, loop.extents
        if buffer.space is not Space.STORAGE or len(shape) != len(extents):
            continue
        same = [_same_size(*pair) for pair in zip(extents, shape, strict=True)]
        at_own_index = all(
            use in own
            and use.op in ("load", "store")
            and use.args[: len(shape)] == loop.body.params
            for use in uses
        )
        if at_own_index and all(same[1:]) and fits_within(extents[0], shape[0]):
            written = any(use.op == "store" for use in uses)
            overwritten = same[0] and uses[0].op == "store" and uses[0] in always
            streams.append(Stream(buffer, written, overwritten, same[0]))
    return streams


def _same_size(extent: Inst, size: Inst) -> bool:
    return fits_within(extent, size) and fits_within(size, extent)


def other_effects(loop: Loop, streams: list[Stream]) -> Effect:
    """What the body does besides touching `streams`."""
    streamed = {stream.buffer for stream in streams}
    found = Effect.NONE
    for inst in walk(loop.body.body):
        if not (isinstance(inst.attr, Access) and inst.attr.buffer in streamed):
            found |= effects.of(inst)
    return found & ~(Effect.VARIABLE | Effect.JUMPS)


def choose_width(streams: list[Stream], others: Effect) -> int:
    """How many indices a lane takes."""
    if not streams:
        return 1
    sizes = [stream.element_bytes for stream in streams]
    owns_words = max(4 // min(sizes), 1)
    if others & Effect.LOOPS:
        # Time goes to the loops, so more lanes beat wider loads. Words still save atomics.
        narrow_store = any(stream.written and stream.element_bytes < 4 for stream in streams)
        return owns_words if narrow_store else 1
    width = CHUNK_BYTES // max(sizes)
    if others & (Effect.READS | Effect.WRITES):
        width = min(width, _WIDEST_WITH_GATHERS)
    return max(width, owns_words)
