"""Finds the text of a decorated `def`."""

import inspect
import linecache
import os
import re
import time
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from lanewise.frontend import reading
from lanewise.ir.errors import ArgumentError, Code, error
from lanewise.ir.source import NOWHERE

_IMPORTED_AT = time.time()


def of(definition: Any) -> tuple[str, int, str]:
    """The file, the first line's number, and the text."""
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
    try:
        lines, first = inspect.getsourcelines(code)
    except (OSError, SyntaxError):
        lines, first = [], 0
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


def _was_edited(code: CodeType) -> bool:
    """Only a file newer than this process is compared, since import hooks may change code too."""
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
    """Without the flags and positions, which differ in a cell that a notebook saved to a file."""
    return code.co_name, code.co_names, code.co_consts, code.co_code
