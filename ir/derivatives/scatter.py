"""Decides how the lanes of an undone loop add up their parts of an array's slopes.

- If no two lanes can add to one element, each simply adds.
- If the lanes that add to an element can be worked out from its position, a `gather` visits them.
- Otherwise an index can really repeat, in a way that only the data decides, and it takes atomics.
"""

from collections.abc import Container, Mapping

from lanewise.ir.derivatives import gather
from lanewise.ir.derivatives.form import FormBuilder, Node
from lanewise.ir.derivatives.indices import Lanes, Site, by_array
from lanewise.ir.derivatives.slices import Slicer, Spilling, Spills
from lanewise.ir.dims import Dim
from lanewise.ir.nodes import Buffer, Inst
from lanewise.ir.types import F32

# Each place that is gathered from computes its part again. Beyond this many instructions in all,
# atomics are quicker, to run and to compile.
_MOST_INSTRUCTIONS = 4000


def resolve(
    b: FormBuilder, node: Node, restless: Container[Buffer], extents: list[Dim] | None
) -> None:
    """Adds `node` without its `scatter`s. It has at most `extents` lanes, if that is known."""
    lanes, ops, parts = Lanes(node), dict[Inst, str](), list[gather.Part]()
    slicer = Slicer(lanes, restless, extents)
    for array, sites in by_array(lanes.sites, ["scatter"]).items():
        if not lanes.owns(sites) and not node.attr and array not in restless:
            found = _gathered(lanes, slicer, sites)
            parts += found.values()
            sites = [site for site in sites if site not in found]
        op = "accumulate" if lanes.owns(sites) else "atomic_add"
        ops |= {site.inst: op for site in sites}
    spills = slicer.spills([part.slice for part in parts])
    _Resolving(b, spills, ops).statement(node)
    gather.add_loops(b, lanes, parts, spills, extents)


def _gathered(lanes: Lanes, slicer: Slicer, sites: list[Site]) -> dict[Site, gather.Part]:
    found, own = {}, list[Site]()
    for site in sites:
        # A later pass merges the atomics on one element in each lane and group, in the same loop.
        if site.array.element is F32 and all(map(lanes.is_invariant, site.indices)):
            continue
        if part := gather.part_for(lanes, slicer, site):
            if part.slice.spilled and lanes.owns([*own, site]):
                own.append(site)
            else:
                found[site] = part
    by_place = {part.place: len(part.slice.needed) for part in found.values()}
    return found if len(by_place) < 4 or sum(by_place.values()) < _MOST_INSTRUCTIONS else {}


class _Resolving(Spilling):
    """Copies the loop with the chosen op for each `scatter`. One that has none is gathered."""

    def __init__(self, b: FormBuilder, spills: Spills, ops: Mapping[Inst, str]) -> None:
        super().__init__(b, spills)
        self._ops = ops

    def statement(self, inst: Inst) -> None:
        if inst.op != "scatter":
            super().statement(inst)
        elif inst in self._ops:
            *indices, value = self.all(inst.args)
            self.b.update(self._ops[inst], inst.attr.buffer, indices, value)
