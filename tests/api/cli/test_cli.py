import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import lanewise as lw
from lanewise.cli import conformance
from lanewise.cli.commands import commands

JOBS = """
T = TypeVar("T", u32, f32)

def halves(k: u64) -> tuple[u32, u32]:
    return u32(k), u32(k >> 32)

def scaled(a: T, by: Const[int]) -> T:
    return a * by

@kernel
def pick(x: i64[n], at: i32[m], seen: InOut[u8[n]], file: Out[i64[m]]):
    for i in grid(m):
        file[i], seen[at[i]] = x[at[i]], 1
"""


@pytest.fixture
def lanewise(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("jobs.lw").write_text(JOBS)
    return lambda *words: CliRunner().invoke(commands, words, catch_exceptions=False)


def test_run_prints_results(lanewise):
    result = lanewise("run", "jobs.lw", "halves", "k=[0xFFFF_FFFF_0000_0002, 7]")
    assert (result.exit_code, result.stdout) == (0, "out0 = [2, 7]\nout1 = [4294967295, 0]\n")
    assert lanewise("run", "jobs.lw", "scaled", "a=1.5", "by=3").stdout == "out = 4.5\n"


def test_run_reads_npy_and_writes_npz(lanewise):
    np.save("x.npy", np.array([-(2**62), 5]))
    result = lanewise("run", "jobs.lw", "pick", "x=x.npy", "at=[0]", "seen=[0,0]", "-o", "out.npz")
    assert (result.exit_code, result.stdout) == (0, "")
    with np.load("out.npz") as saved:
        assert {k: v.tolist() for k, v in saved.items()} == {"seen": [1, 0], "file": [-(2**62)]}


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("run jobs.lw halve k=1", 1, "did you mean `halves`?"),
        ("run jobs.lw halves", 1, "`k` is missing"),
        ("run jobs.lw halves k=-1", 1, "not -1"),
        ("run jobs.lw halves k=[1,", 1, "is not a number, a [list], or a .npy or .npz file"),
        ("run jobs.lw halves k=none.npy", 1, "cannot read none.npy"),
        ("run jobs.lw halves k=pickled.npy", 1, "not a .npy file of numbers"),
        ("run jobs.lw halves k=1 -o no/where.npz", 1, "cannot write"),
        ("run jobs.lw halves k=1 --device nothing", 1, "no device matches 'nothing'"),
        ("run jobs.lw pick x=[1] at=[1] seen=[0] -o old.npz", 1, "jobs.lw:13:"),
        ("run none.lw f", 1, "cannot read none.lw"),
        ("check .", 1, "cannot read ."),
        ("emit jobs.lw halves --int64 native", 1, "which webgpu lacks"),
        ("run jobs.lw halves 5", 2, "is not of the form name=value"),
        ("run jobs.lw halves k=1 -o jobs.lw", 2, "must end in .npz"),
        ("run jobs.lw scaled a=1 by=1 T=i4,,", 1, "must be a dtype"),
        ("run jobs.lw", 2, "Missing argument"),
        ("emit jobs.lw --stage nothing", 2, "is not one of"),
        ("explode", 2, "No such command"),
    ],
)
def test_a_mistake_gives_a_message_and_a_status(lanewise, words, status, message):
    np.save("pickled.npy", np.array([{}], object))
    Path("old.npz").write_text("precious")
    result = lanewise(*words.split())
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr
    assert Path("old.npz").read_text("utf-8") == "precious"


def test_check_reports_every_error_and_tries_each_listed_type(lanewise):
    assert lanewise("check", "jobs.lw").exit_code == 0
    Path("bad.lw").write_text("def f(a: u32) -> u32:\n  return b\ndef g(:\n  pass\n")
    result = lanewise("check", "bad.lw")
    assert result.exit_code == 1 and result.stderr.count("error[") == 2
    Path("bad.lw").write_text('T = TypeVar("T", u32, f32)\ndef f(a: T) -> T:\n  return a & 1\n')
    assert "with T = f32" in lanewise("check", "bad.lw").stderr
    Path("bad.lw").write_text(
        'T = TypeVar("T")\nX = y\ndef f(a: T, k: Const[int]) -> T:\n  return nope'
    )
    assert lanewise("check", "bad.lw").stderr.count("is not defined") == 2


def test_a_list_that_is_updated_takes_the_calls_type_and_prints_whole(lanewise):
    Path("k.lw").write_text(
        JOBS + "@kernel\ndef k(a: T, y: InOut[T[n]]):\n  for i in grid(n): y[i] *= a"
    )
    printed = lanewise("run", "k.lw", "k", "a=0.5", f"y={list(range(2000))}").stdout
    assert json.loads(printed.removeprefix("y = ")) == [k / 2 for k in range(2000)]


def test_emit(lanewise):
    module = lw.load("jobs.lw")
    assert lanewise("emit", "jobs.lw", "pick").stdout == module.pick.wgsl()
    assert lanewise("emit", "jobs.lw", "scaled", "T=f32", "by=3").stdout == module.scaled.wgsl(
        T="f32", by=3
    )
    assert lanewise("emit", "jobs.lw", "pick", "--stage", "bounds").stdout == module.pick.ir(
        "bounds"
    )
    everything = lanewise("emit", "jobs.lw")
    assert everything.stdout.count("@compute") == 2 and "skipped scaled" in everything.stderr


def test_devices(lanewise):
    listed = json.loads(lanewise("devices", "--json").stdout)
    usable = [record["name"] for record in listed if record["index"] is not None]
    assert usable == [device.name for device in lw.devices()]
    assert sum(record["default"] for record in listed) == 1
    assert f"{len(usable) - 1}: reference" in lanewise("devices").stdout


def test_the_conformance_set_passes_on_the_reference(lanewise, reference):
    assert "52 of 52 checks passed on reference" in lanewise("devices", "--test").stdout


@pytest.mark.spread
def test_the_conformance_kernels_pass_on_an_adapter(adapter):
    assert [c.title for c in conformance._kernel_checks() if conformance._failure(c)] == []


def test_the_conformance_report_names_what_went_wrong(reference, monkeypatch):
    checks = [
        conformance.Check("zeros", lambda: (np.float32([1, 0]), np.float32([1, -0.0]))),
        conformance.Check("a crash", lambda: 1 // 0),
        conformance.Check("nearly", lambda: (np.float32([1 + 2**-23]), np.float32([1])), 2),
    ]
    monkeypatch.setattr(conformance, "checks", lambda: checks)
    (_, zeros, crash, total), has_passed = conformance.report(reference)
    assert zeros == "FAIL  zeros: gave 0.0 at 1, not -0.0"
    assert crash.startswith("FAIL  a crash: ZeroDivisionError")
    assert total.startswith("1 of 3 checks passed") and not has_passed


@pytest.fixture
def echo(lanewise, reference):
    Path("echo.lw").write_text("def echo(t: f64) -> f64:\n  return t")
    return lambda text: lanewise("run", "echo.lw", "echo", f"t={text}")


@pytest.mark.parametrize(
    "text",
    [
        *("[1,000,000]", "[2, 1,050.25]", "[-1,000]", "[1,00,000]", "[[12,345,000]]", "(1,000)"),
        *("[1,500, 2,500]", "[1 000 000]", "[1\u202f234]", "[0,05]", "[1,5 2,5]", "[1,5; 2,5]"),
        *("1,000", "1,234.5", "1.234,5", "1.234.567", "0,5", "1'000", "1 234"),
    ],
)
def test_a_separator_never_splits_a_number(echo, text):
    result = echo(text)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "a thousands separator or a decimal comma" in result.stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[20,3,100]", [20, 3, 100]),
        ("[100,200,0]", [100, 200, 0]),
        ("[1, 000, 250]", [1, 0, 250]),
        ("[1,0.05,0x10]", [1, 0.05, 16]),
        ("[1e-05,1.5e+03 ]", [1e-5, 1500]),
        ("[09,10,05]", [9, 10, 5]),
        ("[1 2 300]", [1, 2, 300]),
        ("[[1,200], [3,400]]", [[1, 200], [3, 400]]),
        ("[0,0, 1,1]", [0, 0, 1, 1]),
        ("1_000_000", 1e6),
        ("1.000", 1),
        ("\N{MINUS SIGN}2.5", -2.5),
        ("0e-999", 0),
    ],
)
def test_numbers_as_people_type_them(echo, text, expected):
    assert json.loads(echo(text).stdout.removeprefix("out = ")) == expected


@pytest.mark.parametrize("text", ["1e999", "[1e-999]"])
def test_a_number_beyond_f64(echo, text):
    assert "which even f64 cannot hold" in echo(text).stderr


def test_a_list_that_the_shell_split(lanewise):
    assert "put quotes around" in lanewise("run", "jobs.lw", "halves", "k=[1,", "2]").stderr
