"""Interrupts the runtime, and checks after each interrupt that nothing was lost or spoilt.

It is a script, since what it guards against can abort the process.
"""

import asyncio
import os
import random
import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import lanewise as lw
from lanewise import ops
from lanewise.runtime.gpu import queue, status, transfers

SOURCE = """
@kernel
def bump(x: InOut[u32[n]], at: int):
    for _ in grid(1):
        x[at] += 1
    for _ in grid(1):
        x[at + 1] += 1

@kernel
def pick(x: u32[n], at: int, out: Out[u32[1]]):
    for _ in grid(1):
        out[0] = x[at]

@kernel
def head(x: u32[n], count: int, out: Out[u32[n]]):
    for i in grid(count):
        out[i] = x[i]
"""
PACKAGE = os.path.dirname(lw.__file__)
WATCHED = tuple(
    os.path.join(PACKAGE, *name.split("/"))
    for name in (
        "runtime/",
        "array/device_array.py",
        "calls/execution.py",
        "calls/plans.py",
        "calls/replay.py",
        "graphs/graph.py",
    )
)
DATA = np.arange(10, 14, dtype="u4")


class Trial:
    """Two faults are pending, and a counter is going up, when the interrupt comes."""

    def __init__(self, device):
        self.device, self.m = device, lw.compile(SOURCE)
        self.x, self.three = lw.to_device(DATA), lw.to_device(np.int32(3))
        self.fused = lw.fuse(lambda x, m=self.m: m.pick(x, 2) + 1)
        self.large = np.arange(3000, dtype="u4")
        self.kept = None

    def begin(self):
        self.counter, self.bumps = lw.zeros(2, "u32"), 0
        self.first, self.second = self.m.pick(self.x, 7), self.m.pick(self.x, 99)
        self.raised = set()

    def launch(self):
        for _ in range(3):
            self.m.bump(self.counter, 0)
            self.bumps += 1
        self.fused(self.x), ops.sum(self.x), self.second.copy()

    def launch_the_long_way(self):
        self.m.head(self.x, self.three), self.m.pick(DATA, 1)

    def read(self):
        self.noting_faults(self.first.numpy)

    def wait(self):
        self.noting_faults(self.device.wait)

    def read_async(self):
        self.noting_faults(lambda: list(self.first.numpy_async().__await__()))

    def noting_faults(self, action):
        try:
            action()
        except lw.BoundsError as problem:
            self.raised.add(str(problem))

    def transfer(self):
        assert np.array_equal(lw.to_device(self.large).numpy(), self.large)

    def profile(self):
        with self.device.profile():
            self.fused(self.x)

    def check(self):
        for index, result in ((99, self.second), (7, self.first)):
            was_raised = any(f"index {index} " in message for message in self.raised)
            try:
                result.numpy()
                assert was_raised, "a fault was lost"
            except lw.BoundsError as problem:
                assert f"index {index} " in str(problem) and not was_raised
        low, high = self.counter.numpy()
        assert low - self.bumps in (0, 1), "a launch was lost or repeated"
        assert low == high or self.device.backend == "reference", "half a launch ran"
        assert self.fused(self.x).numpy() == 13 and self.m.head(self.x, self.three).read(2, 3) == 12
        self.device.wait()


def traced(step, on_line):
    def trace(frame, event, _):
        if event == "line":
            on_line((frame.f_code.co_filename, frame.f_lineno))
        return trace if frame.f_code.co_filename.startswith(WATCHED) else None

    sys.settrace(trace)
    try:
        step()
    finally:
        sys.settrace(None)


def at_every_line(trial, steps, file=""):
    """Gives the number of interrupts: one at each line's first run, and one at its second."""
    interrupts, tried = 0, set()
    for step in steps:
        targets = {}
        for _ in range(3):
            lines = []
            trial.begin()
            traced(step, lines.append)
            trial.check()
            for line, runs in Counter(lines).items():
                targets |= {(line, run): None for run in (1, 2)[:runs] if line[0].endswith(file)}
        for target in [target for target in targets if target not in tried]:
            tried.add(target)
            trial.begin()
            try:
                traced(step, partial(interrupt_at, target, Counter()))
            except KeyboardInterrupt as interrupt:
                trial.kept = interrupt  # with its frames, as an interactive session keeps them
                interrupts += 1
            try:
                trial.check()
            except BaseException as problem:
                problem.add_note(f"after an interrupt of {step.__name__} at {target}")
                raise
    return interrupts


def interrupt_at(target, seen, line):
    seen[line] += 1
    if (line, seen[line]) == target:
        raise KeyboardInterrupt


def at_random(trial, steps, rounds):
    """With real signals, which can also land within a line, or in another library."""
    rng, interrupts, rung = random.Random(0), 0, []
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGALRM, lambda *_: (rung.append(1), signal.raise_signal(signal.SIGINT)))
    for _ in range(int(rounds)):
        trial.begin()
        rung.clear()
        try:
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-6, 1e-3))
            while not rung:
                rng.choice(steps)()
        except KeyboardInterrupt as interrupt:
            trial.kept = interrupt
            trial.raised.add(str(interrupt.__context__))  # it may land as a fault is being noted
            interrupts += 1
        with ThreadPoolExecutor(1) as pool:  # which would hang if the device's lock were held
            pool.submit(trial.check).result()
    return interrupts


def main(how, choice, *settings):
    if choice == "adopted":
        import wgpu

        adapter = wgpu.gpu.request_adapter_sync(power_preference="high-performance")
        choice = adapter.request_device_sync()
    # Small limits, so that a few calls reach the code for full batches and large transfers.
    queue._SUBMISSIONS_A_FENCE, status._MOST_CALLS = 1, 3
    transfers.PIECE_BYTES, transfers._LARGEST_DIRECT_WRITE = 4096, 1024
    asyncio.sleep = lambda _, sleep=asyncio.sleep: sleep(0)  # this needs no event loop
    with lw.device(choice) as device:
        device.batch_size = min(device.batch_size, 4)
        trial = Trial(device)
        steps = [trial.read, trial.wait, trial.read_async, trial.launch, trial.transfer]
        steps += trial.launch_the_long_way, trial.profile
        for step in steps * 2:
            trial.begin(), step(), trial.check()
        print({"lines": at_every_line, "signals": at_random}[how](trial, steps, *settings))


if __name__ == "__main__":
    main(*sys.argv[1:])
