"""Launches that are repeated together, as one unit of a submission."""

from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from lanewise.runtime.device import Launch, launch_each
from lanewise.runtime.gpu import CLEAR, DISPATCH, RefusedError
from lanewise.runtime.launches import GpuLaunch
from lanewise.runtime.pool import Memory
from lanewise.runtime.session import Session

if TYPE_CHECKING:
    from lanewise.runtime.gpu_device import GpuDevice

_region = attrgetter("region")


class GpuSequence:
    """When the buffers and scalars are those of an earlier run, so are the commands."""

    def __init__(
        self, device: "GpuDevice", launches: Sequence[Launch], places: Sequence[Sequence[int]]
    ) -> None:
        self._device, self._launches, self._places = device, launches, places
        self._reporters = [each for each in launches if isinstance(each, GpuLaunch) and each.sites]

    def __call__(self, memories: Sequence[Memory], scalars: Sequence[Any] | None) -> None:
        device = self._device
        try:
            session = device.session()
            queue, regions = session.queue, tuple(map(_region, memories))
            numbers = session.status.numbers(self._reporters)
            # By their text, since 0.0 equals -0.0.
            settings = numbers, scalars and repr(scalars)
            known = session.bind_groups.get((self, regions))
            if known and known[0] == settings and device.timings is None:
                _, commands, dispatches, size = known
                queue.commands += commands
                device.counters.dispatches += dispatches
                session.pipelines.hits += dispatches
            else:
                size = self._record(session, memories, scalars, settings)
            queue.count(size, len(self._launches))
        except RefusedError as problem:
            raise device.failure(problem) from problem

    def _record(
        self, session: Session, memories: Sequence[Memory], scalars: Any, settings: tuple[Any, Any]
    ) -> int:
        device, queue = self._device, session.queue
        regions = tuple(session.check(memory.region) for memory in memories)
        start, submissions = len(queue.commands), device.counters.submissions
        with queue.holding():
            launch_each(self._launches, self._places, memories, scalars)
        commands = queue.commands[start:]
        size = sum(memories[place].size for places in self._places for place in places)
        # A place in the uniform buffer lasts for one submission.
        dispatches = sum(c[0] == DISPATCH and type(c[3]) is not int for c in commands)
        is_whole = dispatches + sum(command[0] == CLEAR for command in commands) == len(commands)
        is_own = device.timings is None and not any(region.foreign for region in regions)
        unbroken = submissions == device.counters.submissions and settings[0] is not None
        if is_whole and is_own and unbroken:
            session.remember((self, regions), (settings, commands, dispatches, size))
        return size
