"""Sums of products over any axes, each carried out as a stack of matrix products."""

from collections.abc import Hashable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from lanewise.array.device_array import Array
from lanewise.base.errors import ArgumentError
from lanewise.ops import elementwise
from lanewise.ops.common import axes_of, axis_of
from lanewise.ops.composing import broadcast_shapes, common_dtype, composed, integer, put
from lanewise.ops.products import matmul
from lanewise.ops.reductions import sum
from lanewise.ops.transposing import transposed
from lanewise.ops.views import moveaxis

__all__ = ["inner", "kron", "tensordot", "vecdot"]


class Tensor(NamedTuple):
    """An array with a different label for each axis."""

    array: Array
    labels: Sequence[Hashable]

    def sizes(self, labels: Sequence[Hashable]) -> list[int]:
        return [self.array.shape[self.labels.index(label)] for label in labels]

    def grouped(self, *groups: Sequence[Hashable]) -> Array:
        """With one axis for each group of labels."""
        order = [self.labels.index(label) for group in groups for label in group]
        return transposed(self.array, order).reshape([prod(self.sizes(each)) for each in groups])


def contracted(a: Tensor, b: Tensor, summed: Sequence[Hashable]) -> Tensor:
    """The product, summed over some labels that both have."""
    both = [label for label in a.labels if label in b.labels and label not in summed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    left, right = a.grouped(both, rows, summed), b.grouped(both, summed, columns)
    if left.shape[2] == 1:
        result = elementwise.apply(np.multiply, left, right)
    elif left.shape[1] == right.shape[2] == 1 < len(left):
        # `matmul` would give each long sum to one lane.
        terms = elementwise.apply(np.multiply, left, right.reshape(left.shape))
        result = sum(terms, 2, terms.dtype)
    else:
        result = matmul(left, right)
    return Tensor(result.reshape(a.sizes(both + rows) + b.sizes(columns)), both + rows + columns)


@composed
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    """Sums over that many last axes of `a` and first of `b`, or over a pair of lists of axes."""
    x, y = put(a), put(b)
    if not np.iterable(axes):
        count = integer(axes, "`axes`", least=0)
        axes = range(-count, 0), range(count)
    if len(axes) != 2:
        raise ArgumentError(f"`axes` must be a count or a pair, not {axes!r:.60}")
    mine, theirs = axes_of(axes[0], x.ndim), axes_of(axes[1], y.ndim)
    if [x.shape[axis] for axis in mine] != [y.shape[axis] for axis in theirs]:
        raise ArgumentError(f"the axes {mine} of {x.shape} do not match {theirs} of {y.shape}")
    labels = [mine[theirs.index(k)] if k in theirs else x.ndim + k for k in range(y.ndim)]
    return contracted(Tensor(x, range(x.ndim)), Tensor(y, labels), mine).array


@composed
def inner(a: Any, b: Any, /) -> Any:
    """The sums of products over the last axis of each."""
    x, y = put(a), put(b)
    return tensordot(x, y, (-1, -1) if x.ndim and y.ndim else 0)


@composed
def vecdot(x1: Any, x2: Any, /, out: Any = None, *, axis: int = -1, dtype: Any = None) -> Any:
    """The sum of `conj(x1) * x2` along one axis. The others broadcast."""
    x, y = (moveaxis(each, axis_of(axis, each.ndim), -1) for each in (put(x1), put(x2)))
    if x.shape[-1] != y.shape[-1]:
        raise ArgumentError(f"`vecdot` has vectors of {x.shape[-1]} and {y.shape[-1]} elements")
    broadcast_shapes(x.shape[:-1], y.shape[:-1])
    dtype = common_dtype(x, y) if dtype is None else dtype
    terms = elementwise.apply(np.multiply, x.conj() if x.dtype.kind == "c" else x, y, dtype=dtype)
    return sum(terms, -1, dtype, out)


@composed
def kron(a: Any, b: Any) -> Any:
    """The Kronecker product: a copy of `b` times each element of `a`."""
    x, y = put(a), put(b)
    ndim = max(x.ndim, y.ndim)
    mine, theirs = ((1,) * (ndim - each.ndim) + each.shape for each in (x, y))
    left = x.reshape([k for size in mine for k in (size, 1)])
    right = y.reshape([k for size in theirs for k in (1, size)])
    shape = [one * other for one, other in zip(mine, theirs, strict=True)]
    return elementwise.apply(np.multiply, left, right).reshape(shape)
