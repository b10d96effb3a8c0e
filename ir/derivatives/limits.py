"""Bounds on integers, as formulas that the host can work out before any launch."""

from math import prod

from lanewise.ir import dims
from lanewise.ir.analysis.linear import Linear
from lanewise.ir.derivatives.form import Node
from lanewise.ir.derivatives.indices import as_sum, terms_of
from lanewise.ir.derivatives.while_loops import bounds_on_trips
from lanewise.ir.dims import Dim
from lanewise.ir.host import formula_of
from lanewise.ir.nodes import Block, Inst, walk
from lanewise.ir.types import I32


class Limits:
    """Knows the range of each loop's index in `block`."""

    def __init__(self, block: Block) -> None:
        self._ranges: dict[Inst, tuple[Linear, Linear]] = {}
        for node in (x for x in walk(block) if isinstance(x, Node)):
            if node.op == "parallel":
                stops = [*map(as_sum, node.args), Linear({}, prod(node.attr))]
                for index, stop in zip(node.params, stops, strict=False):
                    self._ranges[index] = Linear(), stop + -1
            elif step := step_of(node):
                start, stop = map(as_sum, node.args[:2])
                self._ranges[node.params[0]] = (start, stop + -1) if step > 0 else (stop + 1, start)

    def trips(self, loop: Node) -> "Dim | None":
        """The most that a `repeat` can make."""
        if loop.attr:
            found = (self._highest(bound) for bound in bounds_on_trips(loop))
            return next((dims.substitute(("max", x, 1), {}) for x in found if x is not None), None)
        if not (step := step_of(loop)):
            return None
        start, stop = map(as_sum, loop.args[:2])
        length = self._highest(stop - start if step > 0 else start - stop)
        return None if length is None else _natural(("cdiv", length, abs(step)))

    def extents(self, parallel: Node) -> list[Dim] | None:
        """The most that each index of a `parallel` can count, with its lane last."""
        found = [self._highest(as_sum(extent)) for extent in parallel.args]
        sizes = [_natural(size) for size in found if size is not None]
        return sizes + [prod(parallel.attr)] * bool(parallel.attr) if None not in found else None

    def _highest(self, total: Linear) -> "Dim | None":
        result: Dim = total.constant
        terms = terms_of(total)
        for value in reversed(self._ranges):  # inner loops first, so that outer indices cancel
            if factor := terms.get(value):
                rest = total - as_sum(value) * factor
                return self._highest(rest + self._ranges[value][factor > 0] * factor)
        for value, factor in terms.items():
            term = formula_of(value) if value.type is I32 else None
            if term is None:
                return self._within(total - as_sum(value) * factor, value, factor)
            term = term if factor == 1 else ("mul", term, factor)
            result = term if result == 0 else ("add", term, result)
        return result

    def _within(self, rest: Linear, value: Inst, factor: int) -> "Dim | None":
        """The highest of `rest + value * factor`, from what its op says about `value`."""
        op, last = value.op, value.args[-1] if value.args else value
        is_positive = last.is_constant and last.attr > 0
        if op in ("mod", "and") and (is_positive or (op == "mod" and _is_size(last))):
            top = as_sum(last) + -(op == "mod")
            return self._highest(rest + top * factor if factor > 0 else rest)
        if op in ("floordiv", "cdiv") and is_positive and factor > 0:
            whole, others = self._highest(as_sum(value.args[0])), self._highest(rest)
            if whole is None or others is None:
                return None
            return "add", ("mul", (op, whole, last.attr), factor), others
        sides = value.args if op in ("min", "max") else ()
        found = [self._highest(rest + as_sum(side) * factor) for side in sides]
        known = [x for x in found if x is not None]
        takes_least = (op == "min") == (factor > 0)
        if len(known) == 2:
            return "min" if takes_least else "max", known[0], known[1]
        return known[0] if known and takes_least else None


def step_of(loop: Node) -> int:
    """That of a `repeat` over a range of `int`s, if it is a constant. Otherwise 0."""
    is_known = loop.op == "repeat" and not loop.attr and loop.args[2].is_constant
    return (
        int(loop.args[2].attr) if is_known and loop.args[2].type is loop.args[0].type is I32 else 0
    )


def _is_size(value: Inst) -> bool:
    return value.op == "arg" and value.attr.is_size


def _natural(size: Dim) -> Dim:
    if isinstance(size, tuple) and size[0] == "cdiv" and size[2] == 1:
        size = size[1]
    return dims.substitute(("max", size, 0), {})
