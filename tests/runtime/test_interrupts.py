"""After Ctrl-C anywhere in the runtime, the device works, and no fault or launch is lost."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from lanewise.runtime.interrupts import uninterrupted
from support.devices import ADAPTERS, missing

SCRIPT = Path(__file__).with_name("interrupted.py")


def interrupts_survived(how, device, *settings):
    if device != "reference" and not ADAPTERS:
        missing("this machine has no wgpu adapter")
    command = [sys.executable, SCRIPT, how, device, *settings]
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=300)
    assert result.returncode == 0, result.stderr
    return int(result.stdout)


@pytest.mark.parametrize(
    ("device", "file", "at_least"),
    [("0", "", 700), ("reference", "reference.py", 15), ("adopted", "public.py", 30)],
)
def test_an_interrupt_at_every_line(device, file, at_least):
    assert interrupts_survived("lines", device, file) >= at_least


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs POSIX timers")
def test_real_signals_at_random_moments():
    assert interrupts_survived("signals", "0", "100") > 75


def test_ctrl_c_is_held_back_and_not_lost():
    done, before = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            uninterrupted(lambda: (signal.raise_signal(signal.SIGINT), done.append(True)))
        assert done and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
