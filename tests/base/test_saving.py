"""Saving files whole."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import count
from threading import Barrier

import pytest

from lanewise.base.errors import ArgumentError
from lanewise.base.saving import save_all


def test_two_threads_save_one_file(tmp_path):
    path, both_writing = tmp_path / "file", Barrier(2, timeout=30)

    def save(contents):
        save_all({path: lambda file: (file.write(contents), both_writing.wait())})

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(save, [b"long contents", b"short"]))
    assert path.read_bytes() in (b"long contents", b"short")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("refusals", [2, 99])
def test_a_file_in_use_is_waited_for_a_little(refusals, tmp_path, monkeypatch):
    (path := tmp_path / "file").write_bytes(b"old")
    attempts, real = count(), os.replace

    def replace(*paths):
        if next(attempts) < refusals:
            raise PermissionError(13, "Access denied")
        real(*paths)

    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(ArgumentError, match="Access denied") if refusals > 9 else nullcontext():
        save_all({path: b"new"})
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [
        b"old" if refusals > 9 else b"new"
    ]
