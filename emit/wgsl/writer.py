"""Writes a lowered kernel as a shader."""

from hashlib import sha256
from math import prod

import numpy as np

from lanewise.emit.shader import Binding, Entry, Shader, param_layout
from lanewise.emit.wgsl.declarations import Declarations
from lanewise.emit.wgsl.functions import Line, write_function
from lanewise.emit.wgsl.names import identifier
from lanewise.emit.wgsl.wrapping import wrapped
from lanewise.ir.callgraph import accesses, callees_first
from lanewise.ir.nodes import Kernel, Space, walk
from lanewise.ir.ops import Trait, with_trait
from lanewise.ir.target import Target


def emit(kernel: Kernel, target: Target) -> Shader:
    """Writes the shader for `kernel`, which must have been through every pass."""
    lanes = {loop.body: prod(loop.workgroup) for loop in kernel.loops}
    functions = [f for f in callees_first(*lanes) if f not in lanes] + list(lanes)
    module = Declarations(functions, list(lanes))
    immediate = 0 < param_layout(module.fields).size <= target.max_immediate_bytes
    bodies = [write_function(module, function, lanes.get(function)) for function in functions]

    ops = {inst.op for function in functions for inst in walk(function.body)}
    inputs = {param.attr for entry in lanes for param in entry.params}
    directives = ["enable f16;"] if "raw_round_f16" in ops else []
    if target.enables_subgroups and (ops | inputs) & with_trait(Trait.SUBGROUP):
        directives += ["enable subgroups;", "diagnostic(off, subgroup_uniformity);"]
    header = [f"// {identifier(kernel.name)}, compiled by Lanewise.", *directives]
    paragraphs: list[list[Line]] = [
        [(line, span) for text, span in part for line in wrapped(text)]
        for part in ([(text, kernel.span) for text in header], *module.paragraphs(immediate))
    ]
    paragraphs += bodies
    lines = [line for paragraph in paragraphs for line in (*paragraph, ("", None))]
    text = "\n".join(text for text, _ in lines)

    entries, seen, overwrites = [], set[str](), set[str]()
    for loop in kernel.loops:
        stored = [buffer for buffer in accesses(loop.body) if buffer.space is Space.STORAGE]
        bindings = tuple(Binding(module.bindings[b.slot], b.slot, b.writable) for b in stored)
        entries.append(
            Entry(
                module.names[loop.body],
                loop.extents,
                loop.indices_a_group,
                loop.most_groups,
                bindings,
            )
        )
        overwrites |= loop.overwrites - seen
        seen |= {buffer.slot for buffer in stored}
    return Shader(
        text,
        sha256(text.encode()).hexdigest(),
        tuple(entries),
        tuple(kernel.span if span and span.is_nowhere else span for _, span in lines[:-1]),
        kernel.sites,
        tuple(module.fields),
        immediate,
        {
            buffer.slot: np.array([word.attr for word in buffer.data], np.uint32).tobytes()
            for buffer in module.buffers
            if buffer.data and buffer.space is Space.STORAGE
        },
        frozenset(overwrites),
    )
