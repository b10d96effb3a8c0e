"""A launch with everything worked out that its sizes decide, so that repeating it is cheap."""

from collections.abc import Collection, Sequence
from copy import copy
from math import prod
from numbers import Integral
from typing import TYPE_CHECKING, Any

from lanewise.ir.analysis import work
from lanewise.ir.nodes import LAUNCH_ID, Loop, Site, group_counts
from lanewise.ir.reports import Values, argument_value, leaf_value
from lanewise.runtime.bindings.webgpu import (
    CLEAR,
    COPY,
    DISPATCH,
    DISPATCH_INDIRECT,
    Command,
    RefusedError,
)
from lanewise.runtime.device import Deferred, Program, Timing
from lanewise.runtime.gpu import watchdog
from lanewise.runtime.gpu.pool import Memory
from lanewise.runtime.gpu.prefetch import Wanted
from lanewise.runtime.gpu.session import Session

if TYPE_CHECKING:
    from lanewise.runtime.gpu.gpu_device import GpuDevice


class GpuLaunch:
    """One kernel with its sizes fixed. Calling it queues its dispatches."""

    def __init__(
        self,
        device: "GpuDevice",
        program: Program,
        values: Values,
        zeroed: Collection[str],
        varying: Sequence[str],
        deferred: Deferred | None,
    ) -> None:
        target = device.target.deferring() if deferred else device.target
        shader = self._shader = program.shader(target)
        self.sites: Sequence[Site] = shader.sites
        self.values = values
        self.prints = any(site.pieces for site in shader.sites)
        self.can_fault = bool(shader.sites)
        self._device = device
        self._name = program.name
        self._deferred = deferred
        # Unchecked SPIR-V clamps its own indices; unchecked WGSL leaves that to wgpu.
        self._trusted = program.options.checks_bounds or isinstance(shader.code, bytes)
        self._slots = [buffer.slot for buffer in program.kernel.buffers]
        self._cleared = [self._slots.index(s) for s in zeroed if s not in shader.overwrites]

        keys = [param.key for param in shader.params]
        self._fields = [argument_value(param, values) for param in shader.params]
        self._derived = [
            (field, param.derived, varying.index(param.derived.key))
            for field, param in enumerate(shader.params)
            if param.derived and param.derived.key in varying
        ]
        self._varying = [(keys.index(key), k) for k, key in enumerate(varying) if key in keys]
        self._number_at = keys.index(LAUNCH_ID.key) if LAUNCH_ID.key in keys else -1
        places = (offset for key, offset, _ in shader.param_places() if key == LAUNCH_ID.key)
        self.id_offset = next(places, None)
        """Where the launch's id is among the bytes of its params."""
        self._pack = shader.param_layout.pack
        self._params = self._pack(*self._fields) or None
        self._is_uniform = bool(self._params) and not shader.immediate
        varies = self._varying or self._derived or self._number_at >= 0
        self._is_constant = not (varies or self._is_uniform)
        self._size = -1

        self._steps = []
        self._loops: list[tuple[Loop, int]] = []
        """Where dispatches may be cut up: the loop of each, and its number of lanes."""
        self._varying_keys = varying
        self._work: tuple[Any, list[int]] = None, []
        for position, entry in enumerate(shader.entries):
            extents = [leaf_value(extent, values) for extent in entry.extents]
            if deferred:
                counts = deferred.memory.region.buffer, deferred.counts_offset + 12 * position
            elif min(extents) > 0:
                counts = group_counts(prod(extents), entry.indices_a_group, entry.most_groups)
            else:
                continue
            self._steps.append((f"{shader.digest} {entry.name} {self._trusted}", entry, *counts))
            if target.splits_grids:
                lanes = prod(extents) * entry.lanes_an_index
                self._loops.append((program.kernel.loops[position], lanes))
        self.dispatches = len(self._steps)
        self._is_constant &= not self._loops

    def pipelines(self) -> list[Wanted]:
        return [Wanted(key, self._shader, entry, self._trusted) for key, entry, *_ in self._steps]

    def __call__(self, memories: Sequence[Memory], scalars: Sequence[Any] = ()) -> None:
        device = self._device
        try:
            session = device.session()
            key: list[Any] = [self]
            for memory in memories:
                key.append(memory.region)
            # Everything that can fail comes first, so that a failed call changes no array.
            if bound := session.repeats.get(tuple(key)):
                session.pipelines.hits += self.dispatches
            else:
                bound = self._bind(session, memories)
            if device.timings is not None:
                return self._timed(session, bound, scalars)
            # All at once, so that an interrupt cannot leave half a launch.
            queue = session.queue
            queue.commands += bound if self._is_constant else self._filled(session, bound, scalars)
            device.counters.dispatches += self.dispatches
            queue.count(self._size)
        except RefusedError as problem:
            raise device.failure(problem) from problem

    def _bind(self, session: Session, memories: Sequence[Memory]) -> list[Command]:
        """The clears and then the dispatches, with the params that the launch was prepared with."""
        shader, regions = self._shader, tuple(session.check(each.region) for each in memories)
        commands: list[Command] = [
            (CLEAR, regions[k].buffer, regions[k].offset, memories[k].size) for k in self._cleared
        ]
        kind = DISPATCH_INDIRECT if self._deferred else DISPATCH
        for key, entry, x, y in self._steps:
            pipeline = session.pipelines.find(key) or session.compile(
                key, shader, entry, self._trusted
            )
            group = session.bind_groups.find((entry, regions)) or session.bind(
                shader, entry, self._slots, regions
            )
            commands.append((kind, pipeline, group, self._params, x, y))
        if self._size < 0:  # the first call, and for most launches the last
            self._size = sum(memory.size for memory in memories) * self.dispatches
        elif not any(region.foreign for region in regions):
            session.repeats.put((self, *regions), commands)
        return commands

    def _filled(
        self, session: Session, bound: list[Command], scalars: Sequence[Any]
    ) -> list[Command]:
        """`bound`, with this call's params."""
        fields = self._fields
        for field, position in self._varying:
            fields[field] = scalars[position]
        for field, rule, position in self._derived:
            fields[field] = rule.of(scalars[position])
        if self._number_at >= 0:
            fields[self._number_at] = session.status.launch_id(self)
        if self._loops and watchdog.is_long(max(each := self._work_of(scalars)), self._device.kind):
            dispatches = list(zip(bound[len(self._cleared) :], each, strict=True))
            pieces = watchdog.in_pieces(self._shader, fields, dispatches, self._device.kind)
            placed = session.queue.with_params_placed(pieces) if self._is_uniform else pieces
            return bound[: len(self._cleared)] + placed
        params: Any = self._pack(*fields) or None
        commands: list[Command] = []
        if self._is_uniform:
            params = session.queue.place_params(params)
            if self._deferred:
                commands += self._fill_in(self._deferred, session, params)
        for command in bound:
            if command[0] != CLEAR:
                kind, pipeline, group, _, x, y = command
                command = kind, pipeline, group, params, x, y
            commands.append(command)
        return commands

    def _work_of(self, scalars: Sequence[Any]) -> list[int]:
        """That of each dispatch. Only an integer can be the bound of a loop."""
        integers = [x for x in scalars if isinstance(x, Integral)]
        if integers != self._work[0]:
            values: Any = copy(self.values)
            values.update(zip(self._varying_keys, scalars, strict=True))
            each = [lanes * work.of_block(loop.body.body, values) for loop, lanes in self._loops]
            self._work = integers, each
        return self._work[1]

    def _fill_in(self, deferred: Deferred, session: Session, start: int) -> list[Command]:
        source = session.check(deferred.memory.region).buffer
        return [
            (COPY, source, deferred.offsets[key], session.queue.params, start + offset, size)
            for key, offset, size in self._shader.param_places()
            if key in deferred.offsets
        ]

    def _timed(self, session: Session, bound: list[Command], scalars: Sequence[Any]) -> None:
        device = self._device
        if session.gpu.timestamp_seconds and session.stopwatch.make_room(self.dispatches):
            assert device.timings is not None
            device.timings.append(Timing(self._name))
            commands = self._filled(session, bound, scalars)
            session.stopwatch.queue_timed(device.timings[-1], commands)
            session.queue.count(self._size)
        else:
            with device.timed_by_host(self._name):
                session.queue.commands += self._filled(session, bound, scalars)
        device.counters.dispatches += self.dispatches
