"""The math functions hold their stated error on the validation sets in numpy's wheel."""

import csv
from pathlib import Path

import numpy as np
import pytest

from lanewise import ops
from support import doubles
from support.numbers import ulp_errors

FOLDER = Path(np.__file__).parent / "_core" / "tests" / "data"
NAMES = [path.stem.rpartition("-")[2] for path in sorted(FOLDER.glob("umath-validation-*.csv"))]


def inputs(name, dtype):
    """Only the inputs: errors are measured from more digits than the outputs have."""
    rows = csv.reader((FOLDER / f"umath-validation-set-{name}.csv").read_text("utf-8").splitlines())
    bits = [int(row[1], 16) for row in rows if row and row[0] == f"np.{dtype}"]
    return np.array(bits, f"u{np.dtype(dtype).itemsize}").view(dtype)


@pytest.mark.spread
@pytest.mark.parametrize("name", NAMES)
def test_f32(name, adapter):
    x = inputs(name, "float32")
    x = x[~((x != 0) & (abs(x) < np.finfo("f4").tiny))]  # a device may flush subnormals
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(x.astype("f8"))
    assert ulp_errors(getattr(ops, name)(x), exact).max() <= 4


@pytest.mark.spread
@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="long double is no wider than f64")
@pytest.mark.parametrize("name", NAMES)
def test_f64(name, adapter):
    x, expression = inputs(name, "float64"), f"{name.replace('arc', 'a')}(a)"
    errors = doubles.ulp_errors(expression, getattr(ops, name)(x), [x])
    assert errors.max() <= doubles.LIMITS.get(expression, 2)
