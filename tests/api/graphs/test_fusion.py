"""What `lw.fuse` merges, what it keeps apart, and what a replay costs."""

from importlib.resources import files

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops

KERNELS = """
@kernel
def axpy(a: i64, x: i64[n], y: InOut[i64[n]]):
    for i in grid(n):
        y[i] += a * x[i]

@kernel
def differences(x: i64[n], out: Out[i64[n]]):
    for i in grid(n):
        out[i] = x[i] - x[max(i - 1, 0)]

@kernel
def gather(x: i64[n], at: i32[m], out: Out[i64[m]]):
    for i in grid(m):
        out[i] = x[at[i]]

@kernel
def announce(x: i64[n]):
    for i in grid(1):
        print("first", x[0])

def positive(a: i64) -> i64:
    assert a > 0, "not positive"
    return a
"""
X = np.random.default_rng(0).integers(-(2**62), 2**62, 5000)


@pytest.fixture(scope="module")
def m():
    return lw.compile(KERNELS)


def splitmix_sum(z):
    z = z + 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return (z ^ (z >> 31)).sum()


def counts(device, action):
    device.wait()
    before = device.stats()
    result = action()
    device.wait()
    return result, {name: count - before[name] for name, count in device.stats().items()}


def test_a_chain_with_a_users_kernel_is_one_dispatch(runtime, m):
    @lw.fuse
    def chain(x, a):
        y = (x >> 3) ^ x
        m.axpy(a, x, y)
        return y % 1000

    x = lw.to_device(X)
    result, cost = counts(runtime, lambda: chain(x, 7))
    assert (result.numpy() == (((X >> 3) ^ X) + 7 * X) % 1000).all()
    assert cost["dispatches"] == 1
    assert chain.graph(x, 7).launches == ["right_shift", "bitwise_xor", "axpy", "remainder"]
    assert X.nbytes <= chain.graph(x, 7).peak_bytes < X.nbytes + 64


def test_independent_work_over_one_extent_is_one_dispatch(runtime):
    both = lw.fuse(lambda a, b, c: (a + 1, b * 2, c - 3))
    (a, b, c), cost = counts(runtime, lambda: both(X, X[::-1], X[:10]))
    assert (a == X + 1).all() and (b == X[::-1] * 2).all() and (c == X[:10] - 3).all()
    assert cost["dispatches"] == 2


def test_a_producer_joins_its_reduction(runtime):
    keys, fused = np.tile(X.view("u8"), 20), lw.fuse(splitmix_sum)
    assert fused(keys) == splitmix_sum(keys)
    graph = fused.graph(keys)
    assert len(graph.fused) == len(lw.fuse(ops.sum).graph(keys).fused) < len(graph.launches)
    assert graph.peak_bytes < keys.nbytes / 20


def test_a_producer_joins_its_scan(runtime):
    data, fused = np.tile(X, 20), lw.fuse(lambda x: ops.cumsum((x >> 7) * 3))
    assert (fused(data) == np.cumsum((data >> 7) * 3)).all()
    assert len(fused.graph(data).fused) == len(lw.fuse(ops.cumsum).graph(data).fused)
    assert fused.graph(data).peak_bytes < 1.1 * data.nbytes


def test_floats_reduce_to_the_same_bits_as_unfused(runtime):
    x = lw.to_device(np.random.default_rng(0).random(70_000, "f4"))
    assert lw.fuse(lambda x: abs(x).sum())(x).numpy() == abs(x).sum().numpy()


def test_a_neighbours_element_stops_fusion(runtime, m):
    fused = lw.fuse(lambda x: m.differences(x * 3) + 1)
    assert (fused(X) == np.diff(X * 3, prepend=X[0] * 3) + 1).all()
    assert fused.graph(X).fused == ["multiply", "differences, add"]


def test_fusion_stops_at_the_binding_limit(own_gpu):
    arrays = [X + k for k in range(20)]
    with lw.device(own_gpu) as device:
        fused = lw.fuse(lambda arrays: sum(arrays[1:], arrays[0]))
        assert (fused(arrays) == sum(arrays)).all()
        limit = device.target.max_storage_buffers
        assert len(fused.graph(arrays).fused) == -(-19 // (limit - 2))


def test_dead_launches_go_unless_they_speak(runtime, m, capsys):
    @lw.fuse
    def wasteful(x):
        ops.sort(x)
        m.announce(x)
        m.positive(x)
        return x + 1

    assert wasteful(np.int64([5, 2])).tolist() == [6, 3]
    assert capsys.readouterr().out == "first 5\n"
    assert sorted(", ".join(wasteful.graph(X).fused).split(", ")) == ["add", "announce", "positive"]
    with pytest.raises(lw.KernelError, match="not positive"):
        wasteful(np.int64([5, 0]))


def test_intermediates_share_buffers(runtime, m):
    def smooth(x, differences=m.differences):
        for _ in range(40):
            x = differences(x)
        return x

    fused = lw.fuse(smooth)
    assert (fused(X) == smooth(X, lambda x: np.diff(x, prepend=x[0]))).all()
    assert len(fused.graph(X).fused) == 40
    assert fused.graph(X).peak_bytes < 2.1 * X.nbytes


def test_a_replay_is_one_submission(adapter):
    def chase(at):
        for _ in range(100):
            at = ops.take(table, at)
        return at

    host = np.random.default_rng(0).permutation(256).astype("i4")
    table, fused, expected = lw.to_device(host), lw.fuse(chase), host
    for _ in range(100):
        expected = host[expected]
    for _ in range(4):
        before = adapter.stats()
        result = fused(table)
        adapter.session().queue.flush()
        assert adapter.stats().submissions - before.submissions == 1 + adapter.target.splits_grids
        assert adapter.stats().dispatches - before.dispatches == 100
        assert (result.numpy() == expected).all()


def test_a_result_survives_the_next_replay(runtime):
    fused = lw.fuse(lambda x, k: ops.cumsum(x + k) - 1)
    x = lw.to_device(X)
    results = [fused(x, k) for k in range(6)]
    for k, result in enumerate(results):
        assert (result.numpy() == np.cumsum(X + k) - 1).all()


def test_a_bad_index_names_its_own_line(runtime, m):
    fused = lw.fuse(lambda x, at: m.gather(x, at + 1) * 2)
    assert len(fused.graph(X, np.int32([1, 2])).fused) == 1
    for _ in range(3):
        assert fused(X, np.int32([1, 2])).tolist() == (X[2:4] * 2).tolist()
        with pytest.raises(lw.BoundsError) as fused_error:
            fused(X, np.int32([1, 4999]))
        with pytest.raises(lw.BoundsError) as plain_error:
            m.gather(X, np.int32([2, 5000]))
        assert str(fused_error.value) == str(plain_error.value)
        assert "x[at[i]]" in str(fused_error.value)


def test_an_extent_can_come_from_the_device(runtime):
    head = lw.compile(
        "@kernel\ndef head(x: i64[n], count: int, out: Out[i64[n]]):\n"
        "    for i in grid(count):\n        out[i] = x[i]"
    ).head
    fused = lw.fuse(lambda x: head(x, (x > 0).sum().astype("i4")) + 1)
    assert fused(np.int64([4, -2, 9])).tolist() == [5, -1, 1]
    assert fused(np.int64([4, -2, -9])).tolist() == [5, 1, 1]


def test_asking_for_a_graph_compiles_it_and_runs_nothing(adapter):
    fused, x = lw.fuse(lambda x: (x ^ 0x5A5A1234) * 77), lw.to_device(X)
    started = adapter.session().prefetcher._started
    started.clear()
    graph, cost = counts(adapter, lambda: fused.graph(x))
    graph._compiling.result()
    assert cost["dispatches"] == 0
    assert len(started) == adapter.session().gpu.compiles_aside
    assert (fused(x).numpy() == (X ^ 0x5A5A1234) * 77).all()
    assert not started


def test_a_graph_outlives_its_device(adapter):
    fused = lw.fuse(lambda x: x * np.arange(3) + 1)
    assert fused(np.int64([5, 6, 7])).tolist() == [1, 7, 15]
    adapter.reset()
    assert fused(np.int64([1, 2, 3])).tolist() == [1, 3, 7]


def test_a_copy_of_the_reductions_fuses_as_well(tmp_path, runtime):
    (tmp_path / "mine.lw").write_text((files("lanewise.ops") / "reductions.lw").read_text("utf-8"))
    mine = lw.load(tmp_path / "mine.lw")

    @lw.fuse
    def column_peaks(x):
        out, other = lw.empty((1, 1, 3), "i4"), lw.empty((1, 1, 1), "u4")
        steps = mine.itself, "max", mine.unchanged
        mine.reduce_columns(x * 3 - 1, other, out, np.int32(0), 3, 2, *steps, 0, 0, 0, 0, 0, 1, 4)
        return out

    x = np.arange(30, dtype="i4").reshape(1, 10, 3) * 7 % 11
    assert column_peaks.graph(x).fused == ["multiply, subtract, reduce_columns"]
    assert column_peaks(x).ravel().tolist() == (x * 3 - 1).max(1).ravel().tolist()


ROW_SUMS = """
@kernel
def row_sums(x: %s, out: Out[i64[h]]):
    for i in grid(h):
        for j in range(w + reach):
            out[i] += x[i, j]

def positive(a: i64) -> i64:
    assert a > 0
    return a
"""


@pytest.mark.parametrize(("annotation", "count"), [("i64[h, w]", 2), ("ReadOnce[i64[h, w]]", 1)])
def test_a_kernel_says_that_it_reads_an_array_once(annotation, count, runtime):
    m = lw.compile(ROW_SUMS % f"{annotation}, reach: int")
    x = np.arange(12).reshape(3, 4)
    fused = lw.fuse(lambda x, reach: m.row_sums(x * x, reach))
    assert len(fused.graph(x, 0).fused) == count
    assert fused(x, 0).tolist() == (x * x).sum(1).tolist()
    # A claim that is untrue hides neither the kernel's bad index nor a failed assertion.
    with pytest.raises(lw.BoundsError, match="index 4"):
        fused(x, 1)
    with pytest.raises(lw.KernelError, match="assert"):
        lw.fuse(lambda x: m.row_sums(m.positive(5 - x), -3))(x[:2] % 6)
