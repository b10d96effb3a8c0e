"""The one way that passes change the IR: by rebuilding it through a builder."""

from collections.abc import Sequence
from dataclasses import replace

from lanewise.base.errors import ArgumentError, Code, error
from lanewise.ir.builder import Builder, named
from lanewise.ir.callgraph import callees_first, instructions
from lanewise.ir.inference import Operand, as_value
from lanewise.ir.nodes import Access, Block, Buffer, Function, Inst, Kernel, Loop, Var, walk
from lanewise.ir.types import Type


class Rewriter:
    """Copies a kernel. A pass overrides `rewrite`, or the hooks for types, leaves and buffers.

    An instance is a user's pass when it is called. The built-in passes use `kernel` instead.
    """

    _is_users = False

    views_per_loop = False
    """Whether functions that touch memory need a copy for each parallel loop."""

    def __init__(self) -> None:
        self.b = Builder([])
        self._values: dict[Inst, Inst] = {}
        self._variables: dict[Var, Var] = {}
        self._functions: dict[Function, Function] = {}

    def __call__(self, kernel: Kernel) -> Kernel:
        """Rewrites the host's code too, and verifies each new instruction as it is made."""
        for name in vars(self).keys() & vars(Rewriter).keys():
            if callable(getattr(Rewriter, name)) and not callable(getattr(self, name)):
                raise ArgumentError(f"`self.{name}` hides a method of `Rewriter`; rename it")
        Rewriter.__init__(self)  # a subclass need not have
        self._is_users = True
        try:
            setup = kernel.setup and self.function(kernel.setup)
            return replace(self.kernel(kernel), setup=setup)
        finally:
            Rewriter.__init__(self)  # so that it keeps no IR, and pickles

    def kernel(self, kernel: Kernel) -> Kernel:
        found = instructions(*(loop.body for loop in kernel.loops))
        if type(self).applies_to is not Rewriter.applies_to and not any(
            map(self.applies_to, found)
        ):
            return kernel
        return replace(kernel, loops=tuple(map(self.loop, kernel.loops)))

    def applies_to(self, inst: Inst) -> bool:
        """A kernel with no such instruction is not worth rebuilding."""
        return True

    def loop(self, loop: Loop) -> Loop:
        stale: set[Function] = set()
        for function in callees_first(loop.body):
            if self.views_per_loop and any(
                isinstance(inst.attr, Access)
                or inst.op == "barrier"
                or (inst.op == "call" and inst.attr in stale)
                for inst in walk(function.body)
            ):
                stale.add(function)
                self._functions.pop(function, None)
            self.function(function)
        return replace(loop, body=self.function(loop.body))

    def function(self, old: Function) -> Function:
        if old not in self._functions:
            outer = self.b, self._values, self._variables
            self._values = {p: replace(p, type=self.type(p.type)) for p in old.params}
            self._variables = {}
            params = tuple(self._values.values())
            new = replace(old, params=params, result=self.type(old.result), body=[])
            self.b = Builder(new.body, old.span, checked=self._is_users)
            self.body(old, new)
            self.b, self._values, self._variables = outer
            self._functions[old] = new
        return self._functions[old]

    def body(self, old: Function, new: Function) -> None:
        self.block(old.body)

    def block(self, block: Block) -> None:
        for inst in block:
            if self.b.ended:
                return
            self.b.span = inst.span
            result = self.rewrite(inst, [self.value(arg) for arg in inst.args])
            if result is not None:
                result = self._replacement(inst, result) if self._is_users else result
                self._values[inst] = named(result, inst.name)
                if self._is_users and inst.is_int and result.op == inst.op:
                    result.is_int = True

    def _replacement(self, inst: Inst, given: Operand) -> Inst:
        """What a user's `rewrite` returned, as a value of the new kernel."""
        if given is inst:
            message = f"`rewrite` returned the old `{inst.op}`, which the new kernel lacks"
            fix = "to keep it, return `super().rewrite(inst, args)`"
            raise error(Code.MALFORMED, message, inst.span, fix)
        return as_value(given, inst.type, inst.span)

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        """Builds what replaces `inst`, whose operands have become `args`."""
        b, attr = self.b, inst.attr
        if inst.op == "if":
            if args[0].is_constant:
                self.block(inst.regions[0 if args[0].attr else 1])
            else:
                then, otherwise = map(self.region, inst.regions)
                b.span = inst.span
                b.branch(args[0], then, otherwise)
            return None
        if inst.op == "for":
            attr = self._values[inst.attr] = replace(attr, type=self.type(attr.type))
        elif inst.op == "call":
            attr = self.function(attr)
        elif isinstance(attr, Var):
            attr = self.variable(attr)
        elif isinstance(attr, Access):
            attr = (
                attr
                if (buffer := self.buffer(attr.buffer)) is attr.buffer
                else replace(attr, buffer=buffer)
            )
        regions = tuple(map(self.region, inst.regions))
        b.span = inst.span
        return b.emit(inst.op, args, self.type(inst.type), attr, regions)

    def region(self, block: Block) -> Block:
        with self.b.region() as new:
            self.block(block)
        return new

    def value(self, old: Inst) -> Inst:
        """What an earlier value has become."""
        if old.is_leaf:
            return self.leaf(old)
        if old not in self._values:
            message = f"`rewrite` gave no value for this `{old.op}`, and it is used"
            raise error(Code.MALFORMED, message, old.span, "return what replaces it")
        return self._values[old]

    def bind(self, old: Sequence[Inst], new: Sequence[Inst]) -> None:
        self._values.update(zip(old, new, strict=True))

    def variable(self, old: Var) -> Var:
        if old not in self._variables:
            self._variables[old] = replace(old, type=self.type(old.type))
        return self._variables[old]

    def leaf(self, old: Inst) -> Inst:
        return old

    def type(self, old: Type) -> Type:
        return old

    def buffer(self, old: Buffer) -> Buffer:
        return old
