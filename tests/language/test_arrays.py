"""Arrays: shapes, packing, tables, vectors, `local`, `scratch`, and bounds."""

import numpy as np
import pytest

import lanewise as lw
from support.numbers import DTYPES, assert_same
from support.programs import build

SIZES = [0, 1, 2, 3, 5, 15, 16, 17, 255, 257, 1025, 4099]


@pytest.mark.parametrize("name", DTYPES)
def test_a_loop_over_part_of_an_array_leaves_the_rest(name, device):
    source = f"""
        @kernel
        def f(x: {name}[n], keep: bool[n], y: InOut[{name}[n + 3]], shifted: Out[{name}[n + 1]]):
            for i in grid(n):
                if not keep[i]:
                    y[i] = x[i]
                shifted[i + 1] = y[i]
    """
    rng = np.random.default_rng(0)
    for n in SIZES:
        x, y = (
            rng.integers(0, 2 if name == "bool" else 100, k).astype(DTYPES[name])
            for k in (n, n + 3)
        )
        keep, expected = rng.random(n) < 0.5, y.copy()
        expected[:n] = np.where(keep, y[:n], x)
        shifted = build(source).f(x, keep, y)
        assert_same(y, expected)
        assert_same(shifted, np.concatenate([np.zeros(1, y.dtype), expected[:n]]))


def test_a_four_dimensional_grid(device):
    source = """
        @kernel
        def f(x: i16[a, b, c, d], out: Out[i64[d, c, b, a]], flat: Out[u8[a, b, c, d]]):
            for i, j, k, m in grid(a, b, c, d):
                out[m, k, j, i] = x[i, j][k][m] * 1000 + x.shape[2] + len(x[i])
                flat[i, j, k, m] = u8(i + j + k + m)
    """
    x = np.arange(2 * 3 * 5 * 7, dtype="i2").reshape(2, 3, 5, 7) % 30
    out, flat = build(source).f(x)
    assert_same(out, x.T.astype("i8") * 1000 + 8)
    assert_same(flat, np.indices(x.shape).sum(0).astype("u1"))


def test_dimension_expressions(device):
    source = """
        PAD = 2
        @kernel
        def gaps(edges: i32[n + 1], out: Out[i32[n]]):
            for i in grid(n):
                out[i] = edges[i + 1] - edges[i]

        @kernel
        def every(x: i32[:], step: u32, count: int, out: Out[i32[2 * count + PAD]]):
            for i in grid(min(count, cdiv(len(x), int(step)))):
                out[2 * i], out[-1] = x[i * step], x[-2]
    """
    m = build(source)
    assert m.gaps([1, 4, 9]).tolist() == [3, 5]
    assert m.gaps([1]).shape == (0,)
    assert m.every([5, 6, 7, 8, 9], 2, 4).tolist() == [5, 0, 7, 0, 9, 0, 0, 0, 0, 8]


def test_loops_see_earlier_writes_and_scalars_between_them(device):
    source = """
        @kernel
        def f(x: u64[n], scale: u64, out: Out[u64[n]]):
            reversed_ = scratch(u64, n + 1)
            factor = scale * scale
            bits = 0
            while 1 << bits < n:
                bits += 1
            for i in grid(n):
                reversed_[n - 1 - i] += x[i] * factor
            factor += 1
            for i in grid(bits):
                out[i] = reversed_[i] + factor + reversed_[n]
    """
    x = np.arange(5, dtype="u8")
    for _ in range(2):  # scratch starts from zero each time
        assert build(source).f(x, 2**20).tolist() == [k * 2**40 + 2**40 + 1 for k in (4, 3, 2)] + [
            0,
            0,
        ]


@pytest.mark.parametrize("size", [4, 300])
@pytest.mark.parametrize("name", ["bool", "i8", "u16", "u32", "i64", "f16", "f32"])
def test_constant_tables(name, size, device):
    table = (np.arange(2 * size).reshape(size, 2) * 37 % 101 - 50 * (name[0] != "u")).astype(
        DTYPES[name]
    )
    source = f"""
        OTHER: u8[:] = {list(range(41))}
        TABLE: {name}[{size}, 2] = {table.tolist()}
        def f(k: u32) -> tuple[{name}, {name}, u8]:
            return TABLE[k, k % 2], TABLE[-1, 0], OTHER[k % len(OTHER)]
    """
    k = np.arange(size, dtype="u4")
    picked, last, other = build(source).f(k)
    assert_same(picked, table[k, k % 2])
    assert_same(last, np.full(size, table[-1, 0]))
    assert_same(other, (k % 41).astype("u1"))
    assert_same(build(source).TABLE, table)


def test_a_table_of_special_floats(device):
    f = build("T: f32[3] = [inf, -0.0, nan]\ndef f(k: int) -> f32:\n  return T[k]").f
    assert_same(f([0, 1, 2]), np.array([np.inf, -0.0, np.nan], "f4"))


def test_a_table_keeps_the_sign_of_a_zero(device):
    f = build("T: f32[3] = [1.0, -0.0, 0.0]\ndef f(k: int) -> f32:\n  return T[k]").f
    assert np.signbit(f([0, 1, 2])).tolist() == [False, True, False]


def test_arrays_passed_to_functions(device):
    source = """
        def dot(a: f32[k], b: f32[k]) -> f32:
            total = 0.0
            for j in range(k):
                total += a[j] * b[j]
            return total

        def sort(values: InOut[f32[m]]):
            for j in range(1, m):
                while j > 0 and values[j - 1] > values[j]:
                    values[j - 1], values[j] = values[j], values[j - 1]
                    j -= 1

        @kernel
        def f(rows: f32[n, 5], weights: f32[w], out: Out[f32[n]]):
            for i in grid(n):
                row = local(f32, 5)
                for j in range(5):
                    row[j] = rows[i, j]
                sort(row)
                out[i] = dot(row, weights) + dot(weights, weights)
    """
    rows = np.random.default_rng(0).integers(0, 99, (300, 5)).astype("f4")
    weights = np.arange(5, dtype="f4")
    assert_same(build(source).f(rows, weights), np.sort(rows) @ weights + 30)
    with pytest.raises(lw.KernelError, match="another size than k"):
        build(source).f(rows, np.ones(6, "f4"))


@pytest.mark.parametrize("name", ["f32", "i32", "u8", "i64", "f16"])
def test_vectors(name, device):
    source = f"""
        V = vec3[{name}]
        def turn(v: V, by: {name}) -> V:
            x, y, z = v
            return V(y, z, x) * by + v

        @kernel
        def f(points: V[n], offset: V, out: Out[V[n]], flags: Out[vec3[bool][n]]):
            for i in grid(n):
                p = turn(points[i], 2) + offset
                p.x += p[-1]
                out[i] = max(p, 9) if i % 2 else p
                out[i].y -= 1
                flags[i] = p > V(12)
    """
    points = (np.arange(21).reshape(7, 3) % 8).astype(DTYPES[name])
    p = np.roll(points, -1, 1) * 2 + points + np.array([1, 2, 3], points.dtype)
    p[:, 0] += p[:, 2]
    expected = p.copy()
    expected[1::2] = np.maximum(p[1::2], 9)
    expected[:, 1] -= 1
    out, flags = build(source).f(points, (1, 2, 3))
    assert_same(out, expected)
    assert_same(flags, p > 12)
    assert_same(build(source).turn(points, 3), np.roll(points, -1, 1) * 3 + points)


GATHER = """
    @kernel
    def gather(x: u32[n], at: {0}[m], out: Out[u32[m]]):
        for i in grid(m):
            out[i] = x[at[i]] + 1

    @kernel
    def scatter(at: {0}[m], x: InOut[u8[n]]):
        for i in grid(m):
            x[at[i]] = 9
"""


@pytest.mark.parametrize(
    ("name", "index"),
    [
        ("i8", -1),
        ("u8", 3),
        ("i32", 2**30 + 1),
        ("i32", -(2**31)),
        ("u32", 2**32 - 1),
        ("i64", 2**32 + 1),
        ("i64", -(2**63)),
        ("u64", 2**64 - 1),
    ],
)
def test_a_bad_index_raises_after_loading_zero_or_dropping_the_store(name, index, device):
    m = build(GATHER.format(name))
    out, x = np.full(2, 77, "u4"), np.zeros(3, "u1")
    with pytest.raises(lw.BoundsError) as caught:
        m.gather([5, 6, 7], [index, 2], out)
    assert str(caught.value) == (
        f"<string>:4:18: index {index} is out of bounds for `x` with shape (3,)\n"
        "  4 |         out[i] = x[at[i]] + 1\n"
        "    |                  ^^^^^^^^"
    )
    assert out.tolist() == [1, 8]
    with pytest.raises(IndexError, match=":9:9:"):
        m.scatter([index, 0], x)
    assert x.tolist() == [9, 0, 0]
    assert m.gather([5, 6, 7], [1]).tolist() == [7]


def test_each_axis_is_checked(device):
    source = """
        @kernel
        def f(x: i32[h, w], row: int, column: int, out: Out[i32[2]]):
            for _ in grid(1):
                out[0], out[1] = x[row, column], x[-3, 0]
    """
    f, x = build(source).f, np.zeros((3, 4), "i4")
    with pytest.raises(lw.BoundsError, match=r"index 4 .* axis 1 of `x` with shape \(3, 4\)"):
        f(x, 0, 4)
    with pytest.raises(lw.BoundsError, match=r"index -3 .* axis 0 of `x` with shape \(2, 4\)"):
        f(x[:2], 0, 0)
    with pytest.raises(lw.BoundsError, match=r"axis 0 of `x` with shape \(0, 4\)"):
        f(x[:0], 0, 0)


@pytest.mark.parametrize(
    "index",
    [
        "i + 1",
        "i - 1",
        "n - i",
        "i * 2",
        "min(i + 1, n)",
        "max(i - 1, -1)",
        "i % (n + 1) + 1",
        "(i + (2**31 - 2)) // 2**30 * i",
        "i if i < 2 else n",
        "j",
        "5",
    ],
)
def test_a_check_that_is_needed_stays(index, device):
    source = f"""
        @kernel
        def f(x: i32[n], out: Out[i32[n]]):
            for i in grid(n):
                j = i
                for _ in range(2):
                    out[i] = x[{index}]
                    j += 1
    """
    with pytest.raises(lw.BoundsError):
        build(source).f(np.zeros(5, "i4"))


def test_unchecked_bounds_leave_no_guard(device):
    m = build(GATHER.format("i32"), bounds="unchecked")
    assert m.gather([5, 6, 7], [2, 0]).tolist() == [8, 6]
    assert "status" not in m.gather.wgsl()


def test_assert_names_its_line_and_stops_a_runaway_loop(device):
    source = """
        def steps(a: u32) -> u32:
            count: u32 = 0
            while a != 1:
                assert count < 50, "no end in sight */ {}"
                a >>= 1
                count += 1
            return count

        @kernel
        def f(size: int, out: Out[u32[size]]):
            assert size % 2 == 0
            for i in grid(size):
                out[i] = 1
    """
    m = build(source)
    assert m.steps([8, 1]).tolist() == [3, 0]
    with pytest.raises(lw.KernelError, match=r":4:9: assertion failed: no end in sight \*/ {}"):
        m.steps([8, 0])
    with pytest.raises(lw.KernelError, match=r":11:5: assertion failed: size % 2 == 0"):
        m.f(3)


def test_print(device, capsys):
    source = """
        @kernel
        def f(big: u64[n], low: i64, x: f32):
            print("start", n)
            for i in grid(n):
                print("i =", i, big[i], low, x, i8(low - 1), i > 0, vec2[f16](0.1, i), (1, 2.5), "{} %s\\n")
    """
    build(source).f([2**64 - 1, 7], -(2**63), 0.1)
    first, rest = capsys.readouterr().out.split("\n", 1)
    assert first == "start 2"
    assert sorted(rest.split("\n\n")) == [
        "",
        f"i = 0 {2**64 - 1} {-(2**63)} 0.1 -1 False (0.1, 0.0) (1, 2.5) {{}} %s",
        f"i = 1 7 {-(2**63)} 0.1 -1 True (0.1, 1.0) (1, 2.5) {{}} %s",
    ]


def test_printed_output_is_bounded(device, capsys):
    f = build("@kernel\ndef f(n: int):\n  for i in grid(n):\n    print(i)").f
    f(200_000)
    out, err = capsys.readouterr()
    assert len(set(out.split())) == 16_384 // 3
    assert "the rest was dropped" in err
    f(1)
    assert capsys.readouterr() == ("0\n", "")
