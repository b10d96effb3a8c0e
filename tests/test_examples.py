"""Each example checks itself against numpy."""

import runpy
from pathlib import Path

import pytest

from lanewise.ir.interpreter.checker import Checker
from lanewise.runtime.reference import ReferenceDevice
from support.devices import ADAPTERS, REFERENCE, label

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.mark.parametrize("where", [REFERENCE, *ADAPTERS], ids=label)
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example(example, where, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with where:
        runpy.run_path(str(example))["main"]()
    assert "equals numpy's" in capsys.readouterr().out


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_the_checker_finds_nothing(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ReferenceDevice(Checker) as watched:
        runpy.run_path(str(example))["main"]()
    assert watched.stats().dispatches
