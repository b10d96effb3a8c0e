"""The arguments of `range` and `ndrange`."""

from dataclasses import dataclass

from lanewise.base.errors import Code, counted
from lanewise.frontend.check.annotations import builtin_named
from lanewise.frontend.check.arrays import known_integer
from lanewise.frontend.check.context import Context
from lanewise.frontend.check.expressions import evaluate
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values.conversions import as_type, check, common_type
from lanewise.frontend.values.kinds import Literal, Pack, Value, is_float, is_weak
from lanewise.frontend.values.signs import is_negative
from lanewise.ir.nodes import Inst, Site
from lanewise.ir.types import BOOL, INT, Scalar

_MOST_AXES = 8


@dataclass(frozen=True, slots=True)
class Axis:
    """One index of a serial loop."""

    target: s.Node
    node: s.Node
    bounds: list[Value]
    """Its start, stop and step."""


def axes_of(cx: Context, target: s.Node, iterable: s.Node) -> list[Axis]:
    """The one axis of a `range`, or those of an `ndrange`, outermost first."""
    if not isinstance(iterable, s.Call) or builtin_named(cx, iterable.callee) != "ndrange":
        call = _range_call(cx, iterable)
        return [Axis(target, call, _with_defaults(cx, call, [evaluate(cx, x) for x in call.args]))]
    if iterable.keywords or not 1 <= len(iterable.args) <= _MOST_AXES:
        fix = "write `ndrange(rows, columns)`, or `ndrange((-1, 2), (-1, 2))`"
        cx.fail(Code.CALL, f"`ndrange` takes 1 to {_MOST_AXES} extents", iterable, fix)
    targets = target.items if isinstance(target, s.Display) else [target]
    if len(targets) != len(iterable.args):
        message = f"this `ndrange` gives {counted(len(iterable.args), 'index', 'indices')}"
        cx.fail(Code.CONVERSION, message, target, "give one name for each extent")
    axes = []
    for name, extent in zip(targets, iterable.args, strict=True):
        value = evaluate(cx, extent)
        if isinstance(value, Pack) and len(value.items) != 2:
            message = "an extent of `ndrange` is a number, or a pair `(start, stop)`"
            cx.fail(Code.CALL, message, extent, "use `range` for a step")
        bounds: list[Value] = list(value.items) if isinstance(value, Pack) else [value]
        axes.append(Axis(name, extent, _with_defaults(cx, extent, bounds)))
    return axes


def _range_call(cx: Context, node: s.Node) -> s.Call:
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
    message = "a loop runs over `range`, `ndrange`, `unroll(...)` of either, `grid` or `groups`"
    cx.fail(Code.UNSUPPORTED, message, node, fix)


def _with_defaults(cx: Context, call: s.Node, values: list[Value]) -> list[Value]:
    span = cx.at(call).span
    if len(values) == 1:
        values.insert(0, Literal(0, span))
    return [*values, Literal(1, span)][:3]


def index_type(cx: Context, call: s.Node, values: list[Value]) -> Scalar:
    if any(map(is_float, values)):
        cx.fail(Code.OPERANDS, "`range` takes integers", call, "convert with `int(...)`")
    type_ = common_type(cx.b, values, "`range`") or INT
    return INT if type_ is BOOL else type_


def range_operands(cx: Context, axis: Axis) -> tuple[Scalar, Inst, Inst, Inst]:
    """Gives the type of a range's index, and its checked start, stop and step."""
    b, call, values = cx.at(axis.node), axis.node, axis.bounds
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


def has_trips(start: Inst, stop: Inst, step: Inst) -> bool:
    """Whether a range is known not to be empty."""
    fixed = start.is_constant and stop.is_constant and step.is_constant
    return fixed and (start.attr < stop.attr if step.attr > 0 else start.attr > stop.attr)


def known_range(cx: Context, axis: Axis) -> range:
    bounds = [known_integer(cx.at(axis.node), x, "a bound of `unroll`") for x in axis.bounds]
    if bounds[2] == 0:
        cx.fail(Code.CALL, "the step of a range cannot be zero", axis.node, "use another step")
    return range(*bounds)
