"""The syntax tree. `start` and `end` are offsets into the source text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field


@dataclass(eq=False, slots=True)
class Node:
    start: int
    end: int
    depth: int = field(default=0, kw_only=True)


@dataclass(eq=False, slots=True)
class Name(Node):
    id: str


@dataclass(eq=False, slots=True)
class Constant(Node):
    value: bool | int | float | str | None


@dataclass(eq=False, slots=True)
class WholeAxis(Node):
    pass


@dataclass(eq=False, slots=True)
class Unary(Node):
    op: str
    operand: Node


@dataclass(eq=False, slots=True)
class Binary(Node):
    op: str
    left: Node
    right: Node


@dataclass(eq=False, slots=True)
class Logical(Node):
    op: str
    operands: list[Node]


@dataclass(eq=False, slots=True)
class Comparison(Node):
    ops: list[str]
    operands: list[Node]


@dataclass(eq=False, slots=True)
class Conditional(Node):
    if_true: Node
    condition: Node
    if_false: Node


@dataclass(eq=False, slots=True)
class Keyword(Node):
    name: Name
    value: Node


@dataclass(eq=False, slots=True)
class Call(Node):
    callee: Node
    args: list[Node]
    keywords: list[Keyword]


@dataclass(eq=False, slots=True)
class Subscript(Node):
    base: Node
    indices: list[Node]


@dataclass(eq=False, slots=True)
class Attribute(Node):
    base: Node
    name: Name


@dataclass(eq=False, slots=True)
class Display(Node):
    items: list[Node]
    is_list: bool = False


@dataclass(eq=False, slots=True)
class ExpressionStatement(Node):
    value: Node


@dataclass(eq=False, slots=True)
class Assignment(Node):
    targets: list[Node]
    value: Node


@dataclass(eq=False, slots=True)
class Annotated(Node):
    target: Node
    annotation: Node
    value: Node | None


@dataclass(eq=False, slots=True)
class Augmented(Node):
    op: str
    target: Node
    value: Node


@dataclass(eq=False, slots=True)
class Return(Node):
    value: Node | None


@dataclass(eq=False, slots=True)
class Jump(Node):
    keyword: str


@dataclass(eq=False, slots=True)
class Assert(Node):
    condition: Node
    message: Node | None


@dataclass(eq=False, slots=True)
class If(Node):
    """A compound statement spans only its first line."""

    branches: list[tuple[Node, list[Node]]]
    otherwise: list[Node]


@dataclass(eq=False, slots=True)
class While(Node):
    condition: Node
    body: list[Node]


@dataclass(eq=False, slots=True)
class For(Node):
    target: Node
    iterable: Node
    body: list[Node]


@dataclass(eq=False, slots=True)
class Parameter(Node):
    name: Name
    annotation: Node | None
    default: Node | None


@dataclass(eq=False, slots=True)
class Def(Node):
    decorators: list[Node]
    name: Name
    parameters: list[Parameter]
    returns: Node | None
    body: list[Node]


@dataclass(eq=False, slots=True)
class Import(Node):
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
