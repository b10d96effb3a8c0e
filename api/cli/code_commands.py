"""The commands that print code: `emit` and `opt`."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import lanewise as lw
from lanewise import ir
from lanewise.base import saving
from lanewise.base.errors import ArgumentError
from lanewise.calls.callables import target_named
from lanewise.cli import sources, value_text
from lanewise.cli.options import compiler_options, target_option
from lanewise.cli.progress import progress
from lanewise.ir.nodes import heading_of
from lanewise.ir.target import Options
from lanewise.ir.validate import validate
from lanewise.lowering import passes
from lanewise.lowering.settings import Settings
from lanewise.module import read
from lanewise.programs import elementwise


def _prints_code(command: Callable[..., None]) -> click.Command:
    for option in (
        compiler_options,
        target_option,
        click.option("--color/--no-color", default=None, help="By default, only in a terminal."),
        click.option("-o", "--output", type=Path, metavar="OUT", help="Save it there."),
        click.argument("words", nargs=-1, metavar="[NAME [CONST=VALUE]...]"),
        click.argument("file", type=Path),
    ):
        command = option(command)
    return click.command()(command)


@_prints_code
@click.option("--format", "language", type=click.Choice(["wgsl", "spirv"]), default="wgsl")
@click.option("--library", is_flag=True, help="Print functions to paste into a shader.")
@click.option("--prefix", help='What the names in a library start with; by default "lw_".')
@click.option(
    "--stage", type=click.Choice([*passes.STAGES, "lowered"]), help="Print the IR after it."
)
@click.option("--diff", is_flag=True, help="Print what the pass of --stage changed.")
@click.option("--source", is_flag=True, help="Interleave the source as comments.")
def emit(
    file: Path,
    words: tuple[str, ...],
    output: Path | None,
    color: bool | None,
    target: str,
    language: str,
    library: bool,
    prefix: str | None,
    stage: str | None,
    diff: bool,
    source: bool,
    **options: Any,
) -> None:
    """Print the WGSL of NAME, or of everything in FILE, each as a module of its own.

    A library takes any number of NAMEs.
    """
    from lanewise.explain import listings

    if diff and (source or not stage):
        raise click.UsageError("--diff needs --stage, and takes no --source")
    if library and language == "spirv":
        raise click.UsageError("a library is WGSL, so --library takes no --format spirv")
    if (library or language == "spirv") and (stage or source):
        raise click.UsageError("--library and --format spirv take no --stage or --source")
    if prefix is not None and not library:
        raise click.UsageError("--prefix needs --library")
    if language == "spirv" and not output and sys.stdout.isatty():
        raise click.UsageError("SPIR-V is binary, so say where to save it: -o OUT.spv")
    code: str | bytes
    with progress(f"compiling {file}") as shown:
        found = [] if library else sources.chosen(file, words, options)
        each, where = shown.through(found, lambda one: f"compiling {one[0]}"), target_named(target)
        if library:
            code = _library(file, words, "lw_" if prefix is None else prefix, target, options)
        elif language == "spirv":
            code = _spirv(file, found, target)
        elif stage and diff:
            texts = [listings.difference(c._shown(consts), stage, where) for _, c, consts in each]
            code = "\n".join(filter(None, texts))
        elif stage:
            members = [_renamed(c._after(stage, where, consts), name) for name, c, consts in each]
            code = listings.ir_code(members, source)
        else:
            texts = [listings.wgsl_code(c._shown(consts), where, source) for _, c, consts in each]
            code = "\n".join(texts)
    if diff and not code:
        click.echo(f"`{stage}` changed nothing", err=True)
    _deliver(code, "diff" if diff else "ir" if stage else "wgsl", file, output, color)


def _spirv(file: Path, found: sources.Chosen, target: str) -> bytes:
    if len(found) != 1:
        names = ", ".join(name for name, *_ in found) or "none"
        raise ArgumentError(f"a SPIR-V module holds one kernel, so give a NAME; {file} has {names}")
    ((_, compiled, consts),) = found
    return compiled.spirv(target, **consts)


def _library(
    file: Path, words: tuple[str, ...], prefix: str, target: str, options: dict[str, Any]
) -> str:
    sources.refuse_python(file)
    module, consts = lw.load(file, **options), dict[str, Any]()
    texts = value_text.split_assignments(word for word in words if "=" in word)
    for function in (module[name] for name in module if isinstance(module[name], lw.Function)):
        own = {k: text for k, text in texts.items() if k in function._interface.static_names}
        consts |= value_text.read_arguments(function, own)
    names = [word for word in words if "=" not in word] or None
    return lw.Module.wgsl_library(module, prefix, names, target, **(texts | consts))


def _renamed(member: ir.Kernel | ir.Function, name: str) -> ir.Kernel | ir.Function:
    """`member` under the name that its module has for it, which an import may have changed."""
    if isinstance(member, ir.Function) and heading_of(member).name != name:
        return replace(member, heading=replace(heading_of(member), name=name))
    if isinstance(member, ir.Kernel) and member.heading and member.name != name:
        return replace(member, name=name, heading=replace(member.heading, name=name))
    return member


@_prints_code
@click.option("--passes", "names", default="", metavar="A,B", help="The passes to run, in order.")
def opt(
    file: Path,
    words: tuple[str, ...],
    output: Path | None,
    color: bool | None,
    target: str,
    names: str,
    **options: Any,
) -> None:
    """Read source or IR of any stage, run the passes that are named, and print the IR."""
    steps = passes.named([name.strip() for name in names.split(",") if name.strip()])
    settings, results = Settings(target_named(target), Options(**options)), []
    with progress(f"compiling {file}"):
        for member in _members(file, words, options):
            kernel = member if isinstance(member, ir.Kernel) else elementwise.kernel_for(member)
            if steps:
                validate(kernel, settings.target, settings.options)
            for step in steps:
                kernel = passes.run_alone(step, kernel, settings)
            function = isinstance(member, ir.Function) and elementwise.function_of(kernel)
            results.append(function or kernel)
    _deliver(str(ir.Module(results)), "ir", file, output, color)


def _members(
    file: Path, words: tuple[str, ...], options: dict[str, Any]
) -> list[ir.Kernel | ir.Function]:
    from lanewise.ir.module import from_source

    sources.refuse_python(file)
    if not (source := read(file)).is_ir:
        found, target = sources.chosen(file, words, options), target_named("webgpu")
        return [_renamed(c._after("frontend", target, consts), name) for name, c, consts in found]
    ir.verify(module := from_source(source))
    by_name = {name: module[name] for name in module}
    return [sources.find(by_name, name, file) for name in dict.fromkeys(words or by_name)]


def _deliver(
    code: str | bytes, language: str, file: Path, output: Path | None, color: bool | None
) -> None:
    if output:
        if output.exists() and output.samefile(file):
            raise ArgumentError(f"{output} is the file being read, so it is not overwritten")
        saving.save_all({output: code.encode(errors="replace") if isinstance(code, str) else code})
        click.echo(f"wrote {output}", err=True)
        return
    is_coloured = color or (
        color is None and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    )
    if is_coloured and isinstance(code, str):
        from lanewise.explain.listings import for_terminal

        code = for_terminal(code, language)
    elif isinstance(code, str) and not sys.stdout.isatty():
        code = code.encode(errors="replace")  # Windows would give a pipe its own code page
    click.echo(code, nl=False, color=color)
