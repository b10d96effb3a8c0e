"""Times what a call costs besides the kernel, beside a peer in the same run.

The peers are Triton and CuPy where there is an NVIDIA GPU, and wgpu-py used plainly everywhere.
"""

import os
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path
from statistics import median
from time import thread_time

import numpy as np
from timing import Cupy, alternate, batch_seconds, has_cuda_peers, print_head, print_row

import lanewise as lw

N = 256
AXPY = """
@kernel
def axpy(a: f32, x: f32[n], y: InOut[f32[n]]):
    for i in grid(n):
        y[i] += a * x[i]
"""
OURS = f"""
import numpy as np, lanewise as lw
x, y = lw.to_device(np.ones({N}, "f4")), lw.zeros({N})
axpy = lw.compile({AXPY!r}).axpy
def launch():
    axpy(2.0, x, y)
read = y.numpy
"""
PLAIN = f"""
import struct, numpy as np, wgpu
gpu = wgpu.gpu.request_adapter_sync(power_preference="high-performance").request_device_sync()
x, y = (gpu.create_buffer_with_data(data=np.full({N}, k, "f4"), usage="STORAGE|COPY_SRC") for k in (1, 0))
a = gpu.create_buffer_with_data(data=struct.pack("f12x", 2.0), usage="UNIFORM")
module = gpu.create_shader_module(code='''
    @group(0) @binding(0) var<uniform> a: f32;
    @group(0) @binding(1) var<storage> x: array<f32>;
    @group(0) @binding(2) var<storage, read_write> y: array<f32>;
    @compute @workgroup_size(256) fn main(@builtin(global_invocation_id) i: vec3u) {{ y[i.x] += a * x[i.x]; }}''')
pipeline = gpu.create_compute_pipeline(layout="auto", compute={{"module": module}})
entries = [{{"binding": k, "resource": {{"buffer": b}}}} for k, b in enumerate((a, x, y))]
group = gpu.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
def launch():
    encoder = gpu.create_command_encoder()
    compute = encoder.begin_compute_pass()
    compute.set_pipeline(pipeline)
    compute.set_bind_group(0, group)
    compute.dispatch_workgroups(1)
    compute.end()
    gpu.queue.submit([encoder.finish()])
def read():
    return np.frombuffer(gpu.queue.read_buffer(y), "f4")
"""


def row(title, peer, times, unit="µs"):
    scale = {"µs": 1e6, "ms": 1e3}[unit]
    cells = [f"{seconds * scale:,.1f} {unit}" for seconds in times]
    print_row(title, peer, *cells, f"{times[0] / times[1]:.2f}")


def loaded(script):
    names = {}
    exec(script, names)
    return names["launch"], names["read"]


def against_wgpu():
    sides = [loaded(OURS), loaded(PLAIN)]
    row("Warm launch", "wgpu-py", alternate(sides, 2000))
    row("The same, the calling thread's time", "wgpu-py", alternate(sides, 2000, clock=thread_time))
    both = [(lambda side=side: (side[0](), side[1]()), side[1]) for side in sides]
    row("Launch and read 1 KiB", "wgpu-py", alternate(both, 500))
    assert all((read() == 2 * 45_000).all() for _, read in sides)


def new_process():
    def run(script):
        code = script + "launch()\nassert read()[0] == 2"
        return lambda: subprocess.run([sys.executable, "-c", code], check=True, env=environment)

    with tempfile.TemporaryDirectory() as folder:
        # Both sides get compiled bytecode, as installed packages have.
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        times = alternate([(run(script), int) for script in (OURS, PLAIN)], 1, batches=3)
    row("New process to first result", "wgpu-py", times, "ms")


def against_triton():
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def axpy(a, x, y, n, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y + i, tl.load(y + i, i < n) + a * tl.load(x + i, i < n), i < n)

    x, y = torch.ones(N, device="cuda"), torch.zeros(N, device="cuda")
    sides = [loaded(OURS), (lambda: axpy[(1,)](2.0, x, y, N, BLOCK=N), torch.cuda.synchronize)]
    row("Warm launch", "Triton", alternate(sides, 5000))
    assert np.array_equal(sides[0][1](), y.cpu().numpy())


def first_calls(cupy):
    """Each kernel has a constant of its own, so that no cache has seen it."""
    keys = np.arange(N, dtype="u8")
    constants = count(int.from_bytes(os.urandom(5)) | 1, 2)
    on_ours, on_theirs = lw.to_device(keys), cupy and cupy.send(keys)

    def ours():
        k = next(constants)
        f = lw.compile(f"def f(a: u64) -> u64:\n    return (a ^ a >> 30) * {k}").f
        assert f(on_ours).numpy()[1] == k

    def theirs():
        k = next(constants)
        f = cupy.module.ElementwiseKernel(
            "uint64 a", "uint64 b", f"b = (a ^ a >> 30) * {k}ULL", "f"
        )
        assert cupy.fetch(f(on_theirs))[1] == k

    if cupy:
        row("First call of a new kernel", "CuPy", alternate([(ours, int), (theirs, int)], 1), "ms")
    else:
        seconds = median(batch_seconds(ours, int, 1) for _ in range(9))
        print_row("First call of a new kernel", "", f"{seconds * 1e3:.1f} ms", "", "")


def transfers(cupy):
    data = np.random.default_rng(0).integers(0, 256, 256 << 20, "u1")
    sides = [(lambda: lw.to_device(data), lw.device().wait), (lambda: cupy.send(data), cupy.wait)]
    row("Upload 256 MiB", "CuPy", alternate(sides, 1), "ms")
    ours, theirs = (send() for send, _ in sides)
    sides = [(ours.numpy, int), (lambda: cupy.fetch(theirs), int)]
    row("Download 256 MiB", "CuPy", alternate(sides, 1), "ms")
    assert all(np.array_equal(fetch(), data) for fetch, _ in sides)


def memory_growth():
    launch, read = loaded(OURS)
    sizes = []
    for calls in (50_000, 1_000_000):
        batch_seconds(launch, read, calls)
        sizes.append(
            int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        )
    assert read()[0] == 2_100_000
    print(f"\nResident memory grew by {(sizes[1] - sizes[0]) >> 10:,} KiB over a million launches.")


def main():
    print(f"Device: {lw.device()}")
    print_head("Work", "Peer", "Ours", "Theirs", "Ours / theirs")
    cupy = Cupy() if has_cuda_peers() else None
    if cupy:
        against_triton()
        transfers(cupy)
    first_calls(cupy)
    against_wgpu()
    new_process()
    if sys.platform == "linux":
        memory_growth()


if __name__ == "__main__":
    main()
