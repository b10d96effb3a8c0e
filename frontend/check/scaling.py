"""The built-ins that scale by a power of two or ten: `ldexp`, `frexp` and `round(x, digits)`."""

from collections.abc import Callable
from functools import cache
from itertools import accumulate, takewhile

import numpy as np

from lanewise.base.errors import Code, error
from lanewise.base.source import NOWHERE
from lanewise.frontend.check import arrays
from lanewise.frontend.values import places
from lanewise.frontend.values.aggregates import assemble, scalars_of, shape_of
from lanewise.frontend.values.arithmetic import apply, choose, truth
from lanewise.frontend.values.complex_numbers import join, part
from lanewise.frontend.values.conversions import as_type, cast, items_of, scalar_type, settle
from lanewise.frontend.values.kinds import (
    ArrayRef,
    Literal,
    Pack,
    Typed,
    Value,
    WeakOp,
    WeakRead,
    describe,
    is_float,
    is_weak,
    type_of,
)
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Inst, constant
from lanewise.ir.types import BF16, F16, F32, F64, I32, I64, INT, U64, Scalar, promote

# Any larger power has the same effect, on every type.
_LARGEST_POWER = 4096
_FRACTION_BITS = {F16: 10, BF16: 7, F32: 23, F64: 52}


def _power(b: Builder, value: Value, role: str) -> Inst:
    """An integer of any type as an i32, without wrapping."""
    type_ = scalar_type(b, value, role)
    if type_.kind in "fc":
        message = f"{role} must be an integer, not {describe(value)}"
        raise error(Code.OPERANDS, message, b.span, "convert it with `int(...)`")
    if isinstance(value, Literal):
        return constant(I32, min(max(value.value, -_LARGEST_POWER), _LARGEST_POWER))
    if isinstance(value, Typed) and value.sign:
        value, type_ = cast(b, value, I64), I64
    power = settle(b, value)
    power = b.op("min", power, _LARGEST_POWER) if type_.max > I32.max else power
    return b.cast(b.op("max", power, -_LARGEST_POWER) if type_ is I64 else power, I32)


def _float_type(b: Builder, value: Value, role: str) -> Scalar:
    type_ = scalar_type(b, value, role)
    if type_.kind == "c":
        message = f"{role} must be real, not {describe(value)}"
        raise error(Code.OPERANDS, message, b.span, "apply it to `z.real` and to `z.imag`")
    if type_.kind == "f" or is_weak(value):
        return type_ if type_.kind == "f" else F32
    if found := promote(type_, F16):
        return found
    fix = "cast the integer with `f32(...)` or `f64(...)`"
    raise error(Code.OPERANDS, f"{role} is {type_}, which would be an f64 in numpy", b.span, fix)


def ldexp(b: Builder, x: Value, exponent: Value) -> Value:
    type_ = _float_type(b, x, "the first argument of `ldexp`")
    power = _power(b, exponent, "the exponent of `ldexp`")
    if isinstance(x, Literal) and power.is_constant:
        scaled = b.op("ldexp", as_type(b, x, F64), power)
        return Literal(scaled.attr, b.span)
    if is_weak(x):
        return WeakOp("ldexp", (x, Typed(power, INT)), True, b.span)
    return Typed(b.op("ldexp", as_type(b, x, type_), power), type_)


def frexp(b: Builder, x: Value) -> Value:
    if shape_of(x) and (like := type_of(x)):
        pairs = [items_of(b, frexp(b, each)) or [] for each in scalars_of(b, x)]
        return Pack(tuple(assemble(b, like, column) for column in zip(*pairs, strict=True)))
    x = x.literal if isinstance(x, WeakRead) and x.literal else x
    type_ = _float_type(b, x, "the argument of `frexp`")
    type_ = F64 if isinstance(x, Literal) else type_
    value = as_type(b, x, type_)
    fraction_bits = _FRACTION_BITS[type_]
    full_field = (1 << type_.bits - 1 - fraction_bits) - 1
    size = b.op("and", b.bitcast(value, type_.unsigned), type_.signed.max)
    field = b.cast(b.op("shr", size, fraction_bits), I32)
    # A subnormal's leading bit lies below the field, by as many places as it has extra zeros.
    extra = b.op("sub", b.cast(b.op("clz", size), I32), type_.bits - fraction_bits)
    exponent = b.op("sub", b.op("sub", field, b.op("max", extra, 0)), full_field // 2 - 1)
    is_ordinary = b.op("and", b.op("ne", size, 0), b.op("ne", field, full_field))
    exponent = b.select(is_ordinary, exponent, constant(I32, 0))
    fraction = b.op("ldexp", value, b.op("neg", exponent))
    if isinstance(x, Literal):
        return Pack((Literal(fraction.attr, b.span), Literal(exponent.attr, b.span)))
    return Pack((Typed(fraction, type_), Typed(exponent, INT)))


def round_to_digits(b: Builder, x: Value, digits: Value) -> Value:
    type_ = scalar_type(b, x, "the first argument of `round`")
    if type_.kind == "c":
        return join(b, *(round_to_digits(b, part(b, x, k), digits) for k in (0, 1)))
    count = _power(b, digits, "the digits of `round`")
    count = b.op("max", count, -_LARGEST_POWER)
    if isinstance(x, Literal) and isinstance(x.value, int) and count.is_constant:
        return Literal(round(x.value, count.attr), b.span)
    if not is_float(x):
        return _either(b, b.op("ge", count, 0), lambda: x, lambda: _round_integer(b, x, count))
    type_ = F64 if isinstance(x, Literal) and count.is_constant else type_
    # A power of ten that the type cannot hold is applied as two.
    most, size = _powers_of_ten(type_).shape[0].attr - 1, b.op("abs", count)
    steps = [size]
    if not size.is_constant or size.attr > most:
        steps.append(b.op("sub", size, most))
    factors: list[Value] = [_power_of_ten(b, type_, step) for step in steps]
    if is_weak(x) and count.is_constant:
        exponents = [b.op("min", step, most) for step in steps]
        factors = [Literal(_power_of_ten(b, F64, k).inst.attr, b.span) for k in exponents]

    def rounded(there: str, back: str) -> Value:
        scaled = x
        for factor in factors:
            scaled = apply(b, there, [scaled, factor])
        result = apply(b, "round", [scaled])
        for factor in reversed(factors):
            result = apply(b, back, [result, factor])
        if there == "div":
            return result
        # If scaling overflows, `x` has no digits that far down.
        return _either(b, truth(b, apply(b, "isinf", [scaled])), lambda: x, lambda: result)

    is_finer = b.op("ge", count, 0)
    return _either(b, is_finer, lambda: rounded("mul", "div"), lambda: rounded("div", "mul"))


def _either(b: Builder, test: Inst, *arms: Callable[[], Value]) -> Value:
    return arms[not test.attr]() if test.is_constant else choose(b, test, arms)


def _round_integer(b: Builder, x: Value, digits: Inst) -> Value:
    """To a multiple of `10**-digits`, with ties to even."""
    own, size = scalar_type(b, x, "the first argument of `round`"), b.op("neg", digits)
    type_ = U64 if own is U64 else I64
    if size.is_constant and 10**size.attr <= own.max:
        type_ = I32 if own is INT else own
    most = _powers_of_ten(type_).shape[0].attr - 1
    unit = _power_of_ten(b, type_, size).inst
    value = as_type(b, x, type_)
    units, rest = b.op("floordiv", value, unit), b.op("mod", value, unit)
    is_up = b.op("gt", b.op("add", rest, b.op("and", units, 1)), b.op("shr", unit, 1))
    result = b.op("mul", b.op("add", units, b.cast(is_up, type_)), unit)
    return cast(b, Typed(b.select(b.op("gt", size, most), constant(type_, 0), result), type_), own)


def _power_of_ten(b: Builder, type_: Scalar, exponent: Inst) -> Typed:
    """The exponent is clamped to those that the type has."""
    table = _powers_of_ten(type_)
    index = b.op("min", b.op("max", exponent, 0), table.shape[0].attr - 1)
    return places.load(b, arrays.select(b, table, Typed(index, INT)))


@cache
def _powers_of_ten(type_: Scalar) -> ArrayRef:
    """All that the type holds. The floats are running products, as numpy's are."""
    powers = accumulate([10] * 308, lambda a, b: a * b, initial=1.0 if type_.kind == "f" else 1)
    if type_.kind == "f":
        with np.errstate(over="ignore"):
            entries = list(takewhile(lambda x: np.isfinite(type_.dtype.type(x)), powers))
    else:
        entries = list(takewhile(lambda x: x <= type_.max, powers))
    data = [constant(type_, entry) for entry in entries]
    return places.new_table("POWERS_OF_TEN", type_, [len(data)], data, NOWHERE)
