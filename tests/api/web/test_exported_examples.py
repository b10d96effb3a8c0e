"""The examples' own checks against numpy, with every call made in Chromium; and the demo page."""

import runpy
import shutil
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest
from click.testing import CliRunner

import lanewise as lw
from lanewise.calls.struct_types import StructType
from lanewise.cli.commands import commands
from lanewise.ir.types import C64
from support.exports import Exported

EXAMPLES = Path(__file__).parents[3] / "examples"
TEXTS = {path: path.read_text("utf-8") for path in sorted(EXAMPLES.glob("*.py"))}
# A fused function cannot be recorded around calls that go to the browser.
WITH_KERNELS = [path for path, text in TEXTS.items() if "lw.load(" in text and "fuse(" not in text]
SMALLER = {"hash_keys": [100_000]}  # arrays reach the browser as text
SMALLER |= {"material_points": ["points.png", 10], "path_tracer": ["paths.png", 4, 30]}


class Resident(np.ndarray):
    """Stands for an `lw.Array`."""

    def numpy(self):
        return np.asarray(self)


class InBrowser:
    def __init__(self, browser, module, folder):
        self._browser, self._module, self._folder, self._known = browser, module, folder, {}
        self._structs = {module[x].dtype: x for x in module if isinstance(module[x], StructType)}
        self.calls = 0

    def __getattr__(self, name):
        member = self._module[name]
        if not isinstance(member, lw.Kernel | lw.Function):
            return member

        def call(*args, **keywords):
            consts = {"tile": keywords.pop("tile")} if "tile" in keywords else {}
            if (key := (name, *consts.values())) not in self._known:
                folder = mkdtemp(dir=self._folder)
                self._known[key] = Exported(self._browser, member, folder, self._structs, **consts)
            self.calls += 1
            result = getattr(self._known[key], name)(*args, **keywords)
            declaration = member._interface.declaration
            if C64 in (declaration.result, *(p.type for p in member._interface.written)):
                result = result.view("c8")[..., 0]
            return result.view(Resident) if isinstance(result, np.ndarray) else result

        call.wgsl = member.wgsl
        return call


@pytest.mark.parametrize("example", WITH_KERNELS, ids=lambda path: path.stem)
def test_example(example, browser, tmp_path, monkeypatch, capsys):
    def load(path):
        modules.append(InBrowser(browser, real_load(path), tmp_path))
        return modules[-1]

    modules, real_load = [], lw.load
    monkeypatch.setattr(lw, "load", load)
    monkeypatch.setattr(lw, "to_device", lambda array: array.view(Resident))
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example))["main"](*SMALLER.get(example.stem, ()))
    assert "equals numpy's" in capsys.readouterr().out
    assert modules[0].calls


def test_the_demo_page(browser, tmp_path):
    shutil.copy(EXAMPLES / "web" / "index.html", tmp_path)
    words = ["export", str(EXAMPLES / "deep_zoom.lw"), "-o", str(tmp_path / "kernels")]
    assert CliRunner().invoke(commands, words).exit_code == 0
    shades = """() => new Set(new Uint32Array(
        picture.getContext("2d").getImageData(0, 0, picture.width, picture.height).data.buffer)).size"""
    with browser.tab() as page:
        page.goto(browser.serve(tmp_path) + "index.html")
        page.get_by_text("f32, 2^0").wait_for()
        page.get_by_label("Zoom").fill("40")
        page.get_by_text("f32, 2^40").wait_for()
        assert page.evaluate(shades) == 1
        page.get_by_label("f64").check()
        page.get_by_text("f64, 2^40").wait_for(timeout=90_000)
        assert page.evaluate(shades) > 50
