"""WGSL and IR as text: with the source interleaved, as a pass's difference, and in colour."""

from collections.abc import Sequence
from difflib import unified_diff
from functools import cache
from pathlib import PurePath
from typing import Any, ClassVar

from pygments import highlight, token
from pygments.formatters import HtmlFormatter, TerminalFormatter
from pygments.lexer import Lexer, RegexLexer
from pygments.lexers import get_lexer_by_name

from lanewise.base.source import Span, printable
from lanewise.ir.nodes import Function, Kernel
from lanewise.ir.target import Target
from lanewise.ir.text.printer import listing, text_of
from lanewise.ir.types import IR_SCALARS
from lanewise.programs.driver import Program

_KEYWORDS = (
    "kernel def entry host arg const var scratch shared local table array view site "
    "if else for in loop return break continue unchecked with"
)


class _IrLexer(RegexLexer):
    """Tells pygments how to colour the IR's text."""

    tokens: ClassVar[dict[str, Any]] = {
        "root": [
            (r"#.*", token.Comment),
            (r"'(?:\\.|[^'\\\n])*'|\"(?:\\.|[^\"\\\n])*\"", token.String),
            (r"[%$][\w.]+", token.Name.Variable),
            (rf"(?:{_KEYWORDS.replace(' ', '|')})\b", token.Keyword),
            (rf"(?:{'|'.join(IR_SCALARS)}|vec[234]|tuple)\b", token.Keyword.Type),
            (r"\d[\w.+-]*", token.Number),
            (r"\w+|\s+|.", token.Text),
        ]
    }


@cache
def _lexer(language: str) -> Lexer:
    whole = {"stripnl": False, "ensurenl": False}
    return _IrLexer(**whole) if language == "ir" else get_lexer_by_name(language, **whole)


def for_terminal(text: str, language: str) -> str:
    return highlight(text, _lexer(language), TerminalFormatter())


def for_page(lines: list[str], language: str) -> list[str]:
    """Highlights `lines`, and gives each as escaped HTML."""
    text = "".join(f"{printable(line)}\n" for line in lines)
    marked: str = highlight(text, _lexer(language), HtmlFormatter(nowrap=True))
    return marked.split("\n")[: len(lines)]


def is_prelude(span: Span) -> bool:
    return span.source.name.startswith("prelude/")


def ir_code(members: Sequence[Kernel | Function], with_source: bool) -> str:
    return _interleaved(listing(members), "#") if with_source else text_of(members)


def wgsl_code(program: Program, target: Target, with_source: bool) -> str:
    shader = program.shader(target, "wgsl")
    lines = list(zip(shader.text.splitlines(), shader.source_map, strict=True))
    return _interleaved(lines, "//") if with_source else shader.text


def _interleaved(lines: Sequence[tuple[str, Span | None]], marker: str) -> str:
    """The lines, with a comment wherever they move on to another line of the user's source."""
    written, last = [], None
    for text, span in lines:
        is_code = span and not is_prelude(span) and text.strip() not in ("", "}", "} else {")
        if span and is_code and (span.source, span.line) != last:
            last = span.source, span.line
            place = f"{PurePath(span.source.name).name}:{span.line}"
            quoted = printable(f"{place}: {span.source.lines[span.line - 1].strip()[:200]}")
            written.append(f"{text[: len(text) - len(text.lstrip())]}{marker} {quoted}")
        written.append(text)
    return "\n".join(written) + "\n"


def difference(program: Program, stage: str, target: Target) -> str:
    """Gives a diff of what one pass did to the IR. It is empty if the pass changed nothing."""
    *earlier, (name, after) = program.stages_until(stage, target)
    previous, before = earlier[-1] if earlier else ("nothing", None)
    old = str(before).splitlines(keepends=True) if before else []
    return "".join(unified_diff(old, str(after).splitlines(keepends=True), previous, name))
