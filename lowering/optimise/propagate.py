"""Moves a constant or a kernel's scalar into a function that every call passes it to."""

from lanewise.ir.callgraph import callees_first, calls_in
from lanewise.ir.nodes import Function, Inst, Kernel
from lanewise.ir.rewriter import Rewriter
from lanewise.lowering.settings import Settings


def run(kernel: Kernel, _: Settings) -> Kernel:
    return _Propagate(kernel).kernel(kernel)


class _Propagate(Rewriter):
    """Drops each parameter that always gets the same leaf, and uses the leaf."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self._fixed: dict[Inst, Inst] = {}
        # A loop's body, such as a library's function, also has callers that are not in view.
        passed = {param: {param} for loop in kernel.loops for param in loop.body.params}
        for function in reversed(callees_first(*(loop.body for loop in kernel.loops))):
            for param in function.params:
                values = passed.get(param, set())
                if len(values) == 1 and (value := values.pop()).is_leaf:
                    self._fixed[param] = value
            for call in calls_in(function):
                for param, arg in zip(call.attr.params, call.args, strict=True):
                    passed.setdefault(param, set()).add(self._fixed.get(arg, arg))

    def applies_to(self, inst: Inst) -> bool:
        return bool(self._fixed)

    def body(self, old: Function, new: Function) -> None:
        new.params = tuple(self.value(param) for param in old.params if param not in self._fixed)
        self.block(old.body)

    def value(self, old: Inst) -> Inst:
        return self._fixed.get(old) or super().value(old)

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if inst.op == "call":
            args = [x for p, x in zip(inst.attr.params, args, strict=True) if p not in self._fixed]
        return super().rewrite(inst, args)
