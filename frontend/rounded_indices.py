"""Lets `math.floor(x)` in a decorated `def` be an index, as it is in Python.

Rounding gives a float in the language, and a float cannot be an index. So a rounding whose result
reaches one would be an error, and can give an `int` instead without changing any other program.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress

from lanewise.frontend.check.builtins import AS_INDEX
from lanewise.frontend.check.unit import Unit
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values.kinds import Abandoned, FunctionRef
from lanewise.ir.types import INT

_ROUNDINGS = ("floor", "ceil", "trunc", "round")
_TAKE_INTEGERS = ("range", "ndrange", "grid", "groups")
_KEEP_FLOATS = ("min", "max", "clamp", "abs")
_OPERATORS = ("+", "-", "*", "//", "%", "&", "|", "^", "<<", ">>")


def convert(unit: Unit, definition: s.Def, nodes: Iterable[s.Node], own: Container[str]) -> None:
    """Wraps each such call among the `nodes` of `definition`, whose `own` names hide the unit's."""

    def built_in(node: s.Node | None) -> str | None:
        return unit.built_in(node.id) if isinstance(node, s.Name) and node.id not in own else None

    assigned: dict[str, list[s.Node]] = defaultdict(list)
    pending: list[s.Node | None] = []
    for node in nodes:
        match node:
            case s.Subscript():
                pending += node.indices
            case s.Call() if built_in(node.callee) in _TAKE_INTEGERS:
                pending += node.args
            case s.Call(callee=s.Name(id=name)) if name not in own and unit.defines(name):
                pending += _int_arguments(unit, name, node)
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


def _int_arguments(unit: Unit, name: str, call: s.Call) -> list[s.Node]:
    with suppress(Abandoned):  # its error has been noted
        if isinstance(callee := unit.value(name), FunctionRef):
            parameters = callee.declaration.parameters
            given = {p.name: arg for p, arg in zip(parameters, call.args, strict=False)}
            given |= {keyword.name.id: keyword.value for keyword in call.keywords}
            return [given[p.name] for p in parameters if p.type is INT and p.name in given]
    return []


def _pairs(targets: list[s.Node], values: list[s.Node]) -> Iterator[tuple[str, s.Node]]:
    for target, value in zip(targets, values, strict=False):
        if isinstance(target, s.Name):
            yield target.id, value
        elif isinstance(target, s.Display) and isinstance(value, s.Display):
            yield from _pairs(target.items, value.items)
