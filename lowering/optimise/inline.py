"""Inlines calls, where that lets another pass see more or the compiler made the function itself.

Drivers inline everything in the end, so any other function stays, and keeps its name in the WGSL.
"""

from collections.abc import Callable

from lanewise.ir import effects
from lanewise.ir.nodes import Access, Block, Function, Inst, Kernel, Var, constant, ends, walk
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import VOID
from lanewise.lowering import budget
from lanewise.lowering.optimise import promote
from lanewise.lowering.optimise.simplify import Simplify
from lanewise.lowering.settings import Settings

_LARGEST_INLINED = 1000
_TRIVIAL = 8


def run(kernel: Kernel, settings: Settings) -> Kernel:
    inliner = _SimplifyingInline if settings.options.optimize else _Inline
    return inliner(lambda callee: callee.inline).kernel(promote.run(kernel, settings))


def inline_calls(kernel: Kernel, _: Settings) -> Kernel:
    """Those that index arrays, whose checks only the caller can prove, or ignore an argument."""

    def is_worth_it(callee: Function) -> bool:
        indexes = any(isinstance(inst.attr, Access) for inst in walk(callee.body))
        ignores = not {arg for inst in walk(callee.body) for arg in inst.args}.issuperset(
            callee.params
        )
        limit = _LARGEST_INLINED if indexes else _TRIVIAL if ignores else -1
        return budget.size(callee.body) <= limit and can_inline(callee.body)

    return _Inline(is_worth_it).kernel(kernel)


def inline_where(kernel: Kernel, wanted: Callable[[Function], bool]) -> Kernel:
    """`wanted` sees each callee with its own calls inlined, and must check `can_inline`."""
    return _Inline(wanted).kernel(kernel)


def can_inline(block: Block) -> bool:
    """Whether each `return` can be the last thing that runs, with no code written twice."""
    for inst in block:
        if inst.regions and "return" in effects.exits_of([inst]):
            if inst.op != "if" or not any(map(ends, inst.regions)):
                return False
            going_on = [region for region in inst.regions if not ends(region)]
            if not all(map(can_inline, inst.regions)) or any(map(effects.exits_of, going_on)):
                return False
    return True


def _read_unset(block: Block, assigned: set[Var]) -> set[Var]:
    """The variables whose initial zero can be read. It adds those surely set to `assigned`."""
    found = set()
    for inst in block:
        if inst.op == "get" and inst.attr not in assigned:
            found.add(inst.attr)
        elif inst.op == "set":
            assigned.add(inst.attr)
        inner = [(set(assigned), region) for region in inst.regions]
        found.update(*(_read_unset(region, own) for own, region in inner))
        if inst.op == "if" and not ends([inst]):
            assigned |= set.intersection(*(own for own, region in inner if not ends(region)))
    return found


class _Inline(Rewriter):
    """Replaces each call of a function that is `wanted` by that function's body."""

    def __init__(self, wanted: Callable[[Function], bool]) -> None:
        super().__init__()
        self._wanted = wanted
        self._decided: dict[Function, bool] = {}

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if inst.op != "call":
            return super().rewrite(inst, args)
        callee = self.function(inst.attr)
        if callee not in self._decided:
            self._decided[callee] = self._wanted(callee)
        if not self._decided[callee]:
            return self.b.call(callee, *args)
        outer, self._variables = self._variables, {}
        self.bind(callee.params, args)
        unset = _read_unset(callee.body, set())
        for variable in dict.fromkeys(i.attr for i in walk(callee.body) if i.op == "get"):
            if variable in unset:
                self.b.set(self.variable(variable), constant(variable.type, 0))
        result = Var(f"{callee.name}_result", callee.result, generated=True)
        start = len(self.b.block)
        value = self._until_return(callee.body, result, nested=False)
        for copied in walk(self.b.block[start:]):
            if copied.span.is_compilers:
                copied.span = inst.span
        self.b.span = inst.span
        self._variables = outer
        return value or (None if callee.result == VOID else self.b.get(result))

    def _until_return(self, block: Block, result: Var, nested: bool) -> Inst | None:
        """Gives the returned value, unless a branch chooses it and it is left in `result`."""
        b = self.b
        for position, inst in enumerate(block):
            if inst.op == "return":
                value = self.value(inst.args[0]) if inst.args else None
                if value and nested:
                    b.span = inst.span
                    b.set(result, value)
                return value
            if inst.op == "if" and "return" in effects.exits_of([inst]):
                condition, arms = self.value(inst.args[0]), []
                for region in inst.regions:
                    with b.region() as arm:
                        rest = [] if ends(region) else block[position + 1 :]
                        self._until_return(region + rest, result, nested=True)
                    arms.append(arm)
                b.span = inst.span
                b.branch(condition, *arms)
                return None
            self.block([inst])
        return None

    def function(self, old: Function) -> Function:
        """What has been inlined calls functions that are already rewritten."""
        new = super().function(old)
        return self._functions.setdefault(new, new)


class _SimplifyingInline(_Inline, Simplify):
    """Inlines, and simplifies the integer arithmetic that this brings together."""
