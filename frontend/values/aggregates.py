"""Takes vectors, matrices and fixed arrays apart, and puts them together.

One whose components are all weak stays a `Pack`, so that it adapts as a literal does.
"""

from collections.abc import Callable, Iterator, Sequence

from lanewise.base import limits
from lanewise.base.errors import Code, error
from lanewise.frontend.values.conversions import as_type, common_type, convert, items_of
from lanewise.frontend.values.kinds import (
    Literal,
    Pack,
    Typed,
    Value,
    describe,
    is_complex,
    is_float,
    is_weak,
    type_of,
)
from lanewise.ir.builder import Builder
from lanewise.ir.records import put_together
from lanewise.ir.types import (
    C64,
    F32,
    INT,
    Fixed,
    Matrix,
    Scalar,
    Struct,
    Tuple,
    Type,
    Vector,
    axes_of,
    element_of,
    is_tuple,
    map_scalars,
    stored,
)


def shape_of(value: Value) -> tuple[int, ...]:
    """Empty unless it is a vector, a matrix or a fixed array of numbers."""
    type_ = type_of(value)
    if not isinstance(type_, Vector | Matrix | Fixed):
        return ()
    core, shape = axes_of(type_)
    return shape if isinstance(core, Scalar) else ()


def common_element(b: Builder, values: Sequence[Value], what: str) -> Scalar | None:
    """The `common_type` of their components."""
    return common_type(b, list(map(any_component, values)), what)


def any_component(value: Value) -> Value:
    """Stands for a component where only the type matters."""
    if isinstance(value, Pack) and shape_of(value):
        return any_component(value.items[0])
    if isinstance(value, Typed) and shape_of(value):
        return Typed(value.inst, element_of(value.type))
    return value


def scalars_of(b: Builder, value: Value) -> list[Value]:
    """Its components, row by row."""
    items = items_of(b, value)
    return [value] if items is None else [x for item in items for x in scalars_of(b, item)]


def assemble(b: Builder, like: Type, scalars: Sequence[Value], may_be_weak: bool = True) -> Value:
    """A value with the form of `like`, in the type that `scalars` have in common."""
    element = common_type(b, scalars, "one vector, matrix or list")
    if element is None:
        element = (
            C64 if any(map(is_complex, scalars)) else F32 if any(map(is_float, scalars)) else INT
        )
        if element is F32:
            scalars = [_as_float(x) for x in scalars]
        if may_be_weak and all(type_of(x) is element for x in scalars):
            return _packed(like, iter(scalars))
    type_ = map_scalars(like, lambda _: element)
    return Typed(put_together(b, stored(type_), (as_type(b, x, element) for x in scalars)), type_)


def _as_float(value: Value) -> Value:
    is_exact = isinstance(value, Literal) and abs(value.value) <= 2**53
    return (
        Literal(float(value.value), value.span)
        if isinstance(value, Literal) and is_exact
        else value
    )


def _packed(like: Type, scalars: Iterator[Value]) -> Value:
    if isinstance(like, Scalar):
        return next(scalars)
    return Pack(tuple(_packed(item, scalars) for item in like.items), type(like))


def form_of(b: Builder, values: Sequence[Value]) -> Type:
    """The type of the operand that the others broadcast to, as in numpy."""
    shaped = [value for value in values if shape_of(value)]
    widest = max(shaped, key=lambda x: (len(shape_of(x)), not isinstance(type_of(x), Fixed)))
    for value in shaped:
        if shape_of(widest)[-len(shape_of(value)) :] != shape_of(value):
            message = f"{' and '.join(map(describe, shaped))} have different sizes"
            raise error(Code.OPERANDS, message, b.span, "build one from the other's components")
    like = type_of(widest)
    assert like is not None
    return like


def each(b: Builder, values: Sequence[Value], apply: Callable[[list[Value]], Value]) -> Value:
    """Applies a function of scalars to each component."""
    if not any(map(shape_of, values)):
        return apply(list(values))
    like = form_of(b, values)
    assert not isinstance(like, Scalar)
    rank = len(axes_of(like)[1])
    parts = [items_of(b, x) if len(shape_of(x)) == rank else None for x in values]
    results = [
        apply([x if own is None else own[k] for own, x in zip(parts, values, strict=True)])
        for k in range(len(like.items))
    ]
    is_typed = any(shape_of(x) and not is_weak(any_component(x)) for x in values)
    return assemble(b, like, [x for result in results for x in scalars_of(b, result)], not is_typed)


def each_scalar(b: Builder, values: Sequence[Value], apply: Callable[..., Value]) -> Value:
    """Like `each`, but it goes all the way down, and passes the scalars one by one."""
    if not any(map(shape_of, values)):
        return apply(*values)
    return each(b, values, lambda row: each_scalar(b, row, apply))


def listed(b: Builder, items: Sequence[Value]) -> Value:
    """The fixed array `[a, b, c]`."""
    types = [type_of(item) for item in items]
    first = types[0] if types else None
    if first is None or is_tuple(first):
        fix = "give it one or more numbers, vectors, matrices, structs or lists"
        what = f"hold {describe(items[0])}" if items else "be empty"
        raise error(Code.CONVERSION, f"a fixed array cannot {what}", b.span, fix)
    like = Fixed((first,) * len(items))
    check_size(b, like)
    has_structs = isinstance(axes_of(first)[0], Struct)
    for item, type_ in zip(items, types, strict=True):
        is_alike = type_ == first if has_structs else _has_form(type_, first)
        if not is_alike:
            message = f"a fixed array cannot hold both {describe(items[0])} and {describe(item)}"
            raise error(Code.CONVERSION, message, b.span, "use a tuple or a struct")
    if has_structs:
        return Typed(convert(b, Pack(tuple(items), Fixed), like, "an item"), like)
    return assemble(b, like, [x for item in items for x in scalars_of(b, item)])


def _has_form(type_: Type | None, like: Type) -> bool:
    if type_ is None or is_tuple(type_):
        return False
    core, shape = axes_of(type_)
    return isinstance(core, Scalar) and shape == axes_of(like)[1]


def check_size(b: Builder, whole: Type | Pack) -> None:
    parts: list[object] = list(whole.items) if isinstance(whole, Tuple | Pack) else []
    for part in parts:
        part = part.type if isinstance(part, Typed) else part
        parts += part.items if isinstance(part, Tuple | Pack) else ()
        if len(parts) > limits.TUPLE_ITEMS:
            raise too_large(b)


def too_large(b: Builder) -> Exception:
    message = (
        f"a tuple, a list or a struct may hold {limits.TUPLE_ITEMS} values, inner ones included"
    )
    return error(Code.LIMIT, message, b.span, "use a table or a `local` array")
