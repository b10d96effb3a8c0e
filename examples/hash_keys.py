"""Hashes four million keys on the best device, checks them against numpy, and shows the WGSL."""

from pathlib import Path
from time import perf_counter

import numpy as np

import lanewise as lw


def numpy_splitmix(k):
    z = k + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> 31)


def main(count=4_000_000):
    splitmix = lw.load(Path(__file__).with_name("splitmix.lw")).splitmix
    keys = np.random.default_rng(0).integers(0, 2**64, count, dtype=np.uint64)
    splitmix(keys[:1])  # opens the device and compiles

    start = perf_counter()
    hashes = splitmix(keys)
    elapsed = perf_counter() - start
    np.testing.assert_array_equal(hashes, numpy_splitmix(keys))

    print(splitmix.wgsl())
    print(f"Device: {lw.device()}")
    print(f"Hashed {len(keys):,} keys in {elapsed * 1e3:.0f} ms, copies included.")
    print("Every hash equals numpy's.")


if __name__ == "__main__":
    main()
