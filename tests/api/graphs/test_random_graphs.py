"""Random pipelines with aliasing, in-place updates and broadcasting, fused and in numpy."""

import operator
import os
import random
from types import SimpleNamespace

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops
from support.devices import ADAPTERS, REFERENCE

GRAPHS = int(os.environ.get("LANEWISE_GRAPHS", "40"))
KERNELS = """
T = TypeVar("T")

@kernel
def axpy(a: T, x: T[n], y: InOut[T[n]]):
    for i in grid(n):
        y[i] += a * x[i]

@kernel
def rotate(x: T[n], out: Out[T[n]]):
    for i in grid(n):
        out[i] = x[(i + 1) % n]

@kernel
def odd_only(x: T[n], out: Out[T[n]]):
    for i in grid(n):
        if x[i] & 1 == 0:
            continue
        out[i] = x[i]

@kernel
def add_place(x: InOut[T[h, w]]):
    for row, column in grid(h, w):
        x[row, column] += T(row * 3 + column)

@kernel
def head(x: T[n], y: InOut[T[n]]):
    for i in grid(n // 2):
        y[i] ^= x[i]
"""
OPERATORS = ["add", "sub", "mul", "and_", "or_", "xor", "floordiv", "mod"]
IN_PLACE = ["iadd", "isub", "imul", "ixor"]
DTYPES = ["u1", "i1", "i2", "u4", "i4", "u8", "i8"]


def numpy_axpy(a, x, y):
    y += a * x


def numpy_odd_only(x, out=None):
    out = np.empty_like(x) if out is None else out
    out[:] = np.where(x & 1, x, 0)
    return out


def numpy_add_place(x):
    rows, columns = np.indices(x.shape)
    x += (rows * 3 + columns).astype(x.dtype)


def numpy_head(x, y):
    y[: len(x) // 2] ^= x[: len(x) // 2]


def numpy_rotate(x, out=None):
    out = np.empty_like(x) if out is None else out
    out[:] = np.roll(x, -1)
    return out


NUMPY = SimpleNamespace(
    axpy=numpy_axpy,
    rotate=numpy_rotate,
    odd_only=numpy_odd_only,
    add_place=numpy_add_place,
    head=numpy_head,
)


def pipeline(seed, library, kernels, zeros):
    """Every array has the shape of `a` or broadcasts to it. `row` and `column` are never written."""

    def run(a, b, c, row, column, k):
        rng, full, small, dtype = random.Random(seed), [a, b, c], [row, column, k, 3], a.dtype
        twin = np.dtype({"u": "i", "i": "u"}[dtype.kind] + str(dtype.itemsize))
        for _ in range(rng.randint(2, 12)):
            x, y, z = (rng.choice(full[-4:] if rng.random() < 0.6 else full) for _ in range(3))
            other = rng.choice([y, y, rng.choice(small)])
            flat_x, flat_y = x.reshape(-1), y.reshape(-1)
            match rng.randrange(20):
                case 0 | 1 | 2 | 3:
                    full.append(getattr(operator, rng.choice(OPERATORS))(x, other))
                case 4 | 5:
                    getattr(operator, rng.choice(IN_PLACE))(x, other)
                case 6:
                    library.add(x, other, out=z)
                case 7:
                    full.append(library.where(x < y, z, other))
                case 8:
                    full.append((x.view(twin) >> 1).view(dtype))
                case 9:
                    full.append((x.astype(rng.choice(DTYPES)) + 1).astype(dtype))
                case 10:
                    reduction = getattr(library, rng.choice(["sum", "max", "min"]))
                    reduced = reduction(x ^ y, axis=rng.choice([None, 0, 1]), keepdims=True)
                    small.append(reduced.astype(dtype))
                    full.append(z - small[-1])
                case 11:
                    full.append(library.cumsum(x + other, axis=rng.randrange(2)).astype(dtype))
                case 12:
                    kernels.axpy(k, flat_x, flat_y)
                case 13:
                    full.append(kernels.rotate(flat_x).reshape(x.shape))
                case 14:
                    getattr(kernels, rng.choice(["rotate", "odd_only"]))(flat_x, out=flat_y)
                case 15:
                    full.append(kernels.odd_only(flat_x).reshape(x.shape))
                case 16:
                    kernels.add_place(x)
                case 17:
                    kernels.head(flat_x, flat_y)
                case 18:
                    full.append(x.copy() if rng.random() < 0.5 else zeros(x.shape, dtype))
                case 19:
                    at = (flat_y & 127).astype("i4") % x.size
                    full.append(library.take(flat_x, at).reshape(x.shape))
        return [full[-1], *rng.sample(full, rng.randrange(3)), library.sum(rng.choice(full) ^ 1)]

    return run


def arguments(rng, dtype, shape, twins):
    def array(*shape):
        return rng.integers(0, 2**64, shape, "u8").astype(dtype)

    full = [array(*shape) for _ in range(3)]
    return [*(full[k] for k in twins), array(shape[1]), array(shape[0], 1), array(1)[0]]


@pytest.fixture(scope="module")
def kernels():
    return lw.compile(KERNELS)


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_a_fused_graph_gives_numpys_bits(seed, kernels):
    rng, choices = np.random.default_rng(seed), random.Random(seed)
    dtype, twins = choices.choice(DTYPES), choices.choice([(0, 1, 2), (0, 1, 2), (0, 0, 2)])
    expected_of = pipeline(seed, np, NUMPY, np.zeros)
    with [REFERENCE, *ADAPTERS][seed % (len(ADAPTERS) + 1)]:
        fused = lw.fuse(pipeline(seed, ops, kernels, lw.zeros))
        for shape in [(3, 5), (37, 70), (3, 5), (1, 1)]:
            *arrays, k = arguments(rng, dtype, shape, twins)
            uploaded = {id(array): lw.to_device(array) for array in arrays}
            on_device = [uploaded[id(array)] for array in arrays]
            results = fused(*on_device, k)
            with np.errstate(all="ignore"):
                expected = expected_of(*arrays, k)
            for got, wanted in zip([*results, *on_device], [*expected, *arrays], strict=True):
                np.testing.assert_array_equal(got.numpy(), wanted, strict=True)
