"""Holds IR against its own text."""

from lanewise import ir
from lanewise.base.source import Source
from lanewise.ir import module, runnable


def assert_round_trips(kernel, stage):
    """Gives the kernel as it is read back. The frontend's must also be admitted unchanged."""
    try:
        module.check_form(kernel)
        text = str(kernel)
        (parsed,) = module.from_source(Source("<ir>", text)).kernels
        assert str(parsed) == text
        if stage == "frontend" and kernel.heading:
            runnable.admit(parsed)
            assert str(parsed) == text
        ir.verify(parsed)
    except Exception as problem:
        problem.add_note(f"in the IR after `{stage}`")
        raise
    return parsed
