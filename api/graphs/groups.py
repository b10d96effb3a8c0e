"""Groups of launches that become one launch, and the rules for which launches may merge."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from math import prod

from lanewise.base.limits import LOCAL_BYTES
from lanewise.calls.staging import Allocation, StagedLaunch
from lanewise.graphs.footprints import Footprint, footprint
from lanewise.graphs.view_uses import ViewUse, view_uses
from lanewise.ir.reports import leaf_value
from lanewise.ir.target import Options, Target
from lanewise.ir.types import BOOL, Scalar, element_of

_MOST_MEMBERS = 64
_TOWARDS_HARDWARE = ("emulate", "auto", "native")


@dataclass(eq=False)
class Member:
    """One launch in a group, with the facts that follow from its footprint and its sizes."""

    launch: StagedLaunch

    @cached_property
    def facts(self) -> Footprint:
        return footprint(self.launch.program)

    @cached_property
    def extents(self) -> tuple[int, ...]:
        """The sizes of its loop. Empty unless it is one `grid` loop that may share a dispatch."""
        loop, launch = self.facts.loop, self.launch
        if not loop or launch.deferred or self.facts.prints:
            return ()
        sizes = tuple(leaf_value(extent, launch.values) for extent in loop.extents)
        return sizes if min(sizes) > 0 else ()

    @cached_property
    def own(self) -> dict[str, Scalar]:
        """The element type of each slot in which every index touches only its own element."""
        launch = self.launch
        return {
            buffer.slot: element_of(buffer.element)
            for buffer in launch.program.kernel.buffers
            if buffer.slot in self.facts.at_own_index
            and tuple(leaf_value(size, launch.values) for size in buffer.shape) == self.extents
        }

    @cached_property
    def others(self) -> list[str]:
        """The slots that it uses in some other way, apart from the memory of its views."""
        used = (self.facts.touched | self.launch.zeroed) - {x.form.memory for x in self.views}
        return [slot for slot in self.launch.blocks if slot in used and slot not in self.own]

    @cached_property
    def views(self) -> list[ViewUse]:
        return view_uses(self.launch, self.facts, self.extents)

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
    """For each slot that is computed rather than loaded, the group that computes its elements."""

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
        """The blocks whose earlier contents the group needs."""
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
        """The blocks that are not accessed only element by element, once for each binding."""
        return [m.launch.blocks[s] for m in self.members for s in m.others if s not in self.feeds]

    @cached_property
    def views(self) -> dict[Allocation, list[ViewUse]]:
        """The views of each block. Those with one type of element share a binding."""
        found: dict[Allocation, list[ViewUse]] = {}
        for use in (use for member in self.members for use in member.views):
            if use.form.memory not in self.feeds:
                found.setdefault(use.block, []).append(use)
        return found

    @cached_property
    def aliases(self) -> dict[tuple[int, str], tuple[int, str]]:
        """For a member's position and the key of a view's size or stride, the first of its like."""
        first: dict[Hashable, tuple[int, str]] = {}
        return {
            (position, key): first.setdefault(meaning, (position, key))
            for position, member in enumerate(self.everyone())
            for use in member.views
            for key, meaning in use.meanings()
        }

    @cached_property
    def options(self) -> Options | None:
        """The compiler options that suit every member, or None if there are none."""
        chosen = [member.launch.program.options for member in self.everyone()]
        # Native and emulated integers give the same bits, and a bounds check harms no correct
        # program.
        int64 = max((options.int64 for options in chosen), key=_TOWARDS_HARDWARE.index)
        bounds = "checked" if any(options.checks_bounds for options in chosen) else "unchecked"
        # Both languages give the same bits too, but wgpu cannot run every atomic as SPIR-V.
        in_wgsl = [m for m in self.everyone() if m.launch.program.options.emit == "wgsl"]
        stays_wgsl = len(in_wgsl) == len(chosen) or any(m.facts.has_atomics for m in in_wgsl)
        emit = "wgsl" if stays_wgsl else "spirv"
        merged = {replace(options, int64=int64, bounds=bounds, emit=emit) for options in chosen}
        return merged.pop() if len(merged) == 1 else None

    def is_sound(self) -> bool:
        """Whether the members can share a loop: no index touches what another index writes."""
        shapes = {member.extents for member in self.members}
        in_step = () not in shapes and len(set(map(prod, shapes))) == 1
        return (
            in_step
            and sum(len(shape) > 1 for shape in shapes) <= 1
            and all(map(self._can_be_written, self.writes))
            and all(map(can_pass_between, self.own.values()))
        )

    def _can_be_written(self, block: Allocation) -> bool:
        uses = self.views.get(block, [])
        if self.others.count(block) + (block in self.own) + bool(uses) != 1:
            return False
        users = [m for m in self.members if any(use.block is block for use in m.views)]
        return len(users) < 2 or (
            not any(member.facts.has_atomics for member in users)
            and all(a.can_share_a_loop(b) for a, b in combinations(uses, 2))
        )

    def fits(self, target: Target, stored: Collection[Allocation]) -> bool:
        """Whether the merged kernel is within the limits. `stored` are the blocks needed later."""
        members = list(self.everyone())
        facts = [member.facts for member in members]
        bindings = any(m.may_report for m in members) + any(f.has_tables for f in facts)
        for part in (self, *self.feeds.values()):
            kept = [b for b in part.own if b in part.reads or (part is self and b in stored)]
            bindings += len(part.others) + len(kept)
            bindings += sum(len({use.element for use in uses}) for uses in part.views.values())
        # llvmpipe limits the trips of all a lane's loops together, so only one member may have
        # loops.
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
    return len({(type_.bits, type_ is BOOL, type_.is_wide) for type_ in types}) == 1
