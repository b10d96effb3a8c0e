"""Builds the body of a plain function, for one choice of types, constants and arrays."""

from lanewise.base.errors import Code, error
from lanewise.frontend.check import statements
from lanewise.frontend.check.context import Context
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values.conversions import check, wrap
from lanewise.frontend.values.kinds import ArrayRef, Literal, Typed, Value
from lanewise.frontend.values.variables import Scope, assigned_names
from lanewise.ir import dims
from lanewise.ir.builder import Builder
from lanewise.ir.dims import Dim
from lanewise.ir.headings import Kind, Parameter, is_unnamed
from lanewise.ir.nodes import Inst, Site, constant
from lanewise.ir.types import I32, INT, VOID


def open_scope(cx: Context, body: list[s.Node], scalars: dict[str, Value]) -> None:
    """Starts the scope of a function or kernel whose own statements are `body`."""
    assert cx.instance is not None
    node = cx.instance.declaration.node
    cx.scope = Scope(None, [*scalars, *assigned_names(body)], cx.lessons)
    cx.scope.statics |= cx.instance.statics
    types = {p.name: cx.concrete(p.type) for p in cx.instance.declaration.parameters}
    for name, value in scalars.items():
        cx.scope.declare(cx.at(node), name, types[name], node)
        cx.scope.assign(cx.b, name, value, node)


def build_function(cx: Context) -> None:
    assert cx.instance is not None
    declaration, function = cx.instance.declaration, cx.instance.function
    function.body = cx.b.block
    cx.result = cx.instance.result
    by_value = [p for p in declaration.parameters if p.kind is Kind.SCALAR]
    scalars = {
        p.name: wrap(cx.at(declaration.node), inst, cx.concrete(p.type))
        for p, inst in zip(by_value, function.params, strict=True)
    }
    open_scope(cx, list(s.statements_in(declaration.node.body)), scalars)
    _bind_dimensions(cx, [p for p in declaration.parameters if p.is_array], scalars)
    statements.block(cx, declaration.node.body)
    falls_off = cx.scope.flow.reachable and not cx.b.ended
    if cx.result != VOID and falls_off and not cx.errors and not cx.abandoned:
        message = f"`{declaration.name}` can reach its end without returning {cx.result}"
        cx.fail(Code.RETURN, message, declaration.node, "end every path with a `return`")


def _bind_dimensions(cx: Context, arrays: list[Parameter], scalars: dict[str, Value]) -> None:
    """Names the sizes of the array arguments, and checks those that the signature constrains."""
    b, statics = cx.b, cx.scope.statics
    known: dict[str, Inst] = {}
    for name, value in (statics | scalars).items():
        if isinstance(value, Typed):
            known[name] = value.inst
        elif isinstance(value, Literal) and isinstance(value.value, int):
            known[name] = constant(I32, value.value)
    axes = []
    for parameter in arrays:
        array = statics[parameter.name]
        assert isinstance(array, ArrayRef)
        axes += [(parameter, *pair) for pair in zip(parameter.shape, array.shape, strict=True)]
    for parameter, axis, size in sorted(axes, key=lambda entry: isinstance(entry[1], tuple)):
        b.span = parameter.span
        unknown = [name for name in dims.names(axis) if name not in known]
        if unknown:
            solved = _solve(b, axis, size, known) if len(unknown) == 1 else None
            if solved is None:
                message = f"nothing fixes `{unknown[0]}` in the shape of `{parameter.name}`"
                raise error(Code.ANNOTATION, message, b.span, "write `:`, or name the whole axis")
            known[unknown[0]] = solved
            if not is_unnamed(unknown[0]):
                statics[unknown[0]] = Typed(solved, INT)
        expected = b.dimension(axis, I32, known.__getitem__)
        if expected is not size:
            message = f"the array given for `{parameter}` has another size than {dims.show(axis)}"
            if expected.is_constant and size.is_constant:
                raise error(Code.CALL, message, b.span, "pass an array of that shape")
            check(b, b.op("eq", expected, size), Site(b.span, message))


def _solve(b: Builder, dim: Dim, size: Inst, known: dict[str, Inst]) -> Inst | None:
    while isinstance(dim, tuple):
        op, left, right = dim
        on_left = any(name not in known for name in dims.names(left))
        if op not in ("add", "sub", "mul"):
            return None
        other = b.dimension(right if on_left else left, I32, known.__getitem__)
        if op == "sub":
            size = b.op("add", size, other) if on_left else b.op("sub", other, size)
        else:
            size = b.op("sub" if op == "add" else "floordiv", size, other)
        dim = left if on_left else right
    return size
