"""Launches a scheduled kernel: its host code runs, and each `launch` in it queues dispatches."""

from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from copy import copy
from math import prod
from typing import TYPE_CHECKING, Any, Protocol

from lanewise.base.errors import DeviceError
from lanewise.emit.shader import Entry
from lanewise.ir import schedule
from lanewise.ir.analysis import work
from lanewise.ir.nodes import Site, group_counts
from lanewise.ir.reports import Values, argument_value, leaf_value
from lanewise.runtime.bindings.webgpu import CLEAR, DISPATCH, Command, Handle, RefusedError
from lanewise.runtime.device import Program
from lanewise.runtime.gpu import watchdog
from lanewise.runtime.gpu.pool import Memory
from lanewise.runtime.gpu.prefetch import Wanted
from lanewise.runtime.gpu.session import Session

if TYPE_CHECKING:
    from lanewise.ir.interpreter.host_code import HostCode
    from lanewise.runtime.gpu.gpu_device import GpuDevice

# Steps cost the host so little that this many count as one call towards `batch_size`.
_STEPS_A_CALL = 8


class ScheduledProgram(Program, Protocol):
    """A program whose host code makes its launches."""

    @property
    def host_code(self) -> "HostCode": ...


class GpuSteps:
    """One scheduled kernel with its sizes fixed. Calling it queues the dispatches of every step."""

    def __init__(
        self,
        device: "GpuDevice",
        program: ScheduledProgram,
        values: Values,
        zeroed: Collection[str],
        varying: Sequence[str],
    ) -> None:
        shader = self.shader = program.shader(device.target)
        self.sites: Sequence[Site] = shader.sites
        self.values = values
        self.prints = any(site.pieces for site in shader.sites)
        self.can_fault = bool(shader.sites)
        self.changing = schedule.changing_keys(program.kernel)
        self.work: dict[int, int] = {}
        """By label, about how many instructions a lane runs."""
        for label, loops in schedule.loops_by_label(program.kernel).items():
            self.work[label] = sum(work.of_block(loop.body.body, values) for loop in loops)
        self._device, self._program, self._varying = device, program, varying
        # Unchecked SPIR-V clamps its own indices; unchecked WGSL leaves that to wgpu.
        self._trusted = program.options.checks_bounds or isinstance(shader.code, bytes)
        self._slots = [buffer.slot for buffer in program.kernel.buffers]
        self._cleared = [self._slots.index(s) for s in zeroed if s not in shader.overwrites]

    def pipelines(self) -> list[Wanted]:
        shader, trusted = self.shader, self._trusted
        return [
            Wanted(f"{shader.digest} {entry.name} {trusted}", shader, entry, trusted)
            for entry in shader.entries
        ]

    def __call__(self, memories: Sequence[Memory], scalars: Sequence[Any] = ()) -> None:
        device, values = self._device, copy(self.values)
        values.update(zip(self._varying, scalars, strict=True))  # type: ignore[attr-defined]
        try:
            session = device.session()
            # Everything that can fail comes first, so that a failed call changes no array.
            regions = tuple(session.check(memory.region) for memory in memories)
            bound: dict[int, list[_Bound]] = {}
            for wanted in self.pipelines():
                key, shader, entry, trusted = wanted.key, self.shader, wanted.entry, self._trusted
                pipeline = session.pipelines.find(key) or session.compile(
                    key, shader, entry, trusted
                )
                group = session.bind_groups.find((entry, regions)) or session.bind(
                    shader, entry, self._slots, regions
                )
                bound.setdefault(entry.label, []).append((entry, pipeline, group))
            is_timed = device.timings is not None
            with device.timed_by_host(self._program.name) if is_timed else nullcontext():
                session.queue.commands += [
                    (CLEAR, regions[k].buffer, regions[k].offset, memories[k].size)
                    for k in self._cleared
                ]
                call = _Call(self, device, session, values)
                launches = {label: call.launcher(label, own) for label, own in bound.items()}
                try:
                    self._program.host_code.run(values, launches, call.print)  # type: ignore[arg-type]
                except (DeviceError, KeyboardInterrupt) as problem:
                    device.gave_up = True
                    problem.add_note(
                        f"`{self._program.name}` was stopped part way, so the device arrays that "
                        "it writes hold only some of its steps"
                    )
                    raise
                call.finish(sum(memory.size for memory in memories))
        except RefusedError as problem:
            raise device.failure(problem) from problem


_Bound = tuple[Entry, Handle, Handle]
"""An entry point, with its pipeline and its bind group."""


class _Call:
    """One run of the host code. It submits as it goes, so that memory stays flat."""

    def __init__(
        self, steps: GpuSteps, device: "GpuDevice", session: Session, values: Values
    ) -> None:
        self._steps, self._device, self._session, self._values = steps, device, session, values
        self._most_work = watchdog.most_work(device.kind)
        self._least_work = self._most_work // (_STEPS_A_CALL * device.batch_size)
        """What a launch counts as, however small."""
        self._work = 0
        """That of the launches since the last submission."""
        self._id = session.status.launch_id(steps) if steps.can_fault else 0

    def launcher(self, label: int, bound: list[_Bound]) -> Callable[[], None]:
        """What queues one launch. It works out again only what may have changed since the last."""
        shader, changing, values = self._steps.shader, self._steps.changing, self._values
        queue, counters, pack = self._session.queue, self._device.counters, shader.param_layout.pack
        # Another loop's arguments may have no value yet, so they stay zero.
        read = frozenset().union(*(entry.keys for entry, _, _ in bound))
        own = [(field, param) for field, param in enumerate(shader.params) if param.key in read]
        plain = [(field, param.key) for field, param in own if param.key in changing]
        derived = [
            (k, p.reciprocal) for k, p in own if p.reciprocal and p.reciprocal.key in changing
        ]
        extents = (extent for entry, _, _ in bound for extent in entry.extents)
        resizes = any(extent.op == "arg" and extent.attr.key in changing for extent in extents)
        is_uniform = bool(shader.params) and not shader.immediate
        is_constant = not (plain or derived or is_uniform or resizes)
        splits_grids = self._device.target.splits_grids
        fields: list[Any] = [0] * len(shader.params)
        commands: list[Command] = []
        signed_as, weight = -1, 0

        def launch() -> None:
            nonlocal commands, signed_as, weight
            is_first = signed_as != self._id
            if is_first:
                signed_as = self._id
                for field, param in own:
                    fields[field] = argument_value(param, values, signed_as)
            if is_first or resizes:
                commands, weight = self._sized(label, bound)
            if is_first or not is_constant:
                for field, key in plain:
                    fields[field] = values[key]
                for field, reciprocal in derived:
                    fields[field] = reciprocal.of(values[reciprocal.key])
                params: Any = pack(*fields) or None
                if is_uniform:
                    params = queue.place_params(params)
                sized, commands = commands, []
                for kind, pipeline, group, _, x, y in sized:
                    commands.append((kind, pipeline, group, params, x, y))
            if splits_grids and weight > self._most_work:
                each = [(command, weight) for command in commands]
                pieces = watchdog.in_pieces(shader, fields, each, self._device.kind)
                queue.commands += queue.with_params_placed(pieces) if is_uniform else pieces
            else:
                queue.commands += commands
            counters.dispatches += len(commands)
            self._work += weight
            if self._work >= self._most_work:
                self._work = 0
                queue.submit()

        return launch

    def _sized(self, label: int, bound: list[_Bound]) -> tuple[list[Command], int]:
        """The dispatches of a launch, with no params yet, and the work that they count as."""
        commands: list[Command] = []
        lanes = 0
        for entry, pipeline, group in bound:
            extents = [leaf_value(extent, self._values) for extent in entry.extents]
            if min(extents) > 0:
                counts = group_counts(prod(extents), entry.indices_a_group, entry.most_groups)
                commands.append((DISPATCH, pipeline, group, None, *counts))
                lanes = max(lanes, prod(extents) * entry.lanes_an_index)
        return commands, max(lanes * self._steps.work[label], self._least_work)

    def print(self, line: str) -> None:
        """Shows a line of the host's, after those of the launches before it."""
        if self._steps.prints:
            self._device.collect_reports()
            self._id, self._work = self._session.status.launch_id(self._steps), 0
        self._device.report.lines.append(line)
        self._device.report.deliver()

    def finish(self, size: int) -> None:
        """Leaves the last launches in the queue, as the share of a batch that they are."""
        calls = self._work * self._device.batch_size // self._most_work
        self._session.queue.count(size, max(calls, 1))
