"""Writes the module's TypeScript declarations."""

import json
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

from lanewise.base.source import printable
from lanewise.ir.types import SCALARS, holds
from lanewise.web.manifest import Json

_TYPED = [
    name for name, t in SCALARS.items() if not t.parts and name not in ("bool", "f16", "bf16")
]
_INHERITED = frozenset(
    {"constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable"}
    | {"toLocaleString", "toString", "valueOf"}
)


class Form(Enum):
    """What a call is given, which decides what it returns."""

    SCALARS = auto()
    ARRAYS = auto()
    BUFFERS = auto()


def declarations(symbol: str, export: Json) -> Iterator[str]:
    """One overload for each variant, form, and number of positional arguments."""
    text = [export["variants"][0]["signature"], "", *export["doc"].strip().splitlines()]
    # A backslash keeps a user's text from closing the comment or starting a tag.
    lines = (printable(line.strip()).replace("*/", "*\\/").replace("@", "\\@") for line in text)
    comment = "\n".join(["/**", *(f" * {line}".rstrip() for line in lines), " */"])
    for call in export["variants"]:
        for form in Form:
            if form is not Form.SCALARS or call["kind"] == "function":
                for positional in range(len(call["parameters"]), -1, -1):
                    listed = _listed(call, positional, form)
                    yield comment
                    yield f"declare function {symbol}({listed}): Promise<{_result(call, form)}>;"


def _is_needed(parameter: Json) -> bool:
    return parameter["kind"] != "Out" and "default" not in parameter


def _listed(call: Json, positional: int, form: Form) -> str:
    parameters = call["parameters"]
    listed = [
        f"{_label(p['name'], k)}: {_argument(call, p, form)}"
        + ("" if _is_needed(p) else " | undefined")
        for k, p in enumerate(parameters[:positional])
    ]
    rest = parameters[positional:]
    keywords = [_property(p["name"], _argument(call, p, form), _is_needed(p)) for p in rest]
    keywords += [_property(name, "Integer") for name in call["dimensions"] if name.isidentifier()]
    keywords += [_property(name, f'"{type_}"') for name, type_ in call["types"].items()]
    if keywords:
        optional = "" if any(map(_is_needed, rest)) else "?"
        listed.append(f"keywords{optional}: {{ {'; '.join(keywords)} }}")
    return ", ".join(listed)


def _is_plain(name: str) -> bool:
    """Whether `name` is an ASCII identifier. TypeScript's support for other letters varies."""
    return name.isascii() and name.isidentifier()


def _label(name: str, position: int) -> str:
    """Names a positional parameter. The underscore avoids JavaScript's reserved words."""
    return f"{name}_" if _is_plain(name) else f"${position}"


def _property(name: str, type_: str, is_needed: bool = False) -> str:
    if name in _INHERITED and not is_needed:
        # An object that leaves the keyword out still inherits a method of this name.
        type_ += " | Function"
    return f"{name if _is_plain(name) else json.dumps(name)}{'' if is_needed else '?'}: {type_}"


def _array(name: str) -> str:
    type_ = SCALARS[name]
    if type_.kind == "f" and type_.bits > 16:
        return f"Float{type_.bits}Array"
    big = "Big" if type_.bits == 64 else ""
    return f"{big}{'Int' if type_.kind == 'i' else 'Uint'}{type_.bits}Array"


def _scalar(type_: Any) -> str:
    if isinstance(type_, str):
        return {"b": "boolean", "f": "number"}.get(SCALARS[type_].kind, "Integer")
    if "wide" in type_:
        return "Integer"
    items = type_["tuple"] if "tuple" in type_ else [type_["vector"]] * type_["size"]
    return f"readonly [{', '.join(map(_scalar, items))}]"


def _data(type_: Any, p: Json, form: Form) -> str:
    if isinstance(type_, dict) and "tuple" in type_:
        items = (_data(item, p, form) for item in type_["tuple"])
        return f"readonly [{', '.join(items)}]"
    element = type_ if isinstance(type_, str) else type_["vector"]
    forms = [_array(element)]
    forms += ["GPUBuffer"] if form is Form.BUFFERS else []
    forms += ["Uint8ClampedArray"] if element == "u8" else []
    if "wide" in p or (isinstance(type_, dict) and "wide" in type_):
        forms += [] if p["kind"].endswith("Out") else ["Nested<Integer>"]
    elif not p["kind"].endswith("Out"):
        # An array that chooses a type variable must lead to its own overload.
        narrower = (
            [] if "variable" in p else [t for t in _TYPED if holds(SCALARS[element], SCALARS[t])]
        )
        forms += [*map(_array, narrower), f"Nested<{_scalar(element)}>"]
    shaped = f"Shaped<{' | '.join(dict.fromkeys(forms))}>"
    return f"{shaped} | {_scalar(type_)}" if p["kind"] == "scalar" else shaped


def _argument(call: Json, p: Json, form: Form) -> str:
    if p["kind"] == "scalar" and (call["kind"] != "function" or form is Form.SCALARS):
        return _scalar(p["type"])
    return "undefined" if form is Form.SCALARS else _data(p["type"], p, form)


def _result(call: Json, form: Form) -> str:
    def of(type_: Any, is_scalar: bool = False) -> str:
        if isinstance(type_, dict) and "tuple" in type_:
            return f"[{', '.join(map(of, type_['tuple']))}]"
        element = type_ if isinstance(type_, str) else type_["vector"]
        if form is Form.SCALARS and isinstance(type_, dict) and "wide" in type_:
            return "bigint"
        is_scalar |= form is Form.SCALARS and isinstance(type_, str)
        if is_scalar and form is not Form.BUFFERS:
            is_big = SCALARS[element].is_integer and SCALARS[element].bits == 64
            return "bigint" if is_big else "boolean" if element == "bool" else "number"
        return f"Result<{'GPUBuffer' if form is Form.BUFFERS else _array(element)}>"

    def of_graph(tree: Any) -> str:
        if isinstance(tree, list):
            return f"[{', '.join(map(of_graph, tree))}]"
        array = None if tree is None else call["arrays"][tree]
        return of(array["type"], not array["shape"]) if array else "void"

    if call["kind"] != "kernel":
        return of(call["result"]) if call["kind"] == "function" else of_graph(call["results"])
    results = [of(p["type"]) for p in call["parameters"] if p["kind"] == "Out"]
    return f"[{', '.join(results)}]" if results[1:] else results[0] if results else "void"
