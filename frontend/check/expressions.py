"""Checks expressions, and emits their instructions in Python's order of evaluation."""

from collections.abc import Callable, Sequence
from functools import partial

from lanewise.base import limits
from lanewise.base.errors import Code, counted
from lanewise.frontend.check import arrays, builtins, calls, complex_builtins
from lanewise.frontend.check.advice import COMPONENTS, for_vector_attribute
from lanewise.frontend.check.context import Context
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values.arithmetic import OPERATORS, apply, boolean, choose, truth
from lanewise.frontend.values.conversions import cast, convert, items_of, scalar_type
from lanewise.frontend.values.kinds import (
    NOTHING,
    ArrayRef,
    Builtin,
    FunctionRef,
    Literal,
    Pack,
    Text,
    Typed,
    TypeRef,
    Value,
    describe,
    type_of,
    variables_in,
)
from lanewise.ir.nodes import Inst, constant
from lanewise.ir.types import BOOL, I32, INT, Scalar, Tuple, Vector, require_package, stored


def evaluate(cx: Context, node: s.Node) -> Value:
    """Gives the value of `node`, and leaves the builder's span at `node`."""
    value = locate(cx, node)
    if isinstance(value, ArrayRef) and not value.shape:
        return arrays.load(cx.b, value)
    return value


def locate(cx: Context, node: s.Node) -> Value:
    """Like `evaluate`, but an array's element is left as a place in memory."""
    value = _value(cx, node)
    cx.at(node)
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
        case s.Subscript():
            return _subscript(cx, node)
        case s.Attribute():
            return _attribute(cx, node)
        case s.Display(is_list=False):
            pack = Pack(tuple(evaluate(cx, item) for item in node.items))
            _limit_size(cx, node, pack)
            return pack
        case s.Display():
            fix = "use a tuple, `local(T, n)`, or a table at the top level: `T: u32[2] = [1, 2]`"
            cx.fail(Code.UNSUPPORTED, "Lanewise has no lists", node, fix)
    cx.fail(Code.UNSUPPORTED, "Lanewise has no slices", node, "index one element at a time")


def _limit_size(cx: Context, node: s.Node, whole: Pack | Tuple) -> None:
    parts: list[object] = list(whole.items)
    for part in parts:
        parts += part.items if isinstance(part, Pack | Tuple) else ()
        if len(parts) > limits.TUPLE_ITEMS:
            message = (
                f"a tuple may hold {limits.TUPLE_ITEMS} values, those of inner tuples included"
            )
            cx.fail(Code.LIMIT, message, node, "use a table or a `local` array")


def _binary(cx: Context, node: s.Binary) -> Value:
    chain = [node]
    while isinstance(chain[-1].left, s.Binary):
        chain.append(chain[-1].left)
    value = evaluate(cx, chain[-1].left)
    for link in reversed(chain):
        right = evaluate(cx, link.right)
        value = apply(cx.at(link), OPERATORS[link.op], [value, right])
    return value


def _unary(cx: Context, node: s.Unary) -> Value:
    if node.op == "not":
        test = condition(cx, node.operand)
        return boolean(cx.at(node).op("not", test))
    value = evaluate(cx, node.operand)
    if node.op != "+":
        return apply(cx.at(node), "neg" if node.op == "-" else "not", [value])
    if not isinstance(type_of(value), Vector):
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
        return apply(cx.at(node), OPERATORS[node.ops[0]], [left, right])

    def rest(left: Value, position: int) -> Value:
        right = evaluate(cx, node.operands[position + 1])
        link = apply(cx.at(node), OPERATORS[node.ops[position]], [left, right])
        if position + 1 == len(node.ops):
            return link
        return _short_circuit(cx, node, "and", [lambda: link, lambda: rest(right, position + 1)])

    return rest(evaluate(cx, node.operands[0]), 0)


def _call(cx: Context, node: s.Call) -> Value:
    callee = evaluate(cx, node.callee)
    if isinstance(callee, FunctionRef):
        given = [*((None, arg) for arg in node.args), *((k.name, k.value) for k in node.keywords)]
        arguments = [calls.Given(name, arg, evaluate(cx, arg)) for name, arg in given]
        return calls.call(cx, node, callee.declaration, arguments)
    if not isinstance(callee, Builtin | TypeRef):
        fix = "index it with `[...]`, or rename it if it hides a function"
        cx.fail(Code.CALL, f"{describe(callee)} cannot be called", node.callee, fix)
    if node.keywords:
        message = f"{describe(callee)} takes no keyword arguments"
        cx.fail(Code.CALL, message, node.keywords[0], "pass it by position")
    by_place = isinstance(callee, Builtin) and builtins.takes_element(callee.name)
    args = [(locate if by_place and not k else evaluate)(cx, a) for k, a in enumerate(node.args)]
    cx.at(node)
    if isinstance(callee, Builtin):
        return builtins.call(cx, callee.name, [*filter(None, [callee.receiver]), *args])
    return _construct(cx, node, callee, args)


def _construct(cx: Context, node: s.Call, callee: TypeRef, args: list[Value]) -> Value:
    b, type_ = cx.b, callee.type
    if type_ is BOOL and len(args) == 1 and variables_in(args[0]):
        return boolean(truth(b, args[0]))
    if isinstance(type_, Scalar) and len(args) == 1:
        return cast(b, args[0], type_)
    if isinstance(type_, Scalar) and type_.kind == "c" and len(args) == 2:
        return Typed(b.construct([cast(b, arg, type_.real).inst for arg in args], type_), type_)
    if isinstance(type_, Vector):
        items = items_of(b, args[0]) if len(args) == 1 else None
        if items is not None and len(items) == type_.size:
            parts = [cast(b, item, type_.element).inst for item in items]
            return Typed(b.construct(parts, stored(type_)), type_)
        if len(args) in (1, type_.size):
            parts = [convert(b, arg, type_.element, f"a component of {type_}") for arg in args]
            return Typed(b.construct(parts * (type_.size // len(args)), stored(type_)), type_)
    wanted = counted(1 if isinstance(type_, Scalar) else len(type_.items), "argument")
    fix = "write `(a, b)`" if isinstance(type_, Tuple) else "add or remove arguments"
    cx.fail(Code.CALL, f"`{type_}` takes {wanted}, not {len(args)}", node, fix)


def _subscript(cx: Context, node: s.Subscript) -> Value:
    base = locate(cx, node.base)
    if isinstance(base, Builtin) and (base.name in builtins.VECTORS or base.name == "tuple"):
        return _type_application(cx, node, base.name)
    for index in node.indices:
        value = evaluate(cx, index)
        if not isinstance(base, ArrayRef):
            items = items_of(cx.b, base)
            if items is None:
                fix = "index an array, a tuple or a vector"
                cx.fail(Code.INDEX, f"{describe(base)} cannot be indexed", node.base, fix)
            base = items[position_in(cx, index, value, len(items))]
        elif not base.shape and isinstance(base.element, Vector):
            base = arrays.component(base, position_in(cx, index, value, base.element.size))
        else:
            for part in value.items if isinstance(value, Pack) else [value]:
                base = arrays.select(cx.b, base, part)
    return base


def position_in(cx: Context, node: s.Node, index: Value, size: int) -> int:
    position = arrays.known_integer(cx.b, index, "an index into a tuple or vector")
    if not -size <= position < size:
        message = f"index {position} is out of bounds for {counted(size, 'item')}"
        cx.fail(Code.INDEX, message, node, f"use an index below {size}")
    return position % size


def _type_application(cx: Context, node: s.Subscript, name: str) -> TypeRef:
    values = [evaluate(cx, index) for index in node.indices]
    types = [value.type for value in values if isinstance(value, TypeRef)]
    if name == "tuple" and len(types) == len(values):
        _limit_size(cx, node, Tuple(tuple(types)))
        return TypeRef(Tuple(tuple(types)))
    if len(types) == len(values) == 1 and isinstance(types[0], Scalar):
        return TypeRef(Vector(types[0], builtins.VECTORS[name]))
    example = "tuple[u32, f32]" if name == "tuple" else f"{name}[f32]"
    cx.fail(Code.ANNOTATION, f"`{name}[...]` takes types", node, f"write it like `{example}`")


def _attribute(cx: Context, node: s.Attribute) -> Value:
    base, name = locate(cx, node.base), node.name.id
    what = describe(base)
    if isinstance(base, ArrayRef) and base.shape:
        if name == "shape":
            return Pack(tuple(Typed(size, INT) for size in base.shape))
        fix = "an array has `.shape`, and `len(x)`; index it to reach an element"
    else:
        type_ = base.element if isinstance(base, ArrayRef) else type_of(base)
        if isinstance(type_, Scalar | Vector) and name in complex_builtins.ATTRIBUTES:
            return complex_builtins.attribute(cx, base, name)
        if isinstance(type_, Vector) and name in COMPONENTS[: type_.size]:
            position = COMPONENTS.index(name)
            if isinstance(base, ArrayRef):
                return arrays.component(base, position)
            return (items_of(cx.b, base) or [])[position]
        what = str(type_) if isinstance(base, ArrayRef) else what
        text = cx.span(node.base).text
        text = text if isinstance(node.base, s.Name | s.Subscript | s.Call) else f"({text})"
        if name == "astype":
            example = Vector(I32, type_.size) if isinstance(type_, Vector) else I32
            fix = f"cast with a call, as in `{example}({text})`"
        elif isinstance(type_, Vector):
            fix = for_vector_attribute(text, type_, name)
        elif isinstance(base, Pack):
            fix = f"take an item by its position, as in `{text}[0]`"
        else:
            fix = "a number has `.real` and `.imag`; for anything else, call a built-in"
    cx.fail(Code.UNKNOWN_NAME, f"{what} has no `.{name}`", node.name, fix)
