"""A `def` that stands in a Python file, and the values that it captured there.

Its text goes through the same grammar as a `.lw` file, with every character in its place, so errors
carry the real line and column. Python's own parser only finds the quotes and `Annotated`
around annotations.
"""

import ast
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from functools import cached_property
from typing import Any, TypeAlias

from lanewise.base.errors import Code, error
from lanewise.base.source import Source, Span
from lanewise.frontend import rounded_indices
from lanewise.frontend.check.builtins import AS_INDEX
from lanewise.frontend.check.classes import as_method
from lanewise.frontend.check.instances import Instances
from lanewise.frontend.check.unit import Unit
from lanewise.frontend.program import raise_any
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.syntax.parser import parse
from lanewise.frontend.values.declarations import Declaration
from lanewise.frontend.values.kinds import Builtin, Value

# An indented `def` parses only inside a block, so this is written over the padding before it.
_HEADER = "if 1:"

OWN_STRUCT = "its own struct"

# What a captured name means: a built-in's name, or a function that makes its value, given the span
# of its first use.
Meaning: TypeAlias = str | Callable[[Span], Value]


def default_of(parameter: str) -> str:
    """The name under which the default value of `parameter` is captured."""
    return f"the default of {parameter}"


class Snippet:
    """The text of a decorated `def`, and the names that it takes from the Python around it."""

    def __init__(self, file: str, line: int, text: str, is_method: bool = False) -> None:
        """`text` holds the `def` and its decorators, and starts at line number `line`.

        A method's first parameter is left out, so that its attributes are captured.
        """
        self._is_method = is_method
        self._is_indented = text[0] in " \t"
        before = " " * len(_HEADER) + "\n" * max(line - 1, 1) if self._is_indented else None
        self.source = Source(file, (before or "\n" * (line - 1)) + text)

    @cached_property
    def _parsed_text(self) -> str:
        """The text with its decorators blanked, and brackets in place of quotes in annotations."""
        source = self.source
        text = _HEADER + source.text[len(_HEADER) :] if self._is_indented else source.text
        found = next(n for n in ast.walk(ast.parse(text)) if hasattr(n, "decorator_list"))
        assert isinstance(found, ast.FunctionDef | ast.AsyncFunctionDef)

        def offset(line: int, column: int) -> int:
            before = source.lines[line - 1].encode()[:column].decode()
            return source.line_starts[line - 1] + len(before)

        def extent(node: Any) -> tuple[int, int]:
            return offset(node.lineno, node.col_offset), offset(
                node.end_lineno, node.end_col_offset
            )

        def blank(start: int, end: int) -> None:
            characters[start:end] = ("\n" if each == "\n" else " " for each in text[start:end])

        characters = list(text)
        blank(len(_HEADER) if self._is_indented else 0, offset(found.lineno, 0))
        annotations = [found.returns, *(getattr(n, "annotation", None) for n in ast.walk(found))]
        pending: list[ast.AST] = list(filter(None, annotations))
        for node in pending:
            if meant := _inside_annotated(node):
                (start, end), (inner_start, inner_end) = extent(node), extent(meant)
                blank(start, inner_start)
                blank(inner_end, end)
                characters[start], characters[end - 1] = "()"
            pending += [meant] if meant else ast.iter_child_nodes(node)
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                start, end = extent(node)
                quotes = len(text[start:end]) - len(text[start:end].lstrip(text[start]))
                if node.value and text[start] in "'\"":
                    characters[start : start + quotes] = "(".ljust(quotes)
                    characters[end - quotes : end] = ")".rjust(quotes)
        return "".join(characters)

    def definition(self) -> s.Def:
        """Parses the `def`. Each call gives a new tree, which the caller may change."""
        statements, errors = parse(self.source, self._parsed_text)
        raise_any(errors)
        found = next(node for node in s.statements_in(statements) if isinstance(node, s.Def))
        if self._is_method:
            self._refuse_assignments(found, found.parameters.pop(0).name.id)
        for p in found.parameters:
            # Python has already evaluated each default, so the tree refers to the captured value.
            if p.default and not isinstance(p.default, s.Constant):
                p.default = s.Name(p.default.start, p.default.end, default_of(p.name.id))
        return found

    def _refuse_assignments(self, method: s.Def, instance: str) -> None:
        for name in (name for node in s.statements_in(method.body) for name in s.targets_of(node)):
            if name.id == instance:
                message = f"a device can read the attributes of `{instance}`, but not assign them"
                fix = "use a variable, or an `InOut[...]` parameter"
                raise error(Code.READ_ONLY, message, Span(self.source, name.start, name.end), fix)

    @cached_property
    def _tree(self) -> s.Def:
        return self.definition()

    @cached_property
    def references(self) -> list[tuple[str, ...]]:
        """The names that the `def` uses but does not bind, each with the attributes after it."""
        own = _bound_names(self._tree)
        paths = (_path(node) for node in _nodes(self._tree))
        return list(dict.fromkeys(path for path in paths if path and path[0] not in own))

    @cached_property
    def called(self) -> set[str]:
        calls = (node for node in _nodes(self._tree) if isinstance(node, s.Call))
        return {call.callee.id for call in calls if isinstance(call.callee, s.Name)}

    @cached_property
    def in_signature(self) -> set[str]:
        annotations = (p.annotation for p in self._tree.parameters if p.annotation)
        return {n.id for each in annotations for n in _nodes(each) if isinstance(n, s.Name)}

    @cached_property
    def input_axes(self) -> set[str]:
        """The names that stand for a whole axis of an input array, so that its shape fixes them."""
        found = set()
        for annotation in (p.annotation for p in self._tree.parameters):
            if isinstance(annotation, s.Subscript) and _path(annotation.base)[-1:] != ("Out",):
                subscripts = (n for n in _nodes(annotation) if isinstance(n, s.Subscript))
                found |= {i.id for n in subscripts for i in n.indices if isinstance(i, s.Name)}
        return found

    def declare(
        self, meanings: Mapping[str, Meaning], is_kernel: bool, workgroup: Any, owner: str = ""
    ) -> Declaration:
        """Checks the `def`, and gives its declaration. `meanings` explains its captured names.

        For a method of the struct `owner`, they include `OWN_STRUCT`.
        """
        node = as_method(self.definition(), owner, OWN_STRUCT) if owner else self.definition()
        _join_paths(node, meanings)
        if is_kernel:
            at = node.name.start, node.name.end
            sizes = workgroup if isinstance(workgroup, tuple) else (workgroup,)
            value = s.Display(*at, [s.Constant(*at, size) for size in sizes])
            keywords = (
                [] if workgroup is None else [s.Keyword(*at, s.Name(*at, "workgroup"), value)]
            )
            node.decorators = [s.Call(*at, s.Name(*at, "kernel"), [], keywords)]
        unit = _EmbeddedUnit(self.source, node, meanings)
        rounded_indices.convert(unit, node, _nodes(node), _bound_names(node))
        unit.check()
        raise_any(unit.errors)
        return unit.declarations[0]


class _EmbeddedUnit(Unit):
    """A unit whose top-level names are the values that a `def` captured."""

    def __init__(self, source: Source, node: s.Def, meanings: Mapping[str, Meaning]) -> None:
        super().__init__(source, Instances(), statements=[node])
        self._meanings = meanings = {**meanings, AS_INDEX: lambda _: Builtin(AS_INDEX)}
        uses = {use.id: use for use in reversed(list(_nodes(node))) if isinstance(use, s.Name)}
        for name, meaning in meanings.items():
            if isinstance(meaning, str):
                self.aliases[name] = meaning
            else:
                self._definitions.setdefault(name, uses.get(name, node.name))

    def _resolve(self, name: str, node: s.Node) -> Value | None:
        meaning = self._meanings.get(name)
        if isinstance(node, s.Name) and callable(meaning):
            return meaning(self.span(node))
        return super()._resolve(name, node)


def _inside_annotated(node: ast.AST) -> ast.expr | None:
    """The `T` of `Annotated[T, ...]`, or of `Annotated[Any, T]`, which hides it from checkers."""

    def last_name(node: ast.expr) -> str:
        return ast.unparse(node).rpartition(".")[2]

    match node:
        case ast.Subscript(base, ast.Tuple([first, second, *_])) if last_name(base) == "Annotated":
            return second if last_name(first) == "Any" else first
    return None


def _bound_names(definition: s.Def) -> set[str]:
    assigned = (name for node in s.statements_in(definition.body) for name in s.targets_of(node))
    return {name.id for name in (*assigned, *(p.name for p in definition.parameters))}


def _path(node: s.Node) -> tuple[str, ...]:
    """Splits `a.b.c` into its names. Any other expression gives an empty tuple."""
    names = []
    while isinstance(node, s.Attribute):
        names.append(node.name.id)
        node = node.base
    return (node.id, *reversed(names)) if isinstance(node, s.Name) else ()


def _parts(node: s.Node) -> Iterator[tuple[str, Any]]:
    """Gives the name and value of each field of `node` that can hold other nodes."""
    skipped = ("start", "end", "depth", "name")
    return ((f.name, getattr(node, f.name)) for f in fields(node) if f.name not in skipped)


def _nodes(root: s.Node) -> Iterator[s.Node]:
    """Gives the nodes under `root` in source order, with a path such as `a.b.c` as one node.

    It uses a stack, since a long chain of operators is too deep for recursion.
    """
    pending: list[Any] = [root]
    while pending:
        item = pending.pop()
        if isinstance(item, list | tuple):
            pending += reversed(item)
        elif isinstance(item, s.Node):
            yield item
            pending += [] if _path(item) else reversed([value for _, value in _parts(item)])


def _join_paths(root: s.Def, meanings: Mapping[str, Meaning]) -> None:
    """Replaces each path such as `np.float32` that is in `meanings` with a single name."""

    def joined(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return type(item)(map(joined, item))
        if isinstance(item, s.Attribute):
            if (name := ".".join(_path(item))) in meanings:
                return s.Name(item.start, item.end, name)
            item.base = joined(item.base)
        return item

    for node in _nodes(root):
        for field, value in _parts(node):
            setattr(node, field, joined(value))
