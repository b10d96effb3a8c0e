"""Keeps an element in its lane while a loop updates it, as in `out[i] *= x[j]`.

Reverse mode can checkpoint what a lane holds. An element in storage would need a place on a tape
for every trip.
"""

from dataclasses import dataclass, replace
from itertools import combinations

from lanewise.ir.derivatives import form
from lanewise.ir.derivatives.form import ZERO, Cloner, FormBuilder, Node
from lanewise.ir.derivatives.indices import Lanes, Site, as_sum, by_array, is_fixed_in, never_equal
from lanewise.ir.nodes import Block, Buffer, Inst, Space
from lanewise.ir.types import I32

_PLAIN = ("load", "store", "accumulate")


def held_in_lanes(block: Block) -> Block:
    b = FormBuilder([])
    return b.built(lambda: _Holding(b).block(block))


@dataclass(frozen=True, slots=True)
class _Held:
    """An element, with its accesses in one loop."""

    sites: list[Site]
    cell: Buffer


class _Holding(Cloner):
    """Copies a kernel's form, with a `local` cell in place of each such element."""

    def __init__(self, b: FormBuilder) -> None:
        super().__init__(b)
        self._lanes: Lanes | None = None
        self._cells: dict[Inst, Buffer] = {}

    def statement(self, inst: Inst) -> None:
        if cell := self._cells.get(inst):
            b, args = self.b, self.all(inst.args)
            b.add("check", args[: inst.attr.buffer.rank], attr=inst.attr)
            if inst.op == "load":
                self.bind([inst], [b.load(cell, ZERO)])
            else:
                b.update(inst.op, cell, [ZERO], args[-1])
        else:
            super().statement(inst)

    def node(self, node: Node, args: list[Inst]) -> list[Inst]:
        b, outer = self.b, self._lanes
        self._lanes = Lanes(node) if node.op == "parallel" else outer
        found = self._elements(outer, node) if outer and node.op == "repeat" else []
        places = [
            (x.cell, x.sites[0].array, list(map(self._early, x.sites[0].indices))) for x in found
        ]
        self._cells |= {site.inst: x.cell for x in found for site in x.sites}
        for cell, array, indices in places:
            b.clear(cell)
            with b.only_if(b.holds(array, indices)):
                b.store(cell, [ZERO], b.load(array, *indices))
        results = super().node(node, args)
        for cell, array, indices in places:
            with b.only_if(b.holds(array, indices)):
                b.store(array, indices, b.load(cell, ZERO))
        self._lanes = outer
        return results

    def _early(self, value: Inst) -> Inst:
        """Computes an index before the loop in which it stands."""
        if value in self.values or value.is_leaf:
            return self.values.get(value, value)
        return self.b.emit(value.op, list(map(self._early, value.args)), value.type, value.attr)

    def _elements(self, lanes: Lanes, loop: Node) -> list[_Held]:
        found: list[_Held] = []
        path = next(site.path for site in lanes.sites if site.inst is loop)
        every = by_array(lanes.sites, form.LOADS | form.WRITES)
        for array, sites in every.items() if not form.synchronises([loop]) else ():
            inside = [x for x in sites if loop in x.loops and x.inst not in self._cells]
            ops, indices = {x.inst.op for x in inside}, {k for x in inside for k in x.indices}
            is_updated = "load" in ops and len(ops) > 1 and ops.issubset(_PLAIN)
            if array.space is Space.PRIVATE or not is_updated:
                continue
            if not all(x.type is I32 and is_fixed_in(loop, x) for x in indices):
                continue
            elements = _by_element(inside)
            # They are now read and written whether or not any trip would have touched them.
            early = [replace(own[0], path=path) for own in elements]
            outside = [site for site in sites if site not in inside]
            are_distinct = all(never_equal(a.indices, c.indices) for a, c in combinations(early, 2))
            if are_distinct and lanes.owns(early + outside):
                cell = array.name, array.element, [1], Space.PRIVATE, array.span
                found += (_Held(own, form.new_array(*cell)) for own in elements)
        return found


def _by_element(sites: list[Site]) -> list[list[Site]]:
    keys = [list(map(as_sum, site.indices)) for site in sites]
    firsts = (key for k, key in enumerate(keys) if keys.index(key) == k)
    return [[x for x, own in zip(sites, keys, strict=True) if own == key] for key in firsts]
