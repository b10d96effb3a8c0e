"""Times a serial loop around parallel ones: 1,000 Jacobi steps on a square, each with two loops.

Beside it are the same steps as a Python loop of Lanewise calls, and as a Python loop of CUDA
launches through CuPy. Without CUDA the peer is numpy, and the large square is smaller.
"""

from time import thread_time

import numpy as np
from timing import Cupy, Numpy, alternate, has_cuda_peers, print_head, print_row

import lanewise as lw

STEPS = 1000
SOURCE = """
def mean_around(u: f32[h, w], i: int, j: int) -> f32:
    return 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])

@kernel
def jacobi(u: InOut[f32[h, w]], v: InOut[f32[h, w]], steps: int):
    for _ in range(steps):
        for i, j in grid(h - 2, w - 2):
            v[i + 1, j + 1] = mean_around(u, i + 1, j + 1)
        for i, j in grid(h - 2, w - 2):
            u[i + 1, j + 1] = mean_around(v, i + 1, j + 1)

@kernel
def sweep(u: f32[h, w], v: InOut[f32[h, w]]):
    for i, j in grid(h - 2, w - 2):
        v[i + 1, j + 1] = mean_around(u, i + 1, j + 1)
"""
CUDA = """
extern "C" __global__ void sweep(const float* u, float* v, int n) {
    int j = blockIdx.x * blockDim.x + threadIdx.x + 1, i = blockIdx.y * blockDim.y + threadIdx.y + 1;
    if (i < n - 1 && j < n - 1) {
        int at = i * n + j;
        v[at] = 0.25f * (u[at - n] + u[at + n] + u[at - 1] + u[at + 1]);
    }
}
"""


def numpy_sweep(u, v):
    v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def cuda_sweep(peer, n):
    kernel = peer.module.RawKernel(CUDA, "sweep")
    blocks, size = (-(-n // 32), -(-n // 8)), np.int32(n)
    return lambda u, v: kernel(blocks, (32, 8), (u, v, size))


def in_python(sweep, u, v):
    def run():
        for _ in range(STEPS):
            sweep(u, v)
            sweep(v, u)

    return run


def measure(m, peer, n):
    start = 1 + np.random.default_rng(0).random((n, n), np.float32)
    ours, called, theirs = ([send(start), send(start)] for send in (*[lw.to_device] * 2, peer.send))
    sweep = cuda_sweep(peer, n) if has_cuda_peers() else numpy_sweep
    sides = [
        (lambda: m.jacobi(*ours, STEPS), lw.device().wait),
        (in_python(m.sweep, *called), lw.device().wait),
        (in_python(sweep, *theirs), peer.wait),
    ]
    times, own = alternate(sides, 1, 5), alternate(sides[:2], 1, 3, thread_time)
    for _ in range(4):  # as many calls as the others have had
        sides[2][0]()
    for result in (ours[0], called[0]):
        assert np.array_equal(result.numpy(), peer.fetch(theirs[0])), n
    cells = (f"{seconds / STEPS * 1e6:.1f}" for seconds in (*times, *own))
    print_row(f"{n:,} x {n:,}", peer.name, f"{times[0] / times[2]:.2f}", *cells)


def main():
    peer, m = Cupy() if has_cuda_peers() else Numpy(), lw.compile(SOURCE)
    print(f"Device: {lw.device()}. Times are for one step of two launches.")
    times = "One call, µs", "Python loop, µs", "Peer, µs"
    own = "One call, calling thread", "Python loop, calling thread"
    print_head("Square", "Peer", "One call / peer", *times, *own)
    for n in (16, 256, 4096) if has_cuda_peers() else (16, 128):
        measure(m, peer, n)


if __name__ == "__main__":
    main()
