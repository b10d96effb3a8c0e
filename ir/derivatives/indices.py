"""Proves that accesses cannot meet at one element, or that only one lane or one trip can."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import gcd, prod
from typing import Any

from lanewise.ir.analysis.linear import Linear, combine, unknown
from lanewise.ir.builder import Builder
from lanewise.ir.derivatives import form
from lanewise.ir.derivatives.form import Node, Values
from lanewise.ir.host import formula_of
from lanewise.ir.nodes import Block, Buffer, Inst, Space, constant, walk
from lanewise.ir.ops import OPS, is_arithmetic
from lanewise.ir.types import I32, I64, U32, U64

_DEEPEST = 12
_EXACT = (I32, U32, I64, U64)


def is_pure(inst: Inst) -> bool:
    return inst.op in OPS and (is_arithmetic(OPS[inst.op]) or inst.op in ("construct", "extract"))


def as_sum(value: Inst, depth: int = _DEEPEST) -> Linear:
    """An index in bounds has not wrapped, so integers of 32 bits and more count as exact."""
    if value.is_constant:
        return Linear({}, int(value.attr))
    if depth and is_pure(value) and all(x.type in _EXACT for x in (value, *value.args)):
        return combine(value.op, [as_sum(x, depth - 1) for x in value.args]) or unknown(value)
    return unknown(value)


def terms_of(total: Linear) -> dict[Inst, int]:
    found: Any = total.terms
    return dict(found)


def excess_of(test: Inst, holds: bool) -> Linear | None:
    """What is at most 0 if an ordering of `int`s comes out as `holds`."""
    if test.op not in ("lt", "le", "gt", "ge") or test.args[0].type is not I32:
        return None
    op = test.op if holds else OPS[test.op].opposite
    low, high = test.args[::-1] if op in ("gt", "ge") else test.args
    return as_sum(low) - as_sum(high) + int(op in ("lt", "gt"))


def built(b: Builder, total: Linear) -> Inst:
    """The reverse of `as_sum`, as an `int`."""
    result = constant(I32, total.constant)
    for term, factor in terms_of(total).items():
        result = b.op("add", result, b.op("mul", b.cast(term, I32), factor))
    return result


def are_equal(one: Inst, other: Inst) -> bool:
    formula = formula_of(one)
    return one is other or (formula is not None and formula == formula_of(other))


def is_fixed_in(loop: Node, value: Inst) -> bool:
    """Whether it is the same in every trip."""
    inner = set(walk([loop]))
    inner.update(*((*x.params, *x.results) for x in inner if isinstance(x, Node)))
    pending = [value]
    for x in pending:
        if x in inner and not is_pure(x):
            return False
        pending += (arg for arg in x.args if x in inner and arg not in pending)
    return True


def never_equal(one: Values, other: Values, is_same: Callable[[Inst], bool] | None = None) -> bool:
    """`is_same` says which values are the same at both accesses. By default all are."""
    return any(_differ(a, b, is_same or (lambda _: True)) for a, b in zip(one, other, strict=False))


def _differ(a: Inst, b: Inst, is_same: Callable[[Inst], bool], period: int = 0) -> bool:
    wraps = not period and a.op == b.op in ("mod", "and") and a.args[1] is b.args[1]
    if wraps and a.args[1].is_constant:
        period = a.args[1].attr + (a.op == "and")
        is_period = period > 0 and (a.op == "mod" or period.bit_count() == 1)
        return is_period and _differ(a.args[0], b.args[0], is_same, period)
    for x, y in ((a, b), (b, a)):
        if not period and x.op == "xor" and x.args[0] is y and x.args[1].is_constant:
            return is_same(y) and x.args[1].attr != 0
    left, right = as_sum(a), as_sum(b)
    free = (k for side in (left, right) for x, k in terms_of(side).items() if not is_same(x))
    gap = left - right
    step = gcd(period, *free, *gap.terms.values())
    return bool(gap.constant % step if step else gap.constant)


@dataclass(frozen=True, eq=False, slots=True)
class Site:
    """A statement in a lane's code."""

    inst: Inst
    path: tuple[tuple[Node, int], ...]
    """The nodes around it from the outside in, each with the region that it is in."""
    position: int
    phase: int
    """A barrier always lies between statements of different phases."""

    @property
    def array(self) -> Buffer:
        found: Buffer = self.inst.attr.buffer
        return found

    @property
    def indices(self) -> tuple[Inst, ...]:
        return form.indices_of(self.inst)

    @property
    def loops(self) -> list[Node]:
        return [node for node, _ in self.path if node.op == "repeat"]


def sites_in(block: Block) -> list[Site]:
    found: list[Site] = []
    phase = 0

    def visit(block: Block, path: tuple[tuple[Node, int], ...]) -> None:
        nonlocal phase
        for inst in block:
            phase += not path and inst.op in form.SYNCHRONISING
            found.append(Site(inst, path, len(found), phase))
            if isinstance(inst, Node):
                for arm, region in enumerate(inst.regions):
                    visit(region, (*path, (inst, arm)))

    visit(block, ())
    return found


def by_array(sites: Iterable[Site], ops: Iterable[str]) -> dict[Buffer, list[Site]]:
    found: dict[Buffer, list[Site]] = {}
    wanted = set(ops)
    for site in (site for site in sites if site.inst.op in wanted):
        found.setdefault(site.array, []).append(site)
    return found


class Lanes:
    """The accesses of one parallel loop."""

    def __init__(self, node: Node) -> None:
        self.node, self.sites = node, sites_in(node.body)
        self._varying = set(node.params)
        extents = [*node.args, constant(I32, prod(node.attr))]
        self._extents = dict(zip(node.params, extents, strict=False))
        """For a value that counts from 0, what it stays below."""
        self._loops: dict[Inst, Node] = {}
        for inst in walk(node.body):
            if isinstance(inst, Node):
                self._varying.update(inst.params, inst.results)
                if inst.op == "repeat" and not inst.attr:
                    self._loops[inst.params[0]] = inst
            elif not is_pure(inst) or not self._varying.isdisjoint(inst.args):
                self._varying.add(inst)

    def is_invariant(self, value: Inst) -> bool:
        """Whether it is the same in every lane and trip."""
        return value not in self._varying

    def are_apart(self, a: Site, b: Site) -> bool:
        return never_equal(a.indices, b.indices, self.is_invariant)

    def owns(self, sites: Sequence[Site]) -> bool:
        """Whether no two lanes can be at one element at once."""
        pairs = combinations_with_replacement(sites, 2)
        return all(self.are_apart(a, b) or self._is_one_lane(a, b) for a, b in pairs)

    def _is_one_lane(self, a: Site, b: Site) -> bool:
        known = self._same_where_they_meet(a, b)
        groups = self.node.params[: len(self.node.args)]
        if self.node.attr and a.phase != b.phase:
            return known.issuperset(groups)
        return known.issuperset(self.node.params)

    def stores_once(self, writes: Sequence[Site]) -> bool:
        """Whether each store is the first of these writes to its element, and the only store."""
        for a, b in combinations_with_replacement(writes, 2):
            if "store" not in (a.inst.op, b.inst.op) or self.are_apart(a, b):
                continue
            shared = [loop.params[0] for loop in a.loops if loop in b.loops]
            are_rivals = any(x is y and k != j for (x, k), (y, j) in zip(a.path, b.path))  # noqa: B905
            is_in_order = a is b or are_rivals or b.inst.op != "store"
            if not (
                is_in_order and self._same_where_they_meet(a, b) >= {*self.node.params, *shared}
            ):
                return False
        return True

    def depends_on_lane(self, site: Site) -> bool:
        """Whether its element, or whether it runs, can depend on every index of the lane."""
        pending = [*site.indices, *(x for node, _ in site.path for x in node.args[:3])]
        found = set(pending)
        makers = {x: s.inst for s in self.sites for x in getattr(s.inst, "results", ())}
        makers |= {x: s.inst for s in self.sites for x in getattr(s.inst, "params", ())}
        for value in pending:
            inner = walk([makers[value]]) if value in makers else [value]
            pending += (new := {arg for inst in inner for arg in inst.args} - found)
            found |= new
        is_unknown = any(value.op == "refused" for value in found)
        return is_unknown or (found | self._same_for(site.array)).issuperset(self.node.params)

    def _same_for(self, array: Buffer) -> set[Inst]:
        """The indices that are the same in all the lanes that can reach `array`."""
        is_shared, params = array.space is Space.SHARED, self.node.params
        single = {x for x in params if self._extents[x].is_constant and self._extents[x].attr < 2}
        return single.union(params[:-1] if is_shared else ())

    def _same_where_they_meet(self, a: Site, b: Site) -> set[Inst]:
        """Values that are equal whenever the two accesses, in any lanes and trips, meet."""
        known = self._same_for(a.array)
        equal = [x for x, y in zip(a.indices, b.indices, strict=True) if as_sum(x) == as_sum(y)]
        for node, arm in set(a.path) & set(b.path):
            equal += self._pinned(node.args[0], not arm) if node.op == "branch" else ()
        sums, count = list(map(as_sum, equal)), -1
        while count < len(known):
            count = len(known)
            for total in sums:
                terms = terms_of(total).items()
                unknowns = {x: k for x, k in terms if not self._is_known(x, known)}
                if value := self._lowest_digit(unknowns, known):
                    known.add(value)
                    sums += map(as_sum, self._implied_by(value, known, a))
        return known

    def _pinned(self, test: Inst, holds: bool) -> Iterator[Inst]:
        """The values that equal something invariant, if `test` comes out as `holds`."""
        if test.op == ("and" if holds else "or"):
            yield from (x for side in test.args for x in self._pinned(side, holds))
        elif test.op == ("eq" if holds else "ne") and test.args[0].scalar.is_integer:
            yield from test.args if any(map(self.is_invariant, test.args)) else ()

    def _is_known(self, value: Inst, known: set[Inst]) -> bool:
        if value in known or self.is_invariant(value):
            return True
        return value.op in ("mul", "floordiv", "mod") and all(
            x in known or self.is_invariant(x) for x in value.args
        )

    def _lowest_digit(self, terms: dict[Inst, int], known: set[Inst]) -> Inst | None:
        """A term that its sum decides, as `i * m + j` does `j` if that is below `m`."""
        if len(terms) == 1:
            return next(iter(terms))
        for value, factor in terms.items():
            if (extent := self._extent(value)) is None:
                continue
            others = {x: k for x, k in terms.items() if x is not value}
            if extent.is_constant and gcd(*others.values()) >= abs(factor * extent.attr):
                return value
            rows = (x.op == "mul" and any(are_equal(y, extent) for y in x.args) for x in others)
            if abs(factor) == 1 and self._is_known(extent, known) and all(rows):
                return value
        return None

    def _extent(self, value: Inst) -> Inst | None:
        if value in self._loops:
            start, stop, step = self._loops[value].args[:3]
            counts_up = step.is_constant and step.attr > 0
            is_natural = (start.is_constant and start.attr >= 0) or start in self._extents
            return stop if counts_up and is_natural else None
        if value.op == "mod":
            return value.args[1]
        if value.op == "floordiv" and value.args[1].is_constant and value.args[1].attr > 0:
            whole = self._extent(value.args[0])
            if whole and whole.is_constant:
                return constant(I32, -(-whole.attr // value.args[1].attr))
        return self._extents.get(value)

    def _implied_by(self, value: Inst, known: set[Inst], site: Site) -> Iterator[Inst]:
        if value in self._loops:  # as in `range(lane, n, 256)`
            start, _, step = self._loops[value].args[:3]
            extent = self._extent(start)
            if extent and extent.is_constant and step.is_constant and extent.attr <= step.attr:
                yield start
        elif value.op == "mul":
            running = [
                *self.node.args,
                *filter(None, (self._extent(x.params[0]) for x in site.loops)),
            ]
            for factor, other in (value.args, value.args[::-1]):
                if self._is_known(factor, known) and any(are_equal(factor, x) for x in running):
                    yield other  # since a loop that runs has no extent of zero
        elif value.op in ("floordiv", "mod") and self.is_invariant(value.args[1]):
            both = {x.op for x in known if x.args == value.args} >= {"floordiv", "mod"}
            moving = [x for x in terms_of(as_sum(value.args[0])).items() if x[0] in self._varying]
            extent = self._extent(moving[0][0]) if len(moving) == 1 == abs(moving[0][1]) else None
            if both or (value.op == "mod" and extent and are_equal(extent, value.args[1])):
                yield value.args[0]
