"""`name = overload(f, g)`: one name for functions whose parameters have different shapes."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import TypeAlias

from lanewise.base.errors import Code
from lanewise.frontend.check.context import Context
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values.declarations import Declaration
from lanewise.frontend.values.kinds import FunctionRef, Value, describe
from lanewise.ir.headings import Kind
from lanewise.ir.types import Type, axes_of, is_tuple

Shape: TypeAlias = tuple[int, ...]


def shape_of(type_: Type | None) -> Shape:
    """Empty unless it is a vector, a matrix or a fixed array."""
    return () if type_ is None or is_tuple(type_) else axes_of(type_)[1]


def _shapes(declaration: Declaration) -> dict[str, Shape]:
    return {p.name: shape_of(p.type) for p in declaration.parameters if p.kind is Kind.SCALAR}


def define(cx: Context, name: str, node: s.Call, values: list[Value]) -> FunctionRef:
    """The result has the first function's signature, which gives the arguments their names."""
    usage = f"write `{name} = overload(f, g)`, with two or more functions"
    if node.keywords or len(values) < 2:
        cx.fail(Code.CALL, "`overload` takes two or more functions", node, usage)
    members: list[Declaration] = []
    for value, arg in zip(values, node.args, strict=True):
        if not isinstance(value, FunctionRef) or value.declaration.is_kernel:
            what = "a kernel" if isinstance(value, FunctionRef) else describe(value)
            cx.fail(Code.CALL, f"`overload` takes plain functions, not {what}", arg, usage)
        members += value.declaration.overloads or [value.declaration]
    for one, other in combinations(members, 2):
        both = f"`{one.name}` and `{other.name}`"
        if [(p.name, p.kind) for p in one.parameters] != [
            (p.name, p.kind) for p in other.parameters
        ]:
            fix = "give them the same names, in the same order and of the same kinds"
            cx.fail(Code.CALL, f"{both} have different parameters", node, fix)
        if _shapes(one) == _shapes(other):
            fix = "use a `TypeVar` where only the types of the numbers differ"
            cx.fail(Code.CALL, f"{both} take the same shapes, so no call could choose", node, fix)
    first = members[0]
    named = replace(
        first.node, name=s.Name(node.start, node.end, name), start=node.start, end=node.end
    )
    return FunctionRef(replace(first, unit=cx.unit, node=named, overloads=tuple(members)))


def fitting(declaration: Declaration, fits: Callable[[str, Shape], bool]) -> list[Declaration]:
    """The overloads for which each argument, by name, `fits` its parameter's shape."""
    shapes = {member: _shapes(member) for member in declaration.overloads}
    # The other parameters are left to the chosen function, whose errors say more.
    deciding = [
        name for name in _shapes(declaration) if len({x[name] for x in shapes.values()}) > 1
    ]
    return [member for member, own in shapes.items() if all(fits(x, own[x]) for x in deciding)]


def listed(members: list[Declaration] | tuple[Declaration, ...]) -> str:
    return " and ".join(f"`{str(member).partition(' -> ')[0]}`" for member in members)
