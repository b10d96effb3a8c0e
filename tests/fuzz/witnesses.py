"""Holds one program's every witness against plain Python."""

from tempfile import TemporaryDirectory

import numpy as np

import lanewise as lw
from lanewise.emit.wgsl.writer import emit
from lanewise.ir.headings import Kind
from lanewise.ir.types import Struct, axes_of
from lanewise.lowering import passes
from lanewise.runtime.reference import ReferenceDevice
from lanewise.testing.structs import by_field
from support.exports import Exported
from support.numbers import assert_same_bits
from support.stages import interpret
from support.texts import assert_round_trips


class OneStage(ReferenceDevice):
    """Interprets the given kernel in place of the program's own."""

    def __init__(self, kernel):
        super().__init__()
        self.kernel = kernel

    def launch(self, program, values, storage, zeroed):
        for slot in zeroed:
            storage[slot][:] = 0
        self.report.error = interpret(self.kernel, program, values, storage).error


def _compare(main, case, expected, witness):
    arrays, faulted = expected
    arguments = {name: value.copy() for name, value in case.arguments.items()}
    try:
        try:
            main(**arguments)
            assert not faulted, "a bad index went unreported"
        except lw.BoundsError:
            assert faulted, "a good index was reported"
        for name, array in arrays.items():
            got = dict(by_field(name, arguments[name]))
            for field, wanted in by_field(name, array):
                assert_same_bits(got[field], wanted)
    except Exception as problem:
        problem.add_note(f"witness: {witness}")
        raise


def agree_on_reference(case):
    with np.errstate(all="ignore"):
        expected = case.expected()
    with lw.device("reference"):
        _compare(lw.compile(case.text).main, case, expected, "the reference")


def agree(case, adapters, browser=None, int64="emulate", in_spirv=()):
    """Raises `oracle.Unspecified` if the program has no one answer."""
    with np.errstate(all="ignore"):
        expected = case.expected()
    compiled = lw.compile(case.text, int64=int64).main
    for optimize in (True, False):
        main = compiled._with_options(optimize=optimize)
        program = main._shown({})
        for position, adapter in enumerate(adapters):
            stages = list(passes.stages(program.kernel, adapter.target, program.options))
            lowered = stages[-1][1]
            changed = {kernel: name for name, kernel in reversed(stages)}
            checked = case.stages_among(list(changed.items()))
            for kernel, name in checked if optimize and not position else ():
                kernel = assert_round_trips(kernel, name)
                with OneStage(kernel):
                    _compare(main, case, expected, f"the interpreter after `{name}`")
            program._shaders[adapter.target, "wgsl"] = emit(lowered, adapter.target)
            with adapter:
                _compare(main, case, expected, f"{adapter}, {program.options}")
        for route in in_spirv:
            try:
                with route:
                    _compare(main, case, expected, f"{route}, {program.options}")
            except lw.CapabilityError as refusal:
                # A signed extreme among a struct's unsigned words needs one, and wgpu has none.
                if route.target.spirv_has_cas or "compare-exchange" not in str(refusal):
                    raise
    if browser and int64 == "emulate":
        _compare_in_browser(browser, compiled, case, expected)


def _compare_in_browser(browser, compiled, case, expected):
    errors = browser.errors(compiled._with_options(optimize=False).wgsl())
    assert not errors, f"Chromium refuses it: {errors}"
    with TemporaryDirectory() as folder:
        parameters = compiled._interface.parameters.values()
        types = (axes_of(p.type)[0] for p in parameters)
        structs = {t.dtype: t.name for t in types if isinstance(t, Struct)}
        exported = Exported(browser, compiled, folder, structs).main

        def call(**given):
            values = ((given[p.name], p.kind) for p in parameters)
            exported(*(x.tolist() if kind is Kind.SCALAR and x.ndim else x for x, kind in values))

        _compare(call, case, expected, "Chromium")
