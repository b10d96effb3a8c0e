"""Computes a variable that holds only weak values at each width that it meets.

After `b = 1 << k`, an index needs `b` as an `int`, and `x | b` needs it as an i64. So such a
variable has a copy for each type that it is read as, and every assignment sets them all. Reads come
after assignments, so one round of checking finds the copies that the next round makes.

A condition has no width of its own, so it takes the widest that its variables meet. Otherwise
`if b != 0` could disagree with the `x | b` that it guards.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf

from lanewise.base.errors import CompileError, Diagnostic
from lanewise.frontend.values.conversions import as_type, computed_in, fits
from lanewise.frontend.values.kinds import (
    Literal,
    Value,
    WeakOp,
    WeakRead,
    may_fault,
    parts_of,
    variables_in,
)
from lanewise.frontend.values.signs import SIGN, may_be_negative
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Inst, constant
from lanewise.ir.types import (
    BOOL,
    C64,
    F32,
    F64,
    I32,
    I64,
    INT,
    U64,
    WHOLES,
    Scalar,
    complex_of,
    element_of,
    stored,
)

Place = Hashable
"""A scalar variable, or one item of a variable that is a tuple."""
Request = tuple[Place, Scalar]
_TESTS: Request = None, BOOL
"""Stands for the conditions, whose reads do not count as widths that a variable meets."""
_LARGEST_F32 = 3.4028235e38


def copy_type(copy: Scalar) -> Scalar:
    """The IR's type for a copy."""
    return BOOL if copy is SIGN else element_of(stored(copy))


def _bits_for(value: Value) -> int:
    """32, unless `value` is a literal that is too large for an `int` or an f32."""
    if not isinstance(value, Literal):
        return 32
    if isinstance(number := value.value, int):
        return 32 if fits(value) else next((k for k in WHOLES if number.bit_length() <= k), 64)
    return 64 if any(_LARGEST_F32 < abs(part) < inf for part in (number.real, number.imag)) else 32


@dataclass(slots=True)
class _Assigned:
    """The weak values that one round saw assigned to a place."""

    default: Scalar
    values: list[Value] = field(default_factory=list)
    is_computed: bool = False
    """Whether any value is an expression, whose result may depend on the width."""
    is_oversized: bool = False
    """Whether any value has a literal too large for an `int`, and so needs a copy for each type."""

    def copy_for(self, wanted: Scalar) -> Scalar:
        if self.default is C64:
            return complex_of(wanted)
        if self.default is F32:
            return F64 if wanted is F64 else F32
        if self.is_oversized and wanted.bits >= 32 and wanted is not I32:
            return wanted
        if wanted is SIGN:
            return SIGN if self.is_computed or self.is_oversized else INT
        return computed_in(wanted) if wanted.real.bits >= 64 and self.is_computed else INT


class Widths:
    """Which copies each weak variable of one function has."""

    def __init__(self) -> None:
        self.errors: list[Diagnostic] = []
        """Errors in computing copies. They are held back, since a copy may prove unneeded."""
        self.strong: set[Place] = set()
        """The items of tuples that some assignment gives a value that is not weak."""
        self.holds_ints: dict[Place, bool] = {}
        """The unsigned places that are assigned an `int`, and whether one may be negative."""
        self._learnt = False
        self._wide: dict[Place, int] = {}
        """The bits of each place's conditions, if over 32. They only grow, so the rounds end."""
        self._tests: list[list[Place]] = []
        """The places that each condition reads."""
        self._copies: dict[Place, list[Scalar]] = {}
        self._assigned: dict[Place, _Assigned] = {}
        self._needs: dict[Request | None, list[Request]] = {None: [], _TESTS: []}
        """The copies that each copy is computed from. The key None lists what other code reads."""
        self._computing: Request | None = None

    def copies(self, place: Place, default: Scalar) -> list[Scalar]:
        return self._copies.get(place, [default])

    def note_strong(self, place: Place) -> None:
        self._learnt |= place not in self.strong
        self.strong.add(place)

    def note_int(self, place: Place, may_be_negative: bool) -> None:
        known = self.holds_ints.get(place)
        self.holds_ints[place] = known or may_be_negative
        self._learnt |= self.holds_ints[place] != known

    def test(self, values: Sequence[Value], emit: Callable[[int], Inst]) -> Inst:
        """Emits a condition on weak `values`, or another op that gives them no width.

        `emit` is told in how many bits to compute them.
        """
        places = [variable.place for variable in variables_in(*values)]
        self._tests.append(places)
        self._computing = _TESTS
        try:
            bits = max(self._bits_of(places), *map(_bits_for, parts_of(*values)))
            result = emit(bits)
            # A constant may rule out the very branch in which the variable meets 64 bits.
            return emit(64) if bits == 32 and result.is_constant else result
        finally:
            self._computing = None

    def _bits_of(self, places: Sequence[Place]) -> int:
        return max((self._wide.get(place, 32) for place in places), default=32)

    def reader(
        self, place: Place, default: Scalar, get: Callable[[Scalar], Inst]
    ) -> Callable[[Builder, Scalar], Inst]:
        """Makes a function that reads `place` as a wanted type, and notes that it was needed.

        `get` gives the value of one copy.
        """

        def read(b: Builder, wanted: Scalar) -> Inst:
            self._needs[self._computing].append((place, wanted))
            copies = self.copies(place, default)
            if wanted in copies:
                return get(wanted)
            if wanted is SIGN:
                return b.op("lt", get(INT), 0)
            if wanted is F64 and I64 in copies:
                # The top bit of `1 << 63` is not a sign.
                sides = (b.cast(b.cast(get(I64), type_), F64) for type_ in (I64, U64))
                return b.select(read(b, SIGN), *sides)
            return get(computed_in(wanted) if computed_in(wanted) in copies else default)

        return read

    def compute(
        self, b: Builder, place: Place, default: Scalar, value: Value
    ) -> dict[Scalar, Inst]:
        """Computes the assigned `value` once for each copy of `place`."""
        assigned = self._assigned.setdefault(place, _Assigned(default))
        assigned.values.append(value)
        assigned.is_computed |= isinstance(value, WeakOp | WeakRead)
        assigned.is_oversized |= any(map(self._is_oversized, parts_of(value)))
        results = {}
        for copy in self.copies(place, default):
            span = b.span
            try:
                results[copy] = self._compute(b, (place, copy), value)
            except CompileError as problem:
                self.errors += problem.diagnostics
                results[copy] = constant(copy_type(copy), 1)
            b.span = span
        return results

    def _is_oversized(self, leaf: Value) -> bool:
        if isinstance(leaf, WeakRead):
            return leaf.place in self._assigned and self._assigned[leaf.place].is_oversized
        return isinstance(leaf, Literal) and not fits(leaf)

    def _compute(self, b: Builder, request: Request, value: Value) -> Inst:
        copy = request[1]
        self._needs.setdefault(request, [])
        self._computing = request
        try:
            return may_be_negative(b, value) if copy is SIGN else as_type(b, value, copy)
        finally:
            self._computing = None

    def finish_round(self) -> bool:
        """Works out which copies are needed, and says whether that calls for another round."""
        needed: dict[Place, list[Scalar]] = {place: [] for place in self._assigned}
        self._follow(self._needs[None], needed)
        self._widen_tests(needed)
        self._follow(self._needs[_TESTS], needed)
        # A variable that nothing reads keeps its default copy. But if the function has 64-bit
        # copies, that narrow one could overflow needlessly, so it is kept only if computing it may
        # fault.
        is_narrow = all(copy.real.bits < 64 for copies in needed.values() for copy in copies)
        for place, assigned in reversed(self._assigned.items()):
            if not needed[place] and (is_narrow or any(map(may_fault, assigned.values))):
                self._follow([(place, assigned.default)], needed)
        changed = self._learnt or any(
            set(needed[place]) != set(self.copies(place, assigned.default))
            for place, assigned in self._assigned.items()
        )
        self._copies, self._assigned, self._needs = needed, {}, {None: [], _TESTS: []}
        self._learnt, self._tests, self.errors = False, [], []
        return changed

    def _widen_tests(self, needed: dict[Place, list[Scalar]]) -> None:
        """Widens the places that meet 64 bits or more, and those computed or tested with them."""
        groups = self._tests + [
            [place, *(variable.place for variable in variables_in(*assigned.values))]
            for place, assigned in self._assigned.items()
        ]
        groups_of = defaultdict(list)
        for group in groups:
            for place in group:
                groups_of[place].append(group)
        before = list(map(self._bits_of, self._tests))
        pending = []
        for place, assigned in self._assigned.items():
            met = (computed_in(copy).bits for copy in needed[place])
            bits = max(self._bits_of([place]), *met, *map(_bits_for, parts_of(*assigned.values)))
            pending += [(bits, place)] if bits > 32 else []
        pending.sort(key=lambda each: each[0])  # the widest spread first
        while pending:
            bits, place = pending.pop()
            # A variable that only copies `int`s is the same at every width.
            if place in self._assigned and self._assigned[place].copy_for(F64).real.bits == 64:
                self._wide[place] = max(bits, self._bits_of([place]))
                pending += ((bits, other) for group in groups_of.pop(place, ()) for other in group)
        self._learnt |= before != list(map(self._bits_of, self._tests))

    def _follow(self, requests: list[Request], needed: dict[Place, list[Scalar]]) -> None:
        pending = list(requests)
        while pending:
            place, wanted = pending.pop()
            if place not in self._assigned:
                continue
            copy = self._assigned[place].copy_for(wanted)
            if copy in needed[place]:
                continue
            needed[place].append(copy)
            if (place, copy) not in self._needs:
                # A new copy means another round, so this code is only there to show what it reads.
                for value in self._assigned[place].values:
                    with suppress(CompileError):
                        self._compute(Builder([]), (place, copy), value)
            pending += self._needs[place, copy]
