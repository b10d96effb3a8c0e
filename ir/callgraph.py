"""Which functions reach which."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from lanewise.base.source import Span
from lanewise.ir.nodes import Access, Buffer, Function, Inst, Space, walk

if TYPE_CHECKING:
    import networkx


def calls_in(function: Function) -> Iterator[Inst]:
    return (inst for inst in walk(function.body) if inst.op == "call")


def call_graph(roots: Iterable[Function]) -> "networkx.DiGraph[Function]":
    """The functions that `roots` reach, in order of discovery. An edge holds its first `call`."""
    import networkx  # slow to import

    graph: networkx.DiGraph[Function] = networkx.DiGraph()
    found = list(roots)
    graph.add_nodes_from(found)
    for caller in found:
        for call in calls_in(caller):
            if call.attr not in graph:
                found.append(call.attr)
            if not graph.has_edge(caller, call.attr):
                graph.add_edge(caller, call.attr, call=call)
    return graph


def callees_first(*roots: Function) -> list[Function]:
    """Everything that `roots` reach, each before its callers, in an order that never varies."""
    if (callees := _only_leaves(roots)) is not None:
        return list(dict.fromkeys([*sorted(callees, key=_precedence), *roots]))
    import networkx

    graph = call_graph(roots)
    position = {function: index for index, function in enumerate(graph)}
    return list(
        networkx.lexicographical_topological_sort(
            graph.reverse(copy=False), key=lambda f: (_precedence(f), position[f])
        )
    )


def recursion(*roots: Function) -> list[Inst]:
    """The calls that make up one cycle, or nothing."""
    if _only_leaves(roots) is not None:
        return []
    import networkx

    graph = call_graph(roots)
    if networkx.is_directed_acyclic_graph(graph):
        return []
    return [graph.edges[edge[:2]]["call"] for edge in networkx.find_cycle(graph)]


def instructions(*roots: Function) -> Iterator[Inst]:
    """Every instruction of `roots` and of the functions that they reach."""
    for function in callees_first(*roots):
        yield from walk(function.body)


def accesses(*roots: Function) -> dict[Buffer, list[Inst]]:
    found: dict[Buffer, list[Inst]] = {}
    for inst in instructions(*roots):
        if isinstance(inst.attr, Access):
            found.setdefault(inst.attr.buffer, []).append(inst)
    return found


def written_slots(touched: dict[Buffer, list[Inst]]) -> frozenset[str]:
    """The slots in storage on which some of these `accesses` does more than load."""
    return frozenset(
        buffer.slot
        for buffer, uses in touched.items()
        if buffer.space is Space.STORAGE and any(x.op not in ("load", "load_chunk") for x in uses)
    )


def sharing_a_slot(buffers: Iterable[Buffer]) -> set[Buffer]:
    """The arrays in storage that lie over the same bytes as another."""
    stored = [buffer for buffer in buffers if buffer.space is Space.STORAGE and not buffer.field]
    counts = Counter(buffer.slot for buffer in stored)
    return {buffer for buffer in stored if counts[buffer.slot] > 1 and buffer.holds_parts}


def _precedence(function: Function) -> tuple[bool, str]:
    return not function.from_prelude, function.name


def _only_leaves(roots: Iterable[Function]) -> list[Function] | None:
    """What `roots` call, if those call nothing. So shallow a graph is not worth the import."""
    callees = list(dict.fromkeys(call.attr for root in roots for call in calls_in(root)))
    return None if any(next(calls_in(callee), None) for callee in callees) else callees


def span_of_load(uses: Sequence[Inst]) -> Span:
    """The source to which one load belongs, if it serves all these uses of an element."""
    return next((use for use in uses if use.op == "load"), uses[0]).span


def span_of_store(uses: Sequence[Inst]) -> Span:
    return next((use for use in reversed(uses) if use.op == "store"), uses[-1]).span


def users_span(inst: Inst, function: Function, callers: Sequence[Function]) -> Span:
    """That of `inst`; or if its `function` is a helper, that of a call which leads there."""
    if inst.span.is_compilers:
        for caller in callers:
            for call in (call for call in calls_in(caller) if call.attr is function):
                return users_span(call, caller, callers)
    return inst.span
