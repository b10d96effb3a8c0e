"""64-bit `atomic_min` and `atomic_max` on any device, and f64 atomics where a device has the means."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Condition

import numpy as np
import pytest

import lanewise as lw
from lanewise import ir
from lanewise.ir import handover
from lanewise.ir.callgraph import accesses
from lanewise.ir.interpreter import lockstep
from lanewise.ir.target import WEBGPU, Options
from lanewise.lowering import passes
from support.devices import ADAPTERS, IN_SPIRV, LOWERED, label
from support.exports import Exported
from support.numbers import DTYPES, assert_same
from support.programs import build
from support.spirv import lacks_cas
from support.stages import TARGET, StagedDevice

ONLY_WORDS = StagedDevice(every_stage=False, lowers_for=replace(TARGET, int64_atomics=False))


@pytest.fixture(params=[ONLY_WORDS, *ADAPTERS, *IN_SPIRV], ids=label)
def narrow_device(request, monkeypatch):
    """Each device, with any 64-bit atomics that it has put out of reach."""
    with request.param as current:
        monkeypatch.setattr(current, "target", replace(current.target, int64_atomics=False))
        yield current


def keys(name, *shape, seed=0):
    """Their high words often tie, and a low word says nothing of the order."""
    rng = np.random.default_rng(seed)
    high = rng.choice(np.uint64([0, 1, 2**31 - 1, 2**31, 2**32 - 2, 2**32 - 1]), shape)
    return (high << 32 | rng.integers(0, 2**32, shape, "u8")).view(DTYPES[name])


BOUNDS = """
def widen(bounds: InOut[{type}[m, 2]], k: i32, x: {type}):
    atomic_min(bounds[k, 0], x)
    atomic_max(bounds[k, 1], x)

@kernel
def f(at: i32[n], x: {type}[n, 3], bounds: InOut[{type}[m, 2]], top: InOut[{type}[m]],
      visits: InOut[u32[n]], count: Out[u32[1]]):
    for i in grid(n):
        visits[i] += 1
        for j in range(visits[i]):
            widen(bounds, at[i], x[i, j])
        atomic_max(top[at[i]], x[i, 0])
        atomic_max(top[0], x[i, 1])
        atomic_add(count[0], 1)
"""


def check_bounds_kernel(f, name, n=6000):
    for m, is_rising in ((1, True), (5, False), (3000, False)):
        at, x = np.random.default_rng(m).integers(0, m, n, "i4"), keys(name, n, 3)
        x = np.sort(x, axis=0) if is_rising else x  # so that every update is due
        bounds, top, visits = keys(name, m, 2, seed=1), keys(name, m, seed=2), np.full(n, 2, "u4")
        least, most, expected = bounds[:, 0].copy(), bounds[:, 1].copy(), top.copy()
        np.minimum.at(least, at, x.min(1))
        np.maximum.at(most, at, x.max(1))
        np.maximum.at(expected, at, x[:, 0])
        expected[0] = max(expected[0], x[:, 1].max())
        assert f(at, x, bounds, top, visits).tolist() == [n] and (visits == 3).all()
        assert_same(bounds, np.stack([least, most], 1))
        assert_same(top, expected)


@pytest.mark.parametrize("name", ["u64", "i64"])
@pytest.mark.spread
def test_extremes_beside_other_effects(name, narrow_device):
    check_bounds_kernel(build(BOUNDS.format(type=name)).f, name)


def test_extremes_by_whatever_means_the_device_has(device):
    check_bounds_kernel(build(BOUNDS.format(type="i64")).f, "i64", n=999)


IN_GROUPS = """
@kernel(workgroup=256)
def f(x: i64[n, 256], least: InOut[i64[1]], out: Out[i64[n, 3]]):
    cells = shared(i64, 3)
    for g in groups(n):
        t = local_id()
        if t == 0:
            cells[0] = x[0, 0]
        barrier()
        atomic_min(cells[0], x[g, t])
        atomic_max(cells[1], x[g, t])
        atomic_add(cells[2], x[g, t])
        atomic_min(least[0], x[g, t])
        barrier()
        if t < 3:
            out[g, t] = cells[t]
"""


def check_in_groups(f):
    x, least = np.sort(keys("i64", 40 * 256))[::-1].reshape(40, 256).copy(), np.int64([5])
    x[::2] = keys("i64", 20, 256)
    columns = np.minimum(x.min(1), x[0, 0]), np.maximum(x.max(1), 0), x.sum(1)
    assert_same(f(x, least), np.stack(columns, 1))
    assert least[0] == x.min()


def test_shared_extremes_are_exact_after_a_barrier(narrow_device):
    check_in_groups(build(IN_GROUPS, optimize=False).f)


def test_in_the_browser(browser, tmp_path):
    check_in_groups(Exported(browser, build(IN_GROUPS), tmp_path / "a").f)
    check_bounds_kernel(
        Exported(browser, build(BOUNDS.format(type="u64")).f, tmp_path / "b").f, "u64"
    )


class Scheduler:
    """Runs one lane at a time, in bursts of random length. One lane stalls until the rest end."""

    def __init__(self, lanes, seed):
        self.rng, self.turn = random.Random(seed), Condition()
        self.left, self.running = list(range(lanes)), 0
        self.steps, self.stalls_at, self.stalled = 0, self.rng.randrange(40), None

    def wait(self, lane):
        with self.turn:
            assert self.turn.wait_for(lambda: self.running == lane, timeout=60)

    def switch(self, lane, ends=False):
        with self.turn:
            self.steps += 1
            self.stalled = lane if self.steps == self.stalls_at else self.stalled
            self.left = [k for k in self.left if k != lane or not ends]
            if self.left and (ends or lane == self.stalled or self.rng.random() < 0.4):
                ready = [k for k in self.left if k != self.stalled]
                self.running = self.rng.choice(ready or self.left)
                self.turn.notify_all()


@pytest.mark.parametrize("op", ["min", "max"])
def test_any_schedule_is_exact_and_no_lane_waits_for_a_stalled_one(op):
    source = f"""
        @kernel(workgroup=1)
        def f(x: u64[5], best: InOut[u64[1]]):
            for g in groups(5):
                atomic_{op}(best[0], x[g])
    """
    (kernel,) = ir.parse(build(source).f.ir("frontend")).kernels
    kernel = passes.lower(kernel, WEBGPU, Options())
    (loop,) = kernel.loops
    (slot,) = {buffer.slot for buffer in accesses(loop.body) if handover.is_slot(buffer.slot)}
    spare = np.zeros(handover.bytes_for(slot, [40, 8]), "u1")

    def run_lane(launch, scheduler, lane):
        class Interleaved(lockstep.Batch):
            def _access(self, *args):
                scheduler.switch(lane)
                scheduler.wait(lane)
                assert scheduler.steps < 2000, "a lane is waiting for the stalled one"
                return super()._access(*args)

        batch, groups = Interleaved(launch, loop, np.array([lane])), np.array([lane])
        scheduler.wait(lane)
        try:
            inputs = [batch.entry_input(p.attr, groups, (5, 1)) for p in loop.body.params]
            batch.start(loop.body, inputs)
        finally:
            scheduler.switch(lane, ends=True)

    with ThreadPoolExecutor(5) as threads:
        for seed in range(150):
            rng, scheduler = np.random.default_rng(seed), Scheduler(5, seed)
            values = rng.integers(0, 3, 6, "u8") << 32 | rng.integers(0, 2**32, 6, "u8")
            expected = getattr(values, op)()
            storage = {"x": values[:5].view("u1"), "best": values[5:].view("u1"), slot: spare}
            launch = lockstep.Run(kernel, {}, storage)
            list(threads.map(run_lane, [launch] * 5, [scheduler] * 5, range(5)))
            assert values[5] == expected, seed


def in_loop(name, *lines):
    head = f"@kernel\ndef f(x: {name}[n], out: InOut[{name}[m]]):\n  for i in grid(n):\n"
    return head + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (in_loop("u64", "atomic_min(out[i], x[i])", "atomic_max(out[0], x[i])"), "may meet"),
        (in_loop("u64", "atomic_min(out[2 * i], 1)", "atomic_add(out[2], 1)"), "may meet"),
        (in_loop("i64", "out[1] = atomic_max(out[0], x[i])"), "using the result of"),
        (in_loop("i64", "atomic_max(out[0], atomic_load(out[0]))"), "64-bit `atomic_load`"),
        (in_loop("f64", "atomic_add(out[0], x[i])"), "on f64 needs 64-bit atomics"),
    ],
)
def test_what_cannot_be_exact_is_refused(source, message):
    with pytest.raises(lw.CapabilityError, match=message):
        build(source).f.wgsl()


@pytest.mark.spread
def test_interleaved_elements_are_told_apart(narrow_device):
    lines = "atomic_min(out[i % 2 * 2], x[i])", "atomic_max(out[2 * (i % 2) + 1], x[i])"
    x, out = keys("u64", 500, 2), np.full(4, 2**63, "u8")
    build(in_loop("u64", *lines)).f(x.ravel(), out)
    assert_same(out, np.stack([x.min(0), x.max(0)], 1).ravel())


@pytest.mark.spread
def test_an_unchecked_bad_index_harms_no_later_call(narrow_device):
    stray = in_loop("u64", "atomic_max(out[-1 - i], x[i])")
    build(stray, bounds="unchecked").f(np.arange(9999, dtype="u8"), np.zeros(2, "u8"))
    check_in_groups(build(IN_GROUPS, optimize=False).f)


@pytest.fixture
def wide_device(arithmetic_device):
    if not arithmetic_device.target.int64_atomics:
        with pytest.raises(lw.CapabilityError, match="on f64 needs 64-bit atomics"):
            build(in_loop("f64", "atomic_add(out[0], x[i])")).f([1.0], np.zeros(1))
        pytest.skip("it has no 64-bit atomics, and says so")
    return arithmetic_device


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("add", {}),
        ("add", {"optimize": False, "int64": "native"}),
        ("sub", {"float64": "emulate"}),
        ("min", {}),
        ("max", {"optimize": False}),
    ],
    ids=str,
)
def test_f64_updates(op, options, wide_device):
    lines = f"atomic_{op}(out[i * i % m], x[i])", f"atomic_{op}(out[0], x[i])"
    f, rng = build(in_loop("f64", *lines), **options).f, np.random.default_rng(0)
    ufunc = {"add": np.add, "sub": np.subtract, "min": np.minimum, "max": np.maximum}[op]
    for m in (3, 2500):
        # Every order gives the same sum, which f32 could not hold.
        x, out = (rng.integers(-(2**38), 2**38, size) / 1024 for size in (3000, m))
        x[1] = np.nan if m == 3 else np.inf
        expected = out.copy()
        with np.errstate(invalid="ignore"):
            ufunc.at(expected, np.arange(3000) ** 2 % m, x)
            ufunc.at(expected, np.zeros(3000, int), x)
        f(x, out)
        assert_same(out, expected)
        x[1], out[:], expected[:] = 0, 1, 1
        ufunc.at(expected, np.r_[np.arange(3000) ** 2 % m, np.zeros(3000, int)], np.r_[x, x])
        f(x, out)
        assert_same(out, expected)


def test_a_crowd_at_one_f64_makes_few_trips(monkeypatch):
    exchanges, update = [], lockstep.update_atomically

    def counted(op, cells, where, operands):
        exchanges.append(len(where))
        return update(op, cells, where, operands)

    monkeypatch.setattr(lockstep, "update_atomically", counted)
    f, out = build(in_loop("f64", "atomic_add(out[0], x[i])"), optimize=False).f, np.zeros(1)
    with LOWERED:
        f(np.ones(4096), out)
    assert out[0] == 4096 and 4096 < sum(exchanges) < 12 * 4096


def test_f64_results_and_shared_memory(wide_device):
    source = """
        @kernel(workgroup=64)
        def f(total: Out[f64[1]], tickets: Out[f64[3, 64]], sums: Out[f64[3]]):
            own = shared(f64, 1)
            for g in groups(3):
                tickets[g, local_id()] = atomic_add(total[0], 2.0**40 + 1)
                atomic_add(own[0], f64(local_id()) + 2.0**-30)
                sums[g] = uniform(own[0])
    """
    if lacks_cas(wide_device):
        with pytest.raises(lw.CapabilityError, match="compare-exchange"):
            build(source).f()
        return
    total, tickets, sums = build(source).f()
    assert [*sorted(tickets.ravel()), *total] == [k * (2**40 + 1) for k in range(193)]
    assert sums.tolist() == [2016 + 2**-24] * 3
