"""Running code again, where it loads from an array that it also writes and that it cannot copy.

Such code first runs once as it is, and writes each of those loads to a tape. Every later run reads
the tape, and leaves the array alone. A tape has a place for each lane and trip, so its size is
known before the launch. One that no derivative reads is dropped, with the run that fills it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod

from lanewise.base.errors import CompileError
from lanewise.ir.derivatives import form
from lanewise.ir.derivatives.form import Cloner, FormBuilder, Node
from lanewise.ir.derivatives.indices import Site, is_fixed_in
from lanewise.ir.derivatives.limits import Limits
from lanewise.ir.nodes import Block, Buffer, Inst, Space

_MOST_IN_A_LANE = 64


@dataclass(frozen=True, slots=True)
class _Tape:
    array: Buffer
    lanes: tuple[Inst, ...]
    loops: list[Node]

    def place(self, run: Cloner) -> list[Inst]:
        b, trips = run.b, []
        for loop in self.loops:
            index, start, step = run.all([loop.params[0], loop.args[0], loop.args[2]])
            trips.append(b.op("floordiv", b.op("sub", index, start), step))
        return [*trips, *run.all(self.lanes)] or [form.ZERO]


class Rerun(Cloner):
    """Copies code that has run before."""

    def __init__(self, b: FormBuilder, like: "Rerun | None" = None) -> None:
        super().__init__(b, like.values if like else {}, like.arrays if like else {})
        self.frozen: set[Buffer] = set(like.frozen if like else ())
        """Writes to these are left out."""
        self.tapes: dict[Inst, _Tape | CompileError] = dict(like.tapes if like else {})
        self.reports = like is None
        """Whether faults are kept, which they need be only the first time."""

    def statement(self, inst: Inst) -> None:
        tape = self.tapes.get(inst)
        if isinstance(tape, _Tape):
            self.bind([inst], [self.b.load(tape.array, *tape.place(self))])
        elif tape:
            self.bind([inst], [self.b.add("refused", (), inst.type, tape)])
        elif inst.op in form.WRITES and inst.attr.buffer in self.frozen:
            return
        elif inst.op not in form.REPORTS or self.reports:
            super().statement(inst)

    def record(self, block: Block, loads: Iterable[Site], lanes: Node, limits: Limits) -> None:
        """Runs `block` to tape its `loads`. It gets copies of the `local` arrays that it writes."""
        tapes = {site.inst: _tape_for(site, lanes, limits) for site in loads}
        run = _Recording(self, tapes)
        for array in form.written_in(block):
            if array.space is Space.PRIVATE:
                run.arrays[array] = form.array_like(array, array.name, array.element)
                self.b.copy(self.arrays.get(array, array), run.arrays[array])
        run.frozen -= {inst.attr.buffer for inst in tapes}
        run.block(block)
        self.tapes |= tapes


class _Recording(Rerun):
    def __init__(self, outer: Rerun, filled: dict[Inst, _Tape | CompileError]) -> None:
        super().__init__(outer.b, outer)
        self._filled = filled

    def statement(self, inst: Inst) -> None:
        super().statement(inst)
        if isinstance(tape := self._filled.get(inst), _Tape):
            self.b.store(tape.array, tape.place(self), self.values[inst])


def _reads_one_value(load: Site, loop: Node) -> bool:
    is_written = load.array in form.written_in(loop.body)
    return not is_written and all(is_fixed_in(loop, index) for index in load.indices)


def _tape_for(load: Site, lanes: Node, limits: Limits) -> _Tape | CompileError:
    name, element, span = f"{load.array.name}_tape", load.inst.type, load.inst.span
    loops = load.loops
    while loops and _reads_one_value(load, loops[-1]):
        loops.pop()
    found = [limits.trips(loop) for loop in loops]
    trips, extents = [x for x in found if x is not None], limits.extents(lanes)
    counts = [x for x in trips if isinstance(x, int)]
    if len(counts) == len(found) and prod(counts) <= _MOST_IN_A_LANE:
        shape = [max(count, 1) for count in counts] or [1]
        return _Tape(form.new_array(name, element, shape, Space.PRIVATE, span), (), loops)
    if len(trips) == len(found) and extents:
        array = form.new_array(name, element, [*trips, *extents], Space.STORAGE, span)
        return _Tape(array, lanes.params, loops)
    message = (
        f"the derivative needs every value that this reads from `{load.array.name}`, which is "
        "overwritten meanwhile, and how many there are is not known before the launch"
    )
    fix = (
        "work on a variable or a `local` array and store it afterwards; or give the loop a bound "
        "that the kernel's scalars decide, as in `for _ in range(most):` with a `break`"
    )
    return form.no_derivative(message, span, fix)
