"""Reverse mode. A block runs forwards, and then its statements are undone from last to first.

Nothing is kept from inside a branch or a loop: undoing one runs its region again. Before that the
arrays that it reads must be as they were. The host copies those in storage, a group its shared
ones, and a lane its own; `tapes` covers the rest. `liveness` later drops the copies and the runs
that turn out not to be needed.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import prod
from typing import TypeAlias

from lanewise.ir.builder import named
from lanewise.ir.derivatives import checkpoints, form, rules, scatter
from lanewise.ir.derivatives.activity import Active
from lanewise.ir.derivatives.form import ONE, TRUE, ZERO, Cloner, FormBuilder, Node, Values
from lanewise.ir.derivatives.guards import has_guards
from lanewise.ir.derivatives.indices import sites_in
from lanewise.ir.derivatives.lane_plan import LanePlan
from lanewise.ir.derivatives.limits import Limits, step_of
from lanewise.ir.derivatives.liveness import Live, pruned
from lanewise.ir.derivatives.tapes import Rerun
from lanewise.ir.nodes import Access, Block, Buffer, Inst, Space, constant, parameter, walk
from lanewise.ir.types import I32, Type


@dataclass(frozen=True, slots=True)
class _Element:
    """An element whose slope is added up like a value's, for as long as its indices exist."""

    array: Buffer
    indices: tuple[Inst, ...]

    @property
    def type(self) -> Type:
        return self.array.element


Slopes: TypeAlias = dict[Inst | _Element, Inst]
Gains: TypeAlias = Iterable[tuple[Inst | _Element, Inst]]


def _zero(owner: Inst | _Element) -> Inst:
    return constant(form.slope_type(owner.type), 0)


class Reverse:
    """Undoes one function or kernel.

    `adjoints` has the arrays that hold the slopes of arrays, and `cells` the one-element arrays
    that gather those of a kernel's scalars.
    """

    def __init__(
        self,
        b: FormBuilder,
        block: Block,
        active: Active,
        adjoints: Mapping[Buffer, Buffer] | None = None,
        cells: Mapping[Inst, tuple[Buffer, Values]] | None = None,
    ) -> None:
        self.b, self.run, self._active, self._limits = b, Rerun(b), active, Limits(block)
        self._adjoints, self._cells = dict(adjoints or {}), cells or {}
        self._is_kernel = cells is not None
        self._plan: LanePlan | None = None
        self._is_uniform = False
        """Whether all the lanes of a group are here together."""
        self._outside_lanes = {form.array_of(inst) for inst in form.outside_lanes(block)}
        self._moved: set[_Element] = set()
        """The elements whose slopes have left a branch or a loop, where they might not exist."""

    def _varies(self, owner: Inst | Buffer) -> bool:
        type_ = owner.element if isinstance(owner, Buffer) else owner.type
        return owner in self._active and form.has_floats(type_)

    def _adjoint(self, array: Buffer) -> Buffer:
        return self._adjoints.setdefault(array, form.slopes_like(array))

    def _adjoints_in(self, block: Block, *spaces: Space) -> list[Buffer]:
        known = {*self._adjoints.values(), *(array for array, _ in self._cells.values())}
        return [x for x in form.written_in(block) if x in known and x.space in spaces]

    def _add(self, slopes: Slopes, owner: Inst | _Element, slope: Inst) -> None:
        is_zero = slope.is_constant and not slope.attr
        if not is_zero and (isinstance(owner, _Element) or self._varies(owner)):
            slopes[owner] = self.b.plus(slopes[owner], slope) if owner in slopes else slope

    @property
    def _lanes(self) -> int:
        return prod(self._plan.node.attr) if self._plan and self._plan.node.attr else 0

    def _wait(self) -> None:
        if self._is_uniform:
            self.b.barrier()

    def sweep(self, block: Block, seeds: Sequence[Inst | None], params: Values = ()) -> Slopes:
        """Gives the slopes of values from outside, if `seeds` are those of what `block` yields."""
        b, statements, slopes = self.b, block[:-1], Slopes()
        self._wait()
        copies = self._forwards(statements)
        self._wait()
        for value, seed in zip(block[-1].args, seeds, strict=True):
            if seed:
                self._add(slopes, value, seed)
        for inst in reversed(statements):
            b.span = inst.span
            if isinstance(inst, Node) and inst in copies:
                with self._as_before(inst, copies[inst]):
                    self._node(inst, slopes)
            elif isinstance(inst.attr, Access):
                self._access(inst, slopes)
            elif slope := slopes.pop(inst, None):
                values = self.run.all([inst, *inst.args])
                slope = named(slope, inst.name and f"d_{inst.name}")
                for operand, gain in rules.pulled(b, inst, values, slope, self._lanes):
                    self._add(slopes, operand, gain)
            if form.synchronises([inst]):
                b.barrier()
        own = {*statements, *params, *(x for s in statements for x in getattr(s, "results", ()))}
        elements = (x for x in slopes if isinstance(x, _Element))
        self._scatter(slopes, [x for x in elements if not own.isdisjoint(x.indices)])
        return slopes

    def _forwards(self, statements: Block) -> dict[Node, dict[Buffer, Buffer]]:
        """Runs them. For each node that is to be undone, gives copies of what it found."""
        last_write = {x: k for k, inst in enumerate(statements) for x in form.written_in([inst])}
        copies = {}
        for position, inst in enumerate(statements):
            self.b.span = inst.span
            if isinstance(inst, Node) and self._matters(inst):
                touched = dict.fromkeys(form.touched_in([inst]))
                changing = (x for x in touched if last_write.get(x, -1) >= position)
                copies[inst] = {x: self._copy(x) for x in changing if self._is_ours(x)}
                inst = _counting(inst) if inst.op == "repeat" else inst
            self.run.statement(inst)
        self.run.reports = False
        return copies

    def _matters(self, node: Node) -> bool:
        written = form.written_in([node])
        if self._is_kernel and self._plan is None:
            return any(x.space is Space.STORAGE and self._varies(x) for x in written)
        return any(map(self._varies, node.results)) or any(map(self._varies, written))

    def _is_ours(self, array: Buffer) -> bool:
        """Whether code here can change the array, and copy it."""
        if self._plan is None and array.space is not Space.STORAGE:
            return array in self._outside_lanes
        return array not in self.run.frozen

    def _copy(self, array: Buffer) -> Buffer:
        source = self.run.arrays.get(array, array)
        if array.space is Space.SHARED:
            copy = checkpoints.stack_for(array, 1, self._lanes)
            self.b.copy(source, copy, ZERO, saves=True)
        else:
            self.b.copy(source, copy := form.array_like(array, f"{array.name}_old", array.element))
        return copy

    @contextmanager
    def _as_before(self, node: Node, copies: Mapping[Buffer, Buffer]) -> Iterator[None]:
        """While `node` is undone, its code sees the arrays as it first found them."""
        run = self.run
        outer = run.arrays, run.frozen, run.tapes, self._is_uniform
        run.arrays, run.frozen, run.tapes = dict(run.arrays), set(run.frozen), dict(run.tapes)
        for array, copy in copies.items():
            if array.space is Space.SHARED:
                self.b.copy(copy, array, ZERO)
            else:
                run.arrays[array] = copy
        if self._plan and self._is_uniform and not form.synchronises([node]):
            self._is_uniform = False
            written = {x for x in form.written_in([node]) if x.space is Space.SHARED}
            loads = [x for x in sites_in([node]) if x.inst.op == "load" and x.array in written]
            run.frozen |= written
            if loads:
                run.record([node], loads, self._plan.node, self._limits)
        yield
        run.arrays, run.frozen, run.tapes, self._is_uniform = outer

    def _access(self, inst: Inst, slopes: Slopes) -> None:
        b, array, plan = self.b, inst.attr.buffer, self._plan
        if not self._varies(array):
            return
        adjoint, indices = self._adjoint(array), self.run.all(form.indices_of(inst))
        if inst.op == "clear":
            b.clear(adjoint)
        elif inst.op in form.LOADS:
            if inst.op == "uniform":
                b.barrier()
            if not (slope := slopes.pop(inst, None)):
                return
            if plan is None or array.space is Space.PRIVATE:
                b.update("accumulate", adjoint, indices, slope)
            elif plan.is_calm(array) and plan.is_by_position(inst):
                b.add("check", indices, attr=inst.attr)  # since its slope may be added elsewhere
                self._add(slopes, _Element(adjoint, form.indices_of(inst)), slope)
            else:
                b.update("scatter", adjoint, indices, slope)
        elif inst.op in ("store", "accumulate", "atomic_add"):
            zero = constant(adjoint.element, 0)
            if plan and inst.op == "store" and plan.may_collide(inst):
                slope = b.atomic("atomic_exchange", adjoint, indices, zero)
            else:
                slope = b.load(adjoint, *indices)
                if inst.op == "store" and not (plan and plan.is_calm(array)):
                    b.store(adjoint, indices, zero)
            self._add(slopes, inst.args[-1], slope)
        elif inst.op not in ("in_bounds", "check"):
            refused = b.add("refused", (), adjoint.element, rules.refusal(inst))
            self._add(slopes, inst.args[-1], refused)
            b.update("store", adjoint, indices, refused)

    def _scatter(self, slopes: Slopes, elements: Iterable[_Element]) -> None:
        b, by_test = self.b, dict[Inst, list[_Element]]()
        for x in elements:
            test = b.holds(x.array, self.run.all(x.indices)) if x in self._moved else TRUE
            by_test.setdefault(test, []).append(x)
        for test, own in by_test.items():
            with b.only_if(test):
                for x in own:
                    b.update("scatter", x.array, self.run.all(x.indices), slopes.pop(x))

    def _node(self, node: Node, slopes: Slopes) -> None:
        if node.op == "parallel":
            self._parallel(node)
            return
        seeds = [slopes.pop(result, None) for result in node.results]
        undo = self._branch if node.op == "branch" else self._repeat
        for owner, slope in undo(node, seeds):
            self._add(slopes, owner, slope)
            if isinstance(owner, _Element):
                self._moved.add(owner)

    def _branch(self, node: Node, seeds: list[Inst | None]) -> Gains:
        arms = []
        for region in node.regions:
            with self.b.region() as arm:
                arms.append((arm, self.sweep(region, seeds)))
        owners = list(arms[0][1] | arms[1][1])
        for arm, found in arms:
            arm.append(form.yielding(found.get(x) or _zero(x) for x in owners))
        self.b.span, (test,) = node.span, self.run.all(node.args)
        return zip(owners, self.b.merge(test, arms[0][0], arms[1][0]), strict=True)

    def _repeat(self, node: Node, seeds: list[Inst | None]) -> Gains:
        b, run = self.b, self.run
        if self._plan:
            self._plan.require_lockstep(node)
        varying = [k for k, x in enumerate(node.carried) if self._varies(x)]
        incoming = {k: form.fresh([_zero(node.carried[k])])[0] for k in varying}
        params = form.fresh(node.params)
        with b.region() as body:
            run.bind(node.params, params)
            found = self.sweep(
                node.body, [None, *map(incoming.get, range(len(seeds)))], node.params
            )
        outgoing = [found.pop(node.carried[k], _zero(node.carried[k])) for k in varying]
        body.append(form.yielding([*outgoing, *found.values()]))
        # What the trip needs of the loop's state is what must be checkpointed.
        live = Live.of((), self._adjoints_in(body, *Space))
        body = pruned(body, live)
        values = [x for x, own in zip(node.results, params[1:], strict=True) if own in live.values]
        written = [x for x in form.written_in(node.body) if self._is_ours(x)]
        arrays = [x for x in written if run.arrays.get(x, x) in live.arrays]

        def undo(index: Inst, state: Mapping[Inst, Inst], slopes: Values) -> list[Inst]:
            own = {x: state[old] for x, old in zip(params[1:], node.carried) if old in state}  # noqa: B905
            own |= {params[0]: index, **dict(zip(incoming.values(), slopes, strict=False))}
            made, count = Cloner(b, own).block(body), len(varying)
            totals = zip(slopes[count:], made[count:], strict=True)
            return [*made[:count], *(b.plus(*pair) for pair in totals)]

        b.span = node.span
        slopes = [seeds[k] or _zero(node.carried[k]) for k in varying] + list(map(_zero, found))
        if values or arrays:
            slopes = self._with_checkpoints(
                node, Live.of(values, arrays, reports=False), slopes, undo
            )
        elif node.is_counted and outgoing == list(incoming.values()) and form.only_adds(body):
            bounds = run.all(node.args[:3])
            slopes = b.repeat(bounds, slopes, lambda k, *x: [TRUE, *undo(k, {}, x)], params[0].name)
        else:
            last = b.op("sub", trips := self._trips(node), 1)
            slopes = b.repeat(
                (ZERO, trips, ONE),
                slopes,
                lambda k, *x: [TRUE, *undo(self._index(node, b.op("sub", last, k)), {}, x)],
                "undone",
            )
        return zip([*(node.initial[k] for k in varying), *found], slopes, strict=True)

    def _with_checkpoints(
        self,
        node: Node,
        live: Live,
        slopes: Values,
        undo: Callable[[Inst, Mapping[Inst, Inst], Values], Values],
    ) -> list[Inst]:
        """`live` has the results and arrays whose earlier states `undo` reads."""
        run, (loop,) = self.run, pruned([node], live)
        assert isinstance(loop, Node)
        written = (x for x in form.written_in(loop.body) if self._is_ours(x) and x in live.arrays)
        arrays, initial = [run.arrays.get(x, x) for x in written], run.all(loop.initial)

        def advance(trip: Inst, state: Values) -> Values:
            run.bind(loop.params, [self._index(node, trip), *state])
            self._wait()
            return run.block(loop.body)[1:]

        def reverse(trip: Inst, state: Values, slopes: Values) -> Values:
            own = dict(zip(loop.carried, state, strict=True))
            return undo(self._index(node, trip), own, slopes)

        most = self._limits.trips(node)
        stacks = checkpoints.Checkpoints(self.b, loop.carried, arrays, most, self._lanes)
        return stacks.backwards(self._trips(node), initial, slopes, advance, reverse)

    def _trips(self, node: Node) -> Inst:
        if not (node.is_counted and step_of(node)):
            return self.run.values[node]
        b, (start, stop, step) = self.b, self.run.all(node.args[:3])
        length = b.op("sub", stop, start)
        return b.op("max", length if step is ONE else b.op("cdiv", length, step), 0)

    def _index(self, node: Node, trip: Inst) -> Inst:
        b, (start, _, step) = self.b, self.run.all(node.args[:3])
        return b.op("add", start, b.op("mul", *(b.cast(x, start.type) for x in (trip, step))))

    def _parallel(self, node: Node) -> None:
        b, run, plan = self.b, self.run, LanePlan(node)
        self._plan, self._is_uniform = plan, bool(node.attr)
        run.frozen |= {x for x in form.written_in(node.body) if x.space is Space.STORAGE}
        run.bind(node.params, params := form.fresh(node.params))
        with b.region() as body:
            if plan.unsteady_loads:
                run.record(node.body, plan.unsteady_loads, node, self._limits)
                for array in form.written_in(node.body):
                    if array.space is Space.SHARED:
                        b.clear(array)
            slopes = self.sweep(node.body, ())
            self._scatter(slopes, [x for x in slopes if isinstance(x, _Element)])
            for scalar in (x for x in self._cells if x in slopes):
                b.update("scatter", *self._cells[scalar], slopes[scalar])
        b.span, self._plan = node.span, None
        body = pruned(
            [*body, form.yielding(())], Live.of((), self._adjoints_in(body, Space.STORAGE))
        )
        undone = replace(node, args=tuple(run.all(node.args)), regions=(body,), params=params)
        varying = (x for x in form.touched_in(node.body) if self._varies(x))
        restless = {self._adjoint(x) for x in varying if not plan.is_calm(x)}
        scatter.resolve(b, undone, restless, self._limits.extents(node), has_guards(node.body))
        self._zero_stored(node, plan)

    def _zero_stored(self, node: Node, plan: LanePlan) -> None:
        """What an element held before a store has no slope. Only earlier code can tell."""
        stores = (x for x in walk(node.body) if x.op == "store" and plan.is_calm(x.attr.buffer))
        if adjoints := {
            x: self._adjoint(x.attr.buffer) for x in stores if self._varies(x.attr.buffer)
        }:
            _Zeroing(self.run, adjoints).statement(node)


class _Zeroing(Rerun):
    """Runs a parallel loop again, with stores of zero to other arrays in place of its own."""

    def __init__(self, outer: Rerun, adjoints: Mapping[Inst, Buffer]) -> None:
        super().__init__(outer.b, outer)
        self._adjoints = adjoints

    def statement(self, inst: Inst) -> None:
        if adjoint := self._adjoints.get(inst):
            self.b.store(adjoint, self.all(form.indices_of(inst)), constant(adjoint.element, 0))
        else:
            super().statement(inst)


def _counting(loop: Node) -> Node:
    """The same loop with one more result, its number of trips, for which `loop` itself stands."""
    count = parameter(I32, "trips")
    more = Inst("add", (count, ONE), I32, span=loop.span)
    body = [*loop.body[:-1], more, form.yielding([*loop.body[-1].args, more])]
    params, results = (*loop.params, count), (*loop.results, loop)
    return replace(loop, args=(*loop.args, ZERO), regions=(body,), params=params, results=results)
