"""Turns fused groups into steps that a device can run, and gives each block its memory."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from threading import Lock
from typing import TYPE_CHECKING, Any

from lanewise.base.lru import LRU
from lanewise.calls.staging import Block, Launch
from lanewise.graphs.groups import Group, Member
from lanewise.programs.driver import Program

if TYPE_CHECKING:
    from lanewise.graphs.assembly import Assembled

_programs: LRU[Hashable, tuple[Program, "Assembled"]] = LRU(512)
_lock = Lock()


def launch_of(group: Group, stored: Collection[Block], name: str) -> Launch:
    """The one launch that does the work of `group`, and writes at least `stored`."""
    members = list(group.everyone())
    if len(members) == 1 and all(b in stored for b in group.own if b in group.writes):
        return members[0].launch

    def build() -> tuple[Program, "Assembled"]:
        from lanewise.graphs.assembly import assemble  # with it come the passes

        assembled = assemble(group, stored, name)
        assert group.options is not None
        return Program(assembled.kernel, group.options), assembled

    with _lock:
        program, assembled = _programs.get((name, _structure(group, stored)), build)
    blocks = {new: members[k].launch.blocks[old] for new, (k, old) in assembled.slots.items()}
    varying = {
        new: members[k].launch.varying[old]
        for new, (k, old) in assembled.keys.items()
        if isinstance(old, str) and old in members[k].launch.varying
    }
    values, label = _Values(members, assembled), ", ".join(m.launch.label for m in members)
    owners = {key: members[assembled.keys[key][0]].launch.label for key in varying}
    return Launch(
        program, values, blocks, assembled.zeroed, label=label, varying=varying, owners=owners
    )


def _structure(group: Group, stored: Collection[Block]) -> Hashable:
    """All that the group's kernel depends on. Sizes and varying scalars are not part of it."""
    members = list(group.everyone())
    blocks = dict.fromkeys(block for member in members for block in member.launch.blocks.values())
    numbers = {block: number for number, block in enumerate(blocks)}
    return (
        tuple((block.name, block in stored) for block in blocks),
        tuple((slot, len(producer.members)) for slot, producer in group.feeds.items()),
        *(
            (
                launch.program,
                tuple(numbers[block] for block in launch.blocks.values()),
                frozenset(launch.zeroed),
                frozenset(member.own),
                frozenset((key, repr(launch.values[key])) for key in launch.literals),
            )
            for member in members
            for launch in [member.launch]
        ),
    )


class _Values(dict[str, Any]):
    """A formula is worked out only when asked for, since an unused one may be out of range."""

    def __init__(self, members: Sequence[Member], assembled: "Assembled") -> None:
        super().__init__()
        self._members, self._keys = members, assembled.keys

    def __missing__(self, key: str) -> Any:
        position, origin = self._keys[key]
        member = self._members[position]
        return member.extents[origin] if isinstance(origin, int) else member.launch.values[origin]


@dataclass(slots=True)
class Layout:
    """Where each block lives. Blocks whose lifetimes do not overlap share a place."""

    given: list[Block]
    """The first places: inputs and constants."""
    sizes: list[int] = field(default_factory=list)
    """The rest, which each replay allocates."""
    places: dict[Block, int] = field(default_factory=dict)


def blocks_of(launch: Launch) -> list[Block]:
    """In the order that its launch takes them."""
    return [*launch.blocks.values(), *([launch.deferred.memory] if launch.deferred else [])]


def lay_out(launches: Sequence[Launch], results: Iterable[Block]) -> Layout:
    uses = [*map(blocks_of, launches), list(results)]
    last = {block: position for position, blocks in enumerate(uses) for block in blocks}
    layout = Layout([b for b in last if b.register is not None or b.data is not None])
    layout.places = {block: place for place, block in enumerate(layout.given)}
    first, sizes, free = len(layout.given), layout.sizes, list[int]()
    for position, blocks in enumerate(uses):
        for block in (block for block in blocks if block not in layout.places):
            # A result outlives the replay, so it may not hold on to more than it needs.
            most = block.size * (1 if last[block] == len(launches) else 2)
            fitting = [place for place in free if block.size <= sizes[place] <= most]
            if fitting:
                free.remove(place := min(fitting, key=sizes.__getitem__))
            else:
                place = len(sizes)
                sizes.append(block.size)
            layout.places[block] = first + place
        ended = {layout.places[block] - first for block in blocks if last[block] == position}
        free += sorted(place for place in ended if place >= 0)
    return layout
