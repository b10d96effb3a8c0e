"""A device behind a wgpu adapter."""

import os
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from threading import RLock
from typing import Any, cast
from weakref import WeakSet, WeakValueDictionary

from lanewise.base.errors import ArgumentError, DeviceError
from lanewise.ir.reports import Values
from lanewise.ir.schedule import is_scheduled
from lanewise.ir.target import Target
from lanewise.ir.types import Lanes
from lanewise.runtime.bindings import spirv_input
from lanewise.runtime.bindings.webgpu import COPY, Adapter, RefusedError
from lanewise.runtime.device import (
    ALIGNMENT,
    Deferred,
    Device,
    Launch,
    Program,
    Sequenced,
    Stats,
    padded,
)
from lanewise.runtime.gpu import watchdog
from lanewise.runtime.gpu.launches import GpuLaunch
from lanewise.runtime.gpu.pool import Memory, Region
from lanewise.runtime.gpu.sequences import GpuSequence
from lanewise.runtime.gpu.session import Session
from lanewise.runtime.gpu.steps import GpuSteps, ScheduledProgram
from lanewise.runtime.gpu.transfers import PIECE_BYTES
from lanewise.runtime.waiting import Pauses, block

_all: WeakSet["GpuDevice"] = WeakSet()
# Metal has 31 slots. The params take one, and wgpu may take two for immediates and arrays' sizes.
_METAL_BUFFERS = 28
_WATCHDOG = (
    ". Windows' watchdog resets a GPU when one launch runs for about two seconds: give each launch "
    "less work, or raise the registry's `TdrDelay`"
)


def target_of(adapter: Adapter) -> Target:
    """What the adapter advertises. The probe adds what only running code can tell."""
    features, limits = adapter.features, adapter.limits
    buffers = limits["max-storage-buffers-per-shader-stage"]
    return Target(
        f"{adapter.name} ({adapter.backend})",
        int64="shader-int64" in features,
        int64_atomics="shader-int64-atomic-all-ops" in features,
        f16="shader-f16" in features,
        f64={"shader-f64", "shader-int64"} <= features,
        f32_atomics="shader-float32-atomic" in features,
        subgroups="subgroup" in features,
        has_fixed_subgroups="subgroup" in features and adapter.has_one_subgroup_size,
        max_workgroup_lanes=min(
            limits["max-compute-invocations-per-workgroup"], limits["max-compute-workgroup-size-x"]
        ),
        max_shared_bytes=limits["max-compute-workgroup-storage-size"],
        max_storage_buffers=min(buffers, _METAL_BUFFERS) if adapter.backend == "metal" else buffers,
        max_binding_bytes=min(limits["max-storage-buffer-binding-size"], 2**32 - 1) & -ALIGNMENT,
        max_immediate_bytes=min(limits["max-immediate-size"], 128) * ("immediates" in features),
        enables_subgroups=False,
        stores_components=adapter.backend == "vulkan",
        is_software=adapter.kind == "software",
        splits_grids=watchdog.is_present(adapter.kind),
        spirv_has_cas=adapter.backend not in spirv_input.BACKENDS_WITHOUT_CAS,
    )


class GpuDevice(Device):
    """A `Device` on one adapter. It opens a session on first use, and again after a loss."""

    defers_scalars = True

    def __init__(self, adapter: Adapter) -> None:
        super().__init__(adapter.name, adapter.backend, adapter.kind, target_of(adapter))
        self.adapter = adapter
        self.driver = adapter.driver
        self._largest_array = adapter.limits["max-buffer-size"] - ALIGNMENT
        self._session: Session | None = None
        self._forked = False
        self._borrowed: WeakValueDictionary[Any, Memory] = WeakValueDictionary()
        _all.add(self)

    def session(self) -> Session:
        session = self._session
        if session is None or session.gpu.lost:
            if self._forked:
                raise DeviceError(
                    f"{self} was found before this process forked, and would hang in it; "
                    'start workers with the "spawn" method'
                )
            self._close()
            session = self._session = Session(self.adapter.open(), self)
        return session

    def failure(self, problem: RefusedError) -> DeviceError:
        gpu = self._session and self._session.gpu
        if gpu and (gpu.lost or "device is lost" in str(problem)):
            gpu.lost = str(problem)
            self._close()
            return DeviceError(
                f"{self} was lost, and its arrays with it ({problem}). The next call opens it again"
                + (_WATCHDOG if sys.platform == "win32" and self.kind != "software" else "")
            )
        return DeviceError(f"{self} failed: {problem}")

    @contextmanager
    def _using(self) -> Iterator[Session]:
        """The open session. If wgpu refuses a call in it, that becomes a `DeviceError`."""
        try:
            yield self.session()
        except RefusedError as problem:
            raise self.failure(problem) from problem

    def _close(self) -> None:
        if session := self._session:
            self._count_pipelines()
            self._session = None
            session.gpu.close()

    def reset(self) -> None:
        with self.lock:
            self._close()
            self.gave_up = False

    def _count_pipelines(self) -> None:
        if self._session:
            cache, counters = self._session.pipelines, self.counters
            counters.pipeline_hits += cache.hits
            counters.pipeline_misses += cache.misses
            counters.pipeline_evictions += cache.evictions
            cache.hits = cache.misses = cache.evictions = 0

    def stats(self) -> Stats:
        with self.lock:
            self._count_pipelines()
            return super().stats()

    def finish(self) -> None:
        if self._session or self._forked:
            self.gave_up = True
            with self._using() as session:
                session.finish()
                if self.timings and session.gpu.timestamp_seconds:
                    session.stopwatch.read()
            self.gave_up = False

    def collect_reports(self) -> None:
        if self._session and self._session.status.is_unread:
            self.gave_up = True
            with self._using() as session:
                session.status.snapshot()
                block(session.status.collect())
            self.gave_up = False

    def allocate(self, size: int) -> Memory:
        if size > self._largest_array:
            largest = self._largest_array + ALIGNMENT
            raise DeviceError(
                f"{self} cannot hold {size:,} bytes in one array; its limit is {largest:,}"
            )
        try:
            return self.session().pool.take(size)
        except RefusedError:
            pass
        with self._using() as session:
            return session.with_room(lambda: session.pool.take(size), size)

    def borrow(self, buffer: Any, size: int) -> Memory:
        """The first `size` bytes of a user's own buffer."""
        with self._using() as session:
            region = session.check(Region(session.gpu, buffer, 0, padded(size), foreign=True))
        # Calls tell that arrays overlap by their having one memory.
        memory = self._borrowed.get(buffer)
        if memory is None or memory.region.gpu is not region.gpu:
            memory = self._borrowed[buffer] = Memory(region, region.size)
        if memory.size != region.size:
            raise ArgumentError("an array of another size already stands in this buffer")
        return memory

    def window(self, memory: Memory, offset: int, size: int) -> Memory:
        region = replace(memory.region, offset=memory.region.offset + offset, size=padded(size))
        return Memory(region, region.size, memory)

    def clear(self, memory: Memory) -> None:
        with self._using() as session:
            session.clear(memory)

    def write(self, memory: Memory, offset: int, data: Lanes) -> None:
        with self._using() as session:
            region = session.check(memory.region)
            session.with_room(
                lambda: session.transfers.write(region.buffer, region.offset + offset, data),
                min(len(data), PIECE_BYTES),
            )
        self.counters.uploads += 1

    def read(self, memory: Memory, offset: int, into: Lanes, meanwhile: bool = False) -> Pauses:
        self.gave_up = True
        with self._using() as session:
            session.check(memory.region)
            if meanwhile and len(into) > PIECE_BYTES // 2:
                memory = self.duplicate(memory)
            self.counters.downloads += 1
            # The faults travel in the same submission as the data.
            session.status.snapshot()
            yield from session.transfers.read(
                memory.region.buffer, memory.region.offset + offset, into
            )
            yield from session.status.collect()
        self.gave_up = False

    def duplicate(self, memory: Memory) -> Memory:
        copy = self.allocate(memory.size)
        with self._using() as session:
            source, to = session.check(memory.region), session.check(copy.region)
            session.queue.commands.append(
                (COPY, source.buffer, source.offset, to.buffer, 0, memory.size)
            )
            session.queue.count(2 * memory.size)
        return copy

    def prepare(
        self,
        program: Program,
        values: Values,
        zeroed: Collection[str],
        varying: Sequence[str] = (),
        deferred: Deferred | None = None,
    ) -> Launch:
        if is_scheduled(program.kernel):
            return GpuSteps(self, cast("ScheduledProgram", program), values, zeroed, varying)
        return GpuLaunch(self, program, values, zeroed, varying, deferred)

    def holds(self, memory: Memory) -> bool:
        return memory.region.gpu is self.session().gpu

    def prefetch(self, launch: Launch) -> None:
        if isinstance(launch, GpuLaunch | GpuSteps):
            with self._using() as session:
                for wanted in launch.pipelines():
                    session.prefetcher.start(wanted)

    def sequence(self, launches: Sequence[Launch], places: Sequence[Sequence[int]]) -> Sequenced:
        if any(isinstance(launch, GpuSteps) for launch in launches):
            return super().sequence(launches, places)  # there may be too many commands to keep
        return GpuSequence(self, launches, places)


# The parent's sessions are kept, since releasing what they hold could hang too.
_inherited: list[Session | None] = []


def _after_fork() -> None:
    for device in _all:
        _inherited.append(device._session)
        device._session, device._forked, device.lock = None, True, RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
