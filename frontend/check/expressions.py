"""Checks expressions, and emits their instructions in Python's order of evaluation."""

from collections.abc import Callable, Sequence
from functools import partial

from lanewise.base import limits
from lanewise.base.errors import Code
from lanewise.frontend.check import (
    arrays,
    atomics,
    builtins,
    calls,
    changes,
    constructors,
    geometry,
    operator_methods,
    selection,
    structs,
)
from lanewise.frontend.check.context import Context
from lanewise.frontend.check.selection import Selection
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values import aggregates, places
from lanewise.frontend.values.arithmetic import OPERATORS, apply, boolean, choose, truth
from lanewise.frontend.values.conversions import items_of, scalar_type
from lanewise.frontend.values.kinds import (
    NOTHING,
    ArrayRef,
    Builtin,
    FunctionRef,
    Literal,
    Pack,
    Text,
    TypeRef,
    Value,
    describe,
    type_of,
)
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Inst, constant
from lanewise.ir.types import (
    BOOL,
    INT,
    Struct,
    Vector,
    is_tuple,
    require_package,
)


def evaluate(cx: Context, node: s.Node) -> Value:
    """Gives the value of `node`, and leaves the builder's span at `node`."""
    value = locate(cx, node)
    return selection.loaded(cx.b, value)


def perform(cx: Context, node: s.Node) -> None:
    """Evaluates `node` for its effects alone."""
    _call(cx, node, is_used=False) if isinstance(node, s.Call) else evaluate(cx, node)


def locate(cx: Context, node: s.Node) -> Value:
    """Like `evaluate`, but an array's element is left as a place in memory."""
    value = _value(cx, node)
    cx.at(node)
    cx.remember(node, value)
    return value


def condition(cx: Context, node: s.Node) -> Inst:
    """Evaluates `node` as a bool. Here the operands of `and` and `or` need no common type."""
    if isinstance(node, s.Logical):
        operands = [partial(lambda n: boolean(condition(cx, n)), n) for n in node.operands]
        return truth(cx.b, _short_circuit(cx, node, node.op, operands))
    return truth(cx.b, evaluate(cx, node))


def _value(cx: Context, node: s.Node) -> Value:
    match node:
        case s.Name():
            value = cx.lookup(node)
            if isinstance(value, TypeRef):
                require_package(value.type, cx.span(node))
            return value
        case s.Constant(value=bool(flag)):
            return boolean(constant(BOOL, flag))
        case s.Constant(value=int() | float() | complex() as number):
            return Literal(number, cx.span(node))
        case s.Constant(value=text):
            return Text(text) if isinstance(text, str) else NOTHING
        case s.Binary():
            return _binary(cx, node)
        case s.Unary():
            return _unary(cx, node)
        case s.Logical():
            operands = [partial(evaluate, cx, operand) for operand in node.operands]
            return _short_circuit(cx, node, node.op, operands)
        case s.Comparison():
            return _comparison(cx, node)
        case s.Conditional():
            test = condition(cx, node.condition)
            arms = [partial(evaluate, cx, arm) for arm in (node.if_true, node.if_false)]
            return _choose(cx, node, test, arms)
        case s.Call():
            return _call(cx, node)
        case s.Subscript() | s.Attribute():
            return select(cx, node).get(cx)
        case s.Display(is_list=False):
            pack = Pack(tuple(evaluate(cx, item) for item in node.items))
            aggregates.check_size(cx.at(node), pack)
            return pack
        case s.Display():
            items = [evaluate(cx, item) for item in node.items]
            return aggregates.listed(cx.at(node), items)
    cx.fail(Code.UNSUPPORTED, "Lanewise has no slices", node, "index one element at a time")


def operate(cx: Context, node: s.Binary | s.Augmented, left: Value, right: Value) -> Value:
    return _operator(cx, node, node.op, left, right)


def _operator(cx: Context, node: s.Node, symbol: str, left: Value, right: Value) -> Value:
    if found := operator_methods.binary(cx, node, symbol, left, right):
        return found
    b = cx.at(node)
    if aggregates.shape_of(left) or aggregates.shape_of(right):
        left, right = (_tuple_as_list(b, side) for side in (left, right))
    return (
        geometry.matmul(b, left, right)
        if symbol == "@"
        else apply(b, OPERATORS[symbol], [left, right])
    )


def _tuple_as_list(b: Builder, value: Value) -> Value:
    """Beside a vector, numpy takes a tuple for one too, as in `cell < field.shape`."""
    items = items_of(b, value) if is_tuple(type_of(value)) else None
    return aggregates.listed(b, items) if items else value


def _with_list(cx: Context, node: s.Binary, left: Value, right: Value) -> Value | None:
    """`[0] * 4` and `[a] + [b]`, which mean what they do in Python."""
    b, sides = cx.at(node), (node.left, node.right)
    are_lists = [isinstance(side, s.Display) and side.is_list for side in sides]
    if node.op == "+" and all(are_lists):
        return aggregates.listed(b, [x for side in (left, right) for x in items_of(b, side) or []])
    items, count = (left, right) if are_lists[0] else (right, left)
    if node.op != "*" or not any(are_lists) or type_of(count) is not INT:
        return None
    times = min(arrays.known_integer(b, count, "the length of a list"), limits.TUPLE_ITEMS + 1)
    return aggregates.listed(b, (items_of(b, items) or []) * times)


def _binary(cx: Context, node: s.Binary) -> Value:
    chain = [node]
    while isinstance(chain[-1].left, s.Binary):
        chain.append(chain[-1].left)
    value = evaluate(cx, chain[-1].left)
    for link in reversed(chain):
        right = evaluate(cx, link.right)
        value = _with_list(cx, link, value, right) or operate(cx, link, value, right)
    return value


def _unary(cx: Context, node: s.Unary) -> Value:
    if node.op == "not":
        test = condition(cx, node.operand)
        return boolean(cx.at(node).op("not", test))
    value = evaluate(cx, node.operand)
    if found := operator_methods.unary(cx, node, value):
        return found
    if node.op != "+":
        return apply(cx.at(node), "neg" if node.op == "-" else "not", [value])
    if not aggregates.shape_of(value):
        scalar_type(cx.b, value, "the operand of `+`")
    return value


def _choose(cx: Context, node: s.Node, test: Inst, arms: Sequence[Callable[[], Value]]) -> Value:
    if test.is_constant and cx.specialising:
        return arms[0 if test.attr else 1]()

    def run(arm: Callable[[], Value]) -> Value:
        # An arm may not run, so its check that a variable is set does not count after it.
        flow = cx.scope.flow.copy()
        value = arm()
        cx.scope.flow = flow
        return value

    return choose(cx.at(node), test, [partial(run, arm) for arm in arms])


def _short_circuit(
    cx: Context, node: s.Node, op: str, operands: Sequence[Callable[[], Value]]
) -> Value:
    value = operands[0]()
    for operand in operands[1:]:
        test = truth(cx.b, value)
        kept = boolean(constant(BOOL, op == "or")) if type_of(value) is BOOL else value
        arms: list[Callable[[], Value]] = [operand, partial(lambda known: known, kept)]
        value = _choose(cx, node, test, arms if op == "and" else arms[::-1])
    return value


def _comparison(cx: Context, node: s.Comparison) -> Value:
    if len(node.ops) == 1:
        left, right = (evaluate(cx, operand) for operand in node.operands)
        if isinstance(left, TypeRef) and isinstance(right, TypeRef) and node.ops[0] in ("==", "!="):
            return boolean(constant(BOOL, (left == right) == (node.ops[0] == "==")))
        return _operator(cx, node, node.ops[0], left, right)

    def rest(left: Value, position: int) -> Value:
        right = evaluate(cx, node.operands[position + 1])
        link = _operator(cx, node, node.ops[position], left, right)
        if position + 1 == len(node.ops):
            return link
        return _short_circuit(cx, node, "and", [lambda: link, lambda: rest(right, position + 1)])

    return rest(evaluate(cx, node.operands[0]), 0)


def _call(cx: Context, node: s.Call, is_used: bool = True) -> Value:
    receivers: list[calls.Given] = []
    if isinstance(node.callee, s.Attribute):
        base = select(cx, node.callee.base)
        callee, receivers = _method(cx, base, node.callee) or (None, [])
        callee = callee or selection.loaded(cx.b, _attribute(cx, base, node.callee).get(cx))
    else:
        callee = evaluate(cx, node.callee)
    if isinstance(callee, FunctionRef):
        if receivers and not is_used and callee.declaration.result == type_of(receivers[0].value):
            message = f"`{callee.declaration.name}` gives a new struct, which nothing keeps here"
            fix = f"assign it, as in `{cx.span(receivers[0].node).text} = {cx.span(node).text}`"
            cx.fail(Code.READ_ONLY, message, node, fix)
        return calls.call(cx, node, callee.declaration, [*receivers, *_given(cx, node)])
    if isinstance(callee, TypeRef) and isinstance(callee.type, Struct):
        return structs.construct(cx, node, callee.type, _given(cx, node))
    if not isinstance(callee, Builtin | TypeRef):
        fix = "index it with `[...]`, or rename it if it hides a function"
        cx.fail(Code.CALL, f"{describe(callee)} cannot be called", node.callee, fix)
    if node.keywords:
        message = f"{describe(callee)} takes no keyword arguments"
        cx.fail(Code.CALL, message, node.keywords[0], "pass it by position")
    by_place = isinstance(callee, Builtin) and atomics.takes_element(callee.name)
    args = [(_place if by_place and not k else evaluate)(cx, a) for k, a in enumerate(node.args)]
    cx.at(node)
    if isinstance(callee, Builtin):
        return builtins.call(cx, callee.name, [*filter(None, [callee.receiver]), *args], is_used)
    return constructors.construct(cx.b, callee.type, args)


def _place(cx: Context, node: s.Node) -> Value:
    """Like `locate`, but a swizzle of a vector in memory is a vector of places."""
    found = select(cx, node)
    whole = found.parent.value if found.parent else None
    if isinstance(whole, ArrayRef) and isinstance(found.key, tuple):
        return Pack(tuple(places.part(whole, k) for k in found.key), Vector)
    return found.get(cx)


def _given(cx: Context, node: s.Call) -> list[calls.Given]:
    given = []
    for name, arg in [*((None, x) for x in node.args), *((k.name, k.value) for k in node.keywords)]:
        place = select(cx, arg)
        cx.remember(arg, value := selection.loaded(cx.at(arg), place.get(cx)))
        is_place = isinstance(place.root.node, s.Name) or isinstance(place.root.value, ArrayRef)
        change = partial(changes.change, cx, place, statement=node) if is_place else None
        given.append(calls.Given(name, arg, value, change))
    return given


def _method(
    cx: Context,
    base: Selection,
    node: s.Attribute,
    decorators: Sequence[str] = ("", "staticmethod"),
) -> tuple[Value, list[calls.Given]] | None:
    """The method that `node` names, and its `self` if that is given."""
    cx.remember(node.base, owner := base.get(cx))
    is_type = isinstance(owner, TypeRef)
    type_ = owner.type if isinstance(owner, TypeRef) else selection.type_at(owner)
    method = structs.methods_of(type_).get(node.name.id)
    if method is None or method.decorator not in decorators:
        return None
    if is_type or method.decorator == "staticmethod":
        return method.resolve(), []
    return method.resolve(), [calls.Given(None, node.base, selection.loaded(cx.at(node), owner))]


def select(cx: Context, node: s.Node) -> Selection:
    """Like `locate`, but it tells what the value is a part of, so that it can be changed."""
    if isinstance(node, s.Attribute):
        return _attribute(cx, select(cx, node.base), node)
    if not isinstance(node, s.Subscript):
        return Selection(node, locate(cx, node))
    base = select(cx, node.base)
    cx.remember(node.base, whole := base.get(cx))
    if isinstance(whole, Builtin) and whole.name in constructors.GENERIC:
        values = [evaluate(cx, index) for index in node.indices]
        return Selection(node, constructors.applied(cx.at(node), whole.name, values))
    if isinstance(whole, TypeRef):
        values = [evaluate(cx, index) for index in node.indices]
        return Selection(node, constructors.fixed_array(cx.at(node), whole.type, values))
    for index in node.indices:
        if isinstance(index, s.WholeAxis):
            base = selection.by_whole_axis(cx, base, node, index)
        else:
            base = selection.by_index(cx, base, node, index, evaluate(cx, index))
    return base


def _attribute(cx: Context, base: Selection, node: s.Attribute) -> Selection:
    function, given = _method(cx, base, node, (*structs.DECORATORS, "")) or (None, [])
    if not isinstance(function, FunctionRef):
        return selection.by_name(cx, base, node)
    if not given:
        return Selection(node, function)
    if _method(cx, base, node, ("property",)) is None:
        cx.fail(Code.CALL, f"`{function.declaration.name}` is a method", node, "call it")
    return Selection(node, calls.call(cx, node, function.declaration, given))
