"""Compiles and runs the probe's kernels, without the caches and checks of a user's call."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np

from lanewise.base.source import Source
from lanewise.emit.shader import Shader
from lanewise.emit.wgsl.writer import emit
from lanewise.frontend import program as frontend
from lanewise.frontend.check.unit import Unit
from lanewise.frontend.values.kinds import FunctionRef
from lanewise.ir.nodes import Kernel
from lanewise.ir.target import Options, Target
from lanewise.ir.types import Lanes
from lanewise.lowering import passes
from lanewise.runtime.device import Device


@dataclass(slots=True)
class ProbeProgram:
    """A kernel whose arrays all have the length `n`."""

    kernel: Kernel
    options: Options = field(default_factory=Options)
    name: str = "probe"

    def validate(self, target: Target) -> None:
        pass  # lowering does

    def shader(self, target: Target) -> Shader:
        return emit(passes.lower(self.kernel, target, self.options), target)


@cache
def compiled(text: str, name: str) -> Kernel:
    unit = _unit(text)
    found = unit.value(name)
    assert isinstance(found, FunctionRef)
    kernel = unit.alone(found.declaration, {}, {}).kernel
    assert kernel is not None
    return kernel


@cache
def _unit(text: str) -> Unit:
    return frontend.load(Source("probe.lw", text))


def run(
    device: Device, program: ProbeProgram, *arrays: Lanes, target: Target | None = None
) -> None:
    """Updates the arrays that the kernel writes. It is compiled for `target`, if there is one."""
    own, device.target = device.target, target or device.target
    try:
        launch = device.prepare(program, {"n": len(arrays[0])}, ())
    finally:
        device.target = own
    memories = [device.upload(array.reshape(-1).view(np.uint8)) for array in arrays]
    launch(memories, ())
    for array, memory, buffer in zip(arrays, memories, program.kernel.buffers, strict=True):
        if buffer.writable:
            device.download(memory, array.reshape(-1).view(np.uint8))
    device.deliver()
