"""The state of checking one function: where instructions go, and what names mean."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NoReturn

from lanewise.base import limits
from lanewise.base.errors import Code, Diagnostic, error
from lanewise.base.source import Span
from lanewise.frontend.check.lost_stores import lost_stores
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values.kinds import (
    Abandoned,
    ArrayRef,
    Literal,
    Typed,
    TypeRef,
    TypeVariable,
    Value,
)
from lanewise.frontend.values.variables import Flow, Lessons, Scope, check_is_set
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Var
from lanewise.ir.types import VOID, Scalar, Type, map_scalars

if TYPE_CHECKING:
    from lanewise.frontend.check.instances import Instance
    from lanewise.frontend.check.unit import Unit
    from lanewise.ir.host import Host

TypeBindings = dict[Scalar, Scalar]


@dataclass(slots=True)
class Exits:
    """How the lanes leave one pass through a loop's body."""

    breaks: list[Flow] = field(default_factory=list)
    continues: list[Flow] = field(default_factory=list)
    unrolled: bool = False
    stopped: Var | None = None
    """In an unrolled loop or an `ndrange`, the flag that `break` sets."""


class Context:
    """What checking a statement needs: the builder, the variables, and the errors so far."""

    def __init__(
        self, unit: "Unit", instance: "Instance | None" = None, lessons: Lessons | None = None
    ) -> None:
        self.unit = unit
        self.instance = instance
        self.lessons = lessons or Lessons()
        self.b = Builder([], deduplicate=False)
        self.scope = Scope(None, (), self.lessons)
        self.result: Type = VOID
        self.errors: list[Diagnostic] = []
        self.abandoned = False
        """Whether a statement was skipped because of an error that is reported elsewhere."""
        self.loops: list[Exits] = []
        self.enclosing_trips = 1
        """The product of the trip counts of the `unroll` loops around the current statement."""
        self.trips_unrolled = self.characters_unrolled = 0
        self.host: Host | None = None
        """The kernel's host code and arguments; None in a plain function."""
        self.parallel_loop: Callable[[s.For, str], None] | None = None
        """In a kernel, what builds a `grid` or `groups` loop."""
        self.outer: Scope | None = None
        """In a parallel loop, the kernel's own variables."""
        self.workgroup: tuple[int, ...] = instance.workgroup if instance else ()
        self.specialising = bool(instance and instance.declaration.is_generic)
        """Whether to skip branches that constants rule out, since they may not make sense here."""

    def span(self, node: s.Node) -> Span:
        return Span(self.unit.source, node.start, node.end)

    def at(self, node: s.Node) -> Builder:
        """The builder, with new instructions and errors attributed to `node`."""
        self.b.span = self.span(node)
        return self.b

    def remember(self, node: s.Node, value: Value) -> None:
        if (values := self.unit.instances.values) is not None:
            values.setdefault(self.span(node), {})[self.instance] = value

    def fail(self, code: Code, message: str, node: s.Node, fix: str) -> NoReturn:
        raise error(code, message, self.span(node), fix)

    def concrete(self, type_: Type) -> Type:
        bindings = self.instance.types if self.instance else {}
        return map_scalars(type_, lambda scalar: bindings.get(scalar, scalar))

    def keep_in_memory(self, name: str) -> None:
        if self.host is None or self.outer:  # the host's own variables travel as arguments
            self.scope.keep_in_memory(name)

    @cached_property
    def lost_stores(self) -> set[s.Node]:
        return lost_stores(self.instance.declaration.node.body if self.instance else ())

    def is_local(self, name: str) -> bool:
        scopes = filter(None, (self.scope, self.outer))
        return any(name in scope.statics or name in scope.assignments for scope in scopes)

    def lookup(self, node: s.Name) -> Value:
        value = self._lookup(node)
        if isinstance(value, Literal):
            return Literal(value.value, self.span(node), value.name)
        if isinstance(value, TypeRef) and self.instance:
            value = TypeRef(self.concrete(value.type))
            if isinstance(value.type, TypeVariable):
                message = f"no parameter has the type `{node.id}`, so nothing says what it is"
                self.fail(Code.ANNOTATION, message, node, "use it in a parameter's annotation")
        return value

    def _lookup(self, node: s.Name) -> Value:
        name, b = node.id, self.at(node)
        if name in self.scope.statics:
            return self.scope.statics[name]
        if name in self.scope.assignments:
            return self.scope.read(b, name)
        if self.outer and name in self.outer.statics:
            found = self.outer.statics[name]
            if self.host and isinstance(found, ArrayRef):  # a row's index is the host's value
                return replace(found, indices=tuple(self.host.capture(b, x) for x in found.indices))
            return found
        if self.outer and self.host and name in self.outer.assignments:
            variable = self.outer.variable(b, name)
            if not self.outer.is_surely_set(name) and variable.is_set:
                check_is_set(b, name, self.host.capture(b, variable.is_set))
            if self.host.is_exact(source := variable.cells.main.source):
                return Typed(self.host.capture(b, source), variable.type)
            return self.outer.value_of(b, name, partial(self.host.capture, b))
        if name in self.scope.poisoned:
            raise Abandoned
        if len(self.errors) >= limits.ERRORS and not self.unit.knows(name):
            # This error would be past the limit and not shown, and its suggestion is slow to find.
            raise Abandoned
        scopes = filter(None, (self.scope, self.outer))
        local_names = (n for scope in scopes for n in (*scope.statics, *scope.assignments))
        return self.unit.lookup(node, local_names)
