"""`lw.export`: writes the shaders, the manifest, the ES module and its types."""

import json
import os
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from lanewise.base import saving
from lanewise.base.errors import ArgumentError
from lanewise.calls.callables import Compiled
from lanewise.graphs.graph import Graph
from lanewise.module import Module, callable_alone
from lanewise.web import typings
from lanewise.web.graphs import describe_graph
from lanewise.web.manifest import Manifest
from lanewise.web.type_names import distinct

_RUNTIME = ("values.js", "structs.js", "shapes.js", "launches.js", "steps.js", "calls.js")
_HEADER = "// Exported by Lanewise. It needs WebGPU, and nothing else."
_UNUSABLE_NAMES = {
    "lanewise": "the module's own object has that name",
    "then": "`import()` would take the module for a promise",
}


def export(what: Any, directory: str | os.PathLike[str], /, **consts: Any) -> list[Path]:
    """Writes an ES module for browsers into `directory`, and gives the paths of its files.

    `what` is a module, a kernel, a function, the `graph(...)` of a fused function, a list of those,
    or a dict of them by the names to export. Keywords give `Const` values and type variables.
    """
    if not isinstance(directory, str | os.PathLike):
        raise ArgumentError(f"`export` takes a folder's path, not {type(directory).__name__}")
    members = _members(what, consts)
    own = {name: _own_constants(member, consts) for name, member in members.items()}
    for name in consts.keys() - {key for each in own.values() for key in each}:
        raise ArgumentError(f"nothing to be exported has a `Const` or type variable `{name}`")
    return write([(name, members[name], own[name]) for name in members], Path(directory))


def _own_constants(member: Compiled | Graph, consts: Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(member, Graph):
        return {}
    return {k: v for k, v in consts.items() if k in member._interface.static_names}


def _members(what: Any, consts: Mapping[str, Any]) -> dict[str, Compiled | Graph]:
    if isinstance(what, Module):
        return {name: what[name] for name in what if callable_alone(what[name], consts)}
    listed = what if isinstance(what, list | tuple) else [what]
    pairs = (
        what.items()
        if isinstance(what, dict)
        else [(getattr(m, "__name__", ""), m) for m in listed]
    )
    members: dict[str, Compiled | Graph] = {}
    for name, member in pairs:
        if not isinstance(member, Compiled | Graph):
            raise ArgumentError(
                "`export` takes kernels, functions, and the `.graph(...)` of fused functions, not "
                f"{type(member).__name__}"
            )
        if members.setdefault(name, member) is not member:
            raise ArgumentError(f"two exports are named `{name}`; pass a dict that names them")
    return members


def write(
    members: Iterable[tuple[str, Compiled | Graph, Mapping[str, Any]]], directory: Path
) -> list[Path]:
    manifest = Manifest()
    for name, member, consts in members:
        if not isinstance(name, str) or not name.isidentifier() or name in _UNUSABLE_NAMES:
            reason = _UNUSABLE_NAMES.get(name, "it is not an identifier")
            raise ArgumentError(f"nothing can be exported as {name!r}: {reason}; rename it")
        if isinstance(member, Graph):
            manifest.exports[name] = describe_graph(member, manifest)
        else:
            manifest.add(name, member, consts)
    if not manifest.exports:
        raise ArgumentError("there is nothing to export")
    contents = {
        **manifest.wgsl,
        "manifest.json": manifest.text(),
        "index.js": _module(manifest),
        "index.d.ts": _types(manifest),
    }
    paths = {directory / name: text.encode() for name, text in contents.items()}
    saving.save_all(paths, make_folders=True)
    return list(paths)


def _resource(name: str) -> str:
    return (files("lanewise.web") / name).read_text("utf-8")


def _script(data: Any) -> str:
    """JSON that stays text even inside a page's `<script>`."""
    return json.dumps(data).replace("<", "\\u003c")


def _exports(manifest: Manifest) -> str:
    """Writes the `export` statement. It uses aliases, as a user's name may be a reserved word."""
    symbols = {name: f"${k}" for k, name in enumerate(manifest.exports)}
    for key, symbol in typings.struct_symbols(manifest.types.structs).items():
        name = key if key.isidentifier() else "Struct"
        symbols[distinct(name, symbols | _UNUSABLE_NAMES)] = symbol
    return f"export {{ {', '.join(f'{symbol} as {name}' for name, symbol in symbols.items())} }};"


def _module(manifest: Manifest) -> str:
    # The manifest goes through `JSON.parse`, since an object literal treats the key `__proto__`
    # specially.
    compact = json.dumps(json.loads(manifest.text()), separators=(",", ":"))
    shaders = "".join(f"  {_script(k)}: {_script(text)},\n" for k, text in manifest.wgsl.items())
    functions = (f"const ${k} = exported({_script(n)});" for k, n in enumerate(manifest.exports))
    symbols = typings.struct_symbols(manifest.types.structs)
    structs = (f"const {symbol} = exportedStruct({_script(k)});" for k, symbol in symbols.items())
    parts = [
        _HEADER,
        *map(str.rstrip, map(_resource, _RUNTIME)),
        f"const MANIFEST = JSON.parse({_script(compact)});",
        f"const WGSL = {{\n{shaders}}};",
        "\n".join([*structs, *functions, "export { lanewise };", _exports(manifest)]),
    ]
    return "\n\n".join(parts) + "\n"


def _types(manifest: Manifest) -> str:
    writer = typings.Declarations(manifest.types.structs)
    functions = (
        "\n".join(writer.function(f"${k}", described))
        for k, described in enumerate(manifest.exports.values())
    )
    parts = [_HEADER, _resource("base.d.ts").rstrip(), *writer.structs(), *functions]
    return "\n\n".join([*parts, _exports(manifest)]) + "\n"
