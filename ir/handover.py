"""The hidden buffer through which lanes hand over the operands of emulated 64-bit min and max.

It holds a cursor, a pool of notes, and a door for each element of the arrays that its slot lists.
It starts as zeros, and every launch leaves it fit for the next, so all kernels can share one.
`lowering/legalise/extremes.py` has the algorithm.
"""

from collections.abc import Sequence

CURSOR, FIRST_NOTE = 0, 8
NOTES = 1 << 18
IS_TAKEN, LOW, HIGH = range(NOTE_WORDS := 3)
FIRST_DOOR = FIRST_NOTE + NOTES * NOTE_WORDS

_PREFIX = "<handover"


def slot_for(positions: Sequence[int]) -> str:
    """`positions` are those of the arrays that need doors, among the kernel's buffers."""
    return " ".join([_PREFIX, *map(str, positions)]) + ">"


def is_slot(slot: str) -> bool:
    return slot.startswith(_PREFIX)


def bytes_for(slot: str, sizes: Sequence[int]) -> int:
    """`sizes` are the bytes of each of the kernel's buffers. A door is half an element's size."""
    return 4 * FIRST_DOOR + sum(sizes[int(position)] for position in slot[:-1].split()[1:]) // 2
