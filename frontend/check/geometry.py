"""The built-ins on whole vectors and matrices. Sums run from the first component to the last."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial, reduce
from typing import NoReturn

from lanewise.base.errors import Code, CompileError, error
from lanewise.frontend.check import arrays
from lanewise.frontend.values.aggregates import (
    assemble,
    common_element,
    each_scalar,
    scalars_of,
    shape_of,
)
from lanewise.frontend.values.arithmetic import apply, boolean, merge, truth
from lanewise.frontend.values.conversions import as_type, cast, items_of, settle
from lanewise.frontend.values.kinds import (
    Literal,
    Pack,
    Typed,
    TypeRef,
    Value,
    describe,
    is_complex,
    type_of,
)
from lanewise.ir.builder import Builder, new_function
from lanewise.ir.nodes import Function, constant, parameter
from lanewise.ir.types import (
    F32,
    F64,
    INT,
    Scalar,
    Type,
    axes_of,
    element_of,
    matrix,
    row,
    stored,
)

Build = Callable[..., Value]

# Cofactors take time and rounding errors that grow quickly with the size.
_LARGEST_INVERTED = 6


def _refuse(b: Builder, name: str, needs: str, values: Sequence[Value]) -> NoReturn:
    message = f"`{name}` needs {needs}, not {' and '.join(map(describe, values))}"
    raise error(Code.OPERANDS, message, b.span, "check the operands' sizes and types")


def _total(b: Builder, terms: Sequence[Value]) -> Value:
    return reduce(lambda x, y: apply(b, "add", [x, y]), terms)


def _times(b: Builder, x: Value, y: Value) -> Value:
    return apply(b, "mul", [x, y])


def _rows(b: Builder, value: Value) -> list[Value]:
    return items_of(b, value) or []


def _called(b: Builder, name: str, build: Build, *values: Value) -> Value:
    """What `build` gives, through a function that keeps the built-in's name in the WGSL."""
    element = common_element(b, values, "`@`" if name == "matmul" else f"`{name}`")
    if element is None or all(isinstance(x, Pack) or _is_constant(x) for x in values):
        return build(b, *values)  # it may stay weak, or be a constant
    args = [each_scalar(b, [value], lambda x: _converted(b, x, element)) for value in values]
    try:
        function, result = _function(name, build, tuple(filter(None, map(type_of, args))))
    except CompileError as problem:
        raise CompileError(replace(problem.diagnostics[0], span=b.span)) from None
    return Typed(b.call(function, *(settle(b, arg) for arg in args)), result)


def _is_constant(value: Value) -> bool:
    return isinstance(value, Typed) and value.inst.is_constant


def _converted(b: Builder, value: Value, to: Scalar) -> Value:
    return Typed(as_type(b, value, to), to)


@lru_cache(maxsize=256)
def _function(name: str, build: Build, types: tuple[Type, ...]) -> tuple[Function, Type]:
    params = [parameter(stored(type_), letter) for type_, letter in zip(types, "ab", strict=False)]
    shapes = dict.fromkeys("x".join(map(str, axes_of(type_)[1])) for type_ in types)
    function, b = new_function("_".join([name, *shapes, str(element_of(types[0]))]), params)
    value = build(b, *map(Typed, params, types))
    result = type_of(value)
    assert result is not None
    b.emit("return", [settle(b, value)])
    function.result = stored(result)
    return function, result


def _require_vectors(b: Builder, name: str, *values: Value) -> None:
    shapes = set(map(shape_of, values))
    if len(shapes) > 1 or len(shapes.pop()) != 1:
        _refuse(b, name, "two vectors of one size" if values[1:] else "a vector", values)


def _as_floats(b: Builder, value: Value) -> Value:
    """A vector of `int`s has a length, as `sqrt` of an `int` has a value."""
    is_int = isinstance(value, Typed) and element_of(value.type) is INT
    return each_scalar(b, [value], lambda x: cast(b, x, F32)) if is_int else value


def _dot(b: Builder, x: Value, y: Value) -> Value:
    return _total(b, _rows(b, _times(b, x, y)))


def dot(b: Builder, x: Value, y: Value) -> Value:
    if 2 in (len(shape_of(x)), len(shape_of(y))):
        return matmul(b, x, y)
    _require_vectors(b, "dot", x, y)
    return _called(b, "dot", _dot, x, y)


def _cross(b: Builder, x: Value, y: Value) -> Value:
    p, q = _rows(b, x), _rows(b, y)

    def minor(i: int, j: int) -> Value:
        return apply(b, "sub", [_times(b, p[i], q[j]), _times(b, p[j], q[i])])

    if len(p) == 2:
        return minor(0, 1)
    return assemble(b, row(F32, 3), [minor(1, 2), minor(2, 0), minor(0, 1)], isinstance(x, Pack))


def cross(b: Builder, x: Value, y: Value) -> Value:
    if {shape_of(x), shape_of(y)} not in ({(2,)}, {(3,)}):
        _refuse(b, "cross", "two vectors of 3 components, or of 2", [x, y])
    return _called(b, "cross", _cross, x, y)


def _length(b: Builder, x: Value) -> Value:
    first = scalars_of(b, x)[0]
    if isinstance(first, Typed) and first.type is not INT and element_of(first.type).kind in "bui":
        message = f"a length needs floats, not {describe(x)}"
        raise error(Code.OPERANDS, message, b.span, "cast it with `f32(...)`")
    magnitudes = apply(b, "abs", [x]) if is_complex(first) else x
    return apply(b, "sqrt", [_dot(b, magnitudes, magnitudes)])


def length(b: Builder, x: Value) -> Value:
    _require_vectors(b, "length", x)
    return _called(b, "length", _length, _as_floats(b, x))


def distance(b: Builder, x: Value, y: Value) -> Value:
    _require_vectors(b, "distance", x, y)
    return length(b, apply(b, "sub", [x, y]))


def _normalize(b: Builder, x: Value) -> Value:
    return apply(b, "div", [x, _length(b, x)])


def normalize(b: Builder, x: Value) -> Value:
    _require_vectors(b, "normalize", x)
    return _called(b, "normalize", _normalize, _as_floats(b, x))


def mix(b: Builder, x: Value, y: Value, share: Value) -> Value:
    rest = apply(b, "sub", [Literal(1, b.span), share])
    return _total(b, [_times(b, x, rest), _times(b, y, share)])


def _outer(b: Builder, x: Value, y: Value) -> Value:
    products = [p for item in _rows(b, x) for p in _rows(b, _times(b, item, y))]
    return assemble(b, matrix(F32, *shape_of(x), *shape_of(y)), products, isinstance(x, Pack))


def outer(b: Builder, x: Value, y: Value) -> Value:
    if len(shape_of(x)) != 1 or len(shape_of(y)) != 1:
        _refuse(b, "outer", "two vectors", [x, y])
    return _called(b, "outer", _outer, x, y)


def _components(b: Builder, name: str, x: Value) -> list[Value]:
    scalars = scalars_of(b, x)
    if not scalars or not all(isinstance(type_of(each), Scalar) for each in scalars):
        message = f"`{name}` takes a vector, a matrix, a tuple or a fixed array, not {describe(x)}"
        raise error(Code.OPERANDS, message, b.span, "go through an array's elements in a loop")
    return scalars


def total(b: Builder, x: Value) -> Value:
    def widened(value: Value) -> Value:
        type_ = type_of(value)
        assert isinstance(type_, Scalar)
        is_narrow = type_.kind in "bui" and type_.bits < 32
        return cast(b, value, INT) if is_narrow else value

    return _total(b, list(map(widened, _components(b, "sum", x))))


def _joined(name: str, op: str, b: Builder, x: Value) -> Value:
    return boolean(reduce(partial(b.op, op), (truth(b, each) for each in _components(b, name, x))))


any_of, all_of = partial(_joined, "any", "or"), partial(_joined, "all", "and")


def where(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    if not shape_of(condition) and not (bool(shape_of(x)) ^ bool(shape_of(y))):
        return merge(b, truth(b, condition), [x, y])
    return each_scalar(b, [condition, x, y], lambda c, *sides: merge(b, truth(b, c), list(sides)))


def _matmul(b: Builder, x: Value, y: Value) -> Value:
    if len(shape_of(x)) == 1:
        return _total(b, list(map(partial(_times, b), _rows(b, x), _rows(b, y))))
    rows = [_dot(b, r, y) if len(shape_of(y)) == 1 else _matmul(b, r, y) for r in _rows(b, x)]
    like = (matrix if shape_of(y)[1:] else row)(F32, len(rows), *shape_of(y)[1:])
    return assemble(b, like, [each for r in rows for each in scalars_of(b, r)], isinstance(x, Pack))


def matmul(b: Builder, x: Value, y: Value) -> Value:
    left, right = shape_of(x), shape_of(y)
    if not (0 < len(left) <= 2 and 0 < len(right) <= 2 and left[-1] == right[0]):
        _refuse(b, "@", "a left side with as many columns as the right has rows", [x, y])
    return _called(b, "matmul", _matmul, x, y)


def eye(b: Builder, size: Value, element: Value | None = None) -> Value:
    count = arrays.known_integer(b, size, "the size of `eye`")
    type_ = element.type if isinstance(element, TypeRef) else element
    if not 1 <= count <= 15 or not isinstance(type_, Scalar | None):
        message = "`eye` takes a size from 1 to 15, and a scalar type"
        raise error(Code.CALL, message, b.span, "write it like `eye(3, f32)`")
    ones: list[Value] = [Literal(float(k % (count + 1) == 0), b.span) for k in range(count**2)]
    ones = [cast(b, one, type_) for one in ones] if type_ else ones
    return assemble(b, matrix(F32, count, count), ones, type_ is None)


def _size_of_square(b: Builder, name: str, x: Value, largest: int) -> int:
    shape = shape_of(x)
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] > largest:
        _refuse(b, name, f"a square matrix of up to {largest} rows", [x])
    return shape[0]


def trace(b: Builder, x: Value) -> Value:
    size = _size_of_square(b, "trace", x, 16)
    return total(b, Pack(tuple(scalars_of(b, x)[:: size + 1])))


def _minors(b: Builder, x: Value) -> Callable[[tuple[int, ...], tuple[int, ...]], Value]:
    """Gives the determinant of any choice of rows and columns, and computes each once."""
    size, scalars = shape_of(x)[0], scalars_of(b, x)

    @cache
    def minor(rows: tuple[int, ...], columns: tuple[int, ...]) -> Value:
        if len(rows) <= 1:
            return scalars[rows[0] * size + columns[0]] if rows else Literal(1, b.span)
        terms = [
            _times(b, scalars[rows[0] * size + j], minor(rows[1:], _without(columns, j)))
            for j in columns
        ]
        steps = zip(("sub", "add") * size, terms[1:], strict=False)
        return reduce(lambda left, step: apply(b, step[0], [left, step[1]]), steps, terms[0])

    return minor


def _without(positions: tuple[int, ...], left_out: int) -> tuple[int, ...]:
    return tuple(k for k in positions if k != left_out)


def _det(b: Builder, x: Value) -> Value:
    every = tuple(range(shape_of(x)[0]))
    return _minors(b, x)(every, every)


def det(b: Builder, x: Value) -> Value:
    _size_of_square(b, "det", x, _LARGEST_INVERTED)
    return _called(b, "det", _det, x)


def _balancing_factor(b: Builder, line: Value) -> Value:
    """The power of two that brings the largest of a row's elements near 1."""
    type_ = type_of(scalars_of(b, line)[0])
    if not isinstance(line, Typed) or not isinstance(type_, Scalar) or type_ not in (F32, F64):
        return Literal(1, b.span)
    shift, top = (23, 254) if type_ is F32 else (52, 2046)
    bits = (b.bitcast(each, type_.unsigned) for each in b.components(line.inst))
    largest = reduce(partial(b.op, "max"), (b.op("and", x, top + 1 << shift) for x in bits))
    factor = b.op(
        "sub", constant(largest.type, top << shift), b.op("min", largest, top - 1 << shift)
    )
    return Typed(b.bitcast(factor, type_), type_)


def _inv(b: Builder, x: Value) -> Value:
    first = scalars_of(b, x)[0]
    if isinstance(first, Typed) and first.type is not INT and element_of(first.type).kind in "bui":
        message = f"`inv` needs floats, not {describe(x)}"
        raise error(Code.OPERANDS, message, b.span, "cast it with `f32(...)`")
    if isinstance(first, Typed) and (narrow := element_of(first.type)).bits == 16:
        wide = _inv(b, each_scalar(b, [x], lambda each: cast(b, each, F32)))
        return each_scalar(b, [wide], lambda each: cast(b, each, narrow))
    # Scaling the rows is exact, and keeps the determinant of a very large or small matrix in range.
    rows, every, like = _rows(b, x), tuple(range(shape_of(x)[0])), matrix(F32, *shape_of(x))
    factors = [_balancing_factor(b, line) for line in rows]
    scaled = map(partial(_times, b), rows, factors)
    minor = _minors(b, assemble(b, like, [each for line in scaled for each in scalars_of(b, line)]))
    reciprocal = apply(b, "div", [Literal(1, b.span), minor(every, every)])
    elements = []
    for i in every:
        for j in every:
            share = _times(b, minor(_without(every, j), _without(every, i)), reciprocal)
            elements.append(
                _times(b, apply(b, "neg", [share]) if (i + j) % 2 else share, factors[j])
            )
    return assemble(b, like, elements)


def inv(b: Builder, x: Value) -> Value:
    _size_of_square(b, "inv", x, _LARGEST_INVERTED)
    return _called(b, "inv", _inv, _as_floats(b, x))


# For each built-in: its parameters, its entry in the manual, and what builds it.
BUILT_INS: dict[str, tuple[str, str, Build]] = {
    "dot": ("a, b", "The sum of `a * b`. With a matrix, `a @ b`.", dot),
    "cross": ("a, b", "The cross product; of two `vec2`s, its one component.", cross),
    "length": ("a", "`sqrt(dot(a, a))`.", length),
    "distance": ("a, b", "`length(a - b)`.", distance),
    "normalize": ("a", "`a / length(a)`.", normalize),
    "mix": ("a, b, t", "`a * (1 - t) + b * t`, of scalars too.", mix),
    "outer": ("a, b", "The matrix of each `a[i] * b[j]`.", outer),
    "sum": ("a", "The sum of the components; an `int`, for bools and narrow integers.", total),
    "any": ("a", "Whether any component is true.", any_of),
    "all": ("a", "Whether every component is true.", all_of),
    "where": ("c, a, b", "`a if c else b` for each component. Both sides are evaluated.", where),
    "eye": ("n, T=f32", "The identity matrix.", eye),
    "trace": ("m", "The sum of the diagonal.", trace),
    "det": ("m", "The determinant, by cofactors, of up to 6 rows.", det),
    "inv": ("m", "The inverse, likewise. That of a singular matrix is not finite.", inv),
}
