"""Checks that IR of any stage is well formed: values are defined first, and ops fit their rows.

`runnable` has the further rules for IR that is to be compiled.
"""

from collections.abc import Iterator, Sequence
from keyword import iskeyword
from math import prod
from typing import Any

from lanewise.base import limits
from lanewise.base.errors import Code, counted, error
from lanewise.base.source import Span
from lanewise.ir import dims, schedule, signatures
from lanewise.ir.callgraph import accesses, calls_in, instructions, recursion
from lanewise.ir.headings import Heading, Kind, is_unnamed
from lanewise.ir.inference import Operand, as_value, infer
from lanewise.ir.nodes import (
    HIDDEN_ARGUMENTS,
    Access,
    Argument,
    Block,
    Buffer,
    Function,
    Inst,
    Kernel,
    Loop,
    Space,
    heading_of,
    roots_of,
)
from lanewise.ir.ops import OPS, Effect, Op
from lanewise.ir.signatures import Expected, Pattern
from lanewise.ir.types import I32, MAX_SIZE, VOID, Scalar, Tuple, Type, Vector, is_tuple

MOST_EXTENTS = {"grid": 4, "groups": 3}


def verify(member: Kernel | Function) -> None:
    roots = roots_of(member)
    # The list grows as calls are found to be sound, so a bad one is never followed.
    seen = set(pending := list(dict.fromkeys(roots)))
    for function in pending:
        check_function(function)
        pending += (new := dict.fromkeys(c.attr for c in calls_in(function) if c.attr not in seen))
        seen.update(new)
    for call in recursion(*roots)[-1:]:
        message = f"`{call.attr.name}` is recursive, which is not possible on a GPU"
        raise error(Code.CYCLE, message, call.span, "write it as a loop")
    buffers = member.buffers if isinstance(member, Kernel) else ()
    for buffer in (arrays := [*buffers, *accesses(*roots)]):
        check_array(buffer)
    if isinstance(member, Kernel):
        _check_kernel(member)
    own = {*(member.arguments if isinstance(member, Kernel) else ()), *HIDDEN_ARGUMENTS}
    uses = [(inst.args, inst.span) for inst in instructions(*roots)]
    uses += ((buffer.shape, buffer.span) for buffer in arrays)
    uses += ((loop.extents, loop.body.span) for loop in getattr(member, "loops", ()))
    for values, span in uses:
        for argument in (value.attr for value in values if value.op == "arg"):
            message = f"`${argument.name}` is not an argument of `{member.name}`"
            _demand(argument in own or bool(argument.derived), message, span, "declare it there")


def check_names(members: Sequence[Kernel | Function]) -> None:
    seen = set()
    for member in members:
        name = member.name if isinstance(member, Kernel) else heading_of(member).name
        if name in seen:
            message = f"the name `{name}` is defined twice"
            raise error(Code.REDEFINED, message, member.span, "rename one")
        seen.add(name)


def _demand(holds: bool, otherwise: str, span: Span, fix: str) -> None:
    if not holds:
        raise error(Code.MALFORMED, otherwise, span, fix)


def _check_kernel(kernel: Kernel) -> None:
    span, by_key = kernel.span, {argument.key: argument for argument in kernel.arguments}
    _demand(bool(kernel.loops), f"`{kernel.name}` has no parallel loop", span, "add one")
    _demand(len(by_key) == len(kernel.arguments), "two arguments have one key", span, "change one")
    slots = {buffer.slot for buffer in kernel.buffers}
    _demand(len(slots) == len(kernel.buffers), "two arrays have one slot", span, "change one")
    for argument in kernel.arguments:
        if argument.formula is not None:
            terms = [by_key.get(key) for key in dims.names(argument.formula)]
            is_sound = argument.type is I32 and all(map(_can_be_in_formula, terms))
            message = f"the formula of `${argument.name}` must be an i32 of integer arguments"
            _demand(is_sound, message, span, "name only parameters, dimensions and bound arguments")
    for loop in kernel.loops:
        _check_loop(loop)
    if kernel.setup:
        is_plain = not kernel.setup.params and kernel.setup.result == VOID
        _demand(is_plain, "the host's code takes and gives nothing", span, "use `bind`")
    _check_labels(kernel)


def _check_labels(kernel: Kernel) -> None:
    labels, fix = schedule.labels_of(kernel), "write `with label=1` on a loop, and `launch 1`"
    for label, loop in zip(labels, kernel.loops, strict=True):
        is_sound = type(label) is int and (label > 0 or not any(labels))
        message = "if any loop has a label the first must, and a label is a positive integer"
        _demand(is_sound, message, loop.body.span, fix)
    launches = [inst for inst in kernel.instructions() if inst.op == "launch"]
    for inst in launches:
        is_sound = inst.attr > 0 and inst.attr in labels
        _demand(is_sound, f"no loop has the label {inst.attr}", inst.span, fix)
    is_sound = kernel.setup is not None or not any(labels)
    _demand(is_sound, "loops with labels need a `host` block to launch them", kernel.span, fix)


def _can_be_in_formula(argument: Argument | None) -> bool:
    return argument is not None and argument.formula is None and argument.type.is_integer


def _is_extent(leaf: Inst, least: int) -> bool:
    in_range = not leaf.is_constant or least <= leaf.attr <= MAX_SIZE
    return leaf.is_leaf and leaf.type is I32 and in_range


def _check_loop(loop: Loop) -> None:
    kind, span, rank = "groups" if loop.cooperative else "grid", loop.body.span, len(loop.extents)
    is_sound = 1 <= rank <= MOST_EXTENTS[kind] and all(
        _is_extent(x, -MAX_SIZE) for x in loop.extents
    )
    message = f"`{kind}` takes one to {MOST_EXTENTS[kind]} extents, each a size"
    _demand(is_sound, message, span, "multiply some together")
    _demand(loop.body.result == VOID, "a parallel loop gives no result", span, "store it")
    if loop.cooperative or loop.dispatched:
        is_sound = 1 <= len(loop.workgroup) <= 3 and min(*loop.workgroup, loop.width) > 0
        message = "this loop needs a workgroup of one to three positive sizes"
        _demand(is_sound, message, span, "add `with workgroup=256`")
    else:
        message = "the compiler chooses the workgroup of a `grid` loop"
        _demand(not loop.workgroup, message, span, "remove it, or use `groups`")
    if not loop.dispatched:
        is_sound = [(p.type, p.attr) for p in loop.body.params] == [(I32, None)] * rank
        message = f"this loop gives {counted(rank, 'index', 'indices')} of type i32"
        _demand(is_sound, message, span, "name one value for each extent")


def check_array(buffer: Buffer) -> None:
    what, span, is_stored = f"`{buffer.name}`", buffer.span, buffer.space is Space.STORAGE
    _demand(
        not isinstance(buffer.element, Tuple), f"{what} holds tuples", span, "use several arrays"
    )
    fix = "use an array for each field"
    _demand(is_stored or not buffer.record, "only storage holds whole structs", span, fix)
    is_sound = all(_is_extent(size, 0 if is_stored else 1) for size in buffer.shape)
    if not is_stored:
        is_fixed = bool(buffer.shape) and all(size.is_constant for size in buffer.shape)
        is_sound = is_sound and is_fixed and buffer.fixed_size <= MAX_SIZE
    fix = "use sizes from 0 up" if is_stored else "give each axis a small positive number"
    _demand(is_sound, f"{what} cannot have this shape", span, fix)
    is_table = buffer.space is Space.CONSTANT
    if not is_stored:
        wanted = prod(size.attr for size in buffer.shape) if is_table else 0
        message = f"{what} takes {counted(wanted, 'value')}, not {len(buffer.data):,}"
        _demand(len(buffer.data) == wanted, message, span, "give values to a `table`, all of them")
    is_sound = all(entry.is_constant and entry.type == buffer.element for entry in buffer.data)
    _demand(is_sound, f"{what} holds constants of {buffer.element}", span, "write numbers")
    _demand(not (is_table and buffer.writable), "a table is read-only", span, "use a `local` array")


def check_heading(heading: Heading, span: Span) -> None:
    named = [(heading.name, span), *((p.name, p.span) for p in heading.parameters)]
    for name, place in named:
        is_sound = name.isidentifier() and not iskeyword(name)
        _demand(is_sound, f"Python cannot use {name!r:.60} as a name", place, "use an identifier")
    by_name = {p.name: p for p in heading.parameters}
    is_sound = can_be_on_host(heading.result, in_array=False)
    _demand(is_sound, "Python cannot be given this result", span, "use a struct for the tuple")
    for p in heading.parameters:
        _demand(by_name[p.name] is p, f"two parameters are named `{p.name}`", p.span, "rename one")
        check_size_of(p.type, p.span)
        is_sound = p.type != VOID and can_be_on_host(p.type, in_array=p.is_array)
        is_sound &= p.is_array == (p.kind is not Kind.SCALAR)
        _demand(
            is_sound,
            f"`{p.name}` cannot have this type",
            p.span,
            "use a struct in place of a tuple",
        )
        for axis in p.shape:
            is_sound = not isinstance(axis, int) or 0 <= axis <= MAX_SIZE
            _demand(is_sound, f"a size is from 0 to {MAX_SIZE:,}", p.span, "change it")
            for name in () if is_unnamed(axis) else dims.names(axis):
                used = by_name.get(name)
                is_integer = used and isinstance(used.type, Scalar) and used.type.is_integer
                is_sound = (
                    not iskeyword(name) if used is None else bool(is_integer and not used.shape)
                )
                _demand(is_sound, f"`{name}` cannot be a size", p.span, "rename the dimension")


def can_be_on_host(type_: Type, in_array: bool) -> bool:
    """No numpy array holds plain tuples, and a struct or a fixed array is such an array."""
    if not isinstance(type_, Tuple):
        return True
    is_plain = is_tuple(type_)
    return not (is_plain and in_array) and all(can_be_on_host(x, not is_plain) for x in type_.items)


def check_size_of(type_: Type, span: Span) -> None:
    parts = list(type_.items) if isinstance(type_, Tuple) else []
    for part in parts:
        parts += part.items if isinstance(part, Tuple) else ()
        if len(parts) > limits.TUPLE_ITEMS:
            message = (
                f"a tuple may hold {limits.TUPLE_ITEMS} values, those of inner tuples included"
            )
            raise error(Code.LIMIT, message, span, "use a table or a `local` array")
        _demand(part != VOID, "a tuple cannot hold None", span, "leave that item out")


def check_function(function: Function) -> None:
    check_size_of(function.result, function.span)
    for param in function.params:
        is_sound = param.op == "param" and param.type != VOID
        _demand(is_sound, f"`{function.name}` has a bad parameter", function.span, "give it a type")
        check_instruction(param, function)
    _block(function, function.body, set(function.params), in_loop=False)


def _block(function: Function, block: Block, visible: set[Inst], in_loop: bool) -> None:
    for position, inst in enumerate(block):
        is_instruction = inst.op in OPS and not inst.is_leaf and inst.op != "param"
        _require(inst, is_instruction, "is not an instruction", "docs/ir.md lists them")
        _require(inst, inst not in visible, "stands twice", "build it again")
        for arg in inst.args:
            if arg.is_leaf:
                check_instruction(arg, function)
            else:
                fix = "use only earlier values of this block, or of one around it"
                _require(inst, arg in visible, "uses a value that is not defined here", fix)
        if OPS[inst.op].effects & Effect.JUMPS:
            _require(inst, position == len(block) - 1, "is followed by code", "end the block there")
            _require(inst, in_loop or inst.op == "return", "is outside a loop", "use `return`")
        check_instruction(inst, function)
        index = {inst.attr} if inst.op == "for" else set()
        _require(inst, not index & visible, "reuses a value as its index", "make a new one")
        visible |= index
        for region in inst.regions:
            _block(function, region, visible, in_loop or inst.op != "if")
        visible -= index
        visible.add(inst)
    visible.difference_update(block)


def _require(inst: Inst, holds: bool, otherwise: str, fix: str) -> None:
    if not holds:
        types = ", ".join(str(arg.type) for arg in inst.args)
        result = "" if inst.type == VOID else f" -> {inst.type}"
        raise error(Code.MALFORMED, f"`{inst.op}({types}){result}` {otherwise}", inst.span, fix)


def instruction(
    op: str,
    operands: Sequence[Operand],
    type_: Type | None,
    attr: Any,
    regions: tuple[Block, ...],
    span: Span,
    function: Function,
) -> Inst:
    """Makes a sound instruction from what its author wrote, who may have left types out."""
    _check_attribute(Inst(op, (), VOID, attr, span=span))
    types, type_ = infer(op, operands, type_, attr, function)
    if type_ is None and OPS[op].form is signatures.Form.CONVERT:
        message = f"`{op}` must say what type it gives"
        raise error(Code.ANNOTATION, message, span, f"write it like `%y: u32 = {op} %x`")
    args = tuple(as_value(x, own, span) for x, own in zip(operands, types, strict=True))
    inst = Inst(op, args, type_ or VOID, attr, regions, span)
    check_instruction(inst, function)
    return inst


def _check_attribute(inst: Inst) -> None:
    kind = OPS[inst.op].signature.attribute
    is_sound = type(inst.attr) in (kind if isinstance(kind, tuple) else (kind,))
    _require(inst, is_sound, "has the wrong kind of attribute", _SEE_MANUAL)


def check_instruction(inst: Inst, function: Function) -> None:
    """Holds an instruction against its op's row."""
    op = OPS[inst.op]
    signature, retype = op.signature, "`cast` an operand, or change a type"
    _check_attribute(inst)
    check_size_of(inst.type, inst.span)
    is_sound = len(inst.regions) == signature.regions
    _require(inst, is_sound, "has the wrong number of regions", _SEE_MANUAL)
    _require(
        inst, bool(inst.args) or not signature.needs_operands, "lacks its operands", "add them"
    )

    wanted, types = signature.expected_operands(inst, function), [arg.type for arg in inst.args]
    if len(types) != len(wanted) or not all(map(_matches, wanted, types)):
        takes = ", ".join(str(types[0] if x is signatures.T else x) for x in wanted)
        problem = "the wrong types" if len(types) == len(wanted) else "the wrong number of operands"
        _require(inst, False, f"has {problem}; it takes ({takes})", retype)
    result = signature.expected_result(inst, function)
    if not _matches(result, inst.type):
        _require(inst, False, f"has the wrong types; it gives {result}", retype)
    for type_ in _operated_on(op, inst):
        if not _works_on(op, type_):
            _require(inst, False, f"has the wrong types; it does not work on {type_}", retype)
    for condition in signature.conditions:
        _require(inst, condition.holds(inst), condition.otherwise, _SEE_MANUAL)


_SEE_MANUAL = "docs/ir.md says what each op takes"


def _matches(expected: Expected, type_: Type) -> bool:
    return expected.matches(type_) if isinstance(expected, Pattern) else expected == type_


def _operated_on(op: Op, inst: Inst) -> Iterator[Type]:
    """The type that the row's `kinds` speaks of, if it has one."""
    if op.signature.operands[:1] == (signatures.T,):
        yield inst.args[0].type
    elif isinstance(inst.attr, Access) and isinstance(inst.attr.buffer.element, Scalar):
        yield inst.attr.buffer.element


def _works_on(op: Op, type_: Type) -> bool:
    if isinstance(type_, Vector):
        return type_.element is op.vectors
    return isinstance(type_, Scalar) and type_.kind in op.kinds
