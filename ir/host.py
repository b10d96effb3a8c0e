"""The part of a kernel that runs on the host, and the values that it hands to the loops."""

from collections.abc import Sequence

from lanewise.base.source import Span
from lanewise.ir import dims
from lanewise.ir.builder import Builder, named
from lanewise.ir.dims import Dim
from lanewise.ir.headings import Kind, Parameter, dimensions_of
from lanewise.ir.nodes import Argument, Buffer, Inst, Loop, Space, Var, constant
from lanewise.ir.records import fields_of, new_buffer
from lanewise.ir.types import I32, Scalar, Type, labels_of, stored

_MAX_FORMULA_DEPTH = 8


def scratch_slot(position: int) -> str:
    return f"<scratch {position}>"


def is_scratch(buffer: Buffer) -> bool:
    return buffer.slot.startswith("<scratch ")


def implied_keys(parameters: tuple[Parameter, ...]) -> dict[str, Scalar | None]:
    """The arguments that a call gives: each scalar with its type, and each dimension with None."""
    found: dict[str, Scalar | None] = {}

    def add(key: str, type_: Type) -> None:
        if isinstance(type_, Scalar):
            found[key] = type_
        else:
            for label, item in zip(labels_of(type_), type_.items, strict=True):
                add(f"{key}.{label}", item)

    for p in parameters:
        if not p.is_array:
            add(p.name, stored(p.type))
    return found | dict.fromkeys(dimensions_of(parameters))


class Host:
    """A kernel's arguments, arrays and loops, as they are found."""

    def __init__(self, setup: Builder) -> None:
        self.setup = setup
        self.arguments: list[Argument] = []
        self.buffers: list[Buffer] = []
        self.loops: list[Loop] = []
        self._formulas: dict[Dim, Inst] = {}
        self._captured: dict[Inst | Var, Inst] = {}
        self._parts: dict[Inst | Var, list[Inst]] = {}
        """The items of the vectors and tuples that the current loop has captured."""
        self._outside: dict[Inst | Var, Inst] | None = None
        """In a loop that stands in a branch or a serial loop, what was captured before it."""
        self._rebound: dict[Var, Inst] = {}
        """Such loops share one argument for each variable, which is bound before each launch."""

    def argument(self, key: str, name: str, type_: Scalar, is_size: bool = False) -> Inst:
        argument = Argument(key, name, type_, is_size)
        self.arguments.append(argument)
        if is_size:
            self._formulas[key] = argument.leaf()
        return argument.leaf()

    def scalar(self, b: Builder, name: str, type_: Type) -> Inst:
        """A parameter that is passed by value, with an argument for each scalar in it."""
        if isinstance(type_, Scalar):
            return self.argument(name, name, type_)
        items = zip(labels_of(type_), type_.items, strict=True)
        return b.construct([self.scalar(b, f"{name}.{k}", item) for k, item in items], type_)

    def array(self, p: Parameter) -> Buffer:
        """An array parameter, whose dimensions are arguments already."""
        shape = [self.size(axis, f"{p.name}_size", is_size=True) for axis in p.shape]
        buffer = new_buffer(p.name, p.type, shape, Space.STORAGE, p.is_written, p.span)
        buffer.starts_as_zeros, buffer.is_read_once = p.kind is Kind.OUT, p.is_read_once
        self.buffers.append(buffer)
        fields_of(buffer)
        return buffer

    def scratch(self, name: str, element: Type, shape: Sequence[Inst], span: Span) -> Buffer:
        buffer = new_buffer(name, element, shape, Space.STORAGE, True, span)
        buffer.slot, buffer.starts_as_zeros = scratch_slot(len(self.buffers)), True
        self.buffers.append(buffer)
        fields_of(buffer)
        return buffer

    def size(self, formula: Dim, name: str, is_size: bool) -> Inst:
        """Gives the leaf for a formula. Equal formulas share one, so passes can compare sizes."""
        if isinstance(formula, int):
            return constant(I32, formula)
        leaf = self.formula(formula, name)
        # An extent may be negative, but not once it is the size of an array as well.
        leaf.attr.is_size |= is_size
        return leaf

    def formula(self, formula: Dim, name: str) -> Inst:
        """An argument whose value is `formula`, unless there is one already."""
        if formula not in self._formulas:
            leaf = self._formulas[formula] = self.argument(f"<{len(self.arguments)}>", name, I32)
            leaf.attr.formula = formula
        return self._formulas[formula]

    def extent(self, value: Inst, name: str, is_size: bool = False) -> Inst:
        """Gives a leaf for an integer that the host needs: a loop's extent or an array's size."""
        formula = formula_of(value)
        if formula is None:
            bound = self.capture(self.setup, value).attr
            formula = bound.formula or bound.key  # it has a formula if it is a size already
        leaf = self.size(formula, value.name or name, is_size)
        if leaf.type == value.type:
            self._captured[value] = leaf
        return leaf

    def capture(self, b: Builder, source: Inst | Var) -> Inst:
        """Makes a host value or variable available in the current loop, which `b` is building."""
        if not isinstance(source.type, Scalar):
            if source not in self._parts:
                whole = self.setup.get(source) if isinstance(source, Var) else source
                parts = zip(self.setup.components(whole), labels_of(source.type), strict=True)
                self._parts[source] = [named(x, f"{source.name or 'value'}.{k}") for x, k in parts]
            return b.construct([self.capture(b, x) for x in self._parts[source]], source.type)
        if source not in self._captured:
            value = self.setup.get(source) if isinstance(source, Var) else source
            if not value.is_leaf:
                leaf = self._argument_for(source, source.type)
                self.setup.emit("bind", [value], attr=leaf.attr)
                value = leaf
            self._captured[source] = value
        return self._captured[source]

    def _argument_for(self, source: Inst | Var, type_: Scalar) -> Inst:
        is_shared = isinstance(source, Var) and self._outside is not None
        if is_shared and source in self._rebound:
            return self._rebound[source]
        leaf = self.argument(f"<{len(self.arguments)}>", source.name or "value", type_)
        if isinstance(source, Var) and is_shared:
            self._rebound[source] = leaf
        return leaf

    def is_exact(self, value: Inst | Var) -> bool:
        """Whether `value` is an extent with a formula, which the host checks for overflow."""
        leaf = self._captured.get(value)
        if isinstance(value, Var) or leaf is None or leaf.op != "arg":
            return False
        return formula_of(value) is not None and leaf.attr.formula is not None

    def start_loop(self, is_nested: bool) -> None:
        """Comes before its extents. `is_nested` says that it is in a branch or a serial loop."""
        self._outside = dict(self._captured) if is_nested else None

    def finish_loop(self, loop: Loop) -> None:
        """Launches it here. `schedule.simplified` drops the launches that go without saying."""
        self.loops.append(loop)
        loop.label, self.setup.span = len(self.loops), loop.body.span
        self.setup.emit("launch", attr=loop.label)
        self.leave_loop()

    def leave_loop(self) -> None:
        """Ends one that was started, whether or not it is launched."""
        self._parts = {}
        if self._outside is not None:
            # A later loop may run when this one has not, so it cannot count on these binds.
            self._captured, self._outside = self._outside, None
        # Variables may change before the next loop; values cannot.
        self._captured = {k: v for k, v in self._captured.items() if isinstance(k, Inst)}


def formula_of(value: Inst, depth: int = _MAX_FORMULA_DEPTH) -> "Dim | None":
    """`value` as a dimension expression, which the host evaluates with no interpreter."""
    if value.is_constant:
        return int(value.attr)
    if value.op == "arg":
        formula: Dim = value.attr.key if value.attr.formula is None else value.attr.formula
        return formula
    if value.type is not I32 or value.op not in dims.OPERATIONS or not depth:
        return None
    left, right = (formula_of(arg, depth - 1) for arg in value.args)
    return None if left is None or right is None else (value.op, left, right)
