"""What every device offers."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, MutableMapping
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from threading import RLock, local
from typing import Any, Protocol, Self

from lanewise.emit.shader import Shader
from lanewise.ir.nodes import Kernel
from lanewise.ir.reports import Report
from lanewise.ir.target import Options, Target
from lanewise.ir.types import Lanes

# The most that one lane loads from an array at a time.
ALIGNMENT = 32

# The devices of the enclosing `with` blocks, innermost last.
entered: ContextVar[tuple["Device", ...]] = ContextVar("lanewise_devices", default=())


def padded(size: int) -> int:
    """Room for whole chunks; never 0, which drivers abort on."""
    return max(size + -size % ALIGNMENT, ALIGNMENT)


class Program(Protocol):
    kernel: Kernel
    options: Options

    def validate(self, target: Target) -> None: ...

    def shader(self, target: Target) -> Shader: ...


class Stats(dict[str, int]):
    """A snapshot of a device's counters, by key or as attributes."""

    def __getattr__(self, name: str) -> int:
        if name not in self:
            raise AttributeError(name)
        return self[name]


@dataclass(slots=True)
class Counters:
    pipeline_hits: int = 0
    pipeline_misses: int = 0
    pipeline_evictions: int = 0
    dispatches: int = 0
    submissions: int = 0


class Device(ABC):
    """A place where kernels run. `with device:` makes it the current one.

    Its public face is `name`, `backend`, `kind`, `stats()` and `wait()`. The other methods are the
    runtime's, and their callers hold `lock`.
    """

    def __init__(self, name: str, backend: str, kind: str, target: Target) -> None:
        self.name = name
        self.backend = backend
        self.kind = kind
        self.target = target
        self.lock = RLock()
        self.counters = Counters()
        self._threads = local()

    def __repr__(self) -> str:
        return f"<lanewise.Device {self}>"

    def __str__(self) -> str:
        return self.name if self.name == self.backend else f"{self.name} ({self.backend})"

    def __enter__(self) -> Self:
        entered.set((*entered.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        entered.set(entered.get()[:-1])

    def stats(self) -> Stats:
        """Counts since the process started: pipeline cache, dispatches and submissions."""
        return Stats(asdict(self.counters))

    def wait(self) -> None:
        """Finishes all launched work. Shows what this thread's printed, and raises its fault."""
        with self.lock:
            self.finish()
            self.deliver()

    @property
    def report(self) -> Report:
        """What this thread's launches have to tell it."""
        if not hasattr(self._threads, "report"):
            self._threads.report = Report()
        report: Report = self._threads.report
        return report

    def deliver(self, others: Collection[Report] = ()) -> None:
        """Like `wait`, for `others` too, but it waits only if some launch can have reported."""
        self.collect_reports()
        for report in (*others, self.report):
            report.deliver()

    @abstractmethod
    def finish(self) -> None: ...

    @abstractmethod
    def collect_reports(self) -> None:
        """Brings every thread's `report` up to date."""

    @abstractmethod
    def allocate(self, size: int) -> Any:
        """Memory for `size` bytes, with undefined contents."""

    @abstractmethod
    def upload(self, data: Lanes) -> Any:
        """New memory that holds the contiguous bytes `data`."""

    @abstractmethod
    def download(self, memory: Any, into: Lanes) -> None:
        """Fills the contiguous bytes `into`, once the work launched so far has finished."""

    @abstractmethod
    def duplicate(self, memory: Any) -> Any: ...

    @abstractmethod
    def launch(
        self,
        program: Program,
        values: MutableMapping[str, Any],
        storage: Mapping[str, Any],
        zeroed: Collection[str],
    ) -> None:
        """Queues the kernel's loops. The slots in `zeroed` must start as zeros."""
