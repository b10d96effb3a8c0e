"""Times `lw.fuse` beside its peers, as benchmarks/kernels.py does, with the peak memory of each.

Memory is what a call takes beyond its arguments. The last table cycles through more kernels than a
device keeps pipelines for, with and without compiling the evicted ones ahead.
"""

import argparse
from unittest.mock import patch

import numpy as np
from kernels import calls_for, peak_memory, words
from timing import Cupy, Numpy, Torch, alternate, has_cuda_peers, print_head, print_row

import lanewise as lw
from lanewise import ops
from lanewise.runtime.gpu import prefetch

CONSTANTS = np.uint64([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB])
CYCLE = 300


def splitmix_sum(dtype):
    gamma, first, second = CONSTANTS.view(dtype).tolist()

    def work(z):
        z = z + gamma
        z = (z ^ (z >> 30)) * first
        z = (z ^ (z >> 27)) * second
        return (z ^ (z >> 31)).sum()

    return work


def chase(take):
    def work(x, at):
        for _ in range(100):
            x = take(x, at)
        return x

    return work


def peer_memory(peer, call):
    if isinstance(peer, Torch):
        cuda = peer.module.cuda
        cuda.reset_peak_memory_stats()
        before = cuda.memory_allocated()
        call()
        return f"{(cuda.max_memory_allocated() - before) / 1024:,.0f}"
    if isinstance(peer, Cupy):
        pool = peer.module.cuda.MemoryPool()
        with peer.module.cuda.using_allocator(pool.malloc):
            call()
        return f"{pool.total_bytes() / 1024:,.0f}"
    return ""


def measure(title, peer, peer_name, inputs, ours, theirs):
    ours_in, theirs_in = list(map(lw.to_device, inputs)), list(map(peer.send, inputs))
    fused, wait = lw.fuse(ours), lw.device().wait
    assert np.array_equal(fused(*ours_in).numpy(), peer.fetch(theirs(*theirs_in))), title
    sides = [(lambda: fused(*ours_in), wait), (lambda: theirs(*theirs_in), peer.wait)]
    times = alternate(sides, min(calls_for(*side) for side in sides))
    times += alternate([(lambda: ours(*ours_in), wait)], 10)
    memory = f"{peak_memory(sides[0][0]) / 1024:,.0f}", peer_memory(peer, sides[1][0])
    cells = [f"{seconds * 1e3:.3f}" for seconds in (times[2], times[0], times[1])]
    print_row(title, peer_name, *cells, f"{times[0] / times[1]:.2f}", *memory)


def fusion():
    cupy, torch = (Cupy(), Torch()) if has_cuda_peers() else (Numpy(), Numpy())
    times = "Unfused, ms", "Fused, ms", "Peer, ms", "Fused / peer"
    print_head("Work", "Peer", *times, "Ours, KiB", "Peer, KiB")
    work = splitmix_sum("u8")
    measure("SplitMix64 as operators, then `sum`, 2^26", cupy, cupy.name, [words(1)], work, work)
    work = splitmix_sum("i8")
    name, theirs = (
        ("`torch.compile`", torch.module.compile(work)) if has_cuda_peers() else ("numpy", work)
    )
    measure("The same on i64", torch, name, [words(1).view("i8")], work, theirs)
    inputs = [words(1).view("i8")[:1024], np.random.default_rng(0).permutation(1024)]
    title = "100 dependent `take`s of 1,024 elements"
    measure(title, torch, torch.name, inputs, chase(ops.take), chase(torch.module.take))


def evictions():
    text = "".join(f"def f{k}(x: u64) -> u64:\n  return x * x + {k}\n" for k in range(CYCLE))
    module, x = lw.compile(text), lw.to_device(words(1)[:1024])

    def cycle(ahead):
        def run():
            with patch.object(prefetch, "AHEAD", ahead):
                return [module[name](x) for name in module][-1]

        assert np.array_equal(run().numpy(), x.numpy() ** 2 + np.uint64(CYCLE - 1))
        return run, lw.device().wait

    without, ahead = (
        seconds / CYCLE for seconds in alternate([cycle(0), cycle(prefetch.AHEAD)], 1, 3)
    )
    print_head("Work", "On demand, ms a launch", "Prefetched, ms a launch", "Ratio")
    print_row(
        f"{CYCLE} kernels in a cycle",
        f"{without * 1e3:.3f}",
        f"{ahead * 1e3:.3f}",
        f"{ahead / without:.2f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["fusion", "evictions"])
    only = parser.parse_args().only
    print(f"Device: {lw.device()}." + " Arrays have 2^20 elements." * (not has_cuda_peers()))
    for table in (fusion, evictions):
        if only in (None, table.__name__):
            table()


if __name__ == "__main__":
    main()
