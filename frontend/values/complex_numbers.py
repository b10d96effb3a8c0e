"""Puts complex numbers together and takes them apart. What is made of weak values stays weak."""

from collections.abc import Callable, Sequence

from lanewise.base.errors import Code, error
from lanewise.frontend.values.conversions import as_type, common_type, scalar_type
from lanewise.frontend.values.kinds import (
    Literal,
    Typed,
    Value,
    WeakOp,
    acts_as_literal,
    describe,
    is_complex,
    is_float,
    is_weak,
)
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Inst, constant
from lanewise.ir.types import F64, Scalar

PARTS = ("real", "imag")


def _made_of(
    b: Builder, values: Sequence[Value], emit: Callable[[Builder, Scalar], Inst], is_whole: bool
) -> Value:
    """`emit` is given the complex type to work in. It gives that if `is_whole`, or else a float."""
    if all(map(is_weak, values)):
        adapts = all(map(acts_as_literal, values))
        return WeakOp("", tuple(values), True, b.span, adapts, is_complex=is_whole, emit=emit)
    type_ = common_type(b, [*values, Literal(0j, b.span)], "`complex`")
    assert type_ is not None
    inst = emit(b, type_)
    return Typed(inst, inst.type)


def join(b: Builder, real: Value, imag: Value) -> Value:
    for value in (real, imag):
        scalar_type(b, value, "an argument of `complex`")
        if is_complex(value):
            message = f"`complex` takes two real numbers, not {describe(value)}"
            raise error(Code.OPERANDS, message, b.span, "write `a + 1j * b`")
    if isinstance(real, Literal) and isinstance(imag, Literal):
        parts = (as_type(b, value, F64).attr for value in (real, imag))
        return Literal(complex(*parts), b.span)

    def emit(b: Builder, type_: Scalar) -> Inst:
        return b.construct([as_type(b, value, type_.plain) for value in (real, imag)], type_)

    return _made_of(b, [real, imag], emit, is_whole=True)


def part(b: Builder, value: Value, position: int) -> Value:
    """`.real` or `.imag`, which a real number has too."""
    type_ = scalar_type(b, value, f"what `.{PARTS[position]}` is taken of")
    if isinstance(value, Literal):
        return Literal(getattr(value.value, PARTS[position]), b.span)
    if is_complex(value):
        return _made_of(b, [value], lambda b, to: b.extract(as_type(b, value, to), position), False)
    if not position:
        return value
    zero = Literal(0.0 if is_float(value) else 0, b.span)
    return zero if is_weak(value) else Typed(constant(type_, 0), type_)


def with_part(b: Builder, whole: Inst, position: int, new: Inst) -> Inst:
    parts = [new if k == position else b.extract(whole, k) for k in range(len(PARTS))]
    return b.construct(parts, whole.type)


def conjugate(b: Builder, value: Value) -> Value:
    scalar_type(b, value, "the argument of `conj`")
    if not is_complex(value):
        return value
    if isinstance(value, Literal):
        return Literal(value.value.conjugate(), b.span)

    def emit(b: Builder, type_: Scalar) -> Inst:
        whole = as_type(b, value, type_)
        return with_part(b, whole, 1, b.op("neg", b.extract(whole, 1)))

    return _made_of(b, [value], emit, is_whole=True)
