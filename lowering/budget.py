"""How large code is, for the passes that copy it."""

from lanewise.ir.nodes import Access, Block, Function, Inst, Space, walk
from lanewise.ir.ops import OPS, Trait, with_trait
from lanewise.ir.types import F32, F64, Scalar, element_of
from lanewise.ir.wide_atomics import needs_doors
from lanewise.lowering.prelude_loader import short_path
from lanewise.lowering.settings import Settings

_FREE = with_trait(Trait.FREE) | {"return", "opaque", "distinct"}
_CALL = 8
# Rough sizes, in a driver's instructions, of what lowering makes of one instruction.
_CHECK, _PACKED_STORE, _RETRY_LOOP, _EMULATED_F64, _NARROW_ROUNDING = 6, 10, 250, 80, 10
_WIDE_INTEGER = _SHORT_PATH_GAIN = 3


def size(block: Block) -> int:
    """As a reader of the WGSL sees it, to whom a call is one line."""
    return sum(_CALL if inst.op == "call" else inst.op not in _FREE for inst in walk(block))


class Expansion:
    """Sizes as a driver's compiler sees them, with every call inlined and every op lowered."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._functions: dict[Function, int] = {}

    def size(self, block: Block) -> int:
        return sum(map(self._own_size, walk(block)))

    def _own_size(self, inst: Inst) -> int:
        if inst.op == "call":
            if inst.attr not in self._functions:
                self._functions[inst.attr] = self.size(inst.attr.body)
            return self._functions[inst.attr]
        if isinstance(inst.attr, Access):
            return 1 + _CHECK * len(inst.attr.checked) + self._memory_size(inst)
        type_ = inst.args[-1].type if inst.args else None
        if inst.op in _FREE or not isinstance(type_, Scalar):
            return int(inst.op not in _FREE)
        op = OPS[inst.op]
        if op.size > 1 and type_ in self._settings.quick_types and short_path(inst.op, type_):
            return op.size // _SHORT_PATH_GAIN + 1
        if type_ is F64 and (inst.op not in self._settings.hardware_f64 or op.size > 1):
            is_own = inst.op in self._settings.hardware_f64 or inst.op == "select"
            return op.size if is_own else _EMULATED_F64 + 4 * op.size
        if type_.kind == "f":
            return op.size + (_NARROW_ROUNDING if type_.bits < 32 else 0)
        own = 1 if op.has(Trait.CHEAP) or op.has(Trait.MACHINE) else min(op.size, 30)
        return own * (_WIDE_INTEGER if type_.bits == 64 else 1)

    def _memory_size(self, inst: Inst) -> int:
        buffer = inst.attr.buffer
        element, is_stored = element_of(buffer.element), buffer.space is Space.STORAGE
        if element is F32 and OPS[inst.op].combines:
            return 0 if is_stored and self._settings.target.f32_atomics else _RETRY_LOOP
        is_f64_update = element is F64 and OPS[inst.op].combines
        if inst.op == "atomic_cas" or is_f64_update or needs_doors(inst, self._settings.target):
            return _RETRY_LOOP
        return _PACKED_STORE if inst.op == "store" and is_stored and element.bits < 32 else 0
