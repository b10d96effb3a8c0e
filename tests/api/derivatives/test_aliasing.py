"""Random chains of views and updates in place. A tiny imaginary step gives numpy's derivative."""

import random

import numpy as np
import pytest
from hypothesis import settings

import lanewise as lw
from lanewise import ops
from lanewise.runtime.reference import ReferenceDevice

INTERPRETER = ReferenceDevice()
X, DIRECTION, CONSTANT = np.random.default_rng(0).uniform(-1, 1, (3, 4, 4))
VIEWS = [
    lambda a: a[:2],
    lambda a: a[1:3],
    lambda a: a[::-2, ::-1],
    lambda a: a.mT[2:],
    lambda a: a.reshape(2, 8)[:, ::2],
]


def chain(seed, library):
    def loss(x):
        rng = random.Random(seed)
        arrays = [x * 1, x * x, library.array(CONSTANT, x.dtype), library.zeros_like(x)]
        for _ in range(10):
            whole, other = rng.choice(arrays), rng.choice(arrays)
            a, b, c = (rng.choice(VIEWS)(each) for each in (whole, other, rng.choice(arrays)))
            rows = [rng.randrange(2) for _ in "ab"]
            match rng.randrange(11):
                case 0:
                    a += b
                case 1:
                    a *= b
                case 2:
                    a[...] = b * c
                case 3:
                    a[0] = rng.choice([0.5, b[1], c[0, 1]])
                case 4:
                    library.subtract(b, c[0], out=a)
                case 5:
                    a[rows] = b * c[rows]
                case 6:
                    library.add.at(a, rows, b * 1)
                case 7:
                    arrays.append(whole.copy())
                case 8:
                    whole[...] = rng.choice([other.mT, CONSTANT])
                case 9:
                    arrays.append(a.mT @ b)
                case 10:
                    arrays.append(library.sin(whole) * other.sum(0))
        return sum((array * CONSTANT * (k + 1)).sum() for k, array in enumerate(arrays))

    return loss


@pytest.mark.parametrize("seed", range(settings().max_examples // 2))
def test_first_and_second_order(seed):
    def slope(x):
        return chain(seed, np)(x + 1e-30j * DIRECTION).imag * 1e30

    gradient = lw.grad(chain(seed, ops))
    second = lw.grad(lambda x: (gradient(x) * DIRECTION).sum())
    with INTERPRETER:
        for found in (gradient(X), lw.fuse(gradient)(X)):
            assert (found * DIRECTION).sum() == pytest.approx(slope(X), 1e-10)
        curvature = (lw.fuse(second) if seed % 2 else second)(X)
    expected = (slope(X + 1e-5 * DIRECTION) - slope(X - 1e-5 * DIRECTION)) / 2e-5
    assert (curvature * DIRECTION).sum() == pytest.approx(expected, 1e-5, 1e-6)
