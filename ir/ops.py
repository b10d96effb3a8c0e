"""The op table. An op's row holds all that the compiler knows about it.

The frontend, the verifier, the folder, the interpreter, the passes, `lanewise.ops` and the manual's
tables read it. An op in one of the `GROUPS` is a built-in of the language under its own name.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Flag, IntFlag, auto
from typing import Any

import numpy as np

from lanewise.ir import complex_numerics, integers
from lanewise.ir import intervals as iv
from lanewise.ir import numerics as nx
from lanewise.ir import partials as pd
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
    BY_LAST_PLACE = auto()
    """It counts in its type's last place, so a wider type cannot compute it."""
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
    """An atomic that 32-bit ones can stand in for on 64-bit integers, if its result goes unused."""
    SUBGROUP = auto()
    GROUP = auto()
    """It is a barrier that combines or passes values across the whole group."""
    UNORDERED = auto()
    """It adds values from many lanes in no set order, so a float result may vary."""
    CHUNK = auto()
    """It loads or stores several neighbouring elements at once."""
    PART = auto()
    """It loads or stores one component of an element that is a vector."""
    LOWERED = auto()
    """Only a pass makes it."""
    GUIDES_DERIVATIVES = auto()
    """It stays whole only for derivatives to see, so the first pass removes it."""


@dataclass(frozen=True, slots=True)
class Op:
    """One row of the table."""

    name: str
    signature: Signature
    kinds: str = "buifc"
    """The kinds of scalar that it works on, as numpy spells them."""
    evaluate: Callable[..., Any] | None = None
    """What it computes, on numpy arrays. For an op across lanes, how two values combine."""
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
    """For the manual, which calls its operands `a`, `b` and `c`."""
    partials: pd.Rule | None = None
    """The derivative of a float result by each operand. See `partials.py`."""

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


def _math(name: str, ufunc: np.ufunc, doc: str, rule: pd.Rule, traits: Trait = Trait.NONE) -> Op:
    evaluate, traits = nx.precisely(ufunc), traits | Trait.APPROXIMATE
    kinds = "fc" if "F->F" in ufunc.types else "f"
    more: Any = {"ufunc": ufunc, "size": 100, "doc": doc, "partials": rule}
    return Op(name, same(ufunc.nin), kinds, evaluate, traits, **more)


def _special(name: str, doc: str, rule: pd.Rule) -> Op:
    more: Any = {"size": 250, "doc": doc, "partials": rule}
    return Op(name, same(1), "f", nx.from_c(name), Trait.APPROXIMATE, **more)


def _rounding(name: str, ufunc: np.ufunc, doc: str) -> Op:
    traits = Trait.ROUNDS_TO_WHOLE | Trait.CLOSED | Trait.HAS_RAW
    more: Any = {"ufunc": ufunc, "doc": doc, "partials": pd.flat}
    return Op(name, same(1), "fc" if ufunc is np.rint else "f", ufunc, traits, **more)


def _comparison(name: str, ufunc: np.ufunc, symbol: str, opposite: str) -> Op:
    traits, kinds, native = Trait.CHEAP | Trait.HAS_RAW, "uif", _WORDS
    if name in ("eq", "ne"):
        traits, kinds, native = traits | Trait.IGNORES_SIGN, "buifc", (*_WORDS, BOOL)
    more: Any = {"native": native, "opposite": opposite, "ufunc": ufunc, "doc": f"`a {symbol} b`."}
    return Op(name, test(2), kinds, ufunc, traits, **more)


def _bitwise(name: str, ufunc: np.ufunc, doc: str, traits: Trait, interval: Any = None) -> Op:
    traits, native = traits | _RING, (*_WORDS, BOOL)
    more: Any = {"native": native, "vectors": U32, "ufunc": ufunc, "doc": doc}
    return Op(name, same(ufunc.nin), "bui", ufunc, traits, interval, **more)


def _arithmetic(
    name: str, ufunc: np.ufunc, doc: str, traits: Trait, interval: Any, rule: pd.Rule
) -> Op:
    traits |= _RING | Trait.CAN_OVERFLOW | Trait.NARROWABLE
    native = (I32, F32) if ufunc is np.negative else (*_WORDS, F32)
    more: Any = {"native": native, "vectors": F32, "ufunc": ufunc, "doc": doc, "partials": rule}
    return Op(name, same(ufunc.nin), "uifc", ufunc, traits, interval, **more)


def _bit_count(name: str, evaluate: Callable[..., Any], doc: str) -> Op:
    traits = Trait.IGNORES_SIGN | Trait.CHEAP
    return Op(name, same(1), "ui", evaluate, traits, iv.bit_count, native=(U32,), doc=doc)


def _modular(name: str, doc: str, signature: Signature | None = None) -> Op:
    return Op(name, signature or same(3), "ui", nx.on_python_integers(name), size=100, doc=doc)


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


def _group(name: str, signature: Signature, kinds: str, combine: Any, doc: str) -> Op:
    more: Any = {"effects": _BARRIER, "size": 60, "doc": doc}
    return Op(f"group_{name}", signature, kinds, combine, Trait.GROUP, **more)


def _machine(
    name: str, signature: Signature, kinds: str, evaluate: Any, doc: str, **more: Any
) -> Op:
    traits = more.pop("traits", Trait.NONE) | Trait.MACHINE
    return Op(name, signature, kinds, evaluate, traits, doc=doc, **more)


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
    _arithmetic("add", np.add, "`a + b`.", Trait.ASSOCIATIVE | Trait.ZERO_IS_IDENTITY, iv.add,
                lambda y, a, b: (1, 1)),
    _arithmetic("sub", np.subtract, "`a - b`.", Trait.ZERO_IS_IDENTITY, iv.subtract,
                lambda y, a, b: (1, -1)),
    _arithmetic("mul", np.multiply, "`a * b`.", Trait.ASSOCIATIVE, iv.multiply,
                lambda y, a, b: (b, a)),
    _arithmetic("neg", np.negative, "`-a`.", Trait.NONE, iv.negate, lambda y, a: -1),
    Op("div", same(2), "fc", np.divide, Trait.HAS_RAW, ufunc=np.divide, size=70, doc="`a / b`.",
       partials=lambda y, a, b: (1 / b, -y * (1 / b))),
    Op("floordiv", same(2), "uif", np.floor_divide, Trait.CAN_OVERFLOW | Trait.NARROWABLE,
       iv.floor_divide, ufunc=np.floor_divide, size=250, partials=pd.flat,
       doc="`a // b`; for integers, 0 if `b` is."),
    Op("mod", same(2), "uif", np.remainder, Trait.NARROWABLE, iv.modulo, ufunc=np.remainder,
       size=150, doc="`a % b`, with the sign of `b`; for integers, 0 if `b` is.",
       partials=lambda y, a, b: (1, -a.floordiv(b))),
    _bitwise("and", np.bitwise_and, "`a & b`.", Trait.ASSOCIATIVE | Trait.CLOSED, iv.bitwise_and),
    _bitwise("or", np.bitwise_or, "The bits that either has.",
             Trait.ASSOCIATIVE | Trait.CLOSED | Trait.ZERO_IS_IDENTITY, iv.bitwise_or),
    _bitwise("xor", np.bitwise_xor, "`a ^ b`.",
             Trait.ASSOCIATIVE | Trait.CLOSED | Trait.ZERO_IS_IDENTITY, iv.bitwise_or),
    _bitwise("not", np.invert, "`~a`.", Trait.NONE),
    Op("shl", sig.SHIFT, "ui", nx.shift(np.left_shift), _SHIFT | _RING | Trait.CAN_OVERFLOW,
       iv.shift_left, ufunc=np.left_shift,
       doc="`a << b`. A negative or too large count shifts every bit out."),
    Op("shr", sig.SHIFT, "ui", nx.shift(np.right_shift), _SHIFT | Trait.CLOSED, iv.shift_right,
       ufunc=np.right_shift, doc="`a >> b`, likewise. A signed `a` keeps its sign."),
    _comparison("eq", np.equal, "==", opposite="ne"),
    _comparison("ne", np.not_equal, "!=", opposite="eq"),
    _comparison("lt", np.less, "<", opposite="ge"),
    _comparison("le", np.less_equal, "<=", opposite="gt"),
    _comparison("gt", np.greater, ">", opposite="le"),
    _comparison("ge", np.greater_equal, ">=", opposite="lt"),
    Op("select", sig.SELECT, "buifc", np.where, Trait.MODULAR | Trait.CHEAP, iv.either,
       doc="`b if a else c`."),
    Op("cast", sig.CAST, "buifc", nx.convert, _MOVE, iv.same,
       doc="`a` as the result's type, as the language's casts give it."),
    Op("bitcast", sig.BITCAST, "uif", lambda x, to: x.view(to.dtype), _MOVE,
       doc="The bits of `a`, as another type of the same width."),
    Op("carry", same(2), "ui", _flag(lambda a, b: a + b < a), Trait.IGNORES_SIGN,
       doc="1 if `a + b` carries out of the top bit, or else 0."),
    Op("borrow", same(2), "ui", _flag(np.less), Trait.IGNORES_SIGN,
       doc="1 if `a - b` borrows into the top bit, or else 0."),
]

_GENERAL = [
    Op("abs", same(1), "uif", np.abs, Trait.CAN_OVERFLOW | Trait.NARROWABLE | Trait.CHEAP,
       iv.absolute, native=(I32, F32), ufunc=np.absolute, partials=lambda y, a: a.sign(),
       doc="Magnitude. The most negative integer stays as it is."),
    Op("min", same(2), "uif", np.minimum, _EXTREME, iv.minimum, native=_WORDS, ufunc=np.minimum,
       partials=pd.extreme, doc="The least of two or more values; NaN if any is."),
    Op("max", same(2), "uif", np.maximum, _EXTREME, iv.maximum, native=_WORDS, ufunc=np.maximum,
       partials=pd.extreme, doc="The greatest of two or more values; NaN if any is."),
    Op("sign", same(1), "uifc", np.sign, Trait.CLOSED, ufunc=np.sign, partials=pd.flat,
       doc="-1, 0 or 1; NaN for NaN."),
    Op("cdiv", same(2), "ui", nx.ceiling_divide, Trait.CAN_OVERFLOW, iv.ceiling_divide,
       size=30, doc="Division rounded up; 0 for a zero divisor."),
    Op("pow", same(2), "uifc", nx.power,
       Trait.IGNORES_SIGN | Trait.CAN_OVERFLOW | Trait.APPROXIMATE | Trait.HAS_RAW,
       ufunc=np.power, size=250, partials=pd.power, doc="`a ** b`."),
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
    _modular("addmod", "`(a + b) % c` without overflow."),
    _modular("submod", "`(a - b) % c` without overflow."),
    _modular("powmod", "`a**b % c` without overflow, as is `pow(a, b, c)`."),
    _modular("montmul", "`a * b / 2**width` modulo `c`, an odd constant.", sig.MONTGOMERY),
]

_FLOAT = [
    Op("sqrt", same(1), "fc", np.sqrt, Trait.HAS_RAW, ufunc=np.sqrt, size=60, doc="Square root.",
       partials=lambda y, a: 0.5 / y),
    Op("rsqrt", same(1), "fc", nx.precisely(lambda x: 1 / np.sqrt(x)),
       Trait.APPROXIMATE | Trait.HAS_RAW, size=10, doc="`1 / sqrt(a)`.",
       partials=lambda y, a: -0.5 * y * (y * y)),
    _math("exp", np.exp, "e to the power `a`.", lambda y, a: y, Trait.HAS_RAW),
    _math("exp2", np.exp2, "2 to the power `a`.", lambda y, a: y * pd.LN2, Trait.HAS_RAW),
    _math("expm1", np.expm1, "`exp(a) - 1`, accurate near 0.", lambda y, a: a.exp()),
    _math("log", np.log, "Natural logarithm.", lambda y, a: 1 / a, Trait.HAS_RAW),
    _math("log2", np.log2, "Base-2 logarithm.", lambda y, a: 1 / pd.LN2 / a, Trait.HAS_RAW),
    _math("log10", np.log10, "Base-10 logarithm.", lambda y, a: 1 / pd.LN10 / a),
    _math("log1p", np.log1p, "`log(1 + a)`, accurate near 0.", lambda y, a: 1 / (1 + a)),
    _math("sin", np.sin, "Sine, of radians.", lambda y, a: a.cos(), Trait.HAS_RAW),
    _math("cos", np.cos, "Cosine, of radians.", lambda y, a: -a.sin(), Trait.HAS_RAW),
    _math("tan", np.tan, "Tangent, of radians.", lambda y, a: 1 + y * y, Trait.HAS_RAW),
    _math("asin", np.arcsin, "Inverse sine.",
          lambda y, a: ((1 - a) * (1 + a)).rsqrt(), Trait.HAS_RAW),
    _math("acos", np.arccos, "Inverse cosine.",
          lambda y, a: -((1 - a) * (1 + a)).rsqrt(), Trait.HAS_RAW),
    _math("atan", np.arctan, "Inverse tangent.", lambda y, a: 1 / (1 + a * a), Trait.HAS_RAW),
    _math("atan2", np.arctan2, "The angle of the point (`b`, `a`).", pd.atan2, Trait.HAS_RAW),
    _math("tanh", np.tanh, "Hyperbolic tangent.", pd.tanh, Trait.HAS_RAW),
    _math("sinh", np.sinh, "Hyperbolic sine.", lambda y, a: a.cosh()),
    _math("cosh", np.cosh, "Hyperbolic cosine.", lambda y, a: a.sinh()),
    _math("asinh", np.arcsinh, "Inverse hyperbolic sine.", pd.asinh),
    _math("acosh", np.arccosh, "Inverse hyperbolic cosine.",
          lambda y, a: (a - 1).rsqrt() * (a + 1).rsqrt()),
    _math("atanh", np.arctanh, "Inverse hyperbolic tangent.", lambda y, a: 1 / ((1 - a) * (1 + a))),
    replace(_math("cbrt", np.cbrt, "Cube root, with the sign of `a`.",
                  lambda y, a: 1 / (3 * y * y)), evaluate=nx.precisely(nx.cube_root)),
    _special("erf", "The error function.", lambda y, a: pd.ERF_SLOPE * (-a * a).exp()),
    _special("erfc", "`1 - erf(a)`, accurate for large `a`.",
             lambda y, a: -pd.ERF_SLOPE * (-a * a).exp()),
    _special("lgamma", "The logarithm of the gamma function's magnitude; `inf` at its poles.",
             pd.digamma),
    _math("hypot", np.hypot, "`sqrt(a*a + b*b)` without overflow.", pd.hypot),
    _rounding("floor", np.floor, "Rounded down, in the same type."),
    _rounding("ceil", np.ceil, "Rounded up, in the same type."),
    _rounding("trunc", np.trunc, "Rounded toward zero, in the same type."),
    _rounding("round", np.rint,
              "Rounded to nearest, ties to even, in the same type. As a built-in it also takes "
              "`digits`, like `np.round`."),
    Op("fma", same(3), "f", nx.fused_multiply_add, Trait.HAS_RAW, doc="`a * b + c`, rounded once.",
       partials=lambda y, a, b, c: (b, a, 1)),
    Op("copysign", same(2), "f", np.copysign, Trait.CLOSED, ufunc=np.copysign, partials=pd.copysign,
       doc="The magnitude of `a` with the sign of `b`."),
    Op("ldexp", sig.SCALE, "f", nx.scale, ufunc=np.ldexp, size=30,
       doc="`a * 2**b` for an integer `b`, rounded once."),
    Op("nextafter", same(2), "f", nx.next_after, Trait.BY_LAST_PLACE, ufunc=np.nextafter, size=15,
       doc="The neighbour of `a` in its type, in the direction of `b`.",
       partials=lambda y, a, b: (1, 0)),
    Op("signbit", test(1), "f", np.signbit, Trait.CHEAP, ufunc=np.signbit,
       doc="Whether its sign is minus, as that of -0.0 is."),
    Op("isnan", test(1), "fc", np.isnan, Trait.CHEAP, ufunc=np.isnan, doc="Whether it is NaN."),
    Op("isinf", test(1), "fc", np.isinf, Trait.CHEAP, ufunc=np.isinf,
       doc="Whether it is infinite."),
    Op("isfinite", test(1), "fc", np.isfinite, ufunc=np.isfinite,
       doc="Whether it is neither infinite nor NaN."),
]

_DERIVATIVE = [
    Op("stop_gradient", same(1), "fc", _unchanged, Trait.GUIDES_DERIVATIVES, partials=pd.flat,
       doc="`a`, as a constant to any derivative."),
    Op("mul_or_zero", same(2), "fc", nx.multiply_or_zero, Trait.GUIDES_DERIVATIVES,
       partials=lambda y, a, b: (b, a), doc="`a * b`, but 0 if `a` is, whatever `b` is."),
    Op("or_differentiated", same(1), "b", _unchanged, Trait.GUIDES_DERIVATIVES,
       doc="`a`; but a derivative of this code takes it to be true."),
    Op("with_gradient", same(3), "fc", _unchanged, Trait.GUIDES_DERIVATIVES,
       partials=lambda y, a, b, c: (1, c, 0),
       doc="`a`, whose derivative gains `c` times that of `b`."),
]

_ATOMIC = [
    _atomic("add", sig.atomic(1), "uifc", Trait.BY_WORDS | Trait.UNORDERED,
            "Adds, and returns the old value."),
    _atomic("sub", sig.atomic(1), "uifc", Trait.BY_WORDS | Trait.UNORDERED,
            "Subtracts, and returns the old value."),
    _atomic("min", sig.atomic(1), "uif", Trait.BY_WORDS,
            "Keeps the lesser, and returns the old value."),
    _atomic("max", sig.atomic(1), "uif", Trait.BY_WORDS,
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

_GROUP = [
    _group("sum", same(1), "uif", np.add, "The sum over the group."),
    _group("min", same(1), "uif", np.minimum, "The least in the group; NaN if any is."),
    _group("max", same(1), "uif", np.maximum, "The greatest in the group; NaN if any is."),
    _group("scan", same(1), "uif", np.add, "The sum over the lanes up to this one, and with it."),
    _group("any", same(1), "b", np.logical_or, "Whether any lane of the group is true."),
    _group("all", same(1), "b", np.logical_and, "Whether every lane of the group is true."),
    _group("broadcast", sig.RAW_SHIFT, "buif", None, "`a` of lane `b`, the same lane for all."),
]

_SUBGROUP = [
    _subgroup("size", sig.POSITION, "", "How many lanes a subgroup has."),
    _subgroup("lane", sig.POSITION, "", "This lane's position in its subgroup."),
    _subgroup("sum", same(1), "uifc", "The sum over the active lanes.",
              evaluate=np.add, traits=Trait.UNORDERED, native=(*_WORDS, F32)),
    _subgroup("min", same(1), "uif", "The least over the active lanes.",
              evaluate=np.minimum, traits=Trait.CLOSED, native=_WORDS),
    _subgroup("max", same(1), "uif", "The greatest over the active lanes.",
              evaluate=np.maximum, traits=Trait.CLOSED, native=_WORDS),
    _subgroup("scan", same(1), "uifc", "The sum over the active lanes up to this one.",
              evaluate=np.add, traits=Trait.UNORDERED, native=(*_WORDS, F32)),
    _subgroup("broadcast", sig.SHIFT, "buifc", "`a` of lane `b`, the same lane for all."),
    _subgroup("shuffle", sig.SHIFT, "buifc", "`a` of lane `b`.",
              traits=Trait.CLOSED, native=(*_WORDS, F32)),
    _subgroup("ballot", sig.BALLOT, "b", "A `vec4[u32]` with one bit for each true lane.",
              native=(BOOL,)),
    _subgroup("any", same(1), "b", "Whether any active lane is true.",
              evaluate=np.logical_or, native=(BOOL,)),
    _subgroup("all", same(1), "b", "Whether every active lane is true.",
              evaluate=np.logical_and, native=(BOOL,)),
]

# Each is defined only for the operands that its `doc` states.
_MACHINE = [
    _machine("low", sig.HALF, "ui", lambda x: x.astype(np.uint32), "The low word.", traits=_MOVE),
    _machine("high", sig.HALF, "ui", lambda x: (x >> 32).astype(np.uint32), "The high word.",
             traits=_MOVE),
    _machine("join", sig.JOIN, "u", lambda low, high: high.astype(np.uint64) << 32 | low,
             "The number whose low word is `a`, and whose high word is `b`.", traits=_MOVE),
    *(
        _machine(f"raw_{name}", sig.RAW_SHIFT, "ui", nx.unguarded_shift(ufunc),
                 f"`{name}` by less than the width, or else with the result unused.",
                 traits=Trait.ZERO_IS_IDENTITY | Trait.CHEAP)
        for name, ufunc in (("shl", np.left_shift), ("shr", np.right_shift))
    ),
    _machine("raw_floordiv", same(2), "u", np.floor_divide, "`a // b`, where `b` is not zero."),
    _machine("raw_mod", same(2), "u", np.remainder, "`a % b`, where `b` is not zero."),
    _machine("raw_cast", sig.CAST, "uif", nx.convert,
             "`cast` of a value in range. To a float, it may round either way.",
             traits=Trait.CHEAP),
    _machine("recast", sig.CAST, "uif", nx.convert,
             "`cast` between a narrow type and its widened one, of a value that both hold.",
             traits=Trait.FREE),
    _machine("raw_round_f16", same(1), "f", lambda x: x.astype(np.float16).astype(np.float32),
             "`a` through the device's own f16, if it is finite and in range."),
    _machine("loose_fma", same(3), "f", nx.fused_multiply_add,
             "`a * b + c` as an estimate, which the driver may split and regroup."),
    _machine("within", same(2), "i", _unchanged, "`a`, which is known to lie from 0 to below `b`."),
    _machine("opaque", same(1), "f", _unchanged, "`a`, hidden from the driver's algebra.",
             vectors=F32),
    _machine("distinct", same(1), "f", _unchanged,
             "`a`, which the driver cannot tell is equal to any other value, even an opaque one.",
             vectors=F32),
    *(
        _machine(f"guarded_{name}", same(2), "f", ufunc,
                 f"`{name}` as an `fma` with a run-time constant, so it is not fused or regrouped.",
                 vectors=F32)
        for name, ufunc in (("add", np.add), ("sub", np.subtract), ("mul", np.multiply))
    ),
    # These have WGSL's accuracy, and promise nothing for NaN or inf.
    *(
        _machine(f"raw_{op.name}", op.signature, "f", op.evaluate, "The device's own function.",
                 vectors=F32 if op.name == "fma" else None)
        for op in (*_OPERATORS, *_GENERAL, *_FLOAT) if op.has(Trait.HAS_RAW)
    ),
]

_LEAVES = [
    Op("const", sig.CONSTANT, doc="A constant, whose attribute is its value."),
    Op("arg", sig.ARGUMENT, doc="A kernel's argument."),
    Op("param", sig.PARAMETER, doc="A function's parameter, or a loop's index."),
]

_STRUCTURE = [
    Op("construct", sig.CONSTRUCT, traits=_MOVE, doc="A vector or a tuple of the operands."),
    Op("extract", sig.EXTRACT, traits=_MOVE, doc="One item."),
    Op("call", sig.CALL, doc="What the function returns."),
    Op("get", sig.GET, traits=_MOVE, effects=Effect.VARIABLE, doc="Reads a variable."),
    Op("set", sig.SET, traits=Trait.FREE, effects=Effect.VARIABLE, doc="Writes a variable."),
    Op("if", sig.IF, doc="Runs its first block, or else its second."),
    Op("for", sig.FOR, effects=Effect.LOOPS,
       doc="Runs its block over Python's `range`. A step of 0 makes no trips."),
    Op("loop", sig.LOOP, effects=Effect.LOOPS, doc="Runs its block until a jump leaves it."),
    Op("break", sig.JUMP, effects=Effect.JUMPS, doc="Leaves the innermost `for` or `loop`."),
    Op("continue", sig.JUMP, effects=Effect.JUMPS, doc="Starts its next trip."),
    Op("return", sig.RETURN, effects=Effect.JUMPS,
       doc="Leaves the function, or ends one index of a parallel loop."),
    Op("load", sig.LOAD, effects=Effect.READS, doc="Reads an element."),
    Op("store", sig.STORE, effects=Effect.WRITES, doc="Writes an element."),
    Op("in_bounds", sig.IN_BOUNDS,
       doc="Whether the indices are good. If not, it reports them as an access would."),
    Op("load_chunk", sig.LOAD_CHUNK, traits=Trait.CHUNK, effects=Effect.READS,
       doc="Reads neighbouring elements. The index counts such chunks in the flattened array."),
    Op("store_chunk", sig.STORE_CHUNK, traits=Trait.CHUNK, effects=Effect.WRITES,
       doc="Writes them."),
    Op("load_part", sig.LOAD_PART, traits=Trait.PART, effects=Effect.READS,
       doc="Reads one component of an element that is a vector."),
    Op("store_part", sig.STORE_PART, traits=Trait.PART, effects=Effect.WRITES, doc="Writes one."),
    Op("clear", sig.CLEAR, effects=Effect.WRITES, doc="Zeroes a `local` array."),
    Op("weak_cas", sig.WEAK_CAS, "ui", traits=Trait.LOWERED, effects=Effect.READS | Effect.WRITES,
       doc="An `atomic_cas` that may fail for no reason. It also gives whether it stored."),
    Op("barrier", sig.BARRIER, effects=_BARRIER, doc="Waits for the group, and orders its memory."),
    Op("uniform", sig.UNIFORM, effects=_BARRIER, doc="A barrier that reads one shared element."),
    Op("lane", sig.POSITION, effects=Effect.COOPERATES,
       doc="This lane's position in its group, counted row by row."),
    Op("fault", sig.FAULT, effects=Effect.FAULTS,
       doc="Makes the call raise a `KernelError`. The lane carries on."),
    Op("report", sig.REPORT, traits=Trait.LOWERED, effects=Effect.FAULTS,
       doc="A fault as numbers: its `site`, its axis, and the two words of its index."),
    Op("print", sig.PRINT, effects=Effect.WRITES, doc="Prints a line on the host."),
    Op("bind", sig.BIND, effects=Effect.WRITES,
       doc="Gives an argument its value, in the `host` block."),
    Op("launch", sig.LAUNCH, effects=Effect.WRITES,
       doc="Runs the parallel loops that have this `label`, from the `host` block."),
]
# fmt: on

# The built-ins, under the manual's headings.
GROUPS = {
    "General": _GENERAL,
    "Integer": _INTEGER,
    "Float": _FLOAT,
    "Atomic": _ATOMIC,
    "Group": _GROUP,
    "Subgroup": _SUBGROUP,
}
BUILT_INS = {op.name: op for ops in GROUPS.values() for op in ops}
OPS = {op.name: op for op in (*_OPERATORS, *BUILT_INS.values(), *_MACHINE, *_LEAVES, *_STRUCTURE)}
OPS |= {op.name: op for op in _DERIVATIVE}


def with_trait(trait: Trait) -> frozenset[str]:
    """The names of the ops that have it, for code that asks about many instructions."""
    return frozenset(name for name, op in OPS.items() if op.has(trait))


COMPARISONS = frozenset(name for name, op in OPS.items() if op.opposite)
MACHINE_OPS = with_trait(Trait.MACHINE)
# By the ufunc's name, such as "arcsin" for `asin`.
BUILT_IN_OF_UFUNC = {op.ufunc.__name__: op.name for op in BUILT_INS.values() if op.ufunc}

# Built-ins that give the results of two ops.
PAIRS = {
    "divmod": ("floordiv", "mod"),
    "mul_wide": ("mul", "mulhi"),
    "add_carry": ("add", "carry"),
    "sub_borrow": ("sub", "borrow"),
}


def is_arithmetic(op: Op) -> bool:
    return op.evaluate is not None and not op.effects


def _is_half(x: Lanes) -> bool:
    return x.itemsize == 2 and x.dtype.kind not in "ui"


def apply(op: Op, operands: Sequence[Lanes], result: Scalar) -> Lanes:
    """Evaluates an arithmetic op across lanes. The caller silences numpy's warnings."""
    assert op.evaluate is not None
    value: Any
    if result.is_wide or any(x.dtype.hasobject for x in operands):
        value = integers.apply(op.name, operands, result)
    elif op.form is Form.CONVERT:
        value = op.evaluate(operands[0], result)
    elif operands[0].dtype.kind == "c":
        value = complex_numerics.EVALUATE.get(op.name, op.evaluate)(*operands)
    elif _is_half(operands[0]) and not op.has(Trait.BY_LAST_PLACE):
        value = op.evaluate(*(x.astype(np.float32) for x in operands)).astype(result.dtype)
    else:
        value = op.evaluate(*operands)
    return np.asarray(value)
