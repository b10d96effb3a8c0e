"""A device that runs nothing, and notes each launch with the memory that it touches."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from lanewise.array.recorder import data_needed
from lanewise.graphs.footprints import footprint
from lanewise.ir.builder import new_function
from lanewise.ir.nodes import constant
from lanewise.ir.reports import Values
from lanewise.ir.target import Options
from lanewise.ir.types import U32, Lanes, Scalar, element_of
from lanewise.programs import elementwise
from lanewise.programs.driver import Program
from lanewise.runtime import device as runtime
from lanewise.runtime.device import Deferred, Device
from lanewise.runtime.waiting import Pauses


@dataclass(eq=False, slots=True)
class Block:
    """Memory that is yet to exist."""

    size: int
    element: Scalar = U32
    """As what it was last written."""
    name: str = ""
    register: int | None = None
    """The input that it stands for."""
    data: Lanes | None = None
    """What it starts with, if that is known while recording."""

    @property
    def count(self) -> int:
        return -(-self.size * 8 // self.element.bits)


@dataclass(eq=False)
class Launch:
    program: Program
    values: Values
    blocks: dict[str, Block]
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

    @cached_property
    def writes(self) -> list[Block]:
        slots = footprint(self.program).written | self.zeroed
        return [block for slot, block in self.blocks.items() if slot in slots]

    @cached_property
    def reads(self) -> list[Block]:
        """Those whose earlier contents matter, as they do where a write may skip some elements."""
        slots = footprint(self.program).touched - self.zeroed
        found = [block for slot, block in self.blocks.items() if slot in slots]
        return found + ([self.deferred.memory] if self.deferred else [])


class Stage(Device):
    defers_scalars = is_staging = True

    def __init__(self, real: Device) -> None:
        super().__init__(real.name, real.backend, real.kind, real.target)
        self.real = real
        self.launches: list[Launch] = []
        self.can_be_planned = True
        """If not, a replay makes the calls one by one."""
        self._cleared: dict[Block, None] = {}

    def finish(self) -> None:
        pass

    def allocate(self, size: int) -> Block:
        return Block(size)

    def upload(self, data: Lanes) -> Block:
        return Block(len(data), name="constant", data=data.copy())

    def window(self, memory: Block, offset: int, size: int) -> Block:
        self.can_be_planned = False
        return memory  # a launch on part of an array is noted as one on all of it

    def clear(self, memory: Block) -> None:
        self._cleared[memory] = None  # the first launch that touches it says as what type

    def write(self, memory: Block, offset: int, data: Lanes) -> None:
        raise data_needed()

    def read(self, memory: Block, offset: int, into: Lanes, meanwhile: bool = False) -> Pauses:
        raise data_needed()

    def duplicate(self, memory: Block) -> Block:
        copy, element = Block(memory.size), memory.element
        self.can_be_planned &= memory.size <= self.target.max_binding_bytes
        blocks, values = {"x": memory, "<out>": copy}, {elementwise.COUNT: memory.count}
        self._note(
            elementwise.conversion(element, element), values, blocks, {"<out>"}
        ).label = "copy"
        return copy

    def prepare(
        self,
        program: runtime.Program,
        values: Values,
        zeroed: Collection[str],
        varying: Sequence[str] = (),
        deferred: Deferred | None = None,
    ) -> runtime.Launch:
        def note(memories: Sequence[Block], _: Sequence[Any]) -> None:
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

    def _zero(self, block: Block) -> None:
        del self._cleared[block]
        self.can_be_planned &= block.size <= self.target.max_binding_bytes
        values = {elementwise.COUNT: block.count}
        self._note(_zeros(block.element), values, {"<out>": block}, {"<out>"}).label = "zeros"

    def _note(
        self, program: Program, values: Values, blocks: Mapping[str, Block], zeroed: set[str]
    ) -> Launch:
        for buffer in program.kernel.buffers:
            block = blocks[buffer.slot]
            if buffer.writable or block in self._cleared:
                block.element = element_of(buffer.element)
            if block in self._cleared and buffer.writable:
                del self._cleared[block]
                zeroed.add(buffer.slot)
            elif block in self._cleared:
                self._zero(block)
        launch = Launch(program, values, dict(blocks), zeroed, len(self.launches), program.name)
        self.launches.append(launch)
        return launch


@cache
def _zeros(element: Scalar) -> Program:
    function, b = new_function("zeros", [], element)
    b.emit("return", [constant(element, 0)])
    return Program(elementwise.elementwise_kernel(function, [], 0), Options())
