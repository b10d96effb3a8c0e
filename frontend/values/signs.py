"""Ops on an `int` and an unsigned value whose result depends on the sign of the `int`.

Wrapping the `int` is right for `+` or `&`, but would make `max(i - 1, x)` enormous. These ops give
the true result instead, or fault if that is negative. Range analysis removes the extra work
wherever it proves that the `int` is not negative.

A variable that is assigned both an `int` and an unsigned value has the unsigned type, so its values
carry a `Sign`.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce

from lanewise.frontend.values.conversions import FOR_INVERSES, check, fits, join_arms
from lanewise.frontend.values.kinds import (
    Literal,
    Sign,
    Typed,
    Value,
    WeakOp,
    WeakRead,
    is_weak,
    parts_of,
)
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Block, Inst, Site, constant
from lanewise.ir.types import BOOL, U32, Scalar, Type

SIGN = Scalar("sign", "b", 8)
"""A pseudo-type. Reading a weak variable as `SIGN` gives `may_be_negative` of its value."""
SIGNED_OPS: tuple[str, ...] = (
    "min",
    "max",
    "floordiv",
    "mod",
    "cdiv",
    "trunc_div",
    "trunc_rem",
    "mulmod",
    "pow",
)
_MODULAR = ("addmod", "submod", "powmod", "montmul")
SIGNED_OPS += _MODULAR

_ALWAYS, _NEVER = constant(BOOL, True), constant(BOOL, False)
NO_SIGN = Sign(_NEVER, _NEVER)
_WRAP_ALIKE = ("add", "sub", "neg", "mul", "and", "or", "xor", "shl", "pow")
"""Ops whose result has the same bits for signed and unsigned operands."""
INT_OPS = (*_WRAP_ALIKE, *(op for op in SIGNED_OPS if op not in _MODULAR), "shr", "abs", "sign")
"""Ops that keep a `Sign`. `~` is not one, since it is there to make a mask."""
_SIGN_OF_FIRST = ("shl", "shr", "pow")


def may_be_negative(b: Builder, value: Value) -> Inst:
    """Emits a bool that is false where a weak integer cannot be negative, whatever its top bit.

    That keeps `1 << 31` and `rows * columns` right as unsigned numbers, though no `int` holds them.
    """
    found, pending = _NEVER, [value]
    while pending and found is not _ALWAYS:
        value, own = pending.pop(), _NEVER
        if isinstance(value, Literal):
            own = constant(BOOL, value.value < 0)
        elif isinstance(value, WeakRead):
            own = value.read(b, SIGN)
        elif isinstance(value, Typed):
            is_size = value.inst.op == "arg" and value.inst.attr.is_size
            own = _NEVER if is_size else b.op("lt", value.inst, 0)
        elif not isinstance(value, WeakOp) or value.op == "abs" or _is_mask(value):
            continue
        elif value.op in ("sub", "neg", "not"):
            own = _ALWAYS
        elif value.condition is not None:
            own = join_arms(b, value.condition, value.args, value.arms, partial(may_be_negative, b))
        elif value.op == "and":
            if (own := may_be_negative(b, value.args[1])) is not _NEVER:
                own = b.op("and", own, may_be_negative(b, value.args[0]))
        else:
            pending += value.args[:1] if value.op in _SIGN_OF_FIRST else value.args
        found = b.op("or", found, own)
    return found


def _is_mask(value: WeakOp) -> bool:
    """Whether `value` has the form `(1 << k) - 1` or `2**k - 1`."""
    match value.op, value.args:
        case "sub", (WeakOp("shl" | "pow", (Literal(base), _)), Literal(less)):
            return bool(less <= 1 <= base)
    return False


def is_negative(b: Builder, value: Value, wrapped: Inst) -> Inst:
    """Whether an integer operand is negative. `wrapped` is its value in 32 bits or more."""
    if isinstance(value, Typed) and not is_weak(value):
        is_signed = value.inst.scalar.kind == "i"
        return _top_bit(b, wrapped) if is_signed else _own_sign(value).is_negative
    possible = may_be_negative(b, value)
    return _NEVER if possible is _NEVER else b.op("and", possible, _top_bit(b, wrapped))


def _top_bit(b: Builder, x: Inst) -> Inst:
    return b.op("lt", b.cast(x, x.scalar.signed), 0)


def _signs(b: Builder, values: Sequence[Value], args: Sequence[Inst]) -> list[Inst]:
    return [is_negative(b, *pair) for pair in zip(values, args, strict=True)]


def _any_too_large(b: Builder, signs: Sequence[Inst], args: Sequence[Inst]) -> Inst:
    """Whether an operand is too large for the signed type of its width."""
    each = (b.op("xor", sign, _top_bit(b, x)) for sign, x in zip(signs, args, strict=True))
    return reduce(partial(b.op, "or"), each)


def can_hold_ints(type_: Type) -> bool:
    """Whether values of this type may have a `Sign`."""
    return isinstance(type_, Scalar) and type_.kind == "u" and type_.bits >= 32


def may_be_int(value: Value) -> bool:
    return is_weak(value) or _own_sign(value) is not NO_SIGN


def _own_sign(value: Value) -> Sign:
    return (value.sign if isinstance(value, Typed) else None) or NO_SIGN


def is_wrapped(value: Value) -> bool:
    """Whether `value` has an unsigned type, and may stand for a negative number."""
    return _own_sign(value).is_negative is not _NEVER


def may_exceed_i64(*values: Value) -> bool:
    """Whether weak values may hold something like `1 << 63`."""
    return any(
        isinstance(part, WeakRead)
        or (isinstance(part, WeakOp) and part.op in ("shl", "pow"))
        or (isinstance(part, Literal) and not fits(part))
        for part in parts_of(*values)
    )


def sign_of(b: Builder, value: Value, wrapped: Inst) -> Sign:
    """The sign of a value that has been converted to an unsigned type."""
    return Sign(_ALWAYS, is_negative(b, value, wrapped)) if is_weak(value) else _own_sign(value)


def sign_of_choice(
    b: Builder, condition: Inst, values: Sequence[Value], arms: Sequence[Block], chosen: Inst
) -> Sign:
    def is_int(value: Value) -> Inst:
        return _ALWAYS if is_weak(value) else _own_sign(value).is_int

    def possible(value: Value) -> Inst:
        return may_be_negative(b, value) if is_weak(value) else _own_sign(value).is_negative

    negative = _NEVER
    if any(is_weak(value) or is_wrapped(value) for value in values):
        negative = b.op("and", join_arms(b, condition, values, arms, possible), _top_bit(b, chosen))
    return Sign(join_arms(b, condition, values, arms, is_int), negative)


def compare(b: Builder, op: str, values: Sequence[Value], args: Sequence[Inst]) -> Inst:
    """Compares two integers of one width by their signs, and then by their bits."""
    left, right = _signs(b, values, args)
    bits = (b.cast(x, x.scalar.unsigned) for x in args)
    by_signs = b.op(op, b.cast(right, U32), b.cast(left, U32))
    return b.select(b.op("xor", left, right), by_signs, b.op(op, *bits))


def apply_to_ints(
    b: Builder, op: str, values: Sequence[Value], args: Sequence[Inst], what: str
) -> Typed:
    """Emits one of `INT_OPS`, on operands that each are weak or have a `Sign`."""
    type_ = args[0].scalar
    found = [sign_of(b, *pair) for pair in zip(values, args, strict=True)]
    signs = [sign.is_negative for sign in found]
    is_int = reduce(partial(b.op, "and"), (sign.is_int for sign in found))
    negative = _ALWAYS if op in ("sub", "neg") else reduce(partial(b.op, "or"), signs)
    if op in ("shl", "pow"):
        # `1 << 32` overflows to 0, and `(1 << 32) - 1` is not negative.
        overflows = b.op("and", b.op("eq", b.op(op, *args), 0), b.op("ne", args[0], 0))
        is_int = b.op("and", is_int, b.op("not", overflows))
    if negative is _NEVER:
        return Typed(args[0] if op == "abs" else b.op(op, *args), type_, sign=Sign(is_int, _NEVER))
    # With an operand that no `int` holds, such as a hash's multiplier, the op is the unsigned one.
    is_int = b.op("and", is_int, b.op("not", _any_too_large(b, signs, args)))

    def emit(as_ints: bool) -> Inst:
        if as_ints:
            return b.cast(b.op(op, *(b.cast(x, x.scalar.signed) for x in args)), type_)
        if op in SIGNED_OPS:
            return _apply_with_signs(b, op, signs, args, what)
        return args[0] if op == "abs" else b.op(op, *args)

    negative = b.op("and", is_int, negative)
    result = emit(False) if op in _WRAP_ALIKE else _either(b, negative, emit)
    return Typed(result, type_, sign=Sign(is_int, b.op("and", negative, _top_bit(b, result))))


def apply_wide(
    op: str, values: Sequence[Value], what: str, b: Builder, args: Sequence[Inst]
) -> Inst:
    """Emits `>>` or one of `SIGNED_OPS` on weak integers: unsigned, if one needs its top bit."""
    type_ = args[0].scalar
    count = 1 if op == "shr" else len(args)
    signs = _signs(b, values[:count], args[:count])

    def emit(as_unsigned: bool) -> Inst:
        if not as_unsigned:
            return b.op(op, *args)
        unsigned = [b.cast(x, type_.unsigned) for x in args]
        if op == "shr":
            return b.cast(b.op(op, unsigned[0], args[1]), type_)
        return b.cast(_apply_with_signs(b, op, signs, unsigned, what), type_)

    return _either(b, _any_too_large(b, signs, args[:count]), emit)


def _either(b: Builder, condition: Inst, emit: Callable[[bool], Inst]) -> Inst:
    """Runs `emit(True)` where `condition` holds, and `emit(False)` elsewhere."""
    if condition.is_constant:
        return emit(bool(condition.attr))
    arms: tuple[Block, Block] = [], []
    b.emit("if", [condition], regions=arms)
    return join_arms(b, condition, (True, False), arms, emit)


def apply_unsigned(
    b: Builder, op: str, values: Sequence[Value], args: Sequence[Inst], what: str
) -> Inst:
    """Emits one of `SIGNED_OPS`. `args` are `values`, wrapped to their common unsigned type."""
    return _apply_with_signs(b, op, _signs(b, values, args), args, what)


def _apply_with_signs(
    b: Builder, op: str, signs: Sequence[Inst], args: Sequence[Inst], what: str
) -> Inst:
    if all(sign is _NEVER for sign in signs):
        return b.op(op, *args)
    type_, zero = args[0].scalar, constant(args[0].type, 0)
    negative = reduce(partial(b.op, "or"), signs)

    def fault_if(condition: Inst) -> None:
        message = (
            f"{what} of a negative `int` and a {type_} has a result that {type_} cannot hold; "
            f"{'' if type_.is_wide else f'cast the {type_} with `i64(...)`, or '}"
            f"wrap the `int` with `{type_}(...)`"
        )
        check(b, b.op("not", condition), Site(b.span, message))

    if op == "max":
        return b.op(op, *(b.select(sign, zero, x) for sign, x in zip(signs, args, strict=True)))
    if op in ("min", "pow"):
        fault_if(negative if op == "min" else signs[1])
        return b.op(op, *args)  # a negative base wraps, as it does in a product
    if op == "floordiv":
        # The quotient is negative, unless an operand is zero.
        fault_if(b.op("and", negative, b.op("ne", b.op("min", *args), 0)))
        return b.op(op, *args)

    sizes = [b.select(sign, b.op("neg", x), x) for sign, x in zip(signs, args, strict=True)]
    if op in _MODULAR:
        return _modular_with_signs(b, op, signs, sizes, what, fault_if)
    if op == "cdiv":
        fault_if(b.op("and", negative, b.op("and", b.op("ge", *sizes), b.op("ne", sizes[1], 0))))
        return b.select(negative, zero, b.op(op, *sizes))
    result = b.op(op, *sizes)
    is_nonzero = b.op("ne", result, 0)
    if op in ("trunc_div", "trunc_rem"):
        fault_if(b.op("and", negative if op == "trunc_div" else signs[0], is_nonzero))
        return result
    # A remainder has the sign of its divisor, and a negative dividend counts back from that.
    fault_if(b.op("and", signs[-1], is_nonzero))
    counts_back = b.op("and", reduce(partial(b.op, "xor"), signs[:-1]), is_nonzero)
    return b.select(counts_back, b.op("sub", sizes[-1], result), result)


def _modular_with_signs(
    b: Builder,
    op: str,
    signs: Sequence[Inst],
    sizes: Sequence[Inst],
    what: str,
    fault_if: Callable[[Inst], None],
) -> Inst:
    """Emits one of `_MODULAR`, with each negative operand replaced by its residue."""
    *operands, modulus = sizes
    if op == "powmod":
        message = f"{what} cannot take a negative exponent; {FOR_INVERSES}"
        check(b, b.op("not", signs[1]), Site(b.span, message))
    for k, size in enumerate(operands[: 1 if op == "powmod" else 2]):

        def residue(is_negative: bool, size: Inst = size) -> Inst:
            return b.op("submod", constant(size.type, 0), size, modulus) if is_negative else size

        operands[k] = _either(b, signs[k], residue)
    result = b.op(op, *operands, modulus)
    fault_if(b.op("and", signs[2], b.op("ne", result, 0)))
    return result
