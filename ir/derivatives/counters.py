"""Puts an undone loop's serial loops and indices into the plainest form, for `gather` to solve."""

from collections.abc import Iterable

from lanewise.ir.derivatives.form import ZERO, Cloner, FormBuilder, Node
from lanewise.ir.derivatives.indices import as_sum, built
from lanewise.ir.derivatives.limits import step_of
from lanewise.ir.nodes import Inst, walk
from lanewise.ir.types import I32


def plain(parallel: Node) -> Node:
    """Loops count from 0, terms that cancel are gone, and nothing is carried that never changes."""
    b = FormBuilder([], parallel.span)
    _Plain(b).statement(parallel)
    assert isinstance(b.block[-1], Node)
    return b.block[-1]


class _Plain(Cloner):
    """Makes that form."""

    def __init__(self, b: FormBuilder) -> None:
        super().__init__(b)
        self._starts: dict[Inst, Inst] = {}
        """By the index of a loop that now counts from 0."""

    def statement(self, inst: Inst) -> None:
        if inst.op in ("add", "sub") and inst.type is I32:
            left, right = map(as_sum, self.all(inst.args))
            total = left + right if inst.op == "add" else left - right
            if total.terms.keys() != left.terms.keys() | right.terms.keys():
                self.bind([inst], [built(self.b, total)])
                return
        super().statement(inst)

    def node(self, node: Node, args: list[Inst]) -> list[Inst]:
        if not (node.is_counted and step_of(node) == 1 and args[0] is not ZERO):
            return super().node(node, args)
        start, length = as_sum(args[0]), as_sum(args[1]) - as_sum(args[0])
        scatters = any(inst.op == "scatter" for inst in walk(node.body))
        if not scatters or not start.terms.keys().isdisjoint(length.terms):
            return super().node(node, args)
        self._starts[node.params[0]] = args[0]
        return super().node(node, [ZERO, built(self.b, length), *args[2:]])

    def bind(self, old: Iterable[Inst], new: Iterable[Inst]) -> None:
        for before, after in zip(old, new, strict=True):
            start = self._starts.get(before)
            super().bind([before], [self.b.op("add", start, after) if start else after])
