"""What the integer ops compute, on Python's integers.

Literals are folded with these, and the types that are too wide for numpy are interpreted with them,
as arrays of objects.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lanewise.ir.types import BF16, BOOL, F64, Lanes, Scalar


def _truncating_divide(a: int, b: int) -> int:
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def modulo(a: int, modulus: int) -> int:
    return a % modulus if modulus else 0


def montgomery_factor(modulus: int, bits: int) -> int:
    """`1 / 2**bits` modulo an odd number. Any other modulus is refused before it runs."""
    return pow(2, -bits, abs(modulus)) if modulus % 2 else 0


def _rotate_left(type_: Scalar, a: int, count: int) -> int:
    moved = type_.unsigned.wrap(a) << count % type_.bits
    return moved | moved >> type_.bits


# The ops that mean the same at every width that holds their result.
AT_ANY_WIDTH: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "not": operator.invert,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "abs": abs,
    "min": min,
    "max": max,
    "sign": lambda a: (a > 0) - (a < 0),
    "floordiv": lambda a, b: a // b if b else 0,
    "cdiv": lambda a, b: -(-a // b) if b else 0,
    "mod": modulo,
    "trunc_div": _truncating_divide,
    "trunc_rem": lambda a, b: a - b * _truncating_divide(a, b) if b else 0,
    "addmod": lambda a, b, m: modulo(a + b, m),
    "submod": lambda a, b, m: modulo(a - b, m),
    "mulmod": lambda a, b, m: modulo(a * b, m),
    "powmod": lambda a, b, m: pow(a, max(b, 0), m) if m else 0,
}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
# These take the operands' type first.
_AT_ONE_WIDTH: dict[str, Callable[..., int]] = {
    "shl": lambda t, a, count: a << count if 0 <= count < t.bits else 0,
    "shr": lambda t, a, count: a >> (count if 0 <= count < t.bits else t.bits),
    "rotl": _rotate_left,
    "rotr": lambda t, a, count: _rotate_left(t, a, -count),
    "pow": lambda t, a, b: pow(a, t.unsigned.wrap(b), 1 << t.bits),
    "popcount": lambda t, a: t.unsigned.wrap(a).bit_count(),
    "clz": lambda t, a: t.bits - t.unsigned.wrap(a).bit_length(),
    "ctz": lambda t, a: (a & -a).bit_length() - 1 if a else t.bits,
    "reverse_bits": lambda t, a: int(f"{t.unsigned.wrap(a):0{t.bits}b}"[::-1], 2),
    "carry": lambda t, a, b: t.unsigned.wrap(a) + t.unsigned.wrap(b) >> t.bits,
    "borrow": lambda t, a, b: t.unsigned.wrap(a) < t.unsigned.wrap(b),
    "mulhi": lambda t, a, b: a * b >> t.bits,
    "montmul": lambda t, a, b, m: modulo(a * b * montgomery_factor(m, t.bits), m),
}


def apply(op: str, operands: Sequence[Lanes], result: Scalar) -> Lanes:
    """Evaluates an op across lanes, one Python number at a time."""
    rows = zip(*(x.tolist() for x in np.broadcast_arrays(*operands)), strict=True)
    if op in ("cast", "bitcast"):
        numbers = [_cast(number, result) for (number,) in rows]
    elif op in _COMPARISONS:
        numbers = [getattr(operator, op)(*row) for row in rows]
    elif op in AT_ANY_WIDTH:
        numbers = [result.wrap(AT_ANY_WIDTH[op](*row)) for row in rows]
    else:
        numbers = [result.wrap(_AT_ONE_WIDTH[op](result, *row)) for row in rows]
    return np.array(numbers, result.dtype)


def _cast(number: int | float, to: Scalar) -> Any:
    if isinstance(number, float):
        return 0 if math.isnan(number) else int(min(max(number, to.min), to.max))
    if to.is_integer:
        return to.wrap(number)
    if to is BOOL:
        return number != 0
    # numpy rounds to bf16 by way of f32.
    return float(number) if to.real is F64 else rounded_to_odd(number, 24 if to is BF16 else 53)


def rounded_to_odd(number: int, bits: int) -> float:
    """`number` cut to that many bits, such that narrowing it again does not round twice."""
    size = min(abs(number), 1 << 300)
    extra = max(size.bit_length() - bits, 0)
    kept = size >> extra | (size % (1 << extra) != 0)
    return float(kept << extra) * (-1 if number < 0 else 1)


def to_words(numbers: Lanes, type_: Scalar) -> Lanes:
    """Wide integers as uint64 words, least first, along a new last axis."""
    size, mask = type_.bits // 8, (1 << type_.bits) - 1
    data = bytearray().join((int(x) & mask).to_bytes(size, "little") for x in numbers.flat)
    return np.frombuffer(data, "<u8").reshape(*numbers.shape, size // 8)


def from_words(words: Lanes, is_signed: bool = False) -> Lanes:
    """The reverse of `to_words`."""
    data, size = words.astype("<u8", copy=False).tobytes(), 8 * words.shape[-1]
    pieces = (data[start : start + size] for start in range(0, len(data), size))
    numbers = [int.from_bytes(piece, "little", signed=is_signed) for piece in pieces]
    return np.array(numbers, object).reshape(words.shape[:-1])
