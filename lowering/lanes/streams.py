"""Finds the arrays of which each index of a `grid` loop touches only its own element.

Such a *stream* can be loaded and stored a whole chunk at a time: nobody else looks at it.
"""

from collections.abc import Container
from dataclasses import dataclass

from lanewise.base.source import Span
from lanewise.ir import effects
from lanewise.ir.analysis.ranges import fits_within
from lanewise.ir.callgraph import accesses, sharing_a_slot, span_of_load, span_of_store
from lanewise.ir.nodes import Access, Buffer, Inst, Loop, Space, walk
from lanewise.ir.ops import Effect
from lanewise.ir.types import Type, Vector, element_of
from lanewise.lowering import budget
from lanewise.lowering.settings import Settings

CHUNK_BYTES, _PADDING = 16, 32
# Gathers by neighbouring lanes drift apart as the width grows, and stop sharing cache lines.
_WIDEST_WITH_GATHERS = 4
_FEW_VIEW_LOADS = 2
# Past this many instructions for a lane, wider loads save little, and cost the driver much time.
LARGEST_LANE = 1300
# Where copies only widen the loads, a lane stops sooner. Each scatter or check is a branch as well.
_LARGEST_WIDENED, _LARGEST_CHECKED, _LARGEST_SCATTERING = 800, 400, 100


@dataclass(frozen=True, slots=True)
class Stream:
    """An array that a loop touches only at its own index, and how it does."""

    buffer: Buffer
    written: bool
    overwritten: bool
    """The lanes store every element without loading it, so the old ones do not matter."""
    covered: bool
    """The loop has exactly one index for each element."""
    is_set_first: bool
    """The body itself surely stores its element before it could read it."""
    loaded_at: Span
    stored_at: Span

    @property
    def parts(self) -> int:
        return _parts(self.buffer)

    @property
    def element(self) -> Type:
        """What one index has: a scalar, or a vector of a compound scalar's parts."""
        scalar = element_of(self.buffer.element)
        return Vector(scalar, self.parts) if self.parts > 1 else scalar

    @property
    def element_bytes(self) -> int:
        return self.parts * element_of(self.buffer.element).bits // 8


def _parts(buffer: Buffer) -> int:
    return int(buffer.shape[-1].attr) if buffer.holds_parts else 1


def find_streams(loop: Loop, zeros: Container[str] = ()) -> list[Stream]:
    """The slots in `zeros` would start as zeros, so a lane can start from those itself."""
    if loop.cooperative:
        return []
    own = set(walk(loop.body.body))
    always = []
    for inst in loop.body.body:
        if effects.exits_of([inst]):
            break
        always.append(inst)
    streams = []
    found = accesses(loop.body)
    overlaid = sharing_a_slot(found)
    for buffer, uses in found.items():
        shape, extents = buffer.declared_shape, loop.extents
        if buffer.space is not Space.STORAGE or len(shape) != len(extents):
            continue
        if buffer.field or buffer in overlaid or not _is_one_vector(buffer, uses):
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
            firsts = (use for use in uses[: _parts(buffer)] if use.op == "store" and use in always)
            is_set_first = len({use.args[:-1] for use in firsts}) == _parts(buffer)
            overwritten = same[0] and (is_set_first or (written and buffer.slot in zeros))
            spans = span_of_load(uses), span_of_store(uses)
            streams.append(Stream(buffer, written, overwritten, same[0], is_set_first, *spans))
    return streams


def _is_one_vector(buffer: Buffer, uses: list[Inst]) -> bool:
    """Whether a lane can hold the parts of an element, if it has any, as a vector."""
    fits = _parts(buffer) in (2, 4) and element_of(buffer.element).bits >= 32
    columns = (use.args[buffer.rank - 1] for use in uses)
    return not buffer.holds_parts or (fits and all(column.is_constant for column in columns))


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


def choose(loop: Loop, settings: Settings, zeros: Container[str]) -> tuple[list[Stream], int]:
    """The streams that a lane keeps in variables, and how many indices it takes."""
    streams = find_streams(loop, zeros)
    if not streams:
        return [], 1
    size = budget.Expansion(settings).size(loop.body.body)
    width = _best_width(streams, other_effects(loop, streams), size, settings.target.is_software)
    width = min(width, max(_widest_with_views(loop), _fewest_for_words(streams)))
    while width > 1 and width * size > LARGEST_LANE:
        width //= 2
    # A lane can keep only whole words, and the last lane must stay within an array's padding.
    streams = [stream for stream in streams if 4 <= stream.element_bytes * width <= _PADDING]
    # Alone, it gains only where it spares a load or a clear.
    if width == 1:
        streams = [stream for stream in streams if stream.written and not stream.is_set_first]
    return streams, width if streams else 1


def _widest_with_views(loop: Loop) -> int:
    """A view's elements move one at a time, so a wide lane leaves gaps between its neighbours'.

    A cache makes up for a few such loads. Such stores each go out as part of a line.
    """
    ops = [use.op for x, uses in accesses(loop.body).items() if x.holds_views for use in uses]
    if "store" in ops:
        return 1
    return 2 if ops.count("load") > _FEW_VIEW_LOADS else _PADDING


def _fewest_for_words(streams: list[Stream]) -> int:
    """Whole words save a narrow store its atomics, whatever else the body does."""
    return max((4 // s.element_bytes for s in streams if s.written), default=1) or 1


def _best_width(streams: list[Stream], others: Effect, size: int, is_software: bool) -> int:
    least = _fewest_for_words(streams)
    if others & Effect.LOOPS:
        return least  # time goes to the loops, so more lanes beat wider loads
    width = CHUNK_BYTES // max(stream.element_bytes for stream in streams)
    if others & (Effect.READS | Effect.WRITES):
        width = min(width, 2 if is_software else _WIDEST_WITH_GATHERS)
    most = _LARGEST_WIDENED
    if others & (Effect.WRITES | Effect.FAULTS):
        most = _LARGEST_SCATTERING if others & Effect.WRITES else _LARGEST_CHECKED
    while width > 1 and width * size > most:
        width //= 2
    owns_words = 1 if is_software else 4 // min(stream.element_bytes for stream in streams)
    return max(width, least, owns_words)
