"""Chromium's WebGPU and its compiler on this machine's own drivers, through the wgpudawn package."""

from dataclasses import replace

from lanewise.ir.target import WEBGPU
from lanewise.runtime.gpu.gpu_device import GpuDevice
from lanewise.runtime.probe import verdicts

LIMITS = ("max_workgroup_lanes", "max_shared_bytes", "max_storage_buffers", "max_binding_bytes")


def portable_device():
    """It is given the WGSL of an export, which knows nothing of the driver."""
    import wgpudawn

    wgpudawn.install_as_wgpu()
    from lanewise.runtime.bindings import public

    adapter = wgpudawn.gpu.request_adapter_sync(power_preference="high-performance")
    found = public.adopted(adapter.request_device_sync())
    device = GpuDevice(replace(found, name=f"Dawn on {found.name}", features=frozenset()))
    limits = {name: getattr(device.target, name) for name in LIMITS}
    device.target = replace(WEBGPU, name=device.name, **limits)
    device.target = replace(device.target, cuts_loops=verdicts._cuts_loops(device))
    return device
