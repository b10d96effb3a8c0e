"""Decides how the views among a call's arrays reach its kernel.

A view is read and written in place. It goes through a copy only if it is an input that must be
converted or that an output overlaps, or if WebGPU's rules on bindings leave no other way.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import lcm
from typing import TYPE_CHECKING, Any

from lanewise.array.array_types import array_type
from lanewise.array.creation import empty
from lanewise.array.device_array import Array, may_overlap
from lanewise.array.layouts import Shape
from lanewise.calls.view_copies import can_be_bound, room_for
from lanewise.ir.headings import Kind
from lanewise.ir.nodes import Buffer
from lanewise.ir.types import Scalar, Struct, element_of
from lanewise.programs import strided
from lanewise.programs.driver import Program
from lanewise.programs.strided import Split, ViewForm
from lanewise.runtime.device import WINDOW_ALIGNMENT

if TYPE_CHECKING:
    from lanewise.calls.execution import Operand


class Offset(int):
    """A view's offset, in elements of `unit` bytes, that moves with that of a plan's argument."""

    anchor: int
    unit: int


def is_view(value: Any) -> bool:
    return type(value) is Array and value._type.layout is not None


class ViewBinding:
    """A call's program, values and operands, changed so that every array is a whole one."""

    def __init__(
        self, program: Program, operands: Sequence["Operand"], copy: Callable[[Array, Array], None]
    ) -> None:
        """`copy` converts its first array into its second."""
        self.values: dict[str, int] = {}
        self.cleared: list[Array] = []
        """The views that must be zeroed before the launch."""
        self.copied_back: list[tuple[Array, Array]] = []
        """The outputs that a copy stands in for, each after its copy."""
        self._program, self._copy = program, copy
        self._buffers = {buffer.slot: buffer for buffer in program.kernel.buffers}
        self._splits: dict[Shape, Split] = {}
        self._sharers: dict[str, list[Operand]] = {}
        """By the slot that binds a memory, the views of it."""

        # Outputs go first, since they have the first claim to their memory.
        placed: dict[Operand, Operand] = {}
        for operand in sorted(operands, key=lambda operand: operand.kind is Kind.IN):
            written = [other for other in placed.values() if other.kind is not Kind.IN]
            placed[operand] = self._place(operand, written) if is_view(operand.data) else operand
        self.operands = [operand for operand in placed.values() if not is_view(operand.data)]
        forms = [form for slot in self._sharers for form in self._bind(slot)]
        self.program = strided.for_views(program, tuple(forms)) if forms else program

    def _place(self, operand: "Operand", written: list["Operand"]) -> "Operand":
        """Lists a view to be bound, or else gives the operand with a copy in its place."""
        view = _view_of(operand)
        rivals = [other for other in written if view._shares_memory(other.data)]
        if self._can_be_bound(operand) and all(self._can_join(operand, x) for x in rivals):
            self._sharers.setdefault((rivals or [operand])[0].slot, []).append(operand)
            if not operand.is_read and self._buffers[operand.slot].starts_as_zeros:
                self.cleared.append(view)
            return operand
        copy = empty(view.shape, operand.element.dtype, view.device)
        if operand.is_read and view.size:
            self._copy(view, copy)
        if operand.kind is not Kind.IN and view.size:
            self.copied_back.append((copy, view))
        return replace(operand, data=copy)

    def _can_be_bound(self, operand: "Operand") -> bool:
        view, buffer = _view_of(operand), self._buffers[operand.slot]
        if not view.size or view.dtype != operand.element.dtype or not can_be_bound(view):
            return False
        unit, steps = _unit(buffer), view._region.strides
        if unit > view.dtype.itemsize:  # the last axis has the words of one element
            if steps[-1] != view.dtype.itemsize:
                return False
            steps = steps[:-1]
        return not any(step % unit for step in (view._offset, *steps))

    def _can_join(self, operand: "Operand", output: "Operand") -> bool:
        """Whether two arrays in one memory can share a binding, as they must if one is written."""
        if not is_view(output.data) or may_overlap(operand.data, output.data):
            return False
        return (
            _held(self._buffers[operand.slot]) == _held(self._buffers[output.slot])
            and _view_of(operand)._type.extent <= room_for(_view_of(operand))
            and (operand.kind is not Kind.IN or not self._program.needs_read_only_inputs)
        )

    def _bind(self, slot: str) -> list[ViewForm]:
        sharers, buffer = self._sharers[slot], self._buffers[slot]
        first, unit = sharers[0], _unit(buffer)
        view = _view_of(first)
        start, stop, memory = 0, view._type.extent, view._memory
        if stop > room_for(view):
            low, stop = view._region.span
            start = low - low % lcm(WINDOW_ALIGNMENT, unit)
            memory = view.device.window(memory, start, stop - start)
        shape = ((stop - start) // view.dtype.itemsize,)
        whole = Array(array_type(view.device, shape, view.dtype), memory, view._history)
        kind = Kind.IN if first.kind is Kind.IN else Kind.INOUT
        self.operands.append(replace(first, kind=kind, shape=shape, data=whole))
        self.values[strided.extent_key(slot)] = (stop - start) // unit
        return [self._describe(operand, slot, start, unit) for operand in sharers]

    def _describe(self, operand: "Operand", memory: str, start: int, unit: int) -> ViewForm:
        view, slot = _view_of(operand), operand.slot
        layout = view._type.layout
        assert layout is not None
        offset = (view._offset - start) // unit
        if layout.anchor is not None:
            offset = Offset(offset)
            offset.anchor, offset.unit = layout.anchor, unit
        self.values[strided.offset_key(slot)] = offset
        for position, stride in enumerate(layout.strides):
            self.values[strided.stride_key(slot, position)] = stride // unit
        axes = layout.parts or [(size,) for size in view.shape]
        return ViewForm(
            slot, memory, tuple(map(self._split, axes[: len(self._buffers[slot].declared_shape)]))
        )

    def _split(self, sizes: Shape) -> Split | None:
        if len(sizes) == 1:
            return None
        split = self._splits.setdefault(sizes, Split(len(self._splits), len(sizes)))
        self.values |= {strided.part_key(split, k): size for k, size in enumerate(sizes)}
        return split


def _view_of(operand: "Operand") -> Array:
    assert isinstance(operand.data, Array)
    return operand.data


def _held(buffer: Buffer) -> Scalar | Struct:
    return buffer.record or element_of(buffer.element)


def _unit(buffer: Buffer) -> int:
    return _held(buffer).bits // 8
