"""Records commands for a device, and submits them in batches."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from time import monotonic
from typing import Any

from lanewise.runtime.bindings.webgpu import (
    COPY,
    COPY_DST,
    COPY_SRC,
    CUT,
    DISPATCH,
    UNIFORM,
    Command,
    Gpu,
    Handle,
    RefusedError,
    Staging,
)
from lanewise.runtime.device import Device
from lanewise.runtime.gpu import watchdog
from lanewise.runtime.interrupts import uninterrupted
from lanewise.runtime.waiting import Pauses, block, until

_PARAMS_BYTES = 1 << 17
_PARAMS_ALIGNMENT = 256
_SMALLEST_STAGING = 1 << 12
_SPARE_STAGINGS = 4
_FASTEST_MEMORY, _LEAD_SECONDS, _MOST_BYTES = 5e12, 200e-6, 16 << 30
# The host may run up to twice this many submissions ahead of the device.
_SUBMISSIONS_A_FENCE = 32


class Queue:
    """The commands that are not yet submitted, and the rule for when to submit them."""

    def __init__(self, gpu: Gpu, device: Device) -> None:
        self.commands: list[Command] = []
        self.params = gpu.buffer(_PARAMS_BYTES, UNIFORM | COPY_SRC | COPY_DST)
        self._gpu = gpu
        self._device = device
        # Work on this many bytes outlasts a submission, so the device should start on it now.
        self._eager_bytes = 256 << 20 if device.kind == "discrete" else 8 << 20
        self._params = bytearray()
        self._launches = self._bytes = 0
        self._written = self._is_held = False
        self._busy_until = self._lead = 0.0
        self._to_map: deque[tuple[Staging, int]] = deque()
        self._spare: dict[int, list[Staging]] = {}
        self._fence: Staging | None = None
        self._since_fence = 0

    def place_params(self, params: bytes) -> int:
        """Their offset in the uniform buffer, valid until the next submission."""
        if len(self._params) + len(params) > _PARAMS_BYTES:
            self.submit()
        offset = len(self._params)
        self._params += params + bytes(-len(params) % _PARAMS_ALIGNMENT)
        return offset

    def with_params_placed(self, commands: list[Command]) -> list[Command]:
        """Places the bytes of all their params at once, so that no submission comes between."""
        own = [c[3] + bytes(-len(c[3]) % _PARAMS_ALIGNMENT) for c in commands if c[0] == DISPATCH]
        offsets = accumulate(map(len, own), initial=self.place_params(b"".join(own)))
        return [(*c[:3], next(offsets), *c[4:]) if c[0] == DISPATCH else c for c in commands]

    @contextmanager
    def holding(self) -> Iterator[None]:
        """What is recorded meanwhile is not counted, so that it stays in one submission."""
        try:
            self._is_held = True
            yield
        finally:
            self._is_held = False

    def count(self, size: int, launches: int = 1) -> None:
        """Notes a launch, copy or write on `size` bytes, and submits the batch if it is full."""
        if self._is_held:
            return
        self._launches += launches
        self._bytes += size
        if self._launches >= self._device._batch_size:
            self.submit()
        elif self._bytes >= self._eager_bytes:
            self._submit_if_idle()

    def _submit_if_idle(self) -> None:
        """A submission takes the host's time, so it comes early only if the device may idle."""
        if monotonic() > self._busy_until - self._lead or self._bytes >= _MOST_BYTES:
            seconds = self._bytes / _FASTEST_MEMORY
            self.submit()
            self._busy_until = max(self._busy_until, monotonic()) + seconds
            # With a lead as long as the work, a run of short calls would each go alone.
            self._lead = min(_LEAD_SECONDS, seconds / 4)

    def write(self, buffer: Handle, offset: int, data: Any) -> None:
        if self.commands:
            self.submit()  # a write runs ahead of them, and they may need the old contents
        self._gpu.write(buffer, offset, data)
        self._written = True
        self.count(len(data))

    def read_back(self, buffer: Handle, offset: int, size: int) -> Staging:
        """Records a copy for the host, which is mapped after the next submission."""
        capacity = 1 << (max(size, _SMALLEST_STAGING) - 1).bit_length()
        spare = self._spare.get(capacity)
        staging = spare.pop() if spare else self._gpu.staging(capacity, for_writing=False)
        self.commands.append((COPY, buffer, offset, staging.buffer, 0, size))
        self._to_map.append((staging, size))
        return staging

    def until_mapped(self, staging: Staging) -> Pauses:
        return until(staging.is_mapped, self._device.timeout)

    def recycle(self, staging: Staging) -> None:
        staging.unmap()
        spare = self._spare.setdefault(staging.size, [])
        if len(spare) < _SPARE_STAGINGS:
            spare.append(staging)

    def drop_spares(self) -> None:
        self._spare.clear()

    def flush(self) -> None:
        """Submits what is recorded, without ever waiting."""
        if self.commands or self._written:
            try:
                if self._params:
                    # A copy, since a traceback that held a view of it would stop it from growing.
                    self._gpu.write(self.params, 0, bytes(self._params))
                while self._device.target.splits_grids and self._submit_a_part():
                    self._device.counters.submissions += 1
                self._gpu.submit(self.commands)
            except RefusedError as problem:
                # Arrays now lack results that they were promised, so none can be trusted.
                self._gpu.lost = self._gpu.lost or str(problem)
                raise
            self._device.counters.submissions += 1
            self._since_fence += 1
        self._params.clear()
        self._launches = self._bytes = 0
        self._written = self._is_held = False
        while self._to_map:
            staging, size = self._to_map[0]
            staging.request_map(size)
            self._to_map.popleft()  # only now, or an interrupt would leave it never to be mapped

    def _submit_a_part(self) -> bool:
        """Gives whether there was a part that could not wait for the rest."""
        commands = self.commands
        count = watchdog.first_submission(commands)
        if count == len(commands):
            commands[-1:] = (last for last in commands[-1:] if last[0] != CUT)
            return False

        def submit() -> None:
            self._gpu.submit([command for command in commands[:count] if command[0] != CUT])
            del commands[:count]

        uninterrupted(submit)
        return True

    def submit(self) -> None:
        """Like `flush`, but it waits if the device is far behind, which keeps memory flat."""
        if self._since_fence < _SUBMISSIONS_A_FENCE:
            return self.flush()
        self._since_fence = 0
        earlier, self._fence = self._fence, self.read_back(self.params, 0, 8)
        self.flush()
        if earlier:
            block(self.until_mapped(earlier))
            self.recycle(earlier)
        return None
