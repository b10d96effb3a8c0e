"""Parses a source with lark, and carries on after a syntax error at the next definition."""

import os
import re
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import cast

import lark

from lanewise.frontend import limits
from lanewise.frontend import syntax as s
from lanewise.frontend.layout import Layout
from lanewise.frontend.syntax_errors import Misparse, explain_character, explain_token
from lanewise.frontend.tree_builder import TreeBuilder
from lanewise.ir.cache_dir import cache_dir
from lanewise.ir.errors import Code, CompileError, Diagnostic
from lanewise.ir.source import Source, Span

_DEFINITION = re.compile(
    r"^(?:(?:@.*\n+){0,4}def[ \t]+(\w+)|(?:class|from|import)[ \t]+(\w+)|([^\W\d]\w*)[ \t]*[:=])",
    re.M,
)


@cache
def _parser() -> lark.Lark:
    grammar = (files("lanewise.frontend") / "grammar.lark").read_text("utf-8")

    def build(tables: Path | None) -> lark.Lark:
        return lark.Lark(
            grammar,
            parser="lalr",
            lexer="basic",
            postlex=Layout(),
            transformer=TreeBuilder(),
            cache=str(tables) if tables else False,
        )

    # lark checks that cached tables match the grammar and its own version, and rebuilds them if
    # not. Its default place, the shared temporary folder, is no place to load a pickle from.
    version = sha256(f"{lark.__version__} {grammar}".encode()).hexdigest()[:16]
    tables = cache_dir() / f"grammar-{version}.lark"
    with suppress(OSError):
        if tables.exists():
            return build(tables)
        tables.parent.mkdir(parents=True, exist_ok=True)
        draft = tables.with_suffix(f".{os.getpid()}")
        parser = build(draft)
        with suppress(OSError):
            draft.replace(tables)
        return parser
    return build(None)


def _parse_part(text: str, start: int, end: int) -> list[s.Node] | Misparse:
    try:
        return cast("list[s.Node]", _parser().parse(lark.TextSlice(text, start, end)))
    except lark.UnexpectedToken as problem:
        return explain_token(problem, text)
    except lark.UnexpectedCharacters as problem:
        return explain_character(problem, text)
    except Misparse as problem:
        return problem


def parse(source: Source) -> tuple[list[s.Node], list[Diagnostic]]:
    """The top-level statements that parse, and the errors in those that do not."""
    text, position = source.text, 0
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
