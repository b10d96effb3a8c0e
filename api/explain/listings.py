"""WGSL and IR as text: with the source interleaved, as a pass's difference, and in colour."""

from collections.abc import Sequence
from difflib import unified_diff
from pathlib import PurePath

from pygments import highlight
from pygments.formatters import TerminalFormatter
from pygments.lexers import get_lexer_by_name

from lanewise.base.source import Span, printable
from lanewise.explain.lexers import IrLexer
from lanewise.ir.nodes import Function, Kernel
from lanewise.ir.target import Target
from lanewise.ir.text.printer import listing, text_of
from lanewise.programs.driver import Program


def for_terminal(text: str, language: str) -> str:
    whole = {"stripnl": False, "ensurenl": False}
    lexer = IrLexer(**whole) if language == "ir" else get_lexer_by_name(language, **whole)
    return highlight(text, lexer, TerminalFormatter())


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
        if span and text.strip() not in ("", "}", "} else {") and (origin := _origin(span)) != last:
            written.append(f"{text[: len(text) - len(text.lstrip())]}{marker} {origin}")
            last = origin
        written.append(text)
    return "\n".join(written) + "\n"


def _origin(span: Span) -> str:
    if span.is_compilers:
        return "Lanewise's own helpers"
    place = f"{PurePath(span.source.name).name}:{span.line}"
    return printable(f"{place}: {span.source.lines[span.line - 1].strip()[:200]}")


def difference(program: Program, stage: str, target: Target) -> str:
    """Gives a diff of what one pass did to the IR. It is empty if the pass changed nothing."""
    *earlier, (name, after) = program.stages_until(stage, target)
    previous, before = earlier[-1] if earlier else ("nothing", None)
    old = str(before).splitlines(keepends=True) if before else []
    return "".join(unified_diff(old, str(after).splitlines(keepends=True), previous, name))
