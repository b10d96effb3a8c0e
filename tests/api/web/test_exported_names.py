"""Any name or key gives a module that TypeScript and Chromium accept, within WebGPU's limits."""

import json
import shutil
import subprocess

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops
from support.devices import missing
from support.exports import Exported

KEYS = ["unit price", "*/ @see", 'a"b', "it's", "\\", "a\nb\u2028", "é", "価格", "🙂", "\ud800", ""]
KEYS += ["</script>", "${x}`", "a-b", 1, "1", 1.5, None, (1, 2)]
WORDS = ["__proto__", "constructor", "toString", "class", "new", "this", "default", "await", ""]
WORDS += ["arguments", "keywords", "lanewise", "unit price", "$0", "data", "shape"]
EXPORTS = ["default", "class", "__proto__", "constructor", "MANIFEST", "WGSL", "exported", "device"]
EXPORTS += ["Promise", "Shaped", "Result", "index", "manifest", "価格", "_", "undefined", "eval"]
SOURCE = """
@kernel
def con(x: i32[constructor], toString: i32, new: Out[i32[constructor]], valueOf: i32 = 1):
    for i in grid(constructor):
        new[i] = x[i] * toString + valueOf

def CON(価格: i32, this: i32) -> i32:
    return 価格 - this
"""
CLIENT = """
import { con, CON, class as reserved } from "./index.js";
export async function right(x: Int32Array) {
    const scaled: Int32Array = await con(x, { toString: 2 });
    const difference: number = await CON({ "価格": 3, this: 1 }) + await reserved(3, 1);
    // @ts-expect-error
    await con(x, { toString: "2" });
}
"""
X = np.arange(5, dtype=np.int32)


def weighted(arrays):
    return sum(x * (k + 1) for k, x in enumerate(arrays))


@pytest.fixture(scope="module")
def members():
    module = lw.compile(SOURCE)
    with lw.device("reference"):
        by_key = lw.fuse(lambda d: weighted(d.values())).graph({key: X.copy() for key in KEYS})
        by_word = lw.fuse(lambda **d: weighted(d.values())).graph(**{w: X.copy() for w in WORDS})
    named = {"con": module.con, "CON": module.CON, "by_key": by_key, "by_word": by_word}
    return named | dict.fromkeys(EXPORTS, module.CON)


def test_typescript_accepts_any_name(members, tmp_path):
    lw.export(members, tmp_path)
    (tmp_path / "client.ts").write_text(CLIENT, "utf-8")
    command = ["tsc", "--strict", "--noEmit", "--target", "es2022", "--moduleResolution", "node"]
    if not shutil.which("tsc"):
        missing("TypeScript is not installed")
    result = subprocess.run([*command, tmp_path / "client.ts"], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


def test_chromium_accepts_any_name(members, browser, tmp_path):
    web = Exported(browser, members, tmp_path)
    arrays = [X + k for k in range(len(KEYS))]
    assert web.by_key(*arrays).tolist() == weighted(arrays).tolist()
    keywords = {word or "arg_2": x for word, x in zip(WORDS, arrays, strict=False)}
    assert web.by_word(**keywords).tolist() == weighted(keywords.values()).tolist()
    assert web.con(X, toString=3).tolist() == (X * 3 + 1).tolist()
    assert [web.__getattr__(name)(5, this=2) for name in EXPORTS] == [3] * len(EXPORTS)


def test_files_have_names_that_any_system_can_hold(tmp_path):
    long = "価" * 64
    text = "".join(f"def {name}(x: i32) -> i32:\n  return x\n" for name in ("nul", "Nul", long))
    names = [path.name for path in lw.export(lw.compile(text), tmp_path)]
    assert names[:2] == ["nul_.wgsl", "Nul__2.wgsl"]
    assert max(map(len, names)) < 255


def test_a_graph_fits_the_default_limits(reference, monkeypatch, tmp_path):
    monkeypatch.setattr(reference, "kind", "discrete")  # for the largest tiles

    def work(arrays, square):
        return weighted(arrays), ops.sum(square, axis=0), ops.max(square), (square @ square).T

    arrays, square = [X + k for k in range(14)], np.ones((300, 300))
    lw.export(lw.fuse(work).graph(arrays, square), tmp_path)
    programs = json.loads((tmp_path / "manifest.json").read_text("utf-8"))["programs"].values()
    assert [(each["limits"], each["features"]) for each in programs] == [({}, [])] * len(programs)


def test_a_kernel_that_needs_more_still_says_so(reference, tmp_path):
    names = [f"a{k}" for k in range(10)]
    text = f"def total({': i32, '.join(names)}: i32) -> i32:\n  return {' + '.join(names)}"
    total = lw.compile(text).total
    lw.export({"f": lw.fuse(total).graph(*[X + k for k in range(10)])}, tmp_path)
    (program,) = json.loads((tmp_path / "manifest.json").read_text("utf-8"))["programs"].values()
    assert program["limits"] == {"maxStorageBuffersPerShaderStage": 11}


def test_a_graph_takes_what_it_captures_as_it_is_now(browser, reference, tmp_path):
    settings = {"gain": 2}
    fused = lw.fuse(lambda x, k: x * settings["gain"] + (k + 1))
    for settings["gain"] in (2, 5, 7):
        fused(X, 1)
    assert Exported(browser, {"f": fused.graph(X, 9)}, tmp_path).f(X).tolist() == [*(X * 7 + 10)]
