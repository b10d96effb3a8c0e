"""Prints the worst error of each float function on each adapter, in ULP.

f32 is held against numpy's f64, and the other types against its long double. Name types or functions
to keep to them. `capable` is the interpreter on the short paths, which a GPU with a trusted `fma`
takes.
"""

import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from lanewise.ir.types import SCALARS
from support import complex_functions, doubles, float_functions
from support.devices import ADAPTERS, SHORT_PATHS, label
from support.numbers import ulp_errors
from support.programs import function


def f32_cases(is_wanted):
    for expression in filter(is_wanted, float_functions.EXACT):
        columns = float_functions.inputs(expression, 500_000)
        exact = float_functions.exact(expression, columns)
        yield expression, columns, lambda got, exact=exact: ulp_errors(got, exact)


def f64_cases(is_wanted):
    for expression in filter(is_wanted, doubles.MATH):
        columns = doubles.inputs(expression, 50_000)
        yield (
            expression,
            columns,
            lambda got, e=expression, c=columns: doubles.ulp_errors(e, got, c),
        )


def complex_cases(name, is_wanted):
    for expression in filter(is_wanted, complex_functions.EXACT):
        columns = complex_functions.inputs(expression, name, 50_000)
        yield expression, columns, partial(complex_functions.errors, expression, columns)


def main(words):
    cases = {"f32": f32_cases, "f64": f64_cases}
    cases |= {name: partial(complex_cases, name) for name in complex_functions.DTYPES}
    functions = set(words) - cases.keys()
    for name in [word for word in words if word in cases] or cases:
        devices = [*ADAPTERS, SHORT_PATHS] if name == "f32" else ADAPTERS
        print(f"\n| {name} | {' | '.join(map(label, devices))} |\n|---|{'---|' * len(devices)}")
        chosen = cases[name](lambda text: not functions or text.partition("(")[0] in functions)
        for expression, columns, errors in chosen:
            result = SCALARS[name].real.name if expression == "abs(a)" else name
            f, cells = function(expression, result, *[name] * len(columns)), []
            for device in devices:
                with device:
                    cells.append(f"{errors(f(*columns)).max():.2f}")
            print(f"| `{expression}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
