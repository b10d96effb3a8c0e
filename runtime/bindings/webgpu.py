"""The little of WebGPU that the runtime needs.

`native` provides it through wgpu-native's C interface, and `public` through wgpu-py's documented
one. A handle is released some time after its last reference goes. Nothing is ever destroyed:
submitting work that names a destroyed object aborts the process.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from lanewise.base.errors import DeviceError

Handle: TypeAlias = Any

# WebGPU's buffer usages.
MAP_READ, MAP_WRITE, COPY_SRC, COPY_DST = 0x1, 0x2, 0x4, 0x8
UNIFORM, STORAGE, INDIRECT, QUERY_RESOLVE = 0x40, 0x80, 0x100, 0x200

# A command is a tuple, so that recording one costs next to nothing:
#   DISPATCH, pipeline, bind group, params, x, y
#   DISPATCH_INDIRECT, pipeline, bind group, params, buffer, offset
#   CLEAR, buffer, offset, size
#   COPY, source, offset, destination, offset, size
#   TIME_NEXT, query set, index: the next dispatch writes timestamps `index` and `index + 1`
#   RESOLVE, query set, count, buffer
#   CUT: ends a submission. The queue takes it out.
# `params` is bytes for immediates, an offset into the bound uniform buffer, or None.
DISPATCH, DISPATCH_INDIRECT, CLEAR, COPY, TIME_NEXT, RESOLVE, CUT = range(7)
Command: TypeAlias = tuple[Any, ...]

FEATURES = (
    "immediates",
    "shader-f16",
    "shader-f64",
    "shader-float32-atomic",
    "shader-int64",
    "shader-int64-atomic-all-ops",
    "subgroup",
    "timestamp-query",
)
LIMITS = (
    "max-buffer-size",
    "max-compute-invocations-per-workgroup",
    "max-compute-workgroup-size-x",
    "max-compute-workgroup-storage-size",
    "max-immediate-size",
    "max-storage-buffer-binding-size",
    "max-storage-buffers-per-shader-stage",
)
BACKENDS = {"Vulkan": "vulkan", "Metal": "metal", "D3D12": "dx12"}
KINDS = {"DiscreteGPU": "discrete", "IntegratedGPU": "integrated", "CPU": "software"}


class RefusedError(DeviceError):
    """wgpu refused a call. Running out of memory arrives this way too."""


@dataclass(frozen=True, slots=True)
class Adapter:
    """An adapter's description, and a function that opens it."""

    name: str
    backend: str
    kind: str
    driver: str
    features: frozenset[str]
    limits: Mapping[str, int]
    library: str
    """The name and version of the library through which wgpu is reached."""
    open: Callable[[], "Gpu"]
    has_one_subgroup_size: bool = False


@dataclass(frozen=True, slots=True)
class BindingLayout:
    """What a pipeline binds."""

    storage: tuple[tuple[int, bool], ...]
    """Each binding's number, and whether it is written."""
    uniform_bytes: int
    immediate_bytes: int


def staging_usage(for_writing: bool) -> int:
    return MAP_WRITE | COPY_SRC if for_writing else MAP_READ | COPY_DST


class Staging(ABC):
    """A buffer that the host can map, for reading or for writing."""

    buffer: Handle
    size: int

    @abstractmethod
    def request_map(self, size: int) -> None:
        """Asks to map the buffer, which happens once the submitted work has finished with it.

        Asking again before `unmap` does nothing.
        """

    @abstractmethod
    def is_mapped(self) -> bool:
        """Whether the requested map has been granted. It never blocks."""

    @abstractmethod
    def view(self, size: int) -> Any:
        """Gives the first `size` mapped bytes, to read or to fill."""

    @abstractmethod
    def unmap(self) -> None: ...


class Gpu(ABC):
    """An open device. Only one thread may use it at a time."""

    lost: str | None = None
    """The reason that the device can no longer be used, or None while it can."""
    timestamp_seconds = 0.0
    """The length of a timestamp's tick, or 0 if the device has no timestamps."""
    compiles_aside = False
    """Whether the device implements `pipeline_aside`."""

    @abstractmethod
    def buffer(self, size: int, usage: int) -> Handle: ...

    @abstractmethod
    def staging(self, size: int, for_writing: bool) -> Staging: ...

    @abstractmethod
    def layout(self, signature: BindingLayout) -> Handle: ...

    @abstractmethod
    def module(self, code: str | bytes, trusted: bool) -> Handle:
        """Compiles WGSL or SPIR-V. A `trusted` one checks its own indices, so wgpu need not."""

    @abstractmethod
    def pipeline(self, module: Handle, entry: str, layout: Handle) -> Handle: ...

    def pipeline_aside(
        self, code: str | bytes, trusted: bool, entry: str, layout: Handle
    ) -> Callable[[], Handle | None]:
        """Starts compiling a pipeline on another thread.

        Gives a function that waits for the pipeline, and returns None if anything went wrong.
        """
        raise NotImplementedError

    @abstractmethod
    def bind_group(self, layout: Handle, entries: Sequence[tuple[int, Handle, int, int]]) -> Handle:
        """Creates a bind group. An entry is a binding's number, a buffer, an offset and a size."""

    @abstractmethod
    def query_set(self, count: int) -> Handle: ...

    @abstractmethod
    def write(self, buffer: Handle, offset: int, data: Any) -> None:
        """Writes `data` into `buffer`. The write takes effect ahead of the next submission."""

    @abstractmethod
    def submit(self, commands: list[Command]) -> None:
        """Submits and empties `commands` in one step, so an interrupt loses and repeats none."""

    @abstractmethod
    def release_dropped(self) -> None:
        """Frees what is no longer referred to. Submitting does so too."""

    @abstractmethod
    def close(self) -> None:
        """Frees the device and every handle, once its work has ended. It never waits for that."""
