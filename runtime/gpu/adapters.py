"""Finds the machine's wgpu adapters, best first."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from lanewise.runtime.bindings import native
from lanewise.runtime.bindings.webgpu import Adapter
from lanewise.runtime.gpu.gpu_device import GpuDevice

_PRECEDENCE = ("discrete", "integrated", "other", "software")


def in_order() -> Iterator[GpuDevice]:
    """OpenGL starts only after the other backends' GPUs, which it cannot outrank."""
    primary = _devices(opengl=False)
    best = [device for device in primary if device.kind in _PRECEDENCE[:2]]
    yield from best
    rest = [device for device in (*primary, *_devices(opengl=True)) if device not in best]
    yield from sorted(rest, key=_rank)


def _rank(device: GpuDevice) -> int:
    return _PRECEDENCE.index(device.kind)


@cache
def _devices(opengl: bool) -> list[GpuDevice]:
    with _runtime_dir():
        try:
            found = native.adapters(opengl)
        except native.UnavailableError:
            found = [a for a in _public_adapters() if (a.backend == "opengl") == opengl]
    return sorted(map(GpuDevice, found), key=_rank)


@cache
def _public_adapters() -> list[Adapter]:
    from lanewise.runtime.bindings import public  # wgpu is slow to import

    return public.adapters()


@contextmanager
def _runtime_dir() -> Iterator[None]:
    """Mesa looks for a display server there, and complains on stderr if it is not set."""
    missing = os.name == "posix" and not os.environ.get("XDG_RUNTIME_DIR")
    if not missing:
        yield
        return
    # The folder must exist: newer versions make a file in it, and crash if they cannot.
    with tempfile.TemporaryDirectory() as empty:
        os.environ["XDG_RUNTIME_DIR"] = empty
        try:
            yield
        finally:
            del os.environ["XDG_RUNTIME_DIR"]
