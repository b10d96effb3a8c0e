"""A recording for one set of sizes: its launches, what they were fused into, and their replay."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from threading import Thread
from typing import Any

import numpy as np

from lanewise.array import host_values
from lanewise.array.device_array import Array
from lanewise.calls import trees
from lanewise.calls.placement import plan_memory
from lanewise.calls.replay import Replay
from lanewise.calls.staging import Stage, StagedLaunch, allocation_of
from lanewise.graphs import fusion, planning
from lanewise.graphs.arguments import Register
from lanewise.graphs.recording import Recording, filled
from lanewise.graphs.view_uses import check_false_views
from lanewise.runtime.device import padded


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
        outputs = list(map(allocation_of, self._results.values()))
        check_false_views(stage, outputs)
        self._live = self._after = self._before
        if self._is_planned:
            wanted = {*outputs, *self._written}
            fusion.bypass_copies(stage, wanted)
            self._live = fusion.live(self._before, wanted)
            fused = fusion.Fusion(self._live, wanted, self._device.target)
            self._after = [planning.launch_of(g, fused.stored(g), name) for g in fused.groups]
        self._placement = plan_memory(self._after, outputs)
        self._scalar_steps = [step for step in recording.steps if step.sources]
        self._replay: Replay | None = None
        self._compiling: Future[Replay] | None = None

    @property
    def launches(self) -> list[str]:
        return [launch.label for launch in self._before]

    @property
    def fused(self) -> list[str]:
        return [launch.label for launch in self._after]

    @property
    def peak_bytes(self) -> int:
        constants = (block.size for block in self._placement.given if block.data is not None)
        return sum(map(padded, (*self._placement.sizes, *constants)))

    def __repr__(self) -> str:
        return (
            f"<lanewise graph {self.__name__}: {len(self._before)} launches as {len(self._after)}>"
        )

    def explain(self) -> str:
        """One self-contained HTML page: the graph before and after, and each kernel that runs."""
        from lanewise.graphs.drawing import page_of_graph

        results = dict.fromkeys(map(allocation_of, self._results.values()))
        outputs = {block: f"{block.name} (updated)" for block in self._written}
        outputs |= {
            x: f"result {k}" if len(results) > 1 else "result" for k, x in enumerate(results)
        }
        launches = self._before, self._live, self._after
        return page_of_graph(self.__name__, *launches, outputs, self.peak_bytes)

    def _repr_html_(self) -> str:
        from lanewise.explain.page import framed

        return framed(self.explain(), repr(self))

    def _compile_aside(self) -> None:
        def run() -> None:
            try:
                replay = self._compile()
                replay.prefetch()
                outcome.set_result(replay)
            except BaseException as problem:
                outcome.set_exception(problem)

        if self._is_planned and not self._replay and not self._compiling:
            outcome: Future[Replay] = Future()
            Thread(target=run, name="lanewise-compile").start()
            # This comes after the thread starts, or an interrupt could leave a future that never
            # finishes.
            self._compiling = outcome

    def _compile(self) -> Replay:
        results = list(self._results.values())
        return Replay(self._device, self._after, results, self._placement, self._live, _conversion)

    def _registers_for(self, inputs: Sequence[Any]) -> list[Any] | None:
        """Gives the registers for `inputs`, or None if the recording does not hold for them."""
        registers = self._registers.copy()
        registers[: len(inputs)] = inputs
        for number, array in self._recording.captured.items():
            registers[number] = array
        holds = all(step.repeat(registers) for step in self._scalar_steps)
        return registers if holds else None

    def _run(self, registers: list[Any]) -> None:
        """Runs the graph on the device arrays in `registers`, and puts the results there too."""
        if not self._is_planned:
            with self._device:
                for step in (step for step in self._recording.steps if not step.raised):
                    step.fill(registers)
            return
        if self._replay is None:
            compiling, self._compiling = self._compiling, None
            self._replay = compiling.result() if compiling else self._compile()
        made: dict[int, Array] = {}
        results = self._replay.run(registers)
        for (number, staged), array in zip(self._results.items(), results, strict=True):
            if registers[number] is staged:
                registers[number] = made.setdefault(id(staged), array)

    def _result(self, registers: list[Any]) -> Any:
        return filled(self._recording.result, registers)


def _conversion(launch: StagedLaunch, key: str) -> Callable[[Any], Any]:
    argument = next(a for a in launch.program.kernel.arguments if a.key == key)
    what, type_ = f"`{argument.name}` of `{launch.owners.get(key, launch.label)}`", argument.type
    return lambda value: (
        value.item()
        if isinstance(value, np.generic) and value.dtype == type_.dtype
        else host_values.scalar(value, type_, what)
    )
