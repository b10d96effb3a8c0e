"""The syntax tree. `start` and `end` are offsets into the source text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields


@dataclass(eq=False, slots=True)
class Node:
    """Any part of a program, with how deep the tree under it is."""

    start: int
    end: int
    depth: int = field(default=0, kw_only=True)


@dataclass(eq=False, slots=True)
class Name(Node):
    """An identifier."""

    id: str


@dataclass(eq=False, slots=True)
class Constant(Node):
    """A number, a string, `True`, `False` or `None`."""

    value: bool | int | float | complex | str | None


@dataclass(eq=False, slots=True)
class WholeAxis(Node):
    """The `:` in `f32[:]`."""


@dataclass(eq=False, slots=True)
class Unary(Node):
    """`-a`, `+a`, `~a` or `not a`."""

    op: str
    operand: Node


@dataclass(eq=False, slots=True)
class Binary(Node):
    """`a + b`, or another arithmetic or bitwise operator."""

    op: str
    left: Node
    right: Node


@dataclass(eq=False, slots=True)
class Logical(Node):
    """`a and b and c`, or the same with `or`."""

    op: str
    operands: list[Node]


@dataclass(eq=False, slots=True)
class Comparison(Node):
    """`a < b`, or a chain such as `a < b <= c`."""

    ops: list[str]
    operands: list[Node]


@dataclass(eq=False, slots=True)
class Conditional(Node):
    """`a if condition else b`."""

    if_true: Node
    condition: Node
    if_false: Node


@dataclass(eq=False, slots=True)
class Keyword(Node):
    """`name=value`, in a call."""

    name: Name
    value: Node


@dataclass(eq=False, slots=True)
class Call(Node):
    """`f(a, name=b)`."""

    callee: Node
    args: list[Node]
    keywords: list[Keyword]


@dataclass(eq=False, slots=True)
class Subscript(Node):
    """`a[i, j]`."""

    base: Node
    indices: list[Node]


@dataclass(eq=False, slots=True)
class Attribute(Node):
    """`a.name`."""

    base: Node
    name: Name


@dataclass(eq=False, slots=True)
class Display(Node):
    """`(a, b)` or `[a, b]`."""

    items: list[Node]
    is_list: bool = False


@dataclass(eq=False, slots=True)
class ExpressionStatement(Node):
    """An expression on a line of its own."""

    value: Node


@dataclass(eq=False, slots=True)
class Assignment(Node):
    """`a = value`, or `a = b = value`."""

    targets: list[Node]
    value: Node


@dataclass(eq=False, slots=True)
class Annotated(Node):
    """`a: u32 = value`."""

    target: Node
    annotation: Node
    value: Node | None


@dataclass(eq=False, slots=True)
class Augmented(Node):
    """`a += value`, or the same with another operator."""

    op: str
    target: Node
    value: Node


@dataclass(eq=False, slots=True)
class Return(Node):
    """`return value`."""

    value: Node | None


@dataclass(eq=False, slots=True)
class Jump(Node):
    """`break`, `continue` or `pass`."""

    keyword: str


@dataclass(eq=False, slots=True)
class Assert(Node):
    """`assert condition, message`."""

    condition: Node
    message: Node | None


@dataclass(eq=False, slots=True)
class If(Node):
    """`if`, with its `elif`s and `else`. Like a loop, it spans only its first line."""

    branches: list[tuple[Node, list[Node]]]
    otherwise: list[Node]


@dataclass(eq=False, slots=True)
class While(Node):
    """`while condition:`."""

    condition: Node
    body: list[Node]


@dataclass(eq=False, slots=True)
class For(Node):
    """`for target in iterable:`."""

    target: Node
    iterable: Node
    body: list[Node]


@dataclass(eq=False, slots=True)
class Parameter(Node):
    """`name: annotation = default`, in a `def`."""

    name: Name
    annotation: Node | None
    default: Node | None


@dataclass(eq=False, slots=True)
class Def(Node):
    """A `def`, with its decorators."""

    decorators: list[Node]
    name: Name
    parameters: list[Parameter]
    returns: Node | None
    body: list[Node]


@dataclass(eq=False, slots=True)
class Class(Node):
    """A `class`, with its decorators."""

    decorators: list[Node]
    name: Name
    bases: list[Node]
    body: list[Node]


@dataclass(eq=False, slots=True)
class Import(Node):
    """`from module import name as alias`."""

    module: Name
    names: list[tuple[Name, Name]]
    """Each name in the module, and the name that it gets here."""


@dataclass(eq=False, slots=True)
class Unparsed(Node):
    """A definition with a syntax error. Its name stays defined, so that uses add no errors."""

    name: Name


def blocks_of(statement: Node) -> list[list[Node]]:
    if isinstance(statement, If):
        return [*(body for _, body in statement.branches), statement.otherwise]
    return [statement.body] if isinstance(statement, While | For) else []


def statements_in(block: Sequence[Node]) -> Iterator[Node]:
    for statement in block:
        yield statement
        for inner in blocks_of(statement):
            yield from statements_in(inner)


def nodes_in(node: Node) -> Iterator[Node]:
    """`node` and all under it, except the names of attributes and keywords."""
    pending: list[object] = [node]
    while pending:
        part = pending.pop()
        if isinstance(part, list | tuple):
            pending += part
        elif isinstance(part, Node):
            yield part
            pending += (getattr(part, own.name) for own in fields(part) if own.name != "name")


def targets_of(statement: Node) -> list[Name]:
    """The variables that `statement` itself assigns, wholly or in one component."""
    if isinstance(statement, Assignment):
        return [name for target in statement.targets for name in _names_in(target)]
    if isinstance(statement, Annotated | Augmented | For):
        return _names_in(statement.target)
    return []


def _names_in(target: Node) -> list[Name]:
    if isinstance(target, Display):
        return [name for item in target.items for name in _names_in(item)]
    if isinstance(target, Attribute):
        return _names_in(target.base)
    return [target] if isinstance(target, Name) else []


def is_docstring(statement: Node) -> bool:
    return (
        isinstance(statement, ExpressionStatement)
        and isinstance(statement.value, Constant)
        and isinstance(statement.value.value, str)
    )
