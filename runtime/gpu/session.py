"""What exists while an adapter is open. After a loss it is dropped whole, and another is made."""

import gc
import os
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from lanewise.base.errors import DeviceError
from lanewise.base.lru import FIFO, LRU
from lanewise.emit.shader import PARAMS_BINDING, Entry, Shader
from lanewise.ir import handover
from lanewise.ir.reports import STATUS_SLOT
from lanewise.runtime.bindings.webgpu import (
    CLEAR,
    COPY_DST,
    COPY_SRC,
    INDIRECT,
    STORAGE,
    BindingLayout,
    Command,
    Gpu,
    Handle,
    RefusedError,
)
from lanewise.runtime.device import Device, padded
from lanewise.runtime.gpu.pool import Memory, Pool, Region
from lanewise.runtime.gpu.prefetch import Prefetcher, Wanted
from lanewise.runtime.gpu.queue import Queue
from lanewise.runtime.gpu.status import Status
from lanewise.runtime.gpu.stopwatch import Stopwatch
from lanewise.runtime.gpu.transfers import Transfers
from lanewise.runtime.waiting import block

T = TypeVar("T")

PIPELINES = 256
_MOST_BIND_GROUPS = 4096
_SMALLEST_VERIFIED = 1 << 20


class Session:
    """An open device, with its queue, its pool and its caches of pipelines and bind groups."""

    def __init__(self, gpu: Gpu, device: Device) -> None:
        self.gpu = gpu
        self.queue = Queue(gpu, device)
        self.transfers = Transfers(gpu, self.queue)
        self.status = Status(gpu, self.queue, device)
        self.pipelines: LRU[str, Handle] = LRU(PIPELINES)
        self.prefetcher = Prefetcher(gpu, self.pipelines, self._layout_of)
        self.bind_groups: LRU[Hashable, Handle] = LRU(_MOST_BIND_GROUPS)
        """With them are the lists of commands that hold some. All go when a buffer is dropped."""
        self.repeats: FIFO[Hashable, list[Command]] = FIFO(_MOST_BIND_GROUPS)
        """The commands of each launch that has been repeated, by its regions."""
        idle_limit = 8 << 30 if device.kind == "discrete" else 1 << 30
        self.pool = Pool(self._create, device.target.max_binding_bytes, idle_limit, self._unbind)
        self._device = device
        self._layouts: LRU[BindingLayout, Handle] = LRU(PIPELINES)
        # The loops of one kernel share a module, and are compiled one after another.
        self._modules: LRU[tuple[str, bool], Handle] = LRU(1)
        self._tables: LRU[bytes, Region] = LRU(64)
        self._handover: Region | None = None

    @cached_property
    def stopwatch(self) -> Stopwatch:
        return Stopwatch(self.gpu, self.queue, self.transfers)

    def finish(self) -> None:
        self.status.snapshot(even_if_idle=True)
        block(self.status.collect())
        self.pool.trim()

    def _unbind(self) -> None:
        """A cached bind group would keep a dropped buffer's memory."""
        self.repeats.clear()
        self.bind_groups.clear()

    def _create(self, size: int) -> Region:
        buffer = self.gpu.buffer(size, STORAGE | COPY_SRC | COPY_DST | INDIRECT)
        if self._device.backend == "opengl" and size >= _SMALLEST_VERIFIED:
            # wgpu does not notice when OpenGL runs out of memory; the buffer just holds nothing.
            mark, found = np.frombuffer(os.urandom(8), np.uint8), np.empty(8, np.uint8)
            self.transfers.write(buffer, size - len(mark), mark)
            block(self.transfers.read(buffer, size - len(mark), found))
            if not np.array_equal(found, mark):
                raise RefusedError("OpenGL is out of memory")
        return Region(self.gpu, buffer, 0, size)

    def clear(self, memory: Memory) -> None:
        region = self.check(memory.region)
        self.queue.commands.append((CLEAR, region.buffer, region.offset, memory.size))
        self.queue.count(memory.size)

    def with_room(self, make: Callable[[], T], size: int) -> T:
        """Calls `make`. If memory runs out, it frees all that it can and calls it again."""
        for last_try in (False, True):
            try:
                return make()
            except RefusedError as problem:
                if self.gpu.lost or "device is lost" in str(problem):
                    raise
                if last_try:
                    message = f"{self._device} has no memory for {size:,} more bytes"
                    raise DeviceError(message) from problem
            gc.collect()  # arrays that only a cycle keeps alive
            self.queue.flush()
            self.pool.shrink_to(0)
            self.queue.drop_spares()
            self.transfers.drop_ring()
            self.gpu.release_dropped()
            self.finish()
        raise AssertionError

    def check(self, region: Region) -> Region:
        """`region`, if a command may name it. One that may not would abort the process."""
        if region.gpu is not self.gpu:
            raise DeviceError(
                f"this array's contents are gone: {self._device} was lost or reset after it was "
                "made. Make it again"
            )
        if region.foreign:
            try:
                layout = self._layout(BindingLayout(((0, False),), 0, 0))
                self.gpu.bind_group(layout, [(0, region.buffer, 0, 4)])
            except RefusedError as problem:
                raise DeviceError(f"this array's wgpu buffer cannot be used: {problem}") from None
        return region

    def compile(self, key: str, shader: Shader, entry: Entry, trusted: bool) -> Handle:
        def create() -> Handle:
            if early := self.prefetcher.claim(Wanted(key, shader, entry, trusted)):
                return early
            module = self._modules.get(
                (shader.digest, trusted), lambda: self.gpu.module(shader.code, trusted)
            )
            return self.gpu.pipeline(module, entry.name, self._layout_of(shader, entry))

        # Repeats skip `pipelines`. Without this they would keep evicted ones, and hide their use.
        self.repeats.clear()
        return self.pipelines.get(key, create)

    def bind(
        self, shader: Shader, entry: Entry, slots: Sequence[str], regions: tuple[Region, ...]
    ) -> Handle:
        named = dict(zip(slots, map(self.check, regions), strict=True))
        named[STATUS_SLOT] = self.status.region
        for slot, contents in shader.tables.items():
            named[slot] = self._table(contents)
        for slot in (each.slot for each in entry.bindings if handover.is_slot(each.slot)):
            named[slot] = self._handover_of(handover.bytes_for(slot, [r.size for r in regions]))
        entries = [
            (binding.number, region.buffer, region.offset, region.size)
            for binding in entry.bindings
            for region in [named[binding.slot]]
        ]
        signature = _signature(shader, entry)
        if signature.uniform_bytes:
            entries.append((PARAMS_BINDING, self.queue.params, 0, signature.uniform_bytes))
        group = self.gpu.bind_group(self._layout(signature), entries)
        if not any(region.foreign for region in regions):
            self.bind_groups.put((entry, regions), group)
        return group

    def _layout_of(self, shader: Shader, entry: Entry) -> Handle:
        return self._layout(_signature(shader, entry))

    def _layout(self, signature: BindingLayout) -> Handle:
        return self._layouts.get(signature, lambda: self.gpu.layout(signature))

    def _handover_of(self, size: int) -> Region:
        """The one buffer that all kernels share, which is replaced when one needs more."""
        if self._handover is None or self._handover.size < size:
            limit = self._device.target.max_binding_bytes
            if size > limit:
                raise DeviceError(
                    f"the 64-bit `atomic_min` and `atomic_max` of this loop need a buffer of "
                    f"{size:,} bytes, and {self._device} allows {limit:,}. Split the loop"
                )
            size = padded(size)
            buffer = self.with_room(lambda: self.gpu.buffer(size, STORAGE | COPY_DST), size)
            self._unbind()
            self.queue.commands.append((CLEAR, buffer, 0, size))
            self._handover = Region(self.gpu, buffer, 0, size)
        return self._handover

    def _table(self, contents: bytes) -> Region:
        def create() -> Region:
            # Not from the pool: a cached bind group can outlive this cache's entry.
            size = padded(len(contents))
            buffer = self.gpu.buffer(size, STORAGE | COPY_DST)
            self.queue.write(buffer, 0, contents)
            return Region(self.gpu, buffer, 0, size)

        return self._tables.get(contents, create)


def _signature(shader: Shader, entry: Entry) -> BindingLayout:
    storage = tuple((binding.number, binding.writable) for binding in entry.bindings)
    size = shader.param_layout.size
    return BindingLayout(storage, *((0, size) if shader.immediate else (size, 0)))
