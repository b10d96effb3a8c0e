"""Turns line breaks and indentation into tokens, and refuses oversized statements early."""

from collections.abc import Iterator

from lark import Token
from lark.lark import PostLex

from lanewise.base.errors import Code
from lanewise.frontend import limits
from lanewise.frontend.syntax.syntax_errors import (
    LACKING_KEYWORDS,
    Misparse,
    bad_character,
    bounds,
    lacking,
)

_CLOSERS = {"(": ")", "[": "]"}


class Indenter(PostLex):
    """Adds the tokens for indentation. Unlike lark's own, it has no state, so threads share it."""

    always_accept = ("_NEWLINE",)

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
            if token.type == "NAME" and not token.isidentifier():
                at = next(k for k, part in enumerate(token) if not ("_"[:k] + part).isidentifier())
                raise bad_character(token[at], bounds(token)[0] + at)
            if not length:
                first_line = " " * ((token.column or 1) - 1)
                yield from _indentation(first_line if indent is None else indent, indents, token)
            length += 1
            _check(token, length, brackets)
            last = token
            yield token
        if brackets:
            raise _unclosed(brackets[-1])
        if last is not None:
            if length:
                yield _after(last, "_NEWLINE")
            yield from (_after(last, "_DEDENT") for _ in indents[1:])


def _after(token: Token, kind: str) -> Token:
    return Token(kind, "", token.end_pos, end_pos=token.end_pos)


def _indentation(indent: str, indents: list[str], token: Token) -> Iterator[Token]:
    if indent != indents[-1] and indent.startswith(indents[-1]):
        indents.append(indent)
        if len(indents) > limits.NESTING:
            message = f"blocks are nested more than {limits.NESTING} deep"
            raise Misparse(Code.LIMIT, message, *bounds(token), "move inner ones to a function")
        yield Token.new_borrow_pos("_INDENT", "", token)
    elif indent not in indents:
        mixed = len(set(indent + indents[-1])) > 1
        cause = "mixes tabs and spaces" if mixed else "matches no enclosing block"
        fix = "indent with spaces alone, or tabs alone" if mixed else "line it up with one"
        raise Misparse(Code.INDENTATION, f"this line's indentation {cause}", *bounds(token), fix)
    while indent != indents[-1]:
        indents.pop()
        yield Token.new_borrow_pos("_DEDENT", "", token)


def _check(token: Token, length: int, brackets: list[Token]) -> None:
    if length > limits.STATEMENT_TOKENS:
        message = f"this statement has more than {limits.STATEMENT_TOKENS:,} tokens"
        raise Misparse(
            Code.LIMIT, message, *bounds(token), "split it, or pass the data as an array"
        )
    if token in LACKING_KEYWORDS:
        raise lacking(*LACKING_KEYWORDS[token], *bounds(token))
    if token in _CLOSERS:
        brackets.append(token)
        if len(brackets) > limits.NESTING:
            message = f"brackets are nested more than {limits.NESTING} deep"
            raise Misparse(Code.LIMIT, message, *bounds(token), "name the inner values")
    elif token in (")", "]") and brackets:
        if _CLOSERS[brackets[-1]] != token:
            raise _unclosed(brackets[-1])
        brackets.pop()
    elif brackets and token in ("def", "return", "while", "elif", "assert"):
        raise _unclosed(brackets[-1])


def _unclosed(bracket: Token) -> Misparse:
    message = f"this `{bracket}` is never closed"
    return Misparse(Code.SYNTAX, message, *bounds(bracket), f"add its `{_CLOSERS[bracket]}`")
