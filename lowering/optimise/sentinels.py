"""Skips the test of a value, in a loop, on the paths where it is a constant that decides that test.

A search often asks a function that gives -1 or infinity for a miss, and most trips miss. The test
moves into the one branch that computes a value, for which such a function is inlined. Drivers do
this for themselves, but not through the bits by which floats are compared exactly.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from lanewise.ir import effects
from lanewise.ir.callgraph import instructions
from lanewise.ir.nodes import Block, Function, Inst, Kernel, Var, constant, ends, walk
from lanewise.ir.ops import Effect
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import BOOL
from lanewise.lowering import budget
from lanewise.lowering.optimise.inline import can_inline, inline_where
from lanewise.lowering.optimise.unroll import Copy
from lanewise.lowering.settings import Settings

_LARGEST_INLINED, _LONGEST_TEST = 150, 12


def run(kernel: Kernel, _: Settings) -> Kernel:
    places = [(block, at) for block in _looping_blocks(kernel) for at in range(len(block))]
    tested = {block[at].attr.name for block, at in places if _gives_a_sentinel(block, at)}
    if not tested and not any(_new_endings(block, at) for block, at in places):
        return kernel
    kernel = inline_where(kernel, lambda f: f.name in tested and _is_small(f))
    for block in _looping_blocks(kernel):
        for position in reversed(range(len(block))):
            if endings := _new_endings(block, position):
                del block[position : position + len(_test_of(block, position))]
                for arm, ending in endings:
                    arm += ending
    return kernel


def _looping_blocks(kernel: Kernel) -> list[Block]:
    found = instructions(*(loop.body for loop in kernel.loops))
    loops = [inst for inst in found if inst.op in ("for", "loop")]
    return list({id(block): block for x in walk(loops) for block in x.regions}.values())


def _is_small(function: Function) -> bool:
    return budget.size(function.body) <= _LARGEST_INLINED and can_inline(function.body)


def _gives_a_sentinel(block: Block, position: int) -> bool:
    call = block[position]
    if call.op != "call" or call.attr.from_prelude:
        return False
    branches = [inst for inst in call.attr.body if inst.op == "if"]
    if not branches or not (test := _test_of(block, position)):
        return False
    given = (x.args[0] for x in walk(branches) if x.op in ("return", "set") and x.args)
    return any(x.type == call.type and _outcome(test, x) is not None for x in given)


def _test_of(block: Block, position: int) -> Block:
    """The code from this value to the next `if`, if it has no other effect and no later use."""
    for end, inst in enumerate(block[position + 1 : position + _LONGEST_TEST], position + 2):
        if inst.op == "if":
            test, later = block[position:end], walk(block[end:])
            is_used = not {*test}.isdisjoint(arg for x in later for arg in x.args)
            return [] if is_used or effects.of_block([inst]) & Effect.SYNCHRONISES else test
        if inst.regions or (inst.op != "get" and effects.of(inst)):
            break
    return []


class _Assuming(Copy):
    """Folds a test, in code that is thrown away."""

    def value(self, old: Inst) -> Inst:
        new = super().value(old)
        return new.args[0] if new.op == "opaque" else new

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if inst.op in ("lt", "gt") and args[inst.op == "gt"].attr == math.inf:
            return constant(BOOL, False)  # nothing is greater
        return super().rewrite(inst, args)


def _outcome(test: Block, value: Inst) -> Block | None:
    """What is left of a test of `value`, if that is at most a jump."""
    first, *steps, branch = test
    assuming = _Assuming(Rewriter(), {first: value})
    assuming.block(steps)
    condition = assuming.value(branch.args[0])
    if not condition.is_constant:
        return None
    taken = branch.regions[not condition.attr]
    is_jump = len(taken) == 1 and ends(taken) and all(x.is_leaf for x in taken[0].args)
    return list(map(replace, taken)) if is_jump or not taken else None


def _last_arms(block: Block, variable: Var) -> Iterator[tuple[Block, Inst | None]]:
    """The innermost blocks in which this one can end, and what each has just set `variable` to."""
    if block and block[-1].op == "if":
        for region in block[-1].regions:
            yield from _last_arms(region, variable)
    elif not ends(block):
        is_set = block and block[-1].op == "set" and block[-1].attr is variable
        yield block, block[-1].args[0] if is_set else None


def _new_endings(block: Block, position: int) -> list[tuple[Block, Block]]:
    """What each arm of the branch before this `get` should end with, if only one needs its test."""
    read = block[position]
    if not position or (block[position - 1].op, read.op) != ("if", "get"):
        return []
    test, endings = _test_of(block, position), []
    for arm, value in _last_arms([block[position - 1]], read.attr) if test else ():
        outcome = _outcome(test, value) if value else None
        endings.append((arm, test if outcome is None else outcome))
    return endings if sum(ending is test for _, ending in endings) == 1 else []
