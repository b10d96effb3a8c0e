"""Finds the text of a decorated `def`."""

import inspect
import linecache
import os
import re
import sys
import time
import traceback
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from lanewise.base import reading
from lanewise.base.errors import ArgumentError, Code, error
from lanewise.base.source import NOWHERE

_IMPORTED_AT = time.time()
# IPython compiles `%%time` and `%%timeit` cells under these file names, and keeps no source for
# them.
_TIMED_CELLS = ("<timed exec>", "<magic-timeit>")


def of(definition: Any) -> tuple[str, int, str]:
    """Gives the file of a `def`, the number of its first line, and its text."""
    if not isinstance(definition, FunctionType) or definition.__name__ == "<lambda>":
        found = "a lambda" if isinstance(definition, FunctionType) else type(definition).__name__
        raise ArgumentError(
            f"only a plain `def` can be compiled, not {found}; options take keywords"
        )
    code = definition.__code__
    if hasattr(definition, "__wrapped__"):
        raise ArgumentError(
            f"`{definition.__name__}` is wrapped by another decorator, which a device cannot run; "
            "put Lanewise's directly above the `def`"
        )
    lines, first = _lines_of(code), code.co_firstlineno
    text = reading.from_text("".join(lines), code.co_filename).text
    named = re.search(r"^\s*(?:async\s+)?def\s+(\w+)", text, re.M)
    if not named or (named[1] != code.co_name and named[1].isascii()):
        message = f"Python does not have the source of `{code.co_name}`, from {code.co_filename}"
        fix = "define it in a file or a plain notebook cell, or pass its text to `lw.compile`"
        raise error(Code.UNREADABLE, message, NOWHERE, fix)
    if _was_edited(code):
        message = f"{code.co_filename} has changed since Python read `{code.co_name}` from it"
        raise error(Code.UNREADABLE, message, NOWHERE, "reload the module, or restart Python")
    return code.co_filename, first, text


def _lines_of(code: CodeType) -> list[str]:
    if code.co_filename in _TIMED_CELLS:
        cells = _running_cell(code) or _earlier_cells(code)
        starts = (cell.splitlines(keepends=True)[code.co_firstlineno - 1 :] for cell in cells)
        found = {tuple(inspect.getblock(lines)) for lines in starts}
        # Cells that differ only in annotations compile to the same code, so several matches are
        # ambiguous.
        return list(found.pop()) if len(found) == 1 else []
    try:
        return inspect.getsourcelines(code)[0]
    except (OSError, SyntaxError):
        return []


def _running_cell(code: CodeType) -> list[str]:
    """The text of the IPython magic that is running now, if it defines `code`."""
    is_inside = False
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if is_inside and frame.f_code.co_name in ("run_cell_magic", "run_line_magic"):
            given = frame.f_locals
            return [given["self"].transform_cell(given.get("cell") or given["line"])]
        is_whole_cell = frame.f_code.co_name in ("<module>", "inner")  # `inner` is `%%timeit`'s
        is_inside |= is_whole_cell and any(code is inner for inner in _code_in(frame.f_code))
    return []


def _earlier_cells(code: CodeType) -> list[str]:
    """The cells in IPython's history that begin with a magic, and compile to `code`."""
    shell: Any = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    found = []
    for cell in shell.history_manager.input_hist_raw if shell else ():
        if magics := re.match(r"(\s*%%.*\n)+", cell):
            text = shell.transform_cell(cell[magics.end() :])
            if _compiles_to(text, code):
                found.append(text)
    return found


def _compiles_to(text: str, code: CodeType) -> bool:
    try:
        compiled = _code_in(compile(text, code.co_filename, "exec", dont_inherit=True))
    except (SyntaxError, ValueError):
        return False
    return any(
        (each.co_firstlineno, _meaning(each)) == (code.co_firstlineno, _meaning(code))
        for each in compiled
    )


def _was_edited(code: CodeType) -> bool:
    """Whether the file no longer compiles to `code`.

    Only a file modified since Lanewise was imported is compared, as import hooks also alter code.
    """
    try:
        if os.path.getmtime(code.co_filename) < _IMPORTED_AT:
            return False
        text = "".join(linecache.getlines(code.co_filename))
        now = _code_in(compile(text, code.co_filename, "exec", dont_inherit=True))
        return _meaning(code) not in map(_meaning, now)
    except (OSError, SyntaxError, ValueError):
        return False


def _code_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        yield from _code_in(constant) if isinstance(constant, CodeType) else ()


def _meaning(code: CodeType) -> Any:
    """The parts of `code` to compare. Its flags and positions differ in a notebook's saved cell."""
    return code.co_name, code.co_names, code.co_consts, code.co_code
