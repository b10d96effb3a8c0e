"""Turns a kernel's code between its loops into a kernel of one lane.

A browser has no interpreter to run it on the host, and JavaScript's arithmetic is not numpy's.
"""

from dataclasses import replace
from typing import TypeAlias

from lanewise.ir import dims, schedule
from lanewise.ir.nodes import (
    Access,
    Argument,
    Buffer,
    Function,
    Inst,
    Kernel,
    Loop,
    Space,
    constant,
    parameter,
)
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import I32, U32
from lanewise.lowering import words
from lanewise.programs.driver import Program

# An argument that is bound, the label of a launch, or None for a printed line.
Event: TypeAlias = Argument | int | None

# One lane fills this many in well under a second, and every device can bind them.
MOST_LISTED_WORDS = 1 << 24
_ZERO, _ONE = constant(I32, 0), constant(I32, 1)


def setup_program(program: Program) -> tuple[Program, list[Argument]]:
    """Gives a program that runs the kernel's setup code, and the arguments that it binds.

    The program leaves those arguments' words, in order, in the slot `<bound>`.
    """
    bound = _bound_by(program)
    return _on_one_lane(program, _OnDevice(program.kernel.arguments, bound)), bound


def listing_program(program: Program) -> tuple[Program, list[Argument], list[Event]]:
    """The same for a scheduled kernel, with the events that its list can name.

    After two words for each bound argument, the slot says how many words it would take in all, and
    then lists what the code did, as far as its `<room>` words go. Each item is an event's position
    among those that this gives, followed by the value if it is a bind.
    """
    bound = _bound_by(program)
    rewriter = _Listing(program.kernel, bound)
    return _on_one_lane(program, rewriter, rewriter.room), bound, list(rewriter.events)


def _bound_by(program: Program) -> list[Argument]:
    return list(dict.fromkeys(i.attr for i in program.setup_instructions if i.op == "bind"))


def _on_one_lane(program: Program, rewriter: "_OnDevice", *more: Argument) -> Program:
    kernel = program.kernel
    assert kernel.setup is not None
    body = replace(rewriter.function(kernel.setup), params=(parameter(I32, "_"),))
    built = replace(
        kernel,
        name=f"{kernel.name}_setup",
        arguments=(*kernel.arguments, *more),
        buffers=(rewriter.result.buffer,),
        loops=(Loop(body, (_ONE,)),),
        setup=None,
    )
    return Program(built, program.options)


class _OnDevice(Rewriter):
    """Rewrites setup code to keep the arguments that it binds in an array."""

    def __init__(self, arguments: tuple[Argument, ...], bound: list[Argument]) -> None:
        super().__init__()
        self._arguments = {argument.key: argument for argument in arguments}
        self._starts, count = {}, 0
        for argument in bound:
            self._starts[argument.key] = count
            count += argument.type.widened.bits // 32
        size = constant(I32, 2 * sum(len(a.type.items) or 1 for a in bound) + 1)
        self.result = Access(Buffer("bound", U32, (size,), Space.STORAGE, slot="<bound>"))

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if inst.op != "bind":
            return super().rewrite(inst, args)
        parts = words.to_words(self.b, self.b.cast(args[0], args[0].scalar.widened))
        for position, word in enumerate(parts, self._starts[inst.attr.key]):
            self.b.store(self.result, [constant(I32, position)], word)
        return None

    def leaf(self, old: Inst) -> Inst:
        """Reads back an argument that an earlier statement bound, and recomputes formulas of it."""
        if old.is_constant:
            return old
        argument, b = old.attr, self.b
        if argument.key in self._starts:
            start, wide = self._starts[argument.key], argument.type.widened
            parts = [b.load(self.result, constant(I32, start + k)) for k in range(wide.bits // 32)]
            return b.cast(words.from_words(b, parts, wide), argument.type)
        follows = not self._starts.keys().isdisjoint(dims.names(argument.formula or 0))
        if not follows:
            return old
        return b.dimension(argument.formula, I32, lambda k: self.leaf(self._arguments[k].leaf()))


class _Listing(_OnDevice):
    """Also lists each launch and printed line, and each bind of an argument that changes."""

    def __init__(self, kernel: Kernel, bound: list[Argument]) -> None:
        super().__init__(kernel.arguments, bound)
        self.room = Argument("<room>", "room", I32, is_size=True)
        self.result = Access(replace(self.result.buffer, shape=(self.room.leaf(),)))
        self.events: dict[Event, int] = {}
        self._setup, self._changing = kernel.setup, schedule.changing_keys(kernel)
        self._length_at = constant(I32, 2 * len(bound))
        # An array, since the functions that the code calls may print.
        self._length = Access(Buffer("listed", I32, (_ONE,), Space.PRIVATE))

    def body(self, old: Function, new: Function) -> None:
        if old is self._setup:
            self._set_length(self.b.op("add", self._length_at, 1))
        super().body(old, new)

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        b = self.b
        if inst.op == "launch":
            length = self._list(inst.attr, [])
            with b.when(b.op("gt", length, MOST_LISTED_WORDS)):
                b.emit("return")
            return None
        if inst.op == "bind" and inst.attr.key in self._changing:
            self._list(inst.attr, words.to_words(b, b.cast(args[0], args[0].scalar.widened)))
            return None
        if inst.op == "print":
            self._list(None, [])
        return super().rewrite(inst, args)

    def _list(self, event: Event, value: list[Inst]) -> Inst:
        """Adds an item if there is room, and gives the length that counts it."""
        b, item = self.b, [constant(U32, self.events.setdefault(event, len(self.events))), *value]
        start = b.op("min", b.load(self._length, _ZERO), MOST_LISTED_WORDS)
        length = b.op("add", start, len(item))
        with b.when(b.op("le", length, self.room.leaf())):
            for position, word in enumerate(item):
                b.store(self.result, [b.op("add", start, position)], word)
        self._set_length(length)
        return length

    def _set_length(self, length: Inst) -> None:
        self.b.store(self._length, [_ZERO], length)
        self.b.store(self.result, [self._length_at], self.b.cast(length, U32))
