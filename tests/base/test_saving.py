"""Saving files whole."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from lanewise.base.saving import save_all


def test_two_threads_save_one_file(tmp_path):
    path, both_writing = tmp_path / "file", Barrier(2, timeout=30)

    def save(contents):
        save_all({path: lambda file: (file.write(contents), both_writing.wait())})

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(save, [b"long contents", b"short"]))
    assert path.read_bytes() in (b"long contents", b"short")
    assert list(tmp_path.iterdir()) == [path]
