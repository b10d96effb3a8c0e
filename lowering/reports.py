"""Turns faults and `print` into writes to the status buffer, which `ir.reports` reads back."""

from lanewise.ir import reports as layout
from lanewise.ir.builder import Builder, named, new_function
from lanewise.ir.nodes import (
    LAUNCH_ID,
    Access,
    Buffer,
    Function,
    Inst,
    Kernel,
    Space,
    constant,
    parameter,
)
from lanewise.ir.types import U32, VOID
from lanewise.lowering import words
from lanewise.lowering.settings import Settings
from lanewise.lowering.sites import SiteRewriter


def lower_reports(kernel: Kernel, _: Settings) -> Kernel:
    return _Reports().kernel(kernel)


def _word(number: int) -> Inst:
    return constant(U32, number)


class _Reports(SiteRewriter):
    def __init__(self) -> None:
        super().__init__()
        self._status = Buffer(
            "status", U32, (), Space.STORAGE, slot=layout.STATUS_SLOT, atomic=True
        )
        self._report = self._build_report()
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

    def _build_report(self) -> Function:
        params = [parameter(U32, name) for name in ("site", "axis", "index_low", "index_high")]
        function, b = new_function("report_fault", params)
        access = Access(self._status, reports_fault=True)
        earlier = b.emit("atomic_exchange", [_word(layout.FAULTED), _word(1)], U32, access)
        with b.when(b.op("eq", earlier, 0)):
            _store_all(b, access, _word(layout.FAULT_LAUNCH), [LAUNCH_ID.leaf(), *params])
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


def _store_all(b: Builder, access: Access, start: Inst, values: list[Inst]) -> None:
    for offset, value in enumerate(values):
        b.emit("atomic_store", [b.op("add", start, offset), value], VOID, access)
