"""Visits a loop's trips from the last to the first, with room for only a few of its states.

This is binomial checkpointing. With `s` slots, a loop of up to `(s + t)! / (s! t!)` trips runs none
of them more than `t` times over. So no loop is too long: a longer one is only run more often.
"""

from collections.abc import Callable, Sequence
from functools import cache

from lanewise.base import limits
from lanewise.ir.builder import named, new_function
from lanewise.ir.derivatives import form
from lanewise.ir.derivatives.form import ONE, TRUE, ZERO, FormBuilder, Values
from lanewise.ir.dims import Dim
from lanewise.ir.nodes import Buffer, Function, Inst, Space, constant, parameter
from lanewise.ir.types import F32, I32, Type, scalars_in

SLOTS_IN_A_LANE, SLOTS_IN_STORAGE = 32, 16
# Fewer slots are used where all of them would take more than this, down to the fewest.
_LANE_BYTES, _STORAGE_BYTES, _FEWEST = 2048, 2**30, 4


def stack_for(array: Buffer, slots: Dim, lanes: int) -> Buffer:
    """Room for that many copies. A group has `lanes` lanes."""
    shape, space = form.shape_of(array), array.space
    if space is Space.SHARED:
        shape, space = [-(-array.fixed_size // lanes)], Space.PRIVATE
    return form.new_array(f"{array.name}_saved", array.element, [slots, *shape], space, array.span)


def _bytes(type_: Type) -> int:
    return sum(scalar.widened.bits // 8 for scalar in scalars_in(type_))


class Checkpoints:
    """The stacks for a loop's state: some of its carried values, and some arrays."""

    def __init__(
        self,
        b: FormBuilder,
        values: Values,
        arrays: Sequence[Buffer],
        most: "Dim | None",
        lanes: int,
    ) -> None:
        """The loop makes at `most` so many trips, if that is known."""
        own = [stack_for(x, 1, lanes) for x in arrays if x.space is not Space.STORAGE]
        stored = [x for x in arrays if x.space is Space.STORAGE]
        sizes = [x.fixed_size * _bytes(x.element) for x in own]
        a_state = max(sum(sizes) + sum(_bytes(x.type) for x in values), 1)
        room = min(max(_LANE_BYTES // a_state, _FEWEST), limits.LOCAL_BYTES // max([1, *sizes]))
        room = min(room, SLOTS_IN_STORAGE if stored else SLOTS_IN_A_LANE)
        room = max(min(room, most - 1) if isinstance(most, int) else room, 1)
        slots: Dim = room
        for array in stored:
            count = form.product(form.shape_of(array))
            fitting = "floordiv", _STORAGE_BYTES // _bytes(array.element), ("max", count, 1)
            slots = "min", slots, ("max", fitting, _FEWEST)
        if stored and most is not None:
            slots = "min", slots, ("max", ("sub", most, 1), 1)

        def stack(name: str | None, type_: Type) -> Buffer:
            return form.new_array(f"{name or 'value'}_saved", type_, [room], Space.PRIVATE, b.span)

        self._b, self._slots, self._trips = b, form.size_of(slots), stack("trip", I32)
        self._values = [stack(x.name, x.type) for x in values]
        self._arrays = {x: stack_for(x, slots if x in stored else room, lanes) for x in arrays}

    def _save(self, slot: Inst, trip: Inst, values: Values) -> None:
        for stack, value in zip([self._trips, *self._values], [trip, *values], strict=True):
            self._b.store(stack, [slot], value)
        for array, stack in self._arrays.items():
            self._b.copy(array, stack, slot, saves=True)

    def _restore(self, slot: Inst) -> list[Inst]:
        for array, stack in self._arrays.items():
            self._b.copy(stack, array, slot)
        return [self._b.load(stack, slot) for stack in (self._trips, *self._values)]

    def backwards(
        self,
        trips: Inst,
        initial: Values,
        slopes: Values,
        advance: Callable[[Inst, Values], Values],
        reverse: Callable[[Inst, Values, Values], Values],
    ) -> list[Inst]:
        """`advance(trip, state)` gives the next state, and `reverse(trip, state, slopes)` the
        slopes before that trip."""
        b = self._b

        def undo(done: Inst, top: Inst, *slopes: Inst) -> Values:
            target = named(b.op("sub", b.op("sub", trips, 1), done), "target")

            def next_mark(trip: Inst, top: Inst) -> Inst:
                free = b.op("sub", self._slots, top)
                return named(b.call(_next_checkpoint(), trip, target, free), "mark")

            def forward(trip: Inst, top: Inst, mark: Inst, *state: Inst) -> Values:
                after, following = advance(trip, state), b.op("add", trip, 1)

                def push() -> Values:
                    self._save(slot := b.op("add", top, 1), following, after)
                    return slot, next_mark(following, slot)

                is_marked = b.op("eq", following, mark)
                return [TRUE, *b.choose(is_marked, push, lambda: (top, mark)), *after]

            first, *state = self._restore(named(top, "top"))
            first = b.op("max", first, 0)  # which bounds the trips, for a second derivative
            carried = [top, next_mark(first, top), *state]
            top, _, *state = b.repeat((first, target, ONE), carried, forward)
            is_spent = b.cast(b.op("eq", b.load(self._trips, top), target), I32)
            return [TRUE, b.op("sub", top, is_spent), *reverse(target, state, slopes)]

        self._save(ZERO, ZERO, initial)
        return b.repeat((ZERO, trips, ONE), [ZERO, *slopes], undo, "undone")[1:]


@cache
def _next_checkpoint() -> Function:
    """The trip before which to save next on the way to `target`, or -1. `slots` counts the top one.

    Its floats only guide the choice: any trip in between would give the same answer.
    """
    trip, target, slots = params = [parameter(I32, name) for name in ("trip", "target", "slots")]
    function, b = new_function("next_checkpoint", params, I32)
    never, one = constant(I32, -1), constant(F32, 1)
    with b.when(b.op("or", b.op("lt", slots, 2), b.op("lt", b.op("sub", target, trip), 2))):
        b.emit("return", [never])
    with b.when(b.op("le", b.op("sub", target, trip), slots)):
        b.emit("return", [b.op("add", trip, 1)])  # there is room for every trip
    length, room = (b.cast(x, F32) for x in (b.op("add", b.op("sub", target, trip), 1), slots))
    reach, runs = b.variable("reach", one), b.variable("runs", one)
    with b.loop():
        total = b.op("add", room, b.get(runs))
        further = b.op("div", b.op("mul", b.get(reach), total), b.get(runs))
        b.break_if(b.op("ge", further, length))
        b.set(reach, further)
        b.set(runs, b.op("add", b.get(runs), 1))
    total = b.op("sub", b.op("add", room, b.get(runs)), 1)
    with_one_less = b.op("div", b.op("mul", b.get(reach), room), total)
    stride = b.op("min", b.get(reach), b.op("sub", length, with_one_less))
    mark = b.op("add", trip, b.op("max", b.cast(b.op("round", stride), I32), 1))
    b.emit("return", [b.select(b.op("lt", mark, target), mark, never)])
    return function
