"""Routes each access whose index may be bad through a helper that checks it.

A bad load gives 0, a bad store is dropped, and the host is told. Drivers cannot be left to do this:
some wrap large indices and some clamp stores. Each axis is compared at the index's full width. The
check lives in a helper so that the caller gains no branch or early exit, either of which could
make a barrier divergent or tip a long shader over Mesa's depth limit.

A lane keeps only its first fault. So an index that has been compared with the same size before, as
for each field of a struct, is checked *quietly*: it is still kept from memory, but not reported.
"""

from collections.abc import Hashable
from dataclasses import replace

from lanewise.ir.builder import Builder, new_function
from lanewise.ir.nodes import Access, Block, Function, Inst, Kernel, Site, constant, parameter
from lanewise.ir.types import BOOL, U32, VOID
from lanewise.lowering import words
from lanewise.lowering.legalise.sites import SiteRewriter
from lanewise.lowering.settings import Settings


def run(kernel: Kernel, settings: Settings) -> Kernel:
    return _Guards(settings.options.checks_bounds).kernel(kernel)


class _Guards(SiteRewriter):
    """Replaces each checked access by a call of its array's helper."""

    def __init__(self, checks_bounds: bool) -> None:
        super().__init__()
        self._checks_bounds = checks_bounds
        self._helpers: dict[Hashable, Function] = {}
        self._reported: set[tuple[Inst, Inst]] = set()
        """The indices that have surely been checked by now, each with its size."""

    def body(self, old: Function, new: Function) -> None:
        outer, self._reported = self._reported, set()
        super().body(old, new)
        self._reported = outer

    def region(self, block: Block) -> Block:
        outer, self._reported = self._reported, self._reported.copy()
        new = super().region(block)
        self._reported = outer
        return new

    def applies_to(self, inst: Inst) -> bool:
        return isinstance(inst.attr, Access) and bool(inst.attr.checked)

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        access = inst.attr
        if not self.applies_to(inst):
            return super().rewrite(inst, args)
        b, rank = self.b, access.buffer.rank
        # WGSL refuses a constant index outside a fixed array, so those stay guarded regardless.
        if not self._checks_bounds and not all(index.is_constant for index in args[:rank]):
            return b.emit(inst.op, args, inst.type, Access(access.buffer))
        site = Site(inst.span, access=access, types=tuple(arg.scalar for arg in args[:rank]))
        checks = {(args[axis], access.buffer.shape[axis]) for axis in access.checked}
        is_quiet = checks <= self._reported
        self._reported |= checks
        args[:rank] = [b.cast(index, index.scalar.widened) for index in args[:rank]]
        key = inst.op, inst.type, replace(access, from_end=()), is_quiet, *(x.type for x in args)
        if key not in self._helpers:
            self._helpers[key] = self._helper(inst, args, is_quiet)
        return b.call(self._helpers[key], *args, *([] if is_quiet else [self.site_number(site)]))

    def _helper(self, inst: Inst, args: list[Inst], is_quiet: bool) -> Function:
        buffer = inst.attr.buffer
        names = ["index"] if buffer.rank == 1 else [f"index_{k}" for k in range(buffer.rank)]
        names += ["expected", "value"][buffer.rank + 2 - len(args) :]
        params = [parameter(arg.type, name) for arg, name in zip(args, names, strict=True)]
        site = parameter(U32, "site")
        name = f"{inst.op}_{buffer.name}" + "_quietly" * is_quiet
        function, b = new_function(name, params if is_quiet else [*params, site], inst.type)
        result = None if inst.type == VOID else b.variable("found", constant(inst.type, 0))

        def check(axes: tuple[int, ...]) -> None:
            if not axes:
                only_tests = inst.op == "in_bounds"
                value = (
                    constant(BOOL, True)
                    if only_tests
                    else b.emit(inst.op, params, inst.type, Access(buffer))
                )
                if result:
                    b.set(result, value)
                return
            index = b.cast(params[axes[0]], params[axes[0]].scalar.unsigned)
            good = b.op("lt", index, b.cast(b.cast(buffer.shape[axes[0]], U32), index.type))
            with b.region() as inside:
                check(axes[1:])
            with b.region() as outside:
                if self._checks_bounds and not is_quiet:
                    _report(b, site, axes[0], index)
            b.branch(good, inside, outside)

        check(inst.attr.checked)
        if result:
            b.emit("return", [b.get(result)])
        return function


def _report(b: Builder, site: Inst, axis: int, index: Inst) -> None:
    low, high = [*words.to_words(b, index), constant(U32, 0)][:2]
    b.emit("report", [site, constant(U32, axis), low, high])
