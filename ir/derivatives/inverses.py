"""Solves an index for one of the loop counters in it: which of its values give this element?"""

from collections.abc import Callable
from dataclasses import dataclass

from lanewise.ir.derivatives.form import FALSE, TRUE, ZERO, FormBuilder, Node
from lanewise.ir.derivatives.indices import Lanes, are_equal, is_pure
from lanewise.ir.derivatives.limits import step_of
from lanewise.ir.nodes import Inst, constant
from lanewise.ir.types import I32

_LARGEST_STRIDE = 4
_ONE_TO_ONE = ("add", "sub", "neg")


@dataclass(frozen=True, slots=True)
class Step:
    """One op on the way from an index down to a counter, and its other operand."""

    op: str
    other: Inst
    is_second: bool = False
    """The counter is in the second operand."""


class Counters:
    """The indices of a parallel loop and of the serial ones around a site, each counted from 0."""

    def __init__(self, lanes: Lanes, loops: list[Node]) -> None:
        self.lanes = lanes
        self.parallel = dict(zip(lanes.node.params, lanes.node.args, strict=False))
        self.serial = {loop.params[0]: loop for loop in loops}
        self.extents = self.parallel | {x: loop.args[1] for x, loop in self.serial.items()}
        self._within: dict[Inst, frozenset[Inst] | None] = {}

    @property
    def are_rectangular(self) -> bool:
        """Whether each serial loop makes the same trips in every lane."""
        return all(
            x.is_counted
            and step_of(x) == 1
            and x.args[0] is ZERO
            and self.lanes.is_invariant(x.args[1])
            for x in self.serial.values()
        )

    def within(self, value: Inst) -> frozenset[Inst] | None:
        """The counters that it is computed from, or None if it depends on anything else."""
        if value not in self._within:
            own = frozenset({value} & self.extents.keys())
            found = [] if self.lanes.is_invariant(value) else list(map(self.within, value.args))
            is_known = own or is_pure(value) or self.lanes.is_invariant(value)
            sets = [x for x in found if x is not None]
            self._within[value] = own.union(*sets) if is_known and sets == found else None
        return self._within[value]

    def steps(self, index: Inst, counter: Inst) -> list[Step] | None:
        """The ops between the two, outermost first, if `preimage` can undo them all."""
        steps: list[Step] = []
        while index is not counter:
            holding = [counter in (self.within(x) or ()) for x in index.args]
            if index.type is not I32 or sum(holding) != 1:
                return None
            step = Step(index.op, index.args[-1 if holding[0] else 0], not holding[0])
            if not self._can_undo(step, counter, steps):
                return None
            steps.append(step)
            index = index.args[step.is_second]
        return steps

    def _can_undo(self, step: Step, counter: Inst, outer: list[Step]) -> bool:
        ops, factor = {x.op for x in outer}, step.other.attr if step.other.is_constant else 0
        if step.op in _ONE_TO_ONE:
            return True
        if "mod" in ops or (step.is_second and step.op in ("mod", "floordiv", "shr", "shl")):
            return False
        if step.op == "mod":  # the counter then wraps around exactly once
            return ops <= {*_ONE_TO_ONE} and are_equal(self.extents[counter], step.other)
        if step.op == "mul":
            return 0 < factor <= _LARGEST_STRIDE
        if step.op == "shr":
            return step.other.is_constant and 0 <= factor < 16
        return step.op in ("min", "max") or (step.op == "floordiv" and 0 < factor < 2**16)


def is_shift(steps: list[Step]) -> bool:
    return all(step.op in _ONE_TO_ONE for step in steps)


def preimage(
    b: FormBuilder, steps: list[Step], element: Inst, extent: Inst, value: Callable[[Inst], Inst]
) -> tuple[Inst, Inst, Inst | None]:
    """Whether any counter below `extent` gives `element`, the first that does, and where they stop.

    There is no stop if only one can. `value` computes a step's other operand.
    """
    low = high = element
    exists, no_low, no_high, modulus = TRUE, FALSE, FALSE, None

    def require(test: Inst) -> Inst:
        return b.op("and", exists, test)

    for step in steps:
        x = ZERO if step.op == "neg" else value(step.other)
        is_single = low is high and no_low is no_high is FALSE
        if step.op == "add":
            low, high = b.op("sub", low, x), b.op("sub", high, x)
        elif step.op == "sub" and not step.is_second:
            low, high = b.op("add", low, x), b.op("add", high, x)
        elif step.op in ("sub", "neg"):
            low, high, no_low, no_high = b.op("sub", x, high), b.op("sub", x, low), no_high, no_low
        elif step.op == "mod":
            exists, modulus = require(b.is_below(low, x)), x
        elif step.op == "mul" and is_single:
            exists = require(b.op("eq", b.op("mod", low, x), 0))
            low = high = b.op("floordiv", low, x)
        elif step.op == "mul":
            low, high = b.op("cdiv", low, x), b.op("floordiv", high, x)
        elif step.op in ("floordiv", "shr"):
            size = constant(I32, x.attr if step.op == "floordiv" else 1 << x.attr)
            low, high = b.op("mul", low, size), b.op("add", b.op("mul", high, size), size.attr - 1)
        elif step.op == "min":
            exists = require(b.op("or", no_low, b.op("le", low, x)))
            no_high = b.op("or", no_high, b.op("ge", high, x))
        else:
            exists = require(b.op("or", no_high, b.op("ge", high, x)))
            no_low = b.op("or", no_low, b.op("le", low, x))
    if modulus:
        return exists, b.op("mod", low, modulus), None
    if low is high and no_low is no_high is FALSE:
        return require(b.is_below(low, extent)), low, None
    first = b.select(no_low, ZERO, b.op("max", low, 0))
    return exists, first, b.select(no_high, extent, b.op("min", b.op("add", high, 1), extent))
