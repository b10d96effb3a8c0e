"""The ufuncs and operators against numpy's, dtypes included."""

import operator

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops
from lanewise.ops import ufuncs
from lanewise.testing import edge_values
from support.numbers import DTYPES, assert_same

UFUNCS = sorted(ufuncs.NAMES)


def operands(*names):
    columns = np.meshgrid(*(edge_values(name) for name in names), indexing="ij", sparse=True)
    return [np.ascontiguousarray(column) for column in columns]


def compare(name, *arguments, **keywords):
    ours = getattr(ops, name)
    try:
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(*arguments, **keywords)
    except (TypeError, ValueError, OverflowError):
        with pytest.raises(lw.LanewiseError):
            ours(*arguments, **keywords)
        return
    if expected.dtype not in DTYPES.values():
        return
    got = ours(*arguments, **keywords)
    if expected.dtype.kind in "bui":
        return assert_same(got, expected, *arguments)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    tolerance = {2: 2**-7, 4: 2**-20, 8: 2**-50}[got.itemsize]
    # The terms of `logaddexp` cancel near 0, so its error there is that of numbers near 1.
    least = tolerance if "logaddexp" in name else 1e-37 if got.itemsize > 2 else 1e-7
    np.testing.assert_allclose(got.astype("f8"), expected.astype("f8"), tolerance, least)


@pytest.mark.parametrize("name", UFUNCS)
def test_every_ufunc_on_every_dtype(name, reference):
    for type_ in DTYPES:
        arguments = operands(*[type_] * getattr(np, name).nin)
        if name == "power" and type_[0] == "i":
            arguments[1] = arguments[1] & 127
        if name == "reciprocal" and type_[0] in "ui":  # numpy's of 0 depends on the platform
            arguments[0] = arguments[0][arguments[0] != 0]
        compare(name, *arguments)


@pytest.mark.parametrize("name", ["add", "floor_divide", "less", "right_shift"])
def test_mixed_dtypes_and_python_numbers(name, reference):
    for left in DTYPES if name != "floor_divide" else ("u8", "i32", "i64", "f16"):
        for right in ("bool", "i8", "u16", "i32", "u64", "f32"):
            compare(name, *operands(left, right))
        for number in (True, 3, -1, 300, 2**62 if left == "bool" else 2**63, 0.5):
            compare(name, *operands(left), number)
    compare(name, 7, 2)
    compare(name, -1, np.arange(3, dtype="u1"))


@pytest.mark.spread
def test_operators_and_numpy_functions_stay_on_the_device(adapter):
    a, b = np.arange(-6, 6, dtype="i4").reshape(3, 4), np.array([1, 2, 3, 200], "u1")
    x = lw.to_device(a)
    names = [
        "add",
        "sub",
        "mul",
        "floordiv",
        "mod",
        "pow",
        "and_",
        "or_",
        "xor",
        "lshift",
        "rshift",
        "eq",
        "ne",
        "lt",
        "le",
        "gt",
        "ge",
    ]
    for function in (getattr(operator, name) for name in names):
        assert isinstance(function(x, b), lw.Array)
        assert_same(function(x, b), function(a, b))
    assert_same(b - abs(-x) * ~x + 1, b - abs(-a) * ~a + 1)
    assert_same(np.sqrt(x.astype("f32") * x.astype(np.float16)), abs(a).astype("f4"))
    assert_same(np.maximum.reduce(x) + np.sum(x, axis=0), a.max(0) + a.sum(0))
    assert (x == a).all() and not (x != a).any() and int(x.max()) == 5
    with pytest.raises(lw.ArgumentError, match=r"no `np.isnat`; use its `.numpy\(\)`"):
        np.isnat(x)


def test_out_and_updates_in_place(runtime):
    x, host = lw.to_device(np.arange(6, dtype="u1")), np.zeros((2, 3), "i8")
    rows = x.reshape(2, -1)
    x += 254
    x *= x
    assert rows.numpy().tolist() == [[4, 1, 0], [1, 4, 9]]
    assert ops.negative(rows, out=host) is host and host[1].tolist() == [255, 252, 247]
    assert ops.add(x, x, dtype="u16").dtype == "u2" and x.view(lw.i8).dtype == "i1"
    for mistake in (
        lambda: ops.add(x, 0.5, out=x),
        lambda: x + 256,
        lambda: x + host,
        lambda: x.reshape(4),
        lambda: x + "a",
    ):
        with pytest.raises(lw.ArgumentError):
            mistake()


def test_where_and_astype(device):
    flags, (a, b) = np.array([[0], [2]]), (np.array([1, -2, 3], "i1"), np.float32([0.5, 300.7, -1]))
    for x, y in ((a, b), (a, 7), (1, b), (True, a)):
        assert_same(ops.where(flags, x, y), np.where(flags, x, y))
    assert ops.astype(b, "u1").tolist() == [0, 255, 0]
    assert_same(ops.astype(a, np.uint64), a.astype("u8"))


@pytest.mark.parametrize("name", ["u8", "i8", "f4", "u1"])
def test_a_dtype_means_what_it_does_to_numpy(name, reference):
    x = lw.zeros(2, name)
    made = [x, x.astype(name), x.view(name), ops.add(x, x, dtype=name), x.sum(dtype=name)]
    assert {array.dtype for array in made} == {np.dtype(name)}


@pytest.mark.parametrize("dtype", ["u1", "i8"])
def test_an_update_in_place_needs_no_copy(dtype, runtime, monkeypatch):
    host = [np.arange(k, k + 1001).astype(dtype) for k in range(3)]
    resident = list(map(lw.to_device, host))
    monkeypatch.setattr(runtime, "duplicate", None)
    for library, (x, y, z) in [(np, host), (ops, resident)]:
        for _ in range(3):
            x += y
            x += y
            library.add(x, y, out=z)
            library.add(x, y, out=z)
            library.add(z, y, out=y)
            x *= x
            x ^= 5
    for got, expected in zip(resident, host, strict=True):
        assert_same(got.numpy(), expected)
