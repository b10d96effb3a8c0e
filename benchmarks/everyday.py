"""Times the kernels of everyday.lw beside the same loops in CUDA C, and holds each result to CUDA's.

It needs an NVIDIA GPU and CuPy. Options are the defaults unless a row says otherwise. Name some
kernels to keep to them. With `--spirv`, each also runs with `emit="spirv"`.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np
from timing import Cupy, compare, has_cuda_peers, print_head, print_row, print_summary

import lanewise as lw

HERE = Path(__file__).parent
N, SIDE = 2**26, 2**13


@dataclass
class Row:
    title: str
    name: str
    inputs: Callable
    """From a source of random arrays: the arguments."""
    sizes: tuple
    """The dimensions that the CUDA kernel takes."""
    grid: tuple = ()
    """The extents of the CUDA launch. By default, the shape of the result."""
    options: dict = field(default_factory=dict)
    output: tuple = ()
    accumulates: bool = False
    """CUDA must zero the result at each call too."""
    wrong: float = 0
    """The share of elements that may differ, where CUDA's `fma` can tip a comparison."""
    source: Path = HERE / "everyday.lw"
    tolerance: float | None = None
    """The relative error allowed, where the usual one would hide a fault."""


class Draw:
    """Random arrays, made on the GPU because the host would take longer than the benchmarks."""

    def __init__(self, cupy):
        self.cupy, self._rng = cupy, cupy.random.default_rng(0)

    def floats(self, *shape, low=0.0, dtype="f4"):
        return (self._rng.random(shape, dtype=np.dtype(dtype).type) + low).astype(dtype)

    def integers(self, *shape, below=2**32, dtype="u4"):
        return self._rng.integers(0, below, shape, dtype=np.int64).astype(dtype)

    def words(self, count):
        return self.integers(2 * count).view("u8")


def sparse(r, rows=N // 16):
    starts = r.cupy.concatenate([r.cupy.zeros(1, "i4"), r.integers(rows, below=32, dtype="i4").cumsum(dtype="i4")])  # fmt: skip
    count = int(starts[-1])
    return starts, r.integers(count, below=rows, dtype="i4"), r.floats(count), r.floats(rows)


def signals(r):
    twiddles = np.exp(-2j * np.pi * np.arange(1024) / 1024).astype("c8")
    return r.floats(2**15, 2048, low=-0.5).view("c8"), r.cupy.asarray(twiddles)


def field_elements(r, count=2**22):
    """Two arrays of u256, below BN254's modulus."""
    return [r.words(4 * count).reshape(count, 4) >> r.cupy.array([0, 0, 0, 3], "u8") for _ in "xy"]


NATIVE, SQUARE, F = {"int64": "native"}, (SIDE, SIDE), np.float32
# fmt: off
ROWS = [
    Row("All-pairs forces, 2^17 bodies", "forces", lambda r: [r.floats(2**17) for _ in range(4)], (2**17,), (2**17,)),
    Row("Option pricing", "options", lambda r: [*(r.floats(N, low=0.5) for _ in range(3)), F(0.02), F(0.3)], (N,)),
    Row("Row softmax, 16384x4096", "softmax", lambda r: [r.floats(16384, 4096) * 8], (16384, 4096), (16384 * 256,)),
    Row("Seven-point stencil, 256x512x512", "stencil", lambda r: [r.floats(256, 512, 512)], (256, 512, 512)),
    Row("Seven-point stencil, 405x407x409", "stencil", lambda r: [r.floats(405, 407, 409)], (405, 407, 409)),
    Row("Escape-time fractal, 256 steps", "fractal", lambda r: [np.int32(256)], SQUARE, output=(SQUARE, "i4"), wrong=0.01),
    Row("32 steps of an f64 recurrence", "orbit", lambda r: [r.floats(N, low=0.1, dtype="f8")], (N,)),
    Row("f32 `atomic_add` to one address, 2^20", "total", lambda r: [r.integers(2**20, below=8, dtype="f4")], (2**20,), (2**20,), accumulates=True),
    Row("Histogram of bytes", "histogram", lambda r: [r.integers(N, below=256, dtype="u1")], (N,), (N,), accumulates=True),
    Row("32 prime-field squarings, emulated", "squarings", lambda r: [r.words(N)], (N,)),
    Row("32 prime-field squarings, native", "squarings", lambda r: [r.words(N)], (N,), options=NATIVE),
    Row("32 add-rotate-xor rounds, emulated", "rounds", lambda r: [r.words(N)], (N,)),
    Row("32 add-rotate-xor rounds, native", "rounds", lambda r: [r.words(N)], (N,), options=NATIVE),
    Row("128 BN254 Montgomery products, emulated, 2^22", "field_products", field_elements, (2**22,), (2**22,)),
    Row("128 BN254 Montgomery products, native, 2^22", "field_products", field_elements, (2**22,), (2**22,), options=NATIVE),
    Row("Sparse matrix times vector", "sparse_product", sparse, (N // 16,)),
    Row("Nearest of 32 centres in 8-D, 2^22", "nearest_centre", lambda r: [r.floats(2**22, 8), r.floats(32, 8)], (2**22, 8, 32), wrong=1e-4),
    Row("5x5 convolution", "convolve", lambda r: [r.floats(*SQUARE), r.floats(5, 5)], SQUARE),
    Row("Reaction-diffusion, periodic", "react", lambda r: [r.floats(*SQUARE), r.floats(*SQUARE)], SQUARE),
    Row("Great-circle distance", "haversine", lambda r: [r.floats(N), r.floats(N) * 2, F(0.9), F(-0.1)], (N,)),
    Row("Binary search of 4,096 edges", "search", lambda r: [r.cupy.sort(r.floats(4096)), r.floats(N)], (4096, N)),
    Row("RGB to grey, u8", "grey", lambda r: [r.integers(*SQUARE, 3, below=256, dtype="u1")], SQUARE),
    Row("Monte Carlo, 256 darts each, 2^22", "darts", lambda r: [r.integers(2**22)], (2**22,), (2**22,), accumulates=True),
    Row("Edit distance, 2^22 words", "edit_distance", lambda r: [r.integers(2**22, 16, below=4, dtype="u1"), r.integers(16, below=4, dtype="u1")], (2**22,)),
    Row("Nearest of 256 codes by `popcount`, 2^22", "nearest_code", lambda r: [r.words(2**22), r.words(256)], (2**22, 256)),
    Row("Bilinear resize", "resize", lambda r: [r.floats(*SQUARE), F(0.75)], SQUARE),
    Row("Plain matrix product, 2048", "product", lambda r: [r.floats(2048, 2048), r.floats(2048, 2048)], (2048,) * 3),
    Row("FFT of 2^15 rows of 1,024", "fft", signals, (2**15,), (2**15 * 256,), source=HERE.parent / "examples/fft.lw"),
    Row("`group_sum` of each 256 f32", "block_sums", lambda r: [r.floats(N)], (N,), (N,)),
    Row("`group_scan` of each 256 u32", "block_scans", lambda r: [r.integers(N)], (N,)),
    Row("64-bit depth buffer, 2^24 points", "depth_buffer", lambda r: [r.integers(2**24, below=2**21, dtype="i4"), r.integers(2**24)], (2**24,), (2**24,), accumulates=True, tolerance=0),
    Row("f64 histogram, 2^24", "weighted_histogram", lambda r: [r.integers(2**24, below=256, dtype="u1"), r.floats(2**24, dtype="f8")], (2**24,), (2**24,), accumulates=True, tolerance=1e-11),
]
# fmt: on


@cache
def cuda_module(cupy):
    return cupy.RawModule(code=(HERE / "everyday.cu").read_text())


def in_cuda(cupy, row, inputs, like):
    """The call, and the array that it fills."""
    kernel, out = cuda_module(cupy).get_function(row.name), cupy.zeros(like.shape, like.dtype)
    extents = (row.grid or like.shape)[::-1]
    block = (256,) if len(extents) == 1 else (32, 8, 1)[: len(extents)]
    grid = tuple(-(-size // lanes) for size, lanes in zip(extents, block, strict=True))
    args = (*inputs, out, *map(np.int32, row.sizes))

    def call():
        if row.accumulates:
            out.fill(0)
        kernel(grid, block, args)

    return call, out


def measure(row, peer, languages):
    """The seconds of a call in each language, and then CUDA's."""
    cupy = peer.module
    inputs = row.inputs(Draw(cupy))
    ours_in = [lw.to_device(x.get()) if x.ndim else x for x in inputs]
    sides = []
    for emit in languages:
        kernel = lw.load(row.source, emit=emit, **row.options)[row.name]
        # A kernel with no array on the device would send its result to the host.
        call = partial(kernel, *ours_in, *([lw.empty(*row.output)] if row.output else []))
        got = peer.send(call().numpy())
        theirs, expected = in_cuda(cupy, row, inputs, got)
        theirs()
        if row.tolerance is not None:
            same = abs(got - expected) <= row.tolerance * abs(expected)
        elif got.dtype.kind in "fc":
            same = cupy.isclose(got, expected, 1e-3, 1e-4 * float(abs(expected).mean()))
        else:
            same = cupy.isclose(got, expected, 1e-6) if row.accumulates else got == expected
        assert 1 - float(same.mean()) <= row.wrong, f"{row.title}: the results of {emit} differ"
        sides.append((call, lw.device().wait))
    return compare([*sides, (theirs, peer.wait)])


def main(words):
    if not has_cuda_peers():
        sys.exit(__doc__)
    names, with_spirv = set(words) - {"--spirv"}, "--spirv" in words
    peer, ratios, spirv_ratios = Cupy(), {}, {}
    print(f"Device: {lw.device()}.")
    more = ["SPIR-V, ms", "SPIR-V / WGSL"] if with_spirv else []
    print_head("Work", "Ours, ms", "CUDA, ms", "Ours / CUDA", *more)
    for row in ROWS:
        if not names or row.name in names:
            ours, *spirv, theirs = measure(row, peer, ["wgsl", "spirv"] if with_spirv else ["wgsl"])
            ratios[row.title] = ours / theirs
            cells = [f"{ours * 1e3:.3f}", f"{theirs * 1e3:.3f}", f"{ours / theirs:.2f}"]
            for seconds in spirv:
                spirv_ratios[row.title] = seconds / ours
                cells += [f"{seconds * 1e3:.3f}", f"{seconds / ours:.2f}"]
            print_row(row.title, *cells)
    print_summary(ratios)
    if with_spirv:
        print("\nSPIR-V / WGSL:", end="")
        print_summary(spirv_ratios)


if __name__ == "__main__":
    main(sys.argv[1:])
