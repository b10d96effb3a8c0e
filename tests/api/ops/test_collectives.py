"""Reductions, scans, sorts, gathers and products against numpy."""

from dataclasses import replace

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops
from lanewise.ir.interpreter.checker import Checker
from lanewise.ir.target import WEBGPU
from lanewise.ops import products, sorting, trees
from lanewise.runtime.reference import ReferenceDevice
from lanewise.testing import edge_values
from support.devices import ADAPTERS, IN_SPIRV, LOWERED, REFERENCE, label
from support.numbers import DTYPES, assert_same
from support.programs import build


def checking(name, kind, **limits):
    """The race checker, with the tiles of a GPU or of WebGPU's least limits."""
    device = ReferenceDevice(Checker)
    device.name = device.backend = name
    device.kind, device.target = kind, replace(WEBGPU, **limits)
    return device


WHOLE_SUBGROUPS = {"subgroups": True, "has_fixed_subgroups": True, "subgroup_size": 32}
CHECKERS = [
    checking("checked-small", "software"),
    checking("checked-large", "discrete", max_shared_bytes=48 << 10, **WHOLE_SUBGROUPS),
]


@pytest.fixture(params=[*CHECKERS, *ADAPTERS, *IN_SPIRV], ids=label)
def anywhere(request):
    with request.param:
        yield


@pytest.fixture(params=[REFERENCE, *ADAPTERS[:1]], ids=label)
def somewhere(request):
    with request.param:
        yield


def data(name, *shape, seed=0):
    """Floats are small whole numbers, so that any order of adding them is exact."""
    rng, dtype = np.random.default_rng(seed), DTYPES[name]
    if dtype.kind not in "ui":
        return rng.integers(-3, 4, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def widened(x):
    return x.astype("f8") if x.dtype.kind not in "bui" else x


SHAPES = [
    ((1,), None),
    ((257,), 0),
    ((70_001,), None),
    ((3, 20_000), 1),
    ((130, 5), 0),
    ((2, 3, 70, 2), (0, 2)),
    ((), None),
]


@pytest.mark.parametrize(("shape", "axis"), SHAPES, ids=str)
@pytest.mark.spread
def test_sums_and_scans_of_any_shape(shape, axis, anywhere):
    x = data("i64", *shape)
    assert_same(ops.sum(x, axis), x.sum(axis))
    if not isinstance(axis, tuple):
        assert_same(ops.cumsum(x, axis), x.cumsum(axis))
        assert_same(ops.argmin(x & 7, axis), (x & 7).argmin(axis))


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_reduces_and_scans(name, somewhere):
    x = data(name, 2, 1312)
    dtype = x.sum().dtype
    assert_same(ops.sum(x, -1, keepdims=True), widened(x).sum(-1, keepdims=True).astype(dtype))
    assert_same(ops.cumsum(x), widened(x).cumsum().astype(dtype))
    assert_same(ops.min(x, 0), x.min(0))
    assert_same(ops.argmax(x), widened(x).argmax())


def test_nan_and_empty_axes(somewhere):
    x, empty = np.float32([[1, np.nan, -5, np.nan], [2, 7, 7, -np.inf]]), np.zeros((0, 3), "i1")
    for name in ("min", "max", "argmin", "argmax", "any", "all"):
        assert_same(getattr(ops, name)(x, 1), getattr(np, name)(x, 1))
    for name in ("sum", "cumsum", "any", "all", "sort", "argsort"):
        assert_same(getattr(ops, name)(empty, 0), getattr(np, name)(empty, 0))
    assert ops.max(empty, 1).shape == (0,)
    for mistake in (
        lambda: ops.max(empty),
        lambda: ops.sum(x, 2),
        lambda: ops.sum(x, (0, 0)),
        lambda: ops.sum(x, out=np.zeros(2, "f4")),
    ):
        with pytest.raises(lw.ArgumentError):
            mistake()
    out = lw.zeros(2, "u1")
    assert ops.sum(np.full((2, 3), 100, "u1"), 1, out=out) is out and out.numpy().tolist() == [
        44,
        44,
    ]


def test_a_float_sum_repeats_and_is_accurate(adapter):
    host = np.random.default_rng(0).random(3_000_001, "f4")
    x = lw.to_device(host)
    (total,) = {float(x.sum()) for _ in range(5)}
    assert total == pytest.approx(host.sum(dtype="f8"), 3e-7)
    assert_same(ops.sum(np.ones(5000, "f2")), np.float16(5000))


@pytest.mark.parametrize("scale", [1e-30, 1, 1e37])
def test_norm_neither_overflows_nor_vanishes(scale, anywhere):
    x = (np.random.default_rng(0).standard_normal((2, 300)) * scale).astype("f4")
    x[1] = 0
    for keywords in (
        {},
        {"axis": 1},
        {"axis": 0, "ord": 1},
        {"axis": 1, "ord": np.inf, "keepdims": True},
    ):
        np.testing.assert_allclose(
            ops.norm(x, **keywords), np.linalg.norm(x.astype("f8"), **keywords), 1e-6
        )
    assert ops.norm(np.float32([1, -np.inf])) == np.inf and np.isnan(
        ops.norm(np.float32([np.nan, 1]))
    )


@pytest.mark.parametrize("n", [1, 100, 9001])
def test_a_users_function_need_not_commute(n, anywhere):
    """Composes maps x -> a * x + b, each packed as a:b."""
    source = "def then(f: u32, g: u32) -> u32:\n  return (f >> 16) * (g >> 16) << 16 | (f * (g >> 16) + g) & 0xFFFF"
    then, x, expected = build(source).then, data("u32", n) | 1 << 16, []
    a, b = 1, 0
    for each in x.tolist():
        a, b = a * (each >> 16) % 2**16, (b * (each >> 16) + each) % 2**16
        expected.append(a << 16 | b)
    assert ops.scan(then, x).tolist() == expected
    assert ops.reduce(then, x[1:], initial=int(x[0])) == expected[-1]
    assert ops.reduce("max", x) == x.max()


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((1,), 0), ((9, 256), -1), ((257,), None), ((9001, 2), 0), ((2, 8999), 1), ((700, 3), 1)],
    ids=str,
)
def test_sorting_is_stable(shape, axis, anywhere, monkeypatch):
    monkeypatch.setattr(sorting, "_LARGEST_MERGED", 18_000)
    x = data("i64", *shape) & -0x7000_0000_FFFF_FFFD & ~0x0FFF_FFF0_0000_0000
    keys, order = ops.sort(x, axis, return_indices=True)
    assert_same(keys, np.sort(x, axis))
    assert_same(order, np.argsort(x, axis, kind="stable"))


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_sorts(name, somewhere, monkeypatch):
    x = np.random.default_rng(0).choice(edge_values(name), 1500)
    order = np.argsort(widened(x), kind="stable")
    assert_same(ops.argsort(x), order)
    # It has another shape, so the call above is not replayed.
    monkeypatch.setattr(sorting, "_LARGEST_MERGED", 0)
    assert_same(ops.argsort(x[None]), order[None])
    assert ops.sort(x[:99]).tobytes() == x[order[order < 99]].tobytes()


@pytest.mark.spread
def test_a_repeated_call_is_replayed(adapter, monkeypatch):
    hosts = [data("i16", 3000, seed=seed) for seed in range(3)]
    arrays = list(map(lw.to_device, hosts))
    results = [
        (ops.cumsum(x), ops.sort(x), ops.dot(x, x), ops.dot(x, arrays[0])) for x in arrays[:2]
    ]
    monkeypatch.setattr(lw.Kernel, "__call__", None)
    x = arrays[2]
    results.append((ops.cumsum(x), ops.sort(x), ops.dot(x, x), ops.dot(x, arrays[0])))
    for x, found in zip(hosts, results, strict=True):
        for got, expected in zip(found, (x.cumsum(), np.sort(x), x @ x, x @ hosts[0]), strict=True):
            assert_same(got, expected)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((70, 131), None),
        ((2, 33, 9), (0, 2, 1)),
        ((3, 4, 1, 5), (3, 0, 2, 1)),
        ((7,), None),
        ((0, 3), None),
    ],
    ids=str,
)
def test_transpose(shape, axes, anywhere):
    for name in ("u8", "u64"):
        assert_same(ops.transpose(data(name, *shape), axes), data(name, *shape).transpose(axes))


PRODUCTS = [
    ((700,), (700,)),
    ((3, 300), (300,)),
    ((300,), (300, 5)),
    ((5, 2, 3), (3, 2)),
    ((5, 7, 8), (5, 8, 12)),
    ((2, 6, 700), (700, 4)),
    ((41, 600), (600, 44)),
    ((2, 1, 17, 3), (3, 3, 19)),
    ((130, 20), (20, 68)),
    ((67, 33), (33, 131)),
    ((2, 0), (0, 3)),
]


@pytest.mark.parametrize(("left", "right"), PRODUCTS, ids=str)
@pytest.mark.spread
def test_matmul_and_dot(left, right, anywhere):
    a, b = data("f32", *left), data("f32", *right, seed=1)
    assert_same(ops.matmul(a, b), a @ b)
    assert_same(ops.dot(a, b), np.dot(a, b))


@pytest.mark.parametrize("name", ["bool", "i8", "u32", "i64", "f16", "bf16"])
def test_every_dtype_multiplies(name, somewhere):
    a, b = data(name, 20, 36), data(name, 36, 24, seed=1)
    assert_same(lw.to_device(a) @ b, (widened(a) @ widened(b)).astype(a.dtype))


def test_a_long_sum_stays_inside_the_loop_budget(adapter):
    if adapter.backend != "vulkan" or "SwiftShader" in adapter.name:
        pytest.skip("it is slow, and one adapter with the budget shows as much")
    a, b = data("u32", 2, 1_100_000), data("u32", 1_100_000, 2)
    assert_same(ops.matmul(a, b), a @ b)


def test_the_least_limits_and_the_passes_agree(monkeypatch):
    a, b = data("i64", 20, 36), data("i64", 36, 24, seed=1)
    with CHECKERS[0]:
        assert_same(ops.matmul(a, b), a @ b)
    monkeypatch.setattr(LOWERED, "kind", "discrete")
    with LOWERED:
        x, y = data("f32", 68, 20), data("f32", 20, 72)
        assert_same(ops.matmul(x, y), x @ y)
        assert_same(ops.sum(data("u8", 40_000)), data("u8", 40_000).sum())


@pytest.mark.spread
def test_take_compress_and_bincount(anywhere):
    x, at = data("i16", 4, 5, 3), np.array([[0, -1], [4, 2]])
    assert_same(ops.take(x, at, 1), x.take(at, 1))
    for mode in ("wrap", "clip"):
        assert_same(ops.take(x, [-70, 7, 99], mode=mode), x.take([-70, 7, 99], mode=mode))
    with pytest.raises(IndexError, match="index -6 "):
        ops.take(x, [-6], 1)
    many = data("u16", 20_000)
    assert_same(ops.compress(many % 3 == 0, many), many[many % 3 == 0])
    assert_same(ops.compress([False, True], x, 2), x.compress([False, True], 2))
    assert ops.compress([False], many).shape == (0,)
    for values, least in ((many, 0), (many % 7, 10), (many[:0], 2)):
        assert_same(ops.bincount(values, minlength=least), np.bincount(values, minlength=least))
    with pytest.raises(lw.ArgumentError, match="from 0"):
        ops.bincount([1, -1])


def test_the_library_runs_in_a_browser(browser, monkeypatch):
    launch, device = CHECKERS[0].launch, CHECKERS[0]

    def send(program, *args):
        browser.assert_accepts(program.shader(WEBGPU).text)
        launch(program, *args)

    monkeypatch.setattr(device, "launch", send)
    x = data("i64", 40, 300)
    with device:
        ops.argsort(x), ops.sort(x, 0), ops.cumsum(x, 0), ops.argmax(x), ops.matmul(x, x.T)
        ops.bincount(x[0] & 7), ops.compress(x[0] > 0, x, 1), ops.norm(x.astype("f4"))


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("i8", (45_056,)), ("u1", (2, 100_016)), ("i4", (41_003,)), ("i8", (9000,))],
)
def test_a_group_takes_many_steps_along_a_row(dtype, shape, monkeypatch, runtime):
    monkeypatch.setattr(trees, "BUSY_GROUPS", 3)
    monkeypatch.setattr(trees, "_FEW_STEPS", 4)
    x = np.random.default_rng(0).integers(0, 2**64, shape, "u8").astype(dtype) | 1
    assert_same(ops.sum(x, -1), x.sum(-1))
    if dtype == "i4":
        assert_same(ops.argmin(abs(x)), abs(x).argmin())
        assert_same(lw.fuse(lambda x: ops.max(x * 3))(x), (x * 3).max())


@pytest.mark.parametrize("name", ["f32", "u8"])
@pytest.mark.spread
def test_reductions_of_awkward_shapes(name, anywhere, monkeypatch):
    monkeypatch.setattr(trees, "BUSY_GROUPS", 4)
    monkeypatch.setattr(trees, "_FEW_STEPS", 4)
    rng = np.random.default_rng(1)
    for _ in range(12):
        shape = (
            rng.choice([1, 2, 7, 300]),
            rng.choice([1, 3, 16, 65, 700]),
            rng.choice([1, 3, 4, 132]),
        )
        x = data(name, *shape[:2], shape[2] if np.prod(shape) < 10**5 else 1)
        assert_same(ops.sum(x, 1), x.sum(1))
        assert_same(ops.argmax(x, 1), x.argmax(1))


@pytest.mark.parametrize("name", DTYPES)
def test_the_first_extreme_is_found(name, somewhere):
    x = np.random.default_rng(0).choice(edge_values(name), (300, 4))
    assert_same(ops.argmax(x, 1), widened(x).argmax(1))
    assert_same(ops.argmin(x, 1), widened(x).argmin(1))


@pytest.mark.parametrize("name", ["i64", "u64", "f64"])
@pytest.mark.parametrize("shape", [(1, 9001, 1), (2, 700, 33)], ids=str)
@pytest.mark.spread
def test_the_first_wide_extreme_is_found_among_blocks(name, shape, anywhere, monkeypatch):
    monkeypatch.setattr(trees, "_FEW_STEPS", 1)
    rng = np.random.default_rng(0)
    x = np.zeros(shape, DTYPES[name])
    # Few enough that the first of several equal extremes lies in some later block.
    is_special = rng.random(shape) < 12 / shape[1]
    x[is_special] = rng.choice(edge_values(name), is_special.sum())
    for values in (x, np.minimum(x, 1), np.zeros_like(x)):
        assert_same(ops.argmax(values, 1), values.argmax(1))
        assert_same(ops.argmin(values, 1), values.argmin(1))


@pytest.mark.parametrize("name", ["u8", "f16", "f32", "i64"])
@pytest.mark.spread
def test_a_long_row_of_odd_length_keeps_its_last_elements(name, anywhere, monkeypatch):
    monkeypatch.setattr(trees, "_FEW_STEPS", 1)
    x = (np.arange(8207) % 7 == 0).astype(DTYPES[name])
    x[-3:] = 2, 5, 9
    assert_same(ops.sum(x), np.sum(x))
    assert_same(ops.argmax(x), x.argmax())
    assert_same(ops.dot(x, x[::-1].copy()), x.dot(x[::-1]))


@pytest.mark.parametrize(
    ("name", "k", "fewest"),
    [("f32", 20, 2), ("f32", 300, 30), ("f32", 261, 30), ("f64", 9, 1), ("f64", 6, 30)],
)
def test_products_in_the_tiles_of_a_large_gpu(name, k, fewest, monkeypatch):
    monkeypatch.setattr(products, "_FEWEST_TILES", fewest)
    a, b = data(name, 130, k), data(name, k, 72, seed=1)
    device = checking("tiled", "discrete", max_shared_bytes=48 << 10, exact_f64=("fma",))
    with device:
        assert_same(ops.matmul(a, b), a @ b)
        x = lw.to_device(a)
        assert_same(x @ x.mT, a @ a.T)


TURNED = [
    lambda a, b: a.mT @ b,
    lambda a, b: a @ b[:60, : a.shape[1]].mT,
    lambda a, b: a.mT @ b[:50, : a.shape[0]].mT,
    lambda a, b: a[1:, 2:].mT @ b[1:, ::-1],
    lambda a, b: a.mT @ a,
    lambda a, b: a @ a.mT,
    lambda a, b: a[:, :70].mT @ a[:, 2:72],
]


@pytest.mark.spread
@pytest.mark.parametrize("shape", [(72, 132), (69, 131)])
def test_products_read_transposes_in_place(shape, adapter):
    a, b = data("f32", *shape), data("f32", shape[0], 140, seed=1)
    for call in TURNED:
        assert_same(call(lw.to_device(a), lw.to_device(b)), call(a, b))


def test_a_product_with_its_own_transpose_is_not_replayed_for_another(runtime):
    a, b = data("f32", 70, 44), data("f32", 70, 44, seed=1)
    x, y = lw.to_device(a), lw.to_device(b)
    for call in (lambda p, q: p @ q.mT, lw.fuse(lambda p, q: p @ q.mT)):
        for second, host in [(x, a), (x, a), (y, b), (x, a)]:
            assert_same(call(x, second), a @ host.T)


SPELLINGS = [
    lambda xp, x: xp.sum(x, axis=(0,)),
    lambda xp, x: xp.sum(x, dtype=x.dtype, keepdims=True),
    lambda xp, x: xp.all(x),
    lambda xp, x: xp.any(x, 1),
    lambda xp, x: xp.transpose(x, (1, 0)),
    lambda xp, x: xp.take(x, [2, 0], axis=1),
    lambda xp, x: xp.maximum(x, 0.0) * -0.0,
    lambda xp, x: xp.where(x > 2, x, 1),
]


@pytest.mark.parametrize("call", SPELLINGS)
def test_every_spelling_of_a_call_is_replayed(call, runtime, monkeypatch):
    hosts = [np.arange(6.0).reshape(2, 3) - k for k in range(3)]
    results = [call(ops, lw.to_device(x)) for x in hosts[:2]]
    monkeypatch.setattr(lw.Kernel, "__call__", None)
    monkeypatch.setattr(lw.Function, "__call__", None)
    results.append(call(ops, lw.to_device(hosts[2])))
    for got, x in zip(results, hosts, strict=True):
        assert got.numpy().tobytes() == call(np, x).tobytes()


def test_a_replay_tells_equal_arguments_apart(runtime):
    x, y = lw.to_device(np.ones((2, 2), "f4")), lw.zeros((2, 2))
    for _ in range(3):
        assert [bool(np.signbit((x * zero).numpy()).all()) for zero in (0.0, -0.0)] == [False, True]
        assert ops.sum(x, (0,)).numpy().tolist() == [2, 2]
        with pytest.raises(lw.ArgumentError, match="integer"):
            ops.sum(x, (0.0,))
        assert ops.cumsum(x, 0, out=y) is y and ops.cumsum(y, 1, out=y) is y
        assert y.numpy().tolist() == [[1, 2], [2, 4]]


@pytest.mark.parametrize("k", [5, 12])
def test_a_short_first_step_adds_nothing_for_an_infinite_term(k, anywhere):
    a, b = abs(data("f32", 40, k)) + 1, abs(data("f32", k, 44, seed=1)) + 1
    a[3, 0] = b[0, 5] = np.inf
    assert_same(ops.matmul(a, b), (a[:, :, None] * b).sum(1))
