"""The instructions for ops on values, in one lane or across a subgroup.

WGSL defines a long shift, a division by zero and a conversion out of range, and SPIR-V does not.
Lowering never uses such a result, but it may compute one and then select another, so each is given
an operand that SPIR-V defines.
"""

import numpy as np

from lanewise.emit.spirv.binary import Id
from lanewise.emit.spirv.body import Body
from lanewise.emit.spirv.codes import Capability, Glsl, GroupOperation, Op, Scope
from lanewise.ir.nodes import Inst
from lanewise.ir.types import BOOL, F16, F32, U32, Scalar, Vector, element_of

# For each op, its instruction by the kinds of scalar that its first operand may have.
# fmt: off
_INSTRUCTIONS: dict[str, dict[str, Op | Glsl]] = {
    "add": {"ui": Op.IAdd, "f": Op.FAdd},
    "sub": {"ui": Op.ISub, "f": Op.FSub},
    "mul": {"ui": Op.IMul, "f": Op.FMul},
    "neg": {"i": Op.SNegate, "f": Op.FNegate},
    "abs": {"i": Glsl.SAbs, "f": Glsl.FAbs},
    "min": {"u": Glsl.UMin, "i": Glsl.SMin},
    "max": {"u": Glsl.UMax, "i": Glsl.SMax},
    "and": {"ui": Op.BitwiseAnd, "b": Op.LogicalAnd},
    "or": {"ui": Op.BitwiseOr, "b": Op.LogicalOr},
    "xor": {"ui": Op.BitwiseXor, "b": Op.LogicalNotEqual},
    "not": {"ui": Op.Not, "b": Op.LogicalNot},
    "eq": {"ui": Op.IEqual, "b": Op.LogicalEqual},
    "ne": {"ui": Op.INotEqual, "b": Op.LogicalNotEqual},
    "lt": {"u": Op.ULessThan, "i": Op.SLessThan},
    "le": {"u": Op.ULessThanEqual, "i": Op.SLessThanEqual},
    "gt": {"u": Op.UGreaterThan, "i": Op.SGreaterThan},
    "ge": {"u": Op.UGreaterThanEqual, "i": Op.SGreaterThanEqual},
    "popcount": {"u": Op.BitCount},
    "reverse_bits": {"u": Op.BitReverse},
    "bitcast": {"uif": Op.Bitcast},
    "raw_shl": {"ui": Op.ShiftLeftLogical},
    "raw_shr": {"u": Op.ShiftRightLogical, "i": Op.ShiftRightArithmetic},
    "raw_floordiv": {"u": Op.UDiv},
    "raw_mod": {"u": Op.UMod},
    "subgroup_sum": {"ui": Op.GroupNonUniformIAdd, "f": Op.GroupNonUniformFAdd},
    "subgroup_scan": {"ui": Op.GroupNonUniformIAdd, "f": Op.GroupNonUniformFAdd},
    "subgroup_min": {"u": Op.GroupNonUniformUMin, "i": Op.GroupNonUniformSMin},
    "subgroup_max": {"u": Op.GroupNonUniformUMax, "i": Op.GroupNonUniformSMax},
    "subgroup_shuffle": {"uif": Op.GroupNonUniformShuffle},
    "subgroup_ballot": {"b": Op.GroupNonUniformBallot},
    "subgroup_any": {"b": Op.GroupNonUniformAny},
    "subgroup_all": {"b": Op.GroupNonUniformAll},
}
_ON_FLOATS: dict[str, Op | Glsl] = {
    "div": Op.FDiv, "fma": Glsl.Fma, "min": Glsl.FMin, "max": Glsl.FMax,
    "eq": Op.FOrdEqual, "lt": Op.FOrdLessThan, "le": Op.FOrdLessThanEqual,
    "gt": Op.FOrdGreaterThan, "ge": Op.FOrdGreaterThanEqual,
    "floor": Glsl.Floor, "ceil": Glsl.Ceil, "trunc": Glsl.Trunc, "round": Glsl.RoundEven,
    "sqrt": Glsl.Sqrt, "rsqrt": Glsl.InverseSqrt, "pow": Glsl.Pow,
    "exp": Glsl.Exp, "exp2": Glsl.Exp2, "log": Glsl.Log, "log2": Glsl.Log2,
    "sin": Glsl.Sin, "cos": Glsl.Cos, "tan": Glsl.Tan, "tanh": Glsl.Tanh,
    "asin": Glsl.Asin, "acos": Glsl.Acos, "atan": Glsl.Atan, "atan2": Glsl.Atan2,
}
# fmt: on
_INSTRUCTIONS |= {f"raw_{op}": {"f": code} for op, code in _ON_FLOATS.items()}
_BY_KIND = {
    (op, kind): code
    for op, row in _INSTRUCTIONS.items()
    for kinds, code in row.items()
    for kind in kinds
}

# For each subgroup op, the capability that it needs and any operand that goes before its own.
_ACROSS_SUBGROUP: dict[str, tuple[Capability, *tuple[GroupOperation, ...]]] = {
    "subgroup_sum": (Capability.GroupNonUniformArithmetic, GroupOperation.Reduce),
    "subgroup_min": (Capability.GroupNonUniformArithmetic, GroupOperation.Reduce),
    "subgroup_max": (Capability.GroupNonUniformArithmetic, GroupOperation.Reduce),
    "subgroup_scan": (Capability.GroupNonUniformArithmetic, GroupOperation.InclusiveScan),
    "subgroup_shuffle": (Capability.GroupNonUniformShuffle,),
    "subgroup_ballot": (Capability.GroupNonUniformBallot,),
    "subgroup_any": (Capability.GroupNonUniformVote,),
    "subgroup_all": (Capability.GroupNonUniformVote,),
}


def instruction_for(op: str, type_: Scalar) -> Op | Glsl:
    assert (op, type_.kind) in _BY_KIND, f"`{op}` on {type_} reached the emitter"
    return _BY_KIND[op, type_.kind]


def write(body: Body, inst: Inst) -> Id:
    type_, args, types = inst.type, list(map(body.use, inst.args)), body.types
    match inst.op:
        case "construct":
            return body.compute(Op.CompositeConstruct, type_, *args)
        case "extract":
            return body.compute(Op.CompositeExtract, type_, args[0], inst.attr)
        case "select":
            if isinstance(type_, Vector):  # before SPIR-V 1.4, each component needs its own bool
                each = Vector(BOOL, type_.size)
                args[0] = body.compute(Op.CompositeConstruct, each, *[args[0]] * type_.size)
            return body.compute(Op.Select, type_, *args)
        case "cast" | "raw_cast":
            return _convert(body, args[0], inst.args[0].scalar, inst.scalar)
        case "raw_round_f16":
            return body.compute(Op.FConvert, F32, body.compute(Op.FConvert, F16, *args))
        case "raw_ne":
            # naga reads the unordered comparison as the ordered one, which is false for NaN.
            return body.compute(Op.LogicalNot, BOOL, body.compute(Op.FOrdEqual, BOOL, *args))
        case "clz":  # for zero, the search for a bit gives -1
            highest = body.compute(Glsl.FindUMsb, U32, *args)
            return body.compute(Op.ISub, U32, types.word(31), highest)
        case "ctz":
            lowest = body.compute(Glsl.FindILsb, U32, *args)
            return body.compute(Glsl.UMin, U32, lowest, types.word(32))
        case "raw_shl" | "raw_shr":
            args[1] = _count(body, inst.args[1], inst.scalar.bits)
        case "raw_floordiv" | "raw_mod":
            args[1] = _divisor(body, inst.args[1])
    code = instruction_for(inst.op, element_of(inst.args[0].type))
    if inst.op in _ACROSS_SUBGROUP:
        capability, *operation = _ACROSS_SUBGROUP[inst.op]
        body.binary.capabilities |= {Capability.GroupNonUniform, capability}
        return body.compute(code, type_, types.word(Scope.Subgroup), *operation, *args)
    return body.compute(code, type_, *args)


def _count(body: Body, count: Inst, width: int) -> Id:
    """A shift's count, modulo the width."""
    if count.is_constant:
        return body.types.word(count.attr % width)
    if count.op in ("and", "min") and any(x.is_constant and x.attr < width for x in count.args):
        return body.use(count)
    return body.compute(Op.BitwiseAnd, U32, body.use(count), body.types.word(width - 1))


def _divisor(body: Body, divisor: Inst) -> Id:
    """An unsigned divisor, with 1 in the place of 0."""
    floors = divisor.args if divisor.op == "max" else (divisor,)
    if any(x.is_constant and x.attr for x in floors):
        return body.use(divisor)
    one = body.types.constant(divisor.type, 1)
    return body.compute(Glsl.UMax, divisor.type, body.use(divisor), one)


def _convert(body: Body, value: Id, source: Scalar, to: Scalar) -> Id:
    constant = body.types.constant
    if source is BOOL:
        return body.compute(Op.Select, to, value, constant(to, 1), constant(to, 0))
    if to.kind == "f":
        code = {"u": Op.ConvertUToF, "i": Op.ConvertSToF, "f": Op.FConvert}[source.kind]
        return body.compute(code, to, value)
    assert to.is_integer, f"a cast from {source} to {to} reached the emitter"
    if source.kind == "f":
        # The greatest float that still fits, once its fraction is dropped.
        greatest = np.nextafter(source.dtype.type(to.max + 1), source.dtype.type(0))
        limits = constant(source, to.min), constant(source, greatest)
        value = body.compute(Glsl.NClamp, source, value, *limits)
        return body.compute(Op.ConvertFToS if to.kind == "i" else Op.ConvertFToU, to, value)
    if source.bits != to.bits:  # the source's sign decides how it is extended
        code, source = (
            (Op.SConvert, to.signed) if source.kind == "i" else (Op.UConvert, to.unsigned)
        )
        value = body.compute(code, source, value)
    return value if source is to else body.compute(Op.Bitcast, to, value)
