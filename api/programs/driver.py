"""The compile driver: one specialised kernel, lowered and emitted once for each target."""

import pickle
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.base import disk_cache
from lanewise.base.collector import collector_paused
from lanewise.base.errors import ArgumentError, suggestion
from lanewise.emit.shader import Shader
from lanewise.ir import dims, effects, schedule
from lanewise.ir.callgraph import accesses, instructions
from lanewise.ir.nodes import Inst, Kernel, Space
from lanewise.ir.target import Options, Target

if TYPE_CHECKING:
    from lanewise.ir.interpreter.host_code import HostCode


class Program:
    """The passes and the emitter are imported on first use, which a warm cache never makes."""

    def __init__(self, kernel: Kernel, options: Options, name: str | None = None) -> None:
        self.name = name or kernel.name
        self.kernel = kernel
        self.options = options
        self.formulas = {a.key: a for a in kernel.arguments if a.formula is not None}
        self.has_setup = effects.host_code(kernel) is not None
        self.is_scheduled = schedule.is_scheduled(kernel)
        self._shaders: dict[tuple[Target, str], Shader] = {}
        self._valid_for: set[Target] = set()

    @cached_property
    def setup_instructions(self) -> list[Inst]:
        setup = effects.host_code(self.kernel)
        return list(instructions(setup)) if setup else []

    @cached_property
    def host_code(self) -> "HostCode":
        """What makes the launches of a scheduled kernel."""
        from lanewise.ir.interpreter.host_code import HostCode

        return HostCode(self.kernel)

    @cached_property
    def shape_keys(self) -> frozenset[str]:
        """The arguments that the host must know, to size arrays and to run the setup."""
        leaves = [size for buffer in self.kernel.buffers for size in buffer.shape]
        return _keys(leaves + [arg for inst in self.setup_instructions for arg in inst.args])

    @cached_property
    def size_keys(self) -> frozenset[str]:
        """The arguments that sizes, extents, formulas and the setup's results depend on."""
        used = {size for buffer in self.kernel.buffers for size in buffer.shape}
        used.update(extent for loop in self.kernel.loops for extent in loop.extents)
        used.update(argument.leaf() for argument in self.formulas.values())
        for inst in reversed(self.setup_instructions):
            # The setup builds each struct that is a parameter, but may need only one field of it.
            if inst.op != "construct" or inst in used:
                used.update(inst.args)
        return _keys(used)

    @cached_property
    def step_keys(self) -> frozenset[str]:
        """The arguments that may decide how often a loop runs."""
        return _keys(schedule.deciding(self.kernel))

    @cached_property
    def _uses(self) -> list[tuple[str, Inst]]:
        found = accesses(*(loop.body for loop in self.kernel.loops)).items()
        return [
            (b.slot, use)
            for b, uses in found
            if b.space is Space.STORAGE
            for use in uses
            if use.op != "in_bounds"
        ]

    @cached_property
    def needs_read_only_inputs(self) -> bool:
        """Whether its barriers or atomics could be refused if an input's memory were writable."""
        has_atomics = any(use.op not in ("load", "store") for _, use in self._uses)
        return has_atomics or any(loop.cooperative for loop in self.kernel.loops)

    @cached_property
    def touched_slots(self) -> frozenset[str]:
        return frozenset(slot for slot, _ in self._uses)

    @cached_property
    def written_slots(self) -> frozenset[str]:
        return frozenset(slot for slot, use in self._uses if use.op != "load")

    def validate(self, target: Target) -> None:
        from lanewise.ir.validate import validate

        if target not in self._valid_for:
            validate(self.kernel, target, self.options)
            self._valid_for.add(target)

    def shader(self, target: Target, language: str | None = None) -> Shader:
        """In `language`, or else in the one that the option `emit` names."""
        key = target, language or self.options.emit
        shader = self._shaders.get(key)
        if shader is None:
            shader = self._shaders[key] = self._load_or_compile(*key)
        return shader

    @cached_property
    def content(self) -> bytes | None:
        """All that the frontend made, spans and source too, so nothing can be left out of a key."""
        try:
            return pickle.dumps(self.kernel)
        except RecursionError:
            return None

    def _load_or_compile(self, target: Target, language: str) -> Shader:
        if self.content is None:
            return self._compile(target, language)
        settings = repr((self.options, target, language, sys.version, np.__version__)).encode()
        key = disk_cache.compiler_version() + settings + self.content
        shader: Shader = pickle.loads(
            disk_cache.fetch("kernel", key, lambda: pickle.dumps(self._compile(target, language)))
        )
        return shader

    @collector_paused()
    def _compile(self, target: Target, language: str) -> Shader:
        from lanewise.lowering import passes

        options = replace(self.options, emit=language)
        lowered = passes.lower(self.kernel, target, options)
        if language == "spirv":
            from lanewise.emit.spirv import writer as spirv

            return spirv.emit(lowered, target, options)
        from lanewise.emit.wgsl import writer as wgsl

        return wgsl.emit(lowered, target)

    def stages_until(self, stage: str, target: Target) -> list[tuple[str, Kernel]]:
        from lanewise.lowering import passes

        wanted = passes.STAGES[-1] if stage == "lowered" else stage
        if wanted not in passes.STAGES:
            known = (*passes.STAGES, "lowered")
            hint = suggestion(str(stage), known) or f"the stages are {', '.join(known)}"
            raise ArgumentError(f"there is no stage {stage!r}; {hint}")
        stages = passes.stages(self.kernel, target, self.options)
        return list(islice(stages, passes.STAGES.index(wanted) + 1))


def _keys(values: Iterable[Inst]) -> frozenset[str]:
    arguments: list[Any] = [value.attr for value in values if value.op == "arg"]
    formulas = (a.key if a.formula is None else a.formula for a in arguments)
    return frozenset(name for formula in formulas for name in dims.names(formula))
