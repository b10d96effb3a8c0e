"""`@lw.kernel` and `@lw.function`. Annotations here are evaluated, so dimensions need quotes."""

import inspect
import math
import pydoc
import runpy
import subprocess
import sys
from collections import namedtuple
from enum import IntEnum
from types import SimpleNamespace
from typing import TypeVar

import numpy as np
import pytest

import lanewise as lw
from lanewise import Out, f32, grid, u32, u64
from support.processes import python

T = TypeVar("T", u32, f32)
OFFSET = 2**40
TABLE = np.array([10, 20, 30], np.uint32)
SETTINGS = SimpleNamespace(shift=3)
HASHES = lw.compile(
    "def helper(x: u64) -> u64:\n  return x + 1\ndef twice(x: u64) -> u64:\n  return 2 * helper(x)"
)


@lw.kernel
def fill(x: "u64[n]", out: "Out[u64[n]]", k: u64 = 2):  # noqa: F821
    """Fills `out`."""
    for i in grid(n):  # noqa: F821
        out[i] = later(x[i]) * k + TABLE[i % 3]


@lw.function
def shifted(x: u64) -> u64:
    return last(x) << SETTINGS.shift


@lw.function
def later(x: u64) -> u64:
    return shifted(x) + OFFSET


@lw.function
def last(x: u64) -> u64:
    return HASHES.twice(x)


def in_file(tmp_path, text):
    path = tmp_path / "script.py"
    path.write_text("from __future__ import annotations\nimport lanewise as lw\n" + text)
    return SimpleNamespace(**runpy.run_path(str(path)))


def test_it_sees_constants_tables_and_other_functions(device):
    x = np.arange(7, dtype="u8")
    assert fill(x).tolist() == ((((x + 1) * 2 << 3) + 2**40) * 2 + TABLE[x % 3]).tolist()


def test_python_names_stand_for_built_ins(reference):
    @lw.function
    def length(x: np.float32, y: lw.f32) -> lw.f32:
        return math.sqrt(x * x + y * y) + lw.floor(math.pi)

    assert length(3, 4) == 8


def test_a_generic_function(reference):
    @lw.function
    def double(x: T) -> T:
        return x + x

    assert double(np.uint32(2**31 + 1)) == 2
    assert double(np.float32([0.25])).tolist() == [0.5]


def test_captured_values_are_part_of_the_key(adapter):
    def scaler(factor):
        @lw.function
        def scale(x: u32) -> u32:
            return x * factor

        return scale

    assert [scaler(factor)(1) for factor in (100, 300, 100)] == [100, 300, 100]


def test_a_change_reaches_the_callers(reference, monkeypatch):
    before = int(fill([0])[0])
    monkeypatch.setitem(globals(), "OFFSET", 2**40 + 5)
    assert fill([0])[0] == before + 10
    monkeypatch.setitem(globals(), "TABLE", TABLE.copy())
    fill([0])
    TABLE[0] += 1
    assert fill([0])[0] == before + 11


def test_a_cooperative_kernel_with_options(device, tmp_path):
    script = in_file(
        tmp_path,
        """
LANES = 4
n = 99  # a script's own variable, not the dimension

@lw.kernel(workgroup=LANES, bounds="unchecked")
def flip(x: i32[n], out: Out[i32[n]]):
    tile = shared(i32, LANES)
    for g in groups(n // LANES):
        tile[local_id()] = x[g * LANES + local_id()]
        barrier()
        out[g * LANES + local_id()] = tile[LANES - 1 - local_id()]
""",
    )
    assert script.flip(list(range(8))).tolist() == [3, 2, 1, 0, 7, 6, 5, 4]


def test_a_function_of_another_module_is_a_const(reference):
    source = "def apply(x: u64, f: Const[Callable]) -> u64:\n  return f(x)"
    apply = lw.compile(source).apply
    assert (apply(4, HASHES.twice), apply(0, later)) == (10, 16 + 2**40)


def test_an_error_has_the_real_file_line_and_column():
    with pytest.raises(lw.CompileError) as caught:

        @lw.function
        def mixed(a: u64, b: "lw.i64") -> u64:
            return 1 + (a + b)

    line = inspect.getsource(sys.modules[__name__]).split("\n")[caught.value.line - 1]
    assert line.strip() == "return 1 + (a + b)"
    assert line[caught.value.column - 1 :].lstrip("(").startswith("a + b")
    assert f"{__file__}:{caught.value.line}:" in str(caught.value)


def test_so_does_a_fault(device):
    @lw.function
    def look_up(at: u32) -> u32:
        return TABLE[at]

    line = inspect.currentframe().f_lineno - 2
    with pytest.raises(lw.BoundsError, match=rf"test_decorators.py:{line}:"):
        look_up(3)


@pytest.mark.parametrize(
    ("before", "body", "message"),
    [
        ("def g(x): return x", "g(x)", "decorate it with `@lw.function`"),
        ("g = {1: 2}", "g[1]", "`g` is a Python dict"),
        ("", "missing + x", "`missing`"),
        ("import math", "math.nope(x)", "`math.nope` is not defined"),
        ("import numpy as np", "np.clip(x, 0, 1)", "such as `clamp`"),
        ("", "f(x)", "f -> f"),
        ("@lw.function\ndef g(x: u32) -> u32:\n    return f(x)", "g(x)", "f -> g -> f"),
        ("", "[y for y in x]", "comprehension"),
    ],
)
def test_what_it_cannot_use(before, body, message, tmp_path, reference):
    with pytest.raises(lw.CompileError, match=message):
        in_file(tmp_path, f"{before}\n@lw.function\ndef f(x: u32) -> u32:\n    return {body}").f(1)


def test_bad_uses():
    for use in (lambda: lw.function(lambda x: x), lambda: lw.kernel(256), lambda: lw.grid(3)):
        with pytest.raises(lw.ArgumentError):
            use()


def test_with_no_source_the_error_says_what_to_do():
    result = python("exec('def g(x): return x'); lw.function(g)")
    assert (
        "define it in a file or a plain notebook cell, or pass its text to `lw.compile`"
        in result.stderr
    )


def test_in_a_notebook(tmp_path):
    pytest.importorskip("IPython")
    cells = [
        "import lanewise as lw; STEP = 5",
        "@lw.function\ndef f(x: lw.u32) -> lw.u32:\n    return x + STEP",
        "print('first', f(1))",
        "STEP = 7\nprint('second', f(1))",
        "@lw.function\ndef f(x: lw.u32) -> lw.u32:\n    return x * STEP\nprint('third', f(2))",
        "print(sorted(get_ipython().display_formatter.format(f)[0]))",
    ]
    shell = "from IPython import InteractiveShell as S\nshell = S.instance()\n"
    shell += "shell.display_formatter.active_types = ['text/plain', 'text/html']\n"
    code = f"{shell}for cell in {cells!r}: shell.run_cell(cell, store_history=True).raise_error()"
    result = python(code, IPYTHONDIR=str(tmp_path), LANEWISE_DEVICE="reference")
    assert result.stdout == "first 6\nsecond 8\nthird 14\n['text/html', 'text/plain']\n"


def test_in_a_cell_under_a_magic(tmp_path):
    pytest.importorskip("IPython")

    def adding(k, decorator="@lw.function\n"):
        return f"{decorator}def f(x: lw.u32) -> lw.u32:\n    return x + {k}\n"

    cells = [
        "import lanewise as lw; seen = []",
        f"%%time\n{adding(1)}seen.append(f(0))",
        f"%%time\n\n%env A=1\n{adding(2)}",
        "seen.append(f(0))",
        f"%%timeit -n1 -r1 k = 3\n{adding('k')}seen.append(f(0))",
        f"%%capture\n{adding(4)}",
        "%time seen.append(f(0))",
        f"%%capture\n%%time\n{adding(5)}seen.append(f(0))",
        f"%%time\n{adding(6, '')}",
        f"%%time\n{adding(7, '').replace('def f', 'def g')}seen.append(lw.function(f)(0))",
        "print(*seen)",
    ]
    shell = "from IPython import InteractiveShell as S\nshell = S.instance()\n"
    code = f"{shell}for cell in {cells!r}: shell.run_cell(cell, store_history=True).raise_error()"
    result = python(code, IPYTHONDIR=str(tmp_path), LANEWISE_DEVICE="reference")
    assert result.stdout.splitlines()[-1] == "1 2 3 4 5 6"


def test_help_shows_the_signature_and_docstring():
    assert str(inspect.signature(HASHES.twice)) == "(x: u64, *, out=None) -> u64"
    text = pydoc.render_doc(fill, renderer=pydoc.plaintext)
    assert "fill(x: u64[n], out: Out[u64[n]] = None, k: u64 = 2" in text
    assert "Fills `out`." in text


def test_importing_stays_light():
    code = "import lanewise, sys; print(*sorted(set(sys.modules) & set(sys.argv)))"
    heavy = [
        "wgpu",
        "networkx",
        "pygments",
        "tqdm",
        "click",
        "hypothesis",
        "lark",
        "lanewise.frontend",
    ]
    assert subprocess.check_output([sys.executable, "-c", code, *heavy], text=True) == "\n"


def test_a_plain_function_never_gives_way_to_a_built_in(tmp_path, reference):
    text = "def sign(x): return 1\n@lw.function\ndef f(x: i32) -> i32:\n    return sign(x)"
    with pytest.raises(lw.CompileError, match="`sign` is a plain Python function"):
        in_file(tmp_path, text)
    text = "from numpy import *\n@lw.function\ndef f(x: i32) -> i32:\n    return max(x, 2)"
    assert in_file(tmp_path, text).f(1) == 2


@pytest.mark.spread
def test_lists_and_math_lose_nothing(device):
    weights, tenths, halves = [100_000, 3], [0.1, 0.2], [0.5, 1.5]

    @lw.function
    def f(k: lw.i64, x: lw.f64, y: f32) -> tuple[lw.i64, lw.f64, f32, lw.f64]:
        return k + weights[k] * weights[k], x * tenths[k], y * halves[k], math.pow(x * 10, 10)

    assert f(0, 1.0, 3.0) == (10**10, 0.1, 1.5, 1e10)
    with pytest.raises(lw.CompileError):

        @lw.function
        def power(a: lw.i32) -> lw.i32:
            return math.pow(a, a)


def test_defaults_are_fixed_at_the_def(reference):
    adders = []
    for k in range(3):

        @lw.function
        def add(x: int, k: int = k, twice: int = 2 * k) -> int:
            return x + k + twice

        adders.append(add)
    assert [add(10) for add in adders] == [10, 13, 16]


def test_fields_and_members_are_followed(reference):
    point, Colour = namedtuple("Point", "x y")(3, 4), IntEnum("Colour", "RED GREEN")

    @lw.function
    def f(a: int) -> int:
        return a + point.y * Colour.GREEN.value + Colour.RED

    assert f(0) == 9


def test_an_edited_file_is_not_taken_for_the_imported_one(tmp_path, reference):
    text = "def make():\n    @lw.function\n    def f(x: int) -> int:\n        return x + {}\n    return f"
    make = in_file(tmp_path, text.format(1)).make
    assert make()(0) == 1
    assert in_file(tmp_path, text.format(1000)).make()(0) == 1000
    with pytest.raises(lw.CompileError, match="has changed since Python read `f`"):
        make()


def test_a_fused_function_follows_its_captures(reference, monkeypatch):
    fused = lw.fuse(lambda x: later(x) - 2**40)
    assert fused(np.uint64([0])).tolist() == [16]
    monkeypatch.setattr(SETTINGS, "shift", 4)
    assert fused(np.uint64([0])).tolist() == [32]
