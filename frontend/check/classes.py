"""Reads a `class`, which defines a struct."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from lanewise.base.errors import Code, error
from lanewise.base.source import Span
from lanewise.frontend.check import operator_methods
from lanewise.frontend.check.annotations import value_type
from lanewise.frontend.check.context import Context
from lanewise.frontend.check.expressions import evaluate
from lanewise.frontend.check.structs import DECORATORS, Definition, Method
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values import aggregates
from lanewise.frontend.values.conversions import convert
from lanewise.frontend.values.kinds import TypeRef, TypeVariable
from lanewise.ir.nodes import Inst
from lanewise.ir.types import Struct, Type, is_tuple, scalars_in

_DECORATORS = ("dataclass", "struct")


def methods_of(node: s.Class) -> Iterator[s.Def]:
    """Each as a function named `Class.method`, whose first parameter is the struct."""
    for method in (statement for statement in node.body if isinstance(statement, s.Def)):
        yield as_method(method, node.name.id, node.name.id)


def as_method(method: s.Def, owner: str, type_name: str) -> s.Def:
    parameters = list(method.parameters)
    decorator = _decorator_of(method)
    if parameters and parameters[0].annotation is None and decorator != "staticmethod":
        annotation = s.Name(parameters[0].start, parameters[0].end, type_name)
        parameters[0] = replace(parameters[0], annotation=annotation)
    name, decorators = replace(method.name, id=f"{owner}.{method.name.id}"), method.decorators
    return replace(
        method, name=name, parameters=parameters, decorators=[] if decorator else decorators
    )


def _decorator_of(method: s.Def) -> str:
    names = list(map(_last_name, method.decorators))
    return names[0] if len(names) == 1 and names[0] in DECORATORS else ""


def _last_name(node: s.Node) -> str:
    node = node.callee if isinstance(node, s.Call) else node
    return node.name.id if isinstance(node, s.Attribute) else getattr(node, "id", "")


def define(cx: Context, node: s.Class) -> TypeRef:
    name, cx.specialising = node.name.id, True
    for decorator in (x for x in node.decorators if _last_name(x) not in _DECORATORS):
        fix = "write `@dataclass`, `@struct` or nothing"
        cx.fail(Code.UNSUPPORTED, "a struct takes no such decorator", decorator, fix)
    for base in node.bases:
        cx.fail(Code.UNSUPPORTED, "a struct has no base class", base, "hold the other in a field")
    fields: dict[str, Type] = {}
    defaults: dict[str, Inst] = {}
    methods: dict[str, Method] = {}
    doc = None
    for statement in node.body:
        own = getattr(statement, "name", None) or getattr(statement, "target", None)
        if isinstance(own, s.Name) and (own.id in fields or own.id in methods):
            cx.fail(Code.REDEFINED, f"`{name}` has `{own.id}` twice", own, "rename one")
        match statement:
            case s.Def(name=s.Name(id=method)):
                _check_method_name(method, cx.span(statement.name))
                resolve = partial(cx.unit.value, f"{name}.{method}")
                methods[method] = Method(_decorator_of(statement), resolve)
            case s.Annotated(target=s.Name(id=field), annotation=annotation, value=default):
                fields[field] = value_type(cx, annotation)
                _check_field(field, fields[field], cx.span(annotation))
                if default is not None:
                    value = evaluate(cx, default)
                    defaults[field] = convert(cx.b, value, fields[field], f"`{field}`")
                    if not defaults[field].is_constant:
                        message = "a default must be known while compiling"
                        cx.fail(Code.NOT_CONSTANT, message, default, "use literals and constants")
            case s.ExpressionStatement(value=s.Constant(value=str(text))):
                doc = text if statement is node.body[0] else doc
            case _ if not (isinstance(statement, s.Jump) and statement.keyword == "pass"):
                fix = "write a field as `name: f32`, or `name: f32 = 1.0`"
                cx.fail(Code.MISPLACED, "a struct holds only fields and methods", statement, fix)
    if not fields:
        cx.fail(Code.ANNOTATION, f"`{name}` has no fields", node, "add one, such as `x: f32`")
    values = {field: default.attr for field, default in defaults.items()}
    type_ = Struct(tuple(fields.values()), name, tuple(fields), values, Definition(methods, doc))
    aggregates.check_size(cx.at(node), type_)
    return TypeRef(type_)


def _check_field(name: str, type_: Type, span: Span) -> None:
    if is_tuple(type_):
        fix = "use a vector, a fixed array or another struct"
        raise error(Code.ANNOTATION, f"the field `{name}` cannot be a tuple", span, fix)
    if any(isinstance(scalar, TypeVariable) for scalar in scalars_in(type_)):
        fix = "give it one type; an alias such as `Real = f32` is easy to change"
        raise error(Code.ANNOTATION, f"the field `{name}` cannot be generic", span, fix)


def _check_method_name(name: str, span: Span) -> None:
    if name.startswith("__") and name.endswith("__") and name not in operator_methods.NAMES:
        fix = "give the fields defaults, and write an ordinary method or function for the rest"
        if (plain := name.replace("__i", "__")) in operator_methods.NAMES:
            fix = f"write `{plain}`, which an augmented assignment calls"
        message = f"a struct has special methods only for operators, and not `{name}`"
        raise error(Code.UNSUPPORTED, message, span, fix)
