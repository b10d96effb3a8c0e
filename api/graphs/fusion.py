"""Decides which launches can be dropped, and which can share a dispatch."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from math import prod
from typing import TYPE_CHECKING, TypeAlias

from lanewise.calls.staging import Allocation, Stage, StagedLaunch
from lanewise.graphs.footprints import footprint
from lanewise.graphs.groups import Group, Member, can_pass_between
from lanewise.ir.reports import leaf_value
from lanewise.ir.target import Target
from lanewise.ir.types import element_of

if TYPE_CHECKING:
    import networkx

Dependences: TypeAlias = "networkx.DiGraph[Group]"

# A scan reads its input twice. With more readers than that, storing an array is cheaper than
# recomputing it.
_MOST_CONSUMERS = 2


def bypass_copies(stage: Stage, wanted: Collection[Allocation]) -> None:
    """Has launches read the original in place of a copy, if neither is written afterwards."""
    last_write = {block: launch.position for launch in stage.launches for block in launch.writes}
    for copy in stage.copies:
        original, twin = copy.blocks.values()
        is_settled = max(last_write.get(original, -1), last_write[twin]) == copy.position
        if is_settled and twin not in wanted:
            for launch in stage.launches[copy.position + 1 :]:
                if twin in launch.blocks.values():
                    launch.read_instead(twin, original)


def live(launches: Sequence[StagedLaunch], wanted: Iterable[Allocation]) -> list[StagedLaunch]:
    """Keeps the launches that contribute to a block in `wanted`, or that print or assert."""
    needed, kept = set(wanted), []
    for launch in reversed(launches):
        facts = footprint(launch.program)
        if facts.prints or facts.asserts or not needed.isdisjoint(launch.writes):
            kept.append(launch)
            needed.difference_update(launch.writes)
            needed.update(launch.reads)
    return kept[::-1]


def dependences(groups: Sequence[Group]) -> Dependences:
    """Builds a graph with an edge between each pair of groups that must keep their order."""
    import networkx

    graph: Dependences = networkx.DiGraph()
    writer: dict[Allocation, Group] = {}
    readers: dict[Allocation, list[Group]] = defaultdict(list)
    output = Allocation(0)
    for group in groups:
        graph.add_node(group)
        writes = [*group.writes, *([output] if group.members[0].facts.prints else [])]
        earlier = [writer[block] for block in (*group.reads, *writes) if block in writer]
        earlier += [reader for block in writes for reader in readers.pop(block, ())]
        graph.add_edges_from((before, group) for before in earlier)
        for block in group.reads:
            readers[block].append(group)
        writer |= dict.fromkeys(writes, group)
    return graph


def _position(group: Group) -> int:
    return group.members[-1].launch.position


class Fusion:
    """Sorts launches into groups, each of which becomes one launch."""

    def __init__(
        self, launches: Sequence[StagedLaunch], wanted: Collection[Allocation], target: Target
    ):
        self._wanted, self._target = wanted, target
        self._readers: dict[Allocation, set[Member]] = defaultdict(set)
        groups = [Group([Member(launch)]) for launch in launches]
        for group in groups:
            for block in group.reads:
                self._readers[block].update(group.members)
        groups = self._merge(groups, only_chains=True)
        self.groups = self._merge(self._feed(groups), only_chains=False)
        """The groups, in an order in which they can run."""

    def stored(self, group: Group) -> list[Allocation]:
        """The blocks that `group` must store, since they are results or other groups read them."""
        inside = set(group.members)
        return [b for b in group.writes if b in self._wanted or self._readers[b] - inside]

    def _merge(self, groups: list[Group], only_chains: bool) -> list[Group]:
        import networkx

        graph = dependences(groups)
        for group in groups:
            while group in graph and group.extents:
                partner = self._partner(graph, group, only_chains)
                if partner is None:
                    break
                other, merged = partner
                pair = other, group
                edges = [(x, merged) for part in pair for x in graph.pred[part] if x not in pair]
                edges += [(merged, x) for part in pair for x in graph.succ[part] if x not in pair]
                graph.remove_nodes_from(pair)
                graph.add_node(merged)
                graph.add_edges_from(edges)
                group = merged
        return list(networkx.lexicographical_topological_sort(graph, key=_position))

    def _partner(
        self, graph: Dependences, group: Group, only_chains: bool
    ) -> tuple[Group, Group] | None:
        """Finds a group that can merge with `group`. Gives it and the merged group, or None."""
        import networkx

        # Two groups cannot merge if a path between them goes through a third, which would have to
        # run both before and after the pair.
        before = {a for direct in graph.pred[group] for a in networkx.ancestors(graph, direct)}
        after = set() if only_chains else networkx.descendants(graph, group)
        for other in sorted(graph.pred[group] if only_chains else graph, key=_position)[::-1]:
            if other is not group and other.extents and other not in before and other not in after:
                members = sorted(other.members + group.members, key=lambda m: m.launch.position)
                merged = Group(members)
                if merged.is_sound() and merged.fits(self._target, self.stored(merged)):
                    return other, merged
        return None

    def _feed(self, groups: list[Group]) -> list[Group]:
        """Moves an element-wise producer into its only readers, if they load each element once."""
        groups = list(groups)
        for producer in [group for group in groups if group.extents]:
            stored = self.stored(producer) if producer in groups else []
            if len(stored) != 1 or stored[0] in self._wanted or not _is_pure(producer):
                continue
            start = groups.index(producer)
            fed = self._consumers(producer, stored[0], groups)
            last = max(fed, default=start)
            changed = (block for group in groups[start + 1 : last + 1] for block in group.writes)
            if fed and not any(block in producer.reads for block in changed):
                groups = [fed.get(k, group) for k, group in enumerate(groups) if k != start]
        return groups

    def _consumers(
        self, producer: Group, block: Allocation, groups: list[Group]
    ) -> dict[int, Group]:
        """Gives each reader of `block`, by position, with `producer` merged into it.

        The result is empty unless every reader can take the producer.
        """
        fed = {}
        for position, group in enumerate(groups):
            if group is producer or (block not in group.reads and block not in group.writes):
                continue
            slots = [s for s, other in group.members[0].launch.blocks.items() if other is block]
            joined = Group(group.members, group.feeds | dict.fromkeys(slots, producer))
            in_a_feed = any(block in other.reads for other in group.feeds.values())
            if (
                in_a_feed
                or len(group.members) > 1
                or block in group.writes
                or block in producer.reads
                or position < groups.index(producer)
                or not all(_loads_once(group.members[0], s, producer, block) for s in slots)
                or not joined.fits(self._target, group.writes)
            ):
                return {}
            fed[position] = joined
        return fed if len(fed) <= _MOST_CONSUMERS else {}


def _is_pure(producer: Group) -> bool:
    """Whether computing an element again changes nothing."""
    return all(block in producer.own for block in producer.writes)


def _loads_once(consumer: Member, slot: str, producer: Group, block: Allocation) -> bool:
    launch, facts = consumer.launch, consumer.facts
    buffer = next(b for b in launch.program.kernel.buffers if b.slot == slot)
    if launch.program.is_scheduled:
        return False  # its loops may run many times
    if launch.deferred or not can_pass_between([element_of(buffer.element), *producer.own[block]]):
        return False
    if not producer.views and not any(read in producer.own for read in producer.reads):
        return False  # a load must remain, to check the index
    if buffer.holds_views:
        return False  # a view may repeat its elements, or skip most
    if slot in facts.declared_once:
        # An array that is smaller than another operand is broadcast, so its elements are loaded
        # many times.
        is_largest = all(block.count >= launch.blocks[s].count for s in facts.declared_once)
        return is_largest and not any(member.facts.asserts for member in producer.members)
    # Any other kernel may skip elements, so computing one must not be able to fault.
    loop = launch.program.kernel.loops[0]
    lanes = prod(loop.workgroup) * prod(leaf_value(e, launch.values) for e in loop.extents)
    return (
        loop.cooperative
        and slot in facts.loaded_once
        and lanes <= 2 * block.count + prod(loop.workgroup)
        and not any(member.may_report for member in producer.members)
    )
