"""Choosing devices, and what they cache."""

import gc
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import lanewise as lw
from lanewise.base.lru import FIFO, LRU
from lanewise.ir.target import DOUBTS_BARRIERS
from lanewise.runtime.bindings.webgpu import RefusedError
from lanewise.runtime.device import Verdict
from lanewise.runtime.gpu import vetting
from lanewise.runtime.gpu.gpu_device import GpuDevice
from lanewise.runtime.probe import verdicts
from support.devices import ADAPTERS, IN_CI, label, missing
from support.processes import TRIPLE, python
from support.programs import build


@pytest.fixture
def best():
    return ADAPTERS[0] if ADAPTERS else missing("this machine has no wgpu adapter")


def test_ci_has_all_three_software_adapters():
    wanted = {"llvmpipe-vulkan", "llvmpipe-opengl", "swiftshader-vulkan"}
    if not IN_CI and not wanted <= set(map(label, ADAPTERS)):
        pytest.skip("Mesa and Chromium are not both installed")
    assert wanted <= set(map(label, ADAPTERS))


def test_choosing_a_device(adapter):
    assert lw.device() is adapter
    assert lw.device(lw.devices().index(adapter)) is adapter
    assert lw.device(str(adapter).upper()) is adapter
    assert lw.device(adapter.backend).backend == adapter.backend
    with lw.device("reference") as inner:
        assert lw.device() is inner is lw.devices()[-1]
    assert lw.device() is adapter
    with pytest.raises(lw.DeviceError, match=r"(?s)no device matches 99.*reference"):
        lw.device(99)


def test_the_environment_sets_the_default_and_nothing_heavy_is_imported():
    code = "print(f(1, 1), lw.device(), 'wgpu' in sys.modules)"
    assert python(code, LANEWISE_DEVICE="reference").stdout == "4 reference False\n"
    assert (
        "no device matches LANEWISE_DEVICE='abacus'"
        in python(code, LANEWISE_DEVICE="abacus").stderr
    )


def test_with_no_adapter_it_warns_once_and_runs_on_the_reference():
    code = "from lanewise.runtime.bindings import native\nnative.adapters = lambda opengl: []\n"
    code += "print(f(1, 1), f(2, 2), lw.device())"
    result = python(code, LANEWISE_DEVICE=None, PYTHONWARNINGS="always")
    assert result.stdout == "4 8 reference\n"
    assert result.stderr.count("mesa-vulkan-drivers") == 1


def test_the_public_interface_stands_in_when_the_private_one_cannot_load(best):
    code = "from lanewise.runtime.bindings import native\nnative._KNOWN_MAJOR_VERSION = -1\n"
    code += "print(f(list(range(3)), 2**63), lw.device().adapter.library)"
    expected = f"{np.arange(3, dtype='u8') * 3 + 2**63} wgpu-py "
    assert python(code, LANEWISE_DEVICE=None).stdout.startswith(expected)


@pytest.mark.parametrize(
    ("helper", "sound", "broken", "named"),
    [
        ("u64_add", " + u32(bottom < low(a))", "", "u64 +"),
        ("u64_divmod", " + u32(short)", "", "u64 //"),
        # Not a missing guard, which a driver whose own shift by 32 gives 0 would get right.
        ("u32_shl", "else 0", "else 1", "32-bit shifts"),
    ],
)
def test_an_adapter_that_gets_a_word_wrong_is_never_used(
    helper, sound, broken, named, best, tmp_path
):
    code = f"""
from lanewise.lowering import prelude_loader
source = prelude_loader.definitions()[{helper!r}]
assert {sound!r} in source.text
source.text = source.text.replace({sound!r}, {broken!r}, 1)
print(lw.devices(), lw.device())
try:
    lw.device({best.backend!r})
except lw.DeviceError as problem:
    print(repr(str(problem)))
from lanewise.cli.commands import commands
commands(["devices", "--json"])
"""
    settings = {"LANEWISE_CACHE_DIR": str(tmp_path)}
    if "swiftshader" in os.environ.get("VK_ADD_DRIVER_FILES", "") and "swift" not in label(best):
        settings["VK_ADD_DRIVER_FILES"] = None  # one adapter fewer to probe
    result = python(code, LANEWISE_DEVICE=None, **settings)
    usable, refusal, listing = result.stdout.split("\n", 2)
    assert usable == "[<lanewise.Device reference>] reference"
    # Another adapter may be listed first, and fail for a reason of its own.
    found = next(
        d for d in json.loads(listing) if (d["name"], d["backend"]) == (best.name, best.backend)
    )
    for text in (refusal, result.stderr, found["probe"]["problem"]):
        assert f"{named} of " in text


def test_a_verdict_is_remembered_by_driver(adapter, monkeypatch):
    monkeypatch.setattr(verdicts, "probe", lambda device: Verdict("it was probed again"))
    assert vetting.vet(GpuDevice(adapter.adapter)) == adapter.verdict
    assert adapter.verdict.words_checked > 100_000
    updated = GpuDevice(replace(adapter.adapter, driver="a newer driver"))
    assert vetting.vet(updated).problem == "it was probed again"


def test_several_devices_work_at_once():
    f = build(TRIPLE).f
    arrays = [lw.to_device(np.full(3, k, "u8"), found) for k, found in enumerate(lw.devices())]
    results = [f(f(array, 1), 1) for array in arrays]
    assert [result.device for result in results] == lw.devices()
    assert [result.numpy()[2] for result in results] == [9 * k + 4 for k in range(len(arrays))]


def test_pipelines_are_cached_by_content(adapter):
    source = f"def f(a: u64, k: u64) -> u64:\n  return a * 77 + k  # {adapter}"
    before = adapter.stats()
    lw.compile(source).f([1], 5)
    assert adapter.stats().pipeline_misses == before.pipeline_misses + 1
    assert lw.compile(source + " again").f(np.arange(999, dtype="u8"), 2**63)[1] == 2**63 + 77
    after = adapter.stats()
    assert after["pipeline_misses"] == before["pipeline_misses"] + 1
    assert after.pipeline_hits == before.pipeline_hits + 1
    assert after.dispatches == before.dispatches + 2


def test_an_evicted_pipeline_is_rebuilt(adapter, monkeypatch):
    functions = [lw.compile(f"def f(a: u32) -> u32:\n  return a + {k}").f for k in (501, 502, 503)]
    functions[0]([0])
    monkeypatch.setattr(adapter.session().pipelines, "capacity", 2)
    for f in functions:
        f([0])
    before = adapter.stats()
    assert functions[0]([1]) == 502
    after = adapter.stats()
    assert after.pipeline_misses - before.pipeline_misses == 1
    assert after.pipeline_evictions - before.pipeline_evictions == 1


def test_the_lru_forgets_the_least_recently_used():
    cache = LRU(2)
    for key in "abacab":
        cache.get(key, object)
    assert (cache.hits, cache.misses, cache.evictions, len(cache)) == (2, 4, 2, 2)


def test_the_fifo_forgets_the_oldest():
    cache = FIFO(2)
    for key in "abac":
        cache.put(key, 0)
    assert list(cache) == ["b", "c"]


def test_many_launches_before_a_wait(adapter):
    source = "@kernel\ndef bump(x: InOut[u32[n]], at: int):\n  for _ in grid(1):\n    x[at] += 1"
    x, bump = lw.to_device(np.zeros(7, "u4")), build(source).bump
    for k in range(4900):
        bump(x, 99 if k == 14 else k % 7)
    with pytest.raises(lw.BoundsError, match="index 99"):
        adapter.wait()
    assert x.numpy().tolist() == [699] + [700] * 6


def test_a_recycled_buffer_does_not_disturb_queued_work(adapter):
    f = build(TRIPLE).f
    results = [f(lw.to_device(np.full(5, k, "u8")), 0) for k in range(10)]
    assert [int(result.numpy()[0]) for result in results] == list(range(0, 30, 3))


def test_an_array_freed_by_the_cycle_collector_is_reusable(adapter):
    cycle = [lw.to_device(np.zeros(12345, "u1"))]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert lw.to_device(np.ones(12345, "u1")).numpy().all()


def test_threads_each_get_their_own_results_and_faults(adapter):
    source = "@kernel\ndef f(x: i32[n], at: int, out: Out[i32[1]]):\n  for _ in grid(1):\n    out[0] = x[at]"
    f = lw.compile(source).f

    def work(k):
        with adapter:
            try:
                return int(f([k, -k], k % 3)[0])
            except lw.BoundsError:
                return None

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(90))) == [[k, -k, None][k % 3] for k in range(90)]


def test_an_array_over_the_binding_limit_is_refused(adapter):
    f = build("@kernel\ndef f(out: Out[u64[n]]):\n  for i in grid(n):\n    out[i] = i").f
    limit = adapter.target.max_binding_bytes
    with pytest.raises(lw.CapabilityError, match=f"binds at most {limit:,}"):
        f(n=limit // 8 + 1)


def test_a_fault_that_nobody_waited_for_is_shown_at_exit():
    code = "lw.compile('def g(a: i64):\\n  assert a').g(lw.to_device([0]))"
    assert "assertion failed: a" in python(code).stderr


def test_a_system_update_is_probed_again(adapter, monkeypatch):
    monkeypatch.setattr(verdicts, "probe", lambda device: Verdict("it was probed again"))
    monkeypatch.setattr(vetting.platform, "version", lambda: "Darwin Kernel Version 25.1.0")
    assert vetting.vet(GpuDevice(adapter.adapter)).problem == "it was probed again"


def test_cut_loops_are_found_whatever_the_adapters_name(adapter):
    renamed = GpuDevice(replace(adapter.adapter, name="GeForce GTX 470"))
    assert verdicts._cuts_loops(renamed) == ("llvmpipe" in adapter.name)


def test_metal_keeps_slots_for_the_params(adapter):
    limits = {**adapter.adapter.limits, "max-storage-buffers-per-shader-stage": 31}
    for backend, most in [("metal", 28), ("vulkan", 31)]:
        simulated = GpuDevice(replace(adapter.adapter, backend=backend, limits=limits))
        assert simulated.target.max_storage_buffers == most


def test_a_loss_on_windows_names_the_watchdog(adapter, monkeypatch):
    simulated = GpuDevice(replace(adapter.adapter, kind="discrete"))
    simulated.session()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        problem = simulated.failure(RefusedError("the device is lost"))
    assert "watchdog" in str(problem)


def test_zero_timestamps_give_way_to_the_hosts_clock(adapter, monkeypatch):
    simulated = GpuDevice(adapter.adapter)
    vetting.vet(simulated)
    session = simulated.session()
    if not session.gpu.timestamp_seconds:
        pytest.skip("it has no timestamps")
    unwritten = SimpleNamespace(read=lambda buffer, offset, into: into.fill(0) or iter(()))
    monkeypatch.setattr(session.stopwatch, "_transfers", unwritten)
    triple, x = build(TRIPLE).f, lw.zeros(4, "u64", simulated)
    seconds = []
    for _ in range(2):
        with simulated, simulated.profile() as timings:
            triple(x, 1)
        seconds += [timing.seconds for timing in timings]
    assert np.isnan(seconds[0])
    assert seconds[1] > 0


def test_the_workarounds_for_faulty_compilers_keep_numpys_answers(adapter):
    simulated = GpuDevice(adapter.adapter)
    vetting.vet(simulated)
    simulated.target = replace(simulated.target, compiler_faults=tuple(verdicts._WITHOUT_FAULT))
    source = """
        def f(a: u32, b: i32, x: f32, y: f32) -> tuple[bool, f32, bf16, f32]:
            return a < b, x // y, -bf16(x), abs(-vec2(x, y)).y
    """
    a, b = np.uint32([0, 5, 9]), np.int32([-128, 6, 0])
    x, y = np.float32([0, -0.0, 7]), np.float32([-1, 1, -2])
    with simulated:
        got = build(source).f(a, b, x, y)
    for ours, numpys in zip(got, (a < b, x // y, -x, abs(y)), strict=True):
        assert ours.astype(numpys.dtype).tobytes() == numpys.tobytes()


def test_relayed_conditions_lead_to_the_same_barriers(adapter):
    simulated = GpuDevice(adapter.adapter)
    vetting.vet(simulated)
    simulated.target = replace(simulated.target, compiler_faults=(DOUBTS_BARRIERS,))
    f = build("""
        @kernel(workgroup=8)
        def f(x: i32[m, n], out: Out[i32[m, n]]):
            for g in groups(m):
                t = local_id()
                for j in range(n - 1, -1, -1):
                    if x[g, j] == 0:
                        continue
                    if x[g, j] == 1:
                        break
                    for k in range(j):
                        if x[g, k] + x[g, j] == 17:
                            return
                    total = group_sum(t + j)
                    for i in range(t, n, 8):
                        if i == j:
                            break
                        out[g, i] += total
    """).f
    x = np.random.default_rng(0).integers(0, 10, (40, 19), "i4")
    expected = np.zeros_like(x)
    for row, sums in zip(x, expected, strict=True):
        for j in np.flatnonzero(row)[::-1]:
            if row[j] == 1 or 17 - row[j] in row[:j]:
                break
            sums += [(28 + 8 * j) * (i < j or i % 8 != j % 8) for i in range(19)]
    with simulated:
        np.testing.assert_array_equal(f(x), expected)
    assert expected.any() and "relayed(" in f.wgsl(simulated)
