"""Writes files so that a failure leaves the old ones whole."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from lanewise.base.errors import ArgumentError


def save_all(
    contents: Mapping[Path, bytes | Callable[[BinaryIO], Any]], make_folders: bool = False
) -> None:
    """Writes every file. Each goes to a draft first, and none is renamed until all are written."""
    drafts: dict[Path, Path] = {}
    path = None
    try:
        for path, content in contents.items():
            real = Path(os.path.realpath(path))
            if real.exists() and not real.is_file():
                raise ArgumentError(f"cannot write {path}: it is not a regular file")
            if make_folders:
                real.parent.mkdir(parents=True, exist_ok=True)
            draft = real.parent / f".{real.name}.{os.getpid()}.{threading.get_ident()}"
            with draft.open("wb") as file:
                drafts[real] = draft
                content(file) if callable(content) else file.write(content)
            if real.exists():
                shutil.copymode(real, draft)
        for path, draft in drafts.items():
            _replace(draft, path)
    except OSError as problem:
        raise ArgumentError(f"cannot write {path}: {problem.strerror}") from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def _replace(draft: Path, path: Path) -> None:
    """Windows refuses while anyone has the file open, as a virus scanner has for a moment."""
    for pause in (0.01, 0.1, 0.5):
        with suppress(PermissionError):
            return os.replace(draft, path)
        time.sleep(pause)
    return os.replace(draft, path)
