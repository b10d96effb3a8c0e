"""Works out a call's dimensions from its arrays, and checks that they agree."""

from collections.abc import Mapping

from lanewise.base.errors import ArgumentError
from lanewise.frontend.values.declarations import Declaration
from lanewise.ir import dims
from lanewise.ir.headings import Parameter, is_unnamed
from lanewise.ir.types import MAX_SIZE

Shape = tuple[int, ...]


def solve_dimensions(
    declaration: Declaration, shapes: Mapping[Parameter, Shape], known: dict[str, int]
) -> None:
    """Adds every dimension to `known`, which starts with the integer scalars and keywords."""
    origins: dict[str, Parameter] = {}
    formulas = []
    for parameter, shape in shapes.items():
        for axis, size in zip(parameter.shape, shape, strict=True):
            if isinstance(axis, str) and axis not in known:
                known[axis], origins[axis] = size, parameter
            elif isinstance(axis, tuple):
                formulas.append((parameter, axis, size))
    for _ in formulas:
        for parameter, axis, size in formulas:
            if solved := dims.solve(dims.substitute(axis, known), size):
                known[solved[0]], origins[solved[0]] = max(solved[1], 0), parameter

    for name in declaration.dimensions:
        if name not in known:
            if is_unnamed(name):
                array = name.partition(".")[0]
                raise ArgumentError(
                    f"`{declaration}` cannot tell the size of `{array}`; pass that array"
                )
            raise ArgumentError(
                f"no argument of `{declaration}` fixes `{name}`; pass it, as in {name}=100"
            )
        if not 0 <= known[name] <= MAX_SIZE:
            raise ArgumentError(f"`{name}` is {known[name]:,}; a size is from 0 to {MAX_SIZE:,}")
    for parameter, shape in shapes.items():
        expected = tuple([dims.evaluate(axis, known) for axis in parameter.shape])
        if expected != shape:
            raise _mismatch(declaration, parameter, shape, expected, known, origins)


def shape_of(parameter: Parameter, known: Mapping[str, int]) -> Shape:
    shape = tuple([dims.evaluate(axis, known) for axis in parameter.shape])
    if min(shape) < 0 or max(shape) > MAX_SIZE:
        raise ArgumentError(f"these arguments would give `{parameter}` the shape {shape}")
    return shape


def _mismatch(
    declaration: Declaration,
    parameter: Parameter,
    shape: Shape,
    expected: Shape,
    known: Mapping[str, int],
    origins: Mapping[str, Parameter],
) -> ArgumentError:
    wrong = [axis for axis, a, b in zip(parameter.shape, shape, expected, strict=True) if a != b]
    reasons = [
        f"{name} = {known[name]}" + (f" from `{origins[name].name}`" if name in origins else "")
        for name in dict.fromkeys(name for axis in wrong for name in dims.names(axis))
    ]
    because = f", since {' and '.join(reasons)}" if reasons else ""
    return ArgumentError(
        f"`{parameter}` of `{declaration.name}` must have shape {expected}{because}, "
        f"but it has shape {shape}"
    )
