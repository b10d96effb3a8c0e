"""What was written against a release, or stored with it, still works.

Each folder here was made with that release installed, and never changes.
"""

import json
import pickle
import pickletools
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from compatibility.surface import surface
from lanewise.cli.commands import commands

ROOT, FIRST = Path(__file__).parents[2], Path(__file__).with_name("0.1")
PAGES = re.split(r"^## ", (FIRST / "examples.md").read_text("utf-8"), flags=re.M)[1:]


def splitmix64(z):
    z = (z + 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.split()[0])
def test_its_examples_run(page, monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    names = {}
    for number, (kind, code) in enumerate(re.findall(r"^```(.+?)\n(.*?)^```", page, re.M | re.S)):
        if "import dask" in code:
            pytest.importorskip("dask")
        if kind == "lw":
            assert list(lw.compile(code))
        elif kind == "python":
            exec(code, names)
        else:
            (path := tmp_path / f"block{number}.py").write_text(code)
            runpy.run_path(str(path))


def test_its_names_keywords_and_flags_remain():
    now = surface(commands)
    for name, before in json.loads((FIRST / "surface.json").read_text("utf-8")).items():
        by_position = [p for p in before if p.startswith("POSITIONAL")]
        assert now[name][: len(by_position)] == by_position, name
        assert set(before) <= set(now[name]), name
        added = set(now[name]) - set(before)
        assert all(p.endswith("=") or p.startswith(("-", "VAR_")) for p in added), name


def test_its_first_pickles_load(reference):
    module, decorated, array = pickle.loads((FIRST / "kernels.pickle").read_bytes())
    assert module.triple(array).numpy().tolist() == [3, 2**64 - 3]
    assert decorated([0, 1]).tolist() == [0.5 + 10, 0.5 + 3 + 20]


@pytest.mark.parametrize("stored_again", [False, True])
def test_each_kind_of_pickle_loads(runtime, stored_again):
    stored = pickle.loads((FIRST / "every_kind.pickle").read_bytes())
    stored = pickle.loads(pickle.dumps(stored)) if stored_again else stored
    x = np.array([0.2, -7.0])
    assert stored["module"].LIMIT == 10 and stored["module"].twice(4) == 8
    assert stored["function"](21) == splitmix64(42)
    for name in ("kernel", "tuned"):
        assert stored[name](x).tolist() == (x + 0.1).tolist()
    assert stored["decorated function"](-3) == -2
    for name in ("decorated kernel", "fused kernel"):
        assert stored[name](np.array([8, 9])).tolist() == [9, 2**40 + 4]
    assert stored["fused"](stored["array"], 3).numpy().tolist() == [[3, -6], [9, 12]]
    assert stored["array"].dtype == np.int16


def test_new_pickles_name_only_paths_that_are_kept(reference):
    data = pickle.dumps(pickle.loads((FIRST / "every_kind.pickle").read_bytes()), protocol=2)
    named = {arg for op, arg, _ in pickletools.genops(data) if op.name == "GLOBAL"}
    assert {name for name in named if name.startswith("lanewise")} == {
        "lanewise Module",
        "lanewise Kernel",
        "lanewise Function",
        "lanewise.array to_device",
        "lanewise.autotuning Tuned",
        "lanewise.graphs.fused fuse",
    }


def test_an_export_has_the_first_version_of_the_manifest(tmp_path):
    lw.export(lw.load(ROOT / "examples/daily_sums.lw"), tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text("utf-8"))
    assert (manifest["format"], manifest["version"]) == ("lanewise", 1)
