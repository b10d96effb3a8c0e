"""Reads source files as people's editors save them."""

import json
from pathlib import Path

from lanewise.base import limits
from lanewise.base.errors import Code, error
from lanewise.base.source import NOWHERE, Source, Span


def from_text(text: str, name: str) -> Source:
    if len(text) > limits.SOURCE_BYTES:
        raise _too_large(name)
    return Source(name, _normalised(text))


def from_file(path: Path) -> Source:
    """Reads and decodes a source file. Raises OSError if it cannot be read."""
    with path.open("rb") as file:
        data = file.read(limits.SOURCE_BYTES + 1)
    if len(data) > limits.SOURCE_BYTES:
        raise _too_large(str(path))
    encoding = json.detect_encoding(data).removesuffix("-sig")  # UTF-8, -16 or -32, marked or not
    try:
        return from_text(data.decode(encoding), str(path))
    except UnicodeDecodeError as problem:
        source = from_text(data.decode(encoding, "replace"), str(path))
        at = len(_normalised(data[: problem.start].decode(encoding, "replace")))
        message = f"byte 0x{data[problem.start]:02x} is not valid {encoding.upper()}"
        span = Span(source, at, at + 1)
        raise error(Code.UNREADABLE, message, span, "save the file as UTF-8") from None


def _normalised(text: str) -> str:
    # Old Windows tools end a file with Ctrl-Z.
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _too_large(name: str) -> Exception:
    message = f"{name} is larger than {limits.SOURCE_BYTES:,} bytes"
    return error(Code.LIMIT, message, NOWHERE, "split it, or pass its data as arrays")
