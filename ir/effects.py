"""What an instruction or a function does besides computing its value."""

from weakref import WeakKeyDictionary

from lanewise.ir.nodes import Access, Block, Function, Inst, Kernel, Var, walk
from lanewise.ir.ops import OPS, Effect

# Effects that keep an instruction alive when nothing uses its value.
OBSERVABLE = Effect.WRITES | Effect.FAULTS | Effect.JUMPS
_PRIVATE_TO_FUNCTION = Effect.VARIABLE | Effect.JUMPS

_summaries: WeakKeyDictionary[Function, Effect] = WeakKeyDictionary()


def of(inst: Inst) -> Effect:
    """The effects of `inst` itself, leaving out its regions."""
    if inst.op == "call":
        return of_function(inst.attr)
    effects = OPS[inst.op].effects
    if isinstance(inst.attr, Access):
        if inst.attr.reports_fault:
            return Effect.FAULTS
        if inst.attr.checked:
            return effects | Effect.FAULTS
    return effects


def is_repeatable(inst: Inst) -> bool:
    """Whether running it again gives the same value, and tells the host nothing new."""
    reads_constant = inst.op in ("load", "load_chunk") and not inst.attr.buffer.writable
    return reads_constant or inst.op == "in_bounds" or not of(inst)


def of_block(block: Block) -> Effect:
    effects = Effect.NONE
    for found in {of(inst) for inst in walk(block)}:
        effects |= found
    return effects


def of_function(function: Function) -> Effect:
    """What a caller can notice. The function must be complete."""
    if function not in _summaries:
        _summaries[function] = of_block(function.body) & ~_PRIVATE_TO_FUNCTION
    return _summaries[function]


def host_code(kernel: Kernel) -> Function | None:
    """The kernel's setup, unless running it would change nothing."""
    return kernel.setup if kernel.setup and of_function(kernel.setup) & OBSERVABLE else None


def assigned_in(*blocks: Block) -> set[Var]:
    return {inst.attr for block in blocks for inst in walk(block) if inst.op == "set"}


def exits_of(block: Block) -> set[str]:
    """The kinds of jump that can leave `block`."""
    found = set()
    for inst in block:
        if inst.op in ("return", "break", "continue"):
            found.add(inst.op)
        for region in inst.regions:
            found |= exits_of(region) if inst.op == "if" else exits_of(region) & {"return"}
    return found
