"""What the ops across a whole group give. Every device must give the same bits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lanewise.ir.ops import Op
from lanewise.ir.types import Lanes, Scalar


def across_groups(op: Op, type_: Scalar, operands: Sequence[Lanes], shape: tuple[int, int]) -> Any:
    """`shape` is the number of groups, and of lanes in each."""
    count, size = shape
    rows, *lanes = (np.broadcast_to(x, count * size).reshape(shape) for x in operands)
    rows = rows.astype(type_.widened.dtype)
    combine: Any = op.evaluate
    if lanes:
        found = np.take_along_axis(rows, np.minimum(lanes[0], size - 1), axis=1)
    elif combine is np.add:
        found = _running_sums(rows)[:, slice(None) if op.name == "group_scan" else slice(-1, None)]
    else:
        found = combine.reduce(rows, axis=1, keepdims=True)
        if type_.kind == "f":
            # -0.0 is less than 0.0.
            signs = np.logical_or if combine is np.minimum else np.logical_and
            is_negative = signs.reduce(np.signbit(rows), axis=1, keepdims=True)
            found = np.where(found == 0, np.where(is_negative, -0.0, 0.0), found)
    return np.broadcast_to(found, shape).astype(type_.dtype).reshape(-1)


def _running_sums(rows: Lanes) -> Lanes:
    """In blocks of 2, 4, 8 lanes and so on, the upper half adds the total of the lower half."""
    count, size = rows.shape
    levels = (size - 1).bit_length()
    sums = np.pad(rows, ((0, 0), (0, (1 << levels) - size)))
    for level in range(levels):
        halves = sums.reshape(count, -1, 2, 1 << level)
        halves[:, :, 1] += halves[:, :, 0, -1:]
    return sums[:, :size]
