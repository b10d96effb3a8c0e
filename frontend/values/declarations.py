"""What a `def` says about itself, before its body is looked at."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from lanewise.base.errors import Code, error
from lanewise.base.source import Span
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values import literals
from lanewise.frontend.values.conversions import as_type, convert
from lanewise.frontend.values.kinds import (
    Builtin,
    FunctionRef,
    Literal,
    Typed,
    TypeVariable,
    Value,
    WeakOp,
    WeakRead,
    describe,
    is_weak,
    python_value,
)
from lanewise.ir import dims
from lanewise.ir.builder import Builder
from lanewise.ir.headings import Heading, Kind, Parameter, dimensions_of
from lanewise.ir.nodes import Function, Kernel
from lanewise.ir.types import F32, F64, I64, INT, VOID, Scalar, Type, map_scalars, scalars_in

if TYPE_CHECKING:
    from lanewise.frontend.check.unit import Unit

# The types of `Const[float]` and `Const[Callable]`, which exist only while compiling.
WEAK_FLOAT = Scalar("float", "f", 64)
CALLABLE = Scalar("Callable", "O", 0)


@dataclass(eq=False)
class Declaration:
    """A kernel's or a function's signature, and the tree of its body."""

    unit: "Unit"
    node: s.Def
    parameters: tuple[Parameter, ...]
    result: Type = VOID
    is_kernel: bool = False
    workgroup: s.Node | None = None
    recipe: tuple[object, ...] = ()
    """For a `def` in a Python file, the plain data from which it can be built again."""
    prebuilt: Kernel | Function | None = None
    """Its IR, if it was given as IR. Then `node` has only its name and its docstring."""
    overloads: tuple["Declaration", ...] = ()
    """The functions among which a call chooses, if it is made by `overload`."""

    @property
    def name(self) -> str:
        return self.node.name.id

    @property
    def identifier(self) -> str:
        """Its name, without the dot that a method's has."""
        owner, dot, method = self.name.rpartition(".")
        return f"{owner}_{method.strip('_')}".replace(".", "_") if dot else self.name

    @property
    def span(self) -> Span:
        return Span(self.unit.source, self.node.start, self.node.end)

    @cached_property
    def type_variables(self) -> list[TypeVariable]:
        found = (t for parameter in self.parameters for t in scalars_in(parameter.type))
        return [t for t in dict.fromkeys(found) if isinstance(t, TypeVariable)]

    def axes_sized_by(self, parameter: Parameter) -> list[tuple[str, int]]:
        """The arrays and axes whose whole size a `Const[int]` is, so that a call may omit it."""
        if parameter.kind is not Kind.CONST:
            return []
        axes = ((p.name, k, size) for p in self.parameters for k, size in enumerate(p.shape))
        return [(array, axis) for array, axis, size in axes if size == parameter.name]

    @cached_property
    def is_generic(self) -> bool:
        return bool(self.type_variables) or any(p.kind is Kind.CONST for p in self.parameters)

    @cached_property
    def dimensions(self) -> list[str]:
        return dimensions_of(self.parameters)

    @property
    def docstring(self) -> str | None:
        match self.node.body[0]:
            case s.ExpressionStatement(value=s.Constant(value=str(text))):
                return text
        return None

    def heading(self, types: dict[Scalar, Scalar], statics: dict[str, Value]) -> Heading:
        """The heading for one choice of the type variables and the `Const`s."""
        values = {name: python_value(value) for name, value in statics.items()}
        sizes = {name: int(value) for name, value in values.items() if isinstance(value, int)}
        parameters = tuple(
            replace(
                p,
                type=p.concrete(types),
                shape=tuple(dims.substitute(axis, sizes) for axis in p.shape),
                default=python_value(p.default),
            )
            for p in self.parameters
            if p.kind is not Kind.CONST
        )
        result = map_scalars(self.result, lambda scalar: types.get(scalar, scalar))
        return Heading(self.identifier, parameters, result, self.docstring)

    def __str__(self) -> str:
        result = "" if self.result == VOID else f" -> {self.result}"
        return f"{self.name}({', '.join(map(str, self.parameters))}){result}"


def constant_value(b: Builder, parameter: Parameter, value: Value) -> Value:
    """`value` as the argument of a `Const` parameter, in a form that compares by content."""
    type_, what = parameter.type, f"`{parameter.name}`"
    if type_ is CALLABLE:
        if isinstance(value, FunctionRef) or (isinstance(value, Builtin) and not value.receiver):
            return value
        message = f"{what} must be a function, not {describe(value)}"
        raise error(Code.CALL, message, b.span, "pass the name of a function or a built-in")
    if isinstance(value, WeakOp | WeakRead):
        is_wide = type_ is WEAK_FLOAT or (isinstance(type_, Scalar) and type_.bits == 64)
        width = (F64 if is_wide else F32) if value.is_float else I64 if is_wide else INT
        width = type_ if isinstance(type_, Scalar) and type_.is_wide and width is INT else width
        inst = as_type(b, value, width)
        value = Literal(inst.attr, b.span) if inst.is_constant else value
    if (
        isinstance(value, Typed)
        and value.inst.is_constant
        and (is_weak(value) or type_ is WEAK_FLOAT)
    ):
        value = Literal(value.inst.attr, b.span)
    if isinstance(value, Literal) and type_ is WEAK_FLOAT:
        return Literal(literals.fold("mul", [value.value, 1.0], b.span), parameter.span)
    if isinstance(value, Literal) and type_ is INT and isinstance(value.value, int):
        return Literal(value.value, parameter.span)
    if type_ is not WEAK_FLOAT:
        inst = convert(b, value, type_, what)
        if inst.is_constant:
            return Literal(inst.attr, parameter.span) if type_ is INT else Typed(inst, type_)
    message = f"{what} is a `Const`, so its value must be known while compiling"
    raise error(Code.NOT_CONSTANT, message, b.span, "pass a constant, or drop the `Const`")
