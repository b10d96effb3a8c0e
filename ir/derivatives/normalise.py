"""Turns IR into the form: inlines calls, takes aggregates apart, and removes variables and jumps.

It runs the code on symbols. The state holds each variable's current scalars, and flags that say
whether a jump is under way. Where two paths meet, whatever differs becomes a result.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from lanewise.base.errors import CompileError
from lanewise.ir import effects, records, schedule
from lanewise.ir.builder import named
from lanewise.ir.derivatives import form
from lanewise.ir.derivatives.form import FALSE, TRUE, FormBuilder, Values
from lanewise.ir.derivatives.indices import never_equal
from lanewise.ir.nodes import (
    Access,
    Argument,
    Block,
    Buffer,
    Function,
    Inst,
    Kernel,
    Loop,
    Var,
    constant,
    ends,
    parameter,
    walk,
)
from lanewise.ir.ops import Effect
from lanewise.ir.types import BOOL, I32, VOID, Scalar, Type, scalars_in

# The rest of the trip is skipped; the loop ends; the function ends.
_SKIPS, _STOPS, _RETURNS = (Var(name, BOOL) for name in ("skips", "stops", "returns"))
_FLAGS_OF = {"continue": [_SKIPS], "break": [_SKIPS, _STOPS], "return": [_SKIPS, _STOPS, _RETURNS]}
# The code after a jump goes in the other arm of its branch, unless more jumps than this follow.
_MOST_NESTED = 4


def _zeros(type_: Type) -> list[Inst]:
    return [constant(scalar, 0) for scalar in scalars_in(type_)]


def _jumps(block: Block) -> list[int]:
    return [k for k, inst in enumerate(block) if effects.exits_of([inst])]


def _stays_a_call(callee: Function) -> bool:
    """No derivative can enter it."""
    is_pure = not effects.of_function(callee) & ~Effect.LOOPS
    return is_pure and not any(form.has_floats(p.type) for p in callee.params)


def _depends_on_order(atomic: Inst) -> CompileError:
    message = (
        f"the derivative needs the result of this `{atomic.op}`, which depends on the order of "
        "the lanes and would differ when it is computed again"
    )
    fix = "do this in a kernel of its own, and pass what it makes as an input"
    return form.no_derivative(message, atomic.span, fix)


class Normaliser:
    """Builds the form of one function or kernel.

    `leaves` and `arrays` say what stands for a kernel's arguments and arrays. An argument that is
    not in `leaves` is one that the host binds, or a formula of those.
    """

    def __init__(
        self,
        b: FormBuilder,
        leaves: Mapping[Argument, Inst] | None = None,
        arrays: Mapping[Buffer, Buffer] | None = None,
    ) -> None:
        self.b, self._leaves, self._arrays = b, leaves, arrays or {}
        self._values: dict[Inst, list[Inst]] = {}
        self._state: dict[Var, list[Inst]] = {}
        self._result = Var("result", VOID)
        self._elements: dict[tuple[Buffer, tuple[Inst, ...]], Inst] = {}
        """What is known to be in memory."""
        self._bound: dict[str, Var] = {}
        self._loops: dict[int, list[Loop]] = {}
        self._lane: Inst | None = None
        self._on_host = False

    def kernel(self, kernel: Kernel) -> None:
        self._loops, self._on_host = schedule.loops_by_label(kernel), True
        self._bound = {a.key: Var(a.name, a.type) for a in kernel.arguments}
        self._state = {self._bound[a.key]: [x] for a, x in (self._leaves or {}).items()}
        self._block(kernel.setup.body if kernel.setup else [])
        for loop in self._loops.get(0, ()):
            self._launch(loop)

    def call(self, function: Function, args: Iterable[list[Inst]]) -> list[Inst]:
        """Inlines `function`, and gives the scalars of its result."""
        outer = self._state, self._values, self._result
        self._state = {v: x for v, x in self._state.items() if v in self._bound.values()}
        self._values = dict(zip(function.params, args, strict=True))
        self._result = Var(function.name, function.result)
        self._block(function.body)
        result = self._read(self._result)
        self._state, self._values, self._result = outer
        return result

    def _read(self, variable: Var) -> list[Inst]:
        return self._state.get(variable) or _zeros(variable.type)

    def _scalars(self, old: Inst) -> list[Inst]:
        if old.is_constant or (old.op == "arg" and self._leaves is None):
            return records.taken_apart(self.b, old)
        if old.op != "arg":
            return self._values[old]
        if self._leaves and old.attr in self._leaves:
            return [self._leaves[old.attr]]
        if old.attr.formula is None:
            return self._read(self._bound[old.attr.key])
        return [self.b.dimension(old.attr.formula, I32, lambda x: self._read(self._bound[x])[0])]

    def _block(self, block: Block) -> None:
        for position, inst in enumerate(block):
            self.b.span = inst.span
            if inst.op in _FLAGS_OF:
                if self._on_host and position and block[position - 1].op == "fault":
                    return  # the host stops at a fault by itself
                self._state |= {flag: [TRUE] for flag in _FLAGS_OF[inst.op]}
                if inst.args:
                    self._state[self._result] = self._scalars(inst.args[0])
            elif inst.op == "if":
                test, arms = self._scalars(inst.args[0])[0], inst.regions
                is_check = self._on_host and any(x.op == "fault" for x in walk([inst]))
                rest = block[position + 1 :]
                if sum(map(ends, arms)) == 1 and not is_check and len(_jumps(rest)) < _MOST_NESTED:
                    self._branch(test, *(arm if ends(arm) else arm + rest for arm in arms))
                    return
                self._branch(test, *arms)
            elif inst.regions:
                self._loop(inst)
            else:
                self._values[inst] = self._instruction(inst)
                continue
            if self._read(_SKIPS)[0] is not FALSE:
                self._unless_skipped(block[position + 1 :])
                return

    def _unless_skipped(self, rest: Block) -> None:
        """Each stretch up to a jump gets a branch of its own, so that they do not nest."""
        while rest:
            end = _jumps(rest)[0] + 1 if len(_jumps(rest)) > _MOST_NESTED else len(rest)
            (*stretch, last), rest = rest[:end], rest[end:]
            used = {arg for inst in walk(rest) for arg in inst.args}
            kept = {x: Var(x.name or "value", x.type) for x in stretch if x in used}
            stretch += (Inst("set", (x,), VOID, v, span=x.span) for x, v in kept.items())
            self._branch(self._read(_SKIPS)[0], [], [*stretch, last], resumes=True)
            self._values |= {x: self._read(variable) for x, variable in kept.items()}

    def _branch(self, test: Inst, *arms: Block, resumes: bool = False) -> None:
        """With `resumes`, the second arm is what runs if no jump is under way."""
        b, span, before, known = self.b, self.b.span, self._state, self._elements
        blocks, states = [], []
        for arm in [arms[not test.attr]] if test.is_constant else arms:
            self._state, self._elements = dict(before), dict(known)
            if resumes and arm:
                self._state |= {flag: [FALSE] for flag in _FLAGS_OF["return"]}
            if test.is_constant:
                self._block(arm)
                return
            with b.region() as block:
                self._block(arm)
            blocks.append(block)
            states.append(self._state)
        variables = list(states[0] | states[1])
        for block, self._state in zip(blocks, states, strict=True):
            block.append(form.yielding(x for v in variables for x in self._read(v)))
        b.span, self._elements = span, known
        self._assign(variables, b.merge(test, *blocks))
        self._forget(blocks[0] + blocks[1])

    def _assign(self, variables: Iterable[Var], scalars: Values) -> None:
        remaining = iter(scalars)
        for v in variables:
            self._state[v] = [named(next(remaining), v.name) for _ in scalars_in(v.type)]

    def _forget(self, block: Block) -> None:
        written, is_all = form.written_in(block), form.synchronises(block)
        known = self._elements.items()
        self._elements = {k: x for k, x in known if not is_all and k[0] not in written}

    def _loop(self, inst: Inst) -> None:
        body, before = inst.regions[0], self._state
        assigned = (x.attr for x in walk(body) if x.op in ("set", "bind"))
        variables = [self._bound[x.key] if isinstance(x, Argument) else x for x in assigned]
        variables = [*dict.fromkeys(variables), self._result, _RETURNS]

        may_return: list[bool] = []

        def current() -> list[Inst]:
            return [x for v in variables for x in self._read(v)]

        def trip(index: Inst, *carried: Inst) -> Values:
            self._state, self._elements = dict(before), {}
            self._assign(variables, carried)
            self._state[_RETURNS] = [FALSE]
            if inst.op == "for":
                self._values[inst.attr] = [index]
            self._block(body)
            may_return.append(self._read(_RETURNS)[0] is not FALSE)
            return [self.b.op("not", self._read(_STOPS)[0]), *current()]

        bounds = [self._scalars(x)[0] for x in inst.args] or None
        results = self.b.repeat(bounds, current(), trip, inst.attr and inst.attr.name)
        returns = results[-1] if any(may_return) else FALSE
        self._state, self._elements = before, {}
        self._assign(variables, results)
        self._state |= {flag: [returns] for flag in _FLAGS_OF["return"]}

    def _launch(self, loop: Loop) -> None:
        b = self.b
        extents = tuple(self._scalars(extent)[0] for extent in loop.extents)
        indices = form.fresh(loop.body.params)
        self._lane = parameter(I32, "lane") if loop.cooperative else None
        b.span, self._elements, self._on_host = loop.body.span, {}, False
        body = b.built(partial(self.call, loop.body, ([index] for index in indices)))
        params = (*indices, *filter(None, [self._lane]))
        b.parallel(extents, params, body, loop.workgroup)
        self._elements, self._on_host = {}, True

    def _instruction(self, inst: Inst) -> list[Inst]:
        b, op = self.b, inst.op
        args = [self._scalars(arg) for arg in inst.args]
        flat = [x for arg in args for x in arg]
        match op:
            case "get":
                return self._read(inst.attr)
            case "set":
                self._assign([inst.attr], flat)
            case "bind":
                self._state[self._bound[inst.attr.key]] = flat
                if self._leaves and inst.attr in self._leaves:  # it sizes an array
                    b.emit("bind", flat, attr=self._leaves[inst.attr].attr)
            case "launch":
                for loop in self._loops[inst.attr]:
                    self._launch(loop)
            case "lane" if self._lane:
                return [self._lane]
            case "construct" if not isinstance(inst.type, Scalar):
                return flat
            case "extract" if not isinstance(inst.args[0].type, Scalar):
                first = sum(len(_zeros(item)) for item in inst.args[0].type.items[: inst.attr])
                return flat[first : first + len(_zeros(inst.type))]
            case "call" if not _stays_a_call(inst.attr):
                return self.call(inst.attr, args)
            case "call":
                pairs = zip(inst.args, args, strict=True)
                wholes = [records.put_together(b, old.type, iter(new)) for old, new in pairs]
                return records.taken_apart(b, b.call(inst.attr, *wholes))
            case "or_differentiated":
                return [TRUE]
            case "print":
                pass
            case _ if isinstance(inst.attr, Access):
                return self._access(inst, flat)
            case _:
                return self._operation(inst, args)
        return []

    def _operation(self, inst: Inst, args: list[list[Inst]]) -> list[Inst]:
        b, width = self.b, max(map(len, args), default=1)
        if inst.op in form.SYNCHRONISING:
            self._elements = {}
        if width > 1:  # on vectors; the condition of a `select` serves every component
            columns = ([arg[k % len(arg)] for arg in args] for k in range(width))
            return [b.emit(inst.op, column, inst.type.items[0]) for column in columns]
        operands = [arg[0] for arg in args]
        if inst.op == "sign" and inst.scalar.kind == "c":  # it has no complex derivative
            parts = [b.extract(operands[0], k) for k in (0, 1)]
            size = b.op("hypot", *parts)
            size = b.select(b.op("eq", size, 0), constant(size.type, float("inf")), size)
            return [b.construct([b.op("div", part, size) for part in parts], inst.type)]
        made = named(b.emit(inst.op, operands, inst.type, inst.attr), inst.name)
        return records.taken_apart(b, made)

    def _access(self, inst: Inst, args: list[Inst]) -> list[Inst]:
        b, op = self.b, inst.op
        array = self._arrays.get(inst.attr.buffer, inst.attr.buffer)
        access = Access(array) if op == "clear" else Access.checking(array, inst.attr.from_end)
        indices = tuple(args[: array.rank])
        emit: Callable[..., Inst] = partial(b.add, attr=access)
        held = self._elements.get((array, indices))
        if op == "atomic_load" and array.writable:
            return [b.add("refused", (), array.element, _depends_on_order(inst))]
        if op in ("load", "atomic_load"):
            held = held or named(emit("load", args, array.element), inst.name)
            return [self._elements.setdefault((array, indices), held)]
        if op == "store" and held is args[-1]:
            return []
        if op == "uniform":
            self._elements = {}
        elif op != "in_bounds":
            self._elements = {
                (other, at): x
                for (other, at), x in self._elements.items()
                if other is not array or never_equal(at, indices)
            }
        if op == "atomic_sub" and form.has_floats(array.element):
            op, args = "atomic_add", [*indices, b.op("neg", args[-1])]
        if op == "store":
            value = self._elements[array, indices] = args[-1]
            if held and form.has_floats(value.type) and (added := self._added(value, held)):
                op, args = "accumulate", [*indices, added]
        if op in form.ATOMICS and inst.type != VOID:
            emit(op, args, VOID)
            return [b.add("refused", (), inst.type, _depends_on_order(inst))]
        return records.taken_apart(b, emit(op, args, inst.type))

    def _added(self, total: Inst, before: Inst) -> Inst | None:
        """What `total` adds to `before`, which was loaded. Reverse mode then needs no old value."""
        if before.op != "load" or total.op not in ("add", "sub"):
            return None
        left, right = total.args
        if left is before:
            return right if total.op == "add" else self.b.op("neg", right)
        return left if right is before and total.op == "add" else None
