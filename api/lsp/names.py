"""Finds what stands at a position, and where it is defined."""

from collections.abc import Iterator
from contextlib import suppress

from lanewise.base.source import Source, Span
from lanewise.frontend.check.selection import type_at
from lanewise.frontend.check.unit import Unit
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values.kinds import Abandoned, TypeRef, Value
from lanewise.ir.types import Struct, Type
from lanewise.lsp.document import Document

_EXPRESSIONS = (
    *(s.Name, s.Constant, s.Attribute, s.Subscript, s.Call),
    *(s.Unary, s.Binary, s.Comparison, s.Logical, s.Conditional),
)


def expression_at(document: Document, offset: int) -> s.Node | None:
    """The smallest expression there. The names that a `def` or an import binds count too."""
    roots = document.unit.definitions.values() if document.unit else ()
    found = (
        each
        for root in dict.fromkeys(roots)
        for node in s.nodes_in(root)
        for each in (node, *_bound_by(node))
        if isinstance(each, _EXPRESSIONS) and each.start <= offset <= each.end
    )
    # Just after a name, the cursor is still on it, unless another name starts there.
    return min(found, key=lambda n: (not isinstance(n, s.Name), n.end - n.start), default=None)


def _bound_by(node: s.Node) -> list[s.Node]:
    return [node.name] if isinstance(node, s.Def | s.Class | s.Parameter) else []


def local_names(definition: s.Def, unit: Unit) -> dict[str, s.Name]:
    """Its parameters, dimensions and variables, each where it first stands."""
    names = [p.name for p in definition.parameters]
    for annotation in filter(None, (p.annotation for p in definition.parameters)):
        axes = (node for node in s.nodes_in(annotation) if isinstance(node, s.Name))
        names += sorted((n for n in axes if not unit.knows(n.id)), key=lambda n: n.start)
    names += (name for node in s.statements_in(definition.body) for name in s.targets_of(node))
    return {name.id: name for name in reversed(names)}


def values_of(document: Document, node: s.Node) -> list[Value]:
    """A name that is being bound has no value there, so it takes that of its next use."""
    found, definition = document.values_of(node), document.definition_at(node.start)
    if found or not isinstance(node, s.Name) or document.unit is None:
        return found
    if definition and node.id in local_names(definition, document.unit):
        uses = (use for use in s.nodes_in(definition) if getattr(use, "id", None) == node.id)
        ordered = sorted(uses, key=lambda use: (use.start < node.start, use.start))
        given = (
            each.value
            for each in s.statements_in(definition.body)
            if isinstance(each, s.Assignment) and node in each.targets
        )
        return next(filter(None, map(document.values_of, [*ordered, *given])), [])
    renamed = (alias for each in document.unit.imports for own, alias in each.names if own is node)
    return list(top_level_value(document.unit, next(renamed, node).id))


def top_level_value(unit: Unit, name: str) -> Iterator[Value]:
    """Nothing, if it is not defined or its definition has an error."""
    if unit.defines(name):
        with suppress(Abandoned):
            yield unit.value(name)


def type_before_dot(value: Value) -> Type | None:
    return value.type if isinstance(value, TypeRef) else type_at(value)


def definition_of(document: Document, node: s.Node) -> Span | None:
    unit = document.unit
    if unit is None:
        return None
    if isinstance(node, s.Attribute):
        types = map(type_before_dot, values_of(document, node.base))
        struct = next((type_ for type_ in types if isinstance(type_, Struct)), None)
        return _member(unit, struct, node.name.id) if struct else None
    if not isinstance(node, s.Name):
        return None
    for statement in unit.imports:
        if module := unit.modules.get(statement.module.id):
            if node is statement.module:
                return Span(module.source, 0, 0)
            if any(node is name for name, _ in statement.names):
                return _top_level(module, node.id)
    definition = document.definition_at(node.start)
    if definition and (first := local_names(definition, unit).get(node.id)):
        return document.span(first)
    return _top_level(unit, node.id)


def _top_level(unit: Unit, name: str) -> Span | None:
    """It follows imports to the file that defines the name."""
    node = unit.definitions.get(name)
    if isinstance(node, s.Import):
        module = unit.modules.get(node.module.id)
        original = next(own.id for own, alias in node.names if alias.id == name)
        return (module and _top_level(module, original)) or unit.span(node)
    if isinstance(node, s.Def | s.Class | s.Unparsed):
        return unit.span(node.name)
    return unit.span(s.targets_of(node)[0]) if node else None


def _member(root: Unit, struct: Struct, name: str) -> Span | None:
    for unit in root.with_imported():
        node = unit.definitions.get(struct.name)
        if isinstance(node, s.Class) and TypeRef(struct) in top_level_value(unit, struct.name):
            own = (x for each in node.body for x in (*_bound_by(each), *s.targets_of(each)))
            return next((unit.span(x) for x in own if getattr(x, "id", None) == name), None)
    return None


def import_of(document: Document, source: Source) -> Span | None:
    """The document's import that leads to `source`."""
    unit = document.unit
    for statement in unit.imports if unit else ():
        module = unit and unit.modules.get(statement.module.id)
        if module and any(each.source.name == source.name for each in module.with_imported()):
            return document.span(statement.module)
    return None
