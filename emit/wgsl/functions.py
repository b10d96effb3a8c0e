"""Writes one function's statements."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from lanewise.base.source import Span
from lanewise.emit.wgsl import spelling
from lanewise.emit.wgsl.declarations import Declarations
from lanewise.emit.wgsl.expressions import ExpressionWriter, member
from lanewise.emit.wgsl.names import Names
from lanewise.emit.wgsl.schedule import Schedule
from lanewise.emit.wgsl.wrapping import wrapped
from lanewise.ir.nodes import Access, Block, Function, Inst, Var, constant, ends, walk
from lanewise.ir.types import BOOL, VOID

Line = tuple[str, Span | None]

_INDENT = "    "
_COMPOUND = ("+", "-", "*", "&", "|", "^", "<<", ">>")
_NOUNS = {
    "add": "sum", "sub": "difference", "mul": "product", "raw_floordiv": "quotient",
    "select": "choice", "call": "result", "bitcast": "bits", "raw_shl": "shifted",
    "raw_shr": "shifted", "and": "masked", "construct": "parts", "min": "least", "max": "greatest",
}  # fmt: skip


def write_function(module: Declarations, function: Function, workgroup: int | None) -> list[Line]:
    """Gives the lines of one function. `workgroup` is an entry point's number of lanes, or None."""
    return _FunctionWriter(module, function).write(workgroup)


def _noun(inst: Inst) -> str:
    if isinstance(inst.attr, Access):
        return f"{inst.attr.buffer.name}_value"
    if inst.op == "call" and inst.attr.name.endswith("_load"):
        return f"{inst.attr.name.removesuffix('load')}value"
    if inst.op == "call" and inst.attr.comment and inst.attr.from_prelude:
        return _guarded_noun(inst)
    if inst.op == "get":
        return f"old_{inst.attr.name}"
    if inst.op == "cast" and inst.args[0].name:
        return f"{inst.args[0].name}_{inst.type}"
    return "condition" if inst.type is BOOL else _NOUNS.get(inst.op, "value")


def _guarded_noun(guard: Inst) -> str:
    """Names a float guard after the operation that it stands for, or the value that it hides."""
    if len(guard.args) == 2:
        return _NOUNS[guard.attr.name.partition("_")[0]]
    (value,) = guard.args
    if value.is_constant:
        return value.name or ("number" if np.any(value.attr) else "zero")
    return value.name or _noun(value)


class _FunctionWriter:
    """Gathers the lines of one function, each with the source that it came from."""

    def __init__(self, module: Declarations, function: Function) -> None:
        self._module = module
        self._function = function
        self._schedule = Schedule(function)
        self._values = ExpressionWriter(module, self._schedule)
        self._lines: list[Line] = []
        self._depth = 0
        # A local may hide a module-level name that this function does not use.
        visible = [module.params]
        for inst in walk(function.body):
            target = inst.attr.buffer if isinstance(inst.attr, Access) else inst.attr
            nodes = (
                [*inst.args, target] if inst.op == "call" or target is not inst.attr else inst.args
            )
            visible += [module.names[node] for node in nodes if node in module.names]
            if inst.op != "weak_cas":
                for type_ in {inst.type, *(arg.type for arg in inst.args if arg.is_leaf)} - {VOID}:
                    module.type(type_)
        self._names = Names([*visible, *module.struct_names()])

    def write(self, workgroup: int | None) -> list[Line]:
        function, module = self._function, self._module
        name = module.names[function]
        params = [
            f"{self._name(p, p.name or 'value')}: {module.type(p.type)}" for p in function.params
        ]
        if function.comment:
            self._line(f"// {function.comment}", function.span)
        if workgroup is None:
            result = "" if function.result == VOID else f" -> {module.type(function.result)}"
            self._line(f"fn {name}({', '.join(params)}){result} {{", function.span)
        else:
            self._line(f"@compute @workgroup_size({workgroup})", function.span)
            self._line(f"fn {name}(", function.span)
            for param, text in zip(function.params, params, strict=True):
                self._line(
                    f"{_INDENT}@builtin({spelling.BUILTINS[param.attr]}) {text},", function.span
                )
            self._line(") {", function.span)
        bare_return = (
            function.result == VOID and function.body[-1:] and function.body[-1].op == "return"
        )
        self._block(function.body[:-1] if bare_return else function.body)
        if function.result != VOID and not ends(function.body):
            # Only an endless loop leads here, but WGSL's analysis does not look at conditions.
            self._line(f"{_INDENT}return {module.type(function.result)}();", function.span)
        self._line("}", function.span)
        return self._lines

    def _line(self, text: str, span: Span) -> None:
        self._lines += [(line, span) for line in wrapped(_INDENT * self._depth + text)]

    def _name(self, node: Inst | Var, wanted: str) -> str:
        name = self._values.names[node] = self._names.fresh(wanted)
        return name

    @contextmanager
    def _scope(self) -> Iterator[None]:
        mark = self._names.mark()
        yield
        self._names.release(mark)

    def _statements(self, block: Block) -> list[Inst]:
        """The instructions of `block` that put a line of their own in the output."""
        schedule = self._schedule
        return [i for i in block if i not in schedule.inlined or i in schedule.declared_before]

    def _block(self, block: Block) -> None:
        self._depth += 1
        with self._scope():
            for inst in self._statements(block):
                declared = self._schedule.declared_before.get(inst, [])
                for variable in declared:
                    is_first_set = inst.op == "set" and inst.attr is variable
                    # Always with a value: drivers do not zero a variable again inside a loop.
                    value = inst.args[0] if is_first_set else constant(variable.type, 0)
                    text = self._values.use(value).text
                    self._line(f"var {self._name(variable, variable.name)} = {text};", inst.span)
                if inst not in self._schedule.inlined and not (
                    inst.op == "set" and inst.attr in declared
                ):
                    self._statement(inst)
        self._depth -= 1

    def _statement(self, inst: Inst) -> None:
        values = self._values
        match inst.op:
            case "if":
                return self._if(inst, "if")
            case "for":
                return self._for(inst)
            case "loop":
                return self._loop(inst)
            case "set":
                text = self._assignment(values.names[inst.attr], inst.args[0])
            case "bind":
                text = self._assignment(values.use(inst.attr.leaf()).text, inst.args[0])
            case "store" | "store_part":
                text = f"{values.element(inst)} = {values.use(inst.args[-1]).text}"
            case "return" | "break" | "continue":
                text = " ".join([inst.op, *(values.use(arg).text for arg in inst.args)])
            case "clear":
                buffer = inst.attr.buffer
                text = f"{self._module.names[buffer]} = {self._module.array_type(buffer)}()"
            case "barrier":
                if inst.attr:
                    self._line("storageBarrier();", inst.span)
                text = "workgroupBarrier()"
            case _:
                text = values.define(inst).text
                if inst in self._schedule.used:
                    text = f"let {self._name(inst, inst.name or _noun(inst))} = {text}"
                elif inst.type != VOID or inst.op == "atomic_load":
                    text = f"_ = {text}"
        return self._line(f"{text};", inst.span)

    def _assignment(self, name: str, value: Inst) -> str:
        if value.op == "construct" and value in self._schedule.inlined:
            members = (name + member(value.type, k) for k in range(len(value.args)))
            pairs = zip(members, value.args, strict=True)
            changed = [(part, item) for part, item in pairs if self._values.use(item).text != part]
            if len(changed) == 1 and len(value.args) > 1:
                return self._assignment(*changed[0])
        expression = self._values.use(value)
        if expression.operator in _COMPOUND and expression.operands[0].text == name:
            return f"{name} {expression.operator}= {expression.operands[1].text}"
        return f"{name} = {expression.text}"

    def _if(self, inst: Inst, keyword: str) -> None:
        condition, (then, otherwise) = self._values.use(inst.args[0]), inst.regions
        if not then:
            condition, then, otherwise = spelling.negated(condition), otherwise, then
        self._line(f"{keyword} ({condition.text}) {{", inst.span)
        self._block(then)
        rest = self._statements(otherwise)
        if len(rest) == 1 and rest[0].op == "if" and rest[0] not in self._schedule.declared_before:
            return self._if(rest[0], "} else if")
        if rest:
            self._line("} else {", inst.span)
            self._block(otherwise)
        return self._line("}", inst.span)

    def _for(self, inst: Inst) -> None:
        start, stop = (self._values.use(arg) for arg in inst.args[:2])
        step = inst.args[2].attr
        with self._scope():
            name = self._name(inst.attr, inst.attr.name or "index")
            test = spelling.binary("<" if step > 0 else ">", spelling.Expression(name), stop)
            sign, stride = "+" if step > 0 else "-", spelling.literal(inst.attr.type, abs(step))
            advance = name + sign * 2 if abs(step) == 1 else f"{name} {sign}= {stride.text}"
            self._line(f"for (var {name} = {start.text}; {test.text}; {advance}) {{", inst.span)
            self._block(inst.regions[0])
        self._line("}", inst.span)

    def _loop(self, inst: Inst) -> None:
        (body,) = inst.regions
        first = next(iter(self._statements(body)), inst)
        shape = [[inner.op for inner in region] for region in first.regions]
        if (
            first.op == "if"
            and shape == [["break"], []]
            and first not in self._schedule.declared_before
        ):
            condition = spelling.negated(self._values.use(first.args[0])).text
            body = body[body.index(first) + 1 :]
        else:
            condition = "true"  # browsers refuse a `loop` that they cannot see an exit from
        self._line(f"while ({condition}) {{", inst.span)
        self._block(body)
        self._line("}", inst.span)
