"""A device behind a wgpu adapter."""

import os
from collections.abc import Collection, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np
import wgpu

from lanewise.emit.declarations import PARAMS_BINDING
from lanewise.emit.shader import Entry, Shader
from lanewise.ir import reports
from lanewise.ir.errors import DeviceError
from lanewise.ir.nodes import Site
from lanewise.ir.reports import Values
from lanewise.ir.target import Target
from lanewise.ir.types import Lanes
from lanewise.runtime.device import Device, Program, Stats, padded
from lanewise.runtime.lru import LRU
from lanewise.runtime.pipelines import Pipeline, Pipelines
from lanewise.runtime.pool import Memory, Pool
from lanewise.runtime.queue import Queue

_MOST_UNCHECKED_LAUNCHES = 4096


class GpuDevice(Device):
    def __init__(
        self, adapter: Any, features: list[str], name: str, backend: str, kind: str, target: Target
    ) -> None:
        super().__init__(name, backend, kind, target)
        self._adapter = adapter
        self._features = features
        self._process = os.getpid()
        self._opened: _Session | None = None

    @contextmanager
    def _session(self) -> Iterator["_Session"]:
        """The open device. wgpu's errors leave it as `DeviceError`."""
        if os.getpid() != self._process:
            raise DeviceError(
                f"{self} was found before this process forked, and would hang in it; "
                'start workers with the "spawn" method'
            )
        try:
            if self._opened is None:
                limits = dict(self._adapter.limits)
                gpu = self._adapter.request_device_sync(
                    required_features=self._features, required_limits=limits
                )
                self._opened = _Session(self, gpu)
            yield self._opened
        except (wgpu.GPUError, wgpu.GPUPipelineError, RuntimeError) as problem:
            raise DeviceError(f"{self} failed: {problem}") from problem

    def stats(self) -> Stats:
        if self._opened:
            cache, counters = self._opened.pipelines.cache, self.counters
            counters.pipeline_hits, counters.pipeline_misses = cache.hits, cache.misses
            counters.pipeline_evictions = cache.evictions
        return super().stats()

    def finish(self) -> None:
        if self._opened:
            with self._session() as session:
                session.finish()

    def collect_reports(self) -> None:
        if self._opened and self._opened.unchecked:
            self.finish()

    def allocate(self, size: int) -> Memory:
        largest = self._adapter.limits["max-buffer-size"]
        if padded(size) > largest:
            raise DeviceError(
                f"{self} cannot hold {size:,} bytes in one array; its limit is {largest:,}"
            )
        with self._session() as session:
            try:
                return session.pool.take(size)
            except wgpu.GPUError:
                session.pool.drop_idle()
                session.finish()
            try:
                return session.pool.take(size)
            except wgpu.GPUError as problem:
                raise DeviceError(f"{self} has no memory for {size:,} more bytes") from problem

    def upload(self, data: Lanes) -> Memory:
        memory = self.allocate(len(data))
        with self._session() as session:
            session.queue.write(memory.buffer, data)
        return memory

    def download(self, memory: Memory, into: Lanes) -> None:
        with self._session() as session:
            session.queue.read(memory.buffer, into)

    def duplicate(self, memory: Memory) -> Memory:
        copy = self.allocate(memory.size)
        with self._session() as session:
            session.queue.copy(memory.buffer, copy.buffer, memory.size)
        return copy

    def launch(
        self,
        program: Program,
        values: MutableMapping[str, Any],
        storage: Mapping[str, Memory],
        zeroed: Collection[str],
    ) -> None:
        shader = program.shader(self.target)
        with self._session() as session:
            session.launch(shader, values, storage, zeroed)


class _Session:
    """What exists once the adapter has been opened."""

    def __init__(self, device: GpuDevice, gpu: Any) -> None:
        self._device = device
        self._gpu = gpu
        self._bind_groups: LRU[tuple[Any, ...], Any] = LRU(1024)
        self._tables: LRU[bytes, Memory] = LRU(64)
        self.unchecked: list[tuple[Sequence[Site], Values]] = []
        """The launches that may have written to the status buffer, numbered from 1."""
        self.pipelines = Pipelines(gpu)
        self.queue = Queue(gpu, device.counters)
        # A cached bind group would keep a dropped buffer's memory.
        self.pool = Pool(gpu, device.target.max_binding_bytes, on_drop=self._bind_groups.clear)
        self._status = self.pool.take(reports.STATUS_WORDS * 4)
        self._report = device.report
        """That of the thread which made the unchecked launches."""

    def launch(
        self, shader: Shader, values: Values, storage: Mapping[str, Memory], zeroed: Collection[str]
    ) -> None:
        # Everything that can fail comes first, so that a failed call changes no array.
        pipelines = [self.pipelines.get(shader, entry) for entry in shader.entries]
        memories = {reports.STATUS_SLOT: self._status, **storage}
        for slot, table in shader.tables.items():
            memories[slot] = self._table(table)
        if shader.sites:
            # The status buffer holds one fault, so threads take turns with it.
            other_thread = self.unchecked and self._report is not self._device.report
            if other_thread or len(self.unchecked) >= _MOST_UNCHECKED_LAUNCHES:
                self.finish()
            self._report = self._device.report
            self.unchecked.append((shader.sites, values))
        params = shader.pack_params(values, len(self.unchecked))
        for slot in zeroed:
            if slot not in shader.overwrites:
                self.queue.clear(storage[slot].buffer, storage[slot].size)
        for entry, pipeline in zip(shader.entries, pipelines, strict=True):
            extents = [reports.leaf_value(extent, values) for extent in entry.loop.extents]
            if min(extents) > 0:
                bound = [memories[binding.slot] for binding in entry.bindings]
                group = self._bind_group(pipeline, entry, bound, len(params))
                counts = entry.loop.group_counts(prod(extents))
                self.queue.dispatch(
                    pipeline.handle, group, params, counts, sum(m.size for m in bound)
                )

    def _table(self, contents: bytes) -> Memory:
        return self._tables.get(
            contents, lambda: self._device.upload(np.frombuffer(contents, np.uint8))
        )

    def _bind_group(
        self, pipeline: Pipeline, entry: Entry, bound: list[Memory], params: int
    ) -> Any:
        def create() -> Any:
            resources = {
                b.number: (m.buffer, m.buffer.size)
                for b, m in zip(entry.bindings, bound, strict=True)
            }
            if params:
                resources[PARAMS_BINDING] = self.queue.params, params
            entries = [
                {"binding": number, "resource": {"buffer": buffer, "offset": 0, "size": size}}
                for number, (buffer, size) in resources.items()
            ]
            return self._gpu.create_bind_group(layout=pipeline.layout, entries=entries)

        return self._bind_groups.get((pipeline, *[memory.buffer for memory in bound]), create)

    def finish(self) -> None:
        """Waits for the device, and moves what the status buffer says into the report."""
        status = np.empty(reports.HEADER_WORDS, np.uint32)
        self.queue.read(self._status.buffer, status.view(np.uint8))
        if status[reports.LOG_LENGTH]:
            status = np.empty(reports.STATUS_WORDS, np.uint32)
            self.queue.read(self._status.buffer, status.view(np.uint8))
        if status.any():
            reports.decode(status, lambda number: self.unchecked[number - 1], self._report)
            self.queue.clear(self._status.buffer, self._status.size)
        self.unchecked = []
