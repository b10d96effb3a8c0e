"""Compiling text and files into modules."""

import os
import typing
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

from lanewise import ir
from lanewise.array import records
from lanewise.base import reading
from lanewise.base.errors import ArgumentError, LanewiseError, suggestion
from lanewise.base.source import Source
from lanewise.calls import recipes
from lanewise.calls.callables import Compiled, target_named
from lanewise.calls.kernels import Kernel
from lanewise.calls.struct_types import StructType, contents_of
from lanewise.calls.ufuncs import Function
from lanewise.frontend import program
from lanewise.frontend.check.unit import Unit
from lanewise.frontend.values.declarations import Declaration
from lanewise.frontend.values.kinds import (
    ArrayRef,
    FunctionRef,
    Literal,
    Pack,
    Typed,
    TypeRef,
    Value,
    python_value,
)
from lanewise.ir.target import Options
from lanewise.ir.types import Struct, axes_of
from lanewise.runtime.device import Device


class UnreadableError(LanewiseError, OSError):
    """A source file cannot be opened."""


class MissingFileError(UnreadableError, FileNotFoundError):
    """A source file does not exist."""


class Module:
    """A program's kernels, functions, structs and constants, as attributes or `module["name"]`."""

    __module__ = "lanewise"  # pickles name it by its public path, which does not change

    def __init__(self, unit: Unit, options: Options) -> None:
        self.__file = unit.source.name
        self.__unit, self.__options = unit, options
        self.__members: dict[str, Any] = {}
        for name in unit.names:
            member = _member(value := unit.value(name), options)
            if isinstance(value, TypeRef) and isinstance(value.type, Struct):
                member = StructType(value.type, self, name, partial(recipes.struct_in, unit, name))
            if member is not None:
                self.__members[name] = member
        if "wgsl_library" in self.__members:  # a program's own name hides the method
            vars(self)["wgsl_library"] = self.__members["wgsl_library"]

    def wgsl_library(
        self,
        /,
        prefix: str = "lw_",
        functions: Iterable[str] | None = None,
        target: Device | str = "webgpu",
        **consts: Any,
    ) -> str:
        """WGSL for a hand-written shader, in which the function `f` is `prefix + "f"`.

        It has the `functions` named, or else all whose names do not start with `_`, and what they
        call. `target` and the keywords for `Const`s and type variables are those of `f.wgsl`.
        """
        from lanewise.calls.library_exports import exports_of
        from lanewise.programs.library import wgsl_library

        exports = exports_of(self.__members, functions, consts)
        return wgsl_library(exports, prefix, target_named(target), self.__options)

    def __getitem__(self, name: str) -> Any:
        return self.__members[name]

    def __iter__(self) -> Any:
        return iter(self.__members)

    def __getattr__(self, name: str) -> Any:
        members = vars(self).get("_Module__members", {})
        if name in members:
            return members[name]
        hint = suggestion(name, members) or f"it defines {', '.join(members) or 'nothing'}"
        raise AttributeError(f"{vars(self).get('_Module__file')} does not define `{name}`; {hint}")

    def __reduce__(self) -> tuple[Any, ...]:
        if self.__options.passes:
            plain = Module(self.__unit, replace(self.__options, passes=()))
            return Module._with_passes, (plain, self.__options.passes)
        return Module._restore, (program.bundle(self.__unit), self.__options.choices())

    def _with_passes(self, passes: Any) -> "Module":
        """Stored pickles name it."""
        return Module(self.__unit, replace(self.__options, passes=passes))

    @classmethod
    @lru_cache(maxsize=64)
    def _restore(cls, files: program.Bundle, options: tuple[tuple[str, Any], ...]) -> "Module":
        """Stored pickles name it, as `lanewise.Module._restore`."""
        return cls(recipes.unit_of(files), Options(**dict(options)))

    def __dir__(self) -> list[str]:
        return list(self.__members)

    def __repr__(self) -> str:
        return f"<lanewise.Module {self.__file}: {', '.join(self.__members)}>"


def callable_for(declaration: Declaration, options: Options) -> Compiled:
    return (Kernel if declaration.is_kernel else Function)(declaration, options)


def callable_alone(member: Any, consts: Container[str] = ()) -> bool:
    """Whether Python can call `member`, with values for only these `Const`s."""
    is_callable = isinstance(member, Compiled) and member._interface.is_callable_with(consts)
    return is_callable and not member._needs_a_group()


def _member(value: Value, options: Options) -> Any:
    if isinstance(value, FunctionRef):
        return callable_for(value.declaration, options)
    if isinstance(value, ArrayRef):
        return contents_of(value)
    if isinstance(value, Typed) and isinstance(axes_of(value.type)[0], Struct):
        return records.field_array(value.inst.attr, value.type, "it")[()]
    return python_value(value) if isinstance(value, Literal | Typed | Pack) else None


class OptionValues(TypedDict, total=False):
    """The keywords that make `Options`, for type checkers."""

    int64: typing.Literal["emulate", "native", "auto"]
    float64: typing.Literal["auto", "emulate", "native"]
    bounds: typing.Literal["checked", "unchecked"]
    fast_math: bool | typing.Literal["contract"]
    optimize: bool
    emit: typing.Literal["wgsl", "spirv"]
    passes: Sequence[Callable[["ir.Kernel"], "ir.Kernel"]]


def options_from(given: Mapping[str, Any], *other_keywords: str) -> Options:
    known = [*(option.name for option in fields(Options)), *other_keywords]
    for name in given.keys() - known:
        hint = suggestion(name, known) or f"the options are {', '.join(known)}"
        raise ArgumentError(f"there is no option `{name}`; {hint}")
    return Options(**given)


def compile(
    text: "str | ir.Module | ir.Kernel | ir.Function", **options: Unpack[OptionValues]
) -> Module:
    """Compiles a program, and checks every function in it that is not generic.

    The options are `int64` and `float64`, each "auto", "emulate" or "native"; `bounds="checked"`
    or "unchecked"; `fast_math=False`, "contract" or True; `optimize=True`; and `emit="wgsl"`
    or "spirv", the language in which the device is given its shaders. `passes` lists functions that
    rewrite each `ir.Kernel` before the built-in passes do. In place of source, it takes IR.
    """
    chosen = options_from(options)
    if isinstance(text, str):
        return Module(program.load(reading.from_text(text, "<string>")), chosen)
    from lanewise.ir.module import source_of

    given = ir.Module([text]) if isinstance(text, ir.Kernel | ir.Function) else text
    if not isinstance(given, ir.Module):
        kind = type(text).__name__
        raise ArgumentError(f"`compile` takes text or IR, not {kind}; use `load` for a file")
    return Module(program.load(source_of(given)), chosen)


def load(path: str | os.PathLike[str], **options: Unpack[OptionValues]) -> Module:
    """Compiles a `.lw` or `.lwir` file. Imports are found beside it; options are `compile`'s."""
    chosen = options_from(options)
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"`load` takes a path, not {type(path).__name__}")
    return Module(program.load(read(Path(path)), Path(path)), chosen)


def read(path: Path) -> Source:
    try:
        return reading.from_file(path)
    except (OSError, ValueError) as problem:
        kind = MissingFileError if isinstance(problem, FileNotFoundError) else UnreadableError
        reason = problem.strerror if isinstance(problem, OSError) else problem
        raise kind(f"cannot read {str(path)[:200]}: {reason}") from None
