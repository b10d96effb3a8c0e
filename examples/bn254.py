"""Derives public keys on the elliptic curve BN254, in 256-bit integers."""

import random
from pathlib import Path

import numpy as np

import lanewise as lw

curve = lw.load(Path(__file__).with_suffix(".lw"))
P, GENERATOR = curve.P, (1, 2)


def chord(p, q):
    """The textbook sum of two points, in Python's integers."""
    (x1, y1), (x2, y2) = p, q
    rise, run = (3 * x1 * x1, 2 * y1) if p == q else (y2 - y1, x2 - x1)
    slope = rise * pow(run, -1, P)
    x = (slope * slope - x1 - x2) % P
    return x, (slope * (x1 - x) - y1) % P


def public_key(secret):
    total = GENERATOR
    for bit in f"{secret:b}"[1:]:
        total = chord(total, total)
        total = chord(total, GENERATOR) if bit == "1" else total
    return total


def main():
    rng = random.Random(0)
    secrets = [rng.getrandbits(253) for _ in range(32)]
    x, y, z = curve.multiply(secrets, (*GENERATOR, 1))
    keys = np.transpose([lw.to_ints(curve.divide(each, z)) for each in (x, y)])

    np.testing.assert_array_equal(keys, np.array([public_key(k) for k in secrets], object))
    print(f"{len(keys)} public keys; the first has x = {keys[0, 0]:#x}.")
    print("Every one equals numpy's, in an array of Python's integers.")


if __name__ == "__main__":
    main()
