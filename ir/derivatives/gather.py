"""Turns `scatter`s into loops over the elements that they add to.

Each element's lane solves a site's indices for some of the loop counters, runs through the other
counters, and computes the site's part there. Where few elements would have much to add up, the
work is divided into *chunks*, whose sums a second loop adds. Nothing is atomic, so the result is
the same in every run.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from lanewise.ir.builder import named
from lanewise.ir.derivatives import form, guards
from lanewise.ir.derivatives.form import ONE, ZERO, Cloner, FormBuilder, Node, Values
from lanewise.ir.derivatives.indices import Lanes, Site, are_equal
from lanewise.ir.derivatives.inverses import Counters, Step, is_shift, preimage
from lanewise.ir.derivatives.liveness import Live, pruned
from lanewise.ir.derivatives.slices import Slice, Slicer, Spills
from lanewise.ir.dims import Dim
from lanewise.ir.nodes import Buffer, Inst, Space, constant, parameter
from lanewise.ir.types import I32

_ENOUGH_LANES, _LEAST_CHUNK, _SUMMING_LANES = 2**18, 32, 64
# Counters with no more values than this can be tried one by one for every element.
_FEW = 64


@dataclass(frozen=True, slots=True)
class _Axis:
    """How one index is solved."""

    position: int
    counter: Inst
    steps: list[Step]
    tried: list[Inst]
    """The other counters in it, which are run through first."""
    narrowing: list[Step] | None
    """The steps to the only one of those, if just some of its values can give the element."""


@dataclass(frozen=True, slots=True)
class Part:
    """A site that can be gathered."""

    site: Site
    slice: Slice
    counters: Counters
    axes: list[_Axis]

    @property
    def sizes(self) -> tuple[Dim, ...]:
        """Of the axes whose index varies."""
        shape = form.shape_of(self.site.array)
        return tuple(shape[k] for k in self.positions)

    @property
    def positions(self) -> list[int]:
        return sorted(axis.position for axis in self.axes)

    @property
    def summed(self) -> tuple[Inst, ...]:
        """The parallel indices that no index depends on."""
        used = {x for axis in self.axes for x in (axis.counter, *axis.tried)}
        return tuple(x for x in self.counters.parallel if x not in used)

    @property
    def place(self) -> Hashable:
        """Parts with equal places are computed together, as a vector's components are."""
        return self.site.path, self.sizes, *(self.site.indices[k] for k in self.positions)

    @property
    def target(self) -> tuple[Buffer, tuple[Inst | None, ...]]:
        indices = enumerate(self.site.indices)
        return self.site.array, tuple(None if k in self.positions else x for k, x in indices)


def part_for(lanes: Lanes, slicer: Slicer, site: Site) -> Part | None:
    counters = Counters(lanes, site.loops)
    found = [counters.within(index) if index.type is I32 else None for index in site.indices]
    if None in found or not counters.are_rectangular:
        return None
    axes: list[_Axis] = []
    every = list(counters.extents)
    for position, own in sorted(enumerate(found), key=lambda pair: len(pair[1] or ())):
        if own:
            taken = {x for axis in axes for x in (axis.counter, *axis.tried)}
            free = [x for x in every if x in own and x not in taken]
            options = (_solved(counters, site, position, x, free) for x in free)
            if (axis := next(filter(None, options), None)) is None:
                return None
            axes.append(axis)
    code = slicer.slice(site)
    return Part(site, code, counters, axes) if code else None


def _solved(c: Counters, site: Site, position: int, counter: Inst, free: Values) -> _Axis | None:
    """None if it cannot be solved, or if every element would have to try too many counters."""
    index, tried = site.indices[position], [x for x in free if x is not counter]
    if (steps := c.steps(index, counter)) is None:
        return None

    def is_few(x: Inst) -> bool:
        return c.extents[x].is_constant and c.extents[x].attr <= _FEW

    if all(map(is_few, tried)) or are_equal(c.extents[counter], site.array.shape[position]):
        return _Axis(position, counter, steps, tried, None)
    narrowing = c.steps(index, tried[0]) if len(tried) == 1 and is_shift(steps) else None
    if narrowing and is_shift(narrowing):
        return _Axis(position, counter, steps, tried, narrowing)
    return None


def add_loops(
    b: FormBuilder,
    lanes: Lanes,
    parts: Iterable[Part],
    spills: Spills,
    extents: list[Dim] | None,
    keeps_guards: bool,
) -> None:
    launches: list[list[Part]] = []
    for part in parts:
        fitting = (own for own in launches if all(_go_together(part, other) for other in own))
        if (launch := next(fitting, None)) is None:
            launches.append(launch := [])
        launch.append(part)
    for launch in launches:
        _Launch(b, lanes, launch, spills, keeps_guards).add(extents)


def _go_together(a: Part, b: Part) -> bool:
    is_apart = a.site.array is not b.site.array or a.positions == b.positions
    return a.sizes == b.sizes and a.summed == b.summed and is_apart


class _Launch:
    """One loop over elements, for parts that have the same sizes and add over the same indices."""

    def __init__(
        self, b: FormBuilder, lanes: Lanes, parts: list[Part], spills: Spills, keeps_guards: bool
    ) -> None:
        self._b, self._lanes, self._parts, self._spills = b, lanes, parts, spills
        self._first, self._targets = parts[0], list(dict.fromkeys(x.target for x in parts))
        self._sizes, self._keeps_guards = list(map(form.size_of, self._first.sizes)), keeps_guards
        # Neighbouring lanes should read neighbouring elements, as they did in the first place.
        self._interleaves = lanes.node.params[-1] in self._first.summed and not any(
            axis.counter in self._first.counters.serial for axis in self._first.axes
        )
        self._transposed = {} if self._interleaves else self._transposes()

    def _transposes(self) -> dict[Inst, Buffer]:
        """Copies each matrix that many lanes would read down a column, for the loads that would."""
        b, found, made = self._b, {}, dict[Buffer, Buffer]()
        for part in (part for part in self._parts if len(part.axes) > 1):
            fastest = max(part.axes, key=lambda axis: axis.position).counter
            running = part.counters.extents.keys() - {axis.counter for axis in part.axes}
            for site in (x for x in self._lanes.sites if x.inst in part.slice.needed):
                if site.inst.op != "load" or site.array.space is not Space.STORAGE:
                    continue
                if (
                    (array := site.array).rank == 2
                    and site.indices[0] is fastest
                    and site.indices[1] in running
                ):
                    if array not in made:
                        made[array] = form.array_like(
                            array, f"{array.name}_t", array.element, array.shape[::-1]
                        )
                        with b.grid(array.shape) as at:
                            b.store(made[array], at[::-1], b.load(array, *at))
                    found[site.inst] = made[array]
        return found

    def add(self, extents: list[Dim] | None) -> None:
        b, first, sizes = self._b, self._first, self._sizes
        chunks = form.size_of(formula := self._chunks(extents))
        if chunks is ONE:
            with b.grid(sizes or [ONE]) as indices:
                self._deliver(element := indices[: len(sizes)], self._totals(element, ZERO, ONE))
            return
        count, shown = form.product(first.sizes), first.site.array.name
        wanted: Dim = "min", ("sub", formula, 1), 1  # 0 if the sums go straight to the elements
        types = dict.fromkeys(array.element for array, _ in self._targets)
        shape: list[Dim] = [len(self._targets), ("mul", count, wanted), formula]
        sums = {t: form.new_array(f"{shown}_sums", t, shape, Space.STORAGE, b.span) for t in types}
        with b.grid([*sizes, chunks] if self._interleaves else [chunks, *sizes]) as indices:
            chunk = indices.pop(-1 if self._interleaves else 0)
            totals, flat = self._totals(indices, chunk, chunks), ZERO
            with b.only_if(b.op("eq", chunks, 1)):
                self._deliver(indices, totals)
            with b.only_if(b.op("ne", chunks, 1)):
                for index, size in zip(indices, sizes, strict=True):
                    flat = b.op("add", b.op("mul", flat, size), index)
                for k, total in enumerate(totals):
                    b.store(sums[total.type], [constant(I32, k), flat, chunk], total)
        flat, lane = parameter(I32, "element"), parameter(I32, "lane")

        def finish() -> None:
            totals = []
            for k, (array, _) in enumerate(self._targets):
                totals.append(self._sum(sums[array.element], [constant(I32, k), flat], lane))
            with b.only_if(b.op("eq", lane, 0)):
                self._deliver(form.unflattened(b, flat, sizes), totals)

        b.parallel([form.size_of(shape[1])], [flat, lane], b.built(finish), (_SUMMING_LANES,))

    def _chunks(self, extents: list[Dim] | None) -> Dim:
        if not (summed := self._first.summed):
            return 1
        chunks: Dim = "floordiv", _ENOUGH_LANES, ("max", form.product(self._first.sizes), 1)
        if extents:
            own = zip(self._lanes.node.params, extents, strict=True)
            work = form.product(size for index, size in own if index in summed)
            chunks = "min", chunks, ("floordiv", work, _LEAST_CHUNK)
        return "max", ("min", chunks, _ENOUGH_LANES // _LEAST_CHUNK), 1

    def _sum(self, sums: Buffer, row: Values, lane: Inst) -> Inst:
        b = self._b

        def trip(chunk: Inst, total: Inst) -> Values:
            return [form.TRUE, b.op("add", total, b.load(sums, *row, chunk))]

        bounds = lane, sums.shape[-1], constant(I32, _SUMMING_LANES)
        (total,) = b.repeat(bounds, [constant(sums.element, 0)], trip, "chunk")
        if total.scalar.kind != "c":
            return b.op("group_sum", total)
        return b.construct([b.op("group_sum", b.extract(total, k)) for k in (0, 1)], total.type)

    def _deliver(self, element: Values, totals: Values) -> None:
        b = self._b
        for (array, fixed), total in zip(self._targets, totals, strict=True):
            own, visit, inside = iter(element), _Visit(b, self._first, self._spills, {}), form.TRUE
            indices = [visit.value(x) if x else next(own) for x in fixed]
            for index, size, is_fixed in zip(indices, array.shape, fixed, strict=True):
                inside = b.op("and", inside, b.is_below(index, size)) if is_fixed else inside
            with b.only_if(inside):
                b.update("accumulate", array, indices, total)

    def _totals(self, element: Values, chunk: Inst, chunks: Inst) -> Values:
        compute = partial(self._added_up, element, chunk, chunks)
        return compute() if self._keeps_guards else guards.plain_first(self._b, compute)

    def _share(self, chunk: Inst, chunks: Inst, count: Inst) -> Values:
        """The range of a chunk, among `count` terms."""
        b = self._b
        if self._interleaves or chunks is ONE:
            return chunk, count, chunks
        length = b.op("cdiv", count, chunks)
        start = b.op("max", b.op("mul", chunk, length), 0)
        return start, b.op("min", b.op("add", start, length), count), ONE

    def _added_up(self, element: Values, chunk: Inst, chunks: Inst) -> Values:
        b, places = self._b, dict[Hashable, list[Part]]()
        cells = {
            target: form.new_array(target[0].name, target[0].element, [1], Space.PRIVATE, b.span)
            for target in self._targets
        }
        for cell in cells.values():
            b.clear(cell)
        for part in self._parts:
            places.setdefault(part.place, []).append(part)
        for parts in places.values():
            visit = _Visit(b, parts[0], self._spills, self._transposed)
            with ExitStack() as scopes:
                visit.solve(scopes, element, partial(self._share, chunk, chunks))
                visit.compute(scopes, parts)
                for part in parts:
                    (value,) = visit.all(part.site.inst.args[-1:])
                    b.update("accumulate", cells[part.target], [ZERO], value)
        return [b.load(cell, ZERO) for cell in cells.values()]


class _Visit(Cloner):
    """Goes to each lane and trip in which a site adds to one element, and computes its part."""

    def __init__(
        self, b: FormBuilder, part: Part, spills: Spills, transposed: Mapping[Inst, Buffer]
    ) -> None:
        super().__init__(b)
        self._part, self._counters, self._spills = part, part.counters, spills
        self._transposed = transposed
        self._counts: dict[Inst, Inst] = {}
        self._inner = {site.inst for site in part.counters.lanes.sites}

    def value(self, old: Inst) -> Inst:
        """Computes something that depends only on the counters that are known."""
        if old not in self._inner:
            return self._counts.get(old, old)
        return self.b.emit(old.op, list(map(self.value, old.args)), old.type, old.attr)

    def _extent(self, counter: Inst) -> Inst:
        return self.value(self._counters.extents[counter])

    def _loop(self, scopes: ExitStack, counter: Inst, *bounds: Inst) -> None:
        start, stop = bounds or (ZERO, self._extent(counter))
        loop = self.b.count(start, stop, name=counter.name or "k")
        self._counts[counter] = scopes.enter_context(loop)

    def solve(self, scopes: ExitStack, element: Values, share: Callable[[Inst], Values]) -> None:
        b, part = self.b, self._part
        for axis in part.axes:
            at, extent = element[part.positions.index(axis.position)], self._extent(axis.counter)
            for counter in axis.tried:
                self._loop(scopes, counter, *self._narrowed(axis, at, extent))
            exists, first, stop = preimage(b, axis.steps, at, extent, self.value)
            scopes.enter_context(b.only_if(exists))
            self._counts[axis.counter] = named(first, axis.counter.name)
            if stop:
                self._loop(scopes, axis.counter, first, stop)
        if part.summed:
            sizes = [self._extent(x) for x in part.summed]
            count = sizes[0]
            for size in sizes[1:]:
                count = b.op("mul", b.op("max", count, 0), b.op("max", size, 0))
            start, stop, step = share(count)
            flat = scopes.enter_context(b.count(start, stop, step, part.summed[0].name or "k"))
            self._counts.update(zip(part.summed, form.unflattened(b, flat, sizes), strict=True))
        for counter in (x for x in self._counters.serial if x not in self._counts):
            self._loop(scopes, counter)
        self.values |= self._counts

    def _narrowed(self, axis: _Axis, element: Inst, extent: Inst) -> Sequence[Inst]:
        """The range of the tried counter for which the solved one lies within its `extent`."""
        if axis.narrowing is None:
            return ()
        b, ends, own = self.b, [], self._extent(axis.tried[0])
        for self._counts[axis.counter] in (ZERO, b.op("sub", extent, 1)):
            ends.append(preimage(b, axis.narrowing, element, own, self.value)[1])
        return b.op("max", b.op("min", *ends), 0), b.op(
            "min", b.op("add", b.op("max", *ends), 1), own
        )

    def compute(self, scopes: ExitStack, parts: list[Part]) -> None:
        wanted = {x for part in parts for x in (*part.slice.needed, *part.slice.spilled)}
        block = self._counters.lanes.node.body
        for node, arm in (*self._part.site.path, (None, 0)):
            for inst in block[: block.index(node)] if node else block:
                self._recover(inst, [x for x in getattr(inst, "results", [inst]) if x in wanted])
            if isinstance(node, Node):
                block = node.regions[arm]
                if node.op == "branch":
                    (test,) = self.all(node.args)
                    scopes.enter_context(self.b.only_if(self.b.op("not", test) if arm else test))

    def _recover(self, inst: Inst, wanted: list[Inst]) -> None:
        b, spills, computed = self.b, self._spills, []
        b.span = inst.span
        for value in wanted:
            if value in spills.values or value in spills.loads:
                row, at = spills.place_of(self, value)
                self.bind([value], [b.cast(b.load(row, *at), value.type)])
            elif value in self._transposed:
                self.bind([value], [b.load(self._transposed[value], *self.all(value.args[::-1]))])
            else:
                computed.append(value)
        self.block(pruned([inst], Live.of(computed, reports=False)) if computed else [])
