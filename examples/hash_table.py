"""Builds a hash table on the device, and looks keys up in it there."""

from pathlib import Path

import numpy as np

import lanewise as lw


def main():
    module = lw.load(Path(__file__).with_suffix(".lw"))
    rng = np.random.default_rng(0)
    universe = rng.integers(0, 2**64, 300_000, np.uint64)
    keys, queries = rng.choice(universe, (2, 200_000))

    device_keys = lw.to_device(keys)
    slots = module.build(device_keys, size=2 * len(keys))
    positions = module.find(device_keys, slots, queries).numpy()

    distinct, first = np.unique(keys, return_index=True)
    nearest = np.searchsorted(distinct, queries).clip(max=len(distinct) - 1)
    np.testing.assert_array_equal(
        positions, np.where(distinct[nearest] == queries, first[nearest], -1)
    )
    print(
        f"Found {(positions >= 0).sum():,} of {len(queries):,} keys; every position equals numpy's."
    )


if __name__ == "__main__":
    main()
