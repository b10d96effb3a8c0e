"""The part of a kernel that runs on the host, and the values that it hands to the loops."""

from lanewise.ir import dims
from lanewise.ir.builder import Builder
from lanewise.ir.dims import Dim
from lanewise.ir.nodes import Argument, Buffer, Inst, Loop, Var, constant
from lanewise.ir.types import I32, Scalar

_MAX_FORMULA_DEPTH = 8


class Host:
    """A kernel's arguments, arrays and loops, as they are found."""

    def __init__(self, setup: Builder) -> None:
        self.setup = setup
        self.arguments: list[Argument] = []
        self.buffers: list[Buffer] = []
        self.loops: list[Loop] = []
        self._formulas: dict[Dim, Inst] = {}
        self._captured: dict[Inst | Var, Inst] = {}

    def argument(self, key: str, name: str, type_: Scalar, is_size: bool = False) -> Inst:
        argument = Argument(key, name, type_, is_size)
        self.arguments.append(argument)
        if is_size:
            self._formulas[key] = argument.leaf()
        return argument.leaf()

    def size(self, formula: Dim, name: str, is_size: bool) -> Inst:
        """Gives the leaf for a formula. Equal formulas share one, so passes can compare sizes."""
        if isinstance(formula, int):
            return constant(I32, formula)
        if formula not in self._formulas:
            leaf = self._formulas[formula] = self.argument(f"<{len(self.arguments)}>", name, I32)
            leaf.attr.formula = formula
        # An extent may be negative, but not once it is the size of an array as well.
        self._formulas[formula].attr.is_size |= is_size
        return self._formulas[formula]

    def extent(self, value: Inst, name: str, is_size: bool = False) -> Inst:
        """Gives a leaf for an integer that the host needs: a loop's extent or an array's size."""
        formula = _formula(value, _MAX_FORMULA_DEPTH)
        if formula is None:
            formula = self.capture(self.setup, value).attr.key
        leaf = self.size(formula, value.name or name, is_size)
        if leaf.type == value.type:
            self._captured[value] = leaf
        return leaf

    def capture(self, b: Builder, source: Inst | Var) -> Inst:
        """Makes a host value or variable available in the current loop, which `b` is building."""
        if source not in self._captured:
            value = self.setup.get(source) if isinstance(source, Var) else source
            if not isinstance(source.type, Scalar):
                parts = self.setup.components(value)
                return b.construct([self.capture(b, part) for part in parts], source.type)
            if not value.is_leaf:
                key = f"<{len(self.arguments)}>"
                leaf = self.argument(key, source.name or "value", source.type)
                self.setup.emit("bind", [value], attr=leaf.attr)
                value = leaf
            self._captured[source] = value
        return self._captured[source]

    def is_exact(self, value: Inst | Var) -> bool:
        """Whether `value` is an extent with a formula, which the host checks for overflow."""
        leaf = self._captured.get(value)
        if isinstance(value, Var) or leaf is None or leaf.op != "arg":
            return False
        return _formula(value, _MAX_FORMULA_DEPTH) is not None and leaf.attr.formula is not None

    def finish_loop(self, loop: Loop) -> None:
        self.loops.append(loop)
        # Variables may change before the next loop; values cannot.
        self._captured = {k: v for k, v in self._captured.items() if isinstance(k, Inst)}


def _formula(value: Inst, depth: int) -> "Dim | None":
    """`value` as a dimension expression, which the host evaluates with no interpreter."""
    if value.is_constant:
        return int(value.attr)
    if value.op == "arg":
        formula: Dim = value.attr.key if value.attr.formula is None else value.attr.formula
        return formula
    if value.type is not I32 or value.op not in dims.OPERATIONS or not depth:
        return None
    left, right = (_formula(arg, depth - 1) for arg in value.args)
    return None if left is None or right is None else (value.op, left, right)
