"""The public hypothesis strategies."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
from hypothesis import HealthCheck, Verbosity, reject
from hypothesis import strategies as st

from lanewise.array import records
from lanewise.calls.callables import Compiled
from lanewise.ir.types import BOOL, Lanes, Scalar
from lanewise.testing import structs
from lanewise.testing.numbers import (
    Bounds,
    EmptyError,
    clipped,
    edge_sizes,
    edges,
    keeps_subnormals,
    random_numbers,
    type_argument,
)
from lanewise.testing.signature import Case, Inputs

# Up to this many elements are drawn one by one, so that hypothesis can shrink each.
_MOST_DRAWN = 4
# The product of a case's sizes is kept to about this.
ROOM = 20_000
# The hypothesis settings for searches that run inside the user's own test.
QUIET: dict[str, Any] = {
    "database": None,
    "deadline": None,
    "print_blob": False,
    "report_multiple_bugs": False,
    "suppress_health_check": list(HealthCheck),
    "verbosity": Verbosity.quiet,
}


def sizes(low: int = 0, high: int = 4097, workgroup: int | None = None) -> st.SearchStrategy[int]:
    """Sizes biased to 0, 1, the vector widths, the size of a group, and their neighbours."""
    near = [size for size in edge_sizes([workgroup] if workgroup else []) if low <= size <= high]
    return st.integers(low, min(high, low + 9)) | st.sampled_from([low, *near, high])


def values(dtype: Any, bounds: Bounds | None = None) -> st.SearchStrategy[Any]:
    """numpy scalars, biased to `edge_values(dtype)`. `bounds` comes from `between`."""
    if records.structured(dtype) is not None:
        return arrays(dtype, (), bounds).map(lambda array: array[()])
    return _values(type_argument(dtype), bounds)


def _values(type_: Scalar, bounds: Bounds | None) -> st.SearchStrategy[Any]:
    if type_.kind == "c":
        part = values(type_.real.dtype, bounds)
        return st.builds(complex, part, part).map(type_.dtype.type)
    low, high = clipped(type_, bounds)
    any_: st.SearchStrategy[Any] = st.integers(low, high) if type_.kind != "f" else st.floats(
        *((low, high) if bounds else ()),
        width=64 if type_.bits == 64 else 16 if keeps_subnormals(type_) else 32,
        allow_subnormal=None if keeps_subnormals(type_) else False,
    )  # fmt: skip
    convert = bool if type_ is BOOL else np.asarray
    any_ = any_.map(lambda x: np.array(convert(x)).astype(type_.dtype)[()])
    return any_ | st.sampled_from(list(edges(type_, bounds)))


@st.composite
def arrays(draw: st.DrawFn, dtype: Any, shape: Any = None, bounds: Bounds | None = None) -> Lanes:
    """Arrays biased to edge values. `shape` is an int, a tuple or a strategy, or else `sizes()`."""
    shape = sizes() if shape is None else shape
    shape = draw(shape) if isinstance(shape, st.SearchStrategy) else shape
    drawn = Drawn(draw)

    def numbers(name: str, type_: Scalar, shape: Any) -> Lanes:
        return drawn.numbers(name, type_, int(np.prod(shape)), bounds).reshape(shape)

    if (found := records.structured(dtype)) is None:
        return numbers("", type_argument(dtype), shape)
    struct, axes = records.struct_for(found, "`dtype`"), tuple(np.ravel(shape).astype(int).tolist())
    return records.in_layout(structs.assembled(struct, axes, numbers), found)


def arguments(
    kernel: Compiled, given: Mapping[str, Any] | None = None
) -> st.SearchStrategy[dict[str, Any]]:
    """Keywords for a call of `kernel`, with consistent sizes. `given` is as in `assert_parity`."""
    return cases(Inputs(kernel, given)).map(lambda case: case.keywords)


@st.composite
def cases(draw: st.DrawFn, signature: Inputs) -> Case:
    try:
        return signature.build(Drawn(draw))
    except EmptyError:
        reject()


class Drawn:
    """Choices that hypothesis makes."""

    def __init__(self, draw: st.DrawFn) -> None:
        self.draw: Any = draw
        self._sizes: list[int] = []
        self._earlier: dict[tuple[Scalar, int, Bounds | None], Lanes] = {}

    def type(self, choices: list[Scalar]) -> Scalar:
        chosen: Scalar = self.draw(st.sampled_from(choices))
        return chosen

    def size(self, name: str, bounds: Bounds | None, workgroups: list[int]) -> int:
        room = min(max(ROOM // prod(filter(None, self._sizes)), 3), 4097)
        low, high = (bounds.low, bounds.high) if bounds else (0, room)
        high = int(min(high, max(room, low)))
        self._sizes.append(self.draw(sizes(int(low), high, max(workgroups, default=None))))
        return self._sizes[-1]

    def numbers(self, name: str, type_: Scalar, count: int, bounds: Bounds | None) -> Lanes:
        style = self.draw(st.sampled_from(["any", "any", "small", "equal"]))
        if count <= _MOST_DRAWN and style == "any":
            found = np.array([self.draw(_values(type_, bounds)) for _ in range(count)], type_.dtype)
        else:
            rng = np.random.default_rng(self.draw(st.integers(0, 2**32)))
            # Small values make good indices and short loops.
            small = max(min(self._sizes, default=9) - 1, 0.5) if style == "small" else 0
            found = random_numbers(rng, type_, count, bounds, small)
            if (
                style == "equal"
                and (earlier := self._earlier.get((type_, count, bounds))) is not None
            ):
                found = np.where(rng.random(count) < 0.8, earlier, found)
        self._earlier[type_, count, bounds] = found
        return found
