"""Times `lanewise.ops.linalg` and `lanewise.ops.fft` beside CuPy, and checks each answer.

Without an NVIDIA GPU and CuPy the peer is numpy, and the sizes are small. Give some words to keep to
the rows that have one. `f32` among them changes the precision from f64, and `seconds=N` the budget of
50 s, after which the remaining rows are left out.
"""

import sys
from functools import partial
from importlib.util import find_spec
from statistics import median
from time import perf_counter

import numpy as np
from timing import Cupy, Numpy, batch_seconds, print_head, print_row, print_summary

import lanewise as lw
from lanewise import ops

ROW_SECONDS = 0.15
draw = np.random.default_rng(0)


def normal(shape, dtype):
    return draw.standard_normal(shape, dtype)


def signal(shape, dtype):
    return [normal((*shape, 2), dtype).view(np.result_type(dtype, "c8")).reshape(shape)]


def general(shape, dtype):
    return [normal(shape, dtype)]


def system(shape, dtype):
    return [normal(shape, dtype), normal((*shape[:-1], 1), dtype)]


def definite(shape, dtype):
    a = normal(shape, dtype)
    return [a + a.mT + np.eye(shape[-1], dtype=dtype) * (8 * shape[-1] ** 0.5)]


def relative(error, beside):
    return float(abs(error).max() / abs(beside).max())


def probe(a):
    """A few vectors, so that a check takes no product of large matrices."""
    return normal((a.shape[-1], 4), "f8")


def unitary_error(q):
    x = probe(q)
    return relative(q.mT @ (q @ x) - x, x)


def fft_error(x, y):
    return relative(y[:8] - np.fft.fft(x[:8].astype("c16")), y[:8])


def solve_error(a, b, x):
    return relative(a @ x.astype("f8") - b, abs(a) @ abs(x))


def cholesky_error(a, lower):
    x = probe(a)
    return relative(np.tril(lower) @ (lower.mT @ x) - a @ x, a @ x)


def qr_error(a, q, r):
    x = probe(a)
    return max(relative(q @ (np.triu(r) @ x) - a @ x, a @ x), unitary_error(q))


def svd_error(a, u, s, vh):
    x = probe(a)
    residual = relative(u @ (s[..., None] * (vh @ x)) - a @ x, a @ x)
    return max(residual, unitary_error(u), unitary_error(vh))


def eigh_error(a, w, v):
    return svd_error(a, v, w, v.mT)


WORK = {
    "fft": (signal, fft_error),
    "solve": (system, solve_error),
    "cholesky": (definite, cholesky_error),
    "qr": (general, qr_error),
    "eigh": (definite, eigh_error),
    "svd": (general, svd_error),
}


def rows(is_gpu):
    """Those of one matrix come first, in case the time runs out."""
    signals = [(1, 1 << 16), (4096, 1024), (1, 1 << 22)] if is_gpu else [(1, 256), (1, 1 << 14)]
    yield from (("fft", shape) for shape in signals)
    for n in (256, 1024, 2048) if is_gpu else (48, 96):
        yield from ((name, (n, n)) for name in list(WORK)[1:])
    for count, n in ((1024, 32), (8192, 4)) if is_gpu else ((64, 4),):
        yield from ((name, (count, n, n)) for name in list(WORK)[1:])
    yield from (
        ("fft", shape) for shape in ([(4096, 1000), (1, 100_003)] if is_gpu else [(4, 101)])
    )


def seconds(call, wait):
    """The median time of a call that has been made before."""
    once = batch_seconds(call, wait, 1)
    if once > ROW_SECONDS:
        return once
    calls = int(min(max(ROW_SECONDS / 5 / once, 1), 200))
    return median(batch_seconds(call, wait, calls) for _ in range(3))


def function(library, name):
    return getattr(library.fft if name == "fft" else library.linalg, name)


def measure_ours(name, given):
    call = partial(function(ops, name), *map(lw.to_device, given))
    start = perf_counter()
    result = call()
    lw.device().wait()
    first = perf_counter() - start
    parts = [x.numpy() for x in (result if isinstance(result, tuple) else [result])]
    error = WORK[name][1](*given, *parts) / float(np.finfo(given[0].dtype).eps)
    call()  # this one makes the plan that later calls replay
    return seconds(call, lw.device().wait), first, error


def measure_peer(name, given, peer):
    call = partial(function(peer.module, name), *map(peer.send, given))
    batch_seconds(call, peer.wait, 1)
    return seconds(call, peer.wait)


def main(words):
    start, is_gpu = perf_counter(), "NVIDIA" in lw.device().name and bool(find_spec("cupy"))
    budget = next((float(word[8:]) for word in words if word.startswith("seconds=")), 50)
    dtype, names = "f4" if "f32" in words else "f8", set(words) & set(WORK) or set(WORK)
    peer, ratios, failures = Cupy() if is_gpu else Numpy(), {}, 0
    print(f"Device: {lw.device()}, in {np.dtype(dtype).name}.")
    print_head("Work", "Ours, ms", f"{peer.name}, ms", "Ratio", "Error, eps", "First call, s")
    for name, shape in (row for row in rows(is_gpu) if row[0] in names):
        title = f"`{name}`, {' x '.join(f'{size:,}' for size in shape)}"
        if perf_counter() - start > budget:
            print_row(title, "out of time", *[""] * 4)
            continue
        cells = [""] * 5
        try:
            given = WORK[name][0](shape, dtype)
            ours, first, error = measure_ours(name, given)
            is_right = error < (20 if name == "fft" else 100 + 2 * shape[-1])
            failures += not is_right
            cells = [
                f"{ours * 1e3:.3f}",
                "",
                "",
                f"{error:.1f}{'' if is_right else ' WRONG'}",
                f"{first:.2f}",
            ]
            theirs = measure_peer(name, given, peer)
            ratios[title] = ours / theirs
            cells[1:3] = f"{theirs * 1e3:.3f}", f"{ratios[title]:.2f}"
        except Exception as problem:  # the other rows are still worth having
            failures += 1
            cells[cells.index("")] = (
                f"{type(problem).__name__}: {' '.join(str(problem).split())[:200]}"
            )
        print_row(title, *cells)
    if ratios:
        print_summary(ratios)
    return failures


if __name__ == "__main__":
    sys.exit(1 if main(sys.argv[1:]) else 0)
