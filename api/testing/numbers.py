"""The values and sizes at which kernels break."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from lanewise.array import host_values
from lanewise.base.errors import ArgumentError
from lanewise.ir.complex_numerics import from_parts
from lanewise.ir.integers import from_words
from lanewise.ir.types import BF16, BOOL, F16, Lanes, Scalar

_POWERS = (0, 5, 6, 7, 8, 16, 24, 31, 32, 53, 63)
_NEGATIVE_POWERS = (0, 31, 32, 63)
_FLOATS = (0, 1, 2, 0.5, 1.5, 2.5, 3, 0.1, 89, 1e-6, 1e6, 2**24, 2**31, 2**32, 2**53, 2**63, np.inf)
# How many elements one lane may load at a time, and the lanes in a group of a `grid` loop.
_WIDTHS, _GRID_GROUP = (1, 2, 4, 8, 16), 256


@dataclass(frozen=True, slots=True)
class Bounds:
    """The least and the greatest value that may be drawn."""

    low: Any
    high: Any


def between(low: float, high: float) -> Bounds:
    """A constraint: from `low` to `high`, both included, and never NaN."""
    if not low <= high:
        raise ArgumentError(f"nothing lies between {low!r} and {high!r}")
    return Bounds(low, high)


def edge_values(dtype: Any) -> Lanes:
    """The ends of the type, powers of two and their neighbours, and a float's special values."""
    return edges(type_argument(dtype)).copy()


def type_argument(dtype: Any) -> Scalar:
    """A dtype, or a wide integer, whose values are Python's."""
    return host_values.wide_type_named(dtype) or host_values.dtype_argument(dtype)


def float_info(type_: Scalar) -> Any:
    if type_ is BF16:
        import ml_dtypes

        return ml_dtypes.finfo(type_.dtype)  # type: ignore[no-untyped-call]
    return np.finfo(type_.dtype)


@cache
def edges(type_: Scalar, bounds: Bounds | None = None) -> Lanes:
    """The edge values of `type_` that lie within `bounds`, simplest first."""
    numbers: list[Any]
    if type_.kind == "c":
        # Each edge of a part beside the simplest few, which puts it on or near the axes.
        parts = edges(type_.real, bounds)
        some, others = (grid.ravel() for grid in np.meshgrid(parts[:4], parts))
        return np.concatenate(
            [from_parts(others, some), from_parts(some, others), from_parts(parts, parts)]
        )
    if type_ is BOOL:
        numbers = [False, True]
    elif type_.is_integer:
        powers = [2**k for k in (*_POWERS, 64, 128, 192, type_.bits - 1) if k < type_.bits]
        powers += [-(2**k) for k in _NEGATIVE_POWERS if k < type_.bits]
        numbers = [type_.wrap(power + step) for power in powers for step in (-1, 0, 1)]
    else:
        info = float_info(type_)
        sizes = [x for x in _FLOATS if x <= float(info.max) or x == np.inf]
        sizes += [float(info.max), float(info.tiny), 1 + float(info.eps)]
        sizes += [float(info.smallest_subnormal)] if keeps_subnormals(type_) else []
        numbers = [x * sign for x in sizes for sign in (1.0, -1.0)] + [np.nan]
    if bounds:
        low, high = clipped(type_, bounds)
        near = (low + 1, high - 1) if type_.is_integer else ()
        numbers = [x for x in (*numbers, low, high, *near) if low <= x <= high]
    ordered = sorted({repr(x): x for x in numbers}.values(), key=lambda x: (x != x, abs(x), x < 0))
    return np.array(ordered, type_.dtype)


def keeps_subnormals(type_: Scalar) -> bool:
    return type_ is F16 or type_.real.bits == 64


def clipped(type_: Scalar, bounds: Bounds | None) -> tuple[Any, Any]:
    """The least and greatest values of the type, or of each complex part, within `bounds`."""
    type_ = type_.real
    if type_.kind == "f":
        low, high = (bounds.low, bounds.high) if bounds else (-np.inf, np.inf)
        with np.errstate(over="ignore"):
            least, most = np.array([low, high], type_.dtype)
            least = np.nextafter(least, most) if float(least) < low else least
            most = np.nextafter(most, least) if float(most) > high else most
        return float(least), float(most)
    low, high = type_.min, type_.max
    if bounds:
        low, high = -int(-max(bounds.low, low) // 1), int(min(bounds.high, high) // 1)
    if low > high:
        raise EmptyError
    return low, high


class EmptyError(Exception):
    """No value meets a constraint, with the sizes that were drawn."""


def random_numbers(
    rng: np.random.Generator, type_: Scalar, count: int, bounds: Bounds | None, small: float = 0
) -> Lanes:
    """Draws edge values and numbers of every magnitude, or only from 0 to `small` if given."""
    if type_.kind == "c":
        return from_parts(
            *(random_numbers(rng, part, count, bounds, small) for part in type_.items)
        )
    low, high = clipped(type_, bounds)
    if small and low <= small and high >= 0:
        low, high = max(low, 0), min(high, small if type_.kind == "f" else int(small))
    if type_.is_wide:
        found = from_words(rng.integers(0, 2**64, (count, len(type_.items)), np.uint64))
        found = low + found % (high - low + 1)
        if not bounds and not small:
            found >>= (rng.integers(0, type_.bits, count) * rng.integers(0, 2, count)).astype("O")
    elif type_.kind != "f":
        wide = np.int64 if low < 0 else np.uint64
        found = rng.integers(low, high, count, wide, endpoint=True)
        if not bounds and not small:
            found >>= (rng.integers(0, type_.bits, count) * rng.integers(0, 2, count)).astype(wide)
    else:
        reach = 3 if rng.random() < 0.7 else np.log10(float(float_info(type_).max)) - 1
        found = rng.standard_normal(count) * 10 ** rng.uniform(-reach, reach, count)
        even = rng.uniform(max(low, -1e300), min(high, 1e300), count)
        found = np.where((low <= found) & (found <= high) & (not small), found, even)
    with np.errstate(over="ignore"):
        numbers: Lanes = found.astype(type_.dtype)
    if type_.kind == "f" and not keeps_subnormals(type_):
        numbers[abs(numbers) < float_info(type_).tiny] = min(max(0, low), high)
    if not small:
        chosen = rng.random(count) < rng.choice([0, 0.02, 0.5])
        numbers[chosen] = rng.choice(edges(type_, bounds), chosen.sum())
    return numbers


def edge_sizes(workgroups: Sequence[int] = ()) -> list[int]:
    """Sizes around 0, each vector width, each group's size, and the amount that a group loads."""
    whole = {*_WIDTHS, 32, *workgroups, *(2 * size for size in workgroups)}
    whole |= {_GRID_GROUP * width for width in _WIDTHS}
    return sorted({size + step for size in whole for step in (-1, 0, 1)})
