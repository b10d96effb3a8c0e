"""Times `lanewise.ops` beside the faster of PyTorch and CuPy, and holds each result to CuPy's.

It needs an NVIDIA GPU and both peers. Give some words to keep to the rows that have one.
"""

import sys
from functools import partial

from everyday import Draw, N
from timing import Cupy, Torch, compare, has_cuda_peers, print_head, print_row, print_summary

import lanewise as lw
from lanewise import ops

SHAPES = {"square": (8192, 8192), "tall": (N // 16, 16), "wide": (16, N // 16)}
IN_TORCH = {"power": "pow", "max": "amax"}


def arrays(*shapes, dtype="f4"):
    if dtype[0] == "f":
        return lambda r: [r.floats(*s, low=0.25, dtype="f8" if dtype == "f8" else "f4").astype(dtype) for s in shapes]  # fmt: skip
    return lambda r: [r.integers(*shape, dtype=dtype) for shape in shapes]


def named(name, *more):
    """Calls the function `name` of whichever library it is given."""

    def call(library, *operands):
        if library.__name__ != "torch":
            return getattr(library, name)(*operands, *more)
        result = getattr(library, IN_TORCH.get(name, name))(*operands, *more)
        return result.values if name == "sort" else result

    return call


def rows():
    one, two = arrays((N,)), arrays((N,), (N,))
    for name in ("exp", "log", "sin", "tanh", "sqrt"):
        yield f"f32 `{name}`", one, named(name)
    for name in ("divide", "power"):
        yield f"f32 `{name}`", two, named(name)
    for name in ("add", "power"):
        yield f"f64 `{name}`", arrays((N,), (N,), dtype="f8"), named(name)
    for name in ("sum", "log", "exp", "sin"):
        yield f"f64 `{name}`", arrays((N,), dtype="f8"), named(name)
    for name in ("sum", "max", "argmax"):
        for label, shape in SHAPES.items():
            for axis in (0, 1):
                yield f"`{name}` of a {label} array, axis {axis}", arrays(shape), named(name, axis)
    yield "`argmax`", one, named("argmax")
    yield "`sum` of 65536x1024, axis 1", arrays((65536, 1024)), named("sum", 1)
    yield "`sum` of 262144x255, axis 1", arrays((262144, 255)), named("sum", 1)
    yield "`sort`, i32", arrays((N,), dtype="i4"), named("sort")
    yield "`sort`, f32", one, named("sort")
    for length in (32, 256, 1000):
        yield f"`sort`, rows of {length}", arrays((N // 4 // length, length)), named("sort")
    yield "`sort`, 100,000 elements", arrays((100_000,)), named("sort")
    for side in (1000, 1023):
        yield f"f32 `matmul`, {side}", arrays(*[(side, side)] * 2), named("matmul")
    for count, side in ((65536, 8), (16384, 16), (4096, 32), (1024, 64)):
        yield f"f32 `matmul`, {count:,} of {side}", arrays(*[(count, side, side)] * 2), named("matmul")  # fmt: skip
    yield "f64 `matmul`, 2048", arrays(*[(2048, 2048)] * 2, dtype="f8"), named("matmul")
    yield "f16 `matmul`, 4096", arrays(*[(4096, 4096)] * 2, dtype="f2"), named("matmul")
    small = arrays((1024,), (1024,))
    yield "`a + b`, 1,024 elements", small, lambda _, a, b: a + b
    yield "`(a * 2 + b).sum()`, 1,024 elements", small, lambda _, a, b: (a * 2 + b).sum()


def measure(title, inputs, call, cupy, torch):
    xp = cupy.module
    given = inputs(Draw(xp))
    ours = partial(call, ops, *[lw.to_device(x.get()) for x in given])
    in_cupy = partial(call, xp, *given)
    in_torch = partial(call, torch.module, *map(torch.module.from_dlpack, given))
    got, expected = cupy.send(ours().numpy()), in_cupy()
    is_exact = got.dtype.kind != "f" or "sort" in title or "max" in title
    tolerance = 0 if is_exact else {2: 1e-2, 4: 1e-4, 8: 1e-12}[got.itemsize]
    assert xp.allclose(got, expected, tolerance, tolerance * 1e-3), f"{title}: the results differ"
    return compare([(ours, lw.device().wait), (in_cupy, cupy.wait), (in_torch, torch.wait)])


def main(words):
    if not has_cuda_peers():
        sys.exit(__doc__)
    cupy, torch, ratios = Cupy(), Torch(), {}
    print(f"Device: {lw.device()}.")
    print_head("Work", "Ours, ms", "CuPy, ms", "PyTorch, ms", "Ours / the faster")
    for title, inputs, call in rows():
        if not words or any(word in title for word in words):
            times = measure(title, inputs, call, cupy, torch)
            ratios[title] = times[0] / min(times[1:])
            print_row(title, *(f"{x * 1e3:.4f}" for x in times), f"{ratios[title]:.2f}")
    print_summary(ratios)


if __name__ == "__main__":
    main(sys.argv[1:])
