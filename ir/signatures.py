"""The terms in which a row of the op table says what its op takes and gives.

A signature lists one *rule* for each operand, and one for the result. A rule is a type, a `Pattern`
that many types match, or a function that works those out from the instruction, as the rule for a
call's operands does from its callee.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from types import NoneType
from typing import TypeAlias

from lanewise.ir.nodes import Access, Argument, Function, Inst, Site, Space, Var, constant
from lanewise.ir.types import (
    BOOL,
    I32,
    U32,
    U64,
    VOID,
    Scalar,
    Tuple,
    Type,
    Vector,
    element_of,
)


@dataclass(frozen=True, slots=True)
class Pattern:
    """A set of types, and its name in messages."""

    text: str
    matches: Callable[[Type], bool]

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class Condition:
    """Something else that must hold of an instruction, and what to say if it does not."""

    otherwise: str
    holds: Callable[[Inst], bool]


Expected: TypeAlias = Type | Pattern
# A function is given the instruction and the function that it stands in. It gives a list for a
# number of operands that varies.
Rule: TypeAlias = Expected | Callable[[Inst, Function], Expected | list[Expected]]


class Form(Enum):
    """The families of signature that the frontend and the passes treat alike."""

    SAME = auto()
    """Its operands have one type, from which the result's follows."""
    TEST = auto()
    """Its operands have one type, and it gives a bool."""
    SHIFT = auto()
    """Its second operand is an integer of any type."""
    CONVERT = auto()
    """The instruction chooses the result's type."""
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class Signature:
    """What an instruction's operands, result, attribute and regions must be."""

    operands: tuple[Rule, ...] = ()
    result: Rule = VOID
    form: Form = Form.OTHER
    attribute: type | tuple[type, ...] = NoneType
    regions: int = 0
    conditions: tuple[Condition, ...] = ()

    @property
    def needs_operands(self) -> bool:
        """Whether the first operand is fixed, so that the later rules may look at it."""
        return bool(self.operands) and not callable(self.operands[0])

    def expected_operands(self, inst: Inst, function: Function) -> list[Expected]:
        return [each for rule in self.operands for each in _expand(rule, inst, function)]

    def expected_result(self, inst: Inst, function: Function) -> Expected:
        (result,) = _expand(self.result, inst, function)
        return result


def _expand(rule: Rule, inst: Inst, function: Function) -> list[Expected]:
    found = rule(inst, function) if callable(rule) else rule
    return found if isinstance(found, list) else [found]


def _one_of(*types: Type) -> Pattern:
    return Pattern(" or ".join(map(str, types)), types.__contains__)


def _integer(bits: int | None = None) -> Pattern:
    return Pattern(
        f"{'an' if bits == 8 else 'a'} {bits}-bit integer" if bits else "an integer",
        lambda t: isinstance(t, Scalar) and t.is_integer and bits in (None, t.bits),
    )


ANY = Pattern("any type", lambda _: True)
INTEGER = _integer()
SCALAR = Pattern("a scalar", lambda t: isinstance(t, Scalar))
_NUMBER = Pattern("a number", lambda t: isinstance(t, Scalar) and t.kind not in "bc")
_AGGREGATE = Pattern("a vector or tuple", lambda t: not isinstance(t, Scalar) or bool(t.parts))
_NOT_TUPLE = Pattern("a scalar or vector", lambda t: not isinstance(t, Tuple))
# The first operand of an op on numbers. The row's `kinds` and `vectors` narrow it down.
T = Pattern("T", _NOT_TUPLE.matches)


def first(inst: Inst, _: Function) -> Type:
    return inst.args[0].type


def own(inst: Inst, _: Function) -> Type:
    return inst.type


# The rules of the operands that have one type between them.
TIED = (T, first, own)


def _of_attribute(inst: Inst, _: Function) -> Type:
    found: Type = inst.attr.type
    return found


def same(arity: int) -> Signature:
    return Signature((T, *[first] * (arity - 1)), first, Form.SAME)


def test(arity: int) -> Signature:
    return Signature(same(arity).operands, BOOL, Form.TEST)


SHIFT = Signature((T, INTEGER), first, Form.SHIFT)
RAW_SHIFT = Signature((T, U32), first, Form.SHIFT)
SCALE = Signature((T, I32), first, Form.SHIFT)
CAST = Signature((T,), SCALAR, Form.CONVERT)
_SAME_WIDTH = Condition("changes the width", lambda i: i.args[0].scalar.bits == i.scalar.bits)
_NOT_WIDE = Condition(
    "does not work on wide integers", lambda i: not (i.args[0].scalar.is_wide or i.scalar.is_wide)
)
BITCAST = Signature((T,), _NUMBER, Form.CONVERT, conditions=(_SAME_WIDTH, _NOT_WIDE))
_ODD_CONSTANT = Condition(
    "needs an odd constant as its modulus", lambda i: i.args[2].is_constant and i.args[2].attr % 2
)
MONTGOMERY = Signature(same(3).operands, first, Form.SAME, conditions=(_ODD_CONSTANT,))
HALF = Signature((_integer(64),), U32, Form.SAME)
JOIN = Signature((U32, U32), U64, Form.SAME)
BALLOT = Signature((BOOL,), Vector(U32, 4), Form.CONVERT)
SELECT = Signature((BOOL, own, own), _NOT_TUPLE)
POSITION = Signature((), I32)


# Memory


def indices(inst: Inst, _: Function) -> list[Expected]:
    return [INTEGER] * int(inst.attr.buffer.rank)


def _element(inst: Inst, _: Function) -> Type:
    found: Type = inst.attr.buffer.element
    return found


def _element_if_used(inst: Inst, _: Function) -> Pattern:
    return _one_of(inst.attr.buffer.element, VOID)


def _element_and_flag(inst: Inst, _: Function) -> Type:
    return Tuple((inst.attr.buffer.element, BOOL))


def _chunk(inst: Inst, _: Function) -> Pattern:
    element = inst.attr.buffer.element
    return Pattern(
        f"a tuple of {element}", lambda t: isinstance(t, Tuple) and {*t.items} == {element}
    )


def _component(inst: Inst, _: Function) -> Type:
    return element_of(inst.attr.buffer.element)


def _has_atomic_elements(inst: Inst) -> bool:
    buffer = inst.attr.buffer
    is_wide = isinstance(buffer.element, Scalar) and buffer.element.bits >= 32
    return is_wide and not buffer.element.is_wide and buffer.space in (Space.STORAGE, Space.SHARED)


def _in(space: Space) -> Condition:
    return Condition(f"needs a {space} array", lambda i: i.attr.buffer.space is space)


_AXES_EXIST = Condition(
    "checks an axis that its array lacks",
    lambda i: all(0 <= k < len(i.attr.buffer.shape) for k in i.attr.checked + i.attr.from_end),
)
_WRITABLE = Condition("writes a read-only array", lambda i: i.attr.buffer.writable)
_ATOMIC = Condition("needs 32- or 64-bit elements that lanes share", _has_atomic_elements)
_OF_VECTORS = Condition(
    "needs an array of vectors", lambda i: isinstance(i.attr.buffer.element, Vector)
)


def _access(operands: tuple[Rule, ...], result: Rule, *conditions: Condition) -> Signature:
    return Signature(operands, result, attribute=Access, conditions=(_AXES_EXIST, *conditions))


def atomic(values: int) -> Signature:
    """An update, which takes that many values after its indices."""
    return _access((indices, *[_element] * values), _element_if_used, _ATOMIC, _WRITABLE)


ATOMIC_LOAD = _access((indices,), _element_if_used, _ATOMIC)
ATOMIC_STORE = _access((indices, _element), VOID, _ATOMIC, _WRITABLE)
WEAK_CAS = _access((indices, _element, _element), _element_and_flag, _ATOMIC, _WRITABLE)
LOAD = _access((indices,), _element)
STORE = _access((indices, _element), VOID, _WRITABLE)
UNIFORM = _access((indices,), _element, _in(Space.SHARED))
IN_BOUNDS = _access((indices,), BOOL)
CLEAR = _access((), VOID, _in(Space.PRIVATE))
LOAD_CHUNK = _access((U32,), _chunk)
STORE_CHUNK = _access((U32, _chunk), VOID, _WRITABLE)
LOAD_PART = _access((U32, U32), _component, _OF_VECTORS)
STORE_PART = _access((U32, U32, _component), VOID, _OF_VECTORS, _WRITABLE)


# Structure


def _items(inst: Inst, _: Function) -> list[Expected]:
    return list(inst.type.items)


def _item(inst: Inst, _: Function) -> Expected:
    whole = inst.args[0].type
    if not 0 <= inst.attr < len(whole.items):
        return Pattern(f"item {inst.attr}, which {whole} lacks", lambda _: False)
    found: Type = whole.items[inst.attr]
    return found


def _parameters(inst: Inst, _: Function) -> list[Expected]:
    return [param.type for param in inst.attr.params]


def _result_of_callee(inst: Inst, _: Function) -> Type:
    found: Type = inst.attr.result
    return found


def _returned(_: Inst, function: Function) -> list[Expected]:
    return [] if function.result == VOID else [function.result]


def _step(inst: Inst, _: Function) -> Pattern:
    """It has the width of the bounds, and either signedness."""
    return _integer(getattr(inst.attr.type, "bits", None))


def _printed(inst: Inst, _: Function) -> list[Expected]:
    return [type_ if isinstance(type_, Scalar) else SCALAR for type_ in inst.attr.types]


def _fits_its_type(inst: Inst) -> bool:
    try:
        return repr(constant(inst.type, inst.attr).attr) == repr(inst.attr)
    except (TypeError, ValueError, OverflowError):
        return False


_FITS = Condition("holds a value that is not of its type", _fits_its_type)
_COUNTS = Condition(
    "needs an integer parameter as its index",
    lambda i: i.attr.op == "param" and INTEGER.matches(i.attr.type),
)
_FILLS_ITS_GAPS = Condition(
    "needs text around each value", lambda i: len(i.attr.pieces) == len(i.attr.types) + 1
)

CONSTANT = Signature((), ANY, attribute=(bool, int, float, complex, tuple), conditions=(_FITS,))
ARGUMENT = Signature((), _NOT_TUPLE, attribute=Argument)
# The attribute names the built-in input, if it is one of an entry point.
PARAMETER = Signature((), ANY, attribute=(NoneType, str))
CONSTRUCT = Signature((_items,), _AGGREGATE)
EXTRACT = Signature((_AGGREGATE,), _item, attribute=int)
CALL = Signature((_parameters,), _result_of_callee, attribute=Function)
GET = Signature((), _of_attribute, attribute=Var)
SET = Signature((_of_attribute,), attribute=Var)
BIND = Signature((_of_attribute,), attribute=Argument)
LAUNCH = Signature(attribute=int)
IF = Signature((BOOL,), regions=2)
FOR = Signature(
    (_of_attribute, _of_attribute, _step), attribute=Inst, regions=1, conditions=(_COUNTS,)
)
LOOP = Signature(regions=1)
JUMP = Signature()
RETURN = Signature((_returned,))
# The attribute says whether it orders storage as well as shared memory.
BARRIER = Signature(attribute=bool)
FAULT = Signature(attribute=Site)
REPORT = Signature((U32,) * 4)
PRINT = Signature((_printed,), attribute=Site, conditions=(_FILLS_ITS_GAPS,))
