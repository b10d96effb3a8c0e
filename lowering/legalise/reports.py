"""Turns faults and `print` into writes to the status buffer, which `ir.reports` reads back.

A lane keeps its first fault to itself until it ends. So a bounds check has no effect on memory, and
a driver can still start many loads at once.
"""

from lanewise.ir import reports as layout
from lanewise.ir.builder import Builder, named, new_function
from lanewise.ir.callgraph import instructions
from lanewise.ir.nodes import (
    LAUNCH_ID,
    Access,
    Buffer,
    Function,
    Inst,
    Kernel,
    Loop,
    Space,
    constant,
    parameter,
)
from lanewise.ir.types import I32, U32, VOID
from lanewise.lowering import words
from lanewise.lowering.legalise.sites import SiteRewriter
from lanewise.lowering.settings import Settings


def run(kernel: Kernel, _: Settings) -> Kernel:
    return _Reports().kernel(kernel)


def _word(number: int) -> Inst:
    return constant(U32, number)


class _Reports(SiteRewriter):
    """Replaces faults and `print`s by calls of the helpers that record them."""

    def __init__(self) -> None:
        super().__init__()
        self._status = Buffer(
            "status", U32, (), Space.STORAGE, slot=layout.STATUS_SLOT, atomic=True
        )
        self._fault = Access(
            Buffer("fault", U32, (constant(I32, 4),), Space.PRIVATE), reports_fault=True
        )
        self._report, self._publish = self._build_report(), self._build_publish()
        self._printers: dict[int, Function] = {}

    def applies_to(self, inst: Inst) -> bool:
        return inst.op in ("fault", "report", "print")

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        b = self.b
        if inst.op == "fault":
            return b.call(self._report, self.site_number(inst.attr), *[_word(0)] * 3)
        if inst.op == "report":
            return b.call(self._report, *args)
        if inst.op == "print":
            parts = [w for x in args for w in words.to_words(b, b.cast(x, x.scalar.widened))]
            if len(parts) not in self._printers:
                self._printers[len(parts)] = self._build_printer(len(parts))
            return b.call(self._printers[len(parts)], self.site_number(inst.attr), *parts)
        return super().rewrite(inst, args)

    def loop(self, loop: Loop) -> Loop:
        lowered = super().loop(loop)
        if any(inst.op in ("fault", "report") for inst in instructions(loop.body)):
            Builder(lowered.body.body, lowered.body.span).call(self._publish)
        return lowered

    def _build_report(self) -> Function:
        params = [parameter(U32, name) for name in ("site", "axis", "index_low", "index_high")]
        function, b = new_function("note_fault", params)
        with b.when(b.op("eq", b.load(self._fault, _word(0)), 0)):
            for position, value in enumerate([b.op("add", params[0], 1), *params[1:]]):
                b.store(self._fault, [_word(position)], value)
        return function

    def _build_publish(self) -> Function:
        function, b = new_function("report_fault", [])
        access = Access(self._status, reports_fault=True)
        with b.when(b.op("ne", b.load(self._fault, _word(0)), 0)):
            at = named(b.op("shr", LAUNCH_ID.leaf(), layout.PLACE_SHIFT), "record")
            flag = b.op("add", at, layout.FAULTED)
            earlier = b.emit("atomic_exchange", [flag, _word(1)], U32, access)
            with b.when(b.op("eq", earlier, 0)):
                site, *rest = (b.load(self._fault, _word(position)) for position in range(4))
                record = [LAUNCH_ID.leaf(), b.op("sub", site, 1), *rest]
                _store_all(b, access, at, record, layout.FAULT_LAUNCH)
        return function

    def _build_printer(self, count: int) -> Function:
        params = [parameter(U32, name) for name in ("site", *(f"word_{k}" for k in range(count)))]
        function, b = new_function(f"print_{count}", params)
        access, length = Access(self._status), _word(layout.LOG_LENGTH)
        line = [LAUNCH_ID.leaf(), *params]
        # The length stops growing once the log is full, so that it cannot wrap.
        with b.when(b.op("le", b.emit("atomic_load", [length], U32, access), layout.LOG_WORDS)):
            at = named(b.emit("atomic_add", [length, _word(len(line))], U32, access), "at")
            with b.when(b.op("le", b.op("add", at, len(line)), layout.LOG_WORDS)):
                _store_all(b, access, named(b.op("add", at, layout.HEADER_WORDS), "start"), line)
        return function


def _store_all(b: Builder, access: Access, start: Inst, values: list[Inst], skip: int = 0) -> None:
    for offset, value in enumerate(values, skip):
        b.emit("atomic_store", [b.op("add", start, offset), value], VOID, access)
