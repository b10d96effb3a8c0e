"""Makes staged launches on a real device, as often as they are wanted."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any, TypeAlias

from lanewise.array.device_array import Array
from lanewise.calls.placement import Placement, plan_memory
from lanewise.calls.staging import Allocation, StagedLaunch, allocation_of
from lanewise.ir.nodes import walk
from lanewise.runtime.device import Device, Launch, can_fault
from lanewise.runtime.faults import History

Picker: TypeAlias = Callable[[Sequence[Any]], Sequence[Any]]
# Given a launch and the key of one of its scalars, what turns a caller's value into that scalar.
Conversions: TypeAlias = Callable[[StagedLaunch, str], Callable[[Any], Any]]


def picker(positions: Sequence[int]) -> Picker:
    """Takes those items of a sequence. Unlike `itemgetter`, it gives a sequence even of one."""
    start = positions[0] if positions else 0
    return itemgetter(*positions if len(positions) > 1 else [slice(start, start + len(positions))])


class Replay:
    """Prepared launches, the memory to allocate for them, and the arrays to make of that memory.

    Every repeated call ends here: that of one kernel, of `lanewise.ops`, or of a fused function.
    """

    def __init__(
        self,
        device: Device,
        launches: Sequence[StagedLaunch],
        results: Sequence[Array],
        placement: Placement | None = None,
        unfused: Sequence[StagedLaunch] | None = None,
        conversions: Conversions | None = None,
    ) -> None:
        """`results` are stand-ins. If the launches were fused, `unfused` says what they read."""
        outputs = list(map(allocation_of, results))
        placement = placement or plan_memory(launches, outputs)
        places, given = placement.places, placement.given
        self._device, self._sizes = device, placement.sizes
        inputs = [block.register for block in given if block.register is not None]
        self._inputs = picker(inputs)
        self._constants = [
            _Constant(block, block in outputs or any(block in x.writes for x in launches))
            for block in given[len(inputs) :]
        ]

        # A call's histories are those of its inputs, and then one for each new result.
        new = list(dict.fromkeys(block for block in outputs if block.register is None))
        owners = [*given[: len(inputs)], *new]
        self._new_histories = range(len(new))
        self._results = [
            (x._type.but(device=device), places[block], owners.index(block), x._offset)
            for x, block in zip(results, outputs, strict=True)
        ]
        read, written = _traffic(launches if unfused is None else unfused)
        self._read = picker([k for k in range(len(inputs)) if owners[k] in read])
        self._written = picker([k for k, x in enumerate(owners) if x in written or x in new])
        self._in_place = any(block in read and block in written for block in owners[: len(inputs)])

        taken = [[places[block] for block in launch.bound] for launch in launches]
        scalars = [_scalars_of(launch, conversions) for launch in launches]
        self._queue: Callable[[Sequence[Any], Any], None]
        self._scalars: Callable[[Sequence[Any]], Any]
        if len(launches) == 1:
            self._prepared = [_prepared(device, launches[0])]
            self._queue = self._prepared[0]
            self._bound, self._scalars = picker(taken[0]), scalars[0]
        else:
            self._prepared = _prepared_together(device, launches)
            self._queue = device.sequence(self._prepared, taken)
            varies = any(launch.varying for launch in launches)
            self._bound = tuple
            self._scalars = lambda values: [each(values) for each in scalars] if varies else None
        self._can_fault = can_fault(self._queue)

    def prefetch(self) -> None:
        """Has the driver start on the pipelines now, on its own threads."""
        with self._device.lock:
            for launch in self._prepared:
                self._device.prefetch(launch)

    def run(self, values: Sequence[Any]) -> list[Array]:
        """`values` has each input array and varying scalar in its register. Gives the results."""
        # This is the path of every warm call, so it has plain loops, which Python runs fastest.
        device, scalars = self._device, self._scalars(values)
        memories, histories, is_sound = [], [], not self._can_fault
        with device.lock:
            for array in self._inputs(values):
                memories.append(array._memory)
                histories.append(history := array._history)
                if history.origin is not None:
                    is_sound = False
            for constant in self._constants:
                memories.append(constant.memory_on(device))
            for size in self._sizes:
                memories.append(device.allocate(size))
            for _ in self._new_histories:
                histories.append(History())
            if is_sound:  # no fault can lie behind the results, so the ledger has nothing to note
                self._queue(self._bound(memories), scalars)
            else:
                read, written, bound = self._read(histories), self._written(histories), self._bound
                device.ledger.call(
                    read,
                    written,
                    self._in_place,
                    self._can_fault,
                    self._queue,
                    bound(memories),
                    scalars,
                )
        results = []
        for type_, place, owner, offset in self._results:
            results.append(Array(type_, memories[place], histories[owner], offset))
        return results


class _Constant:
    """Data that was uploaded while staging. One copy serves every run, unless that `can_change`."""

    def __init__(self, block: Allocation, can_change: bool) -> None:
        assert block.data is not None
        self._data, self._can_change = block.data, can_change
        self._kept: Any = None

    def memory_on(self, device: Device) -> Any:
        if self._kept is not None and device.holds(self._kept):
            return self._kept
        memory = device.upload(self._data)
        self._kept = None if self._can_change else memory
        return memory


def _traffic(launches: Sequence[StagedLaunch]) -> tuple[set[Allocation], set[Allocation]]:
    """The memory whose earlier contents matter, and the memory that is written."""
    read, written = set[Allocation](), set[Allocation]()
    for launch in launches:
        read.update(block for block in launch.reads if block not in written)
        written.update(launch.writes)
    return read, written


def _scalars_of(launch: StagedLaunch, conversions: Conversions | None) -> Picker:
    if conversions is None or not launch.varying:
        return picker(list(launch.varying.values()))
    each = [(register, conversions(launch, key)) for key, register in launch.varying.items()]
    return lambda values: [convert(values[register]) for register, convert in each]


def _prepared_together(device: Device, launches: Sequence[StagedLaunch]) -> list[Launch]:
    """The driver compiles each kernel while the next is being lowered, so the largest go first."""
    programs = dict.fromkeys(launch.program for launch in launches)
    sizes = {x: sum(1 for loop in x.kernel.loops for _ in walk(loop.body.body)) for x in programs}
    prepared = {}
    for launch in sorted(launches, key=lambda launch: -sizes[launch.program]):
        prepared[launch] = _prepared(device, launch)
        with device.lock:
            device.prefetch(prepared[launch])
    return [prepared[launch] for launch in launches]


def _prepared(device: Device, launch: StagedLaunch) -> Launch:
    settings = launch.program, launch.values, launch.zeroed, list(launch.varying)
    if (deferred := launch.deferred) is None:
        return device.prepare(*settings)
    launch.program.shader(device.target.deferring())  # so that it cannot fail in mid-replay

    def indirect(memories: Sequence[Any], scalars: Sequence[Any]) -> None:
        device.prepare(*settings, replace(deferred, memory=memories[-1]))(memories[:-1], scalars)

    return indirect
