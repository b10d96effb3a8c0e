"""Stores into a selection: an element in memory, or a part of a variable."""

from functools import partial
from math import prod

from lanewise.base.errors import Code, error
from lanewise.frontend.check import arrays
from lanewise.frontend.check.context import Context
from lanewise.frontend.check.lost_stores import root_of
from lanewise.frontend.check.selection import (
    Selection,
    items_in,
    loaded,
    part_of,
    transposed,
    type_at,
    widened,
)
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values import aggregates, places
from lanewise.frontend.values.arithmetic import merge
from lanewise.frontend.values.complex_numbers import PARTS, join
from lanewise.frontend.values.conversions import convert, items_of, settle
from lanewise.frontend.values.kinds import (
    ArrayRef,
    Pack,
    Typed,
    Value,
    describe,
    is_complex,
    type_of,
)
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Inst
from lanewise.ir.types import (
    Matrix,
    Scalar,
    Vector,
    axes_of,
    is_tuple,
    stored,
)


def check_assignable(cx: Context, target: s.Name) -> None:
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


def change(cx: Context, place: Selection, value: Value, statement: s.Node) -> None:
    """Stores `value`. If `place` is part of a variable, that is assigned whole."""
    b, key = cx.at(place.node), place.key
    if (name := root_of(place.node)) in cx.scope.variables:
        # It may have been taken for a constant table, which the next round then does not do.
        cx.scope.note_change_in_part(name)
    if place.parent is None:
        if isinstance(place.value, ArrayRef):
            arrays.store(b, place.value, value)
        elif isinstance(place.node, s.Name):
            check_assignable(cx, place.node)
            if place.node.id not in cx.scope.assignments:
                fix = "copy it to a variable"
                cx.fail(Code.READ_ONLY, "a constant cannot be changed", place.node, fix)
            cx.scope.note_change_in_part(place.node.id)
            cx.scope.assign(cx.at(statement), place.node.id, value, statement)
        else:
            message = "this is a result, which nothing would keep once it was changed"
            cx.fail(Code.READ_ONLY, message, place.node, "assign it to a variable first")
        return
    whole = place.parent.get(cx)
    type_, what = type_at(whole), f"`{cx.span(place.node).text}`"
    if isinstance(key, str) and key in PARTS:
        if not is_complex(aggregates.any_component(whole := loaded(b, whole))):
            message = f"{describe(whole)} is not a complex number, and has no part to assign"
            cx.fail(Code.READ_ONLY, message, place.node, "assign the whole value")
        parts = [value if name == key else part_of(b, whole, name) for name in PARTS]
        return change(
            cx, place.parent, aggregates.each_scalar(b, parts, partial(join, b)), statement
        )
    if type_ is None or isinstance(type_, Scalar) or is_tuple(type_):
        cx.fail(Code.READ_ONLY, "a tuple cannot be changed in part", place.node, "assign it whole")
    if isinstance(key, str):
        rows, columns = axes_of(type_)[1]
        _require_shape(b, value, (columns, rows), what)
        return change(cx, place.parent, transposed(b, value), statement)
    changes: list[tuple[int | Inst, Value]]
    if isinstance(key, tuple):
        if len(set(key)) < len(key):
            cx.fail(Code.READ_ONLY, f"{what} names a component twice", place.node, "name each once")
        changes = list(zip(key, _spread(b, value, len(key), what), strict=True))
    else:
        changes = [(key, value)]
    if isinstance(whole, ArrayRef):
        for position, new in changes:
            arrays.store(b, places.part(whole, position), new)
        return
    items = items_in(b, whole)
    for position, new in changes:
        item = type_.items[position if isinstance(position, int) else 0]
        if isinstance(item, Vector | Matrix) and isinstance(type_of(new), Scalar):
            new = aggregates.assemble(b, item, [new] * prod(axes_of(item)[1]))
        if isinstance(whole, Pack):
            _require_shape(b, new, axes_of(item)[1], what)
        else:
            new = Typed(convert(b, new, item, what), item)
        if isinstance(position, int):
            items[position] = new
        else:
            hits = (b.op("eq", widened(b, position), k) for k in range(len(items)))
            items = [merge(b, hit, [new, old]) for hit, old in zip(hits, items, strict=True)]
    if isinstance(whole, Pack):
        scalars = [x for item in items for x in aggregates.scalars_of(b, item)]
        return change(cx, place.parent, aggregates.assemble(b, type_, scalars), statement)
    changed = b.construct([settle(b, item) for item in items], stored(type_))
    return change(cx, place.parent, Typed(changed, type_), statement)


def _spread(b: Builder, value: Value, count: int, what: str) -> list[Value]:
    if isinstance(type_of(value), Scalar):
        return [value] * count
    _require_shape(b, value, (count,), what)
    return items_of(b, value) or []


def _require_shape(b: Builder, value: Value, shape: tuple[int, ...], what: str) -> None:
    if aggregates.shape_of(value) != shape or not (shape or isinstance(type_of(value), Scalar)):
        wanted = " by ".join(map(str, shape)) + " components" if shape else "a number"
        message = f"{what} is {wanted}, and cannot hold {describe(value)}"
        raise error(Code.CONVERSION, message, b.span, "give it a value of that shape")
