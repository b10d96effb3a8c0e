"""Counts the hashes that fall under a threshold, with no intermediate array ever stored.

To see its graph, from this folder:
    lanewise explain fused_pipeline.py sampled keys=u64[1000000] share=0.1 -o graph.html
"""

import numpy as np

import lanewise as lw


@lw.fuse
def sampled(keys, share):
    z = keys + 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return (z ^ (z >> 31) < round(share * 2**64)).sum()


def main():
    keys = np.arange(300_000, dtype=np.uint64)
    on_device = lw.to_device(keys)
    for share in (0.5, 0.01):
        assert int(sampled(on_device, share)) == sampled.__wrapped__(keys, share)

    graph = sampled.graph(on_device, 0.5)
    print(
        f"{len(graph.launches)} launches ran as {len(graph.fused)}, in {graph.peak_bytes:,} bytes."
    )
    print("Each count equals numpy's.")


if __name__ == "__main__":
    main()
