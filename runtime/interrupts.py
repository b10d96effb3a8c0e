"""Keeps a device sound when Ctrl-C, or any other signal's exception, strikes in the runtime.

Most changes are ordered so that stopping after any step is harmless: at worst a buffer is dropped
and not recycled. These two tools are for the steps that must not be separated.
"""

import signal
from collections.abc import Callable
from functools import partial
from operator import call
from threading import current_thread, main_thread
from typing import Any, TypeVar

T = TypeVar("T")


def together(*steps: Callable[[], Any]) -> None:
    """Takes every step or none. Each must be written in C, or be a `partial` of such a function.

    Python handles a signal only between bytecodes, and none runs between these steps. Steps that
    are written in Python need `uninterrupted` around this call.
    """
    list(map(call, steps))


def raising(error: BaseException) -> Callable[[], Any]:
    """A last step for `together`, which raises `error`."""
    finished = (_ for _ in ())
    finished.close()
    return partial(finished.throw, error)


def uninterrupted(work: Callable[[], T]) -> T:
    """Holds Ctrl-C back until `work` ends. It is for other libraries' Python, and costs 10 µs."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or current_thread() is not main_thread():
        return work()
    arrived: list[Any] = []
    try:
        signal.signal(signal.SIGINT, lambda *details: arrived.append(details))
        result = work()
        signal.signal(signal.SIGINT, handler)
    except BaseException:
        signal.signal(signal.SIGINT, handler)
        raise
    finally:
        if arrived:
            handler(*arrived[0])
    return result
