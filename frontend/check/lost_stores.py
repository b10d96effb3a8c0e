"""Finds the stores into part of a variable that nothing reads afterwards.

`p = ps[i]` is a copy, so `p.x = 0` alone changes nothing, although in Python it would.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from lanewise.frontend.syntax import tree as s

Live = frozenset[str]
"""The names that may be read before they are next assigned whole."""


def lost_stores(body: Sequence[s.Node]) -> set[s.Node]:
    """The targets of those stores."""
    liveness = _Liveness()
    liveness.block(body, Live(), _Jumps(Live(), Live()))
    return liveness.lost


@dataclass(frozen=True, slots=True)
class _Jumps:
    """What is live where `break` and `continue` lead."""

    after: Live
    head: Live


@dataclass(slots=True)
class _Liveness:
    """Walks statements backwards."""

    lost: set[s.Node] = field(default_factory=set)
    is_recording: bool = True
    exposed: dict[s.Node, Live] = field(default_factory=dict)
    """For each loop, what one trip may read before it assigns it."""

    def block(self, block: Sequence[s.Node], live: Live, jumps: _Jumps) -> Live:
        for node in reversed(block):
            live = self._statement(node, live, jumps)
        return live

    def _statement(self, node: s.Node, live: Live, jumps: _Jumps) -> Live:
        match node:
            case s.If():
                arms = (self.block(body, live, jumps) for body in s.blocks_of(node))
                return _reads(*(test for test, _ in node.branches)).union(*arms)
            case s.While() | s.For():
                return self._loop(node, live)
            case s.Jump() if node.keyword != "pass":
                return jumps.after if node.keyword == "break" else jumps.head
            case s.Return():
                return _reads(node)
            case s.Assignment() | s.Annotated() | s.Augmented() if node.value is not None:
                return self._assignment(node, node.value, live)
        return live | _reads(node)

    def _loop(self, node: s.While | s.For, after: Live) -> Live:
        if node not in self.exposed:
            was_recording, self.is_recording = self.is_recording, False
            self.exposed[node] = self.block(node.body, Live(), _Jumps(Live(), Live()))
            self.is_recording = was_recording
            if isinstance(node, s.For):
                self.exposed[node] -= {x.id for x in _flat([node.target]) if isinstance(x, s.Name)}
        own = _reads(node.condition if isinstance(node, s.While) else node.iterable)
        head = after | own | self.exposed[node]
        if self.is_recording:
            self.block(node.body, head, _Jumps(after, head))
        return head

    def _assignment(self, node: s.Node, value: s.Node, live: Live) -> Live:
        targets = list(_flat(getattr(node, "targets", None) or [getattr(node, "target")]))  # noqa: B009
        parts = {target: root_of(target) for target in targets if not isinstance(target, s.Name)}
        whole = {target.id for target in targets if isinstance(target, s.Name)}
        if self.is_recording:
            self.lost.update(target for target, root in parts.items() if root not in live)
        # A read that only feeds a store into the same variable does not make that store useful.
        only_itself = set(parts.values()) if len(targets) == 1 else set()
        indices = (index for target in parts for index in _indices(target))
        read = _reads(value, *indices) - only_itself
        return (live | whole if isinstance(node, s.Augmented) else live - whole) | read


def _flat(targets: Sequence[s.Node]) -> Iterator[s.Node]:
    for target in targets:
        yield from _flat(target.items) if isinstance(target, s.Display) else [target]


def root_of(target: s.Node) -> str:
    while isinstance(target, s.Subscript | s.Attribute):
        target = target.base
    return target.id if isinstance(target, s.Name) else ""


def _indices(target: s.Node) -> Iterator[s.Node]:
    while isinstance(target, s.Subscript | s.Attribute):
        yield from getattr(target, "indices", ())
        target = target.base


def _reads(*nodes: s.Node) -> Live:
    found = (inner for node in nodes for inner in s.nodes_in(node))
    return Live(inner.id for inner in found if isinstance(inner, s.Name))
