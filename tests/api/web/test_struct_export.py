"""Structs, matrices and fixed arrays, exported and run in Chromium."""

import json
import shutil
import subprocess

import numpy as np
import pytest

import lanewise as lw
from support.devices import missing
from support.exports import Exported
from support.programs import build

SOURCE = '''
class Particle:
    """A point */ with mass."""
    x: vec3[f32]
    stress: mat2[f32] = eye(2)
    id: u64 = 2**63

class Settings:
    dt: f32
    gravity: vec3[f32] = vec3(0.0, 0.0, -8.0)

class Pixel:
    r: u8
    g: u8
    b: u8

class Mixed:
    flag: bool
    half: f16
    real: f64
    z: c64
    big: u128
    pixels: Pixel[2]

class then:
    __proto__: i32
    constructor: i32 = 5
    function: i32 = 6
    data: vec2[i32] = vec2(1, 2)
    shape: vec2[i32] = vec2(3, 4)
    価: i32 = 7

@kernel
def fall(ps: InOut[Particle[n]], s: Settings):
    for i in grid(n):
        ps[i].x += s.dt * s.gravity
        ps[i].id += 1

@kernel
def turn(points: vec2[f32][n], m: mat2[f32], out: Out[Particle[n]], by: Pixel = Pixel(1, 2, 3)):
    copies = scratch(Pixel, n)
    for i in grid(n):
        copies[i] = by
    for i in grid(n):
        out[i] = Particle(vec3(m @ points[i], f32(copies[i].b)), m.T)

@kernel
def flip(image: Pixel[h, w], out: Out[Pixel[h, w]]):
    for i, j in grid(h, w):
        out[i, j] = image[i, w - 1 - j]

@kernel
def poke(ms: InOut[Mixed[n]], i: int, j: int):
    for _ in grid(1):
        print(ms[0].pixels[0])
        ms[i].pixels[j].g = 1

def advanced(m: Mixed) -> Mixed:
    return Mixed(not m.flag, m.half * 2, m.real + 0.5, m.z * 1j, m.big + 1,
                 [m.pixels[1], m.pixels[0]])

def square(m: mat2[i32], k: i32) -> mat2[i32]:
    return m @ m * k

def doubled(v: vec2[u128]) -> vec2[u128]:
    return v * 2

def summed(odd: then) -> then:
    odd.__proto__ += odd.constructor + odd.function + odd.data.y + odd.shape.y + odd.価
    return odd
'''
# JSON has no bigint, and Playwright would take a key `__proto__` for the prototype.
SHOWN = """const shown = (x) => JSON.stringify(x, (_, v) =>
    typeof v === "bigint" ? `${v}n` : ArrayBuffer.isView(v) ? [...v] : v);"""
CLIENT = """
import { Particle, Pixel, Settings, advanced, fall, flip, square, summed, turn } from "./index.js";

export async function main(buffer: GPUBuffer) {
  const ps: Particle.Array = Particle.from([1, 2].map((k) => ({ x: [k, 0, 0] })));
  const s: Settings.Input = { dt: 0.5 };
  await fall(ps, s);
  await fall(buffer, { s, n: 2 });
  const first: Particle = ps.get(0), id: bigint = first.id, height: number = first.x[2];
  ps.set(1, { ...first, id: 3 });
  const xs: Float32Array = ps.field("x").data, at: number = Particle.offsets.id;
  const [turned] = await turn([[1, 2]], Float32Array.of(0, 1, 1, 0));
  const red: number = (await flip([[{ r: 1, g: 2, b: 3 }]])).get(0).r;
  const m: Int32Array = await square([[1, 2], [3, 4]], 1);
  const pixels = [...Pixel.zeros(2)];
  const big: bigint = (await advanced({ flag: true, half: 1, real: 1, z: [0, 1], big: 1, pixels })).big;
  const sum: number = (await summed({ ["__proto__"]: 1 }))["価"];
  // @ts-expect-error: no such field
  await fall(ps, { dt: 1, gravty: [0, 0, 0] });
  // @ts-expect-error: `dt` has no default
  await fall(ps, {});
  // @ts-expect-error: another struct
  await fall(Pixel.zeros(2), s);
  // @ts-expect-error: it is written
  await fall([{ x: [0, 0, 0] }], s);
  // @ts-expect-error: no such field
  ps.field("y");
}
"""


@pytest.fixture(scope="module")
def web(browser_if_installed, tmp_path_factory):
    browser = browser_if_installed or missing("Chromium is not installed")
    m = build(SOURCE)
    structs = {m[name].dtype: name for name in ("Particle", "Pixel", "Mixed")}
    return Exported(browser, m, tmp_path_factory.mktemp("structs"), structs)


def value_of(web, script):
    return json.loads(web._script(f"{SHOWN} return shown(await (async () => {{ {script} }})());"))


def test_objects_go_in_and_come_out(web):
    script = """
        const ps = m.Particle.from([{ x: [1, 2, 3] }, { x: Float32Array.of(0, 0, 0), stress: [1, 2, 3, 4], id: 4 }]);
        await m.fall(ps, { dt: 0.25 });
        await m.fall(ps, { s: { dt: 1, gravity: [1, 0, 0] }, n: 2 });
        return [...ps, ...(await m.turn([[1, 2]], [[0, 1], [2, 0]]))];
    """
    assert value_of(web, script) == [
        {"x": [2, 2, 1], "stress": [[1, 0], [0, 1]], "id": f"{2**63 + 2}n"},
        {"x": [1, 0, -2], "stress": [[1, 2], [3, 4]], "id": "6n"},
        {"x": [2, 2, 3], "stress": [[0, 2], [1, 0]], "id": f"{2**63}n"},
    ]


def test_the_bytes_are_numpys(web):
    m, rng = build(SOURCE), np.random.default_rng(0)
    image = rng.integers(0, 256, (5, 21), "u1").view(m.Pixel.dtype)
    assert web.flip(image).tobytes() == image[:, ::-1].tobytes()
    ms = np.zeros(3, m.Mixed.dtype)
    ms["half"], ms["z"], ms["big"][:, 0] = [1, 2, 3], [1, 1j, 2 - 1j], 2**64 - 1
    ms["pixels"]["g"] = [[1, 2], [3, 4], [5, 6]]
    got = web.advanced(ms).view(ms.dtype)
    assert got["flag"].all() and (got["real"] == 0.5).all() and (got["big"] == [0, 1]).all()
    assert (got["half"] == ms["half"] * 2).all() and (got["z"] == ms["z"] * 1j).all()
    assert (got["pixels"] == ms["pixels"][:, ::-1]).all()


def test_views_share_memory_and_buffers_stay_on_the_device(web):
    script = """
        const bytes = new Uint8Array(8 + 3 * m.Particle.byteLength), ps = m.Particle.view(bytes.subarray(8));
        const { data, offset, stride } = ps.field("x");
        for (let k = 0; k < ps.length; k++) data[offset + k * stride + 1] = k;
        await m.fall(ps, { dt: 1 });
        const inPlace = [...new Float32Array(bytes.buffer, 8 + 2 * m.Particle.byteLength, 3)];
        const device = await m.lanewise.device(), { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
        const [buffer, back] = [STORAGE | COPY_SRC, MAP_READ].map((usage) => device.createBuffer({ size: 128, usage: usage | COPY_DST }));
        device.queue.writeBuffer(buffer, 0, ps.data);
        await m.fall({ data: buffer, shape: [2] }, { dt: 1 });
        const encoder = device.createCommandEncoder();
        encoder.copyBufferToBuffer(buffer, 0, back, 0, 128);
        device.queue.submit([encoder.finish()]);
        await back.mapAsync(GPUMapMode.READ);
        return [inPlace, [...m.Particle.view(back.getMappedRange(), [3])].map(({ x }) => x[2]), m.Particle.offsets];
    """
    offsets = {name: place[1] for name, place in build(SOURCE).Particle.dtype.fields.items()}
    assert value_of(web, script) == [[0, 2, -8], [-16, -16, -8], offsets]


def test_functions_take_one_value_or_many(web):
    script = """
        const pixels = [{ r: 1, g: 2, b: 3 }, { r: 4, g: 5, b: 6 }];
        const one = { flag: false, half: 1.5, real: 0.1, z: [1, 2], big: 2n ** 64n - 1n, pixels };
        const many = await m.advanced([[one, one, one]]), squares = await m.square([[1, 2], [3, 4]], [1, -1]);
        return [await m.advanced(one), many.get(2), many.shape, squares, squares.shape,
                await m.square(await m.square([1, 1, 0, 1], 1), 1), m.lanewise.toInts(await m.doubled([2n ** 64n, 3]))];
    """
    pixels = [{"r": 4, "g": 5, "b": 6}, {"r": 1, "g": 2, "b": 3}]
    new = {"flag": True, "half": 3, "real": 0.6, "z": [-2, 1], "big": f"{2**64}n", "pixels": pixels}
    squares, doubled = [7, 10, 15, 22, -7, -10, -15, -22], [f"{2**65}n", "6n"]
    assert value_of(web, script) == [new, new, [1, 3], squares, [2, 2, 2], [1, 4, 0, 1], doubled]


def test_names_stay_text(web):
    script = """
        const given = { ["__proto__"]: 1, data: [0, 0], shape: [0, 0] };
        return [await m.summed(given), m.then_2.from([given]).get(0).constructor, ({}).function ?? 0];
    """
    fields = {"constructor": 5, "function": 6, "data": [0, 0], "shape": [0, 0], "価": 7}
    assert value_of(web, script) == [{"__proto__": 19} | fields, 5, 0]


MISTAKES = {
    "m.fall(ps, { dt: 1, gravty: 0 })": "Settings has no field `gravty`, which `s` of `fall` gives",
    "m.fall(ps, {})": "`s` of `fall` lacks the field `dt` of `Settings`",
    "m.fall(ps, { dt: 1, gravity: [0, 0] })": "`gravity` of `s` of `fall` must be a sequence of 3",
    "m.fall(ps, 0.5)": "must be a Settings: an object with dt, gravity, not 0.5",
    "m.fall([...ps], { dt: 1 })": "is written, so it must be a GPUBuffer or come from Particle.",
    "m.fall(new Float32Array(10), { dt: 1 })": ".view, not Float32Array",
    "m.fall(m.Pixel.zeros(1), { dt: 1 })": "not Pixel(r: u8, g: u8, b: u8)",
    "m.flip([[{ r: 1, g: 256, b: 0 }]])": "the field `g` of item 0 of `image` of `flip` is u8",
    "m.flip([[{ r: 1, g: 2, b: 0 }], []])": "is not a regular array",
    "m.flip(m.Pixel.zeros(2, 2, 2))": "must have 2 axes",
    "m.turn(ps, [1, 0, 0, 1])": "must be f32, not an array of Particle",
    "m.turn([[1, 2]], [1, 0, 0])": "`m` of `turn` must be a sequence of 2",
    "m.square([[[1, 2, 3, 4]], [[1, 2, 3, 4]]], 1)": "in whole matrices",
    "m.summed({})": "lacks the field `__proto__`",
    "ps.get(2)": "index 2 is out of bounds for 2 of Particle",
    "ps.field('y')": "Particle has no field `y`",
    "m.Pixel.view(new ArrayBuffer(4))": "4 is no multiple of that",
    "m.Pixel.view(new ArrayBuffer(4), [2])": "takes 6 bytes, and there are 4",
    "m.Pixel.zeros(-1)": "takes a shape of whole numbers, not (-1,)",
    "Promise.all([m.fall(ps, { dt: 1 }), m.fall(ps, { dt: 1 })])": "in use by an earlier call",
}


@pytest.mark.parametrize("call", MISTAKES)
def test_a_mistake_is_named(web, call):
    script = f"try {{ await {call}; }} catch (error) {{ return [error.name, error.message]; }}"
    name, message = web._script("const ps = m.Particle.zeros(2); " + script)
    assert name == "ArgumentError" and MISTAKES[call] in message


def test_a_bad_index_names_the_array_or_the_field(web):
    ms = np.zeros(3, build(SOURCE).Mixed.dtype)
    with pytest.raises(lw.BoundsError, match=r"index 3 .* for `ms` with shape \(3,\)"):
        web.poke(ms, 3, 0)
    with pytest.raises(lw.BoundsError, match=r"index 2 .* axis 1 of `ms.pixels.g`"):
        web.poke(ms, 0, 2)


def test_the_types(tmp_path):
    lw.export(build(SOURCE), tmp_path)
    assert json.loads((tmp_path / "manifest.json").read_text("utf-8"))["version"] == 2
    (tmp_path / "client.ts").write_text(CLIENT, "utf-8")
    command = ["tsc", "--strict", "--noEmit", "--target", "es2022", "--moduleResolution", "node"]
    if not shutil.which("tsc"):
        missing("TypeScript is not installed")
    result = subprocess.run([*command, tmp_path / "client.ts"], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


def test_a_graph(browser, tmp_path):
    m = build(SOURCE)

    @lw.fuse
    def work(ps, points):
        m.fall(ps, (0.5,))
        return m.turn(points + 1, np.eye(2))

    graph = work.graph(lw.zeros(2, m.Particle), np.zeros((1, 2), "f4"))
    script = """
        const ps = m.Particle.zeros(2), out = await m.work(ps, [[1, 2]]);
        return [ps.get(1).x, out.get(0).x];
    """
    assert value_of(Exported(browser, graph, tmp_path), script) == [[0, 0, -4], [2, 3, 3]]
