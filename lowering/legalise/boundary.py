"""Guards a library's functions against callers that Lanewise did not compile.

Such a caller holds a narrow value in 32 bits, and may leave anything in the others, so a narrow
argument is converted on the way in. Its float arithmetic has no guards, and a driver that inlines
the call could merge it with the function's, so floats are hidden on the way in and on the way out.
"""

from collections.abc import Callable

from lanewise.ir.builder import Builder, named
from lanewise.ir.nodes import Function, Inst, Kernel, walk
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import BOOL, F32, Scalar, Vector, element_of
from lanewise.lowering.legalise.float_flow import FloatFlow, has_floats
from lanewise.lowering.settings import Settings

# These pass a float on, or round it, so nothing is left for a driver to merge with its making.
_NO_ARITHMETIC = ("set", "return", "select", "neg", "abs", "cast", "bitcast")
# These end in no arithmetic of the function's that a driver can see.
_SETTLED = ("param", "const", "cast", "bitcast", "load", "opaque")


def run(kernel: Kernel, settings: Settings) -> Kernel:
    return _Boundary(kernel, settings).kernel(kernel)


def drop_reports(kernel: Kernel) -> Kernel:
    """Removes faults and `print`s, all of which `obstacles` has shown that no call reaches."""
    return _DropReports().kernel(kernel)


class _DropReports(Rewriter):
    """Copies everything but faults and `print`s."""

    def applies_to(self, inst: Inst) -> bool:
        return inst.op in ("fault", "print")

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        return None if self.applies_to(inst) else super().rewrite(inst, args)


def _each_part(b: Builder, value: Inst, change: Callable[[Builder, Inst], Inst]) -> Inst:
    """Applies `change` to each scalar in `value`, and to each vector of f32 as a whole."""
    type_ = value.type
    if isinstance(type_, Scalar) or (isinstance(type_, Vector) and type_.element is F32):
        return change(b, value)
    return b.construct([_each_part(b, part, change) for part in b.components(value)], type_)


def _narrowed(b: Builder, value: Inst) -> Inst:
    type_ = element_of(value.type)
    if type_.bits >= 32 or type_ is BOOL:
        return value
    return b.cast(b.emit("recast", [value], type_.widened), type_)


def _hidden(b: Builder, value: Inst) -> Inst:
    return b.op("opaque", value) if has_floats(value.type) else value


class _Boundary(Rewriter):
    """Converts and hides the arguments of each loop's body, and hides its results."""

    def __init__(self, kernel: Kernel, settings: Settings) -> None:
        super().__init__()
        self._public = {loop.body for loop in kernel.loops}
        self._hidden_params: set[Inst] = set()
        self._hidden_returns: set[Inst] = set()
        if settings.options.fast_math is not True:
            flow = FloatFlow(kernel)
            self._hidden_params = flow.sources(
                arg
                for inst in flow.users
                if inst.op == "store" or (has_floats(inst.type) and inst.op not in _NO_ARITHMETIC)
                for arg in inst.args
            )
            self._hidden_returns = {
                inst
                for function in self._public
                for inst in walk(function.body)
                if inst.op == "return"
                and any(x.op not in _SETTLED for x in flow.sources(inst.args))
            }

    def body(self, old: Function, new: Function) -> None:
        for param in old.params if old in self._public else ():
            value = _each_part(self.b, self.value(param), _narrowed)
            if param in self._hidden_params:
                value = _each_part(self.b, value, _hidden)
            self.bind([param], [named(value, param.name)])
        self.block(old.body)

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if inst in self._hidden_returns:
            args = [_each_part(self.b, args[0], _hidden)]
        return super().rewrite(inst, args)
