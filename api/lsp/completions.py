"""Says what could stand at a position, in a line that is only half typed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from lanewise.base.source import Span
from lanewise.frontend import program
from lanewise.frontend.check.structs import methods_of
from lanewise.frontend.glossary import GLOSSARY, KEYWORDS
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values.kinds import ArrayRef, FunctionRef, TypeRef, Value
from lanewise.ir.types import Matrix, Scalar, Struct, Vector
from lanewise.lsp import hovers, names
from lanewise.lsp.document import Document, indent_of, opens_block

_IN_TEXT = re.compile(r"""(?:[^#"']|"[^"]*"|'[^']*')*+[#"']""")
_IMPORTING = re.compile(r"from\s+([\w.]+)\s+import\b")
_HOLDER = "_ = "


@dataclass(frozen=True, slots=True)
class Completion:
    """`kind` is the protocol's name for what it is."""

    label: str
    kind: str
    detail: str = ""
    doc: str = ""


def completions(document: Document, offset: int) -> list[Completion]:
    at = Span(document.source, offset, offset)
    before = document.typed.lines[at.line - 1][: at.column - 1]
    if _IN_TEXT.match(before):
        return []
    if importing := _IMPORTING.match(before):
        return list(_exports(document, at.line, importing[1]))
    if naming := re.fullmatch(r"from\s+([\w.]*)", before):
        package = naming[1][: naming[1].rfind(".") + 1]
        modules = (name for name in program.importable(document.path) if name.startswith(package))
        return [Completion(name.removeprefix(package), "Module") for name in modules]
    stem = re.sub(r"\w*$", "", before)
    if stem.endswith("."):
        return list(_members(document, at, stem[:-1]))
    found = {word: Completion(word, "Keyword") for word in KEYWORDS}
    for name, entry in GLOSSARY.items():
        kind = {"function": "Function", "type": "Class", "constant": "Constant"}[entry.kind]
        found[name] = Completion(name, kind, entry.usage, entry.doc)
    return list((found | {each.label: each for each in _own_names(document, at)}).values())[::-1]


def _last_operand(text: str) -> str:
    """The name that `text` ends with, with its calls, indices and attributes."""
    depth, start = 0, len(text)
    for character in reversed(text):
        depth += (character in ")]") - (character in "([")
        if depth < 0 or (depth == 0 and not re.match(r"[\w.(\[]", character)):
            break
        start -= 1
    return text[start:]


def _mended(document: Document, line: int, operand: str) -> Document:
    """The document with that line reduced to `operand`, so that the code around it parses."""
    statement = f"if {operand}:" if opens_block(document.typed, line) else _HOLDER + operand
    return document.with_line(line, indent_of(document.typed.lines[line - 1]) + statement)


def _own_names(document: Document, at: Span) -> Iterator[Completion]:
    if document.definition_at(at.start) is None and indent_of(document.typed.lines[at.line - 1]):
        document = _mended(document, at.line, "1")
        start = document.source.line_starts[at.line] - 2
        at = Span(document.source, start, start)
    if (unit := document.unit) is None:
        return
    for name in unit.names:
        yield _described(name, next(names.top_level_value(unit, name), None), "Constant")
    definition = document.definition_at(at.start)
    for name, node in names.local_names(definition, unit).items() if definition else ():
        if name != _HOLDER[0]:
            yield _described(name, next(iter(names.values_of(document, node)), None), "Variable")


def _described(name: str, value: Value | None, kind: str) -> Completion:
    if value is None:
        return Completion(name, kind)
    kind = {FunctionRef: "Function", TypeRef: "Class"}.get(type(value), kind)
    return Completion(name, kind, hovers.declaration_of(name, value), hovers.doc_of(value))


def _exports(document: Document, line: int, module: str) -> Iterator[Completion]:
    unit = document.with_line(line, f"from {module} import _").unit
    if found := unit and unit.modules.get(module):
        for name in (name for name in found.names if not name.startswith("_")):
            yield _described(name, next(names.top_level_value(found, name), None), "Constant")


def _value_ending(document: Document, line: int, column: int, operand: str) -> list[Value]:
    end = document.source.line_starts[line - 1] + column
    return document.values_of(s.Node(end - len(operand), end))[:1]


def _members(document: Document, at: Span, before_dot: str) -> Iterator[Completion]:
    if not re.match(r"[^\d]", operand := _last_operand(before_dot)):
        return
    # The statement may be whole without the dot. If it is not, the operand is checked alone.
    after = re.sub(r"^\w*", "", document.typed.lines[at.line - 1][at.column - 1 :])
    undotted = document.with_line(at.line, before_dot + after)
    if not (values := _value_ending(undotted, at.line, len(before_dot), operand)):
        mended = _mended(document, at.line, operand)
        column = len(mended.typed.lines[at.line - 1].rstrip(":"))
        values = _value_ending(mended, at.line, column, operand)
    for value in values:
        type_ = names.type_before_dot(value)
        if isinstance(value, ArrayRef) and value.shape:
            yield Completion("shape", "Property")
        elif isinstance(type_, Vector):
            yield from (Completion(x, "Field", str(type_.element)) for x in "xyzw"[: type_.size])
        elif isinstance(type_, Matrix):
            yield Completion("T", "Property")
        elif isinstance(type_, Scalar) and type_.kind == "c":
            yield from (Completion(x, "Field", str(type_.plain)) for x in ("real", "imag"))
        if isinstance(type_, Struct):
            fields = zip(type_.fields, type_.items, strict=True)
            yield from (Completion(name, "Field", str(item)) for name, item in fields)
            methods = (name for name in methods_of(type_) if not name.startswith("__"))
            yield from (Completion(name, "Method") for name in methods)
