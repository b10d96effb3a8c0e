"""Passes that remove what WGSL lacks, or what a driver would get wrong.

Floats: `exact_floats` places guards along the `float_flow`, and `opaque` spells them. Memory:
`bounds` checks indices, `memory` picks `views` and `fences`, and `zero_shared` clears groups'
arrays. Faults: `reports` writes those of the numbered `sites`, and `loop_budget` adds one. Types:
`expand` calls the prelude, and `represent` splits and widens. Shape: `loops`, `flatten` and
`limits`. Libraries: `boundary` guards against their callers, and `own_zero` stands in for a host.
"""
