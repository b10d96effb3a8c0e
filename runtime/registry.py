"""Lists the devices, and chooses among them."""

import atexit
import os
import sys
import warnings
from functools import cache
from threading import Lock

from lanewise.ir.errors import DeviceError, KernelError
from lanewise.runtime.device import Device, entered
from lanewise.runtime.reference import ReferenceDevice

_NO_ADAPTER = (
    "Lanewise found no GPU adapter, so kernels run on the slow reference interpreter. Install your "
    "GPU's Vulkan, Metal or Direct3D 12 driver; on Debian or Ubuntu without a GPU, "
    "`apt install mesa-vulkan-drivers` gives a software one. Set LANEWISE_DEVICE=reference to "
    "silence this."
)
_REFERENCE = ReferenceDevice()
_lock = Lock()


@cache
def _found() -> tuple[Device, ...]:
    from lanewise.runtime.adapters import find_devices  # wgpu is slow to import

    return (*find_devices(), _REFERENCE)


def devices() -> list[Device]:
    """Every device, best first. The last is the reference interpreter."""
    with _lock:
        return list(_found())


def device(choice: "Device | str | int | None" = None) -> Device:
    """The current device, or the one that `choice` names.

    `choice` is a backend ("vulkan", "metal", "dx12", "opengl", "reference"), an index into
    `devices()`, or part of a name. Use the result in a `with` block to make it current.
    """
    if isinstance(choice, Device):
        return choice
    if choice is not None:
        return _named(choice)
    stack = entered.get()
    return stack[-1] if stack else _default(os.environ.get("LANEWISE_DEVICE", "").strip())


@cache
def _default(setting: str) -> Device:
    if setting:
        return _named(setting, "LANEWISE_DEVICE=")
    best = devices()[0]
    if best is _REFERENCE:
        warnings.warn(_NO_ADAPTER, RuntimeWarning, stacklevel=2)
    return best


def _named(choice: str | int, origin: str = "") -> Device:
    text = str(choice).strip().lower()
    if text == "reference":
        return _REFERENCE
    known = devices()
    if text.isdecimal() and len(text) < 3:
        matches = known[int(text) : int(text) + 1]
    else:
        matches = [d for d in known if d.backend == text]
        matches = matches or [
            d for d in known if isinstance(choice, str) and text in str(d).lower()
        ]
    if not matches or not text:
        listing = "".join(f"\n  {index}: {found}" for index, found in enumerate(known))
        raise DeviceError(f"no device matches {origin}{choice!r}; this machine has:{listing}")
    return matches[0]


@atexit.register
def _deliver_what_nobody_waited_for() -> None:
    for found in _found() if _found.cache_info().currsize else (_REFERENCE,):
        # A daemon thread may hold the lock for good.
        if found.lock.acquire(timeout=1):
            try:
                found.deliver()
            except KernelError as problem:
                print(
                    f"lanewise: a call that was never waited for failed:\n{problem}",
                    file=sys.stderr,
                )
            except DeviceError:
                pass  # a forked child cannot ask, and has launched nothing
            finally:
                found.lock.release()
