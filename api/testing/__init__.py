"""Property-based testing of your own kernels. It needs hypothesis: `lanewise[testing]`.

`parity` runs the search. `signature` builds each case from the choices of a `sweep` or of
`strategies`, with the edge values in `numbers`. A `trial` runs it, within the `patience` of the
interpreter, and judges it by `comparison` and `tolerance`. `shrinking` and `snippets` report it.
"""

from importlib.util import find_spec

if find_spec("hypothesis") is None:
    raise ImportError("lanewise.testing needs hypothesis; install `lanewise[testing]`")

from lanewise.testing.numbers import between, edge_values
from lanewise.testing.parity import assert_parity
from lanewise.testing.strategies import arguments, arrays, sizes, values

__all__ = ["arguments", "arrays", "assert_parity", "between", "edge_values", "sizes", "values"]
