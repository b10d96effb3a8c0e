"""Whatever state the cache is in, it costs only time."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

import lanewise as lw
from lanewise.base import disk_cache
from lanewise.cli.commands import commands
from lanewise.lowering import passes
from support.processes import python

GATHER = "@kernel\ndef g(x: u64[n], at: i32[m], out: Out[u64[m]]):\n  for i in grid(m):\n    out[i] = x[at[i]] // 7"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    lw.compile("")  # the parser's tables stay where they are
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def lowerings(monkeypatch):
    made, lower = [], passes.lower
    monkeypatch.setattr(passes, "lower", lambda *args: made.append(args) or lower(*args))
    return made


def test_a_kernel_is_keyed_by_content_options_target_and_compiler(
    adapter, folder, lowerings, monkeypatch
):
    for _ in range(2):
        lw.compile(GATHER).g.wgsl()
        lw.compile(GATHER.replace("7", "9")).g.wgsl()
        lw.compile(GATHER, optimize=False).g.wgsl()
        with pytest.raises(lw.BoundsError, match=r"(?s)<string>:4:14: index 2 .* \(2,\).*x\[at"):
            lw.compile(GATHER).g([7, 14], [2])
        assert len(lowerings) == 4
    monkeypatch.setattr(disk_cache, "compiler_version", lambda: b"later")
    lw.compile(GATHER).g.wgsl()
    assert len(lowerings) == 5


def test_a_warm_start_imports_neither_the_passes_nor_wgpu():
    code = "print(f([1], 1), [m for m in ('lanewise.lowering.passes', 'networkx', 'wgpu', 'pycparser') if m in sys.modules])"
    python(code)
    assert python(code).stdout == "[4] []\n"


@pytest.mark.parametrize("damage", ["truncated", "flipped", "swapped", "folders", "not a folder"])
def test_a_damaged_cache_is_rebuilt(damage, folder):
    texts = [GATHER, GATHER.replace("7", "9")]
    expected = [lw.compile(text).g.wgsl() for text in texts]
    paths = sorted(folder.iterdir())
    contents = [path.read_bytes() for path in paths]
    for path, own, other in zip(paths, contents, contents[::-1], strict=True):
        changed = {"truncated": own[:500], "flipped": own.replace(b"vec2", b"vec3")}
        path.write_bytes(changed.get(damage, other))
        if "folder" in damage:
            path.unlink()
        if damage == "folders":
            path.mkdir()
    if damage == "not a folder":
        folder.rmdir()
        folder.write_text("")
    assert [lw.compile(text).g.wgsl() for text in texts] == expected


def test_a_read_only_cache_is_still_read(folder, lowerings, monkeypatch):
    lw.compile(GATHER).g.wgsl()

    def refuse(*args, **keywords):
        raise PermissionError

    # Permissions would not stop root.
    monkeypatch.setattr(type(folder), "write_bytes", refuse)
    monkeypatch.setattr(type(folder), "touch", refuse)
    for text in (GATHER, GATHER + " + 1"):
        assert "fn g(" in lw.compile(text).g.wgsl()
    assert len(lowerings) == 2


def test_processes_can_fill_one_cache_at_once(folder):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: python("print(len(f.wgsl()))"), range(3)))
    assert len({(result.stdout, result.stderr, result.returncode) for result in results}) == 1
    assert results[0].returncode == 0
    assert sorted(path.name.split("-")[0] for path in folder.iterdir()) == ["grammar", "kernel"]


def test_it_is_bounded_and_keeps_what_was_used_last(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "LIMIT_BYTES", 20_000)
    disk_cache.fetch("favourite", b"", lambda: bytes(1000))
    for k in range(100):
        for path, found in disk_cache.entries():
            os.utime(path, (0, found.st_mtime - 1))
        disk_cache.fetch("favourite", b"", lambda: pytest.fail("it was evicted"))
        disk_cache.fetch("other", bytes([k]), lambda: bytes(1000))
        assert sum(found.st_size for _, found in disk_cache.entries()) <= 20_000


def test_the_command_shows_it_and_clears_only_our_files(folder):
    lw.compile(GATHER).g.wgsl()
    (folder / "notes.txt").write_text("mine")
    assert "1 entry (1 kernel), 0.0 of 128 MiB" in CliRunner().invoke(commands, ["cache"]).stdout
    assert "0 entries" in CliRunner().invoke(commands, ["cache", "--clear"]).stdout
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]
