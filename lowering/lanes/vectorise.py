"""Builds the code by which one lane handles several indices, with wide loads and stores.

The loop's body becomes a function from an index and its streams' old elements to their new ones.
The lane loads a chunk of each stream, calls that function for each index, and stores the chunks.
Device arrays are padded to 32 bytes, so the last chunk is whole too. Indices past the end are
skipped, unless running them could only scribble on that padding.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from lanewise.base.source import Span
from lanewise.ir import effects
from lanewise.ir.builder import Builder, named, new_function
from lanewise.ir.nodes import Access, Block, Buffer, Function, Inst, Var, constant, parameter, walk
from lanewise.ir.ops import Effect
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import BOOL, U32, Tuple, element_of
from lanewise.lowering import budget, words
from lanewise.lowering.lanes.streams import CHUNK_BYTES, LARGEST_LANE, Stream
from lanewise.lowering.optimise.inline import can_inline
from lanewise.lowering.settings import Settings

_IN_ONE_ROW, _GOES_AGAIN = "in_one_row", "goes_again"
_LARGEST_INLINED = 4
# A loop over a lane's indices selects among all its elements on each trip, so it must be short.
_WIDEST_LOOPED, _LARGEST_COPIED = 4, 64


@dataclass(frozen=True, slots=True)
class Lane:
    """The indices that one lane handles. The first is in range."""

    number: Inst
    width: int
    indices_at: Callable[[int | Inst], list[Inst]]
    in_range: Callable[[int | Inst], Inst] | None
    """None if those past the end are harmless."""
    extents: Sequence[Inst]


def build_lane(
    b: Builder, body: Function, streams: list[Stream], lane: Lane, settings: Settings
) -> None:
    element, takes_indices = _ElementFunction(streams).build(body)
    chunks = {stream: _Chunk(stream, lane.width) for stream in streams}
    old = {s: chunk.load(b, lane.number) for s, chunk in chunks.items() if not s.overwritten}
    written = [stream for stream in streams if stream.written]

    def start(stream: Stream, k: int) -> Inst:
        return old[stream][k] if stream in old else constant(stream.element, 0)

    def results(call: Inst) -> list[Inst]:
        return b.components(call) if isinstance(call.type, Tuple) else [call]

    def run(function: Function, indices_at: Callable[[int], list[Inst]], guarded: bool) -> Inst:
        """Gives whether a quiet `function` met a bad index."""
        new: dict[Stream, list[Inst]] = {stream: [] for stream in written}
        is_bad = constant(BOOL, False)
        for k in range(lane.width):
            guard = lane.in_range(k) if lane.in_range and guarded and k else None
            kept = [b.variable(f"{s.buffer.name}_{k}", start(s, k)) for s in written if guard]
            with b.when(guard) if guard else nullcontext():
                indices = indices_at(k) if takes_indices else []
                values = results(b.call(function, *indices, *(old[s][k] for s in old)))
                for variable, value in zip(kept, values, strict=False):
                    b.set(variable, value)
            if values[len(written) :]:
                is_bad = b.op("or", is_bad, values.pop())
            for stream, value in zip(written, map(b.get, kept) if guard else values, strict=True):
                new[stream].append(value)
        for stream in written:
            chunks[stream].store(b, lane.number, new[stream])
        return is_bad

    def run_in_a_loop() -> None:
        """Slower than `run`, but the driver has one copy of the element function to compile."""
        kept = {
            s: [b.variable(f"{s.buffer.name}_{k}", start(s, k)) for k in range(lane.width)]
            for s in written
        }
        first, stop, step = (constant(U32, x) for x in (0, lane.width, 1))
        with b.for_range(first, stop, step, "k") as k:
            is_at = [b.op("eq", k, position) for position in range(lane.width)]
            with b.when(lane.in_range(k)) if lane.in_range else nullcontext():
                olds = (_chosen(b, is_at, elements) for elements in old.values())
                values = results(b.call(element, *lane.indices_at(k), *olds))
                for variables, value in zip(kept.values(), values, strict=True):
                    for variable, is_wanted in zip(variables, is_at, strict=True):
                        b.set(variable, b.select(is_wanted, value, b.get(variable)))
        for stream, variables in kept.items():
            chunks[stream].store(b, lane.number, list(map(b.get, variables)))

    shares_work = len(body.params) > 1 or effects.of_function(element) & Effect.READS
    size = budget.Expansion(settings).size(element.body) * lane.width
    is_small = size <= LARGEST_LANE and can_inline(element.body)
    if not (lane.width > 1 and takes_indices and shares_work and is_small):
        run(element, lane.indices_at, guarded=True)
        return
    # Indices in one row differ by constants, so side by side they share arithmetic and loads.
    firsts = zip(lane.indices_at(0), lane.extents, body.params, strict=True)
    *leading, column = (named(b.op("within", at, extent), p.name) for at, extent, p in firsts)
    in_one_row = b.op("le", b.op("add", column, lane.width), lane.extents[-1])
    is_looped = lane.width <= _WIDEST_LOOPED and size > _LARGEST_COPIED
    quiet = _without_reports(element, body, streams) if settings.options.checks_bounds else element
    with b.region() as together:
        inlined = replace(quiet if is_looped else element, inline=True)
        is_bad = run(inlined, lambda k: [*leading, b.op("add", column, k)], False)
    with b.region() as apart:
        if is_looped:
            run_in_a_loop()
        else:
            run(element, lane.indices_at, guarded=True)
    named(in_one_row, _IN_ONE_ROW)
    if is_bad.is_constant:
        b.branch(in_one_row, together, apart)
        return
    # A lane that met a bad index goes again, so only the loop needs the code that reports one.
    goes_again = b.variable(_GOES_AGAIN, constant(BOOL, True))
    Builder(together, body.span).set(goes_again, is_bad)
    b.branch(in_one_row, together, [])
    b.branch(b.get(goes_again), apart, [])


def usual_regions(inst: Inst, loop_span: Span) -> Sequence[Block]:
    """Those of `inst`, less the one for the few lanes that cross a row's end or go again."""
    if inst.op != "if" or inst.span != loop_span:
        return inst.regions
    (condition,) = inst.args
    name = condition.attr.name if condition.op == "get" else condition.name
    return inst.regions[: {_IN_ONE_ROW: 1, _GOES_AGAIN: 0}.get(name or "", 2)]


def _without_reports(element: Function, body: Function, streams: list[Stream]) -> Function:
    """`element`, or if it may be run twice, a form that only says whether an index was bad."""
    if not effects.of_function(element) & Effect.FAULTS or not any(s.written for s in streams):
        return element
    quiet, _ = _QuietElementFunction(streams).build(body)
    return element if effects.of_function(quiet) & (Effect.FAULTS | Effect.WRITES) else quiet


def _chosen(b: Builder, is_at: list[Inst], elements: list[Inst]) -> Inst:
    chosen = elements[0]
    for is_wanted, element in zip(is_at[1:], elements[1:], strict=True):
        chosen = b.select(is_wanted, element, chosen)
    return chosen


class _Chunk:
    """A view of a stream in pieces of up to 16 bytes, of which one lane owns one or more."""

    def __init__(self, stream: Stream, width: int) -> None:
        self._element = element_of(stream.buffer.element)
        self._stream, scalars = stream, width * stream.parts
        self._each = min(scalars, CHUNK_BYTES * 8 // self._element.bits)
        self._pieces = scalars // self._each
        piece = words.chunk_type(self._element, self._each)
        self._access = Access(replace(stream.buffer, element=piece, shape=(), holds_parts=False))

    def _positions(self, b: Builder, lane: Inst) -> list[Inst]:
        return [b.op("add", b.op("mul", lane, self._pieces), k) for k in range(self._pieces)]

    def load(self, b: Builder, lane: Inst) -> list[Inst]:
        with b.attributed_to(self._stream.loaded_at):
            return self._load(b, lane)

    def store(self, b: Builder, lane: Inst, elements: list[Inst]) -> None:
        with b.attributed_to(self._stream.stored_at):
            self._store(b, lane, elements)

    def _load(self, b: Builder, lane: Inst) -> list[Inst]:
        name = f"{self._access.buffer.name}_chunk"
        pieces = [named(b.load(self._access, at), name) for at in self._positions(b, lane)]
        found = [part for piece in pieces for part in words.from_chunk(b, piece, self._element)]
        if (parts := self._stream.parts) == 1:
            return found
        starts = range(0, len(found), parts)
        return [b.construct(found[k : k + parts], self._stream.element) for k in starts]

    def _store(self, b: Builder, lane: Inst, elements: list[Inst]) -> None:
        for position, element in enumerate(elements if self._element.bits != 32 else ()):
            named(
                element, None if element.op == "get" else f"{self._access.buffer.name}_{position}"
            )
        scalars = [part for element in elements for part in b.components(element)]
        for k, at in enumerate(self._positions(b, lane)):
            piece = words.to_chunk(b, scalars[k * self._each : (k + 1) * self._each])
            b.store(self._access, [at], piece)


class _ElementFunction(Rewriter):
    """Turns a loop's body into a function from its streams' elements to their new ones."""

    def __init__(self, streams: Sequence[Stream]) -> None:
        super().__init__()
        self._streams = streams
        self._elements: dict[Buffer, Var] = {
            s.buffer: Var(f"{s.buffer.name}_value", s.element, generated=True) for s in streams
        }
        self._results = [self._elements[s.buffer] for s in streams if s.written]

    def build(self, body: Function) -> tuple[Function, bool]:
        rest = [inst for inst in walk(body.body) if not self._is_streamed(inst)]
        stored = [i.args[-1] for i in walk(body.body) if i.op == "store" and self._is_streamed(i)]
        operands = {*stored, *(arg for inst in rest for arg in inst.args)}
        takes_indices = not operands.isdisjoint(body.params)
        indices = [replace(index) for index in body.params]
        self.bind(body.params, indices)
        read = [self._elements[s.buffer] for s in self._streams if not s.overwritten]
        olds = [parameter(variable.type, variable.name) for variable in read]
        results = [variable.type for variable in self._results]
        result = results[0] if len(results) == 1 else Tuple(tuple(results))
        params = [*indices, *olds] if takes_indices else olds
        function, self.b = new_function(f"{body.name}_element", params, result, body.span)
        for variable, old in zip(read, olds, strict=True):
            self.b.set(variable, old)
        self.block(body.body)
        if not self.b.ended:
            stores = {stream.stored_at for stream in self._streams if stream.written}
            self.b.span = stores.pop() if len(stores) == 1 else body.span
            self._return()
        work = [inst for inst in rest if inst.op not in ("extract", "construct")]
        simple = not effects.exits_of(body.body) and not any(inst.regions for inst in rest)
        function.inline = simple and len(work) <= _LARGEST_INLINED
        return function, takes_indices

    def _is_streamed(self, inst: Inst) -> bool:
        return isinstance(inst.attr, Access) and inst.attr.buffer in self._elements

    def function(self, old: Function) -> Function:
        return old

    def _return(self) -> None:
        values = [self.b.get(variable) for variable in self._results]
        self.b.emit("return", [self.b.construct(values)] if len(values) > 1 else values)

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if inst.op == "return":
            self._return()
        elif not self._is_streamed(inst):
            return super().rewrite(inst, args)
        elif inst.attr.buffer.holds_parts:
            return self._on_part(inst, args)
        elif inst.op == "load":
            return self.b.get(self._elements[inst.attr.buffer])
        else:
            self.b.set(self._elements[inst.attr.buffer], args[-1])
        return None

    def _on_part(self, inst: Inst, args: list[Inst]) -> Inst | None:
        b, buffer = self.b, inst.attr.buffer
        variable, position = self._elements[buffer], int(args[buffer.rank - 1].attr)
        parts = b.components(b.get(variable))
        if inst.op == "load":
            return parts[position]
        parts[position] = args[-1]
        b.set(variable, b.construct(parts, variable.type))
        return None


class _QuietElementFunction(_ElementFunction):
    """Its loads report no bad index. Instead it also gives whether there was one."""

    def __init__(self, streams: Sequence[Stream]) -> None:
        super().__init__(streams)
        self._is_bad = Var("is_bad", BOOL, generated=True)
        self._results.append(self._is_bad)

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if inst.op != "load" or self._is_streamed(inst) or not inst.attr.checked:
            return super().rewrite(inst, args)
        b, buffer = self.b, inst.attr.buffer
        inside = constant(BOOL, True)
        for axis in inst.attr.checked:
            wide = args[axis].scalar.widened
            index = b.cast(b.cast(args[axis], wide), wide.unsigned)
            size = b.cast(b.cast(buffer.shape[axis], U32), wide.unsigned)
            inside = b.op("and", inside, b.op("lt", index, size))
        b.set(self._is_bad, b.op("or", b.get(self._is_bad), b.op("not", inside)))
        found = b.variable(f"{buffer.name}_value", constant(inst.type, 0))
        with b.when(inside):
            b.set(found, b.load(Access(buffer), *args))
        return b.get(found)
