"""Lets `math.floor(x)` in a decorated `def` be an index, as it is in Python.

Rounding gives a float in the language, and a float cannot be an index. So a rounding whose result
reaches one would be an error, and can give an `int` instead without changing any other program.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from lanewise.frontend.check.builtins import AS_INDEX
from lanewise.frontend.syntax import tree as s

# Gives the built-in that a node names, if it names one.
BuiltInOf: TypeAlias = Callable[[s.Node | None], str | None]

_ROUNDINGS = ("floor", "ceil", "trunc", "round")
_TAKE_INTEGERS = ("range", "ndrange", "grid", "groups")
_KEEP_FLOATS = ("min", "max", "clamp", "abs")
_OPERATORS = ("+", "-", "*", "//", "%", "&", "|", "^", "<<", ">>")


def convert(definition: s.Def, nodes: Iterable[s.Node], built_in: BuiltInOf) -> None:
    """Wraps each such call among the `nodes` of `definition` in a conversion."""
    assigned: dict[str, list[s.Node]] = defaultdict(list)
    pending: list[s.Node | None] = []
    for node in nodes:
        match node:
            case s.Subscript():
                pending += node.indices
            case s.Call() if built_in(node.callee) in _TAKE_INTEGERS:
                pending += node.args
            case s.Annotated() if built_in(node.annotation) == "int":
                pending += node.target, node.value
            case s.Return() if built_in(definition.returns) == "int":
                pending.append(node.value)
            case s.Assignment():
                for name, value in _pairs(node.targets, [node.value] * len(node.targets)):
                    assigned[name].append(value)
            case s.Augmented(target=s.Name(id=name)) if node.op in _OPERATORS:
                assigned[name].append(node.value)
    while pending:
        match found := pending.pop():
            case s.Name():
                pending += assigned.pop(found.id, ())
            case s.Binary() if found.op in _OPERATORS:
                pending += found.left, found.right
            case s.Unary() if found.op != "not":
                pending.append(found.operand)
            case s.Conditional():
                pending += found.if_true, found.if_false
            case s.Display():
                pending += found.items
            case s.Call() if built_in(found.callee) in _KEEP_FLOATS:
                pending += found.args
            case s.Call(args=[_], keywords=[]) if built_in(found.callee) in _ROUNDINGS:
                at = found.start, found.end
                found.args = [s.Call(*at, found.callee, found.args, [])]
                found.callee = s.Name(*at, AS_INDEX)


def _pairs(targets: list[s.Node], values: list[s.Node]) -> Iterator[tuple[str, s.Node]]:
    for target, value in zip(targets, values, strict=False):
        if isinstance(target, s.Name):
            yield target.id, value
        elif isinstance(target, s.Display) and isinstance(value, s.Display):
            yield from _pairs(target.items, value.items)
