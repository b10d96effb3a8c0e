"""Loads a source with everything that it imports, and checks it all."""

from collections.abc import Iterable
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import TypeAlias

from lanewise.base import limits, reading
from lanewise.base.errors import Code, CompileError, Diagnostic, error, suggestion
from lanewise.base.source import NOWHERE, Source
from lanewise.frontend import prebuilt
from lanewise.frontend.check.generic_probe import probe
from lanewise.frontend.check.instances import Instances
from lanewise.frontend.check.unit import Unit
from lanewise.frontend.syntax import tree as s

_LIBRARY_PREFIX = "lanewise."
_PYTHON_MODULES = ("lanewise", "typing", "math", "numpy")

# For each file: its name, its text, and each module that it imports, with that module's index in
# the bundle.
Bundle: TypeAlias = tuple[tuple[str, str, tuple[tuple[str, int], ...]], ...]


def load(source: Source, path: Path | None = None, probe_generics: bool = False) -> Unit:
    """The checked unit for `source`. Its imports are looked for beside `path`."""
    if source.is_ir:
        return prebuilt.unit_of(source)
    units = checked_units(source, path, Instances(), probe_generics)
    raise_errors_of(units)
    return units[0]


def checked_units(
    source: Source, path: Path | None, instances: Instances, probe_generics: bool
) -> list[Unit]:
    """The unit for `source`, then those that it imports. Each keeps its own errors."""
    root = Unit(source, instances)
    paths = {root: path}
    by_path = {path.resolve(): root} if path else {}
    modules: dict[Unit, dict[str, Unit | None]] = {}
    units = [root]
    for unit in units:
        modules[unit] = {}
        for statement in unit.imports:
            modules[unit][statement.module.id] = None
            try:
                found = _find(unit, paths[unit], statement.module)
                if found.resolve() not in by_path:
                    new = by_path[found.resolve()] = Unit(_read(unit, found, statement), instances)
                    paths[new] = found
                    units.append(new)
                modules[unit][statement.module.id] = by_path[found.resolve()]
            except CompileError as problem:
                unit.errors += problem.diagnostics
    _check(units, modules, probe_generics)
    return units


def bundle(root: Unit) -> Bundle:
    """`root` and all that it imports, as plain data."""
    units = root.with_imported()
    return tuple(
        (
            u.source.name,
            u.source.text,
            tuple((k, units.index(m)) for k, m in u.modules.items() if m),
        )
        for u in units
    )


def from_bundle(files: Bundle) -> Unit:
    if (root := Source(*files[0][:2])).is_ir:
        return prebuilt.unit_of(root)
    instances = Instances()
    units = [Unit(Source(name, text), instances) for name, text, _ in files]
    modules: dict[Unit, dict[str, Unit | None]] = {
        unit: {name: units[position] for name, position in imports}
        for unit, (_, _, imports) in zip(units, files, strict=True)
    }
    _check(units, modules, probe_generics=False)
    raise_errors_of(units)
    return units[0]


def _check(
    units: list[Unit], modules: dict[Unit, dict[str, Unit | None]], probe_generics: bool
) -> None:
    root = units[0]
    for unit in _imported_first(units, modules):
        unit.link(modules[unit])
        unit.check()
    for declaration in root.declarations if probe_generics else ():
        root.errors += probe(root, declaration) if declaration.is_generic else []


def raise_errors_of(units: Iterable[Unit]) -> None:
    raise_any(found for unit in units for found in unit.errors)


def raise_any(errors: Iterable[Diagnostic]) -> None:
    """Raises the errors together, once each and in the order of the source."""
    unique = {(found.span, found.code): found for found in reversed(list(errors))}
    ordered = sorted(unique.values(), key=lambda d: (d.span.source.name, d.span.line, d.span.start))
    if len(ordered) >= limits.ERRORS:
        last, note = ordered[limits.ERRORS - 1], ("any further errors are not shown", NOWHERE)
        ordered[limits.ERRORS - 1 :] = [replace(last, notes=(*last.notes, note))]
    if ordered:
        raise CompileError(*ordered)


def _find(unit: Unit, importer: Path | None, module: s.Name) -> Path:
    name = module.id
    if name in _PYTHON_MODULES and not (importer and importer.with_name(f"{name}.lw").is_file()):
        fix = "remove this line: types, `kernel`, `TypeVar` and math functions are built in"
        raise error(Code.IMPORT, f"`{name}` is a Python module", unit.span(module), fix)
    if name.startswith(_LIBRARY_PREFIX):
        folder, name = _library_folder(), name.removeprefix(_LIBRARY_PREFIX)
    elif importer is None:
        message = f"`{name}` cannot be imported, since this text is not in a folder"
        fix = "save it beside that file and use `lw.load`; Python's modules cannot be imported"
        raise error(Code.IMPORT, message, unit.span(module), fix)
    else:
        folder = importer.parent
    path = folder.joinpath(*name.split(".")).with_suffix(".lw")
    if len(name) > 200 or not path.is_file():
        present = [file.stem for file in folder.glob("*.lw")]
        fix = suggestion(name, present) or "imports name `.lw` files, not Python's modules"
        where = "in the library" if name != module.id else f"beside {unit.source.name}"
        raise error(Code.IMPORT, f"there is no `{name}.lw` {where}", unit.span(module), fix)
    return path


def _library_folder() -> Path:
    return Path(str(files("lanewise.frontend") / "library"))


def importable(path: Path | None) -> list[str]:
    """The modules that a file at `path` could import."""
    beside = (file for file in (path.parent.glob("*.lw") if path else ()) if file != path)
    shipped = (_LIBRARY_PREFIX + file.stem for file in _library_folder().glob("*.lw"))
    return sorted([*(file.stem for file in beside), *shipped])


def is_shipped(source: Source) -> bool:
    """Whether it is one of the libraries that come with Lanewise."""
    path = Path(source.name)
    return path.suffix == ".lw" and path.resolve() == (_library_folder() / path.name).resolve()


def _read(unit: Unit, path: Path, statement: s.Import) -> Source:
    try:
        return reading.from_file(path)
    except OSError as problem:
        message = f"{path} cannot be read: {problem.strerror}"
        raise error(Code.IMPORT, message, unit.span(statement.module), "make it readable") from None


def _imported_first(units: list[Unit], modules: dict[Unit, dict[str, Unit | None]]) -> list[Unit]:
    if not units[0].imports:
        return units
    import networkx

    graph: networkx.DiGraph[Unit] = networkx.DiGraph()
    graph.add_nodes_from(units)
    for unit in units:
        for statement in unit.imports:
            if module := modules[unit][statement.module.id]:
                graph.add_edge(unit, module, span=unit.span(statement.module))
    if not networkx.is_directed_acyclic_graph(graph):
        cycle = [edge[:2] for edge in networkx.find_cycle(graph)]
        names = [Path(u.source.name).name for u in (cycle[0][0], *(edge[1] for edge in cycle))]
        message = f"these files import each other: {' -> '.join(names)}"
        fix = "move what they share into a third file"
        raise error(Code.CYCLE, message, graph.edges[cycle[-1]]["span"], fix)
    return list(networkx.lexicographical_topological_sort(graph.reverse(), key=units.index))
