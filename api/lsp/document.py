"""One version of a file that is being edited."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

from lanewise.base import reading
from lanewise.base.errors import Code, CompileError, Diagnostic, LanewiseError
from lanewise.base.source import Source, Span
from lanewise.calls.callables import Compiled
from lanewise.explain.views import Analysis
from lanewise.frontend import prebuilt, program
from lanewise.frontend.check.instances import Instances
from lanewise.frontend.check.unit import Unit
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values.declarations import Declaration
from lanewise.frontend.values.kinds import Value
from lanewise.ir.target import Options
from lanewise.module import callable_alone, callable_for


class Document:
    """A file's text and its errors, with the value of each expression that could be checked."""

    def __init__(self, text: str, name: str, path: Path | None) -> None:
        self.name, self.path = name, path
        self.source = self.typed = Source(name, "")
        """`source` is what was `typed`, with any line that does not parse made empty."""
        self.unit: Unit | None = None
        self.errors: tuple[Diagnostic, ...] = ()
        self._instances = Instances(remembers_values=True)
        self._analyses: dict[Declaration, Analysis | None] = {}
        try:
            self.source = self.typed = reading.from_text(text, name)
            self._check()
        except CompileError as problem:
            self.errors = problem.diagnostics
        broken = [
            e.span for e in self.errors if e.code is Code.SYNTAX and e.span.source is self.typed
        ]
        if broken and not self.typed.is_ir:
            self.source = _emptied(self.typed, {span.line for span in broken})
            self._instances = Instances(remembers_values=True)
            with suppress(CompileError):
                self._check()

    def _check(self) -> None:
        self.unit = None
        if self.source.is_ir:
            self.unit = prebuilt.unit_of(self.source)
        else:
            units = program.checked_units(self.source, self.path, self._instances, True)
            self.unit = units[0]
            program.raise_errors_of(units)

    def span(self, node: s.Node) -> Span:
        return Span(self.source, node.start, node.end)

    def values_of(self, node: s.Node) -> list[Value]:
        """One for each specialisation of the function that it is in."""
        return self._instances.values_at(self.span(node))

    @cached_property
    def definitions(self) -> list[s.Def]:
        """Its functions, kernels and methods that parse, in order."""
        nodes = self.unit.definitions.values() if self.unit else ()
        return sorted((node for node in nodes if isinstance(node, s.Def)), key=lambda n: n.start)

    def definition_at(self, offset: int) -> s.Def | None:
        """The `def` that `offset` is in, or that it could continue by its indentation."""
        found = next((node for node in reversed(self.definitions) if _start(node) <= offset), None)
        if found is None:
            return None
        _, *later = self.source.text[found.start : offset + 1].split("\n")
        indent = self.span(found).column - 1
        last = max(node.end for node in s.statements_in(found.body))
        is_indented = all(not line[: indent + 1].strip() or "#" in line[:1] for line in later)
        return found if offset <= last or is_indented else None

    def compiled(self, node: s.Def) -> Compiled | None:
        """What Python would call, if Python can call it with no `Const` given."""
        own = self.unit.declarations if self.unit and self.source is self.typed else []
        found = next((each for each in own if each.node is node), None)
        member = callable_for(found, Options()) if found else None
        return member if callable_alone(member) else None

    def analysis_of(self, node: s.Def, line: int) -> Analysis | None:
        """That of the `def` itself, or else of the first one whose code has that line."""
        for candidate in (node, *self.definitions):
            if member := self.compiled(candidate):
                found = self._analysis(member)
                if found and (candidate is node or (self.source, line) in found.costs):
                    return found
        return None

    def _analysis(self, member: Compiled) -> Analysis | None:
        declaration = member._interface.declaration
        if declaration not in self._analyses:
            self._analyses[declaration] = None
            with suppress(LanewiseError):  # it has errors, which are shown already
                self._analyses[declaration] = Analysis(member._shown({}), None)
        return self._analyses[declaration]

    def with_line(self, number: int, text: str) -> "Document":
        lines = [*self.typed.lines[: number - 1], text, *self.typed.lines[number:]]
        return Document("\n".join(lines), self.name, self.path)


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def opens_block(source: Source, line: int) -> bool:
    following = next((each for each in source.lines[line:] if each.strip()), "")
    return len(indent_of(following)) > len(indent_of(source.lines[line - 1]))


def _emptied(source: Source, numbers: set[int]) -> Source:
    """Those lines of bodies do nothing, and every other character keeps its place."""
    lines = list(source.lines)
    for number in numbers:
        old = lines[number - 1]
        new = indent_of(old) + ("if 1:" if opens_block(source, number) else "0")
        if indent_of(old) and len(new) <= len(old):
            lines[number - 1] = new.ljust(len(old))
    return Source(source.name, "\n".join(lines))


def _start(node: s.Def) -> int:
    return min(each.start for each in (node, *node.decorators))
