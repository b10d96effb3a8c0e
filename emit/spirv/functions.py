"""Writes one function: its parameters, its variables and its structured control flow.

Each region of the IR becomes one of SPIR-V's constructs, and each variable an `OpVariable`, so no
`OpPhi` is needed. Drivers make their own.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from lanewise.emit.spirv import arithmetic, memory
from lanewise.emit.spirv.binary import Id, Section
from lanewise.emit.spirv.body import Body
from lanewise.emit.spirv.codes import NO_CONTROL, Op
from lanewise.emit.spirv.declarations import Declarations
from lanewise.ir.nodes import Access, Block, Function, Inst, Var, constant, ends
from lanewise.ir.types import BOOL, VOID


def write_function(module: Declarations, function: Function, is_entry: bool) -> None:
    """Its callees must have been written."""
    _FunctionWriter(module, function).write(is_entry)


@dataclass(frozen=True, slots=True)
class _Exits:
    """The blocks that `continue` and `break` go to."""

    next_trip: Id
    after: Id


class _FunctionWriter:
    """Turns a function's regions into blocks."""

    def __init__(self, module: Declarations, function: Function) -> None:
        self._module, self._function = module, function
        self._body = Body(module, function)
        self._loops: list[_Exits] = []
        self._variables: dict[Var, Id] = {}
        self._assigned: set[Var] = set()
        """The variables that have been set on every path to here."""
        self._needs_zero: dict[Var, None] = {}

    def write(self, is_entry: bool) -> None:
        module, function, body = self._module, self._function, self._body
        binary, types = module.binary, module.types
        own = module.functions[function] = binary.new_id(function.name)
        signature = types.function(
            function.result, [p.type for p in function.params if not is_entry]
        )
        head = Section()
        head.add(Op.Function, types.of(function.result), own, NO_CONTROL, signature)
        body.span = function.span
        for param in function.params:
            if is_entry:
                body.values[param] = body.compute(Op.Load, param.type, module.input(param))
            else:
                body.values[param] = binary.new_id()
                head.add(Op.FunctionParameter, types.of(param.type), body.values[param])
            binary.name(body.values[param], param.name)
        head.add(Op.Label, binary.new_id())

        self._block(function.body)
        if function.result == VOID:
            body.end(Op.Return)
        elif body.is_open:  # after an endless loop
            body.end(Op.ReturnValue, body.use(constant(function.result, 0)))
        head += body.variables
        for variable in self._needs_zero:
            head.add(Op.Store, self._variables[variable], types.zero(types.of(variable.type)))
        binary.functions += head + body.code
        binary.functions.add(Op.FunctionEnd)

    def _block(self, block: Block) -> None:
        body, assigned = self._body, set(self._assigned)
        with body.region():
            for inst in block:
                if not body.is_open:
                    break
                body.span = inst.span
                result = self._instruction(inst)
                if result and inst.type != VOID:
                    body.values[inst] = result
                    body.binary.name(result, inst.name)
        self._assigned = assigned

    def _instruction(self, inst: Inst) -> Id | None:
        body = self._body
        if isinstance(inst.attr, Access):
            return memory.write(body, inst)
        match inst.op:
            case "get":
                if inst.attr not in self._assigned:
                    self._needs_zero[inst.attr] = None
                return body.compute(Op.Load, inst.type, self._variable(inst.attr))
            case "set":
                self._assigned.add(inst.attr)
                body.do(Op.Store, self._variable(inst.attr), body.use(inst.args[0]))
            case "call":
                callee = self._module.functions[inst.attr]
                return body.compute(Op.FunctionCall, inst.type, callee, *map(body.use, inst.args))
            case "barrier":
                memory.barrier(body, orders_storage=inst.attr)
            case "if":
                self._if(inst)
            case "for":
                self._for(inst)
            case "loop":
                with self._loop():
                    self._trip(inst.regions[0])
            case "break":
                body.end(Op.Branch, self._loops[-1].after)
            case "continue":
                body.end(Op.Branch, self._loops[-1].next_trip)
            case "return":
                body.end(Op.ReturnValue if inst.args else Op.Return, *map(body.use, inst.args))
            case _:
                return arithmetic.write(body, inst)
        return None

    def _variable(self, variable: Var) -> Id:
        if variable not in self._variables:
            self._variables[variable] = self._body.variable(variable.name, variable.type)
        return self._variables[variable]

    def _select(self, condition: Id, if_true: Id, if_false: Id, merge: Id) -> None:
        self._body.do(Op.SelectionMerge, merge, NO_CONTROL)
        self._body.end(Op.BranchConditional, condition, if_true, if_false)

    def _if(self, inst: Inst) -> None:
        body, merge = self._body, self._body.binary.new_id()
        if_true, if_false = (body.binary.new_id() if arm else merge for arm in inst.regions)
        self._select(body.use(inst.args[0]), if_true, if_false, merge)
        for label, arm in zip((if_true, if_false), inst.regions, strict=True):
            if arm:
                body.label(label)
                self._block(arm)
                body.end(Op.Branch, merge)
        body.label(merge)
        if ends([inst]):
            body.end(Op.Unreachable)

    @contextmanager
    def _loop(self) -> Iterator[_Exits]:
        """Makes a loop of what is written inside: any test, a `_trip`, and any step."""
        body = self._body
        header, start, next_trip, after = (body.binary.new_id() for _ in range(4))
        body.end(Op.Branch, header)
        body.label(header)
        body.do(Op.LoopMerge, after, next_trip, NO_CONTROL)
        body.end(Op.Branch, start)
        body.label(start)
        self._loops.append(_Exits(next_trip, after))
        with body.region():
            yield self._loops[-1]
        self._loops.pop()
        body.end(Op.Branch, header)
        body.label(after)

    def _trip(self, block: Block) -> None:
        """Writes a loop's body, and opens the block that leads to the next trip."""
        self._block(block)
        self._body.end(Op.Branch, self._loops[-1].next_trip)
        self._body.label(self._loops[-1].next_trip)

    def _for(self, inst: Inst) -> None:
        """The pass `loops` has left only constant steps that cannot overflow."""
        body, index, step = self._body, inst.attr, inst.args[2].attr
        start, stop = map(body.use, inst.args[:2])
        counter = body.variable(index.name, index.type)
        body.do(Op.Store, counter, start)
        with self._loop() as exits:
            current = body.values[index] = body.compute(Op.Load, index.type, counter)
            test = arithmetic.instruction_for("lt" if step > 0 else "gt", index.type)
            inside = body.binary.new_id()
            self._select(body.compute(test, BOOL, current, stop), inside, exits.after, inside)
            body.label(inside)
            self._trip(inst.regions[0])
            # It is loaded again, since in GLSL naga puts the step where `current` is out of scope.
            operands = (
                body.compute(Op.Load, index.type, counter),
                body.use(constant(index.type, step)),
            )
            body.do(Op.Store, counter, body.compute(Op.IAdd, index.type, *operands))
