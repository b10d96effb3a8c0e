"""SPIRV-Tools, and devices that run every program as SPIR-V."""

import shutil
import subprocess
import sys
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from lanewise.runtime.gpu.gpu_device import GpuDevice
from support.vulkan import BareVulkan

HAS_TOOLS = all(map(shutil.which, ["spirv-val", "spirv-dis"]))
SCALE = """\
FACTOR: u32 = 7919

def bump(value: u32) -> u32:
    return value * FACTOR

@kernel
def scale(x: u32[n], by: u32, wide: u64, out: Out[u32[n]]):
    for i in grid(n):
        bumped = bump(x[i])
        out[i] = bumped // by + u32(wide >> 32)
"""
X = np.arange(1000, dtype="u4")
SCALED = X * 7919 // 3 + 5


def carried_text(module):
    """The text of a module's first file. Each piece must be UTF-8 by itself."""
    source_continued, source = 2, 3
    words, at, pieces = np.frombuffer(module, "<u4"), 5, []
    while at < len(words):
        count, opcode = divmod(int(words[at]), 1 << 16)
        if opcode == source and pieces:
            break
        if opcode in (source, source_continued):
            text = words[at + (4 if opcode == source else 1) : at + count]
            pieces.append(text.tobytes().rstrip(b"\0").decode())
        at += count
    return "".join(pieces)


@lru_cache(maxsize=64)
def assert_valid(module):
    command = ["spirv-val", "--target-env", "vulkan1.1", "-"]
    done = subprocess.run(command, input=module, capture_output=True)
    assert not done.returncode, f"spirv-val refuses it: {(done.stdout + done.stderr).decode()}"


def disassembled(module):
    assert_valid(module)
    command = ["spirv-dis", "--no-indent", "--no-header", "-"]
    return subprocess.run(command, input=module, capture_output=True, check=True).stdout.decode()


class SpirvDevice(GpuDevice):
    """An adapter that runs SPIR-V whatever `emit` says, through wgpu or else on bare Vulkan.

    spirv-val sees each module first, where it is installed.
    """

    def __init__(self, plain, is_bare):
        opened = partial(BareVulkan, plain.name, plain.target) if is_bare else plain.adapter.open
        super().__init__(replace(plain.adapter, open=opened))
        self.target = replace(plain.target, spirv_has_cas=True) if is_bare else plain.target
        self.verdict = plain.verdict
        self.route = "bare-spirv" if is_bare else "spirv"

    def __str__(self):
        return f"{super().__str__()} as {self.route}"

    def prepare(self, program, *args, **keywords):
        program = copy(program)  # it shares the original's shaders
        program.options = replace(program.options, emit="spirv")
        launch = super().prepare(program, *args, **keywords)
        if HAS_TOOLS:
            assert_valid(
                program.shader(self.target).code if program.is_scheduled else launch._shader.code
            )
        return launch


def lacks_cas(device):
    return isinstance(device, SpirvDevice) and not device.target.spirv_has_cas


def can_run_bare(adapter):
    return adapter.backend == "vulkan" and sys.platform == "linux"


def in_spirv(adapter):
    """Each way in which `adapter` can run SPIR-V."""
    routes = (False, True) if can_run_bare(adapter) else (False,)
    return [SpirvDevice(adapter, is_bare) for is_bare in routes]
