"""What fusion knows about the views that a launch is given."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property

from lanewise.array.layouts import Region, Relation, joined
from lanewise.calls.staging import Allocation, StagedLaunch
from lanewise.graphs.footprints import Footprint
from lanewise.ir.reports import leaf_value
from lanewise.ir.types import Type
from lanewise.programs import strided
from lanewise.programs.strided import StridedProgram, ViewForm


@dataclass(eq=False)
class ViewUse:
    """One view in one launch."""

    launch: StagedLaunch
    form: ViewForm
    element: Type
    region: Region
    """In elements, and not in bytes."""
    is_written: bool
    is_in_step: bool
    """Each index of the loop touches only the element with its own place in C order."""

    @cached_property
    def block(self) -> Allocation:
        return self.launch.blocks[self.form.memory]

    def can_share_a_loop(self, other: "ViewUse") -> bool:
        """Whether no index touches, through one of two views of a block, what another writes."""
        if self.element != other.element:
            return False
        if self.launch is other.launch or not (self.is_written or other.is_written):
            return True
        relation = self.region.relation_to(other.region)
        in_step = relation is Relation.SAME and self.is_in_step and other.is_in_step
        return in_step or relation is Relation.APART

    def meanings(self) -> Iterator[tuple[str, Hashable]]:
        """The keys of its sizes and strides. Keys with equal meanings can be one argument."""
        for split in filter(None, self.form.axes):
            keys = [strided.part_key(split, k) for k in range(split.parts)]
            sizes = tuple(self.launch.values[key] for key in keys)
            yield from ((key, (sizes, k)) for k, key in enumerate(keys))
        for k in range(len(self.region.strides)):
            yield strided.stride_key(self.form.slot, k), (self.block, self.region.strides, k)


def view_uses(launch: StagedLaunch, facts: Footprint, extents: tuple[int, ...]) -> list[ViewUse]:
    program, values = launch.program, launch.values
    if not isinstance(program, StridedProgram):
        return []
    declared, uses = {buffer.slot: buffer for buffer in program.whole_kernel.buffers}, []
    for form in program.forms:
        buffer = declared[form.slot]
        shape = tuple(leaf_value(size, values) for size in buffer.declared_shape)
        sizes = joined(
            [
                tuple(values[strided.part_key(x, k)] for k in range(x.parts)) if x else (size,)
                for size, x in zip(shape, form.axes, strict=True)
            ]
        )
        strides = tuple(values[strided.stride_key(form.slot, k)] for k in range(len(sizes)))
        region = Region(values[strided.offset_key(form.slot)], sizes, strides, 1)
        is_in_step = form.slot in facts.views_at_own_index and shape == extents
        element = buffer.record or buffer.element
        uses.append(ViewUse(launch, form, element, region, buffer.writable, is_in_step))
    return uses
