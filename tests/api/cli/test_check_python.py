"""`lanewise check FILE.py`."""

import re

import pytest
from click.testing import CliRunner

from lanewise.cli.commands import commands

HEAD = "from __future__ import annotations\nimport lanewise as lw\n"
MIXED = """
T = lw.TypeVar("T", lw.u32, lw.f32)

@lw.function
def first(x: lw.f32) -> lw.f32:
    return later(x) + »missing

@lw.function
def later(x: lw.f32) -> lw.f32:
    return x

@lw.function
def generic(x: T) -> T:
    return »x << 1

@lw.kernel
def misspelt(x: lw.InOut[lw.f32[n]]):
    for i in lw.grid(n):
        x[i] = first(x[i]) + »lw.sqr(2)

@lw.function
def unparsed(x: lw.f32) -> lw.f32:
    return »lambda: x

@lw.struct
class Point:
    x: lw.f32

    def size(self) -> lw.f32:
        return self.»y

class Scaler:
    gain = 2

    @lw.function
    def scale(self, x: lw.f32) -> lw.u8:
        return »x * self.gain

scaler = Scaler()

if __name__ == "__main__":
    raise SystemExit("this must not run")
"""


@pytest.fixture
def check(tmp_path, monkeypatch):
    def run(text):
        (tmp_path / "k.py").write_text(HEAD + text.replace("»", ""), "utf-8")
        result = CliRunner().invoke(commands, ["check", "k.py"], catch_exceptions=False)
        return result.exit_code, result.stderr

    monkeypatch.chdir(tmp_path)
    return run


def test_every_error_is_reported_once_at_its_place(check):
    lines = enumerate((HEAD + MIXED).splitlines(), 1)
    places = [f"k.py:{k}:{line.index('»') + 1}" for k, line in lines if "»" in line]
    status, text = check(MIXED)
    assert status == 1 and re.findall(r"^(\S+): error\[", text, re.M) == places


def test_a_correct_file_is_counted(check):
    text = MIXED.replace(" + »missing", "").replace("<< 1", "").replace("lw.sqr(", "lw.sqrt(")
    text = text.replace("»y", "x").replace("lambda: ", "").replace("lw.u8", "lw.f32")
    assert check(text) == (0, "k.py: no errors in 1 kernel and 6 functions\n")
    status, said = check(text.replace("scaler = Scaler()", ""))
    assert status == 0 and "skipped Scaler.scale, which needs an instance" in said


def test_a_call_while_importing_does_not_hide_earlier_errors(check):
    status, text = check(MIXED.replace("@lw.struct", "generic(1.0)\n@lw.struct"))
    assert status == 1 and "`missing` is not defined" in text and text.count("k.py:16:") == 1


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("def f(:\n", "k.py:3:7: SyntaxError"),
        ("import no_such_module\n", "k.py:3: ModuleNotFoundError"),
        (
            "lw.kernel(workgruop=8)\n",
            "k.py:3: there is no option `workgruop`; did you mean `workgroup`?",
        ),
        ("raise SystemExit(0)\n", "k.py:3: SystemExit"),
    ],
)
def test_pythons_own_errors_are_messages(text, says, check):
    status, said = check(text)
    assert status == 1 and says in said


def test_a_file_in_a_package_finds_its_neighbours(tmp_path):
    (package := tmp_path / "checked_package").mkdir()
    (package / "__init__.py").write_text("")
    (package / "sizes.py").write_text("K = 3")
    text = "from .sizes import K\n@lw.function\ndef f(x: int) -> int:\n    return x * K\n"
    (package / "k.py").write_text(HEAD + text)
    assert (
        "no errors in 0 kernels and 1 function"
        in CliRunner().invoke(commands, ["check", str(package / "k.py")]).stderr
    )
