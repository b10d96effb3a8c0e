"""A kernel's WGSL or SPIR-V, and everything needed to launch it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from struct import Struct, calcsize

from lanewise.base.source import Span
from lanewise.ir.nodes import Argument, Inst, Site

PARAMS_BINDING = 0

_FORMATS = {"u32": "I", "i32": "i", "u64": "Q", "i64": "q", "f32": "f", "f64": "d"}


def param_layout(params: Iterable[Argument]) -> Struct:
    fields = "".join(_FORMATS[param.type.widened.name] for param in params)
    return Struct(f"<{fields}{-calcsize(f'<{fields}') % 16}x")


def param_places(params: Iterable[Argument]) -> Iterator[tuple[str, int, int]]:
    offset = 0
    for param in params:
        size = param.type.widened.bits // 8
        yield param.key, offset, size
        offset += size


@dataclass(frozen=True, slots=True)
class Binding:
    """One storage buffer of an entry point, and the kernel's slot that fills it."""

    number: int
    slot: str
    writable: bool


@dataclass(frozen=True, eq=False, slots=True)
class Entry:
    """The entry point of one parallel loop."""

    name: str
    extents: tuple[Inst, ...]
    indices_a_group: int
    most_groups: int
    bindings: tuple[Binding, ...]
    label: int
    """The `launch` that runs it, or 0 if the kernel's loops just run in order."""
    keys: frozenset[str]
    """Those of the arguments that it reads, if it has a label."""
    lanes_an_index: int


@dataclass(frozen=True, eq=False)
class Shader:
    """The code of a module, with its entry points and the layout of their inputs."""

    code: str | bytes
    """WGSL's text, or SPIR-V's bytes."""
    digest: str
    entries: tuple[Entry, ...]
    source_map: tuple[Span | None, ...]
    """Where each line of `text` came from; None for a blank one. SPIR-V carries its own."""
    sites: tuple[Site, ...]
    params: tuple[Argument, ...]
    immediate: bool
    """Whether the params are passed as immediates, rather than in a uniform buffer."""
    tables: Mapping[str, bytes]
    """The contents of the hidden constant buffers, by slot."""
    overwrites: frozenset[str]
    """Slots whose contents before the launch do not matter."""

    @property
    def text(self) -> str:
        assert isinstance(self.code, str), "SPIR-V has no text"
        return self.code

    @cached_property
    def param_layout(self) -> Struct:
        return param_layout(self.params)

    def param_places(self) -> Iterator[tuple[str, int, int]]:
        """Each param's key, offset and size."""
        return param_places(self.params)
