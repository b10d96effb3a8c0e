"""How elements of every type sit in 32-bit words, in numpy's byte order."""

from collections.abc import Sequence

from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Inst, constant
from lanewise.ir.types import BOOL, U8, U32, U64, Scalar, Type, Vector


def from_words(b: Builder, words: Sequence[Inst], type_: Scalar) -> Inst:
    """An element from two words, from one, or from the low bits of one."""
    if type_.parts:
        step = type_.plain.bits // 32
        starts = range(0, len(words), step)
        return b.construct([from_words(b, words[k : k + step], type_.plain) for k in starts], type_)
    if type_.bits == 64:
        return b.bitcast(b.op("join", *words), type_)
    if type_ is BOOL:
        return b.cast(b.cast(words[0], U8), BOOL)
    return b.bitcast(b.cast(words[0], type_.unsigned), type_)


def to_words(b: Builder, value: Inst) -> list[Inst]:
    """The element's bits, with zeros above them."""
    type_ = value.scalar
    if type_.parts:
        return [word for k in range(len(type_.items)) for word in to_words(b, b.extract(value, k))]
    if type_.bits == 64:
        return [b.op(half, b.bitcast(value, U64)) for half in ("low", "high")]
    return [b.cast(value if type_ is BOOL else b.bitcast(value, type_.unsigned), U32)]


def chunk_type(element: Scalar, width: int) -> Type:
    """What holds `width` elements: one word, or a vector of them."""
    count, word = width * element.bits // 32, element if element.bits == 32 else U32
    return Vector(word, count) if count > 1 else word


def from_chunk(b: Builder, chunk: Inst, element: Scalar) -> list[Inst]:
    parts = b.components(chunk)
    return parts if element.bits == 32 else _unpack(b, parts, element)


def to_chunk(b: Builder, elements: Sequence[Inst]) -> Inst:
    element = elements[0].scalar
    parts = elements if element.bits == 32 else _pack(b, elements)
    return b.construct(parts, chunk_type(element, len(elements))) if parts[1:] else parts[0]


def _unpack(b: Builder, words: Sequence[Inst], type_: Scalar) -> list[Inst]:
    """Every element in `words`."""
    if type_.bits == 64:
        return [from_words(b, words[k : k + 2], type_) for k in range(0, len(words), 2)]
    shifts = range(0, 32, type_.bits)
    return [from_words(b, [b.op("raw_shr", w, shift)], type_) for w in words for shift in shifts]


def _pack(b: Builder, elements: Sequence[Inst]) -> list[Inst]:
    """The words that `elements` fill exactly."""
    bits = min(elements[0].scalar.bits, 32)
    words: list[Inst] = []
    for position, part in enumerate(part for value in elements for part in to_words(b, value)):
        shift = position * bits % 32
        if not shift:
            words.append(constant(U32, 0))
        words[-1] = b.op("or", words[-1], b.op("raw_shl", part, shift))
    return words
