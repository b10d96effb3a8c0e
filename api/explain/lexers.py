"""Pygments lexers for `.lw` and `.lwir` files. The package registers them as plug-ins."""

from collections.abc import Iterator
from typing import Any, ClassVar

from pygments import token
from pygments.lexer import RegexLexer, words
from pygments.lexers.python import PythonLexer

from lanewise.ir.types import IR_SCALARS, NAMED_SCALARS

IR_KEYWORDS = (
    *("kernel", "def", "entry", "host", "struct", "arg", "const", "var", "site"),
    *("scratch", "shared", "local", "table", "array", "view", "unchecked", "with"),
    *("if", "else", "for", "in", "loop", "return", "break", "continue", "pass"),
)
IR_TYPES = (*IR_SCALARS, "int", "vec2", "vec3", "vec4", "tuple")


class LanewiseLexer(PythonLexer):
    """Python's lexer, with the language's own types and built-ins in place of Python's."""

    name = "Lanewise"
    url = ""
    aliases: ClassVar[list[str]] = ["lanewise", "lw"]
    filenames: ClassVar[list[str]] = ["*.lw"]
    mimetypes: ClassVar[list[str]] = ["text/x-lanewise"]

    def get_tokens_unprocessed(self, text: str, *stack: Any) -> Iterator[tuple[int, Any, str]]:
        # Pygments imports every plug-in to find one lexer, and the frontend is slow to import.
        from lanewise.frontend.check.builtins import NAMES

        for at, kind, word in super().get_tokens_unprocessed(text, *stack):
            if kind in (token.Name, token.Name.Builtin):
                is_built_in = word in NAMES and text[at - 1 : at] != "."
                own = token.Keyword.Type if word in (*NAMED_SCALARS, "int") else token.Name.Builtin
                kind = own if is_built_in else token.Name
            yield at, kind, word

    def analyse_text(text: str) -> float:  # type: ignore[misc, override]
        return 0  # or it would claim Python's files


class IrLexer(RegexLexer):
    """The IR's text, at any stage."""

    name = "Lanewise IR"
    aliases: ClassVar[list[str]] = ["lwir"]
    filenames: ClassVar[list[str]] = ["*.lwir"]
    tokens: ClassVar[dict[str, Any]] = {
        "root": [
            (r"#.*", token.Comment),
            (r"^lanewise-ir \d+", token.Comment.Preproc),
            (r"'(?:\\.|[^'\\\n])*'|\"(?:\\.|[^\"\\\n])*\"", token.String),
            (r"[%$][\w.]+", token.Name.Variable),
            (words(IR_KEYWORDS, suffix=r"\b"), token.Keyword),
            (words(IR_TYPES, suffix=r"\b"), token.Keyword.Type),
            (r"\d[\w.+-]*", token.Number),
            (r"\w+|\s+|.", token.Text),
        ]
    }
