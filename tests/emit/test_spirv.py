"""What a SPIR-V module holds, and `emit="spirv"`. tests/language has what such modules compute."""

import json
import pickle
import re
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops
from lanewise.base.source import Source
from lanewise.emit.spirv.binary import Binary
from lanewise.ir.target import WEBGPU
from lanewise.runtime.bindings import webgpu
from lanewise.runtime.bindings.webgpu import BindingLayout
from support import spirv
from support.devices import ADAPTERS, IN_SPIRV, label, missing
from support.processes import python
from support.programs import build, function
from support.stages import CAPABLE
from support.vulkan import BareVulkan

EXAMPLES = sorted(Path(__file__).parents[2].glob("examples/*.lw"))
SCALE = """
    FACTOR: u32 = 7919

    def bump(value: u32) -> u32:
        return value * FACTOR

    @kernel
    def scale(x: u32[n], by: u32, wide: u64, out: Out[u32[n]]):
        for i in grid(n):
            bumped = bump(x[i])
            out[i] = bumped // by + u32(wide >> 32)
"""
X = np.arange(1000, dtype="u4")
SCALED = X * 7919 // 3 + 5


@pytest.fixture
def listing():
    """Validates a module, and gives its assembly."""
    return spirv.disassembled if spirv.HAS_TOOLS else missing("spirv-tools is not installed")


@pytest.fixture(params=IN_SPIRV or [None], ids=lambda found: found and label(found))
def route(request):
    with request.param or missing("this machine has no wgpu adapter") as current:
        yield current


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


def instructions(module):
    words, at = np.frombuffer(module, "<u4"), 5
    while at < len(words):
        count, opcode = divmod(int(words[at]), 1 << 16)
        yield opcode, words[at + 1 : at + count]
        at += count


def carried_text(module):
    """The text of a module's first file. Each piece must be UTF-8 by itself."""
    pieces = []
    for opcode, operands in instructions(module):
        if opcode == 3 and pieces:
            break
        if opcode in (2, 3):
            pieces.append(operands[3 * (opcode == 3) :].tobytes().rstrip(b"\0").decode())
    return "".join(pieces)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_examples_are_valid_with_and_without_every_feature(path, listing):
    capable = replace(CAPABLE, f16=True, rounds_f16=True, max_immediate_bytes=128)
    for target, options in [(WEBGPU, {}), (capable, {"int64": "native", "bounds": "unchecked"})]:
        module = lw.load(path, **options)
        for member in map(module.__getitem__, module):
            if isinstance(member, lw.Kernel):
                assert "OpEntryPoint GLCompute" in listing(
                    member._shown({}).shader(target, "spirv").code
                )


def test_names_and_lines(listing, tmp_path):
    text = re.sub(r"(?m)^    ", "", SCALE)
    (path := tmp_path / "scaling.lw").write_text(text)
    module = lw.load(path, optimize=False).scale.spirv()
    found = listing(module)
    assert {"scale", "bump", "value", "bumped", "x", "out", "FACTOR"} <= {
        *re.findall(r'OpName \S+ "(.*)"', found)
    }
    assert {"wide", "by", "n"} <= {*re.findall(r'OpMemberName %Params \d "(.*)"', found)}
    assert tmp_path.name not in found

    file, line, column = re.search(
        r"OpLine (\S+) (\d+) (\d+)\n\S+ = OpIMul %uint %value", found
    ).groups()
    assert f'{file} = OpString "scaling.lw"' in found
    assert text.split("\n")[int(line) - 1][int(column) - 1 :] == "value * FACTOR"


@pytest.mark.parametrize("size", [262_122, 262_123, 262_124, 262_125, 600_000])
def test_text_of_any_length_is_split_between_characters(size):
    text = "x" * (size % 4) + "\N{GRINNING FACE}" * (size // 4)
    binary = Binary()
    binary.file(Source("long.lw", text))
    assert carried_text(binary.to_bytes()) == text


def test_text_cannot_end_its_string_early():
    binary = Binary()
    binary.file(Source("\udcff.lw", "a\0b\ud800c"))
    assert carried_text(binary.to_bytes()) == "a?b?c"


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


@pytest.mark.parametrize("fast_math", [False, "contract", True])
def test_float_arithmetic_is_not_to_be_contracted(fast_math, listing):
    found = listing(
        function("a * b * c - a / b + c", "f32", *["f32"] * 3, fast_math=fast_math).spirv()
    )
    rounding = {*re.findall(r"(\S+) = Op(?:FAdd|FSub|FMul|FDiv|ExtInst \S+ \S+ Fma) ", found)}
    marked = {*re.findall(r"OpDecorate (\S+) NoContraction", found)}
    assert rounding and marked == (set() if fast_math is True else rounding)


@pytest.mark.parametrize(("array", "semantics"), [("tile", 0x108), ("spare", 0x148)])
def test_a_barrier_orders_what_was_written(array, semantics, listing):
    source = f"""
        @kernel(workgroup=64)
        def f(spare: InOut[i32[64]], out: Out[i32[64]]):
            tile = shared(i32, 64)
            for _ in groups(1):
                t = local_id()
                {array}[t] = t
                barrier()
                out[t] = {array}[63 - t]
    """
    found = listing(build(source).f.spirv())
    assert re.findall(r"OpControlBarrier %uint_2 %uint_2 %uint_(\d+)", found) == [str(semantics)]
    assert ("%spare_buffer 0 Coherent" in found) == (array == "spare")


def test_an_unchecked_index_stays_in_its_array(route):
    source = """
        @kernel(workgroup=4)
        def f(x: i32[1024], at: i32[4], out: Out[i32[1024]], seen: Out[i32[4, 3]]):
            tile = shared(i32, 5)
            for _ in groups(1):
                t = local_id()
                own = local(i32, 3)
                own[at[t]] = 30
                tile[at[t]] = 20
                out[at[t]] = 10
                barrier()
                seen[t, 0], seen[t, 1], seen[t, 2] = x[at[t]], tile[4], own[2]
    """
    out, seen = build(source, bounds="unchecked").f(
        np.arange(1024, dtype="i4"), [1024, -1, 2**28, -(2**31)]
    )
    assert out.tolist() == [0] * 1023 + [10] and seen.tolist() == [[1023, 20, 30]] * 4


def test_a_load_stays_on_its_side_of_a_barrier(route):
    source = """
        @kernel(workgroup=256)
        def f(steps: int, out: Out[i32[256]]):
            tile = shared(i32, 256)
            for _ in groups(1):
                t = local_id()
                tile[t] = t
                for _step in range(steps):
                    barrier()
                    taken = tile[(t + 100) % 256]
                    barrier()
                    tile[t] = taken
                out[t] = tile[t]
    """
    np.testing.assert_array_equal(build(source).f(3), np.roll(np.arange(256), -300))


def test_variables_and_local_arrays_start_as_zeros_in_every_call(route):
    source = """
        def count(k: int) -> int:
            marks = local(i32, 40)
            marks[k % 40] += 1
            return marks[(k * 41) % 40]

        def f(n: int) -> int:
            total = 0
            for k in range(n):
                total += count(k)
            return total
    """
    assert build(source).f([0, 1, 100]).tolist() == [0, 1, 100]


def test_the_manual_is_enough_to_run_a_module(tmp_path):
    """Nothing of the runtime is used: only the manifest, the manual's rules and Vulkan."""
    found = next((adapter for adapter in ADAPTERS if adapter.backend == "vulkan"), None)
    gpu = BareVulkan(found.name, WEBGPU) if found else pytest.skip("this machine has no Vulkan")
    m = build(SCALE)
    lw.export(m.scale, tmp_path)
    (program,) = json.loads((tmp_path / "manifest.json").read_text())["programs"].values()
    (entry,) = program["entries"]

    values = {"by": 3, "wide": 5 << 32, "n": len(X), "<zero>": 0, "<launch>": 1}
    params = bytearray(program["paramBytes"])
    for param in program["params"]:
        of = param.get("reciprocalOf")
        value = (2 if of["isShift"] else (2**34 // 3 + 1) % 2**32) if of else values[param["key"]]
        struct.pack_into("<Q" if "64" in param["type"] else "<I", params, param["offset"], value)
    contents = {"x": X.tobytes(), "out": bytes(X.nbytes)}
    bound = {0: params} | {b["number"]: contents[b["slot"]] for b in entry["bindings"]}
    buffers = {number: gpu.buffer(len(data), webgpu.MAP_READ) for number, data in bound.items()}
    for number, data in bound.items():
        buffers[number].view[:] = data

    storage = tuple((b["number"], b["writable"]) for b in entry["bindings"])
    layout = gpu.layout(BindingLayout(storage, len(params), 0))
    pipeline = gpu.pipeline(gpu.module(m.scale.spirv(), True), "scale", layout)
    group = gpu.bind_group(layout, [(k, buffers[k], 0, len(data)) for k, data in bound.items()])
    gpu.submit([(webgpu.DISPATCH, pipeline, group, 0, -(-len(X) // entry["indicesAGroup"]), 1)])
    out = next(b["number"] for b in entry["bindings"] if b["slot"] == "out")
    np.testing.assert_array_equal(np.frombuffer(buffers[out].view, "u4"), SCALED)


def test_the_device_is_given_the_bytes_once(given, runtime):
    text = re.sub(r"(?m)^    ", "", SCALE)
    for emit in ("spirv", "spirv", "wgsl"):
        scale = lw.compile(text, emit=emit).scale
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
    assert (tmp_path / "scale.wgsl").read_text() == plain.scale.wgsl()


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


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    ("op", "ufunc"),
    [("add", np.add), ("sub", np.subtract), ("min", np.minimum), ("max", np.maximum)],
)
def test_contended_float_atomics_lose_no_update(op, ufunc, optimize, route):
    source = f"""
        @kernel
        def f(x: f32[n], totals: InOut[f32[4]]):
            for i in grid(n):
                atomic_{op}(totals[i % 3], x[i])
    """
    x = np.random.default_rng(0).permutation(np.arange(-1500, 1500, dtype="f4"))
    totals = np.float32([0.5, 0, -0.0, -0.0])
    expected = totals.copy()
    ufunc.at(expected, np.arange(len(x)) % 3, x)
    build(source, optimize=optimize).f(x, totals)
    assert totals.tobytes() == expected.tobytes()


def test_the_writer_loads_only_on_a_miss_of_the_disk_cache(tmp_path):
    loaded = "print('lanewise.emit.spirv' in sys.modules)"
    code = f"f.wgsl(); {loaded}; print(f.spirv().hex()); {loaded}"
    cold, warm = (python(code, LANEWISE_CACHE_DIR=str(tmp_path)).stdout.split() for _ in "12")
    assert (cold[::2], warm[::2]) == (["False", "True"], ["False", "False"])
    other = python(code, LANEWISE_CACHE_DIR=str(tmp_path / "other"), PYTHONHASHSEED="7")
    assert cold[1] == warm[1] == other.stdout.split()[1]
