"""What the benchmarks share: their peers, and how a row is timed and printed."""

from importlib.util import find_spec
from statistics import median
from time import perf_counter

import numpy as np

import lanewise as lw

BATCHES = 9


def has_cuda_peers():
    return "NVIDIA" in lw.device().name and all(map(find_spec, ("torch", "cupy", "triton")))


class Numpy:
    """A peer: its name, how data goes to and from it, and how to wait for it."""

    name, module = "numpy", np
    send = fetch = staticmethod(np.array)

    def wait(self):
        pass


class Torch:
    name = "PyTorch"

    def __init__(self):
        import torch

        torch.backends.cuda.matmul.allow_tf32 = False
        self.module, self.wait = torch, torch.cuda.synchronize
        self.send = lambda array: torch.from_numpy(array).cuda()
        self.fetch = lambda tensor: tensor.cpu().numpy()


class Cupy:
    name = "CuPy"

    def __init__(self):
        import cupy

        self.module, self.wait = cupy, cupy.cuda.Device().synchronize
        self.send, self.fetch = cupy.asarray, cupy.asnumpy


def batch_seconds(call, wait, calls, clock=perf_counter):
    wait()
    start = clock()
    for _ in range(calls):
        call()
    wait()
    return (clock() - start) / calls


def alternate(sides, calls, batches=BATCHES, clock=perf_counter):
    """The median seconds a call of each (call, wait), over batches that take turns."""
    times = [[batch_seconds(*side, calls, clock) for side in sides] for _ in range(batches + 1)]
    return [median(side) for side in zip(*times[1:], strict=True)]


def compare(sides, seconds=0.01):
    """Like `alternate`, but each side makes as many calls a batch as fill `seconds`."""
    counts = []
    for call, wait in sides:
        batch_seconds(call, wait, 3)
        counts.append(int(min(max(seconds / batch_seconds(call, wait, 3), 1), 1000)))
    turns = range(BATCHES)
    times = [
        [batch_seconds(*side, n) for side, n in zip(sides, counts, strict=True)] for _ in turns
    ]
    return [median(side) for side in zip(*times, strict=True)]


def print_summary(ratios):
    worst = max(ratios, key=ratios.get)
    print(f"\nMedian {median(ratios.values()):.2f}; worst {ratios[worst]:.2f} ({worst}).")


def print_head(*columns):
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
