"""Proves that every lane of a group reaches each barrier.

A value or a point in the code is uniform unless it depends on the lane. The analysis carries the
first cause of divergence along, so that the error can point at it. It is at least as strict as
WGSL's own, which browsers enforce and naga does not.
"""

from dataclasses import dataclass, field

from lanewise.base.errors import Code, error
from lanewise.base.source import Span
from lanewise.ir import effects
from lanewise.ir.nodes import Access, Block, Function, Inst, Loop, Var, ends
from lanewise.ir.ops import OPS, Effect, Trait

_FIX = (
    "move the barrier out of the branch, or let the condition depend only on constants, scalars, "
    "dimensions, group indices, read-only arrays, `uniform(tile[k])` and `group_any(...)`"
)


@dataclass(frozen=True, slots=True)
class _Cause:
    """Why lanes may disagree: the value that differs, and the branch that it steers."""

    origin: Span
    """The place of the value that differs between lanes."""
    branch: Span | None = None


_Variables = dict[Var, _Cause]


@dataclass(slots=True)
class _Frame:
    """What may differ between lanes, in one call of a function."""

    values: dict[Inst, _Cause | None]
    variables: _Variables = field(default_factory=dict)
    result: _Cause | None = None
    left: dict[str, _Cause] = field(default_factory=dict)
    """For each kind of jump that only some lanes have taken, the cause of that."""
    at_jump: dict[str, _Variables] = field(default_factory=dict)
    at_loop_head: dict[Inst, _Variables] = field(default_factory=dict)
    """The divergent variables at each loop's head, kept so nested loops settle in linear time."""


def check_uniformity(loop: Loop) -> None:
    if effects.of_function(loop.body) & Effect.SYNCHRONISES:
        _Analysis().call(loop.body, (None,) * len(loop.body.params))


class _Analysis:
    """Follows divergence through a loop's body and the functions that it calls."""

    def __init__(self) -> None:
        self._results: dict[tuple[Function, tuple[bool, ...]], _Cause | None] = {}

    def call(self, function: Function, args: tuple[_Cause | None, ...]) -> _Cause | None:
        key = function, tuple(arg is None for arg in args)
        if key not in self._results:
            frame = _Frame(dict(zip(function.params, args, strict=True)))
            self._block(function.body, frame, None)
            self._results[key] = frame.result
        return self._results[key]

    def _block(self, block: Block, frame: _Frame, outer: _Cause | None) -> None:
        for inst in block:
            control = outer or next(iter(frame.left.values()), None)
            causes = tuple(frame.values.get(arg) for arg in inst.args)
            cause = next(filter(None, causes), None)
            if inst.regions:
                branch = cause and _Cause(cause.origin, inst.span)
                run = self._branch if inst.op == "if" else self._loop
                run(inst, frame, control or branch)
            elif inst.op in ("return", "break", "continue"):
                if control:
                    frame.left.setdefault(inst.op, control)
                if inst.op == "return":
                    frame.result = frame.result or cause or control
                frame.at_jump[inst.op] = frame.variables | frame.at_jump.get(inst.op, {})
            elif inst.op == "set":
                frame.variables.pop(inst.attr, None)
                if taint := cause or control:
                    frame.variables[inst.attr] = taint
            else:
                frame.values[inst] = self._value(inst, causes, frame, control) or control

    def _value(
        self, inst: Inst, causes: tuple[_Cause | None, ...], frame: _Frame, control: _Cause | None
    ) -> _Cause | None:
        cause = next(filter(None, causes), None)
        if effects.of(inst) & Effect.SYNCHRONISES and control:
            raise _divergent(inst, control)
        if inst.op == "uniform":
            if cause:
                message = "the index of `uniform` must be the same for the whole group"
                note = "this differs between lanes", cause.origin
                fix = "index it with a constant or a group index"
                raise error(Code.DIVERGENT, message, inst.span, fix, note)
            return None
        if inst.op == "group_broadcast" and causes[1]:
            message = "the lane of `group_broadcast` must be the same for the whole group"
            note = "this differs between lanes", causes[1].origin
            fix = "agree on one with `group_min`, or pass the values through a `shared` array"
            raise error(Code.DIVERGENT, message, inst.span, fix, note)
        if OPS[inst.op].has(Trait.GROUP) and inst.op != "group_scan":
            return None
        if inst.op == "call":
            return self.call(inst.attr, causes)
        if inst.op == "get":
            return frame.variables.get(inst.attr)
        if isinstance(inst.attr, Access):
            read_only = inst.op == "load" and not inst.attr.buffer.writable
            return cause if read_only else _Cause(inst.span)
        return _Cause(inst.span) if OPS[inst.op].effects & Effect.COOPERATES else cause

    def _branch(self, inst: Inst, frame: _Frame, control: _Cause | None) -> None:
        variables, left = frame.variables, frame.left
        frame.variables, merged_left = {}, dict(left)
        merged: _Variables = {}
        for region in inst.regions:
            frame.variables, frame.left = dict(variables), dict(left)
            self._block(region, frame, control)
            merged_left = frame.left | merged_left
            if not ends(region):
                merged = frame.variables | merged
        frame.variables, frame.left = merged, merged_left
        if merged_left != left:
            # WGSL counts the code after a branch with any jump in it as part of that branch.
            for jump in effects.exits_of([inst]):
                frame.left.setdefault(jump, next(iter(merged_left.values())))

    def _loop(self, inst: Inst, frame: _Frame, control: _Cause | None) -> None:
        outer_left, outer_jumps = frame.left, frame.at_jump
        head = frame.at_loop_head.get(inst, {}) | frame.variables
        while True:
            frame.variables, frame.left, frame.at_jump = dict(head), {}, {}
            if inst.op == "for":
                frame.values[inst.attr] = control
            self._block(inst.regions[0], frame, control)
            next_head = frame.variables | frame.at_jump.get("continue", {}) | head
            next_control = control or next(iter(frame.left.values()), None)
            if len(next_head) == len(head) and next_control is control:
                break
            head, control = next_head, next_control
        frame.at_loop_head[inst] = head
        frame.variables = frame.at_jump.get("break", {}) | (head if inst.op == "for" else {})
        returned = {"return": frame.left["return"]} if "return" in frame.left else {}
        frame.left, frame.at_jump = returned | outer_left, outer_jumps


def _divergent(inst: Inst, cause: _Cause) -> Exception:
    what = f"the barrier in `{inst.attr.name}`" if inst.op == "call" else f"`{inst.op}`"
    return error(
        Code.DIVERGENT,
        f"lanes of one group may disagree at this branch, so not all would reach {what}",
        cause.branch or cause.origin,
        _FIX,
        ("every lane must get here", inst.span),
        ("this differs between lanes", cause.origin),
    )
