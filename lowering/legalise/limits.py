"""Keeps functions within the limits of WGSL itself, which browsers enforce and naga does not.

Parameters beyond the limit are packed into tuples. Loops that are nested too deeply are refused.
"""

from lanewise.base.errors import Code, error
from lanewise.ir.builder import named
from lanewise.ir.callgraph import callees_first
from lanewise.ir.nodes import Block, Function, Inst, Kernel, parameter
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.target import WEBGPU
from lanewise.ir.types import Tuple
from lanewise.lowering.settings import Settings

MAX_PARAMETERS = 255
MAX_NESTING = 62
"""Chromium allows 127 levels, and counts a statement and its block as one each."""


def run(kernel: Kernel, settings: Settings) -> Kernel:
    if settings.target.name == WEBGPU.name:
        for function in callees_first(*(loop.body for loop in kernel.loops)):
            _check_nesting(function.body, 0)
    return _Pack().kernel(kernel)


def _check_nesting(block: Block, depth: int) -> None:
    for inst in block:
        if inst.regions and depth == MAX_NESTING:
            message = f"in WGSL this is nested more than {MAX_NESTING} deep, which browsers refuse"
            raise error(Code.TARGET_LIMIT, message, inst.span, "move the inner loops to a function")
        for region in inst.regions:
            _check_nesting(region, depth + 1)


def _in_groups(values: list[Inst]) -> list[list[Inst]]:
    """The limit on a statement's tokens keeps the groups themselves fewer than `MAX_PARAMETERS`."""
    return [values[k : k + MAX_PARAMETERS] for k in range(0, len(values), MAX_PARAMETERS)]


class _Pack(Rewriter):
    """Passes the arguments of an oversized call in tuples."""

    def applies_to(self, inst: Inst) -> bool:
        return inst.op == "call" and len(inst.args) > MAX_PARAMETERS

    def body(self, old: Function, new: Function) -> None:
        if len(old.params) > MAX_PARAMETERS:
            groups = _in_groups(list(old.params))
            types = (Tuple(tuple(param.type for param in group)) for group in groups)
            new.params = tuple(parameter(type_, "arguments") for type_ in types)
            for group, packed in zip(groups, new.params, strict=True):
                items = zip(self.b.components(packed), group, strict=True)
                self.bind(group, [named(item, param.name) for item, param in items])
        self.block(old.body)

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if self.applies_to(inst):
            args = [self.b.construct(group) for group in _in_groups(args)]
        return super().rewrite(inst, args)
