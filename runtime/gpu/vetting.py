"""Decides whether an adapter may be used, and remembers that on disk."""

import json
import platform
from dataclasses import astuple

from lanewise.base import disk_cache
from lanewise.base.errors import LanewiseError
from lanewise.runtime.device import Counters, Verdict
from lanewise.runtime.gpu.gpu_device import GpuDevice


def vet(device: GpuDevice) -> Verdict:
    if device.verdict is None:
        verdict = _verdict(device)
        device.target = verdict.applied_to(device.target)
        device.verdict = verdict
    return device.verdict


def _verdict(device: GpuDevice) -> Verdict:
    adapter = device.adapter
    if device.target.max_workgroup_lanes < 256:
        return Verdict("its compute shaders are missing, or fall short of WebGPU's least limits")

    def run() -> bytes:
        from lanewise.runtime.probe.verdicts import probe

        with device.lock:
            return json.dumps(astuple(probe(device))).encode()

    # Metal names no driver, since it is part of the system.
    key = repr((device.target, adapter.driver, adapter.library, platform.version())).encode()
    try:
        return Verdict(
            *json.loads(disk_cache.fetch("probe", key + disk_cache.compiler_version(), run))
        )
    except LanewiseError as problem:
        # This may pass, as when the device is out of memory, so it is not remembered.
        return Verdict(f"it cannot run the probe: {str(problem)[:400]}")
    finally:
        device.stats()
        device.counters = Counters()
