"""Removes from the form whatever no result needs, from single stores to whole parallel loops."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from math import prod

from lanewise.ir.derivatives import form
from lanewise.ir.derivatives.form import Node
from lanewise.ir.derivatives.indices import are_equal
from lanewise.ir.nodes import Block, Buffer, Inst, Space, walk
from lanewise.ir.types import VOID


@dataclass(slots=True)
class Live:
    """What later code reads."""

    values: set[Inst] = field(default_factory=set)
    parts: set[tuple[Buffer, int | None]] = field(default_factory=set)
    """Arrays, each with its last index if that is a constant, as for a vector's component."""
    reports: bool = True
    """Whether faults and checks are wanted."""

    @staticmethod
    def of(
        values: Iterable[Inst] = (), arrays: Iterable[Buffer] = (), reports: bool = True
    ) -> "Live":
        return Live(set(values), {(array, None) for array in arrays}, reports)

    @property
    def arrays(self) -> set[Buffer]:
        return {array for array, _ in self.parts}

    def copy(self) -> "Live":
        return Live(set(self.values), set(self.parts), self.reports)

    def reads(self, array: Buffer, part: int | None) -> bool:
        if part is None:
            return any(array is other for other, _ in self.parts)
        return (array, part) in self.parts or (array, None) in self.parts

    def forget(self, array: Buffer) -> None:
        self.parts = {part for part in self.parts if part[0] is not array}


def pruned(block: Block, live: Live) -> Block:
    """`live` starts as what is read after `block`, and ends as what must exist before it."""
    kept = [_statement(inst, live) for inst in reversed(block)]
    return [inst for inst in reversed(kept) if inst is not None]


def _part(inst: Inst) -> tuple[Buffer, int | None]:
    last = form.indices_of(inst)[-1:]
    return inst.attr.buffer, last[0].attr if last and last[0].is_constant else None


def _statement(inst: Inst, live: Live) -> Inst | None:
    if isinstance(inst, Node):
        prune = {"branch": _branch, "repeat": _repeat, "parallel": _parallel}[inst.op]
        node = prune(inst, live)
        if node is None and form.synchronises([inst]):
            return _barrier(inst)
        live.values.update(node.args if node else ())
        return node
    is_used = inst in live.values
    live.values.discard(inst)
    if inst.op == "copy":
        if not live.reads(inst.attr.target, None):
            return None
        if not inst.attr.saves:
            live.forget(inst.attr.target)
        live.parts.add((inst.attr.source, None))
    elif inst.op in form.WRITES and not is_used:
        if not live.reads(*_part(inst)):
            return None
        if inst.op == "clear":
            live.forget(inst.attr.buffer)
        inst = inst if inst.type == VOID else replace(inst, type=VOID)
    elif inst.op in form.SYNCHRONISING and not is_used:
        return _barrier(inst)
    elif inst.op in form.REPORTS:
        if not live.reports:
            return None
    elif not is_used and inst.op not in ("yield", "bind"):
        return None
    elif inst.op in form.LOADS or inst.op in form.ATOMICS:
        live.parts.add(_part(inst))
    live.values.update(inst.args)
    return inst


def _barrier(place: Inst) -> Inst:
    return Inst("barrier", (), VOID, True, span=place.span)


def _is_idle(block: Block) -> bool:
    return all(inst.op in ("yield", "barrier") for inst in block)


def _branch(node: Node, live: Live) -> Node | None:
    wanted = [k for k, result in enumerate(node.results) if result in live.values]
    live.values.difference_update(node.results)
    other, arms = live.copy(), []
    for arm, own in zip(node.regions, (live, other), strict=True):
        arms.append(pruned([*arm[:-1], form.yielding(arm[-1].args[k] for k in wanted)], own))
    live.values |= other.values
    live.parts |= other.parts
    if not wanted and all(map(_is_idle, arms)):
        return None
    return replace(node, regions=tuple(arms), results=tuple(node.results[k] for k in wanted))


def _repeat(node: Node, live: Live) -> Node | None:
    wanted = {k for k, result in enumerate(node.results) if result in live.values}
    parts = set(live.parts)
    while True:
        kept, inner = sorted(wanted), Live(set(), set(parts), live.reports)
        last = form.yielding([node.body[-1].args[0], *(node.updated[k] for k in kept)])
        if not kept and _is_idle(pruned(node.body[:-1], inner.copy())):
            return None
        body = pruned([*node.body[:-1], last], inner)
        more = {k for k, carried in enumerate(node.carried) if carried in inner.values}
        if more <= wanted and inner.parts <= parts:
            break
        wanted, parts = wanted | more, parts | inner.parts
    live.values = (live.values | inner.values) - {*node.params, *node.results}
    live.parts = parts
    return replace(
        node,
        args=(*node.args[:3], *(node.initial[k] for k in kept)),
        regions=(body,),
        params=(node.params[0], *(node.carried[k] for k in kept)),
        results=tuple(node.results[k] for k in kept),
    )


def _parallel(node: Node, live: Live) -> Node | None:
    inner = Live(set(), set(live.parts), live.reports)
    body = pruned(node.body, inner)
    is_stored = (array.space is Space.STORAGE for array in form.written_in(body))
    if not any(is_stored) and not any(inst.op in form.REPORTS for inst in walk(body)):
        return None
    for array in _filled_by(node):
        if not any(x.op in form.LOADS and x.attr.buffer is array for x in walk(body)):
            live.forget(array)
            inner.forget(array)
    live.values |= inner.values - set(node.params)
    live.parts |= {part for part in inner.parts if part[0].space is Space.STORAGE}
    return replace(node, regions=(body,))


def _filled_by(parallel: Node) -> Iterator[Buffer]:
    """Arrays of which it surely stores every element, each in the lane of that index."""
    rank, found = len(parallel.args), dict[Buffer, set[tuple[int, ...]]]()
    for array, indices in _surely_stored(parallel.body) if not parallel.attr else ():
        if indices[:rank] == parallel.params and all(map(are_equal, array.shape, parallel.args)):
            pairs = list(zip(indices[rank:], array.shape[rank:], strict=True))
            if all(x.is_constant and n.is_constant and 0 <= x.attr < n.attr for x, n in pairs):
                found.setdefault(array, set()).add(tuple(x.attr for x, _ in pairs))
    for array, parts in found.items():
        if array.space is Space.STORAGE and len(parts) == prod(n.attr for n in array.shape[rank:]):
            yield array


def _surely_stored(block: Block) -> set[tuple[Buffer, tuple[Inst, ...]]]:
    found = {(x.attr.buffer, form.indices_of(x)) for x in block if x.op == "store"}
    for branch in (x for x in block if x.op == "branch"):
        found |= set.intersection(*map(_surely_stored, branch.regions))
    return found


def tidied(block: Block, arrays: Iterable[Buffer] = ()) -> Block:
    """What `block` yields or leaves in `arrays`, with nothing that they do not need."""
    results = list(arrays)
    for _ in range(2):
        block = _without_idle_copies(pruned(block, Live.of(arrays=results)))
    return pruned(block, Live.of(arrays=results))


def _without_idle_copies(block: Block) -> Block:
    """Reads the original in place of a copy, if neither changes while the copy is in use."""
    originals: dict[Buffer, Buffer] = {}
    kept = _idle_copies(block, list(form.touched_in(block)), originals)
    return form.cloned(kept, originals)


def _idle_copies(block: Block, touched: list[Buffer], originals: dict[Buffer, Buffer]) -> Block:
    """Leaves them out, and notes them in `originals`. A copy of one waits for another round."""
    kept = []
    for position, inst in enumerate(block):
        if isinstance(inst, Node):
            regions = tuple(_idle_copies(region, touched, originals) for region in inst.regions)
            inst = replace(inst, regions=regions)
        elif inst.op == "copy" and not inst.args and inst.attr.source not in originals:
            source, target, rest = inst.attr.source, inst.attr.target, block[position + 1 :]
            while rest and target not in form.touched_in(rest[-1:]):
                rest.pop()
            is_scratch = not target.slot and target.element is source.element
            is_local = list(form.touched_in(rest)).count(target) + 1 == touched.count(target)
            if is_scratch and is_local and not {source, target} & form.written_in(rest).keys():
                originals[target] = source
                continue
        kept.append(inst)
    return kept
