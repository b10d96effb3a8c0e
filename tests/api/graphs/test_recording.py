"""When `lw.fuse` runs the Python function, and what it lets that function do."""

import array
import pickle
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import make_dataclass

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops

X = np.arange(12, dtype=np.int64) - 4


def counting(function):
    def counted(*args, **keywords):
        runs.append(None)
        return function(*args, **keywords)

    runs = []
    return lw.fuse(counted), runs


@lw.fuse
def affine(x, a, b=1):
    """Scales and shifts."""
    return x * a + b


def test_new_data_scalars_and_sizes_neither_record_nor_compile(adapter):
    fused, runs = counting(lambda x, k: (x * (k + 1) ^ x.size) // k)
    fused(X, 3)
    misses = adapter.stats().pipeline_misses
    for size, k in [(12, 5), (1000, -7), (1, 2**40), (0, 1), (70_001, 9)]:
        x = np.arange(size) * 11
        np.testing.assert_array_equal(fused(x, k), (x * (k + 1) ^ size) // k, strict=True)
    assert (len(runs), adapter.stats().pipeline_misses) == (1, misses)


def test_each_signature_is_recorded_once(reference):
    fused, runs = counting(lambda x, negate: -x if negate else x + 1)
    for _ in range(2):
        assert fused(X, True).tolist() == (-X).tolist()
        assert fused(X, False).tolist() == (X + 1).tolist()
        assert fused(X.astype("i1"), True).dtype == "i1"
        assert fused(X.reshape(3, 4), True).shape == (3, 4)
    assert len(runs) == 4


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: x + 1 if k > 2 else x - k,
        lambda x, k: sum(x * step for step in range(k)),
        lambda x, k: x * len(x) + k,
        lambda x, k: x + 1 if x.shape[0] % 2 else x * k,
        lambda x, k: x * [10, 20, 30, 40, 50][k],
        lambda x, k: x + np.arange(x.size) * k,
        lambda x, k: x + int(str(k) * 2),
        lambda x, k: x * {1: 5}.get(k, 6),
        lambda x, k: x * np.int64(k) + np.maximum(k, 2),
        lambda x, k: x.reshape(-1, k).sum(axis=1),
        lambda x, k: x.reshape(-1, 4).sum(axis=k % 2),
        lambda x, k: x / k + k**0.5,
    ],
)
def test_python_may_depend_on_sizes_and_scalars(function, reference):
    fused = lw.fuse(function)
    for x, k in [(X, 1), (X, 3), (np.tile(X, 3), 2), (X, 4), (X, 1), (np.tile(X, 3), 3)]:
        np.testing.assert_array_equal(fused(x, k), function(x, k), strict=True)


def test_the_sign_of_zero_is_a_new_scalar(runtime):
    fused, x = lw.fuse(ops.copysign), lw.to_device(np.ones(2, "f4"))
    out = lw.empty(2)
    for sign in (0.0, -0.0, 0.0):
        fused(x, sign, out=out)
        assert out.numpy().tolist() == [np.copysign(1, sign)] * 2


def test_a_scalar_that_does_not_fit_is_refused_on_replay(reference):
    assert affine(np.uint8([1]), 200).tolist() == [201]
    with pytest.raises(lw.ArgumentError, match="300"):
        affine(np.uint8([1]), 300)


def test_shapes_are_checked_on_replay(reference):
    assert affine(X, X, X).tolist() == (X * X + X).tolist()
    with pytest.raises(lw.ArgumentError, match="broadcast"):
        affine(X, X[:5], X)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + 1 if x.sum() > 0 else x,
        lambda x: x * int(x.max()),
        lambda x: x.numpy(),
        lambda x: np.asarray(x + 1),
        lambda x: [x for _ in range(x.min())],
        lambda x: ops.compress(x > 0, x),
        lambda x: ops.bincount(abs(x)),
        lambda x: x.write([1]),
    ],
)
def test_python_cannot_depend_on_contents(function, reference):
    with pytest.raises(lw.ArgumentError, match="a fused function cannot read or write"):
        lw.fuse(function)(X)
    assert ops.add(X, 1).tolist() == (X + 1).tolist()


def test_nor_on_those_of_a_captured_array(reference):
    flag = lw.to_device(np.int32([1]))
    with pytest.raises(lw.ArgumentError, match="a fused function cannot read or write"):
        lw.fuse(lambda x: x + flag.item())(X)


def test_a_captured_device_array_is_read_and_written_at_each_call(runtime):
    total = lw.zeros(12, "i64")
    add = lw.fuse(lambda x: ops.add(total, x * 2, out=total))
    for _ in range(3):
        assert add(X) is total
    assert total.numpy().tolist() == (X * 6).tolist()


def test_a_stand_in_cannot_be_used_by_another_thread(reference):
    with ThreadPoolExecutor(1) as pool, pytest.raises(lw.ArgumentError, match="another thread"):
        lw.fuse(lambda x: pool.submit(lambda: x + 1).result())(X)


def test_arguments_and_results_may_be_nested(reference):
    Pair = namedtuple("Pair", "low high")
    fused = lw.fuse(lambda d: {"pair": Pair(d["x"] - d["by"][0], d["x"] + 1), "n": d["x"].size})
    for x, by in [(X, 2), (X[:3], 5)]:
        result = fused({"x": x, "by": (by,)})
        assert result["pair"].low.tolist() == (x - by).tolist()
        assert result["pair"].high.tolist() == (x + 1).tolist()
        assert result["n"] == x.size


def test_host_arrays_are_updated_in_place(runtime):
    def step(x, y):
        x += y
        return x

    x, fused = X.copy(), lw.fuse(step)
    assert fused(x, X) is x
    fused(x, x)
    assert x.tolist() == (X * 4).tolist()
    with pytest.raises(lw.ArgumentError, match="`x` and `y` overlap"):
        fused(x[1:], x[:-1])
    x.flags.writeable = False
    with pytest.raises(lw.ArgumentError, match="`x`"):
        fused(x, X)


def test_fused_functions_nest_and_are_methods(reference):
    class Scaler:
        @lw.fuse
        def twice(self, x):
            return affine(affine(x, 2), 3, b=0)

    scaler = Scaler()
    assert scaler.twice(X).tolist() == ((X * 2 + 1) * 3).tolist()
    assert len(scaler.twice.graph(X).fused) == 1


def test_it_keeps_its_name_and_pickles(reference):
    assert (affine.__name__, affine.__doc__) == ("affine", "Scales and shifts.")
    assert pickle.loads(pickle.dumps(lw.fuse(np.add)))(X, 2).tolist() == (X + 2).tolist()


def test_threads_share_one(adapter):
    def work(k):
        with adapter:
            return affine(X, k, k).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(40))) == [(X * k + k).tolist() for k in range(40)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: lw.fuse(lambda d: d.update(x=d["x"] + 1))({"x": X}),
            "cannot change a list or dict",
        ),
        (lambda: lw.fuse(3), "takes a function"),
        (lambda: affine({1, 2}, 1), "`x` is a set"),
        (lambda: affine(np.array(["a"]), 1), "`x` is str32"),
        (lambda: lw.fuse(lambda x: object())(X), "not object"),
    ],
)
def test_bad_uses(call, message, reference):
    with pytest.raises(lw.ArgumentError, match=message):
        call()


@pytest.mark.parametrize("order", [1, -1])
def test_a_caught_exception_is_a_branch(order, reference):
    def cautious(x, k):
        try:
            scale = 12 // k
        except ZeroDivisionError:
            scale = 0
        try:
            return ops.max(x) * scale
        except lw.ArgumentError:
            return ops.sum(x) - 1

    fused = lw.fuse(cautious)
    for x, k, expected in [(X[:0], 0, -1), (X, 0, 0), (X, 2, 42), (X[:0], 2, -1)][::order]:
        assert fused(x, k) == expected


def test_an_attribute_updated_in_place_stays_the_users_array(runtime):
    class Counter:
        x = lw.to_device(X)

        @lw.fuse
        def step(self):
            self.x += 1
            self.x *= 2

    counter = Counter()
    counter.step()
    counter.step()
    assert counter.x is Counter.x
    assert counter.x.numpy().tolist() == (X * 4 + 6).tolist()


def test_captured_host_data_is_taken_at_each_call(reference):
    offsets = array.array("q", [5])
    fused = lw.fuse(lambda x: (ops.add(x, offsets), np.ones(2)))
    fused(X)
    offsets[0] = 0
    assert [part.tolist() for part in fused(X[:2])] == [[-4, -3], [1, 1]]


def test_equal_settings_of_different_types_are_different(reference):
    Settings = make_dataclass("Settings", ["scale"], frozen=True)
    fused = lw.fuse(lambda x, settings: x * settings.scale)
    assert [fused(X, Settings(scale)).dtype for scale in (1, 1.0)] == ["i8", "f8"]


def test_a_scalars_error_names_its_own_kernel(reference):
    plus = lw.compile("def plus(x: i64, k: u8) -> i64:\n  return x + k").plus
    fused = lw.fuse(lambda x, k: plus(x * 2, k) - 1)
    fused(X, 1)
    with pytest.raises(lw.ArgumentError, match="`k` of `plus` is u8"):
        fused(X, 256)
