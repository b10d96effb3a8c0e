"""Disposable files that are kept between runs.

An entry is one file, named by a hash of its key and starting with a hash of its contents. It is
written beside its place and renamed, so a reader sees all of it or none. Whatever goes wrong, the
entry is simply made again.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

LIMIT_BYTES = 128 << 20
_SUFFIX = ".lwcache"
_CHECKSUM_BYTES = 32
_SOURCE_SUFFIXES = (".py", ".lw", ".lark")
_STAGES = ("base", "ir", "frontend", "lowering", "emit", "runtime")

# What may still be written to each folder before its size must be measured again.
_room: dict[Path, int] = {}


def folder() -> Path:
    if chosen := os.environ.get("LANEWISE_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("lanewise", appauthor=False)


@cache
def compiler_version() -> bytes:
    """A hash of the compiler's own files, which unlike a release number changes with any edit."""
    digest = sha256()
    for stage in _STAGES:
        root = Path(str(files("lanewise") / stage))
        for path in sorted(p for p in root.rglob("*") if p.suffix in _SOURCE_SUFFIXES):
            digest.update(path.read_bytes())
    return digest.digest()


def fetch(kind: str, key: bytes, make: Callable[[], bytes]) -> bytes:
    """The entry for `key`, which `make` supplies if the cache has no sound one."""
    path = folder() / f"{kind}-{sha256(key).hexdigest()[:40]}{_SUFFIX}"
    with suppress(OSError):
        stored = path.read_bytes()
        data = stored[_CHECKSUM_BYTES:]
        if stored[:_CHECKSUM_BYTES] == _checksum(path, data):
            with suppress(OSError):
                path.touch()  # eviction goes by age
            return data
    data = make()
    with suppress(OSError):
        _store(path, _checksum(path, data) + data)
    return data


def _checksum(path: Path, data: bytes) -> bytes:
    return sha256(path.name.encode() + data).digest()


def _store(path: Path, contents: bytes) -> None:
    # Entries are pickles and code, so the folder is the user's alone.
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f"draft-{os.getpid()}-{threading.get_ident()}{_SUFFIX}")
    try:
        draft.write_bytes(contents)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    room = _room[path.parent] = _room.get(path.parent, 0) - len(contents)
    if room < 0:
        _room[path.parent] = LIMIT_BYTES // 4
        _shrink_to(LIMIT_BYTES * 3 // 4)


def entries() -> Iterator[tuple[Path, os.stat_result]]:
    """Lists the cache's own files. The user chooses the folder, so it may hold others too."""
    with suppress(OSError):
        for path in folder().glob(f"*-*{_SUFFIX}"):
            with suppress(FileNotFoundError):
                yield path, path.stat()


def _shrink_to(limit: int) -> None:
    size = 0
    for path, found in sorted(entries(), key=lambda entry: -entry[1].st_mtime):
        size += found.st_size
        if size > limit:
            with suppress(PermissionError):  # on Windows, another process is reading it
                path.unlink(missing_ok=True)


def clear() -> None:
    _shrink_to(-1)
