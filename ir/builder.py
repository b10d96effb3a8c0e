"""Appends instructions to a block, folding constants and reusing equal values on the way."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from lanewise.base.errors import ArgumentError, Code, error, suggestion
from lanewise.base.source import NOWHERE, Span
from lanewise.ir import effects, verifier
from lanewise.ir.dims import Dim
from lanewise.ir.folding import fold
from lanewise.ir.inference import Operand, as_value, value_of
from lanewise.ir.nodes import (
    Access,
    Block,
    Buffer,
    Function,
    Inst,
    Site,
    Var,
    constant,
    ends,
    parameter,
)
from lanewise.ir.ops import OPS
from lanewise.ir.types import (
    BOOL,
    I32,
    VOID,
    Fixed,
    Matrix,
    Number,
    Scalar,
    Struct,
    Tuple,
    Type,
    Vector,
    row,
)

# Stands for the function that a checked builder is in, which only a `return` depends on.
_ANY_FUNCTION = Function("", ())


class Builder:
    """Adds instructions to the end of `block`, and attributes them to `span`.

    A `checked` builder, which is what users get, verifies each instruction as it is made.
    """

    def __init__(
        self, block: Block, span: Span = NOWHERE, deduplicate: bool = True, checked: bool = False
    ) -> None:
        self.block = block
        self.span = span
        self._deduplicate, self._checked = deduplicate, checked
        self._available: dict[Hashable, Inst] = {}

    @property
    def ended(self) -> bool:
        return ends(self.block)

    def emit(
        self,
        op: str,
        args: Sequence[Operand] = (),
        type_: Type | None = None,
        attr: Any = None,
        regions: tuple[Block, ...] = (),
    ) -> Inst:
        """Any instruction. Only a checked builder takes bare numbers, or works out `type_`."""
        if self._checked:
            inst = self._verified(op, args, type_, attr, regions)
        else:
            inst = Inst(op, tuple(args), type_ or VOID, attr, regions, self.span)  # type: ignore[arg-type]
        if (folded := fold(self, inst)) is not None:
            return folded
        if self._deduplicate and not regions and effects.is_repeatable(inst):
            # Only the indices that it checks matter to a check.
            key = tuple(inst.args[k] for k in attr.checked) if op == "in_bounds" else inst.args
            known = self._available.setdefault((op, key, inst.type, attr), inst)
            if known is not inst:
                return known
        self.block.append(inst)
        return inst

    def _verified(
        self,
        op: str,
        args: Sequence[Operand],
        type_: Type | None,
        attr: Any,
        regions: tuple[Block, ...],
    ) -> Inst:
        if op not in OPS:
            fix = suggestion(str(op), OPS) or "docs/ir.md lists them"
            raise error(Code.UNKNOWN_NAME, f"`{op}` is no op", self.span, fix)
        given = [x.item() if isinstance(x, np.generic) else x for x in args]
        for x in (x for x in given if not isinstance(x, Inst | int | float | complex | tuple)):
            message = f"`{op}` takes values and numbers, not a {type(x).__name__}"
            raise error(
                Code.MALFORMED, message, self.span, "`load` an element, or `get` a variable"
            )
        if type_ is not None:
            require_type(type_, f"`{op}`")
        function = _ANY_FUNCTION
        if op == "return" and given and isinstance(given[0], Inst):
            function = Function("", (), given[0].type)
        return verifier.instruction(op, given, type_, attr, regions, self.span, function)

    def known(self, op: str, args: tuple[Inst, ...], type_: Type) -> Inst | None:
        """The equal value that is already computed, if there is one."""
        return self._available.get((op, args, type_, None))

    def op(self, name: str, *operands: Operand) -> Inst:
        """An op that has only operands, such as `add`. Bare numbers take the type of the others."""
        if self._checked:
            return self.emit(name, operands)
        first = operands[0]
        assert isinstance(first, Inst)
        args = [x if isinstance(x, Inst) else constant(first.type, x) for x in operands]
        return self.emit(name, args, OPS[name].result_type(first.type))

    def cast(self, value: Inst | Number, to: Type) -> Inst:
        if not isinstance(value, Inst):
            return as_value(value, to, self.span)
        return self.emit("cast", [value], to)

    def bitcast(self, value: Inst, to: Scalar) -> Inst:
        both_integers = not self._checked and value.scalar.is_integer and to.is_integer
        return self.emit("cast" if both_integers else "bitcast", [value], to)

    def select(self, condition: Inst, if_true: Operand, if_false: Operand) -> Inst:
        """On tuples, it is one `select` for each item."""
        sides = [x for x in (if_true, if_false) if isinstance(x, Inst)]
        if len(sides) == 2 and isinstance(sides[0].type, Tuple) and sides[0].type == sides[1].type:
            pairs = zip(*map(self.components, sides), strict=True)
            return self.construct([self.select(condition, *pair) for pair in pairs], sides[0].type)
        return self.emit("select", [condition, if_true, if_false], getattr(if_true, "type", None))

    def construct(self, items: Sequence[Operand], type_: Type | None = None) -> Inst:
        type_ = type_ or Tuple(tuple(value_of(item, self.span).type for item in items))
        return self.emit("construct", items, type_)

    def extract(self, value: Inst, index: int) -> Inst:
        items = None if self._checked else value.type.items
        return self.emit("extract", [value], items[index] if items else None, index)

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

    def call(self, function: Function, *args: Operand) -> Inst:
        if not isinstance(function, Function):
            raise ArgumentError("`call` takes an `ir.Function`, such as `ir.parse(f.ir())[name]`")
        return self.emit("call", args, function.result, function)

    def get(self, variable: Var) -> Inst:
        return self.emit("get", (), variable.type, variable)

    def set(self, variable: Var, value: Inst | Number) -> None:
        is_ready = self._checked or isinstance(value, Inst)
        self.emit("set", [value if is_ready else constant(variable.type, value)], VOID, variable)

    def variable(self, name: str, initial: Operand) -> Var:
        initial = value_of(initial, self.span)
        variable = Var(name, initial.type)
        self.set(variable, initial)
        return variable

    def load(self, array: Buffer | Access, *indices: Operand) -> Inst:
        access = _access(array)
        return self.emit("load", indices, access.buffer.element, access)

    def store(self, array: Buffer | Access, indices: Sequence[Operand], value: Operand) -> None:
        self.emit("store", [*_listed(indices), value], VOID, _access(array))

    def atomic(self, op: str, array: Buffer, indices: Sequence[Operand], *values: Operand) -> Inst:
        """An op such as `atomic_add`. It gives the element's old value."""
        result = VOID if op == "atomic_store" else array.element
        return self.emit(op, [*_listed(indices), *values], result, _access(array))

    def barrier(self) -> None:
        self.emit("barrier", attr=True)

    def fault(self, message: str) -> None:
        """Makes the call raise a KernelError. The lane carries on."""
        self.emit("fault", attr=Site(self.span, str(message)))

    def print(self, *parts: str | Operand) -> None:
        """Prints a line on the host: strings and scalars, with nothing between them."""
        pieces, values = [""], []
        for part in parts:
            if isinstance(part, str):
                pieces[-1] += part
            else:
                values.append(value_of(part, self.span))
                pieces.append("")
        types: Any = tuple(value.type for value in values)
        self.emit("print", values, attr=Site(self.span, types=types, pieces=tuple(pieces)))

    @contextmanager
    def attributed_to(self, span: Span) -> Iterator[None]:
        outer, self.span = self.span, span
        yield
        self.span = outer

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

    def branch(self, condition: Inst | bool, then: Block, otherwise: Block | None = None) -> None:
        condition = as_value(condition, BOOL, self.span)
        if condition.is_constant and condition.type is BOOL:
            self.block.extend(then if condition.attr else otherwise or [])
        elif then or otherwise:
            self.emit("if", [condition], regions=(then, otherwise or []))

    @contextmanager
    def when(self, condition: Inst) -> Iterator[None]:
        with self.attributed_to(self.span), self.region() as block:
            yield
        self.branch(condition, block)

    def break_if(self, condition: Inst) -> None:
        with self.when(condition):
            self.emit("break")

    @contextmanager
    def loop(self) -> Iterator[None]:
        with self.attributed_to(self.span), self.region() as block:
            yield
        self.emit("loop", regions=(block,))

    @contextmanager
    def for_range(
        self, start: Operand, stop: Operand, step: Operand = 1, name: str | None = None
    ) -> Iterator[Inst]:
        """Python's `range`. The step has the width of the bounds, and either signedness."""
        type_ = next((bound.type for bound in (start, stop) if isinstance(bound, Inst)), I32)
        index = parameter(type_, name)
        with self.attributed_to(self.span), self.region() as block:
            yield index
        self.emit("for", [start, stop, step], VOID, index, (block,))


def require_type(type_: object, user: str) -> None:
    is_sound = isinstance(type_, Scalar | Tuple) or (
        isinstance(type_, Vector) and type_.size in (2, 3, 4) and isinstance(type_.element, Scalar)
    )
    if not is_sound:
        raise ArgumentError(f"{user} needs a type such as `ir.F32`, not {type_!r:.60}")
    if isinstance(type_, Tuple):
        for item in type_.items:
            require_type(item, user)
        if flaw := _flaw_of(type_):
            raise ArgumentError(f"{user} cannot have this type: {flaw}")


def _flaw_of(type_: Tuple) -> str | None:
    items = type_.items
    if isinstance(type_, Struct):
        names = {name for name in type_.fields if str(name).isidentifier()}
        if not 0 < len(items) == len(type_.fields) == len(names):
            return "a struct's fields need one name each, and it needs a field"
    elif isinstance(type_, Fixed | Matrix) and len({*items}) != 1:
        return "a fixed array or a matrix needs items, all of one type"
    elif isinstance(type_, Matrix):
        first = items[0].items[0] if items[0].items else None
        if not isinstance(first, Scalar) or items[0] != row(first, len(items[0].items)):
            return "a matrix's rows are vectors, or else fixed arrays of 1 or over 4 scalars"
    return None


def _listed(indices: Sequence[Operand] | Operand) -> Sequence[Operand]:
    return indices if isinstance(indices, Sequence) else [indices]


def _access(array: Buffer | Access) -> Access:
    if not isinstance(array, Buffer | Access):
        raise ArgumentError(f"only an array has elements, and this is {array!r:.60}")
    if isinstance(array, Buffer) and array.record:
        raise ArgumentError(f"`{array.name}` holds structs, so reach them through its `.fields`")
    return array if isinstance(array, Access) else Access.checking(array)


def named(value: Inst, name: str | None) -> Inst:
    """Gives `value` a name for readers of the output, unless it has one or is shared."""
    if value.name is None and not value.is_leaf:
        value.name = name
    return value


def new_function(
    name: str, params: Sequence[Inst], result: Type = VOID, span: Span = NOWHERE
) -> tuple[Function, Builder]:
    """A helper that several source lines may share gets no `span`: its calls have theirs."""
    function = Function(name, tuple(params), result, span=span)
    return function, Builder(function.body, span)
