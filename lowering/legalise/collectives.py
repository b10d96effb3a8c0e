"""Turns each op across a whole group into a function of barriers and shared memory.

Values combine as a binary tree over neighbouring lanes, so a float sum has the same bits however
the levels of that tree are carried out. The lowest levels run inside each subgroup, where the
target promises which lanes make one. The rest go through shared memory, three levels a barrier.

All the ops of a loop use one array of words in turn: each ends with a barrier after its last read.
A result that every lane gets comes from `uniform`, so that WGSL too lets it steer a barrier.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

from lanewise.ir.builder import Builder, named, new_function
from lanewise.ir.callgraph import instructions
from lanewise.ir.nodes import (
    GROUP_SLOT,
    Access,
    Buffer,
    Function,
    Inst,
    Kernel,
    Loop,
    Space,
    constant,
    parameter,
)
from lanewise.ir.ops import Trait, with_trait
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import BOOL, I32, U32, U64, Scalar
from lanewise.lowering import words
from lanewise.lowering.settings import Settings

_OPS, _ATOMICS = with_trait(Trait.GROUP), with_trait(Trait.ATOMIC)
_EXTREMES = {"group_min": "min", "group_max": "max", "group_all": "min", "group_any": "max"}
_FROM_ONE_LANE = ("group_broadcast", "uniform")
_RADIX = 8


def run(kernel: Kernel, settings: Settings) -> Kernel:
    return replace(kernel, loops=tuple(_lowered(loop, settings) for loop in kernel.loops))


def _lowered(loop: Loop, settings: Settings) -> Loop:
    found = list(instructions(loop.body)) if loop.cooperative else []
    atomic = {inst.attr.buffer for inst in found if inst.op in _ATOMICS}
    uses = [x for x in found if x.op in _OPS or (x.op == "uniform" and x.attr.buffer in atomic)]
    if not uses:
        return loop
    lanes, target = math.prod(loop.workgroup), settings.target
    size = target.subgroup_size if target.has_fixed_subgroups else 0
    return _Collectives(uses, lanes, size if size and lanes % size == 0 else 1).loop(loop)


class _Collectives(Rewriter):
    """Builds the functions for one loop. `subgroup` is 1 where subgroups cannot be relied on."""

    def __init__(self, uses: list[Inst], lanes: int, subgroup: int) -> None:
        super().__init__()
        self._lanes, self._subgroup, self._span = lanes, subgroup, uses[0].span
        self._helpers: dict[tuple[str, Scalar], Function] = {}
        self._results: dict[Scalar, Access] = {}
        self._stages: list[tuple[int, int, int]] = []
        """For each: the lanes behind one partial result, their number, and the first slot."""
        width, self._slots = subgroup, 0
        while width < lanes:
            count = -(-lanes // width)
            self._stages.append((width, count, self._slots))
            self._slots += count + -count % _RADIX
            width *= _RADIX
        self._uses = set(uses)
        bits = max(32, *(use.scalar.bits * (use.op not in _FROM_ONE_LANE) for use in uses))
        self._partials = self._shared("group_partials", U32, self._slots * bits // 32)

    def _shared(self, name: str, type_: Scalar, size: int) -> Access:
        shape = (constant(I32, size),)
        return Access(Buffer(name, type_, shape, Space.SHARED, slot=GROUP_SLOT, span=self._span))

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if inst not in self._uses:
            return super().rewrite(inst, args)
        if inst.op == "uniform":
            return self._relayed(inst, args)
        key = inst.op, inst.scalar
        if key not in self._helpers:
            self._helpers[key] = self._helper(inst)
        return self.b.call(self._helpers[key], *args)

    def _relayed(self, read: Inst, indices: list[Inst]) -> Inst:
        """WGSL reads an atomic element uniformly only through a copy, which one lane must make."""
        b, type_ = self.b, read.scalar
        b.emit("barrier", attr=False)
        is_first = b.op("eq", b.emit("lane", (), I32), 0)

        def element() -> Inst:
            return b.cast(b.emit("load", indices, type_, read.attr), type_.widened)

        return b.cast(self._to_all(b, is_first, type_.widened, element), type_)

    def _helper(self, use: Inst) -> Function:
        type_, names = use.scalar, ("value", "source")
        params = [parameter(arg.type, name) for arg, name in zip(use.args, names, strict=False)]
        function, b = new_function(f"{use.op}_{type_}", params, type_)
        function.comment = "Every lane of the group must call this. It is a barrier."
        lane = named(b.cast(b.emit("lane", (), I32), U32), "lane")
        value = b.cast(params[0], U32 if type_ is BOOL else type_.widened)
        if use.op == "group_broadcast":
            source = b.op("min", params[1], self._lanes - 1)
            result = self._to_all(b, b.op("eq", lane, source), value.scalar, lambda: value)
        elif use.op == "group_scan":
            result = self._scan(b, lane, value)
        elif use.op == "group_sum":
            result = self._reduce(b, "add", lane, value)
        elif type_.kind == "f":
            op = _EXTREMES[use.op]
            key = self._reduce(b, op, lane, named(_ordered_key(b, op, value), "key"))
            result = b.bitcast(_flip_negatives(b, key), value.scalar)
        else:
            result = self._reduce(b, _EXTREMES[use.op], lane, value)
        b.emit("return", [b.cast(result, type_)])
        return function

    def _reduce(self, b: Builder, op: str, lane: Inst, value: Inst) -> Inst:
        type_ = value.scalar
        if self._subgroup > 1 and type_.kind != "f":
            value = b.op("subgroup_sum" if op == "add" else f"subgroup_{op}", value)
        else:
            for level in range(self._subgroup.bit_length() - 1):
                partner = b.op("xor", b.op("and", lane, self._subgroup - 1), 1 << level)
                value = b.op(op, value, _shuffled(b, value, partner))
        if not self._stages:
            return self._to_all(b, b.op("eq", lane, 0), type_, lambda: value)

        def block_total(count: int, start: int) -> Inst:
            """Lane k combines the k-th run of `_RADIX` partial results."""
            first = b.op("mul", lane, _RADIX) if count > _RADIX else constant(U32, 0)

            def tree(offset: int, size: int) -> Inst:
                if size == 1:
                    return self._load(b, b.op("add", first, start + offset), type_)
                left, middle = tree(offset, size // 2), offset + size // 2
                if middle >= count:
                    return left
                both = b.op(op, left, tree(middle, size // 2))
                if middle < (count % _RADIX or _RADIX):
                    return both
                return b.select(b.op("lt", first, count - middle), both, left)

            return tree(0, _RADIX)

        self._publish(b, lane, value, self._subgroup, 0)
        for (_, count, start), (_, blocks, following) in pairwise(self._stages):
            with b.when(b.op("lt", lane, blocks)):
                self._store(b, b.op("add", lane, following), block_total(count, start))
            b.barrier()
        _, count, start = self._stages[-1]
        return self._to_all(b, b.op("eq", lane, 0), type_, lambda: block_total(count, start))

    def _scan(self, b: Builder, lane: Inst, value: Inst) -> Inst:
        """In blocks of 2, 4, 8 lanes and so on, the upper half adds the total of the lower half."""

        def in_upper_half(position: Inst, half: int) -> Inst:
            return b.op("ne", b.op("and", position, half), 0)

        if self._subgroup > 1 and value.scalar.kind != "f":
            value = b.op("subgroup_scan", value)
        else:
            for half in (1 << level for level in range(self._subgroup.bit_length() - 1)):
                last = b.op("or", b.op("and", lane, self._subgroup - 2 * half), half - 1)
                added = b.op("add", value, _shuffled(b, value, last))
                value = b.select(in_upper_half(lane, half), added, value)
        for width, count, start in self._stages:
            slot = self._publish(b, lane, value, width, start)
            first = b.op("and", slot, -_RADIX) if count > _RADIX else constant(U32, 0)
            # Only a lower half is ever added, and that is whole, so the last block is left out.
            totals = [
                self._load(b, b.op("add", first, start + k), value.scalar)
                for k in range(min(count, _RADIX) - 1)
            ]
            half = 1
            while totals:
                lower = totals[0]
                for k in range(2, len(totals), 2):
                    is_past = b.op("ge", b.op("and", slot, _RADIX - 1), k * half)
                    lower = b.select(is_past, totals[k], lower)
                value = b.select(in_upper_half(slot, half), b.op("add", value, lower), value)
                totals = [b.op("add", *x) for x in zip(totals[::2], totals[1::2], strict=False)]
                half *= 2
        b.barrier()
        return value

    def _publish(self, b: Builder, lane: Inst, value: Inst, width: int, start: int) -> Inst:
        """The last of each `width` lanes stores its value. Gives the number of this lane's run."""
        slot = named(b.op("raw_shr", lane, width.bit_length() - 1), "slot")
        is_last = b.op("eq", b.op("and", lane, width - 1), width - 1)
        with b.when(is_last if width > 1 else constant(BOOL, True)):
            self._store(b, b.op("add", slot, start), value)
        b.barrier()
        return slot

    def _to_all(self, b: Builder, is_source: Inst, type_: Scalar, make: Callable[[], Inst]) -> Inst:
        bits, first = U64 if type_.bits == 64 else U32, constant(I32, 0)
        if bits not in self._results:
            self._results[bits] = self._shared("group_result", bits, 1)
        with b.when(is_source):
            b.store(self._results[bits], [first], b.bitcast(make(), bits))
        return b.bitcast(b.emit("uniform", [first], bits, self._results[bits]), type_)

    def _store(self, b: Builder, slot: Inst, value: Inst) -> None:
        for k, word in enumerate(words.to_words(b, value)):
            b.store(self._partials, [b.op("add", slot, k * self._slots)], word)

    def _load(self, b: Builder, slot: Inst, type_: Scalar) -> Inst:
        places = (b.op("add", slot, k * self._slots) for k in range(type_.bits // 32))
        return words.from_words(b, [b.load(self._partials, at) for at in places], type_)


def _shuffled(b: Builder, value: Inst, source: Inst) -> Inst:
    moved = [b.op("subgroup_shuffle", word, source) for word in words.to_words(b, value)]
    return words.from_words(b, moved, value.scalar)


def _ordered_key(b: Builder, op: str, value: Inst) -> Inst:
    """An integer in the order of the floats. That of a NaN wins, and turns back into a NaN."""
    key = _flip_negatives(b, b.bitcast(value, value.scalar.signed))
    winner = constant(key.type, key.scalar.min if op == "min" else key.scalar.max)
    return b.select(b.op("isnan", value), winner, key)


def _flip_negatives(b: Builder, bits: Inst) -> Inst:
    sign = b.op("shr", bits, constant(U32, bits.scalar.bits - 1))
    return b.op("xor", bits, b.op("and", sign, bits.scalar.max))
