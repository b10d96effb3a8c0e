"""The arithmetic in which the op table writes each op's partial derivatives.

A rule takes the op's result `y` and then its operands, and gives a partial derivative for each
operand: a `Term`, or a number. The rule of a complex op is its complex derivative.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from lanewise.ir.nodes import Inst, constant

if TYPE_CHECKING:
    from lanewise.ir.builder import Builder

Rule: TypeAlias = Callable[..., Any]

LN2, LN10, ERF_SLOPE = math.log(2), math.log(10), 2 / math.sqrt(math.pi)


def _operator(name: str, reflected: bool = False) -> Callable[["Term", Any], "Term"]:
    if reflected:
        return lambda self, other: self.like(other).apply(name, self)
    return lambda self, other: self.apply(name, other)


class Term:
    """A value with Python's operators. Any other op is a method, as in `a.cos()` or `a.lt(0)`."""

    def __init__(self, b: "Builder", inst: Inst) -> None:
        self.b, self.inst = b, inst

    def like(self, value: "Term | complex") -> "Term":
        """A number as a constant of this one's type."""
        return value if isinstance(value, Term) else Term(self.b, constant(self.inst.type, value))

    def apply(self, op: str, *others: "Term | complex") -> "Term":
        return Term(self.b, self.b.op(op, self.inst, *(self.like(x).inst for x in others)))

    def __getattr__(self, op: str) -> Callable[..., "Term"]:
        return lambda *others: self.apply(op, *others)

    def where(self, test: "Term", otherwise: "Term | complex") -> "Term":
        """Itself where `test` holds."""
        return Term(self.b, self.b.select(test.inst, self.inst, self.like(otherwise).inst))

    def __neg__(self) -> "Term":
        return self.apply("neg")

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __and__, __or__ = _operator("and"), _operator("or")


def flat(_: Term, *operands: Term) -> tuple[int, ...]:
    """For an op that is constant between its jumps."""
    return (0,) * len(operands)


def extreme(y: Term, a: Term, b: Term) -> tuple[Term, Term]:
    """The operand that `min` or `max` chose. Equal ones get half each."""
    share = a.like(0.5).where(a.eq(b), a.like(1).where(y.eq(a) | a.isnan(), 0))
    return share, 1 - share


def power(y: Term, a: Term, b: Term) -> tuple[Term | int, Term]:
    by_exponent = y * a.where(a.ne(0), 1).log()
    known = b.inst.attr if b.inst.is_constant else None
    if known in (0, 1, 2):
        return (a + a if known == 2 else int(known == 1)), by_exponent
    # 0**0 is constant in its base, though the general formula has 0 * inf.
    base = a if known is not None else a.where(a.ne(0) | b.ne(0), 1)
    return b * base.pow(b - 1), by_exponent


def hypot(y: Term, a: Term, b: Term) -> tuple[Term, Term]:
    length = y.where(y.ne(0), 1)
    return a / length, b / length


def atan2(_: Term, a: Term, b: Term) -> tuple[Term, Term]:
    length = a.hypot(b)
    length = length.where(length.ne(0), 1)
    return b / length / length, -a / length / length


def tanh(y: Term, a: Term) -> Term:
    """`1 - y * y` would lose every digit once `y` rounds to 1."""
    if a.inst.scalar.kind == "c":
        return 1 - y * y
    small = (-2 * a.where(a.ge(0), -a)).exp()
    return 4 * small / ((1 + small) * (1 + small))


def asinh(_: Term, a: Term) -> Term:
    return (1 + a * a).rsqrt() if a.inst.scalar.kind == "c" else 1 / a.hypot(1)


def copysign(y: Term, a: Term, _: Term) -> tuple[Term, int]:
    return a.sign() * y.sign(), 0


def digamma(_: Term, a: Term) -> Term:
    """The derivative of `lgamma`: ten steps of the recurrence, and then Stirling's series."""
    is_direct = a.gt(0)
    z, total = a.where(is_direct, 1 - a), a.like(0)
    for _step in range(5):
        total, z = total - (2 * z + 1) / z / (z + 1), z + 2
    square, series = 1 / (z * z), a.like(0)
    for term in (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12):
        series = (series + term) * square
    total = total + z.log() - 0.5 / z - series
    return total.where(is_direct, total - math.pi / (math.pi * (a - a.round())).tan())
