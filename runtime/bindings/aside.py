"""Threads that compile while a device's own thread goes on.

wgpu keeps one stack of error scopes for all threads, so an error cannot be traced to its thread.
These threads therefore open no scope, and their results are trusted only if no error has been seen
anywhere since they started.
"""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import local
from typing import Any

from lanewise.runtime.interrupts import uninterrupted

_MOST_THREADS = 4


class Aside:
    """A pool of compiling threads, and a count of the wgpu errors seen on any thread."""

    def __init__(self) -> None:
        self.errors = 0
        self._thread = local()
        self._pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS), "lanewise-compile")
        self._jobs: list[Future[Any]] = []

    @property
    def is_here(self) -> bool:
        """Whether the current thread belongs to the pool."""
        return bool(self._thread.__dict__)

    def start(self, work: Callable[[], Any]) -> Callable[[], Any]:
        """Starts `work`, and gives a function that waits for the result (None after an error)."""

        def run() -> Any:
            self._thread.is_aside = True
            return work()

        errors = self.errors
        try:
            job = uninterrupted(lambda: self._pool.submit(run))
        except RuntimeError:  # the interpreter is exiting
            return lambda: None
        self._jobs = [*(other for other in self._jobs if not other.done()), job]
        return lambda: job.result() if not job.exception() and errors == self.errors else None

    def finish(self) -> bool:
        """Waits for every job, and says whether any was started since the last call."""
        jobs, self._jobs = self._jobs, []
        wait(jobs)
        return bool(jobs)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
