"""Prints the worst error of each f32 function on each adapter, in ULP, against numpy's f64."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import float_functions
from support.devices import ADAPTERS, label
from support.numbers import ulp_errors
from support.programs import function

SAMPLES_OF_EACH_KIND = 500_000


def main():
    print(f"| Function | {' | '.join(map(label, ADAPTERS))} |\n|---|{'---|' * len(ADAPTERS)}")
    for expression in float_functions.EXACT:
        columns = float_functions.inputs(expression, SAMPLES_OF_EACH_KIND)
        exact = float_functions.exact(expression, columns)
        f, cells = function(expression, "f32", *["f32"] * len(columns)), []
        for adapter in ADAPTERS:
            with adapter:
                cells.append(f"{ulp_errors(f(*columns), exact).max():.2f}")
        print(f"| `{expression}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
