"""Decides how the lanes of an undone loop add up their parts of an array's slopes.

- If no two lanes can add to one element, each simply adds.
- If the lanes that add to an element can be worked out from its position, a `gather` visits them.
- Otherwise an index can really repeat, in a way that only the data decides, and it takes atomics.
"""

from collections import Counter
from collections.abc import Container, Iterable, Mapping

from lanewise.ir.derivatives import counters, form, gather, guards
from lanewise.ir.derivatives.form import ZERO, Cloner, FormBuilder, Node
from lanewise.ir.derivatives.indices import Lanes, Site, by_array
from lanewise.ir.derivatives.limits import step_of
from lanewise.ir.derivatives.liveness import Live, pruned
from lanewise.ir.derivatives.slices import Slicer, Spilling, Spills
from lanewise.ir.dims import Dim
from lanewise.ir.nodes import Buffer, Inst, Space, walk
from lanewise.ir.types import F32

# Each place that is gathered from computes its part again. Beyond this many instructions in all,
# atomics are quicker, to run and to compile.
_MOST_INSTRUCTIONS = 4000
# Up to this many f32 atomics on fixed elements are combined by a later pass, with no further loop.
_MOST_FIXED = 12


def resolve(
    b: FormBuilder,
    node: Node,
    restless: Container[Buffer],
    extents: list[Dim] | None,
    keeps_guards: bool,
) -> None:
    """Adds `node` without its `scatter`s. It has at most `extents` lanes, if that is known.

    `keeps_guards` says that some of its guarded products are the original's, which may steer it.
    """
    node = counters.plain(node)
    lanes, ops, parts = Lanes(node), dict[Inst, str](), list[gather.Part]()
    slicer = Slicer(lanes, restless, extents)
    scatters = [site for site in lanes.sites if site.inst.op == "scatter"]
    fixed = [
        x for x in scatters if x.array.element is F32 and all(map(lanes.is_invariant, x.indices))
    ]
    for array, sites in by_array(scatters, ["scatter"]).items():
        if not lanes.owns(sites) and not node.attr and array not in restless:
            found = _gathered(
                lanes, slicer, [x for x in sites if x not in fixed or len(fixed) > _MOST_FIXED]
            )
            parts += found.values()
            sites = [site for site in sites if site not in found]
        op = "accumulate" if lanes.owns(sites) else "atomic_add"
        ops |= {site.inst: op for site in sites}
    spills = slicer.spills([part.slice for part in parts])
    main = FormBuilder([], node.span)
    _Resolving(main, spills, ops, _crowded(lanes, ops)).statement(node)
    written = form.written_in(main.block)
    kept = pruned(main.block, Live.of((), (x for x in written if x.space is Space.STORAGE)))
    (Cloner if keeps_guards else guards.PlainFirst)(b).block(kept)
    gather.add_loops(b, lanes, parts, spills, extents, keeps_guards)


def _crowded(lanes: Lanes, ops: Mapping[Inst, str]) -> set[Node]:
    """The loops in which a group's lanes would all queue for one shared element after another."""
    sites = (x for x in lanes.sites if ops.get(x.inst) == "atomic_add" and x.loops)
    loops = (x.loops[-1] for x in sites if x.array.space is Space.SHARED)
    return {
        loop
        for loop in loops
        if loop.is_counted and step_of(loop) == 1 and loop.args[0] is ZERO and _is_orderless(loop)
    }


def _is_orderless(loop: Node) -> bool:
    """Whether its trips do nothing but add, to arrays and to what they carry."""
    uses = Counter(arg for inst in walk(loop.body) for arg in inst.args)
    pairs = zip(loop.carried, loop.updated, strict=True)
    sums = all(
        y.op in ("add", "sub") and y.args[0] is x and uses[x] == uses[y] == 1 for x, y in pairs
    )
    crosses_lanes = any(x.op.startswith("subgroup") for x in walk(loop.body))
    return (
        sums and form.only_adds(loop.body) and not (crosses_lanes or form.synchronises(loop.body))
    )


def _gathered(lanes: Lanes, slicer: Slicer, sites: list[Site]) -> dict[Site, gather.Part]:
    found, own = {}, list[Site]()
    for site in sites:
        if part := gather.part_for(lanes, slicer, site):
            if part.slice.spilled and lanes.owns([*own, site]):
                own.append(site)
            else:
                found[site] = part
    by_place = {part.place: len(part.slice.needed) for part in found.values()}
    return found if len(by_place) < 4 or sum(by_place.values()) < _MOST_INSTRUCTIONS else {}


class _Resolving(Spilling):
    """Copies the loop with the chosen op for each `scatter`. One that has none is gathered."""

    def __init__(
        self, b: FormBuilder, spills: Spills, ops: Mapping[Inst, str], crowded: set[Node]
    ) -> None:
        super().__init__(b, spills)
        self._ops, self._crowded = ops, crowded
        self._turned: dict[Inst, Inst] = {}
        """By the index of a crowded loop, its stop. Each lane starts at another trip."""
        self._lane = ZERO

    def node(self, node: Node, args: list[Inst]) -> list[Inst]:
        if node.op == "parallel":
            self._lane = node.params[-1]
        elif node in self._crowded:
            self._turned[node.params[0]] = args[1]
        return super().node(node, args)

    def bind(self, old: Iterable[Inst], new: Iterable[Inst]) -> None:
        b = self.b
        for before, after in zip(old, new, strict=True):
            if stop := self._turned.get(before):
                after = b.op("mod", b.op("add", after, self.values[self._lane]), stop)
            super().bind([before], [after])

    def statement(self, inst: Inst) -> None:
        if inst.op != "scatter":
            super().statement(inst)
        elif inst in self._ops:
            *indices, value = self.all(inst.args)
            self.b.update(self._ops[inst], inst.attr.buffer, indices, value)
