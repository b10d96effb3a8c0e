"""Each example checks itself against numpy."""

import runpy
from pathlib import Path

import pytest

from lanewise.ir.interpreter.checker import Checker
from lanewise.runtime.reference import ReferenceDevice
from support.devices import ADAPTERS, REFERENCE, label

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))
# The reference is far slower than any adapter.
SMALLER = {
    "initial_condition": {"rounds": 2, "steps": 5},
    "material_points": {"steps": 3},
    "path_tracer": {"samples": 2, "height": 30},
}


@pytest.mark.spread
@pytest.mark.parametrize("where", [REFERENCE, *ADAPTERS], ids=label)
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example(example, where, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sizes = SMALLER.get(example.stem, {}) if where is REFERENCE else {}
    with where:
        runpy.run_path(str(example))["main"](**sizes)
    assert "equals numpy's" in capsys.readouterr().out


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_the_checker_finds_nothing(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ReferenceDevice(Checker) as watched:
        runpy.run_path(str(example))["main"](**SMALLER.get(example.stem, {}))
    assert watched.stats().dispatches
