"""Exported modules, run in Chromium."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops
from support.devices import REFERENCE, missing
from support.exports import Exported

SOURCE = '''
T = TypeVar("T", u8, i64, f32, f64)
PRIMES: u32[40] = [<primes>]

def mix(a: u64, b: u64 = 7) -> u64:
    """Mixes. */ </script>"""
    return rotl(a, 13) * b

def split(x: i64) -> tuple[i16, bool]:
    return i16(x >> 48), x < 0

def cross(a: vec3[f32], by: f32) -> vec3[f32]:
    return a * by

def halve(x: f16, by: f16) -> f16:
    return x * by

def delete(__proto__: u32) -> u32:
    assert __proto__ != 3, "</script> `${alert(1)}` \\\\ \\u2028"
    return PRIMES[__proto__]

@kernel
def axpy(a: T, x: T[n], y: InOut[T[n]]):
    for i in grid(n):
        y[i] += a * x[i]

@kernel
def gather(x: i64[h, w], rows: i64[m], out: Out[i64[m, w]]):
    for r, c in grid(m, w):
        out[r, c] = x[rows[r], c]

@kernel
def steps(edges: i32[n + 1], out: Out[i32[n]]):
    for i in grid(n):
        out[i] = edges[i + 1] - edges[i]

@kernel
def buckets(x: u64[n], width: u64, out: Out[u32[bins]]):
    assert width > 0, "no width"
    half = width // 2
    seen = scratch(u32, bins)
    for i in grid(n):
        atomic_add(seen[(x[i] + half) // width % u64(bins)], 1)
    for b in grid(bins):
        out[b] = seen[b] * 2

@kernel(workgroup=1)
def numbered(out: Out[u32[n]]):
    for g in groups(n):
        out[g] = u32(g) + 1

@kernel
def speak(x: i64[n], y: f32):
    for i in grid(n):
        print("x is", x[i], y, x[i] < 0)
'''.replace("<primes>", ", ".join(str(k * k + k + 41) for k in range(40)))
CLIENT = """
import { axpy, gather, mix, split, delete as remove } from "./index.js";
export async function right(buffer: GPUBuffer) {
    const one: bigint = await mix(5n, 2);
    const many: BigUint64Array = await mix(Uint32Array.of(1), { b: 3 });
    const [high, negative]: [number, boolean] = await split(-1);
    const resident: GPUBuffer = await remove(buffer);
    const rows: readonly number[] = (await gather([[1n]], { rows: [0] })).shape;
    await axpy(2, new Uint8ClampedArray(1), new Uint8Array(1));
    // @ts-expect-error
    await mix(new Float32Array(1));
    // @ts-expect-error
    await axpy(2, [1], [1]);
    // @ts-expect-error
    await gather([[1n]]);
}
"""
RNG = np.random.default_rng(0)
WORDS = RNG.integers(0, 2**64, 1001, "u8")


@pytest.fixture(scope="module")
def module():
    return lw.compile(SOURCE)


@pytest.fixture(scope="module")
def exported(browser_if_installed, module, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    return browser_if_installed and Exported(browser_if_installed, module, folder)


@pytest.fixture
def web(browser, exported):
    return exported


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)


def test_functions(web):
    assert_same(web.mix(WORDS, WORDS[::-1]), (WORDS << 13 | WORDS >> 51) * WORDS[::-1])
    assert_same(web.mix(WORDS.reshape(7, -1)), ((WORDS << 13 | WORDS >> 51) * 7).reshape(7, -1))
    assert web.mix(2**63, b=2**64 - 1) == 2**64 - 2**12
    high, negative = web.split(signed := WORDS.view("i8"))
    assert_same(high, (signed >> 48).astype("i2"))
    assert_same(negative.view("?"), signed < 0)
    points = RNG.random((5, 3), "f4")
    assert_same(web.cross(points, 2.0), points * 2)
    halves = RNG.standard_normal(9).astype("f2")
    assert_same(web.halve(halves, 0.1).view("f2"), halves * np.float16(0.1))
    assert [web.halve(x, 1) for x in (-1.5, 2**-24, float("inf"))] == [-1.5, 2**-24, float("inf")]
    assert web.delete(np.uint32([0, 39])).tolist() == [41, 1601]
    assert web.mix(WORDS[:0]).size == 0


@pytest.mark.parametrize("dtype", ["u1", "i8", "f4", "f8"])
def test_a_generic_kernel_follows_its_arrays(web, dtype):
    x, y = (WORDS >> 56 if dtype == "f4" else WORDS).astype(dtype), np.arange(1001).astype(dtype)
    expected = y + x * np.dtype(dtype).type(3)
    assert web.axpy(3, x, y) is None
    assert_same(y, expected)


def test_dimensions_are_solved(web):
    x = WORDS.view("i8").reshape(13, 77)
    assert_same(web.gather(x, [12, 0, 12]), x[[12, 0, 12]])
    assert web.steps([1, 4, 9, 16]).tolist() == [3, 5, 7]
    flat = "const r = await m.gather(new BigInt64Array([1n, 2n, 3n, 4n]), [1], {w: 2});"
    assert web._script(flat + "return [String(r), r.shape]") == ["3,4", [1, 2]]


def test_setup_code_scratch_and_several_loops(web):
    width = 2**57 + 12345
    expected = np.bincount(((WORDS + np.uint64(width // 2)) // width % 50).astype(int)) * 2
    assert_same(web.buckets(WORDS, width, bins=50), expected.astype("u4"))


def test_a_grid_folds_past_65535_groups(web):
    assert_same(web.numbered(n=200_001), np.arange(1, 200_002, dtype="u4"))


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("gather", [np.zeros((2, 3), "i8"), np.int64([0, 2])]),
        ("gather", [np.zeros((2, 3), "i8"), np.int64([-(2**40)])]),
        ("delete", [np.uint32([40])]),
        ("delete", [np.uint32([3])]),
        ("buckets", [WORDS, 0, np.zeros(4, "u4")]),
        ("axpy", [1, np.zeros(3, "f4"), np.zeros(4, "f4")]),
        ("steps", [np.zeros(4, "i4"), np.zeros(4, "i4")]),
        ("gather", [np.zeros(6, "i8"), np.int64([0])]),
    ],
)
def test_errors_are_pythons(web, module, name, args):
    with pytest.raises(lw.LanewiseError) as in_python, REFERENCE:
        module[name](*args)
    with pytest.raises(type(in_python.value)) as in_browser:
        getattr(web, name)(*args)
    assert str(in_browser.value) == str(in_python.value)
    assert web.mix(1, 1) == 2**13


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("mix(2 ** 60)", "write it as a bigint"),
        ("mix(-1n)", "holds 0 to 18446744073709551615, not -1"),
        ("mix('1')", "a string is not one"),
        ("mix(new Float64Array(1))", "does not convert to that safely"),
        ("mix([1, 2], [1, 2, 3])", "must have one shape"),
        ("cross(1, 2)", "a sequence of 3 values"),
        ("gather({data: [[1, 2, 3]], shape: [3n, 1n]}, [0])", "has the shape (1, 3), not (3, 1)"),
        ("mix()", "`a` is missing"),
        ("mix(1, {c: 2})", "has no parameter `c`"),
        ("numbered()", "fixes `n`"),
        ("numbered({n: -1})", "a size is from 0"),
        ("axpy(1, [1], [1])", "no typed array says what `T`"),
        ("steps([1, 2], new Uint32Array(1))", "must be exactly a Int32Array"),
        ("gather([[1, 2], [3]], [0])", "not a regular array"),
    ],
)
def test_bad_arguments(web, call, message):
    caught = web._script(
        f"return m.{call}.catch((e) => e instanceof m.lanewise.ArgumentError && e.message)"
    )
    assert message in caught


def test_print_goes_to_the_console(web, browser):
    with browser.page.expect_console_message() as message:
        web.speak([-(2**63)], 0.1)
    assert message.value.args[-1].json_value() == "x is -9223372036854775808 0.1 True"


def test_buffers_stay_on_the_device(web):
    script = """
        const device = await m.lanewise.device(), U = GPUBufferUsage;
        const buffer = (data) => {
            const made = device.createBuffer({ size: data.byteLength, usage: U.STORAGE | U.COPY_SRC | U.COPY_DST });
            device.queue.writeBuffer(made, 0, data);
            return made;
        };
        const read = async (from, bytes) => {
            const to = device.createBuffer({ size: bytes, usage: U.MAP_READ | U.COPY_DST }), encoder = device.createCommandEncoder();
            encoder.copyBufferToBuffer(from, 0, to, 0, bytes);
            device.queue.submit([encoder.finish()]);
            await to.mapAsync(GPUMapMode.READ);
            return [...new Int32Array(to.getMappedRange())];
        };
        const once = await m.steps(buffer(Int32Array.of(1, 8, 27, 64, 125)));
        const twice = await m.steps(once);
        const longer = buffer(Int32Array.of(9, 9, 9, 9, 9, 9, 9, 9));
        await m.steps(twice, { data: longer, shape: [2] });
        const refusal = await m.delete(twice).catch((error) => error.message);
        return [await read(twice, 12), await read(longer, 16), refusal];
    """
    refusal = "`__proto__` of `delete` must be u32, and this buffer holds i32"
    assert web._script(script) == [[12, 18, 24], [6, 6, 9, 9], refusal]


def test_calls_that_are_not_awaited(web):
    script = """
        const x = new BigUint64Array(1), y = Float32Array.of(0);
        const reads = [1n, 2n, 3n].map((k) => ((x[0] = k), m.mix(x, 1)));
        const writes = await Promise.allSettled([m.axpy(1, [1], y), m.axpy(1, [1], y)]);
        await m.axpy(1, [1], y);
        return [String(await Promise.all(reads)), writes[1].reason.message, y[0]];
    """
    refusal = "`y` of `axpy` is in use by an earlier call; await that one first"
    assert web._script(script) == ["8192,16384,24576", refusal, 2]


def test_the_types_accept_right_calls_and_refuse_wrong_ones(module, tmp_path):
    lw.export(module, tmp_path)
    (tmp_path / "client.ts").write_text(CLIENT)
    command = ["tsc", "--strict", "--noEmit", "--target", "es2022", "--moduleResolution", "node"]
    if not shutil.which("tsc"):
        missing("TypeScript is not installed")
    result = subprocess.run([*command, tmp_path / "client.ts"], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


def test_it_reopens_a_lost_device(web):
    lose = "const device = await m.lanewise.device(); device.destroy(); await device.lost;"
    assert (
        web._script(lose + "await new Promise(setTimeout); return String(await m.mix(1, 1))")
        == "8192"
    )


def test_a_graph_is_one_function(browser, tmp_path):
    def ranks(x, total, k):
        total += (x >> 3) * k
        return ops.argsort(x ^ np.arange(1001)), ops.cumsum(total).max()

    x, total = WORDS.view("i8"), np.ones(1001, "i8")
    web = Exported(browser, lw.fuse(ranks).graph(x, total, 5), tmp_path)
    for k in (5, -(2**40)):
        expected = total + (x >> 3) * k
        order, highest = web.ranks(x, total, k)
        assert_same(total, expected)
        assert_same(order, np.argsort(x ^ np.arange(1001), kind="stable"))
        assert highest == np.cumsum(expected).max()
    with pytest.raises(lw.ArgumentError, match=r"must have shape \(1001,\)"):
        web.ranks(x[:5], total, 5)


def test_a_graph_refuses_a_scalar_that_python_decided_on(browser, tmp_path):
    graph = lw.fuse(lambda x, k: x + 1 if k > 2 else x).graph(WORDS, 3)
    web = Exported(browser, {"bump": graph}, tmp_path)
    assert_same(web.bump(WORDS), WORDS + 1)
    with pytest.raises(lw.ArgumentError, match="exported for `k` = 3 alone"):
        web.bump(WORDS, 1)


def test_the_files(module, tmp_path):
    paths = lw.export([module.mix, module.steps], tmp_path / "new" / "folder")
    assert [p.name for p in paths] == [
        "mix.wgsl",
        "steps.wgsl",
        "manifest.json",
        "index.js",
        "index.d.ts",
    ]
    assert paths[0].read_text("utf-8") == module.mix.wgsl()
    manifest = json.loads(paths[2].read_text("utf-8"))
    assert (manifest["format"], manifest["version"]) == ("lanewise", 1)
    assert list(manifest["exports"]) == ["mix", "steps"]
    assert "import " not in paths[3].read_text("utf-8") and "</script" not in paths[3].read_text(
        "utf-8"
    )


def test_no_path_of_the_author_is_shipped(tmp_path):
    source = Path(__file__).parents[3] / "examples" / "daily_sums.lw"
    for path in lw.export(lw.load(source), tmp_path):
        assert str(source.parent) not in path.read_text("utf-8")


@pytest.mark.parametrize(
    ("what", "message"),
    [
        (lambda m: {"then": m.mix}, "for a promise"),
        (lambda m: {"a;b": m.mix}, "not an identifier"),
        (lambda m: [], "nothing to export"),
        (lambda m: lw.fuse(lambda x: {"x": -x}).graph(WORDS), "a dict; return a tuple"),
        (lambda m: lw.fuse(abs), r"the `.graph\(...\)` of fused functions"),
    ],
)
def test_what_cannot_be_exported(what, message, module, tmp_path):
    with pytest.raises(lw.ArgumentError, match=message):
        lw.export(what(module), tmp_path)
    assert not list(tmp_path.iterdir())
