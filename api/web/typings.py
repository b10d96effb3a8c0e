"""Writes the module's TypeScript declarations."""

from collections.abc import Iterator
from typing import Any

from lanewise.ir.source import printable
from lanewise.ir.types import SCALARS
from lanewise.web.manifest import Json


def declarations(symbol: str, export: Json) -> Iterator[str]:
    """One overload for each variant, place of the arrays, and way to pass the arguments."""
    text = [export["variants"][0]["signature"], "", *export["doc"].strip().splitlines()]
    # A backslash keeps a user's text from closing the comment or starting a tag.
    lines = (printable(line.strip()).replace("*/", "*\\/").replace("@", "\\@") for line in text)
    comment = "\n".join(["/**", *(f" * {line}".rstrip() for line in lines), " */"])
    for call in export["variants"]:
        parameters = call["parameters"]
        needed = max((k for k, p in enumerate(parameters, 1) if _is_needed(p)), default=0)
        for on_device in (False, True):
            for positional in dict.fromkeys([needed, len(parameters), 0]):
                listed = _listed(call, positional, on_device)
                yield comment
                yield f"declare function {symbol}({listed}): Promise<{_result(call, on_device)}>;"


def _is_needed(parameter: Json) -> bool:
    return parameter["kind"] != "Out" and "default" not in parameter


def _listed(call: Json, positional: int, on_device: bool) -> str:
    parameters = call["parameters"]
    # The underscore keeps a name clear of JavaScript's reserved words.
    listed = [
        f"{p['name']}_: {_argument(call, p, on_device)}" + " | undefined" * (not _is_needed(p))
        for p in parameters[:positional]
    ]
    rest = parameters[positional:]
    keywords = [
        f"{p['name']}{'?' * (not _is_needed(p))}: {_argument(call, p, on_device)}" for p in rest
    ]
    keywords += [f"{name}?: Integer" for name in call["dimensions"] if name.isidentifier()]
    keywords += [f'{name}?: "{type_}"' for name, type_ in call["types"].items()]
    if keywords:
        listed.append(
            f"keywords{'?' * (not any(map(_is_needed, rest)))}: {{ {'; '.join(keywords)} }}"
        )
    return ", ".join(listed)


def _array(name: str) -> str:
    type_ = SCALARS[name]
    if type_.kind == "f" and type_.bits > 16:
        return f"Float{type_.bits}Array"
    return f"{'Big' * (type_.bits == 64)}{'Int' if type_.kind == 'i' else 'Uint'}{type_.bits}Array"


def _scalar(type_: Any) -> str:
    if isinstance(type_, str):
        return {"b": "boolean", "f": "number"}.get(SCALARS[type_].kind, "Integer")
    items = type_["tuple"] if "tuple" in type_ else [type_["vector"]] * type_["size"]
    return f"readonly [{', '.join(map(_scalar, items))}]"


def _data(type_: Any, is_written: bool, on_device: bool, or_scalar: bool) -> str:
    if isinstance(type_, dict) and "tuple" in type_:
        items = (_data(item, is_written, on_device, or_scalar) for item in type_["tuple"])
        return f"readonly [{', '.join(items)}]"
    element = type_ if isinstance(type_, str) else type_["vector"]
    forms = [_array(element), *["GPUBuffer"] * on_device]
    forms += [f"Nested<{_scalar(element)}>"] * (not is_written)
    return f"Shaped<{' | '.join(forms)}>" + f" | {_scalar(type_)}" * or_scalar


def _argument(call: Json, p: Json, on_device: bool) -> str:
    if p["kind"] == "scalar" and call["kind"] != "function":
        return _scalar(p["type"])
    return _data(p["type"], p["kind"].endswith("Out"), on_device, p["kind"] == "scalar")


def _result(call: Json, on_device: bool) -> str:
    def of(type_: Any, is_scalar: bool = False) -> str:
        if isinstance(type_, dict) and "tuple" in type_:
            return f"[{', '.join(map(of, type_['tuple']))}]"
        element = type_ if isinstance(type_, str) else type_["vector"]
        if is_scalar and not on_device:
            is_big = SCALARS[element].is_integer and SCALARS[element].bits == 64
            return "bigint" if is_big else "boolean" if element == "bool" else "number"
        return f"Result<{'GPUBuffer' if on_device else _array(element)}>"

    def of_graph(tree: Any) -> str:
        if isinstance(tree, list):
            return f"[{', '.join(map(of_graph, tree))}]"
        array = None if tree is None else call["arrays"][tree]
        return of(array["type"], not array["shape"]) if array else "void"

    if call["kind"] != "kernel":
        return of(call["result"]) if call["kind"] == "function" else of_graph(call["results"])
    results = [of(p["type"]) for p in call["parameters"] if p["kind"] == "Out"]
    return f"[{', '.join(results)}]" if results[1:] else results[0] if results else "void"
