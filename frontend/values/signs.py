"""Ops on an `int` and an unsigned value whose result depends on the sign of the `int`.

Wrapping the `int` is right for `+` or `&`, but would make `max(i - 1, x)` enormous. These ops give
the true result instead, or fault if that is negative. Range analysis removes the extra work
wherever it proves that the `int` is not negative.
"""

from collections.abc import Sequence
from functools import partial, reduce

from lanewise.frontend.values.conversions import check, join_arms
from lanewise.frontend.values.kinds import Literal, Typed, Value, WeakOp, WeakRead, is_weak
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Inst, Site, constant
from lanewise.ir.types import BOOL, Scalar

SIGN = Scalar("sign", "b", 8)
"""A pseudo-type. Reading a weak variable as `SIGN` gives `may_be_negative` of its value."""
SIGNED_OPS = ("min", "max", "floordiv", "mod", "cdiv", "trunc_div", "trunc_rem", "mulmod", "pow")

_ALWAYS, _NEVER = constant(BOOL, True), constant(BOOL, False)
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
        else:
            pending += value.args[:1] if value.op in _SIGN_OF_FIRST else value.args
        found = b.op("or", found, own)
    return found


def _is_mask(value: WeakOp) -> bool:
    """Whether `value` has the form `(1 << k) - 1` or `2**k - 1`."""
    match value.op, value.args:
        case "sub", (WeakOp("shl" | "pow", (Literal(base), _)), Literal(less)):
            return less <= 1 <= base
    return False


def is_negative(b: Builder, value: Value, wrapped: Inst) -> Inst:
    """Whether an integer operand is negative. `wrapped` is its value in 32 or 64 bits."""
    if not is_weak(value):
        return b.op("lt", wrapped, 0) if wrapped.scalar.kind == "i" else _NEVER
    possible = may_be_negative(b, value)
    if possible is _NEVER:
        return _NEVER
    return b.op("and", possible, b.op("lt", b.cast(wrapped, wrapped.scalar.signed), 0))


def apply_unsigned(
    b: Builder, op: str, values: Sequence[Value], args: Sequence[Inst], what: str
) -> Inst:
    """Emits one of `SIGNED_OPS`. `args` are `values`, wrapped to their common unsigned type."""
    signs = [is_negative(b, *pair) for pair in zip(values, args, strict=True)]
    if all(sign is _NEVER for sign in signs):
        return b.op(op, *args)
    type_, zero = args[0].scalar, constant(args[0].type, 0)
    negative = reduce(partial(b.op, "or"), signs)

    def fault_if(condition: Inst) -> None:
        message = (
            f"{what} of a negative `int` and a {type_} has a result that {type_} cannot hold; "
            f"cast the {type_} with `i64(...)`, or wrap the `int` with `{type_}(...)`"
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
