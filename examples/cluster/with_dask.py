"""Hashes and reduces a Dask array over several processes. Needs dask[array,distributed]."""

from __future__ import annotations

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import lanewise as lw
from lanewise import ops

MULTIPLIER = 0x9E3779B97F4A7C15


@lw.function
def scramble(key: lw.u64) -> lw.u64:
    return (key ^ (key >> 29)) * MULTIPLIER


def main():
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster:
        keys = da.arange(2_000_000, chunks=250_000, dtype=np.uint64)
        hashes = keys.map_blocks(scramble, dtype=np.uint64)
        total = da.reduction(hashes, ops.sum, ops.sum, dtype=np.uint64)
        with Client(cluster):
            hashes, total = da.compute(hashes, total)

    keys = np.arange(2_000_000, dtype=np.uint64)
    expected = (keys ^ (keys >> 29)) * np.uint64(MULTIPLIER)
    np.testing.assert_array_equal(hashes, expected)
    assert total == expected.sum()
    print(f"Two processes hashed {len(keys):,} keys; their sum, {total}, equals numpy's.")


if __name__ == "__main__":
    main()
