"""64-bit `atomic_min` and `atomic_max` from 32-bit atomics, in which no lane waits for another.

Two words cannot change at once, so only one lane at a time may write an element. A lock would have
the others wait for that lane, which may never run while they do. Here they leave it a note instead.

Each element has a *door*, a word that is FREE, KEPT, or the number of a *note* that holds an
operand. Whoever changes it from FREE is the element's *keeper*, until that lane sets it FREE again.
For `max`, with `min` as its mirror image:

    while value > element:
        found = atomic_max(door, KEPT)
        if found != FREE:
            found = exchange(door, a new note of value)
        if found == FREE:                      # this lane is the keeper
            element = max(element, value)
            found = exchange(door, FREE)
        if found == KEPT:
            break
        other = what the note `found` holds, which is then recycled
        if other <= value:
            break
        value = other

Why it is exact:

1. A door that is not FREE has one keeper, so writes never mix: between keepers the element is its
   first value or an operand, and it only grows.
2. Notes move only by exchange, so each is in one door or with one lane, and is read once.
3. An operand is dropped only for one as great that is written, being written, or in a note. The
   loop's test reads the high word first and a keeper writes it last, so a torn read has the old
   high word and the new low one. That is no greater than the value being written.
4. A keeper frees its door before it leaves, and takes over any note there. So once all lanes have
   left, or have met at a barrier, no note remains, and by 3 the element is the greatest of all.

Why it ends, however lanes are scheduled: a lane makes another trip only with a greater operand,
and there are finitely many. The exception is to draw a note that is in use, and then it draws the
next. A lane and the door that it keeps hold at most two, so that could go on for ever only if
NOTES / 2 lanes all stopped for good in mid-trip. No trip holds anything for the next, so a driver
that cuts the loop short leaves the doors and notes in order too.

This assumes one thing that WGSL, which has no fence between groups, does not spell out: that a
device starts no read-modify-write before it has the results that its operand and its branch depend
on. Each step whose order matters is one of those, and depends on the step before it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from lanewise.ir import handover
from lanewise.ir.builder import Builder, named
from lanewise.ir.nodes import OPAQUE_ZERO, Access, Buffer, Inst, Kernel, Space, constant
from lanewise.ir.ops import OPS
from lanewise.ir.types import I32, U32, VOID, Scalar, element_of
from lanewise.ir.wide_atomics import EXTREMES
from lanewise.lowering import words
from lanewise.lowering.legalise.views import WordView

_FREE, _KEPT = 0, 1  # and a note's number is the place of its first word
_VALUE = handover.LOW, handover.HIGH


@dataclass(frozen=True, slots=True)
class Doors:
    """Where the doors of one array are."""

    buffer: Buffer
    start: int
    skipped: Sequence[Sequence[Inst]]
    """The shapes of the arrays whose doors lie between `start` and these."""
    unchecked_shape: Sequence[Inst] = ()
    """The array's own, if an index may be outside it."""


class ExtremeView(WordView):
    """64-bit integers in pairs of words, with `atomic_min` and `atomic_max`."""

    def __init__(self, buffer: Buffer, element: Scalar, doors: Doors, notes: Buffer) -> None:
        super().__init__(buffer, element)
        self._doors, self._notes = doors, notes

    def _on_pair(self, op: str) -> Callable[..., None]:
        if op not in EXTREMES:
            return super()._on_pair(op)
        beats = "lt" if op == "atomic_min" else "gt"

        def build(b: Builder, index: Inst, operand: Inst) -> None:
            doors, word = self._doors, named(self._locate(b, index)[0], "word")
            door = b.op("add", index, doors.start)
            for shape in doors.skipped:
                door = b.op("add", door, _count(b, shape))
            named(door, "door")
            # The first test is outside the loop, since llvmpipe has a budget of trips.
            is_due = b.op(beats, operand, self._glance(b, word, operand))
            if doors.unchecked_shape:  # a stray door would spoil the buffer for other kernels
                is_due = b.op("and", is_due, b.op("lt", index, _count(b, doors.unchecked_shape)))
            with b.when(is_due):
                held = b.variable("held", operand)
                with b.loop():
                    value = b.get(held)
                    found = self._deliver(b, OPS[op].combines, word, door, value)
                    b.break_if(b.op("eq", found, _KEPT))
                    other = named(self._take_note(b, found), "other")
                    b.break_if(b.op("not", b.op(beats, other, value)))
                    b.break_if(b.op("not", b.op(beats, other, self._glance(b, word, other))))
                    b.set(held, other)

        return build

    def _glance(self, b: Builder, word: Inst, value: Inst) -> Inst:
        """Enough of the element to compare `value` with: the low word only if the high ones tie."""
        own_low, own_high = words.to_words(b, value)
        high = named(self._raw(b, "load", b.op("add", word, 1)), "high")
        low = b.variable("low", own_low)
        with b.when(b.op("eq", high, own_high)):
            b.set(low, _read(b, self.buffer, word, high))
        return named(words.from_words(b, [b.get(low), high], self._element), "seen")

    def _deliver(self, b: Builder, op: str, word: Inst, door: Inst, value: Inst) -> Inst:
        """Writes `value` or leaves it in a note. Gives KEPT, or a note that is now this lane's."""
        doors = self._doors.buffer
        found = b.variable("found", _update(b, "max", doors, door, constant(U32, _KEPT)))
        with b.when(b.op("ne", b.get(found), _FREE)):
            b.set(found, _update(b, "exchange", doors, door, self._write_note(b, value)))
        entered = b.get(found)
        with b.when(b.op("eq", entered, _FREE)):
            places = word, b.op("add", word, 1)
            old = [_read(b, self.buffer, at, entered) for at in places]
            best = named(b.op(op, words.from_words(b, old, self._element), value), "best")
            done = b.op("or", *old)
            for at, part in zip(places, words.to_words(b, best), strict=True):
                done = _update(b, "exchange", self.buffer, at, _after(b, done, part))
            b.set(found, _update(b, "exchange", doors, door, _after(b, done, _FREE)))
        return b.get(found)

    def _write_note(self, b: Builder, value: Inst) -> Inst:
        notes, one = self._notes, constant(U32, 1)
        turn = _update(b, "add", notes, constant(U32, handover.CURSOR), one)
        note = b.op("mul", b.op("and", turn, handover.NOTES - 1), handover.NOTE_WORDS)
        note = named(b.op("add", note, handover.FIRST_NOTE), "note")
        was_taken = _update(b, "exchange", notes, b.op("add", note, handover.IS_TAKEN), one)
        with b.when(b.op("ne", named(was_taken, "was_taken"), 0)):
            b.emit("continue")
        written = [
            _update(b, "exchange", notes, b.op("add", note, field), _after(b, was_taken, part))
            for field, part in zip(_VALUE, words.to_words(b, value), strict=True)
        ]
        return _after(b, b.op("or", *written), note)

    def _take_note(self, b: Builder, note: Inst) -> Inst:
        parts = [_read(b, self._notes, b.op("add", note, field), note) for field in _VALUE]
        flag = b.op("add", note, handover.IS_TAKEN)
        b.emit("atomic_and", [flag, _after(b, b.op("or", *parts), 0)], VOID, Access(self._notes))
        return words.from_words(b, parts, self._element)


def _count(b: Builder, shape: Sequence[Inst]) -> Inst:
    return reduce(lambda x, y: b.op("mul", x, y), (b.cast(size, U32) for size in shape))


def _after(b: Builder, earlier: Inst, value: Inst | int) -> Inst:
    """`value`, in a form that the device cannot work out until it has `earlier`."""
    return b.op("or", b.op("and", earlier, OPAQUE_ZERO.leaf()), value)


def _update(b: Builder, op: str, buffer: Buffer, at: Inst, operand: Inst) -> Inst:
    return b.emit(f"atomic_{op}", [at, operand], U32, Access(buffer))


def _read(b: Builder, buffer: Buffer, at: Inst, earlier: Inst) -> Inst:
    # With a zero that it could work out, a driver would make this a plain load.
    return _update(b, "or", buffer, at, b.op("add", _after(b, earlier, 0), OPAQUE_ZERO.leaf()))


def views_for(
    kernel: Kernel, arrays: Sequence[Buffer], checks_bounds: bool
) -> dict[Buffer, ExtremeView]:
    """`arrays` are all those on which one loop emulates a min or a max."""
    slots = {array.slot for array in arrays if array.space is Space.STORAGE}
    stored = {k: buffer for k, buffer in enumerate(kernel.buffers) if buffer.slot in slots}
    slot = handover.slot_for(list(stored))
    notes = Buffer("handover", U32, (), Space.STORAGE, slot=slot, atomic=True)
    shapes = {buffer.slot: buffer.shape for buffer in stored.values()}
    views, by_slot = {}, dict[str, ExtremeView]()
    for array in arrays:
        pairs, element = (
            replace(array, element=U32, shape=(), atomic=True),
            element_of(array.element),
        )
        if array.space is Space.STORAGE:
            skipped = list(shapes.values())[: list(shapes).index(array.slot)]
            own = () if checks_bounds else shapes[array.slot]
            doors = Doors(notes, handover.FIRST_DOOR, skipped, own)
            views[array] = by_slot.setdefault(array.slot, ExtremeView(pairs, element, doors, notes))
        else:
            size = constant(I32, array.fixed_size)
            doors = Doors(replace(pairs, name=f"{array.name}_doors", shape=(size,)), 0, ())
            pairs.shape = (constant(I32, 2 * array.fixed_size),)
            views[array] = ExtremeView(pairs, element, doors, notes)
    return views
