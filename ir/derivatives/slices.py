"""The part of a lane's code that one `scatter` needs, so that another loop can compute it.

Arithmetic and loads are computed again. A value is *costly* if that would repeat a whole loop, or
read memory that has changed. The lane then *spills* it to an array, for the other loop to read.
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from math import prod

from lanewise.ir.derivatives import form
from lanewise.ir.derivatives.form import ZERO, Cloner, FormBuilder, Node, Values
from lanewise.ir.derivatives.indices import Lanes, Site, is_pure
from lanewise.ir.derivatives.limits import step_of
from lanewise.ir.derivatives.liveness import Live, pruned
from lanewise.ir.dims import Dim
from lanewise.ir.nodes import Buffer, Inst, Space, constant, walk
from lanewise.ir.types import BOOL, I32, Scalar

_SHORT_LOOP, _MOST_SPILLED = 8, 1024


def fixed_trips(loop: Node) -> int | None:
    start, stop = loop.args[:2]
    return max(stop.attr, 0) if step_of(loop) == 1 and start is ZERO and stop.is_constant else None


def _has_long_loop(code: Iterable[Inst]) -> bool:
    trips = (fixed_trips(x) for x in code if isinstance(x, Node) and x.op == "repeat")
    return any(count is None or count > _SHORT_LOOP for count in trips)


@dataclass(slots=True)
class Slice:
    """What to compute again, and what to read in place of that."""

    needed: set[Inst] = field(default_factory=set)
    spilled: dict[Inst, None] = field(default_factory=dict)
    """Values; and loads from a `local` array that is spilled whole."""


class Slicer:
    """Makes the slices of one parallel loop."""

    def __init__(
        self, lanes: Lanes, restless: Container[Buffer], extents: list[Dim] | None
    ) -> None:
        self._lanes, self._restless, self._extents = lanes, restless, extents
        plain = [x.inst for x in lanes.sites if not isinstance(x.inst, Node)]
        self._changed = form.written_in([x for x in plain if x.op != "scatter"])
        self._makers = {x: s for s in lanes.sites for x in getattr(s.inst, "results", [s.inst])}
        self._carried = {x for s in lanes.sites for x in getattr(s.inst, "carried", ())}
        self._inputs: dict[Inst, list[Inst]] = {}
        self._costly: dict[Inst, bool] = {}

    def _is_unsteady(self, array: Buffer) -> bool:
        return array.space is Space.PRIVATE or array in self._changed or array in self._restless

    def _can_spill_array(self, load: Site) -> bool:
        """Whether it reads a `local` array that no loop around it changes."""
        is_local = load.inst.op == "load" and load.array.space is Space.PRIVATE
        if not (is_local and load.loops and self._extents):
            return False
        return load.array not in form.written_in(load.loops[0].body)

    def _is_costly(self, wanted: Inst) -> bool:
        pending = [wanted]
        while pending:
            value = pending[-1]
            if value not in self._makers:
                self._costly[value] = value in self._carried
            elif value not in self._inputs:
                pending += self._examine(value)
                continue
            elif value not in self._costly:
                self._costly[value] = any(self._costly[x] for x in self._inputs[value])
            pending.pop()
        return self._costly[wanted]

    def _examine(self, value: Inst) -> list[Inst]:
        """Gives its inputs, and notes if it is costly whatever they are."""
        site, inputs = self._makers[value], list(value.args)
        code = [site.inst]
        if isinstance(site.inst, Node):
            code = list(walk(pruned(code, live := Live.of([value], reports=False))))
            inputs = list(live.values)
        arrays = filter(None, map(form.array_of, code))
        reads_changed = any(map(self._is_unsteady, arrays)) and not self._can_spill_array(site)
        if reads_changed or _has_long_loop(code) or any(x.op == "copy" for x in code):
            self._costly[value] = True
        self._inputs[value] = inputs
        return inputs

    def _can_spill(self, value: Inst, user: Site) -> bool:
        """Arithmetic in the user's own loop is computed again, since its operands are fewer."""
        loops = self._makers[value].loops
        is_inner = bool(loops) and loops == user.loops and not _has_long_loop(walk(loops[-1].body))
        count = prod(fixed_trips(loop) or _MOST_SPILLED + 1 for loop in loops)
        is_small = count <= _MOST_SPILLED and isinstance(value.type, Scalar)
        return bool(self._extents) and is_small and not (is_inner and is_pure(value))

    def slice(self, site: Site) -> Slice | None:
        found = Slice()
        bounds = (node.args[0] for node, _ in site.path)
        seen = set(pending := list(dict.fromkeys([*site.inst.args, *bounds])))
        for value in pending:
            if (is_costly := self._is_costly(value)) and value not in self._makers:
                return None
            if value not in self._makers:
                continue
            if is_costly and self._can_spill(value, site):
                found.spilled[value] = None
                continue
            if self._can_spill_array(self._makers[value]):
                found.spilled[value] = None
            elif is_costly and not is_pure(value):
                return None
            found.needed.add(value)
            pending += (new := [x for x in dict.fromkeys(self._inputs[value]) if x not in seen])
            seen.update(new)
        return found

    def spills(self, slices: Iterable[Slice]) -> "Spills":
        spills = Spills(self._lanes.node, self._extents or [])
        values = {x: x in own.needed for own in slices for x in own.spilled}
        for value in sorted(values, key=lambda x: self._position(x)):
            site = self._makers[value]
            if values[value]:
                spills.add_array(value, site.loops[0])
            else:
                spills.add_value(value, site.loops)
        return spills

    def _position(self, value: Inst) -> tuple[int, int]:
        site = self._makers[value]
        return site.position, getattr(site.inst, "results", [value]).index(value)


class Spills:
    """Where the spilled values are. Each lane has a row in one array for each type."""

    def __init__(self, parallel: Node, extents: list[Dim]) -> None:
        self._parallel, self._extents = parallel, extents
        self._rows: dict[Scalar, Buffer] = {}
        self.values: dict[Inst, tuple[int, list[Node]]] = {}
        """Where in its row each starts, and the loops for whose trips it has a place."""
        self.arrays: dict[Node, dict[Buffer, int]] = {}
        """By the loop before which they are spilled."""
        self.loads: dict[Inst, int] = {}

    def _reserve(self, type_: Scalar, count: int) -> int:
        held = I32 if type_ is BOOL else type_.widened
        empty = form.new_array(
            "kept", held, [*self._extents, 0], Space.STORAGE, self._parallel.span
        )
        row = self._rows.setdefault(held, empty)
        start: int = row.shape[-1].attr
        row.shape = (*row.shape[:-1], constant(I32, start + count))
        return start

    def add_value(self, value: Inst, loops: list[Node]) -> None:
        count = prod(fixed_trips(loop) or 0 for loop in loops)
        self.values[value] = self._reserve(value.scalar, count), loops

    def add_array(self, load: Inst, before: Node) -> None:
        array, own = load.attr.buffer, self.arrays.setdefault(before, {})
        if array not in own:
            own[array] = self._reserve(load.scalar, array.fixed_size)
        self.loads[load] = own[array]

    def place(
        self, run: Cloner, type_: Scalar, start: int, indices: Values, sizes: Iterable[int]
    ) -> tuple[Buffer, list[Inst]]:
        b, flat = run.b, ZERO
        for index, size in zip(indices, sizes, strict=True):
            flat = b.op("add", b.op("mul", flat, size), b.cast(index, I32))
        row = self._rows[I32 if type_ is BOOL else type_.widened]
        return row, [*run.all(self._parallel.params), b.op("add", flat, start)]

    def place_of(self, run: Cloner, value: Inst) -> tuple[Buffer, list[Inst]]:
        if value in self.loads:
            sizes = (size.attr for size in value.attr.buffer.shape)
            return self.place(run, value.scalar, self.loads[value], run.all(value.args), sizes)
        start, loops = self.values[value]
        trips = run.all(loop.params[0] for loop in loops)
        return self.place(run, value.scalar, start, trips, (fixed_trips(x) or 0 for x in loops))


class Spilling(Cloner):
    """Copies the loop, and adds the stores of what is spilled."""

    def __init__(self, b: FormBuilder, spills: Spills) -> None:
        super().__init__(b)
        self._spills = spills

    def statement(self, inst: Inst) -> None:
        b, spills = self.b, self._spills
        for array, start in spills.arrays.get(inst, {}).items() if isinstance(inst, Node) else ():
            with b.nest(array.shape) as indices:
                value, sizes = b.load(array, *indices), (size.attr for size in array.shape)
                row, at = spills.place(self, value.scalar, start, indices, sizes)
                b.store(row, at, b.cast(value, row.element))
        super().statement(inst)
        for value in (x for x in getattr(inst, "results", [inst]) if x in spills.values):
            row, at = spills.place_of(self, value)
            b.store(row, at, b.cast(self.values[value], row.element))
