"""Where the system has a watchdog, long work goes in short submissions, with the same result."""

import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import lanewise as lw
from lanewise.runtime.bindings.webgpu import DISPATCH
from lanewise.runtime.gpu import vetting, watchdog
from lanewise.runtime.gpu.gpu_device import GpuDevice, target_of
from support.programs import build

SOURCE = """
@kernel
def bump(x: InOut[u32[m, n]], trips: int):
    for i, j in grid(m, n):
        for k in range(trips):
            x[i, j] = x[i, j] * 3 + k

@kernel
def tally(x: u32[n], counts: Out[u32[7]], picked: Out[u32[n]]):
    for i in grid(n):
        atomic_add(counts[x[i] % 7], 1)
    for i in grid(n):
        picked[i] = x[x[i]]

@kernel(workgroup=4)
def stepped(x: InOut[u32[n, 4]], steps: int):
    for step in range(steps):
        for g in groups(n):
            x[g, local_id()] += group_sum(x[g, local_id()]) + step
"""
N = 300_001


@pytest.fixture(params=["immediates", "uniforms"])
def submitted(adapter, request, monkeypatch):
    """Makes current a device that allows little work. Gives the groups of each submission."""
    device = GpuDevice(adapter.adapter)
    vetting.vet(device)
    room = device.target.max_immediate_bytes if request.param == "immediates" else 0
    device.target = replace(device.target, splits_grids=True, max_immediate_bytes=room)
    monkeypatch.setattr(watchdog, "most_work", lambda kind: 1 << 18)
    monkeypatch.setattr(watchdog, "_FEWEST_GROUPS", {device.kind: 16})
    gpu, groups = device.session().gpu, []
    real = gpu.submit

    def submit(commands):
        groups.append([c[4] * c[5] for c in commands if c[0] == DISPATCH])
        real(commands)

    monkeypatch.setattr(gpu, "submit", submit)
    with device:
        yield groups


def test_a_long_grid_runs_each_index_once(submitted):
    bump, expected = build(SOURCE).bump, np.arange(3 * N, dtype="u4").reshape(3, N)
    x, pieces = lw.to_device(expected), []
    for trips in (1, 1, 1, 9):  # the later calls are replayed, and the last has more work
        submitted.clear()
        bump(x, trips)
        for k in range(trips):
            expected = expected * 3 + k
        np.testing.assert_array_equal(x.numpy(), expected)
        assert max(map(len, submitted)) == 1
        pieces.append(sum(map(len, submitted)))
    assert 4 < pieces[0] == pieces[2] < pieces[3]


def test_atomics_and_faults_cross_the_pieces(submitted):
    tally, x = build(SOURCE).tally, np.arange(N, dtype="u4")[::-1].copy()
    counts, picked = tally(x)
    np.testing.assert_array_equal(counts, np.bincount(x % 7))
    np.testing.assert_array_equal(picked, x[x])
    assert sum(map(len, submitted)) > 4
    x[-2] = N
    with pytest.raises(lw.BoundsError, match=str(N)):
        tally(x)


def test_a_long_step_is_cut_up_too(submitted):
    x = np.ones((70_000, 4), "u4")  # more groups than one axis takes
    build(SOURCE).stepped(x, 2)
    assert (x == 26).all() and max(map(sum, submitted)) < 40_000


def test_a_replay_of_many_launches_is_cut_between_them(submitted):
    @lw.fuse
    def chain(x):
        for _ in range(150):
            x = lw.ops.take(x, x)
        return x

    x = lw.to_device(np.int32([0, 0, 1, 2]))
    for _ in range(3):
        assert chain(x).numpy().tolist() == [0] * 4
    assert sum(map(len, submitted)) >= 450 and max(map(len, submitted)) <= 64


@pytest.mark.parametrize(("groups", "size"), [(1, 64), (200_000, 70_000), (131_071, 131_071)])
def test_pieces_cover_the_groups_exactly(groups, size):
    pieces = list(watchdog._pieces(groups, size))
    assert all(x <= 65_535 and 0 < x * y <= size for _, x, y in pieces)
    ends = pairwise([*pieces, (groups,)])
    assert pieces[0][0] == 0 and all(first + x * y == after[0] for (first, x, y), after in ends)


@pytest.mark.parametrize(
    ("system", "splits"), [("win32", True), ("darwin", True), ("linux", False)]
)
def test_only_a_gpu_under_a_watchdog_pays_for_it(system, splits, adapter, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        targets = [target_of(replace(adapter.adapter, kind=k)) for k in ("discrete", "software")]
    assert [target.splits_grids for target in targets] == [splits, False]
