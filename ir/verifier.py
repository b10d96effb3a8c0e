"""Checks that IR is well formed. A failure is a bug in the compiler, never in a user's program."""

from lanewise.ir.callgraph import callees_first
from lanewise.ir.nodes import Access, Block, Function, Inst, Kernel
from lanewise.ir.ops import OPS, Form
from lanewise.ir.printer import print_function
from lanewise.ir.types import BOOL, U32, VOID, Scalar, Tuple, Type, Vector, element_of


class VerificationError(AssertionError):
    pass


def verify(kernel: Kernel, made_by: str = "the frontend") -> None:
    roots = [loop.body for loop in kernel.loops] + ([kernel.setup] if kernel.setup else [])
    for function in callees_first(*roots):
        try:
            _block(function, function.body, set(function.params), in_loop=False)
        except VerificationError as problem:
            listing = print_function(function)
            raise VerificationError(f"{made_by} made bad IR: {problem}\n{listing}") from None


def _block(function: Function, block: Block, visible: set[Inst], in_loop: bool) -> None:
    for position, inst in enumerate(block):
        _require(inst, inst.op in OPS and not inst.is_leaf, "is not an instruction")
        _require(inst, inst not in visible, "stands twice")
        defined = all(arg.is_leaf or arg in visible for arg in inst.args)
        _require(inst, defined, "uses a value that is not defined here")
        if inst.op in ("return", "break", "continue"):
            _require(inst, position == len(block) - 1, "is followed by code")
            _require(inst, in_loop or inst.op == "return", "is outside a loop")
        _require(inst, _well_typed(function, inst), "has the wrong types")
        regions = {"if": 2, "for": 1, "loop": 1}.get(inst.op, 0)
        _require(inst, len(inst.regions) == regions, "has the wrong number of regions")
        index = {inst.attr} if inst.op == "for" else set()
        visible |= index
        for region in inst.regions:
            _block(function, region, visible, in_loop or inst.op != "if")
        visible -= index
        visible.add(inst)
    visible.difference_update(block)


def _require(inst: Inst, holds: bool, otherwise: str) -> None:
    if not holds:
        types = ", ".join(str(arg.type) for arg in inst.args)
        raise VerificationError(f"`{inst.op}({types}) -> {inst.type}` at {inst.span} {otherwise}")


def _is_integer(type_: Type) -> bool:
    return isinstance(type_, Scalar) and type_.is_integer


def _well_typed(function: Function, inst: Inst) -> bool:
    op, types = OPS[inst.op], [arg.type for arg in inst.args]
    if isinstance(inst.attr, Access):
        return _well_typed_access(inst, types)
    if op.form is Form.OTHER:
        return _well_typed_structure(function, inst, types)
    if len(types) != op.arity or isinstance(types[0], Tuple):
        return False
    if element_of(types[0]).kind not in op.kinds:
        return False
    if op.form is Form.CONVERT:
        return inst.op != "bitcast" or inst.args[0].scalar.bits == inst.scalar.bits
    if op.form is Form.SHIFT:
        count_fits = types[1] is U32 if inst.op.startswith("raw_") else _is_integer(types[1])
        return count_fits and inst.type == types[0]
    return len(set(types)) == 1 and inst.type == op.result_type(types[0])


def _well_typed_access(inst: Inst, types: list[Type]) -> bool:
    buffer = inst.attr.buffer
    if inst.op == "clear":
        return not types
    if inst.op == "in_bounds":
        return len(types) == buffer.rank and inst.type is BOOL
    if inst.op.endswith("_chunk"):
        chunk = types[-1] if inst.op == "store_chunk" else inst.type
        return types[0] is U32 and isinstance(chunk, Tuple) and set(chunk.items) == {buffer.element}
    if inst.op.endswith("_part"):
        part = types[-1] if inst.op == "store_part" else inst.type
        return types[:2] == [U32, U32] and part is element_of(buffer.element) != buffer.element
    indices, operands = types[: buffer.rank], types[buffer.rank :]
    results = {"store": [VOID], "weak_cas": [Tuple((buffer.element, BOOL))]}
    return (
        len(indices) == buffer.rank
        and all(map(_is_integer, indices))
        and operands == [buffer.element] * OPS[inst.op].arity
        and inst.type in results.get(inst.op, [buffer.element, VOID])
        and (buffer.writable or inst.op in ("load", "atomic_load"))
    )


def _well_typed_structure(function: Function, inst: Inst, types: list[Type]) -> bool:
    match inst.op:
        case "select":
            return types == [BOOL, inst.type, inst.type] and not isinstance(inst.type, Tuple)
        case "construct":
            return isinstance(inst.type, Vector | Tuple) and tuple(types) == inst.type.items
        case "extract":
            return not isinstance(types[0], Scalar) and types[0].items[inst.attr] == inst.type
        case "call":
            return types == [p.type for p in inst.attr.params] and inst.type == inst.attr.result
        case "get":
            return not types and inst.type == inst.attr.type
        case "set" | "bind":
            return types == [inst.attr.type]
        case "if":
            return types == [BOOL]
        case "for":
            start, stop, step = (arg.scalar for arg in inst.args)
            same = start is stop is inst.attr.type
            return same and start.is_integer and step.is_integer and step.bits == start.bits
        case "return":
            return types == ([] if function.result == VOID else [function.result])
        case "report":
            return types == [U32] * 4
        case "print":
            return types == list(inst.attr.types)
    return not types
