"""The `lanewise` command."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

import lanewise as lw
from lanewise.base import disk_cache, saving
from lanewise.base.errors import ArgumentError, counted
from lanewise.cli import array_files, code_commands, device_list, sources, value_text
from lanewise.cli.options import compiler_options, target_option
from lanewise.cli.progress import progress
from lanewise.frontend import program
from lanewise.module import read
from lanewise.runtime import registry


class _Commands(click.Group):
    """The group of commands. It turns an error into a message and an exit status of 1."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except lw.CompileError as problem:
            click.echo(str(problem), err=True)
        except lw.LanewiseError as problem:
            click.echo(f"error: {problem}", err=True)
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as problem:
            click.echo(f"error: {problem}", err=True)
        except MemoryError:
            click.echo("error: this machine has too little memory for these arrays", err=True)
        ctx.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(lw.__version__, prog_name="lanewise")
def commands() -> None:
    """Compile, run and inspect Lanewise kernels."""


@commands.command()
@click.argument("file", type=Path)
@click.argument("name")
@click.argument("arguments", nargs=-1, metavar="[ARG=VALUE | ARGS.npz]...")
@click.option("-o", "--output", type=Path, metavar="OUT.npz", help="Save the results there.")
@click.option("--device", help="A backend, an index, or part of a name.")
@click.option("--check", is_flag=True, help="Run on the reference, looking for races.")
@compiler_options
def run(
    file: Path,
    name: str,
    arguments: tuple[str, ...],
    output: Path | None,
    device: str | None,
    check: bool,
    **options: Any,
) -> None:
    """Run a kernel or function.

    A VALUE is a number, a [list], a struct such as "(dt=0.1, steps=3)", FILE.npy or FILE.npz:KEY.
    ARGS.npz gives each parameter the array of its name.
    """
    if output is not None and output.suffix.lower() != ".npz":
        raise click.BadParameter("the file's name must end in .npz", param_hint="-o")
    if check and device:
        raise click.UsageError("--check runs on the reference, so it takes no --device")
    archives = list(filter(array_files.is_archive_of_arguments, arguments))
    texts = value_text.split_assignments(word for word in arguments if word not in archives)
    with progress(f"compiling {file}") as shown:
        compiled = sources.find(sources.members_of(file, options), name, file)
        shown.doing("reading the arguments")
        names = {
            *compiled._interface.parameters,
            *compiled._interface.declaration.dimensions,
        } - texts.keys()
        values = array_files.load_arguments(map(Path, archives), names)
        values |= value_text.read_arguments(compiled, texts)
        values = value_text.with_writable_arrays(compiled, values)
        shown.doing(f"running {name}")
        with lw.device("reference" if check else device):
            returned = (compiled.check if check else compiled)(**values)
        results = value_text.named_results(compiled, values, returned)
        if output is not None:
            shown.doing(f"writing {output}")
            array_files.save(output, results)
    if output is not None:
        click.echo(f"wrote {', '.join(results) or 'no arrays'} to {output}", err=True)
        return
    for label, array in results.items():
        click.echo(f"{label} = {value_text.show(array)}")


@commands.command()
@click.argument("file", type=Path)
def check(file: Path) -> None:
    """Report every error in FILE. Generic code is checked for each type that it lists.

    A FILE.py is imported, and its decorated functions are checked.
    """
    if file.suffix == ".py":
        from lanewise.cli.python_check import checked_declarations

        found = checked_declarations(file)
    else:
        found = program.load(read(file), file, probe_generics=True).declarations
    kernels = sum(declaration.is_kernel for declaration in found)
    summary = f"{counted(kernels, 'kernel')} and {counted(len(found) - kernels, 'function')}"
    click.echo(f"{file}: no errors in {summary}", err=True)


@commands.command()
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # some editors add it
def lsp() -> None:
    """Serve an editor, by the Language Server Protocol on stdin and stdout."""
    if find_spec("pygls") is None:
        raise ArgumentError('the language server needs pygls: pip install "lanewise[lsp]"')
    from lanewise.lsp.server import server

    server.start_io()


commands.add_command(code_commands.emit)
commands.add_command(code_commands.opt)


@commands.command()
@click.argument("file", type=Path)
@click.argument("words", nargs=-1, metavar="[NAME [CONST=VALUE]...]")
@click.option("-o", "--output", type=Path, metavar="OUT.html", required=True, help="The page.")
@target_option
@compiler_options
def explain(file: Path, words: tuple[str, ...], output: Path, target: str, **options: Any) -> None:
    """Write one HTML page with the source, the IR and the WGSL side by side.

    A FILE.py is imported. For a fused function in it, give each argument, as in x=u64[1024].
    """
    from lanewise.explain.page import page_of

    if output.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("the file's name must end in .html", param_hint="-o")
    with progress(f"compiling {file}") as shown:
        found = sources.chosen_or_graph(file, words, options)
        if not found:
            raise ArgumentError(f"{file} has nothing to explain")
        if isinstance(found, list):
            each = shown.through(found, lambda one: f"compiling {one[0]}")
            page = page_of([compiled._view(target, consts) for _, compiled, consts in each])
        else:
            page = found.explain()
        saving.save_all({output: page.encode(errors="replace")})
    click.echo(f"wrote {output}", err=True)


@commands.command()
@click.argument("file", type=Path)
@click.argument("words", nargs=-1, metavar="[NAME [CONST=VALUE]...]")
@click.option("-o", "--output", type=Path, metavar="DIR", required=True, help="The folder.")
@compiler_options
def export(file: Path, words: tuple[str, ...], output: Path, **options: Any) -> None:
    """Write an ES module for browsers, with its types, shaders and manifest.

    A FILE.py is imported. For a fused function in it, give each argument, as in x=u64[1024].
    """
    from lanewise.web.exporting import write

    with progress(f"compiling {file}") as shown:
        found = sources.chosen_or_graph(file, words, options)
        members: list[Any] = found if isinstance(found, list) else [(words[0], found, {})]
        write(shown.through(members, lambda each: f"compiling {each[0]}"), output)
    click.echo(f"exported {', '.join(name for name, *_ in members)} to {output}", err=True)


@commands.command()
@click.argument("file", type=Path)
@click.argument("words", nargs=-1, metavar="[NAME [ARG=VALUE]...]")
@click.option("--device", help='A backend, an index, part of a name, or "all".')
@click.option(
    "--examples", type=click.IntRange(1), default=100, help="Drawn inputs, after the edges."
)
@click.option("--seed", type=int, default=0)
@click.option("--ulps", type=click.FloatRange(0), help="The budget for floats, in ULP.")
@click.option("--rtol", type=click.FloatRange(0), help="The budget for floats, relative.")
@compiler_options
def test(
    file: Path,
    words: tuple[str, ...],
    device: str | None,
    examples: int,
    seed: int,
    ulps: float | None,
    rtol: float | None,
    **options: Any,
) -> None:
    """Hold each kernel and function on the device against the reference, on drawn inputs."""
    try:
        from lanewise.testing import assert_parity
    except ImportError as problem:
        raise ArgumentError(str(problem)) from None
    outcomes = []
    settings: Any = {"ulps": ulps, "rtol": rtol, "devices": device, "examples": examples}
    with progress(f"compiling {file}") as shown:
        found = sources.chosen(file, words, options)
        for name, compiled, given in shown.through(found, lambda each: f"testing {each[0]}"):
            try:
                count = assert_parity(compiled, given=given, seed=seed, **settings)
                shown.echo(f"ok    {name}: {counted(count, 'input')}")
                outcomes.append(True)
            except (AssertionError, lw.CompileError) as failure:
                shown.echo(f"FAIL  {name}: {failure}\n")
                outcomes.append(False)
    if not outcomes:
        raise ArgumentError(f"{file} has nothing to test")
    sys.exit(not all(outcomes))


@commands.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--test", "tests", is_flag=True, help="Then hold the default device to numpy.")
def devices(as_json: bool, tests: bool) -> None:
    """List the devices, best first, with their features, limits and probe results."""
    if as_json and tests:
        raise click.UsageError("--test prints a report as text, so it cannot go with --json")
    records = device_list.records()
    click.echo(
        json.dumps(records, indent=2) if as_json else "\n".join(map(device_list.show, records))
    )
    if tests:
        from lanewise.cli import conformance

        lines, has_passed = conformance.report(registry.device())
        click.echo("\n".join(["", *lines]))
        sys.exit(not has_passed)


@commands.command()
@click.option("--clear", is_flag=True, help="Delete every entry first.")
def cache(clear: bool) -> None:
    """Show where the disk cache is, and how large."""
    if clear:
        disk_cache.clear()
    entries = list(disk_cache.entries())
    kernels = sum(path.name.startswith("kernel-") for path, _ in entries)
    size = sum(found.st_size for _, found in entries)
    click.echo(
        f"{disk_cache.folder()}: {counted(len(entries), 'entry', 'entries')} "
        f"({counted(kernels, 'kernel')}), {size / 2**20:.1f} of {disk_cache.LIMIT_BYTES >> 20} MiB"
    )


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # A name that the terminal's encoding lacks must not turn a message into a traceback.
        getattr(stream, "reconfigure", lambda errors: None)(errors="backslashreplace")
    commands(prog_name="lanewise")
