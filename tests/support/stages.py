"""Devices that interpret the IR after lowering, so that passes are tested with no driver."""

import pickle
from dataclasses import replace
from functools import lru_cache

import numpy as np

from lanewise.ir import handover, reports
from lanewise.ir.callgraph import accesses
from lanewise.ir.interpreter import lockstep
from lanewise.ir.schedule import opening
from lanewise.ir.target import FMA_GUARD, REFERENCE
from lanewise.ir.types import on_host
from lanewise.ir.verifier import verify
from lanewise.lowering import passes
from lanewise.runtime.reference import ReferenceDevice

TARGET = replace(REFERENCE, name="stages", f16=False, cuts_loops=True)
# What the probe finds on a GPU that has every shortcut.
CAPABLE = replace(
    TARGET,
    name="capable",
    cuts_loops=False,
    f32_atomics=True,
    fuses_fma=True,
    rounds_u32=True,
    f32_guard=FMA_GUARD,
    f64_guard=FMA_GUARD,
    exact_f64=(
        *("add", "sub", "mul", "neg", "abs", "fma", "div", "sqrt", "eq", "lt", "le"),
        *("floor", "ceil", "trunc", "round", "from_f32", "to_f32", "words"),
    ),
)


@lru_cache(maxsize=16)
def verified_stages(program, target=TARGET):
    """The IR from the frontend, and after each pass that changed it."""
    stages, before = [], None
    for name, kernel in passes.stages(program.kernel, target, program.options):
        try:
            content = pickle.dumps(kernel)
        except RecursionError:
            content = name  # too deep to compare
        if content != before:
            verify(kernel)
            stages.append((name, kernel))
        before = content
    return stages


def interpret(kernel, program, values, storage):
    status = np.zeros(reports.STATUS_WORDS, np.uint32)
    storage = {**storage, reports.STATUS_SLOT: status.view(np.uint8)}
    sizes = [storage[buffer.slot].nbytes for buffer in kernel.buffers]
    slots = {buffer.slot for loop in kernel.loops for buffer in accesses(loop.body)}
    spare = {s: np.zeros(handover.bytes_for(s, sizes), "u1") for s in slots if handover.is_slot(s)}
    report = lockstep.run(kernel, values, storage | spare, program.options.checks_bounds)
    for words in (memory.view("u4") for memory in spare.values()):
        taken = words[handover.FIRST_NOTE : handover.FIRST_DOOR : handover.NOTE_WORDS]
        assert not taken.any() and not words[handover.FIRST_DOOR :].any(), "a note or door is held"
    reports.decode(status, lambda _: (kernel.sites, values), report)
    return report


class StagedDevice(ReferenceDevice):
    """Gives the fully lowered IR's result. If `every_stage`, all stages must agree on it."""

    def __init__(self, every_stage, lowers_for=TARGET):
        super().__init__()
        self.name = self.backend = "every-stage" if every_stage else "lowered"
        self.name = self.backend = self.name if lowers_for is TARGET else lowers_for.name
        self.every_stage, self.lowers_for = every_stage, lowers_for
        self.sizes = {}

    def allocate(self, size):
        memory = super().allocate(size)
        memory[:] = 0xA5  # as a recycled buffer would have junk
        self.sizes[id(memory)] = size
        return memory

    def launch(self, program, values, storage, zeroed):
        for slot in zeroed:
            storage[slot][:] = 0
        *earlier, (_, lowered) = verified_stages(program, self.lowers_for)
        outcomes = {}
        for name, kernel in earlier if self.every_stage else ():
            copies = {slot: memory.copy() for slot, memory in storage.items()}
            outcomes[name] = copies, interpret(kernel, program, values, copies)
        for slot in lowered.loops[0].overwrites.intersection(zeroed) if opening(lowered) else ():
            storage[slot][:] = 0xA5  # a real device does not clear these
        report = interpret(lowered, program, values, storage)
        for name, (copies, other) in outcomes.items():
            assert type(other.error) is type(report.error), f"after {name}: {other.error}"
            assert sorted(other.lines) == sorted(report.lines) or report.lines_dropped
            for buffer in program.kernel.buffers:
                size = self.sizes[id(storage[buffer.slot])]
                a, b = (
                    m[buffer.slot][:size].view(on_host(buffer.element)[0].dtype)
                    for m in (copies, storage)
                )
                if buffer.element.kind == "c":
                    np.testing.assert_allclose(a, b, 1e-4, 1e-6, err_msg=name)
                elif buffer.element.kind == "f":
                    np.testing.assert_allclose(
                        a.astype("f8"), b.astype("f8"), 1e-4, 1e-6, err_msg=name
                    )
                else:
                    np.testing.assert_array_equal(a, b, err_msg=f"`{buffer.name}` after {name}")
        self.report.error = self.report.error or report.error
        self.report.lines += report.lines
        self.report.lines_dropped |= report.lines_dropped
