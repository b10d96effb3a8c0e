"""How large code is, for the passes that copy it."""

from lanewise.ir.nodes import Block, walk
from lanewise.ir.ops import Trait, with_trait

_FREE = with_trait(Trait.FREE) | {"return", "opaque", "distinct"}
_CALL = 8


def size(block: Block) -> int:
    return sum(_CALL if inst.op == "call" else inst.op not in _FREE for inst in walk(block))
