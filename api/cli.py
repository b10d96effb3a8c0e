"""The `lanewise` command."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import lanewise as lw
from lanewise import cli_devices, cli_values
from lanewise.callables import Compiled, target_named
from lanewise.frontend import program
from lanewise.frontend.declarations import Kind
from lanewise.ir import disk_cache
from lanewise.ir.errors import ArgumentError, counted, suggestion
from lanewise.lowering.passes import STAGES
from lanewise.module import read


class _Commands(click.Group):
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


def _compiler_options(command: Any) -> Any:
    for option in (
        click.option("--optimize/--no-optimize", default=True, help="Run the optional passes."),
        click.option("--fast-math", is_flag=True, help="Use the device's own float functions."),
        click.option("--bounds", type=click.Choice(["checked", "unchecked"]), default="checked"),
        click.option("--float64", type=click.Choice(["emulate", "native"]), default="emulate"),
        click.option("--int64", type=click.Choice(["emulate", "native"]), default="emulate"),
    ):
        command = option(command)
    return command


def _callables(module: lw.Module) -> dict[str, Compiled]:
    return {name: module[name] for name in module if isinstance(module[name], Compiled)}


def _find(module: lw.Module, name: str, file: Path) -> Compiled:
    found = _callables(module)
    if name not in found:
        hint = suggestion(name, found) or f"it has {', '.join(found) or 'none'}"
        raise ArgumentError(f"{file} has no kernel or function `{name}`; {hint}")
    return found[name]


def _chosen(
    file: Path, words: tuple[str, ...], options: dict[str, Any]
) -> Iterator[tuple[Compiled, dict[str, Any]]]:
    """What `[NAME] [ARG=VALUE]...` picks: one callable, or all that Python can call as they are."""
    named = bool(words) and "=" not in words[0]
    texts = cli_values.split_assignments(words[named:])
    if texts and not named:
        raise click.UsageError("say which NAME the values are for")
    module = lw.load(file, **options)
    for compiled in [_find(module, words[0], file)] if named else _callables(module).values():
        parameters = compiled._declaration.parameters
        needs = [p for p in parameters if p.kind is Kind.CONST and p.default is None]
        if not named and needs:
            click.echo(f"skipped {compiled.__name__}, which needs {needs[0].name}=VALUE", err=True)
        elif named or isinstance(compiled, lw.Kernel) or not any(p.is_array for p in parameters):
            yield compiled, cli_values.read_arguments(compiled, texts)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(lw.__version__, prog_name="lanewise")
def commands() -> None:
    """Compile, run and inspect Lanewise kernels."""


@commands.command()
@click.argument("file", type=Path)
@click.argument("name")
@click.argument("arguments", nargs=-1, metavar="[ARG=VALUE]...")
@click.option("-o", "--output", type=Path, metavar="OUT.npz", help="Save the results there.")
@click.option("--device", help="A backend, an index, or part of a name.")
@click.option("--check", is_flag=True, help="Run on the reference, looking for races.")
@_compiler_options
def run(
    file: Path,
    name: str,
    arguments: tuple[str, ...],
    output: Path | None,
    device: str | None,
    check: bool,
    **options: Any,
) -> None:
    """Run a kernel or function. A VALUE is a number, a [list] or a .npy file."""
    if output is not None and output.suffix.lower() != ".npz":
        raise click.BadParameter("the file's name must end in .npz", param_hint="-o")
    texts = cli_values.split_assignments(arguments)
    compiled = _find(lw.load(file, **options), name, file)
    values = cli_values.with_writable_arrays(compiled, cli_values.read_arguments(compiled, texts))
    if check and device:
        raise click.UsageError("--check runs on the reference, so it takes no --device")
    with lw.device("reference" if check else device):
        returned = (compiled.check if check else compiled)(**values)
    results = cli_values.named_results(compiled, values, returned)
    if output is not None:
        cli_values.save(output, results)
        click.echo(f"wrote {', '.join(results) or 'no arrays'} to {output}", err=True)
        return
    for label, array in results.items():
        click.echo(f"{label} = {cli_values.show(array)}")


@commands.command()
@click.argument("file", type=Path)
def check(file: Path) -> None:
    """Report every error in FILE. Generic code is checked for each type that it lists."""
    found = program.load(read(file), file, probe_generics=True).declarations
    kernels = sum(declaration.is_kernel for declaration in found)
    summary = f"{counted(kernels, 'kernel')} and {counted(len(found) - kernels, 'function')}"
    click.echo(f"{file}: no errors in {summary}", err=True)


@commands.command()
@click.argument("file", type=Path)
@click.argument("words", nargs=-1, metavar="[NAME] [CONST=VALUE]...")
@click.option("--stage", type=click.Choice([*STAGES, "lowered"]), help="Print the IR after it.")
@click.option("--target", default="webgpu", help='"webgpu" (the default) or a device.')
@_compiler_options
def emit(
    file: Path, words: tuple[str, ...], stage: str | None, target: str, **options: Any
) -> None:
    """Print the WGSL of NAME, or of everything in FILE, each as a module of its own."""
    listings = []
    for compiled, consts in _chosen(file, words, options):
        shown, where = compiled._shown(consts), target_named(target)
        listings.append(shown.ir(stage, where) if stage else shown.shader(where).text)
    click.echo("\n".join(listings), nl=False)


@commands.command()
@click.argument("file", type=Path)
@click.argument("words", nargs=-1, metavar="[NAME] [ARG=VALUE]...")
@click.option("--device", help='A backend, an index, part of a name, or "all".')
@click.option(
    "--examples", type=click.IntRange(1), default=100, help="Drawn inputs, after the edges."
)
@click.option("--seed", type=int, default=0)
@click.option("--ulps", type=click.FloatRange(0), help="The budget for floats, in ULP.")
@click.option("--rtol", type=click.FloatRange(0), help="The budget for floats, relative.")
@_compiler_options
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
    for compiled, given in _chosen(file, words, options):
        try:
            count = assert_parity(
                compiled,
                given=given,
                ulps=ulps,
                rtol=rtol,
                devices=device,
                examples=examples,
                seed=seed,
            )
            click.echo(f"ok    {compiled.__name__}: {counted(count, 'input')}")
            outcomes.append(True)
        except (AssertionError, lw.CompileError) as failure:
            click.echo(f"FAIL  {compiled.__name__}: {failure}\n")
            outcomes.append(False)
    if not outcomes:
        raise ArgumentError(f"{file} has nothing to test")
    sys.exit(not all(outcomes))


@commands.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def devices(as_json: bool) -> None:
    """List the devices, best first, with their features, limits and probe results."""
    records = cli_devices.records()
    click.echo(
        json.dumps(records, indent=2) if as_json else "\n".join(map(cli_devices.show, records))
    )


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
