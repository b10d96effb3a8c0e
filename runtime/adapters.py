"""Finds the machine's wgpu adapters, and records what each can do."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import wgpu

from lanewise.ir.target import Target
from lanewise.runtime.device import ALIGNMENT, Device
from lanewise.runtime.gpu_device import GpuDevice

_BACKENDS = {"Vulkan": "vulkan", "Metal": "metal", "D3D12": "dx12", "OpenGL": "opengl"}
_KINDS = {"DiscreteGPU": "discrete", "IntegratedGPU": "integrated", "CPU": "software"}
_PRECEDENCE = ("discrete", "integrated", "other", "software")
_FEATURES = {
    "int64": "shader-int64",
    "int64_atomics": "shader-int64-atomic-all-ops",
    "f16": "shader-f16",
    "subgroups": "subgroup",
}
_NVIDIA = 0x10DE


def find_devices() -> list[Device]:
    """Best first. None is opened until it is used."""
    with _runtime_dir():
        adapters = wgpu.gpu.enumerate_adapters_sync()
    # Old OpenGL drivers have no compute shaders.
    usable = [a for a in adapters if a.limits["max-compute-invocations-per-workgroup"] > 0]
    found = [_describe(adapter) for adapter in usable]
    return sorted(found, key=lambda d: (_PRECEDENCE.index(d.kind), d.backend == "opengl"))


@contextmanager
def _runtime_dir() -> Iterator[None]:
    """Mesa looks for a display server there, and complains on stderr if it is not set."""
    missing = os.name == "posix" and not os.environ.get("XDG_RUNTIME_DIR")
    if not missing:
        yield
        return
    os.environ["XDG_RUNTIME_DIR"] = os.path.join(tempfile.gettempdir(), "lanewise-no-display")
    try:
        yield
    finally:
        del os.environ["XDG_RUNTIME_DIR"]


def _describe(adapter: Any) -> Device:
    info, limits = adapter.info, adapter.limits
    name, backend = info["device"], _BACKENDS.get(info["backend_type"], "opengl")
    granted = {key: feature for key, feature in _FEATURES.items() if feature in adapter.features}
    target = Target(
        f"{name} ({backend})",
        int64="int64" in granted,
        int64_atomics="int64_atomics" in granted,
        f16="f16" in granted,
        subgroups="subgroups" in granted,
        max_workgroup_lanes=min(
            limits["max-compute-invocations-per-workgroup"], limits["max-compute-workgroup-size-x"]
        ),
        max_shared_bytes=limits["max-compute-workgroup-storage-size"],
        max_storage_buffers=limits["max-storage-buffers-per-shader-stage"],
        max_binding_bytes=min(limits["max-storage-buffer-binding-size"], 2**32 - 1) & -ALIGNMENT,
        enables_subgroups=False,
        fuses_fma=info["vendor_id"] == _NVIDIA and backend == "vulkan",
        cuts_loops="llvmpipe" in name,
    )
    kind = _KINDS.get(info["adapter_type"], "other")
    return GpuDevice(adapter, list(granted.values()), name, backend, kind, target)
