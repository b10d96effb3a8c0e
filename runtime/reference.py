"""The reference device: the interpreter, on the IR as the frontend made it."""

from collections.abc import Collection, Mapping, MutableMapping
from typing import Any

import numpy as np

from lanewise.ir import interpreter
from lanewise.ir.errors import DeviceError
from lanewise.ir.target import REFERENCE
from lanewise.ir.types import Lanes
from lanewise.runtime.device import Device, Program, padded


class ReferenceDevice(Device):
    def __init__(self) -> None:
        super().__init__("reference", "reference", "reference", REFERENCE)

    def finish(self) -> None:
        pass

    collect_reports = finish

    def allocate(self, size: int) -> Lanes:
        try:
            return np.zeros(padded(size), np.uint8)
        except MemoryError:
            raise DeviceError(f"the reference device has no memory for {size:,} bytes") from None

    def upload(self, data: Lanes) -> Lanes:
        memory = self.allocate(len(data))
        memory[: len(data)] = data
        return memory

    def download(self, memory: Lanes, into: Lanes) -> None:
        into[:] = memory[: len(into)]

    def duplicate(self, memory: Lanes) -> Lanes:
        return self.upload(memory)

    def launch(
        self,
        program: Program,
        values: MutableMapping[str, Any],
        storage: Mapping[str, Lanes],
        zeroed: Collection[str],
    ) -> None:
        program.validate(self.target)
        for slot in zeroed:
            storage[slot][:] = 0
        interpreter.run(program.kernel, values, storage, program.options.checks_bounds, self.report)
        self.counters.dispatches += len(program.kernel.loops)
        self.counters.submissions += 1
