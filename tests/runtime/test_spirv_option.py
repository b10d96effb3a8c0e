"""`emit="spirv"`: what wgpu is given, and what it cannot take."""

import pickle
import re

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops
from support.devices import ADAPTERS, label
from support.programs import build, function
from support.spirv import SCALE, SCALED, X, carried_text


@pytest.fixture(params=[*ADAPTERS, "adopted"], ids=lambda d: d if d == "adopted" else label(d))
def runtime(request):
    """Each adapter through wgpu-native's interface, and one through wgpu-py's."""
    is_adopted = request.param == "adopted"
    with lw.device(request.getfixturevalue("own_gpu") if is_adopted else request.param) as found:
        yield found


@pytest.fixture
def given(runtime, monkeypatch):
    """The code of each module that the device is given from now on."""
    runtime.reset()
    gpu, codes = runtime.session().gpu, []
    module = gpu.module
    monkeypatch.setattr(
        gpu, "module", lambda code, *rest: codes.append(code) or module(code, *rest)
    )
    return codes


def test_the_device_is_given_the_bytes_once(given, runtime):
    for emit in ("spirv", "spirv", "wgsl"):
        scale = lw.compile(SCALE, emit=emit).scale
        np.testing.assert_array_equal(scale(X, 3, 5 << 32), SCALED)
    assert given == [scale.spirv(runtime), scale.wgsl(runtime)]


def test_derived_kernels_follow_the_option(given):
    source = """
        def twice(a: i32) -> i32:
            return 2 * a

        @kernel
        def fill(count: int, out: InOut[i32[n]]):
            for i in grid(count):
                out[i] = 1
    """
    m, x, count = (
        build(source, emit="spirv"),
        lw.to_device(np.int32([3, 4, 5])),
        lw.to_device(np.int32([2])),
    )
    fused = lw.fuse(lambda x: ops.negative(m.twice(x)))
    assert fused(x).numpy().tolist() == [-6, -8, -10] and len(fused.graph(x).fused) == 1
    assert m.twice(np.int32([[1], [2]])).tolist() == [[2], [4]]
    m.fill(count.reshape(()), x)
    assert x.numpy().tolist() == [1, 1, 5]
    assert len(given) == 4 and {type(code) for code in given} == {bytes}


def test_what_is_read_stays_wgsl(tmp_path):
    plain, chosen = build(SCALE), build(SCALE, emit="spirv")
    assert chosen.scale.wgsl() == plain.scale.wgsl()
    assert chosen.scale.spirv() == plain.scale.spirv()
    assert "@compute" in chosen.scale.explain()
    lw.export(chosen.scale, tmp_path)
    assert (tmp_path / "scale.wgsl").read_text("utf-8") == plain.scale.wgsl()


def test_a_pickle_keeps_the_option(given):
    restored = pickle.loads(pickle.dumps(build(SCALE, emit="spirv"))).scale
    np.testing.assert_array_equal(restored(X, 3, 5 << 32), SCALED)
    assert list(map(type, given)) == [bytes]


def test_another_language_is_refused():
    with pytest.raises(lw.ArgumentError, match="emit must be 'wgsl' or 'spirv', not 'glsl'"):
        lw.compile("", emit="glsl")


def test_compare_exchange_runs_or_is_refused_at_its_line(adapter, listing):
    source = """
        @kernel
        def f(cell: InOut[u32[1]], old: Out[u32[1]]):
            for i in grid(1):
                old[i] = atomic_cas(cell[0], 4, 9)
    """
    f, cell = build(source, emit="spirv").f, np.uint32([4])
    assert "OpAtomicCompareExchange" in listing(f.spirv(adapter))
    if adapter.backend in ("vulkan", "metal"):
        with pytest.raises(
            lw.CapabilityError, match=r'(?s)compare-exchange.*emit="wgsl"'
        ) as caught:
            f(cell)
        assert caught.value.line == 4
    else:
        assert (f(cell)[0], cell[0]) == (4, 9)


def test_long_and_foreign_text_runs(runtime, listing):
    name = "長" * 3000
    text = f"""# "\\ {"é" * 200_000}
@kernel
def {name}(gl_größe: u32, {name}x: Out[u32[2]]):
    for i in grid(1):
        {name}x[0] = gl_größe
    for i in grid(1):
        {name}x[1] = {name}x[0] + 1
"""
    kernel = build(text, emit="spirv")[name]
    assert carried_text(kernel.spirv()) == text
    assert len({*re.findall(r'OpEntryPoint GLCompute \S+ "(.*)"', listing(kernel.spirv()))}) == 2
    assert kernel(7).tolist() == [7, 8]


def test_fusion_does_not_take_a_compare_exchange_into_spirv(runtime):
    source = """
        @kernel
        def claim(x: i32[n], cell: InOut[i32[1]], old: Out[i32[n]]):
            for i in grid(n):
                old[i] = atomic_cas(cell[0], 0, x[i])
    """
    claim, twice = build(source).claim, function("2 * a", "i32", "i32", emit="spirv")
    fused = lw.fuse(lambda x, cell: claim(twice(x), cell))
    x, cell = lw.to_device(np.int32([4, 4, 4])), lw.zeros(1, "i32")
    assert sorted(fused(x, cell).numpy()) == [0, 8, 8] and len(fused.graph(x, cell).fused) == 1
