"""Batching, plans, the pool, transfers, chunks, deferred scalars and timing."""

import asyncio
import gc
from dataclasses import replace

import numpy as np
import pytest

import lanewise as lw
from lanewise.runtime.gpu import queue as queues
from lanewise.runtime.gpu import transfers
from support.processes import TRIPLE
from support.programs import build

KERNELS = """
T = TypeVar("T")

@kernel
def axpy(a: T, x: T[n], y: InOut[T[n]]):
    for i in grid(n):
        y[i] += a * x[i]

@kernel
def head(x: i64[n], count: int, out: Out[i64[n]]):
    for i in grid(count):
        out[i] = x[i] + count

@kernel
def pick(x: i64[n], at: int, out: Out[i64[1]]):
    for _ in grid(1):
        out[0] = x[at]

@kernel
def counted(x: u32[n], total: Out[u32[1]]):
    seen = scratch(u32, 1)
    for i in grid(n):
        atomic_add(seen[0], x[i])
    for _ in grid(1):
        total[0] = seen[0]

def scaled(x: f32, by: Const[float]) -> f32:
    return x * by

def same(x: T, y: u8) -> T:
    return x

def both(a: u8, b: i64) -> tuple[i64, u8]:
    return a + b, a + 1

def positive(a: i64) -> i64:
    assert a >= 0
    return a + 1
"""


def counted(device, name, action):
    before = device.stats()[name]
    action()
    device.wait()
    return device.stats()[name] - before


@pytest.mark.parametrize("size", [1, 32, 100])
def test_launches_are_submitted_in_batches(adapter, size, monkeypatch):
    axpy, x, y = build(KERNELS).axpy, lw.to_device(np.ones(4, "u4")), lw.zeros(4, "u32")
    adapter.wait()
    assert adapter.batch_size == 32
    monkeypatch.setattr(adapter, "batch_size", size)
    submissions = counted(adapter, "submissions", lambda: [axpy(k, x, y) for k in range(800)])
    parts = 2 if size > 64 and adapter.target.splits_grids else 1
    assert submissions == 800 // size * parts + 1  # the wait makes the last
    assert y.numpy().tolist() == [799 * 400] * 4


@pytest.mark.parametrize(
    "setting", [("batch_size", 0), ("batch_size", 2.0), ("timeout", -1), ("timeout", "1")]
)
def test_a_bad_setting_is_refused(reference, setting):
    with pytest.raises(lw.ArgumentError, match=setting[0]):
        setattr(reference, *setting)


def test_scalars_go_by_immediates_while_they_fit(adapter):
    assert "var<immediate>" in build(KERNELS).axpy.wgsl(adapter)
    assert "var<uniform>" in build(KERNELS).axpy.wgsl()
    names = [f"k{n}" for n in range(40)]
    many = build(
        f"def f(a: u64, {': u64, '.join(names)}: u64) -> u64:\n  return a + {' + '.join(names)}"
    ).f
    x = lw.to_device(np.zeros(2, "u8"))
    results = [many(x, *[k] * 40) for k in range(300)]
    assert [result.numpy()[1] for result in results] == list(range(0, 12000, 40))


def test_a_repeated_call_is_not_solved_again(runtime, monkeypatch):
    axpy, x, y = lw.compile(KERNELS).axpy, lw.to_device(np.ones(3, "f4")), lw.zeros(3)
    axpy(0.5, x, y)
    monkeypatch.setattr(axpy, "_call", None)
    for a in (1.5, -4.0, 2.0**-3):
        axpy(a, x, y)
    assert y.numpy().tolist() == [-1.875] * 3


def test_a_repeated_call_notices_what_changed(runtime):
    m = lw.compile(KERNELS)
    x, y = lw.to_device(np.arange(4, dtype="u1")), lw.zeros(4, "u1")
    for _ in range(2):
        m.axpy(1, x, y)
    with pytest.raises(lw.ArgumentError, match="256"):
        m.axpy(256, x, y)
    m.axpy(2, y, y)
    assert y.numpy().tolist() == [0, 6, 12, 18]
    with pytest.raises(lw.ArgumentError, match="shape"):
        m.axpy(1, x, lw.zeros(5, "u1"))
    wide = lw.to_device(np.arange(3))
    for count in (3, 1, 3, 0, 1):
        assert m.head(wide, count).numpy().tolist() == [
            i + count if i < count else 0 for i in range(3)
        ]
    ones = lw.to_device(np.ones(1, "f4"))
    signs = [np.signbit(m.scaled(ones, by).numpy()[0]) for by in (0.0, -0.0, 2.0, -2.0, 0.0)]
    assert signs == [False, True, False, True, False]
    assert [m.same(k, x).dtype for k in (2**40, 1, 2**40)] == ["i8", "i4", "i8"]
    totals = [m.counted(lw.to_device(np.full(5, k, "u4"))) for k in range(4)]
    assert [total.numpy()[0] for total in totals] == [0, 5, 10, 15]
    for b in (1, 2):
        assert [part.numpy()[3] for part in m.both(x, b)] == [3 + b, 4]
    m.pick(wide, 0), m.pick(wide, 7), m.pick(wide, 1)
    with pytest.raises(lw.BoundsError, match=r"index 7 .* \(3,\)"):
        runtime.wait()


def test_a_repeated_call_minds_the_current_device(adapter):
    f, x = build(TRIPLE).f, lw.zeros(3, "u64")
    f(x, 1)
    with lw.device("reference"), pytest.raises(lw.ArgumentError, match="runs on reference"):
        f(x, 1)


def test_zeros_and_empty(runtime):
    lw.to_device(np.full((7, 9), 255, "u1"))  # its buffer is the next to be recycled
    assert not lw.zeros((7, 9), np.uint8).numpy().any()
    assert (lw.empty([2, 0], "bf16").shape, lw.empty(()).dtype) == ((2, 0), np.float32)
    for shape, dtype in [
        (-1, "u1"),
        (2.5, "u8"),
        ((2**40, 2**40), "u8"),
        (3, "U4"),
        (3, None),
    ]:
        with pytest.raises(lw.ArgumentError):
            lw.zeros(shape, dtype)
    with pytest.raises(lw.DeviceError, match="bytes"):
        lw.empty(2**55, "u1")


def test_the_pool_recycles_and_is_bounded(adapter, monkeypatch):
    pool = adapter.session().pool
    monkeypatch.setattr(pool, "limit", 1 << 20)
    first = lw.empty(1000)._memory.region
    assert lw.empty(1001)._memory.region is first
    arrays = [lw.empty(size << 14, "u1") for size in range(1, 30)]
    del arrays
    gc.collect()
    adapter.wait()
    assert 0 < pool.idle_bytes <= 1 << 20


def test_the_pool_is_trimmed_without_a_wait(adapter, monkeypatch):
    pool = adapter.session().pool
    lw.empty(4), lw.empty(1 << 20)
    monkeypatch.setattr(pool, "limit", 1 << 20)
    kept = lw.empty(4)._memory.region
    assert all(lw.empty(4)._memory.region is kept for _ in range(300))
    assert pool.idle_bytes <= 1 << 20


def test_a_repeated_launch_keeps_its_pipeline_in_use(adapter, monkeypatch):
    axpy, x, y = build(KERNELS).axpy, lw.to_device(np.ones(3, "f4")), lw.zeros(3)
    monkeypatch.setattr(adapter.session().pipelines, "capacity", 2)
    for _ in range(3):
        axpy(1.0, x, y)

    def among_new_kernels():
        for k in (611, 612, 613):
            lw.compile(f"def f(a: u32) -> u32:\n  return a + {k}").f([0])
            axpy(1.0, x, y)

    assert counted(adapter, "pipeline_misses", among_new_kernels) == 3
    assert y.numpy().tolist() == [6] * 3


@pytest.mark.parametrize("copiers", [1, 3])
def test_a_transfer_of_many_pieces(runtime, monkeypatch, copiers):
    monkeypatch.setattr(transfers, "_COPIERS", copiers)
    data = np.random.default_rng(0).integers(0, 256, 4 * transfers.PIECE_BYTES + 3, "u1")
    array = lw.to_device(data)
    assert np.array_equal(array.numpy(), data)
    assert np.array_equal(array.read(5, -2), data[5:-2])


@pytest.mark.parametrize(("dtype", "row"), [("u1", ()), ("i2", (3,)), ("u8", ())])
def test_ranges_are_read_and_written_in_place(runtime, dtype, row):
    expected = np.zeros((11, *row), dtype)
    array = lw.to_device(expected)
    for start in range(-11, 11, 2):
        for length in range(11 - start % 11 + 1):
            data = np.full((length, *row), start + length + 20, dtype)
            array.write(data, start)
            expected[start:][:length] = data
            assert np.array_equal(array.read(start // 2, length), expected[start // 2 : length])
    assert np.array_equal(array.numpy(), expected)
    for data, start in [
        (expected, 1),
        (expected[:1], -12),
        (expected[None], 0),
        (expected, 0.5),
        (1, 0),
    ]:
        with pytest.raises(lw.ArgumentError):
            array.write(data, start)


def test_a_write_comes_after_the_calls_before_it(runtime):
    x = lw.to_device(np.ones(2, "u8"))
    tripled = build(TRIPLE).f(x, 0)
    x.write([5], 1)
    assert (tripled.numpy().tolist(), x.numpy().tolist()) == ([3, 3], [1, 5])


def run_async(coroutine):
    """In a thread, since the browser's driver runs a loop in this one."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()


def test_awaiting_results(runtime):
    m = build(KERNELS)

    async def main():
        size = 2 * transfers.PIECE_BYTES
        large, small = lw.zeros(size, "u32", runtime), lw.to_device(np.arange(3), runtime)

        async def overwrite():
            large.write(np.ones(size, "u4"))

        whole, first, _ = await asyncio.gather(
            large.numpy_async(), small.numpy_async(), overwrite()
        )
        assert not whole.any() and first.tolist() == [0, 1, 2]
        with pytest.raises(lw.BoundsError):
            await m.pick(small, 3).numpy_async()
        assert await m.pick(small, 2).numpy_async() == 2

    run_async(main())


@pytest.fixture
def small_bindings(runtime, monkeypatch):
    monkeypatch.setattr(runtime, "target", replace(runtime.target, max_binding_bytes=4096))


@pytest.mark.parametrize("place", [np.asarray, lw.to_device])
def test_element_wise_calls_run_in_chunks(small_bindings, place):
    m, f = lw.compile(KERNELS), lw.compile(TRIPLE).f
    a, b = (np.arange(3001) % 256).astype("u1"), np.arange(3001) * 2**33
    total, following = map(np.asarray, m.both(place(a), place(b)))
    assert np.array_equal(total, a + b) and np.array_equal(following, a + 1)
    rows, columns = np.arange(700, dtype="u8")[:, None], np.arange(3, dtype="u2")
    for left in (rows, rows[:300]):
        assert np.array_equal(f(place(left), place(columns)), left * 3 + columns)
    x = place(b.view("u8").copy())
    assert f(x, x, out=x) is x
    assert np.array_equal(x, b * 4)
    b[1500], out = -1, place(np.zeros_like(b))
    with pytest.raises(lw.KernelError, match="a >= 0"):
        m.positive(place(b), out=out)
        lw.device().wait()
    assert np.asarray(out)[-1] == b[-1] + 1
    with pytest.raises(lw.CapabilityError, match="binds at most 4,096"):
        m.head(place(b), 1)


def test_chunks_read_inputs_as_they_were(small_bindings):
    x = np.arange(4000, dtype="u8")
    lw.compile(TRIPLE).f(x[:-1], 0, out=x[1:])
    assert np.array_equal(x[1:], np.arange(3999) * 3)
    lw.compile(TRIPLE).f(np.arange(2000, dtype="u8")[::-1], 1, out=x[::2])
    assert np.array_equal(x[::2], np.arange(2000)[::-1] * 3 + 1)


def test_an_array_over_the_real_limit_runs_in_chunks(adapter):
    n = adapter.target.max_binding_bytes // 8 + 1000
    if n * 8 > adapter.adapter.limits["max-buffer-size"]:
        with pytest.raises(lw.DeviceError, match="cannot hold"):
            lw.zeros(n, "u64")
        return
    result = build(TRIPLE).f(lw.zeros(n, "u64"), 7)
    assert result.read(-2000).tolist() == [7] * 2000


DEFERRED = """
@kernel
def fill(rows: int, wide: u64, out: InOut[u64[n]]):
    for y, x in grid(rows - 1, 3):
        out[y * 3 + x] = wide + rows

@kernel(workgroup=4)
def groups_of(count: u32, total: Out[u32[1]]):
    for _ in groups(count):
        atomic_add(total[0], 1)

@kernel
def sized(count: int, out: Out[i32[count]]):
    for i in grid(count):
        out[i] = i
"""


@pytest.mark.parametrize("rows", [-5, 0, 1, 2, 200])
def test_an_extent_can_come_from_a_device_array(runtime, rows):
    fill, out = build(DEFERRED).fill, lw.zeros(600, "u64")
    scalars = lw.to_device(np.int32([rows])), lw.to_device(np.uint64(2**40))
    if runtime.batch_size > 1 and runtime.backend != "reference":
        runtime.wait()
        assert counted(runtime, "submissions", lambda: fill(*scalars, out)) == 1
    fill(*scalars, out)
    filled = max(rows - 1, 0) * 3
    assert out.numpy().tolist() == [2**40 + rows] * filled + [0] * (600 - filled)


def test_a_deferred_count_is_folded_and_checked(adapter):
    m = build(DEFERRED)
    assert m.groups_of(lw.to_device(np.uint32([70_001]))).numpy()[0] == 280_004
    assert m.sized(lw.to_device(np.int32([3]))).numpy().tolist() == [0, 1, 2]
    with pytest.raises(lw.KernelError, match="`count` makes a loop's extent overflow"):
        m.groups_of(lw.to_device(np.uint32([2**32 - 1]))).numpy()
    out = lw.zeros(3, "u64")
    m.fill(lw.to_device(np.int32([2**30])), 1, out)
    with pytest.raises(lw.KernelError, match="`rows` makes"):
        out.numpy()
    assert not out.numpy().any()


def test_profiling_names_each_call(runtime):
    m, f = build(KERNELS), build(TRIPLE).f
    x, words = lw.zeros(3, "u64"), lw.to_device(np.ones(9, "u4"))
    calls = 300 if runtime.backend == "vulkan" and runtime.batch_size > 1 else 3
    with runtime.profile() as outer:
        for _ in range(calls):
            f(x, 1)
        with runtime.profile() as inner:
            total = m.counted(words)
    f(x, 1)
    assert [timing.name for timing in outer] == ["f"] * calls + ["counted"]
    assert inner == outer[-1:] and inner[0].seconds > 0 and total.numpy()[0] == 9


def test_adopting_a_device_and_its_buffers(own_gpu):
    f, data = build(TRIPLE).f, np.arange(8, dtype="u8")
    buffer = own_gpu.create_buffer_with_data(data=data, usage="STORAGE|COPY_SRC|COPY_DST")
    array = lw.from_wgpu(buffer, 8, "u64", own_gpu)
    assert array.device is lw.device(own_gpu)
    f(array, 1, out=lw.from_wgpu(buffer, 8, "u64", own_gpu))
    assert np.array_equal(np.frombuffer(own_gpu.queue.read_buffer(buffer), "u8"), data * 3 + 1)
    for arguments in [
        (buffer, 9, "u64", own_gpu),
        (buffer, 8, "u64", 0),
        (data, 8, "u64", own_gpu),
    ]:
        with pytest.raises(lw.ArgumentError):
            lw.from_wgpu(*arguments)
    f(array, 1)
    buffer.destroy()
    for use in (array.numpy, lambda: f(array, 1), lambda: array.write([1])):
        with pytest.raises(lw.DeviceError, match="destroyed"):
            use()
    assert f(lw.to_device(data, own_gpu), 0).numpy()[2] == 6


def test_a_run_of_large_calls_shares_submissions(adapter, monkeypatch):
    """On a made-up clock, a call takes the host 60 µs, a submission 100, and the device 107."""
    queue, calls = adapter.session().queue, 0
    f, x = build(TRIPLE).f, lw.to_device(np.arange(1024, dtype="u8"))
    f(x, 1).numpy()
    start = adapter.stats().submissions

    def submissions():
        return adapter.stats().submissions - start

    monkeypatch.setattr(queue, "_eager_bytes", x.nbytes)
    monkeypatch.setattr(queue, "_busy_until", 0.0)
    monkeypatch.setattr(queues, "_FASTEST_MEMORY", 2 * x.nbytes / 107e-6)
    monkeypatch.setattr(queues, "monotonic", lambda: 1 + 60e-6 * calls + 100e-6 * submissions())
    for calls in range(1, 101):
        result = f(x, calls)
        assert submissions() >= 1
    assert submissions() <= 12
    assert result.numpy()[2] == 106
