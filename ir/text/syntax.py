"""Runs lark on the IR's text, and explains what does not parse."""

import re
from functools import cache
from typing import TypeAlias

import lark
from lark import Token

from lanewise.base import limits
from lanewise.base.errors import Code, CompileError, error
from lanewise.base.parsing import (
    Indenter,
    Misparse,
    bad_character,
    bad_indentation,
    bounds,
    load_parser,
)
from lanewise.base.source import Source, Span, printable
from lanewise.ir.text.spelling import FORMAT, HEADER, RESERVED, VERSION

Tree: TypeAlias = lark.Tree[Token]

_FIRST_LINE = re.compile(rf"{FORMAT}[ \t]+([0-9]{{1,9}})[ \t]*(?:#.*)?$", re.M)
_SHOWN = {
    "_NEWLINE": "the end of the line",
    "_DEDENT": "the end of the block",
    "$END": "the end of the text",
    "NAME": "a name",
    "NUMBER": "a number",
    "STRING": "a string",
    "VALUE": "a `%value`",
    "LEAF": "a `$name`",
}
_MOST_LISTED = 6
_LONGEST_HABIT = 200
# Habits from other languages. Each pattern matches a line up to the end of its unexpected token.
_HABITS = {
    "lanewise": f"only the first line of a text is `{HEADER}`",
    r"var .*=": "a variable starts as zero; `set` it on the next line",
    r"elif .*": "put an `if` inside an `else:`",
    r"(store|set) .*=": "separate the operands with commas, as in `store x[%i], %a`",
    r"local|shared|scratch|table|const|arg|def": "declare it at the top of the kernel",
    r"for .* in (grid|groups)": "a parallel loop stands directly in a kernel; use `range` here",
    r"(for .* in (grid|groups)\(|arg .*=|(scratch|kernel) ).*\$\S+": "a size leaves out the `$`",
    r"%.*= *(-|[0-9]\S*|const)": "write a constant where it is used, as in `add %a, 5`",
    r"%.*= *\w+\[": "read an element with `load`, as in `%a = load x[%i]`",
    r".*\[(.*, *)?[A-Za-z_]\w*[],]": "an index is a `%value`, a `$name` or a number",
    r".*[%$][\w.]+ *([-+*%]|//|\*\*|<<|>>)": "a line has one op, as in `%b = add %a, 1`",
}


class _Tokens(Indenter):
    """Leaves room for the blocks that the frontend and the passes add to the deepest source."""

    deepest = limits.CALL_NESTING + 20
    never_in_brackets = ("def", "for", "if")

    def inspect(self, token: Token, position: int) -> None:
        if token.type in ("NAME", "VALUE", "LEAF") and not token.isascii() and "`" not in token:
            for at, character in enumerate(token):
                if not character.isascii() and not f"_{character}".isidentifier():
                    raise bad_character(character, bounds(token)[0] + at)


@cache
def _parser() -> lark.Lark:
    return load_parser(
        "lanewise.ir.text", start=["module", "formula"], postlex=_Tokens(), propagate_positions=True
    )


def parse_module(source: Source) -> Tree:
    start = len(source.text) - len(source.text.lstrip())
    line = _FIRST_LINE.match(source.text, start)
    span = Span(source, start, start + len(source.text[start:].partition("\n")[0]))
    if line is None:
        message = "IR starts with a line that names its format and version"
        raise error(Code.SYNTAX, message, span, f"make `{HEADER}` the first line")
    if int(line[1]) != VERSION:
        message = f"this is version {line[1]} of the IR, and this Lanewise reads version {VERSION}"
        raise error(Code.UNSUPPORTED, message, span, "upgrade Lanewise, or write the IR again")
    return _parse(source, line.end(), "module")


def parse_formula(source: Source) -> Tree:
    return _parse(source, 0, "formula")


def _parse(source: Source, start: int, rule: str) -> Tree:
    text = source.text
    try:
        return _parser().parse(lark.TextSlice(text, start, len(text)), start=rule)
    except lark.UnexpectedToken as problem:
        raise _located(_explain_token(problem, text), source) from None
    except lark.UnexpectedCharacters as problem:
        raise _located(_explain_character(text, problem.pos_in_stream or 0), source) from None
    except Misparse as problem:
        raise _located(problem, source) from None


def _located(problem: Misparse, source: Source) -> CompileError:
    span = Span(source, problem.start, problem.end)
    return error(problem.code, problem.message, span, problem.fix)


def _explain_character(text: str, at: int) -> Misparse:
    if text[at] in '"`':
        return Misparse(Code.SYNTAX, "this quote is never closed", at, at + 1, "close it")
    if text[at] == "'":
        return Misparse(Code.SYNTAX, "unexpected `'`", at, at + 1, "put strings in double quotes")
    if text[at].isascii() and text[at].isprintable():
        return Misparse(Code.SYNTAX, f"unexpected `{text[at]}`", at, at + 1, "remove it")
    return bad_character(text[at], at)


def _explain_token(problem: lark.UnexpectedToken, text: str) -> Misparse:
    token, expected = problem.token, problem.accepts or problem.expected
    start, end = bounds(token) if token.type != "$END" else (len(text.rstrip()),) * 2
    if misplaced := bad_indentation(token, expected, start, end):
        return misplaced
    line = text[text.rfind("\n", 0, start) + 1 : end].strip()
    habits = (fix for habit, fix in _HABITS.items() if re.fullmatch(habit, line))
    if len(line) < _LONGEST_HABIT and token.strip() and (habit := next(habits, None)):
        fix = habit
    elif "NAME" in expected and token in RESERVED:
        fix = f"if it is meant as a name, put it in backquotes; `{token}` is a keyword"
    else:
        words = {t.name: t.pattern.value for t in _parser().terminals}
        # Where a name may stand, so may many keywords, which are not worth listing.
        listed = (k for k in expected if "NAME" not in expected or not words.get(k, "").isalnum())
        wanted = sorted(_SHOWN.get(k) or f"`{words[k]}`" for k in listed)[-_MOST_LISTED:]
        fix = f"expected {' or '.join(filter(None, [', '.join(wanted[:-1]), wanted[-1]]))}"
    found = f"`{printable(token[:40])}`" if token else _SHOWN[token.type].removeprefix("the ")
    return Misparse(Code.SYNTAX, f"unexpected {found}", start, end, fix)
