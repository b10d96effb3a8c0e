"""Writes files so that a failure leaves the old ones whole."""

import os
import shutil
import threading
from collections.abc import Callable, Mapping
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
            draft.replace(path)
    except OSError as problem:
        raise ArgumentError(f"cannot write {path}: {problem.strerror}") from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
