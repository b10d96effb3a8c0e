"""Loops that the passes split, reorder or leave uncleared still compute what Python would."""

from dataclasses import replace

import numpy as np
import pytest

import lanewise as lw
from lanewise.ir.target import REFUSES_DEAD_INDICES, WEBGPU
from support.numbers import DTYPES, assert_same, assert_same_bits
from support.programs import build

STEPPING = """
@kernel
def f(x: i32[n], bounds: i32[m, 2], out: Out[i32[m, 2]]):
    for i in grid(m):
        total = 0
        for j in range(bounds[i, 0], bounds[i, 1], {step}):
            total = total * 3 + x[j & 31]
        out[i, 0] = total
        for j in range(i, n, {step}):
            total = total * 5 + x[j]
        out[i, 1] = total
"""


@pytest.mark.parametrize("step", [1, 3, 4])
def test_four_steps_at_a_time_reach_every_index_in_order(step, device):
    top = 2**31 - 1
    bounds = [(a, b) for a in (-5, 0, 2) for b in range(-7, 19)]
    bounds += [(top - 13, top), (top, top), (-top - 1, -top + 12), (top, -top - 1), (5, -top - 1)]
    x, expected = np.arange(50, dtype="i4") ** 3, []
    for i, (start, stop) in enumerate(bounds):
        first = 0
        for j in range(start, stop, step):
            first = first * 3 + int(x[j & 31])
        second = first
        for j in range(i, len(x), step):
            second = second * 5 + int(x[j])
        expected.append((first % 2**32, second % 2**32))
    f = build(STEPPING.format(step=step)).f
    assert_same(f(x, np.int32(bounds)), np.uint32(expected).view("i4"))
    assert "j_whole" in f.wgsl()


def test_a_load_does_not_leave_a_loop_that_makes_no_trips(device):
    source = """
@kernel
def f(x: f32[n], trips: int, out: Out[f32[m]]):
    for i in grid(m):
        for j in range(trips):
            out[i] += x[i]
"""
    assert build(source).f(np.ones(2, "f4"), 0, m=5).tolist() == [0] * 5


@pytest.mark.parametrize("shape", [(1, 1), (3, 100), (8, 32), (19, 45), (70, 5)], ids=str)
def test_lanes_that_take_tiles_reach_each_index_once(shape, device):
    source = """
@kernel
def f(x: i32[k], out: InOut[i32[2, h, w]]):
    for a, i, j in grid(2, h, w):
        for p in range(k):
            out[a, i, j] += x[p] * (a * 10_000 + i * 100 + j)
"""
    f, out = build(source).f, np.ones((2, *shape), "i4")
    f(np.int32([1, 2]), out)
    a, i, j = np.indices(out.shape, "i4")
    assert_same(out, 1 + 3 * (a * 10_000 + i * 100 + j))
    assert "in_tiles" in f.wgsl()


ROWS, SHARED = "for i in grid(h):", "for i in groups(h):"
COVERAGE = [
    (ROWS, "for j in range(w): out[i, j, 0], out[i, j, 1] = 1, 2", True),
    (SHARED, "for j in range(local_id(), w, 8): out[i, j, 0], out[i, j, 1] = 1, 2", True),
    (ROWS, "for j in range(w): out[i, j, 0], out[i, j, 0] = 1, 2", False),
    (ROWS, "for j in range(1, w): out[i, j, 0], out[i, j, 1] = 1, 2", False),
    (ROWS, "for j in range(w - 1): out[i, j, 0], out[i, j, 1] = 1, 2", False),
    (ROWS, "for j in range(w): out[i, j, 0], out[i, j, 1] = 1, out[i, j, 1] + 2", False),
    (
        ROWS,
        "for j in range(w):\n    if j == 2: break\n    out[i, j, 0], out[i, j, 1] = 1, 2",
        False,
    ),
    (ROWS, "if i == 1: continue\nfor j in range(w): out[i, j, 0], out[i, j, 1] = 1, 2", False),
    (ROWS, "for j in range(w):\n    out[i, j, 0] = j\n    out[i, j, 1] = out[i, j, 0] + 2", True),
    (ROWS, "for j in range(w):\n    out[i, j, 0] = j\n    out[i, j, 1] = out[i, 3, 0] + 2", False),
    (SHARED, "for j in range(local_id(), w, 16): out[i, j, 0], out[i, j, 1] = 1, 2", False),
]


@pytest.mark.parametrize(("loop", "body", "is_filled"), COVERAGE)
def test_only_an_array_that_is_filled_goes_uncleared(loop, body, is_filled, device):
    lines = "\n".join(f"        {line}" for line in body.splitlines())
    head = "@kernel(workgroup=8)\ndef f(out: Out[i32[h, w, 2]]):"
    f, out = build(f"{head}\n    {loop}\n{lines}").f, lw.to_device(np.full((3, 20, 2), 7, "i4"))
    f(out)
    expected = np.zeros(out.shape, "i4")
    for lane in range(8 if loop == SHARED else 1):
        names = {"grid": range, "groups": range, "local_id": lambda lane=lane: lane}
        exec(f"if True:\n    {loop}\n{lines}", {**names, "out": expected, "h": 3, "w": 20})
    assert_same(out.numpy(), expected)
    assert bool(f._shown({}).shader(WEBGPU).overwrites) == is_filled


def test_a_loop_over_parts_of_an_axis_knows_that_it_is_not_empty():
    source = """
@kernel
def f(x: f32[4 * n], part: int, out: Out[f32[1]]):
    for i in grid(cdiv(n, part)):
        out[0] = x[4 * clamp(i * part, 0, n - 1) + 3]
"""
    assert "status" not in build(source).f.wgsl()


@pytest.mark.parametrize("name", ["f16", "f32", "f64"])
@pytest.mark.parametrize("formula", ["x * a * a", "a * 3 * 3", "a - a", "a - x", "-x + a", "a / b"])
def test_a_driver_cannot_fold_the_zeros_that_an_array_starts_with(formula, name, device):
    source = f"""
@kernel
def f(xs: {name}[n], on: bool, out: Out[{name}[n]]):
    spare = scratch({name}, n)
    for i in grid(n):
        x, a, b = xs[i], out[i], spare[i]
        out[i] = {formula} if on else x
        spare[i] = x
"""
    x = np.array([np.inf, np.nan, -1, 0, -0.0, 2], DTYPES[name])
    with np.errstate(invalid="ignore"):
        expected = eval(formula, {"x": x, "a": np.zeros_like(x), "b": np.zeros_like(x)})
    assert_same_bits(build(source).f(x, True), expected)


def test_two_hidden_zeros_divide_to_nan(device):
    source = """
@kernel
def f(out: Out[f64[n]]):
    for i in grid(n):
        zeros = local(f64, 2)
        out[i] = zeros[0] / zeros[1]
"""
    assert_same(build(source, optimize=False).f(n=3), np.full(3, np.nan))


GATHER = """
@kernel
def f(table: i32[p, q], at: i32[h, w], out: Out[i32[h, w]]):
    for i, j in grid(h, w):
        k = at[i, j]
        out[i, j] = table[k, k] + table[k + 1, i] * 3 + table[i, k] * 5 + table[j, k + 1] * 7
"""


@pytest.mark.parametrize("bad", [(0, 0), (1, 3), (2, 6)], ids=str)
def test_a_lane_that_gathers_quietly_still_reports_a_bad_index(bad, device):
    f, table = build(GATHER).f, np.arange(81, dtype="i4").reshape(9, 9) ** 2
    k = np.arange(21, dtype="i4").reshape(3, 7) % 8
    i, j = np.indices(k.shape)
    assert_same(
        f(table, k), table[k, k] + table[k + 1, i] * 3 + table[i, k] * 5 + table[j, k + 1] * 7
    )
    assert "goes_again" in f._shown({}).shader(WEBGPU).text
    k[bad] = 8
    with pytest.raises(IndexError, match="9"):
        f(table, k)


SCAN = """
class Post:
    place: vec3[i32]
    weight: f32
    tag: u32

@kernel
def f(posts: InOut[Post[n]], spans: i32[n, 5], stop: int, out: Out[i32[m]]):
    for i in grid(m):
        if i % 7 == 3:
            return
        for k in range(min(stop, n)):
            if posts[k].tag == u32(i):
                continue
            place = posts[k].place
            out[i] = out[i] * 3 + place.x * i + place.y + place.z * int(posts[k].weight)
            out[i] += spans[k, 0] * spans[k, 4] - spans[k, 2]
    for k in grid(n):
        posts[k].tag = 0
"""


@pytest.mark.parametrize(("n", "stop"), [(0, 5), (6, 9), (128, 128), (300, 129), (300, 300)])
def test_a_scan_reads_its_first_rows_from_shared_memory(n, stop, device):
    module, rng = build(SCAN), np.random.default_rng(n)
    posts, spans = np.zeros(n, module.Post.dtype), rng.integers(-9, 9, (n, 5), "i4")
    for name in posts.dtype.names:
        posts[name] = rng.integers(0, 20, posts[name].shape)
    i, expected = np.arange(20, dtype="i4"), np.zeros(20, "i4")
    for (place, weight, tag), span in zip(posts[:stop], spans, strict=False):
        rest = place[1] + place[2] * int(weight) + span[0] * span[4] - span[2]
        is_skipped = (i % 7 == 3) | (i == tag)
        expected = np.where(is_skipped, expected, expected * 3 + place[0] * i + rest)
    assert_same(module.f(posts, spans, stop, m=20), expected)
    text = module.f._shown({}).shader(WEBGPU).text
    assert "posts_nearby" in text and "spans_nearby" in text


LOOKUP = """
@kernel
def f(rows: i32[n, 5], shift: int, out: Out[i32[m]]):
    for i in grid(m):
        best, place = -1, 0
        for k in range(n):
            score = (rows[k, 0] * i + rows[k, 1]) % 1009 + rows[k, 2] % 3 + rows[k, 3] - rows[k, 4]
            if score > best:
                best, place = score, k
        place += shift
        out[i] = rows[place, 0] * 7 + rows[place, 1] * 3 + rows[place, 2]
"""


def test_a_row_is_looked_up_in_the_copy_or_beyond_it(device):
    f, rows = build(LOOKUP).f, np.random.default_rng(0).integers(0, 1000, (500, 5), "i4")
    scores = (np.arange(40)[:, None] * rows[:, 0] + rows[:, 1]) % 1009 + rows[:, 2] % 3
    scores += rows[:, 3] - rows[:, 4]
    places = scores.argmax(1)
    assert places.min() < 128 < places.max()
    assert_same(f(rows, 0, m=40), rows[places] @ np.int32([7, 3, 1, 0, 0]))
    assert "< u32(rows_nearby_rows)" in f._shown({}).shader(WEBGPU).text
    for shift in (-9, 9):
        with pytest.raises(IndexError, match="rows"):
            f(rows[:9], shift, m=40)


MISSES = {
    "return -1": "if 0 < t < best:",
    "return inf": "if t < best:",
    "return nan": "if not t < best:\n                continue\n            else:",
    "return 0.5": "if t < best:",
}


@pytest.mark.parametrize("miss", MISSES)
def test_a_miss_skips_the_test_that_it_would_fail(miss, device):
    f = build(f"""
def g(x: f32, y: f32) -> f32:
    if x < y:
        {miss}
    gap = x - y
    if gap > 3:
        {miss}
    return gap

@kernel
def f(x: f32[n], ys: f32[m], out: Out[f32[m]]):
    for i in grid(m):
        best, y = f32(inf), ys[i]
        for k in range(n):
            t = g(x[k], y)
            {MISSES[miss]}
                best = t
        out[i] = best
""").f
    x, ys = np.float32([4, 9.25, 1, 9, 20]), np.arange(-5, 23, 0.75, "f4")
    gaps = x - ys[:, None]
    is_hit = (gaps > 0 if miss == "return -1" else gaps >= 0) & (gaps <= 3)
    assert_same(f(x, ys), np.where(is_hit, gaps, 0.5 if "0.5" in miss else np.inf).min(1))
    assert ("fn g(" in f._shown({}).shader(WEBGPU).text) == (miss in ("return 0.5", "return nan"))


def test_an_index_that_is_never_inside_a_local_array_compiles(device):
    f = build("""
    @kernel
    def f(x: u32[n], out: Out[u32[n]]):
        for i in grid(n):
            own = local(u32, 3)
            own[x[i] % 3] = x[i]
            out[i] = own[x[i] * 8 + 5] if x[i] > 100 else own[1]
    """).f
    assert f(np.uint32([4, 5, 7])).tolist() == [4, 0, 7]
    with pytest.raises(IndexError, match="813"):
        f(np.uint32([101]))
    assert (
        "params.zero"
        in f._shown({}).shader(replace(WEBGPU, compiler_faults=(REFUSES_DEAD_INDICES,))).text
    )
