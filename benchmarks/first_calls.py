"""Times the first call of each `ops` function, to its result, with every cache cold.

Each has a new process, in which the device is already open and the data is on it.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from timing import print_head, print_row

import lanewise as lw

CALLS = {
    "add": lambda ops, x: ops.add(x, x),
    "power": lambda ops, x: ops.power(x, x),
    "sin": lambda ops, x: ops.sin(x),
    "sum": lambda ops, x: ops.sum(x),
    "norm": lambda ops, x: ops.norm(x, axis=0),
    "argmax": lambda ops, x: ops.argmax(x),
    "cumsum": lambda ops, x: ops.cumsum(x),
    "sort, rows": lambda ops, x: ops.sort(x),
    "argsort, whole": lambda ops, x: ops.argsort(x, None),
    "compress": lambda ops, x: ops.compress(x.reshape(-1), x),
    "matmul": lambda ops, x: ops.matmul(x, x),
}
EMULATED = "emulated float64"
DTYPES = ("float32", "float64", "int64", EMULATED)


def first_call(name, dtype):
    from lanewise import ops

    if dtype == EMULATED:  # as on a device that has no f64 of its own
        lw.device().target = replace(lw.device().target, f64=False, exact_f64=())
        dtype = "float64"
    x = lw.to_device(np.random.default_rng(0).integers(0, 9, (2048, 2048)).astype(dtype))
    lw.device().wait()
    start = perf_counter()
    CALLS[name](ops, x)
    lw.device().wait()
    return perf_counter() - start


def in_new_process(name, dtype):
    with TemporaryDirectory() as cache:
        drivers = {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}
        cold = {**os.environ, **drivers, "LANEWISE_CACHE_DIR": cache}
        command = [sys.executable, __file__, name, dtype]
        return subprocess.check_output(command, env=cold, text=True).strip()


def main():
    print(f"Device: {lw.device()}.")
    print_head("Seconds, 2048x2048", *DTYPES)
    with ThreadPoolExecutor(max(os.cpu_count() // 4, 1)) as pool:
        rows = {name: [pool.submit(in_new_process, name, t) for t in DTYPES] for name in CALLS}
        for name, cells in rows.items():
            print_row(name, *(cell.result() for cell in cells))


if __name__ == "__main__":
    print(f"{first_call(*sys.argv[1:]):.2f}") if sys.argv[1:] else main()
