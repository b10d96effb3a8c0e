"""Builds the IR of a group's one kernel.

Each member's loop becomes a function from its indices and its own elements to their new values. The
kernel loads what no member before has computed, calls those functions in order, and stores what
anything else will read. A member's other arrays keep a binding each, with their names and shapes,
so a bad index is reported as it would have been.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from lanewise.base.source import Span
from lanewise.calls.staging import Allocation
from lanewise.graphs.groups import Group, Member
from lanewise.ir import dims
from lanewise.ir.builder import Builder, new_function
from lanewise.ir.callgraph import accesses, instructions, span_of_load, span_of_store
from lanewise.ir.dims import Dim
from lanewise.ir.nodes import (
    Access,
    Argument,
    Buffer,
    Function,
    Inst,
    Kernel,
    Loop,
    Space,
    Var,
    constant,
    parameter,
    walk,
)
from lanewise.ir.records import fields_of
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import BOOL, I32, Scalar, Tuple, Type, element_of
from lanewise.lowering import budget
from lanewise.lowering.optimise.inline import can_inline, inline_where

# Functions up to this size are always inlined. Those of the array library are one operation and its
# casts.
_TRIVIAL = 2


@dataclass(slots=True)
class Assembled:
    """A kernel, and where its arguments come from. A member is a position in `Group.everyone`."""

    kernel: Kernel
    slots: dict[str, tuple[int, str]] = field(default_factory=dict)
    """For each new slot, the member and the slot that it comes from."""
    keys: dict[str, tuple[int, str | int]] = field(default_factory=dict)
    """For each new argument, the member, and the key or the axis of extents that it comes from."""
    zeroed: set[str] = field(default_factory=set)


def assemble(group: Group, stored: Collection[Allocation], name: str) -> Assembled:
    assembly = _Assembly(group, name)
    loops = assembly.fed_loops() if group.feeds else assembly.shared_loop(stored)
    kernel = replace(
        assembly.result.kernel,
        arguments=tuple(assembly.arguments.values()),
        buffers=tuple(assembly.buffers),
        loops=loops,
    )
    assembly.result.kernel = inline_where(
        kernel, lambda f: (f.inline or budget.size(f.body) <= _TRIVIAL) and can_inline(f.body)
    )
    return assembly.result


class _Assembly:
    """One group's kernel while it is being built: its arguments and arrays so far."""

    def __init__(self, group: Group, name: str) -> None:
        self.group, self.everyone = group, list(group.everyone())
        self.span = group.members[0].launch.program.kernel.span
        self.result = Assembled(Kernel(name, self.span, (), (), ()))
        self.arguments: dict[str, Argument] = {}
        self.buffers: list[Buffer] = []
        self.behind_views: dict[tuple[Allocation, Type], Buffer] = {}

    def add_argument(self, argument: Argument, member: Member, origin: str | int) -> Inst:
        self.result.keys[argument.key] = self.everyone.index(member), origin
        return self.arguments.setdefault(argument.key, argument).leaf()

    def add_buffer(self, buffer: Buffer, member: Member, slot: str) -> Buffer:
        buffer.slot = str(len(self.buffers))
        self.buffers.append(buffer)
        self.result.slots[buffer.slot] = self.everyone.index(member), slot
        return buffer

    def _extents(self, group: Group) -> tuple[Inst, ...]:
        lead = next(member for member in group.members if member.extents == group.extents)
        names = ["count"] if len(group.extents) == 1 else [f"size_{k}" for k in range(4)]
        keys = (f"{self.everyone.index(lead)} axis {axis}" for axis in range(len(group.extents)))
        return tuple(
            self.add_argument(Argument(key, names[axis], I32, is_size=True), lead, axis)
            for axis, key in enumerate(keys)
        )

    def _own_buffer(
        self, group: Group, block: Allocation, shape: Sequence[Inst], written: bool
    ) -> Buffer:
        member, slot = next(
            (m, slot) for m in group.members for slot in m.own if m.launch.blocks[slot] is block
        )
        old = next(b for b in member.launch.program.kernel.buffers if b.slot == slot)
        new = replace(old, name=block.name or old.name, shape=tuple(shape), writable=written)
        new.starts_as_zeros = False  # the members that need zeros are given them as values
        return self.add_buffer(new, member, slot)

    def _compute(
        self,
        b: Builder,
        group: Group,
        extents: Sequence[Inst],
        indices: Sequence[Inst],
        load: Callable[[Allocation], Inst],
    ) -> dict[Allocation, Inst]:
        """Runs the members for one index, and gives each block's element after them."""
        elements: dict[Allocation, Inst] = {}
        for member in group.members:
            launch, in_rows = member.launch, len(member.extents) == len(extents)
            function = _MemberLoop(self, member, extents if in_rows else ()).build()
            b.span = function.span
            olds = []
            for slot, type_ in member.own.items():
                block = launch.blocks[slot]
                if slot not in launch.zeroed and block not in elements:
                    with b.attributed_to(_span_of(member, slot, span_of_load)):
                        elements[block] = load(block)
                old = constant(type_, 0) if slot in launch.zeroed else elements[block]
                olds.append(_as(b, old, type_))
            result = b.call(
                function, *(indices if in_rows else [_flat(b, indices, extents)]), *olds
            )
            for position, slot in enumerate(_written(member)):
                elements[launch.blocks[slot]] = b.extract(result, position)
        return elements

    def shared_loop(self, stored: Collection[Allocation]) -> tuple[Loop]:
        group, extents = self.group, self._extents(self.group)
        indices = [parameter(I32, "ijkl"[axis]) for axis in range(len(extents))]
        body, b = new_function(self.result.kernel.name, indices, span=self.span)
        whole = {
            block: Access(self._own_buffer(group, block, extents, block in stored))
            for block in group.own
            if block in group.reads or block in stored
        }
        elements = self._compute(b, group, extents, indices, lambda x: b.load(whole[x], *indices))
        stored_at = {
            member.launch.blocks[slot]: _span_of(member, slot, span_of_store)
            for member in group.members
            for slot in _written(member)
        }
        for block, access in whole.items():
            if block in stored:
                b.span = stored_at.get(block, self.span)
                b.store(access, indices, _as(b, elements[block], element_of(access.buffer.element)))
        return (Loop(body, extents),)

    def fed_loops(self) -> tuple[Loop, ...]:
        (consumer,) = self.group.members
        rewriter = _Consumer(self, consumer, ())
        loops = consumer.launch.program.kernel.loops
        return tuple(
            replace(rewriter.loop(loop), extents=tuple(map(rewriter.leaf, loop.extents)))
            for loop in loops
        )

    def producer(self, slot: str, shape: Sequence[Inst]) -> tuple[Function, list[Buffer]]:
        """Builds the function that computes an element of `slot`, and lists the buffers it needs.

        The function takes a flat index and one element of each buffer. The buffers all have
        `shape`.
        """
        group, block = self.group.feeds[slot], self.group.members[0].launch.blocks[slot]
        inputs = {
            b: self._own_buffer(group, b, shape, False) for b in group.own if b in group.reads
        }
        elements = {b: parameter(buffer.element, buffer.name) for b, buffer in inputs.items()}
        flat, extents = parameter(I32, "i"), self._extents(group)
        span = group.members[0].launch.program.kernel.span
        function, b = new_function(f"{slot}_element", [flat, *elements.values()], span=span)
        indices = [flat]
        for size in reversed(extents[1:]):
            indices[:1] = b.op("floordiv", indices[0], size), b.op("mod", indices[0], size)
        value = self._compute(b, group, extents, indices, elements.__getitem__)[block]
        b.emit("return", [value])
        function.result = value.type
        return function, list(inputs.values())


def _written(member: Member) -> list[str]:
    return [s for s in member.own if s in member.facts.written or s in member.launch.zeroed]


def _span_of(member: Member, slot: str, choose: Callable[[list[Inst]], Span]) -> Span:
    """The source of the member's load or store of its own element in `slot`."""
    loop = member.facts.loop
    assert loop is not None
    found = (uses for buffer, uses in accesses(loop.body).items() if buffer.slot == slot)
    return next(map(choose, found), loop.body.span)


def _as(b: Builder, value: Inst, type_: Scalar) -> Inst:
    return value if value.type is type_ else b.bitcast(value, type_)


def _flat(b: Builder, indices: Sequence[Inst], sizes: Sequence[Inst]) -> Inst:
    steps = zip(indices[1:], sizes[1:], strict=True)
    return reduce(
        lambda at, step: b.op("add", b.op("mul", at, step[1]), b.cast(step[0], I32)),
        steps,
        b.cast(indices[0], I32),
    )


class _Renamer(Rewriter, ABC):
    """Gives one member's arguments and arrays their places in the new kernel."""

    def __init__(self, assembly: _Assembly, member: Member, extents: Sequence[Inst]) -> None:
        super().__init__()
        self._assembly, self._member = assembly, member
        self._position = assembly.everyone.index(member)
        kernel = member.launch.program.kernel
        self._old = {argument.key: argument for argument in kernel.arguments}
        # Sharing the loop's own sizes lets range analysis prove what it could before.
        self._shared = {
            old.attr.key: new
            for old, new in zip(kernel.loops[0].extents, extents, strict=False)
            if old.op == "arg" and old.attr.is_size and old.attr.formula is None
        }
        self._buffers: dict[Buffer, Buffer] = {}
        for buffer in kernel.buffers:
            used = buffer.slot in member.facts.touched or buffer.slot in member.launch.zeroed
            if used and not self._is_replaced(buffer):
                new = replace(buffer, shape=tuple(map(self.leaf, buffer.shape)))
                new = self._buffers[buffer] = self._bound(new)
                if buffer.slot in member.launch.zeroed:
                    assembly.result.zeroed.add(new.slot)

    def _bound(self, buffer: Buffer) -> Buffer:
        """Adds it to the kernel, unless it is the memory of views and another member has that."""
        assembly, block = self._assembly, self._member.launch.blocks[buffer.slot]
        if not buffer.holds_views:
            return assembly.add_buffer(buffer, self._member, buffer.slot)
        key = block, buffer.record or buffer.element
        if key not in assembly.behind_views:
            buffer.name, buffer.writable = block.name or buffer.name, block in assembly.group.writes
            assembly.behind_views[key] = assembly.add_buffer(buffer, self._member, buffer.slot)
        return assembly.behind_views[key]

    @abstractmethod
    def _is_replaced(self, buffer: Buffer) -> bool:
        """Whether the accesses to `buffer` are rewritten away, so that it needs no binding."""

    def leaf(self, old: Inst) -> Inst:
        if old.is_constant:
            return old
        argument, launch = old.attr, self._member.launch
        if argument.key in self._shared:
            return self._shared[argument.key]
        if argument.key in launch.literals:
            return constant(argument.type, launch.values[argument.key])
        formula = None if argument.formula is None else self._formula(argument.formula)
        own = self._position, argument.key
        position, key = self._assembly.group.aliases.get(own, own)
        new = Argument(f"{position} {key}", argument.name, argument.type, argument.is_size, formula)
        return self._assembly.add_argument(new, self._assembly.everyone[position], key)

    def _formula(self, formula: Dim) -> Dim:
        keys = {name: self.leaf(self._old[name].leaf()).attr.key for name in dims.names(formula)}
        return dims.substitute(formula, keys)

    def buffer(self, old: Buffer) -> Buffer:
        if old.field:
            return fields_of(self.buffer(old.field.whole))[old.field.position]
        if old.space is Space.STORAGE and old not in self._buffers:  # a view's declared array
            self._buffers[old] = replace(old, shape=tuple(map(self.leaf, old.shape)))
        return self._buffers.get(old, old)

    def function(self, old: Function) -> Function:
        """Copies a function, unless it uses no array or argument. Then the members share it."""
        is_plain = not any(
            (isinstance(inst.attr, Access) and inst.attr.buffer.space is Space.STORAGE)
            or any(arg.op == "arg" for arg in inst.args)
            for inst in instructions(old)
        )
        return old if is_plain else super().function(old)


class _MemberLoop(_Renamer):
    """Turns a member's loop into a function from its indices and elements to new elements."""

    def _is_replaced(self, buffer: Buffer) -> bool:
        return buffer.slot in self._member.own

    def build(self) -> Function:
        member, loop = self._member, self._member.facts.loop
        assert loop is not None
        names = {b.slot: b.name for b in member.launch.program.kernel.buffers}
        self._elements = {
            s: Var(names[s], type_, generated=True) for s, type_ in member.own.items()
        }
        self._exits = {inst for inst in walk(loop.body.body) if inst.op == "return"}
        indices = [replace(index) for index in loop.body.params]
        self.bind(loop.body.params, indices)
        olds = [parameter(variable.type, variable.name) for variable in self._elements.values()]
        result = Tuple(tuple(member.own[slot] for slot in _written(member)))
        function, self.b = new_function(loop.body.name, [*indices, *olds], result, loop.body.span)
        for variable, old in zip(self._elements.values(), olds, strict=True):
            self.b.set(variable, old)
        self.block(loop.body.body)
        if not self.b.ended:
            stores = {_span_of(member, slot, span_of_store) for slot in _written(member)}
            self.b.span = stores.pop() if len(stores) == 1 else loop.body.span
            self._return()
        function.inline = sum(inst.op == "return" for inst in walk(function.body)) == 1
        return function

    def _return(self) -> None:
        values = [self.b.get(self._elements[slot]) for slot in _written(self._member)]
        self.b.emit("return", [self.b.construct(values)] if values else [])

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        is_stored = isinstance(inst.attr, Access) and inst.attr.buffer.space is Space.STORAGE
        element = self._elements.get(inst.attr.buffer.slot) if is_stored else None
        if inst in self._exits:
            self._return()
        elif element is None:
            return super().rewrite(inst, args)
        elif inst.op == "load":
            return self.b.get(element)
        else:
            self.b.set(element, args[-1])
        return None


class _Consumer(_Renamer):
    """Rewrites a member to compute the elements of its fed slots, instead of loading them."""

    def __init__(self, assembly: _Assembly, member: Member, extents: Sequence[Inst]) -> None:
        super().__init__(assembly, member, extents)
        self._producers = {
            buffer: assembly.producer(buffer.slot, tuple(map(self.leaf, buffer.shape)))
            for buffer in member.launch.program.kernel.buffers
            if self._is_replaced(buffer)
        }
        for buffer, (_, inputs) in self._producers.items():
            for new in inputs:
                new.name = buffer.name  # so that a bad index is reported under the original name

    def _is_replaced(self, buffer: Buffer) -> bool:
        return buffer.slot in self._assembly.group.feeds

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if not isinstance(inst.attr, Access) or inst.attr.buffer not in self._producers:
            return super().rewrite(inst, args)
        b, (function, inputs) = self.b, self._producers[inst.attr.buffer]
        loads = [b.load(replace(inst.attr, buffer=buffer), *args) for buffer in inputs]
        flat = _flat(b, args, tuple(map(self.leaf, inst.attr.buffer.shape)))
        if not self._assembly.group.feeds[inst.attr.buffer.slot].views:
            return _as(b, b.call(function, flat, *loads), inst.scalar)
        # The producer finds its place in a view unchecked, so it must not be given a bad index.
        inside = b.emit(
            "in_bounds", args, BOOL, replace(inst.attr, buffer=self.buffer(inst.attr.buffer))
        )
        found = b.call(function, b.select(inside, flat, constant(I32, 0)), *loads)
        return b.select(inside, _as(b, found, inst.scalar), constant(inst.type, 0))
