"""The ops across a whole group, at any size, with subgroups and without."""

from dataclasses import replace
from math import prod

import numpy as np
import pytest

import lanewise as lw
from lanewise import ir
from lanewise.ir.target import WEBGPU, Options
from lanewise.lowering import passes
from lanewise.testing import assert_parity
from support.exports import Exported
from support.numbers import DTYPES, assert_same
from support.programs import build, refusal
from support.stages import CAPABLE, StagedDevice

EACH = """
@kernel(workgroup={shape})
def f(x: {type}[n, {size}], source: int, out: Out[{type}[5, n, {size}]]):
    for g in groups(n):
        t = {lane}
        out[0, g, t] = group_sum(x[g, t])
        out[1, g, t] = group_scan(x[g, t])
        out[2, g, t] = group_min(x[g, t])
        out[3, g, t] = group_max(x[g, t])
        out[4, g, t] = group_broadcast(x[g, t], source)
"""
LANES = {
    1: "local_id()",
    2: "local_id()[0] * {1} + local_id()[1]",
    3: "(local_id()[0] * {1} + local_id()[1]) * {2} + local_id()[2]",
}


def source_of(name, *shape):
    lane, group = LANES[len(shape)].format(*shape), shape if shape[1:] else shape[0]
    return EACH.format(shape=group, size=prod(shape), type=name, lane=lane)


def in_pairs(x):
    """The sum along the last axis, with the largest power of two of its items taken first."""
    if x.shape[-1] == 1:
        return x[..., 0]
    half = 1 << (x.shape[-1] - 1).bit_length() - 1
    return in_pairs(x[..., :half]) + in_pairs(x[..., half:])


def check(f, name, size):
    rng, dtype = np.random.default_rng(size), np.dtype(DTYPES[name])
    if dtype.kind in "ui":
        x = wide = np.frombuffer(rng.bytes(5 * size * dtype.itemsize), dtype).reshape(5, size)
    else:
        x = (rng.normal(size=(5, size)) * 10).astype(dtype)
        x[1, size // 2], x[2, -1], x[3] = np.nan, -np.inf, -0.0
        wide = x.astype("f8" if name == "f64" else "f4")
    with np.errstate(all="ignore"):
        sums = np.stack([in_pairs(wide[:, : k + 1]) for k in range(size)], 1)
        rows = sums[:, -1:], sums, wide.min(1)[:, None], wide.max(1)[:, None], x[:, [size // 3]]
    assert_same(f(x, size // 3), np.stack(np.broadcast_arrays(*rows)).astype(dtype))


@pytest.mark.spread
@pytest.mark.parametrize("name", [name for name in DTYPES if name not in ("bool", "u16", "i8")])
def test_every_type(name, arithmetic_device, modes):
    for mode in modes(name):
        check(build(source_of(name, 96), int64=mode).f, name, 96)


@pytest.mark.spread
@pytest.mark.parametrize("shape", [(1,), (3,), (100,), (1024,), (6, 8), (3, 5, 7)], ids=str)
def test_any_workgroup(shape, device):
    shape = tuple(min(size, device.target.max_workgroup_lanes) for size in shape)
    check(build(source_of("f32", *shape)).f, "f32", prod(shape))


@pytest.mark.parametrize("size", [9, 32, 65, 544])
@pytest.mark.parametrize("in_order", [False, True])
def test_subgroups_are_used_only_where_their_lanes_are_known(size, in_order):
    target = replace(CAPABLE, has_fixed_subgroups=in_order)
    with StagedDevice(every_stage=False, lowers_for=target):
        for name in ("f32", "i64"):
            check(f := build(source_of(name, size)).f, name, size)
    (kernel,) = ir.parse(f.ir("frontend")).kernels
    lowered = str(passes.lower(kernel, target, Options()))
    assert ("subgroup" in lowered) == (in_order and size % 32 == 0)


def test_the_zeros_have_an_order(device):
    out = build(source_of("f32", 3)).f(np.float32([[0, -0.0, 0], [-0.0, 0, -0.0]]), 0)
    assert np.signbit(out[2]).all() and not np.signbit(out[3]).any()


def test_bools_ints_and_vectors(device):
    source = """
        @kernel(workgroup=(4, 5))
        def f(x: vec3[f32][n, 20], counts: Out[i32[n, 20, 9]], v: Out[vec3[f32][n, 20]]):
            for g in groups(n):
                row, column = local_id()
                t = row * 5 + column
                up = x[g, t].x > 0
                counts[g, t, 0] = group_sum(up)
                counts[g, t, 1] = group_scan(up)
                counts[g, t, 2] = int(group_any(up))
                counts[g, t, 3] = int(group_all(up))
                counts[g, t, 4] = int(group_max(up)) + int(group_min(up))
                counts[g, t, 5] = group_scan(1) + group_sum(t)
                counts[g, t, 6] = group_broadcast(t, (2, 3))
                counts[g, t, 7] = int(group_broadcast(up, 19))
                counts[g, t, 8] = int(group_any(t * g))
                v[g, t] = group_sum(x[g, t]) - group_broadcast(x[g, t], g)
    """
    x = np.random.default_rng(0).integers(-9, 9, (3, 20, 3)).astype("f4")
    x[0], x[1] = abs(x[0]) + 1, -abs(x[1])
    up, (counts, v) = x[..., 0] > 0, build(source).f(x)
    some, every = up.any(1)[:, None], up.all(1)[:, None]
    columns = [up.sum(1)[:, None], up.cumsum(1), some, every, some * 1 + every]
    columns += [np.arange(20) + 191, 13, up[:, 19:], np.array([[0], [1], [1]])]
    assert_same(counts, np.stack(np.broadcast_arrays(*columns), -1).astype("i4"))
    assert_same(v, (x.sum(1) - x[range(3), range(3)])[:, None].repeat(20, 1))


STEERING = """
def spread(x: u64) -> u64:
    return group_max(x) - group_min(x)

@kernel(workgroup=48)
def f(x: u64[n, 48], steps: Out[i32[n]], levelled: Out[u64[n, 48]]):
    for g in groups(n):
        t = local_id()
        mine, count = x[g, t], 0
        while group_any(mine > 99) and spread(mine) > 1 and group_sum(f16(1.0)) > 0:
            mine, count = mine // 3, count + 1
            for _ in range(group_broadcast(t, 2)):
                barrier()
        levelled[g, t] = mine
        if t == group_broadcast(t, group_max(t)):
            steps[g] = count
"""


def check_steering(f):
    x = np.random.default_rng(0).integers(0, 7 ** np.arange(1, 20)[:, None], (19, 48)).astype("u8")
    steps, levelled = f(x)
    expected = [next(k for k in range(64) if int(row.max()) // 3**k < 100) for row in x]
    assert steps.tolist() == expected
    assert_same(levelled, x // 3 ** np.uint64(expected)[:, None])


def test_results_steer_loops_with_barriers(device):
    check_steering(build(STEERING).f)


def test_in_the_browser(browser, tmp_path):
    check_steering(Exported(browser, build(STEERING), tmp_path / "a").f)
    check(Exported(browser, build(source_of("f32", 100)), tmp_path / "b").f, "f32", 100)


def test_the_text_of_the_ir_runs(reference):
    text = build(STEERING).f.ir("frontend")
    assert str(ir.parse(text)) == text
    check_steering(lw.compile(ir.parse(text)).f)


ORDERING = """
@kernel(workgroup=32)
def f(slots: Out[i32[32]], out: Out[i32[32]]):
    tile = shared(i32, 32)
    for _ in groups(1):
        t = local_id()
        tile[t] = t
        slots[t] = 2 * t
        total = {}
        out[t] = tile[31 - t] + slots[31 - t] + total
"""


@pytest.mark.parametrize("call", ["group_scan(0)", "group_sum(0)", "group_broadcast(t, 0)"])
def test_they_order_memory(call, device):
    f = build(ORDERING.format(call)).f
    assert f()[1].tolist() == list(range(93, -1, -3))
    assert "storageBarrier" in f.wgsl()


def test_the_race_checker_knows_that_they_order_memory():
    build(ORDERING.format("group_min(t)")).f.check()
    with pytest.raises(lw.RaceError):
        build(ORDERING.format("0")).f.check()


def in_group(*lines, loop="groups"):
    head = "@kernel(workgroup=(2, 4))\ndef f(k: i64, out: Out[i32[1]]):\n"
    return head + f"  for g in {loop}(1):\n" + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (in_group("if local_id()[0]:", "  out[0] = group_sum(1)"), "not all would reach `group_sum`"),
        (in_group("if group_scan(1) > 2:", "  barrier()"), "not all would reach `barrier`"),
        (in_group("out[0] = group_broadcast(1, local_id())"), "the same for the whole group"),
        (in_group("out[0] = group_broadcast(1, 8)"), "outside the group of 8"),
        (in_group("out[0] = group_broadcast(1, -1)"), "outside the group of 8"),
        (in_group("out[0] = group_broadcast(1, (0, 4))"), "outside the group of 2 by 4"),
        (in_group("out[0] = group_broadcast(1, (0, 0, 0))"), "the group has 2 axes"),
        (in_group("out[0] = group_broadcast(1, 0.5)"), "must be an integer"),
        (in_group("out[0] = group_sum(out)"), "the argument of `group_sum`"),
        (in_group("out[0] = group_sum(1)", loop="grid"), "needs a group of lanes"),
        (in_group("out[0] = group_broadcast(1, 0)", loop="grid"), "needs a group of lanes"),
        ("N = group_sum(1)", "top level"),
    ],
)  # fmt: skip
def test_refusals(source, message):
    assert message in str(refusal(source))


def test_a_bad_lane_raises(device):
    f = build(in_group("atomic_max(out[0], group_broadcast(local_id()[1], k))")).f
    assert f(6).tolist() == [2]
    for lane in (8, -1, 2**32):
        with pytest.raises(lw.KernelError, match="outside the group of 8"):
            f(lane)


def test_their_shared_memory_is_reused_and_counted():
    def lowered(words, target):
        lines = "tile[k] = group_sum(k) + group_scan(k)", "out[0] = group_max(i32(tile[0]))"
        source = in_group(*lines).replace("  for", f"  tile = shared(i64, {words // 2})\n  for")
        (kernel,) = ir.parse(build(source).f.ir("frontend")).kernels
        return passes.lower(kernel, target, Options())

    # Two words for each of the 8 lanes, and a result of each width, rounded up to 4 words.
    lowered(4096 - 24, WEBGPU)
    with pytest.raises(lw.CapabilityError, match="16,400 bytes of shared memory"):
        lowered(4096 - 20, WEBGPU)


def test_parity_allows_for_the_order_of_numpys_sums(reference):
    source = """
        @kernel(workgroup=20)
        def f(x: f32[n, 20], out: Out[f32[n, 20]]):
            for g in groups(n):
                out[g, local_id()] = group_scan(x[g, local_id()])
    """
    x = np.random.default_rng(0).normal(size=(50, 20)).astype("f4")
    f, more = build(source).f, {"given": {"x": x}, "devices": [reference], "examples": 1}
    assert (f(x) != x.cumsum(1)).any()
    assert_parity(f, lambda x: x.cumsum(1), **more)
    with pytest.raises(AssertionError):
        assert_parity(f, lambda x: x.cumsum(1) - x, **more)


def test_a_program_keeps_its_own_function_of_that_name(reference):
    source = "def group_sum(x: int) -> int:\n  return x + 1\ndef f(x: int) -> int:\n  return group_sum(x)"
    assert build(source).f(1) == 2
