"""Times what exact `+ - *` cost, on kernels that do little else, beside the same loops in CUDA C."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from kernels import calls_for
from timing import Cupy, alternate, has_cuda_peers, print_head, print_row

import lanewise as lw

SOURCE = """
def axpy(x: f32, y: f32) -> f32:
    return 0.3 * x + y

def horner(x: f32, y: f32) -> f32:
    total = y
    for _ in range(256):
        total = total * x + y
    return total

def orbit(x: f64, y: f64) -> f64:
    for _ in range(32):
        x = 1.5 * x * (2.0 - x)
    return x + y

@kernel
def springs(p: vec4[f32][n], q: vec4[f32][n], out: Out[f32[n]]):
    for i in grid(n):
        me = p[i]
        fx, fy, fz = 0.0, 0.0, 0.0
        for j in range(n):
            other = q[j]
            dx, dy, dz = other.x - me.x, other.y - me.y, other.z - me.z
            r = dx * dx + dy * dy + dz * dz + 0.01
            pull = other.w * r * r
            fx, fy, fz = fx + dx * pull, fy + dy * pull, fz + dz * pull
        out[i] = fx * fx + fy * fy + fz * fz
"""
CUDA = """
#define KERNEL(name, In, Out) extern "C" __global__ void name(const In *p, const In *q, Out *out, int n)
#define INDEX int i = blockIdx.x * blockDim.x + threadIdx.x; if (i >= n) return;
KERNEL(axpy, float, float) { INDEX out[i] = 0.3f * p[i] + q[i]; }
KERNEL(horner, float, float) {
    INDEX float x = p[i], y = q[i], total = y;
    for (int k = 0; k < 256; k++) total = total * x + y;
    out[i] = total;
}
KERNEL(orbit, double, double) {
    INDEX double x = p[i];
    for (int k = 0; k < 32; k++) x = 1.5 * x * (2.0 - x);
    out[i] = x + q[i];
}
KERNEL(springs, float4, float) {
    INDEX float4 me = p[i]; float fx = 0, fy = 0, fz = 0;
    for (int j = 0; j < n; j++) {
        float4 other = q[j];
        float dx = other.x - me.x, dy = other.y - me.y, dz = other.z - me.z;
        float r = dx * dx + dy * dy + dz * dz + 0.01f, pull = other.w * r * r;
        fx += dx * pull; fy += dy * pull; fz += dz * pull;
    }
    out[i] = fx * fx + fy * fy + fz * fz;
}
"""
ROWS = {
    "axpy": ("`a * x + y`", (2**26,), "f4"),
    "horner": ("256 steps of Horner's rule", (2**24,), "f4"),
    "springs": ("All-pairs forces, 65,536 bodies", (2**16, 4), "f4"),
    "orbit": ("32 steps of an f64 recurrence", (2**24,), "f8"),
}


@contextmanager
def portable_guard():
    """Compiles for the current device with the guard that browsers get."""
    device = lw.device()
    own, device.target = device.target, replace(device.target, f32_guard="bits", f64_guard="bits")
    try:
        yield
    finally:
        device.target = own


def in_cuda(name, inputs):
    peer = Cupy()
    kernel = peer.module.RawKernel(CUDA, name)
    p, q = map(peer.send, inputs)
    out, count = peer.module.empty(len(p), p.dtype), len(p)
    return lambda: (kernel((count // 256,), (256,), (p, q, out, np.int32(count))), out)[
        1
    ].view(), peer.wait


def main():
    device, rng = lw.device(), np.random.default_rng(0)
    float64 = "native" if device.target.f64 else "auto"
    free = lw.compile(SOURCE, fast_math=True, float64=float64)
    modules = [free, lw.compile(SOURCE, fast_math="contract"), lw.compile(SOURCE)]
    portable = lw.compile(SOURCE)
    print(f"Device: {device}, with the {device.target.f32_guard} guard. Times are in ms.")
    print_head(
        "Work", "Unguarded", "Contracted", "Exact", "Exact, portable", "CUDA", "Exact / unguarded"
    )
    for name, (title, (length, *row), dtype) in ROWS.items():
        length = length if has_cuda_peers() else length // 64
        inputs = rng.uniform(0.1, 0.9, (2, length, *row)).astype(dtype)
        arrays = list(map(lw.to_device, inputs))
        with portable_guard():
            exact = portable[name](*arrays).numpy()  # later calls repeat this one's launch
        assert np.array_equal(modules[-1][name](*arrays), exact), title
        sides = [(lambda f=m[name], x=arrays: f(*x), device.wait) for m in (*modules, portable)]
        sides += [in_cuda(name, inputs)] if has_cuda_peers() else []
        for call, _ in sides:
            result = call()
            result = result.numpy() if isinstance(result, lw.Array) else result.get()
            assert np.allclose(result, exact, 1e-2, 1e-3 * exact.mean()), title
        times = alternate(sides, calls_for(*sides[0]))
        cells = [f"{seconds * 1e3:.3f}" for seconds in times] + [""] * (5 - len(times))
        print_row(title, *cells, f"{times[2] / times[0]:.2f}")


if __name__ == "__main__":
    main()
