"""Turns each fused group into one launch."""

from collections.abc import Collection, Hashable, Sequence
from threading import Lock
from typing import TYPE_CHECKING, Any

from lanewise.base.lru import LRU
from lanewise.calls.staging import Allocation, StagedLaunch
from lanewise.graphs.groups import Group, Member
from lanewise.programs.driver import Program

if TYPE_CHECKING:
    from lanewise.graphs.assembly import Assembled

_programs: LRU[Hashable, tuple[Program, "Assembled"]] = LRU(512)
_lock = Lock()


def launch_of(group: Group, stored: Collection[Allocation], name: str) -> StagedLaunch:
    """The one launch that does the work of `group`, and writes at least `stored`."""
    members = list(group.everyone())
    if len(members) == 1 and all(b in stored for b in group.own if b in group.writes):
        return members[0].launch

    def build() -> tuple[Program, "Assembled"]:
        from lanewise.graphs.assembly import assemble  # imported late, as it loads the passes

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
    values, label = _MemberValues(members, assembled), ", ".join(m.launch.label for m in members)
    owners = {key: members[assembled.keys[key][0]].launch.label for key in varying}
    return StagedLaunch(
        program, values, blocks, assembled.zeroed, label=label, varying=varying, owners=owners
    )


def _structure(group: Group, stored: Collection[Allocation]) -> Hashable:
    """A key for all that the group's kernel depends on. It excludes sizes and varying scalars."""
    members = list(group.everyone())
    blocks = dict.fromkeys(block for member in members for block in member.launch.blocks.values())
    numbers = {block: number for number, block in enumerate(blocks)}
    return (
        tuple((block.name, block in stored) for block in blocks),
        tuple(group.aliases.values()),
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


class _MemberValues(dict[str, Any]):
    """A fused launch's arguments, fetched on demand since an unused formula may be out of range."""

    def __init__(self, members: Sequence[Member], assembled: "Assembled") -> None:
        super().__init__()
        self._members, self._keys = members, assembled.keys

    def __missing__(self, key: str) -> Any:
        position, origin = self._keys[key]
        member = self._members[position]
        return member.extents[origin] if isinstance(origin, int) else member.launch.values[origin]
