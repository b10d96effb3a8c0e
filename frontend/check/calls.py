"""Calls of the user's functions: matching arguments, and choosing the specialisation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

from lanewise.base.errors import Code, counted, suggestion
from lanewise.frontend.check.context import Context, TypeBindings
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values import places
from lanewise.frontend.values.aggregates import any_component
from lanewise.frontend.values.conversions import convert, wrap
from lanewise.frontend.values.declarations import Declaration, constant_value
from lanewise.frontend.values.kinds import (
    NOTHING,
    ArrayRef,
    Literal,
    Pack,
    TypeVariable,
    Value,
    acts_as_literal,
    describe,
    type_of,
)
from lanewise.ir.headings import Kind, Parameter
from lanewise.ir.nodes import Inst, Space, constant
from lanewise.ir.types import (
    C64,
    F32,
    I32,
    INT,
    VOID,
    Fixed,
    Scalar,
    Type,
    axes_of,
    fixed,
    holds,
    is_tuple,
    promote,
    stored,
)


@dataclass(frozen=True, slots=True)
class Given:
    """One argument of a call, as it was written and as it was evaluated."""

    keyword: s.Name | None
    node: s.Node
    value: Value
    change: Callable[[Value], None] | None = None
    """Assigns to it, if it is a variable, an element, or a part of one."""


def _rank(type_: Scalar) -> int:
    """Integers come first, then floats, and then complex numbers."""
    return "fc".find(type_.kind)


@dataclass(slots=True)
class Evidence:
    """What the arguments say about each type variable."""

    exact: TypeBindings
    strong: dict[Scalar, list[Scalar]]
    weak: dict[Scalar, list[Scalar]]

    def choose(self, variable: TypeVariable) -> Scalar | None:
        """The smallest allowed type that holds every argument."""
        if variable in self.exact:
            return self.exact[variable] if variable.allows(self.exact[variable]) else None
        strong, weak = self.strong.get(variable, []), self.weak.get(variable, [])
        if not strong and not weak:
            return None
        common: Scalar | None = max([I32, *weak], key=lambda t: (_rank(t), t.max))
        if strong:
            common = reduce(lambda a, b: a and promote(a, b), strong[1:], strong[0] or common)
        if common and C64 in weak and common.kind != "c":
            common = promote(common, C64)
        if common is None or variable.allows(common):
            return common
        fitting = [t for t in variable.choices if holds(t, common)] if strong else []
        if not strong:
            kinds = "c" if C64 in weak else "fc" if F32 in weak else "uifc"
            fitting = [t for t in variable.choices if t.kind in kinds]
            return min(fitting, key=lambda t: (_rank(t), t.bits < common.bits), default=None)
        return min(fitting, key=lambda t: (t.kind == "c", t.bits, t.kind == "f"), default=None)


def call(cx: Context, node: s.Node, declaration: Declaration, given: list[Given]) -> Value:
    name = declaration.name
    if declaration.is_kernel:
        fix = "move the shared code into a plain `def`, or call each kernel from Python"
        cx.fail(Code.CALL, f"`{name}` is a kernel, which only Python can call", node, fix)
    if cx.instance is None:
        fix = "write the value out, or compute it inside the kernel"
        cx.fail(Code.NOT_CONSTANT, "a constant cannot call a function", node, fix)
    matched = _match(cx, node, declaration, given)
    copies = {p: x for p, x in matched.items() if p.is_array and _is_fixed_array(x.value)}
    types = _infer(cx, node, declaration, matched)
    statics: dict[str, Value] = {}
    args = []
    for parameter, argument in matched.items():
        b, destination = cx.at(argument.node), f"`{parameter.name}` of `{name}`"
        type_ = parameter.concrete(types)
        if parameter.kind is Kind.SCALAR:
            args.append(convert(b, argument.value, type_, destination))
        elif parameter.kind is Kind.CONST:
            statics[parameter.name] = constant_value(b, parameter, argument.value)
        else:
            if parameter in copies:
                argument = replace(argument, value=_in_memory(cx, parameter, type_, argument))
            statics[parameter.name] = _array(cx, parameter, type_, argument, destination)
    instances = cx.instance.owner if cx.instance else cx.unit.instances
    instance = instances.get(declaration, types, statics, cx.workgroup, cx.instance)
    b = cx.at(node)
    result = b.call(instance.function, *args)
    for parameter, argument in copies.items():
        array = statics[parameter.name]
        if parameter.is_written and argument.change and isinstance(array, ArrayRef):
            argument.change(places.load(b, places.whole(array) or array))
    return NOTHING if instance.result == VOID else wrap(b, result, instance.result)


def _is_fixed_array(value: Value) -> bool:
    return isinstance(type_of(value), Fixed)


def _in_memory(cx: Context, parameter: Parameter, element: Type, given: Given) -> ArrayRef:
    """A copy of a fixed array, for a parameter that is a reference."""
    b, type_, sizes = cx.b, type_of(given.value), list[int]()
    while isinstance(type_, Fixed) and len(sizes) < len(parameter.shape):
        type_, sizes = type_.items[0], [*sizes, len(type_.items)]
    value = convert(b, given.value, fixed(element, *sizes), f"`{parameter.name}`")
    shape = [constant(I32, size) for size in sizes]
    array = places.new_array(parameter.name, element, shape, Space.PRIVATE, True, b.span)
    places.fill(b, places.whole(array) or array, value)
    return array


def _match(
    cx: Context, node: s.Node, declaration: Declaration, given: list[Given]
) -> dict[Parameter, Given]:
    by_name = {parameter.name: parameter for parameter in declaration.parameters}
    usage = f"call it as `{declaration.name}({', '.join(by_name)})`"
    if sum(argument.keyword is None for argument in given) > len(by_name):
        wanted = counted(len(by_name), "argument")
        cx.fail(Code.CALL, f"`{declaration.name}` takes {wanted}, not {len(given)}", node, usage)
    found: dict[str, Given] = {}
    for position, argument in enumerate(given):
        name = argument.keyword.id if argument.keyword else declaration.parameters[position].name
        where = argument.keyword or argument.node
        if name not in by_name:
            message = f"`{declaration.name}` has no parameter `{name}`"
            cx.fail(Code.CALL, message, where, suggestion(name, by_name) or usage)
        if name in found:
            cx.fail(Code.CALL, f"`{name}` is given twice", where, usage)
        found[name] = argument
    for name, parameter in by_name.items():
        if name not in found and (size := _known_size(declaration, parameter, found)):
            found[name] = Given(None, node, Literal(size.attr, cx.span(node)))
        if name not in found:
            if parameter.default is None:
                cx.fail(Code.CALL, f"`{declaration.name}` needs `{name}`", node, usage)
            found[name] = Given(None, node, parameter.default)
    return {parameter: found[name] for name, parameter in by_name.items()}


def _known_size(
    declaration: Declaration, parameter: Parameter, given: dict[str, Given]
) -> Inst | None:
    """The size of an axis that a `Const` stands for, if it is known while compiling."""
    for name, axis in declaration.axes_sized_by(parameter):
        array = given[name].value if name in given else None
        type_ = array and type_of(array)
        if isinstance(type_, Fixed) and axis < len(sizes := axes_of(type_)[1]):
            return constant(I32, sizes[axis])
        if (
            isinstance(array, ArrayRef)
            and axis < len(array.shape)
            and array.shape[axis].is_constant
        ):
            return array.shape[axis]
    return None


def _infer(
    cx: Context, node: s.Node, declaration: Declaration, matched: dict[Parameter, Given]
) -> TypeBindings:
    evidence = Evidence({}, {}, {})
    for parameter, argument in matched.items():
        _gather(evidence, parameter.type, argument.value)
    types: TypeBindings = {}
    for variable in declaration.type_variables:
        chosen = evidence.choose(variable)
        if chosen is None:
            arguments = ", ".join(describe(argument.value) for argument in matched.values())
            allowed = ", ".join(map(str, variable.choices)) or "any one scalar type"
            message = f"no `{variable}` of `{declaration.name}` fits the arguments ({arguments})"
            cx.fail(Code.CALL, message, node, f"cast them; `{variable}` may be {allowed}")
        types[variable] = chosen
    return types


def _gather(evidence: Evidence, pattern: Type, value: Value) -> None:
    if is_tuple(pattern):
        for item, part in zip(
            pattern.items, value.items if isinstance(value, Pack) else (), strict=False
        ):
            _gather(evidence, item, part)
        return
    pattern, value = axes_of(pattern)[0], any_component(value)
    actual = axes_of(value.element)[0] if isinstance(value, ArrayRef) else type_of(value)
    if not isinstance(pattern, TypeVariable) or not isinstance(actual, Scalar):
        return
    if isinstance(value, ArrayRef):
        evidence.exact.setdefault(pattern, I32 if actual is INT else actual)
    elif actual is INT or acts_as_literal(value):
        evidence.weak.setdefault(pattern, []).append(I32 if actual is INT else actual)
    else:
        evidence.strong.setdefault(pattern, []).append(actual)


def _array(cx: Context, parameter: Parameter, element: Type, given: Given, what: str) -> ArrayRef:
    array = given.value
    wanted = f"an array of {element} with {counted(len(parameter.shape), 'axis', 'axes')}"
    if not isinstance(array, ArrayRef) or array.indices:
        fix = "pass a whole array, and any row's index beside it"
        cx.fail(Code.CALL, f"{what} must be {wanted}", given.node, fix)
    if stored(array.element) != stored(element) or len(array.shape) != len(parameter.shape):
        actual = f"{array.element} with {counted(len(array.shape), 'axis', 'axes')}"
        fix = "arrays are passed by reference, so the types must match exactly"
        cx.fail(Code.CALL, f"{what} must be {wanted}, not of {actual}", given.node, fix)
    if parameter.is_written and not array.writable:
        message = f"{what} is written, but `{array.name}` is read-only here"
        cx.fail(Code.READ_ONLY, message, given.node, "declare it as `Out[...]` or `InOut[...]`")
    return replace(array, element=element, writable=parameter.is_written)
