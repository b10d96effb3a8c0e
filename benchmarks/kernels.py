"""Times kernels and `lanewise.ops` beside a peer in one process, and holds each result to the peer's.

With an NVIDIA GPU, PyTorch and CuPy, the peers are those; otherwise the peer is numpy, on smaller
arrays. Data stays on the device, and bounds are checked. A time is the wall clock over a batch of
calls and the wait for them, divided by the calls: the median of batches that take turns. The floor
is the time to read each input and write each output once, at the speed of a plain copy.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import isqrt
from pathlib import Path

import numpy as np
from timing import (
    Cupy,
    Numpy,
    Torch,
    alternate,
    batch_seconds,
    has_cuda_peers,
    print_head,
    print_row,
)

import lanewise as lw
from lanewise import ops

HERE = Path(__file__).parent
SPLITMIX_CUDA = """
    unsigned long long z = k;
    for (int round = 0; round < %d; round++) {
        z += 0x9E3779B97F4A7C15ULL;
        z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
        z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
        z ^= z >> 31;
    }
    out = z;
"""
BLUR_CUDA = """
extern "C" __global__ void blur(const unsigned char* src, unsigned char* dst, int h, int w) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= w || y >= h) return;
    unsigned total = 0;
    for (int dy = -1; dy < 2; dy++)
        for (int dx = -1; dx < 2; dx++)
            total += src[min(max(y + dy, 0), h - 1) * w + min(max(x + dx, 0), w - 1)];
    dst[y * w + x] = total / 9;
}
"""


@dataclass
class Row:
    title: str
    inputs: Callable
    """From the scale: 1 for the full size."""
    ours: Callable
    numpy: Callable
    peer: str
    cuda: Callable
    """From the peer's module, what to call."""
    grows: bool = True
    tolerance: float = 0


@cache
def random_words():
    return np.random.default_rng(0).integers(0, 2**64, 2**26 if has_cuda_peers() else 2**20, "u8")


def words(scale):
    return random_words()[: int(len(random_words()) * scale) // 4 * 4]


def floats(scale):
    return (words(scale).view("u4") >> 8).astype("f4") / np.float32(2**24)


def square(array):
    side = isqrt(len(array)) // 4 * 4
    return array[: side * side].reshape(side, side)


def numpy_splitmix(z, rounds=1):
    for _ in range(rounds):
        z = z + np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
        z ^= z >> 31
    return z


def numpy_blur(image):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1, "edge"), image.shape)
    return (windows.sum((0, 1), "u4") // 9).astype("u1")


def cupy_splitmix(rounds):
    return lambda cupy: cupy.ElementwiseKernel(
        "uint64 k", "uint64 out", SPLITMIX_CUDA % rounds, "mix"
    )


def cupy_blur(cupy):
    kernel = cupy.RawKernel(BLUR_CUDA, "blur")

    def blur(image):
        (h, w), out = image.shape, cupy.empty_like(image)
        kernel((-(-w // 32), -(-h // 8)), (32, 8), (image, out, np.int32(h), np.int32(w)))
        return out

    return blur


def rows():
    m, blur = lw.load(HERE / "kernels.lw"), lw.load(HERE.parent / "examples/blur.lw").blur
    native = lw.load(HERE / "kernels.lw", int64="native" if lw.device().target.int64 else "emulate")

    def keys(scale):
        return [words(scale)]

    def signed(scale):
        return [words(scale).view("i8")]

    def quotients(scale):
        return [words(scale), words(scale)[::-1] >> (words(scale) & 63) | 1]

    def rounds(k):
        return numpy_splitmix(k, 64)

    # fmt: off
    return [
        Row("f32 add, 2^27", lambda s: [floats(s), floats(s)[::-1].copy()], m.add, np.add, "torch", lambda torch: torch.add),
        Row("SplitMix64, 2^26", keys, m.splitmix64, numpy_splitmix, "cupy", cupy_splitmix(1)),
        Row("u64 `//` by an array, 2^26", quotients, m.divide, np.floor_divide, "cupy", lambda cupy: cupy.floor_divide),
        Row("i64 `//` by a constant, 2^26", signed, m.day, lambda t: t // m.DAY, "cupy", lambda _: lambda t: t // m.DAY),
        Row("u8 3x3 blur, 8192x8192", lambda s: [square(words(s / 8).view("u1"))], blur, numpy_blur, "cupy", cupy_blur),
        Row("SplitMix64, 64 rounds, emulated", keys, m.rounds, rounds, "cupy", cupy_splitmix(64)),
        Row("SplitMix64, 64 rounds, native", keys, native.rounds, rounds, "cupy", cupy_splitmix(64)),
        Row("`sum`, f32 2^27", lambda s: [floats(s)], ops.sum, np.sum, "torch", lambda torch: torch.sum, tolerance=1e-5),
        Row("`sum`, i64 2^26", signed, ops.sum, np.sum, "torch", lambda torch: torch.sum),
        Row("`cumsum`, i64 2^26", signed, ops.cumsum, np.cumsum, "torch", lambda _: lambda x: x.cumsum(0)),
        Row("`sort` with indices, i64 2^26", signed, lambda x: ops.sort(x, return_indices=True),
            lambda x: (x[order := x.argsort(kind="stable")], order), "torch", lambda _: lambda x: tuple(x.sort(stable=True))),
        Row("`transpose`, f32 8192x8192", lambda s: [square(floats(s / 2))], ops.transpose, lambda x: x.T.copy(), "torch", lambda _: lambda x: x.T.contiguous()),
        Row("`matmul`, f32 4096", lambda s: [square(floats(s / 8))] * 2, ops.matmul, np.matmul, "torch", lambda torch: torch.matmul, False, 1e-4),
    ]
    # fmt: on


def parts(result):
    return result if isinstance(result, tuple) else (result,)


def calls_for(call, wait):
    """Enough to fill about 40 ms."""
    call()
    return int(min(max(0.04 / batch_seconds(call, wait, 2), 1), 300))


def peak_memory(call):
    pool = lw.device().session().pool
    pool.shrink_to(0)
    before = pool.held_bytes
    call()
    return pool.held_bytes - before


def measure(row, peer, theirs, copy_speed):
    inputs, wait = row.inputs(1), lw.device().wait
    ours_in, theirs_in = list(map(lw.to_device, inputs)), list(map(peer.send, inputs))
    results = parts(row.ours(*ours_in))
    for got, expected in zip(results, parts(theirs(*theirs_in)), strict=True):
        got, expected = got.numpy(), peer.fetch(expected)
        same = (
            np.allclose(got, expected, row.tolerance)
            if row.tolerance
            else np.array_equal(got, expected)
        )
        assert same, f"{row.title}: the results differ"
    sides = [(lambda: row.ours(*ours_in), wait), (lambda: theirs(*theirs_in), peer.wait)]
    ours, peers = alternate(sides, calls_for(*sides[0]))
    floor = sum(array.nbytes for array in (*inputs, *results)) / copy_speed
    cells = [f"{seconds * 1e3:.3f}" for seconds in (ours, peers, floor)]
    growth = ["", ""]
    if row.grows:
        tenth = list(map(lw.to_device, row.inputs(0.1)))
        busy = [
            device_seconds(lambda arrays=arrays: row.ours(*arrays)) for arrays in (ours_in, tenth)
        ]
        memory = [
            peak_memory(lambda arrays=arrays: row.ours(*arrays)) for arrays in (ours_in, tenth)
        ]
        growth = [f"{full / part:.1f}" for full, part in (busy, memory)]
    print_row(row.title, peer.name, *cells, f"{ours / peers:.2f}", *growth)
    return ours / peers


def device_seconds(call):
    call()
    with lw.device().profile() as timings:
        for _ in range(5):
            call()
    return sum(timing.seconds for timing in timings) / 5


def copy_speed(peer):
    """In bytes a second, reads and writes together: the better of ours and the peer's."""
    data = words(1).view("i8")
    ours, theirs = lw.to_device(data), peer.send(data)
    sides = [(lambda: +ours, lw.device().wait), (lambda: theirs + 0, peer.wait)]
    return 2 * data.nbytes / min(alternate(sides, 30))


def draw(ratios, path):
    from matplotlib import pyplot, rcParams

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure, axes = pyplot.subplots(figsize=(7, 0.28 * len(ratios) + 0.8), layout="constrained")
    bars = axes.barh(
        [title.replace("`", "") for title in ratios], list(ratios.values()), color="#3b6fb6"
    )
    axes.bar_label(bars, fmt="%.2f", padding=3, backgroundcolor="white")
    axes.axvline(1, color="#555", linewidth=1, zorder=0)
    axes.invert_yaxis()
    axes.margins(x=0.1, y=0.02)
    axes.set_xlabel(f"Our time / the peer's, on {lw.device().name} (less is better)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="keep the rows whose title has one of these")
    parser.add_argument("--chart", type=Path, help="draw the ratios there; it needs matplotlib")
    options = parser.parse_args()
    peers = {"torch": Torch(), "cupy": Cupy()} if has_cuda_peers() else {}
    speed = copy_speed(peers.get("torch", Numpy()))
    print(f"Device: {lw.device()}. A copy moves {speed / 1e9:,.0f} GB/s.")
    print("" if peers else "The arrays have 64 times fewer elements than the titles say.")
    print_head(
        "Work",
        "Peer",
        "Ours, ms",
        "Peer, ms",
        "Floor, ms",
        "Ours / peer",
        "Time, x10",
        "Memory, x10",
    )
    ratios = {}
    for row in rows():
        if not options.words or any(word in row.title for word in options.words):
            peer = peers.get(row.peer, Numpy())
            theirs = row.cuda(peer.module) if peers else row.numpy
            ratios[f"{row.title} ({peer.name})"] = measure(row, peer, theirs, speed)
    if options.chart:
        draw(ratios, options.chart)


if __name__ == "__main__":
    main()
