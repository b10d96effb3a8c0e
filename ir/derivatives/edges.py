"""Rewrites the loads at a stencil's edges, so that `gather` can solve their indices.

`u[i - 1 if i > 0 else n - 1]` becomes a load in each arm. And in an arm that only `i == 0` takes,
the index `n - 1` becomes `n - 1 + i`, which shows that no other lane reads it there.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from lanewise.ir.derivatives import form
from lanewise.ir.derivatives.activity import Active
from lanewise.ir.derivatives.form import Cloner, FormBuilder, Node, Values
from lanewise.ir.derivatives.indices import as_sum, built, excess_of, is_pure, terms_of
from lanewise.ir.nodes import Block, Inst, Space
from lanewise.ir.types import BOOL, I32

_MOST_CHOICES = 3


def solvable(block: Block, active: Active) -> Block:
    b = FormBuilder([])
    return b.built(lambda: _Edges(b, active).block(block))


def _only_picks_indices(branch: Node) -> bool:
    code = [inst for arm in branch.regions for inst in arm[:-1]]
    return all(map(is_pure, code)) and all(x.type in (I32, BOOL) for x in (*code, *branch.results))


class _Edges(Cloner):
    """Copies a kernel's form. Its own state is in terms of the new values."""

    def __init__(self, b: FormBuilder, active: Active) -> None:
        super().__init__(b)
        self._active = active
        self._extents: dict[Inst, Inst] = {}
        self._pinned: dict[Inst, Inst] = {}
        """By a parallel index that has one value here, itself less that value."""

    def node(self, node: Node, args: list[Inst]) -> list[Inst]:
        b = self.b
        if node.op == "parallel" and not node.attr:
            self.bind(node.params, params := form.fresh(node.params))
            self._extents = dict(zip(params, args, strict=True))
            b.parallel(args, params, b.built(partial(self.block, node.body)))
            self._extents = {}
            return []
        if node.op != "branch" or not self._extents:
            return super().node(node, args)
        if _only_picks_indices(node):
            pairs = zip(*map(self.block, node.regions), strict=True)
            return [b.select(args[0], *pair) for pair in pairs]

        def arm(holds: bool) -> Values:
            with self._knowing(args[0], holds):
                return self.block(node.regions[not holds])

        return b.choose(args[0], partial(arm, True), partial(arm, False))

    def statement(self, inst: Inst) -> None:
        array = form.array_of(inst) if inst.op == "load" and self._extents else None
        if array and array.space is Space.STORAGE and array in self._active:
            self.bind([inst], self._load(inst, self.all(inst.args), _MOST_CHOICES))
        else:
            super().statement(inst)

    def _load(self, load: Inst, indices: list[Inst], choices: int) -> Values:
        b, counters = self.b, [self._counters_in(index) for index in indices]
        for axis, index in enumerate(indices) if choices and None not in counters else ():
            if index.op == "select" and counters[axis]:
                arms = (partial(self._side, load, indices, axis, x, choices) for x in (True, False))
                return b.choose(index.args[0], *arms)
        if None not in counters:
            fixed = [k for k, x in enumerate(indices) if not counters[k] and x.type is I32]
            unused = (
                y for x, y in self._pinned.items() if not any(x in (c or ()) for c in counters)
            )
            for axis, zero in zip(fixed, unused, strict=False):
                indices[axis] = b.op("add", indices[axis], zero)
        return [b.emit("load", indices, load.type, load.attr)]

    def _side(
        self, load: Inst, indices: list[Inst], axis: int, holds: bool, choices: int
    ) -> Values:
        test, *sides = indices[axis].args
        with self._knowing(test, holds):
            chosen = [*indices[:axis], sides[not holds], *indices[axis + 1 :]]
            return self._load(load, chosen, choices - 1)

    def _counters_in(self, value: Inst) -> set[Inst] | None:
        """The loop indices and other parameters in it, or None if memory decides it."""
        found, pending = set(), [value]
        for x in pending:
            if x.op == "param":
                found.add(x)
            elif not (x.is_leaf or is_pure(x)):
                return None
            pending += (arg for arg in x.args if arg not in pending)
        return found

    @contextmanager
    def _knowing(self, test: Inst, holds: bool) -> Iterator[None]:
        outer = self._pinned
        self._pinned = outer | dict(self._pins(test, holds))
        yield
        self._pinned = outer

    def _pins(self, test: Inst, holds: bool) -> Iterator[tuple[Inst, Inst]]:
        if test.op == ("and" if holds else "or"):
            yield from (pin for side in test.args for pin in self._pins(side, holds))
        is_equal = test.op == ("eq" if holds else "ne") and test.args[0].type is I32
        excess = as_sum(test.args[0]) - as_sum(test.args[1]) if is_equal else excess_of(test, holds)
        for index, sign in terms_of(excess).items() if excess else ():
            if excess and index in self._extents and abs(sign) == 1:
                own = as_sum(index)
                if is_equal or excess in (own, as_sum(self._extents[index]) - own + -1):
                    yield index, built(self.b, excess * sign)
