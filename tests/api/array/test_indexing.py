"""Views, masks and index arrays, for reading and for assignment, against numpy."""

import copy
import gc
import pickle
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lanewise as lw
from lanewise import ops
from lanewise.runtime.reference import ReferenceDevice
from support.index_programs import RECORD, a_program, assert_same, filled, on_device, run

s_ = np.s_
DTYPES = ["?", "u1", "i2", "f2", "f4", "i8", "f8", "c8", "c16", RECORD]


@pytest.fixture
def reference():
    """One of its own, since Chromium would take long to check every shader that ran on the usual."""
    with ReferenceDevice() as own:
        yield own


def pair(shape, dtype="i4"):
    return lw.to_device(filled(shape, dtype)), filled(shape, dtype)


@pytest.mark.parametrize("fuses", [False, True])
@settings(max_examples=2 * settings.default.max_examples)
@given(seed=st.integers(0, 2**32), dtype=st.sampled_from(["u1", "f4", "c8", RECORD]))
def test_sequences_of_indexing_and_assignment(fuses, seed, dtype):
    with ReferenceDevice():
        first, steps, expected = a_program(random.Random(seed), dtype, 12, masks=not fuses)
        program = lw.fuse(lambda x: run(x, steps)) if fuses else lambda x: run(x, steps)
        for _ in range(2):  # the second replays plans
            assert_same(program(lw.to_device(first)), expected)


@pytest.mark.spread
@pytest.mark.parametrize(("seed", "dtype", "fuses"), [(1, "u1", 0), (2, "i4", 1), (3, "u1", 1)])
def test_sequences_on_each_device(device, seed, dtype, fuses):
    first, steps, expected = a_program(random.Random(seed), dtype, 8, masks=not fuses)
    program = lw.fuse(lambda x: run(x, steps)) if fuses else lambda x: run(x, steps)
    assert_same(program(lw.to_device(first)), expected)


@pytest.mark.spread
@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: np.dtype(dtype).name)
def test_a_store_leaves_its_neighbours_alone(adapter, dtype):
    x, expected = pair(1001, dtype)
    values = filled(334, dtype, 50)
    x[1::3] = expected[1::3] = values
    x[[5, 0, 5]] = expected[[5, 0, 5]] = values[:3]
    assert_same([x], [expected])


@pytest.mark.parametrize(
    "key",
    [
        s_[[0, 2], :, [1, 3]], s_[:, [0, 2], [1, 3]], s_[1, :, [1, 3]], s_[:, 1, [[1], [3]]],
        s_[:, [1], ..., [2]], s_[:, [1], None, [2]], s_[..., np.array([True, False] * 2 + [True])],
        True, False, s_[:, True, 1], [], s_[[], 1], s_[np.uint8(1), np.uint64([2])], range(2),
        s_[np.array(1), 1:], np.int8([-1, 1]), (), ..., s_[2, 3, 4], s_[2, 3, 4, ...], s_[5:1], s_[::2**70],
    ],
    ids=str,
)  # fmt: skip
def test_keys_choose_and_place_as_numpys(reference, key):
    for own in (key, on_device(key)):
        x, expected = pair((3, 4, 5))
        assert_same([x[own]], [np.asarray(expected[key])])
        x[own] = expected[key] = filled(expected[key].shape, "i4", 500)
        assert_same([x], [expected])


@pytest.mark.spread
@pytest.mark.parametrize(("size", "count"), [(7, 5000), (5000, 300)])
def test_the_last_of_repeated_indices_wins(each_device, size, count):
    indices = np.random.default_rng(0).integers(-7, 7, count)
    x, expected = pair(size)
    x[lw.to_device(indices)] = expected[indices] = np.arange(count, dtype="i4")
    assert_same([x], [expected])


def test_places_beyond_the_cache_are_claimed_in_halves(each_device, monkeypatch):
    monkeypatch.setattr("lanewise.ops.gathers._CACHED_PLACES", 10)
    indices = np.random.default_rng(0).integers(-53, 53, 190)
    x, expected = pair(53)
    x[lw.to_device(indices)] = expected[indices] = np.arange(190, dtype="i4")
    assert_same([x], [expected])


@pytest.mark.spread
@pytest.mark.parametrize("size", [0, 31, 32, 70_001])
def test_masks_compact_and_expand(each_device, size):
    x, expected = pair(size)
    assert_same([x[x > 60], *ops.nonzero(x)], [expected[expected > 60], *expected.nonzero()])
    for array in (x, expected):
        array[array > 60] -= 100
        array[array == 7] = 1
    assert_same([x], [expected])


@pytest.mark.spread
def test_nonzero_gives_each_axis(each_device):
    x, expected = pair((4, 5, 6))
    assert_same((x % 3)[::-1].nonzero(), (expected % 3)[::-1].nonzero())
    assert_same([ops.flatnonzero(x.mT % 3)], [np.flatnonzero(expected.mT % 3)])


@pytest.mark.spread
def test_overlapping_views_are_read_before_they_are_written(each_device):
    x, expected = pair((40, 40))
    for a in (x, expected):
        a[1:] = a[:-1]
        a[:, ::-1] += a
        a -= a[3]
        a += a.mT
        a[0], a[1] = a[1], a[0]
        a[2, 2], a[3, 3] = a[3, 3], a[2, 2]
    assert_same([x], [expected])


VIEWS = {
    "mT": lambda xp, x: x.mT,
    "permute_dims": lambda xp, x: xp.permute_dims(x, (2, 0, 1)),
    "swapaxes": lambda xp, x: x.swapaxes(0, -1),
    "moveaxis": lambda xp, x: xp.moveaxis(x, (0, 1), (-1, 0)),
    "flip": lambda xp, x: xp.flip(x, (0, 2)),
    "squeeze": lambda xp, x: xp.squeeze(x[:1, :, 2:3]),
    "expand_dims": lambda xp, x: xp.expand_dims(x, (0, -2)),
    "real": lambda xp, x: x[1:].real,
    "imag": lambda xp, x: xp.imag(x),
    "reshape": lambda xp, x: x[:, :, ::2].reshape(2, -1),
    "reshape that copies": lambda xp, x: x[:, 1:].reshape(-1),
    "reshape by columns": lambda xp, x: xp.reshape(x, (6, -1), order="F"),
    "ravel": lambda xp, x: x[1:].ravel(),
    "ravel that copies": lambda xp, x: x[..., ::2].ravel(),
    "flatten": lambda xp, x: x.flatten(),
    "rows": lambda xp, x: list(x)[1],
}


@pytest.mark.parametrize("name", VIEWS)
def test_functions_give_views_where_numpys_do(reference, name):
    x, expected = pair((3, 4, 6), "c8")
    ours, theirs = VIEWS[name](ops, x), VIEWS[name](np, expected)
    assert_same([ours], [theirs])
    np.testing.assert_array_equal(VIEWS[name](ops, expected), theirs)
    ours += 1000
    theirs += 1000
    assert_same([x], [expected])


@pytest.mark.parametrize("offset", [-9, -1, 0, 2])
def test_diagonals_and_broadcasts(reference, offset):
    x, expected = pair((3, 4, 6))
    ours, theirs = x.diagonal(offset, 2, 0), expected.diagonal(offset, 2, 0)
    ours, theirs = (
        ops.broadcast_to(ours, (2, *ours.shape)),
        np.broadcast_to(theirs, (2, *theirs.shape)),
    )
    x[1] = expected[1] = -1
    assert_same([ours], [theirs])


@pytest.mark.parametrize(
    "key", [3, -4, s_[0, 4], s_[0, 0, 0], s_[..., ...], 1.0, "x", [3], s_[[0, 1], [0, 1, 2]], [0.5],
            np.ones(4, bool), s_[0, [-5]], np.uint64([2**63]), 2**70, {}],
    ids=str,
)  # fmt: skip
def test_a_bad_key_is_an_index_error_and_changes_nothing(reference, key):
    x, expected = pair((3, 4))
    with pytest.raises(IndexError) as caught:
        x[key]
    assert isinstance(caught.value, lw.LanewiseError)
    with pytest.raises(IndexError):
        x[key] = 1
    assert_same([x], [expected])


@pytest.mark.spread
@pytest.mark.parametrize("bad", [4, -5, 2**32 + 1])
def test_a_bad_index_on_the_device_raises_when_it_is_read(each_device, bad):
    x, indices = lw.zeros((3, 4)), lw.to_device(np.array([0, bad]))
    for key in (s_[:, indices], s_[[0, 0], indices]):
        with pytest.raises(IndexError, match=f"index {bad} is out of bounds"):
            x[key].numpy()
    x[0, indices] = [1, 2]
    with pytest.raises(IndexError, match=f"index {bad} is out of bounds"):
        x[:, ::2].numpy()
    assert x.numpy().sum() == 1


@pytest.mark.parametrize(
    ("assign", "message"),
    [
        (lambda x: x.T.__setitem__(0, 1), "mT"),
        (lambda x: ops.transpose(x)[0].__setitem__(x[0, :3] > 0, 1), "mT"),
        (lw.fuse(lambda x: x.T.__setitem__([0], 1)), "mT"),
        (lambda x: x.imag.__setitem__(0, 1), "no imaginary"),
        (lambda x: ops.broadcast_to(x, (2, 3, 4)).__setitem__(0, 1), "read-only"),
        (lambda x: ops.add(x, 1, out=ops.broadcast_to(x[0], (3, 4))), "share memory"),
        (lambda x: x.__setitem__(0, [1, 2]), "broadcast"),
        (lambda x: x.__setitem__(0, x), "broadcast"),
        (lambda x: x.__setitem__(x > 7, [1, 2]), "broadcast"),
        (lambda x: x.__setitem__(0, 2**40), "does not fit"),
        (lambda x: x.__setitem__(0, float("nan")), "does not fit"),
        (lambda x: x.__setitem__(0, 1j), "cannot hold"),
        (lambda x: x.__setitem__(0, "one"), "the value"),
        (lambda x: x.__setitem__(s_[::0], 1), "zero"),
        (lambda x: ops.reshape(x.mT, -1, copy=False), "without a copy"),
        (lambda x: iter(x[0, 0]), "0-dimensional"),
        (lambda x: lw.zeros(3, RECORD)[0].__setitem__("a", 1), "field first"),
        (lambda x: lw.zeros(3, RECORD)["b"], "no field"),
        (lw.fuse(lambda x: x[x > 0]), "fused function cannot"),
    ],
)
def test_what_cannot_work_says_why(reference, assign, message):
    x, expected = pair((3, 4))
    with pytest.raises(lw.ArgumentError, match=message):
        assign(x)
    assert_same([x], [expected])


def test_a_copy_of_a_transpose_can_be_assigned_to(reference):
    x, expected = pair((3, 4))
    own = x.T.copy()
    own[0] = 5
    assert own.numpy().tolist() == [[5] * 3, *expected.T[1:].tolist()]


def test_values_convert_as_in_numpy(reference):
    x, expected = pair((4, 3))
    for a, place in ((x, lw.to_device), (expected, np.asarray)):
        a[0], a[1], a[2:3] = 2.9, [1.5, True, -3], place(np.float64([[[-7.5, 8.5, 9]]]))
        a[3, 0], a[a > 50] = np.float32(4.5), place(np.float32(1.5))
    assert_same([x], [expected])


def test_times_keep_their_unit(reference):
    expected = np.arange(6).astype("datetime64[s]")
    x = lw.to_device(expected)
    for a in (x, expected):
        a[0], a[4:] = np.datetime64("1970-01-02"), a[1:3]
    for key in (s_[::2], [3, 0], expected > expected[1]):
        assert (
            int((x[key] > np.datetime64("1970-01-01T01")).sum())
            == 1
            == (expected[key] > np.datetime64("1970-01-01T01")).sum()
        )


@pytest.mark.spread
def test_a_view_outlives_its_array_and_pickles(each_device):
    x, expected = pair((50, 6), "u1")
    view, rows, expected = x[::-3, 1:], x[7:9], (expected[::-3, 1:], expected[7:9])
    del x
    gc.collect()
    lw.to_device(np.zeros((50, 6), "u1"))
    assert_same([view, rows], expected)
    assert_same([pickle.loads(pickle.dumps(view)), copy.deepcopy(rows)], expected)
    assert view.strides == expected[0].strides
    view.write([[1, 2, 3, 4, 5]], start=2)
    assert view.read(1, 3).tolist() == [expected[0][1].tolist(), [1, 2, 3, 4, 5]]
    assert [int(item) for item in rows[0]] == expected[1][0].tolist()
    assert 5 in view and 200 not in view


@pytest.mark.spread
def test_stats_count_transfers(each_device):
    def moved(action):
        before = each_device.stats()
        action()
        after = each_device.stats()
        return after.uploads - before.uploads, after.downloads - before.downloads

    x, indices = lw.zeros((6, 6)), lw.to_device(np.arange(3))
    assert moved(lambda: lw.to_device(np.arange(4))) == (1, 0)
    assert moved(lambda: x[::2].numpy()) == (0, 1)
    assert moved(lambda: x.__setitem__(s_[indices, 1:], x[:3, :5].copy() + x.copy()[0, 0])) == (
        0,
        0,
    )
