"""The instructions of one function, as they are written."""

from collections.abc import Iterator
from contextlib import contextmanager

from lanewise.base.source import NOWHERE, Span
from lanewise.emit.spirv.binary import Id, Section
from lanewise.emit.spirv.codes import Decoration, Glsl, Op, Storage
from lanewise.emit.spirv.declarations import Declarations
from lanewise.ir.nodes import Function, Inst
from lanewise.ir.types import BOOL, U32, Type

_ROUNDING = {Op.FAdd, Op.FSub, Op.FMul, Op.FDiv}


class Body:
    """Appends instructions to a function's blocks, each under the source line that it came from."""

    def __init__(self, module: Declarations, function: Function) -> None:
        self.function = function
        self.module, self.binary, self.types = module, module.binary, module.types
        self.variables, self.code = Section(), Section()
        """SPIR-V wants all of a function's variables at the start of its first block."""
        self.span = NOWHERE
        self.is_open = True
        """Whether the current block still lacks its last instruction."""
        self.values: dict[Inst, Id] = {}
        """The values that have been computed on every path to here."""
        self._marked: Span = NOWHERE
        self._is_exact = module.options.fast_math is not True

    @contextmanager
    def region(self) -> Iterator[None]:
        """For code that may be skipped, whose values are therefore forgotten after it."""
        span, known = self.span, len(self.values)
        yield
        self.span = span
        while len(self.values) > known:
            self.values.popitem()

    def label(self, block: Id) -> None:
        self.code.add(Op.Label, block)
        self.is_open, self._marked = True, NOWHERE  # an `OpLine` ends with its block

    def end(self, op: Op, *operands: int) -> None:
        """Ends the current block, unless a jump has."""
        if self.is_open:
            self.do(op, *operands)
            self.is_open = False

    def do(self, op: Op, *operands: int) -> None:
        """Appends an instruction as it is given."""
        span = self.span
        if span is not self._marked and span != self._marked:
            if span.is_nowhere:
                self.code.add(Op.NoLine)
            else:
                self.code.add(Op.Line, self.binary.file(span.source), span.line, span.column)
            self._marked = span
        self.code.add(op, *operands)

    def compute(self, op: Op | Glsl, type_: Type | Id, *operands: int) -> Id:
        """Appends an instruction that gives a value."""
        type_ = type_ if isinstance(type_, int) else self.types.of(type_)
        result = self.binary.new_id()
        if isinstance(op, Glsl):
            self.do(Op.ExtInst, type_, result, self.binary.glsl, op, *operands)
        else:
            self.do(op, type_, result, *operands)
        if self._is_exact and (op is Glsl.Fma if isinstance(op, Glsl) else op in _ROUNDING):
            self.binary.decorate(result, Decoration.NoContraction)
        return result

    def variable(self, name: str | None, type_: Type) -> Id:
        pointer = self.types.pointer(Storage.Function, self.types.of(type_))
        result = self.binary.new_id(name)
        self.variables.add(Op.Variable, pointer, result, Storage.Function)
        return result

    def use(self, value: Inst) -> Id:
        if value not in self.values:
            assert value.is_leaf, f"`{value.op}` is used where it is not computed, at {self.span}"
            self.values[value] = (
                self.types.constant(value.type, value.attr, value.name)
                if value.is_constant
                else self._param(value)
            )
        return self.values[value]

    def _param(self, leaf: Inst) -> Id:
        module, types = self.module, self.types
        stored = U32 if leaf.type is BOOL else leaf.type
        pointer = types.pointer(module.params_storage, types.of(stored))
        field = types.word(module.fields[leaf.attr])
        place = self.compute(Op.AccessChain, pointer, module.params, field)
        value = self.compute(Op.Load, stored, place)
        if leaf.type is BOOL:
            return self.compute(Op.INotEqual, BOOL, value, types.word(0))
        return value
