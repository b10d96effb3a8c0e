"""Turns each parallel loop into an entry point that works out its indices from the lane.

Groups are numbered row by row over a 2-D dispatch, because WebGPU allows only 65,535 on an axis.
The guard against surplus lanes wraps the body rather than returning early, and in a `groups` loop
it depends on the group alone, so it never makes a barrier divergent.
"""

from dataclasses import replace
from functools import reduce
from math import prod

from lanewise.ir import effects
from lanewise.ir.builder import Builder, named, new_function
from lanewise.ir.nodes import Function, Inst, Kernel, Loop, parameter
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import I32, U32, Vector
from lanewise.lowering.lanes import streams, vectorise
from lanewise.lowering.settings import Settings

GRID_WORKGROUP = 256
_LANE_INPUTS = ("lane", "subgroup_size", "subgroup_lane")


def run(kernel: Kernel, settings: Settings) -> Kernel:
    threading = _ThreadLaneInputs()
    loops = []
    for position, loop in enumerate(kernel.loops, 1):
        name = kernel.name if len(kernel.loops) == 1 else f"{kernel.name}_{position}"
        loops.append(_entry_point(threading.loop(loop), name, settings.options.optimize))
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


def _entry_point(loop: Loop, name: str, optimize: bool) -> Loop:
    body, rank = loop.body, len(loop.extents)
    inputs = {
        "workgroup_id": parameter(Vector(U32, 3), "group_id", "workgroup_id"),
        "num_workgroups": parameter(Vector(U32, 3), "group_count", "num_workgroups"),
        "lane": parameter(U32, "lane_id", "lane"),
    }
    inputs |= {
        p.attr: parameter(U32, p.attr, p.attr) for p in body.params[rank:] if p.attr != "lane"
    }
    entry, b = new_function(name, list(inputs.values()), span=body.span)
    column, row = (b.extract(inputs["workgroup_id"], axis) for axis in (0, 1))
    position = b.op("add", column, b.op("mul", row, b.extract(inputs["num_workgroups"], 0)))
    workgroup = loop.workgroup or (GRID_WORKGROUP,)
    if not loop.cooperative:
        position = b.op("add", b.op("mul", position, prod(workgroup)), inputs["lane"])
    named(position, "group" if loop.cooperative else "lane")
    sizes = [b.cast(extent, U32) for extent in loop.extents]
    total = reduce(lambda x, y: b.op("mul", x, y), sizes)
    named(total, "total" if rank > 1 else None)

    found = streams.find_streams(loop) if optimize else []
    others = streams.other_effects(loop, found)
    width = streams.choose_width(found, others)
    first = named(b.op("mul", position, width), "first")
    with b.when(b.op("lt", first, total)):
        if width == 1:
            body = replace(body, name=f"{name}_body", inline=not effects.exits_of(body.body))
            lane_inputs = [b.cast(inputs[p.attr], I32) for p in body.params[rank:]]
            args = [*_indices(b, position, sizes), *lane_inputs]
            b.call(body, *(named(arg, p.name) for arg, p in zip(args, body.params, strict=True)))
        else:
            harmless = not others and all(stream.covered for stream in found if stream.written)
            lane = vectorise.Lane(
                position,
                width,
                lambda k: _indices(b, named(b.op("add", first, k), f"index_{k}"), sizes),
                None if harmless else lambda k: b.op("lt", b.op("add", first, k), total),
                loop.extents,
            )
            vectorise.build_lane(b, body, found, lane)
    overwrites = frozenset(stream.buffer.slot for stream in found if stream.overwritten)
    return replace(
        loop, body=entry, workgroup=workgroup, dispatched=True, width=width, overwrites=overwrites
    )


def _indices(b: Builder, flat: Inst, sizes: list[Inst]) -> list[Inst]:
    indices = []
    for size in reversed(sizes[1:]):
        # A loop with an empty extent is never launched, so this divides by no zero.
        outer = b.op("raw_floordiv", flat, size)
        indices.append(b.op("sub", flat, b.op("mul", outer, size)))
        flat = outer
    return [b.cast(index, I32) for index in reversed([*indices, flat])]
