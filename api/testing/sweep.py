"""Cases that are tried before any are drawn, so that no edge is left to chance."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from math import isqrt
from typing import Any

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis.strategies import SearchStrategy

from lanewise.ir.types import Lanes, Scalar
from lanewise.testing.numbers import Bounds, EmptyError, edge_sizes, edges, random_numbers
from lanewise.testing.signature import Case, Inputs
from lanewise.testing.strategies import QUIET, ROOM

Fill = Callable[[int, int], Lanes | None]
"""Gives indices into the edge values, from an argument's position and its number of elements.

It gives None for an argument that should get small random numbers instead.
"""


@dataclass
class _Fixed:
    """Makes choices by a recipe, and notes what was asked for, to help plan later recipes."""

    samples: "_Samples"
    step: int
    type_step: int
    sizes: Sequence[int]
    """The size of each dimension, in order. The last is used for any further ones."""
    fill: Fill
    asked_sizes: int = 0
    type_choices: int = 1
    workgroups: list[int] = field(default_factory=list)
    edge_counts: list[int] = field(default_factory=list)
    _smallest: int = 9

    def type(self, choices: list[Scalar]) -> Scalar:
        self.type_choices = max(self.type_choices, len(choices))
        return choices[self.type_step % len(choices)]

    def size(self, name: str, bounds: Bounds | None, workgroups: list[int]) -> int:
        size, self.workgroups = self.sizes[: self.asked_sizes + 1][-1], workgroups
        size = int(min(max(size, bounds.low), bounds.high)) if bounds else size
        self.asked_sizes, self._smallest = self.asked_sizes + 1, min(self._smallest, size)
        return size

    def numbers(self, name: str, type_: Scalar, count: int, bounds: Bounds | None) -> Lanes:
        values, position = edges(type_, bounds), len(self.edge_counts)
        self.edge_counts.append(len(values))
        if (picks := self.fill(position, count)) is not None:
            found: Lanes = values[picks % len(values)]
            return found
        rng = np.random.default_rng([self.step, position])
        return random_numbers(rng, type_, count, bounds, max(self._smallest - 1, 0.5))

    def draw(self, strategy: SearchStrategy[Any]) -> Any:
        return self.samples.next_of(strategy)


class _Samples:
    """A few examples of each of the user's strategies, handed out in turn."""

    def __init__(self) -> None:
        self._known: dict[str, list[Any]] = {}
        self._turn = 0

    def next_of(self, strategy: SearchStrategy[Any]) -> Any:
        # The strategy is stored first in its list, which keeps it alive so that its `id` is not
        # reused.
        found = self._known.setdefault(f"{id(strategy)} {strategy!r}", [strategy])
        if len(found) == 1:

            @settings(max_examples=11, phases=[Phase.generate], derandomize=True, **QUIET)
            @given(strategy)
            def collect(value: Any) -> None:
                found.append(value)

            collect()
        self._turn += 1
        return found[1 + self._turn % (len(found) - 1)]


def sweep(signature: Inputs) -> Iterator[Case]:
    samples = _Samples()
    for type_step in range(_survey(signature, samples, 0).type_choices):
        survey = _survey(signature, samples, type_step)
        for step, (sizes, fill) in enumerate(_recipes(survey)):
            with suppress(EmptyError):
                yield signature.build(_Fixed(samples, step, type_step, sizes, fill))


def _survey(signature: Inputs, samples: _Samples, type_step: int) -> _Fixed:
    choices = _Fixed(samples, 0, type_step, [9], _tame)
    with suppress(EmptyError):
        signature.build(choices)
    return choices


def _tame(position: int, count: int) -> None:
    return None


def _recipes(survey: _Fixed) -> Iterator[tuple[Sequence[int], Fill]]:
    axes, counts = survey.asked_sizes, survey.edge_counts
    period = max(counts, default=2)
    while any(period % k == 0 for k in range(2, period)):
        period += 1  # a prime, so that any two arguments meet in every pair of edges

    def holding(count: int) -> list[int]:
        return [count] if axes < 2 else [isqrt(count) + 1] * 2 + [2]

    for chosen, count in enumerate(counts):
        for edge in range(count):
            yield [1 + edge % 2], partial(_alone, chosen, edge)
    for turn in range(period):
        yield holding(period), partial(_in_turn, turn)
    yield holding(period**2), partial(_in_pairs, period)
    for size, axis in product(edge_sizes(survey.workgroups), range(axes)):
        other = size if size**axes <= ROOM and axis == 0 else 3
        yield [size if k == axis else other for k in range(axes)], _tame


def _alone(chosen: int, edge: int, position: int, count: int) -> Any:
    """Gives one argument an edge value and keeps the rest small, so that nothing masks it."""
    return np.full(count, edge) if position == chosen else None


def _in_turn(turn: int, position: int, count: int) -> Any:
    """Gives every argument the same run of edge values, starting from edge number `turn`."""
    return np.arange(count) + turn


def _in_pairs(period: int, position: int, count: int) -> Any:
    outer, inner = np.divmod(np.arange(count), period)
    return inner if position == 0 else outer + inner * (position - 1)
