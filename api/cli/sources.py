"""Finds what a command's `FILE [NAME] [ARG=VALUE]...` stands for."""

import runpy
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import lanewise as lw
from lanewise.base.errors import ArgumentError, suggestion
from lanewise.calls.callables import Compiled
from lanewise.cli import value_text
from lanewise.ir.target import Options
from lanewise.module import callable_alone, read

if TYPE_CHECKING:
    from lanewise.graphs.graph import Graph

Chosen = list[tuple[str, Compiled, dict[str, Any]]]


def find(members: Mapping[str, Any], name: str, file: Path) -> Any:
    if name not in members:
        hint = suggestion(name, members) or f"it has {', '.join(members) or 'none'}"
        raise ArgumentError(f"{file} has no kernel or function `{name}`; {hint}")
    return members[name]


def refuse_python(file: Path) -> None:
    if file.suffix == ".py":
        raise ArgumentError(f"{file} is Python, which only `check`, `explain` and `export` take")


def members_of(file: Path, options: dict[str, Any]) -> dict[str, Compiled]:
    refuse_python(file)
    module = lw.load(file, **options)
    return {name: module[name] for name in module if isinstance(module[name], Compiled)}


def _split(words: tuple[str, ...]) -> tuple[str | None, dict[str, str]]:
    named = bool(words) and "=" not in words[0]
    texts = value_text.split_assignments(words[1:] if named else words)
    if texts and not named:
        raise click.UsageError("say which NAME the values are for")
    return words[0] if named else None, texts


def chosen(file: Path, words: tuple[str, ...], options: dict[str, Any]) -> Chosen:
    """Gives the kernel or function that `words` names, or else all that need no more values."""
    name, texts = _split(words)
    return _picked(members_of(file, options), file, name, texts)


def _picked(
    members: Mapping[str, Any], file: Path, name: str | None, texts: dict[str, str]
) -> Chosen:
    if name:
        compiled = find(members, name, file)
        return [(name, compiled, value_text.read_arguments(compiled, texts))]
    for own, member in members.items():
        needs = (
            member._interface.lacking_constants() if isinstance(member, Compiled) else ["its ARG"]
        )
        if needs:
            click.echo(f"skipped {own}, which needs {needs[0]}=VALUE", err=True)
    return [(own, member, {}) for own, member in members.items() if callable_alone(member)]


def chosen_or_graph(
    file: Path, words: tuple[str, ...], options: dict[str, Any]
) -> "Chosen | Graph":
    """Like `chosen`, but a `.py` file is imported, and its fused functions can be named too."""
    if file.suffix != ".py":
        return chosen(file, words, options)
    from lanewise.graphs.fused import Fused

    name, texts = _split(words)
    read(file)  # raises the usual error if the file cannot be read
    changed = {name: value for name, value in options.items() if value != getattr(Options(), name)}
    with as_script(file):
        names = imported(file)
        members = {k: v for k, v in names.items() if isinstance(v, Compiled | Fused)}
        if name and isinstance(fused := find(members, name, file), Fused):
            if changed:
                raise ArgumentError("a fused function takes no options; give them to its kernels")
            return fused.graph(
                **{k: value_text.example(k, text, names) for k, text in texts.items()}
            )
        found = _picked(members, file, name, texts)
        return [(own, each._with_options(**changed), consts) for own, each, consts in found]


def _root_of(file: Path) -> Path:
    """The folder from which Python would import it: its own, or the one above its packages."""
    return next(up for up in file.resolve().parents if not (up / "__init__.py").exists())


def imported(file: Path) -> dict[str, Any]:
    name = ".".join(file.resolve().with_suffix("").relative_to(_root_of(file)).parts)
    return runpy.run_path(str(file), run_name=name)


@contextmanager
def as_script(file: Path) -> Iterator[None]:
    argv, path = sys.argv, sys.path
    sys.argv, sys.path = [str(file)], [str(_root_of(file)), str(file.parent), *path]
    try:
        with redirect_stdout(sys.stderr):
            yield
    except lw.CompileError:
        raise
    except (Exception, SystemExit) as problem:  # the user's own Python may raise anything
        frames = traceback.extract_tb(problem.__traceback__)
        line = next((f":{f.lineno}" for f in reversed(frames) if f.filename == str(file)), "")
        if isinstance(problem, lw.LanewiseError):
            raise ArgumentError(f"{file}{line}: {problem}" if line else str(problem)) from None
        text = str(problem)
        if isinstance(problem, SyntaxError) and problem.filename == str(file):
            line, text = f":{problem.lineno}:{problem.offset}", problem.msg
        raise ArgumentError(f"{file}{line}: {type(problem).__name__}: {text}") from None
    finally:
        sys.argv, sys.path = argv, path
