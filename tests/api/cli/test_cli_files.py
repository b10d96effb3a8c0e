"""The command line's archives, listings, pages and progress."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from lanewise.cli.commands import commands

JOBS = """\
@kernel
def pick(x: i64[n], at: i32[m], out: Out[i64[m]]):
    for i in grid(m):
        out[i] = x[at[i]] // 10  # tens
"""
PIPELINE = "import lanewise as lw\n@lw.fuse\ndef total(x, k):\n    return (x * k + 1).sum()\n"


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.fixture
def lanewise(tmp_path, monkeypatch, reference):
    monkeypatch.chdir(tmp_path)
    Path("jobs.lw").write_text(JOBS)
    Path("pipeline.py").write_text(PIPELINE)
    Path("exits.py").write_text("import sys\nsys.exit(str(sys.argv))")
    np.savez("in.npz", x=[10, 20, 30], at=np.int32([2, 0]), other=np.int32([1]))
    return lambda line: CliRunner().invoke(commands, line.split(), catch_exceptions=False)


@pytest.mark.parametrize(
    ("words", "expected"),
    [("in.npz", [3, 1]), ("in.npz at=[0]", [1]), ("x=in.npz at=in.npz:other", [2])],
)
def test_run_reads_archives(lanewise, words, expected):
    assert lanewise(f"run jobs.lw pick {words}").stdout == f"out = {expected}\n"


def test_a_path_may_have_an_equals_sign(lanewise):
    for folder in ("x=1", "1"):
        Path(folder).mkdir()
    np.savez("x=1/args.npz", x=[50], at=np.int32([0]))
    for words in ("x=1/args.npz", "./x=1/args.npz", "x=x=1/args.npz at=[0]"):
        assert lanewise(f"run jobs.lw pick {words}").stdout == "out = [5]\n"
    np.savez("1/args.npz", x=[70])
    ambiguous = lanewise("run jobs.lw pick x=1/args.npz at=[0]")
    assert ambiguous.exit_code == 2
    first, second = re.findall(r"`(\S+)` for the", ambiguous.stderr)
    assert lanewise(f"run jobs.lw pick {first} at=[0]").stdout == "out = [5]\n"
    assert lanewise(f"run jobs.lw pick {second} at=[0]").stdout == "out = [7]\n"


def test_an_array_that_a_later_archive_replaces_is_named(lanewise):
    np.savez("more.npz", at=np.int32([1]))
    result = lanewise("run jobs.lw pick in.npz more.npz")
    assert result.stdout == "out = [2]\n" and "more.npz replaces at" in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("x=trap.npy at=[0]", "trap.npy is not a .npy file of numbers"),
        ("trap.npz at=[0]", "trap.npz is not a .npz file of numbers"),
        ("cut.npz", "cut.npz is not a .npz file"),
        ("x=in.npz:y at=[0]", "has no array `y`; it has x, at, other"),
        ("absent.npz", "cannot read absent.npz"),
        ("in.npz at=[3]", "index 3 is out of bounds"),
    ],
)
def test_a_failed_run_leaves_the_output_whole(lanewise, words, message):
    np.save("trap.npy", np.array([Trap()]))
    np.savez("trap.npz", x=np.array([Trap()]))
    Path("cut.npz").write_bytes(Path("in.npz").read_bytes()[:200])
    Path("out.npz").write_text("precious")
    before = sorted(os.listdir())
    result = lanewise(f"run jobs.lw pick {words} -o out.npz")
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
    assert (Path("out.npz").read_text("utf-8"), sorted(os.listdir())) == ("precious", before)


def test_so_does_a_full_disk(lanewise, monkeypatch):
    def fail(*args, **keywords):
        raise OSError(28, "No space left on device")

    before = Path("in.npz").read_bytes(), sorted(os.listdir())
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    assert "No space left" in lanewise("run jobs.lw pick in.npz -o in.npz").stderr
    assert (Path("in.npz").read_bytes(), sorted(os.listdir())) == before


def test_emit_colours_only_on_request_in_a_pipe(lanewise):
    plain, coloured = (lanewise(f"emit jobs.lw {flag}").stdout for flag in ("", "--color"))
    assert "\x1b" not in plain and "\x1b[" in coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == plain


def test_emit_interleaves_the_source(lanewise, browser):
    text = lanewise("emit jobs.lw --source").stdout
    assert re.search(r"// .*4.*out\[i\] = x\[at\[i\]\] // 10", text)
    browser.assert_accepts(text)


def test_emit_shows_what_a_pass_changed(lanewise):
    lines = lanewise("emit jobs.lw --stage constants --diff").stdout.splitlines()
    assert any(line.startswith("-") and "= floordiv" in line for line in lines)
    assert not any(line.startswith("+") and "= floordiv" in line for line in lines)
    unchanged = lanewise("emit jobs.lw --stage zero-shared --diff")
    assert (unchanged.stdout, unchanged.stderr) == ("", "`zero-shared` changed nothing\n")
    assert lanewise("emit jobs.lw --diff").exit_code == 2


def test_explain_and_export_take_a_fused_function(lanewise):
    assert lanewise("explain pipeline.py total x=i64[100,50] k=3 -o page.html").exit_code == 0
    assert "<svg" in Path("page.html").read_text("utf-8")
    assert lanewise("export pipeline.py total x=i64[100] k=3 -o web").exit_code == 0
    assert "as total" in Path("web/index.d.ts").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("explain pipeline.py total x=i64[3] -o a.html", "missing 1 required"),
        ("explain pipeline.py totl -o a.html", "`total`"),
        ("explain pipeline.py total x=int7[3] k=1 -o a.html", "`x`"),
        ("explain pipeline.py total x=i64[3] k=1 --fast-math -o a.html", "takes no options"),
        ("export exits.py -o web", "exits.py:2: SystemExit: ['exits.py']"),
        ("emit pipeline.py", "only `check`, `explain` and `export`"),
        ("explain jobs.lw -o absent/a.html", f"cannot write {Path('absent/a.html')}"),
        ("export jobs.lw -o in.npz", "cannot write in.npz"),
    ],
)
def test_their_errors(lanewise, line, message):
    result = lanewise(line)
    assert result.exit_code == 1
    assert message in result.stderr


def test_a_terminal_gets_colour_and_progress(lanewise):
    pty = pytest.importorskip("pty")
    termios = pytest.importorskip("termios")

    def in_terminal(*words):
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, 80))
        command, seen = [sys.executable, "-m", "lanewise", *words], b""
        plain = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=plain):
            os.close(theirs)
            with open(ours, "rb", 0) as terminal, suppress(OSError):
                while chunk := terminal.read(4096):
                    seen += chunk
        return seen.decode()

    assert "\x1b[" in in_terminal("emit", "jobs.lw")
    Path("slow.py").write_text(PIPELINE + "import time; time.sleep(1.5)")
    words = "explain", "slow.py", "total", "x=u32[4]", "k=1", "-o", "a.html"
    assert "compiling slow.py [00:0" in in_terminal(*words)
    assert lanewise(" ".join(words)).stderr == "wrote a.html\n"


def test_options_reach_a_decorated_kernel(lanewise):
    Path("k.py").write_text(
        "from __future__ import annotations\nimport lanewise as lw\n@lw." + JOBS[1:]
    )
    for flags, is_checked in [("", True), ("--bounds unchecked", False)]:
        assert lanewise(f"export k.py -o web {flags}").exit_code == 0
        assert ("status" in Path("web/pick.wgsl").read_text("utf-8")) == is_checked


def test_an_unused_array_is_named(lanewise):
    assert lanewise("run jobs.lw pick in.npz").stderr == "not used from in.npz: other\n"
