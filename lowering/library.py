"""Lowers functions for a shader that someone else writes.

They go through a kernel's passes, each as the body of a loop of its own. No pass changes such a
body's parameters or assumes anything of them, and functions still share what they call.
"""

from collections.abc import Sequence
from dataclasses import replace

from lanewise.ir.nodes import Function
from lanewise.ir.validate import validate
from lanewise.lowering.legalise import boundary, own_zero
from lanewise.lowering.obstacles import as_kernel
from lanewise.lowering.passes import PASSES
from lanewise.lowering.settings import Settings

# These serve entry points and the memory that a host binds.
_FOR_LAUNCHES = ("coverage", "dispatch", "widen", "zero-shared", "loop-budget", "reports")


def lower(functions: Sequence[Function], settings: Settings) -> list[Function]:
    """Gives each function lowered. They must differ, and `obstacles` must find nothing in them."""
    # The device's f16 needs an `enable`, which must come before all of the caller's declarations.
    target = replace(settings.target, rounds_f16=False)
    settings = Settings(target, replace(settings.options, bounds="unchecked"), has_bindings=False)
    kernel = as_kernel(*functions)
    validate(kernel, target, settings.options)
    kernel = boundary.drop_reports(kernel)
    for step in PASSES:
        if step.name not in _FOR_LAUNCHES:
            kernel = step.apply(kernel, settings)
        if step.name == "exact-floats":
            kernel = boundary.run(kernel, settings)
    return [loop.body for loop in own_zero.run(kernel).loops]
