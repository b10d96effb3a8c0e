"""Runs a scheduled kernel's host code on Python's own numbers.

The lockstep interpreter takes microseconds for each instruction, which is longer than a launch
takes. Here each instruction becomes a closure over a list of registers, once for the kernel. The
common ops are Python's, and the rest are the op table's, so both give the same bits.
"""

import operator
from collections.abc import Callable, Hashable, Mapping, MutableMapping, Sequence
from ctypes import c_float
from typing import Any, TypeAlias

import numpy as np

from lanewise.ir import dims, schedule
from lanewise.ir.nodes import Access, Block, Buffer, Function, Inst, Kernel, Site, walk
from lanewise.ir.ops import COMPARISONS, OPS, apply, is_arithmetic
from lanewise.ir.reports import explain, line_of
from lanewise.ir.types import BOOL, F32, F64, Scalar, Type, Vector

Registers: TypeAlias = list[Any]
# It gives None to go on, or else the jump that it makes: "break", "continue" or "return".
Step: TypeAlias = Callable[[Registers], Any]

_VALUES, _PRINT = range(2)
_BITWISE = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
# The exact result, wrapped, is the op's. `pow` differs, for a negative exponent.
_ON_INTEGERS = {name: f for name, f in dims.OPERATIONS.items() if name != "pow"} | _BITWISE
_ON_FLOATS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}


class HostCode:
    """A kernel's host code, ready to run. It keeps nothing from one run to the next."""

    def __init__(self, kernel: Kernel) -> None:
        assert kernel.setup is not None
        self._kernel = kernel
        self._initial: Registers = [None, None]
        self._places: dict[Hashable, int] = {}
        self._functions: dict[Function, Step] = {}
        self._bound = {inst.attr for inst in walk(kernel.setup.body) if inst.op == "bind"}
        self._given: dict[Inst, Step] = {}
        self._labels = {label: self._place(label) for label in schedule.labels_of(kernel)}
        self._body = self._function(kernel.setup)

    def run(
        self,
        values: MutableMapping[str, Any],
        launches: Mapping[int, Callable[[], None]],
        on_print: Callable[[str], None] | None,
    ) -> None:
        """Binds arguments in `values`, and calls `launches` by label. It raises the first fault."""
        r = self._initial.copy()
        r[_VALUES], r[_PRINT] = values, on_print
        for label, place in self._labels.items():
            r[place] = launches[label]
        with np.errstate(all="ignore"):
            for read in self._given.values():
                read(r)
            self._body(r)

    def _place(self, owner: Hashable) -> int:
        """The register of a value, a variable, an array, a function's result or a label."""
        if owner not in self._places:
            self._places[owner] = len(self._initial)
            self._initial.append(None)
            if isinstance(owner, Inst) and owner.is_constant:
                self._initial[-1] = owner.attr
            elif isinstance(owner, Buffer):
                self._initial[-1] = [entry.attr for entry in owner.data]
        return self._places[owner]

    def _function(self, function: Function) -> Step:
        if function not in self._functions:
            variables = {inst.attr for inst in walk(function.body) if inst.op == "get"}
            zeros = [(self._place(variable), _zero(variable.type)) for variable in variables]
            body = self._block(function.body, function)

            def run(r: Registers) -> None:
                for place, zero in zeros:
                    r[place] = zero
                body(r)

            self._functions[function] = run
        return self._functions[function]

    def _block(self, block: Block, function: Function) -> Step:
        steps = []
        for inst in block:
            for leaf in (arg for arg in inst.args if arg.op == "arg"):
                if leaf.attr.formula is None and leaf.attr not in self._bound:
                    self._given[leaf] = self._argument(leaf)
                else:
                    steps.append(self._argument(leaf))
            steps.append(self._step(inst, function))

        def run(r: Registers) -> Any:
            for step in steps:
                if jump := step(r):
                    return jump
            return None

        return steps[0] if len(steps) == 1 else run

    def _argument(self, leaf: Inst) -> Step:
        key, dtype = leaf.attr.key, leaf.scalar.dtype
        return _assigning(self._place(leaf), lambda v: np.array(v[key], dtype).item(), [_VALUES])

    def _step(self, inst: Inst, function: Function) -> Step:
        attr, args, out = inst.attr, list(map(self._place, inst.args)), self._place(inst)
        regions = [self._block(region, function) for region in inst.regions]
        if is_arithmetic(OPS[inst.op]):
            return _assigning(out, _arithmetic(inst), args)
        if isinstance(attr, Access):
            return self._access(inst, args)
        match inst.op:
            case "get":
                return _copying(out, self._place(attr))
            case "set":
                return _copying(self._place(attr), args[0])
            case "construct" if isinstance(inst.type, Scalar) and inst.type.kind == "c":
                return _assigning(out, complex, args)
            case "extract" if isinstance(whole := inst.args[0].type, Scalar) and whole.kind == "c":
                return _assigning(out, operator.attrgetter(("real", "imag")[attr]), args)
            case "construct":
                return _assigning(out, lambda *items: items, args)
            case "extract":
                return _assigning(out, operator.itemgetter(attr), args)
            case "call":
                return self._call(attr, args, out)
            case "if":
                (test,), (then, otherwise) = args, regions
                return lambda r: then(r) if r[test] else otherwise(r)
            case "for":
                return _counting(self._place(attr), args, regions[0])
            case "loop":
                return _repeating(regions[0])
            case "return" if args:
                keep = _copying(self._place(function), args[0])
                return lambda r: keep(r) or "return"
            case "return" | "break" | "continue":
                return lambda _: inst.op
            case "bind":
                return _binding(attr.key, args[0], schedule.formulas_of(self._kernel, attr.key))
            case "launch":
                launch = self._labels[attr]
                return lambda r: r[launch]()
            case "print":
                return _printing(attr, args)
        assert inst.op == "fault", inst.op

        def fault(r: Registers) -> None:
            raise explain(attr, r[_VALUES], 0, 0)

        return fault

    def _call(self, callee: Function, args: list[int], out: int) -> Step:
        body, result = self._function(callee), self._place(callee)
        passed = list(zip(map(self._place, callee.params), args, strict=True))

        def call(r: Registers) -> None:
            for param, arg in passed:
                r[param] = r[arg]
            body(r)
            r[out] = r[result]

        return call

    def _access(self, inst: Inst, args: list[int]) -> Step:
        """A table or a `local` array is a flat list."""
        buffer = inst.attr.buffer
        array, out = self._place(buffer), self._place(inst)
        if inst.op == "clear":
            return _assigning(array, lambda: [_zero(buffer.element)] * buffer.fixed_size, [])
        types = tuple(index.scalar for index in inst.args[: buffer.rank])
        site = Site(inst.span, access=inst.attr, types=types)
        axes = list(enumerate(zip(args, (size.attr for size in buffer.shape), strict=False)))

        def access(r: Registers) -> None:
            position = 0
            for axis, (index, size) in axes:
                if not 0 <= r[index] < size:
                    raise explain(site, r[_VALUES], axis, r[index])
                position = position * size + r[index]
            if inst.op == "load":
                r[out] = r[array][position]
            elif inst.op == "store":
                r[array][position] = r[args[-1]]
            else:
                r[out] = True

        return access


def _zero(type_: Type) -> Any:
    return (
        np.zeros((), type_.dtype).item()
        if isinstance(type_, Scalar)
        else (*map(_zero, type_.items),)
    )


def _copying(to: int, source: int) -> Step:
    def copy(r: Registers) -> None:
        r[to] = r[source]

    return copy


def _assigning(out: int, compute: Callable[..., Any], args: Sequence[int]) -> Step:
    a, b = [*args, 0, 0][:2]

    def of_one(r: Registers) -> None:
        r[out] = compute(r[a])

    def of_two(r: Registers) -> None:
        r[out] = compute(r[a], r[b])

    def of_any(r: Registers) -> None:
        r[out] = compute(*[r[arg] for arg in args])

    return {1: of_one, 2: of_two}.get(len(args), of_any)


def _binding(key: str, source: int, formulas: list[str]) -> Step:
    def bind(r: Registers) -> None:
        values = r[_VALUES]
        values[key] = r[source]
        for stale in formulas:
            values.pop(stale, None)

    return bind


def _printing(site: Site, args: list[int]) -> Step:
    def say(r: Registers) -> None:
        if r[_PRINT]:
            typed = (type_.dtype.type(r[arg]) for type_, arg in zip(site.types, args, strict=True))
            r[_PRINT](line_of(site, list(typed)))

    return say


def _counting(index: int, bounds: list[int], body: Step) -> Step:
    def count(r: Registers) -> Any:
        start, stop, step = (r[bound] for bound in bounds)
        for r[index] in range(start, stop, step) if step else ():
            if (jump := body(r)) and jump != "continue":
                return None if jump == "break" else jump
        return None

    return count


def _repeating(body: Step) -> Step:
    def repeat(r: Registers) -> Any:
        while (jump := body(r)) in (None, "continue"):
            pass
        return None if jump == "break" else jump

    return repeat


def _arithmetic(inst: Inst) -> Callable[..., Any]:
    if inst.op == "select":
        return lambda test, a, b: a if test else b
    op, whole = OPS[inst.op], inst.type
    result, *operands = (
        x.type.element if isinstance(x.type, Vector) else x.scalar for x in (inst, *inst.args)
    )

    def by_numpy(*args: Any) -> Any:
        lanes = [np.array([arg], type_.dtype) for arg, type_ in zip(args, operands, strict=True)]
        return apply(op, lanes, result).item()

    each = _by_python(inst.op, operands[0], result) or by_numpy
    return (lambda *args: tuple(map(each, *args))) if isinstance(whole, Vector) else each


def _by_python(op: str, first: Scalar, result: Scalar) -> Callable[..., Any] | None:
    """The op without numpy, if that is simple."""
    if op in COMPARISONS:
        compare: Callable[..., Any] = getattr(operator, op)
        return compare
    if first is result is BOOL:
        return operator.not_ if op == "not" else _BITWISE.get(op)
    if result.is_integer and first.kind != "f":
        low, mask = result.min, result.max - result.min
        if op == "cast":
            return lambda a: ((a - low) & mask) + low
        exact = _ON_INTEGERS.get(op)
        return exact and (lambda a, b: ((exact(a, b) - low) & mask) + low)
    if result not in (F32, F64):
        return None
    # A Python float holds these exactly, or with so many bits that rounding twice is harmless.
    if op == "cast" and (first.kind == "f" or first.bits <= 32):
        return float if result is F64 else lambda a: c_float(a).value
    wide = _ON_FLOATS.get(op)
    return wide if result is F64 else wide and (lambda a, b: c_float(wide(a, b)).value)
