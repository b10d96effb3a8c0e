"""Finds the arrays of which a loop surely stores every element, before it reads any.

An `Out` array starts as zeros, but these need not be cleared first. An axis is covered by an index
that takes each of its values, or by a store at each constant.
"""

from collections.abc import Container, Iterator
from dataclasses import replace
from math import prod

from lanewise.ir import effects
from lanewise.ir.analysis.ranges import fits_within
from lanewise.ir.callgraph import accesses
from lanewise.ir.nodes import Block, Buffer, Inst, Kernel, Loop, Space, walk
from lanewise.lowering.settings import Settings

_Indices = dict[Inst, Inst]
"""The indices of the enclosing loops, each with the size that it counts up to."""


def run(kernel: Kernel, _: Settings) -> Kernel:
    loops = (replace(loop, overwrites=_filled(loop)) for loop in kernel.loops)
    return replace(kernel, loops=tuple(loops))


def _filled(loop: Loop) -> frozenset[str]:
    own = dict(zip(loop.body.params, loop.extents, strict=False))
    lanes = prod(loop.workgroup) if loop.cooperative else 0
    certain = dict(_certain_stores(loop.body.body, own, lanes))
    reloads = set(_reloads(loop.body.body, certain))
    return frozenset(
        buffer.slot
        for buffer, uses in accesses(loop.body).items()
        if buffer.space is Space.STORAGE
        and all(use.op == "store" or use in reloads for use in uses)
        and _is_covered(buffer, {use: certain[use] for use in uses if use in certain})
    )


def _reloads(body: Block, certain: Container[Inst]) -> Iterator[Inst]:
    """The loads of an element that the same lane has surely stored."""
    stored = set()
    for inst in walk(body):
        if inst in certain:
            stored.add((inst.attr.buffer, *inst.args[:-1]))
        elif inst.op == "load" and (inst.attr.buffer, *inst.args) in stored:
            yield inst


def _certain_stores(block: Block, indices: _Indices, lanes: int) -> Iterator[tuple[Inst, _Indices]]:
    """Those that are made for every value of their indices."""
    for inst in block:
        if effects.exits_of([inst]):
            return
        if inst.op == "store":
            yield inst, indices
        elif inst.op == "for" and _takes_every_value(inst, lanes):
            # The lanes can share only one axis between them.
            left = 0 if inst.args[0].op == "lane" else lanes
            yield from _certain_stores(inst.regions[0], {**indices, inst.attr: inst.args[1]}, left)


def _takes_every_value(inst: Inst, lanes: int) -> bool:
    start, stop, step = inst.args
    if (
        not (stop.is_constant or stop.op == "arg")
        or not step.is_constant
        or effects.exits_of(inst.regions[0])
    ):
        return False
    if start.op == "lane":
        return bool(0 < lanes == step.attr)
    return start.is_constant and (start.attr, step.attr) == (0, 1)


def _is_covered(buffer: Buffer, stores: dict[Inst, _Indices]) -> bool:
    # For each choice of axes that have constant indices, the constants that were seen.
    seen: dict[tuple[int, ...], set[tuple[int, ...]]] = {}
    for store, indices in stores.items():
        fixed, varying = {}, []
        for axis, (at, size) in enumerate(zip(store.args, buffer.shape, strict=False)):
            if at.is_constant and size.is_constant and 0 <= at.attr < size.attr:
                fixed[axis] = at.attr
            elif at in indices and fits_within(size, indices[at]):
                varying.append(at)
        # A loop whose index is not used might have no trips.
        if len(fixed) + len(varying) == buffer.rank and len(set(varying)) == len(varying) == len(
            indices
        ):
            seen.setdefault(tuple(fixed), set()).add(tuple(fixed.values()))
    return any(
        len(found) == prod(buffer.shape[axis].attr for axis in axes) for axes, found in seen.items()
    )
