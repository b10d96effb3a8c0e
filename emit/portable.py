"""What a kernel needs of a browser beyond WebGPU's defaults."""

from dataclasses import replace
from math import prod

from lanewise.ir.callgraph import accesses, instructions
from lanewise.ir.nodes import Kernel, Space
from lanewise.ir.ops import OPS, Trait, with_trait
from lanewise.ir.target import WEBGPU
from lanewise.ir.types import scalars_in
from lanewise.ir.validate import shared_bytes

# The highest limits that browsers grant. A kernel that fits WebGPU's defaults gets the same WGSL
# for this target.
BROWSER = replace(
    WEBGPU,
    name="WebGPU",
    subgroups=True,
    max_workgroup_lanes=1024,
    max_shared_bytes=65_536,
    max_storage_buffers=16,
)
_SUBGROUP_OPS = with_trait(Trait.SUBGROUP)
_FEATURE_OF_TYPE = {"u64": "shader-int64", "i64": "shader-int64", "f64": "shader-f64"}


def features(lowered: Kernel) -> list[str]:
    found = set()
    for loop in lowered.loops:
        if any(p.attr in _SUBGROUP_OPS for p in loop.body.params):
            found.add("subgroups")
        for inst in instructions(loop.body):
            types = (t.name for t in scalars_in(inst.type))
            found |= {_FEATURE_OF_TYPE[name] for name in types if name in _FEATURE_OF_TYPE}
            if inst.op in _SUBGROUP_OPS:
                found.add("subgroups")
            elif inst.op == "raw_round_f16":
                found.add("shader-f16")
            elif OPS[inst.op].has(Trait.ATOMIC) and inst.attr.buffer.element.bits == 64:
                found.add("shader-int64-atomic-all-ops")
    return sorted(found)


def limits(lowered: Kernel) -> dict[str, int]:
    """The limits that the kernel needs above WebGPU's defaults, under WebGPU's names."""
    arrays = [list(accesses(loop.body)) for loop in lowered.loops]
    lanes = max(prod(loop.workgroup) for loop in lowered.loops)
    shared = max(sum(shared_bytes(b) for b in each if b.space is Space.SHARED) for each in arrays)
    bound = max(sum(b.space is Space.STORAGE for b in each) for each in arrays)
    wanted = {
        "maxComputeInvocationsPerWorkgroup": (lanes, WEBGPU.max_workgroup_lanes),
        "maxComputeWorkgroupSizeX": (lanes, WEBGPU.max_workgroup_lanes),
        "maxComputeWorkgroupStorageSize": (shared, WEBGPU.max_shared_bytes),
        "maxStorageBuffersPerShaderStage": (bound, WEBGPU.max_storage_buffers),
    }
    return {name: needed for name, (needed, default) in wanted.items() if needed > default}
