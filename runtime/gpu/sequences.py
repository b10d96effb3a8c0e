"""Launches that are repeated together, as one unit of a submission."""

from collections.abc import Sequence
from itertools import islice
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import ref

from lanewise.runtime.bindings.webgpu import CLEAR, DISPATCH, Command, RefusedError
from lanewise.runtime.device import Launch, can_fault, launch_each
from lanewise.runtime.gpu.launches import GpuLaunch
from lanewise.runtime.gpu.pool import Memory
from lanewise.runtime.gpu.session import Session
from lanewise.runtime.gpu.status import Round

if TYPE_CHECKING:
    from lanewise.runtime.gpu.gpu_device import GpuDevice

_region = attrgetter("region")


class _Run(NamedTuple):
    """The commands of one run, and what must be the same for them to be used again."""

    round: "ref[Round] | None"
    """The launches' numbers hold for one round of the status buffer."""
    scalars: Any
    commands: list[Command]
    reporters: list[tuple[int, Any, Any, bytes, bytes, int, int]]
    """Each dispatch that can fault, by position, with its params cut around its record's place."""
    dispatches: int
    size: int


class GpuSequence:
    """When the buffers and scalars are those of an earlier run, so are the commands."""

    def __init__(
        self, device: "GpuDevice", launches: Sequence[Launch], places: Sequence[Sequence[int]]
    ) -> None:
        self._device, self._launches, self._places = device, launches, places
        self.can_fault = any(map(can_fault, launches))

    def __call__(self, memories: Sequence[Memory], scalars: Sequence[Any] | None) -> None:
        device = self._device
        try:
            session = device.session()
            queue, regions = session.queue, tuple(map(_region, memories))
            place, round_ = b"", None
            if self.can_fault:
                place = session.status.launch_id(None).to_bytes(4, "little")[2:]
                round_ = ref(session.status.round)
            text = scalars and repr(scalars)  # by their text, since 0.0 equals -0.0
            run = session.bind_groups.find((self, regions))
            if run and run.round is round_ and run.scalars == text and device.timings is None:
                _, _, commands, reporters, dispatches, size = run
                for position, pipeline, group, before, after, x, y in reporters:
                    commands[position] = DISPATCH, pipeline, group, before + place + after, x, y
                queue.commands += commands
                device.counters.dispatches += dispatches
                session.pipelines.hits += dispatches
            else:
                size = self._record(session, memories, scalars, text)
            queue.count(size, len(self._launches))
        except RefusedError as problem:
            raise device.failure(problem) from problem

    def _record(self, session: Session, memories: Sequence[Memory], scalars: Any, text: Any) -> int:
        device, queue = self._device, session.queue
        regions = tuple(session.check(memory.region) for memory in memories)
        start, submissions = len(queue.commands), device.counters.submissions
        round_ = session.status.round
        with queue.holding():
            launch_each(self._launches, self._places, memories, scalars)
        commands = queue.commands[start:]
        size = sum(memories[place].size for places in self._places for place in places)
        # A place in the uniform buffer lasts for one submission.
        dispatches = sum(c[0] == DISPATCH and type(c[3]) is not int for c in commands)
        is_whole = dispatches + sum(command[0] == CLEAR for command in commands) == len(commands)
        is_own = device.timings is None and not any(region.foreign for region in regions)
        unbroken = submissions == device.counters.submissions and round_ is session.status.round
        if is_whole and is_own and unbroken:
            valid_in = ref(round_) if self.can_fault else None
            run = _Run(valid_in, text, commands, self._reporters(commands), dispatches, size)
            session.bind_groups.put((self, regions), run)
        return size

    def _reporters(self, commands: list[Command]) -> list[Any]:
        positions = (k for k, command in enumerate(commands) if command[0] == DISPATCH)
        reporters = []
        for launch in self._launches:
            assert isinstance(launch, GpuLaunch)  # the others dispatch indirectly
            for position in islice(positions, launch.dispatches):
                if (at := launch.id_offset) is not None:
                    # The place is the high half of the launch's id.
                    _, pipeline, group, params, x, y = commands[position]
                    reporters.append(
                        (position, pipeline, group, params[: at + 2], params[at + 4 :], x, y)
                    )
        return reporters
