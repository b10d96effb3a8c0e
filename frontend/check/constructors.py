"""Types that are applied or called: `vec3[f32]`, `f32[4]`, and `mat2(a, b, c, d)`."""

from math import prod

from lanewise.base import limits
from lanewise.base.errors import Code, counted, error
from lanewise.frontend.check import arrays
from lanewise.frontend.values import aggregates
from lanewise.frontend.values.arithmetic import boolean, truth
from lanewise.frontend.values.conversions import cast, convert
from lanewise.frontend.values.kinds import Literal, Typed, TypeRef, Value, describe, variables_in
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import constant
from lanewise.ir.types import (
    BOOL,
    F32,
    Matrix,
    Scalar,
    Tuple,
    Type,
    Vector,
    axes_of,
    element_of,
    fixed,
    is_tuple,
    map_scalars,
    matrix,
    stored,
)

# With no element type after them, these take the one that their arguments have.
FORMS: dict[str, Type] = {
    **{f"vec{size}": Vector(F32, size) for size in (2, 3, 4)},
    **{f"mat{size}": matrix(F32, size, size) for size in (2, 3, 4)},
}
GENERIC = (*FORMS, "mat", "tuple")
_EXAMPLES = {"tuple": "tuple[u32, f32]", "mat": "mat[f32, 2, 3]"}


def applied(b: Builder, name: str, values: list[Value]) -> TypeRef:
    """One of the `GENERIC` names, with what stands in its brackets."""
    types = [value.type for value in values if isinstance(value, TypeRef)]
    element = types[0] if len(types) == 1 and isinstance(values[0], TypeRef) else None
    if name == "tuple" and len(types) == len(values):
        type_: Type = Tuple(tuple(types))
    elif name == "mat" and isinstance(element, Scalar) and len(values) == 3:
        type_ = matrix(element, *_sizes(b, values[1:]))
    elif name in FORMS and isinstance(element, Scalar) and len(values) == 1:
        type_ = map_scalars(FORMS[name], lambda _: element)
    else:
        what = "a type and two sizes" if name == "mat" else "types"
        fix = f"write it like `{_EXAMPLES.get(name, f'{name}[f32]')}`"
        raise error(Code.ANNOTATION, f"`{name}[...]` takes {what}", b.span, fix)
    aggregates.check_size(b, type_)
    return TypeRef(type_)


def fixed_array(b: Builder, element: Type, sizes: list[Value]) -> TypeRef:
    if is_tuple(element):
        raise error(Code.ANNOTATION, "an array cannot hold tuples", b.span, "use a struct")
    aggregates.check_size(b, type_ := fixed(element, *_sizes(b, sizes)))
    return TypeRef(type_)


def _sizes(b: Builder, values: list[Value]) -> list[int]:
    sizes = [arrays.known_integer(b, value, "the size of a value") for value in values]
    if min(sizes) < 1:
        raise error(Code.ANNOTATION, "a value's size is at least 1", b.span, "change it")
    if prod(sizes) > limits.TUPLE_ITEMS:
        raise aggregates.too_large(b)
    return sizes


def construct(b: Builder, type_: Type, args: list[Value]) -> Value:
    """Calls a type that is not a struct."""
    if isinstance(type_, Scalar) and len(args) == 1:
        return aggregates.each_scalar(b, args, lambda value: _cast(b, value, type_))
    if isinstance(type_, Scalar) and type_.kind == "c" and len(args) == 2:
        return Typed(b.construct([cast(b, arg, type_.real).inst for arg in args], type_), type_)
    if is_tuple(type_) or isinstance(type_, Scalar):
        wanted = counted(1 if isinstance(type_, Scalar) else len(type_.items), "argument")
        fix = "write `(a, b)`" if isinstance(type_, Tuple) else "add or remove arguments"
        raise error(Code.CALL, f"`{type_}` takes {wanted}, not {len(args)}", b.span, fix)
    if not args:
        return Typed(constant(stored(type_), 0), type_)
    if not isinstance(axes_of(type_)[0], Scalar):
        value = args[0] if len(args) == 1 else aggregates.listed(b, args)
        return Typed(convert(b, value, type_, f"`{type_}`"), type_)
    element, scalars = element_of(type_), _components(b, str(type_), type_, args)
    if len(args) == 1 and aggregates.scalars_of(b, args[0])[1:]:
        scalars = [cast(b, scalar, element) for scalar in scalars]
    what = f"a component of {type_}"
    return aggregates.assemble(
        b, type_, [Typed(convert(b, x, element, what), element) for x in scalars], False
    )


def infer(b: Builder, name: str, args: list[Value]) -> Value:
    """Calls one of the `FORMS`."""
    zero: list[Value] = [Literal(0.0, b.span)]
    return aggregates.assemble(b, FORMS[name], _components(b, name, FORMS[name], args or zero))


def _cast(b: Builder, value: Value, to: Scalar) -> Value:
    return boolean(truth(b, value)) if to is BOOL and variables_in(value) else cast(b, value, to)


def _components(b: Builder, name: str, like: Type, args: list[Value]) -> list[Value]:
    """All of them, from one for all, from whole rows or smaller vectors, or from each by itself."""
    shape = axes_of(like)[1]
    parts = [aggregates.scalars_of(b, arg) for arg in args]
    scalars, count = [x for part in parts for x in part], prod(shape)
    if len(scalars) == 1 and count > 1:
        is_zero = isinstance(scalars[0], Literal) and scalars[0].value == 0
        if isinstance(like, Matrix) and not is_zero:
            message = "one number could mean every element of a matrix, or its diagonal"
            fix = f"write `x * eye({shape[0]}, f32)`, or add it to `{name}(0)`"
            raise error(Code.CALL, message, b.span, fix)
        return scalars * count
    if len(scalars) != count:
        noun = "element" if shape[1:] else "component"
        message = f"`{name}` takes {counted(count, noun)}, not {len(scalars)}"
        raise error(Code.CALL, message, b.span, "add or remove arguments")
    for arg, part in zip(args, parts, strict=True) if shape[1:] else ():
        own = aggregates.shape_of(arg)
        is_whole = len(args) == 1 and own in (shape, (count,), ())
        if not is_whole and len(part) != (1 if len(args) == count else count // shape[0]):
            message = f"`{name}` is built from whole rows or single elements, not {describe(arg)}"
            raise error(Code.CALL, message, b.span, f"give {shape[0]} rows of {shape[1]}")
    return scalars
