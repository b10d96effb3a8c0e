"""What reverse mode must know about a parallel loop's use of memory, before it undoes the loop."""

from lanewise.ir.derivatives import form
from lanewise.ir.derivatives.form import Node
from lanewise.ir.derivatives.indices import Lanes, Site, by_array
from lanewise.ir.derivatives.inverses import Counters
from lanewise.ir.nodes import Buffer, Inst, Space, walk
from lanewise.ir.types import F32, I32


class LanePlan:
    """An array in storage is *calm* if the loop never loads an element that it writes, nor stores
    one twice. While the loop is undone, the slopes that it reads there do not change."""

    def __init__(self, node: Node) -> None:
        self.node, self._lanes = node, (lanes := Lanes(node))
        nodes = (x.inst for x in lanes.sites if isinstance(x.inst, Node))
        self._counters = Counters(lanes, [x for x in nodes if x.op == "repeat"])
        loads, writes = by_array(lanes.sites, form.LOADS), by_array(lanes.sites, form.WRITES)
        stored = {x: own for x, own in writes.items() if x.space is Space.STORAGE}
        self.unsteady_loads = [
            load
            for array, own in stored.items()
            for load in loads.get(array, ())
            if not all(lanes.are_apart(load, write) for write in own)
        ]
        """Those from storage that may see what the loop itself has written, or will overwrite."""
        self._restless = {load.array for load in self.unsteady_loads}
        self._contested: dict[Inst, Site] = {}
        for array, stores in by_array(lanes.sites, ["store"]).items():
            if array in stored and (self.unsteady_loads or not lanes.stores_once(stored[array])):
                self._restless.add(array)
            if array.space is not Space.PRIVATE and not lanes.owns(stores):
                self._contested |= {store.inst: store for store in stores}

    def is_calm(self, array: Buffer) -> bool:
        return array.space is Space.STORAGE and array not in self._restless

    def is_by_position(self, access: Inst) -> bool:
        """Whether its indices are `int`s that only the loops' counters decide."""
        indices = form.indices_of(access)
        return not self.node.attr and all(
            x.type is I32 and self._counters.within(x) is not None for x in indices
        )

    def require_lockstep(self, loop: Node) -> None:
        """Lanes that make different numbers of trips would meet others when going backwards."""
        is_even = loop.is_counted and all(
            self._lanes.is_invariant(x) or x.op == "subgroup_size" for x in loop.args[:3]
        )
        for inst in walk(loop.body) if not is_even and not form.synchronises([loop]) else ():
            if inst.op.startswith("subgroup") and inst.args:
                message = f"`{inst.op}` is in a loop that the lanes may leave at different times"
                fix = "use a `group_` function, or a `range` that is the same in every lane"
                raise form.no_derivative(message, inst.span, fix)

    def may_collide(self, store: Inst) -> bool:
        """Whether one lane must take the element's slope atomically, in case others store there.

        That is a race, even with equal values, so it need not be guarded against on the types that
        have no portable atomics. It is refused there if it is sure to happen.
        """
        if store not in self._contested:
            return False
        if form.slope_type(store.attr.buffer.element) is F32:
            return True
        if not self._lanes.depends_on_lane(self._contested[store]):
            message = "several lanes store this element, so its slope would be counted for each"
            fix = "let one lane store it, as under `if local_id() == 0:`"
            raise form.no_derivative(message, store.span, fix)
        return False
