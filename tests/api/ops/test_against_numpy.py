"""The functions that the others are composed from, against numpy, on seeded random calls.

Where numpy answers, the library must give the same dtype, shape and values. Where numpy raises, the
library may answer, but may raise only its own errors. `LANEWISE_EXAMPLES` sets how many are drawn.
"""

import os
import random
import warnings
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops
from lanewise.ops import ufuncs
from lanewise.testing import edge_values
from support.numbers import DTYPES

EXAMPLES = int(os.environ.get("LANEWISE_EXAMPLES", "8"))
UFUNCS = sorted(ufuncs.NAMES)
APPROXIMATE = {
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "power", "hypot", "norm"),
    *("sin", "cos", "tan", "tanh", "arcsin", "arccos", "arctan", "arctan2"),
    *("sinh", "cosh", "arcsinh", "arccosh", "arctanh", "cbrt"),
    *("logaddexp", "logaddexp2", "float_power", "deg2rad", "rad2deg"),
}
EITHER_ZERO = {"minimum", "maximum", "min", "max", "dot", "sort", "reduce", "scan"}
EITHER_ZERO |= {"fmin", "fmax"}
FOLDS = [np.add, np.multiply, np.minimum, np.maximum, np.bitwise_and, np.bitwise_or, np.bitwise_xor]
FOLDS += [np.logical_and, np.logical_or, np.logical_xor]
NUMBERS = [True, False, 0, 1, 2, -1, 7, 300, 2**31, 2**63, -(2**63), 2**70]
NUMBERS += [0.5, -0.0, 0.1, -2.5, 1e10, 1e300, float("inf"), float("nan")]
# numpy's own sums of bf16 round at every step, and its casts and promotion have gaps.
WITHOUT_BF16 = [name for name in DTYPES if name != "bf16"]


@dataclass
class Call:
    """Arguments that suit both numpy's function and the library's."""

    args: list
    keywords: dict = field(default_factory=dict)
    numpy: object = None
    """What gives the expected answer, if not numpy's function of the same name."""
    may_refuse: bool = False
    """numpy wraps or truncates a Python number in silence here."""
    other_dtypes: list = field(default_factory=lambda: [DTYPES[name] for name in WITHOUT_BF16])
    """Those that `out` may have, besides the result's."""


class Draws(random.Random):
    """The parts of a call."""

    def dtype(self, names=WITHOUT_BF16):
        return DTYPES[self.choice(names)]

    def shape(self, ranks=(0, 1, 1, 2, 2, 3)):
        return tuple(self.choice([0, 1, 1, 2, 2, 3, 3, 4, 5]) for _ in range(self.choice(ranks)))

    def broadcastable(self, shape):
        return tuple(self.choice([n, n, n, 1]) for n in shape[self.choice([0, 0, 0, 1, 3]) :])

    def array(self, shape, pool):
        return pool[[self.randrange(len(pool)) for _ in range(int(np.prod(shape)))]].reshape(shape)

    def edges(self, shape, names=WITHOUT_BF16):
        return self.array(shape, edge_values(self.dtype(names)))

    def summands(self, shape):
        """Sums of these floats are exact in any order, and every integer type holds them."""
        dtype = self.dtype()
        if dtype.kind != "f" and self.random() < 0.5:
            return self.array(shape, np.array([0, 1, 2, 3]).astype(dtype))
        if dtype.kind != "f":
            return self.array(shape, edge_values(dtype))
        return self.array(shape, np.array([-0.0, -0.0, 0, 0.5, 1, 1.5, 2], dtype))

    def spelled(self, array):
        """As itself, or as something else that numpy takes for an array."""
        form = self.choice(["array"] * 5 + ["list", "scalar", "swapped", "fortran"])
        if array.dtype.name == "bfloat16":
            return array
        if form == "list":
            # numpy's `dot` gives an empty list no dtype, and a list of u64 may become floats.
            return array.tolist() if array.size and array.dtype != "u8" else array
        if form == "swapped":
            return array.astype(array.dtype.newbyteorder())
        return {"array": array, "scalar": array[()], "fortran": array.copy("F")}[form]

    def operand(self, shape, names=WITHOUT_BF16):
        if self.random() < 0.2:
            return self.choice(NUMBERS)
        return self.spelled(self.edges(self.broadcastable(shape), names))

    def axis(self, rank, tuples=False):
        if tuples and self.random() < 0.3:
            axes = self.sample(range(rank), self.randint(0, rank))
            return tuple(axis - rank * self.randint(0, 1) for axis in axes)
        return self.choice([None, rank, *range(-rank, rank), *range(-rank, rank), 0, -1])

    def some(self, **keywords):
        return {key: value for key, value in keywords.items() if self.random() < 0.5}


def ufunc_call(draw, name):
    shape, names = draw.shape(), draw.choice([list(DTYPES), [draw.choice(list(DTYPES))]])
    args = [draw.operand(shape, names) for _ in range(getattr(np, name).nin)]
    is_huge = all(type(x) in (bool, int, float) for x in args) and 2**70 in args
    return Call(args, {"dtype": draw.dtype()} if draw.random() < 0.2 else {}, may_refuse=is_huge)


def part_call(draw, name):
    return Call([draw.array(draw.shape(), edge_values(draw.choice(["c8", "c16", "f4", "i2"])))])


def comparable_dtypes(x, is_extreme):
    """The `dtype` and `out` for which numpy's reduction does not depend on the order.

    It rounds large integers at every step of a float sum, and passes the first element through
    `out`, so that a narrow one changes which is the extreme.
    """
    dtypes = [DTYPES[name] for name in WITHOUT_BF16]
    if is_extreme:
        return [to for to in dtypes if np.can_cast(x.dtype, to)]
    if x.dtype.kind == "f" or ((x >= 0) & (x <= 3)).all():
        return dtypes
    return [to for to in dtypes if to.kind in "ui" and np.result_type(x.dtype, to).kind in "ui"]


def reduction_call(draw, name):
    adds = name in ("sum", "cumsum")
    x = (draw.summands if adds else draw.edges)(draw.shape())
    keywords = draw.some(axis=draw.axis(x.ndim, tuples=name not in ("argmin", "argmax", "cumsum")))
    keywords |= draw.some(keepdims=True) if name != "cumsum" else {}
    others = comparable_dtypes(x, name in ("min", "max"))
    keywords |= draw.some(dtype=draw.choice(others)) if adds else {}
    return Call([draw.spelled(x)], keywords, other_dtypes=others)


def fold_call(draw, name):
    ufunc, x = draw.choice(FOLDS), draw.summands(draw.shape())
    keywords = {"axis": draw.axis(x.ndim, tuples=name == "reduce")}
    others = comparable_dtypes(x, ufunc in (np.minimum, np.maximum))
    keywords |= draw.some(dtype=draw.choice(others))
    keywords |= draw.some(keepdims=True, initial=draw.choice([1, 2])) if name == "reduce" else {}
    method = ufunc.reduce if name == "reduce" else ufunc.accumulate
    numpy = lambda _, *args, **keywords: method(*args, **keywords)  # noqa: E731
    return Call([ufunc, draw.spelled(x)], keywords, numpy, "initial" in keywords, others)


def norm_call(draw, name):
    x = draw.summands(draw.shape())
    keywords = draw.some(axis=draw.axis(x.ndim, tuples=True), keepdims=True)
    keywords |= draw.some(ord=draw.choice([1, 2, np.inf, "fro"]))
    axis = keywords.get("axis")
    rank = x.ndim if axis is None else np.size(axis)
    is_matrix_norm = rank == 2 and keywords.get("ord", "fro") != "fro"
    return Call([draw.spelled(x)], keywords, np.linalg.norm, may_refuse=is_matrix_norm)


def sort_call(draw, name):
    x = draw.edges(draw.shape())
    numpy = partial(getattr(np, name), kind="stable")
    return Call([draw.spelled(x)], draw.some(axis=draw.axis(x.ndim)), numpy)


def product_call(draw, name):
    left, right = draw.shape(), list(draw.shape())
    if left and right:
        right[-min(len(right), 2)] = left[-1]
    args = [draw.spelled(draw.summands(shape)) for shape in (left, tuple(right))]
    return Call(args, draw.some(dtype=draw.dtype()) if name == "matmul" else {})


def transpose_call(draw, name):
    x = draw.edges(draw.shape(), list(DTYPES))
    axes = [axis - x.ndim * draw.randint(0, 1) for axis in draw.sample(range(x.ndim), x.ndim)]
    return Call(
        [draw.spelled(x)], draw.some(axes=draw.choice([axes, tuple(axes), np.array(axes, int)]))
    )


def take_call(draw, name):
    x = draw.edges(draw.shape(), list(DTYPES))
    pool = np.array(draw.choice([[0, 1, -1], [0], [0, 2, -9, 77]]))
    at = draw.array(draw.shape(), pool.astype(draw.choice(["?", "u1", "i1", "u4", "i4", "i8"])))
    keywords = draw.some(axis=draw.axis(x.ndim), mode=draw.choice(["raise", "wrap", "clip"]))
    return Call([draw.spelled(x), draw.spelled(at)], keywords)


def compress_call(draw, name):
    x, flags = draw.edges(draw.shape()), draw.summands(draw.shape([1]))
    return Call([draw.spelled(flags), draw.spelled(x)], draw.some(axis=draw.axis(x.ndim)))


def bincount_call(draw, name):
    shape = draw.shape([1])
    x = draw.array(shape, np.array([0, 1, 1, 5, 100]).astype(draw.dtype()))
    keywords = draw.some(weights=draw.spelled(draw.edges(shape)), minlength=draw.choice([0, 3, 9]))
    return Call([draw.spelled(x)], keywords)


def where_call(draw, name):
    shape = draw.shape()
    args = [draw.operand(shape) for _ in range(3)]
    return Call(args, may_refuse=any(type(side) is int and not 0 <= side < 128 for side in args))


def astype_call(draw, name):
    x, to = draw.edges(draw.shape()), draw.dtype()
    to = draw.choice([to, to.type, to.name, to.str, int, float, bool, "int"])
    if (
        x.dtype.kind == "f" and np.dtype(to).kind in "ui"
    ):  # out of range, numpy's depends on the platform
        x = draw.array(x.shape, np.array([-0.0, 0.9, 1.5, 127], x.dtype))
    return Call([draw.spelled(x), to], numpy=lambda x, to: np.asarray(x).astype(to))


CALLS = {
    **dict.fromkeys(["real", "imag"], part_call),
    **dict.fromkeys(UFUNCS, ufunc_call),
    **dict.fromkeys(
        ["sum", "cumsum", "min", "max", "argmin", "argmax", "any", "all"], reduction_call
    ),
    **dict.fromkeys(["reduce", "scan"], fold_call),
    **dict.fromkeys(["sort", "argsort"], sort_call),
    **dict.fromkeys(["dot", "matmul"], product_call),
    "norm": norm_call,
    "transpose": transpose_call,
    "take": take_call,
    "compress": compress_call,
    "bincount": bincount_call,
    "where": where_call,
    "astype": astype_call,
}
NO_OUT_IN_NUMPY = {"sort", "argsort", "norm", "transpose", "bincount", "where", "astype"}


def numpys_answer(name, call, **more):
    """None if numpy raises, or answers in a type that Lanewise lacks."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        warnings.simplefilter("error", DeprecationWarning)
        try:
            answer = np.asarray(
                (call.numpy or getattr(np, name))(*call.args, **call.keywords, **more)
            )
        except (TypeError, ValueError, OverflowError, IndexError, DeprecationWarning):
            return None
    answer = answer.astype(answer.dtype.newbyteorder("="))
    return answer if answer.dtype in DTYPES.values() else None


def assert_matches(got, expected, name, coarsest):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if got.dtype.kind in "bui":
        return np.testing.assert_array_equal(got, expected)
    has_signed_zeros = name not in EITHER_ZERO and (name, got.dtype.name) != ("sign", "bfloat16")
    with np.errstate(invalid="ignore"):
        got, expected = got.astype("f8"), expected.astype("f8")
    if name in APPROXIMATE:
        rtol, atol = {2: (2**-7, 1e-7), 4: (2**-20, 1e-37), 8: (2**-50, 1e-307)}[coarsest]
        return np.testing.assert_allclose(
            got, expected, rtol, rtol if "logaddexp" in name else atol
        )
    np.testing.assert_array_equal(got, expected)
    if has_signed_zeros:
        np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


def is_cast_defined(array, to):
    """Out of range, numpy's cast from a float to an integer depends on the platform."""
    if array.dtype.kind in "bui" or to.kind not in "ui":
        return True
    return all(0 <= value < 128 for value in array.astype("f8").flat)


def check(name, seed):
    """Whether numpy had an answer to hold the library to."""
    draw = Draws(f"{name} {seed}")
    call = CALLS[name](draw, name)
    plain = expected = numpys_answer(name, call)
    keywords = dict(call.keywords)
    if plain is not None and draw.random() < 0.35 and name not in ("astype", "real", "imag"):
        to = (
            plain.dtype
            if name in NO_OUT_IN_NUMPY
            else draw.choice([plain.dtype, draw.choice(call.other_dtypes)])
        )
        to = to if is_cast_defined(plain, to) else plain.dtype
        keywords["out"] = np.ones(plain.shape, to)
        if name not in NO_OUT_IN_NUMPY:
            expected = numpys_answer(name, call, out=keywords["out"].copy())

    def placed(value):
        return lw.to_device(value) if type(value) is np.ndarray and draw.random() < 0.5 else value

    args = list(map(placed, call.args))
    keywords = {key: value if key == "axes" else placed(value) for key, value in keywords.items()}
    try:
        try:
            result = getattr(ops, name)(*args, **keywords)
            got = np.asarray(result)
        except lw.LanewiseError:
            if expected is None or call.may_refuse:
                return False
            raise
        if expected is None:
            return False
        if "out" in keywords:
            assert result is keywords["out"]
        else:
            resident = any(isinstance(x, lw.Array) for x in (*args, *keywords.values()))
            assert isinstance(result, lw.Array) == resident
        assert_matches(got, expected, name, max(min(plain.itemsize, got.itemsize), 2))
    except Exception as problem:
        problem.add_note(f"seed {seed}: {name}(*{call.args}, **{keywords})")
        raise
    return True


@pytest.mark.parametrize("name", CALLS)
def test_random_calls(name, reference):
    count = EXAMPLES if name in UFUNCS else 3 * EXAMPLES
    assert sum(check(name, seed) for seed in range(count))


@pytest.mark.parametrize("name", ["add", "less", "sum", "cumsum", "reduce", "matmul", "where"])
@pytest.mark.spread
def test_random_calls_on_an_adapter(name, adapter):
    assert any(check(name, seed) for seed in range(1000, 1050))
