"""Prints the worst error of each float function on each adapter, in ULP.

f32 is held against numpy's f64, and f64 and the complex types against its long double. Name a type
to keep to it.
"""

import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import complex_functions, doubles, float_functions
from support.devices import ADAPTERS, label
from support.numbers import ulp_errors
from support.programs import function


def f32_cases():
    for expression in float_functions.EXACT:
        columns = float_functions.inputs(expression, 500_000)
        exact = float_functions.exact(expression, columns)
        yield expression, columns, lambda got, exact=exact: ulp_errors(got, exact)


def f64_cases():
    for expression in doubles.MATH:
        columns = doubles.inputs(expression, 50_000)
        yield (
            expression,
            columns,
            lambda got, e=expression, c=columns: doubles.ulp_errors(e, got, c),
        )


def complex_cases(name):
    for expression in complex_functions.EXACT:
        columns = complex_functions.inputs(expression, name, 50_000)
        yield expression, columns, partial(complex_functions.errors, expression, columns)


CASES = {"f32": f32_cases, "f64": f64_cases}
CASES |= {name: partial(complex_cases, name) for name in complex_functions.DTYPES}


def main(types):
    for name in types:
        print(f"\n| {name} | {' | '.join(map(label, ADAPTERS))} |\n|---|{'---|' * len(ADAPTERS)}")
        for expression, columns, errors in CASES[name]():
            f, cells = function(expression, name, *[name] * len(columns)), []
            for adapter in ADAPTERS:
                with adapter:
                    cells.append(f"{errors(f(*columns)).max():.2f}")
            print(f"| `{expression}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or CASES)
