"""Times numpy code on device arrays beside CuPy, and holds each result to CuPy's.

Give some words to keep to the rows that have one. Without an NVIDIA GPU the peer is numpy, and the
arrays are smaller. To add a row, list it in `ROWS`.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec

import numpy as np
from timing import Cupy, Numpy, compare, print_head, print_row, print_summary

import lanewise as lw
from lanewise import ops

HAS_CUPY = "NVIDIA" in lw.device().name and find_spec("cupy") is not None
SIDE = 8192 if HAS_CUPY else 512
N = SIDE * SIDE // 2
SQUARE = SIDE, SIDE


@dataclass
class Row:
    title: str
    call: Callable
    """It takes `lanewise.ops` or its peer, and the inputs. If it gives None, it changed the first."""
    inputs: list[Callable]
    """Each gives an array on the host."""
    fuses: bool = False
    """Our side runs under `lw.fuse`."""
    tolerance: float = 0


@cache
def _floats(shape, dtype):
    return np.random.default_rng(0).random(shape, np.dtype(dtype))


def floats(*shape, dtype="f4"):
    return partial(_floats, shape, dtype)


def flags(*shape, share=0.5):
    return lambda: _floats(shape, "f4") < share


def indices(count, below):
    return lambda: np.random.default_rng(below).integers(0, below, count)


def distinct_indices(count):
    """An odd multiplier permutes the numbers below a power of two."""
    return lambda: np.arange(count) * 0x9E3779B1 % count


def jacobi(_, u):
    u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def jacobi_into(_, v, u):
    v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def assign(_, x, key, value=0.5):
    x[key] = value


def add_rows(_, a):
    for i in range(1, len(a)):
        a[i] += a[i - 1]


def chosen(_, x, *key):
    return x[key]


ROWS = [
    Row("Jacobi step, f32", jacobi, [floats(*SQUARE)]),
    Row("Jacobi step, f32, fused", jacobi, [floats(*SQUARE)], fuses=True),
    Row("Jacobi step, f64", jacobi, [floats(SIDE // 2, SIDE, dtype="f8")]),
    Row("Jacobi step, f64, fused", jacobi, [floats(SIDE // 2, SIDE, dtype="f8")], fuses=True),
    Row("Jacobi step into another array, fused", jacobi_into, [floats(*SQUARE)] * 2, fuses=True),
    Row("Jacobi step, 64x64", jacobi, [floats(64, 64)]),
    Row("Jacobi step, 64x64, fused", jacobi, [floats(64, 64)], fuses=True),
    Row("`a[i] += a[i - 1]` for 64 rows of 64", add_rows, [floats(64, 64)]),
    Row("`a.mT.copy()`", lambda _, a: a.swapaxes(0, 1).copy(), [floats(*SQUARE)]),
    Row("`a[1:-1, 1:-1].sum()`", lambda _, a: a[1:-1, 1:-1].sum(), [floats(*SQUARE)], tolerance=1e-4),
    Row("`a.mT @ a`, 2048", lambda _, a: a.swapaxes(0, 1) @ a, [floats(SIDE // 4, SIDE // 4)], tolerance=1e-4),
    Row("`x[mask]`", chosen, [floats(N), flags(N)]),
    Row("`x[mask] = 0.5`", assign, [floats(N), flags(N)]),
    Row("`nonzero(mask)`", lambda xp, mask: xp.nonzero(mask)[0], [flags(N)]),
    Row("`x[indices]`", chosen, [floats(N), indices(N, N)]),
    Row("`a[rows]`", chosen, [floats(*SQUARE), indices(SIDE // 2, SIDE)]),
    Row("`a[rows, columns]`", chosen, [floats(*SQUARE), indices(N // 2, SIDE), indices(N // 2, SIDE - 1)]),
    # CuPy does not say which of repeated indices wins, so these are distinct.
    Row("`x[indices] = y`", assign, [floats(N), distinct_indices(N), floats(N)]),
    Row("Join: `concatenate`", lambda xp, *xs: xp.concatenate(xs), [floats(N), floats(N - 1), floats(N // 2)]),
    Row("Join: `concatenate`, axis 1", lambda xp, *xs: xp.concatenate(xs, 1), [floats(SIDE, SIDE // 2)] * 2),
    Row("Join: `stack` of 3, last axis", lambda xp, *xs: xp.stack(xs, -1), [floats(N // 2)] * 3),
    Row("Join: `stack` of 8 vectors of 100", lambda xp, *xs: xp.stack(xs), [floats(100)] * 8),
    Row("Join: `roll`", lambda xp, a: xp.roll(a, 1, 1), [floats(*SQUARE)]),
    Row("Join: `pad`", lambda xp, a: xp.pad(a, 1), [floats(*SQUARE)]),
    Row("Join: `tile`", lambda xp, a: xp.tile(a, (2, 2)), [floats(SIDE // 2, SIDE // 2)]),
    Row("Join: `repeat`", lambda xp, x: xp.repeat(x, 4), [floats(N // 2)]),
    Row("Statistics: `mean`", lambda xp, x: xp.mean(x), [floats(N)], tolerance=1e-4),
    Row("Statistics: `var`", lambda xp, x: xp.var(x), [floats(N)], tolerance=1e-4),
    Row("Statistics: `std`, axis 0", lambda xp, a: xp.std(a, 0), [floats(*SQUARE)], tolerance=1e-4),
    Row("Statistics: `nanmean`", lambda xp, x: xp.nanmean(x), [floats(N)], tolerance=1e-4),
    Row("Statistics: `cov` of 256 rows", lambda xp, a: xp.cov(a) + 1, [floats(256, N // 512, dtype="f8")], tolerance=1e-9),
    Row("Statistics: `histogram`", lambda xp, x: xp.histogram(x, 256, (0, 1))[0], [floats(N)]),
    Row("Statistics: `histogram`, weighted", lambda xp, x: xp.histogram(x, 256, (0, 1), weights=x)[0], [floats(N // 2, dtype="f8")], tolerance=1e-6),
    Row("Statistics: `bincount`", lambda xp, i: xp.bincount(i), [indices(N, 1000)]),
    Row("Statistics: `percentile`", lambda xp, x: xp.percentile(x, [5, 50, 95]), [floats(N)], tolerance=1e-5),
    Row("Statistics: `median`, axis 1", lambda xp, a: xp.median(a, 1), [floats(N // 1024, 256)], tolerance=1e-6),
    Row("Statistics: `unique`", lambda xp, i: xp.unique(i), [indices(N // 2, SIDE)]),
]  # fmt: skip


def measure(row, peer):
    on_host = [make() for make in row.inputs]
    mine, theirs = list(map(lw.to_device, on_host)), list(map(peer.send, on_host))
    call = partial(row.call, ops)
    ours = partial(lw.fuse(call) if row.fuses else call, *mine)
    peers = partial(row.call, peer.module, *theirs)
    got, expected = ours(), peers()
    got, expected = (mine[0], theirs[0]) if got is None else (got, expected)
    got, expected = got.numpy(), peer.fetch(expected)
    agree = np.allclose(got, expected, row.tolerance, 0) if row.tolerance else np.array_equal(got, expected)  # fmt: skip
    assert agree, f"{row.title}: the results differ"
    with np.errstate(all="ignore"):  # repeated updates may overflow
        return compare([(ours, lw.device().wait), (peers, peer.wait)])


def main(words):
    peer, ratios = Cupy() if HAS_CUPY else Numpy(), {}
    print(f"Device: {lw.device()}. `x` has {N:,} elements, and `a` is {SIDE}x{SIDE}.")
    print_head("Work", "Ours, ms", f"{peer.name}, ms", f"Ours / {peer.name}")
    for row in ROWS:
        if not words or any(word in row.title for word in words):
            times = measure(row, peer)
            ratios[row.title] = times[0] / times[1]
            print_row(row.title, *(f"{x * 1e3:.4f}" for x in times), f"{ratios[row.title]:.2f}")
    print_summary(ratios)


if __name__ == "__main__":
    main(sys.argv[1:])
