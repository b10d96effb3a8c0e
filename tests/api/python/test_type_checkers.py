"""mypy and pyright accept correct kernels, and refuse a misspelt name."""

import inspect
import json
import pydoc
import re
import runpy
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise.frontend.check.builtins import NAMES
from lanewise.frontend.glossary import GLOSSARY
from support.devices import missing

ROOT = Path(__file__).parents[3]
CORRECT = """\
from typing import Annotated, Any, TypeVar

import lanewise as lw
from lanewise import InOut, f32, grid
from lanewise.dimensions import m, n
from lanewise.random import philox

T = lw.TypeVar("T", lw.u32, lw.f32)
U = TypeVar("U", lw.i64, lw.f32)


@lw.function(fast_math="contract")
def same(x: U) -> U:
    return x


@lw.function
def is_one(x: Annotated[Any, T]) -> lw.bool:
    return x == T(1)


@lw.function
def unit(v: lw.vec3[f32], k: int) -> tuple[lw.vec3[f32], lw.u64]:
    total: lw.u64 = 0
    total += philox(1, k) >> 3
    return lw.normalize(v) * lw.max(lw.pi, 1, v.x) + lw.vec3[f32](0), total


@lw.kernel(workgroup=64)
def sums(x: f32[m, n], out: Annotated[Any, lw.Out[f32[lw.cdiv(m, 2) + 1]]]) -> None:
    tile = lw.shared(f32, 64)
    for g in lw.groups(m):
        tile[lw.local_id()] = x[g, lw.local_id()] if lw.local_id() < n else 0
        lw.barrier()
        lw.atomic_add(out[g // 2], tile[lw.local_id()])


@lw.kernel
def twice(x: Annotated[Any, "InOut[T[:, 2 * n]]"], by: Annotated[int, "a plain note"] = 2) -> None:
    for i, j in grid(len(x), 2 * n):
        x[i, j] *= T(by)


@lw.kernel
def clear(x: InOut[f32[n]]) -> None:
    for i in grid(n - 1):
        x[i] = lw.round(x[i], 2)


result = lw.ops.sum(sums(lw.zeros((3, 4)))) + len(sums.wgsl())
"""
MISTAKES = [
    "lw.gird(4)",
    "lw.f33",
    "lw.sqrt(1, 2)",
    "lw.random.philix",
    "sums.wgls()",
    "lw.kernel(workgruop=1)",
    "lw.compile('', bounds='no')",
]


def run(*words, folder):
    return subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False).stdout


def by_mypy(folder):
    find_spec("mypy") or missing("mypy is not installed")
    text = run(sys.executable, "-m", "mypy", "--strict", "--cache-dir=cache", ".", folder=folder)
    return [(name, int(line)) for name, line in re.findall(r"^(\w+)\.py:(\d+): error", text, re.M)]


def by_pyright(folder):
    program = shutil.which("pyright") or missing("pyright is not installed")
    text = run(program, "--outputjson", "--pythonpath", sys.executable, folder=folder)
    found = json.loads(text)["generalDiagnostics"]
    return [(Path(each["file"]).stem, each["range"]["start"]["line"] + 1) for each in found]


@pytest.mark.parametrize("errors_of", [by_mypy, by_pyright])
def test_only_the_mistakes_are_errors(errors_of, tmp_path):
    shutil.copy(ROOT / "examples/typed_kernel.py", tmp_path)
    (tmp_path / "correct.py").write_text(CORRECT)
    (tmp_path / "every.py").write_text(
        "import lanewise as lw\n" + "".join(f"print(lw.{name})\n" for name in NAMES)
    )
    lines = [
        "import lanewise as lw",
        "from correct import sums",
        *(f"print({x})" for x in MISTAKES),
    ]
    (tmp_path / "wrong.py").write_text("\n".join(lines))
    assert sorted(set(errors_of(tmp_path))) == [("wrong", 3 + k) for k in range(len(MISTAKES))]


def test_what_the_checkers_accept_runs(tmp_path, reference):
    (tmp_path / "correct.py").write_text(CORRECT)
    names = runpy.run_path(str(tmp_path / "correct.py"))
    x = np.arange(12, dtype="f4").reshape(3, 4)
    assert names["sums"](x).tolist() == [x[:2].sum(), x[2].sum(), 0]
    names["twice"](doubled := x.astype("u4"), 3)
    assert (doubled == 3 * x).all()


def test_a_dimension_that_no_parameter_has_is_explained():
    from lanewise.dimensions import rows

    with pytest.raises(lw.CompileError, match="`rows` is a dimension that no parameter has"):

        @lw.function
        def f(x: lw.f32) -> lw.f32:
            return x * rows


def test_the_generated_files_are_current_and_describe_every_name():
    assert GLOSSARY.keys() == NAMES.keys() and all(entry.doc for entry in GLOSSARY.values())
    for path, text in runpy.run_path(str(ROOT / "docs/make_editor_files.py"))["files"]().items():
        assert path.read_text("utf-8") == text


def test_a_decorated_function_keeps_its_docstring_and_source():
    class Holder:
        @lw.function
        def half(self, x: lw.f32) -> lw.f32:
            """Half of `x`."""
            return x / 2

    @lw.function
    def half(x: lw.f32) -> lw.f32:
        """Half of `x`."""
        return x / 2

    assert "A parallel loop" in pydoc.render_doc(lw.grid)
    for decorated in (half, Holder().half):
        assert "Half of `x`." in pydoc.render_doc(decorated)
        assert str(inspect.signature(decorated)).startswith("(x: f32")
        assert "return x / 2" in inspect.getsource(decorated) and "x / 2" in pytest.importorskip(
            "IPython.core.oinspect"
        ).getsource(decorated)
