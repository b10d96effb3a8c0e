"""Takes plain IR functions to a WGSL library, for a shader that someone writes by hand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from lanewise.base.collector import collector_paused
from lanewise.base.errors import ArgumentError, CompileError, Diagnostic
from lanewise.emit.wgsl.library import emit
from lanewise.emit.wgsl.library_header import Listing, header
from lanewise.emit.wgsl.library_names import LibraryNames
from lanewise.ir import effects
from lanewise.ir.nodes import Function
from lanewise.ir.ops import Effect
from lanewise.ir.target import Options, Target
from lanewise.ir.types import VOID, Type
from lanewise.lowering.library import lower
from lanewise.lowering.obstacles import obstacles
from lanewise.lowering.settings import Settings


@dataclass(frozen=True, slots=True)
class Export:
    """A function that a library is to offer, as its prefix and then `name`."""

    name: str
    function: Function
    doc: str = ""
    """One line for the header."""
    signature: str = ""
    """As its source has it. Without one, the header shows the IR's."""


@dataclass(frozen=True, slots=True)
class Refused:
    """A function that was asked for, and the reasons why it has no IR that could stand alone."""

    name: str
    reasons: Sequence[Diagnostic]


@collector_paused()
def wgsl_library(
    wanted: Sequence[Export | Refused], prefix: str, target: Target, options: Options
) -> str:
    """The library's text. If any function cannot stand alone, it raises the reasons for all."""
    names = LibraryNames(prefix, [each.name for each in wanted])
    settings = Settings(target, options)
    exports = _accepted(wanted, settings)
    functions: list[Function] = []
    for export in exports:  # a function with two names is written twice
        is_repeated = export.function in functions
        functions.append(replace(export.function) if is_repeated else export.function)
    lowered = lower(functions, settings)
    code = emit(lowered, names)

    listings = [
        Listing(wgsl, export.signature or _signature(export), export.doc)
        for export, wgsl in zip(exports, code.signatures, strict=True)
    ]
    types = [
        pair
        for before, after in zip(functions, lowered, strict=True)
        for pair in zip(_types(before), _types(after), strict=True)
    ]
    duties = list(_duties(lowered, functions, code.zero, settings))
    return f"{header(_built_for(settings), listings, types, duties)}\n{code.text}"


def _accepted(wanted: Sequence[Export | Refused], settings: Settings) -> list[Export]:
    if not wanted:
        raise ArgumentError(
            "there is no function for a library; kernels are left out, and so are names that "
            "start with `_` unless `functions=` lists them"
        )
    exports, errors = [], list[Diagnostic]()
    for each in wanted:
        if isinstance(each, Refused):
            errors += each.reasons
        elif found := obstacles(each.function, each.name, settings):
            errors += found
        else:
            exports.append(each)
    if errors and exports:
        others = f"to go without it, pass functions={[export.name for export in exports]}"
        errors[-1] = replace(errors[-1], fix=f"{errors[-1].fix}; {others}")
    if errors:
        raise CompileError(*errors)
    return exports


def _built_for(settings: Settings) -> str:
    fast_math = settings.options.fast_math
    return settings.target.name + (f", with fast_math={fast_math!r}" if fast_math else "")


def _types(function: Function) -> list[Type]:
    return [*(param.type for param in function.params), function.result]


def _signature(export: Export) -> str:
    function = export.function
    params = ", ".join(f"{p.name}: {p.type}" if p.name else str(p.type) for p in function.params)
    return f"{export.name}({params})" + (
        "" if function.result == VOID else f" -> {function.result}"
    )


def _duties(
    lowered: list[Function], sources: list[Function], zero: str, settings: Settings
) -> Iterator[str]:
    """What the caller must supply, for the header."""
    yield "Every argument, since WGSL has no defaults. No binding is needed."
    if zero:
        yield f"For exact floats when all arguments are constants: {zero} = <a 0u from a buffer>;"
    if not settings.options.checks_bounds and any(
        effects.of_function(function) & Effect.FAULTS for function in sources
    ):
        yield 'Arguments that keep every index in bounds, since bounds="unchecked".'
    if settings.target.cuts_loops and any(effects.of_function(f) & Effect.LOOPS for f in lowered):
        yield "Work of at most 65,535 loop trips for 8 lanes, after which this driver ends loops."
