"""Merges accesses to neighbouring elements into loads and stores of up to 16 bytes.

Elements are neighbours if their last indices differ by constants and the rest are the same. They
must fill most of an aligned chunk (all of it, for stores), so the alignment must follow from the
index's form and from the size of the last axis.

Loads from a read-only array merge wherever they stand, even under conditions: the chunk is loaded
early, from a position clamped into the array. Other accesses merge only within a run of code that
does not touch the array otherwise.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from math import prod

from lanewise.ir import effects
from lanewise.ir.analysis import linear
from lanewise.ir.analysis.linear import Linear
from lanewise.ir.callgraph import accesses, callees_first, sharing_a_slot
from lanewise.ir.nodes import (
    Access,
    Block,
    Buffer,
    Inst,
    Kernel,
    Loop,
    Space,
    constant,
    walk,
)
from lanewise.ir.ops import Effect
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import BOOL, I32, MAX_SIZE, U32, VOID, Scalar, Tuple, element_of
from lanewise.lowering.settings import Settings

_CHUNK_BYTES = (16, 8, 4)
_DEEPEST_INDEX = 12
# A position less this much still fits an i32.
_LARGEST_OFFSET = 2**31 - MAX_SIZE

_Path = tuple[tuple[int, Inst], ...]
"""For each enclosing block, its identity and the statement in it that leads on."""


def run(kernel: Kernel, settings: Settings) -> Kernel:
    return replace(kernel, loops=tuple(_widened(loop, settings) for loop in kernel.loops))


@dataclass(eq=False, slots=True)
class _Chunk:
    """Accesses to neighbouring elements, which one load or store can serve."""

    buffer: Buffer
    leading: tuple[Inst, ...]
    start: Linear
    width: int
    members: dict[Inst, int] = field(default_factory=dict)
    """Each access, and its position in the chunk."""
    paths: list[_Path] = field(default_factory=list)

    @property
    def is_stored(self) -> bool:
        return next(iter(self.members)).op == "store"

    @property
    def is_worth_it(self) -> bool:
        used = len(set(self.members.values()))
        return used == self.width if self.is_stored else 2 * used > self.width

    @property
    def anchor(self) -> Inst:
        """The statement before which the chunk is loaded, or in place of which it is stored."""
        if self.is_stored:
            return self.paths[-1][-1][1]
        steps = zip(self.paths[0], self.paths[-1], strict=False)
        return [first for (block, first), (other, _) in steps if block == other][-1]


def _widened(loop: Loop, settings: Settings) -> Loop:
    chunks = []
    overlaid = sharing_a_slot(touched := accesses(loop.body))
    for buffer, uses in touched.items():
        if len(uses) > 1 and buffer not in overlaid and _can_widen(buffer, uses):
            for size in _CHUNK_BYTES:
                width = size * 8 // element_of(buffer.element).bits
                found = list(_Finder(buffer, width).chunks(loop)) if width > 1 else []
                merged = {use for chunk in found for use in chunk.members}
                stores_singly = any(use.op == "store" and use not in merged for use in uses)
                if found and (not stores_singly or _can_store_singly(buffer, settings)):
                    chunks += found
                    break
    return _Widen(chunks, settings.options.checks_bounds).loop(loop) if chunks else loop


def _can_widen(buffer: Buffer, uses: list[Inst]) -> bool:
    if not buffer.shape or not all(use.op in ("load", "store") for use in uses):
        return False
    is_wide = element_of(buffer.element).bits >= 32
    return buffer.space is Space.STORAGE or (buffer.space is Space.SHARED and is_wide)


def _can_store_singly(buffer: Buffer, settings: Settings) -> bool:
    return settings.target.stores_components and element_of(buffer.element).bits >= 32


def _form(value: Inst, depth: int = _DEEPEST_INDEX) -> Linear:
    """Modulo 2**32, which is all that an index in bounds needs."""
    if value.is_constant:
        return Linear({}, value.attr)
    is_word = all(x.type in (I32, U32) for x in (value, *value.args))
    if depth and is_word and value.args and value.attr is None:
        found = linear.combine(value.op, [_form(arg, depth - 1) for arg in value.args])
        return found or linear.unknown(value)
    return linear.unknown(value)


def _size_form(size: Inst) -> Linear:
    formula = size.attr.formula if size.op == "arg" else None
    return _form(size) if formula is None else linear.of_formula(formula)


class _Finder:
    """Gathers one array's accesses into chunks of one width."""

    def __init__(self, buffer: Buffer, width: int) -> None:
        self._buffer = buffer
        self._width = width
        self._loops: dict[Inst, Inst] = {}
        self._open: dict[Hashable, _Chunk] = {}
        self._found: list[_Chunk] = []

    def chunks(self, loop: Loop) -> Iterator[_Chunk]:
        for function in callees_first(loop.body) if self._rows_are_aligned() else ():
            self._open = {}
            self._scan(function.body, ())
        return (chunk for chunk in self._found if chunk.is_worth_it)

    def _rows_are_aligned(self) -> bool:
        *leading, last = self._buffer.shape
        is_one_row = all(_size_form(size) == Linear({}, 1) for size in leading)
        return is_one_row or self._is_multiple(_form(last))

    def _is_multiple(self, form: Linear) -> bool:
        def is_multiple(value: Hashable, factor: int) -> bool:
            if factor % self._width == 0 or not isinstance(value, Inst):
                return factor % self._width == 0
            if value in self._loops:
                start, _, step = self._loops[value].args
                return all(self._is_multiple(_form(x) * factor) for x in (start, step))
            formula = value.attr.formula if value.op == "arg" else None
            return formula is not None and self._is_multiple(linear.of_formula(formula) * factor)

        return form.constant % self._width == 0 and all(is_multiple(*t) for t in form.terms.items())

    def _scan(self, block: Block, outer: _Path) -> None:
        changes = self._buffer.writable
        for inst in block:
            path = (*outer, (id(block), inst))
            if isinstance(inst.attr, Access) and inst.attr.buffer is self._buffer:
                self._add(inst, path)
            elif changes and self._interrupts(inst):
                self._open = {}
            if inst.op == "for":
                self._loops[inst.attr] = inst
            for region in inst.regions:
                around, self._open = self._open, {} if changes else self._open
                self._scan(region, path)
                self._open = around

    def _interrupts(self, inst: Inst) -> bool:
        return bool(effects.exits_of([inst])) or any(
            (isinstance(inner.attr, Access) and inner.attr.buffer is self._buffer)
            or inner.op in ("barrier", "uniform")
            or (inner.op == "call" and effects.of(inner) & (Effect.READS | Effect.WRITES))
            for inner in walk([inst])
        )

    def _add(self, inst: Inst, path: _Path) -> None:
        buffer, rank = self._buffer, self._buffer.rank
        form, leading = _form(inst.args[rank - 1]), inst.args[: rank - 1]
        position = form.constant % self._width
        start, key = form + -position, None
        fits = inst.args[rank - 1].type in (I32, U32) and self._is_multiple(start)
        if fits and not (buffer.writable and rank - 1 in inst.attr.checked):
            key = inst.op, leading, frozenset(start.terms.items()), start.constant
            key += (inst.attr.checked,) if buffer.writable else ()  # type: ignore[assignment]
        if buffer.writable:
            # Loads may pass loads. A store passes nothing, unless that is surely another chunk.
            self._open = {k: chunk for k, chunk in self._open.items() if _may_pass(k, key, inst.op)}
        if key is not None:
            if key not in self._open:
                self._open[key] = _Chunk(buffer, leading, start, self._width)
                self._found.append(self._open[key])
            self._open[key].members[inst] = position
            self._open[key].paths.append(path)


def _may_pass(earlier: Hashable, later: Hashable, op: str) -> bool:
    assert isinstance(earlier, tuple)
    if earlier == later or earlier[0] == op == "load":
        return True
    return isinstance(later, tuple) and earlier[1:3] == later[1:3] and earlier[3] != later[3]


class _Widen(Rewriter):
    """Replaces the members of each chunk by one access."""

    def __init__(self, chunks: list[_Chunk], checks_bounds: bool) -> None:
        super().__init__()
        self._checks_bounds = checks_bounds
        self._chunk_of = {member: chunk for chunk in chunks for member in chunk.members}
        self._loaded_before: dict[Inst, list[_Chunk]] = {}
        for chunk in chunks:
            if not chunk.is_stored:
                self._loaded_before.setdefault(chunk.anchor, []).append(chunk)
        self._contents: dict[_Chunk, dict[int, Inst]] = {}

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        b = self.b
        for chunk in self._loaded_before.get(inst, ()):
            with b.attributed_to(next(iter(chunk.members)).span):
                self._load(chunk)
        if inst not in self._chunk_of:
            return super().rewrite(inst, args)
        chunk = self._chunk_of[inst]
        contents, position = self._contents.setdefault(chunk, {}), chunk.members[inst]
        inside = constant(BOOL, True)
        if inst.attr.checked and self._checks_bounds:
            inside = b.emit("in_bounds", args[: chunk.buffer.rank], BOOL, inst.attr)
        if inst.op == "load":
            return b.select(inside, contents[position], constant(inst.type, 0))
        contents[position] = args[-1]
        if inst is chunk.anchor:
            with b.when(inside):
                values = b.construct([contents[k] for k in range(chunk.width)])
                b.emit("store_chunk", [self._number(chunk), values], VOID, Access(chunk.buffer))
        return None

    def _load(self, chunk: _Chunk) -> None:
        b, buffer, number = self.b, chunk.buffer, self._number(chunk)
        if chunk.anchor not in chunk.members or chunk.anchor.attr.checked:
            sizes = [b.cast(size, U32) for size in buffer.shape]
            count = b.op("max", reduce(lambda x, y: b.op("mul", x, y), sizes), 1)
            number = b.op("min", number, self._divided(b.op("sub", count, 1), chunk))
        element = buffer.element
        assert isinstance(element, Scalar)
        loaded = b.emit("load_chunk", [number], Tuple((element,) * chunk.width), Access(buffer))
        self._contents[chunk] = dict(enumerate(b.components(loaded)))

    def _number(self, chunk: _Chunk) -> Inst:
        """Which chunk of the flattened array it is."""
        b, flat, offset = self.b, constant(I32, 0), 0
        shape, forms = list(chunk.buffer.shape), [*map(_form, chunk.leading), chunk.start]
        width, last = chunk.width, shape[-1]
        if last.is_constant and last.attr % width == 0 and not chunk.start.terms:
            # Each row is whole chunks, so those can be counted with no division.
            shape[-1] = constant(I32, last.attr // width)
            forms[-1], width = Linear({}, chunk.start.constant // width), 1
        for axis, form in enumerate(forms):
            # A constant is added last, where a driver can fold it into the address.
            later = shape[axis + 1 :]
            step = (
                prod(size.attr for size in later) if all(size.is_constant for size in later) else 0
            )
            apart = step and abs(offset + form.constant * step) < _LARGEST_OFFSET
            offset += form.constant * step if apart else 0
            flat = b.op("mul", flat, shape[axis])
            for value, factor in form.terms.items():
                assert isinstance(value, Inst)
                flat = b.op("add", flat, b.op("mul", b.cast(self.value(value), I32), factor))
            flat = flat if apart else b.op("add", flat, form.constant)
        flat = self._divided(flat, chunk) if width > 1 else flat
        return b.cast(b.op("add", flat, offset // width), U32)

    def _divided(self, position: Inst, chunk: _Chunk) -> Inst:
        return self.b.op("raw_shr", position, constant(U32, chunk.width.bit_length() - 1))
