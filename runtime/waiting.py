"""Waiting for a device by polling, so that a wait can time out, be interrupted, or be awaited.

A wait is a generator of pauses, in seconds. `block` sleeps through them, and a coroutine can await
them instead.
"""

from collections.abc import Callable, Iterator
from time import monotonic, sleep
from typing import TypeAlias

from lanewise.base.errors import DeviceError

Pauses: TypeAlias = Iterator[float]

# A wait this short spins, since it is over before the scheduler would wake a sleeping thread.
_SPIN_SECONDS = 300e-6
_LONGEST_PAUSE = 2e-3


def until(ready: Callable[[], bool], timeout: float | None) -> Pauses:
    start = monotonic()
    while not ready():
        waited = monotonic() - start
        if timeout is not None and waited > timeout:
            raise DeviceError(
                f"the device is still busy after {timeout:g} s. Wait again, raise "
                "`device.timeout`, or give the work up with `device.reset()`"
            )
        # A pause is a small share of the time so far, so it adds little to the whole.
        yield 0.0 if waited < _SPIN_SECONDS else min(waited / 64, _LONGEST_PAUSE)


def block(pauses: Pauses) -> None:
    for pause in pauses:
        if pause:
            sleep(pause)
