"""What every device offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import repeat
from threading import RLock
from time import perf_counter
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, Self, TypeAlias

from lanewise.base.errors import ArgumentError
from lanewise.ir.nodes import Kernel
from lanewise.ir.reports import Report, Values
from lanewise.ir.target import BITS_GUARD, DOUBTS_BARRIERS, Options, Target
from lanewise.ir.types import Lanes
from lanewise.runtime.faults import Contents, Delivery, History, Ledger
from lanewise.runtime.waiting import Pauses, block

if TYPE_CHECKING:
    from lanewise.emit.shader import Shader

# The most that one lane loads from an array at a time.
ALIGNMENT = 32

_LARGEST_BATCH = 4096
# Where a window on an array may start: WebGPU's largest alignment for a binding.
WINDOW_ALIGNMENT = 256

# The devices of the enclosing `with` blocks, innermost last.
entered: ContextVar[tuple["Device", ...]] = ContextVar("lanewise_devices", default=())


def padded(size: int) -> int:
    """Room for whole chunks; never 0, which drivers abort on."""
    return max(size + -size % ALIGNMENT, ALIGNMENT)


# It takes the memory of each of the kernel's buffers, in their order, and the varying scalars.
Launch: TypeAlias = Callable[[Sequence[Any], Sequence[Any]], None]
# It takes every memory, and each launch's varying scalars, or None if none has any.
Sequenced: TypeAlias = Callable[[Sequence[Any], Sequence[Sequence[Any]] | None], None]


def can_fault(launch: Launch | Sequenced) -> bool:
    """Any launch can, unless it says otherwise."""
    return getattr(launch, "can_fault", True)


def launch_each(
    launches: Sequence[Launch],
    places: Sequence[Sequence[int]],
    memories: Sequence[Any],
    scalars: Sequence[Sequence[Any]] | None,
) -> None:
    for launch, taken, own in zip(launches, places, scalars or repeat(()), strict=False):
        launch([memories[place] for place in taken], own)


class Program(Protocol):
    """What a device needs of a compiled kernel. `programs/driver.py` provides it."""

    name: str
    kernel: Kernel
    options: Options

    def validate(self, target: Target) -> None: ...

    def shader(self, target: Target) -> "Shader": ...


@dataclass(frozen=True, slots=True)
class Deferred:
    """Arguments and group counts that only the device knows."""

    memory: Any
    offsets: Mapping[str, int]
    """Where in it each argument is, by key."""
    counts_offset: int
    """Three words for each loop start here."""


@dataclass(slots=True)
class Verdict:
    """What the probe found."""

    problem: str | None
    words_checked: int = 0
    fuses_fma: bool = False
    rounds_f16: bool = False
    subgroup_size: int = 0
    f32_guard: str = BITS_GUARD
    f64_guard: str = BITS_GUARD
    exact_f64: Sequence[str] = ()
    int64_problem: str | None = None
    """Why its own 64-bit integers are not used, if it has them."""
    rounds_u32: bool = False
    exact_rsqrt: bool = False
    adds_f32_atomically: bool = False
    has_subgroups_in_order: bool = False
    cuts_loops: bool = False
    compiler_faults: Sequence[str] = ()

    def applied_to(self, advertised: Target) -> Target:
        """What the adapter can be trusted with."""
        sound = self.int64_problem is None  # f64 needs them too, to reach its bits
        relay_bytes = 16 * (DOUBTS_BARRIERS in self.compiler_faults)
        return replace(
            advertised,
            int64=advertised.int64 and sound,
            int64_atomics=advertised.int64_atomics and sound,
            f64=advertised.f64 and sound,
            f32_atomics=advertised.f32_atomics and self.adds_f32_atomically,
            has_fixed_subgroups=advertised.has_fixed_subgroups and self.has_subgroups_in_order,
            max_shared_bytes=advertised.max_shared_bytes - relay_bytes,
            cuts_loops=self.cuts_loops,
            compiler_faults=tuple(self.compiler_faults),
            rounds_u32=self.rounds_u32,
            exact_rsqrt=self.exact_rsqrt,
            fuses_fma=self.fuses_fma,
            rounds_f16=self.rounds_f16,
            subgroup_size=self.subgroup_size,
            f32_guard=self.f32_guard,
            f64_guard=self.f64_guard,
            exact_f64=tuple(self.exact_f64),
        )


@dataclass(slots=True)
class Timing:
    """How long one call of a kernel ran."""

    name: str
    seconds: float = 0.0


class Stats(dict[str, int]):
    """A snapshot of a device's counters, by key or as attributes."""

    def __getattr__(self, name: str) -> int:
        if name not in self:
            raise AttributeError(name)
        return self[name]


@dataclass(slots=True)
class Counters:
    """What `Device.stats` reports."""

    pipeline_hits: int = 0
    pipeline_misses: int = 0
    pipeline_evictions: int = 0
    dispatches: int = 0
    submissions: int = 0
    uploads: int = 0
    downloads: int = 0


class Device(ABC):
    """A place where kernels run. `with device:` makes it the current one.

    Its public face is `name`, `backend`, `kind`, `driver`, `batch_size`, `timeout`, `stats()`,
    `wait()`, `profile()` and `reset()`. The rest is the runtime's, and its callers hold `lock`.
    """

    defers_scalars = False
    """`prepare` takes `deferred`."""
    is_staging = False
    """It only takes notes for a replay, so no result can come back to the host."""

    def __init__(self, name: str, backend: str, kind: str, target: Target) -> None:
        self.name = name
        self.backend = backend
        self.kind = kind
        self.driver = ""
        self.target = target
        self.lock = RLock()
        self.counters = Counters()
        self.ledger = Ledger(self.collect_reports)
        self.report = Report()
        """The lines that launches have printed."""
        self.verdict: Verdict | None = None
        self.timings: list[Timing] | None = None
        self.gave_up = False
        """The last wait timed out or was interrupted."""
        self._batch_size = 32
        self._timeout: float | None = 120.0

    @property
    def batch_size(self) -> int:
        """How many launches are gathered into one submission."""
        return self._batch_size

    @batch_size.setter
    def batch_size(self, launches: int) -> None:
        if type(launches) is not int or not 1 <= launches <= _LARGEST_BATCH:
            raise ArgumentError(
                f"`batch_size` must be an int from 1 to {_LARGEST_BATCH:,}, not {launches!r}"
            )
        self._batch_size = launches

    @property
    def timeout(self) -> float | None:
        """The seconds after which a wait raises `DeviceError`, or None for no limit."""
        return self._timeout

    @timeout.setter
    def timeout(self, seconds: float | None) -> None:
        if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
            raise ArgumentError(f"`timeout` must be a positive number or None, not {seconds!r}")
        self._timeout = seconds

    def __repr__(self) -> str:
        return f"<lanewise.Device {self}>"

    def __str__(self) -> str:
        return self.name if self.name == self.backend else f"{self.name} ({self.backend})"

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(f"{self} belongs to this process; pickle its name, for `lw.device`")

    def __enter__(self) -> Self:
        entered.set((*entered.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        entered.set(entered.get()[:-1])

    def stats(self) -> Stats:
        """Counts since the process started: pipeline cache, dispatches, submissions, transfers."""
        return Stats(asdict(self.counters))

    def wait(self) -> None:
        """Finishes all launched work, shows what it printed, and raises the caller's fault."""
        with self.lock:
            self.finish()
        self.deliver()

    @contextmanager
    def profile(self) -> Iterator[list[Timing]]:
        """Gives a list, which on leaving holds the `name` and `seconds` of each call inside."""
        timings: list[Timing] = []
        outer = self.timings
        try:
            with self.lock:
                outer, self.timings = self.timings, timings
            yield timings
            with self.lock:
                self.finish()
        finally:
            self.timings = outer
            if outer is not None:
                outer += timings

    def reset(self) -> None:  # noqa: B027
        """Gives up all work and arrays, as if the device were lost. The next call reopens it."""

    @contextmanager
    def timed_by_host(self, name: str) -> Iterator[None]:
        self.finish()
        start = perf_counter()
        yield
        self.finish()
        if self.timings is not None:
            self.timings.append(Timing(name, perf_counter() - start))

    def deliver(self, read: Iterable[History] | None = None) -> None:
        """Raises what reading that memory would, or without `read` what `wait` would.

        It waits only if some launch can have reported. Call it without `lock`: see `Delivery`.
        """
        with self.lock:
            self.collect_reports()
            delivery = self.delivery(None if read is None else map(History.now, read))
        delivery()

    def delivery(self, contents: Contents | None, is_tentative: bool = False) -> Delivery:
        """Like `deliver`, for reports that have been collected. It leaves the raising for later."""
        if self.report.lines or self.report.lines_dropped:
            self.report.deliver()
        return (
            self.ledger.for_wait()
            if contents is None
            else self.ledger.for_read(contents, is_tentative)
        )

    def collect_reports(self) -> None:
        """Brings `report` and `ledger` up to date."""
        self.ledger.settle(self.ledger.last_launched())

    @abstractmethod
    def finish(self) -> None: ...

    @abstractmethod
    def allocate(self, size: int) -> Any:
        """Memory for `size` bytes, with undefined contents."""

    def upload(self, data: Lanes) -> Any:
        """New memory that holds the contiguous bytes `data`."""
        memory = self.allocate(len(data))
        self.write(memory, 0, data)
        return memory

    def download(self, memory: Any, into: Lanes, offset: int = 0) -> None:
        """Fills the contiguous bytes `into`, once the work launched so far has finished."""
        block(self.read(memory, offset, into))

    def holds(self, memory: Any) -> bool:
        """Whether `memory` has outlived every loss and reset."""
        return True

    def watch_setup(self, program: Program, values: Values) -> None:  # noqa: B027
        """Lets a device that watches its launches see the host code first. It may raise."""

    def forbid_plans(self) -> None:  # noqa: B027
        """Tells a device that takes notes that no replay can stand for the current call."""

    def note_comparison(self, a: Any, b: Any) -> None:  # noqa: B027
        """Tells such a device that the call has looked at whether two views overlap."""

    def prefetch(self, launch: Launch) -> None:  # noqa: B027
        """Starts compiling what `launch` will need, if the driver can do so on another thread."""

    def sequence(self, launches: Sequence[Launch], places: Sequence[Sequence[int]]) -> Sequenced:
        """What queues all of `launches` at once. `places` says which memories each one takes."""
        return partial(launch_each, launches, places)

    @abstractmethod
    def window(self, memory: Any, offset: int, size: int) -> Any:
        """Part of `memory`, from a multiple of `WINDOW_ALIGNMENT`."""

    @abstractmethod
    def clear(self, memory: Any) -> None: ...

    @abstractmethod
    def write(self, memory: Any, offset: int, data: Lanes) -> None:
        """`offset` is a multiple of 4, and the rest of the last word becomes undefined."""

    @abstractmethod
    def read(self, memory: Any, offset: int, into: Lanes, meanwhile: bool = False) -> Pauses:
        """It collects reports too. `meanwhile` says that other calls may come in its pauses."""

    @abstractmethod
    def duplicate(self, memory: Any) -> Any: ...

    @abstractmethod
    def prepare(
        self,
        program: Program,
        values: Values,
        zeroed: Collection[str],
        varying: Sequence[str] = (),
        deferred: Deferred | None = None,
    ) -> Launch:
        """What queues the kernel's loops, as often as it is called.

        The slots in `zeroed` must start as zeros. `varying` are the keys of the scalars that each
        call gives anew, on which no size may depend.
        """
