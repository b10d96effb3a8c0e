"""The nodes of the IR.

Code is a list of single-assignment instructions in structured regions (`if`, `for`, `loop`).
Mutable state is explicit: a `Var`, read by `get` and written by `set`, so there are no phi nodes.
Memory is a `Buffer` and indices; there are no pointers. Constants and kernel arguments are leaves:
they stand in no block and may be used anywhere. Nodes are compared by identity.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from math import prod
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from lanewise.base.source import NOWHERE, Span
from lanewise.ir.dims import Dim, show
from lanewise.ir.headings import Heading, Kind, Parameter
from lanewise.ir.parts import Part
from lanewise.ir.reciprocals import Reciprocal
from lanewise.ir.types import U32, VOID, Scalar, Struct, Type, stored

MAX_GROUPS_AN_AXIS = 65_535
GROUP_SLOT = "<group>"
"""Marks shared arrays that lowering made, where no result depends on what they start with."""


@dataclass(eq=False, slots=True, weakref_slot=True, repr=False)
class Inst:
    """An instruction, and the value that it produces. `op` is a key of the op table."""

    op: str
    args: tuple["Inst", ...]
    type: Type
    attr: Any = None
    regions: tuple["Block", ...] = ()
    span: Span = NOWHERE
    name: str | None = None
    is_int: bool = False
    """The frontend made it for arithmetic on `int`s, where wrapping is a mistake."""

    @property
    def is_constant(self) -> bool:
        return self.op == "const"

    @property
    def is_leaf(self) -> bool:
        return self.op in ("const", "arg")

    @property
    def scalar(self) -> Scalar:
        assert isinstance(self.type, Scalar), self.type
        return self.type

    def __repr__(self) -> str:
        return f"<{self.op}{f' {self.attr}' if self.is_constant else ''}: {self.type}>"


Block: TypeAlias = list[Inst]

_constants: WeakValueDictionary[tuple[Type, str, str | None], Inst] = WeakValueDictionary()


def constant(type_: Type, value: Any, name: str | None = None) -> Inst:
    """The one node for `value`, wrapped or rounded to its type. Aggregates take a tuple."""
    value = _normalised(type_, value)
    key = type_, repr(value), name  # repr tells -0.0 from 0.0, and makes NaN equal itself
    found = _constants.get(key)
    if found is None:
        found = _constants[key] = Inst("const", (), type_, value, name=name)
    return found


def _normalised(type_: Type, value: Any) -> Any:
    if not isinstance(type_, Scalar):
        values = value if isinstance(value, tuple) else (value,) * len(type_.items)
        return tuple(_normalised(*pair) for pair in zip(type_.items, values, strict=True))
    if type_.parts and isinstance(value, tuple):
        value = type_.join([_normalised(type_.plain, part) for part in value])
    if type_.kind in "fc":
        with np.errstate(over="ignore"):
            return (float if type_.kind == "f" else complex)(type_.dtype.type(value))
    return bool(value) if type_.kind == "b" else type_.wrap(int(value))


def parameter(type_: Type, name: str | None, builtin: str | None = None) -> Inst:
    """A function's parameter or a loop's index. `builtin` marks an input of an entry point."""
    return Inst("param", (), type_, builtin, name=name)


@dataclass(eq=False, slots=True)
class Var:
    """A mutable variable of one function. It starts as zero."""

    name: str
    type: Type
    generated: bool = False
    """The user did not write it, so no reader will miss it."""


@dataclass(eq=False, slots=True)
class Argument:
    """A scalar that the host works out before a launch, and that every lane sees."""

    key: str
    name: str
    type: Scalar
    is_size: bool = False
    """It lies in 0..MAX_SIZE."""
    formula: "Dim | None" = None
    """Its exact value in terms of other keys; the host refuses one beyond ±MAX_SIZE."""
    reciprocal: Reciprocal | None = None
    """How it follows from another, if lowering made it."""
    part: Part | None = None
    """Likewise, if it is a part of another."""
    _leaves: dict[Type, Inst] = field(default_factory=dict, repr=False)

    @property
    def derived(self) -> Reciprocal | Part | None:
        return self.reciprocal or self.part

    @property
    def shown(self) -> str:
        """For messages: its formula, unless that has keys that the user never wrote."""
        text = "<" if self.formula is None else show(self.formula)
        return self.name if "<" in text.replace("<<", "") else text

    def leaf(self, type_: Type | None = None) -> Inst:
        """The node that reads it, as `type_` once lowering has changed its representation."""
        type_ = type_ or self.type
        return self._leaves.setdefault(type_, Inst("arg", (), type_, self))


# A zero that no driver can see through, which stops it from folding floats unsoundly.
OPAQUE_ZERO = Argument("<zero>", "zero", U32)
# Tells the host which launch a fault or a printed line came from.
LAUNCH_ID = Argument("<launch>", "launch", U32)
# Where a dispatch starts, if it is one piece of a long one.
FIRST_GROUP = Argument("<first group>", "first_group", U32)
HIDDEN_ARGUMENTS = OPAQUE_ZERO, LAUNCH_ID, FIRST_GROUP


class Space(StrEnum):
    """Where an array lives: in a buffer, in a group, in a lane, or in the shader's text."""

    STORAGE = "storage"
    SHARED = "shared"
    PRIVATE = "private"
    CONSTANT = "constant"


@dataclass(frozen=True, slots=True)
class Field:
    """Where in an array of structs one field's scalars lie. See `records`."""

    whole: "Buffer"
    position: int
    """Among the `fields` of `whole`."""
    start: int
    strides: tuple[int, ...]
    """Of the field's own axes. Like `start`, they are in bytes."""

    def in_parts(self, compound: Scalar) -> "Field":
        """With one more axis, for the parts of each of its scalars."""
        return replace(self, strides=(*self.strides, compound.plain.bits // 8))

    @property
    def rank(self) -> int:
        """How many of the field's indices choose the struct."""
        return len(self.whole.shape) - 1

    @property
    def record_bytes(self) -> int:
        assert self.whole.record is not None
        return self.whole.record.bits // 8


@dataclass(eq=False, slots=True)
class Buffer:
    """An array. Storage buffers with the same `slot` are views of the same bytes."""

    name: str
    element: Type
    shape: tuple[Inst, ...]
    """Leaves. Empty for a flat view that is as long as the memory behind it."""
    space: Space
    writable: bool = True
    slot: str = ""
    atomic: bool = False
    data: tuple[Inst, ...] = ()
    """The constants that it holds, if it is a table."""
    span: Span = NOWHERE
    starts_as_zeros: bool = False
    """Every launch clears it first, as it does an `Out` or a scratch array."""
    is_read_once: bool = False
    """The kernel's author says that it loads each element about once, so fusion may compute it."""
    holds_views: bool = False
    """It is the memory behind strided views. That only guides how many indices a lane takes."""
    holds_parts: bool = False
    """Its last axis was added, for the words of a struct or the parts of a compound scalar."""
    record: Struct | None = None
    """The struct that it holds. Then code reaches it only through its `fields`."""
    fields: tuple["Buffer", ...] = ()
    field: Field | None = None
    """Set if it is one of those."""

    @property
    def declared_shape(self) -> tuple[Inst, ...]:
        return self.shape[:-1] if self.holds_parts else self.shape

    def declared_for(self, axis: int) -> "Buffer":
        """The array, as the user sees it, that has this axis."""
        return self.field.whole if self.field and axis < self.field.rank else self

    @property
    def rank(self) -> int:
        return len(self.shape) or 1

    @property
    def fixed_size(self) -> int:
        return prod(int(size.attr) for size in self.shape)


@dataclass(frozen=True, slots=True)
class Access:
    """What a memory op touches. The op's first `buffer.rank` arguments are the indices."""

    buffer: Buffer
    checked: tuple[int, ...] = ()
    """The axes whose index may be out of bounds."""
    from_end: tuple[int, ...] = ()
    """The axes that the user indexed with a negative literal."""
    reports_fault: bool = False
    """It only records a fault, so it is free to move past other accesses."""

    @staticmethod
    def checking(buffer: Buffer, from_end: tuple[int, ...] = ()) -> "Access":
        """An access that checks every index."""
        return Access(buffer, tuple(range(len(buffer.shape))), from_end)


@dataclass(frozen=True, slots=True)
class Site:
    """A place that can report to the host: a failed check, a bad index or a `print`."""

    span: Span
    message: str = ""
    ends_lane: bool = False
    access: Access | None = None
    types: tuple[Scalar, ...] = ()
    """Of the indices, or of the printed values."""
    pieces: tuple[str, ...] = ()
    """The text before, between and after the printed values."""
    wholes: tuple[Scalar, ...] = ()
    """The types as the user printed them, if lowering has taken compound ones apart."""


@dataclass(eq=False, slots=True, weakref_slot=True, repr=False)
class Function:
    """A body and its parameters. Calls refer to it directly, so its name need not be unique."""

    name: str
    params: tuple[Inst, ...]
    result: Type = VOID
    body: Block = field(default_factory=list)
    span: Span = NOWHERE
    inline: bool = False
    """The compiler made it, and its callers read better without it."""
    from_prelude: bool = False
    comment: str = ""
    """One line for readers of the WGSL. Only the compiler writes it."""
    heading: Heading | None = None
    """How Python calls it, where its parameters alone do not say."""

    def __str__(self) -> str:
        return _text(self)


def heading_of(function: Function) -> Heading:
    """Its own heading if that still describes it, or else what its parameters say."""
    heading = function.heading
    actual = [(p.name, p.type) for p in function.params], function.result
    if heading and actual == (
        [(p.name, stored(p.type)) for p in heading.parameters],
        stored(heading.result),
    ):
        return heading
    own = (Parameter(p.name or "", Kind.SCALAR, p.type, function.span) for p in function.params)
    return Heading(function.name, tuple(own), function.result)


@dataclass(eq=False, slots=True)
class Loop:
    """A parallel loop. Its body takes one index for each extent, until it is dispatched."""

    body: Function
    extents: tuple[Inst, ...]
    cooperative: bool = False
    """The indices name whole groups, rather than lanes."""
    workgroup: tuple[int, ...] = ()
    dispatched: bool = False
    """The body is an entry point, which takes WGSL's built-in inputs."""
    width: int = 1
    """How many indices one lane handles."""
    most_groups: int = 0
    """If set, no more groups are launched, and each takes as many indices as that needs."""
    overwrites: frozenset[str] = frozenset()
    """Slots that it fills without reading them."""
    label: int = 0
    """If set, it runs whenever the host code has a `launch` of this number. See `schedule`."""

    @property
    def indices_a_group(self) -> int:
        return 1 if self.cooperative else self.width * prod(self.workgroup)


def group_counts(total: int, indices_a_group: int, most: int = 0) -> tuple[int, int]:
    """Groups along x and y that cover `total` indices, within WebGPU's limit on an axis."""
    groups = -(-total // indices_a_group)
    groups = min(groups, most) if most else groups
    rows = -(-groups // MAX_GROUPS_AN_AXIS)
    return -(-groups // rows), rows


@dataclass(eq=False, slots=True, repr=False)
class Kernel:
    """Parallel loops that run one after another, with the scalars and arrays that they use."""

    name: str
    span: Span
    arguments: tuple[Argument, ...]
    buffers: tuple[Buffer, ...]
    """The array parameters and scratch arrays, as the user declared them."""
    loops: tuple[Loop, ...]
    setup: Function | None = None
    """Scalar code between the loops. It runs on the host, `bind`s arguments, and may `launch`."""
    sites: tuple[Site, ...] = ()
    """What the numbers in lowered reports stand for."""
    heading: Heading | None = None
    """How Python calls it. A kernel that the compiler wrote has none."""

    def __str__(self) -> str:
        return _text(self)

    def instructions(self) -> Iterator[Inst]:
        """Every instruction, those of the host's code and of the called functions included."""
        seen = set(pending := roots_of(self))
        for inst in (inst for function in pending for inst in walk(function.body)):
            if inst.op == "call" and inst.attr not in seen:
                seen.add(inst.attr)
                pending.append(inst.attr)
            yield inst


def _text(member: Kernel | Function) -> str:
    from lanewise.ir.text.printer import text_of

    return text_of([member])


def roots_of(member: Kernel | Function) -> list[Function]:
    """The functions that nothing in `member` calls."""
    if isinstance(member, Function):
        return [member]
    return [*filter(None, [member.setup]), *(loop.body for loop in member.loops)]


def shared_nodes() -> list[Inst | Argument]:
    """Those that exist once, and that a copy of any IR must share."""
    return [*_constants.values(), *HIDDEN_ARGUMENTS]


def walk(block: Block) -> Iterator[Inst]:
    """Every instruction in and under `block`, in source order."""
    for inst in block:
        yield inst
        for region in inst.regions:
            yield from walk(region)


def ends(block: Block) -> bool:
    """Whether control never reaches the end of `block`."""
    if not block:
        return False
    last = block[-1]
    return last.op in ("return", "break", "continue") or (
        last.op == "if" and all(map(ends, last.regions))
    )
