"""Times the driver's compilation of each kernel, optimised and with `optimize=False`.

The kernels are those of everyday.lw, and two that a careless optimiser would make huge.
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from timing import print_head, print_row, print_summary

import lanewise as lw

SOURCE = (
    (Path(__file__).parent / "everyday.lw").read_text()
    + """
@kernel
def scatter(at: i32[n, 2], mass: f32[n], out: InOut[f32[h, w]]):
    for p in grid(n):
        for a in range(3):
            for b in range(3):
                atomic_add(out[at[p, 0] + a, at[p, 1] + b], mass[p] * f32(a + b))

@kernel
def activations(x: f16[n], out: Out[f16[n]]):
    for i in grid(n):
        out[i] = tanh(x[i]) / (1 + exp(-x[i]))
"""
)
F = np.float32(0.5)
# The arguments of each: a scalar, or the dtype and shape of an array of zeros.
ARGUMENTS = {
    "forces": [("f4", 8)] * 4,
    "options": [("f4", 8)] * 3 + [F, F],
    "softmax": [("f4", 8, 8)],
    "stencil": [("f4", 8, 8, 8)],
    "orbit": [("f8", 8)],
    "total": [("f4", 8)],
    "histogram": [("u1", 8)],
    "sparse_product": [("i4", 9), ("i4", 8), ("f4", 8), ("f4", 8)],
    "convolve": [("f4", 8, 8), ("f4", 5, 5)],
    "react": [("f4", 8, 8)] * 2,
    "haversine": [("f4", 8), ("f4", 8), F, F],
    "grey": [("u1", 8, 8, 3)],
    "edit_distance": [("u1", 8, 16), ("u1", 16)],
    "resize": [("f4", 8, 8), F],
    "product": [("f4", 8, 8)] * 2,
    "scatter": [("i4", 8, 2), ("f4", 8), ("f4", 8, 8)],
    "activations": [("f2", 8)],
}


def seconds(name, optimize):
    kernel = lw.compile(SOURCE, optimize=optimize)[name]
    args = [np.zeros(x[1:], x[0]) if isinstance(x, tuple) else x for x in ARGUMENTS[name]]
    kernel._shown({}).shader(lw.device().target)  # so that only the driver's share is timed
    start = perf_counter()
    kernel(*args)
    return perf_counter() - start


def main():
    cache, ratios = TemporaryDirectory(), {}
    os.environ["LANEWISE_CACHE_DIR"] = cache.name
    os.environ |= {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}
    print(f"Device: {lw.device()}.")
    print_head("Kernel", "Optimised, ms", "Plain, ms", "Ratio")
    for name in ARGUMENTS:
        optimised, plain = seconds(name, True), seconds(name, False)
        ratios[name] = optimised / plain
        print_row(name, f"{optimised * 1e3:.0f}", f"{plain * 1e3:.0f}", f"{ratios[name]:.2f}")
    print_summary(ratios)


if __name__ == "__main__":
    main()
