"""A recording for one set of sizes: its launches, what they were fused into, and their replay."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from threading import Thread
from typing import Any

import numpy as np

from lanewise.array import host_values
from lanewise.array.device_array import Array
from lanewise.calls import trees
from lanewise.calls.staging import Block, Launch, Stage
from lanewise.graphs import fusion, planning
from lanewise.graphs.arguments import Register
from lanewise.graphs.recording import Recording, filled
from lanewise.runtime import device as runtime
from lanewise.runtime.device import Device, can_fault, padded
from lanewise.runtime.faults import History


class Graph:
    """What a fused function does for arguments like some given ones.

    `launches` names each launch that the function asked for, and `fused` each that is made.
    `peak_bytes` is the device memory that a call takes beyond its arguments.
    """

    def __init__(
        self, function: Any, recording: Recording, stage: Stage, registers: list[Any]
    ) -> None:
        self.__name__ = name = function.__name__ if function.__name__.isidentifier() else "fused"
        self.__doc__ = function.__doc__
        self._recording, self._registers = recording, registers
        self._device, self._is_planned = stage.real, stage.can_be_planned
        self._before = stage.launches
        returned = (x.number for x in trees.leaves(recording.result) if type(x) is Register)
        self._results = {k: registers[k] for k in returned if isinstance(registers[k], Array)}
        blocks = (block for launch in self._before for block in launch.writes)
        self._written = list(dict.fromkeys(b for b in blocks if b.register is not None))
        outputs: list[Block] = [array._memory for array in self._results.values()]
        self._changed = [*self._written, *(block for block in outputs if block.register is None)]
        self._live = self._after = self._before
        if self._is_planned:
            wanted = {*outputs, *self._written}
            self._live = fusion.live(self._before, wanted)
            fused = fusion.Fusion(self._live, wanted, self._device.target)
            self._after = [planning.launch_of(g, fused.stored(g), name) for g in fused.groups]
        self._layout = planning.lay_out(self._after, outputs)
        used = {block for launch in self._after for block in planning.blocks_of(launch)}
        self._read = [
            block.register
            for block in self._layout.given
            if block.register is not None and block in used and not self._is_overwritten(block)
        ]
        self._in_place = any(block.register in self._read for block in self._written)
        self._scalar_steps = [step for step in recording.steps if step.sources]
        self._scalars = [
            [(register, _conversion(launch, key)) for key, register in launch.varying.items()]
            for launch in self._after
        ]
        self._has_scalars = any(self._scalars)
        self._constants: dict[Block, Any] = {}
        self._sequence: runtime.Sequenced | None = None
        self._compiling: Future[runtime.Sequenced] | None = None

    def _is_overwritten(self, block: Block) -> bool:
        """Whether the first launch that uses `block` starts it afresh."""
        uses = (each for each in self._live if block in each.reads or block in each.writes)
        first = next(uses, None) if block in self._written else None
        return first is not None and block not in first.reads

    @property
    def launches(self) -> list[str]:
        return [launch.label for launch in self._before]

    @property
    def fused(self) -> list[str]:
        return [launch.label for launch in self._after]

    @property
    def peak_bytes(self) -> int:
        constants = (block.size for block in self._layout.given if block.data is not None)
        return sum(map(padded, (*self._layout.sizes, *constants)))

    def __repr__(self) -> str:
        return (
            f"<lanewise graph {self.__name__}: {len(self._before)} launches as {len(self._after)}>"
        )

    def explain(self) -> str:
        """One self-contained HTML page: the graph before and after, and each kernel that runs."""
        from lanewise.graphs.drawing import page_of_graph

        return page_of_graph(self)

    def _repr_html_(self) -> str:
        from lanewise.explain.page import framed

        return framed(self.explain(), repr(self))

    def _compile_aside(self) -> None:
        def run() -> None:
            try:
                outcome.set_result(self._compile())
            except BaseException as problem:
                outcome.set_exception(problem)

        if self._is_planned and not self._sequence and not self._compiling:
            outcome: Future[runtime.Sequenced] = Future()
            Thread(target=run, name="lanewise-compile").start()
            self._compiling = outcome  # only now, or an interrupt would leave it never to finish

    def _compile(self) -> runtime.Sequenced:
        """The driver works on each kernel while the next is being lowered."""
        device, prepared = self._device, []
        for launch in self._after:
            prepared.append(_prepared(device, launch))
            with device.lock:
                device.prefetch(prepared[-1])
        places = self._layout.places
        taken = [[places[block] for block in planning.blocks_of(each)] for each in self._after]
        return device.sequence(prepared, taken)

    def _registers_for(self, inputs: Sequence[Any]) -> list[Any] | None:
        """With the scalars that follow from `inputs`; None if the recording does not hold."""
        registers = self._registers.copy()
        registers[: len(inputs)] = inputs
        for number, array in self._recording.captured.items():
            registers[number] = array
        holds = all(step.repeat(registers) for step in self._scalar_steps)
        return registers if holds else None

    def _run(self, registers: list[Any]) -> None:
        """Its inputs are device arrays. It puts its results in their registers."""
        device, layout = self._device, self._layout
        if not self._is_planned:
            with device:
                for step in (step for step in self._recording.steps if not step.raised):
                    step.fill(registers)
            return
        if self._sequence is None:
            compiling, self._compiling = self._compiling, None
            self._sequence = compiling.result() if compiling else self._compile()
        scalars = None
        if self._has_scalars:
            scalars = [[convert(registers[k]) for k, convert in each] for each in self._scalars]
        read, histories = [], {}
        for number in self._read:
            read.append(registers[number]._history)
        for block in self._changed:
            is_new = block.register is None
            histories[block] = History() if is_new else registers[block.register or 0]._history
        with device.lock:
            memories = [
                self._constant(block)
                if block.register is None
                else registers[block.register]._memory
                for block in layout.given
            ]
            memories += map(device.allocate, layout.sizes)
            sequence, written = self._sequence, list(histories.values())
            device.ledger.call(
                read, written, self._in_place, can_fault(sequence), sequence, memories, scalars
            )
        made: dict[int, Array] = {}
        for number, staged in self._results.items():
            if registers[number] is staged:
                block = staged._memory
                history = histories.get(block) or registers[block.register]._history
                memory = memories[layout.places[block]]
                array = Array(device, memory, staged._shape, staged._dtype, history, staged._time)
                registers[number] = made.setdefault(id(staged), array)

    def _constant(self, block: Block) -> Any:
        assert block.data is not None
        memory = self._constants.get(block)
        if memory is None or not self._device.holds(memory):
            memory = self._device.upload(block.data)
            is_shown = any(array._memory is block for array in self._results.values())
            if not is_shown and not any(block in launch.writes for launch in self._after):
                self._constants[block] = memory
        return memory

    def _result(self, registers: list[Any]) -> Any:
        return filled(self._recording.result, registers)


def _conversion(launch: Launch, key: str) -> Callable[[Any], Any]:
    argument = next(a for a in launch.program.kernel.arguments if a.key == key)
    what, type_ = f"`{argument.name}` of `{launch.owners.get(key, launch.label)}`", argument.type
    return lambda value: (
        value.item()
        if isinstance(value, np.generic) and value.dtype == type_.dtype
        else host_values.scalar(value, type_, what)
    )


def _prepared(device: Device, launch: Launch) -> runtime.Launch:
    settings = launch.program, launch.values, launch.zeroed, list(launch.varying)
    if (deferred := launch.deferred) is None:
        return device.prepare(*settings)
    launch.program.shader(device.target.deferring())  # so that it cannot fail in mid-replay

    def indirect(memories: Sequence[Any], scalars: Sequence[Any]) -> None:
        device.prepare(*settings, replace(deferred, memory=memories[-1]))(memories[:-1], scalars)

    return indirect
