"""Times the kernels of everyday.lw beside the same loops in CUDA C, and holds each result to CUDA's.

It needs an NVIDIA GPU and CuPy. Options are the defaults unless a row says otherwise. Name some
kernels to keep to them. With `--spirv`, each also runs with `emit="spirv"`.
"""

import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np
from timing import Cupy, compare, has_cuda_peers, print_head, print_row, print_summary

import lanewise as lw

HERE = Path(__file__).parent
EXAMPLES = HERE.parent / "examples"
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
    struct: str = ""
    """The type of the first argument's elements, which are drawn as rows of f32."""
    cuda: str = "everyday.cu"
    launches: Callable | None = None
    """What stands for `in_cuda`, where a call is more than one launch."""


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


def particles(r, cells=1024):
    """Four to a cell, in the cells' order, a little squeezed and stirred; then `cells` and `steps`."""
    side = 3 * cells // 2
    rows, k = r.floats(side**2, 13, low=-0.5) * F(0.04), r.cupy.arange(side**2)
    rows[:, 0] = 0.125 + (k // side + r.floats(side**2)) / (2 * cells)
    rows[:, 1] = 0.125 + (k % side + r.floats(side**2)) / (2 * cells)
    rows[:, 8:] += r.cupy.asarray(F([1, 0, 0, 1, 0.03]))
    return rows, np.int32(cells), np.int32(4)


def material_steps(cupy, row, inputs, like):
    rows, cells, steps = inputs
    nodes, velocity = cupy.zeros((cells, cells, 3), F), cupy.zeros((cells, cells, 2), F)
    args = rows, nodes, velocity, cells, F(1 / cells), F(0.0128 / cells), np.int32(len(rows))
    extents = {"scatter": (len(rows),), "update": (int(cells),) * 2, "gather": (len(rows),)}
    launches = [launcher(cupy, row.cuda, name, own, args) for name, own in extents.items()]

    def call():
        nodes.fill(0)
        for launch in launches * int(steps):
            launch()

    return call, rows


def scene(r):
    spheres = runpy.run_path(str(EXAMPLES / "path_tracer.py"))["SCENE"]
    return r.cupy.asarray(F([np.hstack(sphere) for sphere in spheres])), np.int32(64)


def bodies(r, count=2**22):
    return [r.floats(count, 16) * F(0.6)]


SIMULATION = {"source": EXAMPLES / "material_points.lw", "struct": "Particle", "cuda": "structs.cu"}
TRACER = {"source": EXAMPLES / "path_tracer.lw", "struct": "Sphere", "cuda": "structs.cu"}
TRACER |= {"grid": (1080, 1920), "output": ((1080, 1920, 3), "f4"), "wrong": 0.02}
CONTRACT = {"fast_math": "contract"}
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
    Row("Four material-point steps, 2.4 million points", "simulate", particles, (), launches=material_steps, wrong=0.05, **SIMULATION),
    Row("Path tracer, 1920x1080, 64 samples", "render", scene, (6, 1080, 1920), **TRACER),
    Row('Path tracer, with `fast_math="contract"`', "render", scene, (6, 1080, 1920), options=CONTRACT, **TRACER),
    Row("32 steps of 2^22 bodies, in structs and matrices", "coast_structs", bodies, (2**22,), (2**22,), struct="Body", cuda="structs.cu"),
    Row("32 steps of 2^22 bodies, in scalars", "coast_scalars", bodies, (2**22,), (2**22,), cuda="structs.cu"),
]
# fmt: on


@cache
def cuda_module(cupy, file):
    return cupy.RawModule(code=(HERE / file).read_text())


def launcher(cupy, file, name, extents, args):
    block = (256,) if len(extents) == 1 else (32, 8, 1)[: len(extents)]
    grid = tuple(-(-size // lanes) for size, lanes in zip(extents[::-1], block, strict=True))
    return partial(cuda_module(cupy, file).get_function(name), grid, block, args)


def in_cuda(cupy, row, inputs, like):
    """The call, and the array that it fills."""
    out = cupy.zeros(like.shape, like.dtype)
    args = (*inputs, out, *map(np.int32, row.sizes))
    launch = launcher(cupy, row.cuda, row.name, row.grid or like.shape, args)

    def call():
        if row.accumulates:
            out.fill(0)
        launch()

    return call, out


def measure(row, peer, languages):
    """The seconds of a call in each language, and then CUDA's."""
    cupy = peer.module
    sides = []
    for emit in languages:
        module = lw.load(row.source, emit=emit, **row.options)
        inputs, kernel = row.inputs(Draw(cupy)), module[row.name]  # a row may change its inputs
        on_host = [x.get() if x.ndim else x for x in inputs]
        if row.struct:
            on_host[0] = on_host[0].view(module[row.struct].dtype)[:, 0]
        ours_in = [lw.to_device(x) if x.ndim else x for x in on_host]
        # A kernel with no array on the device would send its result to the host.
        call = partial(kernel, *ours_in, *([lw.empty(*row.output)] if row.output else []))
        result = call()
        got = (ours_in[0] if result is None else result).numpy()
        got = peer.send(got.view(F).reshape(len(got), -1) if got.dtype.names else got)
        theirs, expected = (row.launches or in_cuda)(cupy, row, inputs, got)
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
