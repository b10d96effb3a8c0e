"""What fusion needs to know about a program, whatever its arguments."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

from lanewise.ir import effects
from lanewise.ir.callgraph import accesses, instructions, written_slots
from lanewise.ir.nodes import Access, Block, Buffer, Inst, Kernel, Loop, Space, walk
from lanewise.ir.ops import OPS, Effect, Trait
from lanewise.programs.driver import Program
from lanewise.programs.strided import StridedProgram


@dataclass(frozen=True, slots=True)
class Footprint:
    """How a program uses its arrays, and what else it does that limits merging."""

    touched: frozenset[str]
    written: frozenset[str]
    loop: Loop | None
    """The program's loop, if it has just one and that is a `grid` loop."""
    at_own_index: frozenset[str]
    """The slots that this loop touches only at its own indices."""
    loaded_once: frozenset[str]
    """The read-only slots from which a lane loads at most once."""
    checked: frozenset[str]
    """The slots with a bounds check, and "" if any other array has one."""
    declared_once: frozenset[str]
    """The slots that the kernel declares `ReadOnce`."""
    asserts: bool
    prints: bool
    has_loops: bool
    has_tables: bool
    local_bytes: int
    has_atomics: bool
    views_at_own_index: frozenset[str]
    """Like `at_own_index`, for the slots that are given views."""


_known: WeakKeyDictionary[Program, Footprint] = WeakKeyDictionary()


def footprint(program: Program) -> Footprint:
    if program not in _known:
        _known[program] = _analyse(program)
    return _known[program]


def _analyse(program: Program) -> Footprint:
    kernel = program.kernel
    declared = frozenset(buffer.slot for buffer in kernel.buffers if buffer.is_read_once)
    kernel = _with_indices_in_view(program) if _may_be_element_wise(kernel, declared) else kernel
    bodies = [loop.body for loop in kernel.loops]
    uses, ops = accesses(*bodies), {inst.op for inst in instructions(*bodies)}
    # A view's declared array only has its indices checked. Another stands for its memory.
    stored = {b: insts for b, insts in uses.items() if _whole(b) in kernel.buffers}
    only = kernel.loops[0] if len(kernel.loops) == 1 and not program.is_scheduled else None
    loop = only if only and not only.cooperative else None
    straight = set(_outside_loops(only.body.body)) if only else set()
    has_atomics = any(OPS[op].has(Trait.ATOMIC) for op in ops)
    return Footprint(
        frozenset(b.slot for b in stored),
        written_slots(stored),
        loop,
        frozenset(b.slot for b, insts in stored.items() if loop and _is_own(loop, b, insts)),
        frozenset(
            b.slot
            for b, insts in stored.items()
            if not (b.writable or b.field or insts[1:])
            and insts[0] in straight
            and insts[0].op == "load"
        ),
        frozenset(
            b.slot if b in stored else ""
            for b, insts in uses.items()
            if any(i.attr.checked for i in insts)
        ),
        declared,
        "fault" in ops,
        "print" in ops,
        not ops.isdisjoint(("for", "loop")) or has_atomics,
        any(b.space is Space.CONSTANT for b in uses),
        sum(8 * b.fixed_size for b in uses if b.space is Space.PRIVATE),
        has_atomics,
        _views_at_own_index(program),
    )


def _views_at_own_index(program: Program) -> frozenset[str]:
    if not isinstance(program, StridedProgram):
        return frozenset()
    return _analyse(Program(program.whole_kernel, program.options)).at_own_index


def _whole(buffer: Buffer) -> Buffer:
    return buffer.field.whole if buffer.field else buffer


def _may_be_element_wise(kernel: Kernel, declared: frozenset[str]) -> bool:
    """Whether the kernel's indices are worth analysing. Those of a reduction are not."""
    return not (declared and effects.of_function(kernel.loops[0].body) & Effect.LOOPS)


def _with_indices_in_view(program: Program) -> Kernel:
    from lanewise.ir.target import WEBGPU
    from lanewise.lowering.optimise import inline, promote
    from lanewise.lowering.settings import Settings

    kernel, settings = program.kernel, Settings(WEBGPU, program.options)
    return promote.forward(inline.inline_calls(kernel, settings), settings)


def _is_own(loop: Loop, buffer: Buffer, uses: list[Inst]) -> bool:
    own, indices = set(walk(loop.body.body)), loop.body.params
    return (
        not buffer.field
        and buffer.rank == len(indices)
        and all(
            use in own
            and use.op in ("load", "store")
            and isinstance(use.attr, Access)
            and use.args[: buffer.rank] == indices
            for use in uses
        )
    )


def _outside_loops(block: Block) -> list[Inst]:
    inner = (found for i in block if i.op == "if" for r in i.regions for found in _outside_loops(r))
    return [*block, *inner]
