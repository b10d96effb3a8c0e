"""Assignment statements."""

from lanewise.base.errors import Code, counted
from lanewise.frontend.check import arrays, builtins
from lanewise.frontend.check.annotations import builtin_named, value_type
from lanewise.frontend.check.changes import change, check_assignable
from lanewise.frontend.check.context import Context
from lanewise.frontend.check.expressions import evaluate, operate, select
from lanewise.frontend.check.lost_stores import root_of
from lanewise.frontend.check.selection import Selection
from lanewise.frontend.check.structs import methods_of
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values import places
from lanewise.frontend.values.conversions import items_of
from lanewise.frontend.values.kinds import (
    NOTHING,
    ArrayRef,
    Pack,
    Value,
    describe,
    type_of,
)
from lanewise.ir.types import Fixed, Matrix, Struct, Tuple, Type


def assignment(cx: Context, node: s.Assignment) -> None:
    first = node.targets[0]
    kind = builtin_named(cx, node.value.callee) if isinstance(node.value, s.Call) else None
    if kind in builtins.ALLOCATORS and isinstance(node.value, s.Call) and isinstance(first, s.Name):
        args = [] if node.value.keywords else [evaluate(cx, arg) for arg in node.value.args]
        cx.at(node.value)
        value: Value = arrays.allocate(cx, kind or "", first.id, args)
    else:
        with cx.scope.updating(first):
            value = evaluate(cx, node.value)
    for target in node.targets:
        assign(cx, target, value, node)


def annotated(cx: Context, node: s.Annotated) -> None:
    if not isinstance(node.target, s.Name):
        cx.fail(Code.ANNOTATION, "only a variable can be annotated", node.target, "remove the type")
    type_ = value_type(cx, node.annotation)
    check_assignable(cx, node.target)
    value = None if node.value is None else evaluate(cx, node.value)
    cx.scope.declare(cx.at(node), node.target.id, type_, node)
    if value is not None:
        assign(cx, node.target, value, node)


def augmented(cx: Context, node: s.Augmented) -> None:
    if isinstance(node.target, s.Name):
        check_assignable(cx, node.target)
    with cx.scope.updating(node.target):
        place = select(cx, node.target)
        old = place.get(cx)
        old = places.load(cx.at(node.target), old) if isinstance(old, ArrayRef) else old
        operand = evaluate(cx, node.value)
    new = operate(cx, node, old, operand)
    if isinstance(node.target, s.Subscript | s.Attribute):
        _change(cx, node.target, place, new, node)
    else:
        assign(cx, node.target, new, node)


def assign(cx: Context, target: s.Node, value: Value, statement: s.Node) -> None:
    if isinstance(target, s.Name):
        _assign_name(cx, target, value, statement)
    elif isinstance(target, s.Display):
        if isinstance(value, ArrayRef) and (row := places.whole(value)):
            value = places.load(cx.b, row)
        items = items_of(cx.b, value)
        if items is None or len(items) != len(target.items):
            message = f"cannot unpack {describe(value)} into {counted(len(target.items), 'target')}"
            cx.fail(Code.CONVERSION, message, target, "give one target for each item")
        for part, item in zip(target.items, items, strict=True):
            assign(cx, part, item, statement)
    elif isinstance(target, s.Subscript | s.Attribute):
        _change(cx, target, select(cx, target), value, statement)
    else:
        fix = "assign to a variable or an array's element; to compare, write `==`"
        cx.fail(Code.SYNTAX, "this cannot be assigned to", target, fix)


def _assign_name(cx: Context, target: s.Name, value: Value, statement: s.Node) -> None:
    name, scope = target.id, cx.scope
    if name == "_" and not cx.lessons.reads_underscore:
        return
    check_assignable(cx, target)
    if type_of(value) is None and not isinstance(value, Pack):
        if name in scope.variables:
            message = f"`{name}` is a variable, which cannot hold {describe(value)}"
            cx.fail(Code.CONVERSION, message, target, "use another name")
        scope.statics[name] = value
        return
    if value == NOTHING or type_of(value) is None:
        fix = "assign a number, a vector or a tuple of them"
        cx.fail(Code.CONVERSION, f"a variable cannot hold {describe(value)}", statement, fix)
    scope.assign(cx.at(statement), name, value, statement)


def _change(cx: Context, target: s.Node, place: Selection, value: Value, statement: s.Node) -> None:
    name = root_of(target)
    type_ = cx.scope.variables[name].type if name in cx.scope.variables else None
    # Vectors are let off, since programs that store into them in vain have always compiled.
    if isinstance(type_, Struct | Matrix | Fixed) and target in cx.lost_stores:
        message = f"`{name}` is a copy, and nothing reads it after this store"
        fix = f"store into the array itself, or store or return `{name}` afterwards"
        cx.fail(Code.READ_ONLY, message, target, fix)
    if isinstance(type_, Struct) and _is_receiver(cx, name, type_) and not _holds(cx.result, type_):
        message = f"`{name}` is a copy, so the method's caller would not see this store"
        fix = f"return `{name}` too, for the caller to assign; or copy it to another name"
        cx.fail(Code.READ_ONLY, message, target, fix)
    change(cx, place, value, statement)


def _is_receiver(cx: Context, name: str, type_: Struct) -> bool:
    """Whether it is a method's `self`, through which Python would change the caller's object."""
    declaration = cx.instance.declaration if cx.instance else None
    if declaration is None or "." not in declaration.name:
        return False
    method = methods_of(type_).get(declaration.name.rpartition(".")[2])
    is_static = method is not None and method.decorator == "staticmethod"
    return not is_static and [p.name for p in declaration.parameters[:1]] == [name]


def _holds(whole: Type | None, part: Type) -> bool:
    return whole == part or (isinstance(whole, Tuple) and any(_holds(x, part) for x in whole.items))
