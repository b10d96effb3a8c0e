"""What the grammars of the language and of the IR share: indentation, and cached tables."""

import sys
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from io import BytesIO
from typing import Any

import lark
from lark import Token
from lark.lark import PostLex

from lanewise.base import disk_cache, limits
from lanewise.base.errors import Code

_CLOSERS = {"(": ")", "[": "]"}


def load_parser(package: str, **options: Any) -> lark.Lark:
    """The parser for the `grammar.lark` in `package`."""

    def build() -> bytes:
        grammar, tables = (files(package) / "grammar.lark").read_text("utf-8"), BytesIO()
        lark.Lark(grammar, parser="lalr", lexer="basic", **options).save(tables)
        return tables.getvalue()

    key = f"{package} {lark.__version__} {sys.version}".encode() + disk_cache.compiler_version()
    return lark.Lark.load(BytesIO(disk_cache.fetch("grammar", key, build)))


@dataclass
class Misparse(Exception):
    """A syntax error, by offsets into a text whose file is not yet known."""

    code: Code
    message: str
    start: int
    end: int
    fix: str


def bounds(token: Token) -> tuple[int, int]:
    assert token.start_pos is not None and token.end_pos is not None
    return token.start_pos, token.end_pos


def bad_character(character: str, at: int) -> Misparse:
    name = unicodedata.name(character, "a control character").lower()
    plain = unicodedata.normalize("NFKC", character)
    fix = f"write {plain!r} instead" if plain != character else "remove it, or retype it in ASCII"
    message = f"unexpected character U+{ord(character):04X} ({name})"
    return Misparse(Code.SYNTAX, message, at, at + 1, fix)


def bad_indentation(token: Token, expected: set[str], start: int, end: int) -> Misparse | None:
    """Explains an unexpected token, if the indentation is to blame."""
    if token.type == "_INDENT":
        fix = "line it up with the statement above, or end that one with `:`"
        return Misparse(Code.INDENTATION, "unexpected indentation", start, end, fix)
    if "_INDENT" in expected:
        fix = "indent the body; an empty one is `pass`"
        return Misparse(Code.INDENTATION, "expected an indented block", start, end, fix)
    return None


class Indenter(PostLex):
    """Adds the tokens for indentation. Unlike lark's own, it has no state, so threads share it."""

    always_accept = ("_NEWLINE",)
    deepest = limits.NESTING
    never_in_brackets: tuple[str, ...] = ()
    """Keywords which show that a bracket was left open."""

    def inspect(self, token: Token, position: int) -> None:
        """May refuse the token that is `position`-th in its statement."""

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        indents, brackets = [""], list[Token]()
        indent: str | None = None
        last: Token | None = None
        length = 0
        for token in stream:
            if token.type == "_NEWLINE":
                if not brackets:
                    if length:
                        assert last is not None
                        yield _after(last, "_NEWLINE")
                    indent, length = token[1:].rpartition("\f")[2], 0
                continue
            self.inspect(token, length + 1)
            if not length:
                own = " " * ((token.column or 1) - 1) if indent is None else indent
                yield from self._indentation(own, indents, token)
            length += 1
            self._match_brackets(token, brackets)
            last = token
            yield token
        if brackets:
            raise _unclosed(brackets[-1])
        if last is not None:
            if length:
                yield _after(last, "_NEWLINE")
            yield from (_after(last, "_DEDENT") for _ in indents[1:])

    def _indentation(self, indent: str, indents: list[str], token: Token) -> Iterator[Token]:
        if indent != indents[-1] and indent.startswith(indents[-1]):
            indents.append(indent)
            if len(indents) > self.deepest:
                message = f"blocks are nested more than {self.deepest} deep"
                raise Misparse(Code.LIMIT, message, *bounds(token), "move inner ones to a function")
            yield Token.new_borrow_pos("_INDENT", "", token)
        elif indent not in indents:
            mixed = len(set(indent + indents[-1])) > 1
            cause = "mixes tabs and spaces" if mixed else "matches no enclosing block"
            fix = "indent with spaces alone, or tabs alone" if mixed else "line it up with one"
            message = f"this line's indentation {cause}"
            raise Misparse(Code.INDENTATION, message, *bounds(token), fix)
        while indent != indents[-1]:
            indents.pop()
            yield Token.new_borrow_pos("_DEDENT", "", token)

    def _match_brackets(self, token: Token, brackets: list[Token]) -> None:
        if token in _CLOSERS:
            brackets.append(token)
            if len(brackets) > self.deepest:
                message = f"brackets are nested more than {self.deepest} deep"
                raise Misparse(Code.LIMIT, message, *bounds(token), "name the inner values")
        elif token in (")", "]") and brackets:
            if _CLOSERS[brackets[-1]] != token:
                raise _unclosed(brackets[-1])
            brackets.pop()
        elif brackets and token in self.never_in_brackets:
            raise _unclosed(brackets[-1])


def _after(token: Token, kind: str) -> Token:
    return Token(kind, "", token.end_pos, end_pos=token.end_pos)


def _unclosed(bracket: Token) -> Misparse:
    message = f"this `{bracket}` is never closed"
    return Misparse(Code.SYNTAX, message, *bounds(bracket), f"add its `{_CLOSERS[bracket]}`")
