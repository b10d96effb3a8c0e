"""A device that runs nothing, and notes each launch with the memory that it touches.

It is the one recorder of launches. A call of a kernel, of `lanewise.ops` or of a fused function is
made on it with stand-ins for the arrays, and what it noted becomes a `Replay`.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from lanewise.array import records
from lanewise.array.array_types import array_type
from lanewise.array.device_array import Array, time_of
from lanewise.array.recorder import data_needed
from lanewise.ir.records import unit_of
from lanewise.ir.reports import Values
from lanewise.ir.types import I64, U32, Lanes, Scalar, element_of
from lanewise.programs import elementwise
from lanewise.programs.driver import Program
from lanewise.runtime import device as runtime
from lanewise.runtime.device import Deferred, Device
from lanewise.runtime.waiting import Pauses


@dataclass(eq=False, slots=True)
class Allocation:
    """Memory that is yet to exist."""

    size: int
    element: Scalar = U32
    """The type that was last written to it."""
    name: str = ""
    register: int | None = None
    """If it stands for an input, that input's position among the values that a replay is given."""
    data: Lanes | None = None
    """What it starts with, if that is known while recording."""

    @property
    def count(self) -> int:
        return -(-self.size * 8 // self.element.bits)


@dataclass(eq=False)
class StagedLaunch:
    """A launch that was asked for, and has not been made."""

    program: Program
    values: Values
    blocks: dict[str, Allocation]
    """By slot."""
    zeroed: set[str]
    position: int = 0
    label: str = ""
    deferred: Deferred | None = None
    varying: dict[str, int] = field(default_factory=dict)
    """The register of each scalar that a replay gives anew, by key."""
    literals: set[str] = field(default_factory=set)
    """The keys of the scalars that the function itself spells out."""
    owners: dict[str, str] = field(default_factory=dict)
    """If it is fused, the label of the launch that each key came from."""

    @property
    def bound(self) -> list[Allocation]:
        """Its memory, in the order in which the prepared launch takes it."""
        return [*self.blocks.values(), *([self.deferred.memory] if self.deferred else [])]

    def read_instead(self, old: Allocation, new: Allocation) -> None:
        self.blocks = {slot: new if block is old else block for slot, block in self.blocks.items()}
        vars(self).pop("reads", None)

    @cached_property
    def writes(self) -> list[Allocation]:
        slots = self.program.written_slots | self.zeroed
        return [block for slot, block in self.blocks.items() if slot in slots]

    @cached_property
    def reads(self) -> list[Allocation]:
        """Those whose earlier contents matter, as they do where a write may skip some elements."""
        slots = self.program.touched_slots - self.zeroed
        found = [block for slot, block in self.blocks.items() if slot in slots]
        return found + ([self.deferred.memory] if self.deferred else [])


def allocation_of(stand_in: Array) -> Allocation:
    """The memory of an array that is on a `Stage`."""
    allocation: Allocation = stand_in._memory
    return allocation


def memory_key(array: Array | Lanes) -> int:
    """Equal for two inputs that get one allocation, for as long as both exist."""
    return id(array._memory if isinstance(array, Array) else array)


class Stage(Device):
    """Stands for the device `real`, and lists in `launches` what it is asked to do."""

    defers_scalars = is_staging = True

    def __init__(self, real: Device) -> None:
        super().__init__(real.name, real.backend, real.kind, real.target)
        self.real = real
        self.launches: list[StagedLaunch] = []
        self.can_be_planned = True
        """If not, a replay makes the calls one by one."""
        self.compared: list[tuple[Array, Array]] = []
        """The views whose overlap, or lack of it, may have decided what was launched."""
        self.false_views: dict[Allocation, tuple[Allocation, int]] = {}
        """The copies that stand for a view at an index that only the device knows. Each has the
        memory that it should share, and how many launches there had been when it was made."""
        self.assigned: set[tuple[Allocation, Allocation]] = set()
        """Each value that was assigned through an index array, and where it went."""
        self.copies: list[StagedLaunch] = []
        """The launches that copy a whole memory."""
        self._cleared: dict[Allocation, None] = {}
        self._inputs: dict[int, Allocation] = {}

    def stand_in(self, value: Any, register: int, name: str = "") -> Any:
        """What the call is given in place of an input: for an array, one on this device."""
        if not isinstance(value, Array | np.ndarray):
            return value
        time = time_of(value)
        element = records.element_argument(value.dtype.newbyteorder("=")) if time is None else I64
        if isinstance(value, Array):
            type_, offset = value._type.but(device=self), value._offset
        else:
            type_, offset = array_type(self, value.shape, element.dtype, time), 0
        new = Allocation(type_.extent, unit_of(element), name, register)
        allocation = self._inputs.setdefault(memory_key(value), new)
        return Array(type_, allocation, offset=offset)

    def forbid_plans(self) -> None:
        self.can_be_planned = False

    def note_comparison(self, a: Array, b: Array) -> None:
        self.compared.append((a, b))

    def finish(self) -> None:
        pass

    def allocate(self, size: int) -> Allocation:
        return Allocation(size)

    def upload(self, data: Lanes) -> Allocation:
        return Allocation(len(data), name="constant", data=data.copy())

    def window(self, memory: Allocation, offset: int, size: int) -> Allocation:
        self.can_be_planned = False
        return memory  # a launch on part of an array is noted as one on all of it

    def clear(self, memory: Allocation) -> None:
        self._cleared[memory] = None  # the first launch that touches it says as what type

    def write(self, memory: Allocation, offset: int, data: Lanes) -> None:
        raise data_needed()

    def read(self, memory: Allocation, offset: int, into: Lanes, meanwhile: bool = False) -> Pauses:
        raise data_needed()

    def duplicate(self, memory: Allocation) -> Allocation:
        copy, element = Allocation(memory.size), memory.element
        self.can_be_planned &= memory.size <= self.target.max_binding_bytes
        blocks, values = {"x": memory, "<out>": copy}, {elementwise.COUNT: memory.count}
        launch = self._note(elementwise.conversion(element, element), values, blocks, {"<out>"})
        launch.label = "copy"
        self.copies.append(launch)
        return copy

    def prepare(
        self,
        program: runtime.Program,
        values: Values,
        zeroed: Collection[str],
        varying: Sequence[str] = (),
        deferred: Deferred | None = None,
    ) -> runtime.Launch:
        def note(memories: Sequence[Allocation], _: Sequence[Any]) -> None:
            assert isinstance(program, Program)
            slots = (buffer.slot for buffer in program.kernel.buffers)
            blocks = dict(zip(slots, memories, strict=True))
            self._note(program, values, blocks, set(zeroed)).deferred = deferred
            host_speaks = any(inst.op == "print" for inst in program.setup_instructions)
            self.can_be_planned &= not host_speaks and (not deferred or self.real.defers_scalars)

        return note

    def close(self) -> None:
        """Notes the zeroing of what no launch has touched."""
        for block in list(self._cleared):
            self._zero(block)

    def _zero(self, block: Allocation) -> None:
        del self._cleared[block]
        self.can_be_planned &= block.size <= self.target.max_binding_bytes
        values = {elementwise.COUNT: block.count}
        self._note(
            elementwise.zeros(block.element), values, {"<out>": block}, {"<out>"}
        ).label = "zeros"

    def _note(
        self, program: Program, values: Values, blocks: Mapping[str, Allocation], zeroed: set[str]
    ) -> StagedLaunch:
        for buffer in program.kernel.buffers:
            block = blocks[buffer.slot]
            if buffer.writable or block in self._cleared:
                block.element = element_of(buffer.element)
            if block in self._cleared and buffer.writable:
                del self._cleared[block]
                zeroed.add(buffer.slot)
            elif block in self._cleared:
                self._zero(block)
        launch = StagedLaunch(
            program, values, dict(blocks), zeroed, len(self.launches), program.name
        )
        self.launches.append(launch)
        return launch
