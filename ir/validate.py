"""Holds a kernel against a target's capabilities."""

from math import prod

from lanewise.base.errors import Code, error
from lanewise.ir import handover, wide_atomics
from lanewise.ir.callgraph import accesses, instructions
from lanewise.ir.nodes import Buffer, Inst, Kernel, Loop, Space
from lanewise.ir.ops import OPS, Trait
from lanewise.ir.reports import STATUS_SLOT
from lanewise.ir.target import Options, Target
from lanewise.ir.types import F64, scalars_in

TABLES_SLOT = "<tables>"
_HIDDEN = {STATUS_SLOT: "one for faults and `print`", TABLES_SLOT: "one for constant tables"}
_ANOTHER_TARGET = "or use a device that has it (`lanewise devices` lists them)"


def validate(kernel: Kernel, target: Target, options: Options) -> None:
    """Checks what the source itself asks for: features, lanes and shared memory."""
    for loop in kernel.loops:
        for inst in instructions(loop.body):
            _check_features(inst, target, options)
        for buffer, uses in accesses(loop.body).items():
            wide_atomics.check(buffer, uses, target, options)
        lanes = prod(loop.workgroup)
        if lanes > target.max_workgroup_lanes:
            raise error(
                Code.TARGET_LIMIT,
                f"this loop needs a workgroup of {lanes:,} lanes, and {target.name} allows "
                f"{target.max_workgroup_lanes:,}",
                loop.body.span,
                f"use `workgroup={target.max_workgroup_lanes}` or fewer, {_ANOTHER_TARGET}",
            )
        _check_shared_memory(loop, target)


def validate_lowered(kernel: Kernel, target: Target) -> None:
    """Checks what lowering adds to: bindings and shared memory."""
    for loop in kernel.loops:
        _check_shared_memory(loop, target)
        slots = [b.slot for b in accesses(loop.body) if b.space is Space.STORAGE]
        if len(slots) > target.max_storage_buffers:
            hidden = [text for slot, text in _HIDDEN.items() if slot in slots]
            hidden += ["one for 64-bit min and max"] * any(map(handover.is_slot, slots))
            among = f" ({' and '.join(hidden)} among them)" if hidden else ""
            raise error(
                Code.TARGET_LIMIT,
                f"this loop needs {len(slots)} storage buffers{among}, and {target.name} allows "
                f"{target.max_storage_buffers}",
                loop.body.span,
                "stack arrays of one type into one array with another axis, or split the loop",
            )


def _check_features(inst: Inst, target: Target, options: Options) -> None:
    op = OPS[inst.op]
    if op.has(Trait.SUBGROUP) and not target.subgroups:
        raise error(
            Code.FEATURE,
            f"`{inst.op}` needs subgroups, which {target.name} lacks",
            inst.span,
            f"exchange values through `shared` memory, {_ANOTHER_TARGET}",
        )
    if options.native_int64 and not target.int64:
        types = (t for value in (inst, *inst.args) for t in scalars_in(value.type))
        if any(t.plain.bits == 64 for t in types):
            raise error(
                Code.FEATURE,
                f'int64="native" needs 64-bit integers in shaders, which {target.name} lacks',
                inst.span,
                f'use int64="emulate", which gives the same bits, {_ANOTHER_TARGET}',
            )
    is_f64 = any(t.plain is F64 for value in (inst, *inst.args) for t in scalars_in(value.type))
    if is_f64 and options.native_float64 and not target.f64:
        raise error(
            Code.FEATURE,
            f'float64="native" needs f64 in shaders, which {target.name} lacks',
            inst.span,
            f'use float64="auto", {_ANOTHER_TARGET}',
        )


def shared_bytes(buffer: Buffer) -> int:
    element = sum(t.widened.bits // 8 for t in scalars_in(buffer.element))
    return -(-buffer.fixed_size * element // 16) * 16  # WebGPU rounds each variable up


def _check_shared_memory(loop: Loop, target: Target) -> None:
    shared = [buffer for buffer in accesses(loop.body) if buffer.space is Space.SHARED]
    needed = sum(map(shared_bytes, shared))
    if needed > target.max_shared_bytes:
        raise error(
            Code.TARGET_LIMIT,
            f"this loop needs {needed:,} bytes of shared memory, and {target.name} allows "
            f"{target.max_shared_bytes:,}",
            max(shared, key=shared_bytes).span,
            f"make the shared arrays smaller (an element takes 4 bytes or more), {_ANOTHER_TARGET}",
        )
