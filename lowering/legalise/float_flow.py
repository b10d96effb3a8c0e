"""Follows floats through everything that only moves them, as a driver's compiler can.

A driver inlines calls, forwards stores to loads and sees through variables. So to know what it may
learn about an operand, we need every instruction that could have computed it: its *sources*.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import TypeAlias

from lanewise.ir import effects
from lanewise.ir.callgraph import callees_first, instructions
from lanewise.ir.nodes import Access, Buffer, Function, Inst, Kernel, Space, Var, walk
from lanewise.ir.types import Type, scalars_in

# A function stands for its result, and an array for all its elements.
Holder: TypeAlias = Inst | Var | Function | Buffer

_MOVES = ("call", "construct", "extract")


def has_floats(type_: Type) -> bool:
    return any(scalar.kind == "f" for scalar in scalars_in(type_))


class FloatFlow:
    """The copies of floats in one kernel, whatever order they happen in."""

    def __init__(self, kernel: Kernel) -> None:
        self.users: list[Inst] = []
        """The instructions that a driver could combine with the operation that made their operand.

        They include any choice between values: `a + b if c else a` can become `a + (b or 0.0)`.
        """
        self._copied_from: dict[Holder, list[Holder]] = defaultdict(list)
        bodies = [loop.body for loop in kernel.loops]
        self._from_outside = {param for body in bodies for param in body.params}
        final_stores = {store for body in bodies for store in _final_stores(body)}
        for function in callees_first(*bodies):
            returns_once = sum(inst.op == "return" for inst in walk(function.body)) == 1
            for inst in walk(function.body):
                if inst not in final_stores:
                    floats = [arg for arg in inst.args if has_floats(arg.type)]
                    self._add_copies(inst, floats, function)
                    only_moves = inst.op in _MOVES or (inst.op == "return" and returns_once)
                    if floats and not only_moves:
                        self.users.append(inst)

    def _add_copies(self, inst: Inst, floats: list[Inst], function: Function) -> None:
        copies = self._copied_from
        match inst.op:
            case "get":
                copies[inst].append(inst.attr)
            case "set":
                copies[inst.attr] += floats
            case "return":
                copies[function] += floats
            case "call":
                copies[inst].append(inst.attr)
                for param, arg in zip(inst.attr.params, inst.args, strict=True):
                    copies[param].append(arg)
            case "load" | "uniform" if _starts_unknown(inst.attr.buffer):
                copies[inst].append(inst.attr.buffer)
            case "store":
                copies[inst.attr.buffer] += floats
            # A change of sign counts as a copy, since a zero that goes in is a zero that comes out.
            case "select" | "extract" | "construct" | "neg" | "abs":
                copies[inst] += floats

    def behind(self, values: Iterable[Inst]) -> Iterator[Holder]:
        """`values`, and everything that they may be copies of."""
        found: list[Holder] = list(dict.fromkeys(values))
        seen = set(found)
        for holder in found:
            yield holder
            for origin in self._copied_from.get(holder, ()):
                if origin not in seen:
                    seen.add(origin)
                    found.append(origin)

    def sources(self, values: Iterable[Inst]) -> set[Inst]:
        """The constants, arguments and instructions that first produce the floats in `values`."""
        found = (holder for holder in self.behind(values) if isinstance(holder, Inst))
        firsts = (x for x in found if x not in self._copied_from or x in self._from_outside)
        return {inst for inst in firsts if has_floats(inst.type)}


def _starts_unknown(buffer: Buffer) -> bool:
    """A driver knows a table's entries, and the zeros of a `local` array or of a lane's stream."""
    return buffer.space in (Space.STORAGE, Space.SHARED) and not buffer.starts_as_zeros


def _final_stores(body: Function) -> Iterator[Inst]:
    """The stores that every lane makes, and after which it does not read that array."""
    certain = set(takewhile(lambda inst: not effects.exits_of([inst]), body.body))
    read_later: set[Buffer] = set()
    for inst in reversed(list(walk(body.body))):
        if inst.op == "store" and inst in certain and inst.attr.buffer not in read_later:
            yield inst
        for inner in instructions(inst.attr) if inst.op == "call" else [inst]:
            if isinstance(inner.attr, Access) and inner.op != "store":
                read_later.add(inner.attr.buffer)
