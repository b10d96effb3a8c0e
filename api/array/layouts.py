"""Where a view's elements lie in its memory. This is all arithmetic on sizes and strides."""

from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache
from itertools import chain
from math import prod
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int, ...]
# Merging a view's axes stops at this many, so that slices of any size share one shader.
_KEPT_AXES = 3
# Two views count as overlapping if this many steps of numpy's search cannot tell.
_MOST_WORK: Any = 10_000


class Layout(NamedTuple):
    """How a view steps through its memory. Where it starts is the array's own `_offset`."""

    strides: Shape
    """In bytes: one for each axis, or for each of its `parts`."""
    extent: int
    """The bytes of the whole memory."""
    parts: tuple[Shape, ...] | None = None
    """For each axis, the sizes of the axes that it merges. Only kernels are given such a view."""
    anchor: int | None = None
    """While a plan is staged, the position of the argument whose offset this view's follows."""


class Relation(Enum):
    """How two arrays in one memory lie."""

    APART = auto()
    SAME = auto()
    """They have the same elements in the same order."""
    OVERLAPPING = auto()


class Region(NamedTuple):
    """The bytes of one memory that an array has."""

    offset: int
    sizes: Shape
    strides: Shape
    itemsize: int

    @property
    def span(self) -> tuple[int, int]:
        """Its first byte, and the one after its last."""
        low, high = reach(self.sizes, self.strides)
        return self.offset + low, self.offset + high + self.itemsize

    def relation_to(self, other: "Region", moved: int = 0) -> Relation:
        """To `other`, if that were `moved` bytes further on."""
        return _relation(self[1:], other[1:], other.offset + moved - self.offset)

    def overlaps_itself(self) -> bool:
        """Whether some of its elements may share memory, as in a broadcast or a sliding window."""
        reached = self.itemsize
        for step, size in sorted(zip(map(abs, self.strides), self.sizes, strict=True)):
            if size > 1 and step < reached:
                return 0 not in self.sizes
            reached += step * (size - 1)
        return False


@lru_cache(maxsize=4096)
def c_strides(shape: Shape, itemsize: int) -> Shape:
    return tuple(itemsize * prod(shape[axis + 1 :]) for axis in range(len(shape)))


def is_in_c_order(shape: Shape, strides: Shape, itemsize: int) -> bool:
    pairs = zip(shape, strides, c_strides(shape, itemsize), strict=True)
    return all(size == 1 or stride == wanted for size, stride, wanted in pairs)


@lru_cache(maxsize=4096)
def reach(sizes: Shape, strides: Shape) -> tuple[int, int]:
    """How far the lowest and the highest element lie from the first."""
    steps = [(size - 1) * stride for size, stride in zip(sizes, strides, strict=True)]
    return sum(step for step in steps if step < 0), sum(step for step in steps if step > 0)


@lru_cache(maxsize=4096)
def _relation(first: tuple[Any, ...], second: tuple[Any, ...], distance: int) -> Relation:
    a, b = Region(0, *first), Region(distance, *second)
    (a_low, a_high), (b_low, b_high) = a.span, b.span
    if a_high <= b_low or b_high <= a_low or 0 in a.sizes or 0 in b.sizes:
        return Relation.APART
    is_alike = not distance and a.itemsize == b.itemsize
    if is_alike and collapsed(a.sizes, [a.strides]) == collapsed(b.sizes, [b.strides]):
        return Relation.SAME
    try:
        overlap = np.shares_memory(_addresses(a), _addresses(b), max_work=_MOST_WORK)
    except np.exceptions.TooHardError:
        overlap = True
    return Relation.OVERLAPPING if overlap else Relation.APART


def _addresses(region: Region) -> np.ndarray[Shape, np.dtype[np.void]]:
    """An array for numpy to reason about. No memory lies behind it, so it must never be read."""
    interface = {
        "data": ((1 << 46) + region.offset, True),
        "shape": region.sizes,
        "strides": region.strides,
        "typestr": f"|V{region.itemsize}",
        "version": 3,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def collapsed(sizes: Shape, strides: Sequence[Shape]) -> tuple[Shape, list[Shape]]:
    """Drops the axes of size 1, and joins the neighbours that every one of `strides` allows."""
    axes: list[tuple[int, list[int]]] = []
    for size, *steps in zip(sizes, *strides, strict=True):
        if axes and axes[-1][1] == [step * size for step in steps]:
            axes[-1] = axes[-1][0] * size, steps
        elif size != 1:
            axes.append((size, steps))
    own = [tuple(steps[k] for _, steps in axes) for k in range(len(strides))]
    return tuple(size for size, _ in axes), own


def as_parts(sizes: Shape, strides: Sequence[Shape]) -> tuple[Shape, list[Shape]]:
    """Like `collapsed`, but how many axes remain seldom depends on the sizes."""
    fewer, steps = collapsed(sizes, strides)
    padding = min(len(sizes), _KEPT_AXES) - len(fewer)
    return (1,) * padding + fewer, [(0,) * padding + each for each in steps]


def regrouped(sizes: Shape, strides: Shape, shape: Shape) -> list[tuple[Shape, Shape]] | None:
    """For each axis of `shape`, the sizes and strides of the old axes that it takes in C order.

    An old axis may be divided between two new ones. It gives None if that does not come out even.
    """
    pending, groups = list(zip(sizes, strides, strict=True))[::-1], []
    for axis, wanted in enumerate(shape):
        taken: list[tuple[int, int]] = []
        # An old axis of size 1 goes where a longer one would have.
        is_last = prod(shape[axis + 1 :]) == 1
        while wanted > 1 or (pending and is_last and (taken or axis == len(shape) - 1)):
            size, stride = pending.pop()
            if wanted % size:
                if size % wanted:
                    return None
                pending.append((size // wanted, stride))
                size, stride = wanted, stride * (size // wanted)
            taken.append((size, stride))
            wanted //= size
        groups.append((tuple(size for size, _ in taken), tuple(stride for _, stride in taken)))
    return groups


def reshaped(sizes: Shape, strides: Shape, shape: Shape) -> Shape | None:
    """The strides with which `shape` lists the same elements, if there are any."""
    fewer, (steps,) = collapsed(sizes, [strides])
    groups = regrouped(fewer, steps, shape)
    if groups is None or any(len(own) > 1 for own, _ in groups):
        return None
    return tuple(own[0] if own else 0 for _, own in groups)


def joined(groups: Sequence[Shape]) -> Shape:
    return tuple(chain.from_iterable(groups))
