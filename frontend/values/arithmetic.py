"""Applies ops to values, with numpy's meaning."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from lanewise.base.errors import Code, error
from lanewise.frontend.values import aggregates, complex_numbers, literals, signs
from lanewise.frontend.values.collectives import across_group
from lanewise.frontend.values.conversions import (
    as_type,
    common_type,
    convert,
    emit_op,
    fits,
    items_of,
    join_arms,
    scalar_type,
    settle,
    would_be_f64,
)
from lanewise.frontend.values.kinds import (
    Literal,
    Pack,
    Typed,
    Value,
    WeakOp,
    WeakRead,
    acts_as_literal,
    describe,
    is_complex,
    is_float,
    is_weak,
    may_fault,
    parts_of,
    type_of,
    variables_in,
)
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Block, Inst, constant
from lanewise.ir.ops import COMPARISONS, OPS, Trait, with_trait
from lanewise.ir.signatures import Form
from lanewise.ir.types import (
    BOOL,
    C64,
    F16,
    F32,
    F64,
    I8,
    I32,
    I64,
    INT,
    U32,
    U64,
    WHOLES,
    Scalar,
    Type,
    Vector,
    complex_of,
    is_tuple,
    map_scalars,
    promote,
)

OPERATORS = {
    "+": "add", "-": "sub", "*": "mul", "/": "div", "//": "floordiv", "%": "mod", "**": "pow",
    "&": "and", "|": "or", "^": "xor", "<<": "shl", ">>": "shr",
    "==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge",
}  # fmt: skip
_SPELLING = {op: symbol for symbol, op in OPERATORS.items()} | {"neg": "-", "not": "~"}
_ON_BOOLS = {"mul": "and", "min": "and", "max": "or"}
_ROUNDINGS = with_trait(Trait.ROUNDS_TO_WHOLE)
_FLOAT_CLASSES = {"isnan": False, "isinf": False, "isfinite": True}
_CHEAP = with_trait(Trait.CHEAP)
_WIDE_OPS = ("shr", "floordiv", "mod", "min", "max")
_MOST_SPECULATED = 16


def apply(b: Builder, op: str, values: Sequence[Value]) -> Value:
    if any(map(aggregates.shape_of, values)):
        return _on_components(b, op, values)
    if OPS[op].has(Trait.GROUP):
        takes_condition = OPS[op].kinds == "b"
        return across_group(b, op, [boolean(truth(b, values[0]))] if takes_condition else values)
    what = f"`{_SPELLING.get(op, op)}`"
    types = [scalar_type(b, value, f"an operand of {what}") for value in values]
    if any(map(is_complex, values)) and (found := _in_other_ops(b, op, values, what)):
        return found
    if "f" not in OPS[op].kinds and any(map(is_float, values)):
        operands = " and ".join(map(describe, values))
        bits = max(t.bits for value, t in zip(values, types, strict=True) if is_float(value))
        fix = f"convert with `int(...)`, or take the bits with `bitcast(x, u{bits})`"
        raise error(Code.OPERANDS, f"{what} needs integers, not {operands}", b.span, fix)
    numbers = [value.value for value in values if isinstance(value, Literal)]
    if len(numbers) == len(values) and literals.has_exact_rule(op) and op not in _ROUNDINGS:
        result = literals.fold(op, numbers, b.span)
        return (
            boolean(constant(BOOL, result)) if isinstance(result, bool) else Literal(result, b.span)
        )
    if op == "signbit" and not is_float(values[0]):
        return apply(b, "lt", [values[0], Literal(0, b.span)])
    if OPS[op].form is Form.TEST and (variables := variables_in(*values)):
        test = partial(_test, b, op, values, types, what)
        return boolean(variables[0].widths.test(values, test))
    if op in ("popcount", "ctz") and (variables := variables_in(*values)):
        return Typed(variables[0].widths.test(values, partial(_count_bits, b, op, values[0])), INT)
    return _on_scalars(b, op, values, types, what)


def _in_other_ops(b: Builder, op: str, values: Sequence[Value], what: str) -> Value | None:
    """For complex operands: the result, unless the op itself gives it."""
    if op == "abs":
        return apply(b, "hypot", [complex_numbers.part(b, values[0], k) for k in (0, 1)])
    if op == "pow" and isinstance(values[1], Literal) and values[1].value == 2:
        return apply(b, "mul", [values[0], values[0]])
    if "c" not in OPS[op].kinds:
        fix = "apply it to `abs(z)`, `z.real` or `z.imag`"
        raise error(Code.OPERANDS, f"{what} does not work on complex numbers", b.span, fix)
    return None


def _count_bits(b: Builder, op: str, value: Value, bits: int) -> Inst:
    if bits == 32:
        return b.op(op, as_type(b, value, INT))
    whole = as_type(b, value, WHOLES[bits])
    low = b.cast(whole, I32)
    # The counts of 0 and of a negative number depend on the width, and stay those of an `int`.
    is_int = b.op("eq", whole, b.cast(low, whole.type))
    return b.select(is_int, b.op(op, low), b.cast(b.op(op, whole), I32))


def truth(b: Builder, value: Value) -> Inst:
    scalar_type(b, value, "a condition")
    if isinstance(value, Literal):
        return constant(BOOL, value.value)
    if variables_in(value):
        return settle(b, apply(b, "ne", [value, Literal(0, b.span)]))
    inst = settle(b, value)
    return inst if inst.type is BOOL else b.op("ne", inst, 0)


def _test(
    b: Builder, op: str, values: Sequence[Value], types: list[Scalar], what: str, bits: int
) -> Inst:
    """Emits a test of weak variables, which are computed in that many `bits`."""
    if bits > 32 and not any(map(is_float, values)):
        if op in COMPARISONS:
            whole = WHOLES[max(bits, *(type_.bits for type_ in types))]
            return signs.compare(b, op, values, [as_type(b, value, whole) for value in values])
        return constant(BOOL, _FLOAT_CLASSES[op])
    if bits > 32:
        # As in numpy, a typed float decides the precision of the test.
        common = common_type(b, values, what) or F64
        common = complex_of(common) if any(map(is_complex, values)) else common
        args = [as_type(b, v, common if is_float(v) else F64) for v in values]
        return b.op(op, *(b.cast(arg, common) for arg in args))
    return settle(b, _on_scalars(b, op, values, types, what))


def _on_scalars(
    b: Builder, op: str, values: Sequence[Value], types: list[Scalar], what: str
) -> Value:
    has_literal = any(isinstance(value, Literal) for value in values)
    if op in COMPARISONS and not any(map(is_float, values)):
        widest = max(type_.bits for type_ in types)
        if any(map(signs.is_wrapped, values)) or (widest >= 64 and variables_in(*values)):
            all_fit = all(fits(part) for part in parts_of(*values) if isinstance(part, Literal))
            width = INT if all_fit and widest < 64 else WHOLES[max(widest, 64)]
            return boolean(signs.compare(b, op, values, [as_type(b, v, width) for v in values]))
        if not has_literal and BOOL not in types:
            return boolean(_compare_integers(b, op, values, types))
    if op in ("rotl", "rotr") or (OPS[op].form is Form.SHIFT and types[0].bits >= 64):
        return _shift_by_any_count(b, op, values, types[0])

    common = common_type(b, values, what)
    if common is None or common is INT:
        return _on_weak(b, op, _weakened(b, values), what)
    on_ints = op in signs.INT_OPS and common.kind == "u" and all(map(signs.may_be_int, values))
    if common.kind not in "fc" and not on_ints:
        if op in _ROUNDINGS or (op == "abs" and common.kind != "i"):
            return values[0]
        if op in _FLOAT_CLASSES:
            return boolean(constant(BOOL, _FLOAT_CLASSES[op]))
        if OPS[op].kinds in ("f", "fc"):
            common = promote(common, F16) if op != "div" else None
            if common is None:
                raise would_be_f64(b, values, what)
    if common is BOOL:
        op, common = _for_bools(b, op, what)
    if OPS[op].form is Form.SHIFT and common.bits >= 32 and types[1] is INT and not has_literal:
        args = [as_type(b, values[0], common), settle(b, values[1])]
    else:
        args = [as_type(b, value, common) for value in values]
    if on_ints:
        return signs.apply_to_ints(b, op, values, args, what)
    if common.kind == "u" and op in signs.SIGNED_OPS:
        return Typed(signs.apply_unsigned(b, op, values, args, what), common)
    inst = emit_op(b, op, args)
    told = [value.meets_f64 for value in values if isinstance(value, Typed) and value.type is F32]
    return Typed(
        inst, inst.type, meets_f64=told[0] if inst.type is F32 and told and all(told) else None
    )


def boolean(inst: Inst) -> Typed:
    return Typed(inst, BOOL)


def _weakened(b: Builder, values: Sequence[Value]) -> list[Value]:
    return [value if is_weak(value) else Typed(as_type(b, value, INT), INT) for value in values]


def _on_weak(b: Builder, op: str, values: list[Value], what: str) -> Value:
    floating = OPS[op].kinds in ("f", "fc") or any(map(is_float, values))
    has_complex = any(map(is_complex, values))
    if op in _ROUNDINGS and isinstance(values[0], Literal):
        return Literal(literals.fold(op, [values[0].value], b.span), b.span)
    if OPS[op].form is Form.TEST or not literals.has_exact_rule(op):
        args = [as_type(b, x, C64 if has_complex else F32 if floating else INT) for x in values]
        return Typed(b.op(op, *args), BOOL if OPS[op].form is Form.TEST else INT)
    adapts, emit_wide = all(map(acts_as_literal, values)), None
    if op in _WIDE_OPS and not floating and signs.may_exceed_i64(*values):
        emit_wide = partial(signs.apply_wide, op, values, what)
    weak = WeakOp(op, tuple(values), floating, b.span, adapts, emit_wide=emit_wide)
    return replace(weak, is_complex=True) if has_complex else weak


def _for_bools(b: Builder, op: str, what: str) -> tuple[str, Scalar]:
    if op in ("add", "sub", "neg", "sign"):
        fix = "count with `int(...)`, or use `or`, `!=` or `not`"
        raise error(Code.OPERANDS, f"{what} does not work on bools alone", b.span, fix)
    op = _ON_BOOLS.get(op, op)
    return op, BOOL if "b" in OPS[op].kinds else U32 if op in COMPARISONS else I8


def _compare_integers(b: Builder, op: str, values: Sequence[Value], types: list[Scalar]) -> Inst:
    widest = max(type_.bits for type_ in types)
    weak = WHOLES[widest].signed if widest >= 64 else INT
    left, right = (
        as_type(b, value, weak if isinstance(value, WeakOp | WeakRead) else type_)
        for value, type_ in zip(values, types, strict=True)
    )
    common = promote(left.scalar, right.scalar)
    if common is not None and common.bits <= max(widest, 32):
        return b.op(op, b.cast(left, common), b.cast(right, common))
    # No type holds both operands, but a negative value is less than every unsigned one.
    signed, unsigned = (left, right.type) if left.scalar.kind == "i" else (right, left.type)
    if_negative = literals.fold(op, [-1, 0] if signed is left else [0, -1], b.span)
    otherwise = b.op(op, b.cast(left, unsigned), b.cast(right, unsigned))
    negative = signs.is_negative(b, values[0 if signed is left else 1], signed)
    return b.select(b.op("not", negative), otherwise, constant(BOOL, if_negative))


def _shift_by_any_count(b: Builder, op: str, values: Sequence[Value], type_: Scalar) -> Value:
    value, count = values
    if isinstance(count, Literal):
        as_type(b, count, I64 if count.value < 0 else U64)
        bits = type_.bits
        wrapped = count.value % bits if op in ("rotl", "rotr") else count.value
        steps = constant(U32, wrapped if 0 <= wrapped <= bits else bits)
    else:
        steps = settle(b, count)
        steps = b.cast(steps, U32) if steps.type is BOOL else steps
    if isinstance(value, Literal) and not is_weak(count) and type_of(count) is not BOOL:
        type_ = steps.scalar
    type_ = I8 if type_ is BOOL else type_
    args = [as_type(b, value, type_), steps]
    if op in signs.INT_OPS and type_.kind == "u" and all(map(signs.may_be_int, values)):
        return signs.apply_to_ints(b, op, values, args, f"`{_SPELLING[op]}`")
    return Typed(b.op(op, *args), type_)


def _on_components(b: Builder, op: str, values: Sequence[Value]) -> Value:
    like = aggregates.form_of(b, values)
    is_in_wgsl = op in ("add", "sub", "mul", "neg") and isinstance(like, Vector)
    if not is_in_wgsl or aggregates.common_element(b, values, f"`{_SPELLING[op]}`") is not F32:
        return aggregates.each(b, values, partial(apply, b, op))
    # An op on whole vectors reads better than one for each component.
    floats = Vector(F32, *aggregates.shape_of(max(values, key=aggregates.shape_of)))

    def as_floats(value: Value) -> Inst:
        if isinstance(value, Typed) and value.type == floats:
            return value.inst
        parts = [as_type(b, item, F32) for item in items_of(b, value) or [value]]
        return b.construct(parts * (floats.size // len(parts)), floats)

    return Typed(b.op(op, *map(as_floats, values)), floats)


def choose(b: Builder, condition: Inst, arms: Sequence[Callable[[], Value]]) -> Value:
    """The first arm's value if `condition`, else the second's. Only the chosen one has effects."""
    span = b.span
    blocks: list[Block] = [[], []]
    values = []
    for arm, block in zip(arms, blocks, strict=True):
        with b.region(block):
            values.append(arm())
    b.span = span
    code = blocks[0] + blocks[1]
    cheap = len(code) <= _MOST_SPECULATED and all(inst.op in _CHEAP for inst in code)
    if cheap and not any(map(may_fault, values)):
        b.block += code
        return merge(b, condition, values)
    # The arms get their last instructions later, once the result's type is known.
    b.emit("if", [condition], regions=tuple(blocks))
    return merge(b, condition, values, tuple(blocks))


def merge(b: Builder, condition: Inst, values: list[Value], arms: tuple[Block, ...] = ()) -> Value:
    """The first value if `condition`, else the second. Each is finished in its own of `arms`."""
    first, second = values
    if (
        isinstance(first, Pack)
        and isinstance(second, Pack)
        and (len(first.items), first.form) == (len(second.items), second.form)
    ):
        pairs = zip(first.items, second.items, strict=True)
        return Pack(tuple(merge(b, condition, list(pair), arms) for pair in pairs), first.form)
    type_ = _type_of_choice(b, values)
    if type_ is None:
        # A choice between literals adapts to the other operand as a literal does: `x + (1 if c else
        # 0)`.
        floating, adapts = any(map(is_float, values)), all(map(acts_as_literal, values))
        choice = WeakOp("select", tuple(values), floating, b.span, adapts, condition, arms)
        return replace(choice, is_complex=any(map(is_complex, values)))

    def finish(value: Value) -> Inst:
        if isinstance(type_, Scalar):
            return as_type(b, value, type_)
        return convert(b, value, type_, "the other side of the choice")

    result = join_arms(b, condition, values, arms, finish)
    # A literal beside a typed value takes that type for good.
    values = [Typed(result, type_) if isinstance(value, Literal) else value for value in values]
    if signs.can_hold_ints(type_) and any(map(signs.may_be_int, values)):
        return Typed(result, type_, sign=signs.sign_of_choice(b, condition, values, arms, result))
    return Typed(result, type_)


def _type_of_choice(b: Builder, values: list[Value]) -> Type | None:
    first = type_of(values[0])
    if first is None or isinstance(first, Scalar) or is_tuple(first):
        return common_type(b, values, "a choice")
    if not all(map(aggregates.shape_of, values)):
        return first
    element = aggregates.common_element(b, values, "a choice")
    weak = F32 if any(is_float(aggregates.any_component(x)) for x in values) else INT
    return map_scalars(first, lambda _: element or weak)
