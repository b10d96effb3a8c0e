"""Random chains of float operators and kernels on whole arrays, fused and in numpy."""

import operator
import random
from functools import cache
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np

import lanewise as lw
from fuzz.oracle import Unspecified
from lanewise import ops
from support.exports import Exported
from support.numbers import DTYPES, assert_same_bits

KERNELS = """
T = TypeVar("T", f16, bf16, f32, f64)

def lost(a: T, b: T) -> T:
    return (a + b) - a

@kernel
def axpy(a: T, x: T[n], y: InOut[T[n]]):
    for i in grid(n):
        y[i] += a * x[i]
"""
NUMPY_KERNELS = SimpleNamespace(
    lost=lambda a, b: (a + b) - a, axpy=lambda a, x, y: np.add(y, a * x, out=y)
)
NUMBERS = [0.0, -0.0, 1.0, -1.0, 0.1, 3.0, 4097.0, 12288.0]
SPECIAL = [0.0, -0.0, 1.0, np.inf, -np.inf, np.nan]


@cache
def _kernels():
    return lw.compile(KERNELS)


def pipeline(seed, library, kernels):
    def run(a, b, c, k):
        rng, arrays, dtype = random.Random(seed), [a, b, c], a.dtype
        for _ in range(rng.randint(2, 10)):
            x, y, z = (rng.choice(arrays[-3:] if rng.random() < 0.7 else arrays) for _ in "xyz")
            number = rng.choice([k, dtype.type(rng.choice(NUMBERS))])
            combine = rng.choice([operator.add, operator.sub, operator.mul])
            match rng.randrange(12):
                case 0 | 1 | 2:
                    arrays.append(combine(x, y))
                case 3:
                    arrays.append(combine(x, number) if rng.random() < 0.7 else combine(number, x))
                case 4:
                    arrays.append(x * y + z)
                case 5:
                    arrays.append((x + number) - number)
                case 6:
                    arrays.append(-(x - y))
                case 7:
                    arrays.append(library.where(x < y, x + z, x))
                case 8:
                    arrays.append(library.sqrt(abs(x)) / y)
                case 9:
                    arrays.append(kernels.lost(x, y))
                case 10:
                    kernels.axpy(k, x, y)
                case 11:
                    arrays.append(combine(x.astype("f4"), y.astype("f4")).astype(dtype))
        return arrays[-1], rng.choice(arrays) - c

    return run


def agree(seed, adapter, browser=None):
    """Raises `Unspecified` if a result on the way is subnormal."""
    rng = np.random.default_rng(seed)
    dtype = DTYPES[random.Random(~seed).choice(["f32", "f32", "f32", "f64", "f64", "f16", "bf16"])]
    numbers = rng.standard_normal((3, 203)) * 10.0 ** rng.integers(0, 3, (3, 203))
    numbers[:, :40] = rng.choice(SPECIAL, (3, 40))
    inputs, k = numbers.astype(dtype), dtype.type(rng.standard_normal())
    after = inputs.copy()
    try:
        with np.errstate(all="ignore", under="ignore" if dtype == "f2" else "raise"):
            expected = [*pipeline(seed, np, NUMPY_KERNELS)(*after, k), *after]
    except FloatingPointError:
        raise Unspecified from None

    fused = lw.fuse(pipeline(seed, ops, _kernels()))
    with adapter:
        on_device = list(map(lw.to_device, inputs))
        for got, wanted in zip([*fused(*on_device, k), *on_device], expected, strict=True):
            assert_same_bits(got.numpy(), wanted, *inputs)
        if browser:
            with TemporaryDirectory() as folder:
                exported = Exported(browser, fused.graph(*on_device, k), folder)
                scalars = [k] if isinstance(k, np.number) else []  # a bf16 is compiled in
                results = exported.run(*inputs.copy(), *scalars)
            for got, wanted in zip(results, expected, strict=False):
                assert_same_bits(got.view(dtype), wanted, *inputs)
