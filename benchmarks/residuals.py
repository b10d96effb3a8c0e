"""Prints the table of docs/decompositions.md: the worst errors of `lanewise.linalg` on the default device."""

import sys
from pathlib import Path

import lanewise as lw

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.decompositions import errors, hard_matrices


def main(each=5000):
    print(f"Device: {lw.device()}.\n\n| Function | Product | Orthogonality |\n|---|---|---|")
    for name in lw.linalg.__all__:
        for n in (2, 3):
            matrices = [hard_matrices(n, dtype, int(each)) for dtype in ("f4", "f8")]
            found = [errors(name, a, getattr(lw.linalg, name)(a))[:2] for a in matrices]
            cells = [f"{narrow:.1f}, {wide:.1f}" for narrow, wide in zip(*found, strict=True)]
            print(f"| `{name}`, {n}x{n} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:2])
