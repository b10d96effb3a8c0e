"""Views as the inputs and outputs of kernels, functions, `ops` and fused functions."""

import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lanewise as lw
from lanewise import ops
from lanewise.calls.execution import Call
from lanewise.ir.interpreter.checker import Checker
from lanewise.runtime.reference import ReferenceDevice
from support.exports import Exported
from support.index_programs import assert_same, filled

SOURCE = """
class Body:
    x: vec3[f32]
    id: u8
    z: c64

@kernel
def shift(x: i32[n, m], by: int, out: Out[i32[n, m]]):
    for i, j in grid(n - 1, m):
        out[i, j] = x[i, j + by]

@kernel
def swap(a: InOut[i32[n]], b: InOut[i32[n]]):
    for i in grid(n):
        a[i], b[i] = b[i], a[i]

@kernel
def count(keys: u8[n], counts: InOut[i32[bins]], tickets: Out[i32[n]]):
    for i in grid(n):
        tickets[i] = min(atomic_add(counts[keys[i]], 1), 0) + 1

@kernel(workgroup=8)
def totals(x: i32[n, 8], out: Out[i32[n]]):
    for row in groups(n):
        if x[row, 0] >= 0:
            total = group_sum(x[row, local_id()])
            if local_id() == 0:
                out[row] = total

@kernel
def double(x: InOut[i32[n]], steps: int):
    for _ in range(steps):
        for i in grid(n):
            x[i] *= 2

@kernel
def move(bodies: InOut[Body[n]], axis: int):
    for i in grid(n):
        bodies[i].x[axis] += f32(bodies[i].id)

@kernel
def label(x: InOut[vec3[f32][n]], id: InOut[u8[n]], z: InOut[c64[n]]):
    for i in grid(n):
        x[i], id[i], z[i] = x[i].zyx, id[i] + 1, conj(z[i])

def successor(x: u128) -> u128:
    return x + 1

def both(a: i32, b: i32) -> tuple[i32, i32]:
    return a + b, a - b
"""
m = lw.compile(SOURCE)


@pytest.fixture
def reference():
    """One of its own, since Chromium would take long to check every shader that ran on the usual."""
    with ReferenceDevice() as own:
        yield own


def pair(shape, dtype="i4"):
    return lw.to_device(filled(shape, dtype)), filled(shape, dtype)


def dispatches(call):
    before = lw.device().stats().dispatches
    call()
    return lw.device().stats().dispatches - before


@pytest.mark.spread
def test_an_out_view_starts_as_zeros_and_the_rest_is_kept(device):
    x, expected = pair((6, 8))
    view = x[1:5, ::2]
    assert m.shift(x[::-1, :4][:4], 0, view) is view
    expected[1:4, ::2], expected[4, ::2] = expected[::-1, :4][:3].copy(), 0
    assert_same([x], [expected])


@pytest.mark.spread
def test_a_bad_index_is_checked_against_the_view(device):
    x, expected = pair((6, 8))
    result = m.shift(x[:3, 2:5], 1)
    with pytest.raises(lw.BoundsError, match=r"index 3 .* axis 1 of `x` with shape \(3, 3\)"):
        result.numpy()
    assert result.numpy()[0].tolist() == [*expected[0, 3:5], 0]


@pytest.mark.spread
def test_kernels_of_every_kind_take_views(device):
    x, expected = pair((8, 10))
    m.swap(x[0, ::2], x[0, 1::2])
    expected[0] = expected[0].reshape(5, 2)[:, ::-1].ravel()
    m.double(x[:, 3], 3)
    expected[:, 3] *= 8
    m.totals(x[1:5, 2:], x[7, :4])
    expected[7, :4] = expected[1:5, 2:].sum(1)
    keys = filled(40, "u1") % 5
    m.count(lw.to_device(keys)[::2], x[6, ::-2], lw.zeros(41, "i32")[1::2])
    expected[6, ::-2] += np.bincount(keys[::2], minlength=5)
    assert_same([x], [expected])


@pytest.mark.spread
def test_structs_and_their_fields(device):
    bodies, expected = pair(9, m.Body.dtype)
    m.move(bodies[::-2], 1)
    expected["x"][::-2, 1] += expected["id"][::-2]
    m.label(bodies["x"][1:], bodies["id"][1:], bodies["z"][1:])
    rest = expected[1:]
    rest["x"], rest["id"], rest["z"] = rest["x"][:, ::-1].copy(), rest["id"] + 1, rest["z"].conj()
    bodies[0] = expected[0] = ((1, 2, 3), 4, 5j)
    assert_same([bodies], [expected])


def test_words_of_wide_integers_may_lie_anywhere(reference):
    words, expected = pair((4, 4), "u8")
    for key in (np.s_[1:, 2:], np.s_[:, 1:3], np.s_[:, ::2]):
        m.successor(words[key], out=words[key])
        expected[key][:, 0] += 1
    assert_same([words], [expected])


def test_outputs_must_not_overlap(reference):
    x, expected = pair(8)
    with pytest.raises(lw.ArgumentError, match="must not overlap"):
        m.swap(x[:4], x[3:7])
    m.both(x[::2], x[1::2], out=(x[::2], x[1::2]))
    expected[::2], expected[1::2] = expected[::2] + expected[1::2], expected[::2] - expected[1::2]
    assert_same([x], [expected])


def test_check_takes_views(reference):
    x, expected = pair((4, 6))
    m.swap.check(x[0, ::-1], x[2])
    expected[0, ::-1], expected[2] = expected[2].copy(), expected[0, ::-1].copy()
    assert_same([x], [expected])


LIBRARY = {
    "add": lambda xp, x: x[1:, ::2, 1] + x[0, 1::2, 2],
    "sum": lambda xp, x: x[1:, ::-1, 1:-1].sum(dtype="i4"),
    "sum of rows": lambda xp, x: x.mT.sum(2, dtype="i4"),
    "sum of columns": lambda xp, x: x[1].mT.sum(0, dtype="i4"),
    "max of two axes": lambda xp, x: x[:, 1:].max((0, 2)),
    "argmin": lambda xp, x: x[:, 1:].mT.argmin(),
    "cumsum": lambda xp, x: x[1:, 1:].cumsum(1, dtype="i4"),
    "matmul": lambda xp, x: x[1:, 1:] @ x[0, :, :].mT,
    "stacks": lambda xp, x: x[:, None, ::2] @ x[:2].mT,
    "matvec": lambda xp, x: x[1].mT @ x[0, :, 3],
    "vecmat": lambda xp, x: x[0, 2] @ x[1].mT,
    "dot": lambda xp, x: xp.dot(x[1:, 1:], x[:2].mT),
    "take": lambda xp, x: xp.take(x[:, 1:], x[0, 0, :2] % 3),
}


@pytest.mark.parametrize("name", LIBRARY)
def test_the_library_reads_views_in_place(reference, monkeypatch, name):
    x, expected = pair((3, 10, 12))
    copies = []
    monkeypatch.setattr(lw.Array, "copy", lambda self: copies.append(self))
    result = LIBRARY[name](ops, x)
    assert not copies
    assert_same([result], [np.asarray(LIBRARY[name](np, expected))])
    launches = lw.fuse(lambda x: LIBRARY[name](ops, x)).graph(x).launches
    assert not [x for x in launches if x in ("positive", "transpose", "permute") or "_as_" in x]


@pytest.mark.spread
@pytest.mark.parametrize("name", ["sum", "sum of rows", "matmul", "matvec"])
def test_the_library_reads_views_on_adapters(adapter, name):
    x, expected = pair((3, 50, 70))
    assert_same([LIBRARY[name](ops, x)], [np.asarray(LIBRARY[name](np, expected))])


def test_a_transposed_view_is_copied_and_sorted(each_device):
    x, expected = pair((3, 40, 9))
    assert_same([x[1:].mT.copy(), x[:, 2:].T], [expected[1:].mT, expected[:, 2:].T])
    assert_same([ops.sort(x[1, ::-1], 0)], [np.sort(expected[1], 0)])


def test_new_offsets_and_sizes_compile_nothing(adapter):
    def work(size, key):
        x, expected = pair((size, size))
        for a in (x, expected):
            a[key] = a[::-1][key] * 3
        assert_same([x, m.shift(x[key], 0)[:-1]], [expected, expected[key][:-1]])

    work(9, np.s_[1:5, 2:6])
    before = adapter.stats().pipeline_misses
    for size, key in [
        (20, np.s_[3:, :7]),
        (13, np.s_[::2, ::-3]),
        (7, np.s_[2:5]),
        (8, np.s_[1:, 2:3]),
    ]:
        work(size, key)
    assert adapter.stats().pipeline_misses == before


@pytest.mark.spread
def test_one_plan_serves_every_row(each_device, monkeypatch):
    x, expected = pair((30, 30))

    def eliminate(a, rows):
        for i in rows:
            a[i] -= a[i - 1]
            a[0, i] = a[i].max()
            a[i, :4] += a[3, :4]  # the same elements, when `i` is 3

    eliminate(x, range(1, 7))
    long_ways, start = [], Call.__init__
    monkeypatch.setattr(
        Call, "__init__", lambda *args, **more: long_ways.append(start(*args, **more))
    )
    eliminate(x, range(7, 30))
    assert not long_ways
    eliminate(expected, range(1, 30))
    assert_same([x], [expected])


@pytest.mark.spread
def test_a_plan_notices_when_views_come_to_overlap(each_device):
    x, expected = pair(4000)
    for to in (2500, 3000, 2000, 1, 0, 999, 1000, 500):
        for a in (x, expected):
            a[to : to + 1000] += a[:1000]
    assert_same([x], [expected])


@pytest.mark.spread
def test_views_of_an_array_larger_than_a_binding(each_device, monkeypatch):
    monkeypatch.setattr(each_device, "target", replace(each_device.target, max_binding_bytes=4096))
    x, expected = pair((70, 53))
    for a in (x, expected):
        a[1:] += a[:-1]
        a[:, 3] = 7
        a[60] = a[2] * a[:53, 5]
    m.double(x[69], 1)
    expected[69] *= 2
    assert_same([x, x.mT, x[:, 1].max()], [expected, expected.mT, np.asarray(expected[:, 1].max())])


def neighbours(u):
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]


def jacobi(u, v):
    u[1:-1, 1:-1] = 0.25 * neighbours(u)


def jacobi_into_another(u, v):
    v[1:-1, 1:-1] = 0.25 * neighbours(u)


def red_rows(u, v):
    u[1:-1:2] = 0.5 * (u[:-2:2] + u[2::2])


def own_elements(u, v):
    n = u.shape[0]
    u[1 : n - 1] = u[1 : n - 1] * 2 + v[2:]
    u[1 : n - 1] *= u[1 : n - 1]


def many_views(u, v):
    v[:-3, :-3] = sum(u[i : i - 3 or None, j : j - 3 or None] for i in range(4) for j in range(3))


def through_a_mask(u, v):
    u[u > v[::-1]] = 0.5


def residual(u, v):
    v[0, :1] = abs(u[1:] - u[:-1]).max()


@pytest.mark.spread
@pytest.mark.parametrize(
    ("step", "passes"),
    [(jacobi, 2), (jacobi_into_another, 1), (red_rows, 1), (own_elements, 1), (many_views, 1),
     (through_a_mask, 1), (residual, 2)],
)  # fmt: skip
def test_fusion_takes_as_few_passes_as_overlap_allows(each_device, step, passes):
    fused = lw.fuse(step)
    for shape in ((21, 34), (9, 15)):
        (u, expected_u), (v, expected_v) = pair(shape, "f4"), pair(shape, "f4")
        assert dispatches(lambda: fused(u, v)) == passes  # noqa: B023
        step(expected_u, expected_v)
        assert_same([u, v], [expected_u, expected_v])
    assert "_offset" in fused.graph(u, v).explain()


@pytest.mark.spread
def test_a_fused_function_takes_and_gives_views(each_device):
    @lw.fuse
    def step(row, other, k, value):
        row[k:] += other[k:]
        row[0] = value
        return row[::-1]

    x, expected = pair((5, 6))
    for i, j, k in [(0, 1, 1), (2, 1, 1), (2, 2, 3), (2, 1, 1)]:
        ours, theirs = (
            step(x[i], x[j], k, i + k),
            step.__wrapped__(expected[i], expected[j], k, i + k),
        )
        ours[0] = theirs[0] = -k
    host = filled(6, "i4")
    assert step(host, host.copy(), 5, 9).tolist() == [70, 28, 21, 14, 7, 9]
    assert_same([x], [expected])


def test_a_fused_function_indexes_by_what_it_computed(reference):
    def pivot(a):
        i = a[:, 0].argmax()
        a[i] += a[i, 1]
        a[0] = a[i] * 2

    def scales_a_row(a):
        row = a[a[:, 0].argmax()]
        row *= 2

    def reads_a_row_late(a):
        row = a[a[:, 0].argmax()]
        a[:, 1] = 0
        return row + 1

    x, expected = pair((4, 3))
    lw.fuse(pivot)(x)
    pivot(expected)
    for function in (scales_a_row, reads_a_row_late):
        with pytest.raises(lw.ArgumentError, match="a copy and not a view"):
            lw.fuse(function)(x)
        function(x)
        function(expected)
    assert_same([x], [expected])


def test_a_graph_with_views_exports(browser, reference, tmp_path):
    (u, expected), (v, _) = pair((6, 7), "f4"), pair((6, 7), "f4")
    on_host = expected.copy()
    Exported(browser, lw.fuse(jacobi).graph(u, v), tmp_path).jacobi(on_host, on_host.copy())
    jacobi(expected, None)
    np.testing.assert_array_equal(on_host, expected)
    with pytest.raises(lw.ArgumentError, match="argument is a view"):
        lw.export(lw.fuse(jacobi).graph(u[1:], v), tmp_path)
    with pytest.raises(lw.ArgumentError, match="returns a view"):
        lw.export(lw.fuse(lambda u: (u + 1)[1:]).graph(u), tmp_path)


def a_stencil_program(rng):
    """Statements on views of one shape, so that any of them could share a loop."""

    def a_key():
        row, column = rng.choice([0, 1, 3]), rng.choice([0, 1])
        rows = rng.choice([slice(row, row + 3), slice(row + 2, row - 7, -1)])
        return rows, rng.choice([slice(column, None, 2), slice(3 * column, 3 * column + 3)])

    keys = [a_key() for _ in range(4)]
    statements = [
        (rng.randrange(4), *((rng.randrange(3), rng.choice(keys)) for _ in range(3)))
        for _ in range(5)
    ]

    def program(a, b, zeros):
        arrays, results = (a, b, zeros((6, 6), "i4")), []
        for kind, (to, key), *sources in statements:
            x, y = (arrays[k][own] for k, own in sources)
            if kind == 0:
                results.append((x - y).sum(1, dtype="i4"))
            elif kind == 1:
                arrays[to][key] += x
            else:
                arrays[to][key] = x * 3 + (y.mT if kind == 2 else y)
        return [*arrays, *results]

    return program


@settings(max_examples=2 * settings.default.max_examples)
@given(seed=st.integers(0, 2**32))
def test_fused_views_never_race(seed):
    program = a_stencil_program(random.Random(seed))
    with ReferenceDevice(Checker):
        (a, expected_a), (b, expected_b) = pair((6, 6)), pair((6, 6))
        got = lw.fuse(lambda a, b: program(a, b, lw.zeros))(a, b)
        assert_same(got, program(expected_a, expected_b, np.zeros))
