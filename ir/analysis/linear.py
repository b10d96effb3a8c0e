"""Sums of unknowns with constant factors, and proofs that one is at most zero."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from math import gcd

from lanewise.ir.dims import Dim
from lanewise.ir.intervals import Interval


@dataclass(frozen=True, slots=True)
class Linear:
    """A constant, plus each unknown in `terms` times its factor."""

    terms: Mapping[Hashable, int] = field(default_factory=dict)
    constant: int = 0

    def __add__(self, other: "Linear | int") -> "Linear":
        if isinstance(other, int):
            return Linear(self.terms, self.constant + other)
        terms = {**self.terms, **{k: self.terms.get(k, 0) + v for k, v in other.terms.items()}}
        return Linear({k: v for k, v in terms.items() if v}, self.constant + other.constant)

    def __mul__(self, factor: int) -> "Linear":
        terms = {unknown: own * factor for unknown, own in self.terms.items() if factor}
        return Linear(terms, self.constant * factor)

    def __sub__(self, other: "Linear") -> "Linear":
        return self + other * -1


def unknown(key: Hashable) -> Linear:
    return Linear({key: 1})


def tightened(fact: Linear) -> Linear:
    """The same fact about integers, with no common factor: `4x + 1 <= 0` is `x + 1 <= 0`."""
    factor = gcd(*fact.terms.values()) or 1
    return Linear({k: v // factor for k, v in fact.terms.items()}, -(-fact.constant // factor))


def combine(op: str, operands: Sequence[Linear]) -> Linear | None:
    """The result of `op` where nothing wraps, if that is linear."""
    a, b = operands[0], operands[-1]
    match op:
        case "cast":
            return a
        case "add":
            return a + b
        case "sub":
            return a - b
        case "neg":
            return a * -1
        case "mul" if not a.terms or not b.terms:
            return a * b.constant if a.terms else b * a.constant
        case "shl" | "raw_shl" if not b.terms and 0 <= b.constant < 32:
            return a * (1 << b.constant)
    return None


def of_formula(formula: Dim) -> Linear:
    """A part that is not linear stands as an unknown of its own."""
    if isinstance(formula, int):
        return Linear({}, formula)
    if isinstance(formula, str):
        return unknown(formula)
    return combine(formula[0], [of_formula(formula[1]), of_formula(formula[2])]) or unknown(formula)


def at_most_zero(
    goal: Linear, facts: Sequence[Linear], bounds: Callable[[Hashable], Interval], depth: int = 2
) -> bool:
    """Each fact is at most zero. Up to `depth` of them are subtracted, each cancelling a term."""
    highest = sum(factor * bounds(key)[factor > 0] for key, factor in goal.terms.items())
    if highest + goal.constant <= 0:
        return True
    for fact in facts if depth else ():
        for key, factor in goal.terms.items():
            own = fact.terms.get(key, 0)
            if own * factor > 0:
                # The values are integers, so a goal below one is at most zero.
                rest = (goal + -1) * abs(own) + 1 - fact * abs(factor)
                if at_most_zero(rest, facts, bounds, depth - 1):
                    return True
                break
    return False
