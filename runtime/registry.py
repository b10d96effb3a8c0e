"""Lists the devices, and chooses among them."""

import atexit
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from threading import RLock
from typing import Any

from lanewise.base.errors import DeviceError, KernelError
from lanewise.runtime.device import Device, entered
from lanewise.runtime.reference import ReferenceDevice

_NO_ADAPTER = (
    "Lanewise found no GPU adapter, so kernels run on the slow reference interpreter. Install your "
    "GPU's Vulkan, Metal or Direct3D 12 driver; on Debian or Ubuntu without a GPU, "
    "`apt install mesa-vulkan-drivers` gives a software one. Set LANEWISE_DEVICE=reference to "
    "silence this."
)
_REFERENCE = ReferenceDevice()
_lock = RLock()
_in_use: dict[Device, None] = {_REFERENCE: None}
_adopted: dict[Any, Device] = {}


def candidates() -> Iterator[Device]:
    """Every device in order of precedence, with its verdict. Each is probed as it is reached."""
    from lanewise.runtime.gpu import adapters, vetting

    found = adapters.in_order()
    while True:
        with _lock:
            candidate = next(found, None)
            if candidate is None:
                break
            vetting.vet(candidate)
            _in_use[candidate] = None
        yield candidate
    yield _REFERENCE


def problem_of(candidate: Device) -> str | None:
    return candidate.verdict.problem if candidate.verdict else None


def devices() -> list[Device]:
    """Every device that passes the probe, best first. The last is the reference interpreter."""
    return [found for found in candidates() if not problem_of(found)]


def device(choice: Any = None) -> Device:
    """The current device, or the one that `choice` names.

    `choice` is a backend ("vulkan", "metal", "dx12", "opengl", "reference"), an index into
    `devices()`, part of a name, or a `wgpu.GPUDevice` of your own. Use the result in a `with`
    block to make it current.
    """
    if isinstance(choice, Device):
        return choice
    if "wgpu" in sys.modules and isinstance(choice, sys.modules["wgpu"].GPUDevice):
        return _adopt(choice)
    if choice is not None:
        return _named(choice)
    stack = entered.get()
    return stack[-1] if stack else _default(os.environ.get("LANEWISE_DEVICE", "").strip())


@cache
def _default(setting: str) -> Device:
    if setting:
        return _named(setting, "LANEWISE_DEVICE=")
    rejected = []
    for found in candidates():
        if not problem_of(found):
            break
        rejected.append(_rejection(found))
    if rejected:
        warnings.warn(f"{'; '.join(rejected)}. Using {found}.", RuntimeWarning, stacklevel=2)
    elif found is _REFERENCE:
        warnings.warn(_NO_ADAPTER, RuntimeWarning, stacklevel=2)
    return found


def _rejection(candidate: Device) -> str:
    return f"{candidate} is not used, because {problem_of(candidate)}"


def _named(choice: object, origin: str = "") -> Device:
    text = str(choice).strip().lower()
    if text == "reference":
        return _REFERENCE
    rejected = []
    if text.isdecimal() and len(text) < 3:
        for found in devices()[int(text) :]:
            return found
    elif text and isinstance(choice, str):
        for found in candidates():
            if text in str(found).lower():
                if not problem_of(found):
                    return found
                rejected.append(_rejection(found))
    listing = "".join(f"\n  {index}: {found}" for index, found in enumerate(devices()))
    reason = "; ".join(rejected) or f"no device matches {origin}{choice!r}"
    raise DeviceError(f"{reason}; this machine has:{listing}")


def _adopt(own: Any) -> Device:
    from lanewise.runtime.bindings import public
    from lanewise.runtime.gpu import gpu_device, vetting

    with _lock:
        if own not in _adopted:
            found = gpu_device.GpuDevice(public.adopted(own))
            # The user submits to this device too, so each launch is submitted at once to keep the
            # order of the calls.
            found.batch_size = 1
            if vetting.vet(found).problem:
                raise DeviceError(_rejection(found))
            _adopted[own], _in_use[found] = found, None
        return _adopted[own]


def is_adopted(found: Device) -> bool:
    return found in _adopted.values()


@atexit.register
def _deliver_what_nobody_waited_for() -> None:
    for found in _in_use:
        # A daemon thread may hold the lock for good.
        if found.lock.acquire(timeout=1):
            try:
                with suppress(DeviceError):
                    if not found.gave_up:
                        found.finish()
                found.report.deliver()
                found.ledger.for_wait(of_every_thread=True)()
            except KernelError as problem:
                heading = "lanewise: a call that was never waited for failed:"
                notes = getattr(problem, "__notes__", ())
                print(heading, problem, *notes, sep="\n", file=sys.stderr)
            finally:
                found.lock.release()


def _after_fork() -> None:
    global _lock
    _lock, _REFERENCE.lock = RLock(), RLock()  # the threads that held them are gone after a fork


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
