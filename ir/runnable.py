"""Makes sure that IR from outside the compiler is as safe to compile as the frontend's own.

It must keep to what the frontend could have made. Whatever it claims that the compiler would
otherwise prove, such as that an index needs no check, is dropped and proved again.
"""

import re
from collections.abc import Hashable, Iterator, Set

from lanewise.base import limits
from lanewise.base.errors import Code, CompileError, error
from lanewise.base.source import Span
from lanewise.ir import effects, placement, schedule, verifier
from lanewise.ir.builder import Builder
from lanewise.ir.callgraph import accesses, callees_first, instructions
from lanewise.ir.headings import Kind
from lanewise.ir.host import implied_keys, is_scratch
from lanewise.ir.nodes import (
    Access,
    Argument,
    Block,
    Buffer,
    Function,
    Inst,
    Kernel,
    Space,
    Var,
    heading_of,
    roots_of,
    walk,
)
from lanewise.ir.ops import OPS, Trait
from lanewise.ir.types import F64, I32, U32, VOID, Scalar, Vector

_FROM_THE_FRONTEND = "start from the IR of the `frontend` stage"
# Any other key might be that of an argument which the compiler adds.
_BOUND_KEY = re.compile("<[0-9]+>")


def admit(member: Kernel | Function, like: Kernel | None = None) -> None:
    """Checks verified IR, and restores its checks in place.

    A kernel must take what its heading says, or else the same as `like`.
    """
    for what, span in lowered_parts(member):
        raise _lowered(what, span)
    roots = roots_of(member)
    placement.check_calls(roots)
    for function in (functions := callees_first(*roots)):
        is_host = function is getattr(member, "setup", None)
        _check_function(
            function, is_host, isinstance(member, Kernel) and schedule.is_scheduled(member)
        )
    _check_variables(functions)
    for buffer in accesses(*roots):
        placement.check_local_size(buffer)
        buffer.writable |= buffer.space in (Space.SHARED, Space.PRIVATE) or is_scratch(buffer)
    if isinstance(member, Kernel):
        _check_host_code(member)
        _check_interface(member, like)
        _forget_claims(member)
        _check_scratch(member)
    else:
        verifier.check_heading(heading_of(member), member.span)
    for function in functions:
        function.inline = function.from_prelude = False
        function.comment = ""
        _normalise(function.body, {arg for inst in walk(function.body) for arg in inst.args})
    for root in roots:
        stale = read_uncleared(root.body, set(), {})
        if isinstance(member, Kernel) and member.setup and root is not member.setup:
            _check_not_filled_by(member.setup, stale)
        root.body[:0] = (Inst("clear", (), VOID, Access(b), span=b.span) for b in stale)
    if isinstance(member, Kernel) and (errors := placement.check_kernel(member)):
        raise CompileError(*errors[: limits.ERRORS])


def _lowered(what: str, span: Span) -> CompileError:
    message = f"{what} belongs to lowered IR, which can be read but not compiled"
    return error(Code.LOWERED, message, span, _FROM_THE_FRONTEND)


def lowered_parts(member: Kernel | Function) -> Iterator[tuple[str, Span]]:
    """What only a pass could have made."""
    kernel = member if isinstance(member, Kernel) else Kernel("", member.span, (), (), ())
    for loop in kernel.loops:
        if loop.dispatched or loop.width != 1 or loop.most_groups:
            yield "a dispatched loop", loop.body.span
    yield from (("a `site`", site.span) for site in kernel.sites)
    for buffer in (*kernel.buffers, *accesses(*roots_of(member))):
        whole = buffer.field.whole if buffer.field else buffer
        is_view = buffer.space is Space.STORAGE and (whole not in kernel.buffers or buffer.data)
        is_view = is_view or (buffer.holds_parts and not buffer.record)
        if is_view or buffer.atomic or not buffer.shape:
            yield f"the layout of `{buffer.name}`", buffer.span
        if not isinstance(buffer.element, Scalar):
            yield "an array of vectors, rather than of scalars with one more axis,", buffer.span
    own = set(kernel.arguments)
    for function in callees_first(*roots_of(member)):
        if any(param.attr for param in function.params):
            yield "a built-in input", function.span
        for inst in walk(function.body):
            op = OPS[inst.op]
            if op.is_lowered or getattr(inst.attr, "reports_fault", False):
                yield f"`{inst.op}`", inst.span
            array = inst.attr.buffer if isinstance(inst.attr, Access) else None
            if array and array.record:
                yield f"an access to `{array.name}` itself, rather than to a field,", inst.span
            if array and inst.op == "in_bounds" and array.space is not Space.CONSTANT:
                yield "`in_bounds` of anything but a table", inst.span
            if op.vectors is U32 and isinstance(inst.type, Vector):
                yield f"`{inst.op}` on a whole vector", inst.span
            for leaf in (arg for arg in inst.args if arg.op == "arg"):
                if leaf.attr not in own or leaf.attr.derived or leaf.type is not leaf.attr.type:
                    yield f"this use of `${leaf.attr.name}`", inst.span


def _check_function(function: Function, is_host: bool, is_scheduled: bool) -> None:
    if function.result != VOID and _reaches_end(function.body):
        message = f"`{function.name}` can reach its end without returning {function.result}"
        raise error(Code.RETURN, message, function.span, "end every path with a `return`")
    for inst in walk(function.body):
        op = OPS[inst.op]
        if inst.op == "launch" and not is_host:
            message = "`launch` belongs in the `host` block"
            raise error(Code.MISPLACED, message, inst.span, "move it there")
        if inst.op == "bind" and not (is_host and (is_scheduled or inst in function.body)):
            message = "`bind` belongs in the `host` block, outside any branch or loop"
            raise error(Code.MISPLACED, message, inst.span, "`set` a variable here, and bind that")
        if op.has(Trait.SUBGROUP | Trait.UNORDERED) and inst.scalar.real is F64:
            raise error(Code.OPERANDS, f"`{inst.op}` does not work on f64", inst.span, "use f32")


def _check_variables(functions: list[Function]) -> None:
    """A variable in two functions would be two variables, and the second would read as zero."""
    owners: dict[Var, Function] = {}
    for function in functions:
        for inst in walk(function.body):
            if isinstance(inst.attr, Var) and owners.setdefault(inst.attr, function) != function:
                message = f"the variable `{inst.attr.name}` belongs to another loop or function"
                fix = "`get` it on the host and use that value, or keep it in a `scratch` array"
                raise error(Code.MISPLACED, message, inst.span, fix)


def _check_not_filled_by(host: Function, read_in_loop: list[Buffer]) -> None:
    for inst in instructions(host):
        if inst.op == "store" and inst.attr.buffer in read_in_loop:
            message = f"each index has its own `{inst.attr.buffer.name}`, so none would see this"
            raise error(Code.MISPLACED, message, inst.span, "use a `table`, or an `arg`")


def _reaches_end(block: Block) -> bool:
    for inst in block:
        if inst.op in ("return", "break", "continue"):
            return False
        if inst.op == "if" and not any(map(_reaches_end, inst.regions)):
            return False
        if inst.op == "loop" and "break" not in effects.exits_of(inst.regions[0]):
            return False
    return True


def _bound(kernel: Kernel) -> list[Argument]:
    found = walk(kernel.setup.body if kernel.setup else [])
    return [inst.attr for inst in found if inst.op == "bind"]


def _check_host_code(kernel: Kernel) -> None:
    """Each bound argument gets a value before it is read, unless a fault stops the call."""
    if kernel.setup is None:
        return
    unbound = {a.key for a in _bound(kernel) if a in kernel.arguments and a.formula is None}
    unbound -= implied_keys(kernel.heading.parameters).keys() if kernel.heading else set()
    changing = schedule.changing_keys(kernel) if schedule.is_scheduled(kernel) else frozenset()
    _check_binds(kernel, kernel.setup.body, unbound, changing & unbound)
    reads = [(inst.args, inst.span) for inst in instructions(kernel.setup)]
    for values, span in (*reads, *((buffer.shape, buffer.span) for buffer in kernel.buffers)):
        for read in (x.attr for x in values if x.op == "arg" and x.attr.key in changing):
            message = f"`${read.name}` is bound anew for each launch, so only a loop can read it"
            raise error(Code.MISPLACED, message, span, "bind it once, outside any branch or loop")
    launched = {inst.attr for inst in walk(kernel.setup.body) if inst.op == "launch"}
    for loop in (loop for loop in kernel.loops if loop.label and loop.label not in launched):
        fix = f"add `launch {loop.label}` to the `host` block"
        raise error(Code.MALFORMED, "nothing launches this loop", loop.body.span, fix)
    blocks = [kernel.setup.body, *(r for inst in walk(kernel.setup.body) for r in inst.regions)]
    for block in blocks:
        if block and block[-1].op == "return" and [inst.op for inst in block[-2:-1]] != ["fault"]:
            message = "the `host` block can return only just after a `fault`"
            raise error(Code.MISPLACED, message, block[-1].span, "give the loop an extent of 0")


def _check_binds(kernel: Kernel, block: Block, unbound: set[str], changing: Set[str]) -> None:
    """Follows `block`, and takes from `unbound` the keys that it surely binds."""
    for inst in block:
        code = [inst, *(instructions(inst.attr) if inst.op == "call" else ())]
        reads = [(arg.attr, x.span) for x in code for arg in x.args if arg.op == "arg"]
        for loop in schedule.loops_by_label(kernel)[inst.attr] if inst.op == "launch" else ():
            reads += ((argument, inst.span) for argument in schedule.arguments_of(loop))
        for read, span in reads:
            if unbound & schedule.sources_of(read):
                message = f"`${read.name}` is read before the host has bound it"
                raise error(Code.UNSET, message, span, "move this after the `bind`")
        if inst.op == "bind":
            if inst.attr.key not in unbound | changing:
                message = f"`${inst.attr.name}` has a value already"
                raise error(Code.REDEFINED, message, inst.span, "declare another `arg` to bind")
            unbound.discard(inst.attr.key)
            if kernel.heading and not _BOUND_KEY.fullmatch(inst.attr.key):
                raise _lowered(f"the `key` of `${inst.attr.name}`", inst.span)
        after = [set(unbound) for _ in inst.regions]
        for region, left in zip(inst.regions, after, strict=True):
            _check_binds(kernel, region, left, changing)
        if inst.op == "if":
            unbound &= after[0] | after[1]


def _taken(kernel: Kernel) -> dict[str, Hashable]:
    """What a call must give: arguments by `$key`, and arrays by slot."""
    bound = _bound(kernel)
    given = (a for a in kernel.arguments if a.formula is None and a not in bound)
    found: dict[str, Hashable] = {f"${a.key}": (a.type, a.is_size) for a in given}
    for b in (buffer for buffer in kernel.buffers if not is_scratch(buffer)):
        shape = [x.attr if x.is_constant else x.attr.formula or x.attr.key for x in b.shape]
        found[b.slot] = b.space, b.record or b.element, *shape, b.writable, b.starts_as_zeros
    return found


def _check_interface(kernel: Kernel, like: Kernel | None) -> None:
    taken = _taken(kernel)
    unset = "nothing gives `{}` a value", "make it a parameter, or `bind` it on the host"
    if like:
        before = _taken(like)
        changed = [key for key in before | taken if before.get(key) != taken.get(key)]
        message, fix = "the kernel no longer takes `{}` as it did", "leave its parameters alone"
        if changed and changed[0] not in before:
            message, fix = unset
    elif kernel.heading is None:
        message = f"`{kernel.name}` has no parameters, so only the compiler can call it"
        raise error(Code.LOWERED, message, kernel.span, _FROM_THE_FRONTEND)
    else:
        parameters = kernel.heading.parameters
        allowed = {f"${key}" for key in implied_keys(parameters)}
        allowed |= {p.name for p in parameters if p.kind is not Kind.SCALAR}
        changed = [key for key in taken if key not in allowed]
        message, fix = unset
    names = {f"${a.key}": f"${a.name}" for a in kernel.arguments}
    for key in changed[:1]:
        raise error(Code.MALFORMED, message.format(names.get(key, key)), kernel.span, fix)


def _forget_claims(kernel: Kernel) -> None:
    sizes = {size.attr for buffer in kernel.buffers for size in buffer.shape}
    bound = _bound(kernel)
    for argument in kernel.arguments:
        if argument.formula is not None or argument in bound:
            argument.is_size = argument.formula is not None and argument in sizes
    for buffer in filter(is_scratch, kernel.buffers):
        buffer.starts_as_zeros = True
    for loop in kernel.loops:
        loop.overwrites = frozenset()


def _check_scratch(kernel: Kernel) -> None:
    """Bounds checks trust a size not to be negative, which the host makes sure of for `is_size`."""
    for buffer in filter(is_scratch, kernel.buffers):
        for size in (x.attr for x in buffer.shape if not x.is_constant and not x.attr.is_size):
            message = f"`${size.name}` may be negative, so it cannot size `{buffer.name}`"
            raise error(Code.MALFORMED, message, buffer.span, "leave out `with is_size`")


def _normalise(block: Block, used: set[Inst]) -> None:
    """Gives each instruction the form that the frontend would have, with all its checks."""
    old, block[:] = list(block), []
    for inst in old:
        if isinstance(inst.attr, Access) and inst.op != "clear":
            inst.attr = Access.checking(inst.attr.buffer, inst.attr.from_end)
        if inst.op == "atomic_load" and not inst.attr.buffer.writable:
            inst.op, inst.type = "load", inst.attr.buffer.element
        elif inst.op == "bitcast" and inst.scalar.is_integer and inst.args[0].scalar.is_integer:
            inst.op = "cast"  # the same bits, and the only form that the passes widen
        elif inst.op == "barrier":
            inst.attr = True
        elif OPS[inst.op].has(Trait.ATOMIC) and inst not in used:
            inst.type = VOID  # which emulation needs to know
        elif OPS[inst.op].has(Trait.SUBGROUP) and len(inst.args) == 2:
            inst.args = inst.args[0], _existing_lane(Builder(block, inst.span), inst.args[1])
        for region in inst.regions:
            _normalise(region, used)
        block.append(inst)


def _existing_lane(b: Builder, lane: Inst) -> Inst:
    """A lane that does not exist would give each device its own answer."""
    mask = lane.args[1] if lane.op == "and" and lane.type is U32 else lane
    size = mask.args[0] if mask.op == "sub" and mask.args[1].attr == 1 else mask
    if size.op == "cast" and size.args[0].op == "subgroup_size" and size is not mask is not lane:
        return lane
    if lane.is_constant and lane.type is U32 and not lane.attr:
        return lane
    size = b.cast(b.emit("subgroup_size", (), I32), U32)
    return b.op("and", b.cast(lane, U32), b.op("sub", size, 1))


def read_uncleared(
    block: Block, cleared: set[Buffer], known: dict[Function, list[Buffer]]
) -> list[Buffer]:
    """The `local` arrays that may still hold what another index left there."""
    found: list[Buffer] = []
    for inst in block:
        reached: list[Buffer] = []
        if inst.op == "clear":
            cleared.add(inst.attr.buffer)
        elif isinstance(inst.attr, Access) and inst.attr.buffer.space is Space.PRIVATE:
            reached = [inst.attr.buffer]
        elif inst.op == "call":
            if inst.attr not in known:
                known[inst.attr] = read_uncleared(inst.attr.body, set(), known)
            reached = known[inst.attr]
        found += (buffer for buffer in reached if buffer not in cleared)
        for region in inst.regions:
            found += read_uncleared(region, set(cleared), known)
    return list(dict.fromkeys(found))
