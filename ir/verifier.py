"""Checks that IR is well formed: that values are defined before use, and each op fits its row."""

from collections.abc import Iterator

from lanewise.ir import signatures
from lanewise.ir.callgraph import calls_in, recursion
from lanewise.ir.nodes import Access, Block, Function, Inst, Kernel
from lanewise.ir.ops import OPS, Effect, Op
from lanewise.ir.printer import print_function
from lanewise.ir.signatures import Expected, Pattern, Rule
from lanewise.ir.types import Scalar, Type, Vector


class VerificationError(AssertionError):
    """The IR is malformed. That is a bug in whatever made it, never in a user's source."""


def verify(kernel: Kernel, made_by: str = "the frontend") -> None:
    roots = [loop.body for loop in kernel.loops] + ([kernel.setup] if kernel.setup else [])
    try:
        # The list grows as calls are found to be sound, so a bad one is never followed.
        for function in (pending := list(roots)):
            _function(function)
            callees = dict.fromkeys(call.attr for call in calls_in(function))
            pending += [callee for callee in callees if callee not in pending]
        for call in recursion(*roots)[:1]:
            _require(call, False, "is recursive")
    except VerificationError as problem:
        listing = _listing(function)
        raise VerificationError(f"{made_by} made bad IR: {problem}\n{listing}") from None


def _function(function: Function) -> None:
    for param in function.params:
        _require(param, param.op == "param", "is not a parameter")
        _check(param, function)
    _block(function, function.body, set(function.params), in_loop=False)


def _listing(function: Function) -> str:
    try:
        return print_function(function)
    except (AttributeError, TypeError, IndexError):
        return f"in `{function.name}`, which is too damaged to print"


def _block(function: Function, block: Block, visible: set[Inst], in_loop: bool) -> None:
    for position, inst in enumerate(block):
        is_instruction = inst.op in OPS and not inst.is_leaf and inst.op != "param"
        _require(inst, is_instruction, "is not an instruction")
        _require(inst, inst not in visible, "stands twice")
        for arg in inst.args:
            if arg.is_leaf:
                _check(arg, function)
            else:
                _require(inst, arg in visible, "uses a value that is not defined here")
        if OPS[inst.op].effects & Effect.JUMPS:
            _require(inst, position == len(block) - 1, "is followed by code")
            _require(inst, in_loop or inst.op == "return", "is outside a loop")
        _check(inst, function)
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


def _check(inst: Inst, function: Function) -> None:
    """Holds an instruction against its op's row."""
    op = OPS[inst.op]
    signature = op.signature
    _require(inst, isinstance(inst.attr, signature.attribute), "has the wrong kind of attribute")
    _require(inst, len(inst.regions) == signature.regions, "has the wrong number of regions")
    # The rules after a fixed first one may look at that operand.
    needs_first = bool(signature.operands) and not callable(signature.operands[0])
    _require(inst, bool(inst.args) or not needs_first, "lacks its operands")

    wanted = [each for rule in signature.operands for each in _expand(rule, inst, function)]
    types = [arg.type for arg in inst.args]
    if len(types) != len(wanted) or not all(map(_matches, wanted, types)):
        _require(inst, False, f"has the wrong types; it takes ({', '.join(map(str, wanted))})")
    (result,) = _expand(signature.result, inst, function)
    if not _matches(result, inst.type):
        _require(inst, False, f"has the wrong types; it gives {result}")
    for type_ in _operated_on(op, inst):
        _require(inst, _works_on(op, type_), f"has the wrong types; it does not work on {type_}")
    for condition in signature.conditions:
        _require(inst, condition.holds(inst), condition.otherwise)


def _expand(rule: Rule, inst: Inst, function: Function) -> list[Expected]:
    found = rule(inst, function) if callable(rule) else rule
    return found if isinstance(found, list) else [found]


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
