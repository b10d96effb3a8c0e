"""Runs the IR, at any stage, with numpy.

A value is one array across lanes (of length 1 where all lanes agree), or a tuple of values for a
vector or tuple. Control flow is a mask of active lanes. All lanes of a group advance in lockstep,
so a barrier needs no work. Nothing outside `ir` is imported, which makes this a witness
independent of lowering.
"""

from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, TypeAlias

import numpy as np

from lanewise.ir import schedule
from lanewise.ir.callgraph import accesses
from lanewise.ir.interpreter.collectives import across_groups
from lanewise.ir.interpreter.lane_memory import (
    SUBGROUP_SIZE,
    LaneMemory,
    across_subgroups,
    update_atomically,
)
from lanewise.ir.nodes import (
    Access,
    Block,
    Function,
    Inst,
    Kernel,
    Loop,
    Site,
    Space,
    Var,
    group_counts,
)
from lanewise.ir.numerics import float_bits, join_parts, split_parts, unsigned
from lanewise.ir.ops import OPS, Trait, apply, is_arithmetic
from lanewise.ir.reports import LOG_WORDS, Report, argument_value, leaf_value, line_words
from lanewise.ir.types import F64, VOID, Lanes, Scalar, Type, Vector, element_of

Value: TypeAlias = Any

_BATCH_LANES = 1 << 16
_BATCH_ELEMENTS = 1 << 24


def run_setup(
    kernel: Kernel, values: MutableMapping[str, Any], batches: "Batches | None" = None
) -> Report:
    """Runs the kernel's scalar code, and no loop. It adds what it binds to `values`."""
    launch = Run(kernel, values, {})
    if kernel.setup:
        (batches or Batch)(launch, None, np.zeros(1, np.intp)).start(kernel.setup, [])
    return launch.report


def run(
    kernel: Kernel,
    values: MutableMapping[str, Any],
    storage: Mapping[str, Lanes],
    check_bounds: bool = True,
    report: Report | None = None,
    batches: "Batches | None" = None,
) -> Report:
    """Runs the parallel loops on `storage`: bytes by slot, each padded to whole chunks."""
    launch = Run(kernel, values, storage, check_bounds, report or Report())
    by_label = schedule.loops_by_label(kernel)

    def run_loops(label: int) -> None:
        for loop in by_label[label]:
            extents = [leaf_value(extent, values) for extent in loop.extents]
            if min(extents) > 0:
                _run_loop(launch, loop, extents, batches or Batch)

    if kernel.setup and schedule.is_scheduled(kernel):
        launch.on_launch = run_loops
        (batches or Batch)(launch, None, np.zeros(1, np.intp)).start(kernel.setup, [])
    else:
        run_loops(0)
    return launch.report


@dataclass(slots=True)
class Run:
    """What all the batches of one run share: the arguments, the arrays and the report."""

    kernel: Kernel
    values: MutableMapping[str, Any]
    storage: Mapping[str, Lanes]
    check_bounds: bool = True
    report: Report = field(default_factory=Report)
    on_launch: Callable[[int], None] = lambda _: None
    """What the host code calls for a `launch`, with its label."""


# Makes a batch, given the run, the loop and each lane's group. It may give a subclass of `Batch`
# that watches or alters the run.
Batches: TypeAlias = Callable[[Run, Loop | None, Lanes], "Batch"]


def _run_loop(launch: Run, loop: Loop, extents: list[int], batches: Batches) -> None:
    group_size = prod(loop.workgroup)
    launched = group_counts(prod(extents), loop.indices_a_group, loop.most_groups)
    counts = launched if loop.dispatched else extents
    local = (b for b in accesses(loop.body) if b.space in (Space.PRIVATE, Space.SHARED))
    per_lane = sum(b.fixed_size // (group_size if b.space is Space.SHARED else 1) for b in local)
    step = max(1, min(_BATCH_LANES, _BATCH_ELEMENTS // (per_lane + 1)) // group_size)
    for first in range(0, prod(counts), step):
        groups = np.arange(first, min(first + step, prod(counts))).repeat(group_size)
        batch = batches(launch, loop, groups)
        if loop.dispatched:
            inputs = [batch.entry_input(p.attr, groups, counts) for p in loop.body.params]
        else:
            inputs = [index.astype(np.int32) for index in np.unravel_index(groups, extents)]
        batch.start(loop.body, inputs)


def _broadcast(type_: Type, value: Any) -> Value:
    if isinstance(type_, Scalar):
        return np.array([value], type_.dtype)
    items = value if isinstance(value, tuple) else (value,) * len(type_.items)
    return tuple(_broadcast(*pair) for pair in zip(type_.items, items, strict=True))


def _blend(mask: Lanes, new: Value, old: Value) -> Value:
    if isinstance(new, tuple):
        return tuple(_blend(mask, *pair) for pair in zip(new, old, strict=True))
    return np.where(mask, new, old)


@dataclass(slots=True)
class Frame:
    """The values and variables of one call of a function."""

    values: dict[Inst, Value]
    result: Value
    entered: Lanes
    variables: dict[Var, Value] = field(default_factory=dict)
    jumps: dict[str, list[Lanes]] = field(default_factory=dict)
    """The lanes that left the innermost loop's body, by `break` and by `continue`."""


class Batch:
    """Runs some whole groups of one parallel loop in lockstep."""

    def __init__(self, launch: Run, loop: Loop | None, groups: Lanes) -> None:
        self.launch = launch
        self._lanes = len(groups)
        self.group_size = prod(loop.workgroup) if loop else 1
        self.memory = LaneMemory(launch.storage, self._lanes, self.group_size)
        self._leaves: dict[Inst, Value] = {}

    def start(self, function: Function, inputs: Sequence[Value]) -> None:
        with np.errstate(all="ignore"):
            self._call(function, inputs, np.ones(self._lanes, bool))

    def entry_input(self, builtin: str, groups: Lanes, counts: Sequence[int]) -> Value:
        inputs: dict[str, tuple[Any, ...]] = {
            "workgroup_id": (groups % counts[0], groups // counts[0], 0),
            "num_workgroups": (*counts, 1),
        }
        if builtin in inputs:
            return tuple(np.array(part, np.uint32, ndmin=1) for part in inputs[builtin])
        return self._position(builtin).astype(np.uint32)

    def _position(self, op: str) -> Lanes:
        lane = np.arange(self._lanes, dtype=np.int32) % self.group_size
        if op == "subgroup_size":
            return np.array([SUBGROUP_SIZE], np.int32)
        return lane % SUBGROUP_SIZE if op == "subgroup_lane" else lane

    def _call(self, function: Function, args: Sequence[Value], mask: Lanes) -> Value:
        values = dict(zip(function.params, args, strict=True))
        frame = Frame(values, _broadcast(function.result, 0), mask)
        self._block(function.body, frame, mask)
        return frame.result

    def _leaf(self, leaf: Inst) -> Value:
        if leaf not in self._leaves:
            value = leaf.attr
            if not leaf.is_constant:
                value = argument_value(value, self.launch.values, launch=1)
                if leaf.attr.type is F64 and leaf.type is not F64:
                    value = float_bits(value)
                if isinstance(leaf.type, Vector):
                    value = int(value) & 0xFFFFFFFF, int(value) >> 32 & 0xFFFFFFFF
            self._leaves[leaf] = _broadcast(leaf.type, value)
        return self._leaves[leaf]

    def _block(self, block: Block, frame: Frame, mask: Lanes) -> Lanes | None:
        """Runs `block` for the lanes in `mask`, and gives those that reach its end, if any do."""
        values = frame.values
        for inst in block:
            args = self.operands(inst, frame, mask)
            if inst.regions:
                run_regions = self._branch if inst.op == "if" else self._loop
                if (remaining := run_regions(inst, args, frame, mask)) is None:
                    return None
                mask = remaining
            elif inst.op in ("break", "continue"):
                frame.jumps[inst.op].append(mask)
                return None
            elif inst.op == "return":
                if args:
                    everyone = mask is frame.entered
                    frame.result = args[0] if everyone else _blend(mask, args[0], frame.result)
                return None
            else:
                values[inst] = self.evaluate(inst, args, frame, mask)
        return mask

    def operands(self, inst: Inst, frame: Frame, mask: Lanes) -> list[Value]:
        values = frame.values
        return [values[arg] if arg in values else self._leaf(arg) for arg in inst.args]

    def fault(self, site: Site, lanes: Lanes, axis: int = 0, index: int = 0) -> None:
        self.launch.report.fault(site, self.launch.values, axis, index)

    def _branch(self, inst: Inst, args: list[Value], frame: Frame, mask: Lanes) -> Lanes | None:
        taken, skipped = mask & args[0], mask & ~args[0]
        if not skipped.any():
            return self._block(inst.regions[0], frame, mask)
        if not taken.any():
            return self._block(inst.regions[1], frame, mask)
        then = self._block(inst.regions[0], frame, taken)
        otherwise = self._block(inst.regions[1], frame, skipped)
        return mask if then is taken and otherwise is skipped else _union([then, otherwise])

    def _loop(self, inst: Inst, args: list[Value], frame: Frame, mask: Lanes) -> Lanes | None:
        outer_jumps, finished = frame.jumps, list[Lanes]()
        trips = _trip_counts(*args) if inst.op == "for" else None
        trip, active = 0, mask
        while True:
            if trips is not None:
                done = active & (trips <= trip)
                if done.any():
                    finished.append(done)
                    active = active & ~done
                    if not active.any():
                        break
                offset = np.array([trip]).astype(args[0].dtype) * args[2].astype(args[0].dtype)
                frame.values[inst.attr] = args[0] + offset
                if inst.attr.scalar.is_wide:  # Python's integers do not wrap by themselves
                    frame.values[inst.attr] = apply(OPS["add"], [args[0], offset], inst.attr.type)
            frame.jumps = {"break": finished, "continue": []}
            going_on = _union(
                [self._block(inst.regions[0], frame, active), *frame.jumps["continue"]]
            )
            if len(finished) > 1:
                finished[:] = [np.logical_or.reduce(finished)]
            if going_on is None:
                break
            trip, active = trip + 1, going_on
        frame.jumps = outer_jumps
        return _union(finished)

    def evaluate(self, inst: Inst, args: list[Value], frame: Frame, mask: Lanes) -> Value:
        op, attr = OPS[inst.op], inst.attr
        if inst.op == "select":
            return _blend(*args)
        if is_arithmetic(op):
            if isinstance(inst.type, Vector):
                element = inst.type.element
                return tuple(apply(op, parts, element) for parts in zip(*args, strict=True))
            return apply(op, args, inst.scalar)
        if isinstance(attr, Access):
            return self._access(inst, args, mask)
        match inst.op:
            case "get":
                return _current(frame, attr)
            case "set":
                everyone = mask is frame.entered
                new = args[0] if everyone else _blend(mask, args[0], _current(frame, attr))
                frame.variables[attr] = new
            case "construct":
                return join_parts(args, inst.type) if isinstance(inst.type, Scalar) else tuple(args)
            case "extract":
                whole = inst.args[0].type
                return (split_parts(args[0], whole) if isinstance(whole, Scalar) else args[0])[attr]
            case "call":
                return self._call(attr, args, mask)
            case "lane" | "subgroup_size" | "subgroup_lane":
                return self._position(inst.op)
            case "bind":
                self.launch.values[attr.key] = args[0].item(0)
                for stale in schedule.formulas_of(self.launch.kernel, attr.key):
                    self.launch.values.pop(stale, None)
            case "launch":
                self.launch.on_launch(attr)
            case "fault":
                self.fault(attr, mask)
            case "report":
                site, axis, low, high = (int(self._active(arg, mask)[0]) for arg in args)
                self.fault(self.launch.kernel.sites[site], mask, axis, high << 32 | low)
            case "print":
                self._print(attr, args, mask)
            case "barrier":
                pass
            case _ if op.has(Trait.GROUP):
                shape = self._lanes // self.group_size, self.group_size
                return across_groups(op, inst.scalar, args, shape)
            case _:
                return across_subgroups(op, args, mask, self.group_size)
        return None

    def _active(self, value: Lanes, mask: Lanes) -> Lanes:
        return np.broadcast_to(value, mask.shape)[mask]

    def _print(self, site: Site, args: list[Value], mask: Lanes) -> None:
        launch, wanted = self.launch, int(mask.sum())
        room = max(0, LOG_WORDS - launch.report.log_length) // line_words(site)
        columns = [self._active(arg, mask) for arg in args]
        for lane in range(min(room, wanted)):
            launch.report.print(site, [column[lane] for column in columns])
        launch.report.log_length += wanted * line_words(site)
        launch.report.lines_dropped |= wanted > room

    def _access(self, inst: Inst, args: list[Value], mask: Lanes) -> Value:
        buffer = inst.attr.buffer
        if inst.op == "in_bounds":
            return self.locate(inst, args, mask)[1]
        cells = self.memory.elements(buffer)
        if inst.op == "clear":
            cells.reshape(self._lanes, -1)[mask] = 0
            return None
        if OPS[inst.op].traits & (Trait.CHUNK | Trait.PART):
            return self._access_flat(inst, args, mask)
        where, mask = self.locate(inst, args[: buffer.rank], mask)
        operands, whole = args[buffer.rank :], element_of(buffer.element)
        if whole.is_wide:
            operands = [tuple(split_parts(operand, whole)) for operand in operands]
        if inst.op == "store" and isinstance(operands[0], tuple):
            for column, part in enumerate(operands[0]):
                cells[where, column] = self._active(part, mask)
            return None
        operands = [self._active(operand, mask) for operand in operands]
        if inst.op == "store":
            cells[where] = operands[0]
            return None
        found = np.zeros((self._lanes, *cells.shape[1:]), cells.dtype)
        if inst.op in ("load", "uniform"):
            found[mask] = cells[where]
        else:
            found[mask] = update_atomically(OPS[inst.op], cells, where, operands)
        if inst.op == "weak_cas":
            return found, found == args[buffer.rank]
        if whole.is_wide:
            return join_parts(list(found.T), whole)
        return tuple(found.T.copy()) if found.ndim > 1 else found

    def _access_flat(self, inst: Inst, args: list[Value], mask: Lanes) -> Value:
        buffer, stores = inst.attr.buffer, inst.type == VOID
        cells, start = self.memory.elements(buffer), self.memory.offsets(buffer)
        if OPS[inst.op].has(Trait.PART):
            size = cells.shape[1]
            places = [(args[0].astype(np.intp) + start) * size + args[1]]
        else:
            width = len((inst.args[1] if stores else inst).type.items)
            places = [args[0].astype(np.intp) * width + start + k for k in range(width)]
        cells = cells.reshape(-1)
        inside = mask & (places[-1] < len(cells))
        assert not self.launch.check_bounds or (inside == mask).all(), f"a bad chunk at {inst.span}"
        if stores:
            parts = args[-1] if isinstance(args[-1], tuple) else args[-1:]
            for place, part in zip(places, parts, strict=True):
                cells[self._active(place, inside)] = self._active(part, inside)
            return None
        found = tuple(cells[np.where(inside, place, 0)] for place in places)
        return found[0] if inst.op == "load_part" else found

    def locate(self, inst: Inst, indices: list[Lanes], mask: Lanes) -> tuple[Lanes, Lanes]:
        """The flat positions of the lanes whose indices are good, and the mask of those lanes."""
        launch, buffer = self.launch, inst.attr.buffer
        shape = [leaf_value(size, launch.values) for size in buffer.shape]
        position: Any = 0
        field, inside = buffer.field, 0
        for axis, size in enumerate(shape or [len(self.memory.elements(buffer))]):
            index = indices[axis]
            bad = mask & ((index < 0) | (index >= size))
            if bad.any():
                if launch.check_bounds:
                    assert axis in inst.attr.checked, f"a bad index lost its check at {inst.span}"
                    types = tuple(arg.scalar for arg in inst.args[: buffer.rank])
                    site = Site(inst.span, access=inst.attr, types=types)
                    self.fault(site, bad, axis, int(self._active(index, bad)[0]))
                mask = mask & ~bad
            index = np.where(mask, index, 0) if index.dtype.hasobject else index
            if field and axis >= field.rank:
                inside = inside + index.astype(np.intp) * field.strides[axis - field.rank]
            else:
                position = position * size + index.astype(np.intp)
        if field:
            start = position * field.record_bytes + field.start + inside
            position = start // (element_of(buffer.element).plain.bits // 8)
        return self._active(position + self.memory.offsets(buffer), mask), mask


def _current(frame: Frame, variable: Var) -> Value:
    value = frame.variables.get(variable)
    return _broadcast(variable.type, 0) if value is None else value


def _union(masks: Sequence[Lanes | None]) -> Lanes | None:
    present = [mask for mask in masks if mask is not None]
    if len(present) <= 1:
        return present[0] if present else None
    union: Lanes = np.logical_or.reduce(present)
    return union


def _trip_counts(start: Lanes, stop: Lanes, step: Lanes) -> Any:
    down = step < 0
    low, high = np.where(down, stop, start), np.where(down, start, stop)
    distance, stride = high - low, np.abs(np.where(step == 0, 1, step))
    if not step.dtype.hasobject:
        distance, stride = unsigned(distance), unsigned(stride)
    return np.where((low < high) & (step != 0), (distance - 1) // stride + 1, 0)
