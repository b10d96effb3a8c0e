"""Gives values their types: promotion, implicit conversion and casts."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import TypeVar

from lanewise.base.errors import Code, CompileError, error
from lanewise.frontend.values import places
from lanewise.frontend.values.kinds import (
    ArrayRef,
    Builtin,
    FunctionRef,
    Literal,
    Pack,
    Typed,
    Value,
    WeakOp,
    WeakRead,
    acts_as_literal,
    describe,
    is_choice_of_literals,
    is_complex,
    is_float,
    is_weak,
    parts_of,
    type_of,
    variables_in,
)
from lanewise.ir.builder import Builder
from lanewise.ir.integers import rounded_to_odd
from lanewise.ir.nodes import Block, Inst, Site, Var, constant
from lanewise.ir.ops import OPS, Trait
from lanewise.ir.signatures import Form
from lanewise.ir.types import (
    BOOL,
    F32,
    F64,
    I32,
    I64,
    INT,
    U64,
    WHOLES,
    WIDE,
    Scalar,
    Struct,
    Tuple,
    Type,
    Vector,
    complex_of,
    holds,
    is_tuple,
    promote,
    stored,
)

T = TypeVar("T")

_NOT_A_NUMBER: dict[type, str] = {
    ArrayRef: "index it, as in `x[i]`, or take its size with `len(x)`",
    Pack: "pick one item, or drop the brackets",
    FunctionRef: "call it",
    Builtin: "call it",
}
_TAKE_A_REAL = "take its `.real`, its `.imag` or its `abs(...)`"
_NEVER_GROW = ("shr", "floordiv", "mod", "min", "max", "and", "or", "xor", "select")
_MOST_PARTS_BOUNDED = 32
FOR_INVERSES = "for an inverse modulo a prime `p`, write `pow(a, p - 2, p)`"


def wrap(b: Builder, inst: Inst, type_: Type) -> Value:
    if is_tuple(type_):
        parts = zip(b.components(inst), type_.items, strict=True)
        return Pack(tuple(wrap(b, *part) for part in parts))
    return Typed(inst, type_)


def items_of(b: Builder, value: Value) -> list[Value] | None:
    """The parts of a tuple, a vector, a matrix or a fixed array."""
    if isinstance(value, Pack):
        return list(value.items)
    if isinstance(value, Typed) and not isinstance(value.type, Scalar | Struct):
        return list(map(Typed, b.components(value.inst), value.type.items))
    return None


def scalar_type(b: Builder, value: Value, role: str) -> Scalar:
    type_ = type_of(value)
    if not isinstance(type_, Scalar):
        fix = _NOT_A_NUMBER.get(type(value), "use one number here")
        if isinstance(type_, Struct):
            fix = f"take one of its fields, such as `.{type_.fields[0]}`"
        elif type_ is not None and not is_tuple(type_):
            fix = "pick one component, or combine them with `sum`, `any` or `all`"
        raise error(Code.OPERANDS, f"{role} must be a number, not {describe(value)}", b.span, fix)
    return type_


def common_type(b: Builder, values: Sequence[Value], what: str) -> Scalar | None:
    """Promotes scalars as numpy does. Gives None if all are weak, and INT for a weak result."""
    types = [scalar_type(b, value, f"an operand of {what}") for value in values]
    strong = [type_.real for value, type_ in zip(values, types, strict=True) if not is_weak(value)]
    if not strong:
        return None
    weak = [value for value in values if is_weak(value)]
    strong += [F32 for value in weak if is_float(value) and not acts_as_literal(value)]
    common: Scalar | None = F64 if F64 in strong else strong[0]
    for type_ in strong[1:]:
        common = common and promote(common, type_)
    if common and common.kind != "f" and any(is_float(v) and isinstance(v, WeakRead) for v in weak):
        common = promote(common, F32)  # `s = 0.0` is at least an f32
    if common is None or (common.kind != "f" and any(map(is_float, weak))):
        raise would_be_f64(b, values, what)
    if any(map(is_complex, values)):
        return complex_of(common)
    if common.kind != "f" and common.bits < 32 and weak:
        return common if common is not BOOL and all(map(acts_as_literal, weak)) else INT
    return common


def would_be_f64(b: Builder, values: Sequence[Value], what: str) -> CompileError:
    operands = " and ".join(map(describe, values))
    types = [value.type for value in values if isinstance(value, Typed)]
    unsigned = next((t for t in types if t in (U64, *WIDE.values())), None)
    if unsigned and not any(map(is_float, values)) and len(set(types) - {INT}) > 1:
        fix = f"cast one side, with `{unsigned}(...)` or `i64(...)`"
    else:
        fix = "cast the integer with `f32(...)` or `f64(...)`" + (
            ", or use `//`" if what == "`/`" else ""
        )
    wide = "a c128" if any(map(is_complex, values)) else "an f64"
    return error(Code.OPERANDS, f"{what} on {operands} would give {wide} in numpy", b.span, fix)


def as_type(b: Builder, value: Value, to: Scalar) -> Inst:
    """Converts a scalar to the type `to`. Only a literal is checked to fit."""
    if to.kind == "c" and not is_complex(value):
        return b.cast(as_type(b, value, to.real), to)
    if is_complex(value) and to.kind not in "bc":
        message = f"{describe(value)} cannot become {to}, which has no imaginary part"
        raise error(Code.CONVERSION, message, b.span, _TAKE_A_REAL)
    if isinstance(value, Literal):
        if to in WHOLES.values():
            return b.cast(_literal(value, to.signed if value.value < 0 else to.unsigned), to.signed)
        return _literal(value, to)
    if isinstance(value, Typed):
        if to is F64 and value.meets_f64:
            value.meets_f64(b.span)
        return _cast_typed(b, value, to)
    if isinstance(value, WeakRead):
        return b.cast(value.read(b, to), stored(to))
    assert isinstance(value, WeakOp)
    if is_choice_of_literals(value) and to is not BOOL and (to.kind in "fc" or not value.is_float):
        return _choice(b, value, lambda arm: as_type(b, arm, to))
    width = (F64 if to is F64 else F32) if value.is_float else computed_in(to)
    width = complex_of(to) if value.is_complex else width
    span = b.span
    result = _compute(b, value, width, to)
    b.span = span
    return b.cast(result, stored(to))


def computed_in(goal: Scalar) -> Scalar:
    """The type in which a weak integer is computed, where it meets `goal`."""
    return goal.signed if goal.is_wide else I64 if goal.real.bits == 64 else I32


def _cast_typed(b: Builder, value: Typed, to: Scalar) -> Inst:
    result = b.cast(value.inst, stored(to))
    if value.sign and (to.kind == "f" or to.bits > value.inst.scalar.bits):
        signed = b.cast(value.inst, value.inst.scalar.signed)
        return b.select(value.sign.is_negative, b.cast(signed, stored(to)), result)
    return result


def settle(b: Builder, value: Value) -> Inst:
    """Emits `value` in its default type, for when nothing else gives it one."""
    type_ = type_of(value)
    assert type_ is not None
    return convert(b, value, type_, "this value")


def convert(b: Builder, value: Value, to: Type, destination: str) -> Inst:
    """Converts `value` implicitly, as an assignment, a store or an argument does."""
    has_axes = not (isinstance(to, Scalar | Struct) or is_tuple(to))
    if has_axes and isinstance(value, ArrayRef) and (whole := places.whole(value)):
        value = places.load(b, whole)
    source = type_of(value)
    if isinstance(to, Scalar) and isinstance(source, Scalar):
        if _converts(value, source, to):
            return as_type(b, value, to)
        if isinstance(value, WeakRead) and value.literal and _converts(value.literal, source, to):
            return as_type(b, value.literal, to)
    elif isinstance(value, Typed) and source == to:
        return value.inst
    elif not isinstance(to, Scalar) and (has_axes or (is_tuple(to) and _is_tuple(value))):
        items = items_of(b, value) or []
        if len(items) == len(to.items):
            parts = [convert(b, *part, destination) for part in zip(items, to.items, strict=True)]
            return b.construct(parts, stored(to))
    if isinstance(to, Scalar) and isinstance(source, Scalar):
        way = _TAKE_A_REAL if source.kind == "c" != to.kind else f"cast it with `{to}(...)`"
        fix = f"{way}, or change the type of {destination}"
    else:
        is_built = isinstance(to, Vector | Struct)
        fix = f"build a {to}" if is_built else f"give it a value of type {to}"
    message = f"{destination} is {to}, which cannot hold {describe(value)}"
    raise error(Code.CONVERSION, message, b.span, fix)


def _is_tuple(value: Value) -> bool:
    return isinstance(value, Pack) and value.form is Tuple


def _converts(value: Value, source: Scalar, to: Scalar) -> bool:
    if to.kind == "c" or source.kind == "c":
        return to.kind == "c" and _converts(value, source.real, to.real)
    if is_choice_of_literals(value):
        return to.kind == "f" or (to.is_integer and not is_float(value))
    if source is INT:
        return to.kind == "f" or to.bits >= 32
    return holds(to, source)


def cast(b: Builder, value: Value, to: Scalar) -> Typed:
    """The explicit conversion `T(value)`, which wraps and saturates."""
    scalar_type(b, value, f"the argument of `{to}`")
    if to.kind == "c" or is_complex(value):
        return Typed(as_type(b, value, to), to)
    if isinstance(value, WeakRead) and value.literal and to.kind != "f":
        value = value.literal
    if isinstance(value, WeakOp) and is_choice_of_literals(value):
        return Typed(_choice(b, value, lambda arm: cast(b, arm, to).inst), to)
    if isinstance(value, Typed):
        return Typed(_cast_typed(b, value, to), to)
    if to.is_integer and is_float(value) and (variables := variables_in(value)):

        def truncate(bits: int) -> Inst:
            return b.cast(as_type(b, value, F64 if bits > 32 else F32), stored(to))

        return Typed(variables[0].widths.test([value], truncate), to)
    if not isinstance(value, Literal) or to.kind == "f":
        return Typed(as_type(b, value, to), to)
    number = value.value
    if isinstance(number, float) and to.is_integer:
        number = 0 if math.isnan(number) else int(min(max(number, to.min), to.max))
    return Typed(constant(stored(to), number), to)


def check(b: Builder, holds: Inst, site: Site) -> None:
    """Raises a KernelError at run time unless `holds`."""
    with b.when(b.op("not", holds)):
        b.emit("fault", attr=site)


def emit_op(b: Builder, op: str, args: Sequence[Inst]) -> Inst:
    if op in ("pow", "powmod") and args[1].scalar.kind == "i":
        message = "an integer cannot be raised to a negative power"
        if args[1].is_constant and args[1].attr < 0:
            raise error(
                Code.OPERANDS,
                message,
                b.span,
                "cast the base with `f32(...)`" if op == "pow" else FOR_INVERSES,
            )
        check(b, b.op("ge", args[1], 0), Site(b.span, message))
    return b.op(op, *args)


def fits(literal: Literal) -> bool:
    """Whether `literal` is a float, or an integer in the range of an `int`."""
    return is_float(literal) or INT.min <= literal.value <= INT.max


def _literal(literal: Literal, to: Scalar) -> Inst:
    number, type_ = literal.value, I32 if to is INT else to
    if isinstance(number, complex):
        for part in (number.real, number.imag) if to is not BOOL else ():
            _literal(Literal(part, literal.span), to.real)
        return constant(to, number, literal.name)
    if to.kind == "f":
        if isinstance(number, int):
            number = _nearest(number) if to is F64 else rounded_to_odd(number, 53)
        inst = constant(type_, number, literal.name)
        if math.isfinite(inst.attr) or inst.attr == literal.value or math.isnan(inst.attr):
            return inst
        fix = "use a smaller number, or `inf`"
    elif to.min <= number <= to.max:
        return constant(type_, number, literal.name)
    else:
        fix = f"{to} holds {to.min} to {to.max}; use a wider type, or wrap it with `{to}(...)`"
        if to.is_wide and to.kind == "i":
            fix = f"give an operand a type, as in `{to.unsigned}(x)`"
        if to in (INT, I32):
            fix = "use a wider type, as in `u64(x)` or `total: i64 = 0`, or wrap it with `i32(...)`"
    shown = str(literal.value) if abs(literal.value) < 1e40 else "this number"
    raise error(Code.LITERAL_RANGE, f"{shown} does not fit in {to}", literal.span, fix)


def _nearest(number: int) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf


def _choice(b: Builder, choice: WeakOp, compute: Callable[[Value], Inst]) -> Inst:
    assert choice.condition is not None
    return join_arms(b, choice.condition, choice.args, choice.arms, compute)


def join_arms(
    b: Builder,
    condition: Inst,
    values: Sequence[T],
    arms: Sequence[Block],
    compute: Callable[[T], Inst],
) -> Inst:
    """Emits a choice between two values, each computed at the end of its arm of an `if`.

    With no `arms`, both are computed here, and a `select` picks one.
    """
    if not arms:
        return b.select(condition, *map(compute, values))
    chosen = None
    for value, block in zip(values, arms, strict=True):
        with b.region(block):
            result = compute(value)
            chosen = chosen or Var("chosen", result.type)
            b.set(chosen, result)
    assert chosen is not None
    return b.get(chosen)


def _compute(b: Builder, value: Value, width: Scalar, goal: Scalar) -> Inst:
    """Emits a weak expression at `width`. An unsigned or whole `goal` lets the top bit count."""
    chain: list[tuple[WeakOp, Scalar]] = []
    while isinstance(value, WeakOp) and _kind(value) == width.kind and not value.arms:
        if value.emit or (width.is_wide and _most_bits(value) < 64):
            break
        goal = _goal_of_operands(value.op, width, goal)
        chain.append((value, goal))
        value = value.args[0]

    if width.is_wide and _most_bits(value) < 64:
        result = b.cast(as_type(b, value, I64), width)
    elif isinstance(value, WeakOp) and _kind(value) == width.kind and value.emit:
        result = value.emit(b, complex_of(width))
    elif isinstance(value, WeakOp) and _kind(value) == width.kind:
        result = _choice(b, value, partial(_compute, b, width=width, goal=goal))
    elif _uses_top_bit(width, goal):
        held = goal if isinstance(value, WeakRead) else WHOLES[width.bits]
        result = b.cast(as_type(b, value, held), width)
    else:
        result = as_type(b, value, INT if width is I32 else width)

    for link, goal in reversed(chain):
        is_shift = OPS[link.op].form is Form.SHIFT
        if is_shift and isinstance(link.args[1], Typed | WeakRead):
            rest = [settle(b, link.args[1])]
        else:
            rest = [_compute(b, arg, width, width if is_shift else goal) for arg in link.args[1:]]
        b.span = link.span
        if link.condition is not None:
            result = b.select(link.condition, result, rest[0])
        elif link.emit_wide and width.bits >= 64:
            result = link.emit_wide(b, [result, *rest])
        else:
            result = emit_op(b, link.op, [result, *rest])
        if width is I32 and result.op == link.op and result.span is link.span:
            result.is_int = True
    return result


def _kind(value: WeakOp) -> str:
    return "c" if value.is_complex else "f" if value.is_float else "i"


def _goal_of_operands(op: str, width: Scalar, goal: Scalar) -> Scalar:
    if not _uses_top_bit(width, goal):
        return width
    if goal.kind == "u" and OPS[op].has(Trait.MODULAR):
        return goal  # only the low bits matter
    return WHOLES[width.bits] if op in _NEVER_GROW else width


def _uses_top_bit(width: Scalar, goal: Scalar) -> bool:
    return width.kind == "i" and width.bits >= 64 and goal in (width.unsigned, WHOLES[width.bits])


def _most_bits(value: Value) -> float:
    """Bounds the size of a weak integer and of each step to it, so that a small one stays cheap."""
    parts = list(islice(parts_of(value), _MOST_PARTS_BOUNDED + 1))
    if len(parts) > _MOST_PARTS_BOUNDED or any(map(is_float, parts)):
        return math.inf
    if isinstance(value, Literal):
        return int(value.value).bit_length()
    if not isinstance(value, WeakOp):
        return 31 if isinstance(value, Typed) else math.inf
    sizes = list(map(_most_bits, value.args))
    if value.op in ("shl", "pow"):
        return math.inf
    return (sum(sizes) if value.op == "mul" else max(sizes)) + 1
