"""Histograms. Only a rule that chooses the number of bins waits for the device."""

import math
from typing import Any

import numpy as np

from lanewise.array.device_array import Array
from lanewise.base.errors import ArgumentError
from lanewise.ops.common import as_array, library, refuse_ordering
from lanewise.ops.composing import (
    check_choice,
    common_dtype,
    composed,
    inexact,
    integer,
    lying_along,
    operand,
    put,
)
from lanewise.ops.creation import asarray, zeros
from lanewise.ops.elementwise import converted, where
from lanewise.ops.joining import concatenate
from lanewise.ops.quantiles import percentile
from lanewise.ops.ranges import linspace
from lanewise.ops.statistics import std
from lanewise.ops.ufunc_methods import combine_at

__all__ = ["histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]
_RULES = ("auto", "fd", "scott", "sturges", "rice", "sqrt")


def _samples(a: Any) -> Any:
    x = put(a).reshape(-1)
    refuse_ordering(x.dtype, "histogram")
    return converted(x, np.uint8) if x.dtype == bool else x


def _edges(x: Any, bins: Any, limits: Any) -> Any:
    module = library("searching")
    if not isinstance(bins, str) and (given := as_array(bins, "`bins`")).ndim:
        if given.ndim != 1 or given.size < 2:
            raise ArgumentError(f"`bins` must be a count or at least two edges, not {given.shape}")
        if not isinstance(given, Array) and (given[:-1] > given[1:]).any():
            raise ArgumentError("the edges of a histogram must increase")
        edges = put(given)
        return concatenate([module.rising_edge(edges[:-1], edges[1:]), edges[-1:]])
    if limits is None:
        limits = (x.min(), x.max()) if x.size else (0, 1)
    low, high = map(operand, limits)
    on_host = not isinstance(low, Array) and not isinstance(high, Array)
    if on_host and not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise ArgumentError(f"the range of a histogram must be finite and rising, not {limits}")
    dtype = inexact(common_dtype(x, low, high))
    if on_host:
        low, high = (low - 0.5, high + 0.5) if low == high else (low, high)
    else:
        low, high = module.outer_edges(asarray(low, dtype), asarray(high, dtype))
    count = _bins_by_rule(x, bins, low, high) if isinstance(bins, str) else bins
    return linspace(low, high, integer(count, "`bins`", least=1) + 1, dtype=dtype)


def _bins_by_rule(samples: Any, rule: str, low: Any, high: Any) -> int:
    check_choice(rule, _RULES, "a rule for `bins`")
    x = samples[(samples >= low) & (samples <= high)]
    if not (n := x.size):
        return 1
    extent = float(x.max()) - float(x.min())
    widths = {
        "sturges": extent / (math.log2(n) + 1),
        "rice": extent / (2 * n ** (1 / 3)),
        "sqrt": extent / math.sqrt(n),
    }
    if rule == "scott":
        widths[rule] = (24 * math.sqrt(math.pi) / n) ** (1 / 3) * float(std(x))
    elif rule in ("fd", "auto"):
        first, third = percentile(x, [25, 75]).tolist()
        widths["fd"] = 2 * (third - first) * n ** (-1 / 3)
        widths["auto"] = min(max(widths["fd"], widths["sqrt"] / 2), widths["sturges"])
    width = max(widths[rule], int(x.dtype.kind in "ui"))
    return math.ceil((float(high) - float(low)) / width) if widths[rule] else 1


def _bins_of(x: Any, edges: Any) -> Any:
    return library("searching").find_bins(x, converted(edges, common_dtype(x, edges)))


def _totals(places: Any, count: int, weights: Any) -> Any:
    """The sum of the weights at each of `count` places. Those at -1 are left out."""
    totals = zeros(count + 1, weights.dtype)
    combine_at(np.add, totals, places + 1, weights)
    return totals[1:].copy()


def _weights(weights: Any, shape: tuple[int, ...]) -> Any:
    if (w := put(weights)).shape != shape:
        raise ArgumentError(f"there are {shape} samples and {w.shape} weights")
    return w.reshape(-1)


@composed
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None) -> Any:
    """The edges that `histogram` would use."""
    return _edges(_samples(a), bins, range)


@composed
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    """How many elements, or how much weight, each bin has; and the edges of the bins."""
    x = _samples(data := put(a))
    edges = _edges(x, bins, range)
    if weights is None:
        counts = library("searching").count_bins(x, converted(edges, common_dtype(x, edges)))
        totals = converted(counts, np.intp)
    else:
        totals = _totals(_bins_of(x, edges), edges.size - 1, _weights(weights, data.shape))
    if density:
        totals = totals / converted(edges[1:] - edges[:-1], float) / totals.sum()
    return totals, edges


@composed
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    """A histogram of points: the rows of a matrix, or a sequence of coordinate vectors."""
    points = put(sample)
    points = points[None] if points.ndim == 1 else points.mT if hasattr(sample, "ndim") else points
    coordinates = list(map(_samples, points))
    bins = bins if isinstance(bins, list | tuple) or np.ndim(bins) else [bins] * len(points)
    limits = [None] * len(points) if range is None else range
    if points.ndim != 2 or not len(bins) == len(limits) == len(points):
        raise ArgumentError(f"`bins` and `range` must suit points of {len(points)} coordinates")
    edges = [_edges(*each) for each in zip(coordinates, bins, limits, strict=True)]
    places, shape = zeros(points.shape[1], np.int32), [each.size - 1 for each in edges]
    for x, each, count in zip(coordinates, edges, shape, strict=True):
        found = _bins_of(x, each)
        places = where((found < 0) | (places < 0), -1, places * count + found)
    if weights is None:
        counts = zeros(math.prod(shape) + 1, np.uint32)
        library("indexing").count(places + 1, counts)
        totals = converted(counts[1:], float).reshape(shape)
    else:
        amounts = converted(_weights(weights, places.shape), float)
        totals = _totals(places, math.prod(shape), amounts).reshape(shape)
    if density:
        totals = totals / totals.sum()
        for axis, each in enumerate(edges):
            totals /= lying_along(each[1:] - each[:-1], axis, len(shape))
    return totals, edges


def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    """`histogramdd` of points in a plane, and the edges along each axis."""
    is_shared = (isinstance(bins, list | tuple) or np.ndim(bins)) and len(bins) != 2
    totals, edges = histogramdd(
        [x, y], [bins, bins] if is_shared else bins, range, density, weights
    )
    return totals, *edges
