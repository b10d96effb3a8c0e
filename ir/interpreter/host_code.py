"""Runs a scheduled kernel's host code on Python's own numbers.

The lockstep interpreter takes microseconds for each instruction, which is longer than a launch
takes. Here the code becomes Python over a list of registers, once for the kernel: each run of plain
instructions is compiled, and control flow is closures, which nest to any depth. The common ops are
Python's, and the rest are the op table's, so both give the same bits.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, MutableMapping
from ctypes import c_float
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from lanewise.ir import dims, schedule
from lanewise.ir.nodes import Access, Block, Buffer, Function, Inst, Kernel, Site, walk
from lanewise.ir.ops import OPS, apply, is_arithmetic
from lanewise.ir.reports import explain, line_of
from lanewise.ir.types import BOOL, F32, F64, Scalar, Type, Vector

Registers: TypeAlias = list[Any]
# It gives None to go on, or else the jump that it makes: "break", "continue" or "return".
Step: TypeAlias = Callable[[Registers], Any]
# A statement over the registers `r`. Its constants, names and functions are all in registers too.
Line: TypeAlias = str

_VALUES, _PRINT = range(2)
_BITWISE = {"and": "&", "or": "|", "xor": "^"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_ON_FLOATS = {"add": "+", "sub": "-", "mul": "*"}


class HostCode:
    """A kernel's host code, ready to run. It keeps nothing from one run to the next."""

    def __init__(self, kernel: Kernel) -> None:
        assert kernel.setup is not None
        self._kernel = kernel
        self._initial: Registers = [None, None]
        self._places: dict[Hashable, int] = {}
        self._functions: dict[Function, Step] = {}
        self._bound = {inst.attr for inst in walk(kernel.setup.body) if inst.op == "bind"}
        self._given: dict[Inst, Line] = {}
        self._labels = {label: self._place(label) for label in schedule.labels_of(kernel)}
        self._body = self._function(kernel.setup)
        self._read_given = _compiled(self._given.values())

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
            self._read_given(r)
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

    def _held(self, thing: Any) -> str:
        """How a line refers to a Python object."""
        self._initial.append(thing)
        return f"r[{len(self._initial) - 1}]"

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
        parts: list[Any] = []
        for inst in block:
            for leaf in (arg for arg in inst.args if arg.op == "arg"):
                if leaf.attr.formula is None and leaf.attr not in self._bound:
                    self._given[leaf] = self._argument(leaf)
                else:
                    parts.append(self._argument(leaf))
            parts.append(self._line(inst) or self._step(inst, function))
        steps: list[Step] = []
        for is_step, group in groupby(parts, callable):
            neighbours = list(group)
            steps += neighbours if is_step else [_compiled(neighbours)]

        def run(r: Registers) -> Any:
            for step in steps:
                if jump := step(r):
                    return jump
            return None

        return steps[0] if len(steps) == 1 else run

    def _argument(self, leaf: Inst) -> Line:
        key, dtype = leaf.attr.key, leaf.scalar.dtype
        read = self._held(lambda values: np.array(values[key], dtype).item())
        return f"r[{self._place(leaf)}] = {read}(r[{_VALUES}])"

    def _line(self, inst: Inst) -> Line | None:
        """For an instruction that neither jumps nor reports."""
        attr, args = inst.attr, [f"r[{self._place(arg)}]" for arg in inst.args]
        out, listed = f"r[{self._place(inst)}]", "".join(f"{arg}, " for arg in args)
        if is_arithmetic(OPS[inst.op]):
            return f"{out} = {self._arithmetic(inst, args)}"
        match inst.op:
            case "get":
                return f"{out} = r[{self._place(attr)}]"
            case "set":
                return f"r[{self._place(attr)}] = {args[0]}"
            case "construct" if isinstance(inst.type, Scalar) and inst.type.kind == "c":
                return f"{out} = complex({listed})"
            case "extract" if isinstance(whole := inst.args[0].type, Scalar) and whole.kind == "c":
                return f"{out} = {args[0]}.{('real', 'imag')[attr]}"
            case "construct":
                return f"{out} = ({listed})"
            case "extract":
                return f"{out} = {args[0]}[{attr:d}]"
            case "clear":
                zeros = self._held([_zero(attr.buffer.element)] * attr.buffer.fixed_size)
                return f"r[{self._place(attr.buffer)}] = {zeros}.copy()"
            case "bind":
                stale = map(self._held, schedule.formulas_of(self._kernel, attr.key))
                forgets = "".join(f"; r[{_VALUES}].pop({key}, None)" for key in stale)
                return f"r[{_VALUES}][{self._held(attr.key)}] = {args[0]}{forgets}"
            case "launch":
                return f"r[{self._labels[attr]}]()"
        return None

    def _arithmetic(self, inst: Inst, args: list[str]) -> str:
        if inst.op == "select":
            return f"{args[1]} if {args[0]} else {args[2]}"
        op, whole = OPS[inst.op], inst.type
        result, *operands = (
            x.type.element if isinstance(x.type, Vector) else x.scalar for x in (inst, *inst.args)
        )

        def by_numpy(*args: Any) -> Any:
            lanes = [np.array([x], type_.dtype) for x, type_ in zip(args, operands, strict=True)]
            return apply(op, lanes, result).item()

        def each(args: list[str]) -> str:
            simple = self._by_python(inst.op, operands[0], result, args)
            return simple or f"{self._held(by_numpy)}({', '.join(args)})"

        if not isinstance(whole, Vector):
            return each(args)
        return "".join(f"{each([f'{arg}[{k}]' for arg in args])}, " for k in range(whole.size))

    def _by_python(self, op: str, first: Scalar, result: Scalar, args: list[str]) -> str | None:
        """The op without numpy, if that is simple."""
        a, b = args[0], args[-1]
        if op in _COMPARISONS:
            return f"{a} {_COMPARISONS[op]} {b}"
        if first is result is BOOL:
            return (
                f"not {a}" if op == "not" else f"{a} {_BITWISE[op]} {b}" if op in _BITWISE else None
            )
        if result.is_integer and first.kind != "f":
            # The exact result, wrapped, is the op's. `pow` differs, for a negative exponent.
            if symbol := (_BITWISE | _ON_FLOATS).get(op):
                a = f"({a} {symbol} {b})"
            elif op in dims.OPERATIONS and op != "pow":
                a = f"{self._held(dims.OPERATIONS[op])}({a}, {b})"
            elif op != "cast":
                return None
            return f"({a} + {-result.min} & {result.max - result.min}) - {-result.min}"
        # A Python float holds these exactly, or with so many bits that rounding twice is harmless.
        is_exact_cast = op == "cast" and (first.kind == "f" or first.bits <= 32)
        if result not in (F32, F64) or not (is_exact_cast or op in _ON_FLOATS):
            return None
        wide = f"float({a})" if is_exact_cast else f"{a} {_ON_FLOATS[op]} {b}"
        return wide if result is F64 else f"{self._held(c_float)}({wide}).value"

    def _step(self, inst: Inst, function: Function) -> Step:
        attr, args, out = inst.attr, list(map(self._place, inst.args)), self._place(inst)
        regions = [self._block(region, function) for region in inst.regions]
        if isinstance(attr, Access):
            return self._access(inst, args)
        match inst.op:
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
                return _compiled([f"r[{self._place(function)}] = r[{args[0]}]", "return 'return'"])
            case "return" | "break" | "continue":
                return lambda _: inst.op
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


def _compiled(lines: Iterable[Line]) -> Step:
    names: dict[str, Step] = {}
    exec("\n ".join(["def run(r):", *lines, "pass"]), names)
    return names["run"]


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
