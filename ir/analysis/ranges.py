"""What is known about the size of each integer: an interval, and ceilings such as `n - 1`.

Ceilings relate a value to the kernel's arguments, which is what proves an index in bounds when
the array's size is known only at run time. An index that they cannot prove gets a second try, as a
linear form against the conditions that enclose it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

from lanewise.ir import effects
from lanewise.ir.analysis import linear
from lanewise.ir.analysis.linear import Linear
from lanewise.ir.nodes import Access, Argument, Block, Function, Inst, Loop, Var, ends
from lanewise.ir.ops import COMPARISONS, OPS
from lanewise.ir.types import MAX_SIZE, Scalar

_FLIPPED = {"gt": "lt", "ge": "le"}
_ORDERS = ("lt", "le", "gt", "ge", "min", "max")
_MAX_CEILINGS = _MAX_TERMS = 8
_MAX_FACTS = 16
_MAX_FACTS_A_CONDITION = 32


@dataclass(frozen=True, slots=True)
class Range:
    """The bounds of one integer, both included."""

    low: int
    high: int
    ceilings: dict[str, int] = field(default_factory=dict)
    """The value is at most `argument + offset`, for each argument's key and offset here."""

    def shifted(self, offset: int) -> dict[str, int]:
        return {key: ceiling + offset for key, ceiling in self.ceilings.items()}

    def is_below(self, size: Inst) -> bool:
        if size.is_constant:
            return bool(self.high < size.attr)
        key, offset = _affine(size)
        return self.ceilings.get(key, offset) < offset


@dataclass(frozen=True, slots=True)
class Findings:
    """What the analysis learned about one function."""

    operands: dict[Inst, list[Range | None]] = field(default_factory=dict)
    """For each instruction, the ranges of its integer operands where it stands."""
    outcomes: dict[Inst, bool] = field(default_factory=dict)
    """Of comparisons that have only one. For `min` and `max`: whether the first operand wins."""

    def returned(self) -> Range | None:
        """The interval of the function's result, whatever it is given."""
        results = [
            found[0] for inst, found in self.operands.items() if inst.op == "return" and found
        ]
        known = [result for result in results if result]
        return Range(min(x.low for x in known), max(x.high for x in known)) if known else None


def analyse(
    function: Function,
    arguments: Sequence[Argument],
    loop: Loop | None = None,
    results: Mapping[Function, Range | None] | None = None,
) -> Findings:
    """`results` has what the functions that it calls are known to return."""
    analysis = _Analysis(prod(loop.workgroup) if loop else MAX_SIZE, arguments, results or {})
    if loop and function is loop.body and not loop.dispatched:
        for index, extent in zip(function.params, loop.extents, strict=True):
            analysis.enter_loop(index, extent)
    analysis.block(function.body)
    return analysis.found


def fits_within(size: Inst, limit: Inst) -> bool:
    """Whether one leaf is at most another, whatever the arguments."""
    if size.is_constant or limit.is_constant:
        return size.is_constant and limit.is_constant and size.attr <= limit.attr
    (key, offset), (limit_key, limit_offset) = _affine(size), _affine(limit)
    return key == limit_key and offset <= limit_offset


def _affine(leaf: Inst) -> tuple[str, int]:
    """An argument as another plus a constant, so that `n` and `n + 1` can be compared."""
    form = linear.of_formula(leaf.attr.key if leaf.attr.formula is None else leaf.attr.formula)
    for key, factor in form.terms.items():
        if len(form.terms) == factor == 1 and isinstance(key, str):
            return key, form.constant
    return leaf.attr.key, 0


def _largest_values(arguments: Sequence[Argument]) -> dict[str, int]:
    """By key, what the limit on sizes implies: if `4 * n` is a size, `n` is a quarter of it."""
    largest: dict[str, int] = {}
    sizes = {a.key for a in arguments if a.is_size}
    for size in (a.formula for a in arguments if a.is_size and a.formula is not None):
        form = linear.of_formula(size)
        for key, factor in form.terms.items():
            others = [other in sizes and x > 0 for other, x in form.terms.items() if other != key]
            if all(others) and factor > 0 and isinstance(key, str):
                most = (MAX_SIZE - form.constant) // factor
                largest[key] = min(most, largest.get(key, most))
    return largest


def _tightest(a: dict[str, int], b: dict[str, int]) -> dict[str, int]:
    merged = a | {key: min(offset, a.get(key, offset)) for key, offset in b.items()}
    return dict(list(merged.items())[:_MAX_CEILINGS])


def _common(a: Range, b: Range) -> dict[str, int]:
    return {key: max(a.ceilings[key], b.ceilings[key]) for key in a.ceilings if key in b.ceilings}


def _whole(value: Inst | Var) -> Range | None:
    type_ = value.type
    if isinstance(type_, Scalar) and type_.kind in "bui":
        return Range(type_.min, type_.max)
    return None


class _Analysis:
    """One walk over a function, with what is known at the current instruction."""

    def __init__(
        self, lanes: int, arguments: Sequence[Argument], results: Mapping[Function, Range | None]
    ) -> None:
        self._lanes, self._results = lanes, results
        self._arguments = {argument.key: argument for argument in arguments}
        self._sizes = {argument.formula for argument in arguments if argument.is_size}
        self._largest = _largest_values(arguments)
        self._forms: dict[Inst, Linear] = {}
        self._facts: list[Linear] = []
        """Each is at most zero here."""
        self.found = Findings()
        self._known: dict[Inst, Range] = {}
        self._undo: list[tuple[Inst, Range]] = []
        self._variables: dict[Var, Range] = {}
        self._floors: dict[str, int] = {}

    def enter_loop(self, index: Inst, extent: Inst) -> None:
        if not extent.is_constant:
            key, offset = _affine(extent)
            self._floors[key] = max(1 - offset, self._floors.get(key, 1 - offset))
        size = self._integer(extent)
        self._known[index] = Range(0, max(size.high - 1, 0), size.shifted(-1))
        self._note_below(self._form(index), extent)
        if not extent.is_constant:
            self._note_nonzero(extent.attr.formula)

    def _note_nonzero(self, formula: Any) -> None:
        """Raises the floors of the sizes that would make `formula` zero if they were."""
        match formula:
            case str(size) if size in self._arguments and self._arguments[size].is_size:
                self._floors[size] = max(1, self._floors.get(size, 1))
            case ("floordiv", str(whole), int(part)) if part > 0 and self._bounds(whole)[0] >= 0:
                self._floors[whole] = max(part, self._floors.get(whole, part))
            case ("cdiv" | "floordiv", whole, _):
                self._note_nonzero(whole)
            case ("mul", *factors):
                for factor in factors:
                    self._note_nonzero(factor)
            case ("min", *both) if all(self._bounds(each)[0] >= 0 for each in both):
                for each in both:
                    self._note_nonzero(each)

    def _note_below(self, index: Linear, limit: Inst) -> None:
        """With what the limit's form adds: below `cdiv(n, 8)`, 8 times it is below `n`."""
        self._facts.append(index + 1 - self._form(limit))
        if limit.op in ("cdiv", "floordiv") and limit.args[1].is_constant:
            self._note_share(index, limit.op, self._form(limit.args[0]), int(limit.args[1].attr))
        pending = [limit.attr.formula] if limit.op == "arg" else []
        while pending:
            match pending.pop():
                case ("min", *both):
                    pending += both
                    self._facts += (index + 1 - linear.of_formula(each) for each in both)
                case ("cdiv" | "floordiv" as op, whole, int(part)):
                    self._note_share(index, op, linear.of_formula(whole), part)

    def _note_share(self, index: Linear, op: str, whole: Linear, part: int) -> None:
        if part > 0:
            self._facts.append(index * part + (1 if op == "cdiv" else part) - whole)

    def _form(self, value: Inst) -> Linear:
        if value.is_constant:
            return Linear({}, int(value.attr))
        if value.op == "arg":
            return linear.of_formula(
                value.attr.key if value.attr.formula is None else value.attr.formula
            )
        return self._forms.get(value) or linear.unknown(value)

    def _bounds(self, unknown: Any) -> tuple[int, int]:
        """Of an instruction, or of a formula."""
        if isinstance(unknown, int):
            return unknown, unknown
        if isinstance(unknown, Inst) or unknown in self._arguments:
            leaf = unknown if isinstance(unknown, Inst) else self._arguments[unknown].leaf()
            found = self._integer(leaf)
            return found.low, found.high
        rule = None if isinstance(unknown, str) else OPS[unknown[0]].interval
        low, high = (rule and rule(*map(self._bounds, unknown[1:]))) or (-(2**64), 2**64)
        return (max(low, 0), min(high, MAX_SIZE)) if unknown in self._sizes else (low, high)

    def _ceiling_facts(self, form: Linear) -> list[Linear]:
        """So that `4 * i + 3` is below `4 * n` if `i` has the ceiling `n - 1`."""
        scaled = [x for x, factor in form.terms.items() if factor > 1 and isinstance(x, Inst)]
        return [
            linear.unknown(value) + -offset - linear.of_formula(key)
            for value in scaled
            for key, offset in self._integer(value).ceilings.items()
        ]

    def _prove_index(self, index: Inst, known: Range, size: Inst) -> Range:
        form = self._form(index)
        facts = self._facts[-_MAX_FACTS:] + self._ceiling_facts(form)
        if known.low < 0 and linear.at_most_zero(form * -1, facts, self._bounds):
            known = replace(known, low=0)
        wanted = known.low >= 0 and not known.is_below(size)
        if wanted and linear.at_most_zero(form + 1 - self._form(size), facts, self._bounds):
            below = self._integer(size)
            return Range(known.low, min(known.high, below.high - 1), below.shifted(-1))
        return known

    def _decide(self, inst: Inst) -> None:
        left, right = inst.args[::-1] if inst.op in ("gt", "ge", "max") else inst.args
        gap, a, b = int(inst.op in ("lt", "gt")), self._integer(left), self._integer(right)
        # Either way round will do for `min` and `max`, where the two are equal.
        opposite_gap = 0 if inst.op in ("min", "max") else 1 - gap
        difference, facts = self._form(left) - self._form(right), self._facts[-_MAX_FACTS:]
        if a.high + gap <= b.low or linear.at_most_zero(difference + gap, facts, self._bounds):
            self.found.outcomes[inst] = True
        elif b.high + opposite_gap <= a.low or linear.at_most_zero(
            difference * -1 + opposite_gap, facts, self._bounds
        ):
            self.found.outcomes[inst] = False
        if inst.op in ("min", "max") and inst in self.found.outcomes:
            self._forms[inst] = self._form(inst.args[not self.found.outcomes[inst]])

    def _range(self, value: Inst) -> Range | None:
        whole = self._known.get(value) or _whole(value)
        if whole is None or value in self._known:
            return whole
        if value.is_constant:
            return Range(int(value.attr), int(value.attr))
        if value.op == "arg":
            key, offset = _affine(value)
            low, high = whole.low, whole.high
            if value.attr.is_size or value.attr.formula is not None:
                low, high = 0 if value.attr.is_size else -MAX_SIZE, MAX_SIZE
            if value.attr.formula is not None:
                least, most = self._bounds(value.attr.formula)
                low, high = max(low, least), max(min(high, most), low, least)
            high = max(low, min(high, self._largest.get(value.attr.key, high)))
            if key in self._floors:
                low = max(low, self._floors[key] + offset)
            return Range(low, high, {key: offset})
        return whole

    def _integer(self, value: Inst) -> Range:
        found = self._range(value)
        assert found is not None
        return found

    def block(self, block: Block) -> None:
        for inst in block:
            operands = self.found.operands[inst] = [self._range(arg) for arg in inst.args]
            for axis in inst.attr.checked if isinstance(inst.attr, Access) else ():
                index = inst.args[axis]
                operands[axis] = self._prove_index(
                    index, self._integer(index), inst.attr.buffer.shape[axis]
                )
            if inst.op in _ORDERS and operands[0]:
                self._decide(inst)
            if inst.op == "if":
                self._branch(inst)
            elif inst.op == "within":
                self.enter_loop(inst, inst.args[1])
            elif inst.regions:
                self._loop(inst)
            elif inst.op == "set" and operands[0]:
                self._variables[inst.attr] = operands[0]
            elif inst.op == "get" and inst.attr in self._variables:
                self._known[inst] = self._variables[inst.attr]
            elif inst.op == "lane":
                self._known[inst] = Range(0, self._lanes - 1)
            elif inst.op == "call" and (returned := self._results.get(inst.attr)):
                self._known[inst] = returned
            elif result := _result(inst, operands):
                self._known[inst] = result
                form = linear.combine(inst.op, list(map(self._form, inst.args)))
                if form and len(form.terms) <= _MAX_TERMS:
                    self._forms[inst] = form

    def _region(self, block: Block, condition: Inst | None = None, holds: bool = True) -> None:
        mark, facts = len(self._undo), len(self._facts)
        if condition is not None:
            self._assume(condition, holds)
        self.block(block)
        del self._facts[facts:]
        while len(self._undo) > mark:
            value, before = self._undo.pop()
            self._known[value] = before

    def _branch(self, inst: Inst) -> None:
        assigned = effects.assigned_in(*inst.regions)
        before = {v: self._variables[v] for v in assigned if v in self._variables}
        outcomes = []
        for holds, region in zip((True, False), inst.regions, strict=True):
            self._variables |= before
            self._region(region, inst.args[0], holds)
            outcome = {v: self._variables.pop(v) for v in assigned if v in self._variables}
            if not ends(region):
                outcomes.append((holds, outcome))
        if len(outcomes) == 1:
            self._assume(inst.args[0], outcomes[0][0])
        for variable, a in (outcomes[0][1] if outcomes else {}).items():
            if b := outcomes[-1][1].get(variable):
                joined = Range(min(a.low, b.low), max(a.high, b.high), _common(a, b))
                self._variables[variable] = joined

    def _loop(self, inst: Inst) -> None:
        facts = len(self._facts)
        if inst.op == "for":
            start, stop, step = map(self._integer, inst.args)
            if step.low >= 0:
                self._facts.append(self._form(inst.args[0]) - self._form(inst.attr))
                self._note_below(self._form(inst.attr), inst.args[1])
                high = max(start.low, stop.high - 1)
                self._known[inst.attr] = Range(start.low, high, stop.shifted(-1))
            elif step.high <= 0:
                self._known[inst.attr] = replace(start, low=min(start.high, stop.low + 1))
        assigned = effects.assigned_in(*inst.regions)
        for variable in assigned:
            self._variables.pop(variable, None)
        self._region(inst.regions[0])
        del self._facts[facts:]
        for variable in assigned:
            self._variables.pop(variable, None)

    def _assume(self, condition: Inst, holds: bool) -> None:
        pending = [(condition, holds)]
        for _ in range(_MAX_FACTS_A_CONDITION):
            if not pending:
                return
            condition, holds = pending.pop()
            self._narrow(condition, Range(int(holds), int(holds)))
            if condition.op == "not":
                pending.append((condition.args[0], not holds))
            elif condition.op == ("and" if holds else "or"):
                pending += [(part, holds) for part in condition.args]
            elif condition.op in COMPARISONS and condition.args[0].scalar.is_integer:
                op = condition.op if holds else OPS[condition.op].opposite
                self._compare(op, *condition.args)

    def _compare(self, op: str, left: Inst, right: Inst) -> None:
        if op in _FLIPPED:
            op, left, right = _FLIPPED[op], right, left
        a, b = self._integer(left), self._integer(right)
        if op == "ne":
            if b.low == b.high == a.low:
                self._narrow(left, replace(a, low=a.low + 1))
            return
        gap = int(op == "lt")
        self._facts.append(linear.tightened(self._form(left) + gap - self._form(right)))
        ceilings = _tightest(a.ceilings, b.shifted(-gap))
        self._narrow(left, Range(a.low, min(a.high, b.high - gap), ceilings))
        self._narrow(right, replace(b, low=max(b.low, a.low + gap)))
        if op == "eq":
            self._compare("le", right, left)

    def _narrow(self, value: Inst, to: Range) -> None:
        if not value.is_constant and to.low <= to.high:
            self._undo.append((value, self._integer(value)))
            self._known[value] = to


def _result(inst: Inst, operands: list[Range | None]) -> Range | None:
    rule, whole = OPS[inst.op].interval, _whole(inst)
    known = [operand for operand in operands if operand]
    if rule is None or whole is None or len(known) < len(operands):
        return None
    bounds = rule(*((operand.low, operand.high) for operand in known))
    if bounds is None or bounds[0] < whole.low or bounds[1] > whole.high:
        return None
    return Range(*bounds, _ceilings(inst.op, known[0], known[-1], known))


def _ceilings(op: str, a: Range, b: Range, operands: list[Range]) -> dict[str, int]:
    """The ceilings of a result that is known not to have wrapped."""
    match op:
        case "cast":
            return a.ceilings
        case "add":
            return _tightest(a.shifted(b.high), b.shifted(a.high))
        case "sub":
            return a.shifted(-b.low)
        case "min":
            return _tightest(a.ceilings, b.ceilings)
        case "max":
            # The greater of two is below any ceiling of one that is at least the other's top.
            above = a.shifted(max(0, b.high - a.low)), b.shifted(max(0, a.high - b.low))
            return _tightest(_tightest(*above), _common(a, b))
        case "select":
            return _common(operands[1], b)
        case "mod" if b.low > 0:
            return b.shifted(-1)
        case "floordiv" | "shr" if a.low >= 0:
            return a.ceilings
        case "and":
            return _tightest(*(x.ceilings if x.low >= 0 else {} for x in (a, b)))
    return {}
