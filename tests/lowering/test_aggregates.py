"""Structs and fixed arrays cost no more than their scalars, and read as they were written."""

import re
from textwrap import indent

import numpy as np
import pytest

from support.programs import build

HEAD = """
class P:
    a: i32
    b: i32
    c: vec2[i32]

    def moved(self) -> P:
        self.b += 1
        return self

def clobber(ps: InOut[P[:]], k: int):
    ps[k].a = -1

@kernel
def f(ps: InOut[P[n]], same: i32[n]):
    for i in grid(n):
        p = ps[i]
"""

# The body, how many stores are left, and what becomes of (1, 2, (3, 4)).
WRITE_BACKS = [
    ("p.c.y += 1\nps[i] = p", 1, (1, 2, 3, 5)),
    ("ps[i] = p.moved()", 1, (1, 3, 3, 4)),
    ("if p.b > 0:\n    p.a = 7\nps[i] = p", 1, (7, 2, 3, 4)),
    ("for _ in range(p.b):\n    p.c += p.a\nps[i] = p", 2, (1, 2, 5, 6)),
    ("p.a, p.b = p.b, p.a\nps[i] = p", 2, (2, 1, 3, 4)),
    ("for _ in range(p.b):\n    ps[i].a = p.a\n    p.a = p.c.x", 1, (3, 2, 3, 4)),
    ("for k in range(p.b):\n    ps[i].a = p.a\n    if k == 0:\n        ps[i].a = 9", 2, (1, 2, 3, 4)),
    ("while True:\n    p.a = 8\n    if p.b:\n        break\n    p = ps[i]\nps[i].a = p.a", 1, (8, 2, 3, 4)),
    ("ps[same[i]].a = 9\nps[i] = p", 2, (1, 2, 3, 4)),
    ("ps[i].c[p.a] = 9\nps[i] = p", 3, (1, 2, 3, 4)),
    ("atomic_add(ps[i].b, 5)\nps[i] = p", 1, (1, 2, 3, 4)),
    ("clobber(ps, i)\nps[i] = p", 2, (1, 2, 3, 4)),
    ("ps[i] = p", 0, (1, 2, 3, 4)),
]  # fmt: skip


@pytest.mark.spread
@pytest.mark.parametrize(("body", "stores", "expected"), WRITE_BACKS, ids=range(len(WRITE_BACKS)))
def test_only_what_may_have_changed_is_stored(device, body, stores, expected):
    m = build(HEAD + indent(body, " " * 8) + "\n")
    ps = np.array([(1, 2, (3, 4))] * 5, m.P.dtype)
    m.f(ps, np.arange(5, dtype="i4"))
    assert ps.view("i4").tolist() == list(expected) * 5
    assert len(re.findall(r"^ *store ", m.f.ir("write-backs"), re.M)) == stores


def test_a_value_is_stored_back_after_a_barrier(device):
    m = build("""
@kernel(workgroup=4)
def f(x: InOut[i32[4]]):
    for _ in groups(1):
        t = local_id()
        mine = x[t]
        barrier()
        x[3 - t] = 0
        barrier()
        x[t] = mine
""")
    m.f(x := np.int32([1, 2, 3, 4]))
    assert x.tolist() == [1, 2, 3, 4]


def test_a_member_is_assigned_by_itself():
    body = "p.c.y += 1\np.a = p.c.y\np.a, p.b = p.b, p.a\nps[i] = p\n"
    text = build(HEAD + indent(body, " " * 8)).f.wgsl()
    assert "p.c.y += 1;" in text
    assert "p.a = p.c.y;" in text


def test_a_loop_that_picks_from_a_fixed_array_is_unrolled():
    f = build("""
@kernel
def f(x: vec2[f32][n], field: vec3[f32][h, w], out: Out[vec3[f32][n]]):
    for k in grid(n):
        weights, total = [x[k] * x[k], 1 - x[k], x[k] + 1], vec3[f32](0)
        for i, j in ndrange(3, 3):
            total += weights[i].x * weights[j].y * field[int(x[k]) + vec2(i, j)]
        out[k] = total
""").f
    assert not re.search("select|range", f.ir("prune"))


def test_a_long_line_is_not_broken_inside_a_type():
    source = (
        "def f(a: mat3[f32], b: mat3[f32]) -> mat3[f32]:\n    return (a * b + a.T) @ (b.T * a - b)"
    )
    text = build(source).f.wgsl()
    assert "array<vec3<f32>, 3>(\n" in text
    assert not re.search(r"^ *\d+>", text, re.M)
