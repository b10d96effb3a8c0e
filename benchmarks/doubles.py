"""Times f64, emulated and with the default options, beside CuPy's hardware f64 and numpy on one core of the host."""

import numpy as np
from kernels import calls_for
from timing import Cupy, Numpy, alternate, has_cuda_peers, print_head, print_row

import lanewise as lw

SOURCE = """
def axpy(x: f64, y: f64, a: f64) -> f64:
    return a * x + y

def divide(x: f64, y: f64) -> f64:
    return x / y

def root(x: f64) -> f64:
    return sqrt(x)

def exponential(x: f64) -> f64:
    return exp(x)
"""


def main():
    peer = Cupy() if has_cuda_peers() else Numpy()
    count = 2**26 if has_cuda_peers() else 2**20
    inputs = np.random.default_rng(0).uniform(1e-3, 20, (2, count))
    ours, theirs = list(map(lw.to_device, inputs)), list(map(peer.send, inputs))
    modules = [lw.compile(SOURCE, float64=mode) for mode in ("emulate", "auto")]

    def axpy(x, y, a=0.3):
        return a * x + y

    fused = peer.module.fuse(axpy) if has_cuda_peers() else axpy  # one kernel, as ours is
    rows = {
        "`a * x + y`": (lambda m, x, y: m.axpy(x, y, 0.3), lambda xp, x, y: (axpy if xp is np else fused)(x, y, 0.3)),
        "`x / y`": (lambda m, x, y: m.divide(x, y), lambda xp, x, y: x / y),
        "`sqrt`": (lambda m, x, y: m.root(x), lambda xp, x, y: xp.sqrt(x)),
        "`exp`": (lambda m, x, y: m.exponential(x), lambda xp, x, y: xp.exp(x)),
        "`sum`": (lambda m, x, y: lw.ops.sum(x), lambda xp, x, y: x.sum()),
    }  # fmt: skip
    print(f"Device: {lw.device()}; {count:,} elements.")
    print_head(
        "Work", "Emulated, ms", "Default, ms", f"{peer.name}, ms", "numpy, ms", "Ours / peer"
    )
    for title, (call, array_call) in rows.items():
        expected, sides = array_call(np, *inputs), []
        for module in modules[1:] if title == "`sum`" else modules:
            assert np.allclose(call(module, *ours), expected, 1e-14, 0), title
            sides.append((lambda call=call, m=module: call(m, *ours), lw.device().wait))
        sides.append((lambda call=array_call: call(peer.module, *theirs), peer.wait))
        *times, peers = alternate(sides, calls_for(*sides[0]))
        (host,) = alternate([(lambda call=array_call: call(np, *inputs), Numpy().wait)], 1, 2)
        cells = [""] * (2 - len(times)) + [f"{seconds * 1e3:.3f}" for seconds in times]
        ratios = "; ".join(f"{seconds / peers:.2f}" for seconds in times)
        print_row(title, *cells, f"{peers * 1e3:.3f}", f"{host * 1e3:.0f}", ratios)


if __name__ == "__main__":
    main()
