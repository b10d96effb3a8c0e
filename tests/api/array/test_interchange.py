"""Other libraries' arrays, pickles, and Dask."""

import array
import copy
import operator
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import lanewise as lw
from lanewise import ops
from support.processes import python

HERE = Path(__file__).parent
SOURCE = """
def plus(a: i64, b: i64) -> i64:
    return a + b

@kernel
def bump(x: InOut[i64[n]]):
    for i in grid(n):
        x[i] += 1
"""


class OnlyArray:
    def __init__(self, data):
        self.data = data

    def __array__(self, dtype=None, copy=None):
        return self.data


class OnlyDLPack:
    def __init__(self, data):
        self.__dlpack__, self.__dlpack_device__ = data.__dlpack__, data.__dlpack_device__


@pytest.fixture(scope="module")
def m():
    return lw.compile(SOURCE)


@pytest.mark.parametrize("wrap", [memoryview, OnlyArray, OnlyDLPack, lambda x: array.array("q", x)])
def test_inputs(wrap, m, runtime):
    data = wrap(np.array([1, -(2**62), 3]))
    assert m.plus(data, 1).tolist() == [2, 1 - 2**62, 4]
    assert ops.sum(data) == 4 - 2**62
    assert lw.to_device(data).numpy().tolist() == [1, -(2**62), 3]


@pytest.mark.parametrize(
    "wrap", [lambda x: x, lambda x: [x], lambda x: [(x, x)], lambda x: [[0, x[1]]], OnlyArray]
)
def test_a_mask_is_never_dropped(wrap, m, reference):
    data = wrap(np.ma.array([1, 2], mask=[False, True]))
    for call in (lambda x: m.plus(x, 1), ops.sum, lambda x: ops.add(x, 1), lw.to_device):
        with pytest.raises(lw.ArgumentError, match="mask would be lost"):
            call(data)


BIG = 2**60 + 1
WITH_NULLS = {
    "pandas": pd.Series([BIG, None], dtype="Int64", index=[0.5, 0.0]),
    "pandas over Arrow": pd.Series([BIG, None], dtype="int64[pyarrow]"),
    "pandas bools": pd.Series([True, None], dtype="boolean"),
    "pandas index": pd.Index([BIG, None], dtype="Int64"),
    "categories": pd.Categorical.from_codes([0, -1], [BIG]),
    "Arrow": pa.array([BIG, None]),
    "Arrow chunks": pa.chunked_array([[BIG], [None]], "int64"),
    "Arrow dictionary": pa.chunked_array([[BIG, None]]).dictionary_encode(),
    "frame": pd.DataFrame({"a": [0.5, 1], "b": pd.array([BIG, None])}),
    "table": pa.table({"a": [BIG, None]}),
    "list of columns": [pa.array([1, 2]), pa.array([BIG, None])],
}


@pytest.mark.parametrize("kind", WITH_NULLS)
def test_a_null_never_turns_integers_into_floats(kind, m, reference):
    calls = [lw.to_device, ops.sum, lw.fuse(lambda x: ops.add(x, 1)), lw.zeros(2, "f8").write]
    calls += [lambda x: m.plus(x, 1), lambda x: ops.add(x, 1), lambda x: ops.where(True, x, 0)]
    for call in calls:
        with pytest.raises(lw.ArgumentError, match="has nulls"):
            call(WITH_NULLS[kind])


def test_columns_that_lose_nothing(reference):
    for filled in (WITH_NULLS["pandas"].fillna(0), WITH_NULLS["Arrow"].fill_null(0)):
        assert lw.to_device(filled).numpy().tolist() == [BIG, 0]
    for floats in (pd.Series([0.5, None]), pd.array([0.5, None]), pa.array([0.5, None])):
        assert ops.isnan(floats).tolist() == [False, True]
    assert ops.sum(pd.DataFrame({"a": [1, 2], "b": [0.5, 0.25]})) == 3.75


@pytest.mark.parametrize("table", [pd.DataFrame, pa.table])
def test_a_table_does_not_round_its_integers(table, reference):
    with pytest.raises(lw.ArgumentError, match=r"column 1 .* would be rounded to float64"):
        lw.to_device(table({"a": [0.5], "b": [BIG]}))


def test_lanewise_imports_no_table_library():
    code = "import sys, lanewise.ops; print({'pandas', 'pyarrow'} & sys.modules.keys())"
    assert python(code).stdout == "set()\n"


@pytest.mark.parametrize(
    ("data", "advice", "follow"),
    [
        (np.array([(3, 0.5)], [("id", "i8"), ("x", "f4")]), "a['id']", lambda a: a["id"]),
        (np.array([3]).view("V8"), ".view(dtype)", lambda a: a.view("i8")),
        (np.ma.array([1], mask=[True]), ".filled(value)", lambda a: a.filled(3)),
    ],
)
def test_advice_works(data, advice, follow, m, reference):
    calls = [ops.positive, lambda x: m.plus(x, 0), lw.fuse(lambda x: x + 0)]
    for call in calls if data.dtype.names else [*calls, lw.to_device]:  # a device holds structs
        with pytest.raises(lw.ArgumentError) as caught:
            call(data)
        assert advice in str(caught.value)
        assert np.asarray(call(follow(data))).tolist() == [3]


def test_advice_for_an_array_with_no_astype(m, reference):
    x = pa.array([3.0])
    with pytest.raises(lw.ArgumentError, match=r"`np.asarray\(x\).astype\('int64'\)`"):
        m.plus(x, 1)
    assert m.plus(np.asarray(x).astype("int64"), 1).tolist() == [4]


def test_a_dtype_of_the_other_byte_order_is_refused(reference):
    x, swapped = lw.to_device([1, 2]), np.dtype("i8").newbyteorder()
    same = lw.compile('T = TypeVar("T")\ndef same(a: T) -> T:\n    return a').same
    calls = [x.view, x.astype, lambda t: lw.zeros(2, t), lambda t: lw.empty(2, t)]
    calls += [lambda t: x.sum(dtype=t), lambda t: ops.add(x, x, dtype=t), lambda t: same(x, T=t)]
    for call in calls:
        for dtype in (swapped, swapped.str):
            with pytest.raises(lw.ArgumentError, match="only the native byte order"):
                call(dtype)
        assert call(swapped.newbyteorder().str).dtype == "i8"


class Overrides:
    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        return ufunc.__name__


class OverridingArray(Overrides, OnlyArray):
    pass


class DecliningArray(OnlyArray):
    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        return NotImplemented


@pytest.mark.parametrize("other", [Overrides(), OverridingArray(np.arange(2))])
def test_another_librarys_ufuncs_go_first(other, reference):
    x = lw.to_device([1, 2])
    assert (np.add(x, other), x * other, x == other) == ("add", "multiply", "equal")
    assert (np.sinh(x, out=other), np.add(x, x, out=other)) == ("sinh", "add")


@pytest.mark.parametrize("wrap", [DecliningArray, pd.Series, OnlyArray, memoryview, list])
def test_other_arrays_stay_operands(wrap, reference):
    x, other = lw.to_device([1, 2]), wrap(np.array([1, 5]))
    assert np.add(x, other).numpy().tolist() == [2, 7]
    assert (x == other).numpy().tolist() == [True, False]


@pytest.mark.parametrize("other", [None, "text", object(), {}])
def test_what_is_no_array_is_unequal(other, reference):
    x = lw.to_device([1, 2])
    assert operator.eq(x, other) is False and operator.ne(other, x) is True


def test_a_list_that_holds_itself(m, reference):
    endless = []
    endless.append(endless)
    with pytest.raises(lw.ArgumentError, match="not a regular array"):
        m.plus(endless, 1)


def test_bytes_are_u8(m, reference):
    assert m.plus(b"\x01\xff", bytearray(b"\x02\x03")).tolist() == [3, 258]


def test_what_is_refused(m, reference):
    def on_a_gpu(**keywords):
        raise BufferError("cannot export to the CPU")

    tensor = OnlyDLPack(np.arange(3))
    tensor.__dlpack__ = on_a_gpu
    with pytest.raises(lw.ArgumentError, match=r"`a`.*cannot export"):
        m.plus(tensor, 1)
    with pytest.raises(lw.ArgumentError, match="its mask would be lost"):
        m.plus(np.ma.array([1]), 1)
    with pytest.raises(lw.ArgumentError, match="`x` of `bump` is written, so it must be a numpy"):
        m.bump(OnlyArray(np.arange(3)))


def test_times_pass_as_i64(m, runtime):
    times = np.array(["1969-12-31", "2026-01-01"], "datetime64[ns]")
    later = times + np.timedelta64(5, "ns")
    assert m.plus(times, np.array([5, 5], "timedelta64[ns]")).tolist() == later.view("i8").tolist()
    m.bump(times)
    assert (times == later - np.timedelta64(4, "ns")).all()


def test_a_pickle_needs_no_files(tmp_path):
    (tmp_path / "base.lw").write_text("STEP = 40\ndef up(x: u64) -> u64:\n    return x + STEP")
    (tmp_path / "top.lw").write_text(
        "from base import up\nfrom lanewise.hashes import splitmix64\n"
        "def f(x: u64) -> u64:\n    return up(x) + splitmix64(0)"
    )
    module = lw.load(tmp_path / "top.lw", optimize=False)
    data = pickle.dumps((module, module.f, lw.to_device([1, 2])))
    for path in tmp_path.glob("*.lw"):
        path.unlink()
    code = (
        f"import pickle; m, f, x = pickle.loads({data!r}); print(m.f(2), f(x.numpy().view('u8')))"
    )
    total = 0xE220A8397B1DCDAF + 40
    assert python(code).stdout == f"{total + 2} [{total + 1} {total + 2}]\n"
    assert pickle.loads(data)[1].wgsl() == module.f.wgsl() != lw.compile(SOURCE).plus.wgsl()


def test_a_closure_pickles_with_what_it_captured(m, reference):
    table = np.int64([5, 6])

    @lw.function
    def shifted(x: lw.i64) -> lw.i64:
        return m.plus(x, table[x])

    data = pickle.dumps(shifted)
    table[1] = 0
    assert (pickle.loads(data)(1), shifted(1), copy.deepcopy(shifted)(1)) == (7, 1, 1)


def test_under_dask():
    pytest.importorskip("dask")
    example = HERE.parents[2] / "examples" / "cluster" / "with_dask.py"
    result = subprocess.run([sys.executable, example], capture_output=True, text=True, timeout=300)
    assert "equals numpy's" in result.stdout, result.stderr


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "lshift",
        "rshift",
        "and",
        "or",
        "xor",
        "eq",
        "ne",
        "lt",
        "le",
        "gt",
        "ge",
    ],
)
def test_each_operator_is_numpys(name, reference):
    x, y, apply = np.array([7, 2, 3]), np.array([2, 5, 3]), getattr(operator, f"__{name}__")
    a, b = lw.to_device(x), lw.to_device(y)
    for ours, numpys in [((a, b), (x, y)), ((a, 3), (x, 3)), ((3, a), (3, x)), ((a, y), (x, y))]:
        assert np.array_equal(apply(*ours), apply(*numpys))
    if name != "truediv" and (in_place := getattr(operator, f"__i{name}__", None)):
        assert in_place(a, b) is a and np.array_equal(a, in_place(x, y))
