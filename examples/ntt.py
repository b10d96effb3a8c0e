"""Multiplies two polynomials modulo 2**64 - 2**32 + 1 with transforms that stay on the device."""

from pathlib import Path

import numpy as np

import lanewise as lw

field = lw.load(Path(__file__).with_suffix(".lw"))
GENERATOR = 7


def transform(x, root):
    twiddles = field.power(root, lw.to_device(np.arange(len(x) // 2, dtype=np.uint64)))
    x = field.bit_reverse(x)
    for stage in range(len(x).bit_length() - 1):
        field.butterflies(x, twiddles, half=2**stage)
    return x


def main():
    n, prime = 2048, field.P
    a, b = np.random.default_rng(0).integers(0, prime, (2, n // 2), np.uint64)
    root = pow(GENERATOR, (prime - 1) // n, prime)

    spectra = [transform(lw.to_device(np.pad(x, (0, n // 2))), root) for x in (a, b)]
    unscaled = transform(field.multiply(*spectra), pow(root, -1, prime))
    product = field.multiply(unscaled, pow(n, -1, prime)).numpy()

    expected = np.convolve(a.astype(object), b.astype(object)) % prime
    np.testing.assert_array_equal(product, np.array([*expected, 0], np.uint64))
    print(f"A product of {n - 1:,} coefficients; every one equals numpy's.")


if __name__ == "__main__":
    main()
