"""Ties each fault to its call, and to every array that was computed from that call.

A call returns before anyone knows whether it will fault. So each array points to an `Origin`, which
points to the origins of the call's inputs. When the device has reported on a call, its origin is
*settled*: it lists the faults that lie behind it, and lets go of the other origins.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import count
from threading import Thread, current_thread, local
from typing import Any, NamedTuple, TypeAlias, TypeVar
from weakref import ref

from lanewise.base.errors import KernelError
from lanewise.runtime.interrupts import raising, together

T = TypeVar("T")
# A function that raises a fault and notes that it was raised, in one step, or else does nothing.
# Call it outside any `with` or `try`, where an interrupt could replace the fault on its way out.
Delivery: TypeAlias = Callable[[], None]

_MOST_UNSETTLED = 8192
_MOST_LISTED = 8
_MOST_UNRAISED = 256


@dataclass(eq=False, slots=True, weakref_slot=True)
class Fault:
    """One call's fault. It lives as long as some array carries it."""

    number: int
    """Faults are numbered in the order of their calls."""
    error: KernelError
    in_place: bool
    is_dismissed: bool = False
    """Whether `Device.wait` has dealt with the fault, so that no array raises it."""


class Origin:
    """A call that may fault, or whose inputs come from several such calls."""

    # It has defaults and no `__init__`, which would slow every launch that can fault.
    parents: "Sequence[Origin] | None"
    """The origins of the call's inputs; None once this origin is settled."""
    in_place: bool
    thread: Thread
    task: Any = None
    has_faulted = False
    faults: tuple[Fault, ...] = ()


class History:
    """Where the contents of one memory came from. All the views of that memory share it."""

    origin: Origin | None = None
    raised: Origin | None = None
    """The origin whose faults a read has raised. While that is `origin`, reads succeed."""

    def now(self) -> tuple["History", Origin | None]:
        """Gives this history, and the origin whose faults a read that starts now must raise."""
        return self, None if self.origin is self.raised else self.origin


# What `History.now` gave for each memory that was read.
Contents: TypeAlias = Iterable[tuple[History, Origin | None]]


class _Unraised(NamedTuple):
    """A fault that nobody has been told of, and the thread and asyncio task that made its call."""

    error: KernelError
    thread: Thread
    task: Any


class _Current(local):
    """Caches `current_thread()` for each thread, which is quicker than calling it."""

    def __init__(self) -> None:
        self.thread = current_thread()


_current = _Current()


def _this_task() -> Any:
    asyncio: Any = sys.modules.get("asyncio")  # it is slow to import
    if asyncio and hasattr(asyncio, "current_task") and (loop := asyncio._get_running_loop()):
        return asyncio.current_task(loop)
    return None


class Ledger:
    """A device's calls that may yet fault, and its faults that are yet to be raised."""

    def __init__(self, collect_reports: Callable[[], None]) -> None:
        self.unsettled: deque[Origin] = deque()
        self.running: Origin | None = None
        """The origin of the call that is being launched."""
        self._collect_reports = collect_reports
        self._unraised: dict[ref[Fault], _Unraised] = {}
        self._prune_at = _MOST_UNRAISED
        self._numbers = count()

    def call(
        self,
        read: Iterable[History],
        written: Sequence[History],
        in_place: bool,
        can_fault: bool,
        launch: Callable[..., T],
        *args: Any,
    ) -> T:
        """Calls `launch`, which computes `written` from `read`.

        Memory that is only partly overwritten must be in both lists, and makes the call `in_place`.
        """
        parents = []
        for history in read:
            origin = history.origin
            if origin is None:
                continue
            if origin is history.raised or (origin.parents is None and not origin.faults):
                history.origin = None
            elif origin not in parents:
                parents.append(origin)
        if can_fault or len(parents) > 1:
            if len(self.unsettled) >= _MOST_UNSETTLED:
                self._collect_reports()
            origin = self.begin(tuple(parents), in_place)
        else:
            origin = parents[0] if parents else None
        try:
            self.running = origin
            result = launch(*args)
            for history in written:
                history.raised = None
                history.origin = origin
            self.running = None
        except BaseException:
            self.running = None
            for history in written:  # it may hold its old contents, or the new
                _, old = history.now()
                history.origin = self.begin([each for each in (old, origin) if each])
            raise
        return result

    def begin(self, parents: Sequence[Origin] = (), in_place: bool = False) -> Origin:
        origin = Origin()
        origin.parents, origin.in_place, origin.thread = parents, in_place, _current.thread
        if "asyncio" in sys.modules:
            origin.task = _this_task()
        self.unsettled.append(origin)
        return origin

    def record(self, origin: Origin, error: KernelError) -> None:
        """Notes that a call faulted. Only its first fault counts."""
        if not origin.has_faulted:
            fault = Fault(next(self._numbers), error, origin.in_place)
            unraised = _Unraised(error, origin.thread, origin.task)
            together(
                partial(self._unraised.__setitem__, ref(fault), unraised),
                partial(setattr, origin, "faults", (fault,)),
                partial(setattr, origin, "has_faulted", True),
            )
        if len(self._unraised) > self._prune_at:
            self._prune()

    def _prune(self) -> None:
        """Forgets all but the first few of each caller's faults that no array carries."""
        counts: dict[Any, int] = {}
        for key, (_, thread, task) in self._unraised.copy().items():
            if key() is None:
                caller = thread.is_alive() and (thread, task and not task.done() and task)
                counts[caller] = counts.get(caller, 0) + 1
                if counts[caller] > _MOST_LISTED:
                    self._unraised.pop(key, None)
        self._prune_at = max(2 * len(self._unraised), _MOST_UNRAISED)

    def last_launched(self) -> Origin | None:
        """The latest unsettled call whose launches have all been made."""
        for origin in reversed(self.unsettled):
            if origin is not self.running:
                return origin
        return None

    def settle(self, last: Origin | None) -> None:
        """Settles the origins up to `last`. All their faults must have been recorded already."""
        unsettled = self.unsettled
        while last and last.parents is not None:
            origin = unsettled[0]
            for parent in origin.parents or ():
                if parent.faults:
                    self._inherit(origin)
                    break
            origin.parents = None
            unsettled.popleft()
        while unsettled and unsettled[0].parents is None:  # an interrupt left it here
            unsettled.popleft()

    def _inherit(self, origin: Origin) -> None:
        faults = _behind([*(origin.parents or ()), origin])
        first = self._unraised.get(ref(faults[0])) if faults else None
        for dropped in map(ref, faults[_MOST_LISTED:]):
            # The first fault stands in for each dropped one, which would otherwise be raised again
            # after this array was read.
            unraised = self._unraised.get(dropped)
            if (
                first
                and unraised
                and (unraised.thread, unraised.task) == (first.thread, first.task)
            ):
                self._unraised.pop(dropped, None)
        origin.faults = tuple(faults[:_MOST_LISTED])

    def for_read(self, contents: Contents, is_tentative: bool = False) -> Delivery:
        """Gives a delivery of the faults behind `contents`, and the caller's that no array carries.

        If it `is_tentative`, the exception may be swallowed, so the next read raises it again.
        """
        faulty = [(history, origin) for history, origin in contents if origin and origin.faults]
        if not faulty and not self._unraised:
            return _nothing
        errors = {ref(fault): fault.error for fault in _behind(origin for _, origin in faulty)}
        if is_tentative:
            return self._delivery(errors, ())
        thread, task = _current.thread, _this_task()
        for key, unraised in self._unraised.copy().items():
            if key() is None and unraised.thread is thread and task in (None, unraised.task):
                errors[key] = unraised.error
        marks = [partial(setattr, history, "raised", origin) for history, origin in faulty]
        return self._delivery(errors, marks)

    def for_wait(self, of_every_thread: bool = False) -> Delivery:
        """Gives a delivery of the caller's faults, except those of another task still running."""
        thread, task = _current.thread, _this_task()
        errors = {
            key: error
            for key, (error, its_thread, its_task) in self._unraised.copy().items()
            if of_every_thread
            or (its_thread is thread and (not task or its_task in (None, task) or its_task.done()))
        }
        # The results of the later faults, which are only listed, still raise when they are read.
        marks = [
            partial(setattr, fault, "is_dismissed", True)
            for position, key in enumerate(errors)
            if (fault := key()) and (position == 0 or fault.in_place)
        ]
        return self._delivery(errors, marks)

    def _delivery(self, errors: dict[ref[Fault], KernelError], marks: Sequence[Any]) -> Delivery:
        if not errors:
            return _nothing
        first, *others = errors.values()
        error = copy(first)  # each reader gets its own traceback
        for text in list(dict.fromkeys(map(str, others)))[:_MOST_LISTED]:
            error.add_note(f"Another call failed too: {text}")
        forget = [partial(self._unraised.pop, key, None) for key in errors]
        return partial(together, *marks, *forget, raising(error))


def _behind(origins: Iterable[Origin]) -> list[Fault]:
    faults = {fault for origin in origins for fault in origin.faults if not fault.is_dismissed}
    return sorted(faults, key=lambda fault: fault.number)


def _nothing() -> None:
    pass
