import numpy as np
import pytest

import lanewise as lw

SOURCE = """
@kernel(workgroup="lanes")
def bump(x: InOut[u32[n]], lanes: Const[int], waste: Const[int] = 0, step: Const[int] = 1):
    for g in groups(cdiv(n, lanes)):
        i = g * lanes + local_id()
        if i < n:
            for _ in range(waste):
                x[i] = reverse_bits(reverse_bits(x[i]))
            x[i] += step
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch, reference):
    lw.compile("")
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path))


def test_it_picks_the_quickest_that_fits_and_remembers_it(reference, monkeypatch):
    launch, clock = reference.launch, [0.0]

    def timed(program, *args):
        clock[0] += 1 + len(program.kernel.loops[0].workgroup) * abs(
            program.kernel.loops[0].workgroup[0] - 32
        )
        launch(program, *args)

    monkeypatch.setattr(reference, "launch", timed)
    monkeypatch.setattr("lanewise.runtime.device.perf_counter", lambda: clock[0])
    x = np.zeros(100, "u4")
    tuned = lw.autotune(lw.compile(SOURCE).bump, lanes=[2**20, 8, 32, 64])
    tuned(x)
    assert x.tolist() == [1] * 100 and tuned.choice(x) == {"lanes": 32}
    before = reference.stats().dispatches
    lw.autotune(lw.compile(SOURCE).bump, lanes=[2**20, 8, 32, 64])(x[:90])
    assert reference.stats().dispatches == before + 1


def test_it_runs_on_an_adapter(adapter):
    x = lw.zeros(1000, "u32", adapter)
    with adapter:
        lw.autotune(lw.compile(SOURCE).bump, lanes=[32, 64], waste=[0, 20])(x, step=2)
    assert x.numpy().tolist() == [2] * 1000


def test_candidates_must_agree_and_exist():
    bump, x = lw.compile(SOURCE).bump, np.zeros(3, "u4")
    with pytest.raises(lw.KernelError, match=r"other results with \{'step': 2\}"):
        lw.autotune(bump, step=[1, 2])(x, lanes=4)
    with pytest.raises(lw.CapabilityError):
        lw.autotune(bump, lanes=[2**20])(x)
    with pytest.raises(lw.ArgumentError, match="did you mean `lanes`"):
        lw.autotune(bump, lane=[1])
    assert not x.any()


def test_it_starts_again_if_the_clock_fails(reference, monkeypatch):
    launch, clock = reference.launch, [0.0]
    spoilt = iter([1, 1, 1, 1, np.nan])

    def timed(program, *args):
        if np.isnan(clock[0]):
            clock[0] = 0.0
        clock[0] += next(spoilt, program.kernel.loops[0].workgroup[0])
        launch(program, *args)

    monkeypatch.setattr(reference, "launch", timed)
    monkeypatch.setattr("lanewise.runtime.device.perf_counter", lambda: clock[0])
    tuned = lw.autotune(lw.compile(SOURCE).bump, lanes=[64, 32, 8])
    assert tuned.choice(np.zeros(100, "u4")) == {"lanes": 8}
