"""numpy's everyday functions give numpy's answers, and stay on the device."""

import re
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops
from support.devices import REFERENCE
from support.numpy_calls import ARRAYS, as_function, check

TEXT = Path(__file__).with_name("everyday_calls.txt").read_text("utf-8")
LINES = [line for line in TEXT.splitlines() if line and line[0] != "#"]
# Compiling every line would take minutes, so adapters run those with a kernel of their own.
KERNELS = ["np.linspace(0, 1, 7)", "np.tril(m)", "np.searchsorted(t, m)", "np.add.at(v, i, w)"]
KERNELS += ["np.histogram(f, 3)", "np.interp(s, t, w, -1, 9)", "np.nanmedian(g, 0)", "np.std(f, 1)"]


@pytest.fixture(autouse=True)
def chromium_accepts_what_ran():
    """Replaces the fixture that would lower each of a thousand small programs."""


@pytest.mark.parametrize("line", LINES, ids=lambda line: re.sub(r"\W+", "-", line[:40]))
def test_each_line(line, reference):
    code, _, waits = line.partition("  # ")
    check(code, waits=bool(waits), calls=2)  # the second call is a replay
    if not waits:
        check(code, fused=True)


@pytest.mark.spread
@pytest.mark.parametrize("line", KERNELS)
def test_each_kernel(line, adapter):
    check(line)


def test_every_composed_function_has_a_line():
    topics = [
        ops.calculus,
        ops.creation,
        ops.data_types,
        ops.diagonals,
        ops.histograms,
        ops.joining,
    ]
    topics += [ops.missing_values, ops.outer_products, ops.padding, ops.pointwise, ops.polynomials]
    topics += [ops.quantiles, ops.ranges, ops.rearranging, ops.searching, ops.selecting, ops.sets]
    names = {
        name for topic in (*topics, ops.bits, ops.statistics, ops.totals) for name in topic.__all__
    }
    assert names - set(re.findall(r"\.(\w+)", TEXT)) == set()


def test_new_sizes_compile_no_new_shader(adapter):
    def work(n):
        x = ops.linspace(0, 1, n, dtype="f4")
        joined = ops.concatenate([ops.roll(x, n // 3), ops.pad(x, n // 2), ops.tile(x, n)])
        return ops.histogram(joined, n, (0, 1))[0].sum(), joined.size

    work(11)
    before = adapter.stats().pipeline_misses
    for n in (15, 19):
        counted, size = work(n)
        assert int(counted) == size
    assert adapter.stats().pipeline_misses == before


def test_numbers_may_vary_in_a_fused_function(reference):
    runs = []

    @lw.fuse
    def shaped(x, low, level):
        runs.append(1)
        return ops.clip(x, low, 1) + ops.full_like(x, level) * ops.linspace(low, 1, x.size)

    for n, low, level in [(5, 0.0, 2.0), (5, -0.5, 3.0), (9, 0.25, -1.0)]:
        x = ARRAYS["v"][:n]
        expected = np.clip(x, low, 1) + level * np.linspace(low, 1, n)
        assert shaped(lw.to_device(x), low, level).tolist() == expected.tolist()
    assert len(runs) == 1


@pytest.mark.spread
def test_at_takes_any_number_of_repeats(adapter):
    rng = np.random.default_rng(0)
    places = rng.permutation(np.repeat(np.arange(5), [70_000, 1, 256, 0, 700]))
    values, expected, x = (
        rng.integers(-99, 99, len(places), "i4"),
        np.ones(5, "i4"),
        ops.ones(5, "i4"),
    )
    np.add.at(expected, places, values)
    np.add.at(x, places, values)
    assert x.tolist() == expected.tolist()


def test_at_adds_short_runs_in_numpys_order(reference):
    rng = np.random.default_rng(0)
    places, values = rng.integers(0, 9, 1500), rng.normal(size=1500).astype("f4")
    expected, x = np.ones(9, "f4"), np.ones(9, "f4")
    np.add.at(expected, places, values)
    ops.add.at(x, places, values)
    assert x.tolist() == expected.tolist()


def test_arrays_on_the_host_give_numpys(reference):
    m = ARRAYS["m"]
    found = ops.mean(m), ops.concatenate([m, m]), ops.histogram(m)[1], ops.unique([2, 1, 2])
    assert list(map(type, found)) == [np.float64, np.ndarray, np.ndarray, np.ndarray]
    assert found[0] == pytest.approx(m.mean()) and found[3].tolist() == [1, 2]


def test_a_result_is_on_its_arguments_device(adapter):
    x = lw.to_device(ARRAYS["i"], REFERENCE)
    with pytest.raises(lw.ArgumentError, match="runs on"):
        ops.roll(x, 1)  # since `adapter` is current
    made = ops.ones_like(x), ops.meshgrid(x)[0], ops.eye(2, device=REFERENCE), ops.asarray(x)
    assert {array.device for array in made} == {REFERENCE}
    assert x.to_device(adapter).device is adapter


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("np.concatenate([m, c])", r"shapes \(4, 6\) and \(2, 3, 4\) cannot be joined"),
        ("np.concatenate([])", "at least one array"),
        ("np.concatenate([v, w], dtype=int)", "float64 does not convert to int64"),
        ("np.array([v, m[0]])", r"mixes the shapes \(11,\) and \(6,\)"),
        ("np.asarray([300], 'u1')", "does not convert to uint8"),
        ("np.asarray(v, 'f4', copy=False)", "takes a copy"),
        ("np.split(v, 2)", "11 elements do not split into 2"),
        ("np.arange(0, 1, 0)", "steps of 0 do not lead"),
        ("np.linspace(0, 1, -1)", "`num` must be at least 0"),
        ("np.repeat(v, -1)", "cannot be negative"),
        ("np.pad(v, 1, 'mirror')", "`mode` must be one of"),
        ("np.pad(e, 1, 'edge')", "axis 0 is empty"),
        ("np.percentile(v, 101)", "from 0 to 100"),
        ("np.histogram(v, [1, 0])", "must increase"),
        ("np.max(m, where=b)", "needs `initial=`"),
        ("np.add.at(i, [0], 0.5)", "int64 cannot take"),
        ("np.lib.stride_tricks.as_strided(v, (7,), (16,))", "leaves the array's memory"),
        ("np.lib.stride_tricks.as_strided(v, (2,), (4,))", "a multiple of 8"),
        ("v.view(complex)", "have a multiple of 16 bytes"),
        ("v[1:].view(complex)", "start at a multiple of 16 bytes"),
        ("v[::2].view('u1')", "be contiguous"),
        ("np.packbits(v)", "takes bools or integers"),
        ("np.add(v, v, casting='no')", "`casting` must be"),
        ("np.mean(m, 2)", "axis 2 is out of bounds"),
    ],
)
def test_a_bad_argument_says_why(line, message, reference):
    run, names = as_function(line)
    with pytest.raises(lw.ArgumentError, match=message):
        run(ops, *(lw.to_device(ARRAYS[name]) for name in names))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("np.histogram(s)[0]", "must be finite"),
        ("np.histogram(v, w)[0]", "must increase"),
        ("np.digitize(v, w)", "must be in order"),
        ("np.quantile(v, w)", "from 0 to 1"),
        ("np.nanargmax(g, 0)", "every element is NaN"),
        ("np.average(v, weights=w * 0)", "add up to zero"),
        ("np.unravel_index(i, (2, 2))[0]", "too large"),
        ("np.add.at(v, i + 9, 1); v", "out of bounds"),
        ("np.insert(v, i + 9, 1)", "out of bounds"),
    ],
)
def test_bad_data_is_a_fault_of_the_result(line, message, reference):
    run, names = as_function(line)
    with pytest.raises(lw.KernelError, match=message):
        run(ops, *(lw.to_device(ARRAYS[name]) for name in names)).numpy()


@pytest.mark.parametrize(
    ("dtype", "least", "extent"),
    [("i8", -(2**63), 200), ("i8", -7, 2**20), ("u8", 2**64 - 300, 299), ("i8", -(2**62), 2**63)],
)
def test_unique_of_many_wide_integers(reference, monkeypatch, dtype, least, extent):
    monkeypatch.setattr(ops.sets, "_FEWEST_NARROWED", 10)
    x = np.array([least + extent * k // 7 for k in (3, 7, 0, 3, 1, 7) * 2], dtype).reshape(3, 4)
    got = [ops.unique(x), *ops.unique(x, True, True, True)]
    for ours, numpys in zip(got, [np.unique(x), *np.unique(x, True, True, True)], strict=True):
        np.testing.assert_array_equal(ours, numpys, strict=True)
