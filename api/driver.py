"""The compile driver: one specialised kernel, lowered and emitted once for each target."""

from lanewise.emit.shader import Shader, emit
from lanewise.ir import effects
from lanewise.ir.errors import ArgumentError, suggestion
from lanewise.ir.nodes import Kernel
from lanewise.ir.printer import print_kernel
from lanewise.ir.target import Options, Target
from lanewise.ir.validate import validate
from lanewise.lowering import passes


class Program:
    def __init__(self, kernel: Kernel, options: Options) -> None:
        self.kernel = kernel
        self.options = options
        self.formulas = {a.key: a for a in kernel.arguments if a.formula is not None}
        self.has_setup = effects.host_code(kernel) is not None
        self._shaders: dict[Target, Shader] = {}
        self._valid_for: set[Target] = set()

    def validate(self, target: Target) -> None:
        if target not in self._valid_for:
            validate(self.kernel, target, self.options)
            self._valid_for.add(target)

    def shader(self, target: Target) -> Shader:
        shader = self._shaders.get(target)
        if shader is None:
            lowered = passes.lower(self.kernel, target, self.options)
            shader = self._shaders[target] = emit(lowered, target)
        return shader

    def ir(self, stage: str, target: Target) -> str:
        wanted = passes.STAGES[-1] if stage == "lowered" else stage
        if wanted not in passes.STAGES:
            known = (*passes.STAGES, "lowered")
            hint = suggestion(str(stage), known) or f"the stages are {', '.join(known)}"
            raise ArgumentError(f"there is no stage {stage!r}; {hint}")
        stages = passes.stages(self.kernel, target, self.options)
        return print_kernel(next(kernel for name, kernel in stages if name == wanted))
