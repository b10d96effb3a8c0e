"""Describes an expression, and the cost of its line, in Markdown."""

import re
from collections.abc import Iterator
from inspect import cleandoc

from lanewise.base.errors import counted
from lanewise.base.source import Span
from lanewise.frontend.check.structs import methods_of
from lanewise.frontend.glossary import GLOSSARY
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values.declarations import Declaration
from lanewise.frontend.values.kinds import (
    ArrayRef,
    Builtin,
    FunctionRef,
    Literal,
    Typed,
    TypeRef,
    TypeVariable,
    Value,
    WeakOp,
    WeakRead,
    python_value,
    type_of,
)
from lanewise.ir.nodes import Inst
from lanewise.ir.types import VOID, Struct
from lanewise.lsp import names
from lanewise.lsp.document import Document


def hover(document: Document, offset: int) -> tuple[str, Span] | None:
    node = names.expression_at(document, offset)
    if node is None:
        return None
    span, values = document.span(node), _values(document, node)
    parts = list(dict.fromkeys(declaration_of(span.text, value) for value in values))
    doc = next(filter(None, map(doc_of, values)), "")
    if not values and (entry := GLOSSARY.get(span.text)):
        parts, doc = [entry.usage], entry.doc
    code = _fenced("\n".join(parts)) if any(parts) else ""
    text = "\n\n".join(filter(None, [code, doc, *_cost(document, span)]))
    return (text, span) if text else None


def _values(document: Document, node: s.Node) -> list[Value]:
    if isinstance(node, s.Attribute):
        for base in names.values_of(document, node.base):
            if method := methods_of(names.type_before_dot(base)).get(node.name.id):
                return [method.resolve()]
    return names.values_of(document, node)


def declaration_of(text: str, value: Value) -> str:
    """How `text` would be declared, if that is its value."""
    match value:
        case FunctionRef(declaration):
            return "@kernel\n" * declaration.is_kernel + _signature(declaration)
        case Builtin(name) if name in GLOSSARY:
            return GLOSSARY[name].usage
        case TypeRef(Struct() as struct):
            fields = (f"    {x}: {t}" for x, t in zip(struct.fields, struct.items, strict=True))
            return "\n".join([f"class {struct}:", *fields])
        case TypeRef(TypeVariable() as variable):
            return f"{text} = TypeVar({', '.join([repr(text), *map(str, variable.choices)])})"
        case TypeRef(type_):
            return text if text == str(type_) else f"{text} = {type_}"
        case ArrayRef() if value.shape:
            return f"{text}: {value.element}[{', '.join(map(_size, value.shape))}]"
        case ArrayRef():
            return f"{text}: {value.element}"
        case Literal(number) if abs(number) < 2**512 or isinstance(number, float):
            return f"{text} = {number}  # weak" if text != str(number) else f"{text}  # weak"
        case Typed(inst, type_) if inst.is_constant and inst.name:
            return f"{text}: {type_} = {inst.attr}"
        case WeakOp() | WeakRead():
            return f"{text}: {type_of(value)}  # weak: it takes the width that it meets"
    return f"{text}: {found}" if (found := type_of(value)) else ""


def _signature(declaration: Declaration) -> str:
    parameters = ", ".join(
        f"{p}" if p.default is None else f"{p} = {python_value(p.default)}"
        for p in declaration.parameters
    )
    result = "" if declaration.result == VOID else f" -> {declaration.result}"
    return f"def {declaration.name}({parameters}){result}"


def _size(size: Inst) -> str:
    return str(size.attr if size.is_constant else size.attr.shown)


def doc_of(value: Value) -> str:
    match value:
        case FunctionRef(declaration):
            return as_text(cleandoc(declaration.docstring or ""))
        case TypeRef(Struct() as struct):
            return as_text(cleandoc((struct.definition and struct.definition.doc) or ""))
        case Builtin(name) | TypeRef(name) if str(name) in GLOSSARY:
            return GLOSSARY[str(name)].doc
    return ""


def as_text(doc: str) -> str:
    """Keeps a user's text from becoming a link, an image or HTML. Code in backquotes stays code."""
    return re.sub(r"(`[^`\n]+`)|[^\w\s]", lambda found: found[1] or f"\\{found[0]}", doc)


def _fenced(code: str) -> str:
    fence = "`" * (3 + max(map(len, re.findall("`+", code)), default=0))
    return f"{fence}python\n{code}\n{fence}"


def _cost(document: Document, span: Span) -> Iterator[str]:
    definition, place = document.definition_at(span.start), (document.source, span.line)
    found = definition and document.analysis_of(definition, span.line)
    if found and place in found.costs and found.costs[place].operations:
        assert definition is not None
        is_head = span.line == document.span(definition.name).line
        operations = counted(found.costs[place].operations, "operation")
        yield f"{'A call' if is_head else 'This line'} costs **{operations}** of 32 bits."
    if found:
        yield " ".join(found.notes.get(place, ()))
