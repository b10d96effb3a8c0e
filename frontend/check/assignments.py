"""Assignment statements."""

from lanewise.base.errors import Code, counted
from lanewise.frontend.check import arrays, builtins
from lanewise.frontend.check.advice import COMPONENTS
from lanewise.frontend.check.annotations import builtin_named, value_type
from lanewise.frontend.check.context import Context
from lanewise.frontend.check.expressions import evaluate, locate, position_in
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values import complex_numbers
from lanewise.frontend.values.arithmetic import OPERATORS, apply
from lanewise.frontend.values.conversions import convert, items_of
from lanewise.frontend.values.kinds import (
    NOTHING,
    ArrayRef,
    Pack,
    Typed,
    Value,
    describe,
    is_complex,
    type_of,
)
from lanewise.ir.types import Vector, stored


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
    _check_assignable(cx, node.target)
    value = None if node.value is None else evaluate(cx, node.value)
    cx.scope.declare(cx.at(node), node.target.id, type_, node)
    if value is not None:
        assign(cx, node.target, value, node)


def augmented(cx: Context, node: s.Augmented) -> None:
    if isinstance(node.target, s.Name):
        _check_assignable(cx, node.target)
    with cx.scope.updating(node.target):
        place = locate(cx, node.target)
        old = arrays.load(cx.b, place) if isinstance(place, ArrayRef) else place
        operand = evaluate(cx, node.value)
    new = apply(cx.at(node), OPERATORS[node.op], [old, operand])
    if isinstance(place, ArrayRef):
        arrays.store(cx.at(node.target), place, new)
    else:
        assign(cx, node.target, new, node)


def assign(cx: Context, target: s.Node, value: Value, statement: s.Node) -> None:
    if isinstance(target, s.Name):
        _assign_name(cx, target, value, statement)
    elif isinstance(target, s.Display):
        items = items_of(cx.b, value)
        if items is None or len(items) != len(target.items):
            message = f"cannot unpack {describe(value)} into {counted(len(target.items), 'target')}"
            cx.fail(Code.CONVERSION, message, target, "give one target for each item")
        for part, item in zip(target.items, items, strict=True):
            assign(cx, part, item, statement)
    elif isinstance(target, s.Subscript | s.Attribute):
        place = locate(cx, target)
        if isinstance(place, ArrayRef):
            arrays.store(cx.b, place, value)
        elif isinstance(target, s.Attribute) and target.name.id in complex_numbers.PARTS:
            _assign_part(cx, target, value, statement)
        else:
            _assign_component(cx, target, value, statement)
    else:
        fix = "assign to a variable or an array's element; to compare, write `==`"
        cx.fail(Code.SYNTAX, "this cannot be assigned to", target, fix)


def _assign_name(cx: Context, target: s.Name, value: Value, statement: s.Node) -> None:
    name, scope = target.id, cx.scope
    if name == "_" and not cx.lessons.reads_underscore:
        return
    _check_assignable(cx, target)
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


def _check_assignable(cx: Context, target: s.Name) -> None:
    name, outer = target.id, cx.outer
    known = cx.scope.statics.get(name) or (outer and outer.statics.get(name))
    if known:
        what = "an array" if isinstance(known, ArrayRef) else "fixed for the whole call"
        fix = f"assign an element, `{name}[i] = ...`" if what == "an array" else "use another name"
        if what == "an array" and cx.host and cx.loops and not outer:
            fix = (
                "to swap two arrays, make them rows of one, and name `pair[step % 2]` and "
                "`pair[1 - step % 2]`; or choose between two loops with `if step % 2 == 0:`"
            )
        cx.fail(Code.READ_ONLY, f"`{name}` is {what}, and cannot be assigned", target, fix)
    if outer and outer.may_be_set(name):
        cx.fail(
            Code.READ_ONLY,
            f"`{name}` belongs outside this parallel loop, whose lanes would race to assign it",
            target,
            "for a reduction, use an atomic such as `atomic_add(total[0], x)` on an `Out` array; "
            "for a lane's own value, use another name",
        )


def _assign_part(cx: Context, target: s.Attribute, value: Value, statement: s.Node) -> None:
    """`z.real = value` or `z.imag = value`, where `z` is no element of an array."""
    whole, b = evaluate(cx, target.base), cx.at(statement)
    if not is_complex(whole):
        message = f"{describe(whole)} is not a complex number, and has no part to assign"
        cx.fail(Code.READ_ONLY, message, target, "assign the whole value")
    real, imag = (
        value if name == target.name.id else complex_numbers.part(b, whole, position)
        for position, name in enumerate(complex_numbers.PARTS)
    )
    assign(cx, target.base, complex_numbers.join(b, real, imag), statement)


def _assign_component(
    cx: Context, target: s.Subscript | s.Attribute, value: Value, statement: s.Node
) -> None:
    whole = evaluate(cx, target.base) if isinstance(target.base, s.Name) else NOTHING
    if not isinstance(whole, Typed) or not isinstance(whole.type, Vector):
        fix = "assign the whole value"
        cx.fail(Code.READ_ONLY, "only arrays and vectors can be changed in part", target, fix)
    assert isinstance(target.base, s.Name)
    if isinstance(target, s.Attribute):
        position = COMPONENTS.index(target.name.id)
    else:
        index = target.indices[0]
        position = position_in(cx, index, evaluate(cx, index), whole.type.size)
    _check_assignable(cx, target.base)
    if target.base.id not in cx.scope.assignments:
        cx.fail(Code.READ_ONLY, "a constant cannot be changed", target, "copy it to a variable")
    b = cx.at(statement)
    parts = b.components(whole.inst)
    parts[position] = convert(b, value, whole.type.element, f"a component of {whole.type}")
    changed = Typed(b.construct(parts, stored(whole.type)), whole.type)
    cx.scope.assign(b, target.base.id, changed, statement)
