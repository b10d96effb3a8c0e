"""Times a value with its gradient beside the value alone, and both beside JAX under `jit`.

Every side is one compiled call on f32 data that stays on the device, timed as in
benchmarks/kernels.py. Memory is what the call with the gradient takes beyond its arguments. Each
gradient is held to JAX's, or without JAX to a central difference of numpy's value in f64.
"""

import argparse
import os
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import pairwise

import numpy as np
from kernels import peak_memory
from timing import compare, print_head, print_row

import lanewise as lw
from lanewise import ops

KERNELS = lw.compile("""
@kernel
def diffuse(u: f32[h, w], out: Out[f32[h - 2, w - 2]]):
    for i, j in grid(h - 2, w - 2):
        c = u[i + 1, j + 1]
        around = u[i, j + 1] + u[i + 2, j + 1] + u[i + 1, j] + u[i + 1, j + 2]
        out[i, j] = c + 0.1 * (1 + c * c) * (around - 4 * c)

@kernel
def forces(x: vec3[f32][n], out: Out[vec3[f32][n]]):
    for i in grid(n):
        total = vec3(0.0, 0.0, 0.0)
        for j in range(n):
            d = x[j] - x[i]
            r = rsqrt(dot(d, d) + 0.1)
            total += d * (r * r * r)
        out[i] = total
""")


def formula(xp, x):
    return (xp.sin(x) * xp.exp(-0.5 * x * x) + xp.log1p(x * x)).sum()


def stencil(xp, u):
    if xp is ops:
        v = KERNELS.diffuse(u)
    else:
        c = u[1:-1, 1:-1]
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        v = c + 0.1 * (1 + c * c) * (around - 4 * c)
    return (v * v).sum()


def pairs(xp, x):
    if xp is ops:
        f = KERNELS.forces(x)
    else:
        # By component, since XLA does not finish compiling it with an axis of three.
        d = [c[None] - c[:, None] for c in x.T]
        weight = (sum(c * c for c in d) + 0.1) ** -1.5
        f = xp.stack([(c * weight).sum(1) for c in d])
    return (f * f).sum()


def network(xp, layers, x, y):
    for weights, bias in layers[:-1]:
        x = xp.tanh(x @ weights + bias)
    error = x @ layers[-1][0] + layers[-1][1] - y
    return (error * error).mean()


@dataclass
class Row:
    title: str
    loss: Callable
    """Of an array library, the parameters to differentiate by, and any data."""
    arguments: Callable


def rows(small):
    rng = np.random.default_rng(0)

    def normal(*shape, scale=1.0):
        return rng.standard_normal(shape, np.float32) * np.float32(scale)

    power, side, bodies = (14, 128, 256) if small else (26, 8192, 32768)
    batch, widths = (64, [48, 64, 64, 16]) if small else (8192, [512, 1024, 1024, 64])

    def layers_and_data():
        sizes = pairwise(widths)
        layers = [(normal(a, b, scale=a**-0.5), normal(b, scale=0.1)) for a, b in sizes]
        return [layers, normal(batch, widths[0]), normal(batch, widths[-1])]

    shape = "-".join(map(str, widths))
    return [
        Row(f"Element-wise formula, 2^{power}", formula, lambda: [normal(2**power)]),
        Row(f"Five-point stencil, {side}x{side}", stencil, lambda: [normal(side, side)]),
        Row(f"All-pairs forces, {bodies:,} bodies", pairs, lambda: [normal(bodies, 3)]),
        Row(f"Dense network {shape}, batch {batch:,}", network, layers_and_data),
    ]


def mapped(change, *trees):
    if isinstance(trees[0], list | tuple):
        return [mapped(change, *items) for items in zip(*trees, strict=True)]
    return change(*trees)


def flat(tree):
    if isinstance(tree, list | tuple):
        return np.concatenate([flat(item) for item in tree])
    return np.asarray(tree).ravel()


def assert_close(got, expected, what):
    error, size = np.abs(got - expected).max(), np.abs(expected).max()
    assert error <= 1e-3 * size, f"{what} is off by {error:.3g}, where the greatest is {size:.3g}"


def check_with_numpy(row, arguments, value, gradient):
    """Along the gradient itself, the slope must be its length."""
    first, *rest = mapped(lambda x: x.astype("f8"), arguments)
    length = np.linalg.norm(flat(gradient).astype("f8"))

    def moved(step):
        return row.loss(
            np, mapped(lambda x, g: x + step / length * g.numpy(), first, gradient), *rest
        )

    assert_close(flat(value), moved(0), "the value")
    assert_close(length, (moved(1e-3) - moved(-1e-3)) / 2e-3, "the gradient")


def with_jax(row, arguments):
    """Its value and gradient, its two sides to time, and its memory."""
    import jax

    loss, given, latest = partial(row.loss, jax.numpy), jax.device_put(arguments), [None]
    calls = [jax.jit(f).lower(*given).compile() for f in (loss, jax.value_and_grad(loss))]

    def run(call):
        latest[0] = call(*given)

    memory = calls[1].memory_analysis()
    sides = [(partial(run, call), lambda: jax.block_until_ready(latest[0])) for call in calls]
    return calls[1](*given), sides, memory.temp_size_in_bytes + memory.output_size_in_bytes


def prepared(row, compilers):
    """Starts both sides compiling, which takes most of the run, and gives what `measure` needs."""
    arguments = row.arguments()
    peer = compilers and compilers.submit(with_jax, row, arguments)
    given = mapped(lw.to_device, arguments)

    def loss(parameters, *data):
        return row.loss(ops, parameters, *data)

    calls = lw.fuse(loss), lw.fuse(lw.value_and_grad(loss))
    return row, arguments, given, calls, [call.graph(*given) for call in calls], peer


def measure(row, arguments, given, calls, graphs, peer):
    sides = [(partial(call, *given), lw.device().wait) for call in calls]
    theirs, their_memory = None, None
    if peer and peer.exception():
        print(f"JAX failed on the next row: {peer.exception()!r:.300}")
    elif peer:
        theirs, their_sides, their_memory = peer.result()
        sides += their_sides
    value, gradient = calls[1](*given)
    if theirs:
        assert_close(flat(value), flat(theirs[0]), "the value")
        assert_close(flat(gradient), flat(theirs[1]), "the gradient")
    elif row.loss is not pairs or len(arguments[0]) <= 2048:  # numpy would store every pair
        check_with_numpy(row, arguments, value, gradient)
    else:
        row.title += " (unchecked)"
    del value, gradient
    times = compare(sides)

    def cells(alone, both, memory):
        return (
            f"{alone * 1e3:.3f}",
            f"{both * 1e3:.3f}",
            f"{both / alone:.2f}",
            f"{memory / 2**20:,.1f}",
        )

    launches = " and ".join(str(len(graph.fused)) for graph in graphs)
    ours = cells(*times[:2], peak_memory(sides[1][0]))
    print_row(
        row.title, launches, *ours, *(cells(*times[2:], their_memory) if theirs else [""] * 4)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="sizes for a software adapter")
    parser.add_argument("--only", default="", help="the rows whose titles have this")
    options = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    peer = "not installed"
    if has_jax := bool(find_spec("jax")):
        import jax

        jax.config.update("jax_default_matmul_precision", "highest")  # no TF32
        peer = f"{jax.__version__} on {jax.devices()[0].device_kind}"
    print(f"Device: {lw.device()}. JAX: {peer}.")
    columns = "Value, ms", "With gradient, ms", "Ratio", "MiB"
    print_head("Work", "Launches", *columns, *(f"JAX: {name}" for name in columns))
    failures, ready = [], []

    @contextmanager
    def surviving(row):
        try:
            yield
        except Exception:
            failures.append(row)
            print(f"{row.title} failed:\n{traceback.format_exc(limit=-3)}", flush=True)

    with ThreadPoolExecutor() if has_jax else nullcontext() as compilers:
        for row in (row for row in rows(options.small) if options.only in row.title):
            with surviving(row):
                ready.append(prepared(row, compilers))
    for thread in threading.enumerate():  # no row may be timed while another still compiles
        if thread.name == "lanewise-compile":
            thread.join()
    for each in ready:
        with surviving(each[0]):
            measure(*each)
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
