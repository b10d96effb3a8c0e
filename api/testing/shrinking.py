"""Makes a failing case as small and plain as it will go.

hypothesis shrinks only what it draws element by element, which leaves out long arrays and the
sweep. Arguments with a strategy or a value from the user are left as they are.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from lanewise.ir import dims
from lanewise.ir.headings import Kind
from lanewise.ir.types import Lanes, Scalar
from lanewise.testing.numbers import Bounds, EmptyError, clipped, edges
from lanewise.testing.signature import LENGTH, Case, Inputs, is_part, leaves
from lanewise.testing.trial import Failure, Unfit

_MOST_TRIALS = 600


class _Replay:
    """Choices that repeat the numbers of an earlier case, as far as the constraints allow."""

    def __init__(self, sizes: dict[str, int], numbers: dict[str, Lanes]) -> None:
        self._sizes, self._numbers = sizes, numbers
        self.asked: dict[str, tuple[Scalar, Bounds | None]] = {}

    def type(self, choices: list[Scalar]) -> Scalar:
        raise AssertionError("types are settled")

    def size(self, name: str, bounds: Bounds | None, workgroups: list[int]) -> int:
        if bounds and not bounds.low <= self._sizes[name] <= bounds.high:
            raise EmptyError
        return self._sizes[name]

    def numbers(self, name: str, type_: Scalar, count: int, bounds: Bounds | None) -> Lanes:
        self.asked[name] = type_, bounds
        if name not in self._numbers or self._numbers[name].dtype.names:
            raise EmptyError  # a rule of the user's gave it
        found = np.resize(self._numbers[name], count).astype(type_.dtype)
        return np.clip(found, *clipped(type_, bounds)).astype(type_.dtype) if bounds else found

    def draw(self, strategy: Any) -> Any:
        raise EmptyError


class _Shrinker:
    """Simplifies one failing case, step by step, for as long as it still fails."""

    def __init__(self, signature: Inputs, judge: Callable[[Case], Any], failure: Failure) -> None:
        self._signature, self._judge, self.failure = signature, judge, failure
        self._trials = 0
        self._asked: dict[str, tuple[Scalar, Bounds | None]] = {}
        known = failure.case.known
        statics = [*map(str, signature.declaration.type_variables)]
        statics += [p.name for p in signature.inputs if p.kind is Kind.CONST]
        self._settled = {name: known[name] for name in statics}
        # If the case cannot be rebuilt from sizes and numbers alone, the arguments that came from
        # the user's rules are frozen, along with their sizes.
        if not self._attempt({}, {}):
            for p in signature.inputs:
                if not signature.is_free(p.name):
                    axes = (LENGTH,) if signature.is_function else p.shape
                    names = [p.name, *(name for axis in axes for name in dims.names(axis))]
                    self._settled |= {name: known[name] for name in names}
            ruled = (name for name in signature.dimensions if not signature.is_free(name))
            self._settled |= {name: known[name] for name in ruled}
            self._attempt({}, {})

    def _numbers(self) -> dict[str, Lanes]:
        arguments = self.failure.case.arguments.items()
        found = {k: np.asarray(v) for name, value in arguments for k, v in leaves(name, value)}
        return found | self.failure.case.fields

    def _attempt(self, sizes: dict[str, int], numbers: dict[str, Lanes]) -> bool:
        self._trials += 1
        replay = _Replay(self.failure.case.known | sizes, self._numbers() | numbers)
        if self._trials > _MOST_TRIALS:
            return False
        with suppress(EmptyError, Unfit):
            if failure := self._judge(self._signature.build(replay, self._settled)):
                self.failure, self._asked = failure, replay.asked
                return True
        return False

    def shrink(self) -> None:
        for _ in range(2):
            for name in self._signature.dimensions:
                while name not in self._settled and any(
                    self._cut(name, *c) for c in self._cuts(name)
                ):
                    pass
            for name, (type_, bounds) in list(self._asked.items()):
                self._simplify(name, edges(type_, bounds))

    def _cuts(self, name: str) -> Iterator[tuple[int, int]]:
        """Gives the start and length of each run of positions to try dropping, longest first."""
        size = self.failure.case.known[name]
        length = size
        while length:
            yield from dict.fromkeys([(size - length, length), (0, length)])
            length //= 2
        yield from ((start, 1) for start in range(1, size - 1) if size <= 8)

    def _cut(self, name: str, start: int, length: int) -> bool:
        signature, numbers = self._signature, self._numbers()
        for p in signature.inputs:
            axes = (LENGTH,) if signature.is_function and p.kind is Kind.SCALAR else p.shape
            for key in [key for key in numbers if is_part(key, p.name)]:
                for position, axis in enumerate(axes):
                    if name in dims.names(axis) and numbers[key].ndim:
                        numbers[key] = np.delete(
                            numbers[key], slice(start, start + length), position
                        )
        return self._attempt({name: self.failure.case.known[name] - length}, numbers)

    def _simplify(self, name: str, simplest: Lanes) -> None:
        def replaced(start: int, stop: int, value: Any) -> bool:
            flat = self._numbers()[name].astype(simplest.dtype).reshape(-1)
            if flat[start:stop].tobytes() == np.full(stop - start, value, flat.dtype).tobytes():
                return True
            flat[start:stop] = value
            return self._attempt({}, {name: flat})

        runs = [(0, self._numbers()[name].size)]
        while runs and self._trials < _MOST_TRIALS:
            start, stop = runs.pop()
            if any(replaced(start, stop, value) for value in simplest[:3]):
                continue
            if stop - start > 1:
                runs += ((start + stop) // 2, stop), (start, (start + stop) // 2)
            elif self._numbers()[name].size <= 8:
                any(replaced(start, stop, value) for value in simplest[3:])


def shrink(signature: Inputs, judge: Callable[[Case], Any], failure: Failure) -> Failure:
    shrinker = _Shrinker(signature, judge, failure)
    shrinker.shrink()
    return shrinker.failure
