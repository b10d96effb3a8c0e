"""Dates and durations in the array library."""

from pickle import dumps, loads

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import lanewise as lw
from lanewise import ops
from support.numbers import assert_same

TIMES = np.array(["2020-06-01T12", "2021-01-01", "NaT", "2022-03-04T05"], "M8[ns]")
SPANS = TIMES - np.datetime64("2021-02-01")
DAY, HOUR = np.datetime64("2021-01-01"), np.timedelta64(1, "h")
FLAGS = np.array([True, False, True, False])


def counts(expected):
    return expected.view("i8") if expected.dtype.kind in "mM" else expected


@pytest.mark.parametrize("wrap", [np.asarray, pd.Series, pd.Index, pa.array, list])
def test_units_are_converted_before_they_meet(wrap, runtime):
    assert_same(ops.less(wrap(TIMES), DAY), TIMES < DAY)
    assert_same(ops.where(FLAGS, wrap(TIMES), DAY), counts(np.where(FLAGS, TIMES, DAY)))


@pytest.mark.parametrize(
    ("names", "left", "right"),
    [
        ("equal not_equal less less_equal greater greater_equal", TIMES, TIMES.astype("M8[D]")),
        ("equal not_equal less greater_equal minimum maximum subtract", TIMES, DAY),
        ("less maximum subtract", DAY, TIMES),
        ("less maximum", TIMES, np.datetime64("NaT", "s")),
        ("greater subtract", TIMES.astype("M8[D]"), np.datetime64("2021-02")),
        ("add subtract", TIMES, HOUR),
        ("add subtract divide floor_divide remainder greater", SPANS, HOUR),
        ("add multiply less", SPANS, 2),
        ("add subtract", TIMES, np.uint64(1)),
    ],
)
@pytest.mark.filterwarnings("ignore:The 'generic' unit")  # numpy's own, for a bare integer
def test_every_ufunc_of_two_times(names, left, right, reference):
    for name in names.split():
        with np.errstate(invalid="ignore"):
            assert_same(getattr(ops, name)(left, right), counts(getattr(np, name)(left, right)))


def test_nat_alone_and_times_as_out(reference):
    for name in ("isnan", "isfinite", "negative", "absolute"):
        assert_same(getattr(ops, name)(SPANS), counts(getattr(np, name)(SPANS)))
    out = TIMES.copy()
    assert ops.add(out, HOUR, out=out) is out
    assert_same(counts(out), counts(TIMES + HOUR))


def test_counts_of_one_unit_work_as_integers(reference):
    assert_same(ops.floor_divide(TIMES, 10**9), counts(TIMES) // 10**9)
    assert_same(ops.add(TIMES, lw.to_device([1, 2, 3, 4])), counts(TIMES + np.arange(1, 5)))
    assert_same(ops.add(DAY, np.arange(3)), counts(DAY + np.arange(3)))
    assert_same(ops.logical_and(SPANS, SPANS), counts(SPANS) != 0)
    assert_same(ops.less(TIMES, 0), counts(TIMES) < 0)
    assert_same(ops.sort(TIMES[[3, 0]]), counts(TIMES[[0, 3]]))
    assert_same(ops.min(TIMES), counts(TIMES.min()))
    assert_same(ops.reduce("max", TIMES[:1], initial=DAY), counts(np.maximum(TIMES[0], DAY)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.add(TIMES.astype("M8[D]"), HOUR), r"with `.astype\('datetime64\[h\]'\)`"),
        (lambda: ops.where(FLAGS, TIMES, TIMES.astype("M8[s]")), "give them one unit"),
        (lambda: ops.add(TIMES, HOUR, out=TIMES.astype("M8[s]")), "give them one unit"),
        (lambda: ops.multiply(SPANS, HOUR), "give them one unit"),
        (lambda: ops.dot(SPANS[:1], [HOUR]), "give them one unit"),
        (lambda: ops.less(TIMES, np.datetime64("9999-12-31")), "cannot hold"),
        (lambda: ops.reduce("max", TIMES.astype("M8[D]"), initial=TIMES[0]), "cannot hold"),
        (lambda: lw.to_device(counts(TIMES)) < DAY, "whose unit of time it cannot know"),
        (lambda: ops.where(FLAGS, lw.to_device(counts(TIMES)), DAY), "cannot know"),
        (lambda: lw.to_device(counts(SPANS)) // HOUR, "cannot know"),
        (lambda: ops.less(ops.min(TIMES), DAY), "cannot know"),
        (lambda: lw.to_device(counts(TIMES)) < TIMES.astype("M8[D]"), "cannot know"),
        (lambda: ops.less(TIMES, pd.Timestamp("2021")), r"use `np.datetime64\(t\)`"),
        (lambda: ops.max(TIMES), "has NaT"),
        (lambda: ops.sum(pd.Series(SPANS)), "has NaT"),
        (lambda: ops.argsort(TIMES), "has NaT"),
    ],
)
def test_what_would_be_wrong_is_refused(call, message, reference):
    with pytest.raises(lw.ArgumentError, match=message):
        call()


def test_the_advice_works(reference):
    hours = TIMES.astype("M8[D]").astype("datetime64[h]")
    assert_same(ops.add(hours, HOUR), counts(hours + HOUR))
    known = TIMES[~np.isnat(TIMES)]
    assert_same(ops.max(known), counts(known.max()))
    assert_same(lw.to_device(known) < DAY.astype("datetime64[ns]").astype("int64"), known < DAY)


def test_a_device_result_remembers_its_unit(runtime):
    spans = ops.subtract(TIMES, DAY, out=lw.empty(4, "i8"))
    assert_same(spans > HOUR, TIMES - DAY > HOUR)
    spans //= HOUR
    with pytest.raises(lw.ArgumentError, match="cannot know"):
        _ = spans > HOUR


def test_a_fused_function_never_mixes_units(reference):
    with pytest.raises(lw.ArgumentError, match="cannot know"):
        lw.fuse(lambda t: ops.less(t, DAY))(counts(TIMES))


@pytest.mark.parametrize("wrap", [np.asarray, pd.Series, lw.to_device])
def test_a_fused_function_converts_units(wrap, runtime):
    late = lw.fuse(lambda t: (t - DAY).reshape(-1) > HOUR)
    for times in (TIMES, TIMES.astype("M8[s]"), TIMES):
        assert_same(late(wrap(times)), times - DAY > HOUR)


def test_a_fused_function_updates_times_in_place(reference):
    times = TIMES.copy()
    lw.fuse(lambda t: ops.add(t, HOUR, out=t))(times)
    assert_same(counts(times), counts(TIMES + HOUR))


@pytest.mark.parametrize(
    "keep",
    [
        lambda x: x,
        lw.Array.copy,
        lambda x: x.reshape(1, 4),
        lambda x: loads(dumps(x)),
        lambda x: x.take([0]),
        lambda x: ops.compress([True], a=x),
        lambda x: ops.sort(x, return_indices=True)[0],
        lambda x: x.T.min(),
        lambda x: x.max(),
        lambda x: x.cumsum().sum(),
        lw.fuse(lambda x: x.min()),
        lw.fuse(np.maximum),
    ],
)
def test_device_arrays_in_two_units_never_meet(keep, reference):
    seconds = lw.to_device(TIMES.astype("M8[s]"))
    kept = keep(seconds, seconds) if keep.__name__ == "maximum" else keep(seconds)
    with pytest.raises(lw.ArgumentError, match="give them one unit"):
        _ = kept < lw.to_device(TIMES)


SECONDS = np.array([3, 1, 2, 5], "m8[s]")
WRITERS = """
def first(a: i64, b: i64) -> i64:
    return a

@kernel
def in_milliseconds(seconds: i64[n], out: Out[i64[n]]):
    for i in grid(n):
        out[i] = seconds[i] * 1000
"""


@pytest.mark.parametrize("wrap", [np.asarray, pd.Series, pa.array, list, lw.to_device])
def test_a_write_converts_to_the_arrays_unit(wrap, reference):
    array = lw.to_device(SPANS)
    array.write(wrap(SECONDS))
    assert_same(array, counts(SECONDS.astype("m8[ns]")))
    array.write([7], 1)
    assert array.numpy()[1] == 7


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: TIMES + np.timedelta64(1, "ns"), "cannot hold"),
        (lambda: np.array([2**62], "M8[D]"), "cannot hold"),
        (lambda: SECONDS, "cannot hold"),
        (lambda: lw.to_device(counts(TIMES)), "no known unit"),
    ],
)
def test_a_write_that_would_change_a_time_is_refused(data, message, reference):
    array = lw.to_device(TIMES.astype("M8[s]"))
    with pytest.raises(lw.ArgumentError, match=message):
        array.write(data())
    assert_same(array, counts(TIMES.astype("M8[s]")))


@pytest.mark.parametrize("wrap", [np.asarray, list, lw.to_device])
@pytest.mark.parametrize(
    "call",
    [
        lambda m, t, out: ops.take(t, [3, 2, 1, 0], out=out),
        lambda m, t, out: ops.compress([True] * 4, t, out=out),
        lambda m, t, out: ops.cumsum(t, out=out),
        lambda m, t, out: ops.scan(m.first, t, out=out),
        lambda m, t, out: ops.sort(t, out=out),
        lambda m, t, out: ops.transpose(t, out=out),
        lambda m, t, out: ops.sum(t, axis=(), out=out),
        lambda m, t, out: ops.max(t, axis=(), out=out),
        lambda m, t, out: ops.reduce(np.add, t, axis=(), out=out),
        lambda m, t, out: ops.matmul(np.eye(4, dtype="i8"), t, out=out),
        lambda m, t, out: ops.dot(t, 2, out=out),
        lambda m, t, out: ops.negative(t, out=out),
        lambda m, t, out: ops.where(FLAGS, t, t, out=out),
        lambda m, t, out: lw.fuse(lambda t, out: ops.cumsum(t, out=out))(t, out),
    ],
)
def test_no_call_writes_counts_of_another_unit(call, wrap, reference):
    m = lw.compile(WRITERS)
    plain, marked, other = (
        lw.zeros(4, "i8"),
        *(lw.to_device(np.zeros(4, t)) for t in ("m8[s]", "m8[ns]")),
    )
    for out in (plain, marked):
        call(m, wrap(SECONDS), out)
    assert_same(marked, plain.numpy())
    with pytest.raises(lw.ArgumentError, match="give them one unit"):
        call(m, wrap(SECONDS), other)
    assert not other.numpy().any()


def test_a_kernel_may_convert_units_itself(reference):
    out = np.zeros(4, "m8[ms]")
    lw.compile(WRITERS).in_milliseconds(SECONDS, out)
    assert (out == SECONDS).all()


def test_a_position_has_no_unit(reference):
    spans = lw.to_device(SECONDS)
    assert_same(spans - spans.min() > SECONDS[1], SECONDS[2] < SECONDS)
    for position in (spans.argmax(), spans.argsort(), ops.sort(spans, return_indices=True)[1]):
        assert (position / 2).dtype == np.float64
