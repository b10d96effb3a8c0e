"""Top-level assignments: constants, tables, type aliases and type variables."""

from dataclasses import replace

from lanewise.base.errors import Code, counted
from lanewise.frontend.check import arrays
from lanewise.frontend.check.annotations import (
    array_parts,
    builtin_named,
    element_type,
    type_variable,
    value_type,
)
from lanewise.frontend.check.context import Context
from lanewise.frontend.check.expressions import evaluate
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values import places
from lanewise.frontend.values.conversions import convert, settle, wrap
from lanewise.frontend.values.kinds import ArrayRef, Literal, Pack, Typed, Value, WeakOp
from lanewise.ir.nodes import Inst, constant
from lanewise.ir.types import INT, Scalar, Type


def define(cx: Context, name: str, node: s.Assignment | s.Annotated) -> Value:
    cx.specialising = True
    source = node.value
    if source is None:
        cx.fail(Code.NOT_CONSTANT, f"`{name}` needs a value", node, "add `= ...`")
    if isinstance(node, s.Annotated):
        if parts := array_parts(cx, node.annotation):
            return _table(cx, name, element_type(cx, parts[0]), parts[1], source)
        type_ = value_type(cx, node.annotation)
        value = wrap(cx.b, convert(cx.b, evaluate(cx, source), type_, f"`{name}`"), type_)
    elif isinstance(source, s.Call) and builtin_named(cx, source.callee) == "TypeVar":
        return type_variable(cx, name, source)
    else:
        value = evaluate(cx, source)
        if isinstance(value, WeakOp):
            value = Typed(inst := settle(cx.b, value), inst.type if value.is_float else INT)
    _require_constant(cx, value, source)
    if isinstance(value, Typed) and isinstance(value.type, Scalar):
        return Typed(constant(value.inst.type, value.inst.attr, name), value.type)
    return replace(value, name=name) if isinstance(value, Literal) else value


def _require_constant(cx: Context, value: Value, node: s.Node) -> None:
    if isinstance(value, Pack):
        for item in value.items:
            _require_constant(cx, item, node)
    elif cx.b.block or (isinstance(value, Typed) and not value.inst.is_constant):
        message = "this value cannot be worked out while compiling"
        cx.fail(Code.NOT_CONSTANT, message, node, "use literals, constants and arithmetic")


def _table(cx: Context, name: str, element: Type, axes: list[s.Node], source: s.Node) -> ArrayRef:
    sizes: list[int | None] = [
        None
        if isinstance(axis, s.WholeAxis)
        else arrays.known_integer(cx.b, evaluate(cx, axis), "a table's size")
        for axis in axes
    ]
    entries: list[Inst] = []

    def collect(node: s.Node, axis: int) -> None:
        if axis == len(sizes):
            inst = convert(cx.b, evaluate(cx, node), element, f"an element of `{name}`")
            _require_constant(cx, Typed(inst, element), node)
            entries.append(inst)
            return
        if not isinstance(node, s.Display) or not node.items:
            cx.fail(Code.CONVERSION, "a table needs a list here", node, "write `[1, 2, 3]`")
        size = sizes[axis] = len(node.items) if sizes[axis] is None else sizes[axis]
        if len(node.items) != size:
            message = f"this list has {counted(len(node.items), 'item')}, and the type says {size}"
            cx.fail(Code.CONVERSION, message, node, "correct the size, or write `:` for it")
        for item in node.items:
            collect(item, axis + 1)

    collect(source, 0)
    return places.new_table(name, element, [size or 0 for size in sizes], entries, cx.span(source))
