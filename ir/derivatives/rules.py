"""How a derivative passes through one instruction that is no access: forwards, and backwards.

Most ops have their partial derivatives in their row of the op table. Those here are linear, or
choose among their operands. The gradient of a complex `x + iy` is `dL/dx + i dL/dy`, so going
backwards multiplies by the conjugate of a partial derivative.

A rule gets the instruction, and its `values`: what its result and its operands now are.
"""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from math import inf

from lanewise.base.errors import CompileError
from lanewise.ir.derivatives import form
from lanewise.ir.derivatives.form import FormBuilder, Values, slope_type
from lanewise.ir.nodes import Inst, Space, constant
from lanewise.ir.ops import OPS
from lanewise.ir.partials import Term
from lanewise.ir.types import F64, I32, U32

# The same op gives the tangent.
_LINEAR = {"ldexp", "group_sum", "group_scan", "group_broadcast"}
_LINEAR |= {f"subgroup_{name}" for name in ("sum", "scan", "broadcast", "shuffle")}
_EXTREMES = {f"{x}_{op}": f"{x}_sum" for x in ("group", "subgroup") for op in ("min", "max")}
# A partial derivative of zero means that the operand was passed over, whatever its tangent is.
_PICKING = ("min", "max", "mul_or_zero")


def widened(b: FormBuilder, value: Inst) -> Inst:
    return b.cast(value, slope_type(value.type))


def times(b: FormBuilder, slope: Inst, factor: Inst) -> Inst:
    """A product in which a `slope` of zero wins over an infinite or undefined `factor`."""
    if slope.is_constant and slope.attr in (0, 1):
        return factor if slope.attr else slope
    is_plain = slope.is_constant or (factor.is_constant and abs(factor.attr) < inf)
    return b.op("mul" if is_plain else "mul_or_zero", slope, factor)


def refusal(inst: Inst) -> CompileError:
    if _is_from_bits(inst):
        message = "this float is made from the bits of another, which a derivative cannot follow"
        fix = (
            "use float arithmetic, `ldexp` or `copysign`; or say what the derivative is, with "
            "`with_gradient` or `stop_gradient`"
        )
    elif inst.op in form.ATOMICS:
        message = f"`{inst.op}` has no derivative, since which lane wins is not known afterwards"
        fix = "use `atomic_add`, `group_max` or `group_min`; or pass it `stop_gradient(value)`"
    else:
        message = f"`{inst.op}` has no derivative here"
        fix = "use a `group_` function, or pass the values through a `shared` array"
    return form.no_derivative(message, inst.span, fix)


def _is_from_bits(inst: Inst) -> bool:
    return inst.op in ("bitcast", "call") or (
        inst.op in ("cast", "extract") and getattr(inst.args[0].type, "kind", "") not in ("f", "c")
    )


def _partials(b: FormBuilder, inst: Inst, values: Values) -> Sequence[Term | int]:
    rule = OPS[inst.op].partials
    assert rule is not None
    found = rule(*(Term(b, widened(b, x)) for x in values))
    return found if isinstance(found, tuple) else (found,)


def _scaled(b: FormBuilder, slope: Inst, factor: Term | int, conjugate: bool = False) -> Inst:
    if not isinstance(factor, Term):
        return slope if factor == 1 else b.op("neg", slope)
    by = factor.inst
    if conjugate and by.scalar.kind == "c":
        by = b.construct([b.extract(by, 0), b.op("neg", b.extract(by, 1))], by.type)
    return times(b, slope, by)


def _share(b: FormBuilder, op: str, result: Inst, own: Inst) -> Inst:
    """This lane's part in a least or greatest value. Lanes that tie get equal parts."""
    wins = b.cast(b.op("or", b.op("eq", own, result), b.op("isnan", own)), slope_type(own.type))
    return b.op("div", wins, b.op(_EXTREMES[op], wins))


def pushed(
    b: FormBuilder, inst: Inst, values: Values, tangents: Sequence[Inst | None]
) -> Inst | None:
    """The tangent of `inst`, from those of its operands. None is zero."""
    op, type_ = inst.op, slope_type(inst.type)

    def given(k: int) -> Inst:
        return tangents[k] or constant(slope_type(inst.args[k].type), 0)

    if _is_from_bits(inst) or (op.startswith("subgroup") and op in _EXTREMES and type_ is F64):
        return b.add("refused", (), type_, refusal(inst))
    if op == "select":
        return b.select(values[1], given(1), given(2))
    if op in ("cast", "construct", "extract"):
        return b.emit(op, list(map(given, range(len(tangents)))), type_, inst.attr)
    if op in _LINEAR:
        return b.emit(op, [given(0), *values[2:]], type_)
    if op in _EXTREMES:
        return b.op(_EXTREMES[op], times(b, _share(b, op, *values), given(0)))
    terms = []
    for tangent, factor in zip(tangents, _partials(b, inst, values), strict=True):
        if tangent and factor != 0:
            terms.append(_scaled(b, tangent, factor))
            if op in _PICKING and isinstance(factor, Term):
                terms[-1] = _unless_passed_over(b, factor.inst, tangent, terms[-1])
    return reduce(partial(b.op, "add"), terms) if terms else None


def _unless_passed_over(b: FormBuilder, factor: Inst, tangent: Inst, product: Inst) -> Inst:
    return b.select(b.op("eq", factor, 0), times(b, factor, tangent), product)


def pulled(
    b: FormBuilder, inst: Inst, values: Values, slope: Inst, lanes: int
) -> Iterator[tuple[Inst, Inst]]:
    """Each operand, with what it gains from the result's `slope`. A group has `lanes` lanes."""
    op, args, zero = inst.op, inst.args, form.zero_like(slope)
    if _is_from_bits(inst) or (op.startswith("subgroup") and slope.scalar.real is F64):
        raise refusal(inst)
    if op == "select":
        yield args[1], b.select(values[1], slope, zero)
        yield args[2], b.select(values[1], zero, slope)
    elif op == "cast":
        drops_part = inst.scalar.kind == "c" and args[0].scalar.kind != "c"
        slope = b.extract(slope, 0) if drops_part else slope
        yield args[0], b.cast(slope, slope_type(args[0].type))
    elif op == "construct":
        yield from ((arg, b.extract(slope, k)) for k, arg in enumerate(args))
    elif op == "extract":
        yield args[0], b.construct([zero, slope] if inst.attr else [slope, zero], args[0].type)
    elif op in ("ldexp", "group_sum", "subgroup_sum"):
        yield args[0], b.emit(op, [slope, *values[2:]], slope.type)
    elif op in ("group_broadcast", "subgroup_broadcast"):
        lane = b.emit("lane" if op.startswith("group") else "subgroup_lane", (), I32)
        is_source = b.op("eq", b.cast(lane, U32), b.cast(values[2], U32))
        yield args[0], b.select(is_source, b.op(op.replace("broadcast", "sum"), slope), zero)
    elif op == "group_scan" and lanes:
        yield args[0], _scanned_backwards(b, slope, lanes)
    elif op in ("subgroup_scan", "subgroup_shuffle"):
        yield args[0], _from_readers(b, slope, *values[2:])
    elif op in _EXTREMES:
        yield args[0], times(b, _share(b, op, *values), b.op(_EXTREMES[op], slope))
    elif op == "mul" and args[0] is args[1]:  # the squares of a sum then share one doubling
        yield args[0], _scaled(b, b.op("add", slope, slope), Term(b, widened(b, values[1])), True)
    elif OPS[op].partials is None:
        raise refusal(inst)
    else:
        for arg, factor in zip(args, _partials(b, inst, values), strict=True):
            if op in ("min", "max") and isinstance(factor, Term):
                yield arg, times(b, factor.inst, slope)
            elif factor != 0:
                yield arg, _scaled(b, slope, factor, conjugate=True)


def _from_readers(b: FormBuilder, slope: Inst, source: Inst | None = None) -> Inst:
    """The sum over the lanes whose `source` is this one; or with none, over those from it on."""
    lane, zero = b.emit("subgroup_lane", (), I32), form.zero_like(slope)

    def trip(turn: Inst, found: Inst) -> Values:
        reads = b.op("eq", b.cast(source, I32), turn) if source else b.op("ge", lane, turn)
        total = b.op("subgroup_sum", b.select(reads, slope, zero))
        return form.TRUE, b.select(b.op("eq", lane, turn), total, found)

    return b.repeat((form.ZERO, b.emit("subgroup_size", (), I32), form.ONE), [zero], trip, "turn")[
        0
    ]


def _scanned_backwards(b: FormBuilder, value: Inst, lanes: int) -> Inst:
    """The sum from this lane to the last. A total less a scan would lose the small ones."""
    mirror = form.new_array("mirror", value.type, [lanes], Space.SHARED, b.span)
    lane = b.emit("lane", (), I32)

    def mirrored(own: Inst) -> Inst:
        b.store(mirror, [lane], own)
        b.barrier()
        other = b.load(mirror, b.op("sub", constant(I32, lanes - 1), lane))
        b.barrier()
        return other

    return mirrored(b.op("group_scan", mirrored(value)))
