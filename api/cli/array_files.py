"""Reads and writes the command line's `.npy` and `.npz` files. None is ever unpickled."""

import os
import re
import zipfile
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import click
import numpy as np

from lanewise.base import saving
from lanewise.base.errors import ArgumentError
from lanewise.ir.types import BF16, Lanes

_ARCHIVE = re.compile(r"(.+\.npz)(?::(.+))?", re.I | re.S)


def is_file(text: str) -> bool:
    return text.lower().endswith(".npy") or bool(_ARCHIVE.fullmatch(text))


def is_archive_of_arguments(word: str) -> bool:
    """Whether `word` is ARGS.npz rather than NAME=FILE.npz. A path may have `=` in it too."""
    if not word.lower().endswith(".npz"):
        return False
    name, equals, rest = word.partition("=")
    if not equals or not name.isidentifier():
        return True
    if not os.path.exists(word):
        return False
    if os.path.exists(os.path.expanduser(rest)):
        raise click.UsageError(
            f"`{word}` is a file, and so is `{rest}`; write `./{word}` for the first, "
            f"or `{name}={os.path.join(os.curdir, rest)}` for the second"
        )
    return True


def load(name: str, text: str) -> Lanes:
    """Loads an array from `FILE.npy` or `FILE.npz:KEY`.

    With no key, it takes the archive's only array, or else the one called `name`.
    """
    archived = None if text.lower().endswith(".npy") else _ARCHIVE.fullmatch(text)
    if not archived:
        with _reading(Path(text), ".npy") as file:
            return _array(file)
    with _reading(Path(archived[1]), ".npz") as file, zipfile.ZipFile(file) as archive:
        keys = _keys(archive)
        key = archived[2] or (next(iter(keys)) if len(keys) == 1 else name)
        if key not in keys:
            raise ArgumentError(
                f"{archived[1]} has no array `{key}`; it has {', '.join(keys) or 'none'}. "
                f"Choose one, as in {name}={archived[1]}:KEY"
            )
        return _array(archive.open(keys[key]))


def load_arguments(paths: Iterable[Path], names: Container[str]) -> dict[str, Lanes]:
    """Loads the arrays in `names` from `.npz` files. A later file overrides an earlier one."""
    found: dict[str, Lanes] = {}
    for path in paths:
        arrays = _load_named(path, names)
        if replaced := [name for name in arrays if name in found]:
            click.echo(f"{path} replaces {', '.join(replaced)}", err=True)
        found |= arrays
    return found


def _load_named(path: Path, names: Container[str]) -> dict[str, Lanes]:
    """The arrays of a `.npz` that have one of `names`."""
    with _reading(path, ".npz") as file, zipfile.ZipFile(file) as archive:
        keys = _keys(archive)
        found = {key: _array(archive.open(member)) for key, member in keys.items() if key in names}
    if not found:
        raise ArgumentError(f"no array of {path} is named as a parameter; it has {', '.join(keys)}")
    if unused := [key for key in keys if key not in found]:
        click.echo(f"not used from {path}: {', '.join(unused)}", err=True)
    return found


def _keys(archive: zipfile.ZipFile) -> dict[str, str]:
    return {member.removesuffix(".npy"): member for member in archive.namelist()}


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[IO[bytes]]:
    try:
        with path.expanduser().open("rb") as file:
            yield file
    except ArgumentError:
        raise
    except OSError as problem:
        raise ArgumentError(f"cannot read {path}: {problem.strerror or problem}") from None
    except Exception as problem:  # numpy and zipfile raise many kinds for a damaged file
        raise ArgumentError(f"{path} is not a {kind} file of numbers: {problem}") from None


def _array(file: IO[bytes]) -> Lanes:
    array: Lanes = np.lib.format.read_array(file, allow_pickle=False)
    # numpy saves bfloat16 as two untyped bytes.
    return array.view(BF16.dtype) if array.dtype == np.dtype("V2") else array


def save(path: Path, arrays: Mapping[str, Any]) -> None:
    def write(file: IO[bytes]) -> None:
        # Not np.savez, whose own keywords would clash with arrays named `file`.
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)

    saving.save_all({path: write})
