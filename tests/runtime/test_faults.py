"""Each fault is provoked, and must leave a live process and a usable device."""

import copy
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    consumes,
    rule,
    run_state_machine_as_test,
)

import lanewise as lw
from lanewise.runtime.bindings.webgpu import RefusedError
from support.devices import ADAPTERS, missing
from support.processes import TRIPLE, command, python
from support.programs import build

SOURCE = """
@kernel
def bump(x: InOut[u32[n]], at: int):
    for _ in grid(1):
        x[at] += 1

@kernel
def slow(x: InOut[u32[n]], trips: int):
    for i in grid(n):
        for k in range(trips):
            x[i] = x[i] * x[i] + k
"""
LINUX = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's processes")


def lose(device):
    gpu = device.session().gpu
    gpu.lib.wgpuDeviceDestroy(gpu.raw)


def test_a_fault_leaves_the_device_usable(runtime):
    bump, x = build(SOURCE).bump, lw.zeros(2, "u32")
    bump(x, 2)
    with pytest.raises(lw.BoundsError, match=r"x\[at\] \+= 1"):
        x.numpy()
    bump(x, 1)
    assert x.numpy().tolist() == [0, 1]


@pytest.mark.parametrize("first_use", ["launch", "read", "upload", "allocate", "wait"])
def test_a_lost_device_is_opened_again(adapter, first_use):
    bump, old, host = build(SOURCE).bump, lw.zeros(2, "u32"), np.array([5, 6], "u4")
    bump(old, 0)
    bump(old, 0)
    misses = adapter.stats().pipeline_misses
    lose(adapter)
    uses = {
        "launch": lambda: bump(host, 0),
        "read": old.numpy,
        "upload": lambda: lw.to_device(np.zeros(3 << 20, "u1")),
        "allocate": lambda: lw.empty(1_234_567),
        "wait": adapter.wait,
    }
    with pytest.raises(lw.DeviceError, match="was lost, and its arrays with it"):
        uses[first_use]()
    assert host.tolist() == [5, 6]
    bump(host, 1)
    assert host.tolist() == [5, 7]
    assert adapter.stats().pipeline_misses == misses + 1
    for use in (old.numpy, lambda: bump(old, 0), lambda: copy.copy(old), lambda: old.write([1])):
        with pytest.raises(lw.DeviceError, match="contents are gone"):
            use()


@LINUX
def test_closed_devices_give_back_their_memory(adapter):
    code = """
stale, sizes = [], []
for _ in range(12):
    stale.append(lw.zeros(20 << 20, "u1"))
    lw.device().wait()
    lw.device().reset()
    sizes.append(int(open("/proc/self/statm").read().split()[1]) * 4096)
print(sizes[-1] - sizes[3] < 40 << 20, f([1], 1))
"""
    assert python(code, LANEWISE_DEVICE=str(adapter)).stdout == "True [4]\n"


def test_a_loss_between_downloads_leaves_host_arrays_untouched(adapter, monkeypatch):
    source = "@kernel\ndef f(a: InOut[u32[n]], b: InOut[u32[n]]):\n  for i in grid(n):\n    a[i], b[i] = 7, 8"
    a, b, download = np.ones(3, "u4"), np.ones(3, "u4"), adapter.download
    monkeypatch.setattr(adapter, "download", lambda *args: (download(*args), lose(adapter)))
    with pytest.raises(lw.DeviceError, match="lost"):
        build(source).f(a, b)
    assert a.tolist() == b.tolist() == [1, 1, 1]


def test_running_out_of_memory_frees_the_pool_and_tries_again(adapter, monkeypatch):
    session = adapter.session()
    create, kept = session.gpu.buffer, lw.to_device([4])
    lw.empty(100_000)

    def only_when_nothing_is_idle(size, usage):
        if size > 1 << 20 and session.pool.idle_bytes:
            raise RefusedError("Not enough memory left")
        return create(size, usage)

    monkeypatch.setattr(session.gpu, "buffer", only_when_nothing_is_idle)
    assert not lw.zeros(7_654_321, "u1").numpy().any()
    assert kept.numpy()[0] == 4


@LINUX
def test_running_out_of_memory_for_real(adapter):
    code = """
import resource
kept, arrays = f(lw.to_device(np.ones(2, "u8")), 1), []
kept.numpy()
if lw.device().kind == "software":
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (700 << 20), -1))
try:
    while len(arrays) < 1000:
        arrays.append(lw.empty(1 << 29, "u1"))
except lw.DeviceError as problem:
    print(problem)
arrays.clear()
print(f(kept, 0).numpy(), lw.zeros(1 << 27, "u1").read(-1))
"""
    result = python(code, LANEWISE_DEVICE=str(adapter))
    assert result.stdout == f"{adapter} has no memory for 536,870,912 more bytes\n[12 12] [0]\n"


def test_a_wait_times_out_and_loses_nothing(adapter, monkeypatch):
    assert adapter.timeout == 120
    x, session = lw.to_device([1, 2]), adapter.session()
    with monkeypatch.context() as stalled:
        stalled.setattr(adapter, "timeout", 0.01)
        stalled.setattr(type(session.gpu.staging(8, False)), "is_mapped", lambda self: False)
        for wait in (x.numpy, adapter.wait):
            with pytest.raises(lw.DeviceError, match=r"still busy after 0\.01 s"):
                wait()
    assert x.numpy().tolist() == [1, 2]


LONG_KERNEL = f"""
slow = lw.compile({SOURCE!r}).slow
x = lw.zeros(1 << 14, "u32")
slow(x, 0)
x.numpy()
on_gpu = 500_000 if lw.device().target.splits_grids else 50_000_000  # within a watchdog's patience
slow(x, 60_000 if lw.device().kind == "software" else on_gpu)
"""
# OpenGL's software adapter works inside the submission.
IN_BACKGROUND = pytest.mark.parametrize("name", [str(d) for d in ADAPTERS if d.backend != "opengl"])


@IN_BACKGROUND
def test_a_long_kernel_can_be_given_up(name):
    code = """
lw.device().timeout = 0.001
try:
    x.numpy()
except lw.DeviceError as problem:
    print(problem)
lw.device().timeout = 120
lw.device().reset()
print(f([1], 1))
"""
    result = python(LONG_KERNEL + code, LANEWISE_DEVICE=name)
    assert result.stdout.startswith("the device is still busy") and result.stdout.endswith("[4]\n")
    assert (result.returncode, result.stderr) == (0, "")


@LINUX
@IN_BACKGROUND
def test_ctrl_c_interrupts_a_wait(name):
    code = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
for _ in range(20):
    slow(x, 60_000)
try:
    print("waiting", flush=True)
    x.numpy()
except KeyboardInterrupt:
    print("interrupted")
"""
    environment = os.environ | {"LANEWISE_DEVICE": name}
    with subprocess.Popen(
        command(LONG_KERNEL + code), env=environment, stdout=subprocess.PIPE, text=True
    ) as child:
        assert child.stdout.readline() == "waiting\n"
        time.sleep(0.05)
        child.send_signal(signal.SIGINT)
        assert child.stdout.read() == "interrupted\n"
    assert child.returncode == 0


@LINUX
def test_use_after_fork_raises(adapter):
    code = """
import os, warnings
warnings.simplefilter("ignore")
x = f(lw.to_device(np.ones(2, "u8")), 1)
f(x, 1)
if os.fork() == 0:
    for use in (x.numpy, lambda: f(x, 1), lambda: f([1], 1), lw.device().wait):
        try:
            use()
        except lw.DeviceError as problem:
            print("spawn" in str(problem), end=" ")
    del x
    sys.stdout.flush()
    os._exit(0)
print(os.wait()[1], x.numpy())
"""
    assert python(code, LANEWISE_DEVICE=str(adapter)).stdout == "True True True True 0 [4 4]\n"


@LINUX
def test_memory_is_flat_over_many_launches():
    """benchmarks/runtime.py makes a million."""
    if not ADAPTERS:
        missing("this machine has no wgpu adapter")
    code = f"""
bump, x = lw.compile({SOURCE!r}).bump, lw.zeros(2, "u32")
sizes = []
for _ in range(2):
    for k in range(30_000):
        bump(x, k & 1)
    sizes.append(int(open("/proc/self/statm").read().split()[1]) * 4096)
print(sizes[1] - sizes[0] < 3 << 20, x.numpy())
"""
    assert python(code).stdout == "True [30000 30000]\n"


def test_no_sequence_of_calls_aborts_or_goes_wrong(adapter):
    f, bump = build(TRIPLE).f, build(SOURCE).bump
    narrow = build("def f(a: u32, b: u32) -> u32:\n  return a * 3 + b").f
    sizes = st.sampled_from([0, 1, 9, 3000])

    class Machine(RuleBasedStateMachine):
        """Each array is paired with what numpy would hold."""

        arrays = Bundle("arrays")

        def __init__(self):
            super().__init__()
            self.made, self.gone, self.faulted = [], [], False

        def pair(self, array, model):
            self.made.append(id(model))
            return array, model

        def attempt(self, action, *pairs, refused=False):
            """Whether `action` ran. It must fail exactly when the model says so."""
            gone = any(id(model) in self.gone for _, model in pairs)
            if not gone and not refused:
                action()
                return True
            with pytest.raises(lw.ArgumentError if refused else lw.DeviceError):
                action()
            return False

        def settle(self):
            if self.faulted:
                with pytest.raises(lw.BoundsError):
                    adapter.wait()
            self.faulted = False

        @rule(target=arrays, size=sizes, zeroed=st.booleans())
        def create(self, size, zeroed):
            model = np.arange(size, dtype="u4") * (not zeroed)
            self.gone = [key for key in self.gone if key != id(model)]
            return self.pair(lw.zeros(size, "u32") if zeroed else lw.to_device(model), model)

        @rule(a=arrays, b=arrays, out=arrays)
        def combine(self, a, b, out):
            refused = not {len(a[1]), len(b[1])} <= {1, len(out[1])}
            if self.attempt(lambda: narrow(a[0], b[0], out=out[0]), a, b, out, refused=refused):
                out[1][:] = a[1] * 3 + b[1]

        @rule(a=arrays, at=st.integers(-1, 9))
        def index(self, a, at):
            if self.attempt(lambda: bump(a[0], at), a):
                inside = 0 <= at < len(a[1])
                a[1][at : at + inside] += 1
                self.faulted |= not inside

        @rule(a=arrays, start=st.integers(0, 9))
        def write(self, a, start):
            if self.attempt(lambda: a[0].write([7], start), a, refused=start >= len(a[1])):
                a[1][start] = 7

        @rule(a=arrays, widen=st.booleans())
        def read(self, a, widen):
            self.settle()
            ours = (lambda: f(a[0], 1)) if widen else (lambda: copy.copy(a[0]))
            expected = a[1].astype("u8") * 3 + 1 if widen else a[1]
            self.attempt(lambda: np.testing.assert_array_equal(ours().numpy(), expected), a)

        @rule(a=consumes(arrays))
        def drop(self, a):
            pass

        @rule(size=st.sampled_from([1, 3, 32]))
        def batch(self, size):
            adapter.batch_size = size

        @rule(how=st.sampled_from(["reset", "lose", "profile", "profile", "exhaust", "exhaust"]))
        def disturb(self, how):
            self.settle()
            if how == "profile":
                with adapter.profile():
                    assert f([1], 1) == 4
            elif how == "exhaust":
                with pytest.raises(lw.DeviceError):
                    lw.empty(2**50)
            else:
                self.gone += self.made
                if how == "reset":
                    adapter.reset()
                else:
                    lose(adapter)
                    with pytest.raises(lw.DeviceError):
                        adapter.wait()

        def teardown(self):
            adapter.batch_size = 32
            self.settle()

    examples = 3 * settings().max_examples
    run_state_machine_as_test(
        Machine, settings=settings(max_examples=examples, stateful_step_count=40)
    )
