"""Decides which values get a `let`, and where each variable is declared.

A value is written into the expression that uses it only if the user gave it no name, it has one
use, and moving it there passes nothing that could change it. Nor is it written into the work of
another source line, so each statement has one line to belong to.
"""

from bisect import bisect_right
from dataclasses import dataclass

from lanewise.base.source import Span
from lanewise.ir import effects
from lanewise.ir.nodes import Block, Function, Inst, Var, ends
from lanewise.ir.ops import Effect, Trait, with_trait
from lanewise.ir.types import VOID

_DEEPEST_EXPRESSION = 8
_CHEAP_TO_REPEAT = ("cast", "add", "sub")
_NO_WORK = with_trait(Trait.FREE)

_Path = tuple[tuple[Block, int], ...]


@dataclass(frozen=True, slots=True)
class _Use:
    """The statement in which a value ends up, and how deep in its expression."""

    statement: Inst
    depth: int
    span: Span
    """That of the nearest operation around it that does any work."""


class Schedule:
    """Which of a function's values are inlined at their uses, and where variables are declared."""

    def __init__(self, function: Function) -> None:
        self.inlined: set[Inst] = set()
        self.used: set[Inst] = set()
        self.declared_before: dict[Inst, list[Var]] = {}
        self._paths: dict[Inst, _Path] = {}
        self._positions: dict[Inst, int] = {}
        self._ends: dict[Inst, int] = {}
        self._writes: list[int] = []
        self._sets: dict[Var, list[int]] = {}
        self._exposed: dict[int, set[Var]] = {}
        self._number(function.body, ())
        self._choose_inlined()
        self._place_variables()

    def _number(self, block: Block, outer: _Path) -> set[Var]:
        """Numbers the instructions of `block`, and gives the variables that it surely sets."""
        exposed: set[Var] = set()
        assigned: set[Var] = set()
        for index, inst in enumerate(block):
            path = self._paths[inst] = (*outer, (block, index))
            position = self._positions[inst] = len(self._positions)
            if inst.op == "get" and inst.attr not in assigned:
                exposed.add(inst.attr)
            elif inst.op == "set":
                assigned.add(inst.attr)
                self._sets.setdefault(inst.attr, []).append(position)
            elif effects.of(inst) & Effect.WRITES:
                self._writes.append(position)
            inner = [(self._number(region, path), region) for region in inst.regions]
            for region in inst.regions:
                exposed |= self._exposed[id(region)] - assigned
            going_on = [found for found, region in inner if not ends(region)]
            if inst.op == "if" and going_on:
                assigned |= set.intersection(*going_on)
            self._ends[inst] = len(self._positions)
        self._exposed[id(block)] = exposed
        return assigned

    def _choose_inlined(self) -> None:
        uses: dict[Inst, list[_Use]] = {}
        for inst in reversed(self._positions):
            own = uses.get(inst, [])
            if own:
                self.used.add(inst)
            if own and inst.type != VOID and inst.name is None and self._can_inline(inst, own):
                self.inlined.add(inst)
                passed_on = [_within(inst, use) for use in own]
            else:
                passed_on = [_Use(inst, 1, inst.span)]
            for arg in inst.args:
                if not arg.is_leaf:
                    uses.setdefault(arg, []).extend(passed_on)

    def _can_inline(self, inst: Inst, uses: list[_Use]) -> bool:
        position = self._positions[inst]
        if _is_free(inst):
            return True
        if inst.op == "get":
            last = max(self._last_evaluation(inst, use.statement) for use in uses)
            return not _any_between(self._sets.get(inst.attr, []), position, last)
        statement = uses[0].statement
        if len(uses) > 1 or uses[0].depth > _DEEPEST_EXPRESSION or inst.op == "weak_cas":
            return False
        # IR has a line for every op, and would get a `let` for each.
        may_move = inst.op in _NO_WORK or inst.span.source.is_ir
        if not may_move and not inst.span.is_part_of(uses[0].span):
            return False
        if statement.op == "for":
            return inst.op in _CHEAP_TO_REPEAT
        found = effects.of(inst)
        if self._paths[inst][-1][0] is not self._paths[statement][-1][0]:
            in_loop = self._last_evaluation(inst, statement) != self._positions[statement]
            return not found and not in_loop
        if found & Effect.WRITES:
            return self._positions[statement] == position + 1
        moves_past_write = _any_between(self._writes, position, self._positions[statement])
        return not (found & Effect.READS and moves_past_write)

    def _last_evaluation(self, value: Inst, statement: Inst) -> int:
        """The last position at which `statement` may need `value`, allowing for loops around it."""
        for block, index in self._paths[statement][len(self._paths[value]) - 1 :]:
            if block[index].op in ("for", "loop"):
                return self._ends[block[index]]
        return self._positions[statement]

    def _place_variables(self) -> None:
        scopes: dict[Var, _Path] = {}
        for inst, path in self._paths.items():
            if isinstance(inst.attr, Var):
                scopes[inst.attr] = _common_scope(scopes.get(inst.attr, path), path)
        for variable, path in scopes.items():
            block, index = path[-1]
            if variable in self._exposed[id(block)]:
                # The variable may carry a value between trips, so it is declared outside the loops.
                loops = (step for step in path[:-1] if step[0][step[1]].op != "if")
                block, index = next(loops, path[-1])
            self.declared_before.setdefault(block[index], []).append(variable)


def _within(inst: Inst, use: _Use) -> _Use:
    """The use of the operands of `inst`, when that is inlined at `use`."""
    span = use.span if inst.op in _NO_WORK else inst.span
    return _Use(use.statement, use.depth + (not _is_free(inst)), span)


def _is_free(inst: Inst) -> bool:
    """Whether `inst` is so trivial that it reads best written out at each use."""
    return inst.op == "extract" or (inst.op == "cast" and inst.args[0].op in ("arg", "param"))


def _any_between(positions: list[int], after: int, before: int) -> bool:
    first = bisect_right(positions, after)
    return first < len(positions) and positions[first] < before


def _common_scope(earlier: _Path, later: _Path) -> _Path:
    """The path to the statement with `earlier` in it, in the innermost block that holds both."""
    for depth, (a, b) in enumerate(zip(earlier, later, strict=False)):
        if a[0] is not b[0]:
            return earlier[:depth]
        if a[1] != b[1]:
            return earlier[: depth + 1]
    return earlier
