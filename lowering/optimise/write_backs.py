"""Drops a store of the value that was loaded from the same place, if nothing has changed it since.

So `p = ps[i]; p.x += 1; ps[i] = p` stores one field. Each scalar is followed through variables,
tuples, branches, loops and calls. Another lane could change the place only by a race, or across a
barrier.
"""

from itertools import chain
from typing import TypeAlias

from lanewise.ir import effects
from lanewise.ir.callgraph import callees_first
from lanewise.ir.nodes import Access, Block, Function, Inst, Kernel, Var
from lanewise.ir.ops import Effect
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import Type, scalars_in
from lanewise.lowering.settings import Settings

# For each scalar of a value, what it is surely a copy of: a load, or the scalar at that position
# among the function's parameters.
Origins: TypeAlias = tuple[Inst | int | None, ...]


def run(kernel: Kernel, _: Settings) -> Kernel:
    results: dict[Function, Origins] = {}
    needless: set[Inst] = set()
    for function in callees_first(*(loop.body for loop in kernel.loops)):
        copies = _Copies(function, results)
        results[function] = copies.result or ()
        needless |= copies.needless
    return _Without(needless).kernel(kernel)


def _count(type_: Type) -> int:
    return sum(1 for _ in scalars_in(type_))


def _common(one: Origins, other: Origins) -> Origins:
    pairs = zip(one, other, strict=False)
    shared = tuple(a if a == b else None for a, b in pairs)
    return shared if any(origin is not None for origin in shared) else ()


def _may_overlap(load: Inst, write: Inst) -> bool:
    pairs = zip(load.args, write.args, strict=False)
    are_apart = any(a.is_constant and b.is_constant and a.attr != b.attr for a, b in pairs)
    return load.attr.buffer is write.attr.buffer and not are_apart


class _Copies:
    """Walks one function in order. Origins are empty where nothing is known."""

    def __init__(self, function: Function, results: dict[Function, Origins]) -> None:
        self.needless: set[Inst] = set()
        self.result: Origins | None = None
        self._results = results
        self._values: dict[Inst, Origins] = {}
        self._fresh: set[Inst] = set()
        """The loads whose place still holds what they read."""
        self._scopes: list[dict[Var, Origins]] = [{}]
        """What the variables hold here, after what they may hold once each outer block is left."""
        start = 0
        for param in function.params:
            self._values[param] = tuple(range(start, start := start + _count(param.type)))
        self._block(function.body)

    def _of(self, value: Inst) -> Origins:
        return self._values.get(value, ())

    def _joined(self, values: tuple[Inst, ...]) -> Origins:
        if not any(map(self._of, values)):
            return ()
        return tuple(chain(*(self._of(x) or (None,) * _count(x.type) for x in values)))

    def _block(self, block: Block) -> None:
        for inst in block:
            if inst.regions:
                self._regions(inst)
            else:
                self._values[inst] = self._step(inst)

    def _regions(self, inst: Inst) -> None:
        while True:
            variables, fresh = dict(self._scopes[-1]), set(self._fresh)
            for region in inst.regions:
                self._scopes.append(dict(variables))
                self._block(region)
                self._scopes.pop()
            self._fresh &= fresh
            if inst.op == "if" or (variables, fresh) == (self._scopes[-1], self._fresh):
                return

    def _step(self, inst: Inst) -> Origins:
        match inst.op:
            case "load" if inst.attr.buffer.writable:
                self._fresh.add(inst)
                return (inst,) if _count(inst.type) == 1 else ()
            case "construct":
                return self._joined(inst.args)
            case "extract" if whole := self._of(inst.args[0]):
                start = sum(map(_count, inst.args[0].type.items[: inst.attr]))
                return whole[start : start + _count(inst.type)]
            case "get":
                return self._scopes[-1].get(inst.attr, ())
            case "set":
                *outer, own = self._scopes
                own[inst.attr] = new = self._of(inst.args[0])
                for scope in (scope for scope in outer if inst.attr in scope):
                    scope[inst.attr] = _common(scope[inst.attr], new)
            case "return" if inst.args:
                new = self._of(inst.args[0])
                self.result = new if self.result is None else _common(self.result, new)
            case "store" if self._writes_back(inst):
                self.needless.add(inst)
            case _:
                self.needless.discard(inst)
                self._forget_what_changes(inst)
        if inst.op == "call" and self._results[inst.attr] and (given := self._joined(inst.args)):
            return tuple(given[k] if isinstance(k, int) else None for k in self._results[inst.attr])
        return ()

    def _writes_back(self, store: Inst) -> bool:
        load = next(iter(self._of(store.args[-1])), None)
        if not isinstance(load, Inst) or load not in self._fresh:
            return False
        # The load must report any bad index that the store would have.
        return load.attr == store.attr and load.args == store.args[:-1]

    def _forget_what_changes(self, inst: Inst) -> None:
        found = effects.of(inst)
        if found & Effect.SYNCHRONISES or (found & Effect.WRITES and inst.op == "call"):
            self._fresh.clear()
        elif found & Effect.WRITES and isinstance(inst.attr, Access):
            self._fresh -= {load for load in self._fresh if _may_overlap(load, inst)}


class _Without(Rewriter):
    """Leaves some instructions out."""

    def __init__(self, needless: set[Inst]) -> None:
        super().__init__()
        self._needless = needless

    def applies_to(self, inst: Inst) -> bool:
        return inst in self._needless

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        return None if inst in self._needless else super().rewrite(inst, args)
