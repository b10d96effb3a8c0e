"""Writes a lowered kernel as a shader."""

from math import prod

from lanewise.emit.resources import functions_of
from lanewise.emit.shader import Shader
from lanewise.emit.wgsl.declarations import Declarations
from lanewise.emit.wgsl.functions import Line, write_function
from lanewise.emit.wgsl.names import identifier
from lanewise.emit.wgsl.wrapping import wrapped
from lanewise.ir.nodes import Kernel, walk
from lanewise.ir.ops import Trait, with_trait
from lanewise.ir.target import Target


def emit(kernel: Kernel, target: Target) -> Shader:
    """Writes the shader for `kernel`, which must have been through every pass."""
    lanes = {loop.body: prod(loop.workgroup) for loop in kernel.loops}
    functions = functions_of(kernel)
    module = Declarations(functions, list(lanes))
    immediate = module.resources.are_immediate(target)
    bodies = [write_function(module, function, lanes.get(function)) for function in functions]

    ops = {inst.op for function in functions for inst in walk(function.body)}
    inputs = {param.attr for entry in lanes for param in entry.params}
    directives = ["enable f16;"] if "raw_round_f16" in ops else []
    if target.enables_subgroups and (ops | inputs) & with_trait(Trait.SUBGROUP):
        directives += ["enable subgroups;", "diagnostic(off, subgroup_uniformity);"]
    header = [f"// {identifier(kernel.name)}, compiled by Lanewise.", *directives]
    paragraphs: list[list[Line]] = [
        [
            (line, kernel.span if span and span.is_nowhere else span)
            for text, span in part
            for line in wrapped(text)
        ]
        for part in ([(text, kernel.span) for text in header], *module.paragraphs(immediate))
    ]
    paragraphs += bodies
    lines = [line for paragraph in paragraphs for line in (*paragraph, ("", None))]
    text = "\n".join(text for text, _ in lines)
    spans = tuple(span for _, span in lines[:-1])
    return module.resources.shader(kernel, target, text, module.names.__getitem__, spans)
