"""Turns the fields of a struct array into columns of an ordinary array, loop by loop.

The array has a row for each struct. Its elements are of the fields' type if the loop touches only
one type, and otherwise words, so that `widen` can merge neighbouring fields. Words do not serve
for atomics, nor for a narrow field whose neighbours other lanes may write. Then each type gets an
array of its own over the same bytes, and `memory` brings them together.
"""

from collections import defaultdict
from dataclasses import replace
from math import prod

from lanewise.base.errors import Code, error
from lanewise.ir.builder import named
from lanewise.ir.callgraph import accesses
from lanewise.ir.nodes import Access, Buffer, Inst, Kernel, Loop, constant, walk
from lanewise.ir.ops import OPS, Trait
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import BOOL, I32, U32, VOID, Scalar, element_of
from lanewise.ir.wide_atomics import EXTREMES
from lanewise.lowering import words
from lanewise.lowering.settings import Settings


def run(kernel: Kernel, settings: Settings) -> Kernel:
    return _Columns(settings.options.checks_bounds).kernel(kernel)


def _works_in_words(whole: Buffer, uses: list[Inst], loop: Loop) -> bool:
    if whole.element is not U32 or any(OPS[use.op].has(Trait.ATOMIC) for use in uses):
        return False
    if not any(use.op == "store" and use.args[-1].scalar.bits < 32 for use in uses):
        return True
    own, rank = set(walk(loop.body.body)), len(whole.shape) - 1
    indices = {use.args[:rank] if use in own else () for use in uses}
    # A lane that has a struct to itself can rewrite a whole word of it.
    return not loop.cooperative and len(indices) == 1 and {*indices.pop()} >= {*loop.body.params}


class _Columns(Rewriter):
    """Rewrites each access of a field."""

    views_per_loop = True

    def __init__(self, checks_bounds: bool) -> None:
        super().__init__()
        self._checks_bounds = checks_bounds
        self._in_words: set[Buffer] = set()
        self._arrays: dict[tuple[Buffer, Scalar], Buffer] = {}

    def applies_to(self, inst: Inst) -> bool:
        return isinstance(inst.attr, Access) and inst.attr.buffer.field is not None

    def loop(self, loop: Loop) -> Loop:
        by_whole: dict[Buffer, list[Inst]] = defaultdict(list)
        for buffer, uses in accesses(loop.body).items():
            if buffer.field:
                by_whole[buffer.field.whole] += uses
        self._in_words = set()
        for whole, uses in by_whole.items():
            if len({use.attr.buffer.element for use in uses}) > 1:
                for use in uses:
                    _check_atomic(use)
                if _works_in_words(whole, uses, loop):
                    self._in_words.add(whole)
        return super().loop(loop)

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if not self.applies_to(inst):
            return super().rewrite(inst, args)
        b, access = self.b, inst.attr
        inner = tuple(axis for axis in access.checked if axis >= access.buffer.field.rank)
        if inst.op == "in_bounds":
            return super().rewrite(inst, args)
        indices = args[: access.buffer.rank]
        is_known = all(_is_inside(indices[axis], access.buffer.shape[axis]) for axis in inner)
        if is_known or not self._checks_bounds:
            return self._access(inst, args, access)
        # The column's own check would let a bad index reach another field.
        found = None if inst.type == VOID else b.variable("found", constant(inst.type, 0))
        with b.when(b.emit("in_bounds", indices, BOOL, replace(access, checked=inner))):
            value = self._access(inst, args, access)
            if found:
                b.set(found, value)
        return b.get(found) if found else None

    def _access(self, inst: Inst, args: list[Inst], access: Access) -> Inst:
        b, field, element = self.b, inst.attr.buffer.field, element_of(access.buffer.element)
        outer, inner = args[: field.rank], args[field.rank : access.buffer.rank]
        values, size = args[access.buffer.rank :], element.bits // 8
        position = constant(I32, field.start // size)
        for index, stride in zip(inner, field.strides, strict=True):
            position = b.op("add", b.op("mul", b.cast(index, I32), stride // size), position)
        checked = tuple(axis for axis in access.checked if axis < field.rank)
        unit = U32 if field.whole in self._in_words else element
        from_end = tuple(axis for axis in access.from_end if axis < field.rank)
        rows = Access(self._array(field.whole, unit), checked, from_end)
        if unit.bits == element.bits and position.is_constant:
            path = access.buffer.name.removeprefix(field.whole.name).split(".")[1:]
            label = "_".join([str(field.whole.record), *path, *(str(x.attr) for x in inner)])
            position = constant(I32, position.attr, label)
        if unit is element:
            return b.emit(inst.op, [*outer, position, *values], inst.type, rows)
        if element.bits < 32:
            return self._narrow(rows, outer, position, element, values)
        count = element.bits // 32
        columns = [b.op("add", b.op("mul", position, count), k) for k in range(count)]
        if not values:
            return words.from_words(b, [b.load(rows, *outer, k) for k in columns], element)
        for column, word in zip(columns, words.to_words(b, values[0]), strict=True):
            b.store(rows, [*outer, column], word)
        return values[0]

    def _narrow(
        self, rows: Access, outer: list[Inst], position: Inst, element: Scalar, values: list[Inst]
    ) -> Inst:
        b, a_word = self.b, 32 // element.bits
        at = [*outer, b.op("raw_shr", position, constant(U32, a_word.bit_length() - 1))]
        shift = b.cast(b.op("mul", b.op("and", position, a_word - 1), element.bits), U32)
        word = b.load(rows, *at)
        if not values:
            return words.from_words(b, [b.op("raw_shr", word, shift)], element)
        mask = b.op("raw_shl", constant(U32, (1 << element.bits) - 1), shift)
        others = named(b.op("and", word, b.op("not", mask)), "other_fields")
        b.store(
            rows, at, b.op("or", others, b.op("raw_shl", words.to_words(b, values[0])[0], shift))
        )
        return values[0]

    def _array(self, whole: Buffer, unit: Scalar) -> Buffer:
        if (whole, unit) not in self._arrays:
            columns = prod((whole.shape[-1].attr, element_of(whole.element).bits)) // unit.bits
            shape = (*whole.shape[:-1], constant(I32, columns))
            self._arrays[whole, unit] = replace(
                whole, element=unit, shape=shape, record=None, fields=()
            )
        return self._arrays[whole, unit]


def _is_inside(index: Inst, size: Inst) -> bool:
    return index.is_constant and bool(0 <= index.attr < size.attr)


def _check_atomic(use: Inst) -> None:
    """Fields of several types share a binding of words, which has no 64-bit atomics."""
    op = OPS[use.op]
    is_by_words = op.has(Trait.BY_WORDS) and use.type == VOID and use.op not in EXTREMES
    is_by_words &= use.args[-1].scalar.is_integer
    if op.has(Trait.ATOMIC) and use.attr.buffer.element.bits == 64 and not is_by_words:
        message = f"this 64-bit `{use.op}` cannot share a loop with fields of other types"
        fix = "keep this field in an array of its own, or touch the others in another loop"
        raise error(Code.FEATURE, message, use.span, fix)
