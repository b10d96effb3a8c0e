"""Packing flags into bytes, and unpacking them."""

from typing import Any

import numpy as np

from lanewise.base.errors import ArgumentError
from lanewise.ops.common import cdiv
from lanewise.ops.composing import check_choice, composed, flat_if_no_axis, integer, is_exact
from lanewise.ops.creation import zeros
from lanewise.ops.ranges import arange
from lanewise.ops.reductions import sum
from lanewise.ops.views import moveaxis

__all__ = ["packbits", "unpackbits"]


def _shifts(bitorder: str) -> Any:
    check_choice(bitorder, ("big", "little"), "`bitorder`")
    return arange(8, dtype=np.uint8)[:: -1 if bitorder == "big" else 1]


def _resized(rows: Any, length: int) -> Any:
    """Each row, cut or filled with zeros to that length."""
    result = zeros((*rows.shape[:-1], length), np.uint8)
    result[..., : rows.shape[-1]] = rows[..., :length]
    return result


@composed
def packbits(a: Any, /, axis: int | None = None, bitorder: str = "big") -> Any:
    """A byte for each eight elements along an axis, with a bit set for each that is not zero."""
    x, axis = flat_if_no_axis(a, axis)
    if not is_exact(x.dtype):
        raise ArgumentError(f"`packbits` takes bools or integers, not {x.dtype.name}")
    rows, count = moveaxis(x != 0, axis, -1), cdiv(x.shape[axis], 8)
    flags = _resized(rows, 8 * count).reshape(*rows.shape[:-1], count, 8)
    return moveaxis(sum(flags << _shifts(bitorder), -1, np.uint8), -1, axis)


@composed
def unpackbits(
    a: Any, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Any:
    """The bits of each byte along an axis: `count` of them, or all but `-count`."""
    x, axis = flat_if_no_axis(a, axis)
    if x.dtype != np.uint8:
        raise ArgumentError(f"`unpackbits` takes uint8, not {x.dtype.name}")
    rows, total = moveaxis(x, axis, -1), 8 * x.shape[axis]
    bits = (rows[..., None] >> _shifts(bitorder) & 1).reshape(*rows.shape[:-1], total)
    if count is not None:
        bits = _resized(bits, integer(count, "`count`", least=-total) + total * (count < 0))
    return moveaxis(bits, -1, axis)
