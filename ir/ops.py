"""The op table: each op's signature, effects, numpy evaluation and range rule.

The frontend, verifier, folder, interpreter and the manual's list of built-ins all read it. An op
with a `doc` is a built-in of the language under its own name.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, IntFlag, auto
from typing import Any

import numpy as np

from lanewise.ir import intervals as iv
from lanewise.ir import numerics as nx
from lanewise.ir.types import BOOL, U32, U64, Lanes, Scalar, Type


class Effect(IntFlag):
    NONE = 0
    READS = auto()
    WRITES = auto()
    FAULTS = auto()
    SYNCHRONISES = auto()
    """Every lane of the group must reach it."""
    COOPERATES = auto()
    """It means something only in a `groups` loop."""
    LOOPS = auto()
    VARIABLE = auto()
    JUMPS = auto()


class Form(Enum):
    """How an op's operand and result types relate. T is the first operand's type."""

    SAME = auto()
    """(T, ...) -> T"""
    TEST = auto()
    """(T, ...) -> bool"""
    SHIFT = auto()
    """(T, any integer) -> T"""
    CONVERT = auto()
    """(T) -> the instruction's own type"""
    OTHER = auto()
    """Stated in the verifier."""


@dataclass(frozen=True, slots=True)
class Op:
    name: str
    form: Form = Form.OTHER
    arity: int = 0
    kinds: str = "buif"
    """The kinds of scalar that T may be."""
    evaluate: Callable[..., Any] | None = None
    """For an atomic or a subgroup reduction, the ufunc that combines two values."""
    interval: Callable[..., iv.Interval | None] | None = None
    effects: Effect = Effect.NONE
    result: Type | None = None
    """Overrides the form's result type."""
    ignores_sign: bool = False
    """Signed and unsigned operands give the same bits."""
    doc: str = ""

    def result_type(self, operand: Type) -> Type:
        return self.result or (BOOL if self.form is Form.TEST else operand)


def _same(name: str, arity: int, kinds: str, evaluate: Callable[..., Any], **more: Any) -> Op:
    return Op(name, Form.SAME, arity, kinds, evaluate, **more)


def _ring(name: str, arity: int, kinds: str, evaluate: Callable[..., Any], **more: Any) -> Op:
    return _same(name, arity, kinds, evaluate, ignores_sign=True, **more)


def _math(name: str, function: Callable[..., Any], doc: str, arity: int = 1) -> Op:
    return _same(name, arity, "f", nx.precisely(function), doc=doc)


def _atomic(name: str, arity: int, kinds: str, combine: np.ufunc | None, doc: str) -> Op:
    effects = Effect.READS | Effect.WRITES
    return Op(f"atomic_{name}", Form.OTHER, arity, kinds, combine, effects=effects, doc=doc)


def _subgroup(name: str, form: Form, kinds: str, combine: np.ufunc | None, doc: str) -> Op:
    # WRITES keeps it from being moved to where other lanes are active.
    effects, arity = Effect.COOPERATES | Effect.WRITES, 2 if form is Form.SHIFT else 1
    return Op(f"subgroup_{name}", form, arity, kinds, combine, effects=effects, doc=doc)


def _flag(test: Callable[[Lanes, Lanes], Any]) -> Callable[[Lanes, Lanes], Any]:
    return lambda a, b: test(nx.unsigned(a), nx.unsigned(b)).astype(a.dtype)


# fmt: off
_OPERATORS = [
    _ring("add", 2, "uif", np.add, interval=iv.add),
    _ring("sub", 2, "uif", np.subtract, interval=iv.subtract),
    _ring("mul", 2, "uif", np.multiply, interval=iv.multiply),
    _ring("neg", 1, "uif", np.negative, interval=iv.negate),
    _same("div", 2, "f", np.divide),
    _same("floordiv", 2, "uif", np.floor_divide, interval=iv.floor_divide),
    _same("mod", 2, "uif", np.remainder, interval=iv.modulo),
    _ring("and", 2, "bui", np.bitwise_and, interval=iv.bitwise_and),
    _ring("or", 2, "bui", np.bitwise_or, interval=iv.bitwise_or),
    _ring("xor", 2, "bui", np.bitwise_xor, interval=iv.bitwise_or),
    _ring("not", 1, "bui", np.invert),
    Op("shl", Form.SHIFT, 2, "ui", nx.shift(np.left_shift), iv.shift_left, ignores_sign=True),
    Op("shr", Form.SHIFT, 2, "ui", nx.shift(np.right_shift), iv.shift_right),
    Op("eq", Form.TEST, 2, "buif", np.equal, ignores_sign=True),
    Op("ne", Form.TEST, 2, "buif", np.not_equal, ignores_sign=True),
    Op("lt", Form.TEST, 2, "uif", np.less),
    Op("le", Form.TEST, 2, "uif", np.less_equal),
    Op("gt", Form.TEST, 2, "uif", np.greater),
    Op("ge", Form.TEST, 2, "uif", np.greater_equal),
    Op("select", Form.OTHER, 3, "buif", np.where, iv.either),
    Op("cast", Form.CONVERT, 1, "buif", nx.convert, iv.same),
    Op("bitcast", Form.CONVERT, 1, "uif", lambda x, to: x.view(to.dtype)),
    _ring("carry", 2, "ui", _flag(lambda a, b: a + b < a)),
    _ring("borrow", 2, "ui", _flag(np.less)),
]

_GENERAL = [
    _same("abs", 1, "uif", np.abs, interval=iv.absolute,
          doc="Magnitude. The most negative integer stays as it is."),
    _same("min", 2, "uif", np.minimum, interval=iv.minimum,
          doc="The least of two or more values; NaN if any is."),
    _same("max", 2, "uif", np.maximum, interval=iv.maximum,
          doc="The greatest of two or more values; NaN if any is."),
    _same("sign", 1, "uif", np.sign, doc="-1, 0 or 1; NaN for NaN."),
    _same("cdiv", 2, "ui", nx.ceiling_divide, interval=iv.ceiling_divide,
          doc="Division rounded up; 0 for a zero divisor."),
    _ring("pow", 2, "uif", nx.power, doc="`a ** b`."),
]

_INTEGER = [
    _ring("popcount", 1, "ui", nx.popcount, interval=iv.bit_count, doc="How many bits are set."),
    _ring("clz", 1, "ui", nx.leading_zeros, interval=iv.bit_count,
          doc="Leading zero bits; the width for 0."),
    _ring("ctz", 1, "ui", nx.trailing_zeros, interval=iv.bit_count,
          doc="Trailing zero bits; the width for 0."),
    _ring("reverse_bits", 1, "ui", nx.reverse_bits, doc="The bits in reverse order."),
    Op("rotl", Form.SHIFT, 2, "ui", nx.rotate_left, ignores_sign=True,
       doc="`a` rotated left by `b` modulo its width."),
    Op("rotr", Form.SHIFT, 2, "ui", lambda x, count: nx.rotate_left(x, -count), ignores_sign=True,
       doc="`a` rotated right by `b` modulo its width."),
    _same("trunc_div", 2, "ui", nx.truncating_divide,
          doc="Division rounded toward zero; 0 for a zero divisor."),
    _same("trunc_rem", 2, "ui", np.fmod, doc="The remainder of `trunc_div`, with the sign of `a`."),
    _same("mulhi", 2, "ui", nx.multiply_high, doc="The high half of the full product."),
    _same("mulmod", 3, "ui", nx.multiply_modulo, doc="`a * b % c` without overflow."),
]

_FLOAT = [
    _same("sqrt", 1, "f", np.sqrt, doc="Square root."),
    _math("rsqrt", lambda x: 1 / np.sqrt(x), "`1 / sqrt(a)`."),
    _math("exp", np.exp, "e to the power `a`."),
    _math("exp2", np.exp2, "2 to the power `a`."),
    _math("expm1", np.expm1, "`exp(a) - 1`, accurate near 0."),
    _math("log", np.log, "Natural logarithm."),
    _math("log2", np.log2, "Base-2 logarithm."),
    _math("log1p", np.log1p, "`log(1 + a)`, accurate near 0."),
    _math("sin", np.sin, "Sine, of radians."),
    _math("cos", np.cos, "Cosine, of radians."),
    _math("tan", np.tan, "Tangent, of radians."),
    _math("asin", np.arcsin, "Inverse sine."),
    _math("acos", np.arccos, "Inverse cosine."),
    _math("atan", np.arctan, "Inverse tangent."),
    _math("atan2", np.arctan2, "The angle of the point (`b`, `a`).", arity=2),
    _math("tanh", np.tanh, "Hyperbolic tangent."),
    _math("hypot", np.hypot, "`sqrt(a*a + b*b)` without overflow.", arity=2),
    _same("floor", 1, "f", np.floor, doc="Rounded down, in the same type."),
    _same("ceil", 1, "f", np.ceil, doc="Rounded up, in the same type."),
    _same("trunc", 1, "f", np.trunc, doc="Rounded toward zero, in the same type."),
    _same("round", 1, "f", np.rint, doc="Rounded to nearest, ties to even, in the same type."),
    _same("fma", 3, "f", nx.fused_multiply_add, doc="`a * b + c`, rounded once."),
    _same("copysign", 2, "f", np.copysign, doc="The magnitude of `a` with the sign of `b`."),
    Op("isnan", Form.TEST, 1, "f", np.isnan, doc="Whether it is NaN."),
    Op("isinf", Form.TEST, 1, "f", np.isinf, doc="Whether it is infinite."),
    Op("isfinite", Form.TEST, 1, "f", np.isfinite, doc="Whether it is neither infinite nor NaN."),
]

# An atomic's arity counts its operands after the indices.
_ATOMIC = [
    _atomic("add", 1, "uif", np.add, "Adds, and returns the old value."),
    _atomic("sub", 1, "uif", np.subtract, "Subtracts, and returns the old value."),
    _atomic("min", 1, "uif", np.minimum, "Keeps the lesser, and returns the old value."),
    _atomic("max", 1, "uif", np.maximum, "Keeps the greater, and returns the old value."),
    _atomic("and", 1, "ui", np.bitwise_and, "Applies `&`, and returns the old value."),
    _atomic("or", 1, "ui", np.bitwise_or, "Applies `|`, and returns the old value."),
    _atomic("xor", 1, "ui", np.bitwise_xor, "Applies `^`, and returns the old value."),
    _atomic("exchange", 1, "uif", None, "Stores, and returns the old value."),
    _atomic("cas", 2, "uif", None,
            "Stores `b` if the element has the bits of `a`, and returns the old value."),
    _atomic("load", 0, "uif", None, "Reads the element."),
    _atomic("store", 1, "uif", None, "Writes the element."),
]

_SUBGROUP = [
    Op("subgroup_size", effects=Effect.COOPERATES, doc="How many lanes a subgroup has."),
    Op("subgroup_lane", effects=Effect.COOPERATES, doc="This lane's position in its subgroup."),
    _subgroup("sum", Form.SAME, "uif", np.add, "The sum over the active lanes."),
    _subgroup("min", Form.SAME, "uif", np.minimum, "The least over the active lanes."),
    _subgroup("max", Form.SAME, "uif", np.maximum, "The greatest over the active lanes."),
    _subgroup("scan", Form.SAME, "uif", np.add, "The sum over the active lanes up to this one."),
    _subgroup("broadcast", Form.SHIFT, "buif", None, "`a` of lane `b`, the same lane for all."),
    _subgroup("shuffle", Form.SHIFT, "buif", None, "`a` of lane `b`."),
    _subgroup("ballot", Form.CONVERT, "b", None, "A `vec4[u32]` with one bit for each true lane."),
    _subgroup("any", Form.SAME, "b", np.logical_or, "Whether any active lane is true."),
    _subgroup("all", Form.SAME, "b", np.logical_and, "Whether every active lane is true."),
]

# What a device does unguarded. Only the prelude and the passes use these, inside the stated domain.
_MACHINE = [
    Op("low", Form.SAME, 1, "ui", lambda x: x.astype(np.uint32), result=U32),
    Op("high", Form.SAME, 1, "ui", lambda x: (x >> 32).astype(np.uint32), result=U32),
    Op("join", Form.SAME, 2, "u", lambda low, high: high.astype(np.uint64) << 32 | low, result=U64),
    # The count is a u32 below the width, or else the result goes unused.
    Op("raw_shl", Form.SHIFT, 2, "ui", nx.unguarded_shift(np.left_shift)),
    Op("raw_shr", Form.SHIFT, 2, "ui", nx.unguarded_shift(np.right_shift)),
    # The divisor is not zero.
    _same("raw_floordiv", 2, "u", np.floor_divide),
    _same("raw_mod", 2, "u", np.remainder),
    # The value is in range; to a float, it may be rounded either way.
    Op("raw_cast", Form.CONVERT, 1, "uif", nx.convert),
    # Between a narrow type and its widened one, for a value that both hold exactly.
    Op("recast", Form.CONVERT, 1, "uif", nx.convert),
    # Through the device's own f16, for a finite value in its range.
    _same("raw_round_f16", 1, "f", lambda x: x.astype(np.float16).astype(np.float32)),
    # The first operand, which is known to lie from 0 to below the second.
    _same("within", 2, "i", lambda x, _: x),
    # The same value, hidden from the driver's algebra.
    _same("opaque", 1, "f", lambda x: x),
    # The same value, which the driver cannot tell is equal to any other, even to an opaque one.
    _same("distinct", 1, "f", lambda x: x),
    # `+ - *` as an `fma` with a run-time constant, which some drivers cannot fuse or regroup.
    _same("guarded_add", 2, "f", np.add),
    _same("guarded_sub", 2, "f", np.subtract),
    _same("guarded_mul", 2, "f", np.multiply),
]

_STRUCTURE = [
    Op("const"), Op("arg"), Op("param"), Op("construct"), Op("extract"), Op("call"),
    Op("get", effects=Effect.VARIABLE), Op("set", effects=Effect.VARIABLE),
    Op("if"), Op("for", effects=Effect.LOOPS), Op("loop", effects=Effect.LOOPS),
    Op("break", effects=Effect.JUMPS), Op("continue", effects=Effect.JUMPS),
    Op("return", effects=Effect.JUMPS),
    Op("load", effects=Effect.READS), Op("store", arity=1, effects=Effect.WRITES),
    # Whether the indices are good. If not, it reports them as the access would have.
    Op("in_bounds"),
    # A tuple of neighbouring elements, at its position among such tuples in the flattened array.
    Op("load_chunk", effects=Effect.READS), Op("store_chunk", arity=1, effects=Effect.WRITES),
    # One component of an element that is a vector.
    Op("load_part", arity=1, effects=Effect.READS),
    Op("store_part", arity=2, effects=Effect.WRITES),
    Op("clear", effects=Effect.WRITES),
    # Like atomic_cas, but it may fail spuriously, and gives (old value, whether it stored).
    Op("weak_cas", arity=2, effects=Effect.READS | Effect.WRITES),
    # Its attribute says whether it orders storage as well as shared memory.
    Op("barrier", effects=Effect.SYNCHRONISES | Effect.COOPERATES | Effect.WRITES),
    Op("uniform", effects=Effect.SYNCHRONISES | Effect.COOPERATES | Effect.WRITES),
    Op("lane", effects=Effect.COOPERATES),
    Op("fault", effects=Effect.FAULTS),
    # A fault as numbers: (site, axis, low word of the index, high word).
    Op("report", effects=Effect.FAULTS),
    Op("print", effects=Effect.WRITES), Op("bind", effects=Effect.WRITES),
]
# fmt: on

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
GROUPS = {
    "General": _GENERAL,
    "Integer": _INTEGER,
    "Float": _FLOAT,
    "Atomic": _ATOMIC,
    "Subgroup": _SUBGROUP,
}
OPS = {op.name: op for ops in (_OPERATORS, *GROUPS.values(), _MACHINE, _STRUCTURE) for op in ops}

# The device's own float functions: WGSL's accuracy, and nothing promised for NaN or infinities.
DEVICE_FLOAT_OPS = (
    *COMPARISONS,
    *("div", "min", "max", "pow", "sqrt", "rsqrt", "exp", "exp2", "log", "log2", "fma"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "tanh"),
    *("floor", "ceil", "trunc", "round"),
)
OPS |= {
    f"raw_{op.name}": Op(f"raw_{op.name}", op.form, op.arity, "f", op.evaluate)
    for op in map(OPS.__getitem__, DEVICE_FLOAT_OPS)
}
MACHINE_OPS = frozenset(op.name for op in _MACHINE) | {f"raw_{n}" for n in DEVICE_FLOAT_OPS}

# Built-ins that give the results of two ops.
PAIRS = {
    "divmod": ("floordiv", "mod"),
    "mul_wide": ("mul", "mulhi"),
    "add_carry": ("add", "carry"),
    "sub_borrow": ("sub", "borrow"),
}


def is_arithmetic(op: Op) -> bool:
    return op.evaluate is not None and not op.effects


def apply(op: Op, operands: Sequence[Lanes], result: Scalar) -> Lanes:
    """Evaluates an arithmetic op across lanes. The caller silences numpy's warnings."""
    assert op.evaluate is not None
    value: Any
    if op.form is Form.CONVERT:
        value = op.evaluate(operands[0], result)
    elif operands[0].itemsize == 2 and operands[0].dtype.kind not in "ui":
        value = op.evaluate(*(x.astype(np.float32) for x in operands)).astype(result.dtype)
    else:
        value = op.evaluate(*operands)
    return np.asarray(value)
