"""Groups, shared memory, barriers, subgroups and atomics."""

import numpy as np
import pytest

import lanewise as lw
from support.numbers import DTYPES, assert_same
from support.programs import build, refusal
from support.spirv import lacks_cas


def random(name, n, seed=0):
    rng, dtype = np.random.default_rng(seed), DTYPES[name]
    if dtype.kind == "f":
        return rng.integers(-99, 99, n).astype(dtype)
    return rng.integers(0, 2**64, n, "u8").astype(dtype)


@pytest.mark.parametrize("name", ["u64", "f32", "u8"])
def test_block_sums(name, device):
    source = f"""
        @kernel(workgroup=256)
        def block_sums(x: {name}[n], out: Out[{name}[cdiv(n, 256)]]):
            tile = shared({name}, 256)
            for g in groups(cdiv(n, 256)):
                t = local_id()
                i = g * 256 + t
                tile[t] = x[i] if i < n else 0
                for level in unroll(range(8)):
                    barrier()
                    if t < (128 >> level):
                        tile[t] += tile[t + (128 >> level)]
                if t == 0:
                    out[g] = tile[0]
    """
    for n in (0, 1, 256, 3001):
        x = random(name, n)
        expected = np.pad(x, (0, -n % 256)).reshape(-1, 256).sum(1, x.dtype)
        assert_same(build(source).block_sums(x), expected)


def test_two_dimensional_groups_and_a_helper_with_a_barrier(device):
    source = """
        def exchange(tile: InOut[i32[8, 8]], value: i32) -> i32:
            y, x = local_id()
            tile[y, x] += value
            barrier()
            return tile[x, y]

        @kernel(workgroup=(8, 8))
        def transpose(a: i32[h, w], out: Out[i32[w, h]]):
            tile = shared(i32, 8, 8)
            for gy, gx in groups(cdiv(h, 8), cdiv(w, 8)):
                y, x = local_id()
                inside = gy * 8 + y < h and gx * 8 + x < w
                value = exchange(tile, a[gy * 8 + y, gx * 8 + x] if inside else 0)
                if gx * 8 + y >= w or gy * 8 + x >= h:
                    return
                out[gx * 8 + y, gy * 8 + x] = value
    """
    a = random("i32", 19 * 45).reshape(19, 45)
    assert_same(build(source).transpose(a), a.T)


def test_the_last_axis_of_a_group_varies_fastest(device):
    source = """
        @kernel(workgroup=(2, 3, 4))
        def f(out: Out[i32[2, 1, 3, 2, 3, 4]]):
            for a, b, c in groups(2, 1, 3):
                z, y, x = local_id()
                out[a, b, c, z, y, x] = (a * 3 + c) * 24 + z * 12 + y * 4 + x
    """
    assert build(source).f().ravel().tolist() == list(range(144))


def test_a_barrier_orders_array_memory(device):
    source = """
        @kernel(workgroup=64)
        def f(rounds: int[1], x: InOut[u32[k, 64]]):
            for g in groups(k):
                for _ in range(rounds[0] + g):
                    mine = x[g, (local_id() + 33) % 64]
                    barrier()
                    x[g, local_id()] = mine
                    barrier()
    """
    x = random("u32", 320).reshape(5, 64)
    expected = np.stack([np.roll(row, -33 * (3 + g)) for g, row in enumerate(x)])
    build(source).f([3], x)
    assert_same(x, expected)


@pytest.mark.parametrize("update", ["atomic_max(most[0], x[g, t])", "most[0] = 7"])
def test_uniform_steers_a_barrier(update, device):
    source = f"""
        @kernel(workgroup=32)
        def f(x: u32[k, 32], out: Out[u32[k, 32]]):
            most = shared(u32, 1)
            for g in groups(k):
                t = local_id()
                if t == 5 or {"atomic" in update}:
                    {update}
                for _ in range(uniform(most[0])):
                    barrier()
                    out[g, t] += 1
    """
    x = random("u32", 96).reshape(3, 32) % np.array([[3], [9], [20]], "u4")
    most = x.max(1, keepdims=True) if "atomic" in update else np.uint32(7)
    assert_same(build(source).f(x), np.broadcast_to(most, x.shape))


def test_more_than_65535_groups(shader_device):
    source = """
        @kernel(workgroup=2)
        def f(out: Out[u32[n]]):
            tile = shared(u32, 2)
            for g in groups(n):
                tile[local_id()] += g
                barrier()
                if local_id() == 0:
                    out[g] += tile[1]
    """
    assert_same(build(source).f(n=70_001), np.arange(70_001, dtype="u4"))


COOPERATIVE = """
    def wait():
        barrier()

    def same(a: int) -> int:
        return a

    @kernel(workgroup=256)
    def f(x: i32[n], y: InOut[i32[n]], k: int):
        tile = shared(i32, 256)
        for g in groups(n):
            t = local_id()
            {}
"""


def cooperative(body):
    return COOPERATIVE.format(body.replace("\n", "\n            "))


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("if t < 64:\n  barrier()", 0),
        ("if t < 64:\n  wait()", 0),
        ("if y[g] > 0:\n  barrier()", 0),
        ("if x[t] > 0:\n  barrier()", 0),
        ("if tile[0] > 0:\n  barrier()", 0),
        ("if same(t):\n  barrier()", 0),
        ("if atomic_add(y[0], 1):\n  barrier()", 0),
        ("if t >= n:\n  return\nbarrier()", 0),
        ("if t >= n:\n  continue\ny[t] = uniform(tile[0])", 0),
        ("for j in range(t):\n  barrier()", 0),
        ("for j in range(4):\n  barrier()\n  if j == t:\n    break", 2),
        ("for j in range(4):\n  if j == t:\n    continue\n  barrier()", 1),
        ("v = 0\nif t:\n  v = 1\nif v:\n  barrier()", 3),
        ("v = 0\nfor j in range(4):\n  if v:\n    barrier()\n  v = t", 2),
        ("y[t] = t > 3 and uniform(tile[0]) > 0", 0),
        ("y[t] = uniform(tile[t])", 0),
    ],
)
def test_a_divergent_barrier_is_refused_at_the_branch(body, line):
    error = refusal(cooperative(body))
    assert (error.code, error.line) == ("E403", 12 + line)


@pytest.mark.parametrize(
    "body",
    [
        "if g < k and x[g] > 0:\n  barrier()",
        "if same(g):\n  wait()",
        "if g >= k:\n  return\nbarrier()",
        "if t < 64:\n  y[g] = 1\nbarrier()",
        "for j in range(t):\n  if j == 3:\n    break\nbarrier()",
        "v = t\nv = g\nif v:\n  barrier()",
        "assert t < 256\nbarrier()",
        "tile[t] = x[(t * 0) // (t + 1)]\nbarrier()",
        "if x[g * k] >= 0:\n  barrier()",
        "if uniform(tile[k * g]) == 0:\n  barrier()",
        "\n".join(f"if g == {j + 5}:\n  return\nbarrier()" for j in range(40)),
    ],
)
def test_a_uniform_barrier_is_accepted(body, device):
    y = np.zeros(2, "i4")
    build(
        cooperative(body + "\nif t == 0:\n  atomic_max(y[g], 5)").replace("y[g] = 1", "tile[t] = 1")
    ).f([1, 1], y, 1)
    assert y[0] == 5


@pytest.mark.parametrize("name", ["u32", "i32", "u64", "i64", "f32", "i8"])
def test_subgroups(name, device):
    source = f"""
        @kernel(workgroup=64)
        def f(x: {name}[64], out: Out[{name}[7, 64]], facts: Out[u32[5, 64]]):
            for _ in groups(1):
                t = local_id()
                v, lane = x[t], subgroup_lane()
                out[0, t], out[1, t] = subgroup_sum(v), subgroup_scan(v)
                out[2, t], out[3, t] = subgroup_min(v), subgroup_max(v)
                out[4, t], out[5, t] = subgroup_broadcast(v, 1), subgroup_shuffle(v, lane ^ 1)
                if lane % 2:
                    out[6, t] = subgroup_sum(v)
                facts[0, t], facts[1, t] = subgroup_size(), lane
                facts[2, t], facts[3, t] = subgroup_any(v > 9), subgroup_all(v > 9)
                facts[4, t] = subgroup_ballot(v > 9).x
    """
    x = random(name, 64)
    if not device.target.subgroups:
        with pytest.raises(lw.CapabilityError, match="needs subgroups"):
            build(source).f(x)
        return
    out, facts = build(source).f(x)
    size = int(facts[0, 0])
    rows, lane = x.reshape(-1, size), np.arange(size)

    def whole(values):
        return np.broadcast_to(values, rows.shape).ravel()

    odd_sum = np.where(lane % 2, rows[:, 1::2].sum(1, x.dtype, keepdims=True), 0)
    expected = [rows.sum(1, x.dtype)[:, None], rows.cumsum(1, x.dtype), rows.min(1)[:, None]]
    expected += [rows.max(1)[:, None], rows[:, 1:2], rows[:, lane ^ 1], odd_sum]
    assert_same(out, np.stack(list(map(whole, expected))))
    ballot = ((rows > 9) << lane)[:, :32].sum(1)
    expected = [lane, (rows > 9).any(1)[:, None], (rows > 9).all(1)[:, None], ballot[:, None]]
    assert_same(facts[1:], np.stack(list(map(whole, expected))).astype("u4"))


@pytest.mark.parametrize("op", ["subgroup_sum", "subgroup_scan", "group_sum", "group_scan"])
def test_two_wide_sums_side_by_side(shader_device, modes, op):
    if op.startswith("sub") and not shader_device.target.subgroups:
        pytest.skip("it has no subgroups")
    source = f"""
        @kernel(workgroup=4)
        def f(x: u64[4, 2], out: Out[u64[4, 2]]):
            for _ in groups(1):
                t = local_id()
                out[t, 0], out[t, 1] = {op}(x[t, 0]), {op}(x[t, 1])
    """
    x = np.random.default_rng(0).integers(0, 2**64, (4, 2), "u8")
    expected = x.cumsum(0) if op.endswith("scan") else np.tile(x.sum(0), (4, 1))
    for int64 in modes():
        assert_same(build(source, int64=int64).f(x), expected)


UFUNCS = {"add": np.add, "sub": np.subtract, "min": np.minimum, "max": np.maximum}
UFUNCS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}


@pytest.mark.parametrize(
    ("op", "name"),
    [
        (op, n)
        for op in UFUNCS
        for n in ("u32", "i32", "u64", "i64", "f32")
        if n != "f32" or op in ("add", "sub", "min", "max")
    ],
)
@pytest.mark.spread
def test_atomic_totals(op, name, device, modes):
    source = f"""
        @kernel(workgroup=64)
        def f(x: {name}[g, 64], bins: InOut[{name}[k]], tiles: Out[{name}[g, 4]]):
            tile = shared({name}, 4)
            for group in groups(g):
                t = local_id()
                atomic_{op}(bins[(group * 64 + t) % k], x[group, t])
                if t < 4:
                    tile[t] = x[0, t]
                barrier()
                atomic_{op}(tile[t % 4], x[group, t])
                barrier()
                if t < 4:
                    tiles[group, t] = tile[t]
    """
    x = random(name, 64 * 30).reshape(30, 64)
    if op in ("and", "or"):
        x = (1 << (x.view(f"u{x.itemsize}") % (x.itemsize * 8)) // 3 * 3).astype(x.dtype)
        x = ~x if op == "and" else x
    for mode in modes(name):
        bins = random(name, 7, seed=1)
        expected, tiles = bins.copy(), np.tile(x[0, :4], (30, 1))
        UFUNCS[op].at(expected, np.arange(x.size) % 7, x.ravel())
        UFUNCS[op].at(tiles, (np.arange(30)[:, None], np.arange(64) % 4), x)
        f = build(source, int64=mode).f
        assert_same(f(x, bins), tiles)
        assert_same(bins, expected)


@pytest.mark.parametrize("name", ["u32", "i32", "f32", "u64"])
def test_atomics_return_the_old_value(name, arithmetic_device):
    source = f"""
        @kernel
        def f(cells: Out[{name}[4]], tickets: Out[{name}[n]], swapped: Out[{name}[n]], won: Out[bool[n]]):
            for i in grid(n):
                tickets[i] = atomic_add(cells[0], 1)
                swapped[i] = atomic_exchange(cells[1], i + 1)
                won[i] = atomic_cas(cells[2], 0, i + 1) == 0
            for _ in grid(1):
                atomic_store(cells[3], atomic_load(cells[0]) + 1)
    """
    f, n = build(source, int64="native" if name == "u64" else "emulate").f, 300
    if lacks_cas(arithmetic_device) or (
        name == "u64" and not arithmetic_device.target.int64_atomics
    ):
        with pytest.raises(lw.CapabilityError):
            f(n=n)
        return
    cells, tickets, swapped, won = f(n=n)
    assert sorted(tickets) == list(range(n))
    assert sorted([*swapped, cells[1]]) == list(range(n + 1))
    assert np.flatnonzero(won).tolist() == [cells[2] - 1]
    assert (cells[0], cells[3]) == (n, n + 1)


def test_float_atomic_extremes_keep_nan(device):
    source = """
        @kernel
        def f(x: f32[n], out: Out[f32[2]]):
            for i in grid(n):
                atomic_min(out[0], x[i])
                atomic_max(out[1], x[i])
    """
    if lacks_cas(device):  # each kind of update then needs a loop of its own
        source = source.replace("    atomic_max", "for i in grid(n):\n                atomic_max")
    assert build(source).f([3, -np.inf, -1]).tolist() == [-np.inf, 3]
    assert np.isnan(build(source).f([3, np.nan, -1])).all()


def test_a_subgroup_maximum_keeps_a_negative_nan(device):
    source = "@kernel(workgroup=4)\ndef f(x: f32[4], out: Out[f32[4]]):\n  for _ in groups(1):\n    out[local_id()] = subgroup_max(x[local_id()])"
    if device.target.subgroups:
        assert np.isnan(build(source).f(np.float32([1, -np.nan, 3, 2]))).all()
