"""Serial loops around parallel ones, exported and run in Chromium."""

import json

import numpy as np
import pytest

import lanewise as lw
from support import stepping
from support.exports import Exported
from support.programs import build


@pytest.fixture
def web(browser, tmp_path):
    return Exported(browser, build(stepping.SOURCE), tmp_path)


def test_each_pattern_gives_numpys_answer(web, tmp_path):
    stepping.check_answers(web)
    assert json.loads((tmp_path / "manifest.json").read_text("utf-8"))["version"] == 2


def test_more_steps_than_the_first_list_holds(web):
    expected = stepping.counted(0, 17_000, 1, 2)
    np.testing.assert_array_equal(web.counted(0, 17_000, 1, n=2), expected)


def test_faults(web):
    x = np.zeros(1, np.int32)
    with pytest.raises(lw.BoundsError, match=r"index 3 is out of bounds for `x` with shape \(1,\)"):
        web.shifted(x, 8)
    with pytest.raises(lw.KernelError, match="too many steps"):
        web.shifted(x, 60)
    wide, long = web._script("""
        const calls = [m.grown(2, 0), m.counted(0n, 2n ** 40n, 1n, { n: 1 })];
        return Promise.all(calls.map((call) => call.catch((error) => error.message)));
    """)
    assert "4,294,967,296 indices" in wide
    assert "split them between several calls" in long


def test_lines_come_in_the_order_of_the_steps(web):
    lines = web._script("""
        const lines = [], log = console.log;
        console.log = (_, line) => lines.push(line);
        await m.talk(2);
        await m.talk(9).catch((error) => lines.push(error.name));
        console.log = log;
        return lines;
    """)
    assert lines[:5] == ["step 0 0.0", "sum 10 0", "step 1 0.5", "sum 21 1", "done"]
    assert lines[-2:] == ["step 3 1.5", "KernelError"]


def test_a_graph_with_steps(browser, reference, tmp_path):
    m = build(stepping.SOURCE)

    @lw.fuse
    def run(x):
        u = x * 2
        m.heat(u, 0.25, 3)
        return u + 1

    x = np.arange(12, dtype=np.float32)
    web = Exported(browser, run.graph(x), tmp_path)
    np.testing.assert_array_equal(web.run(x), stepping.heat(x * 2, 0.25, 3) + 1)
