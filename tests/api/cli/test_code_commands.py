"""`opt`, the further outputs of `emit`, and `.lwir` files in every command."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import lanewise as lw
from lanewise import ir
from lanewise.cli.commands import commands

SOURCE = """
from lanewise.hashes import splitmix64 as mix

def scaled(a: u32, by: Const[int]) -> u32:
    return a * by

@kernel
def shifted(x: i64[n], out: Out[i64[n]]):
    for i in grid(n):
        unused = x[i] * 3
        out[i] = x[i] + 1
"""


@pytest.fixture
def lanewise(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("k.lw").write_text(SOURCE)
    return lambda line: CliRunner().invoke(commands, line.split(), catch_exceptions=False)


def test_every_command_takes_ir(lanewise):
    assert lanewise("opt k.lw -o k.lwir").exit_code == 0
    assert list(lw.load("k.lwir")) == ["mix", "shifted"]
    assert lanewise("emit k.lw --stage frontend").stdout == Path("k.lwir").read_text("utf-8")
    assert lanewise("run k.lwir shifted x=[1,2]").stdout == "out = [2, 3]\n"
    assert "1 kernel and 1 function" in lanewise("check k.lwir").stderr
    assert "fn shifted(" in lanewise("emit k.lwir shifted").stdout
    for line in "explain k.lwir -o k.html", "export k.lwir -o web", "test k.lwir --examples 2":
        assert lanewise(line).exit_code == 0
    assert Path("k.html").exists() and Path("web/shifted.wgsl").exists()


def test_opt_runs_only_the_passes_named_and_can_be_continued(lanewise):
    both = lanewise("opt k.lw shifted --passes prove,prune").stdout
    assert "mul" not in both and "x[unchecked %i]" in both and "entry" not in both
    lanewise("opt k.lw shifted --passes prove -o half.lwir")
    assert "mul" in Path("half.lwir").read_text("utf-8")
    assert lanewise("opt half.lwir --passes prune").stdout == both
    assert lw.compile(both).shifted([5]).tolist() == [6]
    function = ir.parse(lanewise("opt k.lw scaled by=3 --passes promote").stdout)
    assert lw.compile(function).scaled(5) == 15


def test_opt_reads_lowered_ir(lanewise):
    lanewise("emit k.lw --stage lowered --source -o low.lwir")
    assert lanewise("opt low.lwir").stdout == lanewise("emit k.lw --stage lowered").stdout


def test_spirv_and_libraries(lanewise):
    module = lw.load("k.lw")
    assert lanewise("emit k.lw shifted --format spirv").stdout_bytes == module.shifted.spirv()
    lanewise("emit k.lw scaled by=2 --format spirv -o k.spv")
    assert Path("k.spv").read_bytes() == module.scaled.spirv(by=2)
    printed = lanewise("emit k.lw scaled mix by=2 --library --prefix my_").stdout
    assert printed == module.wgsl_library("my_", ["scaled", "mix"], by=2)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("opt k.lw --passes prve", 1, "did you mean `prove`?"),
        ("opt k.lw shifted --passes dispatch,dispatch", 1, "dispatched already"),
        ("opt k.lw -o k.lw", 1, "is not overwritten"),
        ("opt low.lwir nothing", 1, "has no kernel or function `nothing`"),
        ("run low.lwir shifted x=[1]", 1, "can be read but not compiled"),
        ("opt source.lwir", 1, "source.lwir:2:1: error[E101]: IR starts with"),
        ("emit k.lw --format spirv", 1, "give a NAME"),
        ("emit k.lw --library", 1, "the `Const` `by` has no value"),
        ("emit k.lw mix --library bye=2", 1, "`bye`"),
        ("emit k.lw --library --format spirv", 2, "a library is WGSL"),
        ("emit k.lw --format spirv --stage prove", 2, "take no --stage"),
        ("emit k.lw --prefix a_", 2, "needs --library"),
    ],
)
def test_a_mistake_is_named(lanewise, line, status, message):
    Path("low.lwir").write_text(lw.load("k.lw").shifted.ir("lowered"))
    Path("source.lwir").write_text(SOURCE)
    result = lanewise(line)
    assert (result.exit_code, result.stdout) == (status, "") and message in result.stderr
    assert Path("k.lw").read_text("utf-8") == SOURCE


def test_piped_code_is_utf8_whatever_the_code_page(tmp_path):
    (path := tmp_path / "größe.lw").write_text(
        "def f(größe: u32) -> u32:\n    return größe", "utf-8"
    )
    command, names = [sys.executable, "-m", "lanewise", "opt", path], {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, capture_output=True, env=os.environ | names, check=True)
    assert lw.compile(done.stdout.decode("utf-8")).f._interface.parameters.keys() == {"größe"}
