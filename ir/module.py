"""IR as users hold it: a module of kernels and functions, which is text as much as it is nodes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import TypeVar

from lanewise.base import reading
from lanewise.base.collector import collector_paused
from lanewise.base.errors import ArgumentError, Code, error, suggestion
from lanewise.base.source import NOWHERE, Source
from lanewise.ir import runnable, verifier
from lanewise.ir.nodes import Function, Kernel, heading_of, shared_nodes
from lanewise.ir.text import members as reader
from lanewise.ir.text.printer import text_of

Member = TypeVar("Member", bound=Kernel | Function)


class Module:
    """Kernels and exported functions. `str` gives their text, and `module["name"]` one of them."""

    __module__ = "lanewise.ir"

    def __init__(self, members: Iterable[Kernel | Function]) -> None:
        self.members = tuple(members) if isinstance(members, Iterable) else (members,)
        for member in self.members:
            if not isinstance(member, Kernel | Function):
                kind = f"{type(member).__module__}.{type(member).__name__}"
                raise ArgumentError(f"a module holds the IR's kernels and functions, not a {kind}")
        self._parsed: tuple[Source, str] | None = None

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        return tuple(member for member in self.members if isinstance(member, Kernel))

    @property
    def functions(self) -> tuple[Function, ...]:
        return tuple(member for member in self.members if isinstance(member, Function))

    def __iter__(self) -> Iterator[str]:
        return (m.name if isinstance(m, Kernel) else heading_of(m).name for m in self.members)

    def __getitem__(self, name: str) -> Kernel | Function:
        by_name = dict(zip(self, self.members, strict=True))
        if name not in by_name:
            hint = suggestion(str(name), by_name) or f"it has {', '.join(by_name) or 'nothing'}"
            raise KeyError(f"this module has no `{name}`; {hint}")
        return by_name[name]

    def __str__(self) -> str:
        return text_of(self.members)

    def __repr__(self) -> str:
        return f"<lanewise.ir.Module: {', '.join(self)}>"

    def __reduce__(self) -> tuple[object, ...]:
        return parse, (str(self),)


def parse(text: str, name: str = "<ir>") -> Module:
    """Reads and verifies the IR of any stage. Errors point into `text`, and call it `name`."""
    if not isinstance(text, str):
        raise ArgumentError(f"`parse` takes text, not {type(text).__name__}")
    return from_source(reading.from_text(text, name))


@collector_paused()
def from_source(source: Source) -> Module:
    module = Module(reader.read(source))
    module._parsed = source, str(module)
    return module


def source_of(module: Module) -> Source:
    """Its text: as its author wrote it, unless its nodes have been changed since."""
    for member in module.members:
        check_form(member)
    text = str(module)
    source, printed = module._parsed or (None, None)
    return source if source and printed == text else Source("<ir>", text)


def verify(ir: Module | Kernel | Function) -> None:
    """Raises CompileError unless `ir` is well formed and, if not yet lowered, fit to compile."""
    members = (ir if isinstance(ir, Module) else Module([ir])).members
    for member in members:
        check_form(member)
        if next(runnable.lowered_parts(member), None) is None:
            is_generated = isinstance(member, Kernel) and member.heading is None
            runnable.admit(copy(member), member if is_generated else None)  # type: ignore[arg-type]
    verifier.check_names(members)


def check_form(member: Kernel | Function) -> None:
    with _any_objects():
        verifier.verify(member)


@contextmanager
def _any_objects() -> Iterator[None]:
    """Python code can put anything into a node's fields, or nest them without end."""
    try:
        yield
    except (AttributeError, TypeError, LookupError, AssertionError, RecursionError) as problem:
        message = f"this holds something that is not IR ({type(problem).__name__}: {problem})"
        raise error(Code.MALFORMED, message, NOWHERE, "make nodes with a `Builder`") from problem


def copy(member: Member) -> Member:
    """An exact copy, which can be changed in place."""
    return deepcopy(member, {id(node): node for node in shared_nodes()})
