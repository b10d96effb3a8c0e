"""The ways that an array's elements can be reached in WGSL's memory.

Each view turns an op on element `index` of a flat array into ops that WGSL has.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from lanewise.ir.builder import Builder, named, new_function
from lanewise.ir.nodes import Access, Buffer, Function, Inst, constant, parameter
from lanewise.ir.ops import OPS
from lanewise.ir.types import BOOL, U32, U64, VOID, Scalar, Tuple, Type, Vector
from lanewise.ir.wide_atomics import EXTREMES
from lanewise.lowering import words
from lanewise.lowering.lanes.combine import identity_of

_AS_ATOMIC = {"load": "atomic_load", "store": "atomic_store"}


class View:
    """Elements stored as themselves."""

    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer
        self.name = buffer.name
        """How the names of its helpers begin."""
        self._helpers: dict[str, Function] = {}

    def access(self, b: Builder, op: str, index: Inst, operands: list[Inst], result: Type) -> Inst:
        if op == "atomic_cas":
            return self._through_helper(b, op, [index, *operands], self.buffer.element, self._cas)
        return self._raw(b, op, index, *operands, wanted=result != VOID)

    def _raw(self, b: Builder, op: str, index: Inst, *operands: Inst, wanted: bool = True) -> Inst:
        op = _AS_ATOMIC.get(op, op) if self.buffer.atomic else op
        result = self.buffer.element if wanted and op not in ("store", "atomic_store") else VOID
        result = Tuple((result, BOOL)) if op == "weak_cas" else result
        return b.emit(op, [index, *operands], result, Access(self.buffer))

    def _through_helper(
        self, b: Builder, op: str, args: Sequence[Inst], result: Type, build: Callable[..., None]
    ) -> Inst:
        if op not in self._helpers:
            names = ["index", *["expected", "value"][3 - len(args) :]]
            params = [parameter(arg.type, name) for arg, name in zip(args, names, strict=True)]
            name = f"{self.name}_{op.removeprefix('atomic_')}"
            self._helpers[op], body = new_function(name, params, result)
            build(body, *params)
        return b.call(self._helpers[op], *args)

    def _cas(self, b: Builder, index: Inst, expected: Inst, value: Inst) -> None:
        found = b.variable("found", expected)
        with b.loop():
            attempt = named(self._raw(b, "weak_cas", index, expected, value), "attempt")
            old, stored = b.components(attempt)
            b.set(found, old)
            b.break_if(b.op("or", stored, b.op("ne", old, expected)))
        b.emit("return", [b.get(found)])


class FlagView(View):
    """Bools in a group's or a lane's memory, a word each. NVIDIA's driver misplaces real ones."""

    def access(self, b: Builder, op: str, index: Inst, operands: list[Inst], result: Type) -> Inst:
        found = self._raw(b, op, index, *(b.cast(operand, U32) for operand in operands))
        return found if result == VOID else b.op("ne", found, 0)


class WordView(View):
    """Elements of any type, kept in u32 words from `offset` on; or atomic f64s in u64 words."""

    def __init__(self, buffer: Buffer, element: Scalar, offset: int = 0) -> None:
        super().__init__(buffer)
        self._element = element
        self._offset = offset
        self._word = U64 if buffer.element is U64 else U32

    def access(self, b: Builder, op: str, index: Inst, operands: list[Inst], result: Type) -> Inst:
        element = self._element
        # A float's arithmetic and a signed order take a loop; the rest is the same on a word.
        is_signed_order = element.kind == "i" and op in EXTREMES
        needs_loop = bool(OPS[op].combines) and (element.kind == "f" or is_signed_order)
        if element.bits == self._word.bits and not needs_loop:
            parts = [b.bitcast(operand, self._word) for operand in operands]
            at = b.op("add", index, self._offset)
            found = super().access(b, op, at, parts, VOID if result == VOID else self._word)
            return found if result == VOID else b.bitcast(found, element)
        args = [index, *operands]
        if op == "load":
            return self._through_helper(b, op, args, element, self._load)
        if element.bits == self._word.bits:
            return self._through_helper(b, op, args, element, self._float_update(op))
        build = self._store_part if element.bits < 32 else self._on_pair(op)
        return self._through_helper(b, op, args, VOID, build)

    def _locate(self, b: Builder, index: Inst) -> tuple[Inst, Inst]:
        """The element's first word, and its lowest bit there."""
        bits = self._element.bits
        if bits == 64:
            word, shift = b.op("mul", index, 2), constant(U32, 0)
        else:
            word = b.op("raw_shr", index, (32 // bits).bit_length() - 1)
            shift = b.op("mul", b.op("and", index, 32 // bits - 1), bits)
        return b.op("add", word, self._offset), shift

    def _load(self, b: Builder, index: Inst) -> None:
        word, shift = self._locate(b, index)
        parts = [b.op("raw_shr", self._raw(b, "load", word), shift)]
        if self._element.bits == 64:
            parts.append(self._raw(b, "load", b.op("add", word, 1)))
        b.emit("return", [words.from_words(b, parts, self._element)])

    def _store_part(self, b: Builder, index: Inst, value: Inst) -> None:
        # Clearing only the bits that must end up clear lets lanes store one value together.
        word, shift = self._locate(b, index)
        ones = named(b.op("raw_shl", words.to_words(b, value)[0], named(shift, "shift")), "ones")
        field = b.op("raw_shl", constant(U32, (1 << self._element.bits) - 1), shift)
        kept = b.op("or", b.op("not", field), ones)
        self._raw(b, "atomic_and", named(word, "word"), kept, wanted=False)
        self._raw(b, "atomic_or", word, ones, wanted=False)

    def _on_pair(self, op: str) -> Callable[..., None]:
        def build(b: Builder, index: Inst, value: Inst) -> None:
            word = named(self._locate(b, index)[0], "word")
            low, high = words.to_words(b, value)
            carries = op in ("atomic_add", "atomic_sub")
            old = self._raw(b, op, word, low, wanted=carries)
            if carries:
                # Each lane passes on the carry that it caused, so the total ends up exact.
                carry = b.op("carry" if op == "atomic_add" else "borrow", named(old, "old"), low)
                high = b.op("add", high, carry)
            self._raw(b, op, b.op("add", word, 1), high, wanted=False)

        return build

    def _float_update(self, op: str) -> Callable[..., None]:
        def build(b: Builder, index: Inst, value: Inst) -> None:
            seen = b.variable("seen", self._raw(b, "load", index))
            with b.loop():
                old = b.bitcast(b.get(seen), self._element)
                new = b.bitcast(b.op(OPS[op].combines, old, value), self._word)
                b.break_if(b.op("eq", named(new, "wanted"), b.get(seen)))
                attempt = named(self._raw(b, "weak_cas", index, b.get(seen), new), "attempt")
                b.break_if(b.extract(attempt, 1))
                b.set(seen, b.extract(attempt, 0))
            b.emit("return", [b.bitcast(b.get(seen), self._element)])

        return build


class ExchangeView(WordView):
    """Floats that are updated with no compare-exchange, by atomics that give no result.

    A lane *takes* the element, leaving the op's identity, and combines it with what it holds. Or it
    *puts* what it holds there, and then holds what that displaced. Neither changes the total of the
    element and all that lanes hold, and a lane ends when a put displaces the identity.

    Alone, it takes and then puts. In a crowd it tosses a coin for each step, so about a quarter of
    the lanes put just after another has taken. With compare-exchanges only one would end each trip.
    """

    def __init__(self, buffer: Buffer, element: Scalar, seed: Buffer) -> None:
        super().__init__(buffer, element)
        self._seed = seed

    def _float_update(self, op: str) -> Callable[..., None]:
        combines, element = "add" if op == "atomic_sub" else OPS[op].combines, self._element

        def build(b: Builder, index: Inst, value: Inst) -> None:
            nothing = b.bitcast(identity_of(combines, element), self._word)
            held = b.variable("held", b.op("neg", value) if op == "atomic_sub" else value)
            toss = b.variable("toss", constant(U32, 0))
            with b.loop():
                # The tosses are 0 and 1, to take and then put, and then a congruential sequence.
                now = b.get(toss)
                puts = named(b.op("or", b.op("eq", now, 1), b.op("ge", now, 2**31)), "puts")
                left = b.select(puts, b.bitcast(b.get(held), self._word), nothing)
                found = named(self._raw(b, "atomic_exchange", index, left), "found")
                b.break_if(b.op("and", puts, b.op("eq", found, nothing)))
                number = b.bitcast(found, element)
                b.set(held, b.select(puts, number, b.op(combines, number, b.get(held))))
                seed = b.load(Access(self._seed), constant(U32, 0))
                following = b.op("add", b.op("mul", now, 1_664_525), seed)
                b.set(toss, b.select(b.op("eq", now, 0), constant(U32, 1), following))
            b.emit("return", [value])  # which goes unused

        return build


def with_seed(entry: Function, seed: Buffer) -> Function:
    """Starts an entry point by giving each lane an odd number of its own, for `ExchangeView`."""
    inputs = {param.attr: param for param in entry.params}
    b = Builder([], entry.span)
    group = b.op("mul", b.extract(inputs["workgroup_id"], 0), 1024)
    own = b.op("mul", b.op("add", group, inputs["lane"]), 0x9E37_79B9)
    b.store(Access(seed), [constant(U32, 0)], b.op("or", own, 1))
    return replace(entry, body=b.block + entry.body)


class ChunkView(WordView):
    """Elements kept in chunks of up to four words, which are loaded and stored whole or in part."""

    def access(self, b: Builder, op: str, index: Inst, operands: list[Inst], result: Type) -> Inst:
        element = self._element
        if op == "load_chunk":
            chunk = named(b.load(Access(self.buffer), index), f"{self.buffer.name}_chunk")
            return b.construct(words.from_chunk(b, chunk, element))
        if op == "store_chunk":
            chunk = words.to_chunk(b, b.components(operands[0]))
            return b.emit("store", [index, chunk], VOID, Access(self.buffer))
        if element.bits == 32:
            return self._raw(b, op, index, *operands)
        return super().access(b, op, index, operands, result)

    def _raw(self, b: Builder, op: str, index: Inst, *operands: Inst, wanted: bool = True) -> Inst:
        chunk = self.buffer.element
        if not isinstance(chunk, Vector):
            return super()._raw(b, op, index, *operands)
        place = (
            b.op("raw_shr", index, chunk.size.bit_length() - 1),
            b.op("and", index, chunk.size - 1),
        )
        result = chunk.element if op == "load" else VOID
        return b.emit(f"{op}_part", [*place, *operands], result, Access(self.buffer))
