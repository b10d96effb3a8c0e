"""Writes SPIR-V 1.3 for Vulkan 1.1, which computes what the WGSL of the same IR does.

`writer` puts together the `declarations` and the `functions`. A function's control flow is written
there, and its other instructions by `arithmetic` and `memory`, all into a `body`. Below them,
`types` makes each type and constant once, `binary` holds the sections, and `codes` has the format's
numbers.

Two readers must agree on a module: a Vulkan driver, and naga, through which wgpu runs it. naga
takes an integer's signedness from its type and not from the opcode, so the two always match here.
"""
