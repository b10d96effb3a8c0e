"""`lanewise.ops` as the namespace of the array API standard, and as other libraries see it."""

import os
import pickle
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops

M = np.array([[1.5, -2, 4], [0, 3, 3]])


def test_an_array_names_its_namespace(reference):
    x = ops.zeros(1)
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2023.12") is ops
    with pytest.raises(ValueError, match=r"2025\.12"):
        x.__array_namespace__(api_version="2019.01")
    info = ops.__array_namespace_info__()
    assert info.default_device() is reference and reference in info.devices()
    assert info.default_dtypes()["real floating"] == x.dtype
    assert list(info.dtypes(kind=("bool", "complex floating"))) == [
        "bool",
        "complex64",
        "complex128",
    ]
    assert type(ops.finfo(ops.float32).eps) is float and ops.finfo(x).eps == 2**-52


def test_a_missing_name_says_so():
    with pytest.raises(AttributeError, match="numpy's `nditer` is missing from Lanewise"):
        ops.nditer  # noqa: B018
    with pytest.raises(AttributeError, match="did you mean `linspace`"):
        ops.linespace  # noqa: B018


def test_importing_it_compiles_nothing():
    code = "import sys, lanewise.ops as o; print(o.common.library.cache_info().currsize, "
    code += "*{'wgpu', 'scipy', 'numpy.random', 'numpy.testing'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "0\n"


def test_its_functions_pickle():
    assert all(
        pickle.loads(pickle.dumps(f)) is f for f in (ops.add, ops.nansum, ops.where, ops.percentile)
    )


def test_descending_sorts_are_stable(reference):
    x = ops.asarray([[1, 3, 1, 3], [2, 2, 5, 2]])
    assert ops.sort(x, descending=True).tolist() == [[3, 3, 1, 1], [5, 2, 2, 2]]
    assert ops.argsort(x, descending=True).tolist() == [[1, 3, 0, 2], [2, 0, 1, 3]]


def test_dlpack_goes_through_a_copy_on_the_host(runtime):
    x = ops.from_dlpack(M)
    assert x.device is runtime and np.from_dlpack(x[:, ::-1]).tolist() == M[:, ::-1].tolist()
    assert ops.from_dlpack(x, copy=False) is x
    for lend in (lambda: x.__dlpack__(copy=False), lambda: ops.from_dlpack(M, copy=False)):
        with pytest.raises(BufferError, match="cop"):
            lend()


@pytest.mark.parametrize(
    "call",
    [
        *("mean(x)", "std(x, axis=0)", "var(x)", "clip(x, 0, 1)", "round(x)", "cumprod(x)"),
        *("repeat(x, 2)", "squeeze(x)", "swapaxes(x, 0, 1)", "nonzero(x)[0]", "real(x)"),
        *("searchsorted(x[1], 3)", "concatenate([x, x])", "median(x)", "argsort(x)", "ravel(x)"),
    ],
)
def test_numpys_own_functions_give_what_they_always_have(call, reference):
    found, expected = (eval(f"np.{call}", {"np": np, "x": x}) for x in (lw.to_device(M), M))
    assert type(found) is type(expected) and np.array_equal(found, expected)


def test_numpys_ufuncs_bring_their_methods_to_the_device(reference):
    x = lw.to_device(M)
    for method in (np.multiply.reduce, np.maximum.accumulate, lambda x: np.add.outer(x, x)):
        assert isinstance(method(x), lw.Array) and method(x).tolist() == method(M).tolist()


def test_scipy_scikit_learn_and_xarray_dispatch_to_it():
    for name in ("scipy", "sklearn", "xarray"):
        if not find_spec(name):
            pytest.skip(f"{name} is not installed")
    # scipy reads its setting once, when it is first imported.
    settings = os.environ | {"SCIPY_ARRAY_API": "1", "LANEWISE_DEVICE": "reference"}
    script = Path(__file__).with_name("other_libraries.py")
    result = subprocess.run([sys.executable, script], env=settings, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
