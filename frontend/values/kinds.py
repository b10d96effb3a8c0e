"""What an expression can stand for while it is being checked.

Weak values have no type yet. A `Literal` is an exact Python number. A `WeakOp` is an expression
of only literals and `int`s, whose instructions wait until it meets the width to compute it at.
A `WeakRead` is the value of a variable that only such values are assigned to.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from lanewise.base.source import Span
from lanewise.ir.nodes import Block, Buffer, Inst
from lanewise.ir.types import C64, F32, INT, Scalar, Tuple, Type, Vector, element_of

if TYPE_CHECKING:
    from lanewise.frontend.values.declarations import Declaration
    from lanewise.frontend.values.widths import Widths
    from lanewise.ir.builder import Builder


@dataclass(frozen=True, eq=False)
class TypeVariable(Scalar):
    """Stands for a scalar type, which each call picks from `choices`, or freely if none."""

    choices: tuple[Scalar, ...] = ()
    """Empty if any scalar will do."""

    def allows(self, type_: Scalar) -> bool:
        return not self.choices or type_ in self.choices


class Abandoned(Exception):
    """Stops checking a statement whose problem has been reported elsewhere."""


@dataclass(frozen=True, slots=True)
class Literal:
    """A number that is known exactly, and takes its type from where it is used."""

    value: Any
    """An int, a float or a complex."""
    span: Span
    name: str | None = None


@dataclass(frozen=True, slots=True)
class Sign:
    """Two bools that go with a u32 or u64 which may be a wrapped `int`."""

    is_int: Inst
    """Whether Python would have a plain integer here, which does not wrap below zero."""
    is_negative: Inst


@dataclass(frozen=True, slots=True)
class Typed:
    """A value of the IR, with its type in the language."""

    inst: Inst
    type: Type
    meets_f64: Callable[[Span], object] | None = field(default=None, compare=False)
    """Set if the value is from a variable that becomes an f32 later. Called if it meets an f64."""
    sign: Sign | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True, eq=False)
class WeakOp:
    """An op on values that have no width yet. It is emitted once its use gives it one."""

    op: str
    args: tuple["Value", ...]
    is_float: bool
    span: Span
    adapts: bool = False
    condition: Inst | None = None
    arms: tuple[Block, ...] = ()
    """For a choice between two values: the blocks in which each must be computed."""
    emit_wide: Callable[["Builder", Sequence[Inst]], Inst] | None = None
    """Emits the op at 64 bits, if an operand may be too large for an i64."""
    is_complex: bool = False
    emit: Callable[["Builder", Scalar], Inst] | None = None
    """Set if it is no op of the IR. Emits it, working in the complex type that it is given."""


@dataclass(frozen=True, slots=True, eq=False)
class WeakRead:
    """What a weak variable held when it was read, at whichever width that comes to be needed."""

    widths: "Widths"
    place: Hashable
    is_float: bool
    read: Callable[["Builder", Scalar], Inst]
    """Gives the value from whichever copy of the variable best suits the type that is asked for."""
    adapts: bool = False
    """Whether it takes the other operand's type like a literal, as in `s += x` after `s = 0`."""
    literal: Literal | None = None
    """The only value that the variable is ever given, if that is a literal."""
    is_complex: bool = False


@dataclass(frozen=True, slots=True)
class Pack:
    """A tuple, whose items are kept apart until it must be one value."""

    items: tuple["Value", ...]
    form: type[Vector | Tuple] = Tuple
    """It may be a vector, a matrix or a fixed array instead, whose components are all weak."""


@dataclass(frozen=True, slots=True)
class ArrayRef:
    """An array, or what `indices` select from it: a row, an element, or a part of an element."""

    name: str
    buffers: tuple[Buffer, ...]
    """One for each field of `element`. After `rank` axes, each has those of that field."""
    element: Type
    rank: int
    writable: bool
    indices: tuple[Inst, ...] = ()
    from_end: tuple[int, ...] = ()
    part: int | None = None
    """Set if it is only the `.real` or the `.imag` of the element."""
    meets_f64: Callable[[Span], object] | None = field(default=None, compare=False)
    """That of the values that are loaded from it."""

    @property
    def buffer(self) -> Buffer:
        return self.buffers[0]

    @property
    def shape(self) -> tuple[Inst, ...]:
        return self.buffer.shape[len(self.indices) : self.rank]


@dataclass(frozen=True, slots=True)
class TypeRef:
    """A type, where it is written as an expression."""

    type: Type


@dataclass(frozen=True, slots=True)
class FunctionRef:
    """One of the user's functions, or a kernel."""

    declaration: "Declaration"


@dataclass(frozen=True, slots=True)
class Builtin:
    """One of the language's own names."""

    name: str
    receiver: "Value | None" = None
    """Its first argument, if it was named as a method."""


@dataclass(frozen=True, slots=True)
class Text:
    """A string, which only `print` and `assert` take."""

    text: str


Static: TypeAlias = ArrayRef | TypeRef | FunctionRef | Builtin | Text
Value: TypeAlias = Literal | Typed | WeakOp | WeakRead | Pack | Static

NOTHING = Pack(())


def is_weak(value: Value) -> bool:
    if isinstance(value, Pack):
        return any(map(is_weak, value.items))
    if isinstance(value, Typed):
        return value.type is INT
    return isinstance(value, Literal | WeakOp | WeakRead)


def is_float(value: Value) -> bool:
    """Whether it is a float, real or complex."""
    if isinstance(value, Literal):
        return isinstance(value.value, float | complex)
    if isinstance(value, WeakOp | WeakRead):
        return value.is_float
    return isinstance(value, Typed) and isinstance(value.type, Scalar) and value.type.kind in "fc"


def is_complex(value: Value) -> bool:
    if isinstance(value, Literal):
        return isinstance(value.value, complex)
    if isinstance(value, WeakOp | WeakRead):
        return value.is_complex
    return isinstance(value, Typed) and isinstance(value.type, Scalar) and value.type.kind == "c"


def acts_as_literal(value: Value) -> bool:
    return isinstance(value, Literal) or (isinstance(value, WeakOp | WeakRead) and value.adapts)


def is_choice_of_literals(value: Value) -> bool:
    """Whether `value` is a literal, or a conditional whose arms are all literals."""
    if isinstance(value, WeakOp):
        return value.op == "select" and all(map(is_choice_of_literals, value.args))
    return isinstance(value, Literal)


def parts_of(*values: Value) -> Iterator[Value]:
    """The ops and operands that weak expressions are made of."""
    pending = list(values)
    while pending:
        value = pending.pop()
        yield value
        if isinstance(value, WeakOp):
            pending += value.args


def variables_in(*values: Value) -> list[WeakRead]:
    return [part for part in parts_of(*values) if isinstance(part, WeakRead)]


def may_fault(value: Value) -> bool:
    """Whether computing a weak value can raise a KernelError."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, WeakOp):
            if value.op in ("pow", "powmod"):
                return True
            pending += value.args
        elif isinstance(value, Pack):
            pending += value.items
    return False


def type_of(value: Value) -> Type | None:
    """The type that `value` has if nothing gives it another; None if it is not data."""
    if isinstance(value, Typed):
        return value.type
    if isinstance(value, Literal | WeakOp | WeakRead):
        return C64 if is_complex(value) else F32 if is_float(value) else INT
    if isinstance(value, Pack):
        items = tuple(filter(None, map(type_of, value.items)))
        if issubclass(value.form, Vector):
            return Vector(element_of(items[0]), len(items))
        return value.form(items) if len(items) == len(value.items) else None
    return None


def describe(value: Value) -> str:
    match value:
        case Literal(complex()):
            return "a complex literal"
        case Literal(number):
            return "a float literal" if isinstance(number, float) else "an integer literal"
        case ArrayRef():
            return f"the array `{value.name}`"
        case TypeRef(type_):
            return f"the type {type_}"
        case FunctionRef(declaration):
            return f"the function `{declaration.name}`"
        case Builtin(name):
            return f"the built-in `{name}`"
        case Text():
            return "a string"
    return str(type_of(value) or "a tuple")


def python_value(value: Value) -> Any:
    """A default or a constant, as a caller would write it."""
    if isinstance(value, Pack):
        return tuple(map(python_value, value.items))
    if isinstance(value, Typed):
        return value.inst.attr
    return value.value if isinstance(value, Literal) else value
