"""Turns the form into IR again: results become variables, and each `parallel` a launch."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from math import prod

from lanewise.base.errors import CompileError
from lanewise.ir import runnable
from lanewise.ir.analysis.ranges import analyse
from lanewise.ir.analysis.uniformity import check_uniformity
from lanewise.ir.builder import Builder, named
from lanewise.ir.derivatives import form
from lanewise.ir.derivatives.form import ONE, TRUE, ZERO, Copy, FormBuilder, Node, Values
from lanewise.ir.host import Host, formula_of
from lanewise.ir.nodes import (
    Access,
    Block,
    Buffer,
    Function,
    Inst,
    Loop,
    Space,
    Var,
    constant,
    walk,
)
from lanewise.ir.types import BOOL, I32, U32, VOID


def require_all(block: Block) -> None:
    """Raises the error of a value that cannot be had, if anything still needs one."""
    for inst in (inst for inst in walk(block) if inst.op == "refused"):
        raise inst.attr


def clear_locals(function: Function) -> None:
    stale = runnable.read_uncleared(function.body, set(), {})
    function.body[:0] = (Inst("clear", (), VOID, Access(x), span=function.span) for x in stale)


class Emitter:
    """Emits the code of a function or a lane. `outer` gives the values that it does not define."""

    def __init__(
        self,
        b: Builder,
        outer: Callable[[Inst], Inst] = lambda value: value,
        array: Callable[[Buffer], Buffer] = lambda array: array,
        lanes: int = 0,
        agrees: bool = False,
    ) -> None:
        """With `agrees`, the `lanes` of a group pass round whatever steers them to a barrier."""
        self.b, self._outer, self._array, self._lanes, self._agrees = b, outer, array, lanes, agrees
        self.values: dict[Inst, Inst] = {}

    def value(self, old: Inst) -> Inst:
        return old if old.is_constant else self.values.get(old) or self._outer(old)

    def block(self, block: Block) -> list[Inst]:
        for inst in block[:-1]:
            self.b.span = inst.span
            self.statement(inst)
        return list(map(self.value, block[-1].args))

    def statement(self, inst: Inst) -> None:
        b, args, attr = self.b, list(map(self.value, inst.args)), inst.attr
        if isinstance(inst, Node):
            if self._agrees and form.synchronises([inst]):
                args[:3] = (
                    map(self._agreed, args[:3]) if inst.op == "repeat" else [self._agreed(*args)]
                )
            (self._branch if inst.op == "branch" else self._repeat)(inst, args)
        elif inst.op == "copy":
            self._copy(attr, args)
        elif inst.op == "barrier":
            self._wait()
        elif inst.op == "clear" and attr.buffer.space is Space.SHARED:
            with self._each(attr.buffer) as (indices, _):
                b.store(attr.buffer, indices, constant(attr.buffer.element, 0))
        elif inst.op == "check":
            b.load(replace(attr, buffer=self._array(attr.buffer)), *args)
        elif inst.op == "accumulate":
            array = self._array(attr.buffer)
            b.store(array, args[:-1], b.op("add", b.load(array, *args[:-1]), args[-1]))
        else:
            if isinstance(attr, Access):
                attr = replace(attr, buffer=self._array(attr.buffer))
            self.values[inst] = named(b.emit(inst.op, args, inst.type, attr), inst.name)

    def _agreed(self, value: Inst) -> Inst:
        if value.is_leaf:
            return value
        if value.type is BOOL:
            return self.b.op("group_any", value)
        return self.b.op("group_broadcast", value, constant(U32, 0))

    def _wait(self) -> None:
        """A barrier, unless nothing has touched an array since the last."""
        for inst in reversed(self.b.block):
            if inst.op == "barrier":
                return
            if inst.regions or isinstance(inst.attr, Access):
                break
        self.b.barrier()

    def _assign(self, variables: list[Var], values: Values) -> None:
        for variable, value in zip(variables, values, strict=True) if not self.b.ended else ():
            self.b.set(variable, value)

    def _read(self, old: Values, variables: list[Var]) -> None:
        self.values.update(zip(old, map(self.b.get, variables), strict=True))

    def _branch(self, node: Node, args: list[Inst]) -> None:
        variables, arms = _variables(node.results), []
        for region in node.regions:
            with self.b.region() as arm:
                self._assign(variables, self.block(region))
            arms.append(arm)
        self.b.span = node.span
        self.b.branch(args[0], *arms)
        self._read(node.results, variables)

    def _repeat(self, node: Node, args: list[Inst]) -> None:
        b, variables = self.b, _variables(node.carried)
        self._assign(variables, args[3:])
        start, stop, step, *_ = args
        is_read = any(node.params[0] in inst.args for inst in walk(node.body))
        trips = b.variable("trips", ZERO) if node.attr and is_read else None
        with (
            b.loop() if node.attr else b.for_range(start, stop, step, node.params[0].name) as index
        ):
            self.values[node.params[0]] = index = b.get(trips) if trips else index or ZERO
            if trips:
                b.set(trips, b.op("add", index, 1))
            self._read(node.carried, variables)
            goes_on, *updated = self.block(node.body)
            self._assign(variables, updated)
            if goes_on is not TRUE and not b.ended:
                agrees = self._agrees and form.synchronises([node])
                b.break_if(b.op("not", self._agreed(goes_on) if agrees else goes_on))
        self._read(node.results, variables)

    def _copy(self, copy: Copy, slot: list[Inst]) -> None:
        b = self.b
        with self._each(copy.source if copy.saves else copy.target) as (indices, share):
            _copy_element(b, copy, indices, [*slot, *share])

    @contextmanager
    def _each(self, array: Buffer) -> Iterator[tuple[list[Inst], list[Inst]]]:
        """Visits this lane's elements. Gives their indices, and their place in a stack's slot."""
        b = self.b
        if array.space is Space.PRIVATE:
            with ExitStack() as loops:
                indices = [loops.enter_context(b.for_range(ZERO, x, ONE, "k")) for x in array.shape]
                yield indices, indices
            return
        self._wait()
        rounds = constant(I32, -(-array.fixed_size // self._lanes))
        with b.for_range(ZERO, rounds, ONE, "k") as k:
            flat = b.op("add", b.op("mul", k, self._lanes), b.emit("lane", (), I32))
            with b.when(b.op("lt", flat, array.fixed_size)):
                yield form.unflattened(b, flat, array.shape), [k]
        self._wait()


def _variables(values: Values) -> list[Var]:
    return [Var(x.name or "value", x.type, generated=x.name is None) for x in values]


def _copy_element(b: Builder, copy: Copy, indices: Values, in_stack: Values) -> None:
    source, target = (indices, in_stack) if copy.saves else (in_stack, indices)
    b.store(copy.target, target, b.cast(b.load(copy.source, *source), copy.target.element))


def _is_needed(node: Node, loop: Loop, host: Host) -> bool:
    """Not if it only checks indices, and they are all sure to be in bounds."""
    code = list(walk(loop.body.body))
    stored = (x for x in form.written_in(node.body) if x.space is Space.STORAGE)
    if any(stored) or any(inst.op == "fault" for inst in code):
        return True
    ranges = analyse(loop.body, host.arguments, loop).operands
    loads = (inst for inst in code if inst.op == "load" and inst in ranges)
    axes = (pair for x in loads for pair in zip(ranges[x], x.attr.buffer.shape, strict=True))
    return not all(index and index.low >= 0 and index.is_below(size) for index, size in axes)


class HostEmitter(Emitter):
    """Emits a kernel's host code, and its loops. Arrays that `host` lacks become its scratch."""

    def __init__(self, host: Host, name: str) -> None:
        super().__init__(host.setup, self._leaf, self._stored)
        self._host, self._name = host, name
        self._arrays = {x: x for whole in host.buffers for x in whole.fields or [whole]}
        self._depth = 0

    def _leaf(self, leaf: Inst) -> Inst:
        formula = leaf.attr.formula
        return leaf if formula is None else self._host.size(formula, leaf.attr.name, is_size=False)

    def _stored(self, array: Buffer) -> Buffer:
        if array.space is Space.STORAGE and array not in self._arrays:
            name = array.name.replace(".", "_")
            shape = [self._host.size(x, f"{name}_size", True) for x in form.shape_of(array)]
            self._arrays[array] = self._host.scratch(name, array.element, shape, array.span)
        return self._arrays.get(array, array)

    def statement(self, inst: Inst) -> None:
        if self.b.ended:
            return
        if isinstance(inst, Node) and inst.op == "parallel":
            self._launch(inst)
        elif inst.op == "copy" and inst.attr.source.space is Space.STORAGE:
            b, copy = FormBuilder([], inst.span), inst.attr
            with b.grid((copy.source if copy.saves else copy.target).shape) as indices:
                _copy_element(b, copy, indices, [*inst.args, *indices])
            self.statement(b.block[0])
        else:
            self._depth += 1
            super().statement(inst)
            self._depth -= 1
        if inst.op == "fault" and self._depth:
            self.b.emit("return")

    def _launch(self, node: Node) -> None:
        host = self._host
        host.start_loop(is_nested=self._depth > 0)
        extents = tuple(host.extent(self.value(x), "extent") for x in node.args)
        loop = self._loop(node, extents, agrees=False)
        try:
            if node.attr:
                check_uniformity(loop)
        except CompileError:  # a checkpoint is a lane's own, so the analysis cannot trust it
            loop = self._loop(node, extents, agrees=True)
        if _is_needed(node, loop, host):
            host.finish_loop(loop)
        else:
            host.leave_loop()

    def _loop(self, node: Node, extents: tuple[Inst, ...], agrees: bool) -> Loop:
        body = Function(self._name, form.fresh(node.params[: len(extents)]), span=node.span)
        b = Builder(body.body, node.span)
        lane = Emitter(
            b, lambda x: self._captured(b, self.value(x)), self._stored, prod(node.attr), agrees
        )
        lane.values.update(zip(node.params, body.params, strict=False))
        if node.attr:
            lane.values[node.params[-1]] = b.emit("lane", (), I32)
        lane.block(node.body)
        clear_locals(body)
        return Loop(body, extents, bool(node.attr), node.attr)

    def _captured(self, b: Builder, value: Inst) -> Inst:
        """Sums of sizes are computed in the lane, where range analysis can see them."""
        if value.op in ("add", "sub", "mul") and formula_of(value) is not None:
            return b.op(value.op, *(self._captured(b, x) for x in value.args))
        return self._host.capture(b, value)
