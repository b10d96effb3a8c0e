"""`check` finds races, bad indices and overflow, and nothing in sound kernels."""

from textwrap import dedent, indent

import numpy as np
import pytest
from click.testing import CliRunner

import lanewise as lw
from lanewise.cli.commands import commands
from support.programs import build


def grid(body, n=8, dtype="u32"):
    source = f"@kernel\ndef f(a: InOut[{dtype}[n]]):\n  for i in grid(n):\n{indent(dedent(body), '    ')}"
    return build(source).f.check(lw.zeros(n, getattr(lw, dtype), "reference"))


def groups(body, count=2):
    source = "@kernel(workgroup=4)\ndef f(a: InOut[u32[n]]):\n  tile = shared(u32, 4)\n  for g in groups(n // 4):\n    t = local_id()\n"
    return build(source + indent(dedent(body), "    ")).f.check(np.zeros(4 * count, "u4"))


@pytest.mark.parametrize(
    ("run", "body", "text"),
    [
        (grid, "a[0] = i", r"`a\[0\]`: index 0 of the grid writes it(.|\n)*index 1 of the grid writes"),
        (grid, "a[i] = a[(i + 1) % n]", "reads it(.|\n)*writes it"),
        (grid, "a[i] = 1\nprint(a[n - 1 - i])", "writes it(.|\n)*reads it"),
        (grid, "atomic_add(a[0], 1)\nif i == 3:\n  a[1] = a[0]", "atomically updates it(.|\n)*index 3 .* reads it(.|\n)*atomics for both"),
        (grid, "if i == 3:\n  a[0] = 1\nif atomic_load(a[0]):\n  pass", "atomically reads"),
        (groups, "tile[t] = t\na[g * 4 + t] = tile[3 - t]", r"`tile\[3\]`: lane 3 of group 0 writes it(.|\n)*lane 0 of group 0 reads it(.|\n)*barrier"),
        (groups, "tile[t] = t\nbarrier()\nx = tile[3 - t]\ntile[t] = x", "reads it(.|\n)*writes it"),
        (groups, "for k in range(2):\n  tile[t] = k\n  barrier()\n  a[g * 4 + t] += tile[0]", r"`tile\[0\]`"),
        (groups, "if g == 1:\n  tile[0] = t", "lane 0 of group 1(.|\n)*lane 1 of group 1"),
        (groups, "a[g * 4 + t] = 1\nbarrier()\ntile[t] = a[t]", "lane 0 of group 0 writes(.|\n)*lane 0 of group 1 reads"),
        (groups, "a[g * 4 + t] = 1\ntile[t] = a[g * 4]", r"`a\[0\]`"),
        (groups, "tile[t] = subgroup_sum(u32(t))\na[g * 4 + t] = tile[0]", "tile"),
    ],
)  # fmt: skip
def test_races(run, body, text):
    with pytest.raises(lw.RaceError, match=text):
        run(body)


def test_a_race_between_distant_lanes():
    with pytest.raises(lw.RaceError, match=r"(?s)`a\[5\]`: index 5 .*index 199999 "):
        grid("a[5 if i == n - 1 else i] = 1", 200_000)


@pytest.mark.parametrize(
    ("run", "body"),
    [
        (grid, "a[i] += a[i] * 2"),
        (lambda body: grid(body, dtype="u8"), "a[n - 1 - i] = u8(i)"),
        (grid, "atomic_add(a[0], 1)\natomic_store(a[1], atomic_load(a[0]))\nprint(a[2], atomic_load(a[2]))"),
        (grid, "own = local(u32, 1)\nown[0] = i\na[i] = own[0]"),
        (groups, "tile[t] = t\nbarrier()\nx = tile[3 - t]\nbarrier()\ntile[t] = x"),
        (groups, "a[g * 4 + t] = 1\nif g == 1:\n  barrier()\n  tile[t] = a[g * 4]"),
        (groups, "if t == 0:\n  tile[0] = 1\nx = uniform(tile[0])\nif t == 1:\n  tile[0] = x"),
        (groups, "atomic_add(tile[0], 1)\nbarrier()\na[g * 4 + t] = tile[0]"),
        (grid, "a[i] = u32(i) * 4_000_000_000 + u32(i32(i) * 2_000_000_000)"),
        (grid, "a[i] = (1 << i + 25) - 1"),
        (grid, "a[i] = i * 10**9 if i < 3 else 0"),
        (grid, "if i < 3 and i * 10**9 > 5:\n  a[i] = u32(i64(i) * 10**10 % 7)"),
    ],
)  # fmt: skip
def test_sound_kernels_report_nothing(run, body):
    assert run(body) is None


def test_a_later_loop_sees_an_earlier_one():
    source = "@kernel\ndef f(out: Out[i32[n]]):\n  s = scratch(i32, n)\n  for i in grid(n):\n    s[i] = i\n  for i in grid(n):\n    out[i] = s[n - 1 - i]"
    assert build(source).f.check(n=3).tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("a[i] = i * 10**9", r"5 \* 1000000000 overflows an `int`, in index 5 of the grid"),
        ("k = i * 10**9\nprint(k)", "in index 3 "),
        ("a[i] = u32(f32(i * 2**30))", "in index 2 "),
        ("a[i * 2**30 * 4] = 1", "overflows"),
        ("a[i] = (i + 2147483645) // 2", r"3 \+ 2147483645"),
        ("if i ** 12 < 0:\n  a[i] = 1", r"6 \*\* 12"),
    ],
)
def test_overflow(body, text):
    with pytest.raises(lw.KernelError, match=text):
        grid(body)


def test_overflow_on_the_host():
    f = build(
        "@kernel\ndef f(k: int, out: Out[f32[1]]):\n  big = k * k\n  for i in grid(1):\n    out[i] = big"
    ).f
    with pytest.raises(OverflowError, match="in the host"):
        f.check(70_000)


def test_a_bad_index_names_its_lane_even_when_unchecked():
    source = "@kernel(workgroup=(2, 2))\ndef f(a: Out[u8[3, 2]]):\n  for g in groups(2):\n    y, x = local_id()\n    a[g * 2 + y, x] = 1"
    with pytest.raises(lw.BoundsError, match=r"5:5: index 3 .*, in lane \(1, 0\) of group 1"):
        build(source, bounds="unchecked").f.check()


def test_it_is_a_call_like_any_other(adapter):
    f = build("@kernel\ndef f(x: u8[n], y: InOut[u8[n]]):\n  for i in grid(n):\n    y[i] += x[i]").f
    x = lw.to_device(np.arange(3, dtype="u1"))
    f.check(x, y=x)
    assert x.numpy().tolist() == [0, 2, 4]


def test_the_whole_message(tmp_path):
    path = tmp_path / "shift.lw"
    path.write_text(
        "@kernel\ndef f(a: InOut[u32[n]]):\n    for i in grid(n - 1):\n        a[i] = a[i + 1]\n"
    )
    result = CliRunner().invoke(commands, ["run", str(path), "f", "a=[1,2,3]", "--check"])
    assert result.exit_code == 1
    assert result.stderr == dedent(f"""\
        error: {path}:4:16: race on `a[1]`: index 0 of the grid reads it
          4 |         a[i] = a[i + 1]
            |                ^^^^^^^^
        {path}:4:9: and index 1 of the grid writes it, in no set order
          4 |         a[i] = a[i + 1]
            |         ^^^^
          fix: move one into a later loop, which sees every write of this one, or use atomics
        """)
