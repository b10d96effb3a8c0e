"""Turns variables into plain values wherever one assignment is known to reach a read.

A variable that the user reassigns in straight-line code stays a variable, so that the WGSL keeps
the shape of the source; drivers see through that anyway. Even then, constants are forwarded and
repeated reads are shared, which is what range analysis needs.

As the first pass, it rebuilds even a kernel with no variables, which folds IR that was handwritten.
"""

from lanewise.ir.builder import named
from lanewise.ir.effects import assigned_in
from lanewise.ir.nodes import Block, Function, Inst, Kernel, Var
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import BOOL, I32
from lanewise.lowering.settings import Settings


def run(kernel: Kernel, _: Settings) -> Kernel:
    return _Promote().kernel(kernel)


def forward(kernel: Kernel, _: Settings) -> Kernel:
    """The same, but without regard for the source's shape where other passes need the values."""
    return _Promote(eager=True).kernel(kernel)


def _steers(variable: Var) -> bool:
    """Indices and conditions are what range analysis and wide loads look at."""
    return variable.type in (I32, BOOL)


def _must_stay(block: Block, reaching: set[Var], found: set[Var], eager: bool) -> None:
    """Adds to `found` the variables of `block` that cannot, or should not, become values."""
    set_here: set[Var] = set()
    for inst in block:
        if inst.op == "get" and inst.attr not in reaching:
            found.add(inst.attr)
        elif inst.op == "set":
            if (
                inst.attr in set_here
                and not inst.attr.generated
                and not (eager and _steers(inst.attr))
            ):
                found.add(inst.attr)
            if inst.args[0].op != "param":
                set_here.add(inst.attr)
            reaching.add(inst.attr)
        elif inst.regions:
            assigned = assigned_in(*inst.regions)
            before = reaching & assigned if inst.op == "if" else set()
            for region in inst.regions:
                reaching -= assigned
                reaching |= before
                _must_stay(region, reaching, found, eager)
            reaching -= assigned


class _Promote(Rewriter):
    """Keeps each variable's current value, and uses that in place of reading it."""

    def __init__(self, eager: bool = False) -> None:
        super().__init__()
        self._eager = eager

    def body(self, old: Function, new: Function) -> None:
        self._staying: set[Var] = set()
        self._current: dict[Var, Inst] = {}
        _must_stay(old.body, set(), self._staying, self._eager)
        self.block(old.body)

    def region(self, block: Block) -> Block:
        outer = self._current
        self._current = dict(outer)
        new = super().region(block)
        self._current = outer
        return new

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        variable = inst.attr
        if inst.op == "get":
            if variable not in self._current:
                self._current[variable] = self.b.get(self.variable(variable))
            return self._current[variable]
        if inst.op == "set":
            if variable not in self._staying:
                self._current[variable] = named(
                    args[0], None if variable.generated else variable.name
                )
                return None
            self._current.pop(variable, None)
            if args[0].is_constant or (self._eager and _steers(variable) and args[0].op != "get"):
                self._current[variable] = args[0]
        if not inst.regions or (inst.op == "if" and args[0].is_constant):
            return super().rewrite(inst, args)
        assigned = assigned_in(*inst.regions)
        if inst.op != "if":
            self._forget(assigned)
        super().rewrite(inst, args)
        self._forget(assigned)
        return None

    def _forget(self, variables: set[Var]) -> None:
        for variable in variables:
            self._current.pop(variable, None)
