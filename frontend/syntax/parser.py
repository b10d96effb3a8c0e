"""Parses a source with lark, and carries on after a syntax error at the next definition."""

import re
from functools import cache
from typing import cast

import lark

from lanewise.base import limits
from lanewise.base.errors import Code, CompileError, Diagnostic
from lanewise.base.parsing import Misparse, load_parser
from lanewise.base.source import Source, Span
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.syntax.syntax_errors import Tokens, explain_character, explain_token
from lanewise.frontend.syntax.tree_builder import TreeBuilder

_DEFINITION = re.compile(
    r"^(?:(?:@.*\n+){0,4}(?:def|class)[ \t]+(\w+)|"
    r"(?:from|import)[ \t]+(\w+)|([^\W\d]\w*)[ \t]*[:=])",
    re.M,
)


@cache
def _parser() -> lark.Lark:
    return load_parser("lanewise.frontend.syntax", postlex=Tokens(), transformer=TreeBuilder())


def _parse_part(text: str, start: int, end: int) -> list[s.Node] | Misparse:
    try:
        return cast("list[s.Node]", _parser().parse(lark.TextSlice(text, start, end)))
    except lark.UnexpectedToken as problem:
        return explain_token(problem, text)
    except lark.UnexpectedCharacters as problem:
        return explain_character(problem, text)
    except Misparse as problem:
        return problem


def parse(source: Source, text: str | None = None) -> tuple[list[s.Node], list[Diagnostic]]:
    """The top-level statements that parse, and the errors in those that do not.

    If `text` is given, it is parsed instead of the source's text. Both must have the same length.
    """
    text, position = text or source.text, 0
    statements: list[s.Node] = []
    errors: list[Diagnostic] = []
    while isinstance(found := _parse_part(text, position, len(text)), Misparse):
        span = Span(source, found.start, found.end)
        errors.append(Diagnostic(found.code, found.message, span, found.fix))
        if found.code is Code.LIMIT or len(errors) >= limits.ERRORS:
            raise CompileError(*errors)
        broken = following = None
        for definition in _DEFINITION.finditer(text, position):
            if definition.start() > found.start:
                following = definition
                break
            broken = definition
        before = _parse_part(text, position, broken.start()) if broken else []
        if isinstance(before, Misparse):
            # The error's definition began earlier, so what else is defined is not known.
            raise CompileError(*errors)
        statements += before
        if broken:
            name = s.Name(*broken.span(), next(filter(None, broken.groups())))
            statements.append(s.Unparsed(*broken.span(), name))
        if following is None:
            return statements, errors
        position = following.start()
    return statements + found, errors
