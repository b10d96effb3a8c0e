"""What a SPIR-V module holds, and what it does by itself. tests/language has the rest."""

import json
import re
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise.base.source import Source
from lanewise.emit.spirv.binary import Binary
from lanewise.ir.target import WEBGPU
from lanewise.runtime.bindings import webgpu
from lanewise.runtime.bindings.webgpu import BindingLayout
from support.devices import ADAPTERS
from support.processes import python
from support.programs import build, function
from support.spirv import SCALE, SCALED, X, can_run_bare, carried_text
from support.stages import CAPABLE
from support.vulkan import BareVulkan

EXAMPLES = sorted(Path(__file__).parents[2].glob("examples/*.lw"))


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
    (path := tmp_path / "scaling.lw").write_text(SCALE)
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
    assert SCALE.split("\n")[int(line) - 1][int(column) - 1 :] == "value * FACTOR"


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
    found = next(filter(can_run_bare, ADAPTERS), None)
    gpu = BareVulkan(found.name, WEBGPU) if found else pytest.skip("this machine has no Vulkan")
    m = build(SCALE)
    lw.export(m.scale, tmp_path)
    (program,) = json.loads((tmp_path / "manifest.json").read_text("utf-8"))["programs"].values()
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
