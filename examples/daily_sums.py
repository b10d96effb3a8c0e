"""Sums a million amounts by day, on both sides of 1970."""

from pathlib import Path

import numpy as np

import lanewise as lw


def main():
    module = lw.load(Path(__file__).with_suffix(".lw"))
    rng = np.random.default_rng(0)
    times = rng.integers(-256 * module.DAY, 256 * module.DAY, 1_000_000)
    amounts = rng.integers(-(10**15), 10**15, len(times))

    sums = module.daily(times, amounts, first=-256, days=512)

    expected = np.zeros(512, np.int64)
    np.add.at(expected, times // module.DAY + 256, amounts)
    np.testing.assert_array_equal(sums, expected)
    print(f"{len(times):,} amounts in {len(sums)} days; every sum equals numpy's.")


if __name__ == "__main__":
    main()
