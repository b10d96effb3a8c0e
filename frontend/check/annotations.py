"""Reads annotations and signatures."""

from lanewise.base import limits
from lanewise.base.errors import Code
from lanewise.frontend.check import constructors
from lanewise.frontend.check.arrays import known_integer
from lanewise.frontend.check.context import Context
from lanewise.frontend.check.expressions import evaluate
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values.aggregates import shape_of
from lanewise.frontend.values.arithmetic import OPERATORS
from lanewise.frontend.values.conversions import convert
from lanewise.frontend.values.declarations import CALLABLE, WEAK_FLOAT, Declaration, constant_value
from lanewise.frontend.values.kinds import (
    NOTHING,
    Literal,
    Typed,
    TypeRef,
    TypeVariable,
    Value,
    describe,
)
from lanewise.ir import dims
from lanewise.ir.dims import Dim
from lanewise.ir.headings import Kind, Parameter, unnamed_axis
from lanewise.ir.types import INT, MAX_SIZE, Scalar, Type, is_tuple, scalars_in

_WRAPPERS = {"Out": Kind.OUT, "InOut": Kind.INOUT, "ReadOnce": Kind.IN, "Const": Kind.CONST}


def value_type(cx: Context, node: s.Node) -> Type:
    """Reads an annotation that must be the type of a value."""
    if isinstance(node, s.Constant) and cx.unit.defines(str(node.value)):
        node = s.Name(node.start, node.end, str(node.value))  # as a method names its own class
    _, sizes = array_parts(cx, node) or (None, ())
    parts = (part for size in sizes for part in s.nodes_in(size))
    if any(isinstance(part, s.WholeAxis) or _is_dimension(cx, part) for part in parts):
        fix = (
            "give it a constant size; other arrays are parameters such as `x: f32[m, n]`, or come "
            "from `local` or `shared`"
        )
        cx.fail(Code.ANNOTATION, "an array type cannot be used here", node, fix)
    value = evaluate(cx, node)
    if not isinstance(value, TypeRef):
        fix = "write a type such as `u32`, `vec2[f32]` or `tuple[u64, u64]`, without quotes"
        cx.fail(Code.ANNOTATION, f"{describe(value)} is not a type", node, fix)
    return value.type


def _is_dimension(cx: Context, node: s.Node) -> bool:
    return isinstance(node, s.Name) and not cx.is_local(node.id) and not cx.unit.knows(node.id)


def builtin_named(cx: Context, node: s.Node) -> str | None:
    """Which built-in `node` names, unless the user's own name hides it."""
    if isinstance(node, s.Name) and not cx.is_local(node.id):
        return cx.unit.built_in(node.id)
    return None


def array_parts(cx: Context, node: s.Node) -> tuple[s.Node, list[s.Node]] | None:
    """The element and the axes of `T[...]`, if `node` is an array type."""
    if not isinstance(node, s.Subscript):
        return None
    if builtin_named(cx, node.base) in constructors.GENERIC:
        return None
    if isinstance(node.base, s.Name):
        evaluate(cx, node.base)  # `Tuple[...]` is better explained as an unknown name
    return node.base, node.indices


def element_type(cx: Context, node: s.Node) -> Type:
    element = value_type(cx, node)
    if is_tuple(element):
        fix = "use a struct, or one array for each item"
        cx.fail(Code.ANNOTATION, "an array cannot hold tuples", node, fix)
    return element


def declare(cx: Context, node: s.Def) -> Declaration:
    """Reads the signature and decorators of a `def`. `cx` is the context of its module."""
    names = [parameter.name.id for parameter in node.parameters]
    for position, parameter in enumerate(node.parameters):
        if parameter.name.id in names[:position]:
            message = f"two parameters are named `{parameter.name.id}`"
            cx.fail(Code.REDEFINED, message, parameter.name, "rename one")
    parameters = tuple(_parameter(cx, parameter, names) for parameter in node.parameters)
    declaration = Declaration(cx.unit, node, parameters)
    _read_decorators(cx, declaration)
    _check_shapes(cx, declaration)
    if node.returns is not None and not _is_none(cx, node.returns):
        if declaration.is_kernel:
            fix = "give it an `Out[...]` parameter; a call returns those"
            cx.fail(Code.RETURN, "a kernel cannot return a value", node.returns, fix)
        declaration.result = value_type(cx, node.returns)
        for scalar in scalars_in(declaration.result):
            if isinstance(scalar, TypeVariable) and scalar not in declaration.type_variables:
                message = f"no parameter has the type `{scalar}`, so nothing says what it is"
                cx.fail(Code.ANNOTATION, message, node.returns, "use it in a parameter")
    return declaration


def _is_none(cx: Context, node: s.Node) -> bool:
    return isinstance(node, s.Constant) and evaluate(cx, node) == NOTHING


def _read_decorators(cx: Context, declaration: Declaration) -> None:
    for decorator in declaration.node.decorators:
        call = decorator if isinstance(decorator, s.Call) else s.Call(0, 0, decorator, [], [])
        # The name is not looked up, so that a kernel may itself be called `kernel`.
        if (
            not isinstance(call.callee, s.Name)
            or call.callee.id != "kernel"
            or declaration.is_kernel
        ):
            fix = "write one `@kernel`, or nothing for a plain function"
            cx.fail(Code.UNSUPPORTED, "the only decorator is `@kernel`", decorator, fix)
        if call.args or [k.name.id for k in call.keywords] not in ([], ["workgroup"]):
            fix = "write `@kernel(workgroup=256)`"
            cx.fail(Code.CALL, "`@kernel` takes only `workgroup=`", decorator, fix)
        declaration.is_kernel = True
        declaration.workgroup = call.keywords[0].value if call.keywords else None


def _parameter(cx: Context, node: s.Parameter, names: list[str]) -> Parameter:
    name, annotation, span = node.name.id, node.annotation, cx.span(node.name)
    if annotation is None:
        fix = f"write `{name}: u32` for a scalar, or `{name}: f32[n]` for an array"
        cx.fail(Code.ANNOTATION, f"`{name}` needs a type", node.name, fix)
    kind, wrapper = Kind.SCALAR, ""
    if isinstance(annotation, s.Subscript) and len(annotation.indices) == 1:
        wrapper = builtin_named(cx, annotation.base) or ""
        kind = _WRAPPERS.get(wrapper, kind)
        annotation = annotation if kind is Kind.SCALAR else annotation.indices[0]

    if kind is not Kind.CONST and (parts := array_parts(cx, annotation)):
        element = element_type(cx, parts[0])
        if node.default is not None:
            cx.fail(Code.ANNOTATION, "an array has no default", node.default, "remove it")
        shape = tuple(
            unnamed_axis(name, axis) if isinstance(size, s.WholeAxis) else _axis(cx, size, names)
            for axis, size in enumerate(parts[1])
        )
        kind = Kind.IN if kind is Kind.SCALAR else kind
        return Parameter(name, kind, element, span, shape, is_read_once=wrapper == "ReadOnce")
    if kind not in (Kind.SCALAR, Kind.CONST):
        fix = f"for one value, write `{wrapper}[u32[1]]`; a function can return it instead"
        cx.fail(Code.ANNOTATION, f"`{wrapper}` needs an array type", annotation, fix)
    type_ = (_const_type if kind is Kind.CONST else value_type)(cx, annotation)
    parameter = Parameter(name, kind, type_, span)
    if node.default is None:
        return parameter
    return Parameter(name, kind, type_, span, default=_default(cx, parameter, node.default))


def _const_type(cx: Context, node: s.Node) -> Type:
    head = node.base if isinstance(node, s.Subscript) else node
    name = cx.unit.aliases.get(head.id, head.id) if isinstance(head, s.Name) else None
    if name in ("float", "Callable"):
        return WEAK_FLOAT if name == "float" else CALLABLE
    type_ = value_type(cx, node)
    if not isinstance(type_, Scalar) or isinstance(type_, TypeVariable):
        fix = "write `Const[int]`, `Const[float]`, `Const[bool]` or `Const[Callable]`"
        cx.fail(Code.ANNOTATION, f"a `Const` cannot be {type_}", node, fix)
    return type_


def _default(cx: Context, parameter: Parameter, node: s.Node) -> Value:
    value = evaluate(cx, node)
    if parameter.kind is Kind.CONST:
        return constant_value(cx.b, parameter, value)
    if any(isinstance(scalar, TypeVariable) for scalar in scalars_in(parameter.type)):
        if not isinstance(value, Literal | Typed) and not shape_of(value):
            cx.fail(Code.ANNOTATION, "this default must be a number", node, "write a number")
        return value
    inst = convert(cx.b, value, parameter.type, f"`{parameter.name}`")
    return Typed(inst, parameter.type) if not is_tuple(parameter.type) else value


def _axis(cx: Context, node: s.Node, parameters: list[str]) -> Dim:
    size = dims.substitute(_dim(cx, node, parameters, limits.NESTING), {})
    if isinstance(size, int) and not 0 <= size <= MAX_SIZE:
        cx.fail(Code.ANNOTATION, f"a size must be from 0 to {MAX_SIZE:,}", node, "change it")
    return size


def _dim(cx: Context, node: s.Node, parameters: list[str], depth: int) -> Dim:
    match node:
        case s.Name(id=name) if name in parameters or not cx.unit.defines_number(name):
            return name
        case s.Name() | s.Constant() | s.Unary():
            return known_integer(cx.b, evaluate(cx, node), "a size")
        case s.Binary(op=op, left=left, right=right) if (
            depth and OPERATORS.get(op) in dims.OPERATIONS
        ):
            op = OPERATORS[op]
        case s.Call(callee=s.Name(id=name), args=[left, right]) if depth and (
            op := cx.unit.aliases.get(name, name)
        ) in ("cdiv", "min", "max"):
            pass
        case _:
            fix = "use names, integers, `+ - * // % << >> **`, `cdiv`, `min` and `max`"
            cx.fail(Code.ANNOTATION, "this is not a dimension", node, fix)
    return op, _dim(cx, left, parameters, depth - 1), _dim(cx, right, parameters, depth - 1)


def _check_shapes(cx: Context, declaration: Declaration) -> None:
    by_name = {parameter.name: parameter for parameter in declaration.parameters}
    for array, node in zip(declaration.parameters, declaration.node.parameters, strict=True):
        for name in (name for axis in array.shape for name in dims.names(axis)):
            used = by_name.get(name)
            if used and (
                used.is_array or not (isinstance(used.type, Scalar) and used.type.is_integer)
            ):
                message = (
                    f"`{name}` is used as a size, but the parameter `{name}` is not an integer"
                )
                cx.fail(Code.ANNOTATION, message, node, "give the dimension another name")


def type_variable(cx: Context, name: str, node: s.Call) -> TypeRef:
    values = [evaluate(cx, arg) for arg in node.args[1:]]
    types = [v.type for v in values if isinstance(v, TypeRef) and type(v.type) is Scalar]
    first = node.args[0] if node.args else None
    if (
        not isinstance(first, s.Constant)
        or first.value != name
        or node.keywords
        or len(types) < len(values)
    ):
        fix = f'write `{name} = TypeVar("{name}")` or `{name} = TypeVar("{name}", u32, f32)`'
        cx.fail(Code.CALL, "`TypeVar` takes its own name, then scalar types", node, fix)
    choices = tuple(t.signed if t is INT else t for t in types if isinstance(t, Scalar))
    return TypeRef(TypeVariable(name, "?", 0, choices))
