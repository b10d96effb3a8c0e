"""A kernel's WGSL, and everything needed to launch it."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from math import prod
from struct import Struct
from typing import Any

import numpy as np

from lanewise.emit.declarations import Declarations
from lanewise.emit.functions import Line, write_function
from lanewise.emit.names import identifier
from lanewise.emit.wrapping import wrapped
from lanewise.ir.callgraph import accesses, callees_first
from lanewise.ir.nodes import LAUNCH_ID, OPAQUE_ZERO, Kernel, Loop, Site, Space, walk
from lanewise.ir.source import NOWHERE, Span
from lanewise.ir.target import Target

_FORMATS = {"u32": "I", "i32": "i", "u64": "Q", "i64": "q", "f32": "f"}


@dataclass(frozen=True, slots=True)
class Binding:
    number: int
    slot: str
    writable: bool


@dataclass(frozen=True, slots=True)
class Entry:
    """The entry point of one parallel loop."""

    name: str
    loop: Loop
    bindings: tuple[Binding, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Shader:
    text: str
    digest: str
    entries: tuple[Entry, ...]
    source_map: tuple[Span | None, ...]
    """Where each line of `text` came from."""
    sites: tuple[Site, ...]
    param_keys: tuple[str, ...]
    param_layout: Struct
    tables: Mapping[str, bytes]
    """The contents of the hidden constant buffers, by slot."""
    overwrites: frozenset[str]
    """Slots whose contents before the launch do not matter."""

    def pack_params(self, values: Mapping[str, Any], launch: int) -> bytes:
        hidden = {OPAQUE_ZERO.key: 0, LAUNCH_ID.key: launch}
        return self.param_layout.pack(
            *[hidden[k] if k in hidden else values[k] for k in self.param_keys]
        )


def emit(kernel: Kernel, target: Target) -> Shader:
    """`kernel` has been through every pass."""
    lanes = {loop.body: prod(loop.workgroup) for loop in kernel.loops}
    functions = [f for f in callees_first(*lanes) if f not in lanes] + list(lanes)
    module = Declarations(functions, list(lanes))
    bodies = [write_function(module, function, lanes.get(function)) for function in functions]

    ops = {inst.op for function in functions for inst in walk(function.body)}
    inputs = {param.attr for entry in lanes for param in entry.params}
    directives = ["enable f16;"] * ("raw_round_f16" in ops)
    if target.enables_subgroups and any(name.startswith("subgroup") for name in ops | inputs):
        directives += ["enable subgroups;", "diagnostic(off, subgroup_uniformity);"]
    header = [f"// {identifier(kernel.name)}, compiled by Lanewise.", *directives]
    paragraphs: list[list[Line]] = [
        [(line, None) for text in part for line in wrapped(text)]
        for part in (header, *module.paragraphs())
    ]
    paragraphs += bodies
    lines = [line for paragraph in paragraphs for line in (*paragraph, ("", None))]
    text = "\n".join(text for text, _ in lines)

    entries, seen, overwrites = [], set[str](), set[str]()
    for loop in kernel.loops:
        stored = [buffer for buffer in accesses(loop.body) if buffer.space is Space.STORAGE]
        bindings = tuple(Binding(module.bindings[b.slot], b.slot, b.writable) for b in stored)
        entries.append(Entry(module.names[loop.body], loop, bindings))
        overwrites |= loop.overwrites - seen
        seen |= {buffer.slot for buffer in stored}
    layout = "".join(_FORMATS[argument.type.widened.name] for argument in module.fields)
    padding = -Struct(f"<{layout}").size % 16
    return Shader(
        text,
        sha256(text.encode()).hexdigest(),
        tuple(entries),
        tuple(None if span == NOWHERE else span for _, span in lines[:-1]),
        kernel.sites,
        tuple(argument.key for argument in module.fields),
        Struct(f"<{layout}{padding}x"),
        {
            buffer.slot: np.array([word.attr for word in buffer.data], np.uint32).tobytes()
            for buffer in module.buffers
            if buffer.data and buffer.space is Space.STORAGE
        },
        frozenset(overwrites),
    )
