"""Multiplies f32 and i64 matrices with one generic kernel."""

from pathlib import Path

import numpy as np

import lanewise as lw


def main():
    matmul = lw.load(Path(__file__).with_suffix(".lw")).matmul
    rng = np.random.default_rng(0)

    a, b = rng.standard_normal((100, 77), np.float32), rng.standard_normal((77, 130), np.float32)
    np.testing.assert_allclose(matmul(a, b), a @ b, atol=1e-4)

    a, b = rng.integers(-(2**62), 2**62, (2, 50, 50))
    np.testing.assert_array_equal(matmul(a, b, tile=8), a @ b)
    print("The f32 product is within 1e-4 of numpy's, and the i64 one equals numpy's.")


if __name__ == "__main__":
    main()
