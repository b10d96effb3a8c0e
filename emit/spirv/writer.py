"""Writes a lowered kernel as a SPIR-V module."""

from math import prod

from lanewise.emit.resources import Resources, functions_of
from lanewise.emit.shader import Shader
from lanewise.emit.spirv.binary import shortened, string
from lanewise.emit.spirv.codes import GL_COMPUTE, LOCAL_SIZE, Op
from lanewise.emit.spirv.declarations import Declarations
from lanewise.emit.spirv.functions import write_function
from lanewise.ir.nodes import Function, Kernel
from lanewise.ir.target import Options, Target


def emit(kernel: Kernel, target: Target, options: Options) -> Shader:
    """Writes the module for `kernel`, which must have been through every pass."""
    lanes = {loop.body: prod(loop.workgroup) for loop in kernel.loops}
    functions = functions_of(kernel)
    resources = Resources(functions)
    module = Declarations(kernel, resources, target, options)
    for function in functions:
        write_function(module, function, is_entry=function in lanes)
    binary = module.binary
    for entry, count in lanes.items():
        own, inputs = module.functions[entry], map(module.input, entry.params)
        binary.entry_points.add(Op.EntryPoint, GL_COMPUTE, own, *string(_name(entry)), *inputs)
        binary.execution_modes.add(Op.ExecutionMode, own, LOCAL_SIZE, count, 1, 1)
    return resources.shader(kernel, target, binary.to_bytes(), _name)


def _name(entry: Function) -> str:
    return shortened(entry.name)
