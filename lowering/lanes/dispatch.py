"""Turns each parallel loop into an entry point that works out its indices from the lane.

Groups are numbered row by row over a 2-D dispatch, because WebGPU allows only 65,535 on an axis.
The guard against surplus lanes wraps the body rather than returning early, and in a `groups` loop
it depends on the group alone, so it never makes a barrier divergent.
"""

from dataclasses import replace
from functools import reduce
from math import prod
from typing import Any

from lanewise.ir import effects, schedule
from lanewise.ir.builder import Builder, named, new_function
from lanewise.ir.callgraph import accesses, instructions
from lanewise.ir.nodes import (
    FIRST_GROUP,
    MAX_GROUPS_AN_AXIS,
    Function,
    Inst,
    Kernel,
    Loop,
    constant,
    parameter,
)
from lanewise.ir.ops import Effect
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import I32, U32, Vector
from lanewise.lowering.lanes import combine, scans, streams, vectorise
from lanewise.lowering.prelude_loader import prelude_function
from lanewise.lowering.settings import Settings

GRID_WORKGROUP = 256
_FEW_TRIPS = 32
_LANE_INPUTS = ("lane", "subgroup_size", "subgroup_lane")


def run(kernel: Kernel, settings: Settings) -> Kernel:
    threading, loops = _ThreadLaneInputs(), []
    zeros = {buffer.slot for buffer in kernel.buffers if buffer.starts_as_zeros}
    opening = schedule.opening(kernel)
    for position, loop in enumerate(kernel.loops, 1):
        if position > opening:  # it may run again, or after a later loop
            zeros = set()
        name = kernel.name if len(kernel.loops) == 1 else f"{kernel.name}_{position}"
        loops.append(_entry_point(threading.loop(loop), name, settings, zeros))
        zeros -= {buffer.slot for buffer in accesses(loop.body)}
    return replace(kernel, loops=tuple(loops))


class _ThreadLaneInputs(Rewriter):
    """Passes the lane's position down as parameters, since only an entry point is given it."""

    def body(self, old: Function, new: Function) -> None:
        self._inputs: dict[str, Inst] = {}
        self.block(old.body)
        new.params += tuple(self._inputs.values())

    def _input(self, name: str) -> Inst:
        return self._inputs.setdefault(name, parameter(I32, name, builtin=name))

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if inst.op in _LANE_INPUTS:
            self._input(inst.op).name = inst.name or self._input(inst.op).name
            return self._input(inst.op)
        if inst.op == "call":
            args += [self._input(p.attr) for p in self.function(inst.attr).params[len(args) :]]
        return super().rewrite(inst, args)


def _entry_point(loop: Loop, name: str, settings: Settings, zeros: set[str]) -> Loop:
    """`zeros` are the slots that hold nothing else when the loop starts."""
    optimize, workgroup = settings.options.optimize, loop.workgroup or (GRID_WORKGROUP,)
    lanes, rank = prod(workgroup), len(loop.extents)
    combined = combine.combinable(loop) if optimize else {}
    combiner = combine.Combiner(combined, lanes, settings) if combined else None
    loop = combiner.loop(loop) if combiner else loop
    # The bins may fill shared memory, and a processor's loads are cheap.
    scanner = scans.Scans(settings)
    if optimize and not combiner and not settings.target.is_software:
        loop = scanner.split(loop)
    found, width = streams.choose(loop, settings, zeros) if optimize else ([], 1)

    inputs = {
        "workgroup_id": parameter(Vector(U32, 3), "group_id", "workgroup_id"),
        "num_workgroups": parameter(Vector(U32, 3), "group_count", "num_workgroups"),
        "lane": parameter(U32, "lane_id", "lane"),
    }
    if not (is_direct := settings.target.host_knows_scalars):
        del inputs["num_workgroups"]
    extra = loop.body.params[rank:]
    inputs |= {p.attr: parameter(U32, p.attr, p.attr) for p in extra if p.attr != "lane"}
    entry, b = new_function(name, list(inputs.values()), span=loop.body.span)
    # Direct3D gives an indirect dispatch no `num_workgroups`, so such a one has only full rows.
    row_width = b.extract(inputs["num_workgroups"], 0) if is_direct else MAX_GROUPS_AN_AXIS
    column, row = (b.extract(inputs["workgroup_id"], axis) for axis in (0, 1))
    group = b.op("add", column, b.op("mul", row, row_width))
    if settings.target.splits_grids:
        group = column = b.op("add", group, FIRST_GROUP.leaf())
    sizes = [b.cast(extent, U32) for extent in loop.extents]
    total = named(reduce(lambda x, y: b.op("mul", x, y), sizes), "total" if rank > 1 else None)

    def build(tile: Inst) -> None:
        """Runs the body for this lane's indices among the `tile`-th group's."""
        position = (
            tile if loop.cooperative else b.op("add", b.op("mul", tile, lanes), inputs["lane"])
        )
        named(position, "group" if loop.cooperative else "lane")
        first = named(b.op("mul", position, width), "first")
        with b.when(b.op("lt", first, total)):
            if optimize and width == 1 and _shares_loads_between_rows(loop):
                tiled = b.call(prelude_function("in_tiles", U32), position, total, sizes[-1])
                position = named(tiled, "position")
            if found:
                lane = _lane(b, loop, found, position, width, sizes, total)
                vectorise.build_lane(b, loop.body, found, lane, settings)
                return
            is_straight = not effects.exits_of(loop.body.body)
            body = replace(loop.body, name=f"{name}_body", inline=is_straight)
            args = [*_indices(b, position, sizes), *(b.cast(inputs[p.attr], I32) for p in extra)]
            b.call(body, *(named(arg, p.name) for arg, p in zip(args, body.params, strict=True)))

    most = _most_groups(loop, combiner, settings) if combiner else 0
    scanner.fill(b, inputs["lane"], lanes)
    if combiner:
        combiner.open(b, inputs["lane"])
    if most:
        tiles = named(_divided_up(b, total, lanes * width), "tiles")
        share = named(_divided_up(b, tiles, most), "share")
        start = named(b.op("mul", column, share), "start")
        stop = b.op("min", b.op("add", start, share), tiles)
        with b.for_range(start, stop, constant(U32, 1), "tile") as tile:
            build(tile)
    else:
        build(group)
    if combiner:
        combiner.close(b, inputs["lane"])
    overwrites = loop.overwrites | {stream.buffer.slot for stream in found if stream.overwritten}
    changed: Any = {"workgroup": workgroup, "width": width, "most_groups": most}
    return replace(loop, body=entry, dispatched=True, overwrites=overwrites, **changed)


def _shares_loads_between_rows(loop: Loop) -> bool:
    """Whether a group's cache would serve it better if it took a tile than a strip of one row."""
    if len(loop.extents) < 2 or loop.cooperative:
        return False
    # Finding the tile takes a few divisions, which only a long loop repays.
    return any(
        inst.op == "for"
        and not (inst.args[1].is_constant and inst.args[1].attr < _FEW_TRIPS)
        and effects.of_block(inst.regions[0]) & Effect.READS
        for inst in instructions(loop.body)
    )


def _divided_up(b: Builder, count: Inst, size: int) -> Inst:
    return b.op("raw_floordiv", b.op("add", count, size - 1), size)


def _most_groups(loop: Loop, combiner: combine.Combiner, settings: Settings) -> int:
    """Fewer groups send fewer updates, but there must be enough to fill a GPU evenly."""
    own_loops = effects.of_function(loop.body) & Effect.LOOPS
    if settings.target.cuts_loops and own_loops:
        return 0  # the trips of all a lane's indices would count against one budget
    return 1024 if combiner.retries else 4096


def _lane(
    b: Builder,
    loop: Loop,
    found: list[streams.Stream],
    position: Inst,
    width: int,
    sizes: list[Inst],
    total: Inst,
) -> vectorise.Lane:
    first = b.op("mul", position, width)
    is_covered = all(stream.covered for stream in found if stream.written)
    harmless = is_covered and not streams.other_effects(loop, found)
    return vectorise.Lane(
        position,
        width,
        lambda k: _indices(b, named(b.op("add", first, k), "index"), sizes),
        None if harmless else lambda k: b.op("lt", b.op("add", first, k), total),
        loop.extents,
    )


def _indices(b: Builder, flat: Inst, sizes: list[Inst]) -> list[Inst]:
    indices = []
    for size in reversed(sizes[1:]):
        # A loop with an empty extent is never launched, so this divides by no zero.
        outer = b.op("raw_floordiv", flat, size)
        indices.append(b.op("sub", flat, b.op("mul", outer, size)))
        flat = outer
    return [b.cast(index, I32) for index in reversed([*indices, flat])]
