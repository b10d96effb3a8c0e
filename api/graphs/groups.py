"""Launches that become one, and the rules for what may."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

from lanewise.calls.staging import Allocation, StagedLaunch
from lanewise.frontend.limits import LOCAL_BYTES
from lanewise.graphs.footprints import Footprint, footprint
from lanewise.ir.reports import leaf_value
from lanewise.ir.target import Options, Target
from lanewise.ir.types import BOOL, Scalar, element_of

_MOST_MEMBERS = 64
_TOWARDS_HARDWARE = ("emulate", "auto", "native")


@dataclass(eq=False)
class Member:
    """A launch, with what its sizes add to its footprint."""

    launch: StagedLaunch

    @cached_property
    def facts(self) -> Footprint:
        return footprint(self.launch.program)

    @cached_property
    def extents(self) -> tuple[int, ...]:
        """Empty unless it is one `grid` loop that may share a dispatch."""
        loop, launch = self.facts.loop, self.launch
        if not loop or launch.deferred or self.facts.prints:
            return ()
        sizes = tuple(leaf_value(extent, launch.values) for extent in loop.extents)
        return sizes if min(sizes) > 0 else ()

    @cached_property
    def own(self) -> dict[str, Scalar]:
        """The slots in which each index has one element, and touches no other; with their types."""
        launch = self.launch
        return {
            buffer.slot: element_of(buffer.element)
            for buffer in launch.program.kernel.buffers
            if buffer.slot in self.facts.at_own_index
            and tuple(leaf_value(size, launch.values) for size in buffer.shape) == self.extents
        }

    @cached_property
    def others(self) -> list[str]:
        used = self.facts.touched | self.launch.zeroed
        return [slot for slot in self.launch.blocks if slot in used and slot not in self.own]

    @property
    def may_report(self) -> bool:
        facts = self.facts
        checks = not facts.checked.issubset(self.own)
        return facts.asserts or facts.prints or facts.has_loops or checks


@dataclass(eq=False)
class Group:
    """Members over one extent, in the order of their calls; or one launch of any other kind."""

    members: list[Member]
    feeds: dict[str, "Group"] = field(default_factory=dict)
    """What computes each of these slots' elements as the one member loads them."""

    def everyone(self) -> Iterator[Member]:
        for producer in self.feeds.values():
            yield from producer.members
        yield from self.members

    @cached_property
    def extents(self) -> tuple[int, ...]:
        return () if self.feeds else max((member.extents for member in self.members), key=len)

    @cached_property
    def writes(self) -> dict[Allocation, None]:
        return dict.fromkeys(block for member in self.members for block in member.launch.writes)

    @cached_property
    def reads(self) -> dict[Allocation, None]:
        """What it needs from before it."""
        found = [block for producer in self.feeds.values() for block in producer.reads]
        known = {self.members[0].launch.blocks[slot] for slot in self.feeds}
        for member in self.members:
            found += [block for block in member.launch.reads if block not in known]
            known.update(member.launch.writes)
        return dict.fromkeys(found)

    @cached_property
    def own(self) -> dict[Allocation, set[Scalar]]:
        found: dict[Allocation, set[Scalar]] = {}
        for member in self.members:
            for slot, element in member.own.items():
                found.setdefault(member.launch.blocks[slot], set()).add(element)
        return found

    @cached_property
    def others(self) -> list[Allocation]:
        """One for each binding that they take."""
        return [m.launch.blocks[s] for m in self.members for s in m.others if s not in self.feeds]

    @cached_property
    def options(self) -> Options | None:
        """What suits every member, if anything does."""
        chosen = [member.launch.program.options for member in self.everyone()]
        # Hardware and emulation give the same bits, and a check harms no sound program.
        int64 = max((options.int64 for options in chosen), key=_TOWARDS_HARDWARE.index)
        bounds = "checked" if any(options.checks_bounds for options in chosen) else "unchecked"
        merged = {replace(options, int64=int64, bounds=bounds) for options in chosen}
        if not any(options.native_float64 for options in chosen):  # which may be inexact
            float64 = max((options.float64 for options in chosen), key=_TOWARDS_HARDWARE.index)
            merged = {replace(options, float64=float64) for options in merged}
        return merged.pop() if len(merged) == 1 else None

    def is_sound(self) -> bool:
        """Whether, of all that one member writes, the others touch only their own elements."""
        shapes = {member.extents for member in self.members}
        in_step = () not in shapes and len(set(map(prod, shapes))) == 1
        return (
            in_step
            and sum(len(shape) > 1 for shape in shapes) <= 1
            and all(self.others.count(b) + (b in self.own) == 1 for b in self.writes)
            and all(map(can_pass_between, self.own.values()))
        )

    def fits(self, target: Target, stored: Collection[Allocation]) -> bool:
        """`stored` are the blocks that anything else will read."""
        members = list(self.everyone())
        facts = [member.facts for member in members]
        bindings = any(m.may_report for m in members) + any(f.has_tables for f in facts)
        for part in (self, *self.feeds.values()):
            kept = [b for b in part.own if b in part.reads or (part is self and b in stored)]
            bindings += len(part.others) + len(kept)
        # llvmpipe's trips are shared by all that a lane does.
        loops = sum(f.has_loops for f in facts) if target.cuts_loops else 0
        return (
            bindings <= target.max_storage_buffers
            and self.options is not None
            and loops <= 1
            and len(members) <= _MOST_MEMBERS
            and sum(f.local_bytes for f in facts) <= LOCAL_BYTES
        )


def can_pass_between(types: Iterable[Scalar]) -> bool:
    """Whether a bitcast gives what a store and a load would."""
    return len({(type_.bits, type_ is BOOL) for type_ in types}) == 1
