"""The built-ins of modular and many-word arithmetic that need more than their op."""

import math

from lanewise.base.errors import Code, error
from lanewise.frontend.values.arithmetic import apply, truth
from lanewise.frontend.values.conversions import (
    FOR_INVERSES,
    as_type,
    cast,
    common_type,
    items_of,
    scalar_type,
)
from lanewise.frontend.values.kinds import (
    Literal,
    Pack,
    Typed,
    Value,
    WeakRead,
    describe,
    is_float,
    is_weak,
    python_value,
)
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import constant
from lanewise.ir.ops import PAIRS
from lanewise.ir.types import I64, INT, U64, U128, U256, element_of, stored


def _known(value: Value) -> int | None:
    value = value.literal or value if isinstance(value, WeakRead) else value
    is_known = isinstance(value, Literal) or (isinstance(value, Typed) and value.inst.is_constant)
    return number if is_known and type(number := python_value(value)) is int else None


def powmod(b: Builder, base: Value, exponent: Value, modulus: Value) -> Value:
    """As in Python, a negative exponent inverts the base, if both it and the modulus are known."""
    number, power, divisor = map(_known, (base, exponent, modulus))
    if power is not None and power < 0:
        if number is None or divisor is None:
            message = (
                "a negative exponent needs a base and a modulus that are known while compiling"
            )
            raise error(Code.OPERANDS, message, b.span, FOR_INVERSES)
        if not divisor or math.gcd(number, divisor) != 1:
            message = "this base has no inverse, since it shares a factor with the modulus"
            raise error(Code.OPERANDS, message, b.span, "change the base or the modulus")
        common = common_type(b, [base, modulus], "`powmod`")
        inverse = pow(number, power, divisor)
        if common is None:
            return Literal(inverse, b.span)
        return Typed(constant(stored(common), inverse), common)
    return modular(b, "powmod", base, exponent, modulus)


def modular(b: Builder, op: str, first: Value, second: Value, modulus: Value) -> Value:
    """Beside only `int`s, a modulus that no i64 holds takes the least unsigned type that does."""
    operands = [first, second, modulus]
    is_computed = all(map(is_weak, operands)) and None in map(_known, operands)
    if is_computed and (_known(modulus) or 0) > I64.max and not any(map(is_float, operands)):
        largest = max(_known(operand) or 0 for operand in operands)
        type_ = next((t for t in (U64, U128) if largest <= t.max), U256)
        operands[2] = Typed(as_type(b, modulus, type_), type_)
    return apply(b, op, operands)


def montmul(b: Builder, *args: Value) -> Value:
    # A vector is checked by one component, since `apply` does the same to each.
    firsts = [(items_of(b, arg) or [arg])[0] if isinstance(arg, Typed) else arg for arg in args[:2]]
    for arg in (*firsts, args[2]):
        if not scalar_type(b, arg, "an operand of `montmul`").is_integer:
            message = f"`montmul` needs integers, not {describe(arg)}"
            raise error(Code.OPERANDS, message, b.span, "convert with `u32(...)`")
    common = common_type(b, [*firsts, args[2]], "`montmul`") or INT
    modulus = as_type(b, args[2], common)
    if not modulus.is_constant:
        message = "the modulus of `montmul` must be known while compiling"
        fix = "use a constant or a `Const` parameter, or call `mulmod`"
        raise error(Code.NOT_CONSTANT, message, b.span, fix)
    if modulus.attr % 2 == 0 or (_known(args[2]) or 0) < 0:
        message = "the modulus of `montmul` must be odd and positive"
        raise error(Code.OPERANDS, message, b.span, "call `mulmod`, which takes any modulus")
    return apply(b, "montmul", [*args[:2], Typed(modulus, common)])


def with_carry(b: Builder, name: str, first: Value, second: Value, carried: Value) -> Value:
    """`add_carry` or `sub_borrow`, with a third argument that counts as 1 unless it is 0."""
    if scalar_type(b, carried, f"the third argument of `{name}`").kind in "fc":
        message = f"the third argument of `{name}` is 0 or 1, not {describe(carried)}"
        raise error(Code.OPERANDS, message, b.span, "pass an integer or a bool")
    op, flag_op = PAIRS[name]
    flag = apply(b, flag_op, [first, second])
    assert isinstance(flag, Typed)
    type_ = element_of(flag.type)
    one = Typed(b.cast(truth(b, carried), stored(type_)), type_)
    partial = apply(b, op, [first, second])
    partial = cast(b, partial, INT) if flag.type is INT else partial
    either = apply(b, "or", [flag, apply(b, flag_op, [partial, one])])
    total = apply(b, op, [partial, one])
    return Pack(tuple(cast(b, x, INT) if flag.type is INT else x for x in (total, either)))
