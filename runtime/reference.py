"""The reference device: the interpreter, on the IR as the frontend made it."""

from collections.abc import Callable, Collection, Mapping, MutableMapping, Sequence
from copy import copy
from typing import Any

import numpy as np

from lanewise.base.errors import DeviceError, KernelError
from lanewise.ir.reports import Values
from lanewise.ir.schedule import is_scheduled
from lanewise.ir.target import REFERENCE
from lanewise.ir.types import Lanes
from lanewise.runtime.device import Deferred, Device, Launch, Program, padded
from lanewise.runtime.waiting import Pauses


class ReferenceDevice(Device):
    """A `Device` whose memory is numpy's, and which runs each launch at once."""

    def __init__(self, watch: Callable[[], Any] | None = None) -> None:
        """`watch` is called for each launch, and gives the `Batches` that the interpreter uses."""
        super().__init__("reference", "reference", "reference", REFERENCE)
        self.driver = f"numpy {np.__version__}"
        self._watch = watch

    def finish(self) -> None:
        pass

    def allocate(self, size: int) -> Lanes:
        try:
            return np.zeros(padded(size), np.uint8)
        except (MemoryError, ValueError):
            raise DeviceError(f"the reference device has no memory for {size:,} bytes") from None

    def window(self, memory: Lanes, offset: int, size: int) -> Lanes:
        return memory[offset : offset + padded(size)]

    def clear(self, memory: Lanes) -> None:
        memory[:] = 0

    def write(self, memory: Lanes, offset: int, data: Lanes) -> None:
        memory[offset : offset + len(data)] = data
        self.counters.uploads += 1

    def read(self, memory: Lanes, offset: int, into: Lanes, meanwhile: bool = False) -> Pauses:
        into[:] = memory[offset : offset + len(into)]
        self.counters.downloads += 1
        self.collect_reports()
        return iter(())

    def duplicate(self, memory: Lanes) -> Lanes:
        twin = self.allocate(len(memory))
        twin[:] = memory
        return twin

    def prepare(
        self,
        program: Program,
        values: Values,
        zeroed: Collection[str],
        varying: Sequence[str] = (),
        deferred: Deferred | None = None,
    ) -> Launch:
        def run(memories: Sequence[Lanes], scalars: Sequence[Any]) -> None:
            current: Any = copy(values)
            current.update(zip(varying, scalars, strict=True))
            slots = (buffer.slot for buffer in program.kernel.buffers)
            self.report.error = None
            try:
                with self.timed_by_host(program.name):
                    self.launch(program, current, dict(zip(slots, memories, strict=True)), zeroed)
                self._record_fault()
            except KernelError:  # raised by a watcher, and replaces the launch's own fault
                self.report.error = None
                raise
            except BaseException:
                self._record_fault()
                raise

        return run

    def watch_setup(self, program: Program, values: Values) -> None:
        if self._watch:
            from lanewise.ir.interpreter import lockstep

            own: Any = copy(values)
            lockstep.run_setup(program.kernel, own, self._watch())

    def _record_fault(self) -> None:
        if self.report.error:
            self.ledger.record(self.ledger.running or self.ledger.begin(), self.report.error)
            self.report.error = None

    def launch(
        self,
        program: Program,
        values: MutableMapping[str, Any],
        storage: Mapping[str, Lanes],
        zeroed: Collection[str],
    ) -> None:
        from lanewise.ir.interpreter import lockstep  # most runs never need it

        program.validate(self.target)
        for slot in zeroed:
            storage[slot][:] = 0
        batches = self._watch and self._watch()
        if batches and not is_scheduled(program.kernel):
            lockstep.run_setup(program.kernel, values, batches)  # runs again, so as to be watched
        checks_bounds = program.options.checks_bounds or bool(batches)
        lockstep.run(program.kernel, values, storage, checks_bounds, self.report, batches)
        self.counters.dispatches += len(program.kernel.loops)
        self.counters.submissions += 1
