"""Runs a line of numpy code with numpy, and with `lanewise.ops` in its place."""

import warnings

import numpy as np

import lanewise as lw
from lanewise import ops

_draw = np.random.default_rng(7)
ARRAYS = {
    "v": _draw.normal(size=11),
    "w": _draw.uniform(0.5, 2, 11),
    "t": np.sort(_draw.uniform(-2, 2, 11)),
    "m": _draw.normal(size=(4, 6)),
    "c": _draw.normal(size=(2, 3, 4)),
    "f": _draw.normal(size=(4, 6)).astype("f4"),
    "h": _draw.normal(size=7).astype("f2"),
    "z": _draw.normal(size=5) + 1j * _draw.normal(size=5),
    "i": np.array([3, 0, 2, 3, 1, 0, 3, 5, 2, 3, 1]),
    "k": _draw.integers(-9, 9, (4, 6)).astype("i4"),
    "u": np.array([200, 3, 0, 255, 3], "u1"),
    "b": _draw.random((4, 6)) < 0.5,
    "g": np.array([[1.5, np.nan, -2, 7], [np.nan, np.nan, 0.25, 3], [4, np.nan, -1, np.nan]]),
    "s": np.array([np.inf, -np.inf, np.nan, -0.0, 2.5, -0.5]),
    "e": np.zeros((0, 3)),
}


def as_function(line):
    """A function of `np` and the arrays that the line names. It returns the last expression."""
    names = [name for name in ARRAYS if name in _names_in(compile(line, "<line>", "exec"))]
    *statements, last = line.split("; ")
    found = {}
    exec(f"def run(np, {', '.join(names)}): {'; '.join([*statements, f'return {last}'])}", found)
    return found["run"], names


def _names_in(code):
    inner = (
        name for each in code.co_consts if hasattr(each, "co_names") for name in _names_in(each)
    )
    return {*code.co_names, *inner}


def assert_agrees(got, expected):
    if isinstance(expected, tuple | list):
        assert isinstance(got, tuple if isinstance(expected, tuple) else list)
        for part, wanted in zip(got, expected, strict=True):
            assert_agrees(part, wanted)
    elif not isinstance(expected, np.ndarray | np.generic):
        assert got == expected
    else:
        assert isinstance(got, lw.Array)
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "bui":
            np.testing.assert_array_equal(got.numpy(), expected)
        else:
            error = 2 * float(np.finfo(expected.dtype).eps) ** 0.85
            np.testing.assert_allclose(got.numpy(), expected, error, error)


def check(line, waits=False, fused=False, calls=1):
    """Unless it `waits`, the line may not download. Its arrays must end as numpy's do."""
    run, names = as_function(line)
    ours = (lambda *arrays: run(ops, *arrays)) if not fused else lw.fuse(lambda _, *a: run(ops, *a))
    for _ in range(calls):
        host = [ARRAYS[name].copy() for name in names]
        resident = list(map(lw.to_device, host))
        with warnings.catch_warnings(action="ignore"):
            expected = run(np, *host)
        anchor = [lw.zeros(1)] * fused  # so that the results stay on the device
        before = lw.device().stats().downloads
        got = ours(*anchor, *resident)
        assert waits or lw.device().stats().downloads == before
        assert_agrees(got, expected)
        assert_agrees(resident, host)
