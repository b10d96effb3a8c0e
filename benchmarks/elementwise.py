"""Times element-wise kernels beside a peer in one process, and checks every result against numpy.

With an NVIDIA GPU, PyTorch and CuPy, the peers are those; otherwise the peer is numpy, on smaller
arrays. Data stays on the device, outputs are preallocated, and options are the defaults. A time is
the wall clock over a batch of calls and the wait for them, divided by the calls; the median of
batches that alternate between the two sides is shown.
"""

from pathlib import Path

import numpy as np
from timing import Cupy, Numpy, Torch, alternate, has_cuda_peers

import lanewise as lw

SPLITMIX_CUDA = """
    unsigned long long z = k + 0x9E3779B97F4A7C15ULL;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
    out = z ^ (z >> 31);
"""


def numpy_splitmix(k, out=None):
    z = k + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.bitwise_xor(z, z >> 31, out=out)


def compare(title, ours, inputs, exact, peer, theirs, calls):
    expected = exact(*inputs)
    our_inputs, our_out = list(map(lw.to_device, inputs)), lw.to_device(np.zeros_like(expected))
    their_inputs, their_out = list(map(peer.send, inputs)), peer.send(np.zeros_like(expected))
    sides = [
        (lambda: ours(*our_inputs, out=our_out), lw.device().wait),
        (lambda: theirs(*their_inputs, out=their_out), peer.wait),
    ]
    our_ms, their_ms = (seconds * 1e3 for seconds in alternate(sides, calls))
    assert np.array_equal(our_out.numpy(), expected), f"{title}: our result is wrong"
    assert np.array_equal(peer.fetch(their_out), expected), f"{title}: the peer's result is wrong"
    size = f"2^{len(expected).bit_length() - 1}"
    cells = [f"{title}, {size}", peer.name, f"{our_ms:.3f}", f"{their_ms:.3f}"]
    print(f"| {' | '.join(cells)} | {our_ms / their_ms:.2f} |", flush=True)


def main():
    module = lw.load(Path(__file__).with_suffix(".lw"))
    on_gpu = has_cuda_peers()
    n, calls = (2**26, 100) if on_gpu else (2**21, 3)
    rng = np.random.default_rng(0)
    keys = rng.integers(0, 2**64, n, np.uint64)
    divisors = rng.integers(0, 2**64, n, np.uint64) >> rng.integers(0, 64, n, np.uint64) | 1

    def day(t, out=None):
        return np.floor_divide(t, module.DAY, out=out)

    rows = [
        ("f32 add", module.add, list(rng.random((2, 2 * n), np.float32)), np.add),
        ("SplitMix64", module.splitmix64, [keys], numpy_splitmix),
        ("u64 `//` by an array", module.divide, [keys, divisors], np.floor_divide),
        ("i64 `//` by a constant", module.day, [keys.view(np.int64)], day),
    ]
    peers = [(Numpy(), exact) for *_, exact in rows]
    if on_gpu:
        torch, cupy = Torch(), Cupy()
        splitmix = cupy.module.ElementwiseKernel(
            "uint64 k", "uint64 out", SPLITMIX_CUDA, "splitmix"
        )
        peers = [
            (torch, torch.module.add),
            (cupy, lambda k, out: splitmix(k, out)),
            (cupy, cupy.module.floor_divide),
            (cupy, lambda t, out: cupy.module.floor_divide(t, module.DAY, out=out)),
        ]

    print(f"Device: {lw.device()}\n")
    print("| Work | Peer | Ours, ms | Peer, ms | Ours / peer |\n|---|---|---|---|---|")
    for row, peer in zip(rows, peers, strict=True):
        compare(*row, *peer, calls)


if __name__ == "__main__":
    main()
