"""Records work for a wgpu device, and submits it in batches."""

from typing import Any

import numpy as np

from lanewise.ir.types import Lanes
from lanewise.runtime.device import Counters

_MOST_DISPATCHES = 32
# Work this large runs longer than a submission takes, so the device should start on it now.
_EAGER_BYTES = 8 << 20
_PARAMS_BYTES = 1 << 17
_PARAMS_ALIGNMENT = 256
_TRANSFER_BYTES = 16 << 20


class Queue:
    def __init__(self, gpu: Any, counters: Counters) -> None:
        self._gpu = gpu
        self._counters = counters
        self.params = gpu.create_buffer(size=_PARAMS_BYTES, usage="UNIFORM|COPY_DST")
        self._staging: Any = None
        self._reset()

    def _reset(self) -> None:
        self._encoder: Any = None
        self._pass: Any = None
        self._params = bytearray()
        self._dispatches = self._bytes = 0

    def _commands(self) -> Any:
        """The encoder, outside any compute pass."""
        if self._pass is not None:
            finished, self._pass = self._pass, None
            finished.end()
        if self._encoder is None:
            self._encoder = self._gpu.create_command_encoder()
        return self._encoder

    def dispatch(
        self, pipeline: Any, bind_group: Any, params: bytes, groups: tuple[int, int], size: int
    ) -> None:
        if len(self._params) + len(params) > _PARAMS_BYTES:
            self.submit()
        if self._pass is None:
            self._pass = self._commands().begin_compute_pass()
        offsets = [len(self._params)] if params else []
        self._params += params + bytes(-len(params) % _PARAMS_ALIGNMENT)
        self._pass.set_pipeline(pipeline)
        self._pass.set_bind_group(0, bind_group, offsets)
        self._pass.dispatch_workgroups(*groups)
        self._counters.dispatches += 1
        self._dispatches += 1
        self._bytes += size
        if self._dispatches >= _MOST_DISPATCHES or self._bytes >= _EAGER_BYTES:
            self.submit()

    def clear(self, buffer: Any, size: int) -> None:
        self._commands().clear_buffer(buffer, 0, size)

    def copy(self, source: Any, destination: Any, size: int) -> None:
        self._commands().copy_buffer_to_buffer(source, 0, destination, 0, size)

    def submit(self) -> None:
        if self._encoder is None:
            return
        try:
            # Mistakes raise from `finish`; the same ones would abort the process in `submit`.
            commands = self._commands().finish()
            if self._params:
                self._gpu.queue.write_buffer(self.params, 0, self._params)
            self._gpu.queue.submit([commands])
            self._counters.submissions += 1
        finally:
            self._reset()

    def write(self, buffer: Any, data: Lanes) -> None:
        # A write runs ahead of unsubmitted work, which may still need the buffer's old contents.
        self.submit()
        whole = len(data) & ~3
        if whole:
            self._gpu.queue.write_buffer(buffer, 0, data[:whole])
        if whole < len(data):
            self._gpu.queue.write_buffer(buffer, whole, data[whole:].tobytes().ljust(4, b"\0"))
        if len(data) >= _TRANSFER_BYTES:
            self._commands()
            self.submit()  # releases wgpu's own copy of the data

    def read(self, buffer: Any, into: Lanes) -> None:
        for start in range(0, len(into), _TRANSFER_BYTES):
            part = into[start : start + _TRANSFER_BYTES]
            size = len(part) + -len(part) % 4
            # If the wait is interrupted the buffer stays mapped, and must never be used again.
            staging, self._staging = self._staging, None
            if staging is None or staging.size < size:
                capacity = 1 << max(size - 1, 1 << 16).bit_length()
                staging = self._gpu.create_buffer(size=capacity, usage="MAP_READ|COPY_DST")
            self._commands().copy_buffer_to_buffer(buffer, start, staging, 0, size)
            self.submit()
            staging.map_sync("READ", 0, size)
            part[:] = np.frombuffer(staging.read_mapped(0, size, copy=False), np.uint8, len(part))
            staging.unmap()
            self._staging = staging
