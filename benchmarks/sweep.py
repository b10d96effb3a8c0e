"""Looks for cliffs: our time over PyTorch's, for each dtype and for odd sizes from 10^3 to 10^8.

It needs an NVIDIA GPU and PyTorch. Results are checked by the tests and by library.py.
"""

import sys
from functools import partial

import numpy as np
from timing import Torch, compare, has_cuda_peers, print_head, print_row

import lanewise as lw
from lanewise import ops

SIZES = (10**3 + 1, 10**5 + 1, 10**7 + 1, 10**8 + 1)
DTYPES = ("uint8", "float16", "int32", "float32", "int64", "float64")
CALLS = {
    "add": lambda xp, x: xp.add(x, x),
    "sum": lambda xp, x: xp.sum(x),
    "argmax": lambda xp, x: xp.argmax(x),
    "cumsum": lambda xp, x: xp.cumsum(x, 0),
    "sort": lambda xp, x: xp.sort(x),
}


def main():
    if not has_cuda_peers():
        sys.exit(__doc__)
    peer, pattern = Torch(), np.random.default_rng(0).random(2**20) * 250
    print(f"Device: {lw.device()}. Each cell has the sizes {', '.join(map(str, SIZES))}.")
    print_head("dtype", *(f"`{name}`" for name in CALLS))
    for dtype in DTYPES:
        host, cells = np.resize(pattern.astype(dtype), SIZES[-1]), {name: [] for name in CALLS}
        for size in SIZES:
            ours, theirs = lw.to_device(host[:size]), peer.send(host[:size])
            for name, call in CALLS.items():
                mine, other = partial(call, ops, ours), partial(call, peer.module, theirs)
                times = compare([(mine, lw.device().wait), (other, peer.wait)], 0.003)
                cells[name].append(f"{times[0] / times[1]:.1f}")
        print_row(dtype, *(" ".join(cell) for cell in cells.values()))


if __name__ == "__main__":
    main()
