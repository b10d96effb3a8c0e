"""The arguments of `range`."""

from lanewise.base.errors import Code
from lanewise.frontend.check.annotations import builtin_named
from lanewise.frontend.check.context import Context
from lanewise.frontend.check.expressions import evaluate
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values.conversions import as_type, check, common_type
from lanewise.frontend.values.kinds import Literal, Value, is_float, is_weak
from lanewise.frontend.values.signs import is_negative
from lanewise.ir.nodes import Inst, Site
from lanewise.ir.types import BOOL, INT, Scalar


def range_call(cx: Context, node: s.Node) -> s.Call:
    if isinstance(node, s.Call):
        if builtin_named(cx, node.callee) == "range":
            if node.keywords or not 1 <= len(node.args) <= 3:
                fix = "write `range(stop)` or `range(start, stop, step)`"
                cx.fail(Code.CALL, "`range` takes one to three arguments", node, fix)
            return node
        if isinstance(node.callee, s.Name) and node.callee.id not in (
            "enumerate",
            "zip",
            "reversed",
        ):
            evaluate(cx, node.callee)  # reports a misspelt name, with a suggestion
    fix = "loop over indices: `for i in range(len(x)):`"
    message = "a loop runs over `range`, `unroll(range(...))`, `grid` or `groups`"
    cx.fail(Code.UNSUPPORTED, message, node, fix)


def range_arguments(cx: Context, call: s.Call) -> list[Value]:
    """Evaluates the start, stop and step of a `range` call, with defaults for those left out."""
    values = [evaluate(cx, arg) for arg in call.args]
    span = cx.at(call).span
    if len(values) == 1:
        values.insert(0, Literal(0, span))
    return [*values, Literal(1, span)][:3]


def index_type(cx: Context, call: s.Call, values: list[Value]) -> Scalar:
    if any(map(is_float, values)):
        cx.fail(Code.OPERANDS, "`range` takes integers", call, "convert with `int(...)`")
    type_ = common_type(cx.b, values, "`range`") or INT
    return INT if type_ is BOOL else type_


def range_operands(cx: Context, call: s.Call) -> tuple[Scalar, Inst, Inst, Inst]:
    """Gives the type of a range's index, and its checked start, stop and step."""
    b, values = cx.b, range_arguments(cx, call)
    type_ = index_type(cx, call, values)
    # A weak step keeps its sign, so that an unsigned range can count down.
    rising = isinstance(values[2], Literal) and values[2].value >= 0
    step_type = type_.signed if is_weak(values[2]) and not rising else type_
    start, stop, step = map(as_type, [b] * 3, values, [type_, type_, step_type])
    for value, bound in zip(values, (start, stop) if type_.kind == "u" else (), strict=False):
        message = f"a range of {type_} cannot have a negative bound; cast the other with `i64(...)`"
        check(b, b.op("not", is_negative(b, value, bound)), Site(b.span, message))
    message = "the step of a range cannot be zero"
    if step.is_constant and step.attr == 0:
        cx.fail(Code.CALL, message, call, "use another step")
    check(b, b.op("ne", step, 0), Site(b.span, message))
    return type_, start, stop, step
