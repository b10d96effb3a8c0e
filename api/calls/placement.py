"""Decides which of a replay's allocations share a buffer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from lanewise.calls.staging import Allocation, StagedLaunch


@dataclass(slots=True)
class Placement:
    """Where each block lives. Blocks whose lifetimes do not overlap share a place."""

    given: list[Allocation]
    """The first places: inputs, and then constants."""
    sizes: list[int] = field(default_factory=list)
    """The rest, which each replay allocates."""
    places: dict[Allocation, int] = field(default_factory=dict)


def plan_memory(launches: Sequence[StagedLaunch], results: Iterable[Allocation]) -> Placement:
    uses = [*(launch.bound for launch in launches), list(results)]
    last = {block: position for position, blocks in enumerate(uses) for block in blocks}
    inputs = [block for block in last if block.register is not None]
    placement = Placement(inputs + [block for block in last if block.data is not None])
    placement.places = {block: place for place, block in enumerate(placement.given)}
    first, sizes, free = len(placement.given), placement.sizes, list[int]()
    for position, blocks in enumerate(uses):
        for block in (block for block in blocks if block not in placement.places):
            # A result outlives the replay, so it may not hold on to more than it needs.
            most = block.size * (1 if last[block] == len(launches) else 2)
            fitting = [place for place in free if block.size <= sizes[place] <= most]
            if fitting:
                free.remove(place := min(fitting, key=sizes.__getitem__))
            else:
                place = len(sizes)
                sizes.append(block.size)
            placement.places[block] = first + place
        ended = {placement.places[block] - first for block in blocks if last[block] == position}
        free += sorted(place for place in ended if place >= 0)
    return placement
