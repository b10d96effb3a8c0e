"""What a module binds, and where. Both languages take this layout, so one launch fits either."""

from collections.abc import Callable
from hashlib import sha256
from math import prod

import numpy as np

from lanewise.base.source import Span
from lanewise.emit.shader import PARAMS_BINDING, Binding, Entry, Shader, param_layout
from lanewise.ir import schedule
from lanewise.ir.callgraph import accesses, callees_first
from lanewise.ir.nodes import Access, Argument, Function, Kernel, Space, walk
from lanewise.ir.target import Target
from lanewise.ir.types import Type


def functions_of(kernel: Kernel) -> list[Function]:
    """Each function before its callers, and the entry points last."""
    entries = [loop.body for loop in kernel.loops]
    return [f for f in callees_first(*entries) if f not in entries] + entries


class Resources:
    """The arrays and params that some functions use, with their bindings and their order."""

    def __init__(self, functions: list[Function]) -> None:
        insts = [inst for function in functions for inst in walk(function.body)]
        self.leaves = list(dict.fromkeys(x for inst in insts for x in inst.args if x.is_leaf))
        """Each constant and argument, in the order of first use."""
        self.buffers = list(
            dict.fromkeys(i.attr.buffer for i in insts if isinstance(i.attr, Access))
        )
        slots = dict.fromkeys(b.slot for b in self.buffers if b.space is Space.STORAGE)
        self.bindings = {slot: number for number, slot in enumerate(slots, PARAMS_BINDING + 1)}
        types = {leaf.attr: leaf.type for leaf in self.leaves if not leaf.is_constant}
        # Widest first, so that no field needs padding.
        self.params: dict[Argument, Type] = {
            param: types[param] for param in sorted(types, key=lambda param: param.type.bits != 64)
        }

    def are_immediate(self, target: Target) -> bool:
        """Whether the params travel inside the command, rather than in a uniform buffer."""
        return 0 < param_layout(self.params).size <= target.max_immediate_bytes

    def shader(
        self,
        kernel: Kernel,
        target: Target,
        code: str | bytes,
        name_of: Callable[[Function], str],
        source_map: tuple[Span | None, ...] = (),
    ) -> Shader:
        """Puts `code` together with what a launch needs. `name_of` names its entry points."""
        entries, seen, overwrites = [], set[str](), set[str]()
        opening = kernel.loops[: schedule.opening(kernel)]
        for loop, label in zip(kernel.loops, schedule.labels_of(kernel), strict=True):
            stored = [buffer for buffer in accesses(loop.body) if buffer.space is Space.STORAGE]
            bindings = tuple(Binding(self.bindings[b.slot], b.slot, b.writable) for b in stored)
            keys = frozenset(a.key for a in (schedule.arguments_of(loop) if label else ()))
            lanes = prod(loop.workgroup) if loop.cooperative else 1
            sizes = loop.extents, loop.indices_a_group, loop.most_groups
            entries.append(Entry(name_of(loop.body), *sizes, bindings, label, keys, lanes))
            if loop in opening:  # any other may never run, or not before the array is read
                overwrites |= loop.overwrites - seen
            seen |= {buffer.slot for buffer in stored}
        return Shader(
            code,
            sha256(code.encode() if isinstance(code, str) else code).hexdigest(),
            tuple(entries),
            source_map,
            kernel.sites,
            tuple(self.params),
            self.are_immediate(target),
            {
                buffer.slot: np.array([word.attr for word in buffer.data], np.uint32).tobytes()
                for buffer in self.buffers
                if buffer.data and buffer.space is Space.STORAGE
            },
            frozenset(overwrites),
        )
