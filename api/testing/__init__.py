"""Property-based testing of your own kernels. It needs hypothesis: `lanewise[testing]`.

`parity` runs the search. `signature` builds each case from choices that `sweep` or `strategies`
makes, using the edge values in `numbers`. `trial` runs the case and judges it, with `comparison`
and `tolerance`; `patience` stops one that runs too long. `shrinking` simplifies a failing case, and
`snippets` writes it up. `gradients` runs the same search, with `differences` as the judge.
"""

from importlib.util import find_spec

if find_spec("hypothesis") is None:
    raise ImportError("lanewise.testing needs hypothesis; install `lanewise[testing]`")

from lanewise.testing.gradients import assert_gradient
from lanewise.testing.numbers import between, edge_values
from lanewise.testing.parity import assert_parity
from lanewise.testing.strategies import arguments, arrays, sizes, values

__all__ = [
    "arguments",
    "arrays",
    "assert_gradient",
    "assert_parity",
    "between",
    "edge_values",
    "sizes",
    "values",
]
