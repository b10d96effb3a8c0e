"""Structs: as values, in arrays of every space, and side by side in memory."""

import dataclasses
import pickle

import numpy as np
import pytest

import lanewise as lw
from support.devices import IN_SPIRV
from support.programs import build, refusal

SOURCE = '''
from dataclasses import dataclass

@dataclass
class Particle:
    """A point with a past."""
    x: vec3[f32]
    stress: mat3[f32]
    id: u64
    mass: f32 = 2.0

    def height(self) -> f32:
        return self.x.z

    def moved(self, by: vec3[f32]) -> "Particle":
        self.x += by
        return self

    @property
    def weight(self) -> f32:
        return self.mass * 10

    @staticmethod
    def at_rest(id: u64) -> Particle:
        return Particle(vec3(0.0), eye(3), id=id)

class Mixed:
    flag: bool
    small: i8
    half: f16
    wide: i64
    byte: u8
    real: f64
    short: u16
    z: c64
    big: u128

class Pixel:
    r: u8
    g: u8
    b: u8

class Cell:
    count: u32
    low: i32
    total: f32
    tag: u8
    sum: u64

class Limb:
    joints: vec2[i16][3]
    length: f32

class Body:
    id: u8
    limbs: Limb[2]
    history: u32[6]

class Settings:
    dt: f32
    gravity: vec3[f32] = vec3(0.0, 0.0, -8.0)
    steps: int = 3

ORIGIN = Particle(vec3(1.0, 2.0, 3.0), mat3(0), 2**63)
PALETTE: Pixel[3] = [Pixel(1, 2, 3), Pixel(40, 50, 60), Pixel(r=255, g=0, b=7)]

@kernel
def step(ps: InOut[Particle[n]], field: InOut[vec3[f32][d, h, w]], dt: f32, steps: int):
    for _ in range(steps):
        for i in grid(n):
            cell = int(ps[i].x)
            push = ps[i].stress @ cross(ps[i].x, vec3(0.0, 0.0, 1.0))
            atomic_add(field[cell], push)
            ps[i].x += dt * push

@kernel
def fall(ps: Particle[n], s: Settings, out: Out[Particle[n]], weights: Out[f32[n]]):
    for i in grid(n):
        p = ps[i]
        for _ in range(s.steps):
            p = p.moved(s.dt * s.gravity)
        p.id += 1
        out[i] = p if p.height() > 0 else Particle.at_rest(p.id)
        weights[i] = ps[i].weight

@kernel
def one_field_each(ms: InOut[Mixed[n]]):
    for i, k in grid(n, 9):
        if k == 0:
            ms[i].flag = not ms[i].flag
        elif k == 1:
            ms[i].small -= 1
        elif k == 2:
            ms[i].half *= 2
        elif k == 3:
            ms[i].wide <<= 1
        elif k == 4:
            ms[i].byte += 1
        elif k == 5:
            ms[i].real += 0.5
        elif k == 6:
            ms[i].short ^= 0xFFFF
        elif k == 7:
            ms[i].z.imag = ms[i].z.real
        else:
            ms[i].big += 1

def advanced(m: Mixed) -> Mixed:
    return Mixed(not m.flag, m.small - 1, m.half * 2, m.wide << 1, m.byte + 1, m.real + 0.5,
                 m.short ^ 0xFFFF, complex(m.z.real, m.z.real), m.big + 1)

@kernel
def whole(ms: InOut[Mixed[n]]):
    for i in grid(n):
        ms[i] = advanced(ms[i])

@kernel
def paint(index: u8[n], out: Out[Pixel[n]]):
    for i in grid(n):
        out[i] = PALETTE[index[i]]
        out[i].g += 1

@kernel
def tally(key: i32[n], value: i32[n], cells: InOut[Cell[m]]):
    for i in grid(n):
        atomic_add(cells[key[i]].count, 1)
        atomic_min(cells[key[i]].low, value[i])
        atomic_add(cells[key[i]].total, f32(value[i]))
        atomic_add(cells[key[i]].sum, u64(1) << 31)

@kernel
def tally_floats(key: i32[n], cells: InOut[Cell[m]]):
    for i in grid(n):
        atomic_add(cells[key[i]].total, 1.0)

@kernel
def deepest(key: i32[n], value: u64[n], cells: InOut[Cell[m]]):
    for i in grid(n):
        atomic_max(cells[key[i]].sum, value[i])

@kernel
def reach(bodies: InOut[Body[n]], limb: i32[n], slot: i32[n]):
    for i in grid(n):
        bodies[i].history[slot[i]] = u32(bodies[i].limbs[limb[i]].joints[i % 3].y)

@kernel(workgroup=8)
def reversed_by_group(ms: Mixed[n], out: Out[Mixed[n]]):
    tile = shared(Mixed, 8)
    between = scratch(Mixed, n)
    for g in groups(n // 8):
        k = local_id()
        tile[k] = ms[g * 8 + k]
        barrier()
        between[g * 8 + k] = tile[7 - k]
    for i in grid(n):
        stack = local(Mixed, 3)
        stack[i % 3] = between[i]
        out[i] = stack[i % 3]

def heaviest(ps: Particle[n]) -> int:
    best = 0
    for k in range(n):
        if ps[k].mass > ps[best].mass:
            best = k
    return best

@kernel
def pick(ps: Particle[n], out: Out[u64[1]]):
    for _ in grid(1):
        out[0] = ps.id[heaviest(ps)]

@kernel
def show(ps: Pixel[n]):
    for i in grid(1):
        print(ps[i], [1, 2])
'''
PARTICLE = np.dtype(
    [("x", "f4", 3), ("stress", "f4", (3, 3)), ("id", "u8"), ("mass", "f4")], align=True
)


def filled(dtype, count, seed=0):
    """Small whole numbers, with which every float sum is exact."""
    rng, array = np.random.default_rng(seed), np.zeros(count, dtype)

    def fill(part):
        for name in part.dtype.names or ():
            fill(part[name])
        if not part.dtype.names:
            part[...] = rng.integers(0, 2 if part.dtype == bool else 4, part.shape)

    fill(array)
    return array


def assert_fields_equal(got, expected):
    assert set(got.dtype.names) == set(expected.dtype.names)
    for name in expected.dtype.names:
        np.testing.assert_array_equal(got[name], expected[name], err_msg=name)


def test_the_dtype_is_that_of_a_c_struct():
    m = build(SOURCE)
    assert m.Particle.dtype == PARTICLE and m.Particle.__doc__ == "A point with a past."
    assert m.Pixel.dtype.itemsize == 3 and m.Mixed.dtype["big"].shape == (2,)
    assert m.ORIGIN["id"] == 2**63 and m.ORIGIN["mass"] == 2
    assert m.PALETTE.tolist() == [(1, 2, 3), (40, 50, 60), (255, 0, 7)]
    assert pickle.loads(pickle.dumps(m.Particle)).dtype == PARTICLE
    assert "Particle.height" not in list(m)


def test_steps_of_a_simulation(device):
    ps, field = filled(PARTICLE, 50), np.zeros((9, 9, 9, 3), "f4")
    ps["x"] += 3
    expected, pushes, dt = ps.copy(), field.copy(), np.float32(2**-6)
    for _ in range(2):
        push = np.einsum(
            "nij,nj->ni", expected["stress"], np.cross(expected["x"], np.float32([0, 0, 1]))
        )
        np.add.at(pushes, tuple(expected["x"].astype(int).T), push)
        expected["x"] += dt * push
    build(SOURCE).step(ps, field, dt, 2)
    assert_fields_equal(ps, expected)
    np.testing.assert_array_equal(field, pushes)


@dataclasses.dataclass
class Settings:
    steps: int
    dt: float


@pytest.mark.parametrize(
    "settings",
    [
        (0.125,),
        (0.125, [0, 0, -8], 3),
        {"dt": 0.125},
        Settings(3, 0.125),
        np.array([(3, 0.125, (0, 0, -8))], [("steps", "i4"), ("dt", "f4"), ("gravity", "f4", 3)])[
            0
        ],
    ],
    ids=["defaults", "tuple", "dict", "dataclass", "record"],
)
def test_methods_and_a_struct_as_an_argument(device, settings):
    ps = filled(PARTICLE, 40)
    ps["x"] += 2
    out, weights = build(SOURCE).fall(ps, settings)
    expected = ps.copy()
    expected["x"][:, 2] -= 3
    expected["id"] += 1
    fallen = expected["x"][:, 2] <= 0
    expected["x"][fallen], expected["stress"][fallen], expected["mass"][fallen] = 0, np.eye(3), 2
    assert fallen.any() and not fallen.all()
    assert_fields_equal(out, expected)
    np.testing.assert_array_equal(weights, ps["mass"] * 10)


def mixed_and_advanced(count):
    ms = filled(build(SOURCE).Mixed.dtype, count)
    ms["wide"] -= 2**40
    ms["byte"] += 252
    ms["big"][::2, 0] = 2**64 - 1
    new = ms.copy()
    new["flag"], new["half"], new["wide"] = ~ms["flag"], ms["half"] * 2, ms["wide"] << 1
    new["small"] -= 1
    new["byte"] += 1
    new["real"] += 0.5
    new["short"] ^= 0xFFFF
    new["z"] = ms["z"].real * (1 + 1j)
    new["big"][:, 0] += 1
    new["big"][::2, 1] += 1
    return ms, new


@pytest.mark.parametrize("name", ["one_field_each", "whole"])
def test_lanes_write_fields_of_every_width_side_by_side(device, name):
    ms, expected = mixed_and_advanced(70)
    build(SOURCE)[name](ms)
    assert_fields_equal(ms, expected)


def test_a_function_maps_over_records(device):
    ms, expected = mixed_and_advanced(12)
    advanced = build(SOURCE).advanced
    assert_fields_equal(advanced(ms.reshape(3, 4)).ravel(), expected)
    assert_fields_equal(advanced(ms[5]), expected[5])


def other_layouts(dtype):
    fields = [(name, dtype[name]) for name in dtype.names]
    swapped = [(name, type_.newbyteorder()) for name, type_ in fields]
    return {"packed": fields, "reversed": fields[::-1], "swapped": swapped}


@pytest.mark.parametrize("layout", ["packed", "reversed", "swapped"])
@pytest.mark.parametrize("on_device", [False, True])
def test_another_order_or_padding_is_accepted(runtime, layout, on_device):
    ms, expected = mixed_and_advanced(9)
    other = np.zeros(9, other_layouts(ms.dtype)[layout])
    for name in ms.dtype.names:
        other[name] = ms[name]
    for _ in range(3):  # a repeated call takes a shorter path
        given = lw.to_device(other) if on_device else other.copy()
        assert_fields_equal(np.asarray(build(SOURCE).advanced(given)), expected)
        build(SOURCE).whole(given)
        assert_fields_equal(np.asarray(given), expected)


def test_fields_between_those_of_the_struct_are_left_alone(runtime):
    wider = np.zeros(4, [("r", "u1"), ("alpha", "u1"), ("g", "u1"), ("b", "u1")])
    wider["alpha"] = 99
    build(SOURCE).paint(np.uint8([0, 1, 2, 0]), wider[["r", "g", "b"]])
    assert wider.tolist() == [(1, 99, 3, 3), (40, 99, 51, 60), (255, 99, 1, 7), (1, 99, 3, 3)]


def test_structs_of_three_bytes_from_a_table(device):
    m, index = build(SOURCE), np.arange(101, dtype="u1") % 3
    expected = np.array([(1, 3, 3), (40, 51, 60), (255, 1, 7)], m.Pixel.dtype)[index]
    assert_fields_equal(m.paint(index), expected)


def test_atomics_on_fields_of_several_types(device):
    if device in IN_SPIRV:
        pytest.skip("wgpu cannot take SPIR-V that has a compare-exchange")
    m, rng = build(SOURCE), np.random.default_rng(1)
    key, value = rng.integers(0, 5, 600, "i4"), rng.integers(-99, 99, 600, "i4")
    cells = filled(m.Cell.dtype, 5)
    expected = cells.copy()
    np.add.at(expected["count"], key, 1)
    np.minimum.at(expected["low"], key, value)
    np.add.at(expected["total"], key, value)
    np.add.at(expected["sum"], key, 2**31)
    m.tally(key, value, cells)
    assert_fields_equal(cells, expected)


def test_atomics_on_one_field_leave_the_bits_of_the_others(device):
    m, rng = build(SOURCE), np.random.default_rng(2)
    key, value = rng.integers(0, 5, 3000, "i4"), rng.integers(0, 2**64, 3000, "u8")
    cells = filled(m.Cell.dtype, 5)
    cells["low"] = -1  # as floats, these are a NaN, and the counts are subnormal
    expected = cells.copy()
    np.add.at(expected["total"], key, 1)
    np.maximum.at(expected["sum"], key, value)
    m.tally_floats(key, cells)
    m.deepest(key, value, cells)
    assert_fields_equal(cells, expected)


def test_computed_indices_within_a_struct(device):
    m, i = build(SOURCE), np.arange(20)
    bodies, limb, slot = filled(m.Body.dtype, 20), np.int32(i % 2), np.int32(i % 6)
    expected = bodies.copy()
    expected["history"][i, slot] = bodies["limbs"]["joints"][i, limb, i % 3, 1]
    m.reach(bodies, limb, slot)
    assert_fields_equal(bodies, expected)

    slot[7] = 6
    with pytest.raises(lw.BoundsError, match=r"index 6 .* axis 1 of `bodies.history`"):
        m.reach(bodies, limb, slot)
    assert_fields_equal(bodies, expected)
    with pytest.raises(lw.BoundsError, match=r"index 5 .* for `cells` with shape \(5,\)"):
        m.tally_floats([5], np.zeros(5, m.Cell.dtype))


def test_shared_scratch_and_local_arrays_of_structs(device):
    ms, _ = mixed_and_advanced(16)
    assert_fields_equal(build(SOURCE).reversed_by_group(ms), ms.reshape(2, 8)[:, ::-1].ravel())


def test_an_array_of_structs_is_passed_by_reference(device):
    ps = filled(PARTICLE, 9)
    ps["mass"][6], ps["id"][6] = 50, 2**63 + 1
    assert build(SOURCE).pick(ps)[0] == 2**63 + 1


def test_print(device, capsys):
    build(SOURCE).show([(1, 2, 3)])
    assert capsys.readouterr().out == "Pixel(r=1, g=2, b=3) [1, 2]\n"


def test_the_checker_tells_fields_apart():
    ms, _ = mixed_and_advanced(4)
    build(SOURCE).one_field_each.check(ms)
    racy = build(
        SOURCE + "@kernel\ndef f(ms: InOut[Mixed[n]]):\n  for i in grid(n):\n    ms[2].real = i\n"
    )
    with pytest.raises(lw.RaceError, match=r"`ms\[2\].real`"):
        racy.f.check(ms)


def test_fused_kernels_over_structs(runtime):
    m, (ms, expected) = build(SOURCE), mixed_and_advanced(16)

    @lw.fuse
    def twice(ms, index):
        m.whole(ms)
        return m.reversed_by_group(ms), m.paint(index + 1), m.paint(index)

    for _ in range(2):
        given = lw.to_device(ms)
        back, later, first = twice(given, lw.to_device(np.uint8([0, 1] * 8)))
        assert_fields_equal(given.numpy(), expected)
        assert_fields_equal(back.numpy(), expected.reshape(2, 8)[:, ::-1].ravel())
        assert (first.numpy()["r"].tolist(), later.numpy()["r"].tolist()) == (
            [1, 40] * 8,
            [40, 255] * 8,
        )


def test_device_arrays_of_structs(runtime):
    m = build(SOURCE)
    ps = lw.zeros(3, m.Particle)
    ps.write([m.Particle((1, 2, 3), np.eye(3), 7)], 1)
    assert ps.dtype == PARTICLE and ps.numpy()["id"].tolist() == [0, 7, 0]
    assert pickle.loads(pickle.dumps(ps)).numpy()["mass"].tolist() == [0, 2, 0]
    for mistake in (lambda: ps + 1, lambda: ps.sum(), lambda: lw.ops.sort(ps)):
        with pytest.raises(lw.ArgumentError):
            mistake()


def test_the_wgsl_shows_the_fields_names():
    text = build(SOURCE).fall.wgsl()
    assert (
        "struct Particle { x: vec3<f32>, stress: array<vec3<f32>, 3>, id: vec2<u32>, mass: f32 }"
        in text
    )
    assert "params.s_gravity_2" in text and "ps_mass" in text


@pytest.mark.parametrize(
    "name", ["step", "fall", "whole", "advanced", "reach", "paint", "reversed_by_group"]
)
def test_the_ir_comes_back_from_its_text(name):
    for stage in ("frontend", "compounds", "fields", "bounds", "lowered"):
        text = build(SOURCE)[name].ir(stage)
        assert str(lw.ir.parse(text)) == text


def test_parsed_ir_runs(runtime):
    m, ps = build(SOURCE), filled(PARTICLE, 7)
    again = lw.compile(m.fall.ir())
    assert again.Particle.dtype == PARTICLE
    np.testing.assert_array_equal(again.fall(ps, {"dt": -0.25})[0]["x"][:, 2], ps["x"][:, 2] + 6)


@pytest.mark.parametrize(
    ("dtype", "message"),
    [
        ("f4", "must be a structured array of Pixel, not float32"),
        ([("r", "u1"), ("g", "u1")], "lacks the field `b` of `Pixel`"),
        (
            [("r", "u1"), ("g", "u1"), ("b", "u1"), ("a", "u1")],
            "has a field `a`, which `Pixel` lacks",
        ),
        ([("r", "u1"), ("g", "i4"), ("b", "u1")], "`Pixel.g` is uint8, but .* is int32"),
        ([("r", "u1", 2), ("g", "u1"), ("b", "u1")], r"`Pixel.r` is uint8, .* shape \(2,\)"),
    ],
)
def test_a_wrong_dtype_is_named(dtype, message):
    for given in (np.zeros(2, dtype), lw.to_device(np.zeros(2, dtype))):
        with pytest.raises(lw.ArgumentError, match=message):
            build(SOURCE).show(given)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "lacks the field `dt`"),
        ({"dt": 1, "step": 2}, "no field `step`.*`steps`"),
        ((1, (0, 0)), r"`gravity` .* must be vec3\[f32\]"),
        ((1, (0, 0, 0), 2.5), "`steps` .* 2.5 is not one"),
        ((1, (0, 0, 0), 2, 3), "has 3 fields, not 4"),
        (0.5, "must be a Settings"),
    ],
)
def test_a_wrong_struct_argument_is_named(settings, message):
    with pytest.raises(lw.ArgumentError, match=message):
        build(SOURCE).fall(filled(PARTICLE, 1), settings)


HEAD = """
class P:
    x: f32
    v: vec2[f32] = vec2(0.0)
    def speed(self) -> f32:
        return length(self.v)
@kernel
def f(ps: InOut[P[n]], q: P):
    for i in grid(n):
"""


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("p = ps[i]; p.x = 1", "`p` is a copy, and nothing reads it"),
        ("p = ps[i]; p.v.x += 1", "`p` is a copy, and nothing reads it"),
        ("p = ps[i]; ps[i] = p; p.v[0] = 1", "`p` is a copy, and nothing reads it"),
        ("ps[i].y = 1", "P has no `.y`"),
        ("ps[i].x = ps[i].sped()", "did you mean `speed`"),
        ("ps[i].x = ps[i].speed", "`P.speed` is a method"),
        ("ps[i] = P()", "`P` needs `x`"),
        ("ps[i] = P(1, y=2)", "`P` has no field `y`"),
        ("ps[i] = P(1, x=2)", "`x` is given twice"),
        ("ps[i] = P(1, vec3(0.0))", r"`v` of `P` is vec2\[f32\]"),
        ("ps[i] = (1.0, vec2(0.0))", "is P, which cannot hold"),
        ("ps[i].x = ps[i][0]", "P cannot be indexed"),
        ("ps[i] = ps[i] + q", "no `.` of P and"),
        ("atomic_add(ps[i], q)", "needs a number, a vector or a matrix"),
        ("q.x = 1; ps[i] = q", "belongs outside this parallel loop"),
    ],
)
def test_mistakes_in_a_kernel(body, message):
    with pytest.raises(lw.CompileError, match=message):
        build(f"{HEAD}        {body}\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("class A:\n  pass", "`A` has no fields"),
        ("class A:\n  a: A", "defined in terms of itself"),
        ("class A:\n  x: f32\n  x: f32", "has `x` twice"),
        ("class A:\n  x: f32[n]", "an array type cannot be used here"),
        ("class A:\n  x: tuple[f32, f32]", "cannot be a tuple"),
        ("class A:\n  x = 1", "only fields and methods"),
        ("class A:\n  x: f32[999]", "may hold 256 values"),
        ("class B:\n  x: f32\nclass A(B):\n  y: f32", "no base class"),
        ("class A:\n  x: f32\n  def __len__(self) -> int:\n    return 1", "only for operators"),
        ("class A:\n  x: f32\n  def grow(self):\n    self.x += 1", "`self` is a copy"),
        (
            "class A:\n  x: u32\n  def next(self) -> u32:\n    self.x += 1\n    return self.x",
            "caller would not see this store",
        ),
        (
            "class A:\n  x: f32\n  def grown(self) -> A:\n    self.x += 1\n    return self\n"
            "def f(a: A) -> A:\n  a.grown()\n  return a",
            "`a = a.grown()`",
        ),
        ("class A:\n  x: f32\n  def f(self) -> f32:\n    return self.f()", "recursion"),
        ("def f():\n  class A:\n    x: f32", "belong at the top level"),
    ],
)
def test_mistakes_in_a_class(text, message):
    assert message in str(refusal(text + "\n"))


STACK = """
class Stack:
    items: i32[8]
    top: int = 0

@kernel
def last_of(x: i32[n, 6], out: Out[vec3[i32][2]]):
    for i in grid(n):
        stack = Stack([0] * 8)
        for k in range(6):
            if x[i, k] > 0:
                stack.items[stack.top] = x[i, k]
                stack.top += 1
        atomic_add(out[i % 2].zx, vec2(stack.items[stack.top - 1], stack.top))
"""


@pytest.mark.spread
def test_a_struct_in_memory_has_scalar_fields_and_atomics_take_a_swizzle(device):
    x = np.int32([[1, 0, 7, 0, 0, 0], [1, 2, 3, 4, 5, 6], [0, 0, 0, 9, 0, -1]])
    assert build(STACK).last_of(x).tolist() == [[3, 0, 16], [6, 0, 6]]
