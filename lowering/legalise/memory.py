"""Gives every array a flat layout that WGSL can declare, loop by loop.

Storage keeps numpy's bytes, so 8- and 16-bit elements are packed in words, and a lane that does
not own a whole word stores through atomics. An array that any op updates atomically is atomic for
the whole loop, as WGSL demands. Shared and private arrays simply widen their narrow elements.
"""

import math
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from lanewise.ir import wide_atomics
from lanewise.ir.callgraph import accesses, sharing_a_slot
from lanewise.ir.nodes import Access, Buffer, Inst, Kernel, Loop, Space, constant
from lanewise.ir.ops import OPS, Trait
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import BOOL, F32, F64, I32, U32, U64, Type, element_of, scalars_in
from lanewise.ir.validate import TABLES_SLOT
from lanewise.lowering import words
from lanewise.lowering.lanes.combine import combines_by
from lanewise.lowering.legalise import extremes
from lanewise.lowering.legalise.fences import ordering_barriers
from lanewise.lowering.legalise.views import (
    ChunkView,
    ExchangeView,
    FlagView,
    View,
    WordView,
    with_seed,
)
from lanewise.lowering.settings import Settings

# Drivers copy a constant array to index it, and Mesa takes seconds to compile a long one.
_LONGEST_INLINE_TABLE = 32
_SUMS = {"atomic_add", "atomic_sub"}


def run(kernel: Kernel, settings: Settings) -> Kernel:
    return _Memory(kernel, settings).kernel(kernel)


def _has_literal(number: float) -> bool:
    """Infinities and NaN have none, and a driver may lose a subnormal or the sign of a zero."""
    return 1e-37 < abs(number) < math.inf or (number == 0 and math.copysign(1, number) > 0)


def _is_inline_table(table: Buffer, settings: Settings) -> bool:
    plain = (_has_literal(entry.attr) for entry in table.data)
    return (len(table.data) <= _LONGEST_INLINE_TABLE or not settings.has_bindings) and all(plain)


def _updates_are_unseen(uses: list[Inst]) -> bool:
    """Whether the atomics among `uses` all combine by one op, and none has its result used."""
    ops = {combines_by(use) for use in uses if OPS[use.op].has(Trait.ATOMIC)}
    return len(ops) == 1 and "" not in ops


class _Memory(Rewriter):
    """Picks a view of each array for each loop, and sends the accesses through it."""

    def __init__(self, kernel: Kernel, settings: Settings) -> None:
        super().__init__()
        self.views_per_loop = settings.has_bindings
        self._kernel, self._target, self._options = kernel, settings.target, settings.options
        self._f32_atomics = settings.target.f32_atomics
        self._has_cas = settings.has_cas
        self._known: dict[Hashable, View] = {}
        self._views: dict[Buffer, View] = {}
        self._seed = Buffer("lane_seed", U32, (constant(I32, 1),), Space.PRIVATE)
        tables = Buffer("tables", U32, (), Space.STORAGE, writable=False, slot=TABLES_SLOT)
        for table in accesses(*(loop.body for loop in kernel.loops)):
            if table.data and not _is_inline_table(table, settings):
                if not settings.has_bindings:
                    tables = Buffer(table.name, U32, (), Space.CONSTANT, writable=False)
                element = element_of(table.element)
                self._views[table] = WordView(tables, element, len(tables.data))
                data = np.array([entry.attr for entry in table.data], element.dtype).view(np.uint8)
                padded = np.pad(data, (0, -len(data) % 4)).view(np.uint32)
                tables.data += tuple(constant(U32, word) for word in padded.tolist())
                if not settings.has_bindings:
                    tables.shape = (constant(I32, len(padded)),)
        self._tables = set(self._views)

    def loop(self, loop: Loop) -> Loop:
        found = accesses(loop.body)
        emulated = [
            buffer
            for buffer, uses in found.items()
            if any(wide_atomics.needs_doors(use, self._target) for use in uses)
        ]
        self._views |= extremes.views_for(self._kernel, emulated, self._options.checks_bounds)
        overlaid = sharing_a_slot(found)
        for buffer, uses in found.items():
            if buffer in overlaid:
                others = (x for other in found if other.slot == buffer.slot for x in found[other])
                self._views[buffer] = self._overlaid_view(buffer, list(others))
            elif buffer not in self._tables and buffer not in emulated:
                self._views[buffer] = self._view(buffer, uses)
        self._ordering = ordering_barriers(loop.body) if loop.cooperative else set()
        loop = super().loop(loop)
        if any(isinstance(self._views[buffer], ExchangeView) for buffer in found):
            return replace(loop, body=with_seed(loop.body, self._seed))
        return loop

    def _view(self, buffer: Buffer, uses: list[Inst]) -> View:
        element, stored = element_of(buffer.element), buffer.space is Space.STORAGE
        ops = {use.op for use in uses}
        written = bool(ops - {"load", "load_chunk", "uniform"})
        for use in uses:
            if OPS[use.op].has(Trait.CHUNK):
                return self._chunk_view(
                    buffer, use.type if use.op == "load_chunk" else use.args[1].type, written
                )
        packed = stored and element.bits < 32
        atomic = (packed and written) or any(OPS[op].has(Trait.ATOMIC) for op in ops)
        adds_floats = self._f32_atomics and stored and element is F32 and ops <= _SUMS
        # Exchanges also merge the updates that collide, where compare-exchanges would all retry.
        prefers_exchanges = element is F64 or (element is F32 and not self._has_cas)
        exchanges = prefers_exchanges and _updates_are_unseen(uses)
        emulated = element.bits == 64 and not wide_atomics.are_native(
            buffer, ops, self._target, self._options
        )
        place = buffer.slot if stored else buffer
        key = place, buffer.element, written, atomic, adds_floats, exchanges, atomic and emulated
        if key not in self._known:
            in_words = packed or (
                atomic and ((element.kind == "f" and not adds_floats) or emulated)
            )
            is_flags = element is BOOL and buffer.space in (Space.SHARED, Space.PRIVATE)
            size = buffer.fixed_size * (2 if in_words and emulated else 1) if not stored else 0
            flat = replace(
                buffer,
                element=(U64 if element is F64 else U32)
                if in_words or is_flags
                else buffer.element,
                shape=() if stored else (constant(I32, size),),
                writable=written or buffer.space is Space.SHARED,
                atomic=atomic,
            )
            if in_words and exchanges:
                self._known[key] = ExchangeView(flat, element, self._seed)
            elif is_flags:
                self._known[key] = FlagView(flat)
            else:
                self._known[key] = WordView(flat, element) if in_words else View(flat)
        return self._known[key]

    def _overlaid_view(self, buffer: Buffer, uses: list[Inst]) -> View:
        """Fields of several types share one array of words. `uses` are those of them all."""
        stores = [use for use in uses if use.op != "load"]
        atomic = any(use.op != "store" or use.args[-1].scalar.bits < 32 for use in stores)
        key = buffer.slot, bool(stores), atomic
        if key not in self._known:
            flat = replace(buffer, element=U32, shape=(), writable=bool(stores), atomic=atomic)
            self._known[key] = View(replace(flat, holds_parts=False))
        view = WordView(self._known[key].buffer, element_of(buffer.element))
        view.name = f"{buffer.name}_{buffer.element}"
        return self._known.setdefault((*key, buffer.element), view)

    def _chunk_view(self, buffer: Buffer, chunk: Type, written: bool) -> View:
        key = buffer, chunk, written
        if key not in self._known:
            element, width = element_of(buffer.element), len(list(scalars_in(chunk)))
            chunks = -(-buffer.fixed_size // width) if buffer.space is Space.SHARED else 0
            flat = replace(
                buffer,
                element=words.chunk_type(element, width),
                shape=(constant(I32, chunks),) if chunks else (),
                writable=written or bool(chunks),
            )
            self._known[key] = ChunkView(flat, element)
        return self._known[key]

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        b = self.b
        if inst.op == "barrier":
            return b.emit("barrier", attr=inst in self._ordering)
        if not isinstance(inst.attr, Access):
            return super().rewrite(inst, args)
        buffer = inst.attr.buffer
        view = self._views[buffer]
        if inst.op == "clear":
            return b.emit("clear", attr=Access(view.buffer))
        if OPS[inst.op].has(Trait.CHUNK):
            return view.access(b, inst.op, args[0], args[1:], inst.type)
        index = args[0] if args[0].scalar.bits == 32 else b.cast(args[0], I32)
        for size, inner in zip(buffer.shape[1:], args[1:], strict=False):
            index = b.op("add", b.op("mul", b.cast(index, I32), size), b.cast(inner, I32))
        if view.buffer.atomic or isinstance(view, WordView):
            index = b.cast(index, U32)
        if inst.op == "uniform" and inst in self._ordering:
            b.emit("barrier", attr=True)
        return view.access(b, inst.op, index, args[buffer.rank :], inst.type)
