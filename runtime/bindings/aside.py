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
    """The pool of those threads, and a count of the errors seen on any thread."""

    def __init__(self) -> None:
        self.errors = 0
        self._thread = local()
        self._pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS), "lanewise-compile")
        self._jobs: list[Future[Any]] = []

    @property
    def is_here(self) -> bool:
        """Whether this thread is one of them."""
        return bool(self._thread.__dict__)

    def start(self, work: Callable[[], Any]) -> Callable[[], Any]:
        """Gives what waits for the result, which is None if it is in doubt."""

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
        """Waits for all, and says whether any has been started since the last time."""
        jobs, self._jobs = self._jobs, []
        wait(jobs)
        return bool(jobs)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
