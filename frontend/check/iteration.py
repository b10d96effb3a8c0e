"""What a serial loop runs over: a `range`, an `ndrange`, or the items of an array or a value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

from lanewise.base.errors import Code, counted
from lanewise.frontend.check import arrays
from lanewise.frontend.check.annotations import builtin_named
from lanewise.frontend.check.assignments import assign
from lanewise.frontend.check.context import Context
from lanewise.frontend.check.expressions import evaluate, locate
from lanewise.frontend.check.selection import loaded
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values import aggregates, places
from lanewise.frontend.values.conversions import as_type, check, common_type, items_of
from lanewise.frontend.values.kinds import (
    ArrayRef,
    Literal,
    Pack,
    Typed,
    Value,
    is_float,
    is_weak,
    type_of,
)
from lanewise.frontend.values.signs import is_negative
from lanewise.ir.nodes import Inst, Site, Space, constant
from lanewise.ir.types import BOOL, I32, INT, Fixed, Scalar, Vector

_MOST_AXES = 8


@dataclass(frozen=True, slots=True)
class Axis:
    """One index of a serial loop."""

    target: s.Node
    node: s.Node
    bounds: list[Value]
    """Its start, stop and step."""
    item: Callable[[Typed], Value] | None = None
    """What the target gets, if that is not the index itself."""
    must_unroll: bool = False
    """Whether `item` needs a constant index."""


def axes_of(cx: Context, target: s.Node, iterable: s.Node) -> list[Axis]:
    """The one axis of a `range`, or those of an `ndrange`, outermost first."""
    kind = builtin_named(cx, iterable.callee) if isinstance(iterable, s.Call) else None
    if not isinstance(iterable, s.Call) or kind not in ("range", "ndrange"):
        return [_over_items(cx, target, iterable)]
    extents = [(x, evaluate(cx, x)) for x in iterable.args]
    if kind == "range":
        if iterable.keywords or not 1 <= len(extents) <= 3:
            fix = "write `range(stop)` or `range(start, stop, step)`"
            cx.fail(Code.CALL, "`range` takes one to three arguments", iterable, fix)
        return [Axis(target, iterable, _with_defaults(cx, iterable, [x for _, x in extents]))]
    if len(extents) == 1 and isinstance(type_of(extents[0][1]), Vector):
        extents = [(iterable, x) for x in items_of(cx.b, extents[0][1]) or []]
    if iterable.keywords or not 1 <= len(extents) <= _MOST_AXES:
        fix = "write `ndrange(rows, columns)`, or `ndrange((-1, 2), (-1, 2))`"
        cx.fail(Code.CALL, f"`ndrange` takes 1 to {_MOST_AXES} extents", iterable, fix)
    targets = targets_of(target, len(extents))
    if len(targets) != len(extents):
        message = f"this `ndrange` gives {counted(len(extents), 'index', 'indices')}"
        cx.fail(Code.CONVERSION, message, target, "give one name for each extent")
    axes = []
    for name, (extent, value) in zip(targets, extents, strict=True):
        if isinstance(value, Pack) and len(value.items) != 2:
            message = "an extent of `ndrange` is a number, or a pair `(start, stop)`"
            cx.fail(Code.CALL, message, extent, "use `range` for a step")
        bounds: list[Value] = list(value.items) if isinstance(value, Pack) else [value]
        axes.append(Axis(name, extent, _with_defaults(cx, extent, bounds)))
    return axes


def targets_of(target: s.Node, count: int) -> Sequence[s.Node]:
    """The target of each of a loop's indices. One name for two to four stands for their vector."""
    if isinstance(target, s.Display):
        return target.items
    return [target] * (count if isinstance(target, s.Name) and 2 <= count <= 4 else 1)


def assign_indices(
    cx: Context, node: s.For, targets: Sequence[s.Node], indices: Sequence[Typed]
) -> None:
    if len(targets) > 1 and targets[0] is node.target:
        vector = aggregates.assemble(cx.at(node.target), Vector(INT, len(indices)), indices, False)
        assign(cx, node.target, vector, node.target)
        return
    for target, index in zip(targets, indices, strict=True):
        assign(cx, target, index, node)


def start_trip(cx: Context, node: s.For, axes: Sequence[Axis], indices: Sequence[Typed]) -> None:
    if item := axes[0].item:
        cx.at(node.iterable)
        assign(cx, node.target, item(indices[0]), node.target)
    else:
        assign_indices(cx, node, [axis.target for axis in axes], indices)


def _over_items(cx: Context, target: s.Node, node: s.Node) -> Axis:
    name = node.callee.id if isinstance(node, s.Call) and isinstance(node.callee, s.Name) else ""
    if name in ("enumerate", "zip", "reversed") and not (
        cx.is_local(name) or cx.unit.defines(name)
    ):
        assert isinstance(node, s.Call)
        if name != "enumerate" or node.keywords or len(node.args) != 1:
            _refuse(cx, node)
        axis = _over_items(cx, target, node.args[0])
        item = axis.item
        assert item is not None
        return replace(axis, item=lambda index: Pack((index, item(index))))
    whole = locate(cx, node)
    if isinstance(whole, ArrayRef) and (whole.shape or isinstance(whole.element, Fixed)):
        return _over_array(cx, target, node, whole)
    items = items_of(cx.b, loaded(cx.b, whole))
    if not items:
        _refuse(cx, node)
    bounds = _with_defaults(cx, node, [Literal(len(items), cx.span(node))])
    return Axis(target, node, bounds, lambda index: items[index.inst.attr], must_unroll=True)


def _over_array(cx: Context, target: s.Node, node: s.Node, array: ArrayRef) -> Axis:
    if cx.host and cx.outer is None and array.buffer.space is Space.STORAGE:
        message = "a loop over an array's elements is serial, so it belongs inside a parallel one"
        cx.fail(Code.MISPLACED, message, node, f"write `for i in grid(len({array.name})):`")

    def item(index: Typed) -> Value:
        found = arrays.select(cx.b, array, index) if array.shape else places.part(array, index.inst)
        return loaded(cx.b, found)

    size = array.shape[0] if array.shape else constant(I32, len(array.element.items))
    return Axis(target, node, _with_defaults(cx, node, [Typed(size, INT)]), item)


def _refuse(cx: Context, node: s.Node) -> NoReturn:
    message = (
        "a loop runs over `range`, `ndrange`, `grid`, `groups`, or the items of an array or a value"
    )
    cx.fail(Code.UNSUPPORTED, message, node, "loop over indices: `for i in range(len(x)):`")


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
    bounds = [arrays.known_integer(cx.at(axis.node), x, "a bound of `unroll`") for x in axis.bounds]
    if bounds[2] == 0:
        cx.fail(Code.CALL, "the step of a range cannot be zero", axis.node, "use another step")
    return range(*bounds)
