"""Rules that need every function's body: recursion, size, and what may run where."""

from collections.abc import Sequence

from lanewise.base import limits
from lanewise.base.errors import Code, CompileError, Diagnostic, error
from lanewise.ir import schedule
from lanewise.ir.analysis.uniformity import check_uniformity
from lanewise.ir.callgraph import callees_first, instructions, recursion
from lanewise.ir.nodes import Access, Block, Buffer, Function, Inst, Kernel, Space
from lanewise.ir.ops import OPS, Effect
from lanewise.ir.types import Scalar, element_of


def check_calls(functions: Sequence[Function]) -> None:
    if cycle := recursion(*functions):
        names = [cycle[-1].attr.name, *(call.attr.name for call in cycle)]
        message = f"recursion is not possible on a GPU: {' -> '.join(names)}"
        raise error(Code.CYCLE, message, cycle[-1].span, "write it as a loop")
    measured: dict[Function, tuple[int, int]] = {}
    for function in callees_first(*functions):
        depth, size = measured[function] = _measure(function.body, measured)
        if depth > limits.CALL_NESTING:
            message = f"calls and blocks are nested more than {limits.CALL_NESTING} deep here"
            raise error(Code.LIMIT, message, function.span, "merge some of the functions")
        if size > limits.INLINED_OPERATIONS:
            message = (
                f"with its calls inlined, this has over {limits.INLINED_OPERATIONS:,} operations"
            )
            raise error(Code.LIMIT, message, function.span, "put repeated calls in a `range` loop")


def _measure(block: Block, known: dict[Function, tuple[int, int]]) -> tuple[int, int]:
    inner = [_measure(region, known) for inst in block for region in inst.regions]
    inner += [known[inst.attr] for inst in block if inst.op == "call"]
    own = sum(map(_operations_in, block))
    return 1 + max((d for d, _ in inner), default=0), own + sum(size for _, size in inner)


def _operations_in(inst: Inst) -> int:
    """A product or a quotient of wide integers is hundreds."""
    if not (isinstance(inst.type, Scalar) and inst.type.is_wide):
        return 1
    return inst.type.bits if inst.op == "mul" or OPS[inst.op].size > 1 else 1


def check_local_size(*fields: Buffer) -> None:
    """`fields` are the arrays that make up one."""
    if fields[0].space is Space.PRIVATE:
        size = sum(x.fixed_size * element_of(x.element).widened.bits // 8 for x in fields)
        if size > limits.LOCAL_BYTES:
            message = f"this array takes {size:,} bytes, and a lane has {limits.LOCAL_BYTES:,}"
            fix = "use `scratch`, with an axis for the lanes"
            raise error(Code.LIMIT, message, fields[0].span, fix)


def check_kernel(kernel: Kernel) -> list[Diagnostic]:
    errors = []
    for inst in instructions(*filter(None, [kernel.setup])):
        if _memory(inst) in (Space.STORAGE, Space.SHARED):
            message = "array elements can be touched only inside a parallel loop"
            fix = "move this into the loop, or into one of its own: `for _ in grid(1):`"
            if schedule.is_scheduled(kernel):
                fix += (
                    ". The host decides the steps without waiting for any: to stop on a result, "
                    "test it in the loop (`if done[0]: continue`), or between calls in Python"
                )
            errors.append(Diagnostic(Code.MISPLACED, message, inst.span, fix))
    serial = [loop.body for loop in kernel.loops if not loop.cooperative]
    for inst in instructions(*serial, *filter(None, [kernel.setup])):
        if OPS[inst.op].effects & Effect.COOPERATES or _memory(inst) is Space.SHARED:
            what = inst.span.text or inst.op
            message = f"`{what}` needs a group of lanes, which only a `groups` loop has"
            fix = "use `for g in groups(k):` under `@kernel(workgroup=256)`"
            errors.append(Diagnostic(Code.MISPLACED, message, inst.span, fix))
    for loop in kernel.loops:
        try:
            if loop.cooperative:
                check_uniformity(loop)
        except CompileError as problem:
            errors += problem.diagnostics
    return errors


def _memory(inst: Inst) -> Space | None:
    return inst.attr.buffer.space if isinstance(inst.attr, Access) else None
