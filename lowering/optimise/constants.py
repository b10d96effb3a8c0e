"""Turns division by a constant, and powers with a constant exponent, into multiplication.

Every integer division is derived from floor division by the divisor's magnitude. At 64 bits that
is a multiplication by a rounded-up reciprocal (Granlund and Montgomery). At 32 bits, and with
native 64-bit integers, the driver makes the same change and has a high multiply that WGSL lacks,
so it gets a plain unsigned division.
"""

import math

from lanewise.ir import effects
from lanewise.ir.builder import Builder, named, new_function
from lanewise.ir.nodes import Function, Inst, Kernel, constant, parameter
from lanewise.ir.ops import Effect
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import F32, I16, I32, I64, U32, U64, Scalar
from lanewise.lowering.settings import Settings

_DIVISIONS = ("floordiv", "mod", "trunc_div", "trunc_rem", "cdiv")
_LARGEST_INLINE_EXPONENT = 1024


def run(kernel: Kernel, settings: Settings) -> Kernel:
    # Without loops a kernel waits for memory, and the plain product reads better.
    computes = any(effects.of_function(loop.body) & Effect.LOOPS for loop in kernel.loops)
    return _ConstantOperands(settings.native_int64, computes).kernel(kernel)


def reciprocal(divisor: int, numerator_bits: int) -> tuple[int, int] | None:
    """A 64-bit `m` and a shift `s` with `n // divisor == n * m >> 64 + s` for every numerator.

    With `m * divisor == 2**(64 + s) + excess`, the product overshoots `n / divisor` by
    `n * excess / (divisor * 2**(64 + s))`. While that is under `1 / divisor`, the floor holds.
    """
    for shift in range(divisor.bit_length()):
        multiplier = -(-(1 << 64 + shift) // divisor)
        excess = multiplier * divisor - (1 << 64 + shift)
        if multiplier < 1 << 64 and excess * ((1 << numerator_bits) - 1) < 1 << 64 + shift:
            return multiplier, shift
    return None


def _shifted(b: Builder, value: Inst, count: int) -> Inst:
    return b.op("shr", value, constant(U32, count))


class _ConstantOperands(Rewriter):
    """Rewrites each division, power and wide product whose second operand is constant."""

    def __init__(self, native_int64: bool, computes: bool) -> None:
        super().__init__()
        self._splits_factors = computes and not native_int64
        self._native_int64 = native_int64
        self._helpers: dict[tuple[str, Scalar, int], Function] = {}

    def applies_to(self, inst: Inst) -> bool:
        return inst.op in (*_DIVISIONS, "pow", "div") or (self._splits_factors and inst.op == "mul")

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if len(args) == 2 and args[1].is_constant and not args[0].is_constant:
            b, value, number = self.b, args[0], args[1].attr
            if inst.op in _DIVISIONS and inst.scalar.is_integer:
                wide = b.cast(value, inst.scalar.widened)
                return b.cast(self._divide(inst.op, wide, number), inst.type)
            is_wide_product = inst.op == "mul" and inst.type in (U64, I64) and self._splits_factors
            if is_wide_product and number > 0xFFFF and (number + 1).bit_count() == 1:
                return b.op("sub", b.op("shl", value, constant(U32, number.bit_length())), value)
            if is_wide_product and (helper := self._multiplier(number % 2**64)):
                return b.cast(b.call(helper, b.cast(value, U64)), inst.type)
            if inst.op == "pow":
                small = inst.scalar.is_integer and 0 <= number <= _LARGEST_INLINE_EXPONENT
                if small or number == 2:
                    return _power(b, value, int(number))
            fraction, exponent = math.frexp(number) if inst.op == "div" else (0, 0)
            if inst.type is F32 and abs(fraction) == 0.5 and abs(exponent) < 120:
                return b.op("mul", value, 1 / number)
        return super().rewrite(inst, args)

    def _multiplier(self, factor: int) -> Function | None:
        """A product with the low word in signed halves, so that its cross terms fit one word."""
        low = I16.wrap(factor)
        high = I16.wrap(factor - low >> 16)
        if factor % 2**32 < 2**16 or abs(low) + abs(high) > 0xFFFE:
            return None
        if ("mul", U64, factor) not in self._helpers:
            a = parameter(U64, "a")
            self._helpers["mul", U64, factor], b = new_function(f"u64_mul_{factor:#x}", [a], U64)
            word = named(b.op("low", a), "word")
            a0, a1 = named(b.op("and", word, 0xFFFF), "a0"), named(_shifted(b, word, 16), "a1")
            carried = b.cast(_shifted(b, b.cast(b.op("mul", a0, low), I32), 16), U32)
            # The bias keeps the sum from going below zero.
            bias = -min(low, 0) - min(high, 0)
            cross = b.op(
                "add", b.op("add", b.op("mul", a1, low), bias << 16), b.op("mul", a0, high)
            )
            middle = _shifted(b, named(b.op("add", cross, carried), "middle"), 16)
            top = b.op("add", b.op("sub", b.op("mul", a1, high), bias), middle)
            top = b.op("add", top, b.op("mul", word, factor - low - (high << 16) >> 32))
            top = b.op("add", top, b.op("mul", b.op("high", a), factor))
            b.emit("return", [b.op("join", b.op("mul", word, factor), named(top, "top"))])
        return self._helpers["mul", U64, factor]

    def _divide(self, op: str, value: Inst, divisor: int) -> Inst:
        b, type_ = self.b, value.scalar
        if divisor == 0:
            return constant(type_, 0)
        if type_.kind == "u":
            op = {"trunc_div": "floordiv", "trunc_rem": "mod"}.get(op, op)
        if op in ("floordiv", "mod") and divisor > 0:
            if divisor.bit_count() == 1:
                if op == "mod":
                    return b.op("and", value, divisor - 1)
                return _shifted(b, value, divisor.bit_length() - 1)
            if type_.kind == "u" and (type_.bits == 32 or self._native_int64):
                return b.op(f"raw_{op}", value, divisor)
        key = op, type_, divisor
        if key not in self._helpers:
            a = parameter(type_, "a")
            name = f"{type_}_{op}_{divisor}".replace("-", "minus_")
            self._helpers[key], body = new_function(name, [a], type_)
            body.emit("return", [self._derive(body, op, a, divisor)])
        return b.call(self._helpers[key], value)

    def _derive(self, b: Builder, op: str, a: Inst, divisor: int) -> Inst:
        type_, size = a.scalar, abs(divisor)
        quotient = self._floor(b, a, size)
        if op == ("floordiv" if divisor > 0 else "cdiv"):
            return quotient if divisor > 0 else b.op("neg", quotient)
        rest = b.op("sub", a, b.op("mul", named(quotient, "quotient"), size))
        if op == "mod" and divisor > 0:
            return rest
        round_up = b.op("ne", named(rest, "rest"), 0)
        if op in ("trunc_div", "trunc_rem"):
            round_up = b.op("and", round_up, b.op("lt", a, 0))
        if op in ("mod", "trunc_rem"):
            return b.select(round_up, b.op("sub", rest, size), rest)
        quotient = b.op("add", quotient, b.cast(round_up, type_))
        return quotient if divisor > 0 else b.op("neg", quotient)

    def _floor(self, b: Builder, a: Inst, size: int) -> Inst:
        type_ = a.scalar
        if size.bit_count() == 1:
            return _shifted(b, a, size.bit_length() - 1)
        if type_.kind == "u":
            return self._unsigned(b, a, size, type_.bits)
        # For a negative a, a // d == ~(~a // d), and ~a is never negative.
        negative = named(_shifted(b, a, type_.bits - 1), "negative")
        flipped = b.cast(b.op("xor", a, negative), type_.unsigned)
        quotient = self._unsigned(b, flipped, size, type_.bits - 1)
        return b.op("xor", b.cast(quotient, type_), negative)

    def _unsigned(self, b: Builder, a: Inst, size: int, bits: int) -> Inst:
        if a.scalar.bits == 32 or self._native_int64:
            return b.op("raw_floordiv", a, size)
        if found := reciprocal(size, bits):
            return _shifted(b, b.op("mulhi", a, found[0]), found[1])
        if twos := (size & -size).bit_length() - 1:
            return self._unsigned(b, _shifted(b, a, twos), size >> twos, bits - twos)
        # The multiplier needs 65 bits. Its top bit adds `a`, averaged in to avoid overflow.
        shift = size.bit_length()
        top = named(b.op("mulhi", a, -(-(1 << 64 + shift) // size)), "top")
        return _shifted(b, b.op("add", _shifted(b, b.op("sub", a, top), 1), top), shift - 1)


def _power(b: Builder, base: Inst, exponent: int) -> Inst:
    if exponent <= 1:
        return base if exponent else constant(base.type, 1)
    root = _power(b, base, exponent // 2)
    square = b.op("mul", root, root)
    return b.op("mul", square, base) if exponent % 2 else square
