"""Variables: their one type, and whether they are set.

Neither is always known at first sight: `s = 0` takes its type from a later `s += x[i]`, and a
variable needs a run-time flag only if some later read might find it unset. Nor are the widths
at which a weak variable is needed. So a function is checked in rounds. Each leaves what it learnt
in `Lessons`, until a round learns nothing new. Most functions take one round, and nearly all the
rest two.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from lanewise.base.errors import Code, error
from lanewise.base.source import NOWHERE, Span
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.values.cells import WEAK_TYPES, Cells, CellsInMemory, Source
from lanewise.frontend.values.conversions import check
from lanewise.frontend.values.kinds import (
    Abandoned,
    Pack,
    Typed,
    Value,
    acts_as_literal,
    is_complex,
    is_float,
    is_weak,
    type_of,
    variables_in,
)
from lanewise.frontend.values.widths import Widths
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Inst, Site, Var
from lanewise.ir.types import (
    BOOL,
    C64,
    F32,
    I32,
    INT,
    U32,
    Scalar,
    Tuple,
    Type,
    axes_of,
    holds,
    is_tuple,
    map_scalars,
    promote,
    scalars_in,
    stored,
)


@dataclass(slots=True)
class Lessons:
    """What one pass over a function learned about its variables, for the next pass to use."""

    types: dict[Hashable, tuple[Type, s.Node | None]] = field(default_factory=dict)
    """Each variable's type, and the assignment that decided it; None if all were weak."""
    flagged: set[Hashable] = field(default_factory=set)
    declared: set[Hashable] = field(default_factory=set)
    """The parameters and the annotated variables."""
    reads_underscore: bool = False
    """Whether `_` is ever read. If not, it only discards values, which need not share a type."""
    met_f64: dict[str, Span] = field(default_factory=dict)
    """Where a variable met an f64 in this round, before the assignment that makes it an f32."""
    fed_by_floats: set[Hashable] = field(default_factory=set)
    """Variables computed from a weak float variable, which `+=` therefore may not narrow."""
    changed_in_part: set[Hashable] = field(default_factory=set)
    indexed: set[Hashable] = field(default_factory=set)
    """Variables with many items, from which a computed index picks."""
    in_memory: set[Hashable] = field(default_factory=set)
    """The same, once their types have settled."""
    widths: Widths = field(default_factory=Widths)
    changed: bool = False


@dataclass(slots=True)
class Variable:
    """A local variable: its type so far, and where its value is kept."""

    type: Type
    cells: Cells
    decided: bool
    is_set: Var | None = None
    only_literals: bool = True
    at_least_f32: bool = False
    """Whether it was assigned a weak float that is not a literal, and so needs at least an f32."""
    at_least_c64: bool = False
    """Whether it was assigned a weak complex number."""


@dataclass(slots=True)
class Flow:
    """Which variables are surely set at one point in the code, and which may be, as bit sets."""

    surely: int = 0
    maybe: int = 0
    reachable: bool = True

    def copy(self) -> "Flow":
        return Flow(self.surely, self.maybe, self.reachable)

    @staticmethod
    def join(flows: Iterable["Flow"]) -> "Flow":
        joined = Flow(-1, 0, False)
        for flow in flows:
            if flow.reachable:
                joined = Flow(joined.surely & flow.surely, joined.maybe | flow.maybe)
        return joined


class Scope:
    """The variables of a function, or of one parallel loop."""

    def __init__(self, key: Hashable, assigned: Iterable[str], lessons: Lessons) -> None:
        self.assignments = Counter(assigned)
        self.variables: dict[str, Variable] = {}
        self.statics: dict[str, Value] = {}
        """Names that stand for something known while compiling: arrays, dimensions, `Const`s."""
        self.expired: set[str] = set()
        """Statics that were named in a block that has ended."""
        self.poisoned: set[str] = set()
        self.flow = Flow()
        self.depth = 0
        """How many branches and loops enclose the current statement."""
        self._key = key
        self._findings = lessons
        self._bits = {name: 1 << position for position, name in enumerate(self.assignments)}
        self._updating: str | None = None

    def may_be_set(self, name: str) -> bool:
        return bool(self.flow.maybe & self._bits.get(name, 0))

    def enter_loop(self, assigned: Iterable[str]) -> None:
        for name in assigned:
            # A name of the kernel's own has no bit here. Assigning it is refused later.
            self.flow.maybe |= self._bits.get(name, 0)

    @contextmanager
    def updating(self, target: s.Node) -> Iterator[None]:
        self._updating = target.id if isinstance(target, s.Name) else None
        try:
            yield
        finally:
            self._updating = None

    def variable(self, b: Builder, name: str) -> Variable:
        """Finds the variable for a read. In a loop, the read may come before any assignment."""
        if name == "_" and not self._findings.reads_underscore:
            self._findings.reads_underscore = self._findings.changed = True
        if name not in self.variables and name in self.poisoned:
            raise Abandoned
        if name not in self.variables and name in self.expired:
            message = f"`{name}` stands for an array or a function only in the block that names it"
            raise error(Code.UNSET, message, b.span, "name it before the branch or loop")
        known = name in self.variables or (self._key, name) in self._findings.types
        if not known or not self.may_be_set(name):
            if self.may_be_set(name):
                self._findings.flagged.add((self._key, name))
            message = f"`{name}` is read before anything can have set it"
            raise error(Code.UNSET, message, b.span, f"assign `{name}` above this line")
        if name not in self.variables:
            self._create(name, self._findings.types[self._key, name][0], decided=False)
        variable = self.variables[name]
        if not self.is_surely_set(name) and variable.is_set is None:
            self._findings.flagged.add((self._key, name))
            self._findings.changed = True
        return variable

    def is_surely_set(self, name: str) -> bool:
        return bool(self.flow.surely & self._bits[name])

    def read(self, b: Builder, name: str) -> Value:
        variable = self.variable(b, name)
        if not self.is_surely_set(name) and variable.is_set:
            check_is_set(b, name, b.get(variable.is_set))
            self.flow.surely |= self._bits[name]
        return self.value_of(b, name, variable.cells.snapshot(b).__getitem__)

    def value_of(self, b: Builder, name: str, fetch: Callable[[Source], Inst]) -> Value:
        """The value of a variable that is set. `fetch` gives what one of its cells holds."""
        variable = self.variables[name]
        adapts = variable.only_literals and name == self._updating
        adapts &= (self._key, name) not in self._findings.fed_by_floats
        value = variable.cells.read(b, fetch, adapts)
        if isinstance(value, Typed) and value.type is F32 and not (variable.decided or adapts):
            return replace(value, meets_f64=partial(self._findings.met_f64.setdefault, name))
        return value

    def declare(self, b: Builder, name: str, type_: Type, where: s.Node) -> None:
        self._findings.declared.add((self._key, name))
        variable = self.variables.get(name)
        if variable is None:
            self._create(name, type_, decided=True)
        elif variable.type != type_ and variable.decided:
            message = f"`{name}` is already {variable.type}, and a variable has one type"
            raise error(Code.REDEFINED, message, b.span, "use another name for this one")
        self._decide(name, type_, where)

    def assign(self, b: Builder, name: str, value: Value, where: s.Node) -> None:
        variable = self._typed_for(name, value, where)
        self.flow.surely |= self._bits[name]
        self.flow.maybe |= self._bits[name]
        if isinstance(where, s.For) and not _holds_index(variable.type, value):
            message = f"`{name}` is already {variable.type}, and this range is of {type_of(value)}"
            raise error(Code.REDEFINED, message, b.span, "use another name for this index")
        variable.only_literals &= acts_as_literal(value)
        for_good = self.assignments[name] == 1 and self.depth == 0 and not variable.is_set
        for_good &= (self._key, name) not in self._findings.changed_in_part
        keeps_sign = (self._key, name) not in self._findings.declared
        variable.cells.write(b, value, for_good, keeps_sign)
        if variable.is_set:
            b.set(variable.is_set, True)

    def note_change_in_part(self, name: str) -> None:
        """`v[k] = x` is not among the `assignments`, since `v` might have been an array."""
        if self.assignments[name] == 1 and (self._key, name) not in self._findings.changed_in_part:
            self._findings.changed_in_part.add((self._key, name))
            self._findings.changed = True

    def keep_in_memory(self, name: str) -> None:
        variable = self.variables.get(name)
        if variable and not is_tuple(variable.type):
            # Memory holds one width, so a variable that is needed at two stays out of it.
            indexed = self._findings.indexed
            (indexed.discard if variable.cells.has_copies else indexed.add)((self._key, name))

    def poison(self, name: str) -> None:
        """Marks `name` as assigned by a statement with an error."""
        self.poisoned.add(name)
        self.flow.surely |= self._bits.get(name, 0)
        self.flow.maybe |= self._bits.get(name, 0)

    def _create(self, name: str, type_: Type, decided: bool) -> Variable:
        key = self._key, name
        flag = Var(f"{name}_is_set", BOOL) if key in self._findings.flagged else None
        self._findings.changed |= flag is not None and key not in self._findings.types
        weak = not decided and self._findings.types.get(key, (type_, None))[1] is None
        cells = Cells(self._key, name, type_, self._findings.widths, weak)
        if key in self._findings.in_memory:
            cells = CellsInMemory(self._key, name, type_, self._findings.widths, NOWHERE)
        variable = self.variables[name] = Variable(type_, cells, decided, flag)
        return variable

    def _decide(self, name: str, type_: Type, where: s.Node | None) -> None:
        variable = self.variables[name]
        self._findings.types[self._key, name] = type_, where
        variable.decided = where is not None
        if variable.type != type_:
            variable.type = type_
            variable.cells = Cells(self._key, name, type_, self._findings.widths, where is None)
            self._findings.changed = True
        elif variable.decided:
            self._findings.changed |= variable.cells.was_taken_for_weak
            variable.cells.stop_being_weak()

    def _typed_for(self, name: str, value: Value, where: s.Node) -> Variable:
        # A loop's index keeps the type of its range, even if that is `int`.
        own, weak = type_of(value), is_weak(value) and not isinstance(where, s.For)
        assert own is not None
        earlier, decider = self._findings.types.get((self._key, name), (own, None))
        variable = self.variables.get(name)
        if variable is None:
            variable = self._create(name, earlier if weak else own, decided=not weak)
            self._findings.types[self._key, name] = (earlier, decider) if weak else (own, where)
        if variable.decided or isinstance(decider, s.Annotated):
            return variable
        if is_tuple(own):
            self._decide(name, _refined(variable.type, value), None)
        elif not weak:
            if variable.at_least_f32 and isinstance(own, Scalar):
                own = promote(own, F32) or own
            if variable.at_least_c64 and isinstance(own, Scalar):
                own = promote(own, C64) or own
            if own != variable.type or decider in (None, where):
                self._decide(name, own, where)
        elif decider is where or (decider is None and _outgrows(own, variable.type)):
            self._findings.changed |= decider is where
            self._decide(name, own, None)
        elif own is F32 and name in self.poisoned and variable.type in (I32, U32):
            # The assignment that made it an integer has an error in this round, so it no longer
            # decides.
            self._decide(name, own, None)
        variable.at_least_c64 |= weak and is_complex(value)
        if weak and is_float(value) and not acts_as_literal(value):
            variable.at_least_f32 = True
            if any(x.is_float and not x.adapts for x in variables_in(value)):
                self._findings.fed_by_floats.add((self._key, name))
        return variable


def _outgrows(weak: Type, type_: Type) -> bool:
    if not is_tuple(weak) and not is_tuple(type_) and axes_of(weak)[1] == axes_of(type_)[1]:
        weak, type_ = axes_of(weak)[0], axes_of(type_)[0]
    return type_ in WEAK_TYPES and weak in WEAK_TYPES[WEAK_TYPES.index(type_) + 1 :]


def _holds_index(type_: Type, index: Value) -> bool:
    own = type_of(index)
    return isinstance(type_, Scalar) and isinstance(own, Scalar) and holds(type_, own)


def _refined(type_: Type, value: Value) -> Type:
    """A tuple variable's type, with the items that were only `int` taken from `value`."""
    if is_tuple(type_) and isinstance(value, Pack) and len(type_.items) == len(value.items):
        return Tuple(tuple(map(_refined, type_.items, value.items)))
    own = type_of(value)
    is_alike = own is not None and stored(map_scalars(own, lambda _: INT)) == stored(type_)
    return own if own and is_alike and set(scalars_in(type_)) == {INT} else type_


def check_is_set(b: Builder, name: str, flag: Inst) -> None:
    check(b, flag, Site(b.span, f"`{name}` is read before it is set"))


def assigned_names(statements: Iterable[s.Node]) -> list[str]:
    return [name.id for statement in statements for name in s.targets_of(statement)]
