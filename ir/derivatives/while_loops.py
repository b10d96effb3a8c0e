"""Bounds the trips of a `while` loop that counts towards a limit."""

from collections.abc import Iterator

from lanewise.ir.analysis.linear import Linear
from lanewise.ir.derivatives.form import Node
from lanewise.ir.derivatives.indices import as_sum, excess_of, is_fixed_in, terms_of
from lanewise.ir.nodes import Inst, walk


def bounds_on_trips(loop: Node) -> Iterator[Linear]:
    """Each is in terms of values from outside it. If one is below 1, it makes one trip."""
    trip = _Trip(loop)
    for test, holds in trip.facts.items():
        if (excess := excess_of(test, holds)) is None:
            continue
        terms = terms_of(excess)
        for counter, first, last in zip(loop.carried, loop.initial, loop.updated, strict=True):
            sign, own = terms.get(counter, 0), as_sum(counter)
            is_limit = all(x is counter or is_fixed_in(loop, x) for x in terms)
            if sign and is_limit and trip.always_rises((as_sum(last) - own) * sign):
                yield (excess + (as_sum(first) - own) * sign) * -1 + 2


class _Trip:
    """What is known about a trip after which the loop goes on."""

    def __init__(self, loop: Node) -> None:
        branches = (x for x in walk(loop.body) if isinstance(x, Node) and x.op == "branch")
        self._choices = {
            result: (node.args[0], [arm[-1].args[k] for arm in node.regions])
            for node in branches
            for k, result in enumerate(node.results)
        }
        self.facts: dict[Inst, bool] = {}
        self._learn(loop.body[-1].args[0], True)

    def _learn(self, test: Inst, holds: bool) -> None:
        self.facts[test] = holds
        if test.op in ("not", "and" if holds else "or"):
            for side in test.args:
                self._learn(side, holds != (test.op == "not"))
        elif test in self._choices:
            condition, arms = self._choices[test]
            for k in (k for k in (0, 1) if arms[1 - k].is_constant and arms[1 - k].attr != holds):
                self._learn(condition, not k)
                self._learn(arms[k], holds)

    def _is_known(self, test: Inst, holds: bool) -> bool:
        if test.op == "not":
            return self._is_known(test.args[0], not holds)
        excess = excess_of(test, holds)  # a comparison may have been folded into its opposite
        is_same = excess is not None and any(excess_of(*x) == excess for x in self.facts.items())
        return is_same or self.facts.get(test) == holds

    def always_rises(self, change: Linear) -> bool:
        for value, factor in terms_of(change).items():
            if value in self._choices:
                condition, arms = self._choices[value]
                taken = (x for k, x in enumerate(arms) if not self._is_known(condition, bool(k)))
                others = change - as_sum(value) * factor
                return all(self.always_rises(others + as_sum(x) * factor) for x in taken)
        return not change.terms and change.constant > 0
