"""The op table. An op's row holds all that the compiler knows about it.

The frontend, the verifier, the folder, the interpreter, the passes, `lanewise.ops` and the manual's
list of built-ins read it. An op with a `doc` is a built-in of the language under its own name.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Flag, IntFlag, auto
from typing import Any

import numpy as np

from lanewise.ir import intervals as iv
from lanewise.ir import numerics as nx
from lanewise.ir import signatures as sig
from lanewise.ir.signatures import Form, Signature, same, test
from lanewise.ir.types import BOOL, F32, I32, U32, Lanes, Scalar, Type


class Effect(IntFlag):
    """What an op does besides computing its value."""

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


class Trait(Flag):
    """A fact about an op that the frontend or a pass relies on."""

    NONE = 0
    ASSOCIATIVE = auto()
    """On integers, neither the order of its operands nor their grouping matters."""
    ZERO_IS_IDENTITY = auto()
    """On integers, a second operand of zero gives the first."""
    IGNORES_SIGN = auto()
    """Signed and unsigned operands give the same bits."""
    MODULAR = auto()
    """The low bits of its result depend only on the low bits of its operands."""
    CAN_OVERFLOW = auto()
    """Its exact result may lie outside the operands' type."""
    CLOSED = auto()
    """Computed in a wider type, it still gives a value of the operands' type."""
    NARROWABLE = auto()
    """Where its operands and its result fit a narrower integer, it gives the same there."""
    ROUNDS_TO_WHOLE = auto()
    APPROXIMATE = auto()
    """On floats it is only within the stated error, so devices may differ."""
    CHEAP = auto()
    """It costs less than a branch around it would."""
    FREE = auto()
    """It only moves or renames bits."""
    HAS_RAW = auto()
    """The device has its own, inexact version for floats, which is the op `raw_<name>`."""
    MACHINE = auto()
    """It is the device's unguarded operation. Only the prelude and the passes may use it."""
    ATOMIC = auto()
    BY_WORDS = auto()
    """An atomic that two 32-bit ones can stand in for, if its result goes unused."""
    SUBGROUP = auto()
    UNORDERED = auto()
    """It adds values from many lanes in no set order, so a float result may vary."""
    CHUNK = auto()
    """It loads or stores several neighbouring elements at once."""
    PART = auto()
    """It loads or stores one component of an element that is a vector."""
    LOWERED = auto()
    """Only a pass makes it."""


@dataclass(frozen=True, slots=True)
class Op:
    """One row of the table."""

    name: str
    signature: Signature
    kinds: str = "buif"
    """The kinds of scalar that it works on, as numpy spells them."""
    evaluate: Callable[..., Any] | None = None
    """What it computes, on numpy arrays. For an atomic or a subgroup op, how two values combine."""
    traits: Trait = Trait.NONE
    interval: Callable[..., iv.Interval | None] | None = None
    """The range of an integer result, from those of the operands."""
    effects: Effect = Effect.NONE
    native: tuple[Scalar, ...] = ()
    """The types on which WGSL's own gives numpy's answer. The prelude has the others."""
    vectors: Scalar | None = None
    """It also takes whole vectors of this type."""
    opposite: str = ""
    """For a comparison of integers, the one that is true exactly where it is false."""
    combines: str = ""
    """For an atomic, the op that makes the new element from the old one and the operand."""
    ufunc: np.ufunc | None = None
    """numpy's function of the same meaning, which `lanewise.ops` then offers."""
    size: int = 1
    """Roughly how many of a driver's instructions it becomes on 32 bits, with its rare paths."""
    doc: str = ""

    def has(self, trait: Trait) -> bool:
        return trait in self.traits

    @property
    def is_lowered(self) -> bool:
        """Whether it cannot stand in IR of the frontend's stage."""
        return bool(self.traits & (Trait.LOWERED | Trait.MACHINE | Trait.CHUNK | Trait.PART))

    @property
    def form(self) -> Form:
        return self.signature.form

    @property
    def arity(self) -> int:
        """How many operands it takes, not counting an array's indices."""
        return sum(rule is not sig.indices for rule in self.signature.operands)

    def result_type(self, operand: Type) -> Type:
        """For an op whose result follows from its first operand."""
        result = self.signature.result
        return result if isinstance(result, Scalar) else operand


def _math(name: str, ufunc: np.ufunc, doc: str, traits: Trait = Trait.NONE) -> Op:
    evaluate, traits = nx.precisely(ufunc), traits | Trait.APPROXIMATE
    return Op(name, same(ufunc.nin), "f", evaluate, traits, ufunc=ufunc, size=100, doc=doc)


def _rounding(name: str, ufunc: np.ufunc, doc: str) -> Op:
    traits = Trait.ROUNDS_TO_WHOLE | Trait.CLOSED | Trait.HAS_RAW
    return Op(name, same(1), "f", ufunc, traits, ufunc=ufunc, doc=doc)


def _comparison(name: str, ufunc: np.ufunc, opposite: str) -> Op:
    traits, kinds, native = Trait.CHEAP | Trait.HAS_RAW, "uif", _WORDS
    if name in ("eq", "ne"):
        traits, kinds, native = traits | Trait.IGNORES_SIGN, "buif", (*_WORDS, BOOL)
    return Op(name, test(2), kinds, ufunc, traits, native=native, opposite=opposite, ufunc=ufunc)


def _bitwise(name: str, ufunc: np.ufunc, traits: Trait, interval: Any = None) -> Op:
    traits, native = traits | _RING, (*_WORDS, BOOL)
    more: Any = {"native": native, "vectors": U32, "ufunc": ufunc}
    return Op(name, same(ufunc.nin), "bui", ufunc, traits, interval, **more)


def _arithmetic(name: str, ufunc: np.ufunc, traits: Trait, interval: Any) -> Op:
    traits |= _RING | Trait.CAN_OVERFLOW | Trait.NARROWABLE
    native = (I32, F32) if ufunc is np.negative else (*_WORDS, F32)
    more: Any = {"native": native, "vectors": F32, "ufunc": ufunc}
    return Op(name, same(ufunc.nin), "uif", ufunc, traits, interval, **more)


def _bit_count(name: str, evaluate: Callable[..., Any], doc: str) -> Op:
    traits = Trait.IGNORES_SIGN | Trait.CHEAP
    return Op(name, same(1), "ui", evaluate, traits, iv.bit_count, native=(U32,), doc=doc)


def _atomic(name: str, signature: Signature, kinds: str, traits: Trait, doc: str) -> Op:
    """If `name` is an op too, the atomic combines with it."""
    combined = next((op for op in (*_OPERATORS, *_GENERAL) if op.name == name), None)
    more: Any = {"evaluate": combined.evaluate, "combines": name} if combined else {}
    more |= {"traits": traits | Trait.ATOMIC, "effects": Effect.READS | Effect.WRITES}
    return Op(f"atomic_{name}", signature, kinds, doc=doc, **more)


def _subgroup(name: str, signature: Signature, kinds: str, doc: str, **more: Any) -> Op:
    # WRITES keeps it from being moved to where other lanes are active.
    effects = Effect.COOPERATES | (Effect.WRITES if signature.operands else Effect.NONE)
    traits = more.pop("traits", Trait.NONE) | Trait.SUBGROUP
    return Op(f"subgroup_{name}", signature, kinds, traits=traits, effects=effects, doc=doc, **more)


def _machine(name: str, signature: Signature, kinds: str, evaluate: Any, **more: Any) -> Op:
    return Op(
        name, signature, kinds, evaluate, more.pop("traits", Trait.NONE) | Trait.MACHINE, **more
    )


def _flag(test: Callable[[Lanes, Lanes], Any]) -> Callable[[Lanes, Lanes], Any]:
    return lambda a, b: test(nx.unsigned(a), nx.unsigned(b)).astype(a.dtype)


def _unchanged(x: Lanes, *_: Lanes) -> Lanes:
    return x


_WORDS: tuple[Scalar, ...] = (U32, I32)
_RING = Trait.IGNORES_SIGN | Trait.MODULAR | Trait.CHEAP
_MOVE = Trait.FREE | Trait.CHEAP
_EXTREME = Trait.ASSOCIATIVE | Trait.CLOSED | Trait.NARROWABLE | Trait.CHEAP | Trait.HAS_RAW
_SHIFT = Trait.ZERO_IS_IDENTITY | Trait.NARROWABLE | Trait.CHEAP
_ROTATION = Trait.ZERO_IS_IDENTITY | Trait.IGNORES_SIGN
_BARRIER = Effect.SYNCHRONISES | Effect.COOPERATES | Effect.WRITES

# fmt: off
_OPERATORS = [
    _arithmetic("add", np.add, Trait.ASSOCIATIVE | Trait.ZERO_IS_IDENTITY, iv.add),
    _arithmetic("sub", np.subtract, Trait.ZERO_IS_IDENTITY, iv.subtract),
    _arithmetic("mul", np.multiply, Trait.ASSOCIATIVE, iv.multiply),
    _arithmetic("neg", np.negative, Trait.NONE, iv.negate),
    Op("div", same(2), "f", np.divide, Trait.HAS_RAW, ufunc=np.divide, size=70),
    Op("floordiv", same(2), "uif", np.floor_divide, Trait.CAN_OVERFLOW | Trait.NARROWABLE,
       iv.floor_divide, ufunc=np.floor_divide, size=250),
    Op("mod", same(2), "uif", np.remainder, Trait.NARROWABLE, iv.modulo, ufunc=np.remainder,
       size=150),
    _bitwise("and", np.bitwise_and, Trait.ASSOCIATIVE | Trait.CLOSED, iv.bitwise_and),
    _bitwise("or", np.bitwise_or, Trait.ASSOCIATIVE | Trait.CLOSED | Trait.ZERO_IS_IDENTITY,
             iv.bitwise_or),
    _bitwise("xor", np.bitwise_xor, Trait.ASSOCIATIVE | Trait.CLOSED | Trait.ZERO_IS_IDENTITY,
             iv.bitwise_or),
    _bitwise("not", np.invert, Trait.NONE),
    Op("shl", sig.SHIFT, "ui", nx.shift(np.left_shift), _SHIFT | _RING | Trait.CAN_OVERFLOW,
       iv.shift_left, ufunc=np.left_shift),
    Op("shr", sig.SHIFT, "ui", nx.shift(np.right_shift), _SHIFT | Trait.CLOSED, iv.shift_right,
       ufunc=np.right_shift),
    _comparison("eq", np.equal, opposite="ne"),
    _comparison("ne", np.not_equal, opposite="eq"),
    _comparison("lt", np.less, opposite="ge"),
    _comparison("le", np.less_equal, opposite="gt"),
    _comparison("gt", np.greater, opposite="le"),
    _comparison("ge", np.greater_equal, opposite="lt"),
    Op("select", sig.SELECT, "buif", np.where, Trait.MODULAR | Trait.CHEAP, iv.either),
    Op("cast", sig.CAST, "buif", nx.convert, _MOVE, iv.same),
    Op("bitcast", sig.BITCAST, "uif", lambda x, to: x.view(to.dtype), _MOVE),
    Op("carry", same(2), "ui", _flag(lambda a, b: a + b < a), Trait.IGNORES_SIGN),
    Op("borrow", same(2), "ui", _flag(np.less), Trait.IGNORES_SIGN),
]

_GENERAL = [
    Op("abs", same(1), "uif", np.abs, Trait.CAN_OVERFLOW | Trait.NARROWABLE | Trait.CHEAP,
       iv.absolute, native=(I32, F32), ufunc=np.absolute,
       doc="Magnitude. The most negative integer stays as it is."),
    Op("min", same(2), "uif", np.minimum, _EXTREME, iv.minimum, native=_WORDS, ufunc=np.minimum,
       doc="The least of two or more values; NaN if any is."),
    Op("max", same(2), "uif", np.maximum, _EXTREME, iv.maximum, native=_WORDS, ufunc=np.maximum,
       doc="The greatest of two or more values; NaN if any is."),
    Op("sign", same(1), "uif", np.sign, Trait.CLOSED, ufunc=np.sign,
       doc="-1, 0 or 1; NaN for NaN."),
    Op("cdiv", same(2), "ui", nx.ceiling_divide, Trait.CAN_OVERFLOW, iv.ceiling_divide,
       size=30, doc="Division rounded up; 0 for a zero divisor."),
    Op("pow", same(2), "uif", nx.power,
       Trait.IGNORES_SIGN | Trait.CAN_OVERFLOW | Trait.APPROXIMATE | Trait.HAS_RAW,
       ufunc=np.power, size=250, doc="`a ** b`."),
]

_INTEGER = [
    _bit_count("popcount", nx.popcount, "How many bits are set."),
    _bit_count("clz", nx.leading_zeros, "Leading zero bits; the width for 0."),
    _bit_count("ctz", nx.trailing_zeros, "Trailing zero bits; the width for 0."),
    Op("reverse_bits", same(1), "ui", nx.reverse_bits, Trait.IGNORES_SIGN, native=(U32,),
       doc="The bits in reverse order."),
    Op("rotl", sig.SHIFT, "ui", nx.rotate_left, _ROTATION,
       doc="`a` rotated left by `b` modulo its width."),
    Op("rotr", sig.SHIFT, "ui", lambda x, count: nx.rotate_left(x, -count), _ROTATION,
       doc="`a` rotated right by `b` modulo its width."),
    Op("trunc_div", same(2), "ui", nx.truncating_divide, Trait.CAN_OVERFLOW,
       size=30, doc="Division rounded toward zero; 0 for a zero divisor."),
    Op("trunc_rem", same(2), "ui", np.fmod, Trait.CLOSED,
       size=30, doc="The remainder of `trunc_div`, with the sign of `a`."),
    Op("mulhi", same(2), "ui", nx.multiply_high, size=12,
       doc="The high half of the full product."),
    Op("mulmod", same(3), "ui", nx.multiply_modulo, Trait.CLOSED,
       size=100, doc="`a * b % c` without overflow."),
]

_FLOAT = [
    Op("sqrt", same(1), "f", np.sqrt, Trait.HAS_RAW, ufunc=np.sqrt, size=60, doc="Square root."),
    Op("rsqrt", same(1), "f", nx.precisely(lambda x: 1 / np.sqrt(x)),
       Trait.APPROXIMATE | Trait.HAS_RAW, size=10, doc="`1 / sqrt(a)`."),
    _math("exp", np.exp, "e to the power `a`.", Trait.HAS_RAW),
    _math("exp2", np.exp2, "2 to the power `a`.", Trait.HAS_RAW),
    _math("expm1", np.expm1, "`exp(a) - 1`, accurate near 0."),
    _math("log", np.log, "Natural logarithm.", Trait.HAS_RAW),
    _math("log2", np.log2, "Base-2 logarithm.", Trait.HAS_RAW),
    _math("log10", np.log10, "Base-10 logarithm."),
    _math("log1p", np.log1p, "`log(1 + a)`, accurate near 0."),
    _math("sin", np.sin, "Sine, of radians.", Trait.HAS_RAW),
    _math("cos", np.cos, "Cosine, of radians.", Trait.HAS_RAW),
    _math("tan", np.tan, "Tangent, of radians.", Trait.HAS_RAW),
    _math("asin", np.arcsin, "Inverse sine.", Trait.HAS_RAW),
    _math("acos", np.arccos, "Inverse cosine.", Trait.HAS_RAW),
    _math("atan", np.arctan, "Inverse tangent.", Trait.HAS_RAW),
    _math("atan2", np.arctan2, "The angle of the point (`b`, `a`).", Trait.HAS_RAW),
    _math("tanh", np.tanh, "Hyperbolic tangent.", Trait.HAS_RAW),
    _math("hypot", np.hypot, "`sqrt(a*a + b*b)` without overflow."),
    _rounding("floor", np.floor, "Rounded down, in the same type."),
    _rounding("ceil", np.ceil, "Rounded up, in the same type."),
    _rounding("trunc", np.trunc, "Rounded toward zero, in the same type."),
    _rounding("round", np.rint, "Rounded to nearest, ties to even, in the same type."),
    Op("fma", same(3), "f", nx.fused_multiply_add, Trait.HAS_RAW, doc="`a * b + c`, rounded once."),
    Op("copysign", same(2), "f", np.copysign, Trait.CLOSED, ufunc=np.copysign,
       doc="The magnitude of `a` with the sign of `b`."),
    Op("isnan", test(1), "f", np.isnan, Trait.CHEAP, ufunc=np.isnan, doc="Whether it is NaN."),
    Op("isinf", test(1), "f", np.isinf, Trait.CHEAP, ufunc=np.isinf, doc="Whether it is infinite."),
    Op("isfinite", test(1), "f", np.isfinite, ufunc=np.isfinite,
       doc="Whether it is neither infinite nor NaN."),
]

_ATOMIC = [
    _atomic("add", sig.atomic(1), "uif", Trait.BY_WORDS | Trait.UNORDERED,
            "Adds, and returns the old value."),
    _atomic("sub", sig.atomic(1), "uif", Trait.BY_WORDS | Trait.UNORDERED,
            "Subtracts, and returns the old value."),
    _atomic("min", sig.atomic(1), "uif", Trait.NONE,
            "Keeps the lesser, and returns the old value."),
    _atomic("max", sig.atomic(1), "uif", Trait.NONE,
            "Keeps the greater, and returns the old value."),
    _atomic("and", sig.atomic(1), "ui", Trait.BY_WORDS, "Applies `&`, and returns the old value."),
    _atomic("or", sig.atomic(1), "ui", Trait.BY_WORDS, "Applies `|`, and returns the old value."),
    _atomic("xor", sig.atomic(1), "ui", Trait.BY_WORDS, "Applies `^`, and returns the old value."),
    _atomic("exchange", sig.atomic(1), "uif", Trait.NONE, "Stores, and returns the old value."),
    _atomic("cas", sig.atomic(2), "uif", Trait.NONE,
            "Stores `b` if the element has the bits of `a`, and returns the old value."),
    _atomic("load", sig.ATOMIC_LOAD, "uif", Trait.NONE, "Reads the element."),
    _atomic("store", sig.ATOMIC_STORE, "uif", Trait.NONE, "Writes the element."),
]

_SUBGROUP = [
    _subgroup("size", sig.POSITION, "", "How many lanes a subgroup has."),
    _subgroup("lane", sig.POSITION, "", "This lane's position in its subgroup."),
    _subgroup("sum", same(1), "uif", "The sum over the active lanes.",
              evaluate=np.add, traits=Trait.UNORDERED, native=(*_WORDS, F32)),
    _subgroup("min", same(1), "uif", "The least over the active lanes.",
              evaluate=np.minimum, traits=Trait.CLOSED, native=_WORDS),
    _subgroup("max", same(1), "uif", "The greatest over the active lanes.",
              evaluate=np.maximum, traits=Trait.CLOSED, native=_WORDS),
    _subgroup("scan", same(1), "uif", "The sum over the active lanes up to this one.",
              evaluate=np.add, traits=Trait.UNORDERED, native=(*_WORDS, F32)),
    _subgroup("broadcast", sig.SHIFT, "buif", "`a` of lane `b`, the same lane for all."),
    _subgroup("shuffle", sig.SHIFT, "buif", "`a` of lane `b`.",
              traits=Trait.CLOSED, native=(*_WORDS, F32)),
    _subgroup("ballot", sig.BALLOT, "b", "A `vec4[u32]` with one bit for each true lane.",
              native=(BOOL,)),
    _subgroup("any", same(1), "b", "Whether any active lane is true.",
              evaluate=np.logical_or, native=(BOOL,)),
    _subgroup("all", same(1), "b", "Whether every active lane is true.",
              evaluate=np.logical_and, native=(BOOL,)),
]

# Each is defined only for the operands that its comment states.
_MACHINE = [
    _machine("low", sig.HALF, "ui", lambda x: x.astype(np.uint32), traits=_MOVE),
    _machine("high", sig.HALF, "ui", lambda x: (x >> 32).astype(np.uint32), traits=_MOVE),
    _machine("join", sig.JOIN, "u", lambda low, high: high.astype(np.uint64) << 32 | low,
             traits=_MOVE),
    # The count is below the width, or else the result goes unused.
    _machine("raw_shl", sig.RAW_SHIFT, "ui", nx.unguarded_shift(np.left_shift),
             traits=Trait.ZERO_IS_IDENTITY | Trait.CHEAP),
    _machine("raw_shr", sig.RAW_SHIFT, "ui", nx.unguarded_shift(np.right_shift),
             traits=Trait.ZERO_IS_IDENTITY | Trait.CHEAP),
    # The divisor is not zero.
    _machine("raw_floordiv", same(2), "u", np.floor_divide),
    _machine("raw_mod", same(2), "u", np.remainder),
    # The value is in range. To a float, it may be rounded either way.
    _machine("raw_cast", sig.CAST, "uif", nx.convert, traits=Trait.CHEAP),
    # Between a narrow type and its widened one, for a value that both hold exactly.
    _machine("recast", sig.CAST, "uif", nx.convert, traits=Trait.FREE),
    # Through the device's own f16, for a finite value in its range.
    _machine("raw_round_f16", same(1), "f", lambda x: x.astype(np.float16).astype(np.float32)),
    # The first operand, which is known to lie from 0 to below the second.
    _machine("within", same(2), "i", _unchanged),
    # The same value, hidden from the driver's algebra.
    _machine("opaque", same(1), "f", _unchanged, vectors=F32),
    # The same value, which the driver cannot tell is equal to any other, even to an opaque one.
    _machine("distinct", same(1), "f", _unchanged, vectors=F32),
    # `+ - *` as an `fma` with a run-time constant, which some drivers cannot fuse or regroup.
    _machine("guarded_add", same(2), "f", np.add, vectors=F32),
    _machine("guarded_sub", same(2), "f", np.subtract, vectors=F32),
    _machine("guarded_mul", same(2), "f", np.multiply, vectors=F32),
    # The device's own float functions have WGSL's accuracy, and promise nothing for NaN or inf.
    *(
        _machine(f"raw_{op.name}", op.signature, "f", op.evaluate,
                 vectors=F32 if op.name == "fma" else None)
        for op in (*_OPERATORS, *_GENERAL, *_FLOAT) if op.has(Trait.HAS_RAW)
    ),
]

_STRUCTURE = [
    Op("const", sig.CONSTANT),
    Op("arg", sig.ARGUMENT),
    Op("param", sig.PARAMETER),
    Op("construct", sig.CONSTRUCT, traits=_MOVE),
    Op("extract", sig.EXTRACT, traits=_MOVE),
    Op("call", sig.CALL),
    Op("get", sig.GET, traits=_MOVE, effects=Effect.VARIABLE),
    Op("set", sig.SET, traits=Trait.FREE, effects=Effect.VARIABLE),
    Op("if", sig.IF),
    Op("for", sig.FOR, effects=Effect.LOOPS),
    Op("loop", sig.LOOP, effects=Effect.LOOPS),
    Op("break", sig.JUMP, effects=Effect.JUMPS),
    Op("continue", sig.JUMP, effects=Effect.JUMPS),
    Op("return", sig.RETURN, effects=Effect.JUMPS),
    Op("load", sig.LOAD, effects=Effect.READS),
    Op("store", sig.STORE, effects=Effect.WRITES),
    # Whether the indices are good. If not, it reports them as the access would have.
    Op("in_bounds", sig.IN_BOUNDS, traits=Trait.LOWERED),
    # The index counts chunks of that size in the flattened array.
    Op("load_chunk", sig.LOAD_CHUNK, traits=Trait.CHUNK, effects=Effect.READS),
    Op("store_chunk", sig.STORE_CHUNK, traits=Trait.CHUNK, effects=Effect.WRITES),
    Op("load_part", sig.LOAD_PART, traits=Trait.PART, effects=Effect.READS),
    Op("store_part", sig.STORE_PART, traits=Trait.PART, effects=Effect.WRITES),
    Op("clear", sig.CLEAR, effects=Effect.WRITES),
    # Like `atomic_cas`, but it may fail for no reason, and gives (old value, whether it stored).
    Op("weak_cas", sig.WEAK_CAS, "ui", traits=Trait.LOWERED, effects=Effect.READS | Effect.WRITES),
    Op("barrier", sig.BARRIER, effects=_BARRIER),
    Op("uniform", sig.UNIFORM, effects=_BARRIER),
    Op("lane", sig.POSITION, effects=Effect.COOPERATES),
    Op("fault", sig.FAULT, effects=Effect.FAULTS),
    Op("report", sig.REPORT, traits=Trait.LOWERED, effects=Effect.FAULTS),
    Op("print", sig.PRINT, effects=Effect.WRITES),
    # Gives an argument its value, in the code that the host runs before the loops.
    Op("bind", sig.BIND, effects=Effect.WRITES),
]
# fmt: on

# The built-ins, under the manual's headings.
GROUPS = {
    "General": _GENERAL,
    "Integer": _INTEGER,
    "Float": _FLOAT,
    "Atomic": _ATOMIC,
    "Subgroup": _SUBGROUP,
}
OPS = {op.name: op for ops in (_OPERATORS, *GROUPS.values(), _MACHINE, _STRUCTURE) for op in ops}


def with_trait(trait: Trait) -> frozenset[str]:
    """The names of the ops that have it, for code that asks about many instructions."""
    return frozenset(name for name, op in OPS.items() if op.has(trait))


COMPARISONS = frozenset(name for name, op in OPS.items() if op.opposite)
MACHINE_OPS = with_trait(Trait.MACHINE)
# By the ufunc's name, such as "arcsin" for `asin`.
BUILT_IN_OF_UFUNC = {op.ufunc.__name__: op.name for op in OPS.values() if op.ufunc and op.doc}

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
