"""`lanewise check FILE.py`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from lanewise.base.errors import CompileError, Diagnostic
from lanewise.cli.sources import as_script, imported
from lanewise.frontend.check.generic_probe import probe
from lanewise.frontend.program import raise_any
from lanewise.frontend.values.declarations import Declaration
from lanewise.module import read
from lanewise.python.collecting import Unparsed, collected
from lanewise.python.decorators import struct_methods
from lanewise.python.methods import Method
from lanewise.python.structs import Description


def checked_declarations(file: Path) -> list[Declaration]:
    """Imports the file, and raises the errors of all that it decorates."""
    read(file)  # raises the usual error if the file cannot be read
    errors: list[Diagnostic] = []
    declarations: list[Declaration] = []
    names: dict[str, Any] = {}
    with as_script(file):
        with collected() as definitions:
            try:
                names = imported(file)
            except CompileError as problem:  # as when the file calls a kernel that has errors
                errors += problem.diagnostics
                click.echo(f"{file} stopped at an error, so the rest of it is unchecked", err=True)
        for definition in definitions:
            for find in _parts_of(definition, names):
                try:
                    declarations.append(found := find())
                    errors += probe(found.unit, found) if found.is_generic else []
                except CompileError as problem:
                    errors += problem.diagnostics
    # A function is checked again for each version of what it captures, with a source of its own.
    raise_any({(str(found.span), found.code): found for found in errors}.values())
    own = (found for found in declarations if Path(found.span.source.name) == file)
    return list({found.span.line: found for found in own}.values())


def _parts_of(definition: Any, names: dict[str, Any]) -> Iterator[Any]:
    """Functions that each check one `def`, and give its declaration."""
    if isinstance(definition, Unparsed):
        yield definition
    elif isinstance(definition, Description):
        yield from struct_methods(definition)
    elif isinstance(definition, Method):
        holders = (x for x in names.values() if any(definition is m for m in _members(type(x))))
        if (instance := next(holders, None)) is None:
            click.echo(f"skipped {definition.__qualname__}, which needs an instance", err=True)
        else:
            yield lambda: definition.__get__(instance)._interface.declaration
    else:
        yield lambda: definition._interface.declaration


def _members(kind: type) -> Iterator[Any]:
    return (member for base in kind.__mro__ for member in vars(base).values())
