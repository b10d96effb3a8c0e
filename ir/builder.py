"""Appends instructions to a block, folding constants and reusing equal values on the way."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lanewise.base.source import NOWHERE, Span
from lanewise.ir import effects
from lanewise.ir.dims import Dim
from lanewise.ir.folding import fold
from lanewise.ir.nodes import Access, Block, Function, Inst, Var, constant, ends, parameter
from lanewise.ir.ops import OPS
from lanewise.ir.types import VOID, Number, Scalar, Tuple, Type


class Builder:
    """Adds instructions to the end of `block`, and attributes them to `span`."""

    def __init__(self, block: Block, span: Span = NOWHERE, deduplicate: bool = True) -> None:
        self.block = block
        self.span = span
        self._deduplicate = deduplicate
        self._available: dict[Hashable, Inst] = {}

    @property
    def ended(self) -> bool:
        return ends(self.block)

    def emit(
        self,
        op: str,
        args: Sequence[Inst] = (),
        type_: Type = VOID,
        attr: Any = None,
        regions: tuple[Block, ...] = (),
    ) -> Inst:
        inst = Inst(op, tuple(args), type_, attr, regions, self.span)
        if (folded := fold(self, inst)) is not None:
            return folded
        if self._deduplicate and not regions and effects.is_repeatable(inst):
            # Only the indices that it checks matter to a check.
            key = tuple(args[k] for k in attr.checked) if op == "in_bounds" else inst.args
            known = self._available.setdefault((op, key, type_, attr), inst)
            if known is not inst:
                return known
        self.block.append(inst)
        return inst

    def known(self, op: str, args: tuple[Inst, ...], type_: Type) -> Inst | None:
        """The equal value that is already computed, if there is one."""
        return self._available.get((op, args, type_, None))

    def op(self, name: str, first: Inst, *rest: Inst | Number) -> Inst:
        """An arithmetic op. Plain numbers take the type of the first operand."""
        args = [first, *(x if isinstance(x, Inst) else constant(first.type, x) for x in rest)]
        return self.emit(name, args, OPS[name].result_type(first.type))

    def cast(self, value: Inst, to: Type) -> Inst:
        return self.emit("cast", [value], to)

    def bitcast(self, value: Inst, to: Scalar) -> Inst:
        both_integers = value.scalar.is_integer and to.is_integer
        return self.emit("cast" if both_integers else "bitcast", [value], to)

    def select(self, condition: Inst, if_true: Inst, if_false: Inst) -> Inst:
        return self.emit("select", [condition, if_true, if_false], if_true.type)

    def construct(self, items: Sequence[Inst], type_: Type | None = None) -> Inst:
        return self.emit("construct", items, type_ or Tuple(tuple(item.type for item in items)))

    def extract(self, value: Inst, index: int) -> Inst:
        assert not isinstance(value.type, Scalar)
        return self.emit("extract", [value], value.type.items[index], index)

    def components(self, value: Inst) -> list[Inst]:
        """The items of a vector or tuple; a scalar is its own only component."""
        if isinstance(value.type, Scalar):
            return [value]
        return [self.extract(value, index) for index in range(len(value.type.items))]

    def dimension(
        self,
        dim: Dim,
        type_: Scalar,
        value_of: Callable[[str], Inst],
        checked: Callable[[Inst], Inst] = lambda value: value,
    ) -> Inst:
        """Computes `dim` in `type_`. `value_of` looks up its names; `checked` sees each step."""
        if isinstance(dim, int):
            return constant(type_, dim)
        if isinstance(dim, str):
            return checked(self.cast(value_of(dim), type_))
        left, right = (self.dimension(side, type_, value_of, checked) for side in dim[1:])
        return checked(self.op(dim[0], left, right))

    def call(self, function: Function, *args: Inst) -> Inst:
        return self.emit("call", args, function.result, function)

    def get(self, variable: Var) -> Inst:
        return self.emit("get", (), variable.type, variable)

    def set(self, variable: Var, value: Inst | Number) -> None:
        value = value if isinstance(value, Inst) else constant(variable.type, value)
        self.emit("set", [value], VOID, variable)

    def variable(self, name: str, initial: Inst) -> Var:
        variable = Var(name, initial.type)
        self.set(variable, initial)
        return variable

    def load(self, access: Access, *indices: Inst) -> Inst:
        return self.emit("load", indices, access.buffer.element, access)

    def store(self, access: Access, indices: Sequence[Inst], value: Inst) -> None:
        self.emit("store", [*indices, value], VOID, access)

    @contextmanager
    def region(self, block: Block | None = None) -> Iterator[Block]:
        """Builds into a nested block, whose values are not reused once it closes."""
        outer, known = self.block, len(self._available)
        self.block = [] if block is None else block
        try:
            yield self.block
        finally:
            self.block = outer
            while len(self._available) > known:
                self._available.popitem()

    def branch(self, condition: Inst, then: Block, otherwise: Block | None = None) -> None:
        if condition.is_constant:
            self.block.extend(then if condition.attr else otherwise or [])
        elif then or otherwise:
            self.emit("if", [condition], regions=(then, otherwise or []))

    @contextmanager
    def when(self, condition: Inst) -> Iterator[None]:
        with self.region() as block:
            yield
        self.branch(condition, block)

    def break_if(self, condition: Inst) -> None:
        with self.when(condition):
            self.emit("break")

    @contextmanager
    def loop(self) -> Iterator[None]:
        with self.region() as block:
            yield
        self.emit("loop", regions=(block,))

    @contextmanager
    def for_range(self, start: Inst, stop: Inst, step: Inst, name: str | None) -> Iterator[Inst]:
        """Python's `range`. The step has the width of the bounds, and either signedness."""
        index, span = parameter(start.type, name), self.span
        with self.region() as block:
            yield index
        self.span = span
        self.emit("for", [start, stop, step], VOID, index, (block,))


def named(value: Inst, name: str | None) -> Inst:
    """Gives `value` a name for readers of the output, unless it has one or is shared."""
    if value.name is None and not value.is_leaf:
        value.name = name
    return value


def new_function(
    name: str, params: Sequence[Inst], result: Type = VOID, span: Span = NOWHERE
) -> tuple[Function, Builder]:
    function = Function(name, tuple(params), result, span=span)
    return function, Builder(function.body, span)
