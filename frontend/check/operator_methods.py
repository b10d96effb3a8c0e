"""A struct's methods for Python's operators, such as `__mul__`."""

from typing import NoReturn

from lanewise.base.errors import Code
from lanewise.frontend.check import calls
from lanewise.frontend.check.context import Context
from lanewise.frontend.check.structs import methods_of
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values.arithmetic import boolean, truth
from lanewise.frontend.values.declarations import Declaration
from lanewise.frontend.values.kinds import FunctionRef, Value, describe, type_of
from lanewise.ir.types import Struct

_ARITHMETIC = {
    "+": "add", "-": "sub", "*": "mul", "@": "matmul", "/": "truediv", "//": "floordiv", "%": "mod",
    "**": "pow", "&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift",
}  # fmt: skip
# Each operator's method of the left operand, and that of the right.
_BINARY = {
    **{symbol: (f"__{name}__", f"__r{name}__") for symbol, name in _ARITHMETIC.items()},
    "==": ("__eq__", "__eq__"), "!=": ("__ne__", "__ne__"),
    "<": ("__lt__", "__gt__"), "<=": ("__le__", "__ge__"),
    ">": ("__gt__", "__lt__"), ">=": ("__ge__", "__le__"),
}  # fmt: skip
_UNARY = {"-": "__neg__", "+": "__pos__", "~": "__invert__"}
NAMES = frozenset({*(name for pair in _BINARY.values() for name in pair), *_UNARY.values()})


def binary(cx: Context, node: s.Node, symbol: str, left: Value, right: Value) -> Value | None:
    """None unless an operand is a struct."""
    structs = [x for x in map(type_of, (left, right)) if isinstance(x, Struct)]
    if not structs:
        return None
    names, orders = _BINARY[symbol], ((left, right), (right, left))
    found = [
        (method, operands)
        for name, operands in zip(names, orders, strict=True)
        if (method := _method(operands[0], name))
    ]
    # Where Python's would return `NotImplemented`, a method here has a parameter of another type.
    fitting = [(f, x) for f, x in found if [p.type for p in f.parameters[1:2]] == [type_of(x[1])]]
    if found:
        return _called(cx, node, *(fitting or found)[0])
    if symbol == "!=" and (_method(left, "__eq__") or _method(right, "__eq__")):
        is_equal = binary(cx, node, "==", left, right)
        assert is_equal is not None
        return boolean(cx.b.op("not", truth(cx.b, is_equal)))
    message = f"there is no `{symbol}` of {describe(left)} and {describe(right)}"
    _refuse(cx, node, message, structs[0], names[type_of(left) != structs[0]])


def unary(cx: Context, node: s.Unary, operand: Value) -> Value | None:
    """None unless the operand is a struct."""
    if not isinstance(struct := type_of(operand), Struct):
        return None
    if method := _method(operand, _UNARY[node.op]):
        return _called(cx, node, method, (operand,))
    _refuse(cx, node, f"there is no `{node.op}` of {struct}", struct, _UNARY[node.op])


def _method(value: Value, name: str) -> Declaration | None:
    method = methods_of(type_of(value)).get(name)
    function = method.resolve() if method and not method.decorator else None
    return function.declaration if isinstance(function, FunctionRef) else None


def _called(cx: Context, node: s.Node, method: Declaration, operands: tuple[Value, ...]) -> Value:
    return calls.call(cx, node, method, [calls.Given(None, node, x) for x in operands])


def _refuse(cx: Context, node: s.Node, message: str, struct: Struct, name: str) -> NoReturn:
    fix = f"take one of its fields, such as `.{struct.fields[0]}`, or define `{struct}.{name}`"
    cx.fail(Code.OPERANDS, message, node, fix)
