"""Plain explanations of text that does not parse."""

import keyword
import re

from lark import Token, UnexpectedCharacters, UnexpectedToken

from lanewise.base import limits
from lanewise.base.errors import Code
from lanewise.base.parsing import Indenter, Misparse, bad_character, bad_indentation, bounds

_NO_EXCEPTIONS = "exceptions", 'test with `if`, or stop with `assert condition, "text"`'
_NO_GLOBALS = "mutable globals", "pass the value as a parameter, and return the new one"
_NO_COROUTINES = "generators or coroutines", "write a loop, and store its results in an array"
_LACKING_KEYWORDS = {
    "lambda": ("`lambda`", "write a `def` at the top level, and pass it as a `Const[Callable]`"),
    "with": ("`with`", "write the statements without it"),
    "del": ("`del`", "remove the statement"),
    "is": ("`is`", "compare with `==` or `!=`"),
    **dict.fromkeys(("try", "except", "finally", "raise"), _NO_EXCEPTIONS),
    **dict.fromkeys(("global", "nonlocal"), _NO_GLOBALS),
    **dict.fromkeys(("yield", "async", "await"), _NO_COROUTINES),
}
_FOREIGN_OPERATORS = {
    "&&": "write `and`",
    "||": "write `or`",
    "++": "write `+= 1`",
    "--": "write `-= 1`",
    ":=": "assign in a statement of its own",
}
_EXPECTED = {"COLON": "`:`", "RPAR": "`)`", "RSQB": "`]`", "IN": "`in`", "ELSE": "`else`"}


def lacking(what: str, fix: str, start: int, end: int) -> Misparse:
    return Misparse(Code.UNSUPPORTED, f"Lanewise has no {what}", start, end, fix)


class Tokens(Indenter):
    """Refuses, as they come, the tokens that no statement of the language can hold."""

    never_in_brackets = ("def", "return", "while", "elif", "assert")

    def inspect(self, token: Token, position: int) -> None:
        if token.type == "NAME" and not token.isidentifier():
            at = next(k for k, part in enumerate(token) if not ("_"[:k] + part).isidentifier())
            raise bad_character(token[at], bounds(token)[0] + at)
        if position > limits.STATEMENT_TOKENS:
            message = f"this statement has more than {limits.STATEMENT_TOKENS:,} tokens"
            fix = "split it, or pass the data as an array"
            raise Misparse(Code.LIMIT, message, *bounds(token), fix)
        if token in _LACKING_KEYWORDS:
            raise lacking(*_LACKING_KEYWORDS[token], *bounds(token))


def explain_character(problem: UnexpectedCharacters, text: str) -> Misparse:
    at = problem.pos_in_stream or 0
    character = text[at]
    if character in "{}":
        fix = "indent blocks as in Python; for a lookup, use a table: `T: u32[2] = [1, 2]`"
        return lacking("braces, dictionaries or sets", fix, at, at + 1)
    if character in "\"'":
        return Misparse(Code.SYNTAX, "this string is never closed", at, at + 1, "close the quote")
    fixes = {
        "!": "write `not`, or `!=`",
        "?": "write `a if condition else b`",
        "\\": "let nothing follow the backslash on its line",
    }
    message = f"unexpected `{character}`"
    if character in fixes:
        return Misparse(Code.SYNTAX, message, at, at + 1, fixes[character])
    return bad_character(character, at)


def explain_token(problem: UnexpectedToken, text: str) -> Misparse:
    token, expected = problem.token, problem.accepts or problem.expected
    start, end = bounds(token) if token.type != "$END" else (len(text.rstrip()),) * 2
    line = text[text.rfind("\n", 0, start) + 1 : start]
    if misplaced := bad_indentation(token, expected, start, end):
        return misplaced
    for operator, fix in _FOREIGN_OPERATORS.items():
        at = text.find(operator, max(start - 2, 0), start + 2)
        if at >= 0:
            return lacking(f"`{operator}`", fix, at, at + 2)
    if found := _python_only(token, line, text[end : end + 8], expected):
        return lacking(*found, start, end)

    shown = {"_NEWLINE": "end of line", "$END": "end of file", "_DEDENT": "end of block"}
    message = f"unexpected {shown.get(token.type, f'`{token[:40]}`')}"
    if token.type == "EQUAL" and re.match(r"\s*(if|elif|while|assert)\b", line):
        fix = "compare with `==`"
    elif token == "if" and line.strip() == "else":
        fix = "write `elif`"
    elif token == "//" and not line.strip():
        fix = "start a comment with `#`"
    elif "NAME" in expected and keyword.iskeyword(token):
        fix = f"`{token}` is a Python keyword; check the statement, or choose another name"
    elif "NUMBER" in expected:
        fix = "put a value here"
    else:
        wanted = [text for name, text in _EXPECTED.items() if name in expected]
        if "_NEWLINE" in expected:
            wanted = ["an operator or a new line"]
        fix = f"add {' or '.join(wanted or ['what is missing'])} before it"
    return Misparse(Code.SYNTAX, message, start, start if token.type in shown else end, fix)


def _python_only(token: Token, line: str, rest: str, expected: set[str]) -> tuple[str, str] | None:
    closes = expected & {"RPAR", "RSQB"}
    if token == "import":
        return "plain `import`", "write `from name import f`; math functions are built in"
    if re.match(r"\s*from\b", line) and token in ("*", "."):
        return (
            "`import *` or relative imports",
            "name the file and each thing: `from name import f`",
        )
    if token == "for" and closes:
        return "comprehensions", "write a `for` loop"
    if token == "in" or (token == "not" and rest.lstrip().startswith("in")):
        return "membership test", "compare with each value: `x == a or x == b`"
    if token == "else" and not line.strip():
        return "`else` on a loop, or without an `if`", "line it up with its `if`, or set a flag"
    if "RSQB" in expected and (token == ":" or line.rstrip().endswith(":")):
        return "slices", "index one element at a time; a vector has swizzles such as `v.xy`"
    if token in ("*", "**") or (token == "/" and "def " in line):
        return "`*` unpacking or parameter markers", "name each value"
    if token == "." and rest.startswith(".."):
        return "`...`", "write `pass`, or give each index"
    if re.match(r"\s*match\s*$", line):
        return "`match`", "write `if` and `elif`"
    if token == "[" and re.match(r"\s*def\s+\w+\s*$", line):
        return "type parameter lists", 'declare `T = TypeVar("T")` at the top level'
    return None
