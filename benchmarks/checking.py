"""Times `kernel.check` on a million elements, beside a plain run of the reference."""

import numpy as np
from timing import alternate, print_head, print_row

import lanewise as lw

N = 1 << 20
SOURCE = """
from lanewise.hashes import splitmix64

@kernel
def hashes(x: u64[n], out: Out[u64[n]]):
    for i in grid(n):
        out[i] = splitmix64(x[i])

@kernel
def histogram(x: u64[n], out: Out[u32[4096]]):
    for i in grid(n):
        atomic_add(out[x[i] % 4096], 1)

@kernel(workgroup=256)
def block_sums(x: u64[n], out: Out[u64[cdiv(n, 256)]]):
    tile = shared(u64, 256)
    for g in groups(cdiv(n, 256)):
        t = local_id()
        i = g * 256 + t
        tile[t] = x[i] if i < n else 0
        for level in unroll(range(8)):
            barrier()
            if t < (128 >> level):
                tile[t] += tile[t + (128 >> level)]
        if t == 0:
            out[g] = tile[0]
"""


def main():
    module, keys = lw.compile(SOURCE), np.random.default_rng(0).integers(0, 2**64, N, "u8")
    print_head("Kernel", "Checked, s", "Unchecked, s")
    for name in ("hashes", "histogram", "block_sums"):
        with lw.device("reference"):
            sides = [(lambda f=f: f(keys), int) for f in (module[name].check, module[name])]
            print_row(f"`{name}`", *(f"{seconds:.2f}" for seconds in alternate(sides, 1, 3)))


if __name__ == "__main__":
    main()
