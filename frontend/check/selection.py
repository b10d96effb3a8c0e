"""`a[i]` and `a.name`: the part of an array or of a value that they select."""

from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TypeAlias

from lanewise.base.errors import Code, counted, error, suggestion
from lanewise.base.source import Span
from lanewise.frontend.check import arrays
from lanewise.frontend.check.advice import for_attribute
from lanewise.frontend.check.context import Context
from lanewise.frontend.check.structs import methods_of
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values import aggregates, places
from lanewise.frontend.values.arithmetic import merge
from lanewise.frontend.values.complex_numbers import PARTS, part
from lanewise.frontend.values.conversions import items_of, settle, wrap
from lanewise.frontend.values.kinds import (
    ArrayRef,
    Builtin,
    Literal,
    Pack,
    Typed,
    Value,
    describe,
    is_weak,
    parts_of,
    type_of,
)
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Access, Inst, constant
from lanewise.ir.types import (
    BOOL,
    F32,
    INT,
    Fixed,
    Matrix,
    Scalar,
    Struct,
    Type,
    Vector,
    axes_of,
    is_tuple,
    matrix,
)

# A known position, one that is computed, a swizzle's positions, "T", "real" or "imag".
Key: TypeAlias = int | Inst | tuple[int, ...] | str

_LETTERS = ("xyzw", "rgba")
# Among more items than this, a computed index picks from memory rather than by comparisons.
_MOST_COMPARED = 4


@dataclass(slots=True)
class Selection:
    """A place in memory or a value; or else the part of its `parent` that `key` stands for."""

    node: s.Node
    value: Value | None = None
    parent: "Selection | None" = None
    key: Key = 0

    def get(self, cx: Context) -> Value:
        if self.value is None:
            assert self.parent is not None
            self.value = part_of(cx.at(self.node), self.parent.get(cx), self.key)
        return self.value

    @property
    def root(self) -> "Selection":
        return self.parent.root if self.parent else self


def type_at(value: Value) -> Type | None:
    return value.element if isinstance(value, ArrayRef) else type_of(value)


def by_index(
    cx: Context, base: Selection, node: s.Subscript, at: s.Node, index: Value
) -> Selection:
    """Applies one index of `node`. A tuple or an integer vector stands for as many."""
    b = cx.at(at)
    if (several := items_of(b, index)) is not None and not isinstance(type_of(index), Fixed):
        for each in several:
            base = by_index(cx, base, node, at, each)
        return base
    whole = base.get(cx)
    type_ = type_at(whole)
    if isinstance(whole, ArrayRef) and (whole.shape or isinstance(type_, Scalar)):
        return Selection(node, arrays.select(cx.at(at), whole, index))
    items = whole.items if isinstance(whole, Pack) else getattr(type_, "items", None)
    if items is None or isinstance(type_, Scalar | Struct):
        fix = "index an array, a tuple, a vector or a matrix"
        fix = f"name a field, as in `.{type_.fields[0]}`" if isinstance(type_, Struct) else fix
        cx.fail(Code.INDEX, f"{_described(whole)} cannot be indexed", node.base, fix)
    key = _position(cx, at, index, len(items), isinstance(type_, Vector | Matrix | Fixed))
    if isinstance(key, Inst) and not isinstance(whole, ArrayRef):
        if len(items) > _MOST_COMPARED and (table := _as_table(cx, node, whole)):
            return by_index(cx, Selection(node, table), node, at, index)
        if len(items) > _MOST_COMPARED and isinstance(root := base.root.node, s.Name):
            cx.keep_in_memory(root.id)
        _check(cx.at(node), cx.span(node.base).text, key, len(items))
    if isinstance(whole, ArrayRef):
        return Selection(node, places.part(whole, key))
    return Selection(node, parent=base, key=key)


def by_whole_axis(cx: Context, base: Selection, node: s.Subscript, at: s.Node) -> Selection:
    """Applies the `:` of `m[i, :]` or `m[:, j]`."""
    whole = base.get(cx)
    type_, is_last = type_at(whole), at is node.indices[-1]
    if isinstance(whole, ArrayRef) and whole.shape:
        type_ = None
    if isinstance(type_, Matrix) and not is_last:
        return Selection(node, parent=base, key="T")
    if not (isinstance(type_, Vector | Matrix | Fixed) and is_last):
        cx.fail(Code.UNSUPPORTED, "Lanewise has no slices", at, "index one element at a time")
    return base


def _position(cx: Context, at: s.Node, index: Value, size: int, may_vary: bool) -> int | Inst:
    b = cx.at(at)
    if may_vary and not isinstance(index, Literal):
        inst = arrays.integer(b, index, "an index")
        # In a loop that is being unrolled, a bad one may stand in a branch that is never taken.
        if not inst.is_constant or not -size <= inst.attr < size:
            return inst
    position = arrays.known_integer(b, index, "an index into a tuple")
    if not -size <= position < size:
        message = f"index {position} is out of bounds for {counted(size, 'item')}"
        cx.fail(Code.INDEX, message, at, f"use an index below {size}")
    return position % size


def _check(b: Builder, name: str, index: Inst, size: int) -> None:
    """Checks an index into a value as one into an array is checked, and proved where it can be."""
    stand_in = places.new_table(name, BOOL, [size], [constant(BOOL, False)] * size, b.span)
    b.emit("in_bounds", [index], BOOL, Access.checking(stand_in.buffer))


def _as_table(cx: Context, node: s.Subscript, whole: Value) -> ArrayRef | None:
    """A constant as a table."""
    scalars = aggregates.scalars_of(cx.b, whole) if isinstance(whole, Pack) else [whole]
    type_ = type_of(whole)
    if not isinstance(type_, Fixed) or not all(map(_is_constant, parts_of(*scalars))):
        return None
    inst, name = settle(cx.b, whole), cx.span(node.base).text
    table = _table(name if name.isidentifier() else "table", type_, inst, cx.unit.span(node.base))
    if is_weak(whole) and axes_of(type_)[0] is F32:
        return replace(table, meets_f64=_refuse_lost_digits)
    return table


def _is_constant(value: Value) -> bool:
    return isinstance(value, Literal) or (isinstance(value, Typed) and value.inst.is_constant)


@lru_cache(maxsize=64)
def _table(name: str, type_: Fixed, value: Inst, span: Span) -> ArrayRef:
    entries = Builder([]).components(value)
    return places.new_table(name, type_.items[0], [len(entries)], entries, span)


def _refuse_lost_digits(span: Span) -> None:
    message = "a computed index makes this list a table of f32, too narrow for this f64"
    raise error(Code.ANNOTATION, message, span, "annotate it, as in `NAME: f64[:] = [...]`")


def by_name(cx: Context, base: Selection, node: s.Attribute) -> Selection:
    whole, name = base.get(cx), node.name.id
    type_, is_array = type_at(whole), isinstance(whole, ArrayRef) and bool(whole.shape)
    key: Key | None = None
    if isinstance(whole, ArrayRef) and is_array and name == "shape":
        return Selection(node, Pack(tuple(Typed(size, INT) for size in whole.shape)))
    if isinstance(type_, Struct) and name in type_.fields:
        key = type_.fields.index(name)
    elif isinstance(type_, Matrix) and name == "T" and not is_array:
        key = "T"
    elif name in PARTS and not is_array and _holds_numbers(type_):
        if isinstance(whole, ArrayRef) and isinstance(type_, Scalar) and type_.kind == "c":
            return Selection(node, replace(whole, element=type_.plain, part=PARTS.index(name)))
        key = name
    elif name in ("conj", "conjugate") and not is_array and _holds_numbers(type_):
        return Selection(node, Builtin("conj", receiver=loaded(cx.b, whole)))
    elif isinstance(type_, Vector) and len(name) <= 4 and not is_array:
        for letters in (x[: type_.size] for x in _LETTERS if {*name} <= {*x[: type_.size]}):
            key = tuple(map(letters.index, name)) if name[1:] else letters.index(name)
    if key is None:
        text = cx.span(node.base).text
        text = text if isinstance(node.base, s.Name | s.Subscript | s.Call) else f"({text})"
        fix = for_attribute(text, type_, name, is_array)
        if isinstance(type_, Struct):
            fix = suggestion(name, [*type_.fields, *methods_of(type_)]) or fix
        cx.fail(Code.UNKNOWN_NAME, f"{_described(whole)} has no `.{name}`", node.name, fix)
    if isinstance(whole, ArrayRef) and isinstance(key, int):
        return Selection(node, places.part(whole, key))
    return Selection(node, parent=base, key=key)


def _holds_numbers(type_: Type | None) -> bool:
    return type_ is not None and not is_tuple(type_) and isinstance(axes_of(type_)[0], Scalar)


def loaded(b: Builder, value: Value) -> Value:
    """What an element in memory holds. Anything else stays as it is."""
    return places.load(b, value) if isinstance(value, ArrayRef) and not value.shape else value


def _described(whole: Value) -> str:
    return (
        str(whole.element) if isinstance(whole, ArrayRef) and not whole.shape else describe(whole)
    )


def items_in(b: Builder, whole: Value) -> list[Value]:
    if isinstance(whole, Typed) and isinstance(whole.type, Struct):
        return list(map(Typed, b.components(whole.inst), whole.type.items))
    return items_of(b, whole) or []


def part_of(b: Builder, whole: Value, key: Key) -> Value:
    if isinstance(key, tuple):
        return aggregates.assemble(b, Vector(F32, len(key)), [part_of(b, whole, k) for k in key])
    if isinstance(whole, ArrayRef):
        if isinstance(key, int):
            return places.load(b, places.part(whole, key))
        whole = places.load(b, whole)
    if isinstance(key, str) and key in PARTS:
        return aggregates.each_scalar(b, [whole], partial(part, b, position=PARTS.index(key)))
    if isinstance(key, str):
        return transposed(b, whole)
    if isinstance(key, Inst):
        return _picked(b, items_in(b, whole), key, 0)
    if isinstance(whole, Typed) and not isinstance(whole.type, Scalar):
        return wrap(b, b.extract(whole.inst, key), whole.type.items[key])
    return items_in(b, whole)[key]


def _picked(b: Builder, items: list[Value], index: Inst, first: int) -> Value:
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    sides = [_picked(b, items[:half], index, first), _picked(b, items[half:], index, first + half)]
    return merge(b, b.op("lt", widened(b, index), first + half), sides)


def widened(b: Builder, index: Inst) -> Inst:
    return b.cast(index, index.scalar.widened)


def transposed(b: Builder, whole: Value) -> Value:
    (rows, columns), scalars = aggregates.shape_of(whole), aggregates.scalars_of(b, whole)
    in_columns = [scalars[i * columns + j] for j in range(columns) for i in range(rows)]
    return aggregates.assemble(b, matrix(F32, columns, rows), in_columns, is_weak(whole))
